//! One call of nvcc: its arguments, and the action that runs it as it is.

use super::action::{Action, Place, work};
use super::context::Context;
use super::outputs::Blob;
use super::step::Step;
use super::unit::{OBJECT, Product, Unit};
use crate::base::roots::{self, file_name};
use crate::base::words::{first_shell_character, survives_option};
use crate::nvcc::{Component, Toolchain, check_path};
use crate::plan::{Argument, Code, Options};
use crate::{Error, Result};

/// The file of arguments that nvcc's shell would spoil.
const RESPONSE_FILE: &str = "arguments";
/// The header that defines such macros for a host compiler that can't be given that file.
pub(super) const MACROS_HEADER: &str = "cukiln-macros.h";

#[derive(Clone)]
pub(super) struct Invocation<'a> {
    pub toolchain: &'a Toolchain,
    pub options: Options,
    /// The name of the source. Without one, the inputs are working files among `own`.
    pub source: Option<&'a str>,
    /// What makes the names that nvcc invents repeatable.
    pub seed: Option<String>,
    /// Our own arguments: what to make, and for which archs.
    pub own: Vec<String>,
}

/// One of nvcc's arguments, or two.
pub(super) enum Word {
    Plain(String),
    /// An option of the preprocessor's, such as `-I`, with a value of any characters.
    Value(&'static str, String),
    /// An argument for the host compiler, of any characters.
    Host(String),
}

/// The flag that hands `argument` to the host compiler unchanged, if there is one.
pub(super) fn host_flag(argument: &str) -> Option<String> {
    let is_safe = first_shell_character(argument).is_none() && !argument.contains([' ', '\\']);
    is_safe.then(|| format!("-Xcompiler={}", argument.replace(',', "\\,")))
}

impl<'a> Invocation<'a> {
    /// nvcc for working files.
    pub fn new(toolchain: &'a Toolchain, options: Options) -> Self {
        Self {
            toolchain,
            options,
            source: None,
            seed: None,
            own: Vec::new(),
        }
    }

    /// nvcc for a unit's source and archs. It has yet to be told what to make.
    pub fn of(unit: &Unit<'a>) -> Self {
        let mut invocation =
            Self::new(unit.toolchain, unit.options.without_lto()).for_codes(&unit.codes);
        invocation.source = Some(unit.source);
        if unit.is_cuda() && unit.toolchain.abilities().has_seed && !unit.options.as_typed {
            invocation.seed = Some(unit.private_names.seed.clone());
        }
        if unit.options.lto {
            // A program that is not yet optimised takes the place of each cubin.
            for word in &mut invocation.own {
                *word = word.replace("code=sm_", "code=lto_");
            }
        }
        invocation
    }

    pub fn with(mut self, arguments: &[&str]) -> Self {
        self.own
            .extend(arguments.iter().map(|argument| argument.to_string()));
        self
    }

    pub fn for_codes(self, codes: &[Code]) -> Self {
        let add = |invocation: Self, code: &Code| invocation.with(&["-gencode", &code.gencode()]);
        codes.iter().fold(self, add)
    }

    /// Has nvcc keep the files between its steps, in the working folder.
    pub fn keeping_files(self) -> Self {
        self.with(&["--keep", "--keep-dir", &work(".")])
    }

    /// A fatbin takes every step of an image, and the files that describe its kernels are among those kept.
    pub fn making_fatbin(self) -> Self {
        self.keeping_files()
            .with(&["-fatbin", "-o", &work("unit.fatbin")])
    }

    /// `-objtemp` names the files in between after the object, and not after nvcc's process.
    pub fn making_object(self) -> Self {
        self.with(&["-c", "-objtemp", "-o", &work(OBJECT)])
    }

    /// For options that are as typed, and say themselves what to make.
    pub fn making(self, product: Product) -> Self {
        let named = match product {
            Product::Object { .. } => self.with(&["-objtemp"]),
            _ => self.keeping_files(),
        };
        named.with(&["-o", &work(&product.file())])
    }

    /// A path's argument. Debug information needs paths that mean the same from any folder.
    pub fn path(&self, context: &Context<'_>, name: &str) -> Result<String> {
        if self.options.positional {
            roots::text(&context.roots.path(name))
        } else {
            Ok(context.roots.arg(name))
        }
    }

    /// Arguments that keep `__FILE__` from showing where the toolkit or OUT_DIR is.
    fn prefix_maps(&self, context: &Context<'_>, source: &str) -> Vec<Word> {
        if self.options.positional || self.options.as_typed || !self.toolchain.maps_prefixes() {
            return Vec::new();
        }
        // The last map that matches wins, and a root may lie inside another.
        let used = context
            .roots
            .named()
            .iter()
            .rev()
            .filter(|root| self.options.uses_root(&root.name, source));
        used.map(|root| {
            Word::Host(format!(
                "-fmacro-prefix-map={}/={}/",
                root.path,
                &root.name[1..]
            ))
        })
        .collect()
    }

