//! `CXXFLAGS` and `CFLAGS`, which mean what they mean to the `cc` crate.
//!
//! They go to the host compiler. In a `.cu` file that compiler shares the source with NVIDIA's
//! tools, so some kinds of flag that distributions set need care.

use super::{Argument, Options, Planner};
use crate::config::Spanned;
use crate::config::compiler::{Language, variable_flags};
use crate::nvcc::Dialect;

/// What a library's source is, as far as flags go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SourceKind {
    Cuda,
    Plain(Language),
}

impl Planner<'_> {
    /// `options`, with the arguments that came with the compiler's name.
    pub(super) fn with_compiler_arguments(
        &mut self,
        options: &Options,
        kind: SourceKind,
    ) -> Options {
        let facts = self.facts;
        let words = if kind == SourceKind::Plain(Language::C) {
            &facts.c_arguments
        } else {
            &facts.cxx_arguments
        };
        self.with_host_words(options, words, kind)
    }

    /// `options`, with all that variables tell the host compiler about a library's source.
    pub(super) fn with_variable_flags(&mut self, options: &Options, kind: SourceKind) -> Options {
        let language = match kind {
            SourceKind::Cuda => Language::Cxx,
            SourceKind::Plain(language) => language,
        };
        let options = self.with_compiler_arguments(options, kind);
        let words = variable_flags(language, self.facts.platform, self.facts.env);
        self.with_host_words(&options, &words, kind)
    }

    /// Has the host code that is linked into the program follow Cargo's profile. A shared library is the same in every
    /// profile, because a program takes one from a folder only if it has the very code that it was built with.
    pub(super) fn optimise_linked_code(&mut self) {
        let mut libraries = std::mem::take(&mut self.plan.libraries);
        let shared = libraries.iter().filter(|library| library.shared);
        let inside_shared: Vec<_> = shared
            .flat_map(|library| super::links::siblings(&libraries, library))
            .collect();
        for (index, library) in libraries.iter_mut().enumerate() {
            if library.shared || inside_shared.contains(&index) {
                continue;
            }
            for member in &mut library.members {
                if let Some(level) = self.host_level(&member.options) {
                    std::sync::Arc::make_mut(&mut member.options).host_level = Some(level);
                }
            }
        }
        self.plan.libraries = libraries;
    }

    /// The flag that follows Cargo's profile, unless `options` choose a level themselves or are for the debugger.
    fn host_level(&self, options: &Options) -> Option<String> {
        let chooses = |word: &str| {
            ["-O", "/O", "--optimize"]
                .iter()
                .any(|start| word.starts_with(start))
                && !word.starts_with("-Ofc")
                || word == "-G"
        };
        if options.flags().any(chooses)
            || options.for_host_compiler().iter().any(|word| chooses(word))
        {
            return None;
        }
        let level = match (self.facts.opt_level?, Dialect::of(self.facts.platform)) {
            ("1" | "s" | "z", Dialect::Msvc) => "1",
            ("2" | "3", Dialect::Msvc) => "2",
            ("s" | "z", _) => "s",
            (level @ ("1" | "2" | "3"), _) => level,
            _ => return None,
        };
        Some(format!("-O{level}"))
    }

    fn with_host_words(
        &mut self,
        options: &Options,
        words: &[Spanned],
        kind: SourceKind,
    ) -> Options {
        let mut options = options.clone();
        let mut standard = None;
        for word in words {
            let Spanned { text, place } = word;
            if kind == SourceKind::Cuda
                && (text.starts_with("-flto") || text == "-ffat-lto-objects")
            {
                // nvcc gives the device code of every file the same labels, which clash once the
                // linker compiles several files as one.
                self.note(
                    place,
                    "-flto is not used for CUDA sources, which can't be linked with it",
                );
            } else if kind == SourceKind::Cuda
                && ["-pedantic", "-Wpedantic", "-Werror"]
                    .iter()
                    .any(|start| text.starts_with(start))
            {
                // The host compiler gets what NVIDIA's tools have written, which no user can make clean.
            } else if kind == SourceKind::Cuda && text.starts_with("-std=") {
                standard = Some(word);
            } else {
                options.arguments.push(Argument::Host(text.clone()));
            }
        }
        if let Some(standard) = standard {
            self.choose_standard(&mut options, standard);
        }
        super::implied::find(&mut options, self.roots, self.facts.listing);
        options
    }

    /// All tools must read the source as one language, so a standard is told to nvcc itself.
    fn choose_standard(&mut self, options: &mut Options, Spanned { text, place }: &Spanned) {
        let standard = text.trim_start_matches("-std=").replace("gnu++", "c++");
        let standard = standard
            .replace("1z", "17")
            .replace("2a", "20")
            .replace("2b", "23");
        // The toolkit's own C++ libraries need C++17.
        let is_too_old = ["c++98", "c++03", "c++11", "c++14"].contains(&standard.as_str());
        let is_known = self
            .facts
            .toolkit
            .is_some_and(|toolkit| toolkit.standards.contains(&standard));
        if options
            .flags()
            .any(|flag| flag.starts_with("-std") || flag.starts_with("--std"))
        {
            self.note(
                place,
                format!(
                    "`{text}` is not used for CUDA sources whose flags have a -std of their own"
                ),
            );
        } else if is_known && !is_too_old {
            options.add_flag(format!("-std={standard}"));
        } else if self.facts.compiles {
            self.note(place, format!("`{text}` is not used for CUDA sources, which get nvcc's default: put -std in `flags` for another"));
        }
    }
}
