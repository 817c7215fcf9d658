//! `CUKILN_ONLY`: what is left out costs little, keeps its signature, and never seems to have run.

use crate::kernel;
use cukiln_tests::{Project, Run, machine_code, nvcc, wrapper};
use std::os::unix::process::ExitStatusExt;

const MODULES: &str = "name = 'set'\narchs = ['sm_80', 'compute_80']\nbindings = 2\n[[module]]\nsources = 'cuda/*.cu'\n";
/// Its first kernel only compiles once its body is gone, unless `WHOLE` is defined.
const TWO_KERNELS: &str = r#"
struct Scale { float by; int times; };
template <class T> __device__ T heavy(T x) { static_assert(sizeof(T) == WHOLE, "instantiated"); return x * x; }
extern "C" __global__ void __launch_bounds__(64) square(float* x, Scale scale) { *x = heavy(*x) * scale.by; }
namespace ns { template <class T> __global__ void fill(T* x) { *x = 7; } }
template __global__ void ns::fill(int*);
"#;

fn modules(whole: usize) -> Project {
    let source = format!("#define WHOLE {whole}\n{TWO_KERNELS}");
    Project::new(&[
        ("kernels.toml", MODULES),
        ("cuda/two.cu", &source),
        ("cuda/one_bf16.cu", &kernel("1")),
    ])
}

fn only(project: &Project, value: &str) -> Run {
    project.build().env("CUKILN_ONLY", value)
}

#[test]
fn a_body_that_is_left_out_is_never_instantiated() {
    let project = modules(0);
    let ran = only(&project, "*BF16*,fill").ok();
    ran.says(&["partial build: CUKILN_ONLY leaves out 1 kernel, in 1 of 2 sources"]);
    project.assert_as_nvcc(
        "out/one_bf16.sm_80.cubin",
        "-arch=sm_80 cuda/one_bf16.cu",
        &[],
    );
    let ptx = project.text("out/two.compute_80.ptx");
    assert!(
        ptx.contains("switches=partial;") && ptx.contains(", 7;"),
        "{ptx}"
    );
    assert_eq!(ptx.matches("trap;").count(), 1);
    only(&project, "square").fails(&["instantiated"]);
}

#[test]
fn widening_compiles_only_what_is_new_and_a_cached_whole_is_taken() {
    let project = modules(4);
    only(&project, "none")
        .ok()
        .says(&["3 kernels, in 2 of 2 sources"]);
    assert_eq!(only(&project, "one_bf16.cu").ok().compiles(), (1, 1));
    assert_eq!(only(&project, "one_*").ok().children(), 0);
    project
        .cukiln("build --out out --json")
        .ok()
        .says(&["one_bf16"]);
    project.cukiln("explain").ok().says(&[
        "one_bf16.sm_80.cubin: hit\n",
        "one_bf16.compute_80.ptx: hit\n",
        "two.sm_80.cubin: compiled",
    ]);
    let whole = project.read("out/two.sm_80.cubin");
    let ran = only(&project, "none").ok();
    assert_eq!((ran.children(), ran.times("partial")), (0, 0));
    assert_eq!(project.read("out/two.sm_80.cubin"), whole);
}

#[test]
fn signatures_are_those_of_a_whole_build() {
    let project = modules(4);
    let behind_pointer = "struct Node { int key; Node* next; };\n__device__ int found;\n\
                          __global__ void walk(const Node* node, void* raw) { found = node->next->key; }";
    project.write("cuda/walk.cu", behind_pointer);
    project.write("cuda/raw.cu", "__constant__ float table[4];\n__global__ void raw(void* any, const float4* v) { *(float*)any = table[1] + v->x; }");
    let ran = project.cukiln("interface").env("CUKILN_ONLY", "none").ok();
    ran.says(&["in 3 of 4 sources"]);
    let partial = project.text("kernels.interface");
    project.cukiln("interface").ok();
    assert_eq!(partial, project.text("kernels.interface"));
}

#[test]
fn a_source_that_needs_its_bodies_is_compiled_whole() {
    let project = modules(4);
    // To the search for bodies, that brace opens one.
    let source = "template <class T> __global__ void k(T* x) requires requires { *x; } { *x = 1; }\ntemplate __global__ void k(int*);";
    project.write("cuda/one_bf16.cu", source);
    project.edit(
        "kernels.toml",
        "bindings",
        "flags = ['-std=c++20']\nbindings",
    );
    only(&project, "none").ok().says(&["in 1 of 2 sources"]);
    project.assert_as_nvcc(
        "out/one_bf16.sm_80.cubin",
        "-std=c++20 -arch=sm_80 cuda/one_bf16.cu",
        &[],
    );
}

