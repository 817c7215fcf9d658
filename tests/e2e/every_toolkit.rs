//! A short set that `cargo xtask test` runs on several toolkits. Each test covers something that releases of nvcc do
//! differently. They use only what CUDA 11.8 has, and no Cargo, so that they stay quick.

use crate::{ONE_MODULE, kernel};
use cukiln_tests::{Project, machine_code, nvcc, tree};

const REDUCE: &str = r#"
template <int N> __device__ float sum(float value) {
#pragma unroll
    for (int step = N / 2; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
}
extern "C" __global__ void reduce(const float* in, float* out) {
    __shared__ float parts[32];
    parts[threadIdx.x / 32] = sum<32>(in[threadIdx.x] / SCALE);
    __syncthreads();
    *out = sum<32>(parts[threadIdx.x % 32]);
}
"#;

/// Its `value()` is 7, once it has tried a launch, which needs the kernel to be registered.
const LAUNCHER: &str = r#"
__global__ void fill(int* out) { *out = 1; }
extern "C" int value() { fill<<<1, 1>>>(nullptr); return 7; }
"#;

fn library(settings: &str) -> String {
    format!("archs = ['sm_80']\n[[library]]\nname = 'host'\nsources = ['host/*.cu']\n{settings}")
}

#[test]
fn a_module_has_plain_nvccs_machine_code_and_is_a_hit_the_second_time() {
    let settings = "archs = ['sm_80', 'sm_90']\nflags = ['--use_fast_math']\ndefines = { SCALE = 3 }\n\
                    [[module]]\nsources = ['a.cu']\n";
    let project = Project::new(&[("kernels.toml", settings), ("a.cu", REDUCE)]);
    project.build().ok();
    for arch in ["sm_80", "sm_90"] {
        let arguments = format!("-arch={arch} --use_fast_math -DSCALE=3 a.cu");
        project.assert_as_nvcc(format!("out/a.{arch}.cubin"), &arguments, &[]);
    }
    assert_eq!(project.build().ok().children(), 0);
}

/// nvcc names what is in an anonymous namespace after the file's path and its first external symbol. With no such
/// symbol, it uses a random number.
#[test]
fn files_with_no_external_symbol_give_the_same_bytes_anywhere() {
    let hidden = "namespace {\n__device__ int count;\n__global__ void bump() { count += 1; }\n\
                  void* volatile keep = (void*)bump;\n}\n";
    let settings = format!("{ONE_MODULE}[[library]]\nname = 'host'\nsources = ['host/*.cu']\n");
    let first = Project::new(&[
        ("kernels.toml", &settings),
        ("cuda/a.cu", hidden),
        ("host/a.cu", hidden),
    ]);
    let second = first.copy_to("elsewhere");
    first.build().ok();
    let own_cache = second.beside("second-cache");
    let ran = second.build().env("CUKILN_CACHE_DIR", own_cache).ok();
    assert!(ran.started("cicc") >= 2);

    let functions = machine_code(&first.read("out/a.sm_80.cubin"));
    assert!(functions.keys().any(|name| name.contains("_GLOBAL__N_")));
    for (file, bytes) in tree(&first.dir.join("out")) {
        let same = second.read(second.dir.join("out").join(&file)) == bytes;
        assert!(same, "{} differs", file.display());
    }
}

#[test]
fn both_kinds_of_library_run() {
    let project = Project::new(&[
        ("kernels.toml", &library("kind = 'shared'\n")),
        ("host/a.cu", LAUNCHER),
        (
            "main.cpp",
            "extern \"C\" int value();\nint main() { return value(); }\n",
        ),
    ]);
    project.build().ok();
    assert_eq!(project.call("out", "host", "value"), 7);

    project.edit("kernels.toml", "shared", "static");
    project.build().ok();
    // The wheels keep the runtime in a folder that their nvcc doesn't search.
    let libraries = nvcc().ancestors().nth(2).unwrap().join("lib");
    let link = project.command(nvcc()).arg("main.cpp").arg("out/libhost.a");
    link.arg("-L").arg(libraries).ok();
    let ran = project.command(project.dir.join("a.out")).run();
    assert_eq!(ran.code, Some(7), "{}", ran.output);
}

#[test]
fn device_code_is_linked_across_files() {
    let caller = format!(
        "__device__ int other();\n{}",
        LAUNCHER.replace("= 1", "= other()")
    );
    let project = Project::new(&[
        ("kernels.toml", &library("rdc = true\n")),
        ("host/a.cu", &caller),
        ("host/b.cu", "__device__ int other() { return 2; }\n"),
    ]);
    project.build().ok();
    assert_eq!(project.call("out", "host", "value"), 7);
    project.remove("host/b.cu");
    project.build().fails(&["Undefined reference", "other"]);
}

#[test]
fn parameter_names_and_types_reach_the_manifest() {
    let source = "struct Shape { int rows; double scale; };\n\
                  extern \"C\" __global__ void k(Shape shape, const float* input, unsigned char flag, long long* out) \
                  { *out = shape.rows * input[flag]; }\n";
    let project = Project::new(&[("kernels.toml", ONE_MODULE), ("cuda/a.cu", source)]);
    project.build().ok();
    let manifest = project.text("out/bundle.toml");
    for typed in [
        "rows:i32:0:4 scale:f64:8:8",
        "shape:#Shape:16 input:&f32:8 flag:u8:1 out:*i64:8",
    ] {
        assert!(manifest.contains(typed), "no `{typed}` in:\n{manifest}");
    }
}

/// Some releases' debug information has a base class as such, and others' as a member.
#[test]
fn a_struct_with_a_base_class_has_a_type() {
    let source = "struct Base { double scale; };\nstruct Derived : Base { int count, extra; };\n\
                  extern \"C\" __global__ void k(Derived given, int* out) { *out = given.count; }\n";
    let settings = format!("bindings = 2\n{ONE_MODULE}");
    let project = Project::new(&[("kernels.toml", &settings), ("cuda/a.cu", source)]);
    project.cukiln("interface").ok();
    let interface = project.text("kernels.interface");
    assert!(
        interface.contains("given:#Derived:16") && !interface.contains("#Opaque"),
        "{interface}"
    );
}

#[test]
fn stamped_ptx_assembles_and_a_fatbin_holds_the_machine_code() {
    let settings =
        "archs = ['sm_80', 'compute_80']\n[[module]]\nsources = ['a.cu']\nfatbin = true\n";
    let project = Project::new(&[("kernels.toml", settings), ("a.cu", &kernel("1"))]);
    project.build().ok();
    project
        .cukiln("verify out --device 9.0")
        .ok()
        .says(&["compute_80"]);

    let ptxas = project.command(nvcc().with_file_name("ptxas"));
    ptxas.arg("-arch=sm_80").arg("out/a.compute_80.ptx").ok();
    project.assert_as_nvcc("elf.o", "-arch=sm_80 a.cu", &[]);

    let fatbin = project.read("out/a.fatbin");
    let code = &machine_code(&project.read("out/a.sm_80.cubin"))[".text.k"];
    assert_eq!(fatbin[..4], 0xBA55_ED50_u32.to_le_bytes());
    assert!(fatbin.windows(code.len()).any(|window| window == code));
}

#[test]
fn the_shortcut_after_parsing_is_taken_for_an_unused_helper_and_for_no_edit_that_matters() {
    let source =
        |attribute: &str, value: &str| kernel(value).replace("void", &format!("void {attribute}"));
    let project = Project::new(&[
        ("kernels.toml", ONE_MODULE),
        ("cuda/a.cu", &source("", "1")),
    ]);
    let steps_after = |text: String| {
        project.write("cuda/a.cu", text);
        let ran = project.build().arg("--json").env("CUKILN_PARSE", "1").ok();
        project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
        ran.json()["units"][0]["steps"].to_string()
    };
    steps_after(source("", "1"));
    let helper = "inline __device__ int spare() { return 1; }\n";
    assert_eq!(
        steps_after(source("", "1") + helper),
        r#"["preprocess","parse"]"#
    );
    for edited in [source("", "2"), source("__launch_bounds__(64)", "2")] {
        assert!(steps_after(edited).contains("front end"));
    }
}

#[test]
fn a_kernel_that_was_left_out_of_a_library_is_never_launched() {
    crate::only::every_launch_from_a_library_is_refused();
}
