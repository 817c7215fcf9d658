//! Plans for configurations and disks that exist only here.

use super::*;
use crate::config::parse;
use cukiln_stamp::Capability;
use cukiln_stamp::text::join;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// Files below `/app`, with their text. A folder named `locked` can't be read.
struct Memory<'a>(&'a [(&'a str, &'a str)]);

impl Memory<'_> {
    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|(name, _)| Path::new("/app").join(name))
    }
}

impl Listing for Memory<'_> {
    fn is_file(&self, path: &Path) -> bool {
        self.paths().any(|file| file == path)
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.paths()
            .any(|file| file != path && file.starts_with(path))
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        if folder.ends_with("locked") {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let name = |file: PathBuf| Some(file.strip_prefix(folder).ok()?.iter().next()?.to_owned());
        Ok(Vec::from_iter(
            self.paths().filter_map(name).collect::<BTreeSet<_>>(),
        ))
    }

    fn real(&self, path: &Path) -> PathBuf {
        path.into()
    }

    fn text(&self, path: &Path, _: u64) -> io::Result<String> {
        let at = self
            .paths()
            .position(|file| file == path)
            .ok_or(io::ErrorKind::NotFound)?;
        Ok(self.0[at].1.into())
    }

    fn holds_build_output(&self, _: &Path) -> bool {
        false
    }
}

const FILES: [(&str, &str); 9] = [
    ("util.cu", ""),
    ("cuda/a.cu", ""),
    ("cuda/fp8.cu", ""),
    ("cuda/util.cu", ""),
    ("host/b.c", ""),
    ("other/locked/c.cu", ""),
    ("options", "\u{feff}-DFROM_FILE\r\n--use_fast_math\r\n"),
    ("endless", "-optf endless"),
    ("exports.map", ""),
];

fn toolkit() -> Abilities {
    Abilities {
        release: "12.8.93".into(),
        capabilities: [(7, 5), (8, 0), (8, 6), (9, 0), (12, 0)]
            .map(|(major, minor)| Capability::new(major, minor))
            .into(),
        all_major: Arch::parse_list("75 80 90 compute_90").unwrap(),
        standards: vec!["c++17".into(), "c++20".into()],
        ..Abilities::default()
    }
}

fn plan_for(target: &str, config: &str, variables: &[(&str, &str)]) -> Result<Plan> {
    let config = parse("kernels.toml", config)?;
    let asked = &config.settings.archs;
    let facts = Facts {
        env: &Env::of(variables),
        features: &Features::All,
        platform: &Platform {
            target: target.into(),
            host: target.into(),
            crt_static: false,
        },
        listing: &Memory(&FILES),
        archs: if asked.is_empty() {
            vec![Spanned::new("sm_80", "here")]
        } else {
            asked.clone()
        },
        toolkit: Some(&toolkit()),
        compiles: true,
        cxx_arguments: Vec::new(),
        c_arguments: Vec::new(),
        fast: false,
        opt_level: None,
        forced: Default::default(),
        every_entry: false,
        headers: &[],
        compresses: false,
        profile: Profile::Release,
        specialises: true,
    };
    Plan::new(&config, &facts, &mut Roots::new("/app".into()))
}

fn plan(config: &str, variables: &[(&str, &str)]) -> Result<Plan> {
    plan_for("x86_64-unknown-linux-gnu", config, variables)
}

const MODULE: &str = "[[module]]\nsources = 'cuda/a.cu'\n";
const LIBRARY: &str = "[[library]]\nname = 'l'\nsources = ['cuda/a.cu', 'host/b.c']\n";

fn spelt(options: &Options) -> String {
    let spell = |argument: &Argument| match argument {
        Argument::Include(dir) => format!("-I{dir}"),
        Argument::SystemInclude(dir) => format!("-isystem:{dir}"),
        Argument::Forced(file) => format!("-include:{file}"),
        Argument::Define(define) => format!("-D{define}"),
        Argument::Undefine(name) => format!("-U{name}"),
        Argument::Flag(flag) => flag.clone(),
        Argument::Host(argument) => format!("host:{argument}"),
    };
    join(options.arguments.iter().map(spell), " ")
}

