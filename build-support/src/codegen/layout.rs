//! Lays generated Rust out for people, who reach it through go-to-definition and docs.rs.

const WIDTH: usize = 100;
const INDENT: &str = "    ";

/// Each bracket and comma of a line of code, outside its strings: its offset, and its character.
fn punctuation(line: &str) -> Vec<(usize, char)> {
    let mut found = Vec::new();
    let (mut is_in_string, mut is_escaped) = (false, false);
    let mut previous = ' ';
    for (at, c) in line.char_indices().filter(|_| !line.starts_with("//")) {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if is_in_string => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            '>' if matches!(previous, '-' | '=') => {}
            '(' | ')' | '[' | ']' | '{' | '}' | '<' | '>' | ',' if !is_in_string => {
                found.push((at, c))
            }
            _ => {}
        }
        previous = c;
    }
    found
}

/// The longest of the line's outermost lists, as the offsets of its brackets and of the commas between them.
fn longest_list(line: &str) -> Option<Vec<usize>> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut lists = Vec::new();
    for (at, c) in punctuation(line) {
        match c {
            '(' | '[' | '{' | '<' => open.push(vec![at]),
            ',' => open.last_mut().into_iter().for_each(|list| list.push(at)),
            _ => {
                let list = open.pop().filter(|list| {
                    c != '>' && (list.len() > 1 || c == ')' && line.contains("fn "))
                });
                lists.extend(list.map(|list| [list, vec![at]].concat()));
            }
        }
    }
    lists
        .into_iter()
        .filter(|list| list[1] > list[0] + 1)
        .max_by_key(|list| list[list.len() - 1] - list[0])
}

/// Adds `line` at `depth`. If it is too long, its longest list gets a line for each item.
fn add(out: &mut String, line: &str, depth: usize) {
    let is_long = INDENT.len() * depth + line.len() > WIDTH;
    let Some(list) = is_long.then(|| longest_list(line)).flatten() else {
        *out += &format!(
            "{}{line}\n",
            INDENT.repeat(if line.is_empty() { 0 } else { depth })
        );
        return;
    };
    *out += &format!("{}{}\n", INDENT.repeat(depth), &line[..=list[0]]);
    for bounds in list.windows(2) {
        let item = line[bounds[0] + 1..bounds[1]].trim();
        if !item.is_empty() {
            add(out, &format!("{item},"), depth + 1);
        }
    }
    *out += &format!(
        "{}{}\n",
        INDENT.repeat(depth),
        &line[list[list.len() - 1]..]
    );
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
        let starts_item = ["///", "#[", "pub ", "impl", "const _"]
            .iter()
            .any(|start| line.starts_with(start));
        if has_ended && (starts_item || previous == "}" && !is_closing)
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
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        previous = line;
    }
    out
}

/// Users' text as the inside of a doc comment's code span.
pub(super) fn as_code(text: &str) -> String {
    let escaped = |c: char| match c {
        '`' => "'".into(),
        ' '..='~' => c.to_string(),
        _ => c.escape_default().to_string(),
    };
    text.chars().map(escaped).collect()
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
