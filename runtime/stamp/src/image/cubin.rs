//! A cubin's kernels: its entry symbols, and what NVIDIA's `.nv.info` sections say of each.

use super::{Kernel, Param};
use crate::ParseError;
use crate::elf::{self, Section, Symbol, malformed, number};
use std::collections::{HashMap, HashSet};

const PARAM: u8 = 0x17;
const LARGE_PARAM: u8 = 0x45;
const REGISTERS: u8 = 0x2f;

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

    /// Each function's registers per thread, by the index of its symbol.
    fn registers(&mut self) -> Result<HashMap<usize, usize>, ParseError> {
        let mut registers = HashMap::new();
        for Attribute { kind, payload } in self.attributes(".nv.info")? {
            if kind == REGISTERS {
                registers.insert(number(payload, 0, 4)?, number(payload, 4, 4)?);
            }
        }
        Ok(registers)
    }

    fn params(&mut self, kernel: &str) -> Result<Vec<Param<'static>>, ParseError> {
        let mut by_position = Vec::new();
        for Attribute { kind, payload } in self.attributes(&format!(".nv.info.{kernel}"))? {
            let size = match kind {
                PARAM => number(payload, 8, 4)? >> 18,
                LARGE_PARAM => number(payload, 8, 2)?,
                _ => continue,
            };
            let position = number(payload, 4, 2)?;
            by_position.push((position, size));
        }
        by_position.sort_by_key(|(position, _)| *position);
        let param = |(_, size)| Param {
            size,
            align: None,
            scalar: "",
        };
        Ok(by_position.into_iter().map(param).collect())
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

/// The bytes of each kernel's shared section that are not the kernel's own: a KiB from sm_90 on.
fn reserved_shared_memory(file: &[u8]) -> Result<u64, ParseError> {
    // ELF ABI 8 moved the SM number up a byte.
    let abi = number(file, 8, 1)?;
    let sm = number(file, if abi < 8 { 0x30 } else { 0x31 }, 1)?;
    Ok(if sm >= 90 { 1024 } else { 0 })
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
    let reserved = reserved_shared_memory(file)?;
    let registers = cubin.registers()?;
    let mut kernels = Vec::new();
    let mut seen = HashSet::new();
    for (index, symbol) in elf::symbols(&sections, elf::SYMTAB)?.iter().enumerate() {
        if is_kernel(symbol) && seen.insert(symbol.name) {
            kernels.push(Kernel {
                name: symbol.name,
                params: cubin.params(symbol.name)?,
                registers: registers.get(&index).copied(),
                shared: Some(
                    cubin
                        .shared_section_size(symbol.name)
                        .saturating_sub(reserved),
                ),
            });
        }
    }
    Ok(kernels)
}
