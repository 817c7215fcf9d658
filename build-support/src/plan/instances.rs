//! The instances of template kernels that `instantiate` asks for.

use crate::config::Spanned;
use crate::{Error, Result};

const MAX_INSTANCES: usize = 4096;

/// Each instance once. `fill<{float, int}, 8>` stands for `fill<float, 8>` and `fill<int, 8>`.
pub(super) fn expand(all: &[Spanned]) -> Result<Vec<String>> {
    let mut instances = Vec::new();
    for Spanned { text, place } in all {
        let wrong = |cause: String| {
            Error::config(
                place,
                cause,
                "write one like \"attend<{float, __half}, 64>\"",
            )
        };
        // It becomes C++, so it must be a name and nothing more.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || " _:<>,-*(){}".contains(c);
        if !text.chars().all(is_allowed) || !text.trim_end().ends_with('>') {
            return Err(wrong(format!(
                "`{text}` is not a template's name with its arguments"
            )));
        }
        let mut partial = vec![String::new()];
        for (index, part) in text.trim().split(['{', '}']).enumerate() {
            let choices = if index % 2 == 0 {
                vec![part]
            } else {
                choices(part)
            };
            if instances.len() + partial.len() * choices.len() > MAX_INSTANCES {
                return Err(wrong(format!("there are over {MAX_INSTANCES} instances")));
            }
            partial = partial
                .iter()
                .flat_map(|start| choices.iter().map(move |choice| format!("{start}{choice}")))
                .collect();
        }
        let braces: String = text.matches(['{', '}']).collect();
        if !braces.replace("{}", "").is_empty() {
            return Err(wrong(format!("the braces in `{text}` are not in pairs")));
        }
        instances.extend(partial);
    }
    instances.sort();
    instances.dedup();
    Ok(instances)
}

/// The parts of `list` between the commas that are outside `<` and `>`.
fn choices(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let splits = |c: char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == ',' && depth == 0
    };
    list.split(splits).map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_multiply_and_anything_but_a_name_is_refused() {
        let expand = |text: &str| expand(&[Spanned::new(text, "here")]).map(|all| all.join(" "));
        assert_eq!(
            expand("f<{a, P<b, c>}, {1,2}>").unwrap(),
            "f<P<b, c>, 1> f<P<b, c>, 2> f<a, 1> f<a, 2>"
        );
        for text in [
            "f",
            "f<1>; int x<1>",
            "f<{1>",
            "f<{{1}}>",
            "f<\n#include <x>",
            &format!("f<{}>", "{1,2},".repeat(20)),
        ] {
            assert!(expand(text).is_err(), "{text}");
        }
    }
}
