//! Fails a build script if a pattern of `CUKILN_ONLY` has matched nothing.
//!
//! A script may build several sets, and a pattern need only match in one. Which set is the last shows only when the
//! script ends, so that is when they are checked.

use crate::base::threads::lock;
use crate::plan::{Offered, Selection};
use std::ffi::c_int;
use std::io::Write;
use std::sync::{Mutex, Once};

static SO_FAR: Mutex<Option<(Selection, Offered)>> = Mutex::new(None);

unsafe extern "C" {
    safe fn atexit(function: extern "C" fn()) -> c_int;
    safe fn _exit(code: c_int) -> !;
}

/// Adds the names of one set.
pub(super) fn add(selection: &Selection, offered: &Offered) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| _ = atexit(check));
    let mut so_far = lock(&SO_FAR);
    let (_, all) = so_far.get_or_insert_with(|| (selection.clone(), Offered::default()));
    all.extend(offered);
}

/// For a set that has failed, whose names are not known.
pub(super) fn give_up() {
    if let Some((_, offered)) = &mut *lock(&SO_FAR) {
        offered.has_unknown = true;
    }
}

extern "C" fn check() {
    if let Some((selection, offered)) = &*lock(&SO_FAR)
        && let Err(error) = selection.check_matched(offered)
    {
        let _ = writeln!(std::io::stderr(), "error: {error}");
        _exit(1);
    }
}
