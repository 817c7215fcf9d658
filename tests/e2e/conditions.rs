//! Builds under contention, faults and awkward names.

use crate::{LIBRARY, ONE_MODULE, host, kernel, simple, until, with_library};
use cukiln_tests::{Project, tree};

fn with_modules(count: usize) -> Project {
    let project = simple();
    (1..count).for_each(|n| project.write(format!("cuda/m{n}.cu"), kernel(&format!("{n} + 1"))));
    project
}

#[test]
fn sixteen_builds_at_once_compile_each_unit_once() {
    let project = with_library();
    let mut runs: Vec<_> = (0..16)
        .map(|n| project.cukiln(&format!("build --out out{n}")))
        .collect();
    let children: Vec<_> = runs.iter_mut().map(|run| run.spawn()).collect();
    let all: Vec<_> = runs
        .iter()
        .zip(children)
        .map(|(run, child)| run.wait(child))
        .collect();
    assert!(all.iter().all(|ran| ran.code == Some(0)));
    assert_eq!(
        all.iter().fold((0, 0), |(a, b), ran| (
            a + ran.compiles().0,
            b + ran.compiles().1
        )),
        (2, 2)
    );
    assert!(
        (1..16)
            .all(|n| tree(&project.dir.join(format!("out{n}"))) == tree(&project.dir.join("out0")))
    );
}

#[test]
fn a_waiter_says_what_it_waits_for_and_outlives_a_killed_build() {
    let project = simple();
    let flag = project.beside("started");
    let mut holder = project
        .build()
        .when("cicc", &format!("touch '{}'; sleep 120", flag.display()));
    let held = holder.spawn();
    until(|| flag.exists());
    let mut waiter = project.cukiln("build --out other");
    let waiting = waiter.spawn();
    until(|| {
        waiter.stderr().contains(&format!(
            "another build, process {}, that is working on `cuda/a.cu`",
            held.id()
        ))
    });
    project
        .command("sh")
        .arg("-c")
        .arg(format!("kill -9 -{}", held.id()))
        .ok();
    assert_eq!(
        (holder.wait(held).code, waiter.wait(waiting).code),
        (None, Some(0))
    );
    assert_eq!(project.build().ok().children(), 0);
    assert_eq!(project.list("out"), ["a.sm_80.cubin", "bundle.toml"]);
}

#[test]
fn cargos_job_limit_holds_across_crates() {
    let project = with_modules(5).with_cargo("fn main() {}");
    let other = with_modules(6).with_cargo("fn main() {}");
    other.write("src/lib.rs", "");
    other.edit("Cargo.toml", "[workspace]", "");
    project.write(
        "Cargo.toml",
        project.text("Cargo.toml")
            + &format!("{} = {{ path = '{}' }}\n", other.name, other.dir.display()),
    );
    for (jobs, flags) in [(1, "-maxrregcount=41"), (4, "-maxrregcount=42")] {
        let most = project
            .cargo(&format!("build -j{jobs}"))
            .env("NVCC_APPEND_FLAGS", flags)
            .when("cicc", "sleep 0.2")
            .ok()
            .most_at_once();
        assert!(
            most <= jobs && most >= jobs.min(3),
            "{most} at once with -j{jobs}"
        );
    }
}

#[test]
fn a_killed_compiler_is_explained_and_finished_units_stay() {
    let project = with_modules(3);
    let count = project.beside("count");
    let third_dies = format!(
        "echo >> '{0}'; [ $(wc -l < '{0}') -lt 3 ] || kill -9 $SPIED",
        count.display()
    );
    project
        .build()
        .arg("-j1")
        .when("cicc", &third_dies)
        .fails(&["cannot build `cuda/", "memory", "ran alone"]);
    assert_eq!(project.build().ok().compiles().0, 1);
}

#[test]
fn half_a_file_is_never_published() {
    let project = simple();
    project
        .build()
        .when(
            "ptxas",
            "[ -e unit.cup ] || { echo half > unit.cubin; false; }",
        )
        .fails(&["cuda/a.cu", "ptxas"]);
    assert!(!project.dir.join("out").exists());
    assert_eq!(project.build().ok().compiles(), (0, 1));
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
}

#[test]
fn nothing_is_written_outside_the_output_and_the_cache() {
    let project = with_library();
    let (before, temp) = (tree(&project.dir), project.beside("no-such-temp"));
    project
        .cukiln("build --out")
        .arg(project.beside("out"))
        .env("TMPDIR", &temp)
        .env("SPY_DENY", &project.dir)
        .env("SPY_ERRNO", "30")
        .ok();
    project.cukiln("cache clear").ok();
    project
        .cukiln("build --out")
        .arg(project.beside("out"))
        .env("TMPDIR", &temp)
        .ok();
    assert!(tree(&project.dir) == before && !temp.exists());
}

