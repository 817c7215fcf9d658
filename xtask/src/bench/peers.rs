//! sccache, cudaforge and nginx, and the case that compiles the build helpers themselves.

use super::corpus::{FLAGS, MODULES, Nvcc};
use super::timing::{Timing, row, time};
use super::{Bench, JOBS, path_dependencies, processes, write, write_crate};
use crate::Result;
use crate::shell::{self, read};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, time::Duration};

/// A server on loopback that ends on drop.
pub struct Server {
    process: Child,
    pub port: u16,
}

impl Server {
    fn start(command: impl FnOnce(u16) -> Result<Command>) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let server = Self {
            process: command(port)?
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
            port,
        };
        for _ in 0..500 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(server);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Err("a server did not start".into())
    }

    /// nginx, storing what it is sent in `dir`.
    pub fn nginx(dir: &Path) -> Result<Self> {
        let started = Self::start(|port| {
            write(dir.join("nginx.conf"), nginx_settings(port))?;
            // Debian keeps it off the PATH of ordinary users.
            let debians = Path::new("/usr/sbin/nginx");
            let mut nginx = Command::new(if debians.exists() {
                debians
            } else {
                Path::new("nginx")
            });
            nginx
                .args(["-c", "nginx.conf", "-e", "error.log", "-p"])
                .arg(dir);
            Ok(nginx)
        });
        started.map_err(|error| format!("this case needs nginx: {error}").into())
    }
}

fn nginx_settings(port: u16) -> String {
    let temp = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temp;"))
        .concat();
    format!(
        "daemon off; master_process off; user root; pid pid; events {{}}
        http {{
            access_log off; {temp}
            server {{
                listen 127.0.0.1:{port}; root store;
                dav_methods PUT; create_full_put_path on; client_max_body_size 0;
            }}
        }}"
    )
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub struct Sccache {
    program: PathBuf,
    server: Server,
}

impl Sccache {
    /// The program, after building it if this is the first time.
    pub(super) fn program() -> Result<PathBuf> {
        let root = shell::dev_dir()?.join("sccache");
        let program = root.join("bin/sccache");
        if !program.exists() {
            let install = "install sccache --version >=0.16 --locked --no-default-features --root";
            shell::run(shell::cargo(install).arg(&root))?;
        }
        Ok(program)
    }

    /// Starts sccache on the cache in `dir`.
    pub(super) fn start(dir: &Path) -> Result<Self> {
        let program = Self::program()?;
        let server = Server::start(|port| {
            let mut server = Command::new(&program);
            server
                .envs([("SCCACHE_START_SERVER", "1"), ("SCCACHE_NO_DAEMON", "1")])
                .env("SCCACHE_DIR", dir)
                .env("SCCACHE_SERVER_PORT", port.to_string());
            Ok(server)
        })?;
        Ok(Self { program, server })
    }

    pub(super) fn port(&self) -> u16 {
        self.server.port
    }

    pub(super) fn name(&self) -> Result<String> {
        Ok(read(Command::new(&self.program).arg("--version"))?
            .trim()
            .into())
    }

    /// Runs `work`, which gets sccache in place of nvcc. The compilers are the server's children, so the server's CPU
    /// time is added to what `work` measured.
    pub(super) fn time(
        &self,
        bench: &Bench,
        work: impl FnOnce(Nvcc<'_>) -> Result<Timing>,
    ) -> Result<Timing> {
        let server_cpu = || processes::cpu_seconds(self.server.process.id());
        let before = server_cpu();
        let mut timing = work(&|| {
            let mut command = Command::new(&self.program);
            command
                .env("SCCACHE_SERVER_PORT", self.server.port.to_string())
                .arg(&bench.nvcc);
            command
        })?;
        timing.cpu = match (timing.cpu, before, server_cpu()) {
            (Some(clients), Some(before), Some(after)) => Some(clients + after - before),
            _ => None,
        };
        Ok(timing)
    }

    /// Times a build of candle's modules.
    pub(super) fn build(&self, bench: &Bench, project: &Path) -> Result<Timing> {
        self.time(bench, |nvcc| bench.cubins(project, &MODULES, &[90], nvcc))
    }
}

const CUDAFORGE: &str = "[build-dependencies]\ncudaforge = '=0.1.6'\n";

impl Bench {
    /// Times the build script of the crate in `project`, which Cargo has compiled, on an empty `OUT_DIR`.
    pub(super) fn script(&self, project: &Path, cache: &str) -> Result<Timing> {
        let builds = fs::read_dir(project.join("target/debug/build"))?
            .flatten()
            .filter(|dir| dir.file_name().to_string_lossy().starts_with("app-"));
        let script = builds
            .map(|dir| dir.path().join("build-script-build"))
            .find(|script| script.exists())
            .ok_or("no build script")?;
        let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        let mut command = self.configure(Command::new(script), cache);
        command
            .env("OUT_DIR", self.empty("out")?)
            .env("CARGO_MANIFEST_DIR", project)
            .envs([("TARGET", &triple), ("HOST", &triple)]);
        time(
            command
                .envs(["NUM_JOBS", "CUDAFORGE_THREADS"].map(|name| (name, JOBS.to_string())))
                .env("MEASURED", "1")
                .current_dir(project),
        )
    }

    /// A crate that builds the corpus with cudaforge, with its script compiled.
    pub(super) fn cudaforge(&self) -> Result<PathBuf> {
        let project = self.whole_corpus("cudaforge")?;
        let build = format!(
            "KernelBuilder::new().source_files({:?}).args({FLAGS:?}).compute_cap(90).build_ptx().unwrap()",
            MODULES.map(|m| format!("cuda/{m}.cu"))
        );
        write_crate(
            &project,
            "app",
            CUDAFORGE,
            &format!("if std::env::var(\"MEASURED\").is_ok() {{ cudaforge::{build}; }}"),
            "fn main() {}",
        )?;
        read(&mut self.cargo(&project, "build"))?;
        Ok(project)
    }
}

pub(super) fn compile_time(bench: &Bench) -> Result {
    let build = |name: &str, tables: &str| {
        let dir = bench.empty(name)?;
        write_crate(&dir, "app", tables, "", "fn main() {}")?;
        read(&mut bench.cargo(&dir, "fetch"))?;
        let mut build = bench.cargo(&dir, "build --offline");
        // Ours come by path here. From git or a registry, as cudaforge does, Cargo would not compile them incrementally.
        time(build.env("CARGO_INCREMENTAL", "0"))
    };
    let own = path_dependencies();
    let own = own.split("[dependencies]").next().unwrap_or_default();
    let patched = format!("{CUDAFORGE}{}", super::patch::table());
    let [ours, stand_in, theirs] = bench.medians([
        &|_| build("helper", own),
        &|_| build("helper", &patched),
        &|_| build("helper", CUDAFORGE),
    ])?;
    let case = "Compiling the stand-in from nothing";
    row(case, stand_in, "cudaforge 0.1.6", theirs, Some(1.3));
    row(
        "Compiling the build helper from nothing",
        ours,
        "cudaforge 0.1.6",
        theirs,
        Some(1.0),
    );
    Ok(())
}
