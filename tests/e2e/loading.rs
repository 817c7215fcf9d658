//! Choosing images, loading them and launching.

use crate::simple;
use cukiln_tests::{Project, Run, checkout, test_driver};

fn loader() -> Project {
    let project = Project::from_dir(&checkout().join("tests/fixtures/loader"));
    let main = project.text("src/main.rs");
    let project = project.with_cargo(&main);
    project.cargo("build").ok();
    project
}

fn run(project: &Project, what: &str) -> Run {
    project.command(project.program()).arg(what)
}

#[test]
fn each_machine_gets_the_most_specific_image_or_a_refusal() {
    let project = simple();
    let rows: [(&str, &[(&str, &str)]); _] = [
        (
            "80",
            &[
                ("8.6", "sm_80"),
                ("9.0", "!sm_90"),
                ("7.5", "!sm_75"),
                ("8.7", "!sm_87"),
            ],
        ),
        (
            "80 86 87 compute_80",
            &[
                ("8.0", "sm_80"),
                ("8.9", "sm_86"),
                ("8.7", "sm_87"),
                ("9.0", "compute_80"),
                ("11.0", "compute_80"),
            ],
        ),
        ("compute_100 compute_103", &[("10.1", "compute_100")]),
        ("87", &[("8.9", "!sm_89")]),
        ("90a+PTX", &[("9.0", "sm_90a"), ("10.0", "!sm_100")]),
        ("90 90a", &[("9.0", "sm_90a")]),
        (
            "100f",
            &[
                ("10.3", "sm_100f"),
                ("10.1", "!sm_101"),
                ("12.0", "!sm_120"),
            ],
        ),
        ("100a", &[("10.3", "!sm_103")]),
        (
            "compute_90 compute_100f",
            &[("10.3", "compute_100f"), ("12.0", "compute_90")],
        ),
    ];
    for (archs, machines) in rows {
        project.build().env("CUKILN_ARCHS", archs).ok();
        for (device, outcome) in machines {
            let verify = project.cukiln("verify out --device").arg(device);
            match outcome.strip_prefix('!') {
                Some(add) => verify.fails(&[
                    "no image for this GPU",
                    "built for sm_",
                    &format!("add \"{add}\""),
                ]),
                None => verify.ok().says(&[&format!("a: {outcome} on {device}")]),
            };
        }
    }
    project
        .cukiln("verify out")
        .gpus("103,90")
        .ok()
        .says(&["compute_100f on 10.3", "compute_90 on 9.0"]);
    project
        .cukiln("verify out")
        .ok()
        .says(&["2 artifacts intact", "no CUDA driver"]);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs the conda-forge packages: install micromamba and run `cargo xtask test`"
)]
fn the_drivers_version_limits_ptx_more_than_cubins() {
    let project = simple();
    let verify = |device: &str, driver: &str| {
        project.cukiln(&format!("verify out --device {device} --driver {driver}"))
    };
    project.build().env("CUKILN_ARCHS", "80+PTX").ok();
    verify("9.0", "12.9").fails(&[
        &format!("CUDA {}", cukiln_tests::toolkit_version()),
        "CUDA 12.9 driver",
        "update the NVIDIA driver",
        "rebuild with a CUDA toolkit",
    ]);
    verify("8.0", "12.4").fails(&["too old", "toolkit 12.x"]);
    project
        .build()
        .env("CUKILN_ARCHS", "80+PTX")
        .env("NVCC", concat!(env!("TOOL_conda"), "/bin/nvcc"))
        .ok();
    verify("8.0", "12.4").ok().says(&["sm_80"]);
    verify("9.0", "12.8").fails(&["CUDA 12.9", "add a cubin with \"sm_90\""]);
    verify("9.0", "12.9").ok().says(&["compute_80"]);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs the conda-forge packages: install micromamba and run `cargo xtask test`"
)]
fn no_driver_the_real_stub_and_the_real_driver_without_a_device_differ() {
    let (project, conda) = (loader(), env!("TOOL_conda"));
    let stub = format!(
        "{conda}/targets/{}-linux/lib/stubs/libcuda.so",
        std::env::consts::ARCH
    );
    run(&project, "launch").fails(&["NoDriver: no CUDA driver", "/no/libcuda.so.1"]);
    run(&project, "launch")
        .env("CUKILN_DRIVER", "libm.so.6")
        .fails(&["NoDriver", "lacks cuInit"]);
    run(&project, "launch")
        .env("CUKILN_DRIVER", stub)
        .fails(&["StubDriver", "stubs"]);
    let real = [
        ("CUKILN_DRIVER", ""),
        ("CUDA_VISIBLE_DEVICES", ""),
        ("LD_LIBRARY_PATH", &format!("{conda}/cuda-compat")),
    ];
    run(&project, "launch")
        .envs(&real)
        .fails(&["NoDevice: no CUDA device"]);
    project
        .cukiln("doctor")
        .envs(&real)
        .fails(&["supports CUDA 12.9"]);
}

