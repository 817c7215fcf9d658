//! The kernels of a cubin or of PTX, as the image itself lists them.

use crate::elf::{self, malformed, number};
use crate::{Arch, CudaVersion, ParseError};
use std::collections::{HashMap, HashSet};

/// One kernel parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param<'a> {
    /// Its size in bytes.
    pub size: usize,
    /// Its alignment, which only PTX states.
    pub align: Option<usize>,
    /// Its PTX type, such as `f32`, or `ptr` where it is marked as a pointer. Empty for aggregates and in cubins.
    pub scalar: &'a str,
}

/// One kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Its parameters, in order.
    pub params: Vec<Param<'a>>,
    /// Registers per thread, which only a cubin knows.
    pub registers: Option<usize>,
    /// Bytes of static shared memory, which only a cubin knows.
    pub shared: Option<u64>,
}

/// The kernels of a cubin or of PTX, sorted by name.
pub fn kernels(image: &[u8]) -> Result<Vec<Kernel<'_>>, ParseError> {
    let mut kernels = match image.starts_with(b"\x7fELF") {
        true => cubin_kernels(image)?,
        false => ptx_kernels(
            str::from_utf8(image).map_err(|_| ParseError::new("neither a cubin nor PTX"))?,
        )?,
    };
    kernels.sort_by_key(|kernel| kernel.name);
    kernels.dedup_by_key(|kernel| kernel.name);
    Ok(kernels)
}

/// The attributes of an `.nv.info` section that have a payload. A record is a format byte, an attribute byte and a
/// 16-bit value, which in format 4 counts the payload's bytes.
fn attributes(mut data: &[u8]) -> Result<Vec<(u8, &[u8])>, ParseError> {
    let mut found = Vec::new();
    while let [format, attribute, low, high, rest @ ..] = data {
        let length = if *format == 4 {
            usize::from(u16::from_le_bytes([*low, *high]))
        } else {
            0
        };
        let payload;
        (payload, data) = rest.split_at_checked(length).ok_or_else(malformed)?;
        found.push((*attribute, payload));
    }
    Ok(found)
}

fn cubin_kernels(file: &[u8]) -> Result<Vec<Kernel<'_>>, ParseError> {
    const PARAM: u8 = 0x17;
    const LARGE_PARAM: u8 = 0x45;
    const REGISTERS: u8 = 0x2f;
    let sections = elf::sections(file)?;
    if !elf::is_cubin(file) {
        return Err(ParseError::new("not a cubin"));
    }
    // ELF ABI 8 moved the SM number up a byte. From sm_90 on, a kernel's shared section includes a reserved KiB.
    let sm = number(file, if file[8] < 8 { 0x30 } else { 0x31 }, 1)?;
    let reserved = if sm >= 90 { 1024 } else { 0 };
    let by_name: HashMap<_, _> = sections
        .iter()
        .map(|section| (section.name, section))
        .collect();
    let info = |name: &str| attributes(by_name.get(name).map_or(&[], |section| section.data));
    let mut registers = HashMap::new();
    for (_, payload) in info(".nv.info")?
        .into_iter()
        .filter(|(attribute, _)| *attribute == REGISTERS)
    {
        registers.insert(number(payload, 0, 4)?, number(payload, 4, 4)?);
    }
    let (mut kernels, mut seen, mut room) = (Vec::new(), HashSet::new(), file.len() / 12);
    for (index, symbol) in elf::symbols(&sections, elf::SYMTAB)?
        .into_iter()
        .enumerate()
    {
        if symbol.info & 0xf != 2
            || symbol.other & 0x10 == 0
            || !symbol.defined
            || !seen.insert(symbol.name)
        {
            continue;
        }
        let mut params = Vec::new();
        for (attribute, payload) in info(&format!(".nv.info.{}", symbol.name))? {
            let size = match attribute {
                PARAM => number(payload, 8, 4)? >> 18,
                LARGE_PARAM => number(payload, 8, 2)?,
                _ => continue,
            };
            // Sections may overlap, so a small file could otherwise claim any number of parameters.
            room = room.checked_sub(1).ok_or_else(malformed)?;
            params.push((
                number(payload, 4, 2)?,
                Param {
                    size,
                    align: None,
                    scalar: "",
                },
            ));
        }
        params.sort_by_key(|(ordinal, _)| *ordinal);
        let shared = by_name.get(format!(".nv.shared.{}", symbol.name).as_str());
        kernels.push(Kernel {
            name: symbol.name,
            params: params.into_iter().map(|(_, param)| param).collect(),
            registers: registers.get(&index).copied(),
            shared: Some(shared.map_or(0, |section| section.size.saturating_sub(reserved))),
        });
    }
    Ok(kernels)
}

/// The words and brackets of PTX, without comments and strings.
struct Tokens<'a>(&'a str);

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
                    let mut length = 0;
                    while length < bytes.len()
                        && !matches!(
                            bytes[length],
                            0..=b' '
                                | b'('
                                | b')'
                                | b','
                                | b';'
                                | b'['
                                | b']'
                                | b'{'
                                | b'}'
                                | b'/'
                                | b'"'
                        )
                    {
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
        let (mut line, mut at) = (0, 0);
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

fn ptx_param<'a>(words: &[&'a str]) -> Option<Param<'a>> {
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

fn ptx_kernels(text: &str) -> Result<Vec<Kernel<'_>>, ParseError> {
    let (mut tokens, mut kernels, mut previous) = (Tokens(text), Vec::new(), "");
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
                    params.push(ptx_param(words).ok_or_else(unknown)?);
                }
            }
            kernels.push(Kernel {
                name,
                params,
                registers: None,
                shared: None,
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
