//! Static and shared libraries, linked into real programs.

use crate::with_library;
use cukiln_tests::Project;

const MAIN: &str = "cukiln::include_kernels!();\nextern \"C\" { fn total() -> i32; }\nfn main() { println!(\"total {}\", unsafe { total() }); }";

fn mixed(settings: &str) -> Project {
    let cuda = "#include <string>\nextern \"C\" int from_c(); int from_cpp(); __device__ int elsewhere();\n\
                __global__ void k(int* out) {\n#ifdef __CUDACC_RDC__\n*out = elsewhere();\n#endif\n}\n\
                extern \"C\" int total() { k<<<1, 1>>>(nullptr); return from_c() + from_cpp() + std::to_string(from_c()).size(); }";
    let files = [
        (
            "kernels.toml",
            &*format!(
                "archs = '80 90+PTX'\nflags = ['-std=c++17']\n[[library]]\nname = 'mixed'\nsources = ['host/*']\n{settings}"
            ),
        ),
        ("host/a.cu", cuda),
        ("host/b.cu", "__device__ int elsewhere() { return 1; }"),
        (
            "host/b.c",
            "int from_c(void) { int class = 100; return class; }",
        ),
        (
            "host/b.cpp",
            "#include <cuda_runtime.h>\nint from_cpp() { try { throw 20; } catch (int n) { return n; } }",
        ),
    ];
    Project::new(&files).with_cargo(MAIN)
}

#[test]
fn a_static_library_links_with_either_cuda_runtime() {
    let project = mixed("kind = 'static'\n");
    project.cargo("build").ok();
    project.command(project.program()).ok().says(&["total 123"]);
    project.edit("kernels.toml", "kind", "cudart = 'shared'\nkind");
    assert_eq!(project.cargo("run").ok().says(&["total 123"]).children(), 0);
    project
        .command("readelf")
        .arg("-d")
        .arg(project.program())
        .ok()
        .says(&["libcudart.so."]);
    project.remove("host/b.cu");
    project.cargo("build").ok();
    project
        .command("ar")
        .arg("t")
        .arg(project.cargo_bundle().join("libmixed.a"))
        .ok()
        .says(&["0-a_cu.o\n1-b_c.o\n2-b_cpp.o\n"]);
}

#[test]
fn relocatable_device_code_is_linked() {
    let project = mixed("kind = 'static'\nrdc = true\n");
    project.cargo("run").ok().says(&["total 123"]);
    project.edit("kernels.toml", "static", "shared");
    project.build().ok();
    assert_eq!(project.call("out", "mixed", "total"), 123);
    project.remove("host/b.cu");
    project.build().fails(&["Undefined reference", "elsewhere"]);
}

#[test]
fn extra_libraries_are_linked_and_watched() {
    let project = mixed(
        "kind = 'static'\nlinks = ['static=helper']\nlink_search = ['vendor']\nexclude = ['b.c']\narchs = 80\n",
    );
    for value in [100, 500] {
        project.write(
            "vendor/helper.c",
            format!("int from_c() {{ return {value}; }}"),
        );
        project
            .command("sh")
            .arg("-c")
            .arg("cd vendor && gcc -fPIC -c helper.c && ar rcs libhelper.a helper.o")
            .ok();
        project
            .cargo("run")
            .ok()
            .says(&[&format!("total {}", value + 23)]);
    }
}

#[test]
fn a_missing_symbol_names_the_nearest() {
    let project = with_library();
    project.write("host/m.cu", "int mangled(int) { return 0; }");
    project.build().ok();
    // SAFETY: the library is the test's own, and no symbol is found.
    let error = |name| unsafe {
        cukiln::Bundle::from_dir(project.dir.join("out"))?
            .library("host")?
            .get::<extern "C" fn()>(name)
    };
    assert!(
        error("valeu")
            .unwrap_err()
            .to_string()
            .contains("did you mean `value`?")
    );
    assert!(
        error("mangled")
            .unwrap_err()
            .to_string()
            .contains("extern \"C\"")
    );
}

