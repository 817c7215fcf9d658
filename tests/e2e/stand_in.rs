//! The cudaforge stand-in beside the real crate, with one build script.

use cukiln_tests::{Project, Run, checkout, embedded_machine_code};

const BUILD: &str = r#"use cudaforge::KernelBuilder;
fn main() -> cudaforge::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap());
    KernelBuilder::new().source_dir("src").exclude(&["lib_*.cu"]).arg("-O3").build_ptx()?.write(out.join("ptx.rs"))?;
    KernelBuilder::new().source_glob("src/lib_*.cu").with_compute_override("lib_old.cu", 80).max_threads(1)
        .args(["--use_fast_math", "-Xcompiler", "-fPIC"]).build_lib(out.join("libops.a"))?;
    println!("cargo:rustc-link-search={}", out.display());
    println!("cargo:rustc-env=OUT={}", out.display());
    Ok(())
}"#;

const MAIN: &str = r#"include!(concat!(env!("OUT_DIR"), "/ptx.rs"));
fn main() { assert!(FIRST.contains(".target sm_90a")); print!("{}", env!("OUT")) }"#;

const STREAM: &str =
    "#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM\n#error\n#endif\n#include \"value.cuh\"\n";

/// The files that a build left in `OUT_DIR`, its PTX, and its library's machine code.
fn outcome(project: &Project, cargo: Run) -> impl PartialEq + std::fmt::Debug + use<> {
    let out = std::path::PathBuf::from(cargo.ok().stdout);
    let mut files = project.list(&out);
    // Each keeps its own records there.
    files.retain(|file| !file.starts_with('.') && file != "cukiln");
    let mut code = Vec::new();
    for member in project
        .command("ar")
        .arg("t")
        .arg(out.join("libops.a"))
        .ok()
        .stdout
        .lines()
    {
        project
            .command("ar")
            .arg("x")
            .arg(out.join("libops.a"))
            .arg(member)
            .ok();
        code.push(embedded_machine_code(&project.read(member)));
    }
    code.sort();
    assert!(code.len() == 2 && code.iter().all(|kernels| kernels.len() == 1));
    (
        files,
        project.text(out.join("first.ptx")),
        project.text(out.join("ptx.rs")),
        code,
    )
}

#[test]
fn the_same_script_gives_the_same_files_and_sees_headers() {
    let source =
        |name| format!("{STREAM}__global__ void {name}(float* x) {{ *x = VALUE / x[1]; }}");
    let project = Project::new(&[
        ("build.rs", BUILD),
        ("src/main.rs", MAIN),
        ("src/value.cuh", "#define VALUE 3"),
        ("src/first.cu", &source("first")),
        ("src/lib_new.cu", &source("fresh")),
        ("src/lib_old.cu", &source("old")),
    ]);
    let manifest = format!(
        "[package]\nname = '{}'\nedition = '2021'\n[workspace]\n[profile.dev]\ndebug = false\nincremental = false\n\
         [build-dependencies]\ncudaforge = '=0.1.6'\n",
        project.name
    );
    let cargo = || {
        project
            .cargo("run")
            .envs(&[("CUDA_COMPUTE_CAP", "90"), ("CARGO_NET_OFFLINE", "false")])
    };
    project.write("Cargo.toml", &manifest);
    let real = outcome(&project, cargo());

    let patch = format!(
        "[patch.crates-io]\ncudaforge.path = '{}/build-support/cudaforge'\n",
        checkout().display()
    );
    project.write("Cargo.toml", manifest + &patch);
    project.write("Cargo.lock", project.read(checkout().join("Cargo.lock")));
    assert_eq!(outcome(&project, cargo()), real);

    project.cargo("clean --package").arg(&project.name).ok();
    assert_eq!(cargo().ok().compiles(), (0, 0));
    project.write("src/value.cuh", "#define VALUE 4");
    assert_ne!(outcome(&project, cargo()), real);
    project.cukiln("explain").ok().says(&["value.cuh"]);
}
