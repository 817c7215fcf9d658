//! What stands in place of a kernel that `CUKILN_ONLY` leaves out.
//!
//! Its body is replaced in the preprocessed text, so that its templates are never instantiated. It keeps its symbol and
//! its signature. Its launch is refused on the host: by the runtime for a module, and by [`guard`](super::guard) for an
//! object. If a launch reaches the GPU even so, the new body fails there.

use super::unit::{LeftOut, Unit};
use crate::base::roots::file_name;
use crate::inputs::bodies::replace_bodies;
use crate::inputs::tokens::find;
use cukiln_stamp::left_out::Notice;

/// The fact that says how many kernels a result lacks.
pub(super) const COUNT: &str = "left out";
/// A comment in each new body, by which its instances are found in the PTX. The kernel's own name follows.
const MARK: &str = "// cukiln has left out ";
/// What only the old bodies used is now unused, which is no news to anyone.
const QUIET: &str = "#pragma nv_diag_suppress 177,550\n";

impl LeftOut {
    fn notice(&self, unit: &Unit<'_>, symbol: &str, name: &str) -> Notice {
        Notice {
            symbol: symbol.into(),
            what: format!(
                "the kernel `{name}` of `{}` was left out of this build",
                file_name(unit.source)
            ),
            help: format!(
                "build with CUKILN_ONLY={0}, or add `{0}` to that list, or unset it",
                self.item
            ),
        }
    }
}

/// `text` as a C string. In octal, no character of a user's has a meaning.
pub(super) fn c_string(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b'"' | b'\\' | b'?' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).into(),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}

/// The preprocessed `text` without the bodies that are not wanted.
pub(super) fn strip(unit: &Unit<'_>, left_out: &LeftOut, text: &[u8]) -> Vec<u8> {
    // The toolkit declares it for the GPU's pass, but not for the host's, and not on Windows.
    let can_assert = find(text, b"__assert_fail").is_some();
    let body = |name: &str| {
        let Notice { what, help, .. } = left_out.notice(unit, "", name);
        let [mark, message] =
            [format!("{MARK}{name}"), format!("{what}: {help}")].map(|text| c_string(&text));
        let mut body = format!(" asm volatile({mark});");
        if can_assert {
            body += &format!(" __assert_fail({message}, \"\", 0, \"\");");
        }
        body + " asm volatile(\"trap;\"); "
    };
    let stripped = replace_bodies(text, |name| {
        (!left_out.kept.contains(name)).then(|| body(name))
    });
    // The first line names the source, and the next one starts the count again.
    let second_line = find(&stripped, b"\n# ").map_or(0, |at| at + 1);
    [
        &stripped[..second_line],
        QUIET.as_bytes(),
        &stripped[second_line..],
    ]
    .concat()
}

/// Each kernel of `ptx` that has a new body.
pub(super) fn notices(unit: &Unit<'_>, ptx: &[u8]) -> Vec<Notice> {
    let Some(left_out) = &unit.left_out else {
        return Vec::new();
    };
    let ptx = String::from_utf8_lossy(ptx);
    let notice = |kernel: &str| {
        let symbol = kernel.split(['(', '\n']).next()?.trim();
        let name = kernel.split_once(MARK)?.1.lines().next()?.trim();
        Some(left_out.notice(unit, symbol, name))
    };
    ptx.split(".entry ").skip(1).filter_map(notice).collect()
}
