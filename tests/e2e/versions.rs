//! Old bundles meet new programs.

use crate::{host, with_library};
use cukiln_tests::{Project, checkout, tree};

const MAIN: &str = r#"cukiln::include_kernels!();
fn main() -> cukiln::Result<()> {
    let dir = std::env::args().nth(1).unwrap();
    let policy = if std::env::var("SWAP").is_ok() { cukiln::Policy::SameInterface } else { cukiln::Policy::Exact };
    let bundle = if dir == "embedded" { kernels::embedded()? } else { kernels::open_with(dir, policy)? };
    println!("value {}", unsafe { bundle.library("host")?.get::<extern "C" fn() -> i32>("value")?() });
    Ok(())
}"#;
const CONSTRUCTOR: &str = "#include <cstdio>\n__attribute__((constructor)) static void start() { puts(\"constructor ran\"); }\n";

fn program() -> Project {
    let project = with_library().with_cargo(MAIN);
    project.write("host/l.cu", CONSTRUCTOR.to_owned() + &host("1"));
    project
}

#[track_caller]
fn refused(project: &Project, dir: &str, words: &[&str]) {
    assert_eq!(
        project
            .command(project.program())
            .arg(dir)
            .fails(words)
            .times("constructor ran"),
        0
    );
}

#[test]
fn after_a_bump_of_the_cache_version_an_old_bundle_is_refused() {
    let (project, copy) = (program(), Project::from_dir(checkout()));
    project.build().ok();
    project.depend_on(&copy.dir);
    project.leave_builder_unoptimised();
    let xtask = cukiln_tests::xtask();
    let bump = || {
        let xtask = copy.command(&xtask).arg("bump-cache-version");
        xtask.env("CARGO_MANIFEST_DIR", copy.dir.join("xtask"))
    };
    let old = cukiln::CACHE_VERSION;
    let new = format!("{}.0.0", old.major + 1);
    bump().ok().says(&[&format!("{old} -> {new}")]);
    assert!(copy.text("tests/fixtures/format-pin.txt").contains(&new));
    project
        .cargo("run embedded")
        .ok()
        .says(&["constructor ran", "value 1"]);
    refused(
        &project,
        "out",
        &[
            "cannot load `libhost.so`: cache version mismatch",
            &format!("found: {old} (nvcc "),
            &format!("expected: {new}"),
            "help: rebuild",
        ],
    );
    bump()
        .arg("minor")
        .arg("--package")
        .arg("cukiln-kernels")
        .ok()
        .says(&["1.0.0 -> 1.1.0"]);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs the conda-forge packages: install micromamba and run `cargo xtask test`"
)]
fn a_bundle_from_another_toolkit_is_refused_unless_that_is_waived() {
    let project = program();
    project
        .build()
        .env("NVCC", concat!(env!("TOOL_conda"), "/bin/nvcc"))
        .ok();
    project.cargo("build").ok();
    refused(
        &project,
        "out",
        &[
            "toolchain fingerprint mismatch",
            "found: nvcc 12.9.86",
            "expected: nvcc 13.",
        ],
    );
    project
        .command(project.program())
        .arg("out")
        .env("SWAP", "1")
        .ok()
        .says(&["value 1"]);
}

#[test]
fn files_that_are_not_the_programs_are_refused_before_they_run() {
    let project = program();
    project.cargo("build").ok();
    project.build().ok();
    project
        .command(project.program())
        .arg("out")
        .ok()
        .says(&["constructor ran", "value 1"]);
    let good = project.read("out/libhost.so");
    project
        .command("g++")
        .arg("-xc++")
        .arg("-shared")
        .arg("host/l.cu")
        .arg("-oout/libhost.so")
        .ok();
    refused(&project, "out", &["no cukiln stamp"]);
    for bytes in [
        &good[..good.len() - 1],
        &[&good[..9000], &[!good[9000]], &good[9001..]].concat(),
    ] {
        project.write("out/libhost.so", bytes);
        refused(&project, "out", &["damaged file", "checksum"]);
    }
    project.remove("out/libhost.so");
    refused(&project, "out", &["libhost.so`: not found"]);

    let changes = [
        (
            "kernels.toml",
            "'set'",
            "'other'",
            "found: kernel set `other`",
        ),
        (
            "kernels.toml",
            "name = 'set'",
            "name = 'set'\nversion = '1.1.0'",
            "found: set 1.1.0",
        ),
        ("host/l.cu", "value", "renamed", "interface mismatch"),
        ("host/l.cu", "return 1", "return 2", "input digest mismatch"),
    ];
    for (index, (file, old, new, words)) in changes.into_iter().enumerate() {
        project.edit(file, old, new);
        assert_eq!(
            project.build().ok().children() == 0,
            index < 2,
            "a new name or version compiles nothing"
        );
        project.edit(file, new, old);
        refused(&project, "out", &[words]);
        let swapped = project
            .command(project.program())
            .arg("out")
            .env("SWAP", "1")
            .run();
        assert_eq!(
            swapped.times("value 2"),
            usize::from(index == 3),
            "{}",
            swapped.output
        );
    }
    project.write("out/libhost.so", good);
    project
        .cukiln("verify out")
        .fails(&["libhost.so", "input digest mismatch"]);
}

#[test]
fn packaged_versions_stand_side_by_side() {
    let project = program();
    project.edit(
        "kernels.toml",
        "name = 'set'",
        "# Ours.\nname = 'set' # The name.",
    );
    project.cukiln("package --out dist").ok();
    project
        .cukiln("bump-version")
        .ok()
        .says(&["1.0.0 -> 2.0.0"]);
    project.cukiln("bump-version patch").ok();
    assert!(
        project
            .text("kernels.toml")
            .starts_with("# Ours.\nversion = \"2.0.1\"\nname = 'set' # The name.\n")
    );
    project.edit("host/l.cu", "return 1", "return 2");
    project.cargo("build").ok();
    refused(
        &project,
        "dist",
        &["found: set/1.0.0", "expected: set/2.0.1"],
    );
    let before = tree(&project.dir.join("dist/set/1.0.0"));
    project.cukiln("package --out dist").ok();
    project
        .command(project.program())
        .arg("dist")
        .ok()
        .says(&["value 2"]);
    assert!(tree(&project.dir.join("dist/set/1.0.0")) == before);

    // A later patch is the program's only when it asks for a swap.
    project.cukiln("bump-version patch").ok();
    project.edit("host/l.cu", "return 2", "return 3");
    project.cukiln("package --out dist").ok();
    project
        .command(project.program())
        .arg("dist")
        .ok()
        .says(&["value 2"]);
    project
        .command(project.program())
        .arg("dist")
        .env("SWAP", "1")
        .ok()
        .says(&["value 3"]);
}

#[test]
fn an_installed_program_needs_nothing_of_its_build() {
    let project = program();
    project
        .cargo("install --debug --path . --root ../installed")
        .ok();
    project.cargo("clean --package").arg(&project.name).ok();
    std::fs::remove_dir_all(&project.cache).unwrap();
    project
        .command(project.beside("installed/bin").join(&project.name))
        .arg("embedded")
        .env("TMPDIR", "/nowhere")
        .ok()
        .says(&["value 1"]);
}
