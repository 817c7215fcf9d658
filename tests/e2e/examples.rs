//! Every Rust example in the docs compiles. The guide's and the README's are whole files, and other tests run those.

use cukiln_tests::{Project, checkout};

/// The kernels that the examples speak of.
const KERNELS: [(&str, &str); 3] = [
    (
        "kernels.toml",
        "archs = [80]\nbindings = 2\n\
         [[module]]\nsources = ['axpy.cu']\n\
         [[module]]\nsources = ['matmul.cu']\nvariants = { TILE = [8, 16] }\n\
         [[library]]\nname = 'ops'\nsources = ['ops.cu']\n",
    ),
    (
        "axpy.cu",
        r#"#include <cuda_fp16.h>
extern "C" __global__ void axpy_f32(unsigned n, float a, const float* x, float* y) {}
extern "C" __global__ void scale_f16(unsigned n, __half factor, __half* x) {}
template <class T, int HEAD_DIM> __global__ void attend(const T* x, T* y) {}
template __global__ void attend<float, 64>(const float*, float*);
template __global__ void attend<__half, 64>(const __half*, __half*);
template __global__ void attend<__half, 128>(const __half*, __half*);
"#,
    ),
    (
        "ops.cu",
        r#"extern "C" int launch_fill(float* x, int n, float value, cudaStream_t stream) { return 0; }"#,
    ),
];

/// What an example takes for granted, by a word that only it has. The first that fits counts.
const GIVEN: [(&str, &str); 7] = [
    (
        "Tuner",
        "device: Device, a: Buffer<f32>, b: Buffer<f32>, mut c: Buffer<f32>",
    ),
    (
        "attend",
        "module: Axpy, launch: Launch, head_dim: i32, x: Buffer<F16>, mut y: Buffer<F16>",
    ),
    (
        "launch_fill",
        "bundle: Bundle, device: Device, stream: Stream, mut x: Buffer<f32>",
    ),
    (
        "cudarc",
        "module: Axpy, context: Arc<CudaContext>, stream: Arc<CudaStream>",
    ),
    (
        "axpy_f32",
        "module: Axpy, stream: Stream, n: usize, x: Buffer<f32>, mut y: Buffer<f32>",
    ),
    ("pooled_zeros", "device: Device"),
    ("", ""),
];

const PRELUDE: &str = "#![allow(unused)]
#![deny(deprecated)]
cukiln::include_kernels!();
use cudarc::driver::{CudaContext, CudaStream};
use cukiln::{Buffer, Bundle, Device, Launch, Stream, types::F16};
use half::f16;
use kernels::axpy::Module as Axpy;
use std::sync::Arc;
fn main() {}
";

#[test]
fn every_rust_example_in_the_docs_compiles() {
    let mut program = PRELUDE.to_owned();
    let mut script = "#![allow(unused)]\nfn main() { cukiln_build::build(); }\n".to_owned();
    let mut count = 0;
    for (page, text) in cukiln_tests::tree(&checkout().join("docs")) {
        if page.ends_with("guide.md") {
            continue;
        }
        for rest in String::from_utf8_lossy(&text).split("```rust\n").skip(1) {
            let (example, _) = rest.split_once("```").unwrap();
            count += 1;
            if example.contains("cukiln_build::") {
                script += &format!("mod example_{count} {{\n{example}}}\n");
                continue;
            }
            let (_, given) = GIVEN
                .iter()
                .find(|(word, _)| example.contains(word))
                .unwrap();
            program += &format!(
                "// {}\nfn example_{count}({given}) -> Result<(), Box<dyn std::error::Error>> {{\n{example}Ok(())\n}}\n",
                page.display()
            );
        }
    }
    assert!(count >= 7, "only {count} examples were found");

    let project = Project::new(&KERNELS).with_cargo(&program);
    project.write("build.rs", script);
    project.write(
        "matmul.cu",
        project.read(checkout().join("kernels/cuda/matmul.cu")),
    );
    project.use_every_feature();
    project.cargo("build").ok();
}
