//! Archs with a suffix, such as sm_90a, whose instructions the plain arch lacks.

use super::archs::Asked;
use super::{Archs, Planner};
use crate::Result;
use crate::config::Clause;
use cukiln_stamp::Arch;
use cukiln_stamp::text::list;

impl Planner<'_> {
    /// Code that asks for `min_arch = "sm_90a"` uses what only sm_90a has, so it gets that for sm_90. `clauses` are an entry's
    /// own, and then its tables that hold.
    pub(super) fn specialised(&mut self, mut archs: Archs, clauses: &[&Clause]) -> Result<Archs> {
        let is_for_all_sources =
            |(index, clause): &(usize, &&Clause)| *index == 0 || clause.settings.archs.is_empty();
        let conditions = clauses.iter().enumerate().filter(is_for_all_sources);
        for spanned in conditions.filter_map(|(_, clause)| clause.min_arch.as_ref()) {
            let model: Arch = spanned.parse()?;
            if model.is_plain() || !self.facts.specialises {
                continue;
            }
            let specialise = |arch: &Arch| Asked {
                arch: arch.specialised_like(model),
                place: &spanned.place,
            };
            archs = archs
                .with_list(self.supported(&Vec::from_iter(archs.list.iter().map(specialise)))?);
            let is_later = |arch: &&Arch| arch.is_plain() && arch.capability() > model.capability();
            let later = list(archs.list.iter().filter(is_later));
            if self.facts.compiles && !later.is_empty() {
                let caution = format!(
                    "{}: this is also built for {later}, without the instructions of {model}. If it needs those, add `below_arch = \"sm_{}0\"`",
                    spanned.place,
                    model.capability().major + 1
                );
                self.plan.cautions.insert(caution);
            }
        }
        Ok(archs)
    }
}
