//! `cargo cukiln`: parses a command, calls the libraries, and prints.

/// As `println!`, but a reader that has gone away, as `head` does, is no panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($argument)*);
    }};
}

mod args;

mod cache;
mod compile;
mod doctor;
mod init;
mod inspect;
mod toolchain;
mod verify;

use args::{Cli, Command};
use clap::Parser;
use std::process::ExitCode;

type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error>>;

fn run(Cli { command, json }: Cli) -> Result {
    match command {
        Command::Build { options, out } => compile::build(&options, &out, json),
        Command::Package { options, out } => compile::package(&options, out.as_deref(), json),
        Command::Interface { options } => compile::interface(&options, json),
        Command::Explain { project } => compile::explain(&project.dir()?, json),
        Command::Verify {
            dir,
            device,
            driver,
        } => verify::run(&dir, device, driver, json),
        Command::Inspect { path } => inspect::run(&path, json),
        Command::Doctor => Ok(doctor::run(json)),
        Command::Init { dir, git, path } => init::run(&dir, git, path),
        Command::Cache(command) => cache::run(command, json),
        Command::Toolchain(command) => toolchain::run(command, json),
        Command::BumpVersion { part, project } => {
            let (old, new) = cukiln_build::tool::bump_version(&project.file(), part)?;
            match json {
                true => say!(
                    "{:#}",
                    serde_json::json!({ "old": old.to_string(), "new": new.to_string() })
                ),
                false => say!("{}: {old} -> {new}", project.file().display()),
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn main() -> ExitCode {
    // Cargo passes the subcommand's own name first.
    let arguments = std::env::args_os()
        .enumerate()
        .filter(|(index, argument)| *index != 1 || argument != "cukiln");
    let cli = Cli::parse_from(arguments.map(|(_, argument)| argument));
    let json = cli.json;
    run(cli).unwrap_or_else(|error| {
        if json {
            say!(
                "{:#}",
                serde_json::json!({ "ok": false, "error": error.to_string() })
            );
        }
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
