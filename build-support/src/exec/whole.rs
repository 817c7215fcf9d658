//! Whether a tool's output is all there. ptxas and cicc report success when their last write fails.

/// Why the file `name` can't be whole, as far as its format tells.
pub(super) fn check(name: &str, bytes: &[u8]) -> Result<(), &'static str> {
    if bytes.starts_with(b"\x7fELF") {
        return check_length(bytes, elf_length(bytes));
    }
    match name.rsplit('.').next() {
        Some("cubin" | "o" | "obj" | "so" | "a") if bytes.len() < 8 => Err("it has no header"),
        Some("fatbin") => check_length(bytes, fatbin_length(bytes)),
        Some("ptx") => check_ptx(bytes),
        Some("ii" | "c" | "cpp") if !bytes.ends_with(b"\n") && !bytes.is_empty() => {
            Err("it ends inside a line")
        }
        _ => Ok(()),
    }
}

/// The same for the program that cicc writes when it stops after parsing. That is a header and then scrambled 32-bit
/// words, and nothing in it gives their number.
pub(super) fn check_parsed_program(bytes: &[u8]) -> Result<(), &'static str> {
    const MAGIC: [u8; 4] = 0x7f4e_43ed_u32.to_le_bytes();
    /// A program without any function is several times as long.
    const SHORTEST: usize = 256;
    /// A full disk ends a file with a block. The few whole programs that end so only lose the shortcut.
    const BLOCK: usize = 4096;
    let length = bytes.len();
    if !bytes.starts_with(&MAGIC) {
        Err("it has no header")
    } else if length < SHORTEST || !length.is_multiple_of(4) || length.is_multiple_of(BLOCK) {
        Err("it may have lost its end")
    } else {
        Ok(())
    }
}

fn check_length(bytes: &[u8], wanted: Option<u64>) -> Result<(), &'static str> {
    match wanted {
        Some(length) if length <= bytes.len() as u64 => Ok(()),
        _ => Err("it is shorter than its header says"),
    }
}

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(cukiln_stamp::elf::number(bytes, offset, size).ok()? as u64)
}

/// Where its two tables end. One of them is written last.
fn elf_length(bytes: &[u8]) -> Option<u64> {
    const WIDE_AND_LITTLE_ENDIAN: [u8; 2] = [2, 1];
    if bytes.get(4..6)? != WIDE_AND_LITTLE_ENDIAN {
        return Some(0);
    }
    let end = |start_at, sizes_at| {
        let table = number(bytes, sizes_at, 2)? * number(bytes, sizes_at + 2, 2)?;
        number(bytes, start_at, 8)?.checked_add(table)
    };
    let segments = end(32, 54)?;
    let sections = end(40, 58)?;
    Some(segments.max(sections))
}

fn fatbin_length(bytes: &[u8]) -> Option<u64> {
    number(bytes, 6, 2)?.checked_add(number(bytes, 8, 8)?)
}

/// cicc ends its text with an empty line, outside any function.
fn check_ptx(ptx: &[u8]) -> Result<(), &'static str> {
    let text = ptx.strip_suffix(b"\0").unwrap_or(ptx);
    let lines = || {
        text.split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii_end)
    };
    // A function's braces are the only ones that stand alone at the start of a line.
    let last_brace = lines().rfind(|line| matches!(*line, b"{" | b"}"));
    let has_header = lines().any(|line| line.starts_with(b".address_size"));
    if text.ends_with(b"\n") && has_header && last_brace != Some(b"{") {
        Ok(())
    } else {
        Err("it ends inside a line or a function")
    }
}

#[cfg(test)]
mod tests {
    use super::{check, check_parsed_program};

    #[test]
    fn a_parsed_program_needs_its_header_and_a_likely_length() {
        let program = [&[0xed, 0x43, 0x4e, 0x7f][..], &[7; 5000]].concat();
        assert!(check_parsed_program(&program).is_ok());
        assert!(check_parsed_program(&program[4..]).is_err());
        for length in [0, 4, 44, 4096, 5001] {
            assert!(
                check_parsed_program(&program[..length]).is_err(),
                "{length}"
            );
        }
    }

    #[test]
    fn an_elf_file_is_whole_only_with_its_last_byte() {
        let mut elf = vec![0; 200];
        elf[..6].copy_from_slice(b"\x7fELF\x02\x01");
        elf[32] = 144;
        elf[54] = 56;
        elf[56] = 1;
        assert!(check("unit.cubin", &elf).is_ok());
        for length in 0..elf.len() {
            assert!(check("unit.cubin", &elf[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn ptx_is_not_whole_inside_a_function() {
        let ptx = ".target sm_80\n.address_size 64\n.entry k()\n{\n\t{\n\tret;\n\t}\n}\n\n";
        assert!(check("unit.ptx", ptx.as_bytes()).is_ok());
        for length in (0..20).chain(ptx.find('{').unwrap() + 1..ptx.len() - 2) {
            assert!(
                check("unit.ptx", &ptx.as_bytes()[..length]).is_err(),
                "{length}"
            );
        }
    }
}
