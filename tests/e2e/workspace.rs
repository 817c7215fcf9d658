//! A workspace of two kernel crates, and the ways in which CI keeps its work.

use crate::headers::sh;
use crate::{ONE_MODULE, kernel, simple};
use cukiln_tests::{Project, checkout};

const POINT: &str = "#pragma once\nstruct Point { float x; int id; };\n";
const SCRIPT: &str = "fn main() { cukiln_build::build(); }";

/// `upper` takes the headers of `lower`, and its type for `Point`. The top is a workspace and no package.
fn two_crates() -> Project {
    let project = Project::new(&[
        ("lower/include/point.cuh", POINT),
        (
            "lower/cuda/make.cu",
            "#include <point.cuh>\n/// Fills `p[0]`.\nextern \"C\" __global__ void make(Point* p) { p->id = 1; }",
        ),
        (
            "lower/build.rs",
            "fn main() { println!(\"cargo:include={}/include\", env!(\"CARGO_MANIFEST_DIR\")); cukiln_build::build(); }",
        ),
        ("lower/src/lib.rs", "cukiln::include_kernels!();"),
        (
            "upper/cuda/take.cu",
            "#include <point.cuh>\nextern \"C\" __global__ void take(Point p, float* x) { *x = p.x; }",
        ),
        ("upper/build.rs", SCRIPT),
        (
            "upper/src/lib.rs",
            "cukiln::include_kernels!();\npub fn same(p: lower::kernels::make::Point) -> kernels::take::Point { p }",
        ),
    ]);
    project.depend_on(checkout());
    let manifest = project.text("Cargo.toml");
    let (profiles, dependencies) = manifest
        .split_once("[workspace]")
        .unwrap()
        .1
        .split_once("[features]")
        .unwrap();
    project.write(
        "Cargo.toml",
        format!("[workspace]\nresolver = '2'\nmembers = ['lower', 'upper']{profiles}"),
    );
    let package = |name| {
        format!(
            "[package]\nname = '{name}'\nedition = '2021'\nlinks = '{name}'\n[features]{dependencies}"
        )
    };
    project.write("lower/Cargo.toml", package("lower"));
    project.write(
        "upper/Cargo.toml",
        package("upper") + "lower.path = '../lower'\n",
    );
    let set =
        |more| format!("archs = [80]\nbindings = 2\n{more}\n[[module]]\nsources = 'cuda/*.cu'\n");
    project.write("lower/kernels.toml", set("include = 'include'"));
    project.write(
        "upper/kernels.toml",
        set("include = '$DEP_LOWER_INCLUDE'\ntypes.Point = 'lower::kernels::make::Point'"),
    );
    project
}

#[test]
fn commands_work_at_the_top_and_see_a_dependencys_headers() {
    let project = two_crates();
    let cukiln = |arguments| project.as_cargo(project.cukiln(arguments));
    cukiln("build --out out").ok();
    assert_eq!(
        project.list("out/upper"),
        ["bundle.toml", "take.sm_80.cubin"]
    );
    cukiln("build -p lower --out one").ok();
    assert_eq!(project.list("one"), ["bundle.toml", "make.sm_80.cubin"]);
    cukiln("build -p none --out one").fails(&["no member `none`", "lower, upper"]);
    cukiln("explain").ok().says(&["`lower`", "`upper`"]);

    cukiln("compile-commands --workspace").ok();
    let commands: serde_json::Value =
        serde_json::from_str(&project.text("compile_commands.json")).unwrap();
    assert_eq!(commands.as_array().unwrap().len(), 2);
    assert!(
        commands[1].to_string().contains("lower/include")
            && !project.dir.join("upper/compile_commands.json").exists()
    );

    cukiln("package --workspace").ok();
    cukiln("package --check").ok();
    cukiln("bump-version").fails(&["-p", "--workspace"]);
    cukiln("bump-version -p upper").ok();
    cukiln("package --check").fails(&["upper/2.0.0"]);

    project.write("lower/include/point.cuh", "not C++");
    cukiln("build -p lower --out one").fails(&["\nlower/include/point.cuh(1)"]);
    project
        .cargo("check")
        .fails(&[" lower/include/point.cuh(1)"]);
}

