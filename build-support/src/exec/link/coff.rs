//! Lists the functions of a Windows object. A DLL exports only what it is told to.

/// Where the fields of an object's header and of its symbols are.
struct Layout {
    table_at: usize,
    symbol_size: usize,
    /// The width of a symbol's section number, which its type and class follow.
    section_width: usize,
}

const PLAIN: Layout = Layout {
    table_at: 8,
    symbol_size: 18,
    section_width: 2,
};
/// The layout of `/bigobj`, which allows more sections.
const BIG: Layout = Layout {
    table_at: 48,
    symbol_size: 20,
    section_width: 4,
};
const FUNCTION_TYPE: usize = 0x20;
const EXTERNAL_CLASS: usize = 2;

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    cukiln_stamp::elf::number(bytes, at, width).ok()
}

/// The names of the `extern "C"` functions that `object` defines. `None` if it can't be read.
pub(super) fn c_functions(object: &[u8]) -> Option<Vec<String>> {
    let layout = if object.starts_with(&[0, 0, 0xff, 0xff]) {
        BIG
    } else {
        PLAIN
    };
    let start = number(object, layout.table_at, 4)?;
    let size = number(object, layout.table_at + 4, 4)?.checked_mul(layout.symbol_size)?;
    let (table, strings) = object.get(start..)?.split_at_checked(size)?;
    let mut names = Vec::new();
    let mut symbols = table.chunks_exact(layout.symbol_size);
    while let Some(symbol) = symbols.next() {
        let kind_at = 12 + layout.section_width;
        let is_defined = number(symbol, 12, layout.section_width)? != 0;
        if is_defined
            && number(symbol, kind_at, 2)? == FUNCTION_TYPE
            && number(symbol, kind_at + 2, 1)? == EXTERNAL_CLASS
        {
            // A name of over eight bytes stands in the strings after the table.
            let bytes = if number(symbol, 0, 4)? == 0 {
                strings.get(number(symbol, 4, 4)?..)?
            } else {
                &symbol[..8]
            };
            let name = str::from_utf8(bytes.split(|byte| *byte == 0).next()?).ok()?;
            // C++ names start with `?`, and those of the compilers' own functions with `__`.
            if !name.starts_with('?') && !name.starts_with("__") {
                names.push(name.into());
            }
        }
        for _extra_record in 0..number(symbol, kind_at + 3, 1)? {
            symbols.next();
        }
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbol(name: &[u8], section: u8, kind: u8, class: u8, extra: u8) -> Vec<u8> {
        let mut bytes = name.to_vec();
        bytes.resize(12, 0);
        bytes.extend([section, 0, kind, 0, class, extra]);
        bytes
    }

    #[test]
    fn only_defined_c_functions_are_listed() {
        let symbols = [
            symbol(b".text", 1, 0, 3, 1),
            symbol(b"padding", 1, 0x20, 2, 0),
            symbol(b"launch", 1, 0x20, 2, 0),
            symbol(&[0, 0, 0, 0, 4], 1, 0x20, 2, 0),
            symbol(b"?cpp@@YA", 1, 0x20, 2, 0),
            symbol(b"imported", 0, 0x20, 2, 0),
            symbol(b"variable", 2, 0, 2, 0),
        ];
        let mut object = vec![
            0x64, 0x86, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0,
        ];
        object.extend(symbols.concat());
        object.extend(b"\x14\0\0\0launch_softmax\0");
        assert_eq!(c_functions(&object).unwrap(), ["launch", "launch_softmax"]);
        assert_eq!(c_functions(&object[..60]), None);
    }
}
