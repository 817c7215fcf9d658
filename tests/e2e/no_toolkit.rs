//! Builds on machines without nvcc: declarations only, and prebuilt bundles.

use crate::{ONE_MODULE, kernel, simple, with_library};
use cukiln_tests::{Project, Run};

pub const MAIN: &str = r#"cukiln::include_kernels!();
fn main() -> cukiln::Result<()> {
    let module = kernels::a::Module::load(&kernels::embedded()?, &cukiln::Device::new(0)?)?;
    unsafe { module.k(cukiln::Launch::linear(1), cukiln::MutPtr::<i32>::null()) }
}"#;

/// Hides the toolkit that the tests use. A machine with one in a system folder can't hide that.
pub fn bare(project: &Project, arguments: &str) -> Run {
    project
        .cargo(arguments)
        .envs(&[("NVCC", ""), ("CONDA_PREFIX", ""), ("VIRTUAL_ENV", "")])
        .env("XDG_DATA_HOME", project.beside("data"))
}

#[test]
#[cfg_attr(
    system_nvcc,
    ignore = "needs a machine with no toolkit on PATH or in a system folder"
)]
fn no_toolkit_is_an_error_until_one_arrives() {
    let project = simple().with_cargo(MAIN);
    bare(&project, "build").fails(&["no CUDA toolkit", "cargo cukiln toolchain install"]);
    project.toolkit_copy("data/cukiln/toolchains/13.0.88/nvidia/cu13", &[]);
    assert!(
        bare(&project, "run")
            .gpus("80")
            .ok()
            .driver_log
            .contains("launch k ")
    );
}

#[test]
fn declarations_come_from_an_interface_file_that_builds_keep_honest() {
    let project = simple().with_cargo(MAIN);
    bare(&project, "check")
        .env("CUKILN_SKIP", "1")
        .fails(&["cargo cukiln interface", "no method named `k`"]);
    project.cukiln("interface").ok();
    std::fs::remove_dir_all(&project.cache).unwrap();
    assert_eq!(
        bare(&project, "doc --no-deps")
            .env("DOCS_RS", "1")
            .ok()
            .says(&["no kernel is compiled"])
            .children(),
        0
    );
    bare(&project, "run")
        .env("CUKILN_SKIP", "1")
        .fails(&["the kernels were not compiled", "CUKILN_SKIP"]);
    assert!(!project.cache.exists());
    project.cargo("run").gpus("80").ok();

    project.edit("cuda/a.cu", "int*", "float*");
    project.cargo("build").fails(&[
        "kernels.interface` is out of date",
        "these kernels differ: k",
    ]);
    project.edit("src/main.rs", "i32", "f32");
    project
        .cargo("build")
        .env("CUKILN_UPDATE_INTERFACE", "1")
        .ok();
    assert!(
        project
            .text("kernels.interface")
            .contains("kernel k k - out:*f32:8")
    );

    // The API is the file's, whatever archs a user builds.
    project.write(
        "cuda/a.cu",
        format!(
            "#if __CUDA_ARCH__ >= 800\n{}#endif",
            project.text("cuda/a.cu")
        ),
    );
    project
        .cargo("run")
        .env("CUKILN_ARCHS", "75")
        .gpus("75")
        .fails(&["the kernel `k` is not in `a.sm_75.cubin`"]);
}

#[test]
#[cfg_attr(
    system_nvcc,
    ignore = "needs a machine with no toolkit on PATH or in a system folder"
)]
fn a_prebuilt_bundle_serves_exactly_its_own_sources() {
    let main = MAIN.replace(
        "    let module",
        "    extern \"C\" { fn value() -> i32; }\n    println!(\"value {}\", unsafe { value() });\n    let module",
    );
    let original = with_library().with_cargo(&main);
    original.edit("kernels.toml", "shared", "static");
    original.write("cuda/a.cu", "#include <h.h>\n".to_owned() + &kernel("V"));
    original.write("late/h.h", "#define V 1\n");
    original.edit(
        "kernels.toml",
        "archs",
        "include = ['early', 'late']\narchs",
    );
    original.cukiln("package").ok();
    let project = original.copy_to("elsewhere");
    let ran = bare(&project, "run").gpus("86").ok().says(&["value 1"]);
    assert!(ran.children() == 0 && ran.driver_log.contains("launch k "));

    let changes = [
        ("late/h.h", "1", "2", "`late/h.h` has changed"),
        (
            "kernels.toml",
            "sm_80",
            "sm_90",
            "its archs are sm_80, without sm_90",
        ),
    ];
    for (file, old, new, words) in changes {
        project.edit(file, old, new);
        bare(&project, "build").fails(&["can't be used", words]);
        project.edit(file, new, old);
    }
    project.write("cuda/b.cu", kernel("1"));
    project.write("early/h.h", "#define V 3\n");
    bare(&project, "build").fails(&["it lacks module b", "`early` is new"]);
    project
        .build()
        .env("CUKILN_PREBUILT", "prebuilt")
        .ok()
        .says(&["compiling, because"]);

    assert_eq!(
        original
            .build()
            .env("CUKILN_PREBUILT", "prebuilt")
            .env("CUKILN_CACHE_DIR", "../empty")
            .ok()
            .children(),
        0
    );
    original.write("prebuilt/set/1.0.0/libhost.a", "spoilt");
    bare(&original, "build").fails(&["libhost.a", "damaged"]);
}

