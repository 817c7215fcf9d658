//! Folds an entry, its `when` tables that hold and its `file` tables into what is built.

use super::archs::{self, Asked};
use super::conditions::{capability, is_between};
use super::reader::OptionsReader;
use super::sources::Matched;
use super::{Archs, Argument, Limit, Options, Planner, budget, extension, instances};
use crate::base::names::is_identifier;
use crate::base::roots;
use crate::config::{Clause, Config, Entry, Kind, Settings, Spanned};
use crate::nvcc::{Dialect, check_path};
use crate::{Error, Result};
use cukiln_stamp::Arch;

/// One build of an entry whose conditions hold. Only a library with `per_arch` has several.
pub(super) struct Active<'a> {
    pub entry: &'a Entry,
    pub sources: Vec<EntrySource>,
    pub archs: Archs,
    pub options: Options,
    pub budget: Vec<Limit>,
    /// Its `when` tables that don't hold, counted from one.
    pub unmet: Vec<usize>,
}

pub(super) struct EntrySource {
    pub name: String,
    /// Where, in `name`, the part below its glob's fixed folder starts.
    pub stem_at: usize,
    /// What it has in place of the entry's.
    pub own_archs: Option<Archs>,
    pub own_options: Option<Options>,
}

impl Active<'_> {
    /// Whether the two differ in nothing but their archs.
    fn has_settings_of(&self, other: &Self) -> bool {
        fn settings(source: &EntrySource) -> (&str, Option<&Archs>, Option<&[Argument]>) {
            let arguments = source
                .own_options
                .as_ref()
                .map(|options| &options.arguments[..]);
            (&source.name, source.own_archs.as_ref(), arguments)
        }
        self.options.is_same_as(&other.options)
            && self
                .sources
                .iter()
                .map(settings)
                .eq(other.sources.iter().map(settings))
    }
}

