//! To its caller, `cukiln-nvcc` is nvcc. Each command line runs plainly, then cold, then warm, and all three must agree.

use crate::differential::all_flags;
use cukiln_tests::{Project, Ran, embedded_machine_code, machine_code, nvcc, tree, wrapper};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const SOURCE: &str = r#"#include "my headers/scale.h"
#include <system.h>
#if __CUDA_ARCH__ >= 900
#include "late.h"
#elif !defined(__CUDA_ARCH__)
#include "host.h"
#endif
static __device__ int calls;
static __global__ void count() { calls++; }
extern "C" __global__ void k(float* x, int n) {
    for (int i = 0; i < n; i++) x[i] = sqrtf(x[i] * x[i + 1] + SCALE) / x[n];
}
extern "C" const char* value() { count<<<1, 1>>>(); return __FILE__ ": " TEXT; }
"#;
const NOISY: &str = r#"#warning from the preprocessor
namespace { template <class T> __device__ T twice(T x) { int unused; return 2 * x; } }
namespace { __global__ void hidden(int* x) { *x = twice(*x); } }
int launch(int* x, unsigned n) { hidden<<<1, 1>>>(x); int m = *x; return m < n; }
"#;

fn project() -> Project {
    Project::new(&[
        ("a.cu", SOURCE),
        (
            "my headers/scale.h",
            "#ifndef SCALE\n#define SCALE 3\n#endif\n#ifndef TEXT\n#define TEXT \"none\"\n#endif\n",
        ),
        ("my headers/more.h", "#define SCALE 4\n"),
        ("system/system.h", ""),
        ("late.h", ""),
        ("host.h", ""),
        ("src/noisy.cu", NOISY),
        (
            "src/weak.cu",
            "template <class T> __global__ void t(T* x) { *x = 1; }\ntemplate __global__ void t(int*);\n",
        ),
        (
            "src/kernel.inc",
            "__global__ void other(int* x) { *x = 7; }\n",
        ),
        (
            "src/plain.cpp",
            "#warning plainly\n#include \"../host.h\"\nint plain(int unused) { return 1; }\n",
        ),
        ("src/broken.cu", "__global__ void k() { missing(); }\n"),
        ("out/kept", ""),
        ("forced.h", "#undef SCALE\n#define SCALE 5\n"),
        ("options.txt", "--use_fast_math -DSCALE=11\r\n"),
        (
            "folders.rsp",
            "-I\"my headers\" -isystem=system\n-include more.h",
        ),
    ])
}

/// What a caller can tell of one run.
#[derive(Debug, PartialEq)]
struct Seen {
    code: Option<i32>,
    stdout: String,
    stderr: String,
    files: BTreeMap<PathBuf, String>,
}

/// `text` without the names that nvcc makes up anew at each run.
fn without_temporaries(text: &str) -> String {
    let is_steady = |word: &&str| !word.contains("tmpxft_") && !word.contains("cudafe1");
    let lines = text
        .lines()
        .filter(|line| !line.contains("Compile time = "));
    let steady =
        lines.map(|line| Vec::from_iter(line.split(' ').filter(is_steady)).join(" ") + "\n");
    steady.collect()
}

fn digests(code: BTreeMap<String, Vec<u8>>) -> String {
    let line =
        |(name, bytes): (String, Vec<u8>)| format!("{name} {}\n", cukiln_stamp::Digest::of(bytes));
    code.into_iter().map(line).collect()
}

