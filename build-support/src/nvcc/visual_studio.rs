//! Chooses a compiler of Visual Studio's that the toolkit takes.
//!
//! Each lies in the folder of a *toolset*, such as `…/VC/Tools/MSVC/14.40.33807`, with its headers and libraries. `cc`
//! finds the newest, and nvcc refuses one that came out after it.

use cukiln_stamp::files::children;
use std::path::{Path, PathBuf};

/// The variables that lead to a toolset.
pub(super) const MSVC_VARIABLES: [&str; 3] = ["PATH", "INCLUDE", "LIB"];

/// The compiler's `_MSC_VER`: 1940 for toolset 14.40.
fn version(toolset: &Path) -> Option<u32> {
    let minor = toolset.file_name()?.to_str()?.strip_prefix("14.")?;
    Some(1900 + minor.split('.').next()?.parse::<u32>().ok()?)
}

/// The lowest `_MSC_VER` that is too new, from the text of the toolkit's `crt/host_config.h`.
fn limit(host_config: &str) -> Option<u32> {
    let check = host_config
        .lines()
        .find(|line| line.contains("_MSC_VER <") && line.contains("||"))?;
    check.split_once("_MSC_VER >=")?.1.trim().parse().ok()
}

/// The toolsets of the Visual Studio that has `own`, and of those in the usual folders.
fn installed(own: &Path) -> Vec<PathBuf> {
    let program_files = ["ProgramFiles", "ProgramFiles(x86)"].map(std::env::var_os);
    let editions = program_files
        .into_iter()
        .flatten()
        .flat_map(|dir| children(&Path::new(&dir).join("Microsoft Visual Studio")))
        .flat_map(|release| children(&release));
    let folders = editions.map(|edition| edition.join(r"VC\Tools\MSVC"));
    let folders = folders.chain(own.parent().map(PathBuf::from));
    folders.flat_map(|folder| children(&folder)).collect()
}

/// The folder of a toolset that is too new, and of the one to take in its place.
pub(super) struct Exchange {
    from: String,
    to: String,
}

impl Exchange {
    /// `None` if `nvcc` takes `cl`, or no other that it takes is installed.
    pub fn find(cl: &Path, nvcc: &Path) -> Option<Self> {
        let host_config = nvcc.parent()?.with_file_name("include/crt/host_config.h");
        let limit = limit(&std::fs::read_to_string(host_config).ok()?)?;
        // The compiler is `bin/Hostx64/x64/cl.exe` in its toolset.
        let own = cl.ancestors().nth(4)?;
        if version(own)? < limit {
            return None;
        }
        let program = cl.strip_prefix(own).ok()?;
        let mut others = installed(own);
        others.retain(|other| {
            version(other).is_some_and(|version| version < limit) && other.join(program).is_file()
        });
        let newest = others.into_iter().max_by_key(|other| version(other))?;
        Some(Self {
            from: own.to_str()?.into(),
            to: newest.to_str()?.into(),
        })
    }

    /// A path, or a variable's list of them, for the other toolset.
    pub fn apply(&self, text: &str) -> String {
        text.replace(&self.from, &self.to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toolset_is_compared_with_the_toolkits_own_limit() {
        assert_eq!(
            limit("#if _MSC_VER >= 1500\n#if _MSC_VER < 1920 || _MSC_VER >= 1950\r\n"),
            Some(1950)
        );
        assert_eq!(version(Path::new("MSVC/14.44.35207")), Some(1944));
        assert_eq!(version(Path::new("LLVM")), None);
    }
}
