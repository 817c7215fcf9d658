//! A flag means what it means to nvcc, and a variable what it means to the `cc` crate.

use crate::{LIBRARY, ONE_MODULE, host, kernel, simple, with_library};
use cukiln_tests::{Project, nvcc};

fn with_flags(project: &Project, flags: &str) {
    project.edit("kernels.toml", "archs", &format!("flags = {flags}\narchs"));
}

#[test]
fn macros_take_effect_in_the_order_that_nvcc_would_see_them() {
    let project = simple();
    project.write(
        "cuda/a.cu",
        "#ifndef V\n#define V 5\n#endif\n".to_owned() + &kernel("V"),
    );
    let cases = [
        ("flags = ['-DV=1', '-UV']", "", "", "-DV=1 -UV"),
        ("flags = ['-UV', '-DV=1']", "", "", "-UV -DV=1"),
        ("defines = { V = 2 }\nflags = ['-UV']", "", "", "-DV=2 -UV"),
        ("defines = { V = 2 }", "-DV=3", "", "-DV=2"),
        ("defines = { V = 2 }", "", "-DV=4", "-DV=2"),
    ];
    for (settings, before, after, plain) in cases {
        project.write("kernels.toml", format!("{settings}\n{ONE_MODULE}"));
        let variables = [("NVCC_PREPEND_FLAGS", before), ("NVCC_APPEND_FLAGS", after)];
        project.build().envs(&variables).ok();
        project.assert_as_nvcc(
            "out/a.sm_80.cubin",
            &format!("-arch=sm_80 {plain} cuda/a.cu"),
            &variables,
        );
    }
}

#[test]
fn a_distributions_flags_build_cuda_and_plain_sources() {
    let project = with_library();
    project.write(
        "host/l.cu",
        "#include <string>\n__global__ void a() {}\nint other();\n".to_owned()
            + &host("other() + LEVEL + sizeof NAME"),
    );
    project.write(
        "host/m.cu",
        "__global__ void b() {}\nint other() { return __cplusplus > 201402 ? 100 : 0; }\n",
    );
    let flags = "-O2 -g -pipe -flto=auto -std=gnu++17 -fstack-protector-strong -Wformat -Werror=format-security \
                 -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=2 -ffile-prefix-map=/build/app-1.0~rc1=. -DLEVEL=20 -DNAME=\"a;b\"";
    project
        .build()
        .env("CXXFLAGS", flags)
        .ok()
        .says(&["-flto is not used for CUDA sources"]);
    assert_eq!(project.call("out", "host", "value"), 124);
}

#[test]
fn the_compiler_variables_bring_their_arguments_to_their_own_language() {
    let project = with_library();
    project.edit("kernels.toml", "host/*.cu", "host/*");
    project.write(
        "host/l.cu",
        "extern \"C\" int from_c();\n".to_owned() + &host("LEVEL + from_c()"),
    );
    project.write(
        "host/c.c",
        "int from_c(void) { return LEVEL + ((char)-1 > 0); }\n",
    );
    let variables = [
        ("CXX", "g++ -DLEVEL=100"),
        ("CC", "gcc -DLEVEL=20"),
        ("CFLAGS", "-funsigned-char"),
    ];
    project.build().envs(&variables).ok();
    assert_eq!(project.call("out", "host", "value"), 121);
    assert_eq!(project.build().envs(&variables).ok().children(), 0);
}

fn needs(project: &Project, library: &str) -> bool {
    let bytes = project.read("out/libhost.so");
    cukiln_stamp::elf::linkage(&bytes)
        .unwrap()
        .needed
        .iter()
        .any(|name| name.starts_with(library))
}

#[test]
fn the_runtimes_that_a_shared_library_gets_can_be_chosen() {
    let project = with_library();
    project.write(
        "../lib/other.c",
        "int from_other_runtime(void) { return 42; }",
    );
    project
        .command("gcc")
        .arg("-shared")
        .arg("-fPIC")
        .arg("../lib/other.c")
        .arg("-o../lib/libothercxx.so")
        .ok();
    project.write(
        "host/l.cu",
        "extern \"C\" int from_other_runtime();\n".to_owned() + &host("from_other_runtime()"),
    );
    with_flags(&project, "['--cudart', 'shared']");
    project
        .build()
        .env("CXXSTDLIB", "othercxx")
        .env("LIBRARY_PATH", project.beside("lib"))
        .ok();
    assert!(needs(&project, "libcudart.so") && needs(&project, "libothercxx.so"));
}

