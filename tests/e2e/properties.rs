//! Seeded property tests.

use crate::{LIBRARY, ONE_MODULE, host, kernel};
use cukiln_stamp::{Arch, Stamp, image, manifest::Manifest};
use cukiln_tests::{Project, Run, checkout, nvcc, tree};
use fastrand::Rng;
use std::alloc::{GlobalAlloc, Layout, System};
use std::{cell::Cell, collections::BTreeMap, fs, path::PathBuf};

const DIRS: [&str; 3] = ["cuda", "one", "two"];

/// Header `n` adds to the sum, and includes or probes only later ones.
fn header(rng: &mut Rng, n: usize) -> String {
    let mut text = format!(
        "{}+ {}\n",
        "// A comment.\n".repeat(rng.usize(..3)),
        ["1", "20", "300", "D", "__LINE__"][rng.usize(..5)]
    );
    for later in n + 1..4 {
        text += &match rng.u8(..4) {
            0 => format!("#include \"h{later}.h\"\n"),
            1 => format!("#include <h{later}.h>\n"),
            2 => format!("#if __has_include(\"h{later}.h\")\n+ 4000\n#endif\n"),
            _ => String::new(),
        };
    }
    text
}

/// What kernels.toml says, as the arguments that say the same to plain nvcc.
fn random_arguments(rng: &mut Rng) -> String {
    let folders = ["-Ione -Itwo", "-Itwo -Ione", "-isystem=one -Itwo"][rng.usize(..3)];
    let flags = [
        "-O3",
        "-Xptxas=-O1",
        "-include forced.h",
        "-UD -DD=7",
        "-Xcompiler=-DUNUSED",
    ][rng.usize(..5)];
    format!("{folders} -isystem=last -DD={} {flags}", rng.u8(..2))
}

/// Changes one header, or goes back to an earlier state of them all.
fn random_edit(rng: &mut Rng, project: &Project, history: &[BTreeMap<PathBuf, Vec<u8>>]) {
    let n = rng.usize(..4);
    let [from, to] = [(); 2].map(|()| project.dir.join(format!("{}/h{n}.h", DIRS[rng.usize(..3)])));
    match rng.u8(..8) {
        0..=2 => project.write(from, header(rng, n)),
        3 => project.write(format!("last/h{n}.h"), header(rng, n)),
        4 => drop(fs::remove_file(from)),
        5 => drop(fs::rename(from, to)),
        6 => project.write("arguments", random_arguments(rng)),
        _ => {
            fs::remove_dir_all(&project.dir).unwrap();
            for (path, bytes) in &history[rng.usize(..history.len())] {
                project.write(path, bytes);
            }
        }
    }
}

/// After each round of edits, and perhaps a build whose writes fail, a build must give what plain
/// nvcc does, and the same bytes as a build with an empty cache.
fn random_edits(seed: u64, with_library: bool, rounds: usize) {
    let rng = &mut Rng::with_seed(seed);
    let sum = "0\n#include \"h0.h\"\n#include <h1.h>\n";
    let project = Project::new(&[
        ("cuda/a.cu", &kernel(sum)),
        ("host/l.cu", &host(sum)),
        ("forced.h", "#undef D\n#define D 9\n"),
    ]);
    project.write("arguments", random_arguments(rng));
    for n in 0..4 {
        project.write(format!("last/h{n}.h"), header(rng, n));
    }
    // The tool that `CUT` names loses the end of what it wrote, and still reports success.
    let cut = "\"$@\" || exit\ncase $1 in *cicc) [ \"$CUT\" = cicc ] && truncate -s -9 *.ptx;; *ptxas) [ \"$CUT\" = ptxas ] && truncate -s -9 *.cubin;; esac\ntrue";
    let launcher = project.script("../launcher", cut);
    let build = |out: &str| {
        project
            .cukiln("build --out")
            .arg(project.beside(out))
            .env("CUKILN_LAUNCHER", &launcher)
    };
    let mut history = Vec::new();
    let factor = if std::env::var_os("CUKILN_TEST_LONG").is_some() {
        2
    } else {
        1
    };
    for round in 0..rounds * factor {
        history.push(tree(&project.dir));
        for _ in 0..rng.usize(1..4) {
            random_edit(rng, &project, &history);
        }
        let arguments = project.text("arguments");
        project.write(
            "kernels.toml",
            format!(
                "flags = '{arguments}'\n{ONE_MODULE}{}",
                if with_library { LIBRARY } else { "" }
            ),
        );
        match rng.u8(..6) {
            0 => drop(build("warm").env("CUT", "cicc").run()),
            1 => drop(build("warm").env("CUT", "ptxas").run()),
            2 => drop(
                build("warm")
                    .env("SPY_DENY", &project.cache)
                    .env("SPY_ERRNO", "28")
                    .ok(),
            ),
            _ => {}
        }
        build("warm").ok();
        build("cold")
            .env("CUKILN_CACHE_DIR", project.beside(&format!("empty{round}")))
            .ok();
        assert!(
            tree(&project.beside("warm")) == tree(&project.beside("cold")),
            "seed {seed}, round {round}"
        );
        project.assert_as_nvcc(
            "../warm/a.sm_80.cubin",
            &format!("-arch=sm_80 {arguments} cuda/a.cu"),
            &[],
        );
        if with_library {
            assert_eq!(
                project.call("../warm", "host", "value"),
                plain_value(&project, &arguments),
                "seed {seed}, round {round}"
            );
        }
    }
}

