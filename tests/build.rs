//! Sets a cfg for each optional tool that is here, so that the tests that lack theirs show as ignored. `TOOL_<name>`
//! holds its path.
//!
//! Nothing here depends on the toolkit, so the same compiled tests run on each.

use std::env;
use std::path::{Path, PathBuf};

fn main() {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs: Vec<_> = env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .filter(|dir| dir.is_absolute() && dir.is_dir())
        .collect();
    let find = |name: &str| {
        let mut places = dirs.iter().map(|dir| dir.join(name));
        places.find(|path| path.is_file())
    };
    let conda = env::var_os("CUKILN_TEST_CONDA")
        .map(PathBuf::from)
        .filter(|dir| dir.join("bin/cuobjdump").is_file());
    let condas_sccache = conda
        .as_ref()
        .map(|dir| dir.join("bin/sccache"))
        .filter(|path| path.is_file());
    let cross = find("aarch64-linux-gnu-g++").filter(|_| env::consts::ARCH == "x86_64");
    let tools = [
        ("ccache", find("ccache")),
        ("clang", find("clang++")),
        ("cmake", find("cmake").filter(|_| find("ninja").is_some())),
        ("conda", conda),
        ("cross", cross),
        ("gdb", find("gdb")),
        ("nginx", find("nginx")),
        ("tinyproxy", find("tinyproxy")),
        ("sccache", find("sccache").or(condas_sccache)),
    ];
    for (name, path) in &tools {
        set_cfg(name, path.is_some());
        let path = path.as_deref().unwrap_or(Path::new(""));
        println!("cargo::rustc-env=TOOL_{name}={}", path.display());
    }
    let usual = ["/usr/local/cuda/bin/nvcc", "/opt/cuda/bin/nvcc"];
    set_cfg(
        "system_nvcc",
        find("nvcc").is_some() || usual.iter().any(|nvcc| Path::new(nvcc).exists()),
    );

    // A missing tool is noticed once it has been installed.
    if tools.iter().any(|(_, path)| path.is_none()) {
        for dir in &dirs {
            println!("cargo::rerun-if-changed={}", dir.display());
        }
    }
    println!("cargo::rerun-if-env-changed=CUKILN_TEST_CONDA");
    println!("cargo::rerun-if-env-changed=PATH");
}

fn set_cfg(name: &str, on: bool) {
    println!("cargo::rustc-check-cfg=cfg({name})");
    if on {
        println!("cargo::rustc-cfg={name}");
    }
}
