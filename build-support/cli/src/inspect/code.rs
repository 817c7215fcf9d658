//! `inspect --ptx` and `--sass`: the code of one kernel.

use super::kernels::demangle;
use super::load::Loaded;
use crate::args::InspectOptions;
use crate::{Result, say_json};
use cukiln::Arch;
use cukiln_stamp::image;
use cukiln_stamp::text::{list, nearest};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

#[derive(Serialize)]
struct Listing {
    entry: String,
    kernel: String,
    arch: String,
    code: String,
}

#[derive(Serialize)]
struct Listings {
    listings: Vec<Listing>,
}

/// The one of `symbols` that `wanted` means: itself, its name in C++, or a part of that which no other has.
fn choose<'a>(wanted: &str, symbols: &'a BTreeSet<String>) -> Result<&'a str> {
    let plain = |text: &str| text.replace(' ', "");
    let names: Vec<_> = symbols
        .iter()
        .map(|symbol| (symbol.as_str(), demangle(symbol)))
        .collect();
    let is_exact = |(symbol, name): &&(&str, String)| {
        *symbol == wanted || plain(name).starts_with(&format!("{}(", plain(wanted)))
    };
    let mut found: Vec<_> = names.iter().filter(is_exact).collect();
    if found.is_empty() {
        found = names
            .iter()
            .filter(|(_, name)| plain(name).contains(&plain(wanted)))
            .collect();
    }
    match found[..] {
        [(symbol, _)] => Ok(symbol),
        [] => {
            let bare_names = names
                .iter()
                .filter_map(|(_, name)| name.split(['<', '(']).next());
            let closest = nearest(wanted, bare_names).unwrap_or_default();
            Err(format!("there is no kernel `{wanted}`\n  help: did you mean `{closest}`?").into())
        }
        _ => Err(format!(
            "`{wanted}` could be several kernels\n  help: name one of {}",
            list(found.iter().map(|(_, name)| format!("`{name}`")))
        )
        .into()),
    }
}

/// A kernel's text, from its `.entry` line to its closing brace.
fn ptx_of(ptx: &[u8], symbol: &str) -> String {
    let text = String::from_utf8_lossy(ptx);
    let is_start = |line: &&str| {
        line.split_once(".entry ").is_some_and(|(_, rest)| {
            rest.split(['(', ' ']).next() == Some(symbol) && !line.ends_with(';')
        })
    };
    let mut code = String::new();
    for line in text.lines().skip_while(|line| !is_start(line)) {
        code += &format!("{line}\n");
        if line == "}" {
            break;
        }
    }
    code
}

fn nvdisasm() -> PathBuf {
    let beside_nvcc = cukiln_build::tool::describe()
        .ok()
        .map(|toolkit| toolkit.nvcc.with_file_name("nvdisasm"));
    beside_nvcc
        .filter(|path| {
            path.with_extension(std::env::consts::EXE_EXTENSION)
                .exists()
        })
        .unwrap_or("nvdisasm".into())
}

/// A kernel's instructions, without nvdisasm's directives.
fn sass_of(cubin: &[u8], symbol: &str) -> Result<String> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(cubin)?;
    let help =
        "run `cargo cukiln toolchain install --with nvdisasm`, or put it beside nvcc or on PATH";
    let output = Command::new(nvdisasm())
        .arg("--print-code")
        .arg(file.path())
        .output();
    let output =
        output.map_err(|error| format!("cannot run NVIDIA's nvdisasm: {error}\n  help: {help}"))?;
    if !output.status.success() {
        return Err(format!(
            "nvdisasm failed: {}\n  help: it must be as new as the toolkit",
            String::from_utf8_lossy(&output.stderr).trim()
        )
        .into());
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let section = text
        .lines()
        .skip_while(|line| *line != format!("{symbol}:"))
        .take_while(|line| !line.starts_with("//---"));
    let is_code = |line: &&str| {
        line.trim_start().starts_with("/*") || line.ends_with(':') && !line.starts_with(".text")
    };
    Ok(section
        .filter(is_code)
        .map(|line| format!("{line}\n"))
        .collect())
}

pub fn show(files: &[Loaded], options: &InspectOptions, json: bool) -> Result {
    let wants_ptx = options.ptx.is_some();
    let wanted = options
        .ptx
        .as_ref()
        .or(options.sass.as_ref())
        .map_or("", String::as_str);
    let is_wanted = |arch: Arch| {
        arch.is_ptx() == wants_ptx
            && options
                .arch
                .is_none_or(|asked| asked.to_ptx() == arch.to_ptx())
    };
    let mut images = Vec::new();
    for file in files {
        for inner in image::images_in(&file.bytes)
            .into_iter()
            .filter(|inner| is_wanted(inner.arch))
        {
            let Some(bytes) = inner.bytes else { continue };
            let symbols: Vec<_> = image::kernels(&bytes)?
                .iter()
                .map(|kernel| kernel.name.to_owned())
                .collect();
            images.push((&file.entry, inner.arch, bytes, symbols));
        }
    }
    if images.is_empty() {
        let (kind, help) = if wants_ptx {
            ("PTX", "build it with `ptx = \"each\"`")
        } else {
            ("cubin", "build it with an sm_ arch")
        };
        return Err(format!(
            "`{}` has no {kind} that suits\n  help: check --arch, or {help}",
            options.path.display()
        )
        .into());
    }
    let symbols = images
        .iter()
        .flat_map(|(.., symbols)| symbols.clone())
        .collect();
    let symbol = choose(wanted, &symbols)?;
    let mut listings = BTreeMap::new();
    for (entry, arch, bytes, _) in images
        .iter()
        .filter(|(.., symbols)| symbols.iter().any(|known| known == symbol))
    {
        let code = if wants_ptx {
            ptx_of(bytes, symbol)
        } else {
            sass_of(bytes, symbol)?
        };
        listings.insert(
            (entry, arch),
            Listing {
                entry: entry.to_string(),
                kernel: demangle(symbol),
                arch: arch.to_string(),
                code,
            },
        );
    }
    if json {
        say_json(&Listings {
            listings: listings.into_values().collect(),
        });
    } else {
        for Listing {
            entry,
            kernel,
            arch,
            code,
        } in listings.values()
        {
            say!("// {entry}: {kernel}, for {arch}\n{code}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
