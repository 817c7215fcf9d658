//! The parts of a toolkit that `toolchain install` adds only when asked.

use cukiln_stamp::text::join;
use std::str::FromStr;

/// One such part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extra {
    /// Its name after `--with`. NVIDIA's `cuda-toolkit` wheel knows all but the stub by the same one.
    pub name: &'static str,
    pub(crate) conda_package: &'static str,
    /// Its headers and libraries, as a compiler or a linker names them.
    headers: &'static [&'static str],
    libraries: &'static [&'static str],
}

const fn extra(
    name: &'static str,
    conda_package: &'static str,
    headers: &'static [&'static str],
    libraries: &'static [&'static str],
) -> Extra {
    Extra {
        name,
        conda_package,
        headers,
        libraries,
    }
}

impl Extra {
    /// The library that stands for the driver's while a program is linked.
    pub(crate) const STUB: Self = extra("stub", "cuda-driver-dev", &[], &["cuda"]);
    /// Every one.
    pub const ALL: [Self; 8] = [
        extra(
            "cublas",
            "libcublas-dev",
            &["cublas"],
            &["cublas", "cublasLt"],
        ),
        extra("curand", "libcurand-dev", &["curand"], &["curand"]),
        extra("nvrtc", "cuda-nvrtc-dev", &["nvrtc.h"], &["nvrtc"]),
        extra("nvtx", "cuda-nvtx-dev", &["nvtx3/"], &[]),
        extra(
            "profiler",
            "cuda-profiler-api",
            &["cuda_profiler_api.h", "cudaProfiler.h"],
            &[],
        ),
        Self::STUB,
        extra("nvdisasm", "cuda-nvdisasm", &[], &[]),
        extra("cuobjdump", "cuda-cuobjdump", &[], &[]),
    ];

    /// The part that a compiler's or a linker's `output` says is missing.
    pub(crate) fn missed_in(output: &str) -> Option<Self> {
        let misses_header = |header: &&str| {
            let is_missing =
                |line: &str| line.contains("No such file") || line.contains("file not found");
            let mut errors = output
                .lines()
                .filter_map(|line| line.split_once("fatal error: "));
            errors.any(|(_, what)| {
                what.trim_start_matches('\'').starts_with(header) && is_missing(what)
            })
        };
        let mut words = output.split([' ', ':', '\n']);
        let is_unfound =
            output.contains("cannot find -l") || output.contains("unable to find library");
        let library = words.find_map(|word| Self::with_library(word.strip_prefix("-l")?));
        let header = Self::ALL
            .into_iter()
            .find(|extra| extra.headers.iter().any(misses_header));
        header.or(library.filter(|_| is_unfound))
    }

    pub(crate) fn with_library(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|extra| extra.libraries.contains(&name))
    }

    /// How to get `extras`.
    pub(crate) fn remedy(extras: &[Self]) -> String {
        let names = join(extras.iter().map(|extra| extra.name), ",");
        format!("run `cargo cukiln toolchain install --with {names}`")
    }
}

impl FromStr for Extra {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase().replace('_', "-");
        let name = match name.as_str() {
            "driver" | "stubs" | "stub-driver" | "driver-stub" => Self::STUB.name,
            "profiler-api" => "profiler",
            name => name,
        };
        let names = || join(Self::ALL.map(|extra| extra.name), ", ");
        let found = Self::ALL.into_iter().find(|extra| extra.name == name);
        found.ok_or_else(|| format!("the parts are {}", names()))
    }
}

#[cfg(test)]
mod tests {
    use super::Extra;

    #[test]
    fn only_a_missing_header_or_library_names_its_part() {
        for (output, part) in [
            (
                "a.cu:1:10: fatal error: cublas_v2.h: No such file or directory",
                Some("cublas"),
            ),
            (
                "a.cu:1:10: fatal error: 'nvtx3/nvToolsExt.h' file not found",
                Some("nvtx"),
            ),
            (
                "ld: cannot find -lcuda: No such file or directory",
                Some("stub"),
            ),
            ("ld: cannot find -lcudart: No such file or directory", None),
            (
                "curand.cu:1:10: fatal error: mine.h: No such file or directory",
                None,
            ),
        ] {
            assert_eq!(
                Extra::missed_in(output).map(|extra| extra.name),
                part,
                "{output}"
            );
        }
    }
}
