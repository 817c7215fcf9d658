//! Whatever links with plain nvcc links into a Rust program, and loads.

use crate::{host, with_library};
use cukiln_tests::Project;

const MAIN: &str = "extern \"C\" { fn value() -> i32; }\nfn main() { println!(\"value {}\", unsafe { value() }); }";
const OPENMP: &str = "extern \"C\" int value() {\nint sum = 0;\n#pragma omp parallel for reduction(+ : sum)\n\
                      for (int i = 0; i < 2; i++) sum += 21;\nreturn sum; }\n";

fn library(name: &str, settings: &str) -> String {
    format!("[[library]]\nname = '{name}'\nsources = ['host/{name}.*']\n{settings}\n")
}

fn static_project(settings: &str, source: &str) -> Project {
    let config = format!(
        "archs = 80\n{}",
        library("k", &format!("kind = 'static'\n{settings}"))
    );
    Project::new(&[("kernels.toml", &config), ("host/k.cu", source)]).with_cargo(MAIN)
}

#[test]
fn what_a_flag_needs_at_the_link_gets_there() {
    for flag in [
        "--compiler-options=-fopenmp",
        "-Xcompiler=--coverage",
        "-Xcompiler=-fsanitize=undefined",
    ] {
        let project = static_project(&format!("flags = ['{flag}']"), OPENMP);
        let counts = project.beside("counts");
        project
            .cargo("run")
            .env("GCOV_PREFIX", &counts)
            .ok()
            .says(&["value 42"]);
        project.edit("kernels.toml", "static", "shared");
        assert_eq!(project.build().ok().times("undefined"), 0);
        let call = "import ctypes; print('value', ctypes.CDLL('out/libk.so').value())";
        project
            .command("python3")
            .arg("-c")
            .arg(call)
            .env("GCOV_PREFIX", &counts)
            .ok()
            .says(&["value 42"]);
    }
}

#[test]
fn a_static_librarys_linker_flags_reach_the_program() {
    let source = "#include <unistd.h>\nextern \"C\" int __wrap_getppid() { return -7; }\n"
        .to_owned()
        + &host("getppid()");
    let project = static_project("flags = ['-Xlinker=--wrap=getppid']", &source);
    project
        .cargo("run")
        .ok()
        .says(&["value -7", "reach this package's own programs"]);
}

#[test]
fn a_program_without_shared_libraries_runs() {
    let project = static_project(
        "",
        &("#include <string>\n__global__ void k() {}\n".to_owned()
            + &host("std::string(42, 'x').size()")),
    );
    project.leave_builder_unoptimised();
    // Without cukiln's runtime, only this crate is compiled for the other settings.
    let manifest = project.text("Cargo.toml");
    project.write(
        "Cargo.toml",
        manifest.split("[dependencies]").next().unwrap(),
    );
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let cargo = || {
        project
            .cargo("run --target")
            .arg(&target)
            .env("RUSTFLAGS", "-Ctarget-feature=+crt-static")
    };
    cargo().ok().says(&["value 42"]);
    project.edit("kernels.toml", "kind", "cudart = 'shared'\nkind");
    cargo().fails(&["with crt-static", "`cudart`"]);
}

#[test]
fn any_number_of_sets_link_into_one_program_even_with_the_same_names() {
    let instances = |name| {
        format!(
            "template <class T> __global__ void {name}(T* p) {{ *p = 1; }}\ntemplate __global__ void {name}(int*);\n"
        )
    };
    let api = |name| {
        format!(
            "template <class T> __global__ void {name}(T*);\nextern \"C\" int call_{name}() {{ {name}<<<1, 1>>>((int*)0); return 21; }}\n"
        )
    };
    let main = "extern \"C\" { fn call_left() -> i32; fn call_right() -> i32; }\nfn main() { println!(\"value {}\", unsafe { call_left() + call_right() }); }";
    let project = Project::new(&[]).with_cargo(main);
    for name in ["left", "right"] {
        project.write(format!("{name}/kernels.toml"), format!("name = '{name}'\narchs = 80\n[[library]]\nname = 'kernels'\nkind = 'static'\nrdc = true\nsources = 'cuda/*.cu'\n"));
        project.write(format!("{name}/cuda/instances.cu"), instances(name));
        project.write(format!("{name}/cuda/api.cu"), api(name));
    }
    project.write("build.rs", "fn main() { for set in [\"left\", \"right\"] { cukiln_build::Build::new().config(format!(\"{set}/kernels.toml\")).compile(); } }");
    project.cargo("run").ok().says(&["value 42"]);
}

