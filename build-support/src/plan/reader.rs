//! Reads nvcc's flags into [`Options`].
//!
//! nvcc decides what a flag means. We interpret only those that name archs, outputs, files or
//! libraries, and hand on the rest in order.

use super::flags::{
    APPENDED, CUDART, IMPLIED, INSPECTING, LINKER_SCRIPT, LTO, MAX_FILE_SIZE, MAX_FILES, OUTPUTS,
    PREPENDED, RELOCATABLE, REPORTING, WHOLE_PROGRAM, is_among,
};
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

fn is_define(text: &str) -> bool {
    is_identifier(macro_name(text)) && !text.contains(['\n', '\r', '\0'])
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
        if settings.are_arguments {
            self.read_arguments(&settings.flags)?;
        } else {
            self.read(flags::words(&settings.flags))?;
        }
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
            let text = match text.split_once('=') {
                Some((name, value)) if name.ends_with(' ') => {
                    format!("{}={}", name.trim_end(), value.trim_start())
                }
                _ => text.into(),
            };
            if !is_define(&text) {
                let cause = format!("`{text}` is not a macro");
                return Err(Error::config(
                    place,
                    cause,
                    "write one like \"TILE=32\", on one line",
                ));
            }
            defines.insert(macro_name(&text).to_owned(), Argument::Define(text));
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

    /// Reads the arguments of a call of nvcc that a program has written. What we would refuse from a person, or read in our own
    /// way, is left to nvcc.
    fn read_arguments(&mut self, words: &[Spanned]) -> Result<()> {
        let mut rest = words.iter().cloned();
        while let Some(word) = rest.next() {
            let before = rest.len();
            let interpreted = interpret(&word, &mut rest)?;
            if interpreted.is_none() && passes_next_word(&word.text) {
                rest.next();
            }
            // The option, with its value if that is a word of its own.
            let typed = &words[words.len() - before - 1..words.len() - rest.len()];
            let is_for_nvcc = match &interpreted {
                Some((Meaning::Arch, _)) => true,
                Some((Meaning::Define, value)) => value.contains('\\'),
                Some(_) => false,
                None => typed
                    .iter()
                    .any(|word| first_shell_character(&word.text).is_some()),
            };
            let is_idle = typed.iter().any(|word| word.text.is_empty())
                || interpreted.is_some_and(|(_, value)| value.is_empty())
                || is_among(&word.text, &IMPLIED);
            if is_idle {
                continue;
            }
            if is_for_nvcc {
                typed
                    .iter()
                    .for_each(|word| self.options.add_flag(&word.text));
            } else {
                self.read(typed.into())?;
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
