//! Stamps what the units made, writes it out as a bundle, and reuses a bundle that is there.

pub(crate) mod budget;
pub(crate) mod covering;
pub(crate) mod downloads;
pub(crate) mod frozen;
mod interfaces;
pub(crate) mod packing;
pub(crate) mod prebuilt;
pub(crate) mod recipes;
mod stamping;
mod system;
mod write;

pub(crate) use stamping::Maker;
pub(crate) use write::Folder;

use crate::interface::Api;
use cukiln_stamp::manifest::Manifest;

/// A bundle in memory.
pub(crate) struct Bundle {
    pub manifest: Manifest,
    /// The bytes of each of the manifest's artifacts.
    pub contents: Vec<Vec<u8>>,
    /// The API of each of the plan's modules, and then of each of its library entries.
    pub apis: Vec<Api>,
}
