//! A folder that looks like a toolkit, but whose nvcc goes through the cache.
//!
//! Many scripts find the headers and libraries from nvcc's path, some after resolving its links. So here nvcc is a
//! script, and all else is a link into the real toolkit.

use super::exec::wrapper_program;
use crate::base::publish::publish;
use crate::base::roots;
use crate::nvcc::find::{REAL_NVCC, WRAPPER};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::children;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Makes such a folder in `dir` for the toolkit of `nvcc`, or brings it up to date. Returns its nvcc.
pub fn mirror(nvcc: &Path, dir: &Path) -> Result<PathBuf> {
    let dir = std::path::absolute(dir).map_err(Error::io("find", dir))?;
    let bin = dir.join("bin");
    let real_bin = nvcc.parent().unwrap_or(nvcc);
    if cfg!(not(unix)) {
        let help = format!("set NVCC and CMAKE_CUDA_COMPILER_LAUNCHER to {WRAPPER}");
        return Err(Error::new(
            ErrorKind::Toolchain,
            "this needs a system with links and a shell",
            help,
        ));
    }
    if !bin.join(REAL_NVCC).is_symlink() && !children(&dir).is_empty() {
        let cause = format!("`{}` holds other files", dir.display());
        return Err(Error::new(
            ErrorKind::Io,
            cause,
            "name a new or empty folder",
        ));
    }
    fs::create_dir_all(&bin).map_err(Error::io("create", &bin))?;
    relink(nvcc, &bin.join(REAL_NVCC))?;
    link_all_but("bin", real_bin.parent().unwrap_or(real_bin), &dir)?;
    link_all_but("nvcc", real_bin, &bin)?;

    let quoted =
        |path: &Path| roots::text(path).map(|text| format!("'{}'", text.replace('\'', r"'\''")));
    let text = format!(
        "#!/bin/sh\nexec {} {} \"$@\"\n",
        quoted(&wrapper_program()?)?,
        quoted(nvcc)?
    );
    let script = bin.join("nvcc");
    publish(&script, &[text.as_bytes()])
        .and_then(|()| fs::set_permissions(&script, bin.metadata()?.permissions()))
        .map_err(Error::io("write", &script))?;
    Ok(script)
}

/// Gives `to` a link for each entry of `from` but one, and removes those that it had for another toolkit.
fn link_all_but(name: &str, from: &Path, to: &Path) -> Result<()> {
    let is_mirrored = |link: &PathBuf| {
        link.read_link()
            .is_ok_and(|target| target.file_name() == link.file_name())
    };
    for old in children(to).into_iter().filter(is_mirrored) {
        fs::remove_file(&old).map_err(Error::io("remove", &old))?;
    }
    for entry in children(from).iter().filter(|entry| !entry.ends_with(name)) {
        relink(entry, &to.join(entry.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

fn relink(target: &Path, link: &Path) -> Result<()> {
    let make = || -> io::Result<()> {
        if link.is_symlink() {
            fs::remove_file(link)?;
        }
        crate::tool::links::make(target, link)
    };
    make().map_err(Error::io("create", link))
}
