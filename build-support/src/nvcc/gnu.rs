//! What gcc and clang say of themselves for `-v`.

use super::find::{is_wrapper, which};
use std::path::{Path, PathBuf};

/// `gcc 12.2.0`, from what gcc or clang prints for `-v`.
pub(super) fn version(said: &str) -> Option<String> {
    ["gcc", "clang"].into_iter().find_map(|family| {
        let (_, rest) = said.split_once(&format!("{family} version "))?;
        let number: String = rest
            .chars()
            .take_while(|c| c.is_ascii_digit() || *c == '.')
            .take(24)
            .collect();
        Some(format!("{family} {number}"))
    })
}

/// The programs that a wrapper such as ccache may hand its work to, by the paths that it uses, so
/// that a link on the way is seen to change. `said` is what it printed for `-v`.
pub(super) fn behind_wrapper(compiler: &Path, said: &str, dirs: &[PathBuf]) -> Vec<PathBuf> {
    let mut chain: Vec<PathBuf> = Vec::new();
    if !is_wrapper(compiler) {
        return chain;
    }
    // A wrapper with a compiler's name runs the next program of that name.
    let name = compiler.file_name().unwrap_or_default().to_string_lossy();
    let mut seen = vec![compiler.canonicalize().ok()];
    for namesake in dirs
        .iter()
        .filter_map(|dir| which(&name, std::slice::from_ref(dir)))
    {
        let real = namesake.canonicalize().ok();
        if !seen.contains(&real) && chain.last().is_none_or(|last| is_wrapper(last)) {
            seen.push(real);
            chain.push(namesake);
        }
    }
    // gcc tells the name that it was started by.
    let started_as = said
        .lines()
        .find_map(|line| line.strip_prefix("COLLECT_GCC="));
    chain.extend(started_as.and_then(|name| which(name, dirs)));
    chain
}
