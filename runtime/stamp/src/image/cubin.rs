//! A cubin's kernels: its entry symbols, and what NVIDIA's `.nv.info` sections say of each.

use super::{Kernel, Param};
use crate::ParseError;
use crate::elf::{self, Section, Symbol, malformed, number};
use std::collections::{HashMap, HashSet};

const PARAM: u8 = 0x17;
const LARGE_PARAM: u8 = 0x45;
const REGISTERS: u8 = 0x2f;
const MAX_THREADS: u8 = 0x05;
const STACK: u8 = 0x12;
const ANNOTATIONS: u8 = 0x55;

/// One record of an `.nv.info` section.
struct Attribute<'a> {
    kind: u8,
    payload: &'a [u8],
}

struct Cubin<'a> {
    sections: HashMap<&'a str, &'a Section<'a>>,
    /// How many more bytes of attributes may be read. Sections can overlap, so a small file could otherwise claim any
    /// number of them.
    room: usize,
}

impl<'a> Cubin<'a> {
    /// The attributes in a section. Each is a format byte, a kind and a 16-bit value, which in format 4 counts the
    /// payload's bytes.
    fn attributes(&mut self, section: &str) -> Result<Vec<Attribute<'a>>, ParseError> {
        let mut data = self
            .sections
            .get(section)
            .map_or(&[][..], |section| section.data);
        self.room = self.room.checked_sub(data.len()).ok_or_else(malformed)?;
        let mut found = Vec::new();
        while let [format, kind, low, high, rest @ ..] = data {
            let length = match format {
                4 => usize::from(u16::from_le_bytes([*low, *high])),
                _ => 0,
            };
            let payload;
            (payload, data) = rest.split_at_checked(length).ok_or_else(malformed)?;
            found.push(Attribute {
                kind: *kind,
                payload,
            });
        }
        Ok(found)
    }

    /// One attribute of each function, by the attribute's kind and the index of the function's symbol.
    fn function_attributes(&mut self) -> Result<HashMap<(u8, usize), usize>, ParseError> {
        let mut values = HashMap::new();
        for Attribute { kind, payload } in self.attributes(".nv.info")? {
            if matches!(kind, REGISTERS | STACK) {
                values.insert((kind, number(payload, 0, 4)?), number(payload, 4, 4)?);
            }
        }
        Ok(values)
    }

    /// What a kernel's own section says of it.
    fn kernel<'k>(&mut self, name: &'k str) -> Result<Kernel<'k>, ParseError> {
        const SPILL_OR_REFILL: [u8; 4] = [1, 0, 0, 0];
        let mut by_position = Vec::new();
        let (mut spills, mut max_threads) = (0, None);
        for Attribute { kind, payload } in self.attributes(&format!(".nv.info.{name}"))? {
            match kind {
                PARAM => by_position.push((number(payload, 4, 2)?, number(payload, 8, 4)? >> 18)),
                LARGE_PARAM => by_position.push((number(payload, 4, 2)?, number(payload, 8, 2)?)),
                ANNOTATIONS => {
                    spills += payload
                        .chunks_exact(8)
                        .filter(|note| note.starts_with(&SPILL_OR_REFILL))
                        .count()
                }
                MAX_THREADS => {
                    let size = |at| number(payload, at, 4);
                    max_threads = Some(size(0)?.saturating_mul(size(4)?).saturating_mul(size(8)?));
                }
                _ => {}
            }
        }
        by_position.sort_by_key(|(position, _)| *position);
        let params = by_position
            .into_iter()
            .map(|(_, size)| Param {
                size,
                align: None,
                scalar: "",
            })
            .collect();
        Ok(Kernel {
            name,
            params,
            registers: None,
            shared: None,
            stack: None,
            spills: Some(spills),
            max_threads,
        })
    }

    fn shared_section_size(&self, kernel: &str) -> u64 {
        let section = self.sections.get(format!(".nv.shared.{kernel}").as_str());
        section.map_or(0, |section| section.size)
    }
}

fn is_kernel(symbol: &Symbol<'_>) -> bool {
    const STT_FUNC: u8 = 2;
    const STO_CUDA_ENTRY: u8 = 0x10;
    symbol.defined && symbol.info & 0xf == STT_FUNC && symbol.other & STO_CUDA_ENTRY != 0
}

/// The 80 of a cubin for sm_80.
pub(super) fn sm_number(file: &[u8]) -> Result<usize, ParseError> {
    // ELF ABI 8 moved it up a byte.
    number(file, if number(file, 8, 1)? < 8 { 0x30 } else { 0x31 }, 1)
}

/// Whether its toolkit marks spills. ELF ABI 7 has the toolkit's version in place of ELF's own.
fn marks_spills(file: &[u8]) -> Result<bool, ParseError> {
    Ok(number(file, 8, 1)? >= 8 || number(file, 0x14, 4)? >= 128)
}

pub(super) fn kernels(file: &[u8]) -> Result<Vec<Kernel<'_>>, ParseError> {
    let sections = elf::sections(file)?;
    if !elf::is_cubin(file) {
        return Err(ParseError::new("not a cubin"));
    }
    let mut cubin = Cubin {
        sections: sections
            .iter()
            .map(|section| (section.name, section))
            .collect(),
        room: file.len(),
    };
    // From sm_90 on, a KiB of each kernel's shared section is not the kernel's own.
    let reserved = if sm_number(file)? >= 90 { 1024 } else { 0 };
    let attributes = cubin.function_attributes()?;
    let mut kernels = Vec::new();
    let mut seen = HashSet::new();
    for (index, symbol) in elf::symbols(&sections, elf::SYMTAB)?.iter().enumerate() {
        if is_kernel(symbol) && seen.insert(symbol.name) {
            let mut kernel = cubin.kernel(symbol.name)?;
            kernel.registers = attributes.get(&(REGISTERS, index)).copied();
            kernel.shared = Some(
                cubin
                    .shared_section_size(symbol.name)
                    .saturating_sub(reserved),
            );
            // All ones means that recursion leaves it open.
            kernel.stack = attributes
                .get(&(STACK, index))
                .map(|&bytes| bytes as u64)
                .filter(|&bytes| bytes != u64::from(u32::MAX));
            if kernel.stack != Some(0) && !marks_spills(file)? {
                kernel.spills = None;
            }
            kernels.push(kernel);
        }
    }
    Ok(kernels)
}
