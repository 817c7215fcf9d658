//! The ways to put `cukiln-nvcc` in nvcc's place.

use crate::{kernel, simple};
use cukiln_tests::{Project, Run, nvcc, wrapper};
use std::path::{Path, PathBuf};

fn project() -> Project {
    Project::new(&[("a.cu", &kernel("1"))])
}

/// `PATH`, with `dirs` in front.
fn path_with(dirs: &[&Path]) -> std::ffi::OsString {
    let rest = std::env::var_os("PATH").unwrap();
    std::env::join_paths(
        dirs.iter()
            .map(PathBuf::from)
            .chain(std::env::split_paths(&rest)),
    )
    .unwrap()
}

fn exec(project: &Project, command: &str) -> Run {
    let data = project.beside("data");
    project
        .cukiln("exec --")
        .args(command)
        .env("XDG_DATA_HOME", data)
}

#[test]
fn it_finds_the_real_nvcc_however_it_is_called() {
    let project = project();
    let [links, copies, scripts] =
        ["links", "copies", "scripts"].map(|name| project.dir.join(name));
    for dir in [&links, &copies] {
        std::fs::create_dir(dir).unwrap();
    }
    std::os::unix::fs::symlink(wrapper(), links.join("nvcc")).unwrap();
    project
        .command("cp")
        .arg(wrapper())
        .arg(copies.join("nvcc"))
        .ok();
    project.script(
        "scripts/nvcc",
        &format!("exec {} \"$@\"", wrapper().display()),
    );
    let real = nvcc().parent().unwrap();
    let compile = |run: Run| {
        let ran = run
            .args("-ptx a.cu")
            .env("CUKILN_EXPLAIN", "1")
            .ok()
            .says(&["cukiln: a.cu: "]);
        assert_eq!(ran.times("cukiln: "), 1, "{}", ran.output);
        project.remove("a.ptx");
    };
    compile(project.command(wrapper()).arg(nvcc()));
    compile(
        project
            .command(wrapper())
            .arg("nvcc")
            .env("PATH", path_with(&[&links, real])),
    );
    compile(
        project
            .command(wrapper())
            .env("NVCC", wrapper())
            .env("PATH", path_with(&[real])),
    );
    for dirs in [
        &[&*links, real][..],
        &[&copies, &links, real],
        &[&scripts, real],
    ] {
        // What would have run without the link counts, and not what the variable names.
        let through_path = project
            .command("env")
            .arg("nvcc")
            .env("NVCC", dirs[0].join("nvcc"));
        compile(through_path.env("PATH", path_with(dirs)));
    }
    let other_compiler = project.command(wrapper()).args("echo -c a.cu").ok();
    assert_eq!(other_compiler.output, "-c a.cu\n");
}

#[test]
#[cfg_attr(
    system_nvcc,
    ignore = "needs a machine without nvcc on PATH or in a usual folder"
)]
fn without_a_toolkit_it_says_so_and_does_not_call_itself() {
    let project = project();
    let script = project.script("bin/nvcc", &format!("exec {} \"$@\"", wrapper().display()));
    let alone = project
        .command(&script)
        .args("-c a.cu")
        .env("NVCC", wrapper())
        .env("XDG_DATA_HOME", project.beside("data"));
    alone
        .env("PATH", path_with(&[script.parent().unwrap()]))
        .fails(&["no CUDA toolkit", "toolchain install"]);
}

#[test]
fn a_linked_toolkit_has_the_headers_beside_its_nvcc_and_serves_build_scripts_too() {
    let project = simple();
    for _ in 0..2 {
        project.cukiln("toolchain link cached").ok();
    }
    let linked = project.dir.join("cached/bin/nvcc");
    let root = |nvcc: &Path| {
        nvcc.canonicalize()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .to_owned()
    };
    assert_eq!(project.list(root(&linked)), project.list(root(nvcc())));
    assert_ne!(root(&linked), root(nvcc()));
    let compile = || {
        project
            .command(&linked)
            .args("-ptx cuda/a.cu")
            .ok()
            .compiles()
            .0
    };
    assert_eq!([compile(), compile()], [1, 0]);

    project.build().ok();
    assert_eq!(project.build().env("NVCC", &linked).ok().children(), 0);
    project
        .cukiln("toolchain link cuda")
        .fails(&["holds other files"]);
}

