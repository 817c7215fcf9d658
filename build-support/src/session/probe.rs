//! What a build would use, without building.

use super::Session;
use crate::Result;
use crate::config::variables;
use crate::nvcc::{Toolchain, find};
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
    pub(super) fn probed_toolchain(&self, work: &Path) -> Result<Toolchain> {
        let cache = Cache::new(variables::cache()?, &|_| ());
        let (nvcc, host) = (find::nvcc(&self.env)?, self.host_compiler()?);
        self.toolchain(&nvcc, host, &cache, &self.scratch(work, &cache)?)
    }

    pub fn probe(&self, work: &Path) -> Result<Probed> {
        let toolchain = self.probed_toolchain(work)?;
        let toolkit = toolchain.abilities();
        let facts = self.facts(Some(toolkit), |request| {
            self.automatic_archs(&request, &toolchain, &mut Vec::new())
        })?;
        Ok(Probed {
            nvcc: toolchain.nvcc.path.clone(),
            root: toolchain.root().into(),
            release: toolkit.release.clone(),
            archs: archs::resolve(&facts.archs, toolkit)?,
        })
    }
}
