//! Lays generated Rust out for people, who reach it through go-to-definition and docs.rs.

const WIDTH: usize = 100;
const INDENT: &str = "    ";

/// A bracket or a comma: its offset in the line, and its character.
type Mark = (usize, u8);

/// Each bracket and comma of a line of code, outside its strings.
///
/// A large set has a megabyte of code, and a build script is not optimised. So this is a plain loop over bytes.
fn punctuation(line: &str) -> Vec<Mark> {
    let mut found = Vec::new();
    if line.starts_with("//") {
        return found;
    }
    let bytes = line.as_bytes();
    let mut is_in_string = false;
    let mut at = 0;
    while at < bytes.len() {
        match bytes[at] {
            b'\\' if is_in_string => at += 1,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'>' if at > 0 && matches!(bytes[at - 1], b'-' | b'=') => {}
            c @ (b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b',') => {
                found.push((at, c))
            }
            _ => {}
        }
        at += 1;
    }
    found
}

/// The longest of the line's outermost lists, as the offsets of its brackets and of the commas between them.
fn longest_list(line: &str) -> Option<Vec<usize>> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut lists = Vec::new();
    for (at, c) in punctuation(line) {
        if matches!(c, b'(' | b'[' | b'{' | b'<') {
            open.push(vec![at]);
        } else if c == b',' {
            if let Some(list) = open.last_mut() {
                list.push(at);
            }
        } else if let Some(mut list) = open.pop()
            && c != b'>'
            && (list.len() > 1 || c == b')' && line.contains("fn "))
        {
            list.push(at);
            lists.push(list);
        }
    }
    lists
        .into_iter()
        .filter(|list| list[1] > list[0] + 1)
        .max_by_key(|list| list[list.len() - 1] - list[0])
}

/// Adds `line` at `depth`, as it is.
fn add_whole(out: &mut String, line: &str, depth: usize) {
    for _ in 0..depth {
        out.push_str(INDENT);
    }
    out.push_str(line);
    out.push('\n');
}

/// Adds `line` at `depth`. If it is too long, its longest list gets a line for each item.
fn add(out: &mut String, line: &str, depth: usize) {
    let is_long = INDENT.len() * depth + line.len() > WIDTH;
    let Some(list) = is_long.then(|| longest_list(line)).flatten() else {
        return add_whole(out, line, depth);
    };
    add_whole(out, &line[..=list[0]], depth);
    for bounds in list.windows(2) {
        let item = line[bounds[0] + 1..bounds[1]].trim();
        if !item.is_empty() {
            add(out, &format!("{item},"), depth + 1);
        }
    }
    add_whole(out, &line[list[list.len() - 1]..], depth);
}

/// `source` indented by its brackets, without long lines, and with an empty line between items.
pub(super) fn format(source: &str) -> String {
    let mut out = String::new();
    let mut depth = 0usize;
    let mut previous = "{";
    for line in source
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
    {
        let is_closing = line.starts_with(['}', ']', ')']);
        let has_ended = previous.ends_with(['}', ';']) && !previous.starts_with("//");
        let starts_item = || {
            ["///", "#[", "pub ", "impl", "const _"]
                .iter()
                .any(|start| line.starts_with(start))
        };
        if has_ended && (starts_item() || previous == "}" && !is_closing)
            || previous.starts_with("// Generated")
        {
            out.push('\n');
        }
        add(
            &mut out,
            line,
            depth.saturating_sub(usize::from(is_closing)),
        );
        for (_, c) in punctuation(line) {
            match c {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        previous = line;
    }
    out
}

/// Users' text as the inside of a doc comment's code span.
pub(super) fn as_code(text: &str) -> String {
    let mut code = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '`' => code.push('\''),
            ' '..='~' => code.push(c),
            _ => code.extend(c.escape_default()),
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use super::format;

    #[test]
    fn lines_are_indented_and_long_lists_are_broken() {
        let long = "x".repeat(60);
        let source = format!(
            "impl A {{\nfn f(a: B<C, D>, {long}: u8, b: E) -> F<G> {{\ng(\"{{,\");\n}}\n/// }}\nfn h() {{}}\n}}"
        );
        let expected = format!("impl A {{\n    fn f(a: B<C, D>, {long}: u8, b: E) -> F<G> {{\n");
        assert!(
            format(&source).starts_with(
                &expected
                    .replace("f(", "f(\n        ")
                    .replace(">, ", ">,\n        ")
                    .replace("u8, b: E", "u8,\n        b: E,\n    ")
            ),
            "{}",
            format(&source)
        );
        assert!(
            format(&source).ends_with("        g(\"{,\");\n    }\n\n    /// }\n    fn h() {}\n}\n")
        );
    }
}
