//! Cargo's two kinds of profile.

use super::Spanned;
use crate::{Error, Result};

/// What Cargo tells a build script: every custom profile inherits from one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Profile {
    Debug,
    Release,
}

impl Profile {
    pub fn parse(Spanned { text, place }: &Spanned) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "debug" | "dev" => Ok(Self::Debug),
            "release" => Ok(Self::Release),
            other => Err(Error::config(
                place,
                format!("unknown profile `{other}`"),
                "write \"debug\" or \"release\": a custom profile counts as the one that it inherits from",
            )),
        }
    }
}
