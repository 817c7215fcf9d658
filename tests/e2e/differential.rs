//! Random lists of the flags in `nvcc --help`, in each spelling. With each, a module and a library
//! must have plain nvcc's machine code and result, or the flag must be refused where it was written.

use cukiln_tests::{Project, Run, embedded_machine_code, machine_code, nvcc};
use fastrand::Rng;

/// It has no global, whose address slot a module's stamp would move.
const SOURCE: &str = r#"
#ifndef SCALE
#define SCALE 3
#endif
extern "C" __global__ void k(float* x, int n) {
    for (int i = 0; i < n; i++) x[i] = sqrtf(x[i] * x[i + 1] + SCALE) / x[n] + expf(x[0]);
}
extern "C" int value() { return SCALE; }
"#;

/// Where an ELF file says what it is, and the value for an object that is yet to be linked.
const ELF_TYPE: usize = 16;
const RELOCATABLE: u8 = 1;

/// Flags that change the shape of nvcc's plan, which every run takes.
const PLAN_CHANGING: [&str; 3] = ["--threads 2", "-t2 -hls=use-lcs", "-ewp"];

/// How the refusal of a flag that chooses the outputs or the archs goes on.
const OURS_TO_CHOOSE: [&str; 2] = ["cukiln chooses the outputs", "use `archs`"];
/// How the other flags that may be refused start, and what the refusal says.
const REFUSED: [(&str, &str); 4] = [
    ("x", "that language's extension"),
    ("dlto", "-dlto"),
    ("dlink-time-opt", "-dlto"),
    ("lto", "-dlto"),
];

/// Values for the options whose help lists none. Any other gets a number.
const VALUES: [(&str, &str); 24] = [
    ("--pre-include", "forced.h"),
    ("--define-macro", "SCALE=7"),
    ("--undefine-macro", "SCALE"),
    ("--include-path", "."),
    ("--system-include", "."),
    ("--library", "m"),
    ("--library-path", "."),
    ("--options-file", "options.txt"),
    ("--compiler-bindir", "g++"),
    ("--archiver-binary", "ar"),
    ("--compiler-options", "-DSCALE=9"),
    ("--linker-options", "-z,now"),
    ("--archive-options", "-v"),
    ("--ptxas-options", "-O1"),
    ("--nvlink-options", "-w"),
    ("--maxrregcount", "24"),
    ("--entries", "k"),
    ("--time", "times.csv"),
    ("--fdevice-time-trace", "trace"),
    ("--diag-error", "550"),
    ("--diag-suppress", "177"),
    ("--diag-warn", "177"),
    ("--optimization-info", "inline"),
    ("--jump-table-density", "50"),
];

pub struct Flag {
    names: [String; 2],
    /// Empty if it takes none.
    values: Vec<String>,
}

impl Flag {
    /// Reads a paragraph that starts like `--maxrregcount <amount>   (-maxrregcount)`.
    fn parse(paragraph: &str) -> Option<Self> {
        let heading = paragraph.lines().next()?;
        let long = format!("--{}", heading.split([' ', '\t']).next()?);
        let short = heading.rsplit_once('(')?.1.split(')').next()?.to_owned();
        let allowed = paragraph
            .split_once("Allowed values for this option:")
            .map(|(_, rest)| rest.split(".\n").next().unwrap_or(rest));
        let values = match allowed {
            Some(list) => list
                .split('\'')
                .skip(1)
                .step_by(2)
                .map(String::from)
                .collect(),
            None if heading.contains('<') => vec![
                VALUES
                    .iter()
                    .find(|(name, _)| *name == long)
                    .map_or("2", |(_, value)| value)
                    .into(),
            ],
            None => Vec::new(),
        };
        Some(Self {
            names: [long, short],
            values,
        })
    }

    pub fn spell(&self, rng: &mut Rng) -> Vec<String> {
        let name = self.names[rng.usize(..2)].clone();
        let Some(value) = rng.choice(&self.values) else {
            return vec![name];
        };
        match rng.u8(..3) {
            0 => vec![name, value.clone()],
            1 if name.len() == 2 => vec![name + value],
            _ => vec![format!("{name}={value}")],
        }
    }
}

pub fn all_flags(project: &Project) -> Vec<Flag> {
    let help = project.command(nvcc()).arg("--help").ok().stdout;
    let flags: Vec<_> = help.split("\n--").skip(1).filter_map(Flag::parse).collect();
    assert!(flags.len() > 80, "only {} flags were read", flags.len());
    flags
}

