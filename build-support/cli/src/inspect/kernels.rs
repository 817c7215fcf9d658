//! What each kernel uses, as a table across archs.

use super::load::Loaded;
use super::occupancy;
use crate::Result;
use crate::args::InspectOptions;
use cukiln::Arch;
use cukiln_stamp::text::join;
use cukiln_stamp::{Target, image};
use serde::Serialize;
use std::collections::BTreeMap;

const DEFAULT_BLOCK: usize = 256;

/// One kernel for one arch. Only a cubin knows what it uses.
#[derive(Clone, Serialize)]
pub struct Kernel {
    /// Its module or library.
    pub entry: String,
    /// Its symbol.
    pub name: String,
    pub demangled: String,
    #[serde(serialize_with = "as_text")]
    pub arch: Arch,
    pub parameter_sizes: Vec<usize>,
    pub registers: Option<usize>,
    /// Instructions that save or restore a register.
    pub spills: Option<usize>,
    pub stack: Option<u64>,
    pub shared_memory: Option<u64>,
    /// The percentage of a multiprocessor's threads that can be in use, with blocks of `block` threads.
    pub occupancy: Option<usize>,
    pub block: usize,
}

fn as_text<S: serde::Serializer>(
    arch: &Arch,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(arch)
}

/// A symbol as C++ spells it.
pub fn demangle(symbol: &str) -> String {
    let parsed = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok())
        .flatten();
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    parsed
        .and_then(|parsed| parsed.demangle(&options).ok())
        .unwrap_or_else(|| symbol.into())
}

pub fn of(loaded: &Loaded, options: &InspectOptions) -> Result<Vec<Kernel>> {
    let mut kernels = Vec::new();
    // A module's fatbin repeats its other images.
    if loaded
        .stamp
        .as_ref()
        .is_some_and(|stamp| matches!(stamp.target, Target::Fatbin(_)))
    {
        return Ok(kernels);
    }
    for inner in image::images_in(&loaded.bytes)
        .iter()
        .filter(|inner| options.arch.is_none_or(|arch| arch == inner.arch))
    {
        let Some(bytes) = &inner.bytes else {
            tell!(
                "note: the {} code in `{}` is compressed in a way that can't be read",
                inner.arch,
                loaded.file
            );
            continue;
        };
        for kernel in image::kernels(bytes)? {
            let block = options
                .block
                .map(usize::from)
                .or(kernel.max_threads)
                .unwrap_or(DEFAULT_BLOCK);
            kernels.push(Kernel {
                entry: loaded.entry.clone(),
                name: kernel.name.into(),
                demangled: demangle(kernel.name),
                arch: inner.arch,
                parameter_sizes: kernel.params.iter().map(|param| param.size).collect(),
                registers: kernel.registers,
                spills: kernel.spills,
                stack: kernel.stack,
                shared_memory: kernel.shared,
                occupancy: occupancy::percentage(inner.arch.capability(), &kernel, block),
                block,
            });
        }
    }
    Ok(kernels)
}

impl Kernel {
    /// Each column's heading and cell.
    pub fn cells(&self) -> [(&'static str, String); 5] {
        let cell = |value: Option<String>| value.unwrap_or_else(|| "-".into());
        [
            (
                "registers",
                cell(self.registers.map(|count| count.to_string())),
            ),
            ("spills", cell(self.spills.map(|count| count.to_string()))),
            ("stack", cell(self.stack.map(|bytes| format!("{bytes} B")))),
            (
                "shared memory",
                cell(self.shared_memory.map(|bytes| format!("{bytes} B"))),
            ),
            (
                "occupancy",
                cell(
                    self.occupancy
                        .map(|percent| format!("{percent}% at {}", self.block)),
                ),
            ),
        ]
    }
}

pub fn print_table<'a>(kernels: impl Iterator<Item = &'a Kernel>) {
    let mut by_name = BTreeMap::<_, BTreeMap<_, _>>::new();
    for kernel in kernels {
        by_name
            .entry((&kernel.entry, &kernel.demangled))
            .or_default()
            .insert(kernel.arch, kernel);
    }
    let line = |first: &str, cells: [String; 5]| {
        say!(
            "  {first:<12}{}",
            join(cells.iter().map(|cell| format!("{cell:>15}")), "")
        )
    };
    for ((entry, name), archs) in by_name {
        let Some(first) = archs.values().next() else {
            continue;
        };
        say!(
            "\n{entry}: {name}, with parameters of [{}] bytes",
            join(&first.parameter_sizes, ",")
        );
        line("arch", first.cells().map(|(heading, _)| heading.into()));
        for (arch, kernel) in &archs {
            line(&arch.to_string(), kernel.cells().map(|(_, cell)| cell));
        }
    }
}
