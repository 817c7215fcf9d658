//! Crates, with cargo.exe.

use crate::{for_windows, machine, on_drive};
use cukiln_tests::{Project, Run, follow_guide};
use xtask::windows;

/// `program` with the settings for a cargo.exe. The target folder lasts, so that cukiln is compiled once.
fn for_cargo(project: &Project, program: &str) -> Run {
    for_windows(project, program).envs(&[
        ("CARGO_HOME", r"C:\cargo"),
        ("CARGO_TARGET_DIR", r"C:\the target"),
        ("CARGO_NET_OFFLINE", "true"),
        ("CARGO_INCREMENTAL", "0"),
        ("CARGO_PROFILE_DEV_DEBUG", "false"),
        // blake3's assembly needs Microsoft's assembler.
        ("CARGO_FEATURE_PURE", "1"),
    ])
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn every_step_of_the_guide_gives_the_output_that_is_shown() {
    // The real CUTLASS needs the real C++ library.
    let half = "namespace cutlass { typedef float half_t; }\n";
    let project = Project::new(&[("../cutlass/include/cutlass/half.h", half)]);
    let cargo = project.script("../bin/cargo", "exec wine cargo.exe \"$@\"");
    let path = format!(
        "{}:{}",
        cargo.with_file_name("").display(),
        std::env::var("PATH").unwrap()
    );
    follow_guide(&project, || {
        for_cargo(&project, "sh").env("PATH", &path).env(
            "CUKILN_HEADERS_CUTLASS",
            on_drive(&project.beside("cutlass")),
        )
    });
}

const CONFIG: &str = "archs = [80]\nbindings = 2\n[[module]]\nsources = ['k.cu']\n\
                      [[library]]\nname = 'loaded'\nsources = ['loaded.cu']\ncudart = 'shared'\n\
                      [[library]]\nname = 'linked'\nkind = 'static'\nsources = ['linked.cpp']\n";
const KERNELS: &str = "#include <stdint.h>\n__global__ void count(int64_t* out, size_t n) { *out = n; }\n\
                       extern \"C\" __global__ void store(long* out, long value) { *out = value; }\n";
const LOADED: &str = "struct Span { size_t start, length; };\n\
                      extern \"C\" size_t end(Span span) { return span.start + span.length; }\n\
                      extern \"C\" int runtime() { int version = 0; cudaRuntimeGetVersion(&version); return version; }\n";
const LINKED: &str = "#include <stddef.h>\nextern \"C\" size_t twice(size_t n) { return 2 * n; }\n\
                      extern \"C\" long negate(long n) { return -n; }\n";
const MAIN: &str = r#"
cukiln::include_kernels!();
use cukiln::{Buffer, Device, Launch};
use std::ffi::c_long;

fn main() -> cukiln::Result<()> {
    let (bundle, device) = (kernels::embedded()?, Device::new(0)?);
    let module = kernels::k::Module::load(&bundle, &device)?;
    unsafe {
        module.count(Launch::linear(1), &mut Buffer::<i64>::zeros(&device, 1)?, 1usize)?;
        module.store(Launch::linear(1), &mut Buffer::<c_long>::zeros(&device, 1)?, 1 as c_long)?;
        let loaded = kernels::loaded::Library::load(&bundle, &device)?;
        let end: usize = loaded.end(kernels::loaded::Span { start: 1usize << 40, length: 2 })?;
        let linked = kernels::linked::Library::load(&bundle, &device)?;
        let negated: c_long = linked.negate(3)?;
        println!("{end} {} {negated} {}", linked.twice(4usize)?, loaded.runtime()?);
    }
    Ok(())
}
"#;

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_crate_from_linux_has_the_same_methods_and_long_is_caught() {
    let files = [
        ("kernels.toml", CONFIG),
        ("k.cu", KERNELS),
        ("loaded.cu", LOADED),
        ("linked.cpp", LINKED),
    ];
    let project = Project::new(&files).with_cargo(MAIN);
    project.leave_builder_unoptimised();
    project.cukiln("interface").ok();
    let from_linux = project.text("kernels.interface");

    let cargo = |arguments| {
        for_cargo(&project, "wine")
            .arg("cargo")
            .args(arguments)
            .ok()
    };
    let printed = ["1099511627778 8 -3 "];
    cargo("run")
        .says(&printed)
        .says(&["other types on this system", "`store`, `negate`."]);
    assert_eq!(cargo("run").says(&printed).times("Compiling"), 0);
    // Only the last run's DLL is left.
    let user = std::fs::read_dir(windows::drive(&machine()).join("users")).unwrap();
    let temps = user.map(|user| user.unwrap().path().join("Temp/cukiln-libraries"));
    assert_eq!(temps.flat_map(|dir| cukiln_tests::tree(&dir)).count(), 1);

    // Written again on Windows, it changes only for `long`, and still serves Linux.
    cargo("cukiln interface");
    let from_windows = project.text("kernels.interface");
    let is_kept = |line: &&str| from_windows.lines().any(|other| other == *line);
    let kept = Vec::from_iter(from_linux.lines().filter(is_kept)).join("\n");
    assert!(
        kept.contains("function twice twice - return:usize:8 n:usize:8"),
        "{from_windows}"
    );
    assert!(kept.contains("start:usize"), "{from_windows}");
    project.cargo("check").ok().says(&["`store`, `negate`."]);
}
