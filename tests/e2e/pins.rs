//! A pin is one tree, whether it comes from git, an archive or the crate.

use crate::headers::sh;
use cukiln_tests::Project;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

const GIT: &str = "git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always";

fn with_source(source: &str) -> Project {
    Project::new(&[(
        "v.cpp",
        &format!("{source}\nextern \"C\" int value() {{ return VALUE; }}\n"),
    )])
}

fn pin(project: &Project, table: &str) {
    let library = "archs = [80]\nbindings = false\n[[library]]\nname = 'v'\ncudart = 'none'\nsources = 'v.cpp'";
    project.write(
        "kernels.toml",
        format!("{library}\n[[headers]]\nname = 'lib'\n{table}\n"),
    );
    let _ = std::fs::remove_dir_all(project.cache.join("downloads"));
}

/// Commits the folder `dir`, and returns the keys that pin it.
fn commit(project: &Project, dir: &str, format: &str) -> String {
    let rev = sh(
        project,
        &format!(
            "cd ../{dir} && git init -q {format} && git add -A && {GIT} commit -qm t && git rev-parse HEAD"
        ),
    );
    format!(
        "git = 'file://{}'\nrev = '{rev}'",
        project.beside(dir).display()
    )
}

/// Archives the last commit of `../lib` as a forge does, and returns the keys that pin that.
fn archive(project: &Project, ending: &str) -> String {
    let file = project.beside(&format!("lib.{ending}"));
    let file = file.display();
    let digest = sh(
        project,
        &format!(
            "git -C ../lib archive --prefix=lib-1.0/ -o {file} HEAD && sha256sum {file} | cut -c-64"
        ),
    );
    format!("url = 'file://{file}'\nsha256 = '{digest}'")
}

/// The one download that has `name`, at its top or in a wrapping folder.
fn fetched(project: &Project, name: &str) -> PathBuf {
    let downloads = cukiln_stamp::files::children(&project.cache.join("downloads"));
    let mut tops = downloads
        .iter()
        .flat_map(|dir| [dir.join("lib-1.0"), dir.clone()]);
    tops.find(|top| top.join(name).exists()).unwrap()
}

/// Each file's bytes and each link's target.
fn contents(dir: &Path) -> Vec<(String, Vec<u8>)> {
    let mut all = Vec::new();
    for path in cukiln_stamp::files::children(dir) {
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        match path.read_link() {
            _ if [".git", ".cukiln-seal"].contains(&&*name) => {}
            Ok(target) => all.push((name, format!("-> {target:?}").into())),
            _ if path.is_dir() => all.extend(
                contents(&path)
                    .into_iter()
                    .map(|(inner, bytes)| (format!("{name}/{inner}"), bytes)),
            ),
            _ => all.push((name, std::fs::read(path).unwrap())),
        }
    }
    all
}

#[test]
fn every_form_of_a_generated_tree_gives_the_same_files_and_program() {
    for seed in 0..3 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let project = with_source("#include <all.h>");
        let (mut all, mut sum, mut value) = (String::new(), String::from("0"), 0);
        for number in 0..12 {
            let folder = ["include", "include/deep/é r", "detail", "."][rng.usize(..4)];
            let (mut path, term) = (format!("{folder}/h{number}.h"), rng.i32(1..1000));
            let line_end = ["\n", "\r\n"][rng.usize(..2)];
            project.write(
                format!("../lib/{path}"),
                format!("// $Id${line_end}#define T{number} {term}{line_end}"),
            );
            let link = project.beside(&format!("lib/link{number}"));
            match rng.usize(..3) {
                0 => {
                    path = symlink(&path, link)
                        .map(|()| format!("link{number}"))
                        .unwrap()
                }
                1 if folder != "." => {
                    path = symlink(folder, link)
                        .map(|()| format!("link{number}/h{number}.h"))
                        .unwrap()
                }
                _ => {}
            }
            all += &format!(
                "#if __has_include(\"../{path}\")\n#include \"../{path}\"\n#else\n#define T{number} 0\n#endif\n"
            );
            sum += &format!("+T{number}");
            value += term;
        }
        project.write(
            "../lib/include/all.h",
            format!("{all}#define VALUE {sum}\n"),
        );
        let git = commit(
            &project,
            "lib",
            if seed == 1 {
                "--object-format=sha256"
            } else {
                ""
            },
        );
        let expected = contents(&project.beside("lib"));
        // Settings and attributes with which a checkout would change every header.
        project.write("../attributes", "*.h text eol=crlf ident");
        project.write(
            "../gitconfig",
            format!(
                "[core]\nsymlinks = false\nautocrlf = true\nattributesFile = {}",
                project.beside("attributes").display()
            ),
        );
        for keys in [archive(&project, "tar.gz"), archive(&project, "zip"), git] {
            for is_vendored in [false, true] {
                let table = format!("{keys}\ninclude = ['include']");
                if is_vendored {
                    project.cukiln("vendor").ok();
                }
                pin(&project, &table);
                project
                    .build()
                    .env("GIT_CONFIG_GLOBAL", project.beside("gitconfig"))
                    .ok();
                assert_eq!(
                    project.call("out", "v", "value"),
                    value,
                    "seed {seed}: {keys}"
                );
                assert_eq!(
                    contents(&fetched(&project, "include")),
                    expected,
                    "seed {seed}: {keys}"
                );
            }
        }
    }
}

