//! The files that inline assembly reads, which no preprocessor lists.

/// The names after each `.incbin` and `.include` in `tokens`.
pub(crate) fn embedded_names(tokens: &[u8]) -> Vec<String> {
    // A macro builds the directive from several literals, which the compiler joins.
    let text = String::from_utf8_lossy(tokens)
        .replace("\" \"", "")
        .replace("\"\"", "");
    let after_directives = [".incbin", ".include"]
        .into_iter()
        .flat_map(|directive| text.split(directive).skip(1));
    let name = |rest: &str| {
        let (before, quoted) = rest.split_once('"')?;
        let is_operand = before
            .replace("\\t", "")
            .trim_matches([' ', '\\'])
            .is_empty();
        is_operand.then(|| {
            quoted
                .split('"')
                .next()
                .unwrap_or_default()
                .trim_end_matches('\\')
                .to_owned()
        })
    };
    after_directives
        .filter_map(name)
        .filter(|name| !name.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_found_however_it_is_quoted() {
        let tokens = br#"asm("t: .incbin \"a/b c.bin\";");asm(".incbin"" \"""dir/""d""\"\n");asm(R"(.include "e.s")");x.included("f")"#;
        assert_eq!(super::embedded_names(tokens), ["a/b c.bin", "dir/d", "e.s"]);
    }
}
