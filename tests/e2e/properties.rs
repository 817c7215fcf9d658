//! Seeded property tests.

use crate::{LIBRARY, ONE_MODULE, host, kernel};
use cukiln_stamp::{Arch, Stamp, image, manifest::Manifest};
use cukiln_tests::{Project, checkout, tree};
use fastrand::Rng;
use std::alloc::{GlobalAlloc, Layout, System};
use std::{cell::Cell, fs};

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

fn random_edits(seed: u64, library: bool, steps: usize) {
    let rng = &mut Rng::with_seed(seed);
    let config = |rng: &mut Rng| {
        let order = ["'one', 'two'", "'two', 'one'"][rng.usize(..2)];
        let flag = ["'-O3'", "'-Xptxas=-O1'", "'-include', 'forced.h'"][rng.usize(..3)];
        format!(
            "include = [{order}, 'last']\ndefines = {{ D = {} }}\nflags = [{flag}]\n{ONE_MODULE}{}",
            rng.u8(..2),
            if library { LIBRARY } else { "" }
        )
    };
    let sum = "0\n#include \"h0.h\"\n#include <h1.h>\n";
    let project = Project::new(&[
        ("cuda/a.cu", &kernel(sum)),
        ("host/l.cu", &host(sum)),
        ("forced.h", "#undef D\n#define D 9\n"),
    ]);
    project.write("kernels.toml", config(rng));
    (0..4).for_each(|n| project.write(format!("last/h{n}.h"), header(rng, n)));
    let mut history = Vec::new();
    for step in 0..steps {
        history.push(tree(&project.dir));
        for _ in 0..rng.usize(1..4) {
            let n = rng.usize(..4);
            let [from, to] =
                [(); 2].map(|()| project.dir.join(format!("{}/h{n}.h", DIRS[rng.usize(..3)])));
            match rng.u8(..8) {
                0..=2 => project.write(from, header(rng, n)),
                3 => project.write(format!("last/h{n}.h"), header(rng, n)),
                4 => drop(fs::remove_file(from)),
                5 => drop(fs::rename(from, to)),
                6 => project.write("kernels.toml", config(rng)),
                _ => {
                    fs::remove_dir_all(&project.dir).unwrap();
                    history[rng.usize(..history.len())]
                        .iter()
                        .for_each(|(path, bytes)| project.write(path, bytes));
                }
            }
        }
        project.cukiln("build --out ../cached").ok();
        project
            .cukiln("build --out ../uncached")
            .env("CUKILN_CACHE_DIR", project.beside(&format!("empty{step}")))
            .ok();
        assert!(
            tree(&project.beside("cached")) == tree(&project.beside("uncached")),
            "seed {seed}, step {step}"
        );
    }
}

#[test]
fn a_cached_module_always_equals_an_uncached_one() {
    random_edits(1, false, 16);
}

#[test]
fn a_cached_library_always_equals_an_uncached_one() {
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