#[test]
fn libraries_use_their_siblings() {
    let calls = |name, other| {
        format!(
            "extern \"C\" int {other}();\nextern \"C\" int {name}() {{ return {other}() + 1; }}\n"
        )
    };
    let config = [
        library("base", "kind = 'static'"),
        library("middle", "kind = 'static'\nlinks = ['base']"),
        library("top", "links = ['static=middle']"),
        library("roof", "links = ['top']"),
    ];
    let project = Project::new(&[
        ("kernels.toml", &format!("archs = 80\n{}", config.concat())),
        ("host/base.cpp", "extern \"C\" int base() { return 10; }"),
        ("host/middle.cpp", &calls("value", "base")),
        ("host/top.cpp", &calls("top", "value")),
        ("host/roof.cpp", &calls("roof", "top")),
    ])
    .with_cargo(MAIN);
    project.cargo("run").ok().says(&["value 11"]);
    project.edit("host/base.cpp", "10", "20");
    assert_eq!(project.build().ok().times("undefined"), 0);
    assert_eq!(project.call("out", "roof", "roof"), 23);
}

#[test]
fn an_undefined_symbol_is_named_at_every_build() {
    let project = with_library();
    project.write(
        "host/l.cu",
        "extern \"C\" int left_out();\n".to_owned() + &host("left_out()"),
    );
    project.build().ok().says(&["undefined", "left_out"]);
    assert_eq!(project.build().ok().says(&["left_out"]).children(), 0);
    project.edit(
        "kernels.toml",
        "kind",
        "flags = ['-Xlinker=--no-undefined']\nkind",
    );
    project.build().fails(&["left_out"]);
}

#[test]
fn the_stub_driver_serves_the_linker_and_never_the_loader() {
    let project = static_project(
        "links = ['cuda']",
        &("extern \"C\" int cuInit(unsigned);\n".to_owned() + &host("cuInit(0)")),
    );
    for (folder, result) in [("stubs", 34), ("real", 0)] {
        project.write(
            format!("../{folder}/driver.c"),
            format!("int cuInit(unsigned flags) {{ return {result}; }}"),
        );
        let script = format!(
            "cd ../{folder} && gcc -shared -fPIC -Wl,-soname,libcuda.so.1 driver.c -o libcuda.so.1 && ln -s libcuda.so.1 libcuda.so"
        );
        project.command("sh").arg("-c").arg(script).ok();
    }
    let main = "extern \"C\" { fn value() -> i32; fn dlopen(name: *const u8, flags: i32) -> *mut u8; fn dlsym(library: *mut u8, name: *const u8) -> extern \"C\" fn(u32) -> i32; }\n\
                fn main() { unsafe { println!(\"linked {}, opened {}\", value(), dlsym(dlopen(b\"libcuda.so\\0\".as_ptr(), 2), b\"cuInit\\0\".as_ptr())(0)); } }";
    project.write("src/main.rs", main);
    let run = project
        .cargo("run")
        .env("LIBRARY_PATH", project.beside("stubs"))
        .env("LD_LIBRARY_PATH", project.beside("real"));
    run.ok().says(&["linked 0, opened 0"]);
}

#[test]
fn no_value_becomes_a_cargo_directive() {
    let project = static_project("", &host("1"));
    project.write(
        "src/main.rs",
        "fn main() { println!(\"stray {}\", cfg!(stray)); }",
    );
    project
        .cargo("run")
        .env("CXXSTDLIB", "stdc++\ncargo:rustc-cfg=stray")
        .fails(&["CXXSTDLIB", "can't be a name"]);
    project.edit("kernels.toml", "kind", "link_search = ['$FOLDER']\nkind");
    project
        .cargo("run")
        .env("FOLDER", "lib\ncargo:rustc-cfg=stray")
        .fails(&["line break"]);
}

#[test]
fn a_file_that_a_flag_names_reaches_the_device_link_and_is_an_input() {
    let project = with_library();
    project.edit(
        "kernels.toml",
        "kind",
        "rdc = true\nflags = ['-Xnvlink=--options-file,link.txt']\nkind",
    );
    project.write("link.txt", "--disable-warnings");
    project.build().ok();
    project.write("link.txt", "--no-such-option");
    project.build().fails(&["no-such-option"]);
}