#[test]
fn a_kernel_that_launches_kernels_keeps_those_of_its_source_and_others_trap() {
    let project = Project::new(&[
        (
            "kernels.toml",
            "archs = [80]\n[[module]]\nname = 'm'\nrdc = true\nsources = '*.cu'",
        ),
        (
            "far.cu",
            "extern \"C\" __global__ void far(int* x) { *x = 2; }",
        ),
        (
            "near.cu",
            "extern \"C\" __global__ void far(int*);\nextern \"C\" __global__ void near(int* x) { *x = 3; }\n\
             extern \"C\" __global__ void parent(int* x) { near<<<1, 1>>>(x); far<<<1, 1>>>(x); }",
        ),
    ]);
    only(&project, "parent")
        .ok()
        .says(&["1 kernel, in 1 of 2 sources"]);
    let cubin = project.read("out/m.sm_80.cubin");
    let notices = cukiln_stamp::left_out::Notice::all_in(&cubin);
    assert_eq!(
        Vec::from_iter(notices.iter().map(|notice| &*notice.symbol)),
        ["far"]
    );
    project.build().ok();
    let [partial, whole] =
        [cubin, project.read("out/m.sm_80.cubin")].map(|cubin| machine_code(&cubin));
    assert!(
        partial[".text.near"] == whole[".text.near"] && partial[".text.far"] != whole[".text.far"]
    );
}

#[test]
fn a_wrong_pattern_is_an_error_and_a_partial_build_is_never_shipped() {
    let project = modules(4);
    only(&project, "*bf61*,sqare")
        .fails(&["`*bf61*` matches no source and no kernel", "one_bf16.cu"]);
    only(&project, "sqare").fails(&["the nearest names are square"]);
    only(&project, "[").fails(&["CUKILN_ONLY", "not a glob"]);
    only(&project, "none").ok();
    let prebuilt = project
        .cukiln("build --out copy")
        .env("CUKILN_PREBUILT", project.dir.join("out"));
    prebuilt
        .env("NVCC", "/no/nvcc")
        .fails(&["it is a partial build"]);
    project
        .cukiln("package")
        .env("CUKILN_ONLY", "two")
        .fails(&["can't be packaged"]);
    assert_eq!(only(&project, "another:nothing").ok().times("partial"), 0);
}

#[test]
fn a_module_refuses_the_launch_before_the_driver_sees_it() {
    let main = r#"cukiln::include_kernels!();
        use cukiln::{Buffer, Device, Launch};
        fn main() -> cukiln::Result<()> {
            let device = Device::new(0)?;
            let module = kernels::two::Module::load(&kernels::embedded()?, &device)?;
            unsafe { module.ns_fill_int(Launch::linear(1), &mut Buffer::zeros(&device, 1)?)? };
            let scale = kernels::two::Scale { by: 1.0, times: 2 };
            let refused = unsafe { module.square(Launch::linear(1), &mut Buffer::zeros(&device, 1)?, scale) };
            Ok(println!("{:?}", refused.map_err(|error| format!("{:?} {error}", error.kind()))))
        }"#;
    let project = modules(4).with_cargo(main);
    let build = |value: &str| {
        project
            .cargo("build")
            .env("CUKILN_ONLY", format!("{}:{value}", project.name))
    };
    assert_eq!(build("fill").ok().times("partial build"), 1);
    let remedy = format!("CUKILN_ONLY={}:two.cu", project.name);
    // The second GPU takes the PTX.
    for gpu in ["80", "90"] {
        let ran = project.command(project.program()).gpus(gpu).ok();
        let ran = ran.says(&[
            "LeftOut the kernel `square` of `two.cu` was left out",
            &remedy,
        ]);
        assert!(
            ran.driver_log.contains("launch _ZN2ns4fill")
                && !ran.driver_log.contains("launch square")
        );
    }
    build("fil").fails(&["`fil` matches no source", "fill"]);
    build("two.cu").ok();
    project
        .command(project.program())
        .gpus("80")
        .ok()
        .says(&["Ok(())"]);
}

