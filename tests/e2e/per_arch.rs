//! One program for several GPUs: a library for each arch, typed launchers, and the checks of libraries.

use crate::{LIBRARY, ONE_MODULE, host, kernel, simple, with_library};
use cukiln_tests::{Project, checkout};

const LAUNCHERS: &str = r#"#include <cuda_fp16.h>
#include <cstdint>
#include <vector>
enum class Mode : uint8_t { Fast, Exact = 7 };
struct Shape { int rows; float scale; };
__global__ void touch(float* x) { *x = 1; }
extern "C" int level() { return LEVEL; }
extern "C" double mix(Shape shape, Mode mode, const __half* x, size_t count, cudaStream_t stream) {
    return shape.rows * shape.scale + int(mode) + count + (x ? 100 : 0) + (stream ? 1000 : 0);
}
#if LEVEL > 1
extern "C" int fp8() { return 8; }
#endif
"#;

const PER_ARCH: &str = "archs = [75, 80, 90]
[[library]]
name = 'ops'
sources = ['ops.cu', 'standard.cu']
per_arch = true
when = [{ below_arch = 80, defines = { LEVEL = 1 } }, { min_arch = 80, defines = { LEVEL = 2 } }]
[[library]]
name = 'linked'
kind = 'static'
sources = ['linked.cu']
archs = [80]
";

const MAIN: &str = r#"#![deny(warnings)]
cukiln::include_kernels!();
use kernels::ops::{Library, Mode, Shape};
fn main() -> cukiln::Result<()> {
    for ordinal in 0..cukiln::Device::count()? {
        let device = cukiln::Device::new(ordinal)?;
        if let Err(error) = kernels::linked::check(&device) {
            println!("static on {}: {error}", device.capability());
        }
        let ops = match unsafe { Library::load(&kernels::embedded()?, &device) } {
            Ok(ops) => ops,
            Err(error) => { println!("shared on {}: {error}", device.capability()); continue }
        };
        println!("{}: level {} fp8 {:?}", device.capability(), unsafe { ops.level()? }, unsafe { ops.fp8() }.map_err(|e| e.to_string()));
        let (stream, x) = (cukiln::Stream::new(&device)?, cukiln::Buffer::<cukiln::types::F16>::zeros(&device, 1)?);
        assert_eq!(unsafe { ops.mix(Shape { rows: 4, scale: 0.5 }, Mode::Exact, &x, 20, &stream)? }, 1129.0);
        assert_eq!(unsafe { ops.size_or(cukiln::MutPtr::null(), 3)? }, 3);
    }
    let mut sum = 2i64;
    unsafe { kernels::linked::add(&mut sum, 40) };
    println!("sum {sum}");
    Ok(())
}"#;

#[test]
fn each_gpu_of_one_process_gets_its_own_build_through_typed_methods() {
    let project = Project::new(&[
        ("kernels.toml", PER_ARCH),
        ("ops.cu", LAUNCHERS),
        ("standard.cu", "#include <vector>\nextern \"C\" int size_or(std::vector<int>* v, int other) { return v ? v->size() : other; }"),
        ("linked.cu", "#include <cstdint>\n__global__ void k() {}\nextern \"C\" void add(int64_t* sum, short n) { *sum += n; }"),
    ])
    .with_cargo(MAIN);
    let ran = project.cargo("run").gpus("75,86,90,120").ok().says(&[
        "7.5: level 1 fp8 Err(\"the function `fp8` is not in",
        "it is built for sm_80, sm_90",
        "8.6: level 2 fp8 Ok(8)",
        "9.0: level 2 fp8 Ok(8)",
        "shared on 12.0: ",
        "static on 7.5: ",
        "add \"sm_120\"",
        "sum 42",
    ]);
    assert_eq!((ran.times("static on 8.6"), ran.times("warning")), (0, 0));
    let files = project.list(project.cargo_bundle());
    assert_eq!(
        files.iter().filter(|file| file.ends_with(".so")).count(),
        2,
        "80 and 90 share one: {files:?}"
    );

    let old = project.command(project.program()).gpus("80");
    old.env("TEST_DRIVER", "10020")
        .ok()
        .says(&["shared on 8.0: ", "static on 8.0: ", "driver"]);
    let verify = |arguments| project.cukiln(arguments).arg(project.cargo_bundle());
    verify("verify --device 8.6").ok().says(&["ops"]);
    verify("verify --device 12.0").fails(&["ops", "linked", "no image for this GPU"]);

    project.cukiln("interface").ok();
    project.cargo("check").env("CUKILN_SKIP", "1").ok();
    project.edit("ops.cu", "size_t count", "int count");
    project.build().fails(&["kernels.interface", "mix"]);
}

