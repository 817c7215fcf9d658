//! A kernel author's tools: the editor's file, `inspect` and budgets.

use crate::{ONE_MODULE, kernel, simple, with_library};
use cukiln_tests::{Project, checkout};

/// A kernel that needs 4000 bytes of shared memory and a stack.
const HUNGRY: &str = "template <int N> __global__ void hungry(int* out, int n) {
    __shared__ int staged[N];
    int local[64];
    for (int i = 0; i < n; i++) local[out[i]] = i;
    staged[threadIdx.x] = local[n];
    __syncthreads();
    *out = staged[n];
}
template __global__ void hungry<1000>(int*, int);";

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn clangd_finds_no_false_errors_in_the_example_kernels_and_finds_a_real_one() {
    let project = Project::from_dir(&checkout().join("kernels"));
    project.cukiln("compile-commands").ok();
    let check = |file: &str| {
        let clangd = project.command(format!("{}/bin/clangd", env!("TOOL_conda")));
        // Its trials of refactorings at each token are no part of what an editor shows.
        clangd
            .arg(format!("--check={file}"))
            .arg("--check-locations=false")
    };
    let commands: serde_json::Value =
        serde_json::from_slice(&project.read("compile_commands.json")).unwrap();
    assert!(commands.as_array().unwrap().len() >= 7);
    for command in commands.as_array().unwrap() {
        check(command["file"].as_str().unwrap()).ok();
    }
    project.edit("cuda/matmul.cu", "threadIdx.x", "threadIdx.w");
    check("cuda/matmul.cu").fails(&["no member named 'w'"]);
}

#[test]
fn cargo_keeps_the_editors_file_current_and_spares_anothers() {
    let project = simple().with_cargo("fn main() {}");
    project.write(
        "kernels.toml",
        format!("compile_commands = true\ndefines = {{ FIRST = 1 }}\n{ONE_MODULE}"),
    );
    project.cargo("build").ok();
    project.edit("kernels.toml", "FIRST", "SECOND");
    project.cargo("build").ok();
    let commands = project.text("compile_commands.json");
    assert!(
        commands.contains("-DSECOND=1") && !commands.contains("FIRST"),
        "{commands}"
    );
    project.write("compile_commands.json", "[{\"file\": \"mine.c\"}]");
    project
        .cukiln("compile-commands")
        .fails(&["was not written by cukiln"]);
    assert!(project.text("compile_commands.json").contains("mine.c"));
}

#[test]
fn inspect_reads_bundles_libraries_and_programs_and_compares_builds() {
    let project = with_library().with_cargo("cukiln::include_kernels!();\nfn main() { kernels::embedded().unwrap().verify().unwrap(); }");
    project.edit("kernels.toml", "['sm_80']", "[80, 90, 'compute_80']");
    project.write("cuda/b.cu", HUNGRY);
    project.write(
        "host/l.cu",
        "__global__ void in_library(float* x) { *x = 1; }",
    );
    project.cargo("build").ok();
    project.cukiln("build --out old").ok();
    let table = [
        "hungry<1000>(int*, int)",
        "registers",
        "sm_80",
        "sm_90",
        "4000 B",
        "256 B",
        "100% at 256",
    ];
    project.cukiln("inspect old").ok().says(&table);
    project
        .cukiln("inspect")
        .arg(project.program())
        .ok()
        .says(&table);
    project
        .cukiln("inspect old/libhost.so")
        .ok()
        .says(&["in_library(float*)", "sm_90"]);
    let ptx = project.cukiln("inspect old --ptx hungry").ok();
    assert_eq!(ptx.times(".entry"), 1);
    project
        .cukiln("inspect old --ptx hungrey")
        .fails(&["hungry"]);

    project.edit("cuda/b.cu", "staged[N]", "staged[2 * N]");
    project.write("cuda/a.cu", kernel("1").replace("int* out", "float* out"));
    project.build().ok();
    project.cukiln("inspect old out").ok().says(&[
        "- a: kernel k",
        "+ a: kernel k",
        "4000",
        "8000",
    ]);
    assert_eq!(project.cukiln("inspect out out").ok().times("no change"), 2);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn inspect_prints_one_kernels_machine_code() {
    let project = simple();
    project.write("cuda/a.cu", kernel("0x1234") + HUNGRY);
    project.build().ok();
    let path = format!(
        "{}:{}/bin",
        std::env::var("PATH").unwrap(),
        env!("TOOL_conda")
    );
    let sass = project
        .cukiln("inspect out --sass k")
        .env("PATH", path)
        .ok();
    assert_eq!(sass.says(&["0x1234", "EXIT"]).times("BAR.SYNC"), 0);
}

#[test]
fn a_broken_budget_names_the_kernel_also_when_the_cache_serves_it() {
    let project = simple();
    project.write("cuda/b.cu", HUNGRY);
    let with = |budget: &str| {
        project.write(
            "kernels.toml",
            format!("budget = {{ {budget} }}\n{ONE_MODULE}"),
        );
        project.build()
    };
    with("registers = 128, stack = 256, shared_memory = 4000").ok();
    let broken = with("stack = 0").fails(&[
        "kernels.toml:1",
        "hungry",
        "256 bytes of stack",
        "its budget is 0",
    ]);
    assert_eq!((broken.compiles(), broken.times("`k`")), ((0, 0), 0));
    with("registers = 2").fails(&["`k` has", "registers"]);
    with("regs = 2").fails(&["unknown key `regs`", "registers"]);
}

#[test]
fn errors_keep_the_place_that_editors_jump_to_and_shells_get_completions() {
    let project = simple();
    project.write("cuda/a.cu", "\n".to_owned() + &kernel("missing"));
    project.build().fails(&["cuda/a.cu(2): error"]);
    project
        .cukiln("completions bash")
        .ok()
        .says(&["compile-commands", "--sass"]);
}
