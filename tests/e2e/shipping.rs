//! Prebuilt bundles at real size: several hosts and toolkits side by side, archives, and the release check.

use crate::no_toolkit::{MAIN, bare};
use crate::{ONE_MODULE, kernel, simple};
use cukiln_tests::{FileServer, Project};

fn for_two_archs() -> Project {
    let project = simple();
    project.edit("kernels.toml", "['sm_80']", "[80, 90]");
    project
}

#[test]
fn a_build_takes_a_bundle_of_these_sources_that_covers_its_archs() {
    let project = for_two_archs();
    project.cukiln("package").ok().says(&["of the 10 MB"]);
    let build = |archs| {
        project.cukiln("cache clear").ok();
        project.build().env("CUDA_COMPUTE_CAP", archs)
    };
    assert_eq!(
        build("80").ok().compiles(),
        (1, 1),
        "a toolkit comes first unless the crate says otherwise"
    );

    project.write(
        "kernels.toml",
        format!("prefer_prebuilt = true\n{}", project.text("kernels.toml")),
    );
    assert_eq!(
        build("80")
            .ok()
            .says(&["using the prebuilt bundle"])
            .compiles(),
        (0, 0)
    );
    assert_eq!(
        build("80")
            .env("CUKILN_PREFER_PREBUILT", "0")
            .ok()
            .compiles(),
        (1, 1)
    );
    assert_eq!(
        build("75").ok().says(&["compiling, because"]).compiles(),
        (1, 1)
    );
    project.write("cuda/a.cu", kernel("2"));
    assert_eq!(
        build("80")
            .ok()
            .says(&["compiling, because", "a.cu"])
            .compiles(),
        (1, 1)
    );
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn bundles_of_two_majors_stand_side_by_side_and_fill_in_for_a_toolkit() {
    let project = simple();
    project.edit("kernels.toml", "['sm_80']", "['sm_70?', 'sm_80']");
    project
        .cukiln("package")
        .env("NVCC", format!("{}/bin/nvcc", env!("TOOL_conda")))
        .ok();
    project.cukiln("package").ok();
    let files = cukiln_tests::tree(&project.dir.join("prebuilt/set/1.0.0")).into_keys();
    assert_eq!(
        files.filter(|file| file.ends_with("bundle.toml")).count(),
        2
    );
    let volta = project.build().env("CUKILN_ARCHS", "70").ok();
    assert_eq!(
        volta
            .says(&["using the prebuilt bundle", "nvcc 12.9"])
            .compiles(),
        (0, 0)
    );
    assert!(project.list("out").contains(&"a.sm_70.cubin".into()));
}

#[test]
fn the_release_check_fails_on_what_is_out_of_date() {
    let project = simple();
    project.cukiln("package --check").fails(&["package"]);
    project.cukiln("package").ok();
    project.cukiln("package --check").ok().says(&["up to date"]);
    project.write("cuda/a.cu", kernel("2"));
    project.cukiln("package --check").fails(&["a.cu"]);
    project.cukiln("bump-version").ok();
    project
        .cukiln("package")
        .ok()
        .says(&["1.0.0 is an old version"]);
}

#[test]
#[cfg_attr(
    system_nvcc,
    ignore = "needs a machine with no toolkit on PATH or in a system folder"
)]
fn archives_are_downloaded_once_for_the_wanted_archs_and_checked() {
    let project = for_two_archs().with_cargo(MAIN);
    project.use_every_feature();
    let server = FileServer::start(&project.beside("served"));
    project
        .cukiln("package --archives ../served --per-arch --url")
        .arg(&server.url)
        .ok()
        .says(&["upload"]);
    let shipped = cukiln_tests::tree(&project.dir.join("prebuilt"));
    assert!(
        shipped
            .keys()
            .all(|file| file.extension().unwrap() == "toml")
    );
    project.cukiln("cache clear").ok();

    let run = |archs: &str| bare(&project, "run").gpus(archs).env("CUKILN_ARCHS", archs);
    let online = |archs| run(archs).env("CARGO_NET_OFFLINE", "false");
    run("90").fails(&["offline"]);
    online("90")
        .env("CUKILN_DOWNLOAD", "0")
        .fails(&["CUKILN_DOWNLOAD"]);
    assert!(online("90").ok().driver_log.contains("load cubin 90"));
    let requests = server.requests();
    assert!(
        !requests.is_empty() && requests.iter().all(|path| !path.contains("sm_80")),
        "{requests:?}"
    );
    let with_toolkit = project.build().env("CUKILN_ARCHS", "90").ok();
    assert_eq!(
        (with_toolkit.compiles(), server.requests()),
        ((0, 0), requests)
    );

    let archive = project
        .list("../served")
        .into_iter()
        .find(|name| name.contains("sm_80"));
    project.write(format!("../served/{}", archive.unwrap()), "something else");
    online("80").fails(&["SHA-256"]);
    let with_toolkit = project.build().env("CUKILN_ARCHS", "80").ok();
    assert_eq!(
        with_toolkit.says(&["compiling, because"]).compiles(),
        (1, 1)
    );
}

#[test]
fn a_set_that_build_rs_configures_is_packaged_by_running_cargo() {
    let project = simple().with_cargo(MAIN);
    project.remove("kernels.toml");
    project.write("build.rs", "fn main() { cukiln_build::Build::new().name(\"set\").archs([80]).module(\"cuda/a.cu\").compile(); }");
    project
        .as_cargo(project.cukiln("package --profile debug"))
        .ok();
    project
        .as_cargo(project.cukiln("package --profile debug --check"))
        .ok();
    project.write("kernels.toml", ONE_MODULE);
    project.cukiln("package --check").ok();
}
