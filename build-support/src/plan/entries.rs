//! Settles an entry's conditions, and folds in the clauses that hold.

use super::archs::{self, Asked};
use super::sources::Matched;
use super::{Archs, Options, Planner, extension};
use crate::base::names::is_identifier;
use crate::base::roots;
use crate::config::{Clause, Config, Entry, Kind, Typed};
use crate::nvcc::{Dialect, check_path};
use crate::{Error, Result};
use cukiln_stamp::text::list;
use cukiln_stamp::{Arch, Capability};

/// An entry whose conditions hold.
pub(super) struct Active<'a> {
    pub entry: &'a Entry,
    pub sources: Vec<Matched>,
    pub archs: Archs,
    pub options: Options,
    /// Its `when` tables that don't hold, counted from one.
    pub unmet: Vec<usize>,
}

fn capability(typed: Option<&Typed>) -> Result<Option<Capability>> {
    typed.map(Typed::parse).transpose()
}

/// Whether the clause's conditions on archs hold for code that is compiled for `arch`.
fn suits(clause: &Clause, arch: Capability) -> Result<bool> {
    let min = capability(clause.min_arch.as_ref())?;
    let below = capability(clause.below_arch.as_ref())?;
    Ok(Some(arch) >= min && below.is_none_or(|below| arch < below))
}

impl Planner<'_> {
    /// `None` if a condition leaves the entry out.
    pub(super) fn activate<'a>(
        &mut self,
        entry: &'a Entry,
        config: &Config,
    ) -> Result<Option<Active<'a>>> {
        self.declare_cfgs(entry)?;
        let asked = self.archs_of(entry)?;
        if !self.is_enabled(&entry.own)? || asked.is_empty() {
            return Ok(None);
        }
        let mut settings = config.settings.clone();
        settings.overlay(&entry.own.settings);
        let archs = Archs {
            list: self.supported(&asked)?,
            virtual_arch: self.virtual_arch(settings.virtual_arch.as_ref(), entry)?,
            share_front_end: settings.share_front_end == Some(true),
        };
        let mut clauses = vec![&entry.own];
        let mut unmet = Vec::new();
        for (table, number) in entry.when.iter().zip(1..) {
            if self.holds(table, &archs)? {
                settings.overlay(&table.settings);
                clauses.push(table);
                self.plan.partial |= !table.exclude.is_empty();
            } else {
                unmet.push(number);
                self.plan.partial = true;
            }
        }
        self.plan.cfgs.extend(
            clauses
                .iter()
                .flat_map(|clause| &clause.cfgs)
                .map(|cfg| cfg.text.clone()),
        );
        let sources = self.sources(&clauses)?;
        self.check_sources(entry, &sources)?;
        let mut options = Options::default();
        if let Some(version) = self.facts.version() {
            options = self.options(&settings)?;
            options.arguments.extend(
                Dialect::of(self.facts.platform)
                    .required_flag(version)
                    .map(|flag| super::Argument::Flag(flag.into())),
            );
        }
        options.rdc |= entry.rdc;
        if options.rdc {
            options.add_flag("-rdc=true");
        }
        Ok(Some(Active {
            entry,
            sources,
            archs,
            options,
            unmet,
        }))
    }

    fn declare_cfgs(&mut self, entry: &Entry) -> Result<()> {
        for Typed { text, place } in entry.clauses().flat_map(|clause| &clause.cfgs) {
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

    /// The entry's own archs or the set's, from its `min_arch` up.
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
        archs.retain(|asked| Some(asked.arch.capability()) >= min_arch);
        if archs.is_empty() && facts.every_entry {
            archs = archs::parse(entry.own.min_arch.as_slice(), None)?;
            archs.retain(|asked| toolkit.supports(asked.arch));
        }
        Ok(archs)
    }

    fn supported(&self, archs: &[Asked<'_>]) -> Result<Vec<Arch>> {
        if let Some(toolkit) = self.facts.toolkit {
            for asked in archs {
                archs::check_supported(asked, toolkit)?;
            }
        }
        Ok(archs.iter().map(|asked| asked.arch).collect())
    }

    fn virtual_arch(&self, typed: Option<&Typed>, entry: &Entry) -> Result<Option<Arch>> {
        let Some(typed) = typed else {
            return Ok(None);
        };
        let arch: Arch = typed.parse()?;
        if !arch.is_plain() {
            let cause =
                format!("`virtual_arch` can't be {arch}, whose PTX doesn't serve later archs");
            return Err(Error::config(
                &typed.place,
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
                place: &typed.place,
            }])?
            .pop())
    }

    /// Whether the clause's conditions on features, the toolkit and the target hold.
    fn is_enabled(&self, clause: &Clause) -> Result<bool> {
        let min_toolkit = clause.min_toolkit.as_ref().map(Typed::parse).transpose()?;
        let is_for_target = clause
            .target
            .as_ref()
            .is_none_or(|part| self.facts.platform.target.contains(&part.text));
        let is_new_enough = self
            .facts
            .version()
            .is_none_or(|version| Some(version) >= min_toolkit);
        Ok(clause.is_enabled(self.facts.features) && is_for_target && is_new_enough)
    }

    /// Whether a `when` table holds. An entry's sources are compiled for all its archs, so the
    /// lowest decides.
    fn holds(&mut self, table: &Clause, archs: &Archs) -> Result<bool> {
        let codes = archs.codes();
        let lowest = self
            .facts
            .toolkit
            .and(codes.iter().map(|code| code.front.capability()).min());
        let suits_lowest = suits(table, lowest.unwrap_or(Capability::new(u32::MAX, 0)))?;
        if !self.is_enabled(table)? {
            return Ok(false);
        }
        let mut suited = Vec::new();
        for &arch in &archs.list {
            if suits(table, arch.capability())? {
                suited.push(arch);
            }
        }
        if let (Some(source), Some(lowest)) = (table.sources.first(), lowest)
            && !suits_lowest
            && !suited.is_empty()
        {
            let note = format!(
                "`{}` is not built: its `when` table suits {}, but not {}, the entry's lowest arch. \
                 An entry of its own with `min_arch` would be built for the others",
                source.text,
                list(suited),
                Arch::from(lowest),
            );
            self.note(&source.place, note);
        }
        Ok(suits_lowest)
    }

    fn check_sources(&self, entry: &Entry, sources: &[Matched]) -> Result<()> {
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
