//! Makes a folder of wheels look like the toolkit that NVIDIA's installer leaves, since other tools count on that.

use super::links;
use super::system::compile_c_library;
use crate::{Error, Result};
use cukiln_stamp::files::children;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// The driver's code for "this is only a stub".
const STUB_LIBRARY: u32 = 34;

/// Adds the links that are missing in the toolkit at `root`. The wheels can hold none.
pub(super) fn add_links(root: &Path) -> Result<()> {
    let link = |name: &str, target: &str| {
        let path = root.join(name);
        let folder = path.parent().unwrap_or(root);
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        fs::create_dir_all(folder)
            .and_then(|()| links::make(Path::new(target), &path))
            .map_err(Error::io("create", &path))
    };
    link("lib64", "lib")?;
    // The `cc` crate looks for the CUDA runtime here.
    let platform = if cfg!(target_arch = "aarch64") {
        "sbsa-linux"
    } else {
        "x86_64-linux"
    };
    link(&format!("targets/{platform}/include"), "../../include")?;
    link(&format!("targets/{platform}/lib"), "../../lib")?;
    for library in children(&root.join("lib")) {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        // `-lcublas` needs libcublas.so, beside libcublas.so.13.
        if let Some((stem, _)) = name.split_once(".so.") {
            link(&format!("lib/{stem}.so"), &name)?;
        }
    }
    // nvlink loads it from here for `-dlto`.
    link("nvvm/lib64/libnvvm.so", "../../lib/libnvvm.so")
}

/// Moves the files below `from` to the same places below `to`. A file that is there already stays.
pub(super) fn merge(from: &Path, to: &Path) -> Result<()> {
    let is_folder = from.symlink_metadata().is_ok_and(|entry| entry.is_dir());
    if to.symlink_metadata().is_err() {
        crate::base::publish::rename(from, to).map_err(Error::io("create", to))?;
    } else if is_folder && to.is_dir() {
        for entry in children(from) {
            merge(&entry, &to.join(entry.file_name().unwrap_or_default()))?;
        }
    }
    Ok(())
}

/// No wheel has the stub driver. This makes one for the toolkit at `root`, with each function that its cuda.h names.
pub(super) fn add_stub_driver(root: &Path, scratch: &Path) -> Result<()> {
    let header = root.join("include/cuda.h");
    let text = fs::read_to_string(&header).map_err(Error::io("read", &header))?;
    let is_function = |word: &&str| {
        word.strip_prefix("cu")
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = words
        .filter(is_function)
        .chain(["cuProfilerStart", "cuProfilerStop"]);
    // Macros add these endings for a default stream per thread.
    let spellings: BTreeSet<_> = names
        .flat_map(|name| ["", "_ptds", "_ptsz"].map(|ending| [name, ending].concat()))
        .collect();
    let source: String = spellings
        .iter()
        .map(|name| format!("int {name}(void) {{ return {STUB_LIBRARY}; }}\n"))
        .collect();
    let library = compile_c_library(&source, &["-Wl,-soname,libcuda.so.1"], scratch)?;
    let stub = root.join("lib/stubs/libcuda.so");
    crate::base::publish::update(&stub, &library)
}
