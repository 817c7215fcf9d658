//! Sorts flags by the steps that they reach, and keeps them from nvcc's shell.

use crate::base::process::survives_option;
use crate::base::roots::Roots;
use crate::config::{Settings, Typed};
use crate::{Error, Result, config::env::Env, store::key::Fields};
use std::collections::BTreeMap;
use std::fs;

/// Variables that only the preprocessor reads.
const PREPROCESSOR_VARIABLES: &[&str] = &[
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "INCLUDE",
    "SOURCE_DATE_EPOCH",
];
/// Variables that add arguments to a tool, or change how it works.
const COMPILER_VARIABLES: &[&str] = &[
    "PTXAS_FLAGS",
    "CUDAFE_FLAGS",
    "OCG_FLAGS",
    "NVVM_FLAGS",
    "NVLINK_FLAGS",
    "NVASM_FLAGS",
    "LLVMC_FLAGS",
    "LLVMDIS_FLAGS",
    "NV_NVVM_VERSION",
    "EDG_BASE",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
    "NIX_CFLAGS_COMPILE",
    "CL",
    "_CL_",
];
/// Options whose value is another tool's arguments.
const PASS_THROUGH: &[&str] = &[
    "-Xcompiler",
    "--compiler-options",
    "-Xptxas",
    "--ptxas-options",
    "-Xcicc",
    "-Xcudafe",
    "-Xnvlink",
    "--nvlink-options",
    "-Xlinker",
    "--linker-options",
    "-Xfatbin",
    "--fatbin-options",
    "-Xarchive",
    "--archive-options",
];
const ARCH_OPTIONS: &[&str] = &[
    "-arch",
    "--gpu-architecture",
    "-gencode",
    "--generate-code",
    "-code",
    "--gpu-code",
];
const OUTPUT_OPTIONS: &[&str] = &[
    "-o",
    "--output-file",
    "-c",
    "--compile",
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-fatbin",
    "--fatbin",
    "-E",
    "--preprocess",
    "-M",
    "-MM",
    "-MD",
    "-MMD",
    "-MF",
    "-lib",
    "--lib",
    "-shared",
    "--shared",
    "-dlink",
    "--device-link",
    "-odir",
    "--output-directory",
    "-dryrun",
    "--dryrun",
    "-run",
    "--run",
    "-keep-dir",
    "--keep-dir",
];
/// Options that only look like `-lNAME`.
const NOT_LIBRARIES: &[&str] = &["-lineinfo", "-lib", "-link", "-ldir", "-lto", "-ltoir"];
/// Options that change no output.
const IGNORED: &[&str] = &[
    "-v",
    "--verbose",
    "-keep",
    "--keep",
    "-save-temps",
    "--save-temps",
];
/// Starts of arguments that put positions and paths in the output.
const POSITIONAL: &[&str] = &[
    "-lineinfo",
    "--generate-line-info",
    "-generate-line-info",
    "--device-debug",
    "--debug",
    "-ggdb",
    "-gdwarf",
    "-gline",
    "-fsanitize",
    "--coverage",
    "-ftest-coverage",
    "-fprofile-",
    "-flto",
    "-Zi",
    "-Z7",
    "/Zi",
    "/Z7",
];
/// Starts of arguments that bring in programs or files that can't be known.
const OPAQUE: &[&str] = &[
    "-B",
    "-specs",
    "--specs",
    "-wrapper",
    "-fplugin",
    "-fprofile-use",
    "-fauto-profile",
    "-fpch-",
    "-include-pch",
    "-fmodules",
    "-ldir",
    "--libdevice-directory",
    "-noprof",
    "--dont-use-profile",
    "-src-in-ptx",
    "--source-in-ptx",
    "-imacros",
];

/// Everything that is said to the compilers about one entry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Names of folders and files. These five lists only reach the preprocessor.
    pub include: Vec<String>,
    pub system_include: Vec<String>,
    pub forced: Vec<String>,
    pub undefine: Vec<String>,
    pub define: Vec<String>,
    /// nvcc's other arguments, which reach every step.
    pub flags: Vec<String>,
    /// The names of files that those arguments name.
    pub named_files: Vec<String>,
    /// nvcc's own options files, whose contents are already in the lists.
    pub options_files: Vec<String>,
    pub preprocessor_env: Fields,
    pub compiler_env: Fields,
    /// Whether source positions and absolute paths reach the output.
    pub positional: bool,
    /// The argument, if any, that rules caching out.
    pub opaque: Option<String>,
    /// Whether a flag asked for relocatable device code.
    pub rdc: bool,
    /// Whether `-x cu` makes every source CUDA.
    pub all_cuda: bool,
    /// The values of `-l` and `-L`, which join a library's `links` and `link_search`.
    pub links: Vec<Typed>,
    pub link_search: Vec<Typed>,
}