#[test]
fn flags_keep_their_order_in_any_spelling() {
    let cases = [
        (
            "flags = ['-DA -UA', '--define-macro', 'B=1,C']",
            "-DA -UA -DB=1 -DC",
        ),
        (
            "flags = ['-DLIST={1,2}', '-DPAIR=a\\,b']",
            "-DLIST={1,2} -DPAIR=a,b",
        ),
        (
            "flags = ['-I./x/,/app/y', '-isystem=z', '-include', 'f.h']",
            "-Ix -Iy -isystem:z -include:f.h",
        ),
        (
            "flags = ['-O3', '-optf', 'options', '-Xptxas', '-O1']",
            "-O3 -DFROM_FILE --use_fast_math -Xptxas -O1",
        ),
        ("flags = ['-lineinfo', '-lm', '-ccbin', 'g++']", "-lineinfo"),
        ("flags = ['-dc', '-rdc=false']", ""),
        (
            "flags = '-UB'\ndefines = { B = 1, A = true }\ninclude = 'i'\ndebug = true",
            "-Ii -DA=1 -DB=1 -UB -G -g",
        ),
    ];
    for (settings, expected) in cases {
        let plan = plan(&format!("{settings}\n{MODULE}"), &[]).unwrap();
        assert_eq!(spelt(&plan.modules[0].options), expected, "{settings}");
    }
    let around = [
        ("NVCC_PREPEND_FLAGS", "-DV=1"),
        ("NVCC_APPEND_FLAGS", "-DV=3"),
    ];
    let plan = plan(&format!("defines = {{ V = 2 }}\n{MODULE}"), &around).unwrap();
    assert_eq!(spelt(&plan.modules[0].options), "-DV=1 -DV=2 -DV=3");
}

#[test]
fn flags_imply_what_the_cache_must_know() {
    let options = |flag: &str| {
        plan(&format!("flags = ['{flag}']\n{LIBRARY}"), &[])
            .unwrap()
            .libraries
            .remove(0)
            .options
    };
    assert!(options("-Xcompiler=-O2,-g").positional && !options("-Xcompiler=-O2").positional);
    assert_eq!(
        options("-Xlinker=--version-script=exports.map").named_files,
        ["exports.map"]
    );
    assert!(options("-Xcompiler=-march=native").uncacheable.is_some());
    assert!(options("-Xlinker=-Bsymbolic").uncacheable.is_none());
    assert_eq!(
        spelt(&options("-time t.csv -O3").without_reports()),
        "-O3 -Xcompiler=-fPIC"
    );
}

#[test]
fn variables_reach_each_language_as_it_can_take_them() {
    let cases = [
        ("-O2 -flto=auto -std=gnu++20", "host:-O2 -std=c++20", 1),
        ("-std=c++11", "", 1),
        ("-DTEXT=\"a;b\"", "host:-DTEXT=\"a;b\"", 0),
    ];
    for (flags, for_cuda, notes) in cases {
        let plan = plan(LIBRARY, &[("CXXFLAGS", flags), ("CFLAGS", "-std=c99")]).unwrap();
        let members = plan.libraries[0].members.iter();
        let spellings: Vec<_> = members
            .map(|member| {
                spelt(&member.options)
                    .replace("-Xcompiler=-fPIC", "")
                    .trim()
                    .to_owned()
            })
            .collect();
        assert_eq!(spellings, [for_cuda, "host:-std=c99"]);
        assert_eq!(plan.notes.len(), notes, "{flags}");
    }
}

#[test]
fn every_source_that_is_named_is_built_or_reported() {
    let cases = [
        (
            "sources = ['*.cu', 'cuda/*.cu']\nexclude = ['./util.cu', 'fp8.cu']",
            "cuda/a.cu cuda/util.cu",
            "`*.cu` is not built",
        ),
        (
            "sources = ['*.cu', 'cuda/*.cu']\nexclude = ['util.cu']",
            "cuda/a.cu cuda/fp8.cu",
            "`*.cu` is not built",
        ),
        (
            "sources = ['cuda/a.cu', 'cuda/fp8.cu']\nexclude = '*fp8*'",
            "cuda/a.cu",
            "`cuda/fp8.cu` is not built",
        ),
        (
            "sources = 'cuda/[af]*'\nexclude = 'fp8.cu'\n[[library.when]]\nsources = 'cuda/fp8.cu'",
            "cuda/a.cu cuda/fp8.cu",
            "",
        ),
        (
            "sources = ['cuda/a.cu', 'cuda/fp8.cu']\n[[library.when]]\nexclude = 'fp8.cu'",
            "cuda/a.cu",
            "",
        ),
        (
            "archs = [80, 90]\nsources = 'util.cu'\n[[library.when]]\nmin_arch = 90\nsources = 'cuda/fp8.cu'",
            "util.cu",
            "suits sm_90, but not sm_80",
        ),
        (
            "sources = 'util.cu'\n[[library.when]]\nmin_arch = 90\nsources = 'cuda/fp8.cu'",
            "util.cu",
            "",
        ),
    ];
    for (entry, sources, note) in cases {
        let plan = plan(&format!("[[library]]\nname = 'l'\n{entry}"), &[]).unwrap();
        assert_eq!(
            join(
                plan.libraries[0]
                    .members
                    .iter()
                    .map(|member| &member.source),
                " "
            ),
            sources,
            "{entry}"
        );
        let notes = join(&plan.notes, "\n");
        assert!(
            notes.contains(note) && notes.is_empty() == note.is_empty(),
            "{entry}: {notes}"
        );
    }
}