/// All that matters of a file. nvcc's temporary names are in objects and in debug information, so those aren't compared
/// byte for byte.
fn describe(project: &Project, path: &Path, bytes: &[u8], has_debug: bool) -> String {
    const CUDA_MACHINE: u8 = 190;
    let tool = |command: &str| {
        project
            .command("sh")
            .arg("-c")
            .arg(command)
            .arg(path)
            .run()
            .stdout
    };
    match (bytes.starts_with(b"\x7fELF"), bytes.get(18)) {
        (true, Some(&CUDA_MACHINE)) if has_debug => digests(machine_code(bytes)),
        (true, Some(&CUDA_MACHINE)) => cukiln_stamp::Digest::of(bytes).to_string(),
        (true, _) => {
            let symbols = tool("nm --format=just-symbols \"$0\" | LC_ALL=C sort");
            let host = tool("objdump -s -j .text -j .rodata -j .rodata.str1.1 \"$0\"");
            let folder =
                tool("readelf --debug-dump=info \"$0\" | grep -m1 comp_dir | sed 's/.*: //'");
            without_temporaries(&(symbols + &host + &folder))
                + &digests(embedded_machine_code(bytes))
        }
        _ => match str::from_utf8(bytes) {
            Ok(text) if has_debug => {
                Vec::from_iter(text.lines().filter(|line| !line.contains(".b8"))).join("\n")
            }
            Ok(text) => text.into(),
            Err(_) => cukiln_stamp::Digest::of(bytes).to_string(),
        },
    }
}

/// Runs `program`, and then puts the project back as it was.
fn observe(
    project: &Project,
    program: &Path,
    words: &[String],
    variables: &[(&str, &str)],
) -> (Seen, Ran) {
    let before = tree(&project.dir);
    let command = project
        .command(program)
        .env("CPLUS_INCLUDE_PATH", "system")
        .envs(variables);
    let ran = words
        .iter()
        .fold(command, |command, word| command.arg(word))
        .run();
    let has_debug = words
        .iter()
        .any(|word| word == "-G" || word.contains("device-debug") || word.contains("line"));
    let mut files = BTreeMap::new();
    for (path, bytes) in tree(&project.dir)
        .into_iter()
        .filter(|(path, _)| !before.contains_key(path))
    {
        files.insert(path.clone(), describe(project, &path, &bytes, has_debug));
        project.remove(path.to_str().unwrap());
    }
    assert!(tree(&project.dir) == before, "{words:?} changed a source");
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|text| without_temporaries(text));
    (
        Seen {
            code: ran.code,
            stdout,
            stderr,
            files,
        },
        ran,
    )
}

/// Whether the warm run was a hit. A command that is passed through needn't be compared, since nvcc itself ran it.
fn compare(project: &Project, words: &[String], variables: &[(&str, &str)]) -> bool {
    let (plain, _) = observe(project, nvcc(), words, variables);
    let (cold, ran) = observe(project, wrapper(), words, variables);
    let is_passed = ran.started("nvcc") > ran.dry_runs();
    if is_passed {
        assert_eq!(cold.code, plain.code, "{words:?}");
        assert!(cold.files.keys().eq(plain.files.keys()), "{words:?}");
        assert!(
            plain.code == Some(0) || cold.stderr == plain.stderr,
            "{words:?}"
        );
        return false;
    }
    assert_eq!(cold, plain, "cold: {words:?}");
    let (warm, ran) = observe(project, wrapper(), words, variables);
    assert_eq!(warm, plain, "warm: {words:?}");
    ran.started("cicc") + ran.started("cc1plus") == 0
}

/// Words are separated by `|` if there is one, and otherwise by spaces.
fn words(line: &str) -> Vec<String> {
    line.split(if line.contains('|') { '|' } else { ' ' })
        .map(String::from)
        .collect()
}

const TWO_ARCHS: &str =
    "-gencode arch=compute_90,code=sm_90 --generate-code=arch=compute_80,code=[compute_80,sm_80]";