#[test]
fn a_submodule_is_fetched_or_named() {
    let project = with_source("#include <value.h>");
    project.write("../inner/value.h", "#define VALUE 7\n");
    project.write("../lib/third/value.h", "#define VALUE 1\n");
    commit(&project, "inner", "");
    sh(
        &project,
        &format!("cd ../lib && git init -q && {GIT} submodule -q add ../inner third/inner"),
    );
    let git = commit(&project, "lib", "");
    pin(
        &project,
        &format!("{git}\ninclude = ['third/inner', 'third']"),
    );
    assert_eq!(project.build().ok().times("submodule"), 0);
    assert_eq!(project.call("out", "v", "value"), 7);
    let tar = archive(&project, "tar.gz");
    pin(
        &project,
        &format!("{tar}\ninclude = ['third/inner', 'third']"),
    );
    project.build().fails(&["submodule `third/inner`"]);
    for keys in [git, tar] {
        pin(&project, &format!("{keys}\ninclude = ['third']"));
        project
            .build()
            .ok()
            .says(&["lack `third/inner`: it is a submodule"]);
    }
}

#[test]
fn a_download_is_guarded_and_outlives_the_cache() {
    let project = with_source("#include <value.h>\n#include <lib-1.0/value.h>");
    project.write("../lib/value.h", "#define VALUE 7\n");
    symlink("/usr", project.beside("lib/absolute")).unwrap();
    symlink("../..", project.beside("lib/above")).unwrap();
    commit(&project, "lib", "");
    pin(&project, &archive(&project, "tar.gz"));
    project.write("../file", "");
    project
        .build()
        .env("CUKILN_CACHE_DIR", project.beside("file/cache"))
        .ok();
    assert_eq!(project.list("out"), ["bundle.toml", "libv.so"]);

    project
        .build()
        .ok()
        .says(&["lack `absolute`", "lack `above`"]);
    project.remove("../lib.tar.gz");
    project.cukiln("cache clear").ok();
    project.build().ok();
    let header = fetched(&project, "value.h").join("value.h");
    assert!(header.metadata().unwrap().permissions().readonly());
    assert!(header.with_file_name("above").symlink_metadata().is_err());
    std::fs::set_permissions(&header, PermissionsExt::from_mode(0o644)).unwrap();
    project.write(header, "#define VALUE 8\n");
    project.cukiln("vendor").fails(&["have been edited"]);
}

#[test]
fn the_hash_of_an_annotated_tag_pins_its_commit() {
    let project = with_source("#include <value.h>");
    project.write("../lib/value.h", "#define VALUE 7\n");
    commit(&project, "lib", "");
    let tag = sh(
        &project,
        &format!("cd ../lib && {GIT} tag -a v1 -m v1 && git rev-parse v1"),
    );
    pin(&project, &format!("git = '../lib'\nrev = '{tag}'"));
    project.build().ok();
    assert_eq!(project.call("out", "v", "value"), 7);
}
