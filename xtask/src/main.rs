//! `cargo xtask`.

mod bench;
mod bump;
mod debian;
mod demo;
mod distributed;
mod matrix;
mod publish;
mod shell;
mod suite;
mod test;
mod toolkits;
mod wine;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "cargo xtask TASK

  demo                     build the example kernels, load them, and show a refusal
  test [ARGUMENTS]         run every test, then a short set on other toolkits; arguments go to `cargo test` alone
  matrix [ROWS] [-- ARGS]  run the end-to-end tests on each toolkit, or on rows such as 12.4 and clang; ARGS go to
                           the tests; --fetch only installs the toolkits and tries their plain nvcc
  wine [--short | ARGS]    build for Windows, and run that platform's tests under Wine; ARGS go to the tests
  gpu-check                build and run the program that checks every kernel on a GPU
  bench [CASES] [--runs N] measure beside sccache, cudaforge and bare nvcc; --resume takes the results that a run has
                           kept, and --fetch only gets the kernels and sccache
  distributed              compile through a real sccache scheduler and build server, and compare the code
  publish [--check]        build a packaged kernel crate against the packaged crates, and then upload those
  toolchain                install nvcc if there is none
  bump-cache-version [major|minor|patch] [--package NAME]";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::demo(),
        ["gpu-check"] => demo::gpu_check(),
        ["distributed"] => distributed::run_task(),
        ["publish", "--check"] => publish::check(),
        ["publish"] => publish::check_and_upload(),
        ["toolchain"] => shell::toolchain().map(drop),
        ["test", ref rest @ ..] => test::run(rest),
        ["matrix", ref rest @ ..] => matrix::run(rest),
        ["wine", ref rest @ ..] => wine::run(rest),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["bump-cache-version", ref rest @ ..] => bump::run(rest),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(format!("no such task\n\n{USAGE}").into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
