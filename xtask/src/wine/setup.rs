//! Makes Wine's drive look like a Windows machine with CUDA, Visual Studio and Rust.

use super::TARGET;
use crate::{Result, shell};
use cukiln_stamp::files::children;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use xtask::windows::{self, NEWER_TOOLSET, TOOLKIT, TOOLSET};

/// NVIDIA's toolkit, and Zig's own build of LLVM.
const WHEELS: &str = "nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
                      nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 ziglang==0.13.0";
const WINDOWS_RUST: &str = "rust=1.93.1";
const MINGW: &str = "x86_64-w64-mingw32";

/// The headers that NVIDIA's include. Each only includes our `corecrt.h`.
const HEADERS: &str = "assert.h crtdefs.h ctype.h limits.h math.h stddef.h stdint.h stdio.h stdlib.h string.h time.h \
                       cmath cstdarg cstddef cstdint cstdlib cstring new utility";
/// MinGW has import libraries for these.
const SYSTEM_DLLS: &str =
    "advapi32 bcrypt crypt32 dbghelp kernel32 ntdll ole32 oleaut32 shell32 user32 userenv ws2_32";
/// The functions of Wine's DLLs that MinGW's libraries lack, or have code of their own for.
const IMPORTS: [(&str, &str); 2] = [
    (
        "vcruntime140",
        "__C_specific_handler __CxxFrameHandler3 _CxxThrowException memchr memcmp memcpy memmove memset",
    ),
    (
        "ucrtbase",
        "ceil ceilf cos exp expf floor floorf fmod fmodf log logf pow powf round roundf sin sqrt trunc truncf",
    ),
];

pub(super) struct Machine {
    dir: PathBuf,
    /// The version of this machine's Rust.
    rust: String,
}

impl Machine {
    pub fn at(dir: PathBuf) -> Result<Self> {
        let needed = ["wine", &format!("{MINGW}-g++-posix"), "micromamba"];
        if let Some(missing) = needed.iter().find(|program| !shell::has(program)) {
            let packages = "Debian's wine, wine64, wine64-preloader and g++-mingw-w64-x86-64-posix, and micromamba";
            return Err(format!("`{missing}` is not installed. This task needs {packages}").into());
        }
        let banner = shell::read(Command::new("rustc").arg("--version"))?;
        let rust = banner.split(' ').nth(1).unwrap_or_default().into();
        Ok(Self { dir, rust })
    }

    pub fn drive(&self) -> PathBuf {
        windows::drive(&self.dir)
    }

    /// Rust's standard library for Windows.
    pub fn rust_library(&self) -> PathBuf {
        self.dir.join(format!("std-{}", self.rust))
    }

    /// Downloads happen once. Our own parts are built each time, since they may have been edited.
    pub fn set_up(&self) -> Result {
        self.once(&format!("std-{}", self.rust), || {
            let package = format!("rust-std-{TARGET}={}", self.rust);
            conda(&self.rust_library(), &["--no-deps", &package])
        })?;
        self.once("prefix", || {
            shell::read(&mut self.wine("wineboot --init"))?;
            shell::read(&mut self.wine("winecfg -v win10")).map(drop)
        })?;
        self.once("wheels", || self.add_wheels())?;
        let work = self.dir.join("work");
        let _ = fs::remove_dir_all(&work);
        for folder in [&work, &self.drive().join("bin")] {
            fs::create_dir_all(folder)?;
        }
        self.add_visual_studios(&work)?;
        self.add_headers()?;
        self.add_libraries(&work)?;
        self.add_other_doubles(&work)
    }

    /// cargo.exe and rustc.exe, and the crates that they need, since they get no network.
    pub fn add_rust(&self) -> Result {
        let drive = self.drive();
        self.once("rust", || {
            conda(&drive.join("rust"), &["--platform=win-64", WINDOWS_RUST])
        })?;
        shell::read(shell::cargo("vendor --locked").arg(drive.join("vendor")))?;
        let settings = "[source.crates-io]\nreplace-with = 'vendor'\n[source.vendor]\ndirectory = 'C:/vendor'\n";
        write(&drive.join("cargo/config.toml"), settings)
    }

    fn once(&self, step: &str, work: impl FnOnce() -> Result) -> Result {
        let receipt = self.dir.join("done").join(step);
        if !receipt.exists() {
            eprintln!("Setting up `{step}` in {}.", self.dir.display());
            fs::create_dir_all(&self.dir)?;
            work()?;
            write(&receipt, "")?;
        }
        Ok(())
    }

    fn wine(&self, arguments: &str) -> Command {
        let mut command = Command::new("wine");
        command
            .args(arguments.split(' '))
            .envs(windows::variables(&self.dir));
        command
    }

    fn add_wheels(&self) -> Result {
        let (wheels, unpacked) = (self.dir.join("wheels"), self.dir.join("unpacked"));
        let download =
            "-m pip download --quiet --no-deps --only-binary=:all: --platform=win_amd64 --dest";
        shell::run(
            Command::new("python3")
                .args(download.split(' '))
                .arg(&wheels)
                .args(WHEELS.split_whitespace()),
        )?;
        for wheel in children(&wheels) {
            let mut unzip = Command::new("python3");
            shell::run(
                unzip
                    .args(["-m", "zipfile", "-e"])
                    .arg(wheel)
                    .arg(&unpacked),
            )?;
        }
        for (from, to) in [("nvidia/cu13", TOOLKIT), ("ziglang/zig.exe", "zig/zig.exe")] {
            let to = self.drive().join(to);
            let _ = fs::remove_dir_all(&to);
            fs::create_dir_all(to.parent().unwrap_or(&to))?;
            fs::rename(unpacked.join(from), to)?;
        }
        fs::remove_dir_all(wheels)?;
        Ok(fs::remove_dir_all(unpacked)?)
    }

