//! This machine's own compiler, for what comes before a toolkit or goes around one.

use super::releases::{Glibc, HostCompiler, System};
use crate::base::{process, scratch::Scratch};
use crate::config::env::{self, Env};
use crate::nvcc::find::which;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::{Capability, CudaVersion};
use std::path::Path;
use std::process::Command;

impl System {
    /// This machine, which has this driver and these GPUs.
    ///
    /// The C library's version is the one in the headers that the host compiler reads, since those are what a
    /// toolkit's headers can clash with. A compiler with its own sysroot doesn't use the system's.
    pub fn survey(driver: Option<CudaVersion>, gpus: Vec<Capability>) -> Self {
        let macros = predefined_macros().unwrap_or_default();
        Self {
            driver,
            gpus,
            ..Self::from_macros(&macros)
        }
    }

    fn from_macros(macros: &str) -> Self {
        let number = |name: &str| -> Option<u32> {
            let start = format!("#define {name} ");
            let value = macros.lines().find_map(|line| line.strip_prefix(&start))?;
            value.trim().parse().ok()
        };
        // clang defines `__GNUC__` too.
        let clang = number("__clang_major__").map(HostCompiler::Clang);
        let glibc = number("__GLIBC__").zip(number("__GLIBC_MINOR__"));
        Self {
            compiler: clang.or(number("__GNUC__").map(HostCompiler::Gcc)),
            glibc: glibc.map(|(major, minor)| Glibc::new(major, minor)),
            ..Self::default()
        }
    }
}

/// The host compiler that the variables choose for a build.
fn host_compiler() -> Option<Command> {
    let named = ["NVCC_CCBIN", "CXX", "CUDAHOSTCXX"]
        .into_iter()
        .find_map(env::setting)
        .unwrap_or("gcc".into());
    // nvcc also takes the folder that holds the compiler.
    if named.contains(['/', '\\']) && Path::new(&named).is_dir() {
        return which("gcc", &[named.into()]).map(Command::new);
    }
    let path = Env::default().path();
    if let Some(program) = which(&named, &path) {
        return Some(Command::new(program));
    }
    // `CXX` may hold a wrapper or arguments too.
    let mut words = named.split_whitespace();
    let mut command = Command::new(which(words.next()?, &path)?);
    command.args(words);
    Some(command)
}

/// The `#define` lines that the host compiler has after reading one header of the C library.
fn predefined_macros() -> Option<String> {
    let scratch = Scratch::new([std::env::temp_dir()]).ok()?;
    let dir = scratch.path();
    let source = dir.join("versions.cpp");
    std::fs::write(&source, "#include <errno.h>\n").ok()?;
    let mut compiler = host_compiler()?;
    let finished = process::run(compiler.args(["-E", "-dM"]).arg(source), dir).ok()?;
    finished.status.success().then_some(finished.stdout)
}

/// The shared library that this machine's C compiler makes of `source`, working in `scratch`.
pub(super) fn compile_c_library(source: &str, flags: &[&str], scratch: &Path) -> Result<Vec<u8>> {
    let (file, library) = (scratch.join("library.c"), scratch.join("library.so"));
    std::fs::write(&file, source).map_err(Error::io("write", &file))?;
    let names = ["cc", "gcc", "clang"]
        .map(String::from)
        .into_iter()
        .chain(env::setting("CC"));
    let path = Env::default().path();
    let mut said = "none was found".to_owned();
    for compiler in names.filter_map(|name| which(&name, &path)) {
        let mut command = Command::new(&compiler);
        command
            .args(["-shared", "-fPIC", "-o"])
            .arg(&library)
            .arg(&file)
            .args(flags);
        let finished = process::run(&mut command, scratch).map_err(Error::io("run", &compiler))?;
        if finished.status.success() {
            return std::fs::read(&library).map_err(Error::io("read", &library));
        }
        said = finished.output();
    }
    let cause = format!("this needs a C compiler for this machine: {said}");
    Err(Error::new(
        ErrorKind::Toolchain,
        cause,
        "install gcc or clang",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_from_macros() {
        let glibc = "#define __GLIBC_MINOR__ 42\n#define __GLIBC__ 2\n";
        for (macros, expected) in [
            (
                format!("#define __GNUC_MINOR__ 2\n#define __GNUC__ 15\n{glibc}"),
                "glibc 2.42, gcc 15, no driver",
            ),
            (
                "#define __GNUC__ 4\n#define __clang_major__ 14\n".into(),
                "clang 14, no driver",
            ),
            (String::new(), "no driver"),
        ] {
            assert_eq!(System::from_macros(&macros).to_string(), expected);
        }
    }
}
