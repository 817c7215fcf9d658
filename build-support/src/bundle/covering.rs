//! Whether a prebuilt bundle has what a plan asks for, where it may have more archs than are wanted.

use super::recipes::{self, EntrySettings, Recipes};
use crate::plan::Plan;
use crate::store::Fields;
use cukiln_stamp::manifest::Manifest;
use cukiln_stamp::text::list;
use cukiln_stamp::{Arch, Target};
use std::collections::BTreeSet;

/// The label of an entry's archs in its recipe.
const ARCHS: &str = "archs";

/// How close a bundle's arch must be to a wanted one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Same,
    /// A cubin that runs on the wanted GPU will do, or else PTX, as where nothing could compile a better one.
    Runs,
}

/// Those of `built` that stand for the `wanted` archs. The error says which are missing.
pub(crate) fn serving(built: &[Arch], wanted: &[Arch], fit: Fit) -> Result<Vec<Arch>, String> {
    let (mut found, mut missing) = (BTreeSet::new(), Vec::new());
    for &arch in wanted {
        let may_differ = fit == Fit::Runs && arch.is_plain() && !arch.is_ptx();
        let runs = built
            .iter()
            .copied()
            .filter(|other| may_differ && other.runs_on(arch.capability()));
        match built
            .iter()
            .copied()
            .find(|other| *other == arch)
            .or(runs.max_by_key(|other| (!other.is_ptx(), *other)))
        {
            Some(serving) => drop(found.insert(serving)),
            None => missing.push(arch),
        }
    }
    if missing.is_empty() {
        return Ok(found.into_iter().collect());
    }
    Err(format!(
        "its archs are {}, without {}",
        list(built),
        list(missing)
    ))
}

fn archs_in(settings: &Fields) -> Vec<Arch> {
    Arch::parse_list(settings.get(ARCHS).unwrap_or_default()).unwrap_or_default()
}

/// The archs that a plan's entries must have to be the bundle's: each module's, and then each library's.
pub(crate) struct Cover(Vec<Vec<Arch>>);

impl Cover {
    /// The error has each way in which the bundle differs from the plan of `recipes`.
    pub fn find(
        manifest: &Manifest,
        recipes: Recipes<'_>,
        fit: Fit,
    ) -> Result<Self, BTreeSet<String>> {
        let plan = recipes.plan;
        let mut wanted = recipes
            .entries(recipes::records_variables(manifest))
            .into_iter();
        let mut outcomes = Vec::new();
        for (module, entry) in plan.modules.iter().zip(&mut wanted) {
            // A bundle that was taken from another may have fewer images than its recipe says.
            let images = manifest
                .artifacts
                .iter()
                .filter(|artifact| artifact.stamp.name == module.name);
            let built: BTreeSet<_> = images
                .filter_map(|artifact| {
                    if let Target::Gpu(arch) = artifact.stamp.target {
                        Some(arch)
                    } else {
                        None
                    }
                })
                .collect();
            let built = Vec::from_iter(built);
            let outcome = match_recipe(
                manifest,
                &entry,
                |name| name == entry.name,
                |_| {
                    let serving = serving(&built, &module.archs.list, fit)?;
                    Ok(if module.fatbin {
                        built.clone()
                    } else {
                        serving
                    })
                },
            );
            outcomes.push(outcome);
        }
        for (library, entry) in plan.libraries.iter().zip(wanted) {
            let start = format!("library {}.", library.name);
            let is_build = |name: &str| match library.per_arch {
                true => name
                    .strip_prefix(&start)
                    .is_some_and(|arch| arch.parse::<Arch>().is_ok()),
                false => name == entry.name,
            };
            outcomes.push(match_recipe(manifest, &entry, is_build, |settings| {
                let built = archs_in(settings);
                serving(
                    &built,
                    &library
                        .served_archs()
                        .into_iter()
                        .filter(|arch| library.archs.list.contains(arch))
                        .collect::<Vec<_>>(),
                    fit,
                )
                .map(|_| built)
            }));
        }
        let differences: BTreeSet<_> = outcomes
            .iter()
            .filter_map(|outcome| outcome.clone().err())
            .flatten()
            .collect();
        if differences.is_empty() {
            Ok(Self(outcomes.into_iter().flatten().collect()))
        } else {
            Err(differences)
        }
    }

    pub fn apply(self, plan: &mut Plan) {
        let mut archs = self.0.into_iter();
        for (module, list) in plan.modules.iter_mut().zip(&mut archs) {
            module.archs.list = list;
        }
        for (library, list) in plan.libraries.iter_mut().zip(archs) {
            for member in library
                .members
                .iter_mut()
                .filter(|member| member.archs == library.archs)
            {
                member.archs.list.clone_from(&list);
            }
            library.archs.list = list;
        }
    }
}

/// What `archs` gives for the first recipe that `is_candidate` by its name and has the settings of `entry`.
fn match_recipe(
    manifest: &Manifest,
    EntrySettings { name, settings }: &EntrySettings,
    is_candidate: impl Fn(&str) -> bool,
    archs: impl Fn(&Fields) -> Result<Vec<Arch>, String>,
) -> Result<Vec<Arch>, Vec<String>> {
    let mut closest: Option<Vec<String>> = None;
    for recipe in manifest
        .recipes
        .iter()
        .filter(|recipe| is_candidate(&recipe.entry))
    {
        let recorded = recipes::settings_of(recipe);
        let mut changes = settings
            .without(ARCHS)
            .changes_since(&recorded.without(ARCHS));
        match archs(&recorded) {
            Ok(archs) if changes.is_empty() => return Ok(archs),
            outcome => changes.extend(outcome.err()),
        }
        if closest
            .as_ref()
            .is_none_or(|closest| changes.len() < closest.len())
        {
            closest = Some(changes);
        }
    }
    Err(match closest {
        Some(changes) => changes
            .iter()
            .map(|change| format!("{name}: {change}"))
            .collect(),
        None => vec![format!("it lacks {name}")],
    })
}
