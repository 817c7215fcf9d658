//! The builder's layers use only those before them, and the engine has no import circle.

use cukiln_tests::{checkout, tree};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// In order. The two ways in share the last place, and don't use each other.
const LAYERS: [&[&str]; 13] = [
    &["base"],
    &["store"],
    &["config"],
    &["fetch"],
    &["inputs"],
    &["nvcc"],
    &["interface"],
    &["plan"],
    &["exec"],
    &["bundle"],
    &["codegen"],
    &["session"],
    &["cargo", "tool"],
];

fn rank(layer: &str) -> Option<usize> {
    LAYERS.iter().position(|names| names.contains(&layer))
}

/// The first word of each path from the top of the crate, in a file that is `depth` modules down.
fn used_names(source: &str, depth: usize) -> Vec<&str> {
    let through_parents = "super::".repeat(depth);
    // A test module is one level further down than its file.
    let outside_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = source
        .split("crate::")
        .skip(1)
        .chain(outside_tests.split(&through_parents).skip(1));
    let mut names = Vec::new();
    for path in paths {
        let list = path
            .strip_prefix('{')
            .map(|list| list.split(';').next().unwrap());
        for item in
            list.unwrap_or(path)
                .split(',')
                .take(if list.is_some() { usize::MAX } else { 1 })
        {
            names.extend(
                item.trim_start()
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .next(),
            );
        }
    }
    names
}

#[test]
fn no_layer_uses_a_later_one() {
    let mut imports = 0;
    for (path, bytes) in tree(&checkout().join("build-support/src")) {
        let source = String::from_utf8(bytes).unwrap();
        let own = path.iter().next().unwrap().to_str().unwrap();
        if own == "lib.rs" {
            continue;
        }
        let own_rank = rank(own).unwrap_or_else(|| panic!("{} is in no layer", path.display()));
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        for used in used_names(&source, depth)
            .into_iter()
            .filter(|used| *used != own)
        {
            imports += usize::from(rank(used).is_some());
            assert!(
                rank(used).is_none_or(|rank| rank < own_rank),
                "{} uses `{used}`",
                path.display()
            );
        }
        assert!(
            own == "cargo" || !source.contains("\"cargo:"),
            "{} speaks to Cargo",
            path.display()
        );
        let is_pure = !["fs::", "process::", "std::env", ".exists()", ".is_dir()"]
            .iter()
            .any(|sign| source.contains(sign));
        assert!(
            own != "plan" || is_pure,
            "{} looks at the world by itself",
            path.display()
        );
    }
    assert!(imports > 100, "only {imports} imports were seen");
}

/// The files of `exec` that the one at `path` uses, by its `use` lines.
fn used_files(path: &Path, source: &str, files: &BTreeMap<PathBuf, Vec<u8>>) -> Vec<PathBuf> {
    let outside_tests = source.split("#[cfg(test)]").next().unwrap();
    let mut used = Vec::new();
    for line in outside_tests.split("\nuse ").skip(1) {
        let line: String = line.split(';').next().unwrap().split_whitespace().collect();
        let (folder, rest) = match (
            line.strip_prefix("super::"),
            line.strip_prefix("crate::exec::"),
        ) {
            (Some(rest), _) => (path.parent().unwrap(), rest),
            (_, Some(rest)) => (Path::new(""), rest),
            _ => continue,
        };
        let (start, list) = rest.split_once('{').unwrap_or((rest, ""));
        for item in list
            .trim_end_matches(['}', ','])
            .split(',')
            .map(|item| format!("{start}{item}"))
        {
            let mut module = folder.to_owned();
            let file = item.split("::").find_map(|name| {
                module.push(name);
                files
                    .contains_key(&module.with_extension("rs"))
                    .then(|| module.with_extension("rs"))
            });
            // What comes through a `mod.rs` would hide where it is defined.
            assert!(file.is_some(), "{} uses `{item}`", path.display());
            used.extend(file);
        }
    }
    used
}

#[test]
fn the_files_of_exec_have_no_import_circle() {
    let mut files = tree(&checkout().join("build-support/src/exec"));
    files.retain(|path, _| !path.ends_with("mod.rs") && !path.ends_with("tests.rs"));
    let uses = |(path, bytes): (&PathBuf, &Vec<u8>)| {
        (
            path.clone(),
            used_files(path, str::from_utf8(bytes).unwrap(), &files),
        )
    };
    let mut left: BTreeMap<_, _> = files.iter().map(uses).collect();
    assert!(left.values().flatten().count() > 100);
    // Files that use none of the others are taken away. What can't be is in a circle, or uses one.
    while let Some((path, _)) = left
        .iter()
        .find(|(_, used)| used.iter().all(|file| !left.contains_key(file)))
    {
        left.remove(&path.clone());
    }
    assert!(left.is_empty(), "{:?}", left.keys());
}