/// What `value()` returns once plain nvcc has compiled the library's source.
fn plain_value(project: &Project, arguments: &str) -> i32 {
    project.write(
        "../main.cpp",
        "#include <cstdio>\nextern \"C\" int value();\nint main() { printf(\"%d\", value()); }\n",
    );
    let words = arguments
        .split(' ')
        .chain(["host/l.cu", "../main.cpp", "-o", "../plain", "-L"]);
    let libraries = nvcc().ancestors().nth(2).unwrap().join("lib");
    words
        .fold(project.command(nvcc()), Run::arg)
        .arg(libraries)
        .ok();
    project
        .command(project.beside("plain"))
        .ok()
        .stdout
        .parse()
        .unwrap()
}

#[test]
fn a_cached_module_always_equals_plain_nvccs() {
    random_edits(1, false, 12);
}

#[test]
fn a_cached_library_always_equals_plain_nvccs() {
    random_edits(2, true, 6);
}

/// Counts the bytes that each thread asks for.
struct Counting;

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        // SAFETY: the caller keeps the contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Feeds `parse` changed copies of `sample`. It must accept the sample, and never panic or allocate out of proportion.
fn mutate(sample: &[u8], rounds: usize, parse: impl Fn(&[u8]) -> bool) -> usize {
    assert!(parse(sample));
    let (rng, mut accepted) = (&mut Rng::with_seed(4), 0);
    for round in 0..rounds {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.usize(1..5) {
            let (at, length) = (rng.usize(..bytes.len()), rng.usize(1..9));
            match rng.u8(..8) {
                0 => bytes.truncate(at.max(1)),
                1 | 2 => bytes
                    .iter_mut()
                    .skip(at)
                    .take(length)
                    .for_each(|byte| *byte = 0xff),
                3 | 4 => bytes[at] = sample[rng.usize(..sample.len())],
                _ => bytes[at] ^= 1 << rng.u8(..8),
            }
        }
        let before = ALLOCATED.get();
        accepted += usize::from(parse(&bytes) && bytes != sample);
        assert!(
            ALLOCATED.get() - before < 4096 + 200 * sample.len(),
            "round {round}"
        );
    }
    accepted
}

#[test]
fn parsers_survive_mutated_input() {
    let read =
        |name| fs::read(checkout().join("tests/fixtures/released/1.0.0").join(name)).unwrap();
    for sample in ["k-N=1.sm_80.cubin", "k-N=1.compute_80.ptx"].map(read) {
        assert_eq!(
            mutate(&sample, 3000, |bytes| Stamp::read(bytes).is_ok()),
            0,
            "no change passes the checksum"
        );
        mutate(&sample, 10_000, |bytes| {
            let _ = (
                image::ptx_target(bytes),
                image::ptx_driver(bytes),
                cukiln_stamp::elf::exports(bytes),
            );
            image::kernels(bytes).is_ok_and(|kernels| kernels.len() == 1)
        });
    }
    mutate(&read("bundle.toml"), 2000, |bytes| {
        Manifest::parse("bundle.toml", bytes).is_ok()
    });
    mutate(b"sm_90a,8.6+PTX;compute_100f", 20_000, |bytes| {
        let parsed = Arch::parse_list(&String::from_utf8_lossy(bytes));
        parsed
            .inspect(|archs| {
                archs
                    .iter()
                    .for_each(|arch| assert_eq!(arch.to_string().parse(), Ok(*arch)))
            })
            .is_ok()
    });
}
