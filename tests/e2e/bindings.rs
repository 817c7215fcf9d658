//! Generated bindings, down to the bytes that reach the driver.

use crate::{ONE_MODULE, simple};
use cukiln_tests::{Project, checkout};

fn check_types(nvcc: &std::path::Path) {
    let project = Project::from_dir(&checkout().join("tests/fixtures/types"));
    let main = project.text("src/main.rs");
    let project = project.with_cargo(&main);
    project.cargo("build").env("NVCC", nvcc).ok();
    // A cubin of each parameter layout, and PTX.
    for gpu in ["80", "90", "120"] {
        let log = project.command(project.program()).gpus(gpu).ok().driver_log;
        let launches = log
            .lines()
            .filter(|line| line.starts_with("launch "))
            .filter_map(|line| Some(line.split_once(">>>")?.1.trim()));
        let expected: Vec<_> = main
            .lines()
            .filter_map(|line| line.trim().strip_prefix("//="))
            .map(str::trim)
            .collect();
        assert_eq!(launches.clone().count(), expected.len());
        for (found, expected) in launches.zip(expected) {
            let fits = found.len() == expected.len()
                && found
                    .chars()
                    .zip(expected.chars())
                    .all(|(found, wanted)| wanted == '.' || found == wanted);
            assert!(fits, "on {gpu}:\n   found {found}\nexpected {expected}");
        }
    }
    project
        .cargo("clippy -- -D warnings")
        .env("NVCC", nvcc)
        .ok();
}

#[test]
fn every_kind_of_parameter_reaches_the_driver_byte_for_byte() {
    check_types(cukiln_tests::nvcc());
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs the conda-forge packages: install micromamba and run `cargo xtask test`"
)]
fn the_second_toolkit_gives_the_same_bindings() {
    check_types(concat!(env!("TOOL_conda"), "/bin/nvcc").as_ref());
}

#[test]
fn a_changed_signature_fails_to_compile() {
    let main = "cukiln::include_kernels!();\npub fn call(m: kernels::a::Module, x: &cukiln::Buffer<f32>) { unsafe { m.k(cukiln::Launch::linear(1), 1i32, x).unwrap() } }\nfn main() {}";
    let project = simple().with_cargo(main);
    let check = |parameters: &str| {
        project.write(
            "cuda/a.cu",
            format!("extern \"C\" __global__ void k({parameters}) {{}}"),
        );
        project.cargo("check")
    };
    check("int n, const float* x").ok();
    check("int n, const float* x, int more").fails(&["takes 4 arguments"]);
    check("long n, const float* x").fails(&["expected `i64`, found `i32`"]);
    check("int n, float* x").fails(&["MutPtr<f32>"]);
    check("int n, const double* x").fails(&["Ptr<f64>"]);
}

#[test]
fn a_kernel_whose_parameters_depend_on_the_arch_gets_no_method() {
    let project = simple();
    project.write("cuda/a.cu", "struct S { char c[__CUDA_ARCH__ / 100]; };\nextern \"C\" __global__ void odd(S s) {}\nextern \"C\" __global__ void even(int n) {}");
    project
        .build()
        .env("CUKILN_ARCHS", "80 90")
        .ok()
        .says(&["only be launched by name: odd"]);
    assert!(
        !project.text("out/bundle.toml").contains("kernel odd")
            && project.text("out/bundle.toml").contains("kernel even")
    );
}

#[test]
fn a_struct_that_one_arch_or_variant_never_reads_keeps_its_type() {
    let main = "cukiln::include_kernels!();\nuse kernels::a::*;\npub fn call(m: Module, p: &cukiln::Buffer<Params>, inner: &cukiln::Buffer<Inner>) \
                { unsafe { m.k(cukiln::Launch::linear(1), p, Params { inner: inner.as_ptr() }).unwrap() } }\nfn main() {}";
    let project = simple().with_cargo(main);
    let source = "struct Inner { int a; };\nstruct Params { const Inner* inner; };\nstruct Unread;\n\
                  extern \"C\" __global__ void k(const Params* p, Params q) {\n#if __CUDA_ARCH__ >= 900 && READ\nif (p->inner->a) __trap();\n#endif\n}\n";
    project.write("cuda/a.cu", source);
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}variants = {{ READ = [0, 1] }}\n"),
    );
    project.cargo("check").env("CUKILN_ARCHS", "80 90").ok();
    project.cukiln("interface").env("CUKILN_ARCHS", "90").ok();
    project.cargo("check").ok();
}

