//! Turning a C++ exception that leaves a library's function into an error.
//!
//! Rust can't catch one, so the builder links a few lines of C++ into each library, and the call goes through those.

use super::Library;
use crate::{Error, ErrorKind, Result};
use std::ffi::{CStr, c_char, c_void};

type Callback = unsafe extern "C-unwind" fn(*mut c_void);

/// The library's function that runs a callback in a `try` block. If that throws, it
/// writes the exception's `what()` to a buffer of the given size.
#[derive(Clone, Copy)]
pub(super) struct Catcher(unsafe extern "C" fn(Callback, *mut c_void, *mut c_char, usize));

impl Catcher {
    /// A library from an older cukiln has none.
    pub fn of(library: &Library) -> Option<Self> {
        // SAFETY: it is only an address so far.
        let address = unsafe { library.get(cukiln_stamp::CATCHER_SYMBOL) }.ok()?;
        // SAFETY: the builder defines that symbol.
        unsafe { Self::at(*address) }
    }

    /// With `panic = "abort"` an exception can't pass the callback. Without a catcher, C++ itself prints it and aborts.
    ///
    /// # Safety
    /// `address` must be null, or that of such a function.
    pub unsafe fn at(address: *mut c_void) -> Option<Self> {
        if cfg!(panic = "abort") || address.is_null() {
            return None;
        }
        // SAFETY: the caller vouches for the type.
        Some(Self(unsafe { std::mem::transmute_copy(&address) }))
    }

    pub fn run<T>(self, symbol: &str, call: impl FnOnce() -> T) -> Result<T> {
        let mut call = Some(call);
        let mut result = None;
        let mut what = [0u8; 1024];
        self.run_closure(&mut || result = call.take().map(|call| call()), &mut what);
        result.ok_or_else(|| {
            let what = CStr::from_bytes_until_nul(&what).unwrap_or_default();
            Error::new(
                ErrorKind::Exception,
                format!(
                    "`{symbol}` threw a C++ exception: {}",
                    what.to_string_lossy()
                ),
                "fix its cause, or catch it in the function and return a status",
            )
        })
    }

    fn run_closure(self, mut closure: &mut dyn FnMut(), what: &mut [u8]) {
        unsafe extern "C-unwind" fn callback(closure: *mut c_void) {
            // SAFETY: it is the pointer from below.
            unsafe { (*closure.cast::<&mut dyn FnMut()>())() }
        }
        let closure = (&raw mut closure).cast();
        // SAFETY: the closure outlives the call, and the buffer is this long.
        unsafe { (self.0)(callback, closure, what.as_mut_ptr().cast(), what.len()) };
    }
}
