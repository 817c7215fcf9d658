//! The benchmark's kernels: the device modules of the published candle-kernels.

use super::{Bench, JOBS, seconds, write, write_crate};
use crate::{Result, shell::read};
use std::path::{Path, PathBuf};
use std::{fs, process::Command, sync::Mutex};

pub const FLAGS: [&str; 3] = ["-O3", "-std=c++17", "--expt-relaxed-constexpr"];
/// From the slowest to compile to the quickest.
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

impl Bench {
    /// A fresh copy of the sources in the folder `name`, with a kernels.toml that has `settings` and `modules`.
    pub(super) fn corpus(&self, name: &str, settings: &str, modules: &[&str]) -> Result<PathBuf> {
        let download = self.dir.join("download");
        let sources = download.join("vendor/candle-kernels/src");
        if !sources.is_dir() {
            write_crate(
                &download,
                "download",
                "[dependencies]\ncandle-kernels = '=0.11.1'",
                "",
                "",
            )?;
            read(&mut self.cargo(&download, "vendor"))?;
        }
        let project = self.empty(name)?;
        for file in fs::read_dir(sources)?
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().contains(".cu"))
        {
            write(
                project.join("cuda").join(file.file_name()),
                fs::read(file.path())?,
            )?;
        }
        let sources: Vec<_> = modules
            .iter()
            .map(|module| format!("cuda/{module}.cu"))
            .collect();
        write(
            project.join("kernels.toml"),
            format!(
                "name = 'candle'\n{settings}\nflags = {FLAGS:?}\n[[module]]\nsources = {sources:?}\n"
            ),
        )?;
        Ok(project)
    }

    pub(super) fn whole_corpus(&self, name: &str) -> Result<PathBuf> {
        self.corpus(name, "archs = ['sm_90']", &MODULES)
    }

    /// Times one `nvcc -cubin` for each module and arch, longest first, into the folder `direct`. `nvcc` makes the command.
    pub(super) fn direct(
        &self,
        project: &Path,
        modules: &[&str],
        archs: &[u32],
        nvcc: &(dyn Fn() -> Command + Sync),
    ) -> Result<f64> {
        let (out, queue) = (
            self.empty("direct")?,
            Mutex::new(
                modules
                    .iter()
                    .flat_map(|module| archs.iter().map(move |arch| (module, arch))),
            ),
        );
        let next = || queue.lock().ok()?.next();
        let work = || {
            while let Some((module, arch)) = next() {
                let mut command = nvcc();
                command.args(FLAGS).args([
                    "-cubin",
                    "-gencode",
                    &format!("arch=compute_{arch},code=sm_{arch}"),
                    &format!("cuda/{module}.cu"),
                    "-o",
                ]);
                read(
                    command
                        .arg(out.join(format!("{module}.sm_{arch}.cubin")))
                        .current_dir(project),
                )
                .map_err(|error| error.to_string())?;
            }
            Ok::<_, String>(())
        };
        seconds(|| {
            Ok(std::thread::scope(|scope| {
                [(); JOBS]
                    .map(|()| scope.spawn(work))
                    .into_iter()
                    .try_for_each(|job| job.join().map_err(|_| "a job panicked")?)
            })?)
        })
    }

    pub(super) fn bare(&self, project: &Path, modules: &[&str], archs: &[u32]) -> Result<f64> {
        self.direct(project, modules, archs, &|| Command::new(&self.nvcc))
    }
}
