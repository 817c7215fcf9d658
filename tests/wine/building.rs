//! The commands, with nvcc.exe.

use crate::{ONE_MODULE, assert_as_nvcc, build_into, has_compiled, on_drive, wine};
use cukiln_tests::Project;
use xtask::windows::{self, NEWER_TOOLSET};

fn storing(value: &str) -> String {
    format!("extern \"C\" __global__ void k(int* out) {{ *out = {value}; }}\n")
}

fn module(settings: &str, source: &str) -> Project {
    let config = format!("{ONE_MODULE}{settings}\n");
    Project::new(&[("kernels.toml", &config), ("cuda/a.cu", source)])
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_header_that_appears_is_seen() {
    let source = "#include <value.h>\n#if __has_include(\"more.h\")\n#undef VALUE\n#define VALUE 203\n#endif\n";
    let project = module(
        "include = ['first', 'second']",
        &(source.to_owned() + &storing("VALUE")),
    );
    project.write("first/other.h", "");
    for (header, text) in [
        ("second/value.h", "#define VALUE 201"),
        ("first/value.h", "#define VALUE 202"),
        ("cuda/more.h", ""),
    ] {
        project.write(header, text);
        assert!(has_compiled(&build_into(&project, "out")), "{header}");
        assert_as_nvcc(&project, "out", "-Ifirst -Isecond");
    }
    assert!(!has_compiled(&build_into(&project, "out")));
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_header_outside_the_project_is_followed_in_the_systems_code_page() {
    let project = module("", &format!("#include <value.h>\n{}", storing("VALUE")));
    let folder = on_drive(&project.beside("José"));
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}include = ['{folder}']\n"),
    );
    for value in [211, 212] {
        project.write("../José/value.h", format!("#define VALUE {value}"));
        assert!(has_compiled(&build_into(&project, "out")));
    }
    assert_as_nvcc(&project, "out", &format!("-I{folder}"));
    assert!(!has_compiled(&build_into(&project, "out")));
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn any_define_and_instances_reach_the_code() {
    let settings = r#"defines = ['TEXT="a, b%"', 'PAIR=220,1', 'SUM(a,b)=a+b']
                      instantiate = ['scale<{float, int}>']"#;
    let source = "static_assert(sizeof(TEXT) == 6, \"\");\nconstexpr int pair[] = {PAIR};\n\
                  static_assert(SUM(pair[0], pair[1]) == 221, \"\");\n\
                  template <class T> __global__ void scale(T* x) { *x *= 2; }\n";
    let project = module(settings, source);
    build_into(&project, "out");
    let code = cukiln_tests::machine_code(&project.read("out/a.sm_80.cubin"));
    assert!(
        code.keys()
            .eq([".text._Z5scaleIfEvPT_", ".text._Z5scaleIiEvPT_"])
    );
    assert!(!has_compiled(&build_into(&project, "out")));
    project.edit("kernels.toml", "220", "222");
    wine(&project, "cargo-cukiln build --out out").fails(&["static assertion failed"]);
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn doctor_passes_and_a_visual_studio_that_is_too_new_is_passed_over() {
    let project = Project::new(&[]);
    wine(&project, "cargo-cukiln doctor")
        .env("WINEPATH", windows::path(NEWER_TOOLSET))
        .ok()
        .says(&["msvc 19.40", "a module and a library"]);
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn a_file_that_a_scanner_holds_is_replaced_once_it_is_free() {
    let project = module("", &storing("231"));
    build_into(&project, "out");
    project.write("cuda/a.cu", storing("232"));
    let mut scanner = wine(&project, r"scanner out\a.sm_80.cubin out\.cukiln-staged-*");
    let child = scanner.spawn();
    while !scanner.stderr().contains("holding") {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    build_into(&project, "out");
    assert_eq!(scanner.wait(child).code, Some(0));
    assert_as_nvcc(&project, "out", "");
}

#[test]
#[ignore = "needs `cargo xtask wine`"]
fn the_wrapper_gives_nvccs_files_messages_and_status() {
    let project = module("", &storing("241"));
    let compile = "cukiln-nvcc -cubin -arch=sm_80 cuda/a.cu -o a.sm_80.cubin";
    wine(&project, &format!("cargo-cukiln exec -- {compile}"))
        .ok()
        .says(&["1 passed"]);
    assert_as_nvcc(&project, ".", "");
    project.write("cuda/a.cu", storing("nothing"));
    let ours = wine(&project, compile).fails(&["\"nothing\" is undefined"]);
    let plain = wine(&project, compile.trim_start_matches("cukiln-")).run();
    assert_eq!(
        (ours.code, ours.stdout, ours.stderr),
        (plain.code, plain.stdout, plain.stderr)
    );
}

const FORMS: &str = r#"
#include <stddef.h>
#include <stdint.h>
enum class Mode : short { Slow = -1, Fast = 300 };
enum Flags : unsigned { High = 0x80000000 };
struct Base { char tag; };
namespace ns { template <class T, int N> struct Row { T at[N][2]; }; }
struct alignas(32) Wide : Base { bool on; ns::Row<float, 3> row; Mode mode; const Wide* next; static int count; int sum(); };
#pragma pack(push, 1)
struct Packed { char a; int b; };
#pragma pack(pop)
typedef struct { uint16_t x, y; } Point;
union Either { int i; float f; };
struct Bits { unsigned a : 3, b : 5; };
struct Owner { ~Owner() {} int* p; };
struct Copied { Copied() {} Copied(const Copied&) {} int n; };
extern "C" inline int everywhere() { return 1; }
namespace outer { extern "C" short nested(short s, signed char c, double d) { return everywhere(); } }
extern "C" Point structs(const Wide* wide, Packed* packed, Point point, Either* either, Bits* bits) {
    point.x = wide->on + packed->a + either->i + bits->a;
    return point;
}
extern "C" void enums(Mode mode, Flags flags, const char* name, void (*done)(int), int64_t& count) {}
extern "C" void opaque(Owner* owner, Copied* copied, struct Unknown* unknown) {}
extern "C" void copies(Copied copied) {}
extern "C" void prints(const char* format, ...) {}
"#;

/// gcc's debug information is the judge of how cl's is read.
#[test]
#[ignore = "needs `cargo xtask wine`"]
fn functions_have_the_types_that_they_have_on_linux() {
    let cuda = "extern \"C\" __global__ void kernel() {}\nextern \"C\" __device__ int on_gpu() { return 1; }\n\
                extern \"C\" cudaError_t finish(cudaStream_t s, cudaDeviceProp* p, float4* v, dim3 grid) { return cudaSuccess; }\n";
    let project = Project::new(&[
        (
            "kernels.toml",
            "archs = [80]\nbindings = 2\n[[library]]\nname = 'v'\nkind = 'static'\nsources = ['v.cpp', 'w.cu', 'x.c']\n",
        ),
        ("v.cpp", FORMS),
        ("w.cu", cuda),
        (
            "x.c",
            "struct Plain { int n; };\nint plain(struct Plain* p) { return p->n; }\n",
        ),
    ]);
    let types = || {
        let text = project.text("kernels.interface");
        project.remove("kernels.interface");
        let lines = text
            .lines()
            .filter(|line| !line.starts_with("# nvcc") && !line.contains(" signature "));
        Vec::from_iter(lines).join("\n")
    };
    project.cukiln("interface").ok();
    let on_linux = types();
    assert_eq!(on_linux.matches("\nfunction ").count(), 6, "{on_linux}");
    wine(&project, "cargo-cukiln interface").ok();
    let on_windows = types();
    assert!(
        on_windows == on_linux,
        "{on_windows}\n\nis not\n\n{on_linux}"
    );
}