/// Splits at white space outside quotes, as nvcc does for its variables and options files.
pub(crate) fn split(text: &str, place: &str) -> Vec<Typed> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' if matches!(chars.peek(), Some('"' | '\'' | ' ')) => {
                word.get_or_insert_default().extend(chars.next())
            }
            _ if Some(c) == quote => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if c.is_whitespace() && quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words
        .into_iter()
        .chain(word)
        .map(|word| Typed::new(word, place))
        .collect()
}

/// One argument for each item, where people have typed several in one.
fn arguments(flags: &[Typed]) -> Vec<Typed> {
    let mut words: Vec<Typed> = Vec::new();
    for flag in flags {
        let text = flag.text.trim();
        let is_value = words
            .last()
            .is_some_and(|last| PASS_THROUGH.contains(&last.text.as_str()));
        let holds_value = PASS_THROUGH.iter().any(|option| {
            text.strip_prefix(option)
                .is_some_and(|rest| rest.starts_with('='))
        });
        let holds_value = holds_value && !text.contains(['"', '\'']);
        let one_path_or_define =
            (text.starts_with("-D") || text.starts_with("-I")) && !text.contains(" -");
        match is_value
            || holds_value
            || one_path_or_define
            || !text.starts_with('-')
            || !text.contains(char::is_whitespace)
        {
            true if text.is_empty() => {}
            true => words.push(Typed::new(text, &flag.place)),
            false => words.extend(split(text, &flag.place)),
        }
    }
    words
}

/// The value of `word` if it is the option `short` or `long`: attached, after `=`, or the next argument.
fn value_of(
    word: &Typed,
    short: &str,
    long: &str,
    rest: &mut impl Iterator<Item = Typed>,
) -> Result<Option<String>> {
    let tail = [long, short].into_iter().find_map(|name| {
        let tail = word.text.strip_prefix(name)?;
        (tail.is_empty() || tail.starts_with('=') || name.len() == 2).then_some(tail)
    });
    let missing = || {
        Error::config(
            &word.place,
            format!("`{}` has no value", word.text),
            "put its value after it",
        )
    };
    match tail {
        Some("") => rest
            .next()
            .map(|value| Some(value.text))
            .ok_or_else(missing),
        tail => Ok(tail.map(|tail| tail.strip_prefix('=').unwrap_or(tail).trim_start().into())),
    }
}

/// The host compiler that a list of flags asks for.
pub(crate) fn host_compiler(flags: &[Typed]) -> Result<Option<Typed>> {
    let (mut words, mut found) = (arguments(flags).into_iter(), None);
    while let Some(word) = words.next() {
        found = value_of(&word, "-ccbin", "--compiler-bindir", &mut words)?
            .map(|path| Typed::new(path, &word.place))
            .or(found);
    }
    Ok(found)
}

fn is_define(text: &str) -> bool {
    let name = text.split(['=', '(']).next().unwrap_or_default();
    super::names::is_identifier(name) && !text.contains(['\n', '\r', '\0'])
}

fn read_small(roots: &Roots, name: &str) -> Option<String> {
    let path = roots.path(name);
    fs::metadata(&path)
        .ok()
        .filter(|file| file.is_file() && file.len() < 1 << 20)?;
    fs::read_to_string(path).ok()
}