#[test]
fn a_table_for_some_archs_is_named_unless_it_has_its_own() {
    let project = with_library();
    project.edit("kernels.toml", "['sm_80']", "[80, 90]");
    let plain = project.text("kernels.toml");
    project.write(
        "kernels.toml",
        plain.clone() + "when = [{ min_arch = 90, defines = { NEW = 1 } }]",
    );
    project
        .build()
        .ok()
        .says(&["`min_arch`", "per_arch = true"]);

    project.write("hopper.cu", "#if __CUDA_ARCH__ && __CUDA_ARCH__ != 900\n#error\n#endif\n__global__ void only_hopper() {}");
    project.write(
        "kernels.toml",
        plain + "when = [{ archs = ['90a'], sources = ['hopper.cu'] }]",
    );
    assert_eq!(project.build().ok().times("per_arch"), 0);
    project
        .cukiln("inspect out")
        .ok()
        .says(&["only_hopper", "sm_90a"]);
}

#[test]
fn archs_can_be_said_as_real_crates_need() {
    let built = |top: &str, entry: &str, archs: &str| {
        let project = simple();
        project.write(
            "kernels.toml",
            format!("{top}\n[[module]]\nsources = ['cuda/a.cu']\n{entry}"),
        );
        project.build().env("CUKILN_ARCHS", archs).ok();
        let images = project.list("out").into_iter();
        let archs =
            images.filter_map(|file| Some(file.strip_prefix("a.")?.split('.').next()?.to_owned()));
        archs.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(built("archs = ['sm_30?', 'sm_80?']", "", ""), "sm_80");
    assert_eq!(
        built("ptx = 'highest'", "", "80 86"),
        "compute_86 sm_80 sm_86"
    );
    assert_eq!(built("ptx = 'only'", "", "86"), "compute_86");
    assert_eq!(built("", "min_arch = 'sm_90a'", "80 90"), "sm_90a");

    let project = simple();
    project.write(
        "kernels.toml",
        format!("require_arch = 80\npackage_archs = [80, 90]\n{ONE_MODULE}"),
    );
    project
        .build()
        .env("CUKILN_ARCHS", "75")
        .fails(&["need sm_80 or later", "sm_75"]);
    project.cukiln("package").ok().says(&[
        "covers GPUs of compute capability 8.0",
        "9.0",
        "leaves out",
    ]);
}

#[test]
fn tables_see_the_profile_and_the_toolkit_and_one_file_can_have_its_own_defines() {
    let project = with_library();
    project.write("host/l.cu", host("PROFILE + OWN"));
    project.write(
        "host/m.cu",
        "#if defined(OWN) || defined(OLD)\n#error\n#endif",
    );
    let tables = "when = [{ profile = 'debug', defines = { PROFILE = 1 } }, { profile = 'release', defines = { PROFILE = 2 } },
                          { below_toolkit = '11.0', defines = { OLD = 1 } }]
                  file = [{ sources = ['host/l.cu'], defines = { OWN = 40 } }]";
    project.write("kernels.toml", [ONE_MODULE, LIBRARY, tables].concat());
    for (profile, value) in [("debug", 41), ("release", 42)] {
        project
            .cukiln("build --profile")
            .arg(profile)
            .arg("--out")
            .arg(profile)
            .ok();
        assert_eq!(project.call(profile, "host", "value"), value);
    }
}

