//! A downstream project, outside the checkout, with a cache of its own.

use crate::tools::{checkout, cli, machine_code, nvcc, spy, tree};
use crate::tools::{choose_host_compiler, test_driver_version};
use crate::{Run, warm};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, process::Command, sync::Arc};

/// An optimised builder takes longer to compile, which pays where many tests share it.
const OPTIMISED: &str = "[profile.dev.package.cukiln-build]\nopt-level = 1\n";

static COUNT: AtomicUsize = AtomicUsize::new(0);

/// A project's folder. It is removed, with its cache, on drop.
pub struct Project {
    /// Where its files are.
    pub dir: PathBuf,
    /// Its cache.
    pub cache: PathBuf,
    /// Its package's name, which no other project has.
    pub name: String,
    temp: Arc<tempfile::TempDir>,
}

impl Project {
    /// A project with these files. Its cache knows the toolkit, and holds nothing else.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self::with_empty_cache(files);
        warm::copy(warm::cache(), &project.cache);
        project
    }

    pub(crate) fn with_empty_cache(files: &[(&str, &str)]) -> Self {
        let temp = Arc::new(
            tempfile::Builder::new()
                .prefix("cukiln-test-")
                .tempdir()
                .unwrap(),
        );
        let name = format!("app{}x{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let project = Self {
            dir: temp.path().join("project"),
            cache: temp.path().join("cache"),
            name,
            temp,
        };
        fs::create_dir(&project.dir).unwrap();
        files
            .iter()
            .for_each(|(path, text)| project.write(path, text));
        project
    }

    /// A project with the files below `dir`.
    pub fn from_dir(dir: &Path) -> Self {
        let project = Self::new(&[]);
        tree(dir)
            .into_iter()
            .for_each(|(path, bytes)| project.write(path, bytes));
        project
    }

    /// A copy in a folder called `name`, with the same cache.
    pub fn copy_to(&self, name: &str) -> Self {
        let copy = Self {
            dir: self.beside(name),
            cache: self.cache.clone(),
            name: self.name.clone(),
            temp: Arc::clone(&self.temp),
        };
        tree(&self.dir)
            .into_iter()
            .filter(|(path, _)| !path.starts_with("out"))
            .for_each(|(path, bytes)| copy.write(path, bytes));
        copy
    }

    /// Makes it a crate whose build script calls `cukiln_build::build`, with `main` as its program.
    #[must_use]
    pub fn with_cargo(self, main: &str) -> Self {
        self.depend_on(checkout());
        self.write("src/main.rs", main);
        self.write("build.rs", "fn main() { cukiln_build::build(); }");
        self
    }

    /// Writes a Cargo.toml that takes cukiln from the checkout at `root`.
    pub fn depend_on(&self, root: &Path) {
        let (name, root) = (&self.name, root.display());
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2021'\n[workspace]\n[profile.dev]\ndebug = false\nincremental = false\n\
             {OPTIMISED}[features]\nextra = []\n[build-dependencies]\ncukiln-build = {{ path = '{root}/build-support' }}\n\
             [dependencies]\ncukiln = {{ path = '{root}/runtime', features = ['tuning'] }}\n"
        );
        self.write("Cargo.toml", manifest);
        self.write(
            "Cargo.lock",
            fs::read(checkout().join("Cargo.lock")).unwrap(),
        );
    }

    /// Turns on the optional features, with cudarc and half beside them. Tests share this one combination, because
    /// each combination compiles cukiln again.
    pub fn use_every_feature(&self) {
        self.name_every_feature();
        let _ = fs::remove_dir_all(self.target());
        warm::copy(warm::target_with_every_feature(), &self.target());
    }

    /// For a project that compiles a cukiln of its own, and runs it only a few times.
    pub fn leave_builder_unoptimised(&self) {
        self.edit("Cargo.toml", OPTIMISED, "");
    }

    pub(crate) fn name_every_feature(&self) {
        self.leave_builder_unoptimised();
        self.edit(
            "Cargo.toml",
            "/build-support'",
            "/build-support', features = ['compress', 'download']",
        );
        self.edit(
            "Cargo.toml",
            "['tuning']",
            "['compress', 'cudarc', 'half', 'tuning']",
        );
        let others = "half = { version = '2', default-features = false }\n\
                      cudarc = { version = '0.19', default-features = false, features = ['std', 'driver', 'f16', 'dynamic-loading', 'cuda-12000'] }\n";
        self.write("Cargo.toml", self.text("Cargo.toml") + others);
    }

    /// A path next to the project's folder.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    /// Writes a file.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Writes a shell script, and returns its path.
    pub fn script(&self, path: &str, body: &str) -> PathBuf {
        self.write(path, format!("#!/bin/sh\n{body}\n"));
        self.command("chmod").arg("+x").arg(path).ok();
        self.dir.join(path)
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.dir.join(path)).unwrap()
    }

    /// Reads a text file.
    pub fn text(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.read(path)).unwrap()
    }

    /// Replaces `old`, which must be there, with `new`.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) {
        assert!(self.text(path).contains(old), "`{old}` is not in {path}");
        self.write(path, self.text(path).replace(old, new));
    }

    /// Removes a file.
    pub fn remove(&self, path: &str) {
        fs::remove_file(self.dir.join(path)).unwrap();
    }

    /// The names in one of its folders.
    pub fn list(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.dir.join(dir))
            .unwrap()
            .map(|e| e.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// A watched command in its folder, which none of the caller's CUDA settings reach.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Run {
        let (mut command, dir) = (
            Command::new(program),
            self.beside(&format!("run{}", COUNT.fetch_add(1, Relaxed))),
        );
        fs::create_dir(&dir).unwrap();
        let ours = [
            "CUKILN_",
            "AWS_",
            "CUDA",
            "TORCH_CUDA",
            "NVCC",
            "CARGO_PKG",
            "CARGO_MANIFEST",
            "CARGO_MAKEFLAGS",
            "MAKEFLAGS",
            "OUT_DIR",
            "CXX",
            "RUSTFLAGS",
            "CARGO_TERM",
            "CARGO_HTTP",
            "CARGO_PROFILE",
            "CARGO_INCREMENTAL",
        ];
        for (name, _) in
            std::env::vars().filter(|(name, _)| ours.iter().any(|start| name.starts_with(start)))
        {
            command.env_remove(name);
        }
        command
            .current_dir(&self.dir)
            .env("NVCC", nvcc())
            .env("CUKILN_CACHE_DIR", &self.cache)
            .env("CUKILN_DRIVER", "/no/libcuda.so.1")
            .env("TEST_DRIVER", test_driver_version());
        choose_host_compiler(&mut command);
        command
            .env("LD_PRELOAD", spy())
            .env("SPY_LOG", dir.join("processes"))
            .env("TEST_LOG", dir.join("driver"));
        Run { command, dir }
    }

    /// `cargo-cukiln`, with arguments separated by spaces.
    pub fn cukiln(&self, arguments: &str) -> Run {
        arguments
            .split_whitespace()
            .fold(self.command(cli()), Run::arg)
    }

    /// Builds the bundle into `out`.
    pub fn build(&self) -> Run {
        self.cukiln("build --out out")
    }

    /// Cargo, with a target folder in which cukiln is already compiled.
    pub fn cargo(&self, arguments: &str) -> Run {
        let cargo = self.as_cargo(self.command(env!("CARGO")));
        arguments.split_whitespace().fold(cargo, Run::arg)
    }

    /// `run`, with the settings for a Cargo that it starts.
    pub fn as_cargo(&self, run: Run) -> Run {
        if !self.target().exists() {
            warm::copy(warm::target(), &self.target());
        }
        // The profile is also that of manifests which a test doesn't write itself.
        run.env("CARGO_NET_OFFLINE", "true")
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_TARGET_DIR", self.target())
    }

    fn target(&self) -> PathBuf {
        self.beside("target")
    }

    /// The program that `cargo build` made.
    pub fn program(&self) -> PathBuf {
        self.target().join("debug").join(&self.name)
    }

    /// The bundle that its build script wrote last.
    pub fn cargo_bundle(&self) -> PathBuf {
        let builds = fs::read_dir(self.target().join("debug/build"))
            .unwrap()
            .flatten();
        let ours = builds.filter(|entry| {
            entry
                .file_name()
                .to_string_lossy()
                .starts_with(&format!("{}-", self.name))
        });
        let last = ours
            .filter(|entry| entry.path().join("output").exists())
            .max_by_key(|entry| {
                entry
                    .path()
                    .join("invoked.timestamp")
                    .metadata()
                    .unwrap()
                    .modified()
                    .unwrap()
            });
        let sets = fs::read_dir(last.unwrap().path().join("out/cukiln"))
            .unwrap()
            .flatten();
        sets.map(|set| set.path().join("bundle"))
            .find(|bundle| bundle.exists())
            .unwrap()
    }

    /// Asserts that the cubin at `cubin` has the instructions that direct nvcc gives for `arguments`.
    #[track_caller]
    pub fn assert_as_nvcc(
        &self,
        cubin: impl AsRef<Path>,
        arguments: &str,
        variables: &[(&str, &str)],
    ) {
        let direct = self.beside("direct.cubin");
        arguments
            .split_whitespace()
            .fold(self.command(nvcc()).envs(variables), Run::arg)
            .arg("-cubin")
            .arg("-o")
            .arg(&direct)
            .ok();
        assert!(
            machine_code(&self.read(cubin)) == machine_code(&self.read(direct)),
            "not the code of `nvcc {arguments}`"
        );
    }

    /// Calls `int function(void)` of the shared library `library` in the bundle at `bundle`.
    pub fn call(&self, bundle: impl AsRef<Path>, library: &str, function: &str) -> i32 {
        let bundle = cukiln::Bundle::from_dir(self.dir.join(bundle)).unwrap();
        // SAFETY: the tests' own libraries have harmless constructors, and such functions.
        unsafe {
            bundle
                .library(library)
                .unwrap()
                .get::<extern "C" fn() -> i32>(function)
                .unwrap()()
        }
    }

    /// A toolkit of links to the real one, with its own copy of each program in `changed`, and returns its nvcc.
    pub fn toolkit_copy(&self, name: &str, changed: &[&str]) -> PathBuf {
        let (real, copy) = (nvcc().ancestors().nth(2).unwrap(), self.beside(name));
        // nvcc finds its programs by paths from its own folder. In conda's layout those lead through
        // `targets/<platform>/../..`, which would end in the real toolkit if either folder were a link.
        let mut folders = vec![PathBuf::new(), "bin".into()];
        if real.join("targets").is_dir() {
            folders.push("targets".into());
            let platforms = self.list(real.join("targets"));
            folders.extend(platforms.iter().map(|name| Path::new("targets").join(name)));
        }
        for folder in &folders {
            fs::create_dir_all(copy.join(folder)).unwrap();
            for name in self.list(real.join(folder)) {
                let entry = folder.join(&name);
                let (from, to) = (real.join(&entry), copy.join(&entry));
                if folder == Path::new("bin") && (name == "nvcc" || changed.contains(&&*name)) {
                    // In a process of its own: a file that this one has open for writing can't be run.
                    self.command("cp").arg(from).arg(to).ok();
                } else if !folders.contains(&entry) {
                    std::os::unix::fs::symlink(from, to).unwrap();
                }
            }
        }
        for name in changed {
            self.command("sh")
                .arg("-c")
                .arg("echo >> \"$0\"")
                .arg(copy.join("bin").join(name))
                .ok();
        }
        copy.join("bin/nvcc")
    }
}
