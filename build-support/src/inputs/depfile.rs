//! Reads the list of files that a compiler writes for make, as in `unit.o: a.cu my\ header.h`.

/// The files after the first rule's colon, with `/` as their separator.
pub(crate) fn parse(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let rule = text.lines().next().unwrap_or_default();
    // The colon of a Windows drive has no space after it.
    let (_target, list) = rule.split_once(": ").unwrap_or_default();
    let mut files = vec![String::new()];
    let mut chars = list.chars().peekable();
    while let Some(c) = chars.next() {
        let literal = match (c, chars.peek()) {
            ('\\', Some(' ' | '#')) | ('$', Some('$')) => chars.next(),
            ('\\', _) => Some('/'),
            (' ' | '\t', _) => None,
            _ => Some(c),
        };
        match (literal, files.last_mut()) {
            (Some(c), Some(file)) => file.push(c),
            _ => files.push(String::new()),
        }
    }
    files.retain(|file| !file.is_empty());
    files
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn gccs_and_nvccs_lists_are_read() {
        let gcc = "unit.o: host/a.c /usr/include/stdc-predef.h \\\n my\\ \\#1$$.h\n\nother.h:\n";
        assert_eq!(
            parse(gcc),
            ["host/a.c", "/usr/include/stdc-predef.h", "my #1$.h"]
        );
        let windows = "C:/work/unit.obj : host/a.cu \\\r\n    C:/Program\\ Files/CUDA/cuda.h \\\r\n    c:\\app\\config.h\r\n";
        assert_eq!(
            parse(windows),
            [
                "host/a.cu",
                "C:/Program Files/CUDA/cuda.h",
                "c:/app/config.h"
            ]
        );
        assert_eq!(parse(""), [""; 0]);
    }
}
