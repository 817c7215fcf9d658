//! Reads nvcc's flags into [`Options`].
//!
//! nvcc decides what a flag means. We interpret only those that name archs, outputs, files or
//! libraries, and hand on the rest in order.

use super::options::macro_name;
use super::{Argument, Options, paths};
use crate::base::names::is_identifier;
use crate::base::roots::Roots;
use crate::base::words::first_shell_character;
use crate::config::env::Env;
use crate::config::flags::{self, HOST_COMPILER, Names, names, passes_next_word};
use crate::config::{Settings, Spanned};
use crate::inputs::listing::Listing;
use crate::{Error, Result};
use std::collections::BTreeMap;

/// Variables that only the preprocessor reads.
const PREPROCESSOR_VARIABLES: [&str; 7] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "INCLUDE",
    "SOURCE_DATE_EPOCH",
];
/// Variables that add arguments to a tool, or change how it works.
const COMPILER_VARIABLES: [&str; 18] = [
    "PTXAS_FLAGS",
    "CUDAFE_FLAGS",
    "OCG_FLAGS",
    "NVVM_FLAGS",
    "NVLINK_FLAGS",
    "NVASM_FLAGS",
    "LLVMC_FLAGS",
    "LLVMDIS_FLAGS",
    "NV_NVVM_VERSION",
    "NVVMCCWIZ",
    "NVVM_IR_VER_CHK",
    "LLVM_OVERRIDE_PRODUCER",
    "EDG_BASE",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
    "NIX_CFLAGS_COMPILE",
    "CL",
    "_CL_",
];
pub(super) const PREPENDED: &str = "NVCC_PREPEND_FLAGS";
pub(super) const APPENDED: &str = "NVCC_APPEND_FLAGS";

/// The largest file of arguments that is read.
pub(super) const MAX_FILE_SIZE: u64 = 1 << 20;
/// The most files of arguments that one entry may read, which also ends a file that names itself.
pub(super) const MAX_FILES: usize = 64;

/// What an option with a value means to us.
#[derive(Clone, Copy)]
enum Meaning {
    Include,
    SystemInclude,
    Forced,
    Define,
    Undefine,
    OptionsFile,
    Rdc,
    Language,
    Cudart,
    LinkSearch,
    Link,
    HostCompiler,
    Arch,
}

const INTERPRETED: [(Names, Meaning); 15] = [
    (names("-I", "--include-path"), Meaning::Include),
    (
        names("-isystem", "--system-include"),
        Meaning::SystemInclude,
    ),
    (names("-include", "--pre-include"), Meaning::Forced),
    (names("-D", "--define-macro"), Meaning::Define),
    (names("-U", "--undefine-macro"), Meaning::Undefine),
    (names("-optf", "--options-file"), Meaning::OptionsFile),
    (names("-rdc", "--relocatable-device-code"), Meaning::Rdc),
    (names("-x", "--x"), Meaning::Language),
    (CUDART, Meaning::Cudart),
    (names("-L", "--library-path"), Meaning::LinkSearch),
    (names("-l", "--library"), Meaning::Link),
    (HOST_COMPILER, Meaning::HostCompiler),
    (names("-arch", "--gpu-architecture"), Meaning::Arch),
    (names("-gencode", "--generate-code"), Meaning::Arch),
    (names("-code", "--gpu-code"), Meaning::Arch),
];
/// Options that only look like `-lNAME`.
const NOT_LIBRARIES: [&str; 6] = ["-lineinfo", "-lib", "-link", "-ldir", "-lto", "-ltoir"];
/// Options that choose what nvcc makes, or where.
pub(super) const OUTPUTS: [Names; 26] = [
    names("-o", "--output-file"),
    names("-odir", "--output-directory"),
    names("-keep-dir", "--keep-dir"),
    names("-c", "--compile"),
    names("-cuda", "--cuda"),
    names("-ptx", "--ptx"),
    names("-cubin", "--cubin"),
    names("-fatbin", "--fatbin"),
    names("-ltoir", "--ltoir"),
    names("-optix-ir", "--optix-ir"),
    names("-E", "--preprocess"),
    names("-M", "--generate-dependencies"),
    names("-MM", "--generate-nonsystem-dependencies"),
    names("-MD", "--generate-dependencies-with-compile"),
    names("-MMD", "--generate-nonsystem-dependencies-with-compile"),
    names("-MF", "--dependency-output"),
    names("-lib", "--lib"),
    names("-link", "--link"),
    names("-shared", "--shared"),
    names("-dlink", "--device-link"),
    names("-dryrun", "--dryrun"),
    names("-run", "--run"),
    names("-clean", "--clean-targets"),
    names("-fdevice-syntax-only", "--fdevice-syntax-only"),
    names("-V", "--version"),
    names("-h", "--help"),
];
/// Options that show nvcc's own working, and change no output.
pub(super) const INSPECTING: [Names; 3] = [
    names("-v", "--verbose"),
    names("-keep", "--keep"),
    names("-save-temps", "--save-temps"),
];
/// Options for which nvcc itself writes a file beside its output.
pub(super) const REPORTING: [Names; 2] = [
    names("-time", "--time"),
    names("-fdevice-time-trace", "--fdevice-time-trace"),
];
/// With this, nvcc starts several tools at once. That is our scheduler's job.
pub(super) const THREADS: Names = names("-t", "--threads");
/// It is for a link whose output is linked again, and makes nvcc crash in any other.
const LINKER_SCRIPT: Names = names("-hls", "--host-linker-script");
/// Whole-program code that may still call the device runtime.
const EXTENSIBLE: Names = names("-ewp", "--extensible-whole-program");
const CUDART: Names = names("-cudart", "--cudart");
const DEVICE_RUNTIME: Names = names("-cudadevrt", "--cudadevrt");
const RELOCATABLE: Names = names("-dc", "--device-c");
const WHOLE_PROGRAM: Names = names("-dw", "--device-w");
pub(super) const LTO: [Names; 2] = [names("-dlto", "--dlink-time-opt"), names("-lto", "--lto")];

