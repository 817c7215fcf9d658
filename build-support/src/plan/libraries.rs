//! Makes the library of a `[[library]]` entry.

use super::entries::{Active, EntrySource};
use super::host_flags::SourceKind;
use super::{Archs, Limit, Options, Planner, extension, names};
use crate::config::compiler::{Language, words_of};
use crate::config::flags::{FOR_ARCHIVER, FOR_HOST_COMPILER};
use crate::config::{Entry, Kind, Platform, Spanned};
use crate::nvcc::Dialect;
use crate::{Error, Result};
use cukiln_stamp::{Arch, CudaVersion};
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
    pub archs: Archs,
    /// What the configuration says of this source alone, for a bundle's recipe.
    pub has_own_archs: bool,
    pub own_options: Option<Options>,
}

/// One file of a `[[library]]` entry. With `per_arch`, several have the same name.
pub(crate) struct Library {
    pub name: String,
    pub per_arch: bool,
    pub budget: Vec<Limit>,
    /// The `when` tables of its entry that don't hold, counted from one.
    pub unmet: Vec<usize>,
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
    /// The archs of the GPUs that it serves. There are none if nothing in it depends on the GPU.
    ///
    /// A source with archs of its own is taken to be called only on those, so it widens the list
    /// only where no source has the library's.
    pub fn served_archs(&self) -> Vec<Arch> {
        let cuda = self
            .members
            .iter()
            .filter(|member| member.options.is_cuda(&member.source));
        if self.per_arch || cuda.clone().any(|member| member.archs == self.archs) {
            return self.archs.list.clone();
        }
        self.archs
            .with_list(cuda.flat_map(|member| member.archs.list.clone()))
            .list
    }

    /// Every arch that any of its sources is built for.
    pub fn all_archs(&self) -> Archs {
        let lists = self.members.iter().flat_map(|member| &member.archs.list);
        self.archs.with_list(lists.copied())
    }

    /// Its name, and with `per_arch` its first arch, which tells it from the entry's other builds.
    pub fn build_name(&self) -> String {
        match self.archs.list.first() {
            Some(arch) if self.per_arch => format!("{}.{arch}", self.name),
            _ => self.name.clone(),
        }
    }

    pub fn file(&self, platform: &Platform) -> String {
        let dialect = Dialect::of(platform);
        if self.shared {
            dialect.shared_library(&self.build_name())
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

fn cudart(spanned: Option<&Spanned>) -> Result<Cudart> {
    let Some(Spanned { text, place }) = spanned else {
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
    names::checked(&Spanned::new(name.replace('+', "_"), place)).map(drop)
}

fn link(Spanned { text, place }: &Spanned) -> Result<Link> {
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
    /// Adds the `builds` of one entry.
    pub(super) fn add_library(&mut self, builds: Vec<Active<'_>>) -> Result<()> {
        let Some(first) = builds.first() else {
            return Ok(());
        };
        let name = self.library_name(first.entry)?;
        for build in builds {
            let library = self.library(name.clone(), build)?;
            self.plan.libraries.push(library);
        }
        Ok(())
    }

    /// `options`, with what any library's objects need.
    fn for_objects(&self, mut options: Options, entry: &Entry) -> Options {
        let platform = self.facts.platform;
        if let Some(flag) = Dialect::of(platform).object_flag(!entry.no_pic, platform) {
            options.add_flag(flag);
        }
        if self.facts.compresses {
            options.add_flag("-Xfatbin=-compress-all");
            // This packs a fifth smaller. Not every driver for CUDA 12 reads it.
            if self.facts.version() >= Some(CudaVersion::new(13, 0)) {
                options.add_flag("--compress-mode=size");
            }
        }
        super::implied::find(&mut options, self.roots, self.facts.listing);
        options
    }

    fn library(&mut self, name: String, active: Active<'_>) -> Result<Library> {
        let Active {
            entry,
            sources,
            archs,
            options,
            unmet,
            budget,
        } = active;
        self.check_as_library(entry, &options)?;
        self.count_units(sources.len(), &entry.place)?;
        let options = self.for_objects(options, entry);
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
        Ok(Library {
            name,
            per_arch: entry.per_arch,
            budget,
            unmet,
            shared: entry.kind == Kind::Shared,
            pic: !entry.no_pic,
            members: self.members(entry, sources, &options, &archs),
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
        })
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
        if entry.fatbin
            || !entry.variants.is_empty()
            || !entry.instantiate.is_empty()
            || entry.kind == Kind::Shared && entry.no_pic
        {
            return wrong(
                "this setting doesn't apply here",
                "fatbin, variants and instantiate are for modules, and pic for static libraries",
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

    fn members(
        &mut self,
        entry: &Entry,
        sources: Vec<EntrySource>,
        options: &Options,
        archs: &Archs,
    ) -> Vec<Member> {
        let mut known: Vec<(SourceKind, Arc<Options>)> = Vec::new();
        let mut members = Vec::new();
        for EntrySource {
            name: source,
            own_archs,
            own_options,
            ..
        } in sources
        {
            let own_options = own_options.map(|own| self.for_objects(own, entry));
            let kind = match extension(&source) {
                _ if own_options.as_ref().unwrap_or(options).is_cuda(&source) => SourceKind::Cuda,
                "c" => SourceKind::Plain(Language::C),
                _ => SourceKind::Plain(Language::Cxx),
            };
            let options = match (&own_options, known.iter().find(|(other, _)| *other == kind)) {
                (Some(own), _) => Arc::new(self.with_variable_flags(own, kind)),
                (None, Some((_, options))) => Arc::clone(options),
                (None, None) => {
                    let options = Arc::new(self.with_variable_flags(options, kind));
                    known.push((kind, Arc::clone(&options)));
                    options
                }
            };
            members.push(Member {
                source,
                options,
                has_own_archs: own_archs.is_some(),
                archs: own_archs.unwrap_or_else(|| archs.clone()),
                own_options,
            });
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
            Some(spanned) if spanned.text.trim().is_empty() => Ok(None),
            Some(spanned) => {
                let Link {
                    name, is_static, ..
                } = link(&spanned)?;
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
                .map(|word| Spanned::new(word, &entry.place)),
        );
        let mut flags = Vec::new();
        for Spanned { text, place } in words {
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
}
