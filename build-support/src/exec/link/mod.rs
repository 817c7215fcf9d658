//! Putting units together: objects into a library, and images into one.

pub(super) mod aliases;
pub(super) mod catcher;
pub(super) mod device;
pub(super) mod fatbin;
pub(super) mod inputs;
pub(super) mod library;
mod shared;
