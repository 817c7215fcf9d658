//! Loading shared libraries from memory: their siblings, and the path that a debugger sees.

use cukiln::{Bundle, ErrorKind, Reason};
use cukiln_tests::Project;

/// A bundle in `out` of the libraries `top`, whose `value()` is two more than that of `base`, which is `value`.
///
/// A process keeps its libraries for good, so each test has its own name for `base`.
fn siblings(base: &str, value: i32) -> Project {
    let config = format!(
        "archs = ['sm_80']\n[[library]]\nname = '{base}'\ncudart = 'none'\nsources = ['base.c']\n\
         flags = ['-Xlinker', '-soname=lib{base}.so']\n"
    );
    let project = Project::new(&[
        ("kernels.toml", &config),
        ("base.c", &format!("int {base}(void) {{ return {value}; }}")),
        (
            "top.c",
            &format!("int {base}(void);\nint value(void) {{ return {base}() + 2; }}"),
        ),
    ]);
    project.cukiln("build --out first").ok();
    let top = format!(
        "[[library]]\nname = 'top'\ncudart = 'none'\nsources = ['top.c']\nlinks = ['{base}']\nlink_search = ['first']\n"
    );
    project.write("kernels.toml", config + &top);
    project.build().ok();
    project.remove(&format!("first/lib{base}.so"));
    project
}

fn load_top(project: &Project) -> cukiln::Result<cukiln::Library> {
    // SAFETY: the libraries have no constructors.
    unsafe { Bundle::from_dir(project.dir.join("out"))?.library("top") }
}

#[test]
fn a_sibling_is_checked_and_loaded_first() {
    let project = siblings("checked", 40);
    let sound = project.read("out/libchecked.so");
    project.write("out/libchecked.so", [&sound[..], b"more"].concat());
    let error = load_top(&project).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused(Reason::Damaged), "{error}");
    assert_eq!(error.refusal().unwrap().artifact, "libchecked.so");

    project.write("out/libchecked.so", sound);
    assert_eq!(project.call("out", "top", "value"), 42);
}

#[test]
fn a_library_is_never_connected_with_another_bundles_sibling() {
    assert_eq!(siblings("namesake", 1).call("out", "top", "value"), 3);
    let error = load_top(&siblings("namesake", 2)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused(Reason::Name), "{error}");
    assert!(error.to_string().contains("already loaded"), "{error}");
}

#[test]
fn another_process_can_read_a_library_by_the_path_that_the_loader_has() {
    let source = "#define _GNU_SOURCE\n#include <dlfcn.h>\n\
                  const char* own_path(void) { Dl_info info; dladdr(own_path, &info); return info.dli_fname; }";
    let config = "archs = ['sm_80']\n[[library]]\nname = 'k'\ncudart = 'none'\nsources = ['k.c']\nlinks = ['dl']\n";
    let project = Project::new(&[("kernels.toml", config), ("k.c", source)]);
    project.build().ok();
    let bundle = Bundle::from_dir(project.dir.join("out")).unwrap();
    // SAFETY: the library has no constructor, and its function returns a C string that is never freed.
    let path = unsafe {
        let library = bundle.library("k").unwrap();
        let own_path = library.get::<extern "C" fn() -> *const std::ffi::c_char>("own_path");
        std::ffi::CStr::from_ptr(own_path.unwrap()())
    };
    project
        .command("cmp")
        .arg(path.to_str().unwrap())
        .arg("out/libk.so")
        .ok();
}
