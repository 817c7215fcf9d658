//! What a build would use, without building.

use super::Session;
use crate::Result;
use crate::config::variables;
use crate::nvcc::find;
use crate::plan::archs;
use crate::store::Cache;
use cukiln_stamp::Arch;
use std::path::{Path, PathBuf};

pub(crate) struct Probed {
    pub nvcc: PathBuf,
    pub root: PathBuf,
    pub release: String,
    pub archs: Vec<Arch>,
}

impl Session<'_> {
    pub fn probe(&self, work: &Path) -> Result<Probed> {
        let cache = Cache::new(variables::cache()?, &|_| ());
        let nvcc = find::nvcc(&self.env)?;
        let toolchain = self.toolchain(
            &nvcc,
            self.host_compiler()?,
            &cache,
            &self.scratch(work, &cache)?,
        )?;
        let toolkit = toolchain.abilities();
        let facts = self.facts(Some(toolkit), |request| {
            self.automatic_archs(&request, &toolchain, &mut Vec::new())
        })?;
        Ok(Probed {
            nvcc: nvcc.path,
            root: toolchain.root().into(),
            release: toolkit.release.clone(),
            archs: archs::resolve(&facts.archs, toolkit)?,
        })
    }
}
