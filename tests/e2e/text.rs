//! What the commands print and read, when a name, a file or the reader is not the usual kind.

use crate::{simple, with_library};
use cukiln_tests::{Project, cli};
use std::os::unix::fs::symlink;
use std::process::Command;

#[test]
fn a_reader_that_has_gone_away_changes_no_exit_status() {
    let project = simple();
    project.build().ok();
    for (arguments, status) in [
        ("inspect out", 0),
        ("inspect out --json", 0),
        ("inspect missing", 1),
        ("verify out --device sm_75", 1),
        ("--help", 0),
        ("no-such-command", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let exited = Command::new(cli())
            .args(arguments.split(' '))
            .current_dir(&project.dir)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status();
        assert_eq!(exited.unwrap().code(), Some(status), "{arguments}");
    }
}

#[test]
fn a_result_that_a_full_disk_loses_is_an_error() {
    Project::new(&[])
        .command("sh")
        .arg("-c")
        .arg("\"$0\" cache stats --json > /dev/full")
        .arg(cli())
        .fails(&["cannot write the result", "No space left"]);
}

#[test]
fn control_characters_are_printed_as_escapes() {
    let project = simple();
    project.build().ok();
    let name = "a\x1b[2J\u{9b}\x07\rb";
    project.write(name, project.read("out/a.sm_80.cubin"));
    for (command, status) in [
        ("inspect", 0),
        ("inspect --json", 0),
        ("verify", 1),
        ("verify --json", 1),
        ("cache import", 1),
        ("inspect out", 0),
        ("inspect out out", 2),
    ] {
        let ran = project.cukiln(command).arg(name).run();
        assert_eq!(ran.code, Some(status), "{command}");
        let is_raw = |c: char| c.is_control() && c != '\n';
        assert!(!ran.output.contains(is_raw), "{command}: {:?}", ran.output);
    }
    let described = project.cukiln("inspect --json").arg(name).ok().json();
    assert_eq!(described["artifacts"][0]["file"], name);
}

#[test]
fn an_endless_file_is_refused_unread() {
    for (file, commands) in [
        ("out/bundle.toml", &["inspect out", "verify out"][..]),
        ("out/a.sm_80.cubin", &["inspect out", "verify out"]),
        ("Cargo.toml", &["init"]),
        ("build.rs", &["init"]),
    ] {
        let project = simple();
        project.build().ok();
        project.remove("kernels.toml");
        project.write(file, "");
        project.remove(file);
        symlink("/dev/zero", project.dir.join(file)).unwrap();
        for command in commands {
            // Were the file read, this limit would end the command before it took the machine's memory.
            project
                .command("sh")
                .arg("-c")
                .arg(format!("ulimit -v 1000000; \"$0\" {command}"))
                .arg(cli())
                .fails(&[file, "not a plain file"]);
        }
    }
}

#[test]
fn inspect_tells_a_program_from_a_damaged_artifact() {
    let main = "cukiln::include_kernels!();\nfn main() { kernels::embedded().unwrap().verify().unwrap(); }";
    let project = simple().with_cargo(main);
    project.cargo("build").ok();
    project
        .cukiln("inspect")
        .arg(project.program())
        .ok()
        .says(&["a.sm_80.cubin", "a: k, with parameters"]);

    project.build().ok();
    let mut cubin = project.read("out/a.sm_80.cubin");
    *cubin.last_mut().unwrap() ^= 1;
    project.write("flipped.cubin", cubin);
    project.cukiln("inspect flipped.cubin").fails(&["damaged"]);
}

/// Scripts depend on these keys, so one may be added but none removed or renamed.
#[test]
fn json_results_keep_their_keys() {
    let project = with_library();
    project.edit("kernels.toml", "archs", "version = '1.0.0'\narchs");
    project.build().ok();
    let artifact = "archs bytes cache_version checksum code driver exports file fingerprint first_interface inputs interface kernels name set \
                    switches target toolchain version";
    let kernel = "arch block demangled entry name occupancy parameter_sizes registers shared_memory spills stack";
    let verdict = "artifacts libraries modules no_device ok refusals";
    for (command, pointer, keys) in [
        ("inspect out", "", "artifacts"),
        ("inspect out", "/artifacts/0", artifact),
        (
            "inspect out/a.sm_80.cubin",
            "/artifacts/0/kernels/0",
            kernel,
        ),
        ("inspect missing", "", "error ok"),
        ("verify out", "", verdict),
        ("verify out --device 80", "/modules/0", "arch device name"),
        ("cache stats", "", "action bytes dir entries limit"),
        ("bump-version", "", "new old"),
    ] {
        let result = project.cukiln(command).arg("--json").run().json();
        let object = result.pointer(pointer).unwrap().as_object().unwrap();
        let found: Vec<_> = object.keys().map(String::as_str).collect();
        assert_eq!(found.join(" "), keys, "{command}");
    }
}
