//! Makes the library of a `[[library]]` entry.

use super::entries::Active;
use super::host_flags::SourceKind;
use super::{Archs, Options, Planner, extension, names};
use crate::config::compiler::{Language, words_of};
use crate::config::flags::{FOR_ARCHIVER, FOR_HOST_COMPILER};
use crate::config::{Entry, Kind, Platform, Typed};
use crate::nvcc::Dialect;
use crate::store::Fields;
use crate::{Error, Result};
use cukiln_stamp::text::join;
use std::sync::Arc;

/// How a library gets the CUDA runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cudart {
    Static,
    Shared,
    None,
}

/// One item of `links`.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub name: String,
    /// Whether it was written as `static=NAME`.
    pub is_static: bool,
    /// The index of the set's own library of that name, if there is one.
    pub sibling: Option<usize>,
    pub place: String,
}

/// A library's source, with the options for its language.
pub(crate) struct Member {
    pub source: String,
    pub options: Arc<Options>,
}

pub(crate) struct Library {
    pub name: String,
    pub shared: bool,
    pub pic: bool,
    pub members: Vec<Member>,
    pub archs: Archs,
    /// What the configuration says. No tool is given these as they are: each gets them together with
    /// what variables say for its kind of work, in a member's options or in the next two.
    pub options: Options,
    pub device_link_options: Options,
    pub link_options: Options,
    pub cudart: Cudart,
    /// The C++ runtime, where one must be named.
    pub cxx_runtime: Option<String>,
    pub links: Vec<Link>,
    pub link_search: Vec<String>,
    pub archiver_flags: Vec<String>,
}

impl Library {
    /// Everything that the configuration says about it, under the labels of released bundles.
    pub fn settings(&self, platform: &Platform) -> Fields {
        let spell = |link: &Link| {
            format!(
                "{}{}",
                if link.is_static { "static=" } else { "" },
                link.name
            )
        };
        let mut fields = self.options.preprocessor_fields();
        fields
            .append(&self.options.compiler_fields())
            .add_all("source", self.members.iter().map(|member| &member.source))
            .add("archs", join(&self.archs.list, " "))
            .add_all("link", self.links.iter().map(spell))
            .add_all("link_search", &self.link_search)
            .add("target", &platform.target)
            .add("shared", self.shared)
            .add("cudart", format!("{:?}", self.cudart))
            .add_all("virtual_arch", self.archs.virtual_arch);
        fields
    }

    /// All else that goes into it.
    pub fn other_settings(&self) -> Fields {
        let mut fields = self.link_options.environment_fields();
        if let Some(c) = self.members.iter().find(|member| {
            !self.options.is_cuda(&member.source) && extension(&member.source) == "c"
        }) {
            fields.add_all("C compiler flag", c.options.host_arguments());
        }
        fields
            .add_all(
                "C++ runtime",
                self.shared
                    .then(|| self.cxx_runtime.as_deref().unwrap_or("none")),
            )
            .add_all(
                "share_front_end",
                self.archs.share_front_end.then_some(true),
            );
        fields
    }

    pub fn file(&self, platform: &Platform) -> String {
        let dialect = Dialect::of(platform);
        if self.shared {
            dialect.shared_library(&self.name)
        } else {
            dialect.static_library(&self.name)
        }
    }

    /// Every argument that the host compiler gets for any of its sources.
    pub fn host_words(&self) -> Vec<String> {
        let mut words = self.options.passed_by(FOR_HOST_COMPILER);
        let of_members = self
            .members
            .iter()
            .flat_map(|member| member.options.host_arguments());
        // nvcc forwards these unchanged under `-forward-unknown-to-host-compiler`.
        words.extend(self.options.flags().chain(of_members).map(String::from));
        words.sort();
        words.dedup();
        words
    }
}

fn cudart(typed: Option<&Typed>) -> Result<Cudart> {
    let Some(Typed { text, place }) = typed else {
        return Ok(Cudart::Static);
    };
    match text.to_ascii_lowercase().as_str() {
        "static" => Ok(Cudart::Static),
        "shared" => Ok(Cudart::Shared),
        "none" => Ok(Cudart::None),
        other => Err(Error::config(
            place,
            format!("unknown cudart `{other}`"),
            "write \"static\", \"shared\" or \"none\"",
        )),
    }
}

/// A library's name for the linker, which may hold a `+`.
fn check_link_name(name: &str, place: &str) -> Result<()> {
    names::checked(&Typed::new(name.replace('+', "_"), place)).map(drop)
}

