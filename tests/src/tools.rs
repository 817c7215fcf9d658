//! Programs and libraries that are found or built once for all tests.

use cukiln_build::tool::Description;
use cukiln_stamp::CudaVersion;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, process::Command, sync::LazyLock};

/// The root of this repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder of the profile that the tests were built in.
fn profile_dir() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .into()
}

/// A folder that lasts between test runs.
pub(crate) fn shared_dir(name: &str) -> PathBuf {
    let dir = profile_dir().with_file_name("tmp").join(name);
    fs::create_dir_all(&dir).unwrap();
    dir
}

pub(crate) fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

static TOOLKIT: LazyLock<Description> = LazyLock::new(|| cukiln_build::tool::describe().unwrap());

/// The nvcc that a build here would use. Set `NVCC` to run the tests on another.
pub fn nvcc() -> &'static Path {
    &TOOLKIT.nvcc
}

/// The release of [`nvcc`].
pub fn toolkit_version() -> CudaVersion {
    TOOLKIT.release.parse().unwrap()
}

/// Hands `command` the host compiler that `CUKILN_TEST_HOST_COMPILER` names, if it names one.
pub(crate) fn choose_host_compiler(command: &mut Command) {
    let Some(compiler) = std::env::var_os("CUKILN_TEST_HOST_COMPILER") else {
        return;
    };
    // Older releases of nvcc don't read the variable.
    if command.get_program() == nvcc() || Path::new(command.get_program()).ends_with("cukiln-nvcc")
    {
        command.arg("-ccbin").arg(&compiler);
    }
    command.env("NVCC_CCBIN", compiler);
}

/// The test driver's version as `TEST_DRIVER` spells it: 13.0, or the toolkit's if that is newer, so that its PTX loads.
pub(crate) fn test_driver_version() -> String {
    let version = toolkit_version().max(CudaVersion::new(13, 0));
    (version.major * 1000 + version.minor * 10).to_string()
}

/// Builds a program of the workspace, and returns a copy that no later build replaces.
///
/// With `--workspace` the dependencies have the features that they had for the tests, and aren't compiled again.
fn workspace_program(name: &str, settings: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--workspace", "--bin", name]);
    // Build scripts that read the variables which describe this package would run again.
    for (variable, _) in std::env::vars() {
        if variable.starts_with("CARGO_PKG_") || variable.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(variable);
        }
    }
    succeed(cargo.args(settings).current_dir(checkout()));
    let built = profile_dir().with_file_name("debug").join(name);
    let copy = shared_dir("programs").join(name);
    // In a process of its own: a file that this one has open for writing can't be run.
    succeed(Command::new("cp").arg("-f").arg(built).arg(&copy));
    copy
}

/// `cargo-cukiln` and `cukiln-nvcc`, side by side as they are installed.
static INSTALLED: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    const OPTIMISED: [&str; 2] = ["--config", "profile.dev.package.cukiln-build.opt-level=1"];
    ["cargo-cukiln", "cukiln-nvcc"].map(|name| workspace_program(name, &OPTIMISED))
});

/// The `cargo-cukiln` program.
pub fn cli() -> &'static Path {
    &INSTALLED[0]
}

/// The `cukiln-nvcc` program.
pub fn wrapper() -> &'static Path {
    &INSTALLED[1]
}

/// The `gpu-check` program.
pub fn gpu_check() -> PathBuf {
    workspace_program("gpu-check", &[])
}

/// The `xtask` program.
pub fn xtask() -> PathBuf {
    workspace_program("xtask", &[])
}

/// Builds a file of `doubles` as a shared library.
fn double(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let dir = tempfile::tempdir_in(shared_dir("doubles")).unwrap();
    let (source, library) = (
        checkout().join("tests/doubles").join(source),
        shared_dir("doubles").join(name),
    );
    succeed(
        Command::new(nvcc())
            .args(["-c", "-std=c++17", "-Xcompiler=-fPIC", "-o", "a.o"])
            .args(flags)
            .arg(source)
            .current_dir(&dir),
    );
    succeed(
        Command::new("g++")
            .args(["-shared", "-Wl,--as-needed,-Bsymbolic", "a.o", "-o", "a.so"])
            .current_dir(&dir),
    );
    fs::rename(dir.path().join("a.so"), &library).unwrap();
    library
}

pub(crate) fn spy() -> &'static Path {
    static SPY: LazyLock<PathBuf> =
        LazyLock::new(|| double("spy.cpp", "spy.so", &["-U_FORTIFY_SOURCE"]));
    &SPY
}

/// The test driver. The `old` one lacks the functions that newer drivers added.
pub fn test_driver(old: bool) -> &'static Path {
    static NEW: LazyLock<PathBuf> = LazyLock::new(|| double("driver.cpp", "driver.so", &[]));
    static OLD: LazyLock<PathBuf> =
        LazyLock::new(|| double("driver.cpp", "old-driver.so", &["-DOLD_DRIVER"]));
    if old { &OLD } else { &NEW }
}

/// Every file below `dir`, by its relative path. Build output and git's folder are left out.
pub fn tree(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_file() {
            files.insert(name, fs::read(entry.path()).unwrap());
        } else if !["target", ".git"].contains(&name.to_str().unwrap()) {
            files.extend(
                tree(&entry.path())
                    .into_iter()
                    .map(|(path, bytes)| (name.join(path), bytes)),
            );
        }
    }
    files
}

/// The instructions of each function of a cubin.
pub fn machine_code(cubin: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let sections = cukiln_stamp::elf::sections(cubin).unwrap().into_iter();
    let code: BTreeMap<_, _> = sections
        .filter(|s| s.name.starts_with(".text."))
        .map(|s| (s.name.into(), s.data.into()))
        .collect();
    assert!(!code.is_empty());
    code
}

/// The instructions of each function of the cubins that a library holds uncompressed.
pub fn embedded_machine_code(library: &[u8]) -> BTreeMap<String, Vec<u8>> {
    use cukiln_stamp::elf::sections;
    let mut code = BTreeMap::new();
    for fatbins in sections(library)
        .unwrap()
        .iter()
        .filter(|section| section.name == ".nv_fatbin")
    {
        let starts = (0..fatbins.data.len())
            .step_by(4)
            .filter(|&at| fatbins.data[at..].starts_with(b"\x7fELF"));
        for section in starts.flat_map(|at| sections(&fatbins.data[at..]).unwrap_or_default()) {
            if section.name.starts_with(".text.") {
                code.insert(section.name.into(), section.data.into());
            }
        }
    }
    code
}
