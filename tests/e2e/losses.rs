//! Nothing of the user's is lost, nothing half-written is kept, and nothing outlives the build.

use crate::{ONE_MODULE, kernel, simple, until, with_library};
use cukiln_tests::{nvcc, tree};

#[test]
fn only_our_own_unchanged_files_are_removed_or_replaced() {
    let project = simple();
    for name in ["b", "c"] {
        project.write(format!("cuda/{name}.cu"), kernel("2"));
    }
    project.build().ok();
    project.write("out/libmine.so", project.read("out/a.sm_80.cubin"));
    project.write("out/saved.cubin", project.read("out/a.sm_80.cubin"));
    project.write("out/c.sm_80.cubin", "patched by hand");
    project.remove("cuda/b.cu");
    project.remove("cuda/c.cu");
    project.build().ok();
    assert_eq!(
        project.list("out"),
        [
            "a.sm_80.cubin",
            "bundle.toml",
            "c.sm_80.cubin",
            "libmine.so",
            "saved.cubin"
        ]
    );

    let before = tree(&project.dir.join("out"));
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}[[library]]\nname = 'mine'\nsources = 'cuda/a.cu'\n"),
    );
    project.edit("cuda/a.cu", "1", "3");
    project
        .build()
        .fails(&["libmine.so` is not part of an earlier bundle", "move it"]);
    assert!(tree(&project.dir.join("out")) == before);

    project.write("kernels.interface", "My notes on the interface.");
    project
        .cukiln("interface")
        .fails(&["is not an interface file"]);
}

#[test]
fn an_output_that_was_cut_short_is_an_error_and_is_not_kept() {
    let project = with_library();
    project
        .cukiln("build --out ../good")
        .env("CUKILN_CACHE_DIR", project.beside("other"))
        .ok();
    for (tool, ending) in [("cicc", "ptx"), ("ptxas", "cubin"), ("cudafe++", "cpp")] {
        // As when the disk fills during a tool's last write, and has room again a moment later.
        let body = format!(
            "\"$@\" || exit\ncase $1 in *{tool}) [ -e '{}/cut' ] && truncate -s -9 *.{ending};; esac\ntrue",
            project.dir.display()
        );
        let launcher = project.script("../launcher", &body);
        project.write("cut", "");
        project.cukiln("cache clear").ok();
        project
            .build()
            .env("CUKILN_LAUNCHER", &launcher)
            .fails(&["is cut short", "disk"]);
        project.remove("cut");
        project.build().env("CUKILN_LAUNCHER", &launcher).ok();
        assert!(
            tree(&project.dir.join("out")) == tree(&project.beside("good")),
            "{tool}"
        );
    }
}

#[test]
fn a_full_disk_is_reported_as_that() {
    let project = simple();
    let launcher = project.script(
        "../launcher",
        "echo 'fatal: unit.ptx: No space left on device' >&2; exit 1",
    );
    project
        .build()
        .env("CUKILN_LAUNCHER", launcher)
        .fails(&["the disk is full", "free some space"]);
}

#[test]
fn a_signal_ends_the_compilers_and_their_children() {
    let project = simple();
    let id_file = project.dir.join("id");
    let body = format!(
        "sleep 600 &\necho $! > '{0}.new'; mv '{0}.new' '{0}'; wait",
        id_file.display()
    );
    let mut build = project
        .build()
        .env("CUKILN_LAUNCHER", project.script("../launcher", &body));
    let child = build.spawn();
    until(|| id_file.exists());
    project
        .command("sh")
        .arg("-c")
        .arg(format!("kill -TERM {}", child.id()))
        .ok();
    assert_eq!(build.wait(child).code, None);
    let status = format!("/proc/{}/status", project.text("id").trim());
    until(|| std::fs::read_to_string(&status).map_or(true, |status| status.contains("zombie")));
}

#[test]
fn two_users_who_share_a_cache_can_both_build() {
    let project = simple();
    // With this mask, nothing of the first user's can be written by the second.
    project
        .command("sh")
        .arg("-c")
        .arg("umask 022; exec \"$0\" build --out out")
        .arg(cukiln_tests::cli())
        .ok();
    let second = project.copy_to("second");
    second.edit("cuda/a.cu", "1", "2");
    let denied = second
        .build()
        .env("SPY_DENY", &project.cache)
        .env("SPY_ERRNO", "13");
    assert_eq!(denied.env("NVCC", nvcc()).ok().compiles(), (1, 1));
    second.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
}
