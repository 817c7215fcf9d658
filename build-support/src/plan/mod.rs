//! Turns a configuration into the exact list of what to build.
//!
//! It is pure: it starts no process, writes nothing, and sees the disk only through a [`Listing`].

pub(crate) mod archs;
mod budget;
mod command_line;
mod conditions;
mod entries;
mod flags;
mod host_flags;
mod implied;
mod instances;
mod libraries;
pub(crate) mod links;
mod modules;
pub(crate) mod names;
pub(crate) mod only;
mod options;
mod paths;
mod reader;
mod siblings;
mod sources;
mod special;
#[cfg(test)]
mod tests;
mod variants;

pub(crate) use archs::{Archs, Code};
pub(crate) use budget::Limit;
pub(crate) use command_line::{CommandLine, Compile, Rule};
pub(crate) use libraries::{Cudart, Library, Link, Member};
pub(crate) use modules::Module;
pub(crate) use only::{Offered, Selection};
pub(crate) use options::{Argument, Options, macro_name};
pub(crate) use variants::Variant;

use crate::base::roots::Roots;
use crate::config::env::Env;
use crate::config::{self, Config, Features, Kind, Platform, Profile, Settings, Spanned};
use crate::fetch::headers::Pin;
use crate::inputs::listing::Listing;
use crate::interface::Edition;
use crate::nvcc::Abilities;
use crate::{Error, Result};
use cukiln_stamp::{Arch, CudaVersion, Version};
use std::collections::BTreeSet;

/// The most images and objects in one set.
const MAX_UNITS: usize = 100_000;

/// What is known about the build, beside its configuration.
pub(crate) struct Facts<'a> {
    pub env: &'a Env,
    pub features: &'a Features,
    pub platform: &'a Platform,
    pub listing: &'a dyn Listing,
    /// The top-level archs.
    pub archs: Vec<Spanned>,
    /// What the toolkit can do, as far as that is known. Absent with declarations only, when conditions
    /// are settled as if for the newest toolkit and arch.
    pub toolkit: Option<&'a Abilities>,
    /// Whether the toolkit will run. If not, a prebuilt bundle stands in for it.
    pub compiles: bool,
    /// The arguments that came with the names of the compilers for C++ and for C.
    pub cxx_arguments: Vec<Spanned>,
    pub c_arguments: Vec<Spanned>,
    pub profile: Profile,
    /// Cargo's `opt-level`, for host code.
    pub opt_level: Option<&'a str>,
    /// What a variable lays over every entry's settings.
    pub forced: Settings,
    pub headers: &'a [Pin],
    /// Whether libraries' device code is compressed.
    pub compresses: bool,
    pub fast: bool,
    /// Whether an entry whose `min_arch` leaves it no arch gets that one, where the toolkit has it.
    pub every_entry: bool,
    /// Whether `min_arch = "sm_90a"` turns sm_90 into sm_90a. Bundles of cache version 1.0.0 were
    /// made without that.
    pub specialises: bool,
}

impl Facts<'_> {
    fn version(&self) -> Option<CudaVersion> {
        self.toolkit.map(Abilities::version)
    }
}

/// A set's name and version.
pub(crate) struct Identity {
    pub name: String,
    pub version: Version,
}

impl Identity {
    pub fn new(config: &Config, default_name: &str) -> Result<Self> {
        let name = match &config.name {
            Some(name) => names::checked(name)?,
            None => names::default_set_name(default_name),
        };
        Ok(Self {
            name,
            version: config.version()?,
        })
    }
}

#[derive(Default)]
pub(crate) struct Plan {
    pub archs: Vec<Arch>,
    pub modules: Vec<Module>,
    pub libraries: Vec<Library>,
    /// The edition of the typed bindings, if there are any.
    pub bindings: Option<Edition>,
    /// Each pinned header library's name and version.
    pub headers: Vec<String>,
    /// The entries' own cfgs that are on, and all that could be.
    pub cfgs: BTreeSet<String>,
    pub known_cfgs: BTreeSet<String>,
    /// Whether it names archs by `all`, `all-major` or with `?`, which only a toolkit can spell out.
    pub has_arch_groups: bool,
    /// Whether a condition left anything out.
    pub partial: bool,
    /// Folders in which a new file would change the plan, and files that it was read from.
    pub folders: Vec<String>,
    pub files: Vec<String>,
    /// What the user should know about it.
    pub notes: BTreeSet<String>,
    /// The same, where it may be why a compile fails.
    pub cautions: BTreeSet<String>,
}

