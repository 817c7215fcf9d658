//! Prebuilt bundles at real size: several hosts and toolkits side by side, archives, and the release check.

use crate::headers::sh;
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

const HOST_LIBRARY: &str = "name = 'set'\narchs = [80]\nprefer_prebuilt = true\nbindings = false\n\
                            [[library]]\nname = 'v'\ncudart = 'none'\nsources = 'v.cpp'\n";

#[test]
fn the_release_check_tries_the_crate_as_cargo_packs_it() {
    let project = simple();
    project.depend_on(cukiln_tests::checkout());
    project.write("src/lib.rs", "");
    let check = || {
        project
            .cukiln("package --check")
            .env("CARGO_NET_OFFLINE", "true")
    };
    project.cukiln("package").ok();
    check().ok();
    project.edit(
        "Cargo.toml",
        "[workspace]",
        "exclude = ['*.cubin']\n[workspace]",
    );
    check().fails(&["as Cargo packs it", "a.sm_80.cubin"]);
    project.edit("Cargo.toml", "exclude = ['*.cubin']", "");

    project.write("../outside/one.h", "");
    project.write(
        "cuda/a.cu",
        "#include \"../../outside/one.h\"\n".to_owned() + &kernel("1"),
    );
    project.cukiln("package").ok();
    check().fails(&["as Cargo packs it", "outside/one.h"]);

    let index = "prebuilt/set/1.0.0/downloads.toml";
    let package = |value| {
        project.write("cuda/a.cu", kernel(value));
        project
            .cukiln("package --archives ../dist --url http://127.0.0.1:1/v1")
            .ok();
        project.text(index)
    };
    let (old, _) = (package("1"), package("2"));
    check().fails(&["features = [\"download\"]"]);
    project.edit(
        "Cargo.toml",
        "/build-support'",
        "/build-support', features = ['download']",
    );
    check().ok().says(&["was not tried"]);
    assert_eq!(
        check()
            .env("CUKILN_MIRROR", "../dist")
            .ok()
            .times("not tried"),
        0
    );
    project.write(index, old);
    check().fails(&["that of another build"]);
}

#[test]
fn a_bundle_stands_for_headers_from_variables_and_for_embedded_files() {
    let source = "#include <one.h>\n#include <two.h>\n#include <unistd.h>\n\
                  asm(\".data\\nblob: .incbin \\\"blob.bin\\\"\\n.text\");\n\
                  extern \"C\" char blob __attribute__((visibility(\"hidden\")));\n\
                  extern \"C\" int value() { return ONE + TWO + blob + (getpid() < 0); }";
    let project = Project::new(&[
        ("kernels.toml", HOST_LIBRARY),
        ("v.cpp", source),
        ("blob.bin", "\x01"),
    ]);
    project.write("../flags/one.h", "#define ONE 10");
    project.write("../path/two.h", "#define TWO 100");
    let with_variables = |arguments| {
        let include = format!("-I {}", project.beside("flags").display());
        project
            .cukiln(arguments)
            .env("CXXFLAGS", include)
            .env("CPATH", project.beside("path"))
            .ok()
    };
    with_variables("package").says(&["need glibc 2."]);
    with_variables("build --out out").says(&["using the prebuilt"]);
    for (file, old, new, value) in [
        ("../flags/one.h", "10", "20", 121),
        ("../path/two.h", "100", "200", 211),
        ("blob.bin", "\x01", "\x02", 112),
    ] {
        project.edit(file, old, new);
        with_variables("build --out out").says(&["has changed"]);
        assert_eq!(project.call("out", "v", "value"), value);
        project.edit(file, new, old);
    }
}

#[test]
fn a_library_that_needs_a_newer_glibc_is_passed_over() {
    let source =
        "extern \"C\" int of_the_future(); extern \"C\" int value() { return of_the_future(); }";
    let config = format!("{HOST_LIBRARY}links = ['future']\nlink_search = ['lib']");
    let project = Project::new(&[
        ("kernels.toml", &config),
        ("v.cpp", source),
        ("lib/versions", "GLIBC_2.99 { *; };"),
    ]);
    sh(
        &project,
        "echo 'int of_the_future() { return 1; }' | gcc -xc - -shared -o lib/libfuture.so -Wl,-soname,libm.so.6,--version-script=lib/versions",
    );
    project.cukiln("package").ok().says(&["need glibc 2.99"]);
    project
        .build()
        .ok()
        .says(&["compiling, because", "GLIBC_2.99"]);
    project
        .build()
        .env("NVCC", "/no/nvcc")
        .ok()
        .says(&["won't load here", "using the prebuilt"]);
}

#[test]
fn ptx_serves_a_later_gpu_only_where_nothing_can_compile() {
    let project = simple();
    project.edit(
        "kernels.toml",
        "['sm_80']",
        "['sm_80', 'compute_80']\nprefer_prebuilt = true",
    );
    project.cukiln("package").ok();
    let build = |gpu| project.build().env("CUDA_COMPUTE_CAP", gpu);
    for (gpu, file) in [("86", "a.sm_80.cubin"), ("90", "a.compute_80.ptx")] {
        build(gpu).env("NVCC", "/no/nvcc").ok();
        assert_eq!(project.list("out"), [file, "bundle.toml"]);
    }
    build("75")
        .env("NVCC", "/no/nvcc")
        .fails(&["without sm_75"]);
    build("90").ok().says(&["compiling, because"]);
}
