//! Where `cargo xtask wine` puts things, for that task and for its tests.

use std::path::{Path, PathBuf};

/// The CUDA toolkit, on drive C.
pub const TOOLKIT: &str = "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.0";
/// The compiler that is on `PATH`.
pub const TOOLSET: &str =
    "Program Files/Microsoft Visual Studio/2022/Community/VC/Tools/MSVC/14.40.33807";
/// A compiler that is too new for the toolkit.
pub const NEWER_TOOLSET: &str =
    "Program Files/Microsoft Visual Studio/18/Community/VC/Tools/MSVC/14.50.35717";
/// The folder of a toolset's programs.
pub const PROGRAMS: &str = "bin/Hostx64/x64";

/// Drive C of the machine in `dir`.
pub fn drive(dir: &Path) -> PathBuf {
    dir.join("prefix/drive_c")
}

/// What Windows programs have on `PATH`, with the compiler of `toolset`.
pub fn path(toolset: &str) -> String {
    format!("C:/bin;C:/{TOOLKIT}/bin;C:/{toolset}/{PROGRAMS};C:/rust/Library/bin")
        .replace('/', "\\")
}

/// The variables with which `wine` runs a program on the machine in `dir`.
pub fn variables(dir: &Path) -> [(&'static str, String); 7] {
    [
        ("WINEPREFIX", dir.join("prefix").display().to_string()),
        ("WINEPATH", path(TOOLSET)),
        ("WINEDEBUG", "-all".into()),
        // Otherwise Wine offers to download .NET and a browser, and adds to the user's menus.
        (
            "WINEDLLOVERRIDES",
            "mscoree,mshtml=;winemenubuilder.exe=d".into(),
        ),
        // File names are UTF-8 outside, and the code page inside is the Western one.
        ("LC_ALL", "C.UTF-8".into()),
        ("INCLUDE", r"C:\include".into()),
        ("LIB", r"C:\lib".into()),
    ]
}
