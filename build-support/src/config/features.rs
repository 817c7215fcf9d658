//! Cargo's features.

use super::env::setting;

/// Which Cargo features count as enabled.
#[derive(Clone, Debug)]
pub enum Features {
    /// Those that Cargo enabled for the build script.
    Cargo,
    /// All of them.
    All,
    /// These, and those that they turn on.
    Only(Vec<String>),
}

impl Features {
    pub(crate) fn has(&self, feature: &str) -> bool {
        let as_variable = |name: &str| name.to_uppercase().replace('-', "_");
        let wanted = as_variable(feature);
        match self {
            Self::Cargo => setting(&format!("CARGO_FEATURE_{wanted}")).is_some(),
            Self::All => true,
            Self::Only(names) => names.iter().any(|name| as_variable(name) == wanted),
        }
    }
}