/// Builds `entry` with `flags`, and says whether that gave a bundle. Where plain nvcc `succeeds`, the
/// only other end allowed is a refusal that we know of.
fn build(project: &Project, flags: &[String], entry: &str, succeeds: bool) -> Result<bool, String> {
    project.write(
        "kernels.toml",
        format!("archs = ['sm_80']\nflags = {flags:?}\n{entry}\nsources = ['a.cu']\n"),
    );
    let ran = project.build().run();
    let is_refused = |(flag, words): &(&str, &str)| {
        let names_it = |word: &String| word.trim_start_matches('-').starts_with(flag);
        flags.iter().any(names_it)
            && ran.output.contains("error: kernels.toml:")
            && ran.output.contains(words)
    };
    let is_ours = |word: &String| ran.output.contains(&format!("`{word}` can't be a flag"));
    let chooses_for_us =
        flags.iter().any(is_ours) && OURS_TO_CHOOSE.iter().any(|help| ran.output.contains(help));
    if ran.code == Some(0) || !succeeds || chooses_for_us || REFUSED.iter().any(is_refused) {
        return Ok(ran.code == Some(0));
    }
    Err(ran.output)
}

/// What plain nvcc makes with `flags` and `arguments`, if anything.
fn plain(project: &Project, flags: &[String], arguments: &str) -> Option<Vec<u8>> {
    project.write("plain.out", "");
    let words = flags
        .iter()
        .map(String::as_str)
        .chain(arguments.split(' '))
        .chain(["-arch=sm_80", "a.cu", "-o", "plain.out"]);
    let libraries = nvcc().ancestors().nth(2).unwrap().join("lib");
    let ran = words
        .fold(project.command(nvcc()), Run::arg)
        .arg("-L")
        .arg(libraries)
        .run();
    let output = std::fs::read(project.dir.join("plain.out")).ok()?;
    (ran.code == Some(0) && output.starts_with(b"\x7fELF")).then_some(output)
}

/// What `value()` of the library at `path` returns, if that loads.
fn value(project: &Project, path: &str) -> Option<i32> {
    let call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).value())";
    let libraries = nvcc().ancestors().nth(2).unwrap().join("lib");
    project
        .command("python3")
        .arg("-c")
        .arg(call)
        .arg(path)
        .env("LD_LIBRARY_PATH", libraries)
        .run()
        .stdout
        .trim()
        .parse()
        .ok()
}

/// The number of results that were compared.
fn compare(project: &Project, flags: &[String]) -> Result<usize, String> {
    let mut compared = 0;
    let cubin = plain(project, flags, "-cubin");
    if let (true, Some(cubin)) = (build(project, flags, "[[module]]", cubin.is_some())?, cubin) {
        // A relocatable cubin is not yet a module, so its code is compared as the library's.
        let is_linked = cubin[ELF_TYPE] != RELOCATABLE;
        if is_linked && machine_code(&cubin) != machine_code(&project.read("out/a.sm_80.cubin")) {
            return Err("the module has other code".into());
        }
        compared += 1;
    }
    // With a flag such as `-dc`, nvcc stops at an object, whatever else it is told.
    let library = plain(project, flags, "-shared -Xcompiler=-fPIC")
        .filter(|file| file[ELF_TYPE] != RELOCATABLE);
    if let (true, Some(library)) = (
        build(project, flags, "[[library]]\nname = 'a'", library.is_some())?,
        library,
    ) {
        if embedded_machine_code(&library) != embedded_machine_code(&project.read("out/liba.so")) {
            return Err("the library has other code".into());
        }
        // With a flag such as `-cudart none`, plain nvcc's library doesn't load, and gives nothing to compare with.
        if let Some(expected) = value(project, "./plain.out") {
            if value(project, "out/liba.so") != Some(expected) {
                return Err("the library gives another result".into());
            }
            compared += 1;
        }
    }
    Ok(compared)
}

#[test]
fn random_flags_give_plain_nvccs_result_or_a_refusal() {
    let files = [
        ("a.cu", SOURCE),
        ("forced.h", "#undef SCALE\n#define SCALE 5\n"),
        ("options.txt", "--use_fast_math -DSCALE=11\n"),
    ];
    let project = Project::new(&files);
    let flags = all_flags(&project);
    let rng = &mut Rng::with_seed(12);
    let is_long = std::env::var_os("CUKILN_TEST_LONG").is_some();
    // The long run also takes every flag by itself.
    let mut lists: Vec<_> = flags
        .iter()
        .filter(|_| is_long)
        .map(|flag| flag.spell(rng))
        .collect();
    lists.extend(PLAN_CHANGING.map(|list| list.split(' ').map(String::from).collect()));
    for _ in 0..if is_long { 30 } else { 8 } {
        lists.push(
            (0..rng.usize(2..4))
                .flat_map(|_| flags[rng.usize(..flags.len())].spell(rng))
                .collect(),
        );
    }
    let mut compared = 0;
    let mut failures = String::new();
    for list in &lists {
        match compare(&project, list) {
            Ok(count) => compared += count,
            Err(why) => failures += &format!("{list:?}: {why}\n"),
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(
        compared >= lists.len(),
        "only {compared} results of {} lists could be compared",
        lists.len()
    );
}
