//! Builds kernels.toml, and most of its modules once more as PTX alone, so that `gpu-check` can run both ways on any GPU.
//! checks.toml has the kernels that only `gpu-check` uses.

fn main() {
    let built = cukiln_build::Build::new().compile();
    cukiln_build::Build::new().config("ptx.toml").compile();
    cukiln_build::Build::new().config("checks.toml").compile();
    println!(
        "cargo::rustc-env=BUNDLE_DIR={}",
        built.bundle.unwrap_or_default().display()
    );
}