fn link(Typed { text, place }: &Typed) -> Result<Link> {
    let text = text
        .trim()
        .trim_start_matches("-l")
        .trim_start_matches("dylib=");
    let name = text.trim_start_matches("static=");
    check_link_name(name, place)?;
    Ok(Link {
        name: name.into(),
        is_static: name != text,
        sibling: None,
        place: place.clone(),
    })
}

impl Planner<'_> {
    pub(super) fn add_library(&mut self, active: Active<'_>) -> Result<()> {
        let Active {
            entry,
            sources,
            archs,
            mut options,
            ..
        } = active;
        let name = self.library_name(entry)?;
        self.check_as_library(entry, &options)?;
        self.count_units(sources.len(), &entry.place)?;
        if let Some(flag) =
            Dialect::of(self.facts.platform).object_flag(!entry.no_pic, self.facts.platform)
        {
            options.add_flag(flag);
        }
        self.find_implied(&mut options);
        if let (Some(key), Some(flag)) = (&entry.cudart, &options.cudart)
            && cudart(Some(key))? != cudart(Some(flag))?
        {
            self.note(
                &flag.place,
                format!(
                    "`--cudart {}` is not used, because {} sets `cudart`",
                    flag.text, key.place
                ),
            );
        }
        let search = entry.link_search.iter().chain(&options.link_search);
        let link_search = search
            .map(|dir| self.name(&dir.text, &dir.place))
            .collect::<Result<_>>()?;
        let library = Library {
            name,
            shared: entry.kind == Kind::Shared,
            pic: !entry.no_pic,
            members: self.members(sources.into_iter().map(|source| source.name), &options),
            archs,
            device_link_options: self.with_compiler_arguments(&options, SourceKind::Cuda),
            link_options: self.with_variable_flags(&options, SourceKind::Plain(Language::Cxx)),
            cudart: cudart(entry.cudart.as_ref().or(options.cudart.as_ref()))?,
            cxx_runtime: self.cxx_runtime()?,
            links: entry
                .links
                .iter()
                .chain(&options.links)
                .map(link)
                .collect::<Result<_>>()?,
            link_search,
            archiver_flags: if entry.kind == Kind::Static {
                self.archiver_flags(&options, entry)
            } else {
                Vec::new()
            },
            options,
        };
        self.plan.libraries.push(library);
        Ok(())
    }

    fn library_name(&self, entry: &Entry) -> Result<String> {
        let unnamed = || {
            Error::config(
                &entry.place,
                "this library has no `name`",
                "add name = \"launchers\"",
            )
        };
        let name = names::checked(entry.name.as_ref().ok_or_else(unnamed)?)?;
        if self.plan.libraries.iter().any(|other| other.name == name) {
            return Err(Error::config(
                &entry.place,
                format!("there are two libraries named `{name}`"),
                "rename one",
            ));
        }
        Ok(name)
    }

    fn check_as_library(&self, entry: &Entry, options: &Options) -> Result<()> {
        let wrong = |cause: &str, help: &str| Err(Error::config(&entry.place, cause, help));
        if entry.fatbin || !entry.variants.is_empty() || entry.kind == Kind::Shared && entry.no_pic
        {
            return wrong(
                "this setting doesn't apply here",
                "fatbin and variants are for modules, and pic for static libraries",
            );
        }
        if options.lto && !options.rdc {
            return wrong(
                "-dlto works when device code is linked, and this library's is not",
                "add `rdc = true`",
            );
        }
        let target = &self.facts.platform.target;
        if self.facts.compiles && target.contains("windows") {
            if Dialect::of(self.facts.platform) != Dialect::Msvc {
                let cause = format!(
                    "nvcc can't build a library for {target}: on Windows it works only with Microsoft's compiler"
                );
                return wrong(
                    &cause,
                    "build for the -msvc target, or use modules, which suit any target",
                );
            }
            if !cfg!(windows) {
                return wrong(
                    &format!("nvcc can build a library for {target} only on Windows"),
                    "build it there, or use a prebuilt bundle",
                );
            }
        }
        Ok(())
    }

    fn members(&mut self, sources: impl Iterator<Item = String>, options: &Options) -> Vec<Member> {
        let mut known: Vec<(SourceKind, Arc<Options>)> = Vec::new();
        let mut members = Vec::new();
        for source in sources {
            let kind = match extension(&source) {
                _ if options.is_cuda(&source) => SourceKind::Cuda,
                "c" => SourceKind::Plain(Language::C),
                _ => SourceKind::Plain(Language::Cxx),
            };
            let options = match known.iter().find(|(other, _)| *other == kind) {
                Some((_, options)) => Arc::clone(options),
                None => {
                    let options = Arc::new(self.with_variable_flags(options, kind));
                    known.push((kind, Arc::clone(&options)));
                    options
                }
            };
            members.push(Member { source, options });
        }
        members
    }

    /// `CXXSTDLIB` names it, and means none if it is empty.
    fn cxx_runtime(&self) -> Result<Option<String>> {
        let chosen = self
            .facts
            .env
            .per_target_or_empty("CXXSTDLIB", self.facts.platform)
            .into_iter()
            .next();
        match chosen {
            None => Ok(Dialect::of(self.facts.platform)
                .cxx_runtime()
                .map(String::from)),
            Some(typed) if typed.text.trim().is_empty() => Ok(None),
            Some(typed) => {
                let Link {
                    name, is_static, ..
                } = link(&typed)?;
                Ok(Some(if is_static {
                    format!("static={name}")
                } else {
                    name
                }))
            }
        }
    }

    /// The long options in `ARFLAGS` and `-Xarchive`. Letters would choose another operation.
    fn archiver_flags(&mut self, options: &Options, entry: &Entry) -> Vec<String> {
        let mut words = words_of("ARFLAGS", self.facts.platform, self.facts.env);
        words.extend(
            options
                .passed_by(FOR_ARCHIVER)
                .into_iter()
                .map(|word| Typed::new(word, &entry.place)),
        );
        let mut flags = Vec::new();
        for Typed { text, place } in words {
            if text.starts_with("--") && text != "--thin"
                || Dialect::of(self.facts.platform) == Dialect::Msvc
            {
                flags.push(text);
            } else {
                self.note(&place, format!("`{text}` is not given to the archiver, because cukiln chooses how the archive is made"));
            }
        }
        flags
    }

    /// Finds the items of `links` that name another library of the set.
    pub(super) fn connect_siblings(&mut self) -> Result<()> {
        for index in 0..self.plan.libraries.len() {
            let library = &self.plan.libraries[index];
            let siblings: Vec<_> = library
                .links
                .iter()
                .map(|link| self.sibling(library, link))
                .collect::<Result<_>>()?;
            for (link, sibling) in self.plan.libraries[index].links.iter_mut().zip(siblings) {
                link.sibling = sibling;
            }
        }
        for (index, library) in self
            .plan
            .libraries
            .iter()
            .enumerate()
            .filter(|(_, library)| library.shared)
        {
            let siblings = super::links::siblings(&self.plan.libraries, library);
            let place = library.links.first().map_or("", |link| &link.place);
            if siblings.contains(&index) {
                let cause = format!("library `{}` links itself, by way of others", library.name);
                return Err(Error::config(
                    place,
                    cause,
                    "move what they share into another library",
                ));
            }
            if let Some(fixed) = siblings
                .iter()
                .map(|&at| &self.plan.libraries[at])
                .find(|other| !other.pic)
            {
                let cause = format!(
                    "shared library `{}` can't hold `{}`, which has `pic = false`",
                    library.name, fixed.name
                );
                return Err(Error::config(place, cause, "remove `pic = false`"));
            }
        }
        Ok(())
    }

    fn sibling(&self, library: &Library, link: &Link) -> Result<Option<usize>> {
        let is_named = |other: &Library| other.name == link.name && other.name != library.name;
        let Some(index) = self.plan.libraries.iter().position(is_named) else {
            return Ok(None);
        };
        let other = &self.plan.libraries[index];
        // A file in a folder that the library names itself comes first.
        let file = other.file(self.facts.platform);
        if library.link_search.iter().any(|dir| {
            self.facts
                .listing
                .is_file(&self.roots.path(dir).join(&file))
        }) {
            return Ok(None);
        }
        let is_linkable =
            library.shared && !link.is_static && Dialect::of(self.facts.platform) == Dialect::Gnu;
        if other.shared && !is_linkable {
            let cause = format!(
                "`{}` is a shared library of this set, which is loaded at run time and can't be linked here",
                link.name
            );
            return Err(Error::config(
                &link.place,
                cause,
                "give it kind = \"static\"",
            ));
        }
        Ok(Some(index))
    }
}
