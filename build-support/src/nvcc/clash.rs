//! Recognises the errors that mean that a toolkit is too old for this system, and not that a source
//! is wrong.

use super::{Component, Toolchain};
use crate::base::process;
use std::path::Path;

#[derive(Debug, PartialEq, Eq)]
enum Clash {
    HostCompiler,
    /// The toolkit can't read the host compiler's C++ library, though it did not refuse that compiler.
    CxxLibrary,
    Glibc,
}

fn recognise(output: &str) -> Option<Clash> {
    const REJECTIONS: [&str; 3] = [
        "unsupported GNU version",
        "unsupported clang version",
        "unsupported Microsoft Visual Studio version",
    ];
    /// Where glibc declares the functions and types that CUDA's headers declare too.
    const GLIBC_HEADERS: [&str; 3] = ["bits/mathcalls", "bits/floatn", "bits/math-vector"];
    let is_glibc_error = |line: &str| {
        let (place, _) = line.split_once("error").unwrap_or_default();
        GLIBC_HEADERS.iter().any(|header| place.contains(header))
    };
    if REJECTIONS.iter().any(|sign| output.contains(sign)) {
        return Some(Clash::HostCompiler);
    }
    // An error that a user's template arguments cause there says where it was instantiated.
    let mut errors = output.split("): error");
    let (before, first) = (errors.next().unwrap_or_default(), errors.next());
    let is_in_library = before
        .lines()
        .last()
        .is_some_and(|place| place.contains("/include/c++/"));
    if is_in_library && first.is_some_and(|message| !message.contains("detected during")) {
        return Some(Clash::CxxLibrary);
    }
    output.lines().any(is_glibc_error).then_some(Clash::Glibc)
}

/// Both versions and the remedy, if `output` shows a clash. It may work in `dir`.
pub(super) fn explain(toolchain: &Toolchain, output: &str, dir: &Path) -> Option<String> {
    let release = &toolchain.abilities().release;
    let newer = "use a newer toolkit, such as the one from `cargo cukiln toolchain install`";
    Some(match recognise(output)? {
        Clash::HostCompiler => format!(
            "nvcc {release} does not support {} ({}): set NVCC_CCBIN to a compiler that it does, or {newer}",
            toolchain.host_version(),
            toolchain.host_origin()
        ),
        Clash::CxxLibrary => format!(
            "nvcc {release} can't read the C++ library of {} ({}). Unless a macro of yours is the cause, \
             set NVCC_CCBIN to an older compiler, or {newer}",
            toolchain.host_version(),
            toolchain.host_origin()
        ),
        Clash::Glibc => format!(
            "the headers of nvcc {release} clash with those of glibc {}: {newer}, \
             or set NVCC_CCBIN to a compiler with an older sysroot, such as conda-forge's",
            glibc_version(toolchain, dir).unwrap_or("on this system".into())
        ),
    })
}

/// The glibc whose headers the host compiler uses, which need not be the one that is running.
fn glibc_version(toolchain: &Toolchain, dir: &Path) -> Option<String> {
    let source = dir.join("glibc.cpp");
    std::fs::write(
        &source,
        "#include <features.h>\n__GLIBC__ __GLIBC_MINOR__\n",
    )
    .ok()?;
    let mut command = toolchain.command(toolchain.program(Component::HostCompiler).ok()?);
    command.args(
        toolchain
            .host
            .arguments
            .iter()
            .map(|argument| &argument.text),
    );
    let finished = process::run(command.args(["-E", "-P"]).arg(source), dir).ok()?;
    let mut numbers = finished
        .stdout
        .split_whitespace()
        .rev()
        .map(str::parse::<u32>);
    let minor = numbers.next()?.ok()?;
    let major = numbers.next()?.ok()?;
    Some(format!("{major}.{minor}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_in_the_systems_own_headers_are_clashes() {
        let cases = [
            (
                "host_config.h:132:2: error: #error -- unsupported GNU version!",
                Some(Clash::HostCompiler),
            ),
            (
                "host_config.h(164): fatal error C1189: #error:  -- unsupported Microsoft Visual Studio version!",
                Some(Clash::HostCompiler),
            ),
            (
                "/usr/include/bits/mathcalls.h(206): error: exception specification is incompatible",
                Some(Clash::Glibc),
            ),
            (
                "/usr/include/c++/16/type_traits(9): error: expected a \")\"",
                Some(Clash::CxxLibrary),
            ),
            (
                "/usr/include/c++/12/tuple(9): error: no\n  detected during instantiation of \"f\"",
                None,
            ),
            (
                "a.cu(3): error: no instance matches \"sin\" (declared in /usr/include/bits/mathcalls.h)",
                None,
            ),
        ];
        for (output, clash) in cases {
            assert_eq!(recognise(output), clash, "{output}");
        }
    }
}
