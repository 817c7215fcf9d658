//! What `cukiln-nvcc` gets from the engine.

use crate::{kernel, until};
use cukiln_tests::{Project, Run, embedded_machine_code, nvcc, wrapper};

const SOURCE: &str = "#include <scale.h>\n\
                      __global__ void k(int* out) { *out = SCALE; }\n\
                      int host() { return 1; }\n";

fn project() -> Project {
    Project::new(&[
        ("a.cu", SOURCE),
        ("include/scale.h", "#define SCALE 3\n"),
        ("first/unused.h", ""),
    ])
}

/// With absolute paths, as CMake writes them.
fn compile(project: &Project, more: &str) -> Run {
    let dir = project.dir.display();
    let line = format!(
        "-c -I{dir}/first -I{dir}/include -gencode arch=compute_80,code=sm_80 {more} {dir}/a.cu -o a.o"
    );
    project
        .command(wrapper())
        .args(&line)
        .env("CUKILN_EXPLAIN", "1")
}

#[test]
fn only_what_changed_is_compiled_and_explain_says_why() {
    let project = project();
    let run = |more| compile(&project, more).env("CUKILN_PARSE", "1").ok();
    assert_eq!(run("").compiles(), (1, 1));
    let hit = run("").says(&["a.cu: hit"]);
    assert_eq!(hit.started("nvcc") + hit.started("gcc"), 0);

    project.write("include/scale.h", "// A comment.\n#define SCALE 3\n");
    assert_eq!(
        run("").says(&["hit after preprocessing"]).compiles(),
        (0, 0)
    );
    assert_eq!(
        run("-gencode arch=compute_90,code=sm_90").compiles(),
        (1, 1)
    );
    project.edit("a.cu", "return 1", "return 2");
    run("").says(&["[preprocess, split, parse, pack, compile]"]);

    project.write("first/scale.h", "#define SCALE 4\n");
    run("");
    project
        .cukiln("explain")
        .ok()
        .says(&["`nvcc`", "a.cu: compiled", "first/scale.h` appeared"]);
    project
        .command(nvcc())
        .args("-c -Ifirst -arch=sm_80 a.cu -o plain.o")
        .ok();
    let [ours, plain] = ["a.o", "plain.o"].map(|file| embedded_machine_code(&project.read(file)));
    assert!(ours == plain && !ours.is_empty());
}

#[test]
fn another_checkout_gets_hits_and_its_own_paths() {
    let project = project();
    compile(&project, "-MMD").ok();
    let other = project.copy_to("other");
    compile(&other, "-MMD")
        .ok()
        .says(&["hit after preprocessing"]);
    assert!(
        other.text("a.d").contains("other/include/scale.h")
            && !other.text("a.d").contains("/project/")
    );
    let relative = |project: &Project| {
        project
            .command(wrapper())
            .args("-c -Iinclude a.cu")
            .env("CUKILN_PARSE", "1")
            .ok()
    };
    relative(&project);
    assert_eq!(relative(&other).started("gcc"), 0);

    // Only the host's code knows where it is, so the optimiser needn't run.
    for checkout in [&project, &other] {
        checkout.write(
            "a.cu",
            format!("{SOURCE}const char* file() {{ return __FILE__; }}"),
        );
        let ran = compile(checkout, "").env("CUKILN_PARSE", "1").ok();
        assert!(
            !ran.output.contains("front end") || checkout.dir == project.dir,
            "{}",
            ran.output
        );
        let path = checkout.dir.join("a.cu");
        assert!(String::from_utf8_lossy(&checkout.read("a.o")).contains(path.to_str().unwrap()));
    }

    // These symbols hold a digest of the source's path.
    for checkout in [&project, &other] {
        checkout.write(
            "a.cu",
            "namespace { __global__ void k() {} }\nvoid run() { k<<<1, 1>>>(); }",
        );
        relative(checkout);
        checkout.command(nvcc()).args("-c a.cu -o plain.o").ok();
        let names = |file| Vec::from_iter(embedded_machine_code(&checkout.read(file)).into_keys());
        assert_eq!(names("a.o"), names("plain.o"));
    }
}

#[test]
fn the_team_cache_serves_it() {
    let project = project();
    let team = format!("file://{}", project.beside("team").display());
    std::fs::create_dir(project.beside("team")).unwrap();
    let run = |cache| {
        compile(&project, "")
            .envs(&[("CUKILN_REMOTE", &team), ("CUKILN_REMOTE_WRITE", "1")])
            .env("CUKILN_CACHE_DIR", project.beside(cache))
            .ok()
    };
    assert_eq!(run("cache").compiles(), (1, 1));
    assert_eq!(run("empty").says(&["a.cu: hit"]).compiles(), (0, 0));
}

#[test]
fn no_trouble_with_the_cache_fails_a_compile_or_is_printed() {
    let project = project();
    for (name, value) in [
        ("CUKILN_CACHE_DIR", "/dev/null/cache"),
        ("CUKILN_MEMORY", "much"),
        ("CUKILN_REMOTE", "nonsense"),
    ] {
        let ran = project
            .command(wrapper())
            .args("-ptx -Iinclude a.cu")
            .env(name, value)
            .ok();
        assert_eq!(ran.output, "");
        assert!(project.text("a.ptx").contains(".entry"));
        project.remove("a.ptx");
    }
}

#[test]
fn wrappers_share_one_memory_limit_and_status_shows_them() {
    let project = Project::new(&[("a.cu", &kernel("1")), ("b.cu", &kernel("2"))]);
    let run = |source| {
        project
            .command(wrapper())
            .arg("-ptx")
            .arg(source)
            .env("CUKILN_MEMORY", "1MiB")
    };
    let status = || project.cukiln("status --json").ok().json()["builds"].clone();
    let hold = "touch $HELD; while [ ! -e $HELD.go ]; do sleep 0.05; done";
    let held = |source| {
        run(source)
            .when("cicc", hold)
            .env("HELD", project.dir.join(source).with_extension(""))
    };
    let (mut first, mut second) = (held("a.cu"), held("b.cu"));
    let older = first.spawn();
    until(|| project.dir.join("a").exists() && status()[0]["running"][0].is_string());
    let younger = second.spawn();
    // The younger one can't end by itself, so if it runs nothing then it has given way.
    let is_waiting = |build: &serde_json::Value| {
        build["elapsed_seconds"].as_u64() >= Some(1) && build["running"][0].is_null()
    };
    until(|| {
        status()
            .as_array()
            .is_some_and(|builds| builds.len() == 2 && builds.iter().any(is_waiting))
    });
    project.write("a.go", "");
    project.write("b.go", "");
    assert_eq!(first.wait(older).code, Some(0));
    assert_eq!(second.wait(younger).output, "");
    assert!(project.text("b.ptx").contains(".entry"));
}

#[test]
fn archs_compile_side_by_side_only_with_the_jobservers_tokens() {
    let project = project();
    let archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    let recipe = format!(
        "all:\n\t+{} -fatbin -Iinclude {archs} a.cu\n",
        wrapper().display()
    );
    project.write("Makefile", recipe);
    for (jobs, at_once) in [(1, 1), (2, 2)] {
        project.write("include/scale.h", format!("#define SCALE {jobs}\n"));
        let make = project
            .command("make")
            .arg(format!("-j{jobs}"))
            .when("cicc", "sleep 0.5");
        assert_eq!(make.ok().most_at_once(), at_once);
    }
}
