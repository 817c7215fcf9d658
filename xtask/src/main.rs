//! `cargo xtask`.

mod bench;
mod bump;
mod demo;
mod shell;
mod test;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "cargo xtask TASK

  demo                     build the example kernels, load them, and show a refusal
  test [ARGUMENTS]         run all tests; the arguments go to `cargo test`
  gpu-check                build and run the program that checks every kernel on a GPU
  bench [CASES] [--runs N] measure beside sccache, cudaforge and bare nvcc
  toolchain                install nvcc if there is none
  bump-cache-version [major|minor|patch] [--package NAME]";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::demo(),
        ["gpu-check"] => demo::gpu_check(),
        ["toolchain"] => shell::toolchain().map(drop),
        ["test", ref rest @ ..] => test::run(rest),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["bump-cache-version", ref rest @ ..] => bump::run(rest),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(format!("no such task\n\n{USAGE}").into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