    /// The user's arguments, in their order. Without a source, nothing is preprocessed.
    pub fn words(&self, context: &Context<'_>) -> Result<Vec<Word>> {
        let mut words = self
            .source
            .map(|source| self.prefix_maps(context, source))
            .unwrap_or_default();
        for argument in &self.options.arguments {
            words.push(match argument {
                Argument::Flag(flag) => Word::Plain(flag.clone()),
                Argument::Host(argument) => Word::Host(argument.clone()),
                _ if self.source.is_none() => continue,
                Argument::Include(dir) => Word::Value("-I", self.path(context, dir)?),
                Argument::SystemInclude(dir) => Word::Value("-isystem", self.path(context, dir)?),
                Argument::Forced(file) => Word::Value("-include", self.path(context, file)?),
                Argument::Define(define) => Word::Value("-D", define.clone()),
                Argument::Undefine(name) => Word::Value("-U", name.clone()),
            });
        }
        if self.options.all_cuda && self.source.is_some() {
            words.push(Word::Value("-x", "cu".into()));
        }
        Ok(words)
    }

    /// nvcc, with only the arguments that choose the host compiler.
    pub fn bare_action(&self, context: &Context<'_>, step: Step) -> Action<'a> {
        let mut action = Action::with_options(
            context,
            step,
            self.toolchain,
            Component::Nvcc,
            &self.options,
        );
        if !self.options.as_typed {
            action.arguments = self.toolchain.nvcc_arguments().to_vec();
        }
        action
    }

    /// nvcc itself, as one action. What its shell would spoil goes to the host compiler in a file.
    pub fn action(&self, context: &Context<'_>, step: Step) -> Result<Action<'a>> {
        let mut action = self.bare_action(context, step);
        action.arguments.extend(
            self.seed
                .iter()
                .map(|seed| format!("--frandom-seed={seed}")),
        );
        let words = self.words(context)?;
        let is_safe = |word: &Word| match word {
            Word::Plain(_) => true,
            Word::Value(_, value) => value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-+=./:".contains(c)),
            Word::Host(argument) => host_flag(argument).is_some(),
        };
        // All go in the file if any does, so that they keep their order.
        let uses_file =
            self.toolchain.dialect().takes_response_file() && !words.iter().all(is_safe);
        let is_macro = |word: &&Word| matches!(word, Word::Value("-D" | "-U", _));
        let uses_header = !uses_file && !words.iter().filter(is_macro).all(is_safe);
        let (mut response, mut header) = (Vec::new(), String::new());
        for word in words {
            match word {
                Word::Plain(flag) => action.arguments.push(flag),
                Word::Value("-D", define) if uses_header => {
                    let (name, value) = define.split_once('=').unwrap_or((&define, "1"));
                    // The comment keeps a backslash at the end from joining two lines.
                    header += &format!("#define {name} {value} /**/\n");
                }
                Word::Value("-U", name) if uses_header => header += &format!("#undef {name}\n"),
                // A forced file must follow the header that nvcc forces.
                Word::Value(option @ ("-x" | "-include"), value) => {
                    action.arguments.extend([option.into(), checked(value)?])
                }
                Word::Value(option, value) if uses_file => response.extend([option.into(), value]),
                Word::Host(argument) if uses_file => response.push(argument),
                Word::Value(option, value) => {
                    action.arguments.extend([option.into(), checked(value)?])
                }
                Word::Host(argument) => action
                    .arguments
                    .push(host_flag(&argument).ok_or_else(|| unsafe_text(&argument))?),
            }
        }
        if uses_file {
            let line = |word: &String| {
                format!("\"{}\"\n", word.replace('\\', "\\\\").replace('"', "\\\""))
            };
            action.add_input(
                RESPONSE_FILE,
                Blob::new(response.iter().map(line).collect::<String>()),
            );
            action
                .arguments
                .extend(["-Xcompiler".into(), format!("\"@{}\"", work(RESPONSE_FILE))]);
        }
        if uses_header {
            action.add_input(MACROS_HEADER, Blob::new(header));
            action
                .arguments
                .push(format!("-Xcompiler=/FI{}", work(MACROS_HEADER)));
        }
        action.arguments.extend_from_slice(&self.own);
        if let Some(source) = self.source {
            let path = self.path(context, source)?;
            check_path(&path, source)?;
            if self.options.instances.is_empty() {
                action.arguments.push(path);
            } else {
                // They must follow the source, so that is forced into a file of the same name that has them.
                let name = file_name(source);
                action.add_input(name, Blob::new(self.options.instantiations("#line")));
                action
                    .arguments
                    .extend(["-include".into(), checked(path)?, work(name)]);
            }
            action.place = Place::Project;
        }
        Ok(action)
    }
}

fn checked(value: String) -> Result<String> {
    if survives_option(&value) {
        Ok(value)
    } else {
        Err(unsafe_text(&value))
    }
}

fn unsafe_text(text: &str) -> Error {
    let help =
        "rename it without `$`, `%`, commas or quotes; a macro can be defined in a header instead";
    Error::config(text, "nvcc can't take this text", help)
}
