//! Never stale and never needless, through real Cargo builds.

use crate::{host, kernel};
use cukiln_tests::{Project, Ran, machine_code};
use std::fs;

const CONFIG: &str = "name = 'set'\narchs = ['sm_80']\ninclude = ['first', 'second']\ndefines = { D = 0 }\n\
                      [[module]]\nsources = ['cuda/**/*.cu']\n[[library]]\nname = 'host'\nkind = 'shared'\nsources = ['host/*.cu']\n";
const SUM: &str = "#include \"beside.h\"\n#include <found.h>\n#define NAME \"by_macro.inl\"\n#include NAME\n\
                   #if __has_include(\"sub/optional.h\")\n#define OPTIONAL 1000\n#else\n#define OPTIONAL 0\n#endif\n\
                   #define SUM (BESIDE + FOUND + INL + OPTIONAL + D)\n";
const MAIN: &str =
    "cukiln::include_kernels!();\nfn main() { println!(\"{:?}\", kernels::MODULES); }";
/// Module `a` and one object of the library use the headers. Module `b` and the other object don't.
/// The object's PTX never changes, so only the module is assembled.
const USERS: (usize, usize) = (2, 1);

fn world() -> Project {
    let uses = "#include \"../cuda/sum.h\"\n";
    let project = Project::new(&[
        ("kernels.toml", CONFIG),
        ("cuda/sum.h", SUM),
        ("cuda/beside.h", "#define BESIDE 1\n"),
        ("cuda/by_macro.inl", "#define INL 100\n"),
        ("second/found.h", "#define FOUND 10\n"),
        ("cuda/a.cu", &(uses.to_owned() + &kernel("SUM"))),
        ("cuda/b.cu", &kernel("7")),
        ("host/l.cu", &(uses.to_owned() + &host("SUM"))),
        ("host/m.cu", "int unrelated() { return 3; }\n"),
    ]);
    let project = project.with_cargo(MAIN);
    // The two objects have no device code, so their PTX is the same.
    assert_eq!(rebuild(&project, 111).compiles(), (4, 3));
    project
}

/// Builds, and checks that the module and the library both have `sum`.
#[track_caller]
fn rebuild(project: &Project, sum: i32) -> Ran {
    let ran = project.cargo("build").ok();
    project.write("../expected.cu", kernel(&sum.to_string()));
    project.assert_as_nvcc(
        project.cargo_bundle().join("a.sm_80.cubin"),
        "-arch=sm_80 ../expected.cu",
        &[],
    );
    assert_eq!(project.call(project.cargo_bundle(), "host", "value"), sum);
    ran
}

fn script_runs(ran: &Ran) -> usize {
    ran.started("build-script-build")
}

#[test]
fn unchanged_inputs_compile_nothing() {
    let project = world();
    assert_eq!(script_runs(&project.cargo("build").ok()), 0);
    project.write("src/main.rs", MAIN.to_owned() + "\n");
    project.write("second/unrelated.txt", "");
    assert_eq!(
        script_runs(&project.cargo("build").ok()),
        0,
        "neither file is an input"
    );

    project
        .command("find")
        .arg(".")
        .arg("-exec")
        .arg("touch")
        .arg("{}")
        .arg("+")
        .ok();
    let touched = rebuild(&project, 111);
    assert_eq!((script_runs(&touched), touched.children()), (1, 0));

    project.cargo("clean --package").arg(&project.name).ok();
    let cleaned = rebuild(&project, 111);
    assert_eq!((script_runs(&cleaned), cleaned.children()), (1, 0));

    // Another profile has another OUT_DIR. Only this package's settings differ, so that cukiln isn't compiled again.
    let optimised = format!("profile.dev.package.{}.opt-level=3", project.name);
    let other_profile = project.cargo("check --config").arg(optimised).ok();
    assert_eq!(
        (script_runs(&other_profile), other_profile.children()),
        (1, 0)
    );

    let moved = project.copy_to("with space");
    let ran = moved.cargo("build").ok();
    assert_eq!((script_runs(&ran), ran.children()), (1, 0));
}

#[test]
fn an_edit_compiles_the_units_that_use_it() {
    let project = world();
    project.edit("cuda/b.cu", "7", "8");
    assert_eq!(rebuild(&project, 111).compiles(), (1, 1));
    project.assert_as_nvcc(
        project.cargo_bundle().join("b.sm_80.cubin"),
        "-arch=sm_80 cuda/b.cu",
        &[],
    );
    for (header, old, new, sum) in [
        ("cuda/beside.h", "1", "2", 112),
        ("second/found.h", "10", "20", 122),
        ("cuda/by_macro.inl", "100", "200", 222),
    ] {
        project.edit(header, old, new);
        assert_eq!(rebuild(&project, sum).compiles(), USERS, "{header}");
        let explained = project.cukiln("explain").ok();
        explained.says(&[
            &format!("{header}` changed [preprocess, front end, ptxas]"),
            "b.sm_80.cubin: hit",
            "(host/m.cu): hit",
        ]);
    }

    let header = project.dir.join("cuda/beside.h");
    let before = header.metadata().unwrap().modified().unwrap();
    project.edit("cuda/beside.h", "2", "3");
    fs::File::open(&header)
        .unwrap()
        .set_modified(before)
        .unwrap();
    project.edit("kernels.toml", "name", "name");
    assert_eq!(
        rebuild(&project, 223).compiles(),
        USERS,
        "the size and the time are the same"
    );

    project.edit("cuda/beside.h", "3", "2");
    assert_eq!(
        rebuild(&project, 222).children(),
        0,
        "switching back is a hit"
    );
}

