//! The opt-in switches that may change the machine code.

use crate::simple;

#[test]
fn share_front_end_is_accepted_and_leaves_each_arch_its_own_code() {
    let project = simple();
    project.edit(
        "kernels.toml",
        "archs = ['sm_80']",
        "share_front_end = true\narchs = [80, 86]",
    );
    assert_eq!(project.build().ok().compiles(), (2, 2));
    project.assert_as_nvcc("out/a.sm_86.cubin", "-arch=sm_86 cuda/a.cu", &[]);
}

#[test]
fn fast_code_is_keyed_stamped_and_flagged_in_a_release_build() {
    let project = simple();
    project.build().ok();
    let fast = || project.build().env("CUKILN_FAST", "1");
    assert_eq!(fast().ok().compiles(), (1, 1));
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 -Ofc=max cuda/a.cu", &[]);
    project.cukiln("inspect out").ok().says(&["switches: fast"]);
    fast()
        .env("PROFILE", "release")
        .ok()
        .says(&["unoptimised device code"]);
    assert_eq!(project.build().ok().children(), 0);
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
}

#[test]
fn a_compile_that_fails_without_the_optimiser_names_the_variable() {
    let project = simple();
    project.write("cuda/a.cu", "#error refused\n");
    let plain = project.build().fails(&["refused"]);
    assert!(!plain.output.contains("CUKILN_FAST"), "{}", plain.output);
    let fast = project.build().env("CUKILN_FAST", "1");
    fast.fails(&["refused", "help: try without CUKILN_FAST"]);
}

#[test]
fn debug_information_is_there_only_on_request() {
    let project = simple();
    let has = |section: &str| {
        cukiln_stamp::elf::sections(&project.read("out/a.sm_80.cubin"))
            .unwrap()
            .iter()
            .any(|s| s.name == section)
    };
    project
        .build()
        .env("DEBUG", "true")
        .env("OPT_LEVEL", "0")
        .ok();
    assert!(!has(".debug_line"));
    project.edit("kernels.toml", "sources", "lineinfo = true\nsources");
    project.build().ok();
    assert!(has(".debug_line") && !has(".debug_info"));
    project.edit("kernels.toml", "lineinfo", "debug");
    project.build().ok();
    assert!(has(".debug_info") && project.text("out/bundle.toml").contains("out:*i32:8"));
}
