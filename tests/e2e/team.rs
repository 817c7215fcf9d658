//! The team cache, exports and the launcher.

use crate::{kernel, simple, until, with_library};
use cukiln_tests::{Project, Run, checkout, tree};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, process::Child};

pub const TOKEN: &str = "s3cr3t-t0k3n";

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// A process that ends with the test.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// nginx with the manual's `location` block, over TLS with a certificate of its own.
pub fn nginx(project: &Project, port: u16) -> Server {
    let manual = fs::read_to_string(checkout().join("docs/team-cache.md")).unwrap();
    let (dir, location) = (
        project.beside("nginx"),
        manual
            .split("```nginx")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    let location = location
        .replace("/var/cache/team", &dir.display().to_string())
        .replace("WRITE_TOKEN", TOKEN);
    let temp: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temp;"))
        .concat();
    let server = format!(
        "server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; {location} }}"
    );
    project.write(dir.join("nginx.conf"), format!("daemon off; master_process off; user root; pid pid; events {{}} http {{ access_log access.log; {temp} {server} }}"));
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout ../nginx/key.pem -out ../nginx/cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    request
        .split(' ')
        .fold(project.command("openssl"), Run::arg)
        .ok();
    let server = Server(
        project
            .command(env!("TOOL_nginx"))
            .arg("-p")
            .arg(&dir)
            .arg("-cnginx.conf")
            .arg("-eerror.log")
            .spawn(),
    );
    until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

/// The project on another machine: its own cache, and the same toolkit at another path.
fn second_machine(project: &Project, name: &str) -> (Project, std::path::PathBuf) {
    let mut other = project.copy_to(name);
    other.cache = project.beside(&format!("{name}-cache"));
    (other, project.toolkit_copy(&format!("{name}-toolkit"), &[]))
}

#[test]
#[cfg_attr(not(nginx), ignore = "needs nginx")]
fn a_second_machine_compiles_nothing() {
    let (project, port) = (with_library(), free_port());
    let _server = nginx(&project, port);
    let remote = |run: Run| {
        run.env("CUKILN_REMOTE", format!("https://127.0.0.1:{port}/cukiln"))
            .env("SSL_CERT_FILE", project.beside("nginx/cert.pem"))
    };
    let stored = || tree(&project.beside("nginx/cukiln"));
    assert_eq!(
        remote(project.build())
            .env("CUKILN_REMOTE_TOKEN", TOKEN)
            .ok()
            .times("note:"),
        0
    );
    assert!(stored().is_empty(), "it is read-only by default");
    let write = |token| {
        remote(project.build())
            .env("CUKILN_REMOTE_WRITE", "1")
            .env("CUKILN_REMOTE_TOKEN", token)
            .ok()
    };
    assert_eq!(
        write("wrong")
            .says(&["refused", "CUKILN_REMOTE_TOKEN"])
            .times("note:"),
        1
    );
    assert_eq!(write(TOKEN).times("note:"), 0);
    let puts = || {
        project
            .text("../nginx/access.log")
            .matches("\"PUT ")
            .count()
    };
    let before = puts();
    write(TOKEN);
    assert_eq!(puts(), before, "what is there is not sent again");

    let (other, nvcc) = second_machine(&project, "second");
    let ran = remote(other.build()).env("NVCC", &nvcc).arg("--json").ok();
    assert_eq!(
        (ran.compiles(), ran.json()["hit"].as_u64()),
        ((0, 0), Some(3))
    );
    assert!(tree(&other.dir.join("out")) == tree(&project.dir.join("out")));
    assert!(!tree(&project.cache).values().any(|bytes| {
        bytes
            .windows(TOKEN.len())
            .any(|window| window == TOKEN.as_bytes())
    }));

    other.cukiln("cache clear").ok();
    let untrusting = || remote(other.build()).env("SSL_CERT_FILE", "");
    let with_cargos_root = untrusting().env("CARGO_HTTP_CAINFO", project.beside("nginx/cert.pem"));
    assert_eq!(with_cargos_root.ok().compiles(), (0, 0));
    other.cukiln("cache clear").ok();
    let untrusted = untrusting().ok().says(&["SSL_CERT_FILE"]);
    assert_eq!(
        (untrusted.times("note:"), untrusted.compiles()),
        (1, (2, 2))
    );
}

#[test]
fn a_shared_folder_serves_and_its_damage_costs_one_warning() {
    let project = simple();
    let remote = |run: Run| {
        run.env(
            "CUKILN_REMOTE",
            format!("file://{}", project.beside("team").display()),
        )
    };
    remote(project.build()).env("CUKILN_REMOTE_WRITE", "1").ok();
    project.cukiln("cache clear").ok();
    assert_eq!(remote(project.build()).ok().compiles(), (0, 0));
    let good = tree(&project.dir.join("out"));
    for damage in [
        |bytes: &mut Vec<u8>| *bytes.last_mut().unwrap() ^= 1,
        |bytes: &mut Vec<u8>| bytes[..4].fill(0xff),
    ] {
        for (path, mut bytes) in tree(&project.beside("team")) {
            damage(&mut bytes);
            project.write(project.beside("team").join(path), bytes);
        }
        project.cukiln("cache clear").ok();
        let ran = remote(project.build()).ok();
        assert_eq!(
            (ran.times("note:"), ran.times("damaged"), ran.compiles()),
            (1, 1, (1, 1))
        );
        assert!(tree(&project.dir.join("out")) == good);
    }
}

#[test]
fn a_server_that_is_down_silent_or_failing_costs_one_warning() {
    let project = simple();
    (0..4).for_each(|n| project.write(format!("cuda/m{n}.cu"), kernel("1")));
    let (silent, failing) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let ports = [
        free_port(),
        silent.local_addr().unwrap().port(),
        failing.local_addr().unwrap().port(),
    ];
    std::thread::spawn(move || {
        for mut stream in failing.incoming().take(100).flatten() {
            let _ = stream
                .read(&mut [0; 4096])
                .and_then(|_| stream.write_all(b"HTTP/1.1 503 No\r\ncontent-length: 0\r\n\r\n"));
        }
    });
    for port in ports {
        project.cukiln("cache clear").ok();
        let settings = [
            ("CUKILN_REMOTE_TIMEOUT", "0.3"),
            ("CUKILN_REMOTE_WRITE", "1"),
            ("CUKILN_REMOTE_TOKEN", TOKEN),
        ];
        let ran = project
            .build()
            .env("CUKILN_REMOTE", format!("http://127.0.0.1:{port}"))
            .envs(&settings)
            .ok();
        assert_eq!(
            (ran.times("note: the team cache"), ran.times(TOKEN)),
            (1, 0),
            "{}",
            ran.output
        );
    }
}

#[test]
fn without_the_feature_the_variable_says_so() {
    simple()
        .with_cargo("fn main() {}")
        .cargo("build")
        .env("CUKILN_REMOTE", "file:///nowhere")
        .ok()
        .says(&["features = [\"remote\"]"]);
}

#[test]
fn an_export_moves_one_projects_entries() {
    let project = with_library();
    project.build().ok();
    project.edit("cuda/a.cu", "1", "2");
    project.build().ok();
    project.cukiln("cache export ../entries").ok();
    let (other, nvcc) = second_machine(&project, "second");
    let whole = project.read("../entries");
    for spoilt in [
        &whole[..whole.len() - 1],
        &[&whole[..500], &[!whole[500]], &whole[501..]].concat(),
        b"other",
    ] {
        project.write("../spoilt", spoilt);
        other
            .cukiln("cache import ../spoilt")
            .fails(&["cache export"]);
    }
    assert!(tree(&other.cache).is_empty());
    other.cukiln("cache import ../entries").ok();
    assert_eq!(
        other.build().env("NVCC", &nvcc).arg("--json").ok().json()["hit"],
        3
    );
    other.edit("cuda/a.cu", "2", "1");
    assert_eq!(
        other.build().ok().compiles(),
        (1, 1),
        "older entries stayed behind"
    );
}

#[test]
#[cfg_attr(
    not(sccache),
    ignore = "needs sccache: install micromamba and run `cargo xtask test`"
)]
fn misses_go_through_sccache_as_cacheable_work() {
    let (project, port) = (with_library(), free_port());
    let with = |run: Run| {
        run.env("SCCACHE_SERVER_PORT", port.to_string())
            .env("SCCACHE_DIR", project.beside("sccache"))
    };
    let sccache = || with(project.command(env!("TOOL_sccache")));
    let _server = Server(
        sccache()
            .envs(&[("SCCACHE_START_SERVER", "1"), ("SCCACHE_NO_DAEMON", "1")])
            .spawn(),
    );
    until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    for counter in ["cache_misses", "cache_hits"] {
        project.cukiln("cache clear").ok();
        sccache().arg("--zero-stats").ok();
        with(project.build())
            .env("CUKILN_LAUNCHER", env!("TOOL_sccache"))
            .ok();
        let stats = sccache()
            .arg("--show-stats")
            .arg("--stats-format=json")
            .ok()
            .json()["stats"]
            .clone();
        let count: u64 = stats[counter]["counts"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(|count| count.as_u64())
            .sum();
        assert!(
            count >= 3
                && stats["requests_not_cacheable"] == 0
                && stats["cache_errors"]["counts"] == serde_json::json!({}),
            "{counter}: {stats}"
        );
        project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
        assert_eq!(project.call("out", "host", "value"), 1);
        assert!(project.text("out/bundle.toml").contains("out:*i32:8"));
    }
}

#[test]
fn a_launcher_gets_a_temporary_folder_that_outlives_the_build() {
    let project = simple();
    let launcher = project.script("../launcher", "echo \"$TMPDIR\" > \"$0.temp\"; exec \"$@\"");
    project.build().env("CUKILN_LAUNCHER", launcher).ok();
    assert!(std::path::Path::new(project.text("../launcher.temp").trim()).is_dir());
}