/// A plan that is being made.
struct Planner<'a> {
    facts: &'a Facts<'a>,
    roots: &'a mut Roots,
    plan: Plan,
    /// How many images and objects it has so far.
    units: usize,
    /// How many times a name has been matched against a glob.
    matches: usize,
}

impl Plan {
    /// `roots` gains those that paths name, such as `$DEP_CUTLASS_ROOT`.
    pub fn new(config: &Config, facts: &Facts<'_>, roots: &mut Roots) -> Result<Self> {
        if config.entries.is_empty() {
            let help = "add a [[module]] or a [[library]] with `sources`";
            return Err(Error::config(
                config::FILE,
                "there is nothing to build",
                help,
            ));
        }
        let mut planner = Planner {
            facts,
            roots,
            plan: Self::default(),
            units: 0,
            matches: 0,
        };
        planner.plan.bindings = bindings(config.bindings.as_ref())?;
        planner.plan.headers = facts
            .headers
            .iter()
            .map(|pin| format!("{} {}", pin.name, pin.version()))
            .collect();
        planner.plan.archs = archs::parse(&facts.archs, facts.toolkit)?
            .iter()
            .map(|asked| asked.arch)
            .collect();
        let own_archs = config
            .clauses()
            .map(|clause| &clause.settings)
            .chain(
                config
                    .entries
                    .iter()
                    .flat_map(|entry| &entry.files)
                    .map(|file| &file.settings),
            )
            .flat_map(|settings| &settings.archs);
        planner.plan.has_arch_groups = facts.archs.iter().chain(own_archs).any(archs::has_group);
        let mut modules = Vec::new();
        for entry in &config.entries {
            let builds = planner.activate(entry, config)?;
            planner.plan.partial |= builds.is_empty();
            if entry.kind == Kind::Module {
                modules.extend(builds);
            } else {
                planner.add_library(builds)?;
            }
        }
        planner.add_modules(modules)?;
        planner.connect_siblings()?;
        planner.optimise_linked_code();
        Ok(planner.plan)
    }

    /// The builds of each `[[library]]` entry.
    pub fn library_entries(&self) -> impl Iterator<Item = &[Library]> {
        self.libraries.chunk_by(|one, other| one.name == other.name)
    }
}

impl Planner<'_> {
    fn note(&mut self, place: &str, text: impl std::fmt::Display) {
        self.plan.notes.insert(format!("{place}: {text}"));
    }

    fn name(&mut self, typed: &str, place: &str) -> Result<String> {
        paths::name(typed, place, self.facts.env, self.roots)
    }

    fn count_units(&mut self, units: usize, place: &str) -> Result<()> {
        self.units = self.units.saturating_add(units);
        if self.units > MAX_UNITS {
            let cause = format!("the set would have over {MAX_UNITS} images and objects");
            return Err(Error::config(
                place,
                cause,
                "use fewer sources, variants or archs",
            ));
        }
        Ok(())
    }
}

fn bindings(spanned: Option<&Spanned>) -> Result<Option<Edition>> {
    let Some(Spanned { text, place }) = spanned else {
        return Ok(Some(Edition::First));
    };
    match (
        text.as_str(),
        config::env::parse_switch(place, Some(text.clone())),
    ) {
        ("2", _) => Ok(Some(Edition::Second)),
        (_, Ok(is_on)) => Ok(is_on.then_some(Edition::First)),
        _ => Err(Error::config(
            place,
            format!("unknown bindings `{text}`"),
            "write false, or the edition 1 or 2",
        )),
    }
}

pub(crate) fn extension(source: &str) -> &str {
    source
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
}