#[test]
fn each_kind_of_compile_is_cached_and_gives_nvccs_files_and_messages() {
    let project = project();
    let absolute = project.dir.join("src/noisy.cu");
    for line in [
        "-c a.cu".into(),
        format!(
            "-forward-unknown-to-host-compiler -fPIC -O2 {TWO_ARCHS} -MD -MT out/a.o -MF out/a.o.d -x cu -c a.cu -o out/a.o"
        ),
        "-dc|a.cu|-MMD|-MP|-DTEXT=\"a 'b'\"|--options-file|folders.rsp|-odir|out".into(),
        "--ptx -MD --output-directory=out -arch=sm_80 -MT target a.cu".into(),
        "-cubin --threads=0 -G -arch=sm_80 a.cu -o=out/b.bin".into(),
        "-ptx -lineinfo ./a.cu".into(),
        format!("--fatbin {TWO_ARCHS} -Xptxas -v src/noisy.cu"),
        format!(
            "-c -g -Xcompiler -Wall,-Wextra {TWO_ARCHS} -Xptxas=-v {}",
            absolute.display()
        ),
        "-c -ccbin=g++ -Xcompiler=-Wextra src/weak.cu src/plain.cpp src/noisy.cu".into(),
        "-c -MMD src/plain.cpp".into(),
        // Such an object exports names that hold a digest of its source's path.
        "-c -ewp a.cu".into(),
        "-x=cu -cubin src/kernel.inc".into(),
    ] {
        assert!(
            compare(&project, &words(&line), &[]),
            "`{line}` was not cached"
        );
    }
    let noisy = words("-c -Xcompiler=-Wall src/noisy.cu");
    for locale in ["C", "C.UTF-8"] {
        let variables = [("LC_ALL", locale), ("NVCC_APPEND_FLAGS", "-DSCALE=2 -O1")];
        assert!(compare(&project, &noisy, &variables));
    }
    // Messages also refer to other lines than their own.
    project.edit("src/noisy.cu", "#warning", "// A comment.\n#warning");
    assert!(compare(&project, &noisy, &[]));
}

#[test]
fn all_else_is_left_to_nvcc() {
    let project = project();
    std::os::unix::fs::symlink("/dev/null", project.dir.join("nowhere.ptx")).unwrap();
    for line in [
        "--version",
        "-ptx",
        "-ptx missing.cu",
        "-ptx src/broken.cu",
        "-ptx src/weak.cu src/broken.cu",
        "-ptx src/weak.cu -o missing/a.ptx",
        "-ptx src/weak.cu -o nowhere.ptx",
        "-ptx src/weak.cu --no-such-flag",
        "-ptx src/weak.cu -o a.ptx -o b.ptx",
        "-ptx src/weak.cu --keep",
        "-ptx src/weak.cu -v2",
        "-M src/weak.cu",
        "-c src/plain.cpp -Xcompiler=-MD,-MF,plain.d",
        "-c src/plain.cpp -Xcompiler=-fstack-usage",
        "-ptx|src/weak.cu|-DA=$(echo 1)",
    ] {
        assert!(!compare(&project, &words(line), &[]), "`{line}` was cached");
    }
    assert!(project.dir.join("nowhere.ptx").is_symlink());
}

#[test]
fn random_command_lines_give_plain_nvccs_result() {
    const MODES: [&str; 6] = ["-c", "-dc", "-ptx", "-cubin", "-fatbin", "-cubin -MD"];
    let project = project();
    let flags = all_flags(&project);
    let rng = &mut Rng::with_seed(26);
    let is_long = std::env::var_os("CUKILN_TEST_LONG").is_some();
    // The long run also takes every flag by itself.
    let mut lists: Vec<_> = flags
        .iter()
        .filter(|_| is_long)
        .map(|flag| vec![flag.spell(rng)])
        .collect();
    for _ in 0..if is_long { 40 } else { 10 } {
        lists.push(Vec::from_iter(
            (0..rng.usize(1..4)).map(|_| flags[rng.usize(..flags.len())].spell(rng)),
        ));
    }
    let (mut cached, count) = (0, lists.len());
    for mut list in lists {
        list.extend([words(MODES[rng.usize(..MODES.len())]), words("a.cu")]);
        rng.shuffle(&mut list);
        cached += usize::from(compare(&project, &list.concat(), &[]));
    }
    assert!(cached * 3 >= count, "only {cached} of {count} were cached");
}
