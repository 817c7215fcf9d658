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