#[test]
fn two_crates_share_a_type_whose_layout_is_checked_and_comments_reach_methods() {
    let project = two_crates();
    project.cargo("check").ok();
    let generated = sh(
        &project,
        "cat ../target/debug/build/lower-*/out/cukiln/lower/kernels.rs",
    );
    assert!(
        generated.contains("/// Fills `p[0]`.\n        ///\n        /// Launches"),
        "{generated}"
    );

    project.edit(
        "upper/kernels.toml",
        "lower::kernels::make::Point",
        "crate::Own",
    );
    for (members, fault) in [
        ("x: f32, id: i32", None),
        ("id: i32, x: f32", Some("`x` is at byte 0")),
        ("x: f32, id: i16", Some("the size of `id` is 4")),
        ("x: i32, id: i32", Some("mismatched types")),
    ] {
        let own =
            format!("#[derive(Clone, Copy, Debug)] #[repr(C)] pub struct Own {{ {members} }}");
        project.write(
            "upper/src/lib.rs",
            format!(
                "cukiln::include_kernels!();\n{own}\nunsafe impl cukiln::DeviceValue for Own {{}}"
            ),
        );
        match fault {
            Some(fault) => project.cargo("check").fails(&[fault]),
            None => project.cargo("check").ok(),
        };
    }
    project.edit("upper/kernels.toml", "crate::Own", "u8; fn evil() {}");
    project
        .cargo("check")
        .fails(&["upper/kernels.toml:4", "not the whole path"]);
}

/// The GitHub recipe restores `target` and one file. The toolkit and the checkout are new, so all their times are too.
#[test]
fn a_restored_target_folder_compiles_nothing_and_can_be_exported() {
    let project = crate::with_library().with_cargo("fn main() {}");
    project.write(
        "kernels.toml",
        project.text("kernels.toml").replace("'shared'", "'static'"),
    );
    let nvcc = project.toolkit_copy("toolkit", &[]);
    let build = || project.cargo("build").env("NVCC", &nvcc).ok();
    let export = || {
        project
            .as_cargo(project.cukiln("cache export ../kernels.cache"))
            .ok()
    };
    let new_runner = || std::fs::remove_dir_all(&project.cache).unwrap();
    assert_eq!(build().compiles(), (2, 2));

    new_runner();
    assert_eq!(build().children(), 0, "Cargo has nothing to do");
    export();
    sh(&project, "touch ../toolkit/bin/nvcc cuda/* host/*");
    let ran = build();
    assert!(ran.children() > 0 && ran.compiles() == (0, 0) && ran.started("cudafe++") == 0);

    new_runner();
    project.cargo("clean --package").arg(&project.name).ok();
    project.cukiln("cache import ../kernels.cache").ok();
    assert_eq!(build().compiles(), (0, 0));
}

/// The Dockerfile's recipe keeps only the cache's folder. `COPY` makes new files, and an edit makes a new layer.
#[test]
fn a_cache_mount_serves_a_new_layer() {
    let project = simple().with_cargo("fn main() {}");
    project.write("cuda/b.cu", kernel("2"));
    assert_eq!(project.cargo("build").ok().compiles(), (2, 2));
    std::fs::remove_dir_all(project.beside("target")).unwrap();
    let layer = project.copy_to("layer");
    layer.write("cuda/b.cu", kernel("3"));
    assert_eq!(
        layer
            .cargo("build")
            .env("NVCC", project.toolkit_copy("toolkit", &[]))
            .ok()
            .compiles(),
        (1, 1)
    );
}

#[test]
fn two_crates_with_one_launchers_name_never_run_each_others_code() {
    let project = two_crates();
    for (name, value) in [("lower", "1"), ("upper", "2")] {
        let library = format!(
            "[[library]]\nname = '{name}_ops'\nkind = 'static'\ncudart = 'none'\nsources = 'v.cpp'"
        );
        project.write(
            format!("{name}/kernels.toml"),
            format!("archs = [80]\n{library}"),
        );
        project.write(format!("{name}/v.cpp"), crate::host(value));
        project.write(
            format!("{name}/src/lib.rs"),
            format!("cukiln::include_kernels!();\npub use kernels::{name}_ops::value;"),
        );
    }
    let run = |call: &str| {
        project.write(
            "upper/src/main.rs",
            format!("fn main() {{ print!(\"{{}}\", unsafe {{ {call} }}) }}"),
        );
        project.cargo("run")
    };
    assert_eq!(
        run("{ let _ = upper::kernels::NAME; lower::value() }")
            .ok()
            .stdout,
        "1"
    );
    let clash = run("lower::value() + upper::value()").fails(&["value"]);
    assert!(clash.times("duplicate symbol") + clash.times("multiple definition") > 0);
}

#[test]
fn a_suspended_build_blocks_no_other() {
    let project = Project::new(&[("kernels.toml", ONE_MODULE), ("cuda/a.cu", &kernel("1"))]);
    let mut first = project.build().when(
        "cicc",
        "touch \"$CUKILN_CACHE_DIR/../started\"; exec sleep 600",
    );
    let mut child = first.spawn();
    crate::until(|| project.beside("started").exists());
    sh(&project, &format!("kill -STOP {}", child.id()));
    let second = project.cukiln("build --out second").run();
    sh(&project, &format!("kill -KILL -{}", child.id()));
    child.wait().unwrap();
    assert_eq!((second.code, second.compiles()), (Some(0), (1, 1)));
}
