//! Variants, and tuning them through the test driver.

use crate::{kernel, simple};
use cukiln_tests::{Project, Run, checkout};

const CONFIG: &str = "name = 'set'\narchs = 80\n[[module]]\nsources = 'cuda/a.cu'\n\
                      variants = { UNROLL = [1, 4], TILE = [8, 16, 24, 64] }\nexclude_variants = [{ TILE = 64, UNROLL = 4 }]\n\
                      [[module]]\nsources = 'cuda/b.cu'\n";
/// Blocks of 64 x 64 threads fail to launch, and the test driver ranks 16 first, then 8 and 24 alike.
const MAIN: &str = r#"cukiln::include_kernels!();
use cukiln::{tuning::Tuner, Device, Launch, MutPtr};
fn main() -> cukiln::Result<()> {
    let (bundle, device, problem) = (kernels::embedded()?, Device::new(0)?, std::env::args().nth(1).unwrap());
    let open = if std::env::var("READ_ONLY").is_ok() { Tuner::open_read_only } else { Tuner::<kernels::a::Variant>::open };
    let mut tuner = open("tuning.toml", &bundle, &device)?.runs(1, 3);
    let best = tuner.tune(&problem, |module, variant, stream| {
        if std::env::var("DIE_AT") == Ok(variant.tile.to_string()) { std::process::abort() }
        unsafe { module.k(Launch::new(1, (variant.tile, variant.tile)).on(stream), MutPtr::null()) }
    })?;
    assert_eq!((Some(best), best), (tuner.best(&problem), tuner.top(&problem, 1)[0].0));
    let top: Vec<_> = tuner.top(&problem, 9).iter().map(|(variant, _)| variant.name()).collect();
    println!("{top:?}, {} failed", tuner.failures(&problem).len());
    Ok(())
}"#;
const RANKING: &str = r#"["TILE=16-UNROLL=1", "TILE=24-UNROLL=1", "TILE=8-UNROLL=1"], 1 failed"#;

fn tunable() -> Project {
    Project::new(&[
        ("kernels.toml", CONFIG),
        ("cuda/a.cu", &kernel("TILE")),
        ("cuda/b.cu", &kernel("0")),
    ])
    .with_cargo(MAIN)
}

fn tune(project: &Project, problem: &str) -> Run {
    project.command(project.program()).arg(problem).gpus("80")
}

/// How many variants were measured.
#[track_caller]
fn measured(run: Run) -> usize {
    run.ok()
        .says(&[RANKING])
        .driver_log
        .matches("launch k")
        .count()
        / 4
}

#[test]
fn equal_variants_are_compiled_once_and_embedded_once() {
    let project = tunable();
    assert_eq!(project.cargo("build").ok().compiles(), (5, 5));
    let files = project.list(project.cargo_bundle());
    assert!(
        files.len() == 9 && files.contains(&"a-TILE=8-UNROLL=4.sm_80.cubin".into()),
        "{files:?}"
    );
    assert_eq!(
        project
            .text(project.cargo_bundle().with_file_name("kernels.rs"))
            .matches("include_bytes!")
            .count(),
        5
    );
    project.edit("cuda/a.cu", "TILE", "TILE + 0 * UNROLL");
    assert_eq!(
        project.cargo("build").ok().compiles(),
        (7, 0),
        "the texts differ, and the PTX doesn't"
    );
}

#[test]
fn variants_with_different_signatures_are_an_error() {
    let project = simple();
    project.edit(
        "kernels.toml",
        "sources",
        "variants = { ITEM = ['int', 'float'] }\nsources",
    );
    project.edit("cuda/a.cu", "int*", "ITEM*");
    project
        .build()
        .fails(&["signature of `k` differs", "ITEM=int and ITEM=float"]);
}

