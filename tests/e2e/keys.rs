//! The look-up key, which serves a build without running anything: whatever changes a command must change it.

use crate::{host, kernel};
use cukiln_tests::{Project, Run};

/// Each setting has a comment where a change can go in.
const CONFIG: &str = "name = 'set'\narchs = ['sm_80', 'sm_86']\nflags = ['-DA', '-UA', '-Xcompiler=-O1', '-O2']\n#top\n\
                      [[module]]\nsources = ['a.cu']\n#module\n\
                      [[library]]\nname = 'host'\nsources = ['l.cu', 'c.c']\n#library\n";

/// Which of the units must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Noticed {
    All,
    Modules,
    Libraries,
    Links,
    /// It changes no command.
    Neither,
}
use Noticed::{All, Libraries, Links, Modules, Neither};

/// Text of [`CONFIG`], and what replaces it.
const EDITS: [(&str, &str, Noticed); 32] = [
    ("#top", "include = ['inc']", All),
    ("#top", "system_include = ['inc']", All),
    ("#top", "defines = { B = 1 }", All),
    ("#top", "lineinfo = true", All),
    ("#top", "debug = true", All),
    ("#top", "virtual_arch = 'compute_80'", All),
    ("#top", "ptx = 'highest'", All),
    ("'-O2'", "'-O2', '-ccbin', './other/gcc'", All),
    ("'sm_86'", "'sm_89'", All),
    ("'-DA', '-UA'", "'-UA', '-DA'", All),
    ("'-Xcompiler=-O1', '-O2'", "'-O2', '-Xcompiler=-O1'", All),
    ("'-O2'", "'-O2', '--use_fast_math'", All),
    ("'-O2'", "'-O2', '-include', 'inc/forced.h'", All),
    ("'-O2'", "'-O2', '-x', 'cu'", Libraries),
    ("'-O2'", "'-O2', '-Xlinker', '-z,now'", Libraries),
    ("'-O2'", "'-O2', '-lm'", Links),
    ("'-O2'", "'-O2', '-Linc'", Links),
    ("#module", "rdc = true", Modules),
    ("#module", "fatbin = true", Modules),
    ("#module", "variants = { V = [1] }", Modules),
    ("#module", "instantiate = ['t<1>']", Modules),
    ("#library", "rdc = true", Libraries),
    ("#library", "kind = 'static'", Links),
    ("#library", "cudart = 'shared'", Links),
    ("#library", "links = ['m']", Links),
    ("#library", "link_search = ['inc']", Links),
    ("#top", "bindings = false", Libraries),
    ("#top", "version = '2.0.0'", Neither),
    ("#top", "share_front_end = true", Neither),
    ("#top", "budget = { registers = 200 }", Neither),
    ("#module", "name = 'other'", Neither),
    ("name = 'set'", "name = 'other'", Neither),
];

const VARIABLES: [(&str, &str, Noticed); 13] = [
    ("NVCC_PREPEND_FLAGS", "-DB", All),
    ("NVCC_APPEND_FLAGS", "-maxrregcount=40", All),
    ("PTXAS_FLAGS", "-O1", All),
    ("CUDAFE_FLAGS", "--display_error_number", All),
    ("INCLUDES", "-Iinc", All),
    ("CPATH", "inc", All),
    ("SOURCE_DATE_EPOCH", "1", All),
    ("CUKILN_LAUNCHER", "env", All),
    ("CXXFLAGS", "-fno-plt", Libraries),
    ("CFLAGS", "-fno-plt", Libraries),
    ("CXXSTDLIB", "", Links),
    ("LIBRARY_PATH", "/usr/local/lib", Links),
    ("UNHEARD_OF", "1", Neither),
];

/// Whether `build` gets past the look-ups. It is stopped there, at nvcc's dry run, to save time.
fn misses(build: Run) -> bool {
    let ran = build
        .when("nvcc", "! grep -qa cukiln_work_ /proc/$SPIED/cmdline")
        .run();
    assert!(
        ran.code == Some(0) || ran.output.contains("cannot build"),
        "{}",
        ran.output
    );
    ran.code != Some(0) || !ran.output.contains("(0 compiled")
}

