//! Words on a command line: splitting them, and which ones a shell leaves alone.
//!
//! nvcc starts its tools through a shell, and quotes carelessly. cukiln usually starts those tools
//! itself, but any call may have to fall back on plain nvcc, so text is checked for that case.

/// Splits at white space outside quotes, as nvcc does for its variables and options files.
pub(crate) fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' if matches!(chars.peek(), Some('"' | '\'' | ' ')) => {
                word.get_or_insert_default().extend(chars.next());
            }
            _ if Some(c) == quote => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if c.is_whitespace() && quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

/// Whether `text` is unchanged inside the double quotes that nvcc puts around a path.
pub(crate) fn survives_quotes(text: &str) -> bool {
    let special: &[char] = if cfg!(windows) {
        &['"', '%']
    } else {
        &['"', '$', '`', '\\']
    };
    !text.chars().any(|c| c.is_control() || special.contains(&c))
}

/// Whether `text` can also be the value of an nvcc option, where commas and quotes have meanings.
pub(crate) fn survives_option(text: &str) -> bool {
    survives_quotes(text) && !text.contains([',', '\''])
}

/// The first character of `flag` that a shell would act on if nvcc pasted it in without quotes.
/// Spaces pass, since they are how one flag carries several arguments for another tool.
pub(crate) fn first_shell_character(flag: &str) -> Option<char> {
    // `\,` is nvcc's own spelling of a comma inside a list.
    let flag = flag.replace("\\,", ",");
    let mut previous = ' ';
    flag.chars().find(|&c| {
        let starts_word = matches!(std::mem::replace(&mut previous, c), ' ' | ',' | '=');
        let harmless = match c {
            ' ' | '-' | '_' | '=' | '+' | ',' | '.' | ':' | '/' | '@' => true,
            '~' | '#' => !starts_word,
            '\\' => cfg!(windows),
            '%' => !cfg!(windows),
            _ => c.is_alphanumeric(),
        };
        !harmless
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_split_outside_quotes() {
        let cases: [(&str, &[&str]); 4] = [
            ("  -a\t-b\r\n", &["-a", "-b"]),
            (r#"-I"a b" '-DX="y"'"#, &["-Ia b", r#"-DX="y""#]),
            (r#"a\ b \"c"#, &["a b", "\"c"]),
            (r"C:\cuda\bin", &[r"C:\cuda\bin"]),
        ];
        for (text, words) in cases {
            assert_eq!(split(text), words, "{text}");
        }
    }

    #[test]
    fn only_what_a_shell_acts_on_is_found() {
        let cases = [
            (r"-Xcompiler=-Wl\,-z\,now -O1", None),
            ("-ffile-prefix-map=/app-1.0~rc1=.", None),
            ("-Xcompiler=~/x", Some('~')),
            ("-O1;touch", Some(';')),
            ("$(touch x)", Some('$')),
            ("a\nb", Some('\n')),
        ];
        for (flag, found) in cases {
            assert_eq!(first_shell_character(flag), found, "{flag}");
        }
    }
}
