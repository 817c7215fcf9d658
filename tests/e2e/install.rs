//! `toolchain install`, with scripts in place of pip and conda, so that nothing is downloaded.

use cukiln_tests::{Project, Run, nvcc};

const SHELF: &str = "../data/cukiln/toolchains";

/// A machine with no toolkit, and only the programs that a test gives it. Its gcc claims to be 12, on glibc 2.36.
struct Machine(Project);

impl Machine {
    fn new() -> Self {
        let machine = Self(Project::new(&[]));
        machine.compiler("gcc", 12, 36);
        machine
    }

    fn program(&self, name: &str, body: &str) {
        let body = format!("PATH='{}'\n{body}", std::env::var("PATH").unwrap());
        self.0.script(&format!("../bin/{name}"), &body);
    }

    /// The real gcc, but for the versions that it gives when asked for its macros with `-E -dM`.
    fn compiler(&self, name: &str, gcc: u32, glibc: u32) {
        let macros =
            format!("#define __GNUC__ {gcc}\n#define __GLIBC__ 2\n#define __GLIBC_MINOR__ {glibc}");
        let body = format!(
            "case \"$*\" in *-dM*versions.cpp) echo '{macros}';; *) exec gcc \"$@\";; esac"
        );
        self.program(name, &body);
    }

    /// A package manager that logs its arguments, puts an nvcc of `version` into the folder that it is given, and then
    /// runs `then`. That nvcc passes all other work to the real one.
    fn manager(&self, name: &str, version: &str, then: &str) {
        let (option, bin) = if name.starts_with("py") {
            ("--target", "nvidia/cu13/bin")
        } else {
            ("--prefix", "bin")
        };
        let fake = format!(
            "[ \"$1\" = --version ] && echo release 0.0, V{version} && exit\nexec '{}' \"$@\"",
            nvcc().display()
        );
        let fake = self.0.script("../nvcc", &fake);
        let body = format!(
            "[ \"$3\" = --version ] && exit\necho \"$*\" >> asked\n\
             while [ \"$1\" != {option} ]; do shift; done\n\
             mkdir -p \"$2/{bin}\" && cp '{}' \"$2/{bin}\"\n{then}",
            fake.display()
        );
        self.program(name, &body);
    }

    fn install(&self, arguments: &str) -> Run {
        self.0
            .cukiln(&format!("toolchain install {arguments}"))
            .env("XDG_DATA_HOME", self.0.beside("data"))
            .env("PATH", self.0.beside("bin"))
            .envs(&["NVCC", "NVCC_CCBIN", "MAMBA_EXE", "CONDA_EXE"].map(|name| (name, "")))
            .envs(&["CONDA_PREFIX", "VIRTUAL_ENV"].map(|name| (name, "")))
    }

    /// The folders in which a build would look.
    fn installed(&self) -> Vec<String> {
        let mut names = self.0.list(SHELF);
        names.retain(|name| !name.starts_with('.'));
        names
    }

    #[track_caller]
    fn assert_asked_for(&self, words: &str) {
        let asked = self.0.text("asked");
        assert!(asked.contains(words), "`{words}` is not in:\n{asked}");
    }
}

#[test]
fn an_install_is_whole_or_absent() {
    let machine = Machine::new();
    machine.manager("python3", "13.5.37", "exit 1");
    machine
        .install("")
        .fails(&["pip did not install", "licence"]);
    machine.manager("python3", "13.5.37", "kill -9 $PPID");
    assert_eq!(machine.install("").run().code, None);
    machine.manager("python3", "13.0.88", "");
    machine.install("").fails(&["no nvcc of that version"]);
    assert_eq!(machine.installed(), [""; 0]);

    machine.manager("python3", "13.5.37", "");
    machine.install("").ok();
    assert_eq!(machine.0.list(SHELF), [".lock", "13.5.37"]);
    machine.manager("python3", "13.5.37", "exit 1");
    assert_eq!(machine.install("13.5").ok().times("Installing"), 0);
}

#[test]
fn the_choice_follows_the_driver_the_gpus_the_compiler_and_glibc() {
    let machine = Machine::new();
    machine.manager("python3", "0", "exit 1");
    machine.manager("micromamba", "0", "exit 1");
    let with = |driver, gpus| machine.install("").gpus(gpus).env("TEST_DRIVER", driver);
    with("12080", "90").fails(&[
        "glibc 2.36, gcc 12, a driver for CUDA 12.8, a 9.0 GPU",
        "CUDA 13.5 makes nothing that a driver for CUDA 12.8 can load",
        "CUDA 12.8 is the newest tested release that suits",
    ]);
    machine.assert_asked_for("--channel conda-forge cuda-nvcc-impl=12.8.93");
    with("13000", "86,61").fails(&["can't compile for a 6.1 GPU", "Installing CUDA 12.9.86"]);
    with("13000", "86").fails(&["Installing CUDA 13.0.88"]);
    machine.assert_asked_for("nvidia-cuda-nvcc==13.0.88");

    machine.compiler("new-g++", 16, 42);
    for variable in ["NVCC_CCBIN", "CXX", "CUDAHOSTCXX"] {
        with("13000", "86").env(variable, "new-g++").fails(&[
            "glibc 2.42, gcc 16",
            "warning: CUDA 13.5 makes PTX that a driver for CUDA 13.0 can't load",
        ]);
    }
    machine
        .install("13.0")
        .env("CXX", "new-g++ -O2")
        .fails(&["clash with those of glibc 2.42", "up to gcc 15, not gcc 16"]);
}

