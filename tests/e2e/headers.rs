//! Pinned header libraries, from a server on loopback and from a local repository.

use crate::{ONE_MODULE, kernel, simple};
use cukiln_tests::{FileServer, Project, Run};

pub fn sh(project: &Project, script: &str) -> String {
    project
        .command("sh")
        .arg("-c")
        .arg(script)
        .ok()
        .stdout
        .trim()
        .into()
}

/// A project whose kernel includes `<lib/value.h>`, which is in `../upstream/include`.
pub fn needing_headers() -> Project {
    let project = simple();
    project.write(
        "cuda/a.cu",
        "#include <lib/value.h>\n".to_owned() + &kernel("VALUE"),
    );
    project.write("../upstream/include/lib/value.h", "#define VALUE 7\n");
    project
}

pub fn pin(project: &Project, table: &str) {
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}[[headers]]\nname = 'my-lib'\ninclude = ['include']\n{table}\n"),
    );
}

/// Pins `../served/lib.tar.gz` as it is now.
fn pin_archive(project: &Project, server: &FileServer) {
    let digest = sh(project, "sha256sum ../served/lib.tar.gz | cut -d' ' -f1");
    pin(
        project,
        &format!("url = '{}/lib.tar.gz'\nsha256 = '{digest}'", server.url),
    );
}

fn forget_downloads(project: &Project) {
    std::fs::remove_dir_all(project.cache.join("downloads")).unwrap();
}

fn offline(run: Run) -> Run {
    run.env("CARGO_NET_OFFLINE", "true")
}

#[test]
fn every_way_of_getting_them_shares_one_build() {
    let project = needing_headers();
    let server = FileServer::start(&project.beside("served"));
    sh(&project, "cd .. && tar czf served/lib.tar.gz upstream");
    pin_archive(&project, &server);
    offline(project.build()).fails(&[
        "the headers `my-lib`",
        "offline",
        "CUKILN_HEADERS_MY_LIB",
        "vendor",
    ]);
    assert_eq!(server.requests().len(), 0);

    assert_eq!(project.build().ok().compiles(), (1, 1));
    project.assert_as_nvcc(
        "out/a.sm_80.cubin",
        "-arch=sm_80 -I../upstream/include cuda/a.cu",
        &[],
    );
    offline(project.copy_to("second").build()).ok();
    assert_eq!(server.requests(), ["/lib.tar.gz"], "once for each machine");

    project.cukiln("vendor").ok();
    forget_downloads(&project);
    assert_eq!(offline(project.build()).ok().compiles(), (0, 0));
    std::fs::remove_dir_all(project.dir.join("vendored-headers")).unwrap();
    let local =
        || offline(project.build()).env("CUKILN_HEADERS_MY_LIB", project.beside("upstream"));
    assert_eq!(local().ok().compiles(), (0, 0));

    let commit = "cd ../upstream && git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t && git rev-parse HEAD";
    pin(
        &project,
        &format!("git = '../upstream'\nrev = '{}'", sh(&project, commit)),
    );
    project.write("../upstream/include/lib/value.h", "#define VALUE 8\n");
    assert_eq!(
        project.build().ok().compiles(),
        (0, 0),
        "the commit counts, and not the working tree"
    );
    assert_eq!(local().ok().compiles(), (1, 1));
    pin(&project, "git = '../upstream'\nrev = 'main'");
    project
        .build()
        .fails(&["kernels.toml:", "whole commit hash"]);
}

#[test]
fn a_bad_archive_leaves_nothing_behind() {
    let project = needing_headers();
    let server = FileServer::start(&project.beside("served"));
    let refused = |words: &[&str]| {
        project.build().fails(words);
        let downloads = project.cache.join("downloads");
        assert!(
            project
                .list(&downloads)
                .iter()
                .all(|name| !downloads.join(name).is_dir())
        );
    };
    sh(&project, "cd .. && tar czf served/lib.tar.gz upstream");
    pin_archive(&project, &server);
    sh(&project, "echo >> ../served/lib.tar.gz");
    refused(&["SHA-256", "is pinned"]);
    for (script, words) in [
        (
            "tar czPf served/lib.tar.gz --transform 's,^,../../,' upstream",
            "leads out of its folder",
        ),
        (
            "head -c 60 served/lib.tar.gz > cut && mv cut served/lib.tar.gz",
            "can't be unpacked",
        ),
    ] {
        sh(&project, &format!("cd .. && {script}"));
        pin_archive(&project, &server);
        refused(&[words]);
    }
    project.remove("../served/lib.tar.gz");
    refused(&["lib.tar.gz", "404"]);
}
