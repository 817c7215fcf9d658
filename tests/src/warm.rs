//! What would otherwise be made again for each project: compiled dependencies, and what cukiln knows of the toolkit.
//!
//! Each is made once, and a project gets a copy. So no test waits for another's lock, or sees what another has built.

use crate::Project;
use crate::tools::{shared_dir, succeed};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A target folder in which the dependencies of [`Project::with_cargo`] are compiled and checked.
pub(crate) fn target() -> &'static Path {
    static TARGET: LazyLock<PathBuf> =
        LazyLock::new(|| compile("usual", &empty_crate(), &["build", "check"]));
    &TARGET
}

/// The same for [`Project::use_every_feature`].
pub(crate) fn target_with_every_feature() -> &'static Path {
    static TARGET: LazyLock<PathBuf> = LazyLock::new(|| {
        let project = empty_crate();
        project.name_every_feature();
        compile("every-feature", &project, &["build"])
    });
    &TARGET
}

fn empty_crate() -> Project {
    let mut project = Project::with_empty_cache(&[]);
    // With a name of its own in each run, its files would pile up.
    project.name = "warm".into();
    let project = project.with_cargo("fn main() {}");
    project.write("build.rs", "fn main() {}");
    project
}

fn compile(name: &str, project: &Project, commands: &[&str]) -> PathBuf {
    let target = shared_dir("downstream").join(name);
    for command in commands {
        let cargo = project.command(env!("CARGO")).arg(command).arg("--offline");
        cargo.env("CARGO_TARGET_DIR", &target).ok();
    }
    target
}

/// A cache that has probed the toolkit and hashed its programs, and has compiled nothing.
pub(crate) fn cache() -> &'static Path {
    static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut project = Project::with_empty_cache(&[
            (
                "kernels.toml",
                "name = 'warm'\narchs = [80]\n[[module]]\nsources = ['a.cu']",
            ),
            ("a.cu", ""),
        ]);
        project.cache = shared_dir("warm-cache");
        std::fs::remove_dir_all(&project.cache).unwrap();
        project.cukiln("compile-commands").ok();
        std::fs::remove_dir_all(project.cache.join("editor")).unwrap();
        project.cache.clone()
    });
    &CACHE
}

/// Copies a folder with its files' times, by which Cargo tells that they are fresh.
pub(crate) fn copy(from: &Path, to: &Path) {
    succeed(Command::new("cp").arg("-a").arg(from).arg(to));
}