const SHARED_HEADER: &str = "template <class T> __global__ void both(T* x) { *x = 1; }\n\
                             template <class T> __attribute__((noinline)) void launch(T* x) { both<<<1, 1>>>(x); }\n";
const LEFT_OUT: &str = r#"#include "both.h"
__global__ void gone(int* x) { *x = 2; }
extern "C" void from_left_out(int way) {
    int* x = nullptr;
    void* arguments[] = {&x};
    cudaKernelNodeParams node = {(void*)gone};
    cudaLaunchConfig_t config = {};
    cudaGraphNode_t added;
    cudaFuncSetAttribute(gone, cudaFuncAttributeMaxDynamicSharedMemorySize, 1);
    if (way == 1) gone<<<1, 1>>>(x);
    if (way == 2) cudaLaunchKernel((void*)gone, 1, 1, arguments, 0, 0);
    if (way == 3) cudaLaunchKernelEx(&config, gone, x);
    if (way == 4) cudaGraphAddKernelNode(&added, nullptr, nullptr, 0, &node);
    if (way == 5) launch(x);
}"#;
const KEPT: &str = r#"#include "both.h"
__global__ void gone(int* x);
extern "C" void from_kept(int way) {
    if (way == 0) launch((int*)nullptr);
    if (way == 6) cudaLaunchCooperativeKernel((void*)gone, 1, 1, nullptr, 0, 0);
}"#;
const PROGRAM: &str = "#include <stdlib.h>\nvoid from_left_out(int), from_kept(int);\n\
                       int main(int n, char** words) { from_left_out(atoi(words[1])); from_kept(atoi(words[1])); }";

fn libraries() -> Project {
    Project::new(&[
        ("both.h", SHARED_HEADER),
        ("a.cu", LEFT_OUT),
        ("b.cu", KEPT),
        ("main.c", PROGRAM),
    ])
}

/// Links the program with `files`, and tries each of the `ways` to launch. Only the first may go on.
fn assert_refused(project: &Project, files: &str, ways: std::ops::RangeInclusive<usize>) {
    project
        .command(nvcc())
        .args("-o program main.c")
        .args(files)
        .ok();
    for way in ways {
        let mut program = std::process::Command::new(project.dir.join("program"));
        let ended = program
            .arg(way.to_string())
            .current_dir(&project.dir)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        let kernel = if way == 5 { "both" } else { "gone" };
        if way == 0 {
            assert!(ended.status.success(), "{files}: {said}");
        } else {
            let is_named = said.contains(&format!("`{kernel}` of `a.cu` was left out"))
                && said.contains("a.cu, or");
            assert!(
                is_named && ended.status.signal().is_some(),
                "{files}, way {way}: {said}"
            );
        }
    }
}

/// It is part of the short set too, since toolkits launch in different ways.
pub fn every_launch_from_a_library_is_refused() {
    let project = libraries();
    for (kind, file) in [("static", "out/libops.a"), ("shared", "out/libops.so")] {
        let flags = "flags = ['-Werror=all-warnings', '-Xcompiler=-Wall,-Werror']";
        project.write("kernels.toml", format!("archs = [80]\nbindings = false\n[[library]]\nname = 'ops'\nkind = '{kind}'\n{flags}\nsources = '*.cu'"));
        only(&project, "b.cu").ok().says(&["2 kernels"]);
        assert_refused(&project, file, 0..=6);
    }
}

#[test]
fn it_works_in_nvccs_place() {
    let project = libraries();
    let compile = |value| {
        project
            .command(wrapper())
            .args("-c -MMD a.cu")
            .env("CUKILN_ONLY", value)
            .ok()
    };
    assert_eq!(compile("b.cu").output, "");
    assert!(project.text("a.d").contains("cukiln-has-left-kernels-out:"));
    project
        .command(wrapper())
        .args("-c b.cu")
        .env("CUKILN_ONLY", "b.cu")
        .ok();
    assert_refused(&project, "a.o b.o", 1..=5);
    assert_eq!(
        project.command(wrapper()).args("-c b.cu").ok().compiles(),
        (0, 0)
    );
    let exec = project
        .cukiln("exec -- nvcc -c -MMD a.cu")
        .env("XDG_DATA_HOME", project.beside("data"));
    exec.env("CUKILN_ONLY", "none")
        .ok()
        .says(&["a partial build"]);
    assert_eq!(compile("other:b.cu").compiles(), (1, 1));
    assert!(!project.text("a.d").contains("left"));
}
