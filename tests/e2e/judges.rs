//! NVIDIA's own tools judge what would go to a GPU: the driver's PTX compiler, and the disassembler.

use cukiln_tests::{Project, checkout};

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn the_drivers_compiler_takes_every_ptx_and_nvdisasm_every_cubin() {
    let conda = env!("TOOL_conda");
    let mut judged = [0, 0];
    for (dir, archs) in [
        ("kernels", "80 90 compute_80"),
        ("tests/fixtures/loader", "80 compute_80"),
        ("tests/fixtures/launching", "90 compute_90"),
    ] {
        let project = Project::from_dir(&checkout().join(dir));
        // The driver's compiler is of this toolkit's release.
        project
            .build()
            .env("CUKILN_ARCHS", archs)
            .env("NVCC", format!("{conda}/bin/nvcc"))
            .ok();
        let judge = project.beside("judge");
        project
            .command("gcc")
            .arg(checkout().join("tests/fixtures/ptx_judge.c"))
            .arg("-ldl")
            .arg("-o")
            .arg(&judge)
            .ok();
        let compile = |file: &str| {
            project
                .command(&judge)
                .arg(format!("{conda}/cuda-compat/libnvidia-ptxjitcompiler.so.1"))
                .arg(file)
        };
        for file in project.list("out").iter().map(|file| format!("out/{file}")) {
            if file.ends_with(".ptx") {
                compile(&file).ok();
                project.write(
                    "spoiled.ptx",
                    project.text(&file).replace("ret;", "return;"),
                );
                judged[0] += 1;
            } else if file.ends_with(".cubin") {
                project
                    .command(format!("{conda}/bin/nvdisasm"))
                    .arg(&file)
                    .ok()
                    .says(&["EXIT"]);
                judged[1] += 1;
            }
        }
        compile("spoiled.ptx").fails(&["return"]);
    }
    assert!(judged[0] >= 10 && judged[1] >= 10, "{judged:?}");
}

#[test]
#[cfg_attr(not(clang), ignore = "needs clang")]
fn ptx_from_llvms_back_end_is_a_source() {
    let project = Project::new(&[
        ("kernels.toml", "archs = [80, 'compute_80']\n[[module]]\nsources = ['llvm.ptx']\n"),
        ("k.cu", "struct Pair { int a; double b; };\n__attribute__((device)) int table[4];\n\
                  extern \"C\" __attribute__((global)) void scale(float* x, unsigned char n, Pair pair) { *x = n * pair.b + table[pair.a]; }"),
    ])
    .with_cargo(
        "cukiln::include_kernels!();
         fn main() -> cukiln::Result<()> {
             let module = kernels::llvm::Module::load(&kernels::embedded()?, &cukiln::Device::new(0)?)?;
             println!(\"{:?}\", module.kernel(\"scale\")?.param_sizes());
             Ok(())
         }",
    );
    let clang =
        "-S -O2 --cuda-device-only --cuda-gpu-arch=sm_60 -nocudainc -nocudalib k.cu -o llvm.ptx";
    clang
        .split(' ')
        .fold(project.command(env!("TOOL_clang")), cukiln_tests::Run::arg)
        .ok();
    project.cargo("run").gpus("80").ok().says(&["[8, 1, 16]"]);
    project
        .command(project.program())
        .gpus("90")
        .ok()
        .says(&["[8, 1, 16]"]);
    project.assert_as_nvcc(
        project.cargo_bundle().join("llvm.sm_80.cubin"),
        "-arch=sm_80 llvm.ptx",
        &[],
    );
}
