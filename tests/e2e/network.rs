//! Downloads and the team cache on links that drop, stall and lead through proxies.

use crate::headers::{needing_headers, pin, sh};
use crate::simple;
use cukiln_tests::{FileServer, Project, Run, reply};
use std::io::{Read, Write};
use std::time::Duration;

/// A project that needs headers, their archive, and its digest.
fn with_archive() -> (Project, Vec<u8>, String) {
    let project = needing_headers();
    let digest = sh(
        &project,
        "cd .. && tar czf lib.tar.gz upstream && sha256sum lib.tar.gz | cut -c-64",
    );
    let archive = project.read("../lib.tar.gz");
    (project, archive, digest)
}

fn pin_url(project: &Project, url: &str, digest: &str) {
    let _ = std::fs::remove_dir_all(project.cache.join("downloads"));
    pin(
        project,
        &format!("url = '{url}/lib.tar.gz'\nsha256 = '{digest}'"),
    );
}

/// It fetches, and compiles nothing.
fn fetch(project: &Project) -> Run {
    let names = [
        "no_proxy",
        "NO_PROXY",
        "http_proxy",
        "https_proxy",
        "all_proxy",
        "ALL_PROXY",
    ];
    let run = project.cukiln("vendor").env("CARGO_HTTP_TIMEOUT", "1");
    run.envs(&names.map(|name| (name, "")))
}

/// Waits until the client hangs up.
fn stay_silent(stream: &mut std::net::TcpStream) {
    let _ = stream.read_to_end(&mut Vec::new());
}

#[test]
fn a_download_outlasts_drops_and_one_stall_and_never_shows_its_password() {
    let (project, archive, digest) = with_archive();
    let server = FileServer::answering(move |request, stream| {
        let start = b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n\x1f";
        match request.number {
            0 => {}
            1 => stream.write_all(start).unwrap(),
            2 => stream
                .write_all(start)
                .map(|()| stay_silent(stream))
                .unwrap(),
            3 if request.head.contains("Basic ") => reply(stream, "200 OK", &archive),
            _ => stay_silent(stream),
        }
    });
    let url = server.url.replace("://", "://me:pa55word@");
    pin_url(&project, &url, &digest);
    assert_eq!(
        fetch(&project)
            .ok()
            .says(&["downloading"])
            .times("pa55word"),
        0
    );
    pin_url(&project, &url, &digest);
    assert_eq!(
        fetch(&project)
            .fails(&["slow", "CUKILN_MIRROR"])
            .times("pa55word"),
        0
    );
    assert_eq!(server.requests().len(), 6, "the second stall ends it");
}

#[test]
fn a_git_server_that_says_nothing_is_given_up() {
    let project = needing_headers();
    let server = FileServer::answering(|_, stream| stay_silent(stream));
    let url = server.url.replace("://", "://me:pa55word@");
    pin(
        &project,
        &format!("git = '{url}/lib.git'\nrev = '{}'", "1".repeat(40)),
    );
    assert_eq!(
        fetch(&project)
            .fails(&["sent nothing for 1 s"])
            .times("pa55word"),
        0
    );
    assert_eq!(server.requests().len(), 2);
    fetch(&project)
        .env("PATH", "/nowhere")
        .fails(&["install git"]);
}

#[test]
fn proxies_mean_what_they_mean_to_cargo_and_curl() {
    let (project, archive, digest) = with_archive();
    let origin = FileServer::answering(|_, stream| reply(stream, "403 Use the proxy", b""));
    let proxy = FileServer::answering(move |_, stream| reply(stream, "200 OK", &archive));
    pin_url(&project, &origin.url, &digest);
    fetch(&project)
        .env("HTTPS_PROXY", &proxy.url)
        .fails(&["403"]);
    fetch(&project)
        .env("http_proxy", &proxy.url)
        .env("no_proxy", "127.0.0.1")
        .fails(&["403"]);
    project.write(
        "../.cargo/config.toml",
        format!("\u{feff}[http]\r\nproxy = '{}'\r\n", proxy.url),
    );
    fetch(&project).env("CARGO_HTTP_PROXY", "").fails(&["403"]);
    fetch(&project).ok();
    assert_eq!(proxy.requests(), [format!("{}/lib.tar.gz", origin.url)]);
}