impl Options {
    pub fn new(settings: &Settings, roots: &mut Roots, env: &Env) -> Result<Self> {
        let mut options = Self::default();
        for dir in &settings.include {
            options
                .include
                .push(roots.typed(&dir.text, &dir.place, env)?);
        }
        // Sorted, and the last of one name wins.
        let mut defines = BTreeMap::new();
        for define in &settings.defines {
            let text = define
                .text
                .strip_prefix("-D")
                .unwrap_or(&define.text)
                .trim_start();
            if !is_define(text) {
                return Err(Error::config(
                    &define.place,
                    format!("`{text}` is not a macro"),
                    "write NAME = VALUE, on one line",
                ));
            }
            defines.insert(text.split(['=', '(']).next(), text);
        }
        options.define = defines.into_values().map(String::from).collect();
        let variable = |name| split(&env.var(name).unwrap_or_default(), name);
        let flags = [
            variable("NVCC_PREPEND_FLAGS"),
            arguments(&settings.flags),
            variable("NVCC_APPEND_FLAGS"),
        ];
        options.sort(flags.concat(), roots, env, 0)?;
        match (settings.debug, settings.lineinfo) {
            (Some(true), _) => options.flags.extend(["-G".into(), "-g".into()]),
            (_, Some(true)) => options.flags.push("-lineinfo".into()),
            _ => {}
        }
        for (names, fields) in [
            (PREPROCESSOR_VARIABLES, &mut options.preprocessor_env),
            (COMPILER_VARIABLES, &mut options.compiler_env),
        ] {
            for name in names {
                fields.add_all(name, env.var(name));
            }
        }
        let said = options
            .flags
            .iter()
            .map(String::as_str)
            .chain(options.compiler_env.iter().map(|(_, value)| value));
        options.study(&said.collect::<Vec<_>>().join(" "), roots, 0);
        Ok(options)
    }

    /// Adds arguments for the host compiler alone.
    pub fn add_host_flags(&mut self, flags: Vec<Typed>, roots: &Roots) -> Result<()> {
        for flag in flags {
            check_harmless(&flag)?;
            self.study(&flag.text, roots, 0);
            self.flags
                .push(format!("-Xcompiler={}", flag.text.replace(',', "\\,")));
        }
        Ok(())
    }