    /// One that this toolkit takes, and one that is too new for it.
    fn add_visual_studios(&self, work: &Path) -> Result {
        let flags = "-std=c++17 -O1 -s -static -o tools.exe";
        shell::run(mingw("g++-posix", flags, work).arg(double("msvc/tools.cpp")))?;
        for toolset in [TOOLSET, NEWER_TOOLSET] {
            let toolset = self.drive().join(toolset);
            let bin = toolset.join(windows::PROGRAMS);
            fs::create_dir_all(&bin)?;
            for name in ["cl.exe", "lib.exe", "link.exe"] {
                fs::copy(work.join("tools.exe"), bin.join(name))?;
            }
            // Without these, nvcc doesn't take the folder for Visual Studio's.
            let scripts = toolset.join("../../../Auxiliary/Build");
            for name in ["vcvarsall.bat", "vcvars64.bat"] {
                write(&scripts.join(name), "@echo off\r\n")?;
            }
        }
        Ok(())
    }

    fn add_headers(&self) -> Result {
        let include = self.drive().join("include");
        for name in HEADERS.split_whitespace() {
            write(&include.join(name), "#include <corecrt.h>\n")?;
        }
        for name in ["corecrt.h", "string"] {
            fs::copy(double("msvc").join(name), include.join(name))?;
        }
        Ok(())
    }

    fn add_libraries(&self, work: &Path) -> Result {
        let (lib, mingws) = (self.drive().join("lib"), format!("/usr/{MINGW}/lib"));
        // Objects name these, and need nothing of them.
        for name in ["libcmt", "oldnames", "uuid"] {
            write(&lib.join(format!("{name}.lib")), "!<arch>\n")?;
        }
        for name in SYSTEM_DLLS.split(' ') {
            fs::copy(
                format!("{mingws}/lib{name}.a"),
                lib.join(format!("{name}.lib")),
            )?;
        }

        // The C runtime is our two files, gcc's stack probe, and imports.
        let sources = ["msvc/runtime.c", "msvc/entry.c"].map(double);
        shell::run(mingw("gcc", "-c -O1 -mcmodel=small", work).args(sources))?;
        let libgcc = shell::read(&mut mingw("gcc", "-print-libgcc-file-name", work))?;
        shell::run(mingw("ar", "x", work).args([libgcc.trim(), "_chkstk_ms.o"]))?;
        let mut script = "create msvcrt.lib\naddmod runtime.o entry.o _chkstk_ms.o\n".to_owned();
        for (dll, functions) in IMPORTS {
            let list = format!(
                "LIBRARY {dll}.dll\nEXPORTS\n{}\n",
                functions.replace(' ', "\n")
            );
            write(&work.join(format!("{dll}.def")), &list)?;
            shell::run(&mut mingw(
                "dlltool",
                &format!("-d {dll}.def -l {dll}.a"),
                work,
            ))?;
            script += &format!("addlib {dll}.a\n");
        }
        script +=
            &format!("addlib {mingws}/libucrtbase.a\naddlib {mingws}/libkernel32.a\nsave\nend\n");
        write(&work.join("script"), &script)?;
        shell::run(mingw("ar", "-M", work).stdin(fs::File::open(work.join("script"))?))?;
        fs::copy(work.join("msvcrt.lib"), lib.join("msvcrt.lib"))?;
        Ok(())
    }

    fn add_other_doubles(&self, work: &Path) -> Result {
        let (drive, system) = (self.drive(), self.drive().join("windows/system32"));
        shell::run(
            mingw("gcc", "-shared -o", work)
                .arg(system.join("bcryptprimitives.dll"))
                .arg(double("msvc/random.c")),
        )?;
        shell::run(
            mingw("gcc", "-o", work)
                .arg(drive.join("bin/scanner.exe"))
                .arg(double("msvc/scanner.c")),
        )?;
        // The test driver reads cubins with glibc's header for ELF, which needs nothing else of glibc but these.
        let header = fs::read_to_string("/usr/include/elf.h")?;
        let portable = header.lines().filter(|line| {
            !["<features.h>", "<bits/", "_DECLS"]
                .iter()
                .any(|word| line.contains(word))
        });
        write(&work.join("elf.h"), &Vec::from_iter(portable).join("\n"))?;
        shell::run(
            mingw("g++-posix", "-std=c++17 -shared -static -s -I. -I", work)
                .arg(drive.join(TOOLKIT).join("include"))
                .arg(double("driver.cpp"))
                .arg("-o")
                .arg(system.join("nvcuda.dll")),
        )
    }
}

fn double(name: &str) -> PathBuf {
    shell::root().join("tests/doubles").join(name)
}

fn mingw(program: &str, arguments: &str, dir: &Path) -> Command {
    let mut command = Command::new(format!("{MINGW}-{program}"));
    command.args(arguments.split(' ')).current_dir(dir);
    command
}

fn conda(dir: &Path, arguments: &[&str]) -> Result {
    let _ = fs::remove_dir_all(dir);
    shell::run(
        Command::new("micromamba")
            .args("create -qy --override-channels -c conda-forge -p".split(' '))
            .arg(dir)
            .args(arguments),
    )
}

fn write(path: &Path, text: &str) -> Result {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, text)?)
}
