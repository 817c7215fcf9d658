//! A manifest's *recipes*: what the bundle was made from, so that it can stand in for a build.
//!
//! A recipe is a list of `label: value` settings. The labels are in `frozen`.
//! The set's own recipe lists the project's files.

use super::frozen;
use crate::base::roots::{self, Roots, TOOLKIT};
use crate::config::Platform;
use crate::fetch::headers;
use crate::inputs::files::{Seen, State};
use crate::interface::Api;
use crate::nvcc::Abilities;
use crate::plan::{Library, Plan};
use crate::store::Fields;
use cukiln_stamp::manifest::{Manifest, Recipe};
use cukiln_stamp::text::join;
use cukiln_stamp::{Arch, Version};
use std::collections::BTreeMap;

/// The recipe that lists the files of the whole set. Modules share headers, so a list for each would
/// be far longer.
pub(super) const SET: &str = "set";
/// The first cache version whose recipes have what variables such as `CXXFLAGS` said. With an older
/// bundle, only the configuration can be compared.
const WITH_VARIABLES: Version = Version::new(1, 1, 0);
/// The set's settings that say what its toolkit meant by these names for archs.
const ALL: &str = "all";
const ALL_MAJOR: &str = "all-major";
const SUPPORTED: &str = "supported";

#[derive(Clone, Copy)]
pub(crate) struct Recipes<'a> {
    pub plan: &'a Plan,
    pub platform: &'a Platform,
    pub roots: &'a Roots,
}

/// One module's or library's settings.
pub(super) struct EntrySettings {
    /// Its name in a manifest.
    pub name: String,
    pub settings: Fields,
}

pub(super) fn settings_of(recipe: &Recipe) -> Fields {
    let mut fields = Fields::default();
    for (label, value) in recipe
        .settings
        .iter()
        .filter_map(|line| line.split_once(": "))
    {
        fields.add(label, value);
    }
    fields
}

/// The name of a library's recipe.
pub(super) fn library_entry(library: &Library) -> String {
    format!("library {}", library.build_name())
}

fn lines(settings: &Fields) -> Vec<String> {
    settings
        .iter()
        .map(|field| format!("{}: {}", field.label, field.value))
        .collect()
}

pub(crate) fn records_variables(manifest: &Manifest) -> bool {
    manifest.origin.cache_version >= WITH_VARIABLES
}

/// What a bundle tells of the toolkit that made it.
pub(crate) fn toolkit_of(manifest: &Manifest) -> Abilities {
    let set = manifest.recipes.iter().find(|recipe| recipe.entry == SET);
    let settings = set.map(settings_of).unwrap_or_default();
    let archs = |label| {
        Arch::parse_list(settings.get(label).unwrap_or(&manifest.archs)).unwrap_or_default()
    };
    Abilities {
        release: manifest.toolkit.clone(),
        // Every toolkit that can have made it has the first, and CUDA 12 brought the second.
        standards: ["c++17", "c++20"].map(String::from).into(),
        all: archs(ALL),
        capabilities: settings
            .all(SUPPORTED)
            .filter_map(|arch| arch.parse().ok())
            .collect(),
        all_major: archs(ALL_MAJOR),
        ..Abilities::default()
    }
}

impl Recipes<'_> {
    /// The modules, and then the libraries.
    pub(super) fn entries(&self, with_variables: bool) -> Vec<EntrySettings> {
        let entry = |name, mut settings: Fields, variables: Fields| {
            // A path in a variable is the same if it is the same below a root.
            if with_variables {
                for field in variables.iter() {
                    settings.add(&field.label, self.roots.contract(&field.value));
                }
            }
            settings.add_all("headers", &self.plan.headers);
            EntrySettings { name, settings }
        };
        let modules = self.plan.modules.iter().map(|module| {
            entry(
                format!("module {}", module.name),
                frozen::module_settings(module),
                frozen::variables(&module.options),
            )
        });
        let libraries = self.plan.libraries.iter().map(|library| {
            entry(
                library_entry(library),
                frozen::library_settings(library, self.platform),
                frozen::library_variables(library)
                    .with_all("bindings", self.plan.bindings.is_none().then_some("off")),
            )
        });
        modules.chain(libraries).collect()
    }

    pub(super) fn record(
        &self,
        toolkit: &Abilities,
        apis: &[Api],
        inputs: &[&Seen],
    ) -> Vec<Recipe> {
        let mut settings = Fields::default();
        if self.plan.has_arch_groups {
            settings
                .add(ALL, join(&toolkit.all, " "))
                .add(ALL_MAJOR, join(&toolkit.all_major, " "))
                .add_all(SUPPORTED, &toolkit.capabilities);
        }
        let mut recipes = vec![Recipe {
            entry: SET.into(),
            settings: lines(&settings),
            files: self.files(inputs),
            ..Recipe::default()
        }];
        // Each build of a library has the API of all.
        let counts = self
            .plan
            .modules
            .iter()
            .map(|_| 1)
            .chain(self.plan.library_entries().map(<[_]>::len));
        let apis = apis
            .iter()
            .zip(counts)
            .flat_map(|(api, count)| std::iter::repeat_n(api, count));
        for (EntrySettings { name, settings }, api) in self.entries(true).into_iter().zip(apis) {
            let interface = api.to_string().lines().map(String::from).collect();
            recipes.push(Recipe {
                entry: name,
                settings: lines(&settings),
                files: Vec::new(),
                interface,
            });
        }
        recipes
    }

    /// The states of the files that a user of the bundle has too: the project's, and those that the
    /// configuration or a variable names. The toolkit's and the system's are left out, and pinned headers, for which
    /// their pins stand.
    fn files(&self, inputs: &[&Seen]) -> Vec<String> {
        let options = self
            .plan
            .modules
            .iter()
            .map(|module| &*module.options)
            .chain(self.plan.libraries.iter().map(|library| &library.options))
            .chain(
                self.plan
                    .libraries
                    .iter()
                    .flat_map(|library| &library.members)
                    .map(|member| &*member.options),
            );
        let mut named: Vec<&str> = Vec::new();
        let mut passed_on = Vec::new();
        for options in options {
            named.extend(options.paths());
            passed_on.extend(options.paths_passed_on());
        }
        named.extend(passed_on.iter().map(|path| path.trim_end_matches('/')));
        let sources = self.plan.modules.iter().flat_map(|module| &module.sources);
        let members = self
            .plan
            .libraries
            .iter()
            .flat_map(|library| library.members.iter().map(|member| &member.source));
        named.extend(sources.chain(members).map(|source| roots::parent(source)));
        named.extend(
            self.plan
                .libraries
                .iter()
                .flat_map(|library| &library.link_search)
                .map(String::as_str),
        );
        named.retain(|name| roots::is_absolute(name));
        named.sort_unstable();
        named.dedup();

        let mut files = BTreeMap::new();
        for seen in inputs
            .iter()
            .filter(|seen| matches!(seen.state, State::File(_) | State::Absent))
        {
            let name = if roots::is_absolute(&seen.name) {
                self.roots.shortest_name(&seen.name)
            } else {
                seen.name.clone()
            };
            let is_systems = roots::is_absolute(&name)
                && !named
                    .iter()
                    .any(|folder| roots::below(&name, folder).is_some());
            if !is_systems && !name.starts_with(TOOLKIT) && !name.starts_with(headers::ROOT) {
                files.insert(name, seen.state);
            }
        }
        files
            .into_iter()
            .map(|(name, state)| format!("{state} {name}"))
            .collect()
    }
}
