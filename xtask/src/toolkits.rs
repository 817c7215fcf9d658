//! The toolkits that tests and benchmarks run on beside the default one. Each is installed on first use.

use crate::{Result, debian, shell};
use cukiln_build::tool::{self, Description, Shelf, Wanted};
use cukiln_stamp::CudaVersion;
use std::path::PathBuf;
use std::{env, fs, process::Command};

/// The name of the default toolkit with clang as its host compiler.
pub const CLANG: &str = "clang";

/// A program with a kernel, which prints the name of its host compiler.
const SAMPLE: &str = r#"
#include <cmath>
#include <cstdio>
__global__ void root(float* x) { *x = std::sqrt(*x); }
int main() {
#ifdef __clang__
    std::printf("clang %d", __clang_major__);
#else
    std::printf("gcc %d", __GNUC__);
#endif
}
"#;

/// A toolkit with its host compiler.
pub struct Toolkit {
    pub nvcc: PathBuf,
    pub version: CudaVersion,
    pub host: Host,
}

/// The host compiler that goes with a toolkit.
#[derive(PartialEq)]
pub enum Host {
    /// The machine's gcc.
    Gcc,
    /// The gcc in this folder, because the toolkit refuses the machine's.
    OlderGcc(PathBuf),
    Clang,
}

impl Toolkit {
    /// The toolkit called `name`: a release such as `12.4`, or `clang`.
    pub fn get(name: &str, default: &Description) -> Result<Self> {
        let default_version = default.release.parse()?;
        if name == CLANG {
            if !shell::has("clang++") {
                return Err("clang++ is not installed".into());
            }
            return Ok(Self {
                nvcc: default.nvcc.clone(),
                version: default_version,
                host: Host::Clang,
            });
        }
        let version: CudaVersion = name.parse()?;
        let (nvcc, host) = if version == default_version {
            (default.nvcc.clone(), Host::Gcc)
        } else if version == CudaVersion::new(11, 8) {
            let unpacked = debian::toolkit()?;
            (unpacked.nvcc, Host::OlderGcc(unpacked.gcc_dir))
        } else {
            (install(&version.to_string().parse()?)?, Host::Gcc)
        };
        Ok(Self {
            nvcc,
            version,
            host,
        })
    }

    /// Checks that plain nvcc compiles and links a small program, so that a broken toolkit is not taken for a fault
    /// of cukiln's. Returns the host compiler's name and version.
    pub fn try_plain_nvcc(&self) -> Result<String> {
        let dir = shell::target().join("tmp/plain-nvcc");
        fs::create_dir_all(&dir)?;
        fs::write(dir.join("sample.cu"), SAMPLE)?;
        let mut nvcc = Command::new(&self.nvcc);
        self.select(&mut nvcc)?;
        if self.host == Host::Clang {
            nvcc.args(["-ccbin", "clang++"]);
        }
        // The wheels keep the runtime in a folder that their nvcc doesn't search.
        let libraries = self.nvcc.with_file_name("../lib");
        nvcc.args(["-arch=sm_80", "sample.cu", "-o", "sample", "-L"]);
        shell::read(nvcc.arg(libraries).current_dir(&dir))?;
        shell::read(&mut Command::new(dir.join("sample")))
    }

    /// Makes the tests that `command` runs use this toolkit.
    pub fn select(&self, command: &mut Command) -> Result {
        command.env("NVCC", &self.nvcc);
        match &self.host {
            Host::Gcc => {}
            // On PATH, so that it also serves the tests that name `g++` themselves.
            Host::OlderGcc(dir) => {
                let path = env::var_os("PATH").unwrap_or_default();
                let dirs = [dir.clone()].into_iter().chain(env::split_paths(&path));
                command.env("PATH", env::join_paths(dirs)?);
            }
            Host::Clang => {
                command.env("CUKILN_TEST_HOST_COMPILER", "clang++");
            }
        }
        Ok(())
    }
}

fn install(wanted: &Wanted) -> Result<PathBuf> {
    let dir = shell::dev_dir()?.join("toolkits");
    let shelf = Shelf::at(dir.clone());
    if shelf.find(wanted).is_none() {
        eprintln!(
            "Installing CUDA {wanted} into {}.\n{}",
            dir.display(),
            tool::LICENCE
        );
    }
    Ok(shelf.install(wanted, &[])?.nvcc)
}
