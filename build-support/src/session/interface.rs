//! Writes and checks the interface file.

use super::{Product, Session};
use crate::base::publish::update;
use crate::bundle::recipes;
use crate::interface::Api;
use crate::interface::file::{
    self, BuiltEntry, Circumstances, Comparison, Heading, InterfaceFile, UPDATE_HELP,
};
use crate::plan::Plan;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::manifest::Manifest;
use cukiln_stamp::text::{join, list};
use std::path::PathBuf;

/// The plan's modules, and then its libraries.
fn entries(plan: &Plan) -> Vec<BuiltEntry> {
    let modules = plan.modules.iter().map(|module| BuiltEntry {
        heading: Heading::Module(module.name.clone()),
        archs: module.archs.list.clone(),
        unmet: module.unmet.clone(),
    });
    let libraries = plan.library_entries().map(|builds| BuiltEntry {
        heading: Heading::Library(builds[0].name.clone()),
        archs: builds[0]
            .archs
            .with_list(builds.iter().flat_map(|build| build.archs.list.clone()))
            .list,
        unmet: builds[0]
            .unmet
            .iter()
            .copied()
            .filter(|table| builds.iter().all(|build| build.unmet.contains(table)))
            .collect(),
    });
    modules.chain(libraries).collect()
}

fn circumstances(plan: &Plan, manifest: &Manifest) -> Circumstances {
    Circumstances {
        toolkit: manifest.toolkit.parse().ok(),
        is_msvc: manifest.origin.toolchain.contains("msvc"),
        partial: plan.partial,
        has_second_edition: recipes::records_variables(manifest),
        entries: entries(plan),
    }
}

impl Session<'_> {
    pub fn interface_path(&self) -> PathBuf {
        file::path(
            &self.project,
            self.config_file.as_deref(),
            &self.identity.name,
        )
    }

    pub fn write_interface(&self, product: &Product) -> Result<()> {
        let path = self.interface_path();
        if !InterfaceFile::is_replaceable(&path) {
            let cause = format!(
                "`{}` is not an interface file, and would be overwritten",
                path.display()
            );
            return Err(Error::new(ErrorKind::Io, cause, "move it, or remove it"));
        }
        // One that can't be read, as after a bad merge, is written anew.
        let old = InterfaceFile::read(&path)
            .ok()
            .flatten()
            .unwrap_or_default();
        let build = circumstances(&product.plan, &product.bundle.manifest);
        update(&path, old.updated(&build, &product.bundle.apis).as_bytes())
    }

    /// The plan's APIs as the interface file has them, for a build without a toolkit.
    pub fn committed_apis(&self, plan: &Plan) -> Result<Vec<Api>> {
        let entries = entries(plan);
        if plan.bindings.is_none() {
            return Ok(vec![Api::default(); entries.len()]);
        }
        let path = self.interface_path();
        let file = InterfaceFile::read(&path)?.unwrap_or_default();
        if let Some(entry) = entries
            .iter()
            .find(|entry| file.expects(&entry.heading) && file.get(&entry.heading).is_none())
        {
            self.note(&format!(
                "`{}` is missing or lacks {}, which so has no typed kernels: with a toolkit, {UPDATE_HELP}",
                path.display(),
                entry.heading
            ));
        }
        Ok(entries
            .iter()
            .map(|entry| file.get(&entry.heading).cloned().unwrap_or_default())
            .collect())
    }

    /// Checks the interface file, if there is one, and adds the kernels that only it has.
    pub fn check_interface(&self, product: &mut Product) -> Result<()> {
        let wrong = list(
            product
                .bundle
                .apis
                .iter()
                .flat_map(Api::wrong_in_first_edition),
        );
        if self.config.bindings.is_none() && !wrong.is_empty() {
            self.note(&format!(
                "the default edition of the bindings gives these kernels a wrong type: {wrong}. \
                 Set `bindings = 2` for the right ones, or `bindings = 1` to keep them"
            ));
        }
        let shortfalls = join(product.bundle.apis.iter().flat_map(Api::shortfalls), "; ");
        if product.plan.bindings.is_some() && !shortfalls.is_empty() {
            self.note(&format!("not everything is typed: {shortfalls}"));
        }
        self.reconcile_interface(
            &product.plan,
            &product.bundle.manifest,
            &mut product.bundle.apis,
        )
    }

    pub(super) fn reconcile_interface(
        &self,
        plan: &Plan,
        manifest: &Manifest,
        apis: &mut [Api],
    ) -> Result<()> {
        let path = self.interface_path();
        let file = if plan.bindings.is_some() {
            InterfaceFile::read(&path)?
        } else {
            None
        };
        let Comparison {
            differences,
            by_system,
        } = file
            .map(|file| file.reconcile(&circumstances(plan, manifest), apis))
            .unwrap_or_default();
        if !by_system.is_empty() {
            self.note(&format!(
                "these have other types on this system than in `{}`, and their methods follow this system: {}. \
                 `long` has 32 bits on Windows and 64 on Linux; `int32_t` and `int64_t` are the same on both",
                path.display(),
                list(by_system)
            ));
        }
        if differences.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "`{}` is out of date:\n  {}",
            path.display(),
            differences.join("\n  ")
        );
        // Someone who builds a published crate can't mend it, and has real kernels anyway.
        if self.is_published() {
            self.note(&cause);
            return Ok(());
        }
        Err(Error::new(ErrorKind::Interface, cause, UPDATE_HELP))
    }
}
