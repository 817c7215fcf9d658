//! The text that compilers write. On Windows it is in the system's code page, and not in UTF-8.

#[cfg(not(windows))]
pub(crate) fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(windows)]
pub(crate) fn decode(bytes: &[u8]) -> String {
    const SYSTEMS_CODE_PAGE: u32 = 0;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn MultiByteToWideChar(
            code_page: u32,
            flags: u32,
            bytes: *const u8,
            length: i32,
            text: *mut u16,
            room: i32,
        ) -> i32;
    }
    let length = i32::try_from(bytes.len()).unwrap_or(i32::MAX);
    // No code page makes more units than it has bytes.
    let mut text = vec![0; bytes.len()];
    // SAFETY: both buffers have at least `length` elements.
    let count = unsafe {
        MultiByteToWideChar(
            SYSTEMS_CODE_PAGE,
            0,
            bytes.as_ptr(),
            length,
            text.as_mut_ptr(),
            length,
        )
    };
    String::from_utf16_lossy(&text[..count as usize])
}
