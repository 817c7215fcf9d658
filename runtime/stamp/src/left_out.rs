//! What an image says of the kernels that a partial build has left out: a line of text for each, anywhere in the file.

use crate::Stamp;

/// The word among a stamp's switches that marks a partial build.
pub const SWITCH: &str = "partial";
/// In PTX, such a line is a comment.
const START: &str = "//CUKILN-LEFT-OUT\t";

/// One such kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Its symbol.
    pub symbol: String,
    /// The error for its launch.
    pub what: String,
    /// How to bring it in.
    pub help: String,
}

impl Stamp {
    /// Whether its build left kernels out.
    pub fn is_partial(&self) -> bool {
        self.switches.split(' ').any(|switch| switch == SWITCH)
    }
}

impl Notice {
    /// Its line.
    pub fn line(&self) -> String {
        let fields = [&self.symbol, &self.what, &self.help]
            .map(|text| text.replace(|c: char| c.is_control() || !c.is_ascii(), "?"));
        format!("{START}{}\n", fields.join("\t"))
    }

    /// Each that is in `file`.
    pub fn all_in(file: &[u8]) -> Vec<Self> {
        let notice = |rest: &str| {
            let mut fields = rest.lines().next()?.split('\t').map(String::from);
            Some(Self {
                symbol: fields.next()?,
                what: fields.next()?,
                help: fields.next()?,
            })
        };
        String::from_utf8_lossy(file)
            .split(START)
            .skip(1)
            .filter_map(notice)
            .collect()
    }
}
