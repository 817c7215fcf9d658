//! The two families of host compiler, and each way in which they differ.

use crate::base::roots::file_name;
use crate::config::Platform;
use cukiln_stamp::CudaVersion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// gcc and clang.
    Gnu,
    /// Microsoft's cl.
    Msvc,
}

impl Dialect {
    /// The dialect of the libraries that a program for `platform` can link.
    pub fn of(platform: &Platform) -> Self {
        if platform.target.ends_with("-msvc") {
            Self::Msvc
        } else {
            Self::Gnu
        }
    }

    /// Whether its preprocessor tells where it searched, and its plans are shell commands that we
    /// can read. Otherwise nvcc runs as one command, and lists the files that it read.
    pub fn is_transparent(self) -> bool {
        self == Self::Gnu
    }

    /// Whether it can be given awkward arguments in an `@file`. nvcc calls cl through such a file
    /// already, and one can't name another.
    pub fn takes_response_file(self) -> bool {
        self == Self::Gnu
    }

    /// What every compile needs with this toolkit.
    pub fn required_flag(self, toolkit: CudaVersion) -> Option<&'static str> {
        // From this release on, the toolkit's C++ library stops under cl's old preprocessor.
        (self == Self::Msvc && toolkit >= CudaVersion::new(13, 2))
            .then_some("-Xcompiler=/Zc:preprocessor")
    }

    /// What a library's objects need to be linked into a Rust program.
    pub fn object_flag(self, pic: bool, platform: &Platform) -> Option<&'static str> {
        match self {
            Self::Gnu => pic.then_some("-Xcompiler=-fPIC"),
            // Every object must use the same C runtime as Rust.
            Self::Msvc if platform.crt_static => Some("-Xcompiler=/MT"),
            Self::Msvc => Some("-Xcompiler=/MD"),
        }
    }

    /// What keeps the time out of an object.
    pub fn repeatable_flag(self) -> Option<&'static str> {
        (self == Self::Msvc).then_some("/Brepro")
    }

    /// Whether `long` has 32 bits, in device code too.
    pub fn has_short_long(self) -> bool {
        self == Self::Msvc
    }

    pub fn object_ending(self) -> &'static str {
        match self {
            Self::Gnu => "o",
            Self::Msvc => "obj",
        }
    }

    pub fn static_library(self, name: &str) -> String {
        match self {
            Self::Gnu => format!("lib{name}.a"),
            Self::Msvc => format!("{name}.lib"),
        }
    }

    pub fn shared_library(self, name: &str) -> String {
        match self {
            Self::Gnu => format!("lib{name}.so"),
            Self::Msvc => format!("{name}.dll"),
        }
    }

    /// The file that the linker reads to link against a shared library.
    pub fn import_library(self, name: &str) -> String {
        match self {
            Self::Gnu => self.shared_library(name),
            Self::Msvc => self.static_library(name),
        }
    }

    /// The C++ runtime, where it must be named.
    pub fn cxx_runtime(self) -> Option<&'static str> {
        (self == Self::Gnu).then_some("stdc++")
    }

    /// What the static CUDA runtime needs of the system.
    pub fn system_libraries(self) -> &'static [&'static str] {
        match self {
            Self::Gnu => &["m", "dl", "rt", "pthread"],
            Self::Msvc => &[],
        }
    }

    /// The archiver's arguments that make `archive`, without times or owners in it.
    pub fn archiver_arguments(self, archive: &str) -> Vec<String> {
        match self {
            Self::Gnu => vec!["qcsD".into(), archive.into()],
            Self::Msvc => vec!["/NOLOGO".into(), format!("/OUT:{archive}")],
        }
    }

    /// A tool's output without the lines in which cl and nvcc repeat the name of what they compile, and the
    /// linker names the files that it makes beside a DLL.
    pub fn without_echo(self, output: &str, sources: &[&str]) -> String {
        let is_echo = |line: &str| {
            let name = line.trim();
            let is_generated = name.contains(".cudafe1.") && !name.contains([' ', ':']);
            sources.iter().any(|source| name == file_name(source))
                || is_generated
                || name.contains("unit.exp")
        };
        let lines = output.split_inclusive('\n');
        lines
            .filter(|line| self == Self::Gnu || !is_echo(line))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cl_gets_the_c_runtime_and_the_preprocessor_that_it_needs() {
        let mut platform = Platform {
            target: "x86_64-pc-windows-msvc".into(),
            ..Platform::native()
        };
        let dialect = Dialect::of(&platform);
        assert_eq!(dialect.object_flag(true, &platform), Some("-Xcompiler=/MD"));
        platform.crt_static = true;
        assert_eq!(dialect.object_flag(true, &platform), Some("-Xcompiler=/MT"));
        assert_eq!(dialect.required_flag(CudaVersion::new(13, 0)), None);
        assert!(dialect.required_flag(CudaVersion::new(13, 3)).is_some());
        assert_eq!(Dialect::Gnu.required_flag(CudaVersion::new(13, 3)), None);
    }

    #[test]
    fn the_echo_of_a_sources_name_is_no_warning() {
        let warning = "host/a.cu(3): warning C4244: conversion\r\n";
        let output = format!("a.cu\r\n{warning}unit.obj.compute_90.cudafe1.cpp\r\n");
        assert_eq!(Dialect::Msvc.without_echo(&output, &["host/a.cu"]), warning);
    }
}
