//! `demo` and `gpu-check`.

use crate::Result;
use crate::shell::{self, cargo, run, target};

pub fn demo() -> Result {
    let toolchain = shell::toolchain()?;
    println!(
        "== The toolchain\nnvcc {} with {}",
        toolchain.release, toolchain.host
    );
    run(&mut cargo("build --quiet --package cargo-cukiln"))?;
    let (cli, out) = (target().join("debug/cargo-cukiln"), target().join("demo"));
    let _ = std::fs::remove_dir_all(&out);
    for (title, folder) in [
        ("A build of kernels/", "first"),
        ("The same build again, into an empty folder", "second"),
    ] {
        println!("\n== {title}");
        let start = std::time::Instant::now();
        run(std::process::Command::new(&cli)
            .args(["build", "--out"])
            .arg(out.join(folder))
            .current_dir(shell::root().join("kernels")))?;
        println!("in {:.2?}", start.elapsed());
    }
    println!("\n== A stamp");
    run(std::process::Command::new(&cli)
        .arg("inspect")
        .arg(out.join("second/hopper.sm_90a.cubin")))?;
    println!();
    run(&mut cargo(
        "run --quiet --package cukiln-kernels --example demo",
    ))
}

pub fn gpu_check() -> Result {
    shell::toolchain()?;
    run(&mut cargo(
        "build --release --package cukiln-kernels --bin gpu-check",
    ))?;
    let program = target().join("release/gpu-check");
    println!(
        "`{}` needs only a driver, so it can be copied to a machine with a GPU.",
        program.display()
    );
    run(&mut std::process::Command::new(program))
}
