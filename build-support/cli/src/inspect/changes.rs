//! `inspect OLD NEW`.

use super::kernels::{self, Kernel};
use super::load::Loaded;
use crate::args::InspectOptions;
use crate::{Result, say_json};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

#[derive(Serialize)]
struct Changes {
    /// Each starts with `-` or `+`.
    interface: Vec<String>,
    resources: Vec<String>,
}

/// A line for each kernel, function, global and type. The manifest's lines have types, where there is one.
fn interface(files: &[Loaded], kernels: &[Kernel], is_typed: bool) -> BTreeSet<String> {
    if !is_typed {
        return kernels
            .iter()
            .map(|kernel| {
                format!(
                    "{}: {}, with parameters of {:?} bytes",
                    kernel.entry, kernel.demangled, kernel.parameter_sizes
                )
            })
            .collect();
    }
    // By what each line is about. A later line is the exact form of an earlier one.
    let mut lines = BTreeMap::new();
    for file in files {
        let name = file.stamp.as_ref().map_or(&file.entry, |stamp| &stamp.name);
        for line in &file.interface {
            let (subject, text) = match line
                .trim_start_matches("exact ")
                .split(' ')
                .collect::<Vec<_>>()[..]
            {
                ["about" | "template", ..] | ["opaque", ..] if !line.starts_with("exact ") => {
                    continue;
                }
                [
                    kind @ ("kernel" | "function" | "global"),
                    symbol,
                    _,
                    _,
                    ref params @ ..,
                ] => {
                    let typed = params
                        .iter()
                        .map(|param| param.rsplit_once(':').map_or(*param, |(typed, _)| typed));
                    (
                        symbol,
                        format!(
                            "{kind} {} ({})",
                            kernels::demangle(symbol),
                            cukiln_stamp::text::list(typed)
                        ),
                    )
                }
                ref words @ [_, name, ..] => (name, words.join(" ")),
                _ => continue,
            };
            lines.insert((name, subject), format!("{name}: {text}"));
        }
    }
    lines.into_values().collect()
}

fn resources(old: &[Kernel], new: &[Kernel]) -> Vec<String> {
    let by_place = |kernels: &[Kernel]| -> BTreeMap<_, _> {
        kernels
            .iter()
            .map(|kernel| {
                (
                    format!("{}: {} on {}", kernel.entry, kernel.demangled, kernel.arch),
                    kernel.cells(),
                )
            })
            .collect()
    };
    let (old, new) = (by_place(old), by_place(new));
    let mut changes = Vec::new();
    for place in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let change = match (old.get(place), new.get(place)) {
            (Some(old), Some(new)) => {
                let differing = old.iter().zip(new).filter(|(old, new)| old != new);
                cukiln_stamp::text::list(
                    differing.map(|((what, old), (_, new))| format!("{what} {old} -> {new}")),
                )
            }
            (Some(_), None) => "gone".into(),
            (None, _) => "new".into(),
        };
        changes.extend((!change.is_empty()).then(|| format!("{place}: {change}")));
    }
    changes
}

pub fn show(old: &[Loaded], new: &[Loaded], options: &InspectOptions, json: bool) -> Result {
    let kernels_of = |files: &[Loaded]| {
        files
            .iter()
            .map(|file| kernels::of(file, options))
            .collect::<Result<Vec<_>>>()
            .map(|all| all.concat())
    };
    let (old_kernels, new_kernels) = (kernels_of(old)?, kernels_of(new)?);
    let is_typed = [old, new]
        .iter()
        .all(|files| files.iter().any(|file| !file.interface.is_empty()));
    let (before, after) = (
        interface(old, &old_kernels, is_typed),
        interface(new, &new_kernels, is_typed),
    );
    let mut interface: Vec<_> = before
        .difference(&after)
        .map(|line| format!("- {line}"))
        .collect();
    interface.extend(after.difference(&before).map(|line| format!("+ {line}")));
    let changes = Changes {
        interface,
        resources: resources(&old_kernels, &new_kernels),
    };
    if json {
        say_json(&changes);
        return Ok(ExitCode::SUCCESS);
    }
    for (heading, lines) in [
        ("interface", &changes.interface),
        ("resources", &changes.resources),
    ] {
        say!(
            "{heading}:{}",
            if lines.is_empty() { " no change" } else { "" }
        );
        for line in lines {
            say!("  {line}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
