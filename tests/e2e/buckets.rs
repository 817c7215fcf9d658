//! The team cache behind a real S3 server, a real server with passwords, and a real proxy.

use crate::team::{Server, free_port};
use crate::{simple, until};
use cukiln_tests::{Project, Run, tree};
use std::net::TcpStream;

const SECRET: &str = "s3cr3t-k3y";

fn listening(mut server: Run, port: u16) -> Server {
    let server = Server(server.spawn());
    until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

/// rclone, serving `../served`.
fn rclone(project: &Project, port: u16, arguments: &str) -> Server {
    std::fs::create_dir_all(project.beside("served/bucket")).unwrap();
    let rclone = project.command(format!("{}/bin/rclone", env!("TOOL_conda")));
    let arguments = format!("serve {arguments} --config= --addr 127.0.0.1:{port} ../served");
    listening(arguments.split(' ').fold(rclone, Run::arg), port)
}

/// One build fills the team cache, and then one with an empty cache compiles nothing.
#[track_caller]
fn assert_shared(project: &Project, team: impl Fn(Run) -> Run) {
    let first = team(project.build()).env("CUKILN_REMOTE_WRITE", "1").ok();
    assert_eq!(first.times("note:"), 0, "{}", first.output);
    project.cukiln("cache clear").ok();
    assert_eq!(team(project.build()).ok().compiles(), (0, 0));
    project.cukiln("cache clear").ok();
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn a_bucket_takes_signed_requests() {
    let (project, port) = (simple(), free_port());
    let _server = rclone(&project, port, &format!("s3 --auth-key team-id,{SECRET}"));
    let bucket = |run: Run| {
        run.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"))
            .envs(&[
                ("CUKILN_REMOTE", "s3://bucket/team/kernels"),
                ("AWS_ACCESS_KEY_ID", "team-id"),
                ("AWS_SECRET_ACCESS_KEY", SECRET),
            ])
    };
    assert_shared(&project, bucket);
    assert!(!tree(&project.beside("served/bucket/team/kernels")).is_empty());
    let wrong = bucket(project.build())
        .env("AWS_SECRET_ACCESS_KEY", "n0t-it")
        .ok();
    assert_eq!(
        (
            wrong.times("note:"),
            wrong.times("n0t-it"),
            wrong.times("X-Amz")
        ),
        (1, 0, 0)
    );
    wrong.says(&["AWS_SECRET_ACCESS_KEY"]);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn a_password_works_and_is_never_shown() {
    let (project, port) = (simple(), free_port());
    let _server = rclone(&project, port, &format!("webdav --user me --pass {SECRET}"));
    // WebDAV makes no folders by itself, so a first run into a folder lays them out.
    let folder = format!("file://{}", project.beside("served/bucket").display());
    project
        .build()
        .env("CUKILN_REMOTE", folder)
        .env("CUKILN_REMOTE_WRITE", "1")
        .ok();
    let with = |password: &str| {
        project.cukiln("cache clear").ok();
        project
            .build()
            .env(
                "CUKILN_REMOTE",
                format!("http://me:{password}@127.0.0.1:{port}/bucket"),
            )
            .ok()
    };
    assert_eq!(with(SECRET).compiles(), (0, 0));
    let wrong = with("n0t-it").says(&["refused", "password"]);
    assert_eq!((wrong.compiles(), wrong.times("n0t-it")), ((1, 1), 0));
}

#[test]
#[cfg_attr(not(all(conda, tinyproxy)), ignore = "needs conda-forge and tinyproxy")]
fn requests_go_through_the_proxy() {
    let (project, port, proxy_port) = (simple(), free_port(), free_port());
    let _server = rclone(&project, port, "s3");
    let log = project.beside("proxy.log");
    project.write(
        "../proxy.conf",
        format!(
            "Port {proxy_port}\nListen 127.0.0.1\nLogFile \"{}\"\n",
            log.display()
        ),
    );
    let _proxy = listening(
        project
            .command(env!("TOOL_tinyproxy"))
            .arg("-dc")
            .arg("../proxy.conf"),
        proxy_port,
    );
    assert_shared(&project, |run| {
        let proxy = format!("http://127.0.0.1:{proxy_port}");
        run.env("CUKILN_REMOTE", format!("http://127.0.0.1:{port}/bucket"))
            .envs(&[("ALL_PROXY", &proxy), ("NO_PROXY", ""), ("no_proxy", "")])
    });
    assert!(project.text(log).contains(&format!("127.0.0.1:{port}")));
}
