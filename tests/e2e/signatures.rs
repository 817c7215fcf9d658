//! A library's functions have the types that the host compiler gives them, whatever form their source has.

use cukiln_tests::Project;

/// The interface file of a library with these sources.
fn interface(files: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
    let project = Project::new(files);
    let sources: Vec<_> = files
        .iter()
        .map(|(name, _)| name)
        .filter(|name| !name.ends_with(".h"))
        .collect();
    let config =
        format!("archs = [80]\nbindings = 2\n[[library]]\nname = 'v'\nsources = {sources:?}\n");
    project.write("kernels.toml", config);
    project.cukiln("interface").envs(variables).ok();
    project.text("kernels.interface")
}

#[track_caller]
fn assert_has(interface: &str, lines: &[&str]) {
    for line in lines {
        assert!(interface.contains(line), "no `{line}` in:\n{interface}");
    }
}

const FORMS: &str = r#"
extern "C" int shift(float* x, int n);
namespace inner { int shift(double by) { return by; } }
static int shift(char) { return 0; }
int shift(float* x, int n) { return inner::shift(n) + shift('a'); }
namespace outer { extern "C" short nested(short s) { return s; } }
extern "C" int careful(int n) try { if (n) throw n; return 0; } catch (...) { return 1; }
extern "C" void (*chooser(bool b))(int) { return nullptr; }
extern "C" inline int everywhere() { return 1; }
template <class T> constexpr int count() { return 1; }
template <> constexpr int count<short>() { return 3; }
struct cuda_job { short parts[count<short>()]; };
extern "C" int submit(const cuda_job* job) { return everywhere(); }
"#;

#[test]
fn functions_are_found_by_their_symbols_in_any_form() {
    let device_code = "extern \"C\" __global__ void kernel() {}\nextern \"C\" __device__ int on_gpu() { return 1; }\n\
                       extern \"C\" cudaError_t finish(cudaStream_t s, cudaDeviceProp* p) { return cudaSuccess; }\n";
    for (name, source) in [
        ("v.cpp", FORMS.to_owned()),
        ("v.cu", FORMS.to_owned() + device_code),
    ] {
        let found = interface(&[(name, &source)], &[]);
        assert_has(
            &found,
            &[
                "function shift shift - return:i32:4 x:*f32:8 n:i32:4\n",
                "function nested nested - return:i16:2 s:i16:2\n",
                "function careful careful - return:i32:4 n:i32:4\n",
                "function chooser chooser - return:*void:8 b:bool:1\n",
                "struct cuda_job 6 2 0 parts:[3]i16:0:6\n",
                "about submit signature int submit(const cuda_job* job)\n",
            ],
        );
        let is_cuda = name.ends_with(".cu");
        assert_eq!(
            found.matches("\nfunction ").count(),
            5 + usize::from(is_cuda),
            "{found}"
        );
        assert_eq!(
            found.contains("finish - return:i32:4 s:stream:8 p:*void:8"),
            is_cuda,
            "{found}"
        );
    }
}

#[test]
#[cfg_attr(not(clang), ignore = "needs clang++")]
fn gcc_and_clang_give_the_same_interface_file() {
    let source = FORMS.to_owned()
        + "#include <array>\n#include <cstdint>\n\
           struct Strides { std::array<int64_t, 3> of; std::array<unsigned short, 2> small; };\n\
           extern \"C\" unsigned long step(const Strides* strides, long long n) { return strides->of[n]; }";
    let [gcc, clang] = ["g++", "clang++"]
        .map(|compiler| interface(&[("v.cpp", &source)], &[("NVCC_CCBIN", compiler)]));
    assert_has(&gcc, &["of:#std_array_long_int_3:0:24"]);
    assert_eq!(gcc, clang);
}

#[test]
fn two_sources_may_each_have_their_own_struct_of_one_name() {
    let shared = "struct Shared { int n; };\n";
    let found = interface(
        &[
            (
                "a.c",
                &format!(
                    "{shared}struct Args {{ int n; }}; int a(struct Args* x, struct Shared* s) {{ return 0; }}"
                ),
            ),
            (
                "b.c",
                &format!(
                    "{shared}struct Args {{ long n; }}; int b(struct Args* x, struct Shared* s) {{ return 0; }}"
                ),
            ),
        ],
        &[],
    );
    assert_has(
        &found,
        &[
            "x:*#Args:8 s:*#Shared:8",
            "x:*#Args_b:8 s:*#Shared:8",
            "struct Args_b 8 8",
        ],
    );
}

#[test]
fn the_build_names_whatever_has_no_method_or_no_type() {
    let config =
        "archs = [80]\n[[module]]\nsources = 'k.cu'\n[[library]]\nname = 'v'\nsources = 'v.cpp'";
    let kernel = "struct Bits { int a : 3; };\nextern \"C\" __global__ void pack(Bits* bits) { bits->a = 1; }";
    let library = r#"
        struct Owner { ~Owner(); int n; };
        Owner::~Owner() = default;
        struct Flags { int a : 3; };
        extern "C" int take(Owner owner) { return owner.n; }
        extern "C" int flag(Flags* flags) { return flags->a; }
        extern "C" int print(const char*, ...) { return 0; }"#;
    let project = Project::new(&[
        ("kernels.toml", config),
        ("k.cu", kernel),
        ("v.cpp", library),
    ]);
    for _cold_then_warm in 0..2 {
        let ran = project.build().ok().says(&[
            "in `pack`, `bits` has no Rust type, because it has bit-fields",
            "in `flag`, `Flags` is only bytes",
            "`print` has no method, because it takes a variable number",
            "`take` has no method",
        ]);
        assert_eq!(ran.times("not everything is typed"), 1);
    }
}

#[test]
fn layouts_are_confirmed_once_unless_a_width_is_in_doubt() {
    let source = "template <class T> struct Cell { T value; };\n\
                  extern \"C\" __global__ void k(Cell<int>* cell) { cell->value = 1; }";
    let config = "archs = [80]\nbindings = 2\n[[module]]\nsources = 'k.cu'";
    let project = Project::new(&[("kernels.toml", config), ("k.cu", source)]);
    let runs_of_cicc = || project.cukiln("interface").ok().started("cicc");
    assert_eq!(runs_of_cicc(), 2);
    project.edit("k.cu", "= 1", "= 2");
    assert_eq!(runs_of_cicc(), 1);
    for (ty, field) in [
        ("long long", "value:i64:0:8"),
        ("__int128", "value:i128:0:16"),
    ] {
        project.write("k.cu", source.replace("Cell<int>", &format!("Cell<{ty}>")));
        assert_eq!(runs_of_cicc(), 2);
        assert_has(&project.text("kernels.interface"), &[field]);
    }
    // Without debug information nothing is confirmed.
    project.write("k.cu", source.replace("Cell<int>", "Cell<char>"));
    let refuse = "! grep -qz -- '^-g$' /proc/$SPIED/cmdline";
    project.cukiln("interface").when("cicc", refuse).ok();
    let built = project.build().when("cicc", refuse).ok();
    built.says(&["did not confirm its layout"]);
    assert_has(
        &project.text("kernels.interface"),
        &["exact kernel k k - cell:*void:8"],
    );
}