#[test]
fn launches_reach_the_driver_and_mistakes_do_not() {
    let project = loader();
    let log = |what, gpus| run(&project, what).gpus(gpus).ok().driver_log;
    assert!(log("launch", "86").starts_with(
        "load cubin 80 on 86\nlaunch scale <<<4,2,1|32,1,1|0|default>>> 01000000 0000000000000000\n"
    ));
    assert!(log("by-name", "86").contains(">>> 02000000 0300000000000000\n"));
    assert_eq!(log("shared", "86").matches("|65536|").count(), 2);
    assert!(log("cluster", "90").contains("cluster 2,2,1\nlaunch scale <<<4,2,1|"));
    assert!(
        log("newer", "80").contains("launch newer")
            && log("launch", "75").contains("launch scale")
            && !log("empty", "80").contains("launch")
    );
    let mistakes: [(&str, &[&str]); _] = [
        (
            "newer",
            &[
                "KernelNotInImage",
                "m.sm_75.cubin",
                "built for sm_80, compute_80",
            ],
        ),
        ("misspelt", &["UnknownName", "did you mean `scale`?"]),
        ("no-module", &["UnknownName", "did you mean `m`?"]),
        ("too-few", &["InvalidArgument", "takes 2 arguments"]),
        ("too-wide", &["InvalidArgument", "[4, 8] bytes", "[8, 8]"]),
        ("too-shared", &["InvalidArgument", "102400", "101376"]),
        ("cluster", &["Unsupported", "9.0"]),
        ("ordinal", &["NoDevice", "no CUDA device 7"]),
    ];
    for (what, words) in mistakes {
        assert!(
            !run(&project, what)
                .gpus("75")
                .fails(words)
                .driver_log
                .contains("launch")
        );
    }
    assert!(
        !run(&project, "launch")
            .gpus("70")
            .fails(&["Refused(Arch)"])
            .driver_log
            .contains("load")
    );
    run(&project, "launch").gpus("").fails(&["NoDevice"]);
    run(&project, "launch")
        .gpus("90")
        .env("TEST_JIT_ERROR", "line 9: no good")
        .fails(&["CUDA_ERROR_INVALID_PTX (218)", "log: line 9: no good"]);
    let old = |what| {
        run(&project, what)
            .gpus("90")
            .env("CUKILN_DRIVER", test_driver(true))
    };
    old("launch").ok();
    old("cluster").fails(&["Unsupported", "CUDA 11.8"]);

    let threads = log("threads", "86,90");
    let count = |line| threads.matches(line).count();
    assert_eq!(
        [
            "load cubin 80 on 86",
            "load ptx 80 on 90",
            "|stream>>>",
            "beside events, 2 objects"
        ]
        .map(count),
        [1, 1, 32, 1]
    );

    let ran = run(&project, "resources")
        .arg(project.cargo_bundle())
        .gpus("80")
        .ok();
    assert!(
        ran.says(&["did you mean `table`?", "[1.0, 2.0] [1, 2, 3, 4] 3ms"])
            .driver_log
            .ends_with("live 0 objects 0 contexts\n")
    );
}

#[test]
fn gpu_check_passes_nothing_that_it_did_not_see() {
    let project = Project::new(&[]);
    let program = cukiln_tests::gpu_check();
    // cudarc opens the driver by its usual name.
    std::os::unix::fs::symlink(test_driver(false), project.beside("libcuda.so")).unwrap();
    let check = || {
        let check = project.command(&program).env("TEST_LOG", "/dev/null");
        check.env("LD_LIBRARY_PATH", project.beside(""))
    };
    check().fails(&["needs a GPU", "no CUDA driver"]);
    // The test driver computes nothing, so the numbers must be wrong and all else right.
    let ran = check().gpus("90").fails(&[
        "FAILED  axpy (best image): differs from the CPU",
        "FAILED  rotate, in clusters (PTX): differs",
        "ok      allocations",
    ]);
    assert_eq!(
        (
            ran.times("ok      refusal "),
            ran.times("ok      tuning the matmul: TILE=16")
        ),
        (11, 1),
        "{}",
        ran.output
    );
    ran.says(&[
        "FAILED  a cooperative launch: differs",
        "FAILED  a dependent launch: differs",
        "FAILED  a tensor map: differs",
        "FAILED  dynamic parallelism: differs",
        "FAILED  ordering beside cudarc: differs from the CPU: 0 for 5",
        "ok      an exception from Thrust",
        "ok      a stream dropped under its kernel",
        "ok      a pooled buffer dropped under its kernel",
        "ok      beside a long kernel",
        "ok      eight threads",
        "ok      reloaded modules",
        "ok      a fault is reported by every later call",
        "ok      a fault in the tuner's last variant",
        "time    a launch on a non-blocking stream with a Buffer alive",
    ]);
    let old = check().gpus("90").env("TEST_DRIVER", "11080").ok();
    old.says(&[
        "skipped axpy (PTX)",
        "skipped axpy (library)",
        "skipped tuning",
        "No kernel was run",
    ]);
}
