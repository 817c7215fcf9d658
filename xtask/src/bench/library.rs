//! A static library that both cukiln and plain nvcc build, from one description.

use super::code::Compared;
use super::corpus::{Nvcc, gencode};
use super::timing::{Timing, time};
use super::{Bench, run_all, write};
use crate::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The file that cukiln makes of it.
const ARCHIVE: &str = "libheavy.a";

#[derive(Clone)]
pub struct Library {
    pub project: PathBuf,
    /// Relative to the project, the slowest to compile first.
    pub sources: Vec<String>,
    pub flags: Vec<String>,
    pub archs: Vec<u32>,
}

impl Library {
    /// Its table in kernels.toml, but for the flags.
    pub fn table(&self) -> String {
        format!(
            "[[library]]\nname = 'heavy'\nkind = 'static'\narchs = {:?}\nsources = {:?}\n",
            self.archs, self.sources
        )
    }

    /// Writes a kernels.toml that has only this library, with `more` lines in its table.
    pub fn configure(&self, more: &str) -> Result {
        let settings = format!("{}flags = {:?}\n{more}\n", self.table(), self.flags);
        write(self.project.join("kernels.toml"), settings)
    }

    /// Times cukiln's build with an empty cache.
    pub fn cold(&self, bench: &Bench) -> Result<Timing> {
        bench.empty("library-cache")?;
        self.build(bench)
    }

    /// Times cukiln's build with the cache as it is.
    pub fn build(&self, bench: &Bench) -> Result<Timing> {
        time(&mut bench.cukiln(&self.project, "library-cache")?)
    }

    fn objects(&self, bench: &Bench) -> Vec<PathBuf> {
        let dir = bench.dir.join("objects");
        let numbers = 0..self.sources.len();
        numbers.map(|n| dir.join(format!("{n}.o"))).collect()
    }

    /// Times one `nvcc -c` for each source.
    pub fn compile(&self, bench: &Bench, nvcc: Nvcc<'_>) -> Result<Timing> {
        bench.empty("objects")?;
        let mut commands = Vec::new();
        for (source, object) in self.sources.iter().zip(self.objects(bench)) {
            let mut command = nvcc();
            command
                .args(&self.flags)
                .args(self.archs.iter().copied().map(gencode))
                .args(["-Xcompiler=-fPIC", "-c", source, "-o"])
                .arg(object)
                .current_dir(&self.project);
            commands.push(command);
        }
        run_all(commands)
    }

    /// [`Self::compile`] with plain nvcc.
    pub fn bare(&self, bench: &Bench) -> Result<Timing> {
        self.compile(bench, &|| Command::new(&bench.nvcc))
    }

    /// Checks that the library in `bundle` has the machine code of the last [`Self::compile`].
    pub fn compare(&self, bench: &Bench, bundle: &Path) -> Result<Compared> {
        let mut compared = Compared::default();
        compared.library(&bundle.join(ARCHIVE), &self.objects(bench))?;
        Ok(compared)
    }

    /// The medians of `ours` and of plain nvcc, which must give the same machine code.
    pub fn beside_nvcc(&self, bench: &Bench, ours: super::Contender<'_>) -> Result<[Timing; 2]> {
        let medians = bench.medians([ours, &|_| self.bare(bench)])?;
        self.compare(bench, &bench.dir.join("out"))?;
        Ok(medians)
    }
}
