//! Debian 12's CUDA 11.8, with the gcc 11 that it needs, unpacked into a private folder.
//!
//! Nothing is installed and apt's own lists and settings stay as they are, so no nvcc lands on PATH. Debian spreads the
//! toolkit over `/usr` and names those places in `nvcc.profile`. Here the same files are gathered into NVIDIA's layout,
//! which works from any folder.

use crate::Result;
use crate::shell::{self, read, run};
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

const CUDA_PACKAGES: &str =
    "nvidia-cuda-toolkit nvidia-cuda-dev libcudart11.0 libcub-dev libthrust-dev libcu++-dev";
const GCC_PACKAGES: &str = "g++-11 gcc-11 cpp-11 libstdc++-11-dev libgcc-11-dev";

const PROFILE: &str = "\
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += \"-I$(TOP)/include\" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) \"-L$(TOP)/lib/stubs\" \"-L$(TOP)/lib\"
";

/// The unpacked toolkit.
pub struct Unpacked {
    pub nvcc: PathBuf,
    /// A folder whose `gcc` and `g++` are version 11.
    pub gcc_dir: PathBuf,
}

/// The toolkit, after downloading it (900 MB) if this is the first time.
pub fn toolkit() -> Result<Unpacked> {
    let dir = shell::dev_dir()?.join("debian-11.8");
    if !dir.exists() {
        eprintln!(
            "Unpacking Debian's CUDA 11.8 into {}.\n{}",
            dir.display(),
            cukiln_build::tool::LICENCE
        );
        let work = dir.with_file_name("debian-11.8.partial");
        let _ = fs::remove_dir_all(&work);
        let apt = Apt::new(work.join("apt"))?;
        let staged = work.join("toolkit");
        apt.unpack(CUDA_PACKAGES, &work.join("cuda"))?;
        gather(&work.join("cuda/usr"), &staged)?;
        apt.unpack(GCC_PACKAGES, &staged.join("gcc"))?;
        link_gcc(&staged)?;
        fs::rename(&staged, &dir)?;
        fs::remove_dir_all(&work)?;
    }
    Ok(Unpacked {
        nvcc: dir.join("bin/nvcc"),
        gcc_dir: dir.join("gcc/bin"),
    })
}

/// apt with a list of sources and a state of its own, which include Debian's non-free packages.
struct Apt {
    dir: PathBuf,
}

impl Apt {
    fn new(dir: PathBuf) -> Result<Self> {
        let mirrors = read(Command::new("apt-get").args([
            "indextargets",
            "--no-release-info",
            "--format=$(REPO_URI)",
            "Release: bookworm",
        ]));
        let mirrors = mirrors.unwrap_or_default();
        let mirror = mirrors.lines().next().ok_or("it needs Debian 12")?;
        fs::create_dir_all(dir.join("lists/partial"))?;
        fs::create_dir_all(dir.join("cache/archives/partial"))?;
        let keys = "/usr/share/keyrings/debian-archive-keyring.gpg";
        let source = format!("deb [signed-by={keys}] {mirror} bookworm main non-free\n");
        fs::write(dir.join("sources.list"), source)?;
        // The hooks are cleared because they act on the machine's own state.
        let settings = format!(
            "Dir::Etc::SourceList \"{0}/sources.list\";\nDir::Etc::SourceParts \"-\";\n\
             Dir::State::Lists \"{0}/lists\";\nDir::Cache \"{0}/cache\";\n\
             #clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n\
             #clear APT::Update::Post-Invoke-Success;\n",
            dir.display()
        );
        fs::write(dir.join("apt.conf"), settings)?;
        let apt = Self { dir };
        run(&mut apt.command("update"))?;
        Ok(apt)
    }

    fn command(&self, action: &str) -> Command {
        let mut apt = Command::new("apt-get");
        apt.args(["--quiet", "--config-file"])
            .arg(self.dir.join("apt.conf"))
            .arg(action)
            // Standard output is for the task's own result.
            .stdout(std::io::stderr());
        apt
    }

    fn unpack(&self, packages: &str, into: &Path) -> Result {
        let downloads = self.dir.join("downloads");
        fs::create_dir_all(&downloads)?;
        run(self
            .command("download")
            .args(packages.split(' '))
            .current_dir(&downloads))?;
        for package in fs::read_dir(&downloads)? {
            let mut dpkg = Command::new("dpkg-deb");
            run(dpkg.arg("--extract").arg(package?.path()).arg(into))?;
        }
        Ok(fs::remove_dir_all(downloads)?)
    }
}

/// The name of the folders in which Debian keeps this machine's libraries.
fn multiarch() -> String {
    format!("{}-linux-gnu", std::env::consts::ARCH)
}

/// Moves the compiler, the headers and the runtime out of the unpacked `usr`. The maths libraries stay behind.
fn gather(usr: &Path, toolkit: &Path) -> Result {
    let private = usr.join("lib/nvidia-cuda-toolkit");
    let libraries = usr.join("lib").join(multiarch());
    let programs = "bin2c cudafe++ cuobjdump fatbinary nvlink ptxas";
    let runtime = "libcudadevrt.a libcudart.so libcudart.so.11.0 libcudart.so.11.8.89 libcudart_static.a libculibos.a";
    for (from, names, to) in [
        (usr.into(), "include", ""),
        (usr.join("bin"), programs, "bin"),
        (private.join("bin"), "nvcc crt", "bin"),
        (private.join("bin"), "cicc", "nvvm/bin"),
        (private, "libdevice", "nvvm"),
        (libraries.join("stubs"), "libcuda.so", "lib/stubs"),
        (libraries, runtime, "lib"),
    ] {
        let to = toolkit.join(to);
        fs::create_dir_all(&to)?;
        for name in names.split(' ') {
            fs::rename(from.join(name), to.join(name))
                .map_err(|error| format!("Debian's `{name}`: {error}"))?;
        }
    }
    Ok(fs::write(toolkit.join("bin/nvcc.profile"), PROFILE)?)
}

fn link(target: &str, path: &Path) -> Result {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    run(Command::new("ln").arg("-s").arg(target).arg(path))
}

/// Makes gcc 11 the toolkit's default as Debian does, with a `gcc` beside nvcc.
fn link_gcc(toolkit: &Path) -> Result {
    let multiarch = multiarch();
    for (name, real) in [("gcc", "gcc"), ("g++", "g++"), ("c++", "g++")] {
        let program = format!("usr/bin/{multiarch}-{real}-11");
        link(
            &format!("../gcc/{program}"),
            &toolkit.join("bin").join(name),
        )?;
        link(
            &format!("../{program}"),
            &toolkit.join("gcc/bin").join(name),
        )?;
    }
    // gcc's own `libstdc++.so` is a relative link to the system's library. Were it broken, the static one would be used.
    let library = format!("usr/lib/{multiarch}/libstdc++.so.6");
    link(&format!("/{library}"), &toolkit.join("gcc").join(&library))
}
