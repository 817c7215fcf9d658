//! Writes and checks the interface file.

use super::{Product, Session};
use crate::base::publish::update;
use crate::interface::file::{self, BuiltModule, Circumstances, InterfaceFile, UPDATE_HELP};
use crate::plan::Plan;
use crate::{Error, ErrorKind, Result};
use std::path::PathBuf;

fn circumstances<'a>(plan: &'a Plan, toolkit: &str) -> Circumstances<'a> {
    let modules = plan.modules.iter().map(|module| BuiltModule {
        name: &module.name,
        archs: &module.archs.list,
        unmet: &module.unmet,
    });
    Circumstances {
        toolkit: toolkit.parse().ok(),
        partial: plan.partial,
        modules: modules.collect(),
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
        let build = circumstances(&product.plan, &product.bundle.manifest.toolkit);
        update(
            &path,
            old.updated(&build, &product.bundle.interfaces).as_bytes(),
        )
    }

    /// Checks the interface file, if there is one, and adds the kernels that only it has.
    pub fn check_interface(&self, product: &mut Product) -> Result<()> {
        let path = self.interface_path();
        let Some(file) = InterfaceFile::read(&path)? else {
            return Ok(());
        };
        let build = circumstances(&product.plan, &product.bundle.manifest.toolkit);
        let differences = file.reconcile(&build, &mut product.bundle.interfaces);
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
