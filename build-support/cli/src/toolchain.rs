//! `toolchain`.

use crate::{Result, args::ToolchainCommand};
use cukiln_build::tool::{self, Description};
use serde_json::{Value, json};
use std::process::ExitCode;

fn to_json(toolkit: &Description) -> Value {
    json!({
        "nvcc": toolkit.nvcc.to_string_lossy(), "version": toolkit.release, "found_by": toolkit.via,
        "host_compiler": toolkit.host, "fingerprint": toolkit.fingerprint, "problem": toolkit.problem,
    })
}

pub fn run(command: ToolchainCommand, json: bool) -> Result {
    if let ToolchainCommand::Install = command {
        eprintln!(
            "Installing nvcc {} (271 MB) unless it is there.\n{}",
            tool::PINNED,
            tool::LICENCE
        );
        let nvcc = tool::install()?;
        match json {
            true => say!(
                "{:#}",
                json!({ "nvcc": nvcc.to_string_lossy(), "version": tool::PINNED })
            ),
            false => say!("nvcc {} is at {}", tool::PINNED, nvcc.display()),
        }
        return Ok(ExitCode::SUCCESS);
    }
    let toolkits = tool::toolkits();
    if json {
        let entries = toolkits.iter().map(|found| {
            found
                .as_ref()
                .map_or_else(|error| json!({ "problem": error.to_string() }), to_json)
        });
        say!("{:#}", json!({ "toolkits": entries.collect::<Vec<_>>() }));
    } else if toolkits.is_empty() {
        say!("no toolkit was found; `cargo cukiln toolchain install` gets one");
    } else {
        for (index, toolkit) in toolkits.iter().enumerate() {
            let mark = if index == 0 { '*' } else { ' ' };
            match toolkit {
                Ok(toolkit) => {
                    say!(
                        "{mark} nvcc {}  {}  (from {})",
                        toolkit.release,
                        toolkit.nvcc.display(),
                        toolkit.via
                    )
                }
                Err(error) => say!("{mark} {error}"),
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
