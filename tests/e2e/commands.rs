//! The commands that are not builds.

use crate::{kernel, simple};
use cukiln_tests::{Project, checkout};

#[test]
fn inspect_shows_the_stamp_and_the_kernels() {
    let project = simple();
    project.write("cuda/a.cu", "extern \"C\" __global__ void k(char c, double* p) { __shared__ int s[100]; s[c] = 1; __syncthreads(); *p = s[1]; }");
    project.build().env("CUKILN_ARCHS", "80 90+PTX").ok();
    let artifacts = project.cukiln("inspect out --json").ok().json()["artifacts"].clone();
    for (index, target) in ["sm_80", "sm_90", "compute_90"].into_iter().enumerate() {
        let (artifact, kernel) = (&artifacts[index], &artifacts[index]["kernels"][0]);
        assert_eq!(
            (
                artifact["target"].as_str(),
                kernel["parameter_sizes"].to_string()
            ),
            (Some(target), "[1,8]".into())
        );
        assert!(
            index == 2 || kernel["shared_memory"] == 400 && kernel["registers"].as_u64() > Some(0),
            "{kernel}"
        );
    }
    project.cukiln("inspect out/a.sm_80.cubin").ok().says(&[
        "cache version: ",
        "toolchain: nvcc ",
        "a: k, with parameters of [1,8] bytes",
    ]);
    project
        .cukiln("inspect cuda/a.cu")
        .fails(&["no cukiln stamp"]);
}

#[test]
fn build_leaves_no_earlier_artifact_and_keeps_other_files() {
    let project = simple();
    project.build().ok();
    project.write("out/mine.cubin", "mine");

    project.remove("cuda/a.cu");
    project.write("cuda/b.cu", kernel("1"));
    project.build().ok();
    assert_eq!(
        project.list("out"),
        ["b.sm_80.cubin", "bundle.toml", "mine.cubin"]
    );
}

#[test]
fn every_command_has_help_with_an_example() {
    let project = Project::new(&[]);
    let (mut commands, mut count) = (vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = project
            .cukiln(&format!("cukiln {command} --help"))
            .ok()
            .stdout;
        assert!(
            command.is_empty()
                || help.contains("Example") && help.contains(&format!("cargo cukiln{command}")),
            "{help}"
        );
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        commands.extend(
            listed
                .filter(|name| *name != "help")
                .map(|name| format!("{command} {name}")),
        );
        count += 1;
    }
    assert!(count > 15, "only {count} commands were found");
}

#[test]
fn init_makes_a_crate_that_runs_and_overwrites_nothing() {
    let project = Project::new(&[(
        "src/main.rs",
        "fn main() {\n    println!(\"Hello, world!\");\n}\n",
    )]);
    project.write(
        "Cargo.toml",
        format!(
            "# Mine.\n[package]\nname = '{}'\nedition = '2024'\n[profile.dev]\ndebug = false\nincremental = false\n",
            project.name
        ),
    );
    project.write("Cargo.lock", project.read(checkout().join("Cargo.lock")));
    project.cukiln("init").ok();
    assert!(project.text("Cargo.toml").starts_with("# Mine."));
    project
        .cargo("run")
        .ok()
        .says(&["embedded and intact", "no CUDA driver"]);
    assert!(
        project
            .cargo("run")
            .gpus("89")
            .ok()
            .driver_log
            .contains("launch axpy_f32")
    );
    project.cukiln("init").fails(&["already exists"]);

    let own = Project::new(&[
        ("src/main.rs", "fn main() {}"),
        ("build.rs", "fn main() {}"),
        ("Cargo.toml", "[package]\nname = 'own'\n"),
    ]);
    own.cukiln("init")
        .ok()
        .says(&["examples/axpy.rs", "left alone"]);
    assert_eq!(
        [own.text("src/main.rs"), own.text("build.rs")],
        ["fn main() {}"; 2]
    );
}

#[test]
fn a_new_crate_names_cukilns_version_and_leaves_its_outputs_out_of_git() {
    let project = Project::new(&[("kept/.gitignore", "mine\n")]);
    let version = format!("version = \"{}\" }}", env!("CARGO_PKG_VERSION"));
    for (folder, source) in [("fresh", ""), ("kept", "--git file:///cukiln")] {
        project.cukiln(&format!("init {folder} {source}")).ok();
        let manifest = project.text(format!("{folder}/Cargo.toml"));
        assert_eq!(manifest.matches(&version).count(), 2, "{manifest}");
    }
    assert_eq!(project.text("fresh/.gitignore"), "/target\n/dist\n");
    assert_eq!(project.text("kept/.gitignore"), "mine\n");
}

#[test]
fn the_readmes_example_is_a_working_crate() {
    let readme = std::fs::read_to_string(checkout().join("README.md")).unwrap();
    let project = Project::new(&[]).with_cargo("");
    let mut files = 0;
    for block in readme
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.split_once('\n')?.1))
    {
        if let Some(path) = block
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("// ").or(line.strip_prefix("# ")))
            .filter(|path| !path.contains(' '))
        {
            project.write(path, block);
            files += 1;
        }
    }
    assert_eq!(files, 4);
    assert!(
        project
            .cargo("run")
            .gpus("90")
            .ok()
            .driver_log
            .contains("launch axpy_f32")
    );
}

#[test]
fn a_command_enables_the_features_that_cargo_would() {
    let project = simple();
    project.write(
        "Cargo.toml",
        "[package]\nname = 'p'\n[features]\ndefault = ['gpu']\ngpu = ['fast-path']\nfast-path = []\n",
    );
    project.edit("kernels.toml", "sources", "feature = 'fast-path'\nsources");
    for (flags, count) in [
        ("", 1),
        ("--no-default-features", 0),
        ("--no-default-features -F gpu", 1),
        ("--all-features", 1),
    ] {
        project
            .cukiln(&format!("build --out out {flags}"))
            .ok()
            .says(&[&format!(": {count} artifact")]);
    }
}

#[test]
fn a_feature_that_the_package_lacks_is_pointed_out() {
    let project = crate::simple().with_cargo("fn main() {}");
    project.write(
        "kernels.toml",
        format!("{}feature = 'etxra'\n", crate::ONE_MODULE),
    );
    project
        .cargo("build")
        .ok()
        .says(&["kernels.toml:5", "no feature `etxra`", "`extra`"]);
    project.edit("kernels.toml", "etxra", "extra");
    project
        .cukiln("build --out out -F typo")
        .fails(&["no feature `typo`"]);
    assert_eq!(
        project
            .cukiln("build --out out -F extra")
            .ok()
            .times("no feature"),
        0
    );
}

#[test]
fn a_crate_whose_script_built_no_such_set_is_told_so() {
    let project = crate::simple().with_cargo("cukiln::include_kernels!(other);\nfn main() {}");
    project
        .cargo("check")
        .fails(&["build.rs built no kernel set named `other`"]);
    project.write("src/main.rs", "cukiln::include_kernels!();\nfn main() {}");
    project.write("build.rs", "fn main() {}");
    project
        .cargo("check")
        .fails(&["call `cukiln_build::build()`"]);
}

#[test]
fn messages_name_the_source_and_not_a_working_file() {
    let project = crate::simple();
    for body in ["oops;", "asm volatile(\"oops;\");"] {
        project.write("cuda/a.cu", format!("__global__ void k() {{ {body} }}"));
        assert_eq!(
            project.build().fails(&["cuda/a.cu", "oops"]).times("unit."),
            0
        );
    }
}