#[test]
fn each_setting_that_changes_a_command_gives_a_new_look_up_key() {
    let module = kernel("1") + "template <int N> __global__ void t() {}\n";
    let project = Project::new(&[
        ("kernels.toml", CONFIG),
        ("a.cu", &module),
        ("l.cu", &host("1")),
        ("c.c", "int c(void) { return 1; }\n"),
        ("inc/forced.h", ""),
    ]);
    project.script("other/gcc", "exec gcc \"$@\"");
    project.build().ok();

    // Each entry is built alone, so that the other's miss can't hide its hit.
    let check = |config: &str, variables: &[(&str, &str)], noticed: Noticed| {
        let (top, entries) = config.split_once("[[module]]").unwrap();
        let (module, library) = entries.split_once("[[library]]").unwrap();
        let cases = [
            (
                format!("{top}[[module]]{module}"),
                matches!(noticed, All | Modules),
            ),
            (
                format!("{top}[[library]]{library}"),
                matches!(noticed, All | Libraries | Links),
            ),
        ];
        for (config, must_miss) in cases {
            project.write("kernels.toml", &config);
            if must_miss || noticed == Neither {
                let missed = misses(project.build().envs(variables));
                assert_eq!(missed, must_miss, "{variables:?}\n{config}");
            }
        }
    };
    check(CONFIG, &[], Neither);
    for (old, new, noticed) in EDITS {
        assert!(CONFIG.contains(old));
        check(&CONFIG.replacen(old, new, 1), &[], noticed);
    }
    for (name, value, noticed) in VARIABLES {
        check(CONFIG, &[(name, value)], noticed);
    }
}

#[test]
fn nvidias_tools_get_only_the_variables_that_are_keyed() {
    const SHIM: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char** words) {
    if (getenv("UNHEARD_OF")) fputs("it saw UNHEARD_OF\n", stderr);
    if (getenv("OCG_FLAGS")) fputs("it saw OCG_FLAGS\n", stderr);
    execv(REAL, words);
}"#;
    let project = crate::simple();
    project.write("shim.c", SHIM);
    let ptxas = project
        .toolkit_copy("toolkit", &["ptxas"])
        .with_file_name("ptxas");
    let real = format!("-DREAL={:?}", cukiln_tests::nvcc().with_file_name("ptxas"));
    project
        .command("gcc")
        .arg(real)
        .arg("shim.c")
        .arg("-o")
        .arg(&ptxas)
        .ok();
    let build = project.build().env("NVCC", ptxas.with_file_name("nvcc"));
    // A preloaded library may need any variable, so the tests' own is left out.
    let ran = build
        .envs(&[
            ("LD_PRELOAD", ""),
            ("UNHEARD_OF", "1"),
            ("OCG_FLAGS", "-O3"),
        ])
        .ok();
    assert_eq!(ran.says(&["it saw OCG_FLAGS"]).times("UNHEARD_OF"), 0);
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
}

#[test]
fn a_listed_file_that_cannot_be_found_prevents_caching() {
    // The compiler and then the linker list a file by a name that leads nowhere.
    let additions = [
        "case \"$*\" in *' -MF '*) for last; do :; done; sed -i '1s|: |: /no/such.h |' \"$last\";; esac",
        "case \"$*\" in *-Wl,-t*) echo /no/such.h;; esac",
    ];
    for addition in additions {
        let config = "archs = [80]\nflags = ['-ccbin', './bin/g++']\n[[library]]\nname = 'host'\nsources = ['l.cpp']\n";
        let project = Project::new(&[("kernels.toml", config), ("l.cpp", &host("1"))]);
        project.script("bin/g++", &format!("g++ \"$@\" || exit\n{addition}"));
        project.build().ok();
        assert!(project.build().ok().children() > 0, "{addition}");
        project
            .cukiln("explain")
            .ok()
            .says(&["`/no/such.h`, which can't be found"]);
    }
}
