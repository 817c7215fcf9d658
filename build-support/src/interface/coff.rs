//! Reads a Windows object: its functions and its sections.

/// Where the fields of an object's header and of its symbols are.
struct Layout {
    header_size: usize,
    /// Where the number of sections is, and how wide.
    section_count: (usize, usize),
    table_at: usize,
    symbol_size: usize,
    /// The width of a symbol's section number, which its type and class follow.
    section_width: usize,
}

const PLAIN: Layout = Layout {
    header_size: 20,
    section_count: (2, 2),
    table_at: 8,
    symbol_size: 18,
    section_width: 2,
};
/// The layout of `/bigobj`, which allows more sections.
const BIG: Layout = Layout {
    header_size: 56,
    section_count: (44, 4),
    table_at: 48,
    symbol_size: 20,
    section_width: 4,
};
const FUNCTION_TYPE: usize = 0x20;
const EXTERNAL_CLASS: usize = 2;

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    cukiln_stamp::elf::number(bytes, at, width).ok()
}

fn layout(object: &[u8]) -> Layout {
    if object.starts_with(&[0, 0, 0xff, 0xff]) {
        BIG
    } else {
        PLAIN
    }
}

/// The contents of each section called `name`, which has eight bytes.
pub(super) fn sections<'a>(object: &'a [u8], name: &str) -> Vec<&'a [u8]> {
    const HEADER_SIZE: usize = 40;
    let layout = layout(object);
    let count = number(object, layout.section_count.0, layout.section_count.1).unwrap_or(0);
    let table = object.get(layout.header_size..).unwrap_or_default();
    let headers = table.chunks_exact(HEADER_SIZE).take(count);
    let contents = |header| {
        object
            .get(number(header, 20, 4)?..)?
            .get(..number(header, 16, 4)?)
    };
    headers
        .filter(|header| header.starts_with(name.as_bytes()))
        .filter_map(contents)
        .collect()
}

/// Whether the linker may drop the section with this `index`, as one of several copies of an inline function.
fn is_one_of_copies(table: &[u8], layout: &Layout, index: usize) -> bool {
    const STATIC_CLASS: usize = 3;
    const ANY_COPY: u8 = 2;
    // A section's own symbol is followed by a record that says how copies are treated.
    let kind_at = 12 + layout.section_width;
    let mut pairs = table
        .windows(2 * layout.symbol_size)
        .step_by(layout.symbol_size);
    pairs.any(|pair| {
        pair[0] == b'.'
            && number(pair, 12, layout.section_width) == Some(index)
            && number(pair, kind_at + 2, 2) == Some(0x100 | STATIC_CLASS)
            && pair[layout.symbol_size + 14] == ANY_COPY
    })
}

/// The names of the `extern "C"` functions that `object` defines, apart from inline ones. `None` if it can't
/// be read.
pub(crate) fn c_functions(object: &[u8]) -> Option<Vec<&str>> {
    let layout = layout(object);
    let start = number(object, layout.table_at, 4)?;
    let size = number(object, layout.table_at + 4, 4)?.checked_mul(layout.symbol_size)?;
    let (table, strings) = object.get(start..)?.split_at_checked(size)?;
    let mut names = Vec::new();
    let mut symbols = table.chunks_exact(layout.symbol_size);
    while let Some(symbol) = symbols.next() {
        let kind_at = 12 + layout.section_width;
        let section = number(symbol, 12, layout.section_width)?;
        if section != 0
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
            if !name.starts_with('?')
                && !name.starts_with("__")
                && !is_one_of_copies(table, &layout, section)
            {
                names.push(name);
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