#[test]
fn what_a_flag_cannot_do_is_said() {
    let project = simple();
    project.edit("kernels.toml", "'sm_80']", "'sm_80', 'compute_80']");
    project.edit("kernels.toml", "sources", "fatbin = true\nsources");
    with_flags(
        &project,
        "['--keep', '-Xfatbin', '-compress-all', '-Xptxas=-dlcm=cg', '--maxrregcount=32']",
    );
    project
        .build()
        .env("NVCC_APPEND_FLAGS", "-gencode arch=compute_86,code=sm_86")
        .ok()
        .says(&[
            "kernels.toml:2: `--keep` has no effect",
            "fatbin is not compressed",
            "the ptxas options `-dlcm=cg --maxrregcount=32` reach the cubins, but not the driver",
            "NVCC_APPEND_FLAGS: `arch=compute_86,code=sm_86` is not built",
        ]);
    project.cukiln("verify out --device 8.0").ok();
    let fatbin = String::from_utf8_lossy(&project.read("out/a.fatbin")).into_owned();
    assert!(
        fatbin.contains("-dlcm=cg") && fatbin.contains("-maxrregcount=32"),
        "the fatbin tells the driver"
    );
}

#[test]
fn a_report_that_nvcc_writes_is_written_at_every_build() {
    let project = with_library();
    with_flags(&project, "['--time', 'times.csv']");
    for _ in 0..2 {
        project.build().ok();
        let report = project.text("times.csv");
        assert!(
            report.contains("cuda/a.cu") && report.contains("host/l.cu"),
            "{report}"
        );
        project.remove("times.csv");
    }
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge's toolkit, whose nvlink can optimise"
)]
fn device_code_is_optimised_when_it_is_linked() {
    let caller = "__device__ int twice(int);\n__global__ void k(int* p) { *p = twice(*p); }\n"
        .to_owned()
        + &host("42");
    let config = format!("archs = ['sm_80']\nflags = ['-dlto']\n{LIBRARY}");
    let project = Project::new(&[
        ("kernels.toml", &config),
        ("host/a.cu", &caller),
        ("host/b.cu", "__device__ int twice(int x) { return 2 * x; }"),
    ]);
    let build = || {
        project
            .build()
            .env("NVCC", concat!(env!("TOOL_conda"), "/bin/nvcc"))
    };
    build().fails(&["kernels.toml:3", "rdc = true"]);
    project.edit("kernels.toml", "kind", "rdc = true\nkind");
    build().ok();
    assert_eq!(project.call("out", "host", "value"), 42);
    project
        .cukiln("explain")
        .ok()
        .says(&["nvcc runs as one opaque command, because it has the flag `-dlto`"]);
    let code = cukiln_tests::embedded_machine_code(&project.read("out/libhost.so"));
    assert!(
        code.contains_key(".text._Z1kPi") && !code.contains_key(".text._Z5twicei"),
        "{:?}",
        code.keys()
    );
    assert_eq!(build().ok().children(), 0);
}

#[test]
fn other_tools_variables_and_nvccs_groups_choose_archs() {
    let project = simple();
    let built = |variables: &[(&str, &str)]| {
        project.build().envs(variables).ok();
        let files = project
            .list("out")
            .into_iter()
            .filter_map(|file| Some(file.strip_prefix("a.")?.split_once('.')?.0.to_owned()));
        files.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        built(&[("CUDAARCHS", "75")]),
        "sm_80",
        "the crate's own archs come first"
    );
    project.edit("kernels.toml", "archs = ['sm_80']\n", "");
    assert_eq!(
        built(&[("CUDAARCHS", "75-real;80"), ("TORCH_CUDA_ARCH_LIST", "8.6")]),
        "compute_80 sm_75 sm_80"
    );
    assert_eq!(
        built(&[("TORCH_CUDA_ARCH_LIST", "2.1 8.0+PTX")]),
        "compute_80 sm_80"
    );

    let plan = project
        .command(nvcc())
        .arg("--dryrun")
        .arg("-fatbin")
        .arg("-arch=all-major")
        .arg("cuda/a.cu")
        .ok()
        .output;
    let cubins = plan.matches("kind=elf").count();
    assert_eq!(
        built(&[("CUKILN_ARCHS", "all-major")])
            .matches("sm_")
            .count(),
        cubins
    );
    project
        .cukiln("package")
        .env("CUKILN_ARCHS", "all-major")
        .ok();
    let reused = project.build().envs(&[
        ("CUKILN_ARCHS", "all-major"),
        ("CUKILN_PREBUILT", "prebuilt"),
    ]);
    reused.ok().says(&["(prebuilt)"]);
}