#[test]
fn a_mirror_or_a_folder_stands_in_for_the_host() {
    let (project, archive, digest) = with_archive();
    let (origin, mirror) = (
        FileServer::start(&project.beside("gone")),
        FileServer::start(&project.beside("mirror")),
    );
    pin_url(&project, &origin.url, &digest);
    project.write("../mirror/lib.tar.gz", "another file");
    fetch(&project)
        .env("CUKILN_MIRROR", &mirror.url)
        .fails(&["passed over", "404"]);
    project.write("../mirror/lib.tar.gz", &archive);
    fetch(&project).env("CUKILN_MIRROR", &mirror.url).ok();
    pin_url(&project, &origin.url, &digest);
    project.write("../saved/lib (1).tar.gz", &archive);
    fetch(&project)
        .env("CUKILN_MIRROR", "../saved")
        .env("CARGO_NET_OFFLINE", "true")
        .ok();
    assert_eq!(origin.requests().len(), 1);
}

#[test]
fn a_buckets_reason_reaches_the_user() {
    let project = simple();
    let server = FileServer::answering(|request, stream| {
        let (status, code) = match request.path.split('/').nth(1).unwrap() {
            "moved" => (
                "301 Moved\r\nx-amz-bucket-region: eu-west-3",
                "PermanentRedirect",
            ),
            "dead" => ("403 No", "InvalidAccessKeyId"),
            "expired" => ("400 No", "ExpiredToken"),
            _ => ("404 No", "NoSuchBucket"),
        };
        reply(
            stream,
            status,
            format!("<Error><Code>{code}</Code><Token-0>t0k3n</Token-0></Error>").as_bytes(),
        );
    });
    let with_bucket = |run: Run, name| {
        run.env("AWS_ENDPOINT_URL", &server.url)
            .env("CUKILN_REMOTE", format!("s3://{name}/p"))
    };
    for (name, reason) in [
        ("moved", "AWS_REGION=eu-west-3"),
        ("dead", "InvalidAccessKeyId"),
        ("expired", "ExpiredToken"),
        ("absent", "NoSuchBucket"),
    ] {
        project.write("cuda/a.cu", format!("// {name}\n{}", crate::kernel("1")));
        let ran = with_bucket(project.build(), name)
            .ok()
            .says(&["left out", reason]);
        assert_eq!(ran.times("t0k3n"), 0);
    }
    with_bucket(project.cukiln("doctor"), "absent")
        .run()
        .says(&["NoSuchBucket"]);
    with_bucket(project.build(), "absent")
        .env("AWS_PROFILE", "team")
        .ok()
        .says(&["doesn't read AWS_PROFILE"]);
}

#[test]
fn a_token_follows_a_redirect_and_a_large_entry_may_take_its_time() {
    let project = simple();
    // Numbers that don't compress.
    let rng = &mut fastrand::Rng::with_seed(1);
    let table = cukiln_stamp::text::list((0..20_000).map(|_| rng.u32(..)));
    project.write(
        "cuda/a.cu",
        format!(
            "__device__ unsigned table[] = {{{table}}};\n{}",
            crate::kernel("table[*out]")
        ),
    );
    let folder = project.beside("team");
    project
        .build()
        .env("CUKILN_REMOTE", format!("file://{}", folder.display()))
        .env("CUKILN_REMOTE_WRITE", "1")
        .ok();
    project.cukiln("cache clear").ok();
    let server = FileServer::answering(move |request, stream| {
        let name = request.path.rsplit('/').next().unwrap();
        match std::fs::read(folder.join(name)) {
            _ if !request.head.contains("Bearer t0k3n") => reply(stream, "401 Who", b""),
            _ if request.path.starts_with("/old/") => {
                reply(stream, &format!("307 There\r\nLocation: /new/{name}"), b"")
            }
            Err(_) => reply(stream, "404 No", b""),
            Ok(body) => {
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                )
                .unwrap();
                for (number, part) in body.chunks(8192).enumerate() {
                    std::thread::sleep(Duration::from_millis(if number == 0 { 0 } else { 300 }));
                    stream.write_all(part).unwrap();
                }
            }
        }
    });
    let build = project
        .build()
        .env("CUKILN_REMOTE", format!("{}/old", server.url));
    let ran = build
        .envs(&[
            ("CUKILN_REMOTE_TOKEN", "t0k3n"),
            ("CUKILN_REMOTE_TIMEOUT", "2"),
        ])
        .ok();
    assert_eq!(
        (ran.compiles(), ran.times("note:")),
        ((0, 0), 0),
        "{}",
        ran.output
    );
}