#[test]
fn awkward_paths_and_values_work_and_never_run() {
    let project = with_library();
    let text = r#""a b,c 'é漢' # $(touch ran) `touch ran` \" $HOME;""#;
    project.write(
        "kernels.toml",
        format!("include = ['''in c,'$(touch ran)'#é''']\ndefines = {{ TEXT = '''{text}''' }}\n{ONE_MODULE}{LIBRARY}"),
    );
    project.write("in c,'$(touch ran)'#é/h.h", "#define V sizeof(TEXT)\n");
    project.remove("cuda/a.cu");
    project.write(
        "cuda/漢 #1,'x'.cu",
        "#include <h.h>\n".to_owned() + &kernel("V"),
    );
    project.write("host/l.cu", "#include <h.h>\n".to_owned() + &host("V"));
    let moved = project.copy_to("é 漢 #,'q'");
    moved.build().ok();
    assert_eq!(moved.call("out", "host", "value") as usize, text.len() - 2);
    assert_eq!(moved.build().ok().children(), 0);

    let hostile = project.copy_to("$(touch ran)`touch ran`");
    hostile
        .build()
        .fails(&["nvcc can't take the path", "$(touch ran)"]);
    hostile.write(
        "kernels.toml",
        hostile.text("kernels.toml").replace(LIBRARY, ""),
    );
    hostile.build().env("NVCC_APPEND_FLAGS", "-O1").ok();
    project.write("cuda/$(touch ran).cu", kernel("1"));
    project
        .build()
        .fails(&["nvcc can't take the path `cuda/$(touch ran).cu`"]);
    hostile
        .build()
        .env("NVCC_APPEND_FLAGS", "-Xptxas=-O1;touch,ran")
        .fails(&["would hand to a shell"]);
    assert!(
        !tree(&project.beside(""))
            .keys()
            .any(|path| path.ends_with("ran"))
    );
}

#[test]
fn two_builders_in_one_script() {
    let main = "cukiln::include_kernels!();\ncukiln::include_kernels!(second);\n\
                fn main() { for set in [kernels::embedded(), second::embedded()] { let set = set.unwrap(); println!(\"{} {}\", set.name(), set.verify().unwrap()); } }";
    let project = simple().with_cargo(main);
    let second = "Build::new().name(\"second\").archs([80, 90]).define(\"V\", 2).entry(Entry::module(\"more/a.cu\").flag(\"-O3\")).compile();";
    project.write(
        "build.rs",
        format!("use cukiln_build::*;\nfn main() {{ build();\n{second} }}"),
    );
    project.write("more/a.cu", kernel("V"));
    project.cargo("run").ok().says(&["set 1\nsecond 2"]);
    project.edit("build.rs", "90", "\"9x\"");
    project.edit("build.rs", "80", "\"80\"");
    project
        .cargo("build")
        .fails(&["build.rs:3", "`9x` is not a GPU architecture"]);
}

#[test]
fn messages_are_the_compilers_own_once_and_at_todays_lines() {
    let project = with_library();
    project.edit("kernels.toml", "'sm_80'", "'sm_80', 'sm_90'");
    project.write(
        "cuda/a.cu",
        "#warning mind this\n".to_owned() + &kernel("1; int in_module"),
    );
    project.write("host/l.cu", kernel("1; int in_library"));
    for (line, children) in [(2, true), (2, false), (4, true), (4, false)] {
        if line == 4 && children {
            project.edit("cuda/a.cu", "extern", "// One.\n// Two.\nextern");
            project.edit("host/l.cu", "extern", "// One.\n// Two.\nextern");
        }
        let ran = project.build().ok();
        let places = [
            format!("cuda/a.cu({line}): warning"),
            format!("host/l.cu({}): warning", line - 1),
            "cuda/a.cu:1:2: warning".into(),
        ];
        assert_eq!(
            (places.map(|place| ran.times(&place)), ran.children() > 0),
            ([1; 3], children),
            "{}",
            ran.output
        );
        assert!(line == 2 || ran.compiles() == (0, 0));
    }
    project.write("cuda/a.cu", kernel("nothing"));
    assert_eq!(
        project
            .build()
            .fails(&["cuda/a.cu(1): error"])
            .times("is undefined"),
        1
    );
}
