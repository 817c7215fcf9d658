//! Units run as the commands of nvcc's own plan, or as nvcc itself where the plan is unknown.

use crate::{LIBRARY, ONE_MODULE, host, kernel, with_library};
use cukiln_stamp::Digest;
use cukiln_tests::{Project, machine_code, nvcc, tree};

const SOURCE: &str = r#"
#include <string>
__device__ __managed__ int total;
__constant__ float table[4] = {1, 2, 3, 4};
template <class F> __global__ void each(F f) { f(threadIdx.x); }
__global__ void scale(float* x) { x[threadIdx.x] *= table[2]; }
extern "C" int value() {
    each<<<1, 1>>>([] __device__(int i) { total += i; });
    return std::to_string(4200).size();
}
"#;

/// With bindings, its functions would get a second symbol.
fn one_object(settings: &str) -> Project {
    let config = format!(
        "bindings = false\n{settings}\n[[library]]\nname = 'host'\nkind = 'static'\nsources = ['a.cu']\n"
    );
    Project::new(&[("kernels.toml", &config), ("a.cu", SOURCE)])
}

fn object(project: &Project) -> Vec<u8> {
    project
        .command("ar")
        .arg("x")
        .arg("out/libhost.a")
        .arg("0-a_cu.o")
        .ok();
    project.read("0-a_cu.o")
}

/// The object that plain nvcc makes of `a.cu` for a release, with the arguments that make its names repeatable.
fn plain_object(project: &Project, arguments: &str) -> Vec<u8> {
    let framed = [&4u64.to_le_bytes()[..], b"a.cu", &0u64.to_le_bytes()].concat();
    let identity = Digest::of(framed).short();
    let has_seed = project
        .command(nvcc())
        .arg("--help")
        .ok()
        .output
        .contains("--frandom-seed");
    let seed = if has_seed {
        format!("--frandom-seed=x{identity}")
    } else {
        String::new()
    };
    let name = format!("--orig_src_path_name,{identity}");
    let all = format!(
        "-c -O3 -objtemp -o plain/unit.o -Xcompiler=-fPIC {seed} -Xcicc {name} -Xcudafe {name} {arguments} a.cu"
    );
    project.write("plain/unit.o", "");
    all.split_whitespace()
        .fold(project.command(nvcc()), |run, word| run.arg(word))
        .ok();
    project.read("plain/unit.o")
}

const SM_80: &str = "--extended-lambda -gencode arch=compute_80,code=sm_80";

#[test]
fn an_object_is_plain_nvccs_and_a_new_arch_compiles_alone() {
    let project = one_object("flags = ['--extended-lambda', '--threads', '2']\narchs = ['sm_80']");
    project.build().ok();
    assert!(object(&project) == plain_object(&project, SM_80));

    project.edit("kernels.toml", "'sm_80'", "'sm_80', 'sm_86', 'compute_80'");
    assert_eq!(project.build().ok().compiles(), (1, 1));
    let more = format!(
        "{SM_80} -gencode arch=compute_86,code=sm_86 -gencode arch=compute_80,code=compute_80"
    );
    assert!(object(&project) == plain_object(&project, &more));

    project.edit("kernels.toml", "'sm_80', 'sm_86', 'compute_80'", "'sm_86'");
    assert_eq!(project.build().ok().compiles(), (0, 0));
    assert!(
        object(&project)
            == plain_object(
                &project,
                "--extended-lambda -gencode arch=compute_86,code=sm_86"
            )
    );
}

#[test]
fn one_files_archs_run_side_by_side() {
    let project = one_object("flags = ['--extended-lambda']\narchs = ['sm_80', 'sm_86']");
    // Each front end goes on only once both have started.
    let meet = format!(
        "cd '{}'; mktemp met.XXXXXX; for _ in $(seq 600); do [ $(ls met.* | wc -l) = 2 ] && exit 0; sleep 0.1; done; exit 1",
        project.dir.display()
    );
    assert_eq!(
        project
            .build()
            .arg("-j2")
            .when("cicc", &meet)
            .ok()
            .compiles(),
        (2, 2)
    );
}

#[test]
fn a_virtual_arch_runs_the_front_end_once() {
    let project = one_object(
        "flags = ['--extended-lambda']\narchs = [75, 80, 86, 89]\nvirtual_arch = 'compute_80'",
    );
    assert_eq!(project.build().ok().compiles(), (2, 4));
    let codes = "-gencode arch=compute_80,code=sm_86 -gencode arch=compute_80,code=sm_89";
    let arguments = format!("-gencode arch=compute_75,code=sm_75 {SM_80} {codes}");
    assert!(object(&project) == plain_object(&project, &arguments));

    project.write(
        "cuda/m.cu",
        format!("#ifdef __CUDA_ARCH__\n{}#endif\n", kernel("__CUDA_ARCH__")),
    );
    project.edit(
        "kernels.toml",
        "[[library]]",
        "[[module]]\nsources = 'cuda/m.cu'\n[[library]]",
    );
    assert_eq!(project.build().ok().compiles(), (2, 4));
    project.assert_as_nvcc(
        "out/m.sm_89.cubin",
        "-gencode arch=compute_80,code=sm_89 cuda/m.cu",
        &[],
    );
    project
        .cukiln("inspect out/m.sm_89.cubin")
        .ok()
        .says(&["switches: virtual_arch"]);
}