#[test]
fn names_depend_on_neither_the_arch_nor_a_position() {
    let main = "cukiln::include_kernels!();\nuse {cukiln::*, kernels::a::thrust_complex_float as Complex};\nfn main() -> Result<()> {\n\
                let (m, z) = (kernels::a::Module::load(&kernels::embedded()?, &Device::new(0)?)?, MutPtr::<Complex>::null());\n\
                unsafe { m.plain(Launch::linear(1), z)?; m.square_thrust_complex_float(Launch::linear(1), z) } }";
    let project = simple().with_cargo(main);
    let source = "#include <thrust/complex.h>\nextern \"C\" __global__ void plain(thrust::complex<float>* z) { *z *= z[1]; }\n\
                  template <class T> __global__ void square(T* z) { *z *= *z; }\ntemplate __global__ void square(thrust::complex<float>*);\n\
                  template <class... T> __global__ void pack(T... a) {}\ntemplate __global__ void pack(int, float);\n";
    project.write("cuda/a.cu", source);
    project.edit("kernels.toml", "archs", "flags = '-std=c++17'\narchs");
    project.cukiln("interface").ok();
    assert!(
        project
            .text("kernels.interface")
            .contains(" a:i32:4 a:f32:4"),
        "{}",
        project.text("kernels.interface")
    );
    for gpu in ["86", "90"] {
        let log = project
            .cargo("run")
            .env("CUKILN_ARCHS", "86 90")
            .gpus(gpu)
            .ok()
            .driver_log;
        assert!(log.contains(&format!("_{gpu}0")), "{log}");
    }
}

#[test]
fn no_name_of_the_users_clashes_in_generated_rust() {
    let clashing = "struct Params { char flag; alignas(8) int n; int _pad1; };\n\
                    enum type { self, self_ };\nenum __DECLARED { one };\nunion __Bindings { int a; };\nunion __arg { int a; };\n\
                    struct Opaque1Align1 { int mine; };\nstruct Empty {};\nstruct Self { int a; };\nstruct Self_ { int b; };\n\
                    extern \"C\" __global__ void k(Params p, enum type type, enum __DECLARED __DECLARED, __Bindings b, \
                    union __arg __arg, Opaque1Align1 o, Empty e, Self s, Self_ t, int* None) {}\n";
    let main = "cukiln::include_kernels!();\nuse kernels::a::*;\n\
                pub const PARAMS: Params = Params { flag: 0, _pad1_: [0; 7], n: 0, _pad1: 1i32 };\n\
                pub const MINE: Opaque1Align1 = Opaque1Align1 { mine: 1 };\n\
                fn main() { let _ = (kernels::self_::Module::__DECLARED_, kernels::self__::Module::load, kernels::open(\".\")); }";
    let project = simple().with_cargo(main);
    project.write("cuda/a.cu", clashing);
    project.write(
        "cuda/self.cu",
        "extern \"C\" __global__ void __DECLARED() {}",
    );
    for module in ["self_", "AsRef", "str", "u8", "Some", "std", "open"] {
        project.write(format!("cuda/{module}.cu"), crate::kernel("1"));
    }
    project.cargo("check").ok();
}

#[test]
fn an_edited_interface_file_cannot_add_code() {
    let project = simple().with_cargo("cukiln::include_kernels!();\nfn main() {}");
    project.write(
        "kernels.interface",
        "format 1\nmodule a sm_80\nkernel k k(){}pub/**/fn/**/extra -\n",
    );
    project
        .cargo("check")
        .env("CUKILN_SKIP", "1")
        .fails(&["kernels.interface:3", "cannot read this line"]);
}

#[test]
fn a_crate_that_names_no_edition_is_told_of_a_wrong_type() {
    let project = simple();
    // The first edition takes a system header's 128-bit integer for `long long`.
    project.write("system/wide.h", "struct Sum { __int128 total; };\n");
    project.write(
        "cuda/b.cu",
        "#include <wide.h>\nextern \"C\" __global__ void add(Sum* sum) { sum->total += 1; }",
    );
    for (edition, notes) in [("", 1), ("bindings = 1", 0), ("bindings = 2", 0)] {
        let config = format!(
            "{edition}\nsystem_include = ['system']\n{}",
            crate::ONE_MODULE
        );
        project.write("kernels.toml", config);
        assert_eq!(
            project
                .build()
                .ok()
                .times("a wrong type: add. Set `bindings = 2`"),
            notes
        );
    }
}
