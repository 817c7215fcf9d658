//! `cargo cukiln`: parses a command, calls the libraries, and prints.

#[macro_use]
mod output;

mod args;
mod cache;
mod compile;
mod doctor;
mod exec;
mod explain;
mod init;
mod inspect;
mod package;
mod project;
mod timings;
mod toolchain;
mod verify;
mod workspace;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use cukiln_build::tool::{self, Part};
use output::say_json;
use project::{Project, Serves};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Serialize)]
struct Failure {
    ok: bool,
    error: String,
}

#[derive(Serialize)]
struct Bumped {
    old: String,
    new: String,
}

fn bump_version(config: &Path, part: Part, json: bool) -> Result {
    let (old, new) = tool::bump_version(config, part)?;
    if json {
        say_json(&Bumped {
            old: old.to_string(),
            new: new.to_string(),
        });
    } else {
        say!("{}: {old} -> {new}", config.display());
    }
    Ok(ExitCode::SUCCESS)
}

fn bump_versions(project: &Project, part: Part, json: bool) -> Result {
    let members = project.members(Serves::WithFile)?;
    if members.is_empty() {
        return bump_version(&project.file(), part, json);
    }
    if members.len() > 1 && project.package.is_empty() && !project.workspace {
        return Err("this workspace has several kernel sets\n  help: choose one with -p, or all with --workspace".into());
    }
    for member in &members {
        bump_version(&Project::of(member).file(), part, json)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn run(Cli { command, json }: Cli) -> Result {
    match command {
        Command::Build {
            options,
            out,
            timings,
        } => options.for_each(Serves::WithFile, |options, name| {
            compile::build(
                options,
                &out.join(name.unwrap_or_default())
                    .components()
                    .collect::<PathBuf>(),
                timings,
                json,
            )
        }),
        Command::Package { options, shipping } => options
            .for_each(Serves::WithBuilder, |options, _| {
                package::run(options, shipping.clone(), json)
            }),
        Command::Vendor { options } => options.for_each(Serves::WithFile, |options, name| {
            compile::vendor(options, name.is_some(), json)
        }),
        Command::CompileCommands { options } => options.for_each(Serves::WithFile, |options, _| {
            compile::compile_commands(options, json)
        }),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-cukiln", &mut script);
            say!("{}", String::from_utf8_lossy(&script).trim_end());
            Ok(ExitCode::SUCCESS)
        }
        Command::Interface { options } => options.for_each(Serves::WithFile, |options, _| {
            compile::interface(options, json)
        }),
        Command::Explain { project } => explain::explain(&project, json),
        Command::Exec { command } => exec::run(&command, json),
        Command::Status => explain::status(json),
        Command::Verify {
            dir,
            device,
            driver,
        } => verify::run(&dir, device, driver, json),
        Command::Inspect(options) => inspect::run(&options, json),
        Command::Doctor => Ok(doctor::run(json)),
        Command::Init { dir, git, path } => init::run(&dir, git, path),
        Command::Cache(command) => cache::run(command, json),
        Command::Toolchain(command) => toolchain::run(command, json),
        Command::BumpVersion { part, project } => bump_versions(&project, part, json),
    }
}

/// The command line. Exits after `--help`, or if it is wrong.
fn parse_arguments() -> Cli {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // Cargo passes the subcommand's own name first.
    if arguments.get(1).is_some_and(|first| first == "cukiln") {
        arguments.remove(1);
    }
    Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        // clap quotes a wrong argument as it is, and a shell's glob can put any file's name there.
        let has_controls = arguments
            .iter()
            .any(|argument| argument.to_string_lossy().contains(char::is_control));
        if error.use_stderr() && has_controls {
            tell!("{}", error.to_string().trim_end());
            std::process::exit(error.exit_code());
        }
        error.exit()
    })
}

fn main() -> ExitCode {
    let cli = parse_arguments();
    let json = cli.json;
    let result = run(cli).and_then(|code| output::check_written().map(|()| code));
    result.unwrap_or_else(|error| {
        if json {
            say_json(&Failure {
                ok: false,
                error: error.to_string(),
            });
        }
        tell!("error: {error}");
        ExitCode::FAILURE
    })
}
