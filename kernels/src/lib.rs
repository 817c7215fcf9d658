//! Real kernels, built as any downstream crate builds them.

cukiln::include_kernels!();
cukiln::include_kernels!(jit);
cukiln::include_kernels!(checks);

/// Where the build left the bundle of [`kernels`].
pub const BUNDLE_DIR: &str = env!("BUNDLE_DIR");
