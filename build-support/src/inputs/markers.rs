//! The two kinds of line with which the preprocessor tells where its output came from.

/// A line marker, `# 12 "path" 1 3`: the next line is line 12 of that file.
pub(super) struct Marker {
    pub line: u32,
    pub path: String,
    /// The digits after the path.
    flags: Vec<u8>,
}

impl Marker {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let rest = line.strip_prefix(b"# ").or(line.strip_prefix(b"#line "))?;
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
        let mut rest = rest[digits..].strip_prefix(b" \"")?;
        let mut path = Vec::new();
        while *rest.first()? != b'"' {
            let (byte, length) = unescape(rest)?;
            path.push(byte);
            rest = &rest[length..];
        }
        Some(Self {
            line: number,
            path: String::from_utf8_lossy(&path).into_owned(),
            flags: rest.iter().copied().filter(u8::is_ascii_digit).collect(),
        })
    }

    /// The same marker for another path.
    pub fn with_path(&self, path: &str) -> Vec<u8> {
        let escaped = path
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        let mut line = format!("# {} \"{escaped}\"", self.line).into_bytes();
        for &flag in &self.flags {
            line.extend([b' ', flag]);
        }
        line
    }

    /// Whether the file has just been opened.
    pub fn enters(&self) -> bool {
        self.flags.first() == Some(&b'1')
    }

    /// Whether the file goes on after one that it included.
    pub fn returns(&self) -> bool {
        self.flags.first() == Some(&b'2')
    }

    pub fn is_system(&self) -> bool {
        self.flags.contains(&b'3')
    }
}

/// The first byte of a C string's contents, and how many bytes spell it.
fn unescape(text: &[u8]) -> Option<(u8, usize)> {
    match *text {
        [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
            Some(((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4))
        }
        [b'\\', b'n', ..] => Some((b'\n', 2)),
        [b'\\', byte, ..] => Some((byte, 2)),
        [byte, ..] => Some((byte, 1)),
        [] => None,
    }
}

/// An `#include` line, which `-dI` keeps in the output with its macros expanded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Directive {
    pub name: String,
    /// Whether the name is in quotes, so that the search starts beside the including file.
    pub quoted: bool,
    /// Whether it is an `#include_next`.
    pub next: bool,
}

impl Directive {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line);
        let (keyword, rest) = line.split_once(' ')?;
        if !matches!(keyword, "#include" | "#include_next" | "#import") {
            return None;
        }
        let quoted = rest.starts_with('"');
        let (name, _) = rest.get(1..)?.split_once(if quoted { '"' } else { '>' })?;
        Some(Self {
            name: name.into(),
            quoted,
            next: keyword == "#include_next",
        })
    }
}
