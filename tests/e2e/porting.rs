//! What a crate that comes from `cc`, cudaforge or plain nvcc must not lose.

use crate::headers::sh;
use crate::{ONE_MODULE, host, kernel, simple, with_library};
use cukiln_tests::{Project, checkout};

const IS_OPTIMISED: &str = "#ifdef __OPTIMIZE__\n#define V 1\n#else\n#define V 0\n#endif\n";

fn library(more: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    project.write(
        "kernels.toml",
        format!("archs = [80]\n[[library]]\nname = 'host'\nsources = 'host/*'\n{more}\n"),
    );
    project
}

#[test]
fn linked_host_code_follows_the_profile_and_all_else_is_shared() {
    let says = |name: &str| {
        let level = "#ifdef __OPTIMIZE__\n#define LEVEL \"optimised\"\n#else\n#define LEVEL \"plain\"\n#endif\n";
        format!("{level}const char* {name}() {{ return \"{name} is \" LEVEL; }}\n")
    };
    let project = library(
        "kind = 'static'\n[[library]]\nname = 'loaded'\nsources = 'host/b.cpp'",
        &[
            ("host/a.cu", &(says("cuda") + &kernel("1"))),
            ("host/b.cpp", &says("plain")),
        ],
    );
    project.cukiln("build --out debug --profile debug").ok();
    assert_eq!(
        project.cukiln("build --out release").ok().compiles(),
        (0, 0)
    );
    project
        .cukiln("build --out chosen")
        .env("CXXFLAGS", "-O0")
        .ok();
    let optimised = |out: &str| {
        let archive = project.read(format!("{out}/libhost.a"));
        String::from_utf8_lossy(&archive)
            .matches(" is optimised")
            .count()
    };
    assert_eq!(["debug", "release", "chosen"].map(optimised), [0, 2, 0]);
    assert!(project.read("debug/libloaded.so") == project.read("release/libloaded.so"));
}

#[test]
fn cargos_opt_level_counts_and_a_build_dir_still_finds_the_shared_runtime() {
    let source = format!(
        "{IS_OPTIMISED}{}",
        host("[] { int v; cudaRuntimeGetVersion(&v); return V; }()")
    );
    let main =
        "extern \"C\" { fn value() -> i32; } fn main() { print!(\"{}\", unsafe { value() }) }";
    let project = library(
        "kind = 'static'\ncudart = 'shared'",
        &[("host/a.cu", &source)],
    )
    .with_cargo(main);
    assert_eq!(project.cargo("run").ok().stdout, "0");
    project.write(
        "Cargo.toml",
        format!(
            "{}[profile.dev.package.{}]\nopt-level = 's'\n",
            project.text("Cargo.toml"),
            project.name
        ),
    );
    // Cargo has had this setting since 1.91.
    let apart = project
        .cargo("run")
        .env("CARGO_BUILD_BUILD_DIR", project.beside("target"));
    assert_eq!(
        apart
            .env("CARGO_TARGET_DIR", project.beside("final"))
            .env("LD_LIBRARY_PATH", "")
            .ok()
            .stdout,
        "1"
    );
}

#[test]
fn errors_name_their_remedies() {
    let project = library(
        "",
        &[(
            "host/a.cu",
            "__device__ int far(); __global__ void k(int* x) { *x = far(); }",
        )],
    );
    project
        .build()
        .fails(&["help: if another source", "`rdc = true`"]);
    project.write("host/a.cu", host("1"));
    let as_gcc_15 = "echo \"a.h:1:2: error: no member [-Wtemplate-body]\" >&2; exit 1";
    project
        .build()
        .when("as", as_gcc_15)
        .fails(&["-Xcompiler=-Wno-template-body"]);
    project
        .build()
        .env("CUKILN_DEBUG", "yes")
        .fails(&["CUKILN_DEBUG", "`lineinfo`"]);
}

#[test]
fn host_flags_are_neither_lost_nor_fatal() {
    let source = "#include <string>\n__global__ void k() {}\n".to_owned()
        + &host("std::string(TILE, 'x').size()");
    let project = library(
        "flags = ['-Xcompiler=-static-libstdc++']\ndefines = ['TILE = 32']",
        &[("host/a.cu", &source)],
    );
    project
        .build()
        .env("CXXFLAGS", "-Wpedantic -Wold-style-cast -Werror")
        .ok();
    assert_eq!(project.call("out", "host", "value"), 32);
    assert!(!sh(&project, "readelf -d out/libhost.so").contains("libstdc++"));
}

#[test]
fn two_shared_libraries_have_their_own_static_variables() {
    let source = "template <int N> int& slot() { static int kept = 0; return kept; }\n".to_owned()
        + &host("slot<1>() += STEP");
    let second = "defines = ['STEP=1']\n[[library]]\nname = 'other'\nsources = 'host/*'\ndefines = ['STEP=10']";
    let project = library(second, &[("host/a.cpp", &source)]);
    project.build().ok();
    assert_eq!(
        ["host", "other"].map(|name| project.call("out", name, "value")),
        [1, 10]
    );
}

#[test]
fn a_suffix_is_kept_in_its_family_and_its_loss_is_said() {
    let project = simple();
    project.write("kernels.toml", format!("{ONE_MODULE}min_arch = 'sm_90a'\n"));
    project.write(
        "cuda/a.cu",
        "__global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }",
    );
    let build = |archs| project.build().env("CUKILN_ARCHS", archs);
    build("90 120").fails(&[
        "help: kernels.toml:5: this is also built for sm_120",
        "below_arch = \"sm_100\"",
    ]);
    project.edit(
        "kernels.toml",
        "min_arch",
        "below_arch = 'sm_100'\nmin_arch",
    );
    assert_eq!(build("90 120").ok().times("note:"), 0);
    assert_eq!(project.list("out"), ["a.sm_90a.cubin", "bundle.toml"]);

    project.write("cuda/a.cu", kernel("1"));
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}min_arch = 'sm_120a'\n"),
    );
    build("121").ok();
    assert_eq!(project.list("out"), ["a.sm_121a.cubin", "bundle.toml"]);
    project.write("kernels.toml", ONE_MODULE);
    build("101a 110a").ok();
    assert_eq!(
        project.list("out").len(),
        2,
        "Thor's two names are one arch"
    );
}

