//! Which host compiler the user asked for, and the flags that variables give it.
//!
//! nvcc leaves preprocessing, and all code for the CPU, to a *host compiler*: gcc, clang or cl.

use super::env::Env;
use super::{Config, Platform, Spanned, flags};
use crate::base::{roots, words};
use crate::{Error, Result};
use std::path::Path;

/// Programs that may stand before the compiler in `CXX`. They change nothing that it makes.
const WRAPPERS: [&str; 6] = [
    "ccache",
    "sccache",
    "distcc",
    "icecc",
    "cachepot",
    "buildcache",
];

/// The language of a source that is not CUDA. It decides which variables apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    C,
    Cxx,
}

/// Who chooses the host compiler.
#[derive(Clone, Debug)]
pub(crate) enum HostChoice {
    /// nvcc, which takes the one on `PATH`.
    Default,
    /// The user, by a name, a path or a folder.
    Named(Spanned),
    /// The `cc` crate, which knows each target's usual compiler and how to find Visual Studio.
    ForTarget,
}

/// The value of `CXX` or `CC`.
struct CompilerCommand {
    program: Spanned,
    arguments: Vec<Spanned>,
}

impl CompilerCommand {
    fn from_variable(language: Language, platform: &Platform, env: &Env) -> Option<Self> {
        let base = match language {
            Language::C => "CC",
            Language::Cxx => "CXX",
        };
        let value = env.per_target(base, platform).into_iter().next()?;
        // A path may hold spaces.
        if Path::new(&value.text).is_file() {
            return Some(Self {
                program: value,
                arguments: Vec::new(),
            });
        }
        let mut words = split_as_cc_does(&value, env);
        let is_wrapper = |word: &Spanned| {
            let name = Path::new(&word.text).file_stem().unwrap_or_default();
            WRAPPERS.iter().any(|wrapper| name == *wrapper)
        };
        if words.len() > 1 && is_wrapper(&words[0]) {
            words.remove(0);
        }
        let mut words = words.into_iter();
        Some(Self {
            program: words.next()?,
            arguments: words.collect(),
        })
    }
}

/// The compiler that nvcc's own flags or `NVCC_CCBIN` name. It outranks `CXX` and `CC`.
fn named_for_nvcc(config: &Config, env: &Env) -> Result<Option<Spanned>> {
    let mut in_flags: Option<Spanned> = None;
    for list in config.flag_lists() {
        let Some(new) = flags::host_compiler(flags::words(list))? else {
            continue;
        };
        if let Some(old) = in_flags.filter(|old| old.text != new.text) {
            let cause = format!("{} names another host compiler", old.place);
            return Err(Error::config(
                &new.place,
                cause,
                "use one for the whole set",
            ));
        }
        in_flags = Some(new);
    }
    let in_variable =
        |name| flags::host_compiler(env.spanned(name).iter().flat_map(flags::split).collect());
    let appended = in_variable("NVCC_APPEND_FLAGS")?;
    let prepended = in_variable("NVCC_PREPEND_FLAGS")?;
    Ok(appended
        .or(in_flags)
        .or(prepended)
        .or(env.spanned("NVCC_CCBIN")))
}

/// What the user said about the host compiler.
#[derive(Clone, Debug)]
pub(crate) struct HostCompiler {
    pub choice: HostChoice,
    /// The arguments that came with its name, as in `CXX="g++ --sysroot=/sdk"`.
    pub arguments: Vec<Spanned>,
}

impl HostCompiler {
    /// The compiler for CUDA and C++.
    pub fn new(config: &Config, project: &Path, platform: &Platform, env: &Env) -> Result<Self> {
        if let Some(program) = named_for_nvcc(config, env)? {
            return Self::named(
                CompilerCommand {
                    program,
                    arguments: Vec::new(),
                },
                project,
            );
        }
        if let Some(command) = CompilerCommand::from_variable(Language::Cxx, platform, env) {
            return Self::named(command, project);
        }
        if let Some(program) = env.spanned("CUDAHOSTCXX") {
            return Self::named(
                CompilerCommand {
                    program,
                    arguments: Vec::new(),
                },
                project,
            );
        }
        let is_nvccs_choice = platform.is_native() && !platform.target.contains("windows");
        let choice = if is_nvccs_choice {
            HostChoice::Default
        } else {
            HostChoice::ForTarget
        };
        Ok(Self {
            choice,
            arguments: Vec::new(),
        })
    }

