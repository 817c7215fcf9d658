//! The builder's layers use only those before them.

use cukiln_tests::{checkout, tree};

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
