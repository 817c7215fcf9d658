//! What the project's tasks share with its tests.

mod formats;
pub mod windows;

pub use formats::format_sample;
