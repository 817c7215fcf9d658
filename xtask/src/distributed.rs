//! `distributed`: compiles the example kernels on a real sccache build server, all on loopback, and compares the result
//! with a local build. The server needs root, bubblewrap and overlayfs.

use crate::Result;
use crate::shell::{self, cargo, read, root, run, target};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, thread::sleep, time::Duration};

/// A process that ends with the task.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn wait_until(what: &str, is_ready: impl Fn() -> bool) -> Result {
    for _ in 0..600 {
        if is_ready() {
            return Ok(());
        }
        sleep(Duration::from_millis(100));
    }
    Err(format!("{what} is not ready after a minute").into())
}

fn start(what: &str, command: &mut Command, port: u16) -> Result<Service> {
    let service = Service(command.env("SCCACHE_NO_DAEMON", "1").spawn()?);
    wait_until(what, || TcpStream::connect(("127.0.0.1", port)).is_ok()).map(|()| service)
}

/// The folder of `sccache` and `sccache-dist`. The usual builds lack the distributed mode.
fn programs() -> Result<PathBuf> {
    let dir = shell::dev_dir()?.join("sccache-dist");
    if !dir.join("bin/sccache-dist").exists() {
        let install = "install sccache --version >=0.16 --locked --debug --no-default-features --features dist-client,dist-server --root";
        run(cargo(install)
            .arg(&dir)
            .env("CARGO_PROFILE_DEV_DEBUG", "false"))?;
    }
    Ok(dir.join("bin"))
}

fn write_configuration(work: &Path, scheduler: u16, server: u16) -> Result {
    let (url, dir) = (
        format!("scheduler_url = 'http://127.0.0.1:{scheduler}'"),
        work.display(),
    );
    let token = "{ type = 'token', token = 'loopback' }";
    let files = [
        (
            "scheduler",
            format!(
                "public_addr = '127.0.0.1:{scheduler}'\nclient_auth = {token}\nserver_auth = {token}"
            ),
        ),
        (
            "server",
            format!(
                "{url}\npublic_addr = '127.0.0.1:{server}'\ncache_dir = '{dir}/toolchains'\nscheduler_auth = {token}\n\
             builder = {{ type = 'overlay', build_dir = '{dir}/build', bwrap_path = '/usr/bin/bwrap' }}"
            ),
        ),
        (
            "client",
            format!("[dist]\n{url}\ncache_dir = '{dir}/packed'\nauth = {token}"),
        ),
    ];
    for (name, text) in files {
        fs::write(work.join(format!("{name}.toml")), text)?;
    }
    Ok(())
}

pub fn run_task() -> Result {
    shell::toolchain()?;
    let programs = programs()?;
    run(&mut cargo("build --quiet --package cargo-cukiln"))?;
    let work = target().join("distributed");
    let _ = fs::remove_dir_all(&work);
    fs::create_dir_all(&work)?;
    let [scheduler, server, client] = [free_port()?, free_port()?, free_port()?];
    write_configuration(&work, scheduler, server)?;

    let service = |role: &str, port| {
        let mut command = Command::new(programs.join("sccache-dist"));
        start(
            role,
            command
                .args([role, "--config"])
                .arg(work.join(format!("{role}.toml"))),
            port,
        )
    };
    let as_client = |program: PathBuf| {
        let mut command = Command::new(program);
        command
            .env("SCCACHE_CONF", work.join("client.toml"))
            .env("SCCACHE_DIR", work.join("sccache"))
            .env("SCCACHE_SERVER_PORT", client.to_string());
        command
    };
    let sccache = || as_client(programs.join("sccache"));
    let _services = [
        service("scheduler", scheduler)?,
        service("server", server)?,
        start(
            "sccache",
            sccache().env("SCCACHE_START_SERVER", "1"),
            client,
        )?,
    ];
    wait_until("the build server", || {
        read(sccache().arg("--dist-status"))
            .is_ok_and(|status| status.contains("\"num_servers\":1"))
    })?;

    let build = |name: &str| {
        let mut command = as_client(target().join("debug/cargo-cukiln"));
        command
            .args(["build", "--out"])
            .arg(work.join(name))
            .env("CUKILN_CACHE_DIR", work.join(format!("{name}-cache")))
            .current_dir(root().join("kernels"));
        command
    };
    run(&mut build("local"))?;
    // The scheduler gives a server about one job more than it has cores. sccache runs any others here.
    let jobs = std::thread::available_parallelism()?.get() + 1;
    run(build("remote")
        .env("CUKILN_LAUNCHER", programs.join("sccache"))
        .env("CUKILN_LAUNCHER_JOBS", jobs.to_string()))?;
    report(&read(
        sccache().args(["--show-stats", "--stats-format=json"]),
    )?)?;
    compare(&work.join("local"), &work.join("remote"))
}

fn report(statistics: &str) -> Result {
    let statistics = &serde_json::from_str::<serde_json::Value>(statistics)?["stats"];
    let servers = statistics["dist_compiles"]
        .as_object()
        .into_iter()
        .flatten();
    let remote: u64 = servers.filter_map(|(_, count)| count.as_u64()).sum();
    let (all, failed) = (&statistics["compile_requests"], &statistics["dist_errors"]);
    println!(
        "{remote} of {all} actions ran on the build server, and {failed} fell back to this machine."
    );
    println!("By tool: {}", statistics["cache_misses"]["adv_counts"]);
    if remote == 0 || failed != 0 {
        return Err("not every action was distributed; SCCACHE_LOG=debug shows why".into());
    }
    Ok(())
}

/// Compares the sections that hold code. The stamps differ, because they record the launcher.
fn compare(local: &Path, remote: &Path) -> Result {
    let code = |file: PathBuf| -> Result<Vec<Vec<u8>>> {
        let bytes = fs::read(file)?;
        let sections = cukiln_stamp::elf::sections(&bytes)
            .unwrap_or_default()
            .into_iter();
        let code = sections
            .filter(|section| section.name.starts_with(".text") || section.name == ".nv_fatbin");
        Ok(code.map(|section| section.data.into()).collect())
    };
    let mut compared = 0;
    for entry in fs::read_dir(local)? {
        let name = entry?.file_name();
        let expected = code(local.join(&name))?;
        if code(remote.join(&name))? != expected {
            return Err(format!("the code of `{}` differs", name.display()).into());
        }
        compared += usize::from(!expected.is_empty());
    }
    println!("All {compared} cubins and libraries have the machine code of a local build.");
    Ok(())
}