#[test]
fn line_information_comes_from_a_variable_or_a_table() {
    let project = simple();
    project.edit("kernels.toml", "sm_80", "compute_80");
    let ptx = |run: cukiln_tests::Run| {
        run.ok();
        let ptx = project.text("out/a.compute_80.ptx");
        (ptx.contains(".loc\t"), ptx.contains(", debug"))
    };
    let with = |value| ptx(project.build().env("CUKILN_DEBUG", value));
    assert_eq!(
        ["other:full", "Set:LineInfo", "lineinfo,set:full"].map(with),
        [(false, false), (true, false), (true, true)]
    );
    project.write(
        "kernels.toml",
        project.text("kernels.toml") + "[[module.when]]\nprofile = 'debug'\nlineinfo = true",
    );
    assert_eq!(
        [
            ptx(project.build()),
            ptx(project.build().args("--profile debug"))
        ],
        [(false, false), (true, false)]
    );
}

#[test]
fn a_test_for_a_header_whose_name_is_a_macro_is_never_stale() {
    let project = simple();
    let test = "#define backend fast\n#define HAVE __has_include(<backend.h>)\n#if HAVE\n#define V 1\n#else\n#define V 2\n#endif\n";
    project.write("cuda/a.cu", test.to_owned() + &kernel("V"));
    project.edit("kernels.toml", "[[module]]", "include = 'cuda'\n[[module]]");
    project.build().ok();
    project.write("cuda/fast.h", "");
    project.build().ok();
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 -Icuda cuda/a.cu", &[]);
}

#[test]
fn a_warning_follows_its_token_when_a_line_is_split() {
    let project = simple();
    project.write(
        "cuda/a.cu",
        "__global__ void k(int* p) { *p = 1; int unused; }",
    );
    project.build().ok().says(&["a.cu(1)"]);
    project.write(
        "cuda/a.cu",
        "__global__ void k(int* p) {\n    *p = 1;\n    int unused;\n}\n",
    );
    assert_eq!(project.build().ok().says(&["a.cu(3)"]).compiles(), (0, 0));
}

#[test]
#[cfg_attr(not(clang), ignore = "needs clang++")]
fn clang_names_a_lambda_after_its_present_line() {
    let project = with_library();
    for (gap, line) in [("", 2), ("\n\n", 4)] {
        let label = "template <class F> const char* label(F) { return __PRETTY_FUNCTION__; }";
        project.write(
            "host/l.cu",
            format!("{label}\n{gap}extern \"C\" const char* name() {{ return label([] {{}}); }}"),
        );
        project.build().env("NVCC_CCBIN", env!("TOOL_clang")).ok();
        assert!(
            String::from_utf8_lossy(&project.read("out/libhost.so"))
                .contains(&format!("l.cu:{line}:"))
        );
    }
}

#[test]
fn the_stand_in_takes_what_nvcc_takes_and_a_list_of_archs() {
    let script = r#"fn main() -> cudaforge::Result<()> {
        let builder = cudaforge::KernelBuilder::new().source_files(["k.cu"])
            .args([r#DEFINE, "-DEMPTY=", "-Xcompiler", "", "-I", "", "-c", "-gencode", "arch=compute_75,code=[sm_75,compute_75]"])
            .with_git_dependency("outer", "../outer", "HEAD", vec!["csrc"], vec![], true);
        assert!(builder.fetch_git_dependency("outer")?.join("csrc/inner/v.h").exists());
        builder.build_lib("../libk.a")
    }"#;
    let source = r#"#include <inner/v.h>
        static_assert(sizeof(WHERE) == 5 EMPTY, "");
        #define QUOTE(text) #text
        #define LABEL(arch) "made for " QUOTE(arch)
        __device__ char label[32] = LABEL(__CUDA_ARCH__);"#;
    let script = script.replace("r#DEFINE", &format!("{:?}", r#"-DWHERE=\"/a/b\""#));
    let project = Project::new(&[
        ("build.rs", &script),
        ("k.cu", source),
        ("src/lib.rs", ""),
        ("../inner/v.h", ""),
        ("../outer/csrc/w.h", ""),
    ]);
    let commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm t";
    let add = "git -c protocol.file.allow=always submodule -q add ../inner csrc/inner";
    sh(
        &project,
        &format!(
            "cd ../inner && git init -q && {commit} && cd ../outer && git init -q && {add} && {commit}"
        ),
    );
    let stand_in = format!(
        "cudaforge.path = '{}/build-support/cudaforge'",
        checkout().display()
    );
    project.write("Cargo.toml", format!("[package]\nname = 'app'\nedition = '2021'\n[workspace]\n[build-dependencies]\n{stand_in}"));
    project.write("Cargo.lock", project.read(checkout().join("Cargo.lock")));
    project
        .cargo("build")
        .env("CUDA_COMPUTE_CAP", "89, 80")
        .ok();
    let library = String::from_utf8_lossy(&project.read("../libk.a")).into_owned();
    assert!(
        [750, 800, 890]
            .iter()
            .all(|arch| library.contains(&format!("made for {arch}")))
    );
}