#[test]
#[cfg_attr(not(cross), ignore = "needs aarch64-linux-gnu-g++")]
fn cross_compiling_follows_the_target_and_the_loader_refuses_the_result() {
    let project = with_library();
    project.edit("kernels.toml", "kind", "cudart = 'none'\nkind");
    let nvcc = project.toolkit_copy("toolkit", &[]);
    let build = || {
        let build = project.build().env("NVCC", &nvcc);
        build.arg("--target=aarch64-unknown-linux-gnu")
    };
    // Plain nvcc is the judge of whether this toolkit needs a folder for the target.
    let plain = project.command(&nvcc);
    let plain = plain
        .args("-ccbin aarch64-linux-gnu-g++ -E cuda/a.cu")
        .run();
    if plain.code != Some(0) {
        build().fails(&["NVIDIA's cross package"]);
        let target = project.beside("toolkit/targets/aarch64-linux");
        std::os::unix::fs::symlink("x86_64-linux", target).unwrap();
    }
    build().ok();
    project
        .command("readelf")
        .arg("-h")
        .arg("out/libhost.so")
        .ok()
        .says(&["AArch64"]);
    project
        .cukiln("verify out")
        .fails(&["library for another host", "aarch64-unknown-linux-gnu"]);
    // SAFETY: it is refused before it is loaded.
    let refusal = unsafe {
        cukiln::Bundle::from_dir(project.dir.join("out"))
            .unwrap()
            .library("host")
    }
    .unwrap_err();
    assert_eq!(
        refusal.kind(),
        cukiln::ErrorKind::Refused(cukiln::Reason::Host)
    );
    build()
        .env("CXX_aarch64_unknown_linux_gnu", "no-such-c++")
        .fails(&["chosen by CXX_aarch64_unknown_linux_gnu"]);
}

#[test]
fn nvccs_language_and_link_flags_keep_their_meaning() {
    let flags = "['-x', 'cu', '-Lvendor', '-lhelper', '-Xlinker', '-Bsymbolic,--version-script=exports', '-Xcompiler=\"-O1 -Wall\"']";
    let source = "#ifndef __CUDA_ARCH__\n#include \"h.h\"\nextern \"C\" int helper();\nextern \"C\" int value() { return V + helper(); }\n\
                  #else\nstatic_assert(__CUDA_ARCH__ == 900);\n#endif\n";
    let config = format!(
        "archs = 90\nflags = {flags}\n[[library]]\nname = 'host'\nsources = 'host/l.cpp'\n"
    );
    let project = Project::new(&[
        ("kernels.toml", &config),
        ("host/l.cpp", source),
        ("exports", "{ global: value; local: *; };"),
    ]);
    project.write("vendor/helper.c", "int helper() { return 10; }");
    project
        .command("sh")
        .arg("-c")
        .arg("cd vendor && gcc -fPIC -c helper.c && ar rcs libhelper.a helper.o")
        .ok();
    for value in [1, 2] {
        project.write("host/h.h", format!("#define V {value}\n"));
        project.build().ok();
        assert_eq!(project.call("out", "host", "value"), value + 10);
    }
    assert_eq!(project.build().ok().children(), 0);
    assert_eq!(project.cukiln("inspect out").ok().times("export:"), 1);
}

#[test]
fn a_library_is_never_stamped_for_a_target_that_it_was_not_compiled_for() {
    let project = crate::with_library();
    project
        .cukiln("build --out out --target banana")
        .fails(&["`banana` is not a Rust target"]);
    project
        .cukiln("build --out out --target x86_64-pc-windows-msvc")
        .fails(&["kernels.toml:5", "on Windows"]);
    project
        .cukiln("build --out out --target powerpc64le-unknown-linux-gnu")
        .env("NVCC_CCBIN", "g++")
        .fails(&[
            "not compiled for powerpc64le",
            "CXX_powerpc64le_unknown_linux_gnu",
        ]);
}
