//! Compares cukiln's machine code with plain nvcc's.

use crate::Result;
use cukiln_stamp::elf;
use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, fs};

/// The instructions of each function of a cubin, by its section's name.
fn functions(cubin: &[u8]) -> Result<BTreeMap<String, Vec<u128>>> {
    let mut functions = BTreeMap::new();
    for section in elf::sections(cubin)? {
        if section.name.starts_with(".text.") {
            let (words, _) = section.data.as_chunks();
            let instructions = words.iter().copied().map(u128::from_le_bytes);
            functions.insert(section.name.into(), instructions.collect());
        }
    }
    Ok(functions)
}

fn differs(ours: &Path) -> Box<dyn std::error::Error> {
    let path = ours.display();
    format!("`{path}` does not have the instructions of plain nvcc").into()
}

/// Counts of instructions that were found to be the same.
#[derive(Default)]
pub struct Compared {
    pub instructions: usize,
    /// Those that differ only in their slot of constant bank 4. It holds the addresses of globals, and a module's
    /// stamp is one more global.
    pub moved: usize,
}

impl Compared {
    /// Adds a module. It is an error if it differs from plain nvcc's cubin in anything but moved slots.
    pub fn module(&mut self, ours: &Path, plain: &Path) -> Result {
        const SLOT: u128 = 0xffff << 38;
        let bank = |instruction: u128| instruction >> 54 & 0x1f;
        let our_functions = functions(&fs::read(ours)?)?;
        let plain_functions = functions(&fs::read(plain)?)?;
        if !our_functions.keys().eq(plain_functions.keys()) {
            return Err(differs(ours));
        }
        for (our_code, plain_code) in our_functions.values().zip(plain_functions.values()) {
            if our_code.len() != plain_code.len() {
                return Err(differs(ours));
            }
            self.instructions += our_code.len();
            for (&a, &b) in our_code.iter().zip(plain_code).filter(|(a, b)| a != b) {
                if (a ^ b) & !SLOT != 0 || bank(a) != 4 {
                    return Err(differs(ours));
                }
                self.moved += 1;
            }
        }
        Ok(())
    }

    /// Adds a static library. It is an error unless its functions are exactly those in plain nvcc's objects. Their
    /// names are not compared, since nvcc derives those of private functions from the source's path.
    pub fn library(&mut self, archive: &Path, plain_objects: &[PathBuf]) -> Result {
        let ours = embedded_functions(&[archive.into()])?;
        if ours.is_empty() || ours != embedded_functions(plain_objects)? {
            return Err(differs(archive));
        }
        self.instructions += ours.iter().map(Vec::len).sum::<usize>();
        Ok(())
    }
}

/// The instructions of every function in the cubins inside objects or archives, sorted.
fn embedded_functions(files: &[PathBuf]) -> Result<Vec<Vec<u128>>> {
    let mut all = Vec::new();
    for file in files {
        let bytes = fs::read(file)?;
        for cubin in embedded_cubins(&bytes) {
            all.extend(functions(cubin)?.into_values());
        }
    }
    all.sort();
    Ok(all)
}

/// The rest of `bytes` from the start of each cubin in it. nvcc leaves cubins uncompressed unless it is asked.
fn embedded_cubins(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    const CUDA_MACHINE: usize = 190;
    (0..bytes.len())
        .map(|start| &bytes[start..])
        .filter(|rest| rest.starts_with(b"\x7fELF") && elf::machine(rest) == Some(CUDA_MACHINE))
}
