//! Exact types, template families, the kinds of launch, and what must hold beside cudarc and graph captures.

use cukiln_tests::{Project, Run, checkout, test_driver};

fn program() -> Project {
    let project = Project::from_dir(&checkout().join("tests/fixtures/launching"));
    let main = project.text("src/main.rs");
    let project = project.with_cargo(&main);
    project.use_every_feature();
    project.cargo("build").ok();
    // cudarc opens the driver by its usual name.
    std::os::unix::fs::symlink(test_driver(false), project.beside("libcuda.so")).unwrap();
    project
}

fn run(project: &Project, what: &str, gpus: &str) -> Run {
    let run = project.command(project.program()).arg(what).gpus(gpus);
    run.env("LD_LIBRARY_PATH", project.beside(""))
        .env("BUNDLE", project.cargo_bundle())
}

#[track_caller]
fn assert_logged(project: &Project, what: &str, gpus: &str, lines: &[&str]) -> String {
    let log = run(project, what, gpus).ok().driver_log;
    for line in lines {
        assert!(log.contains(line), "{what}: `{line}` is not in:\n{log}");
    }
    assert!(!log.contains("fault:"), "{what}: {log}");
    log
}

#[test]
fn real_kernels_launch_with_their_own_types_and_disturb_nothing() {
    let project = program();
    let types = "|default>>> 000000000000f03f0200000003000000 0700000000000040 38 01000000000000000000000000000080 003c0040";
    assert_logged(&project, "types", "90", &[types]);
    assert_logged(
        &project,
        "families",
        "90",
        &[
            "launch _Z6attendI6__halfLi128E",
            "launch _Z6attendIfLi64E",
            "launch _Z4onlyIL4Mode3E",
        ],
    );
    let kinds = [
        "preload store",
        "cooperative\nlaunch store <<<16,1,1|512,",
        "dependent\n",
        "cluster 16,1,1",
    ];
    assert_logged(&project, "kinds", "90", &kinds);
    assert!(!assert_logged(&project, "dependent", "80", &["launch store"]).contains("dependent"));
    assert_logged(&project, "order", "90", &[]);
    assert_logged(&project, "capture", "90", &["graph"]);
    assert_logged(&project, "contexts", "80,90", &[]);
    // As a cubin, and as PTX.
    for gpu in ["90", "100"] {
        assert_logged(&project, "bounds", gpu, &["narrow <<<11,1,1|96,1,1|"]);
    }
    assert_logged(&project, "tracking", "90", &[]);
}

#[test]
fn the_test_driver_answers_as_a_real_one_did() {
    run(&program(), "answers", "90,90,90").ok();
}

#[test]
fn a_drop_loses_no_result_leaks_nothing_and_stalls_nobody() {
    let project = program();
    assert_logged(&project, "reused-handle", "90", &[]);
    let on_old_driver =
        run(&project, "reused-handle", "90").env("CUKILN_DRIVER", test_driver(true));
    on_old_driver.ok();
    for what in ["beside-others", "pooled"] {
        let log = assert_logged(&project, what, "90", &["launch store"]);
        assert!(!log.contains("device wait"), "{what}: {log}");
    }
    let without_pools = run(&project, "pooled", "90").env("TEST_NO_POOLS", "1").ok();
    assert!(
        without_pools
            .driver_log
            .contains("device wait in cuMemFree")
    );
    assert_logged(&project, "held-memory", "90", &[]);
    let log = assert_logged(&project, "reloads", "90", &["live 0 objects 0 contexts"]);
    assert_eq!(log.matches("unload\n").count(), 50);
}

#[test]
fn the_first_edition_keeps_its_types_and_bindings_can_be_turned_off() {
    let project = Project::from_dir(&checkout().join("tests/fixtures/launching")).with_cargo(
        "#![deny(warnings)]
         cukiln::include_kernels!();
         fn main() {
             let exact = kernels::a::exact::Derived { Base: Default::default(), count: 2, extra: 3 };
             assert_eq!(size_of_val(&exact), size_of::<kernels::a::Derived>());
         }",
    );
    project.edit("kernels.toml", "bindings = 2", "");
    project.cargo("run").ok();
    project.write(
        "kernels.toml",
        format!("bindings = false\n{}", project.text("kernels.toml")),
    );
    project.cargo("build").fails(&["exact"]);
    project.write("src/main.rs", "cukiln::include_kernels!();\nfn main() { kernels::embedded().unwrap().verify().unwrap(); }");
    project.cargo("run").ok();
}

#[test]
fn generated_rust_reads_well() {
    let project =
        Project::from_dir(&checkout().join("tests/fixtures/launching")).with_cargo("fn main() {}");
    project.cargo("build").ok();
    let set = project.cargo_bundle().with_file_name("");
    let file = project
        .list(&set)
        .into_iter()
        .find(|file| file.ends_with(".rs"))
        .unwrap();
    let code = project.text(set.join(file));
    for words in [
        "store(int* out, int value)",
        "`a.cu`",
        "__launch_bounds__(512)",
        "\n        pub unsafe fn store(",
    ] {
        assert!(code.contains(words), "`{words}` is not in:\n{code}");
    }
}

#[test]
fn a_cpp_exception_from_either_kind_of_library_is_reported_with_its_text() {
    let source = r#"#include <vector>
        extern "C" int at(int index, const int* unused, cudaStream_t stream) {
            if (index < 0) throw index;
            return std::vector<int>{7}.at(index);
        }"#;
    let config = "archs = 80\n[[library]]\nname = 'ops'\nsources = 'ops.cu'\nkind = 'shared'";
    let project = Project::new(&[("kernels.toml", config), ("ops.cu", source)]).with_cargo(
        r#"cukiln::include_kernels!();
        fn main() -> cukiln::Result<()> {
            let device = cukiln::Device::new(0)?;
            let ops = unsafe { kernels::ops::Library::load(&kernels::embedded()?, &device)? };
            let (buffer, stream) = (cukiln::Buffer::zeros(&device, 1)?, cukiln::Stream::new(&device)?);
            for index in [1, -1, 0] {
                println!("{:?}", unsafe { ops.at(index, &buffer, &stream) });
            }
            Ok(())
        }"#,
    );
    for kind in ["shared", "static"] {
        project.write("kernels.toml", config.replace("shared", kind));
        project.cargo("build").ok();
        project.command(project.program()).gpus("80").ok().says(&[
            "`at` threw a C++ exception: vector::_M_range_check",
            "not a std::exception",
            "Ok(7)",
        ]);
    }
}