    fn sort(
        &mut self,
        words: Vec<Typed>,
        roots: &mut Roots,
        env: &Env,
        depth: usize,
    ) -> Result<()> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let (name, place) = (
                word.text.split('=').next().unwrap_or_default(),
                word.place.as_str(),
            );
            let mut value = |short, long| value_of(&word, short, long, &mut words);
            let mut paths = |list: String| {
                list.split(',')
                    .map(|path| roots.typed(path, place, env))
                    .collect::<Result<Vec<_>>>()
            };
            if let Some(list) = value("-I", "--include-path")? {
                self.include.extend(paths(list)?);
            } else if let Some(list) = value("-isystem", "--system-include")? {
                self.system_include.extend(paths(list)?);
            } else if let Some(list) = value("-include", "--pre-include")? {
                self.forced.extend(paths(list)?);
            } else if let Some(list) = value("-U", "--undefine-macro")? {
                self.undefine.extend(list.split(',').map(String::from));
            } else if let Some(list) = value("-D", "--define-macro")? {
                // nvcc reads a comma as the start of another macro, where that makes sense.
                let several =
                    list.split(',').all(is_define) && !list.contains(['(', '"', '<', '{']);
                self.define.extend(if several {
                    list.split(',').map(String::from).collect()
                } else {
                    vec![list.replace("\\,", ",")]
                });
            } else if let Some(list) = value("-optf", "--options-file")? {
                for file in paths(list)? {
                    let text =
                        read_small(roots, &file)
                            .filter(|_| depth < 16)
                            .ok_or_else(|| {
                                Error::config(
                                    place,
                                    format!("cannot read the options file `{file}`"),
                                    "it must be text, under 1 MiB, and not include itself",
                                )
                            })?;
                    let inner = split(&text, &file);
                    if host_compiler(&inner)?.is_some() {
                        return Err(Error::config(
                            &file,
                            "an options file can't choose the host compiler",
                            "set NVCC_CCBIN",
                        ));
                    }
                    self.sort(inner, roots, env, depth + 1)?;
                    self.options_files.push(file);
                }
            } else if let Some(switch) = value("-rdc", "--relocatable-device-code")? {
                self.rdc = switch == "true";
            } else if let Some(language) = value("-x", "--x")? {
                if language != "cu" {
                    return Err(Error::config(
                        place,
                        format!("`-x {language}` can't be a flag"),
                        "give the files that language's extension",
                    ));
                }
                self.all_cuda = true;
            } else if let Some(list) = value("-L", "--library-path")? {
                self.link_search
                    .extend(list.split(',').map(|dir| Typed::new(dir, place)));
            } else if let Some(list) = if NOT_LIBRARIES.contains(&name) {
                None
            } else {
                value("-l", "--library")?
            } {
                self.links
                    .extend(list.split(',').map(|library| Typed::new(library, place)));
            } else if matches!(name, "-dc" | "--device-c") {
                self.rdc = true;
            } else if value("-ccbin", "--compiler-bindir")?.is_some() || IGNORED.contains(&name) {
                // The toolchain has already taken the host compiler.
            } else if ARCH_OPTIONS.contains(&name) {
                return Err(Error::config(
                    place,
                    format!("`{}` can't be a flag", word.text),
                    "use `archs`, or CUKILN_ARCHS",
                ));
            } else if OUTPUT_OPTIONS.contains(&name) {
                return Err(Error::config(
                    place,
                    format!("`{}` can't be a flag", word.text),
                    "remove it: cukiln chooses the outputs",
                ));
            } else {
                let passed = PASS_THROUGH
                    .contains(&word.text.as_str())
                    .then(|| words.next())
                    .flatten();
                for word in [word].into_iter().chain(passed) {
                    check_harmless(&word)?;
                    self.flags.push(word.text);
                }
            }
        }
        match self
            .forced
            .iter()
            .find(|file| !survives_option(&roots.arg(file)))
        {
            Some(file) => Err(Error::config(
                file,
                "nvcc can't take this path",
                "rename it without `$`, commas or quotes",
            )),
            None => Ok(()),
        }
    }

    /// Notes what some tool's arguments imply, and follows the files that they name.
    fn study(&mut self, text: &str, roots: &Roots, depth: usize) {
        for word in text
            .split(|c: char| c.is_whitespace() || matches!(c, ',' | '=' | '@' | '"' | '\''))
            .filter(|w| !w.is_empty())
        {
            self.positional |= matches!(word, "-G" | "-g" | "-g1" | "-g2" | "-g3")
                || POSITIONAL.iter().any(|start| word.starts_with(start));
            let for_linker = ["-Bsymbolic", "-Bstatic", "-Bdynamic"]
                .iter()
                .any(|start| word.starts_with(start));
            if word == "native" || !for_linker && OPAQUE.iter().any(|start| word.starts_with(start))
            {
                self.opaque = Some(word.into());
            }
            let name = roots.name(word);
            if !word.starts_with('-')
                && !self.named_files.contains(&name)
                && roots.path(&name).is_file()
            {
                self.named_files.push(name.clone());
                if let Some(text) = read_small(roots, &name).filter(|_| depth < 16) {
                    self.study(&text, roots, depth + 1);
                }
            }
        }
    }

    pub fn is_cuda(&self, source: &str) -> bool {
        self.all_cuda || super::extension(source) == "cu"
    }

    /// What the flags mean for the link of a shared library, as arguments for the host compiler.
    pub fn linker_flags(&self) -> Vec<String> {
        let (mut flags, mut words) = (
            Vec::new(),
            self.flags.iter().map(|word| Typed::new(word, "")),
        );
        while let Some(word) = words.next() {
            if let Ok(Some(list)) = value_of(&word, "-Xlinker", "--linker-options", &mut words) {
                flags.push(format!("-Wl,{}", list.replace(' ', ",")));
            } else {
                let both = |flag: &&str| flag.starts_with("-fopenmp") || *flag == "-pthread";
                flags.extend(
                    word.text
                        .trim_start_matches("-Xcompiler=")
                        .split([',', ' '])
                        .filter(both)
                        .map(String::from),
                );
            }
        }
        flags
    }

    /// What only the preprocessor is told.
    pub fn preprocessor_fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields
            .add_all("include folder", &self.include)
            .add_all("system include folder", &self.system_include);
        fields
            .add_all("forced include", &self.forced)
            .add_all("undefine", &self.undefine)
            .add_all("define", &self.define);
        fields
    }

    /// What every step is told.
    pub fn compiler_fields(&self) -> Fields {
        let mut fields = self.compiler_env.clone();
        fields
            .add_all("flag", &self.flags)
            .add_all("language", self.all_cuda.then_some("cu"));
        fields
    }
}

/// nvcc pastes arguments into shell commands, some of them without quotes.
fn check_harmless(word: &Typed) -> Result<()> {
    match word.text.chars().find(|c| {
        !(c.is_alphanumeric() || " -_=+,.:/@%".contains(*c) || cfg!(windows) && *c == '\\')
    }) {
        None => Ok(()),
        Some(c) => Err(Error::config(
            &word.place,
            format!(
                "the flag `{}` holds `{}`, which nvcc would hand to a shell",
                word.text,
                c.escape_default()
            ),
            "put macros in `defines` and folders in `include`, where any character is safe",
        )),
    }
}