#[test]
fn archs_are_made_from_the_right_ptx() {
    let cases = [
        (
            "archs = 'all-major'",
            "75:sm_75 80:sm_80 90:sm_90 90:compute_90",
        ),
        (
            "archs = '75 86 90a 90+PTX'\nvirtual_arch = 80",
            "75:sm_75 80:sm_86 80:sm_90 90a:sm_90a 90:compute_90",
        ),
        (
            "archs = '80 86 90'\nvirtual_arch = 80\nmin_arch = 86",
            "86:sm_86 86:sm_90",
        ),
    ];
    for (settings, expected) in cases {
        let plan = plan(&format!("{MODULE}{settings}"), &[]).unwrap();
        let codes = plan.modules[0]
            .archs
            .codes()
            .into_iter()
            .map(|code| format!("{}:{}", code.front, code.arch).replacen("compute_", "", 1));
        assert_eq!(join(codes, " "), expected);
    }
}

#[test]
fn a_gpu_gets_the_best_that_the_toolkit_has() {
    for ((major, minor), expected) in [
        ((8, 6), "sm_86"),
        ((8, 9), "sm_86"),
        ((10, 0), "compute_90"),
        ((13, 0), "compute_120"),
        ((6, 1), "sm_61"),
    ] {
        assert_eq!(
            archs::of_gpus(&[Capability::new(major, minor)], &toolkit())[0].text,
            expected
        );
    }
}

#[test]
fn mistakes_are_refused_with_their_place() {
    let many_axes = join((0..2000).map(|n| format!("A{n} = [0, 1]")), ", ");
    let pair = |first: &str, second: &str| {
        format!("{LIBRARY}{first}\n[[library]]\nname = 'm'\nsources = 'util.cu'\n{second}")
    };
    let cases = [
        (
            format!("flags = '-optf endless'\n{MODULE}"),
            "endless: cannot read the options file",
        ),
        (
            format!("flags = '-O1;touch'\n{MODULE}"),
            "kernels.toml:1: the flag `-O1;touch` holds `;`",
        ),
        (
            format!("flags = '-Xptxas'\n{MODULE}"),
            "kernels.toml:1: `-Xptxas` has no value",
        ),
        (
            format!("flags = '--generate-dependencies'\n{MODULE}"),
            "can't be a flag",
        ),
        (
            format!("virtual_arch = '90a'\n{MODULE}"),
            "kernels.toml:1: `virtual_arch` can't be sm_90a",
        ),
        (format!("include = \"a\\nb\"\n{MODULE}"), "line break"),
        (
            format!("{MODULE}variants = {{ {many_axes} }}"),
            "a variant's name is over",
        ),
        (
            "[[module]]\nsources = 'other/**/*.cu'".into(),
            "in `/app/other/locked`: permission denied",
        ),
        (
            format!("[[module]]\nsources = '{}a.cu'", "*/".repeat(70)),
            "over 64 folders deep",
        ),
        (pair("links = 'm'", "links = 'l'"), "links itself"),
        (
            pair("kind = 'static'\nlinks = 'm'", ""),
            "`m` is a shared library of this set",
        ),
        (
            pair("links = 'm'", "kind = 'static'\npic = false"),
            "which has `pic = false`",
        ),
    ];
    for (config, words) in cases {
        let error = plan(&config, &[]).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn windows_gets_libraries_only_through_microsofts_compiler() {
    let error = plan_for("x86_64-pc-windows-gnu", LIBRARY, &[])
        .err()
        .unwrap();
    assert!(error.to_string().contains("only with Microsoft's compiler"));
    assert!(plan_for("x86_64-pc-windows-gnu", MODULE, &[]).is_ok());
}