pub(super) fn is_among(word: &str, options: &[Names]) -> bool {
    options.iter().any(|option| option.matches(word))
}

fn is_define(text: &str) -> bool {
    is_identifier(macro_name(text)) && !text.contains(['\n', '\r', '\0'])
}

impl Options {
    /// No arguments yet, but the variables that the tools read.
    pub(super) fn with_variables(env: &Env) -> Self {
        let mut options = Self::default();
        for name in PREPROCESSOR_VARIABLES {
            options.preprocessor_env.add_all(name, env.var(name));
        }
        for name in COMPILER_VARIABLES {
            options.compiler_env.add_all(name, env.var(name));
        }
        options
    }

    /// The same without `options`, each of which takes a value.
    fn without_valued(&self, options: &[Names]) -> Self {
        let mut is_value = false;
        let mut kept = self.clone();
        kept.arguments.retain(|argument| {
            let Argument::Flag(flag) = argument else {
                return true;
            };
            let is_option = is_among(flag, options);
            let was_value = std::mem::replace(&mut is_value, is_option && !flag.contains('='));
            !is_option && !was_value
        });
        kept
    }

    /// For the calls of nvcc around the one that compiles, which would overwrite its report.
    pub fn without_reports(&self) -> Self {
        let mut options = self.without_valued(&REPORTING);
        options
            .needs_nvcc
            .take_if(|flag| is_among(flag, &REPORTING));
        options
    }

    /// For a dry run. With threads, the plan sends each command's messages to a file, through a shell.
    pub fn without_threads(&self) -> Self {
        let is_attached = |flag: &str| {
            let count = flag.strip_prefix(THREADS.short);
            count.is_some_and(|count| count.parse::<u32>().is_ok())
        };
        let mut options = self.without_valued(&[THREADS]);
        options
            .arguments
            .retain(|argument| !matches!(argument, Argument::Flag(flag) if is_attached(flag)));
        options
    }

    /// Whether a library's device code must be linked before its host code is.
    pub fn needs_device_link(&self) -> bool {
        self.rdc || self.flags().any(|flag| EXTENSIBLE.matches(flag))
    }

    /// nvcc takes `-dlto` beside `-gencode` only when it links.
    pub fn without_lto(&self) -> Self {
        let mut options = self.clone();
        options
            .arguments
            .retain(|argument| !matches!(argument, Argument::Flag(flag) if is_among(flag, &LTO)));
        options
    }

    /// For a link whose device code is linked already, and whose CUDA runtime we name ourselves.
    pub fn for_host_link(&self) -> Self {
        self.without_reports().without_lto().without_valued(&[
            CUDART,
            DEVICE_RUNTIME,
            LINKER_SCRIPT,
        ])
    }
}

/// Reads options. It needs no configuration, so the words may as well be those of a command line.
pub(super) struct OptionsReader<'a> {
    env: &'a Env,
    listing: &'a dyn Listing,
    roots: &'a mut Roots,
    pub options: Options,
    /// The names of the options files that were read, and what the user should know.
    pub files: Vec<String>,
    pub notes: Vec<String>,
}

