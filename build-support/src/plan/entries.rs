//! Settles each entry's conditions, and makes its modules or its library.

use super::{
    Cudart, Facts, Library, Module, Options, Plan, Platform, archs, check_path, extension, flags,
    names, sources, variants,
};
use crate::config::{Clause, Config, Entry, Kind, Typed};
use crate::{Error, Result, base::roots::Roots, nvcc::Toolchain};
use cukiln_stamp::{Arch, Capability};
use std::sync::Arc;

/// An entry whose conditions hold, with its clauses folded in.
struct Active<'a> {
    entry: &'a Entry,
    sources: Vec<sources::Source>,
    archs: Vec<Arch>,
    options: Options,
    share_front_end: bool,
    unmet: Vec<usize>,
}

impl Plan {
    pub fn new(config: &Config, facts: &Facts<'_>, roots: &mut Roots) -> Result<Self> {
        if config.entries.is_empty() {
            return Err(Error::config(
                crate::config::FILE,
                "there is nothing to build",
                "add a [[module]] or a [[library]] with `sources`",
            ));
        }
        let mut plan = Self {
            archs: archs::parse(&facts.archs)?
                .into_iter()
                .map(|(arch, _)| arch)
                .collect(),
            ..Self::default()
        };
        let mut modules = Vec::new();
        for entry in &config.entries {
            match plan.activate(entry, config, facts, roots)? {
                None => plan.partial = true,
                Some(active) if entry.kind == Kind::Module => modules.push(active),
                Some(active) => plan.add_library(active, facts, roots)?,
            }
        }
        plan.add_modules(modules)?;
        Ok(plan)
    }