#[test]
fn exec_catches_nvcc_by_any_path_and_ends_with_one_line() {
    let project = project();
    let script = format!(
        "nvcc --version >/dev/null && nvcc -ptx a.cu && {} -cubin a.cu; exit 3",
        nvcc().display()
    );
    let run = || exec(&project, "sh -c").arg(&script).run();
    let cold = run();
    assert_eq!(cold.code, Some(3));
    assert!(
        cold.output
            .starts_with("cukiln: 2 compiled, 0 hit, 1 passed through (1 for `--version`); saved "),
        "{}",
        cold.output
    );
    let warm = run().says(&["0 compiled, 2 hit"]);
    assert_eq!((warm.compiles(), warm.output.lines().count()), ((0, 0), 1));
    let summary = project
        .cukiln("--json exec -- nvcc -ptx a.cu")
        .env("XDG_DATA_HOME", project.beside("data"))
        .ok()
        .json();
    assert!(
        summary["hits"] == 1 && summary["saved_seconds"].as_f64() > Some(0.0),
        "{summary}"
    );
    exec(&project, "no-such-program").fails(&["cannot run `no-such-program`"]);
}

#[test]
fn exec_leaves_a_cc_crate_fresh_and_serves_it_after_a_clean() {
    let project = project().with_cargo("fn main() {}");
    project.write(
        "Cargo.toml",
        project
            .text("Cargo.toml")
            .replace("[build-dependencies]", "[build-dependencies]\ncc = '1'"),
    );
    project.write(
        "build.rs",
        r#"fn main() { cc::Build::new().cuda(true).cudart("none").file("a.cu").compile("a"); }"#,
    );
    let cargo = |command| project.as_cargo(exec(&project, &format!("{} {command}", env!("CARGO"))));
    cargo("build").ok().says(&["1 compiled, 0 hit"]);
    assert_eq!(project.cargo("build").ok().times("Compiling"), 0);
    assert_eq!(cargo("build").ok().times("Compiling"), 0);
    project.cargo(&format!("clean -p {}", project.name)).ok();
    cargo("build").ok().says(&["0 compiled, 1 hit"]);
    project.cukiln("explain").ok().says(&["a.cu: hit"]);
}

fn through_another_cache(program: &str) {
    let project = project();
    let run = || {
        let command = exec(&project, program).arg(nvcc()).args("-c a.cu -o a.o");
        command.env("CCACHE_DIR", project.beside("ccache")).ok()
    };
    run().says(&["1 compiled, 0 hit, 0 passed"]);
    run().says(&["0 compiled, 1 hit, 0 passed"]);
}

#[test]
#[cfg_attr(not(ccache), ignore = "needs ccache")]
fn exec_takes_nvcc_from_ccache() {
    through_another_cache(env!("TOOL_ccache"));
}

#[test]
#[cfg_attr(not(all(sccache, conda)), ignore = "needs conda-forge's sccache")]
fn exec_takes_nvcc_from_sccache() {
    through_another_cache(&format!("{}/bin/sccache", env!("TOOL_conda")));
}

#[test]
#[cfg_attr(not(cmake), ignore = "needs CMake and Ninja")]
fn cmake_builds_with_the_launcher_or_under_exec_and_never_starts_over() {
    let project = Project::new(&[
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.18)\nproject(p CUDA)\nadd_library(a a.cu)\n",
        ),
        (
            "a.cu",
            &format!("#include \"value.h\"\n{}", kernel("VALUE")),
        ),
        ("value.h", "#define VALUE 1\n"),
    ]);
    let configure = format!(
        "-G Ninja -B build -DCMAKE_CUDA_ARCHITECTURES=80 -DCMAKE_CUDA_COMPILER={}",
        nvcc().display()
    );
    exec(&project, &format!("cmake {configure}")).ok();
    exec(&project, "ninja -C build").ok().says(&["1 compiled"]);
    std::fs::remove_dir_all(project.beside("data")).unwrap();
    let ninja = |target: &str| project.command("ninja").args("-C build").args(target).ok();
    ninja("").says(&["no work to do"]);
    project.write("value.h", "#define VALUE 2\n");
    assert_eq!(ninja("").compiles(), (1, 1));
    exec(&project, "ninja -C build")
        .ok()
        .says(&["no work to do"]);

    project.write("value.h", "#define VALUE 1\n");
    project
        .command("cmake")
        .arg("build")
        .arg(format!(
            "-DCMAKE_CUDA_COMPILER_LAUNCHER={}",
            wrapper().display()
        ))
        .ok();
    assert_eq!(ninja("").says(&["a.cu.o"]).compiles(), (0, 0));
    project.write("value.h", "#define VALUE 3\n");
    assert_eq!(ninja("").compiles(), (1, 1));
}