#[test]
fn toolkits_stand_side_by_side_and_an_unused_one_is_pointed_out() {
    let machine = Machine::new();
    machine.manager("python3", "13.9.7", "");
    let untested = machine.install("13.9 --json").ok();
    let untested = untested.says(&["CUDA 13.9 is not one of"]).json();
    machine.assert_asked_for("cuda-toolkit[nvcc,cccl]==13.9.*");
    assert_eq!(untested["version"], "13.9.7");
    assert_eq!(untested["used_by_builds"], true);

    machine.manager("python3", "13.2.86", "");
    let older = machine.install("13.2 --json").ok();
    let choose = format!("set NVCC={}", older.json()["nvcc"].as_str().unwrap());
    assert_eq!(older.json()["used_by_builds"], false);
    older.says(&["a build will use nvcc 13.9.7", &choose]);
    assert_eq!(machine.installed(), ["13.2.86", "13.9.7"]);
}

#[test]
fn cuda_12_comes_through_any_conda_client_or_the_command_is_printed() {
    let machine = Machine::new();
    machine
        .install("12.4")
        .fails(&["micromamba create --prefix", "cuda-nvcc-impl=12.4.131"]);
    machine.install("11.8").fails(&["your system's packages"]);
    let pkg_config = "mkdir -p \"$2/lib/pkgconfig\"; echo \"root=$2\" > \"$2/lib/pkgconfig/a.pc\"";
    machine.manager("conda", "12.4.131", pkg_config);
    machine.install("12.4").ok();
    let root = machine.0.beside("data/cukiln/toolchains/12.4.131");
    assert_eq!(
        machine.0.text(root.join("lib/pkgconfig/a.pc")),
        format!("root={}\n", root.display())
    );
}

#[test]
fn parts_are_added_once_at_the_toolkits_own_versions() {
    let machine = Machine::new();
    let root = machine
        .0
        .beside("data/cukiln/toolchains/13.2.86/nvidia/cu13");
    machine.program("cc", "exec gcc \"$@\"");
    let base = "cd \"$2/nvidia/cu13\"; mkdir lib include; echo 'int cuInit(); // cuda' > include/cuda.h; echo old > lib/libcudart.so.13";
    machine.manager("python3", "13.2.86", base);
    machine.install("13.2").ok();
    let parts = "cd \"$2/nvidia/cu13\"; mkdir lib; echo new | tee lib/libcudart.so.13 > lib/libcublas.so.13";
    machine.manager("python3", "13.2.86", parts);
    machine.install("--with cuBLAS,stub --with nvtx").ok();
    machine.assert_asked_for("cuda-toolkit[cublas,nvtx]==13.2.2");
    assert_eq!(machine.installed(), ["13.2.86"]);
    let libraries = ["lib64/libcublas.so", "lib64/libcudart.so"];
    assert_eq!(
        libraries.map(|name| machine.0.text(root.join(name))),
        ["new\n", "old\n"]
    );
    let symbols = machine
        .0
        .command("nm")
        .arg("-D")
        .arg(root.join("lib/stubs/libcuda.so"))
        .ok();
    assert_eq!(symbols.says(&["T cuInit\n"]).times("cuda"), 0);

    machine.manager("python3", "13.2.86", "exit 1");
    machine.install("--with cublas").ok();
    machine
        .install("--with curand")
        .fails(&["pip did not install"]);
    machine
        .install("--with cudnn")
        .fails(&["the parts are cublas, curand"]);
    machine.manager("conda", "12.4.131", "");
    machine.install("12.4 --with cublas,stub").ok();
    machine.assert_asked_for("cuda-version=12.4 libcublas-dev cuda-driver-dev");
}

#[test]
fn a_build_that_misses_a_part_names_the_command() {
    // No toolkit has this header, but its name is of that part's kind.
    let project = crate::simple();
    project.write("cuda/a.cu", "#include <curand_missing.h>");
    project.build().fails(&["toolchain install --with curand"]);
}

#[test]
fn a_python_that_only_fails_is_passed_over() {
    let machine = Machine::new();
    machine.program("python3", "exit 49");
    machine.install("").fails(&["no Python with pip"]);
    machine.manager("py", "13.5.37", "");
    machine.install("").ok();
    assert_eq!(machine.installed(), ["13.5.37"]);
}

#[test]
fn a_folder_in_the_way_is_kept() {
    let machine = Machine::new();
    let mine = format!("{SHELF}/13.5.37/notes.txt");
    machine.0.write(&mine, "mine");
    machine.manager("python3", "13.5.37", "");
    machine.install("").fails(&["13.5.37", "move it away"]);
    assert_eq!(machine.0.text(&mine), "mine");
}
