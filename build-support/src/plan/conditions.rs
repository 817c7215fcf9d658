//! Whether an entry's conditions, and those of its `when` tables, hold.

use super::{Archs, Planner, archs};
use crate::Result;
use crate::config::{Clause, Entry, Kind, Profile, Spanned};
use cukiln_stamp::text::list;
use cukiln_stamp::{Arch, Capability, CudaVersion};

/// Stand for the newest arch and toolkit, in a build that has neither.
const NEWEST_ARCH: Capability = Capability::new(u32::MAX, 0);
const NEWEST_TOOLKIT: CudaVersion = CudaVersion::new(u32::MAX, 0);

pub(super) fn capability(spanned: Option<&Spanned>) -> Result<Option<Capability>> {
    spanned.map(Spanned::parse).transpose()
}

/// Whether `value` is at least `min`, and less than `below`.
pub(super) fn is_between<T: Ord>(value: T, min: Option<T>, below: Option<T>) -> bool {
    min.is_none_or(|min| value >= min) && below.is_none_or(|below| value < below)
}

/// Whether the clause's conditions on archs hold for code that is compiled for `arch`.
fn suits(clause: &Clause, arch: Capability) -> Result<bool> {
    let min = capability(clause.min_arch.as_ref())?;
    Ok(is_between(
        arch,
        min,
        capability(clause.below_arch.as_ref())?,
    ))
}

impl Planner<'_> {
    /// Whether the clause's conditions on features, the toolkit, the profile and the target hold.
    pub(super) fn is_enabled(&self, clause: &Clause) -> Result<bool> {
        let facts = self.facts;
        let version = |spanned: &Option<Spanned>| spanned.as_ref().map(Spanned::parse).transpose();
        let is_for_toolkit = is_between(
            facts.version().unwrap_or(NEWEST_TOOLKIT),
            version(&clause.min_toolkit)?,
            version(&clause.below_toolkit)?,
        );
        let profile = clause.profile.as_ref().map(Profile::parse).transpose()?;
        let is_for_target = clause
            .target
            .as_ref()
            .is_none_or(|part| facts.platform.target.contains(&part.text));
        Ok(clause.is_enabled(facts.features)
            && is_for_target
            && is_for_toolkit
            && profile.is_none_or(|profile| profile == facts.profile))
    }

    /// Whether a `when` table of `entry` holds in a build for `archs`.
    pub(super) fn holds(&mut self, table: &Clause, entry: &Entry, archs: &Archs) -> Result<bool> {
        let suits_newest = suits(table, NEWEST_ARCH)?;
        if !self.is_enabled(table)? {
            return Ok(false);
        }
        if self.facts.toolkit.is_none() {
            return Ok(suits_newest);
        }
        let (mut suited, mut others) = (Vec::new(), Vec::new());
        for &arch in &archs.list {
            if suits(table, arch.capability())? {
                suited.push(arch);
            } else {
                others.push(arch);
            }
        }
        if !table.settings.archs.is_empty() {
            // Its sources have archs of their own, so the entry's lower ones are no obstacle.
            let own = archs::parse(&table.settings.archs, self.facts.toolkit)?;
            let is_served = |arch: &Arch| own.iter().any(|own| own.arch.runs_on(arch.capability()));
            return Ok(suited.iter().any(|arch| !entry.per_arch || is_served(arch)));
        }
        // The sources are compiled for all the archs at once, so the lowest decides.
        let fronts = archs
            .codes()
            .into_iter()
            .map(|code| code.front.capability());
        let lowest = fronts.min().unwrap_or(NEWEST_ARCH);
        let holds = suits(table, lowest)?;
        if !holds && others.is_empty() {
            // `virtual_arch` compiles the source for a lower arch than any that is built.
            others.push(Arch::from(lowest).to_ptx());
        }
        if !suited.is_empty() && !others.is_empty() {
            self.note_partial_table(table, entry, holds, [suited, others]);
        }
        Ok(holds)
    }

    fn note_partial_table(
        &mut self,
        table: &Clause,
        entry: &Entry,
        holds: bool,
        [suited, others]: [Vec<Arch>; 2],
    ) {
        let keys = [
            ("min_arch", &table.min_arch),
            ("below_arch", &table.below_arch),
        ];
        let Some((key, spanned)) = keys
            .into_iter()
            .find_map(|(key, spanned)| Some((key, spanned.as_ref()?)))
        else {
            return;
        };
        let outcome = match table.sources.first() {
            _ if holds => "it is used for all of them".into(),
            Some(source) => format!("`{}` is not built", source.text),
            None => "it is used for none of them".to_owned(),
        };
        let remedy = match entry.kind {
            _ if entry.per_arch => "Remove `virtual_arch` to compile the source for each arch",
            Kind::Shared => "With `per_arch = true`, each arch gets a library with its own tables",
            Kind::Static => {
                "A shared library with `per_arch = true` gives each arch its own tables, \
                             and `archs` in the table builds its sources for those archs alone"
            }
            Kind::Module => {
                "`archs` in the table builds its sources for those archs alone, \
                             and `#if __CUDA_ARCH__` tells archs apart in a source"
            }
        };
        let note = format!(
            "with its `{key}`, this `when` table suits {}, but not {}, so {outcome}. {remedy}",
            list(suited),
            list(others),
        );
        self.note(&spanned.place, note);
    }
}
