//! The cudaforge stand-in beside the real crate, with one build script.

use crate::kernel;
use crate::team::{TOKEN, free_port, nginx};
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

    // A pattern need only match in one of the script's two builds.
    project.write("src/value.cuh", "#define VALUE 5");
    cargo()
        .env("CUKILN_ONLY", "lib_old*")
        .ok()
        .says(&["1 kernel, in 1 of 2 sources"]);
    cargo()
        .env("CUKILN_ONLY", "lib_odd*")
        .fails(&["matches no source", "lib_old.cu"]);
    assert_eq!(project.cargo("tree --edges all").ok().times("rustls"), 0);
}

#[test]
#[cfg_attr(not(nginx), ignore = "needs nginx")]
fn it_speaks_to_a_teams_cache_without_a_tls_library_and_uses_every_job() {
    let script = "fn main() { cudaforge::KernelBuilder::new().source_dir(\"cuda\").thread_percentage(0.1).build_ptx().unwrap(); }";
    let project = Project::new(&[("cuda/a.cu", &kernel("1")), ("cuda/b.cu", &kernel("2"))])
        .with_cargo("fn main() {}");
    project.write("build.rs", script);
    let stand_in = checkout().join("build-support/cudaforge");
    let manifest = format!(
        "[package]\nname = '{}'\n[workspace]\n[build-dependencies]\ncudaforge.path = {stand_in:?}",
        project.name
    );
    project.write("Cargo.toml", manifest);
    let port = free_port();
    let _server = nginx(&project, port);
    let with_cache = |name| {
        project.cargo("clean --package").arg(&project.name).run();
        project
            .cargo("build -j2")
            .env("CUKILN_REMOTE", format!("https://127.0.0.1:{port}/cukiln"))
            .envs(&[
                ("CUKILN_REMOTE_TOKEN", TOKEN),
                ("CUKILN_REMOTE_WRITE", "1"),
                ("CUDA_COMPUTE_CAP", "80"),
            ])
            .env("SSL_CERT_FILE", project.beside("nginx/cert.pem"))
            .env("CUKILN_CACHE_DIR", project.beside(name))
    };
    let cold = with_cache("cache").when("cicc", "sleep 1").ok();
    assert_eq!(
        (cold.times("team cache"), cold.most_at_once()),
        (0, 2),
        "{}",
        cold.output
    );
    assert_eq!(with_cache("empty").ok().compiles(), (0, 0));
}