#[test]
fn a_set_whose_features_are_off_needs_no_toolkit() {
    let main = "#![deny(warnings)]\ncukiln::include_kernels!();\nfn main() { let count = kernels::embedded().unwrap().verify().unwrap(); \
                println!(\"{:?} {:?} {count} {}\", kernels::MODULES, kernels::ARCHS, cfg!(has_a)); }";
    let project = simple().with_cargo(main);
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}feature = 'extra'\ncfg = 'has_a'\n"),
    );
    std::fs::remove_dir_all(&project.cache).unwrap();
    let ran = bare(&project, "run")
        .env("CUDA_HOME", "/no/toolkit")
        .ok()
        .says(&["[] [] 0 false"]);
    assert!(
        ran.times("warning") == 0 && !project.cache.exists(),
        "{}",
        ran.output
    );
    project
        .cargo("run --features extra")
        .ok()
        .says(&[r#"["a"] ["sm_80"] 1 true"#]);
    project
        .build()
        .ok()
        .says(&["every entry is left out", "--features"]);
}

#[test]
fn one_interface_file_serves_every_choice_of_features() {
    let project = simple().with_cargo(MAIN);
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}[[module.when]]\nfeature = 'extra'\ndefines = 'EXTRA'\n"),
    );
    project.write(
        "cuda/a.cu",
        kernel("1") + "#ifdef EXTRA\nextern \"C\" __global__ void more(int* out) {}\n#endif\n",
    );
    project.cukiln("interface --all-features").ok();
    project.cargo("run").gpus("80").ok();
    project.edit("cuda/a.cu", "more(int*", "more(float*");
    project
        .cargo("build --features extra")
        .fails(&["out of date", "these kernels differ: more"]);
}

#[test]
fn the_interface_file_has_modules_that_the_archs_leave_out() {
    let project = simple();
    project.write("kernels.toml", format!("{ONE_MODULE}min_arch = 'sm_90'\n"));
    assert_eq!(project.cukiln("interface --json").ok().json()["ok"], true);
    assert!(
        project
            .text("kernels.interface")
            .contains("module a sm_90\nkernel k")
    );
    project.build().env("CUKILN_ARCHS", "90").ok();
}

#[test]
fn a_package_says_which_builds_it_cannot_serve_and_its_parent_can_be_checked() {
    let project = simple();
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}[[module.when]]\nfeature = 'extra'\nflags = '-O3'\n"),
    );
    assert_eq!(project.cukiln("package").ok().times("note"), 0);
    project
        .cukiln("package --all-features")
        .ok()
        .says(&["only builds that have the features extra"]);
    project
        .cukiln("package")
        .env("CUKILN_FAST", "1")
        .ok()
        .says(&["CUKILN_FAST is set", "unoptimised"]);
    project
        .cukiln("verify prebuilt --device 80")
        .ok()
        .says(&["a: sm_80"]);
    project
        .cukiln("inspect prebuilt")
        .ok()
        .says(&["a.sm_80.cubin"]);
    project.cukiln("bump-version").ok();
    project.cukiln("package").ok();
    project
        .cukiln("verify prebuilt")
        .fails(&["set/1.0.0", "set/2.0.0"]);
}

#[test]
fn the_bundle_of_a_build_script_serves_as_a_prebuilt_one() {
    let project = Project::new(&[(
        "kernels.toml",
        &ONE_MODULE.replace("cuda/*.cu", "$OUT_DIR/a.cu"),
    )])
    .with_cargo(MAIN);
    let generate = format!(
        "std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/a.cu\", {:?}).unwrap();",
        kernel("1")
    );
    project.write(
        "build.rs",
        format!("fn main() {{ {generate} cukiln_build::build(); }}"),
    );
    project.cargo("build").ok();
    cukiln_tests::tree(&project.cargo_bundle())
        .into_iter()
        .for_each(|(path, bytes)| project.write(format!("copy/{}", path.display()), bytes));
    let run = || {
        project.cargo("run").gpus("80").envs(&[
            ("CUKILN_PREBUILT", "copy"),
            ("CUKILN_CACHE_DIR", "../empty"),
        ])
    };
    assert_eq!(run().ok().children(), 0);
    project.edit("build.rs", "= 1", "= 2");
    run()
        .ok()
        .says(&["compiling, because", "`$OUT_DIR/a.cu` has changed"]);
}