impl<'a> OptionsReader<'a> {
    /// `roots` gains those that paths name.
    pub fn new(env: &'a Env, listing: &'a dyn Listing, roots: &'a mut Roots) -> Self {
        Self {
            env,
            listing,
            roots,
            options: Options::with_variables(env),
            files: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Reads `settings` and nvcc's own variables, in the order that a call of nvcc would have.
    pub fn read_settings(&mut self, settings: &Settings) -> Result<()> {
        let env = self.env;
        let variable = |name| env.spanned(name).iter().flat_map(flags::split).collect();
        self.read(variable(PREPENDED))?;
        self.read_keys(settings)?;
        self.read(flags::words(&settings.flags))?;
        self.read(variable(APPENDED))?;
        if settings.debug == Some(true) {
            self.options.add_flag("-G");
            self.options.add_flag("-g");
        } else if settings.lineinfo == Some(true) {
            self.options.add_flag("-lineinfo");
        }
        Ok(())
    }

    fn note(&mut self, place: &str, text: String) {
        self.notes.push(format!("{place}: {text}"));
    }

    /// Takes `include`, `system_include` and `defines`.
    fn read_keys(&mut self, settings: &Settings) -> Result<()> {
        for dir in &settings.include {
            self.add_path(Argument::Include, &dir.text, &dir.place)?;
        }
        for dir in &settings.system_include {
            self.add_path(Argument::SystemInclude, &dir.text, &dir.place)?;
        }
        // Sorted, and the last of one name wins.
        let mut defines = BTreeMap::new();
        for Spanned { text, place } in &settings.defines {
            let text = text.strip_prefix("-D").unwrap_or(text).trim_start();
            if !is_define(text) {
                let cause = format!("`{text}` is not a macro");
                return Err(Error::config(
                    place,
                    cause,
                    "write NAME = VALUE, on one line",
                ));
            }
            defines.insert(macro_name(text), Argument::Define(text.into()));
        }
        self.options.arguments.extend(defines.into_values());
        Ok(())
    }

    fn add_path(&mut self, kind: fn(String) -> Argument, path: &str, place: &str) -> Result<()> {
        self.options
            .arguments
            .push(kind(paths::name(path, place, self.env, self.roots)?));
        Ok(())
    }

    fn read(&mut self, words: Vec<Spanned>) -> Result<()> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if let Some((meaning, value)) = interpret(&word, &mut words)? {
                self.take_value(meaning, &value, &word)?;
            } else if passes_next_word(&word.text) {
                let missing = || {
                    Error::config(
                        &word.place,
                        format!("`{}` has no value", word.text),
                        "put its value after it",
                    )
                };
                let value = words.next().ok_or_else(missing)?;
                self.hand_on(word)?;
                self.hand_on(value)?;
            } else {
                self.take_word(word)?;
            }
        }
        Ok(())
    }

    fn take_value(&mut self, meaning: Meaning, value: &str, word: &Spanned) -> Result<()> {
        let place = word.place.as_str();
        let mut items = value.split(',').filter(|item| !item.is_empty());
        let spanned = |item| Spanned::new(item, place);
        match meaning {
            Meaning::Include => {
                items.try_for_each(|dir| self.add_path(Argument::Include, dir, place))?
            }
            Meaning::SystemInclude => {
                items.try_for_each(|dir| self.add_path(Argument::SystemInclude, dir, place))?
            }
            Meaning::Forced => {
                items.try_for_each(|file| self.add_path(Argument::Forced, file, place))?
            }
            Meaning::Define => self
                .options
                .arguments
                .extend(split_defines(value).map(Argument::Define)),
            Meaning::Undefine => self
                .options
                .arguments
                .extend(items.map(|name| Argument::Undefine(name.into()))),
            Meaning::OptionsFile => items.try_for_each(|file| self.read_file(file, place))?,
            Meaning::Rdc if matches!(value, "true" | "false") => self.options.rdc = value == "true",
            Meaning::Rdc => {
                return Err(Error::config(
                    place,
                    format!("`-rdc` can't be `{value}`"),
                    "write true or false",
                ));
            }
            Meaning::Language if value == "cu" => self.options.all_cuda = true,
            Meaning::Language => {
                let cause = format!("`-x {value}` can't be a flag");
                return Err(Error::config(
                    place,
                    cause,
                    "give the files that language's extension",
                ));
            }
            Meaning::Cudart => {
                self.options.cudart = Some(spanned(value));
                // Released bundles list it among their flags, as it was spelt.
                self.hand_on(word.clone())?;
                if !word.text.contains('=') {
                    self.hand_on(spanned(value))?;
                }
            }
            Meaning::LinkSearch => self.options.link_search.extend(items.map(spanned)),
            Meaning::Link => self.options.links.extend(items.map(spanned)),
            // The toolchain has taken it.
            Meaning::HostCompiler => {}
            // The variables are set for every call of nvcc on a machine, so they can't be an error.
            Meaning::Arch if [PREPENDED, APPENDED].contains(&place) => {
                self.note(
                    place,
                    format!("`{value}` is not built: `archs` and CUKILN_ARCHS choose the archs"),
                );
            }
            Meaning::Arch => {
                let cause = format!("`{}` can't be a flag", word.text);
                return Err(Error::config(place, cause, "use `archs`, or CUKILN_ARCHS"));
            }
        }
        Ok(())
    }