#[test]
#[cfg_attr(
    system_nvcc,
    ignore = "needs a machine with no toolkit on PATH or in a system folder"
)]
fn a_build_script_can_look_before_it_compiles_and_go_on_without_cuda() {
    let project = simple()
        .with_cargo("cukiln::include_kernels!();\nfn main() { println!(\"{}\", env!(\"FOUND\")) }");
    project.write(
        "build.rs",
        r#"fn main() {
            let mut build = cukiln_build::Build::new();
            build.config("kernels.toml").optional(true);
            println!("cargo::rustc-env=FOUND={:?}", build.probe().unwrap().map(|toolkit| toolkit.archs));
            let built = build.compile();
            println!("cargo::warning=has a bundle: {}", built.bundle.is_some());
        }"#,
    );
    project
        .cargo("run")
        .ok()
        .says(&["Some([\"sm_80\"])", "has a bundle: true"]);
    project.cukiln("interface").ok();
    crate::no_toolkit::bare(&project, "run")
        .ok()
        .says(&["None", "has a bundle: false"]);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs conda-forge: install micromamba and run `cargo xtask test`"
)]
fn static_libraries_of_two_cuda_majors_do_not_link_together() {
    let project = Project::new(&[]).with_cargo("fn main() { println!(\"{}\", unsafe { old::kernels::old::old() + new::kernels::new::new() }) }");
    project.remove("build.rs");
    let root = checkout().display();
    for name in ["old", "new"] {
        let write = |file, text: String| project.write(format!("{name}/{file}"), text);
        write(
            "Cargo.toml",
            format!(
                "[package]\nname = '{name}'\nedition = '2021'\n[build-dependencies]\ncukiln-build.path = '{root}/build-support'\n\
             [dependencies]\ncukiln = {{ path = '{root}/runtime', features = ['tuning'] }}\n"
            ),
        );
        write(
            "kernels.toml",
            format!(
                "archs = [80]\n[[library]]\nname = '{name}'\nkind = 'static'\nsources = ['l.cu']\n"
            ),
        );
        write(
            "l.cu",
            format!("__global__ void k_{name}() {{}}\nextern \"C\" int {name}_() {{ return 21; }}"),
        );
        write("src/lib.rs", "cukiln::include_kernels!();".into());
        write(
            "build.rs",
            format!(
                "fn main() {{ println!(\"cargo::rerun-if-env-changed={name}_NVCC\");\n\
             if let Ok(nvcc) = std::env::var(\"{name}_NVCC\") {{ std::env::set_var(\"NVCC\", nvcc) }}\ncukiln_build::build(); }}"
            ),
        );
    }
    project.edit("src/main.rs", "::old()", "::old_()");
    project.edit("src/main.rs", "::new()", "::new_()");
    project.write(
        "Cargo.toml",
        project.text("Cargo.toml") + "old.path = 'old'\nnew.path = 'new'\n",
    );
    project.cargo("run").ok().says(&["42"]);
    let mixed = project
        .cargo("build")
        .env("old_NVCC", format!("{}/bin/nvcc", env!("TOOL_conda")));
    mixed.fails(&[
        "different_major_versions_of_the_CUDA_runtime",
        "libold",
        "libnew",
    ]);
}

#[test]
fn a_library_that_needs_a_newer_glibc_says_so() {
    let project = with_library();
    project.write("future/libc.c", "int from_the_future() { return 1; }");
    project.write(
        "future/versions",
        "GLIBC_2.999 { global: from_the_future; };",
    );
    let gcc = "-shared -fPIC future/libc.c -Wl,--version-script=future/versions,-soname,libm.so.6 -o future/libfuture.so";
    gcc.split(' ')
        .fold(project.command("gcc"), cukiln_tests::Run::arg)
        .ok();
    project.write(
        "host/l.cu",
        "extern \"C\" int from_the_future();\n".to_owned() + &host("from_the_future()"),
    );
    project.write(
        "kernels.toml",
        project.text("kernels.toml") + "links = ['future']\nlink_search = ['future']\n",
    );
    project.build().ok();
    let bundle = cukiln::Bundle::from_dir(project.dir.join("out")).unwrap();
    // SAFETY: it has no constructors of its own.
    let error = unsafe { bundle.library("host") }.unwrap_err().to_string();
    assert!(
        error.contains("needs a newer glibc") && error.contains("GLIBC_2.999"),
        "{error}"
    );
}

#[test]
fn compressed_images_are_far_smaller_and_checked_as_ever() {
    let project = simple().with_cargo(
        "cukiln::include_kernels!();
         fn main() -> cukiln::Result<()> {
             let module = kernels::a::Module::load(&kernels::embedded()?, &cukiln::Device::new(0)?)?;
             unsafe { module.k(cukiln::Launch::linear(1), cukiln::MutPtr::null()) }
         }",
    );
    let copies: String = (0..40)
        .map(|n| kernel("1").replace(" k(", &format!(" k{n}(")))
        .collect();
    project.write("cuda/a.cu", kernel("1") + &copies);
    project.cukiln("build --out plain").ok();
    project.write("kernels.toml", format!("compress = true\n{ONE_MODULE}"));
    assert_eq!(project.build().ok().compiles(), (0, 0));
    let mut packed = project.read("out/a.sm_80.cubin.zst");
    assert!(packed.len() * 8 < project.read("plain/a.sm_80.cubin").len());
    project.cukiln("verify out --device 8.0").ok();
    let middle = packed.len() / 2;
    packed[middle] ^= 1;
    project.write("out/a.sm_80.cubin.zst", packed);
    project
        .cukiln("verify out --device 8.0")
        .fails(&["a.sm_80.cubin.zst", "damaged"]);

    project.cargo("build").fails(&["compress", "feature"]);
    project.use_every_feature();
    assert!(
        project
            .cargo("run")
            .gpus("80")
            .ok()
            .driver_log
            .contains("launch k ")
    );
}