#[test]
fn an_unknown_plan_runs_as_one_command_and_is_still_cached() {
    let project = with_library();
    project.write("kernels.toml", format!("include = ['my headers']\ndefines = {{ TEXT = '\"a, $b\"' }}\n{ONE_MODULE}fatbin = true\n{LIBRARY}"));
    project.write("cuda/a.cu", "#include \"v.h\"\n".to_owned() + &kernel("V"));
    project.write(
        "host/l.cu",
        "#include \"v.h\"\n".to_owned() + &host("V + sizeof TEXT"),
    );
    // A later toolkit, whose plans for sources have a step that we have never seen.
    let body = format!(
        "case \"$*\" in *--dryrun*unit.cu*|*unit.ptx*--dryrun*) echo '#$ tileiras' >&2;; esac\nexec '{}' \"$@\"",
        nvcc().display()
    );
    let future = project.script("../future/nvcc", &body);
    project.write("expected.cu", kernel("V"));
    for value in [10, 20] {
        project.write("my headers/v.h", format!("#define V {value}\n"));
        project.build().env("NVCC", &future).ok();
        project.assert_as_nvcc(
            "out/a.sm_80.cubin",
            &format!("-arch=sm_80 -DV={value} expected.cu"),
            &[],
        );
        assert_eq!(project.call("out", "host", "value"), value + 6);
    }
    let explained = project.cukiln("explain").ok().says(&["v.h` changed"]);
    assert_eq!(explained.times("nvcc runs as one opaque command, because nvcc's plan is new to cukiln: it runs `tileiras`"), 2);
    assert!(project.text("out/bundle.toml").contains("out:*i32:8"));
    assert_eq!(project.build().env("NVCC", &future).ok().children(), 0);
}

#[test]
fn several_files_link_into_one_module_that_can_launch_kernels() {
    let caller = "__device__ int twice(int);\nnamespace { __device__ int own = 1; }\n__global__ void child(int* p) { *p = own; }\n\
                  extern \"C\" __global__ void caller(int* p) { *p = twice(*p); child<<<1, 1>>>(p); }\n";
    let helper = "namespace { __device__ int own = 2; }\n__device__ int twice(int x) { return own * x; }\n\
                  extern \"C\" __global__ void other(float* y) { *y = own++; }\n";
    let config = "name = 'set'\narchs = '80+PTX'\n[[module]]\nname = 'both'\nrdc = true\nfatbin = true\nsources = ['a.cu', 'b.cu']\n";
    let project = Project::new(&[("kernels.toml", config), ("a.cu", caller), ("b.cu", helper)]);
    project
        .build()
        .ok()
        .says(&["compute_80 is not built, because only cubins can be device-linked"]);
    project.cukiln("verify out --device 8.0").ok();
    let manifest = project.text("out/bundle.toml");
    assert!(
        manifest.contains("p:*i32:8") && manifest.contains("y:*f32:8"),
        "{manifest}"
    );

    let libraries = nvcc().ancestors().nth(2).unwrap().join("lib");
    let plain = "-arch=sm_80 -rdc=true -dlink -cubin a.cu b.cu -o plain.cubin -L".split(' ');
    plain
        .fold(project.command(nvcc()), |run, word| run.arg(word))
        .arg(libraries)
        .ok();
    let ours = machine_code(&project.read("out/both.sm_80.cubin"));
    assert!(ours.contains_key(".text._Z5twicei") && ours.contains_key(".text._Z5childPi"));
    assert_eq!(
        ours[".text._Z5twicei"].len(),
        machine_code(&project.read("plain.cubin"))[".text._Z5twicei"].len()
    );
    assert_eq!(project.build().ok().children(), 0);

    let first = tree(&project.dir.join("out"));
    let other = project.copy_to("elsewhere");
    other
        .build()
        .env("CUKILN_CACHE_DIR", project.beside("empty"))
        .ok();
    assert!(tree(&other.dir.join("out")) == first);

    project.edit("b.cu", "own * x", "own + x");
    assert_eq!(project.build().ok().compiles(), (1, 1));
    project.edit("b.cu", "twice", "thrice");
    project.build().fails(&["Undefined reference", "twice"]);
}

#[test]
fn another_projects_headers_give_no_warnings_as_system_includes() {
    let project = with_library();
    project.write(
        "theirs/noisy.h",
        "inline __host__ __device__ int noisy() { int unused; return 1; }\n",
    );
    project.write(
        "cuda/a.cu",
        "#include <noisy.h>\n".to_owned() + &kernel("noisy()"),
    );
    project.edit("kernels.toml", "archs", "include = ['theirs']\narchs");
    project.build().ok().says(&["noisy.h(1): warning"]);
    project.edit("kernels.toml", "include", "system_include");
    assert_eq!(project.build().ok().times("warning"), 0);
    project.edit("theirs/noisy.h", "1;", "2;");
    assert_eq!(project.build().ok().compiles(), (1, 1));
}
