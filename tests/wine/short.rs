//! The part that CI runs.

use crate::{ONE_MODULE, assert_as_nvcc, build_into, has_compiled, wine};
use cukiln_tests::Project;

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_header_is_followed_under_awkward_paths_and_another_checkout_hits() {
    const OUT: &str = "the 输出";
    let source = "#include \"size.h\"\nextern \"C\" __global__ void k(int* out) { *out = SIZE; }\n";
    let project = Project::new(&[
        ("kernels.toml", ONE_MODULE),
        ("cuda/a.cu", source),
        ("cuda/size.h", "#define SIZE 101\r\n"),
    ])
    .copy_to("José Ruiz");
    assert!(has_compiled(&build_into(&project, OUT)));
    project.edit("cuda/size.h", "101", "102");
    assert!(has_compiled(&build_into(&project, OUT)));
    assert_as_nvcc(&project, OUT, "");
    assert_eq!(project.list(OUT), ["a.sm_80.cubin", "bundle.toml"]);

    let other = project.copy_to("elsewhere");
    assert!(!has_compiled(&build_into(&other, "out")));
    assert_eq!(other.list("out"), project.list(OUT));
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_dll_has_typed_functions() {
    let project = Project::new(&[
        (
            "kernels.toml",
            "archs = [80]\n[[library]]\nname = 'ops'\nsources = ['ops.cu']\n",
        ),
        (
            "ops.cu",
            "extern \"C\" __global__ void fill(float* x) { *x = 103; }\n\
             extern \"C\" int launch(float* x, long n, cudaStream_t s) { fill<<<1, n, 0, s>>>(x); return 0; }\n",
        ),
    ]);
    build_into(&project, "out");
    assert_eq!(
        cukiln_stamp::exports(&project.read("out/ops.dll"))
            .unwrap()
            .last(),
        Some(&"launch")
    );
    wine(&project, "cargo-cukiln interface").ok();
    let interface = project.text("kernels.interface");
    let functions = Vec::from_iter(
        interface
            .lines()
            .filter(|line| line.starts_with("function")),
    );
    assert_eq!(
        functions,
        ["function launch launch - return:i32:4 x:*f32:8 n:i32:4 s:stream:8"]
    );
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_bundle_from_linux_is_loaded() {
    let kernel = "extern \"C\" __global__ void k(int* out) { *out = 104; }";
    let project = Project::new(&[("kernels.toml", ONE_MODULE), ("cuda/a.cu", kernel)]);
    project.build().ok();
    let verify = || wine(&project, "cargo-cukiln verify out");
    verify().ok().says(&["a: sm_80 on"]);
    verify()
        .env("TEST_GPUS", "75")
        .fails(&["no image for this GPU"]);
}