    /// The compiler for C, if `CC` names one of its own.
    pub fn for_c(
        config: &Config,
        project: &Path,
        platform: &Platform,
        env: &Env,
    ) -> Result<Option<Self>> {
        if named_for_nvcc(config, env)?.is_some() {
            return Ok(None);
        }
        let command = CompilerCommand::from_variable(Language::C, platform, env);
        command
            .map(|command| Self::named(command, project))
            .transpose()
    }

    fn named(command: CompilerCommand, project: &Path) -> Result<Self> {
        let CompilerCommand {
            mut program,
            arguments,
        } = command;
        if program.text.contains(['/', '\\']) {
            program.text = roots::text(&project.join(&program.text))?;
        }
        Ok(Self {
            choice: HostChoice::Named(program),
            arguments,
        })
    }
}

/// The words of `CXXFLAGS` or `CFLAGS` in all their per-target forms, the most specific last.
pub(crate) fn variable_flags(language: Language, platform: &Platform, env: &Env) -> Vec<Spanned> {
    let base = match language {
        Language::C => "CFLAGS",
        Language::Cxx => "CXXFLAGS",
    };
    words_of(base, platform, env)
}

/// The words of a variable of the `cc` crate's in all its per-target forms, the most specific last.
pub(crate) fn words_of(base: &str, platform: &Platform, env: &Env) -> Vec<Spanned> {
    let values = env.per_target(base, platform).into_iter().rev();
    values
        .flat_map(|value| split_as_cc_does(&value, env))
        .collect()
}

/// Splits at white space. As for `cc`, the quotes in `-DNAME="text"` are part of the macro, unless
/// `CC_SHELL_ESCAPED_FLAGS` is set. Other quotes, which `cc` would hand on to no avail, group words.
fn split_as_cc_does(value: &Spanned, env: &Env) -> Vec<Spanned> {
    let is_escaped = env.switch("CC_SHELL_ESCAPED_FLAGS").unwrap_or(true);
    let keeps_its_quotes = |word: &str| {
        let is_whole = word.matches('"').count().is_multiple_of(2);
        word.starts_with("-D") && is_whole && !word.contains(['\'', '\\'])
    };
    let mut text = String::new();
    for word in value.text.split_inclusive(char::is_whitespace) {
        if keeps_its_quotes(word) && !is_escaped {
            text += &word.replace('"', "\\\"");
        } else {
            text += word;
        }
    }
    let words = words::split(&text).into_iter();
    words.map(|word| Spanned::new(word, &value.place)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)]) -> String {
        let platform = Platform {
            target: "x86_64-unknown-linux-gnu".into(),
            host: "x86_64-unknown-linux-gnu".into(),
            crt_static: false,
        };
        let found = HostCompiler::new(
            &Config::default(),
            Path::new("/app"),
            &platform,
            &Env::of(variables),
        );
        let HostCompiler { choice, arguments } = found.unwrap();
        let HostChoice::Named(program) = choice else {
            return format!("{choice:?}");
        };
        let words = [program].into_iter().chain(arguments).map(|word| word.text);
        cukiln_stamp::text::join(words, "|")
    }

    #[test]
    fn the_most_direct_setting_chooses_the_compiler() {
        let cases: [(&[(&str, &str)], &str); 7] = [
            (&[], "Default"),
            (&[("CUDAHOSTCXX", "tools/g++")], "/app/tools/g++"),
            (&[("CUDAHOSTCXX", "a"), ("CXX", "b")], "b"),
            (&[("CXX", "b"), ("HOST_CXX", "c")], "c"),
            (&[("CXX", "b -m64"), ("NVCC_CCBIN", "d")], "d"),
            (
                &[("NVCC_CCBIN", "d"), ("NVCC_APPEND_FLAGS", "-ccbin e")],
                "e",
            ),
            (
                &[("CXX", r#"ccache g++ -DA="x" -I"a b""#)],
                r#"g++|-DA="x"|-Ia b"#,
            ),
        ];
        for (variables, expected) in cases {
            assert_eq!(chosen(variables), expected, "{variables:?}");
        }
    }
}