    fn take_word(&mut self, word: Spanned) -> Result<()> {
        let Spanned { text, place } = &word;
        if is_among(text, &OUTPUTS) {
            let cause = format!("`{text}` can't be a flag");
            return Err(Error::config(
                place,
                cause,
                "remove it: cukiln chooses the outputs",
            ));
        }
        if is_among(text, &INSPECTING) {
            let note = format!(
                "`{text}` has no effect, because cukiln runs nvcc's steps itself: see `cargo cukiln explain`"
            );
            self.note(place, note);
            return Ok(());
        }
        if is_among(text, &[RELOCATABLE, WHOLE_PROGRAM]) {
            self.options.rdc = RELOCATABLE.matches(text);
            return Ok(());
        }
        if LINKER_SCRIPT.matches(text) {
            let note = format!("`{text}` has no effect, because cukiln makes no partial link");
            self.note(place, note);
        } else if is_among(text, &REPORTING) {
            self.options.uncacheable = Some(text.clone());
            self.options.needs_nvcc = Some(text.clone());
        } else if is_among(text, &LTO) {
            self.options.lto = true;
            self.options.needs_nvcc = Some(text.clone());
        }
        self.hand_on(word)
    }

    /// Adds a word for nvcc, which pastes it into shell commands, some of them without quotes.
    fn hand_on(&mut self, word: Spanned) -> Result<()> {
        if let Some(c) = first_shell_character(&word.text) {
            let cause = format!(
                "the flag `{}` holds `{}`, which nvcc would hand to a shell",
                word.text,
                c.escape_default()
            );
            let help =
                "put macros in `defines` and folders in `include`, where any character is safe";
            return Err(Error::config(&word.place, cause, help));
        }
        self.options.add_flag(word.text);
        Ok(())
    }

    /// Takes the words of one of nvcc's options files.
    fn read_file(&mut self, path: &str, place: &str) -> Result<()> {
        let name = paths::name(path, place, self.env, self.roots)?;
        let text = self.listing.text(&self.roots.path(&name), MAX_FILE_SIZE);
        let (Ok(text), ..MAX_FILES) = (text, self.files.len()) else {
            let help = format!(
                "it must be UTF-8 text, under 1 MiB, and not include itself; an entry may read {MAX_FILES}"
            );
            return Err(Error::config(
                place,
                format!("cannot read the options file `{name}`"),
                help,
            ));
        };
        let words = flags::split(&Spanned::new(text.trim_start_matches('\u{feff}'), &name));
        if flags::host_compiler(words.clone())?.is_some() {
            return Err(Error::config(
                &name,
                "an options file can't choose the host compiler",
                "set NVCC_CCBIN",
            ));
        }
        self.files.push(name);
        self.read(words)
    }
}

/// What `word` means to us, and its value, which may be the next of `rest`.
fn interpret(
    word: &Spanned,
    rest: &mut impl Iterator<Item = Spanned>,
) -> Result<Option<(Meaning, String)>> {
    if NOT_LIBRARIES.contains(&word.text.split('=').next().unwrap_or_default()) {
        return Ok(None);
    }
    for (option, meaning) in INTERPRETED {
        if let Some(value) = option.value(word, rest)? {
            return Ok(Some((meaning, value)));
        }
    }
    Ok(None)
}

/// nvcc reads a comma as the start of another macro. We do where that makes sense.
fn split_defines(list: &str) -> impl Iterator<Item = String> {
    let are_several = list.split(',').all(is_define) && !list.contains(['(', '"', '<', '{', '\\']);
    let defines = if are_several {
        list.split(',').map(String::from).collect()
    } else {
        vec![list.replace("\\,", ",")]
    };
    defines.into_iter()
}