#[test]
fn the_record_is_measured_once_and_follows_the_code() {
    let project = tunable();
    project.cargo("build").ok();
    assert_eq!(tune(&project, "p").env("DIE_AT", "64").run().code, None);
    assert_eq!(
        [measured(tune(&project, "p")), measured(tune(&project, "p"))],
        [1, 0],
        "it resumes, and then it is done"
    );
    assert_eq!(
        [
            measured(tune(&project, "q")),
            measured(tune(&project, "p").gpus("86"))
        ],
        [3, 3]
    );

    project.cukiln("bump-version").ok();
    project.edit("cuda/b.cu", "0", "1");
    project.cargo("build").ok();
    assert_eq!(measured(tune(&project, "p")), 0);
    project.edit("cuda/a.cu", "TILE", "TILE + 1");
    project.cargo("build").ok();
    assert_eq!(measured(tune(&project, "p")), 3);

    let before = cukiln_tests::tree(&project.dir);
    assert_eq!(
        ["p", "new"].map(|problem| measured(tune(&project, problem).env("READ_ONLY", "1"))),
        [0, 3]
    );
    assert!(cukiln_tests::tree(&project.dir) == before);
}

#[test]
fn no_result_and_no_record_is_ever_lost() {
    let project = tunable();
    project.cargo("build").ok();
    let released = project.text(checkout().join("tests/fixtures/released/1.0.0/tuning.toml"));
    project.write("tuning.toml", &released);
    let mut runs: Vec<_> = (0..8).map(|n| tune(&project, &n.to_string())).collect();
    let children: Vec<_> = runs.iter_mut().map(Run::spawn).collect();
    runs.iter()
        .zip(children)
        .for_each(|(run, child)| drop(run.wait(child).says(&[RANKING])));
    assert!((0..8).all(|n| measured(tune(&project, &n.to_string())) == 0));
    assert!(
        released
            .split("\n\n")
            .all(|result| project.text("tuning.toml").contains(result))
    );

    for (number, junk) in [(1, "[[result"), (2, "")] {
        project.write("tuning.toml", junk);
        tune(&project, "p")
            .env("READ_ONLY", "1")
            .fails(&["unreadable"]);
        tune(&project, "p")
            .ok()
            .says(&["is unreadable", "tuning.toml.unreadable-", RANKING]);
        assert_eq!(
            project.text(format!("tuning.toml.unreadable-{number}")),
            junk
        );
    }
    project.write("tuning.toml", "format = \"2\"");
    tune(&project, "p").fails(&["format 2", "update cukiln"]);
    assert_eq!(project.text("tuning.toml"), "format = \"2\"");
}

/// The variant that `FAULT` names writes through a bad pointer. `MISTAKE` names one in the closure.
const UNLUCKY: &str = r#"cukiln::include_kernels!();
use cukiln::{tuning::Tuner, Device, Launch, MutPtr};
fn main() -> cukiln::Result<()> {
    let is = |name, value: &str| std::env::var(name).is_ok_and(|set| set == value);
    let mut tuner = Tuner::<kernels::a::Variant>::open("tuning.toml", &kernels::embedded()?, &Device::new(0)?)?;
    tuner.tune("p", |module, variant, stream| unsafe {
        let launch = Launch::new(1, u32::from(!is("MISTAKE", "block"))).on(stream);
        if is("MISTAKE", "arguments") && variant.n == 2 {
            module.kernel("store")?.launch(launch, &[])?;
        }
        module.store(launch, MutPtr::from_raw(16 * u64::from(is("FAULT", variant.name()))), 0)
    })?;
    Ok(println!("{} timed, {} failed", tuner.top("p", 9).len(), tuner.failures("p").len()))
}"#;

#[test]
fn a_variant_is_blamed_for_its_fault_and_not_for_the_closures_mistake() {
    let config = "archs = 80\n[[module]]\nsources = 'a.cu'\nvariants = { N = [1, 2, 3] }";
    let source = "extern \"C\" __global__ void store(int* out, int value) { *out = value + N; }";
    let project = Project::new(&[("kernels.toml", config), ("a.cu", source)]).with_cargo(UNLUCKY);
    project.cargo("build").ok();
    let tune = || project.command(project.program()).gpus("80");
    tune().env("MISTAKE", "block").fails(&["every variant"]);
    assert!(!project.dir.join("tuning.toml").exists());
    tune()
        .env("MISTAKE", "arguments")
        .fails(&["takes 2 arguments"]);
    tune().env("FAULT", "N=3").fails(&["(700)", "must restart"]);
    tune().ok().says(&["2 timed, 1 failed"]);
}
