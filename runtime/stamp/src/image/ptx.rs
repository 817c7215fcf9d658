//! The kernels that PTX declares, and the arch and driver that it asks for.

use super::{Kernel, Param};
use crate::{Arch, CudaVersion, ParseError};

/// The words and brackets of PTX, without comments and strings.
struct Tokens<'a>(&'a str);

#[inline(always)]
fn ends_word(byte: u8) -> bool {
    matches!(
        byte,
        0..=b' ' | b'(' | b')' | b',' | b';' | b'[' | b']' | b'{' | b'}' | b'/' | b'"'
    )
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            self.0 = self.0.trim_ascii_start();
            let (opener, closer) = match self.0.as_bytes() {
                [] => return None,
                [b'/', b'/', ..] => (2, "\n"),
                [b'/', b'*', ..] => (2, "*/"),
                [b'"', ..] => (1, "\""),
                bytes => {
                    // A plain loop, because build scripts run this without optimisation.
                    let mut length = 0;
                    while length < bytes.len() && !ends_word(bytes[length]) {
                        length += 1;
                    }
                    let token;
                    (token, self.0) = self.0.split_at(length.max(1));
                    return Some(token);
                }
            };
            self.0 = self.0[opener..]
                .split_once(closer)
                .map_or("", |(_, rest)| rest);
        }
    }
}

impl Tokens<'_> {
    /// Skips whole lines that can neither start a kernel nor open a comment, which is nearly all of a large file.
    fn skip_instructions(&mut self) {
        let bytes = self.0.as_bytes();
        let mut line = 0;
        let mut at = 0;
        while at + 2 < bytes.len() {
            match bytes[at] {
                b'\n' => line = at + 1,
                b'.' if bytes[at + 1] == b'e' && bytes[at + 2] == b'n' => break,
                b'/' if bytes[at + 1] == b'*' => break,
                _ => {}
            }
            at += 1;
        }
        self.0 = &self.0[line..];
    }
}

/// The parameter that words such as `.param .align 4 .b8 name [ 12 ]` declare.
fn param<'a>(words: &[&'a str]) -> Option<Param<'a>> {
    let after = |mark: &str| {
        words
            .iter()
            .position(|word| *word == mark)
            .and_then(|at| words.get(at + 1))
    };
    let (scalar, bits) = words.iter().find_map(|word| {
        let scalar = word.strip_prefix('.')?.split('.').next()?;
        Some((
            scalar,
            scalar
                .strip_prefix(['b', 'u', 's', 'f'])?
                .parse::<usize>()
                .ok()?,
        ))
    })?;
    let size = bits / 8;
    // After `.ptr`, `.align` describes the memory pointed to.
    if words.iter().any(|word| word.contains(".ptr")) {
        return Some(Param {
            size,
            align: Some(size),
            scalar: "ptr",
        });
    }
    let align = Some(after(".align").map_or(Some(size), |align| align.parse().ok())?);
    match after("[") {
        Some(count) => Some(Param {
            size: size.checked_mul(count.parse().ok()?)?,
            align,
            scalar: "",
        }),
        None => Some(Param {
            size,
            align,
            scalar,
        }),
    }
}

/// The product of `.maxntid x, y, z`, if that comes between a kernel's parameters and its body.
fn max_threads(tokens: Tokens<'_>) -> Option<usize> {
    let mut header = tokens.take_while(|word| !["{", ";"].contains(word));
    header.find(|word| *word == ".maxntid")?;
    let sizes = header.filter(|word| *word != ",");
    sizes
        .map_while(|word| word.parse().ok())
        .reduce(usize::saturating_mul)
}

pub(super) fn kernels(text: &str) -> Result<Vec<Kernel<'_>>, ParseError> {
    let mut tokens = Tokens(text);
    let mut kernels = Vec::new();
    let mut previous = "";
    while let Some(token) = tokens.next() {
        if token == ".entry" && previous != ".extern" {
            let name = tokens.next().unwrap_or_default();
            let mut params = Vec::new();
            if tokens.next() == Some("(") {
                let words: Vec<_> = tokens.by_ref().take_while(|word| *word != ")").collect();
                for words in words
                    .split(|word| *word == ",")
                    .filter(|words| !words.is_empty())
                {
                    let unknown = || {
                        ParseError::new(format!("cannot read a parameter of `{name}` in the PTX"))
                    };
                    params.push(param(words).ok_or_else(unknown)?);
                }
            }
            kernels.push(Kernel {
                name,
                params,
                registers: None,
                shared: None,
                stack: None,
                spills: None,
                max_threads: max_threads(Tokens(tokens.0)),
            });
        }
        previous = token;
        if token == ";" && tokens.0.starts_with('\n') {
            tokens.skip_instructions();
        }
    }
    Ok(kernels)
}

fn directive<'a>(ptx: &'a [u8], name: &str) -> Option<&'a str> {
    let head = ptx[..ptx.len().min(1 << 16)].utf8_chunks().next()?.valid();
    Tokens(head).skip_while(|token| *token != name).nth(1)
}

/// The architecture in the `.target` line of PTX.
pub fn ptx_target(ptx: &[u8]) -> Option<Arch> {
    directive(ptx, ".target")?.parse().ok().map(Arch::to_ptx)
}

/// The oldest driver that compiles PTX, from its `.version` line. `None` for a version that is not known.
pub fn ptx_driver(ptx: &[u8]) -> Option<CudaVersion> {
    let CudaVersion { major, minor } = directive(ptx, ".version")?.parse().ok()?;
    match (major, minor) {
        (..=6, _) => Some(CudaVersion::new(10, 2)),
        (7, _) | (8, ..=5) | (9, _) => Some(CudaVersion::new(major + 4, minor)),
        (8, 6..=8) => Some(CudaVersion::new(12, minor + 1)),
        _ => None,
    }
}
