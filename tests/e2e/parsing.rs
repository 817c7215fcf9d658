//! The digest after parsing: an edit that leaves the device code alone skips the optimiser, and no
//! other edit does. `CUKILN_VERIFY` compiles each result again, which makes it the judge.

use crate::LIBRARY;
use cukiln_tests::{Project, Ran, toolkit_version};

const SOURCE: &str = r#"
extern "C" int value() { return 1; }
struct /*align*/ Pair { float a, b; };
__constant__ int table[2] = {1, 2};
__device__ /*inline*/ float step(float x, int n) { /*assume*/ return x * n + table[n & 1]; }
extern "C" __global__ void /*bounds*/ k(const Pair* /*restrict*/ in, float* out, int n) {
    float sum = 0;
#pragma unroll 2
    for (int i = 0; i < n; i++) sum += step(in[i].a, i) + in[i].b;
    asm volatile("add.f32 %0, %0, 1.0;" : "+f"(sum) /*clobber*/);
    out[0] = sum;
    out[1] = in[0].a;
}
"#;

/// Edits that change the PTX, each with the oldest CUDA that has it.
const MATTERING: [(&str, &str, (u32, u32)); 12] = [
    ("unroll 2", "unroll 4", (11, 8)),
    ("/*bounds*/", "__launch_bounds__(128)", (11, 8)),
    ("/*bounds*/", "__maxnreg__(40)", (12, 4)),
    ("/*bounds*/", "__cluster_dims__(2, 1, 1)", (12, 0)),
    ("/*restrict*/", "__restrict__", (11, 8)),
    ("/*assume*/", "__builtin_assume(n == 4);", (11, 8)),
    ("/*inline*/", "__noinline__", (11, 8)),
    ("/*align*/", "__align__(8)", (11, 8)),
    ("add.f32", "mul.f32", (11, 8)),
    ("/*clobber*/", ": : \"memory\"", (11, 8)),
    ("{1, 2}", "{1, 3}", (11, 8)),
    ("out[1] =", "out[__builtin_LINE()] =", (11, 8)),
];

fn project(entry: &str, file: &str) -> Project {
    let project = Project::new(&[
        ("kernels.toml", &format!("archs = ['sm_90']\n{entry}")),
        (file, SOURCE),
    ]);
    let first = steps(&build(&project));
    let has = |step: &str| first.iter().any(|ran| ran == step);
    assert!(has("front end") && !has("parse"), "{first:?}");
    project
}

fn build(project: &Project) -> Ran {
    project.build().arg("--json").env("CUKILN_PARSE", "1").ok()
}

fn steps(ran: &Ran) -> Vec<String> {
    serde_json::from_value(ran.json()["units"][0]["steps"].clone()).unwrap()
}

#[test]
fn every_edit_that_matters_gives_plain_nvccs_code() {
    let project = project("[[module]]\nsources = ['a.cu']\n", "a.cu");
    for (old, new, (major, minor)) in MATTERING {
        if toolkit_version() >= cukiln_stamp::CudaVersion::new(major, minor) {
            project.write("a.cu", SOURCE.replace(old, new));
            assert!(
                steps(&build(&project)).contains(&"front end".into()),
                "{new}"
            );
            project.assert_as_nvcc("out/a.sm_90.cubin", "-arch=sm_90 a.cu", &[]);
        }
    }
}

#[test]
fn an_unused_helper_skips_the_optimiser_from_the_first_edit_on() {
    let project = project("[[module]]\nsources = ['a.cu']\n", "a.cu");
    for helper in [
        "template <class T> __device__ T unused(T x) { return x; }",
        "inline __device__ int spare() { int idle; return 1; }",
    ] {
        project.write("a.cu", format!("{helper}\n{SOURCE}"));
        let ran = build(&project);
        assert_eq!(steps(&ran), ["preprocess", "parse"]);
        assert_eq!(
            ran.times("a.cu(1): warning"),
            helper.matches("idle").count()
        );
        project
            .build()
            .arg("--verify")
            .ok()
            .says(&["verified 1 cached"]);
    }
    // The names of parameters are not in the PTX, but they are in the bindings.
    project.edit("a.cu", "out", "result");
    build(&project);
    assert!(project.text("out/bundle.toml").contains("result:*f32:8"));
}

#[test]
fn a_host_edit_compiles_only_the_host_code() {
    let project = project(LIBRARY, "host/a.cu");
    project.edit("host/a.cu", "return 1;", "return 2;");
    assert_eq!(
        steps(&build(&project)),
        [
            "preprocess",
            "split",
            "parse",
            "pack",
            "compile",
            "signatures"
        ]
    );
    assert_eq!(project.call("out", "host", "value"), 2);
    project
        .build()
        .arg("--verify")
        .ok()
        .says(&["no difference"]);
}

/// Its optimiser works for many times as long as its parser.
const SLOW: &str = "extern \"C\" __global__ void k(float* p) {\nfloat sum = 0;\n#pragma unroll\n\
                    for (int i = 0; i < 400; i++) sum += sinf(p[i]);\n*p = sum; }\n";

#[test]
fn it_is_taken_only_where_it_will_be_repaid() {
    let config = "archs = ['compute_80']\n[[module]]\nsources = ['a.cu']\n";
    let quick = crate::kernel("1");
    for (source, is_published, parses) in [
        (SLOW, false, true),
        (SLOW, true, false),
        (&quick, false, false),
    ] {
        let project = Project::new(&[
            ("kernels.toml", config),
            ("a.cu", source),
            ("Cargo.toml", "[package]\nname = 'app'\n"),
        ]);
        if is_published {
            project.write("Cargo.toml.orig", "");
        }
        assert_eq!(project.build().ok().started("cicc"), 1);
        project.write(
            "a.cu",
            format!("{source}inline int unused() {{ return 1; }}\n"),
        );
        let second = if parses { "parse" } else { "front end" };
        assert_eq!(
            steps(&project.build().arg("--json").ok()),
            ["preprocess", second]
        );
    }
}

#[test]
fn a_cicc_whose_parsed_program_says_nothing_never_serves_stale_code() {
    // What it leaves in place of the program: nothing, or always the same whole program.
    let faults = [
        ": > \"$out\"",
        "cp -n \"$out\" \"$0.first\"; cp \"$0.first\" \"$out\"",
    ];
    for fault in faults {
        let project = crate::simple();
        let nvcc = project.toolkit_copy("toolkit", &[]);
        let real = cukiln_tests::nvcc().with_file_name("../nvvm");
        std::fs::remove_file(project.beside("toolkit/nvvm")).unwrap();
        let body = format!(
            "'{}/bin/cicc' \"$@\" || exit\nfor word; do [ \"$last\" = -o ] && out=$word; last=$word; done\n\
             case \"$*\" in *--no-line-numbers*) {fault};; esac",
            real.display()
        );
        project.script("../toolkit/nvvm/bin/cicc", &body);
        std::os::unix::fs::symlink(
            real.join("libdevice"),
            project.beside("toolkit/nvvm/libdevice"),
        )
        .unwrap();
        for value in ["1", "2", "3"] {
            project.write("cuda/a.cu", crate::kernel(value));
            let ran = project
                .build()
                .env("NVCC", &nvcc)
                .env("CUKILN_PARSE", "1")
                .ok();
            // From the second build on, the faulty parse is at least tried.
            assert_eq!(ran.started("cicc") > 1, value != "1");
            project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
        }
    }
}
