//! End-to-end tests with the real nvcc. Compiler runs are counted by watching processes, and the judge of right code is
//! a direct nvcc run.

mod as_nvcc;
mod authoring;
mod bindings;
mod buckets;
mod cache;
mod commands;
mod conditions;
mod config;
mod differential;
mod doctor;
mod every_toolkit;
mod examples;
mod flags;
mod formats;
mod freshness;
mod guide;
mod headers;
mod heavy;
mod hidden_inputs;
mod install;
mod judges;
mod keys;
mod launching;
mod layers;
mod layouts;
mod libraries;
mod linking;
mod loading;
mod losses;
mod network;
mod no_toolkit;
mod only;
mod parsing;
mod per_arch;
mod pins;
mod pipeline;
mod porting;
mod properties;
mod released;
mod shared_libraries;
mod shipping;
mod signatures;
mod soundness;
mod staleness;
mod stand_in;
mod switches;
mod team;
mod text;
mod toolchains;
mod tuning;
mod versions;
mod ways_in;
mod workspace;
mod wrapper;

use cukiln_tests::Project;

const ONE_MODULE: &str = "name = 'set'\narchs = ['sm_80']\n[[module]]\nsources = ['cuda/*.cu']\n";
const LIBRARY: &str = "[[library]]\nname = 'host'\nkind = 'shared'\nsources = ['host/*.cu']\n";

/// A kernel that stores `value`.
fn kernel(value: &str) -> String {
    format!("extern \"C\" __global__ void k(int* out) {{ *out = {value}; }}\n")
}

/// A library source whose `value()` returns `value`.
fn host(value: &str) -> String {
    format!("extern \"C\" int value() {{ return {value}; }}\n")
}

/// Module `a`, which stores 1.
fn simple() -> Project {
    Project::new(&[("kernels.toml", ONE_MODULE), ("cuda/a.cu", &kernel("1"))])
}

/// `simple`, and the library `host`, whose `value()` is 1.
fn with_library() -> Project {
    let project = simple();
    project.write("kernels.toml", [ONE_MODULE, LIBRARY].concat());
    project.write("host/l.cu", host("1"));
    project
}

/// Waits until `ready`.
#[track_caller]
fn until(ready: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !ready() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
