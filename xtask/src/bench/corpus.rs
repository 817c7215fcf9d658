//! The benchmark's kernels, which are published packages. They are downloaded when a case first needs them.

use super::code::Compared;
use super::timing::Timing;
use super::{Bench, copy_dir, write};
use crate::{Result, shell::read};
use std::path::{Path, PathBuf};
use std::{env, fs, process::Command};

/// The flags that candle-kernels builds with.
pub const FLAGS: [&str; 3] = ["-O3", "-std=c++17", "--expt-relaxed-constexpr"];
/// Its device modules, from the slowest to compile to the quickest.
pub const MODULES: [&str; 11] = [
    "quantized",
    "reduce",
    "conv",
    "unary",
    "binary",
    "indexing",
    "cast",
    "sort",
    "ternary",
    "affine",
    "fill",
];

pub const CANDLE_VERSION: &str = "0.11.1";
/// NVIDIA's wheel with the headers of the CUTLASS commit that candle-flash-attn pins.
const CUTLASS: &str = "nvidia-cutlass==3.5.0.0 --hash=sha256:4ec3ab4820dd4ae3ebc2c5ddf23352b0dc90f779435284e7dce822006adc51f6";

/// Makes the command that stands for nvcc: nvcc itself, or sccache in front of it.
pub type Nvcc<'a> = &'a dyn Fn() -> Command;

/// The folder of one of candle's crates.
pub fn candle_crate(name: &str) -> Result<PathBuf> {
    published_crate(name, CANDLE_VERSION)
}

/// The folder of a crate. `cargo info` unpacks it without fetching its dependencies.
pub fn published_crate(name: &str, version: &str) -> Result<PathBuf> {
    let mut info = crate::shell::cargo(&format!("info {name}@{version}"));
    read(info.current_dir(env::temp_dir()))?;
    let home = match env::var_os("CARGO_HOME") {
        Some(home) => PathBuf::from(home),
        None => env::home_dir().ok_or("no home folder")?.join(".cargo"),
    };
    let mut places = fs::read_dir(home.join("registry/src"))?
        .flatten()
        .map(|registry| registry.path().join(format!("{name}-{version}")));
    let dir = places.find(|dir| dir.is_dir());
    Ok(dir.ok_or(format!("Cargo did not unpack {name}"))?)
}

/// nvcc's option for machine code of one arch.
pub fn gencode(arch: u32) -> String {
    format!("-gencode=arch=compute_{arch},code=sm_{arch}")
}

impl Bench {
    /// The folder of CUTLASS's headers.
    pub(super) fn cutlass(&self) -> Result<PathBuf> {
        let dir = self.dir.join("cutlass");
        if !dir.exists() {
            let staged = self.empty("cutlass.partial")?;
            let requirements = self.dir.join("cutlass.txt");
            write(&requirements, CUTLASS)?;
            read(
                Command::new("python3")
                    .args("-m pip install --no-deps --no-compile --require-hashes -r".split(' '))
                    .arg(requirements)
                    .arg("--target")
                    .arg(&staged),
            )?;
            fs::rename(staged, &dir)?;
        }
        Ok(dir.join("cutlass_library/source/include"))
    }

    /// A fresh copy of candle-kernels' sources in `<name>/cuda`, with `tables` in its kernels.toml.
    pub(super) fn candle(&self, name: &str, tables: &str) -> Result<PathBuf> {
        let project = self.empty(name)?;
        let sources = candle_crate("candle-kernels")?.join("src");
        copy_dir(&sources, &project.join("cuda"))?;
        let settings = format!("name = 'candle'\nflags = {FLAGS:?}\n{tables}");
        write(project.join("kernels.toml"), settings)?;
        Ok(project)
    }

    /// A project of some of candle's modules, with `settings` for the set.
    pub(super) fn corpus(&self, name: &str, settings: &str, modules: &[&str]) -> Result<PathBuf> {
        self.candle(name, &format!("{settings}\n{}", module_table(modules)))
    }

    /// A project of all of candle's modules, for sm_90.
    pub(super) fn whole_corpus(&self, name: &str) -> Result<PathBuf> {
        self.corpus(name, "archs = ['sm_90']", &MODULES)
    }

    /// Times one `nvcc -cubin` for each module and arch, longest first, into the folder `direct`.
    pub(super) fn cubins(
        &self,
        project: &Path,
        modules: &[&str],
        archs: &[u32],
        nvcc: Nvcc<'_>,
    ) -> Result<Timing> {
        let out = self.empty("direct")?;
        let mut commands = Vec::new();
        for module in modules {
            for &arch in archs {
                let mut command = nvcc();
                command
                    .args(FLAGS)
                    .args(["-cubin", &gencode(arch), &format!("cuda/{module}.cu"), "-o"])
                    .arg(out.join(format!("{module}.sm_{arch}.cubin")))
                    .current_dir(project);
                commands.push(command);
            }
        }
        super::run_all(commands)
    }

    /// [`Self::cubins`] with plain nvcc.
    pub(super) fn bare(&self, project: &Path, modules: &[&str], archs: &[u32]) -> Result<Timing> {
        self.cubins(project, modules, archs, &|| Command::new(&self.nvcc))
    }

    /// Checks that all modules in `bundle` have the machine code for sm_90 of the last [`Self::cubins`].
    pub(super) fn compare_modules(&self, bundle: &Path) -> Result<Compared> {
        let mut compared = Compared::default();
        for file in MODULES.map(|module| format!("{module}.sm_90.cubin")) {
            compared.module(&bundle.join(&file), &self.dir.join("direct").join(&file))?;
        }
        Ok(compared)
    }
}

/// The table of kernels.toml for some of candle's modules.
pub fn module_table(modules: &[&str]) -> String {
    let sources: Vec<_> = modules
        .iter()
        .map(|module| format!("cuda/{module}.cu"))
        .collect();
    format!("[[module]]\nsources = {sources:?}\n")
}