#[test]
fn a_file_that_appears_is_noticed() {
    let project = world();
    project.write("first/found.h", "#define FOUND 30\n");
    assert_eq!(rebuild(&project, 131).compiles(), USERS);
    project.write("cuda/sub/optional.h", "");
    assert_eq!(rebuild(&project, 1131).compiles(), USERS);
    project.remove("first/found.h");
    assert_eq!(rebuild(&project, 1111).compiles(), USERS);
    project
        .cukiln("explain")
        .ok()
        .says(&["`first/found.h` was removed"]);
    project.remove("cuda/sub/optional.h");
    assert_eq!(rebuild(&project, 111).compiles(), (0, 0));
    // In the crate's own folder, which Cargo can't scan because `target` is usually there.
    project.write("cuda_runtime.h", "#error found first\n");
    project.cargo("build").fails(&["found first"]);
}

#[test]
fn settings_and_variables_take_effect() {
    let project = world();
    project.edit("kernels.toml", "D = 0", "D = 5");
    assert_eq!(rebuild(&project, 116).compiles(), USERS);
    project
        .cukiln("explain")
        .ok()
        .says(&["a.sm_80.cubin: compiled: define changed from `D=0` to `D=5`"]);
    project.edit(
        "kernels.toml",
        "[[module]]",
        "[[module]]\narchs = ['sm_80', 'sm_90']",
    );
    assert_eq!(
        rebuild(&project, 116).compiles(),
        (2, 2),
        "the two modules, for the new arch only"
    );
    project.edit("kernels.toml", ", 'sm_90'", "");

    project.write("elsewhere/sub/optional.h", "");
    for (name, value, sum) in [
        ("NVCC_APPEND_FLAGS", "-DD=6", 117),
        ("CPATH", "elsewhere", 1116),
        ("PTXAS_FLAGS", "-O0", 116),
    ] {
        let before = project.read(project.cargo_bundle().join("a.sm_80.cubin"));
        assert!(
            project.cargo("build").env(name, value).ok().compiles().1 >= USERS.1,
            "{name}"
        );
        let cubin = project.cargo_bundle().join("a.sm_80.cubin");
        assert_ne!(machine_code(&project.read(&cubin)), machine_code(&before));
        project.assert_as_nvcc(
            cubin,
            "-arch=sm_80 -Isecond -DD=5 cuda/a.cu",
            &[(name, value)],
        );
        assert_eq!(project.call(project.cargo_bundle(), "host", "value"), sum);
    }
}

#[test]
fn globs_follow_the_files() {
    let project = world();
    project.write("cuda/x/k.cu", kernel("1"));
    project.write("cuda/y/k.cu", kernel("2"));
    project.write("host/n.cu", "extern \"C\" int added() { return 4; }");
    project
        .cargo("run")
        .ok()
        .says(&[r#"["a", "b", "x_k", "y_k"]"#]);
    assert_eq!(project.call(project.cargo_bundle(), "host", "added"), 4);
    project.remove("cuda/b.cu");
    project.remove("host/n.cu");
    project.cargo("run").ok().says(&[r#"["a", "x_k", "y_k"]"#]);
    assert_eq!(
        project.list(project.cargo_bundle()),
        [
            "a.sm_80.cubin",
            "bundle.toml",
            "libhost.so",
            "x_k.sm_80.cubin",
            "y_k.sm_80.cubin"
        ]
    );
    assert_eq!(
        project
            .cukiln("inspect")
            .arg(project.cargo_bundle())
            .ok()
            .times("added"),
        0
    );
    project.write("cuda/x_k.cu", kernel("3"));
    project
        .cargo("build")
        .fails(&["cuda/x/k.cu", "cuda/x_k.cu", "kernels.toml:5"]);
}

#[test]
fn edits_that_leave_the_code_alone_stop_early() {
    let project = world();
    project.edit(
        "cuda/sum.h",
        "#include <found.h>",
        "// A comment.\n\n#include <found.h>\n#define UNUSED 1",
    );
    let commented = rebuild(&project, 111);
    assert_eq!(
        (commented.compiles(), commented.started("cudafe++")),
        ((0, 0), 0)
    );
    project.edit(
        "cuda/a.cu",
        "extern",
        "inline __device__ int unused() { return 1; }\nextern",
    );
    assert_eq!(
        rebuild(&project, 111).compiles(),
        (1, 0),
        "the PTX is the same"
    );
}

#[test]
fn headers_of_one_pass_are_inputs() {
    let source = "#ifndef __CUDA_ARCH__\n#include \"host.h\"\nextern \"C\" int value() { return HOST; }\n#elif __CUDA_ARCH__ >= 900\n\
                  #include \"../cuda/new.h\"\n#endif\n";
    let module = "#if __CUDA_ARCH__ >= 900\n#include \"new.h\"\n#endif\n".to_owned() + &kernel("1");
    let config = CONFIG.replace("['sm_80']", "['sm_80', 'sm_90']");
    let files = [
        ("kernels.toml", &*config),
        ("host/l.cu", source),
        ("host/host.h", "#define HOST 1\n"),
        ("cuda/a.cu", &module),
        ("cuda/new.h", ""),
    ];
    let project = Project::new(&files).with_cargo(MAIN);
    project.cargo("build").ok();
    project.edit("host/host.h", "1", "2");
    assert_eq!(
        project.cargo("build").ok().compiles(),
        (0, 0),
        "no device pass reads it"
    );
    assert_eq!(project.call(project.cargo_bundle(), "host", "value"), 2);
    project.write(
        "cuda/new.h",
        "inline __device__ int added() { return 5; }\n",
    );
    assert_eq!(
        project.cargo("build").ok().compiles(),
        (2, 0),
        "the object and the module, for sm_90"
    );
    project.cukiln("explain").ok().says(&[
        "a.sm_80.cubin: hit",
        "a.sm_90.cubin: compiled: `cuda/new.h` changed",
    ]);
}