    fn activate<'a>(
        &mut self,
        entry: &'a Entry,
        config: &Config,
        facts: &Facts<'_>,
        roots: &mut Roots,
    ) -> Result<Option<Active<'a>>> {
        for cfg in entry.clauses().flat_map(|clause| &clause.cfgs) {
            if !names::is_identifier(&cfg.text) {
                return Err(Error::config(
                    &cfg.place,
                    format!("`{}` can't be a cfg", cfg.text),
                    "write an identifier like has_fp8",
                ));
            }
            self.known_cfgs.insert(cfg.text.clone());
        }
        let capability =
            |typed: &Option<Typed>| typed.as_ref().map(Typed::parse::<Capability>).transpose();
        let own_archs = &entry.own.settings.archs;
        let mut archs = archs::parse(if own_archs.is_empty() {
            &facts.archs
        } else {
            own_archs
        })?;
        let min_arch = capability(&entry.own.min_arch)?;
        if facts.toolkit.is_some() {
            archs.retain(|(arch, _)| Some(arch.capability()) >= min_arch);
        }
        if archs.is_empty() && facts.every_entry {
            let supported = facts
                .toolchain
                .map(Toolchain::capabilities)
                .unwrap_or_default();
            archs = archs::parse(entry.own.min_arch.as_slice())?;
            archs.retain(|(arch, _)| supported.contains(&arch.capability()));
        }
        let enabled = |clause: &Clause| {
            let min_toolkit = clause.min_toolkit.as_ref().map(Typed::parse).transpose()?;
            Ok::<_, Error>(
                clause.is_enabled(facts.features)
                    && (facts.toolkit.is_none() || facts.toolkit >= min_toolkit),
            )
        };
        if !enabled(&entry.own)? || archs.is_empty() {
            return Ok(None);
        }
        facts.toolchain.map_or(Ok(()), |toolchain| {
            archs::check_supported(&archs, toolchain)
        })?;
        let lowest = facts
            .toolkit
            .and(archs.iter().map(|(arch, _)| arch.capability()).min())
            .unwrap_or(Capability::new(u32::MAX, 0));
        let (mut settings, mut globs, mut exclude, mut unmet) =
            (config.settings.clone(), Vec::new(), Vec::new(), Vec::new());
        for (number, clause) in entry.clauses().enumerate() {
            let for_target = clause
                .target
                .as_ref()
                .is_none_or(|part| facts.platform.target.contains(&part.text));
            let (min, below) = (
                capability(&clause.min_arch)?,
                capability(&clause.below_arch)?,
            );
            if enabled(clause)?
                && for_target
                && Some(lowest) >= min
                && below.is_none_or(|below| lowest < below)
            {
                settings.overlay(&clause.settings);
                globs.extend_from_slice(&clause.sources);
                exclude.extend_from_slice(&clause.exclude);
                self.partial |= number > 0 && !clause.exclude.is_empty();
                self.cfgs
                    .extend(clause.cfgs.iter().map(|cfg| cfg.text.clone()));
            } else {
                unmet.push(number);
                self.partial = true;
            }
        }
        let sources = sources::expand(&globs, &exclude, roots, facts.env, &mut self.folders)?;
        check_sources(entry, &sources, roots)?;
        let mut options = match facts.toolkit {
            Some(_) => Options::new(&settings, roots, facts.env)?,
            None => Options::default(),
        };
        if facts.fast {
            options.flags.push("-Ofc=max".into());
        }
        self.files.append(&mut options.options_files);
        let archs = archs.into_iter().map(|(arch, _)| arch).collect();
        let share_front_end = settings.share_front_end == Some(true);
        Ok(Some(Active {
            entry,
            sources,
            archs,
            options,
            share_front_end,
            unmet,
        }))
    }

    fn add_modules(&mut self, entries: Vec<Active<'_>>) -> Result<()> {
        let mut candidates = Vec::new();
        for Active {
            entry,
            sources,
            archs,
            options,
            ..
        } in &entries
        {
            let wrong = |what: &str, help: &str| Err(Error::config(&entry.place, what, help));
            if entry.name.is_some() && sources.len() > 1 {
                return wrong(
                    "`name` needs an entry with one source",
                    "remove it: each file is a module named after its path",
                );
            }
            if entry.rdc
                || options.rdc
                || entry.no_pic
                || entry.cudart.is_some()
                || entry.links.len() + entry.link_search.len() > 0
            {
                return wrong(
                    "a module is not linked, so it takes no rdc, -rdc, -dc, pic, cudart or links",
                    "use those in a library",
                );
            }
            if entry.fatbin && archs.iter().all(|arch| arch.is_ptx()) {
                return wrong(
                    "a fatbin needs a cubin to carry its stamp",
                    "add an sm_ arch",
                );
            }
            candidates.extend(sources.iter().map(|source| names::Candidate {
                source: &source.name,
                stem: &source.name[source.stem_at..],
                chosen: entry.name.as_ref(),
                place: &entry.place,
            }));
        }
        let mut names = names::modules(&candidates)?.into_iter();
        for Active {
            entry,
            sources,
            archs,
            options,
            share_front_end,
            unmet,
        } in entries
        {
            let (options, variants) = (
                Arc::new(options),
                Arc::<[_]>::from(variants::expand(entry)?),
            );
            self.modules.extend(
                sources
                    .into_iter()
                    .zip(&mut names)
                    .map(|(source, name)| Module {
                        name,
                        source: source.name,
                        archs: archs.clone(),
                        options: Arc::clone(&options),
                        variants: Arc::clone(&variants),
                        share_front_end,
                        fatbin: entry.fatbin,
                        unmet: unmet.clone(),
                    }),
            );
        }
        self.modules.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    fn add_library(
        &mut self,
        active: Active<'_>,
        facts: &Facts<'_>,
        roots: &mut Roots,
    ) -> Result<()> {
        let Active {
            entry,
            sources,
            archs,
            mut options,
            ..
        } = active;
        let wrong = |what: &str, help: &str| Error::config(&entry.place, what, help);
        let name = names::checked(
            entry
                .name
                .as_ref()
                .ok_or_else(|| wrong("this library has no `name`", "add name = \"launchers\""))?,
        )?;
        let shared = entry.kind == Kind::Shared;
        if self.libraries.iter().any(|other| other.name == name) {
            return Err(wrong(
                &format!("there are two libraries named `{name}`"),
                "rename one",
            ));
        }
        if entry.fatbin || !entry.variants.is_empty() || shared && entry.no_pic {
            return Err(wrong(
                "this setting doesn't apply here",
                "fatbin and variants are for modules, and pic for static libraries",
            ));
        }
        if facts.platform.is_msvc() && !cfg!(windows) && facts.toolchain.is_some() {
            return Err(wrong(
                &format!(
                    "nvcc can build a library for {} only on Windows",
                    facts.platform.target
                ),
                "build it there, or use a prebuilt bundle",
            ));
        }
        let cudart = match entry
            .cudart
            .as_ref()
            .map(|typed| (typed.text.to_ascii_lowercase(), &typed.place))
        {
            None => Cudart::Static,
            Some((text, place)) => match text.as_str() {
                "static" => Cudart::Static,
                "shared" => Cudart::Shared,
                "none" => Cudart::None,
                _ => {
                    return Err(Error::config(
                        place,
                        format!("unknown cudart `{text}`"),
                        "write \"static\", \"shared\" or \"none\"",
                    ));
                }
            },
        };
        options.rdc |= entry.rdc;
        if options.rdc {
            options.flags.push("-rdc=true".into());
        }
        match (facts.platform.is_msvc(), entry.no_pic) {
            // Rust links the C runtime dynamically.
            (true, _) => options.flags.push("-Xcompiler=/MD".into()),
            (false, false) => options.flags.push("-Xcompiler=-fPIC".into()),
            (false, true) => {}
        }
        let for_language = |variable: &str| {
            let mut options = options.clone();
            let Platform { target, host } = facts.platform;
            for (name, value) in facts
                .env
                .per_target(variable, target, host)
                .into_iter()
                .rev()
            {
                options.add_host_flags(flags::split(&value, &name), roots)?;
            }
            Ok::<_, Error>(Arc::new(options))
        };
        let (c, cxx) = (for_language("CFLAGS")?, for_language("CXXFLAGS")?);
        let sources = sources.into_iter().map(|source| {
            let options = Arc::clone(if extension(&source.name) == "c" {
                &c
            } else {
                &cxx
            });
            (source.name, options)
        });
        let link = |link: &Typed| {
            let text = link
                .text
                .trim()
                .trim_start_matches("-l")
                .trim_start_matches("dylib=");
            let name = text.trim_start_matches("static=").replace('+', "_");
            names::checked(&Typed::new(name, &link.place)).map(|_| text.to_owned())
        };
        let links = entry
            .links
            .iter()
            .chain(&options.links)
            .map(link)
            .collect::<Result<_>>()?;
        let link_search = entry
            .link_search
            .iter()
            .chain(&options.link_search)
            .map(|dir| roots.typed(&dir.text, &dir.place, facts.env))
            .collect::<Result<_>>()?;
        self.libraries.push(Library {
            name,
            shared,
            sources: sources.collect(),
            archs,
            options: Arc::new(options),
            cudart,
            links,
            link_search,
        });
        Ok(())
    }
}

fn check_sources(entry: &Entry, sources: &[sources::Source], roots: &Roots) -> Result<()> {
    let (kinds, help): (&[_], _) = match entry.kind {
        Kind::Module => (&["cu", "ptx"], "a module's source is a .cu or a .ptx file"),
        _ => (
            &["cu", "cpp", "cc", "cxx", "c"],
            "a library's sources are .cu, .cpp, .cc, .cxx and .c files",
        ),
    };
    if sources.is_empty() {
        return Err(Error::config(
            &entry.place,
            "this entry has no sources",
            "add `sources`, or `exclude` less",
        ));
    }
    for source in sources {
        if !kinds.contains(&extension(&source.name)) {
            return Err(Error::config(
                &entry.place,
                format!("cannot compile `{}`", source.name),
                help,
            ));
        }
        // For a module nvcc only sees the argument. For a library it also puts the absolute path in a command.
        let seen = match entry.kind {
            Kind::Module => roots.arg(&source.name),
            _ => crate::base::roots::text(&roots.path(&source.name))?,
        };
        check_path(&seen, &entry.place)?;
    }
    Ok(())
}
