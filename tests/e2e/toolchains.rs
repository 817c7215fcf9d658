//! Finding toolkits, and telling them apart.

use crate::{simple, with_library};
use cukiln_tests::{Run, nvcc};
use std::path::Path;

fn path_with(dir: &Path) -> String {
    format!("{}:{}", dir.display(), std::env::var("PATH").unwrap())
}

#[test]
fn a_changed_program_compiles_and_switching_back_is_a_hit() {
    let project = with_library().with_cargo("fn main() {}");
    project.cargo("build").ok();
    let other = project.toolkit_copy("other", &["ptxas"]);
    let ran = project
        .cargo("build")
        .env("NVCC", "")
        .env("PATH", path_with(other.parent().unwrap()))
        .ok();
    assert_eq!(ran.compiles(), (2, 2));
    project
        .cukiln("explain")
        .ok()
        .says(&["a.sm_80.cubin: compiled: ptxas changed ["]);

    // The same driver, with another compiler proper behind it.
    let proper = project
        .command("gcc")
        .arg("-print-prog-name=cc1plus")
        .ok()
        .stdout;
    project.script(
        "../proper/cc1plus",
        &format!("exec '{}' \"$@\"", proper.trim()),
    );
    assert_eq!(
        project
            .cargo("build")
            .env("COMPILER_PATH", project.beside("proper"))
            .ok()
            .compiles(),
        (2, 2)
    );
    project
        .cukiln("explain")
        .ok()
        .says(&["the host compiler proper changed"]);
    assert_eq!(
        project
            .cargo("build")
            .env("NVCC_CCBIN", "g++")
            .ok()
            .compiles(),
        (2, 2)
    );
    assert_eq!(project.cargo("build").ok().children(), 0);

    project.cargo("build").env("NVCC", &other).ok();
    project
        .command("sh")
        .arg("-c")
        .arg("echo >> \"$0\"")
        .arg(other.with_file_name("ptxas"))
        .ok();
    assert_eq!(
        project.cargo("build").env("NVCC", &other).ok().compiles(),
        (2, 2),
        "replaced in place"
    );
}

#[test]
fn every_way_to_the_same_toolkit_is_a_hit() {
    let project = simple();
    project.build().ok();
    let root = nvcc().ancestors().nth(2).unwrap();
    std::os::unix::fs::symlink(root, project.beside("link")).unwrap();
    project.write("../bin/other", "");
    std::os::unix::fs::symlink(nvcc(), project.beside("bin/nvcc")).unwrap();
    let build = || project.build().env("NVCC", "");
    let ways = [
        build().env("CUDA_HOME", project.beside("link")),
        build().env("CUDA_PATH", root),
        build().env("PATH", path_with(&project.beside("bin"))),
        build().env("PATH", path_with(&root.join("bin"))),
        project
            .build()
            .env("PATH", path_with(Path::new("/an/editor"))),
    ];
    ways.into_iter()
        .for_each(|run| assert_eq!(run.ok().children(), 0));
    let copy = project
        .build()
        .env("NVCC", project.toolkit_copy("copy", &[]))
        .arg("--json")
        .ok();
    assert_eq!(
        (copy.compiles(), copy.json()["hit"].as_u64()),
        ((0, 0), Some(1))
    );
}

#[test]
fn a_setting_that_is_wrong_is_an_error() {
    let project = simple();
    project
        .build()
        .env("NVCC", "/no/nvcc")
        .fails(&["NVCC is `/no/nvcc`"]);
    project
        .build()
        .env("NVCC", "")
        .env("CUDA_HOME", &project.dir)
        .fails(&["CUDA_HOME is", "bin/nvcc"]);
    project
        .build()
        .env("NVCC", "/bin/true")
        .fails(&["is not nvcc"]);
    project
        .build()
        .env("NVCC_CCBIN", "g++-99")
        .fails(&["`g++-99` (chosen by NVCC_CCBIN) was not found"]);
    project
        .build()
        .env("PATH", "/nowhere")
        .fails(&["`gcc`", "NVCC_CCBIN"]);
}

#[test]
fn a_host_compiler_that_is_too_new() {
    let project = simple();
    let future = project.script("../g++", "exec g++ -U__GNUC__ -D__GNUC__=99 \"$@\"");
    let words = ["does not support gcc ", "chosen by CXX", "set NVCC_CCBIN"];
    project.build().env("CXX", &future).fails(&words);
    project.cukiln("doctor").env("CXX", &future).fails(&words);
}

#[test]
fn a_toolkit_newer_than_any_that_is_known() {
    let project = simple();
    let body = format!(
        "case \"$*\" in --version) echo release 99.1, V99.1.2;; --list-gpu-code) echo sm_990;; *) exec '{}' $(echo \"$@\" | sed s/_990/_80/g);; esac",
        nvcc().display()
    );
    project
        .build()
        .env("NVCC", project.script("../nvcc", &body))
        .env("CUKILN_ARCHS", "99.0")
        .ok();
    project
        .cukiln("verify out --device 99.0 --driver 99.0")
        .ok()
        .says(&["a: sm_990"]);
}

#[test]
#[cfg_attr(
    not(conda),
    ignore = "needs the conda-forge packages: install micromamba and run `cargo xtask test`"
)]
fn the_conda_layout_builds_and_nvidias_tools_accept_every_stamped_file() {
    let project = with_library();
    project.edit(
        "kernels.toml",
        "'sm_80']\n[[module]]",
        "'sm_80', 'sm_100f', 'compute_80']\n[[module]]\nfatbin = true",
    );
    project.write("host/k.cu", crate::kernel("1"));
    let conda = Path::new(env!("TOOL_conda"));
    for build in [
        project.build().env("NVCC", "").env("CUDA_HOME", conda),
        project.build(),
    ] {
        Run::ok(build);
        assert_eq!(project.call("out", "host", "value"), 1);
        for file in ["a.sm_80.cubin", "a.sm_100f.cubin", "a.fatbin", "libhost.so"] {
            project
                .command(conda.join("bin/cuobjdump"))
                .arg("-elf")
                .arg(Path::new("out").join(file))
                .ok()
                .says(&[".text.k"]);
        }
    }
    project
        .command(nvcc().with_file_name("ptxas"))
        .arg("-arch=sm_80")
        .arg("out/a.compute_80.ptx")
        .ok();
    project.assert_as_nvcc("elf.o", "-arch=sm_80 cuda/a.cu", &[]);
}

#[test]
fn cargo_notices_a_link_to_a_newer_toolkit_and_one_that_arrives_on_the_path() {
    let project = simple().with_cargo("fn main() {}");
    let link = |name: &str, nvcc: &Path| {
        drop(
            project
                .command("ln")
                .arg("-sfn")
                .arg(nvcc.ancestors().nth(2).unwrap())
                .arg(project.beside(name))
                .ok(),
        )
    };
    let path = format!(
        "{}:{}",
        project.beside("early/bin").display(),
        path_with(&project.beside("cuda/bin"))
    );
    let compiles = || {
        project
            .cargo("build")
            .env("NVCC", "")
            .env("PATH", &path)
            .ok()
            .compiles()
    };
    link("cuda", nvcc());
    assert_eq!([compiles(), compiles()], [(1, 1), (0, 0)]);
    link("cuda", &project.toolkit_copy("newer", &["ptxas"]));
    assert_eq!(compiles(), (1, 1));
    link("early", &project.toolkit_copy("arrived", &["nvlink"]));
    assert_eq!(compiles(), (1, 1));
}