impl Planner<'_> {
    /// The entry's builds. It has none if a condition leaves it out.
    pub(super) fn activate<'a>(
        &mut self,
        entry: &'a Entry,
        config: &Config,
    ) -> Result<Vec<Active<'a>>> {
        self.declare_cfgs(entry)?;
        let asked = self.archs_of(entry)?;
        if !self.is_enabled(&entry.own)? || asked.is_empty() {
            return Ok(Vec::new());
        }
        let mut settings = config.settings.clone();
        settings.overlay(&entry.own.settings);
        if self.facts.toolkit.is_some() {
            archs::check_required(&asked, settings.require_arch.as_ref())?;
        }
        let archs = Archs {
            list: Vec::new(),
            virtual_arch: self.virtual_arch(settings.virtual_arch.as_ref(), entry)?,
            share_front_end: settings.share_front_end == Some(true),
        };
        let archs = archs.with_list(archs::with_ptx(
            self.supported(&asked)?,
            settings.ptx.as_ref(),
        )?);
        if !entry.per_arch {
            return Ok(vec![self.build_for(archs, entry, settings)?]);
        }
        if entry.kind != Kind::Shared {
            let help = "make it a shared library, or give its `when` tables `archs`";
            return Err(Error::config(
                &entry.place,
                "only a shared library can have `per_arch`, because the program chooses among its builds as it runs",
                help,
            ));
        }
        let mut builds: Vec<Active<'a>> = Vec::new();
        for &arch in &archs.list {
            let build = self.build_for(archs.with_list([arch]), entry, settings.clone())?;
            match builds
                .iter_mut()
                .find(|other| other.has_settings_of(&build))
            {
                Some(same) => {
                    same.archs = archs.with_list([&same.archs.list[..], &build.archs.list].concat())
                }
                None => builds.push(build),
            }
        }
        Ok(builds)
    }

    /// The entry with the `when` tables that hold for `archs`. `settings` are the set's and its own.
    fn build_for<'a>(
        &mut self,
        archs: Archs,
        entry: &'a Entry,
        mut settings: Settings,
    ) -> Result<Active<'a>> {
        let mut clauses = vec![&entry.own];
        let mut unmet = Vec::new();
        for (table, number) in entry.when.iter().zip(1..) {
            if self.holds(table, entry, &archs)? {
                settings.overlay(&table.settings);
                clauses.push(table);
                self.plan.partial |= !table.exclude.is_empty();
            } else {
                unmet.push(number);
                self.plan.partial = true;
            }
        }
        settings.overlay(&self.facts.forced);
        let cfgs = clauses.iter().flat_map(|clause| &clause.cfgs);
        self.plan.cfgs.extend(cfgs.map(|cfg| cfg.text.clone()));
        let matched = self.sources(&clauses)?;
        self.check_sources(entry, &matched)?;
        let archs = self.specialised(archs, &clauses)?;
        Ok(Active {
            entry,
            sources: self.with_own_settings(matched, entry, &clauses[1..], &settings, &archs)?,
            options: self.entry_options(entry, &settings)?,
            budget: budget::limits(&settings.budget)?,
            archs,
            unmet,
        })
    }

    fn entry_options(&mut self, entry: &Entry, settings: &Settings) -> Result<Options> {
        let mut options = Options::default();
        if let Some(version) = self.facts.version() {
            let mut reader = OptionsReader::new(self.facts.env, self.facts.listing, self.roots);
            reader.read_settings(settings)?;
            options = reader.options;
            self.plan.files.extend(reader.files);
            self.plan.notes.extend(reader.notes);
            if self.facts.fast {
                options.add_flag("-Ofc=max");
            }
            let required = Dialect::of(self.facts.platform).required_flag(version);
            options
                .arguments
                .extend(required.map(|flag| Argument::Flag(flag.into())));
        }
        let pinned = self
            .facts
            .headers
            .iter()
            .flat_map(|pin| pin.include_names());
        options.arguments.extend(pinned.map(Argument::Include));
        options.instances = instances::expand(&entry.instantiate)?;
        // nvcc doesn't know what language a header is in.
        options.all_cuda |= !options.instances.is_empty();
        options.rdc |= entry.rdc;
        if options.rdc {
            options.add_flag("-rdc=true");
        }
        Ok(options)
    }

    /// Gives each source what the `tables` that hold, and the entry's `file` tables, say of it alone.
    fn with_own_settings(
        &mut self,
        matched: Vec<Matched>,
        entry: &Entry,
        tables: &[&Clause],
        settings: &Settings,
        archs: &Archs,
    ) -> Result<Vec<EntrySource>> {
        let mut rules = Vec::new();
        for table in tables
            .iter()
            .filter(|table| !table.settings.archs.is_empty())
        {
            if table.sources.is_empty() {
                let cause =
                    "`archs` in a `when` table is for the table's own sources, and it has none";
                return Err(Error::config(
                    &table.settings.archs[0].place,
                    cause,
                    "add `sources`, or write `min_arch` for a condition",
                ));
            }
            let only_archs = Settings {
                archs: table.settings.archs.clone(),
                ..Settings::default()
            };
            rules.push((self.names_matching(&table.sources)?, only_archs));
        }
        for file in &entry.files {
            let names = self.names_matching(&file.sources)?;
            if entry.when.is_empty() && !matched.iter().any(|source| names.contains(&source.name)) {
                self.note(
                    &file.sources[0].place,
                    "this `file` table has no effect: it names none of the entry's `sources`",
                );
            }
            rules.push((names, file.settings.clone()));
        }
        let mut sources = Vec::new();
        for Matched { name, stem_at } in matched {
            let mut own = Settings::default();
            for (_, settings) in rules.iter().filter(|(names, _)| names.contains(&name)) {
                own.overlay(settings);
            }
            let mut source = EntrySource {
                name,
                stem_at,
                own_archs: None,
                own_options: None,
            };
            if !own.archs.is_empty() {
                let list = self.supported(&archs::parse(&own.archs, self.facts.toolkit)?)?;
                source.own_archs = Some(archs.with_list(list));
            }
            if [&own.include, &own.system_include, &own.defines, &own.flags]
                .iter()
                .any(|list| !list.is_empty())
            {
                let mut all = settings.clone();
                all.overlay(&own);
                source.own_options = Some(self.entry_options(entry, &all)?);
            }
            sources.push(source);
        }
        Ok(sources)
    }

    fn declare_cfgs(&mut self, entry: &Entry) -> Result<()> {
        for Spanned { text, place } in entry.clauses().flat_map(|clause| &clause.cfgs) {
            if !is_identifier(text) {
                return Err(Error::config(
                    place,
                    format!("`{text}` can't be a cfg"),
                    "write an identifier like has_fp8",
                ));
            }
            self.plan.known_cfgs.insert(text.clone());
        }
        Ok(())
    }

    /// The entry's own archs or the set's, between its `min_arch` and its `below_arch`.
    fn archs_of<'a>(&self, entry: &'a Entry) -> Result<Vec<Asked<'a>>>
    where
        Self: 'a,
    {
        let facts = self.facts;
        let own = &entry.own.settings.archs;
        let mut archs = archs::parse(
            if own.is_empty() { &facts.archs } else { own },
            facts.toolkit,
        )?;
        let min_arch = capability(entry.own.min_arch.as_ref())?;
        let Some(toolkit) = facts.toolkit else {
            return Ok(archs);
        };
        let below_arch = capability(entry.own.below_arch.as_ref())?;
        archs.retain(|asked| is_between(asked.arch.capability(), min_arch, below_arch));
        if archs.is_empty() && facts.every_entry {
            archs = archs::parse(entry.own.min_arch.as_slice(), None)?;
            if let (true, Some(Spanned { place, .. })) = (archs.is_empty(), &entry.own.below_arch) {
                let highest = toolkit
                    .capabilities
                    .iter()
                    .rfind(|known| Some(**known) < below_arch);
                archs.extend(highest.map(|&known| Asked {
                    arch: known.into(),
                    place,
                }));
            }
            archs.retain(|asked| toolkit.supports(asked.arch));
        }
        Ok(archs)
    }

    pub(super) fn supported(&self, archs: &[Asked<'_>]) -> Result<Vec<Arch>> {
        if let Some(toolkit) = self.facts.toolkit {
            for asked in archs {
                archs::check_supported(asked, toolkit)?;
            }
        }
        Ok(archs.iter().map(|asked| asked.arch).collect())
    }

    fn virtual_arch(&self, spanned: Option<&Spanned>, entry: &Entry) -> Result<Option<Arch>> {
        let Some(spanned) = spanned else {
            return Ok(None);
        };
        let arch: Arch = spanned.parse()?;
        if !arch.is_plain() {
            let cause =
                format!("`virtual_arch` can't be {arch}, whose PTX doesn't serve later archs");
            return Err(Error::config(
                &spanned.place,
                cause,
                "write one like compute_80",
            ));
        }
        // The entry has said that its code needs `min_arch`.
        let lowest = capability(entry.own.min_arch.as_ref())?.unwrap_or(arch.capability());
        let arch = Arch::from(arch.capability().max(lowest)).to_ptx();
        Ok(self
            .supported(&[Asked {
                arch,
                place: &spanned.place,
            }])?
            .pop())
    }

    fn check_sources(&self, entry: &Entry, sources: &[Matched]) -> Result<()> {
        let (kinds, help): (&[_], _) = match entry.kind {
            Kind::Module if !entry.instantiate.is_empty() => (
                &["cu", "cuh", "h", "hpp"],
                "with `instantiate`, a module's source is a .cu file or a header",
            ),
            Kind::Module => (
                &["cu", "ptx"],
                "a module's source is a .cu or a .ptx file, or a header with `instantiate`",
            ),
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
        for Matched { name, .. } in sources {
            if !kinds.contains(&extension(name)) {
                return Err(Error::config(
                    &entry.place,
                    format!("cannot compile `{name}`"),
                    help,
                ));
            }
            // Any source may have to go to plain nvcc, which puts a library's whole path in a command.
            let seen = match entry.kind {
                Kind::Module => self.roots.arg(name),
                _ => roots::text(&self.roots.path(name))?,
            };
            check_path(&seen, &entry.place)?;
        }
        Ok(())
    }
}
