//! Sets a cfg for each optional tool that is here, so that the tests that lack theirs show as ignored.

use std::{env, path::PathBuf};

fn main() {
    let on_path = |name: &str| {
        let dirs = env::split_paths(&env::var_os("PATH")?)
            .chain(["/usr/sbin".into()])
            .collect::<Vec<_>>();
        dirs.into_iter()
            .map(|dir| dir.join(name))
            .find(|path| path.is_file())
    };
    let conda = env::var_os("CUKILN_TEST_CONDA")
        .map(PathBuf::from)
        .filter(|dir| dir.join("bin/cuobjdump").is_file());
    let tools = [
        (
            "sccache",
            on_path("sccache").or(conda
                .as_ref()
                .map(|dir| dir.join("bin/sccache"))
                .filter(|path| path.is_file())),
        ),
        ("nginx", on_path("nginx")),
        (
            "cross",
            on_path("aarch64-linux-gnu-g++").filter(|_| env::consts::ARCH == "x86_64"),
        ),
        ("conda", conda),
    ];
    for (name, path) in tools {
        println!("cargo::rustc-check-cfg=cfg({name})");
        println!(
            "cargo::rustc-env=TOOL_{name}={}",
            path.clone().unwrap_or_default().display()
        );
        match path {
            Some(_) => println!("cargo::rustc-cfg={name}"),
            // Cargo always reruns for a missing path, so a tool is noticed once it has been installed.
            None => println!("cargo::rerun-if-changed=missing-{name}"),
        }
    }
    println!("cargo::rustc-check-cfg=cfg(system_nvcc)");
    if on_path("nvcc").is_some()
        || ["/usr/local/cuda", "/opt/cuda"]
            .iter()
            .any(|dir| PathBuf::from(dir).join("bin/nvcc").exists())
    {
        println!("cargo::rustc-cfg=system_nvcc");
    }
    println!("cargo::rerun-if-env-changed=CUKILN_TEST_CONDA\ncargo::rerun-if-env-changed=PATH");
}
