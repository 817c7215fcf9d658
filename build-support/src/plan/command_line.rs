//! Reads a command line that was meant for nvcc.
//!
//! Only the words that name sources and outputs are taken out. All others go to nvcc's dry run as they were typed, so
//! nvcc still decides what they mean and whether they are right. Whatever we can't be sure of is a reason to leave the
//! whole command to nvcc, and that reason is this file's only error.

use super::flags::{
    APPENDED, INSPECTING, LTO, MAX_FILE_SIZE, MAX_FILES, OUTPUTS, PREPENDED, REPORTING, THREADS,
    is_among,
};
use super::{Argument, Options, extension, implied};
use crate::base::roots::{Roots, file_name};
use crate::base::words;
use crate::config::Spanned;
use crate::config::env::Env;
use crate::config::flags::{FOR_HOST_COMPILER, HOST_COMPILER, Names, names, passes_next_word};
use crate::inputs::listing::Listing;
use std::collections::{BTreeMap, VecDeque};

/// Why nvcc must get the command unchanged.
type Result<T> = std::result::Result<T, String>;

/// The options that choose what is made, with its file's ending.
const MODES: [(Names, &str); 6] = [
    (names("-c", "--compile"), "o"),
    (names("-dc", "--device-c"), "o"),
    (names("-dw", "--device-w"), "o"),
    (names("-ptx", "--ptx"), "ptx"),
    (names("-cubin", "--cubin"), "cubin"),
    (names("-fatbin", "--fatbin"), "fatbin"),
];
const SOURCE_ENDINGS: [&str; 5] = ["cu", "c", "cc", "cpp", "cxx"];

/// The options that are taken out, each of which has a value.
const OUTPUT: Names = names("-o", "--output-file");
const OUTPUT_FOLDER: Names = names("-odir", "--output-directory");
const RULE_FILE: Names = names("-MF", "--dependency-output");
const RULE_TARGET: Names = names("-MT", "--dependency-target-name");
const LANGUAGE: Names = names("-x", "--x");
const TAKEN_OUT: [Names; 6] = [
    OUTPUT,
    OUTPUT_FOLDER,
    RULE_FILE,
    RULE_TARGET,
    LANGUAGE,
    THREADS,
];
/// The switches that are taken out.
const RULE: Names = names("-MD", "--generate-dependencies-with-compile");
const RULE_WITHOUT_SYSTEM: Names = names("-MMD", "--generate-nonsystem-dependencies-with-compile");
const EMPTY_RULES: Names = names("-MP", "--generate-dependency-targets");

const OPTIONS_FILE: Names = names("-optf", "--options-file");
const ARCH: Names = names("-arch", "--gpu-architecture");
/// What these do shows in the preprocessed source or in nvcc's plan, so their values imply nothing more.
const SEEN_LATER: [Names; 7] = [
    names("-I", "--include-path"),
    names("-isystem", "--system-include"),
    names("-include", "--pre-include"),
    names("-D", "--define-macro"),
    names("-U", "--undefine-macro"),
    ARCH,
    HOST_COMPILER,
];
/// It is among the options that choose an output, but means nothing to a compile.
const SHARED: Names = names("-shared", "--shared");
const OBJECT_TEMPORARIES: Names = names("-objtemp", "--objdir-as-tempdir");
/// With this nvcc lists its commands, as with `-v`, and the tools say how far they are. It is not among
/// [`INSPECTING`], since a set's flags hand it on to those tools.
const MORE_VERBOSE: Names = names("-v2", "--verbose2");
/// Starts of the host compiler's arguments that make it write another file, or tell of its own working.
const TELLING_STARTS: [&str; 19] = [
    "-M",
    "-H",
    "-v",
    "-Wp,",
    "-Wa,-a",
    "-save-temps",
    "-aux-info",
    "-gsplit-dwarf",
    "--coverage",
    "-coverage",
    "-ftest-coverage",
    "-fprofile-",
    "-fstack-usage",
    "-fcallgraph-info",
    "-fdump-",
    "-fopt-info",
    "-fsave-optimization-record",
    "-ftime-",
    "-frecord-",
];

/// A command that compiles sources, each to one file.
pub(crate) struct CommandLine {
    pub options: Options,
    /// The ending of what is made: `o`, `ptx`, `cubin` or `fatbin`.
    pub ending: &'static str,
    pub compiles: Vec<Compile>,
    /// The value of the last `-ccbin`.
    pub host_compiler: Option<String>,
    /// The value of `--threads`, for which 0 means every processor.
    pub threads: Option<usize>,
    /// Whether the archs are those of this machine's GPUs.
    pub has_native_arch: bool,
}

pub(crate) struct Compile {
    pub source: String,
    pub output: String,
    pub rule: Option<Rule>,
}

/// The rule for make that `-MD` asks for.
pub(crate) struct Rule {
    pub file: String,
    pub target: String,
    pub has_system_headers: bool,
    /// Whether each header gets a rule of its own, so that make goes on when one is removed.
    pub has_empty_rules: bool,
}

/// The words, sorted.
#[derive(Default)]
struct Sorted {
    /// All that nvcc's dry run gets, and those of them that may imply something.
    handed_on: Vec<String>,
    to_study: Vec<String>,
    /// The options that were taken out, by their short names.
    taken: BTreeMap<&'static str, String>,
    sources: Vec<String>,
    endings: Vec<&'static str>,
    host_compiler: Option<String>,
    has_native_arch: bool,
    options_files: usize,
}

impl CommandLine {
    /// Relative paths start at the project's folder of `roots`.
    pub fn read(
        arguments: Vec<String>,
        env: &Env,
        listing: &dyn Listing,
        roots: &Roots,
    ) -> Result<Self> {
        let variable = |name| split(&env.var(name).unwrap_or_default(), name);
        let mut words =
            VecDeque::from([variable(PREPENDED)?, arguments, variable(APPENDED)?].concat());
        let mut sorted = Sorted::default();
        while let Some(word) = words.pop_front() {
            sorted.take(word, &mut words, listing, roots)?;
        }
        sorted.endings.dedup();
        let [ending] = sorted.endings[..] else {
            return Err("no single kind of compile".into());
        };
        let threads = sorted.value(THREADS).map(str::parse).transpose();
        Ok(Self {
            options: sorted.options(env, listing, roots)?,
            ending,
            compiles: sorted.compiles(ending)?,
            threads: threads.map_err(|_| "`--threads`")?,
            has_native_arch: sorted.has_native_arch,
            host_compiler: sorted.host_compiler,
        })
    }
}

/// The words of a variable or of an options file. nvcc's rules for quotes in those are its own, so the only quotes that
/// we take are those around a folder, as CMake writes them.
fn split(text: &str, place: &str) -> Result<Vec<String>> {
    let parts: Vec<_> = text.split('"').collect();
    let is_folder = |pair: &[&str]| {
        let option = pair[0].trim_end_matches([' ', '=']);
        (option.ends_with("-I") || option.ends_with("-isystem")) && !pair[1].contains([',', '\n'])
    };
    let are_quotes_plain = parts.len() % 2 == 1 && parts.chunks_exact(2).all(is_folder);
    if !are_quotes_plain || text.contains(['\'', '\\', '\u{feff}']) {
        return Err(format!("quotes in {place}"));
    }
    Ok(words::split(text))
}

/// The value that `word` gives to `option`, and the words that spell both.
fn value_of(
    option: Names,
    word: &str,
    rest: &mut VecDeque<String>,
) -> Result<Option<(String, Vec<String>)>> {
    let mut spelling = vec![word.to_owned()];
    let mut next = std::iter::from_fn(|| {
        spelling.extend(rest.front().cloned());
        Some(Spanned::new(rest.pop_front()?, ""))
    });
    let value = option.value(&Spanned::new(word, ""), &mut next);
    match value {
        Ok(None) => Ok(None),
        Ok(Some(value)) if !value.is_empty() => Ok(Some((value, spelling))),
        _ => Err(format!("`{word}` without a value")),
    }
}

/// `a.o` for `a.cu`, and for `a`.
fn with_ending(path: &str, ending: &str) -> String {
    let name = file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    format!("{}{stem}.{ending}", &path[..path.len() - name.len()])
}

impl Sorted {
    fn value(&self, option: Names) -> Option<&str> {
        self.taken.get(option.short).map(String::as_str)
    }

    fn take_out(&mut self, option: Names, value: String) -> Result<()> {
        match self.taken.insert(option.short, value) {
            Some(_) => Err(format!("`{}` twice", option.short)),
            None => Ok(()),
        }
    }

    fn hand_on(&mut self, word: String) {
        self.to_study.push(word.clone());
        self.handed_on.push(word);
    }

    /// Takes `word`, and its value from the `rest` if it has one there.
    fn take(
        &mut self,
        word: String,
        rest: &mut VecDeque<String>,
        listing: &dyn Listing,
        roots: &Roots,
    ) -> Result<()> {
        let is_word = |option: &Names| word == option.short || word == option.long;
        if !word.starts_with('-') && listing.is_file(&roots.project.join(&word)) {
            self.sources.push(word);
        } else if let Some((_, ending)) = MODES.iter().find(|(mode, _)| is_word(mode)) {
            self.endings.push(ending);
            self.hand_on(word);
        } else if let Some(switch) = [RULE, RULE_WITHOUT_SYSTEM, EMPTY_RULES]
            .into_iter()
            .find(is_word)
        {
            self.take_out(switch, String::new())?;
        } else if passes_next_word(&word) {
            self.hand_on(word);
            self.hand_on(rest.pop_front().ok_or("an option without a value")?);
        } else if let Some((files, _)) = value_of(OPTIONS_FILE, &word, rest)? {
            self.expand(&files, rest, listing, roots)?;
        } else if !self.take_valued(&word, rest)? {
            let is_special = is_among(&word, &OUTPUTS) && !SHARED.matches(&word)
                || [
                    &INSPECTING[..],
                    &REPORTING,
                    &LTO,
                    &[OBJECT_TEMPORARIES, MORE_VERBOSE],
                ]
                .iter()
                .any(|options| is_among(&word, options));
            if is_special {
                return Err(format!("`{word}`"));
            }
            self.hand_on(word);
        }
        Ok(())
    }

    /// Whether `word` was an option whose value we read.
    fn take_valued(&mut self, word: &str, rest: &mut VecDeque<String>) -> Result<bool> {
        for option in TAKEN_OUT {
            // Many options start with `-o`, `-x` or `-t`, and only a number can be attached to one of those.
            let is_count = option.short == THREADS.short
                && word
                    .strip_prefix(THREADS.short)
                    .is_some_and(|count| count.parse::<u32>().is_ok());
            if (option.matches(word) || is_count)
                && let Some((value, _)) = value_of(option, word, rest)?
            {
                return self.take_out(option, value).map(|()| true);
            }
        }
        for option in SEEN_LATER {
            if let Some((value, spelling)) = value_of(option, word, rest)? {
                self.has_native_arch |= option.short == ARCH.short && value == "native";
                if option.short == HOST_COMPILER.short {
                    self.host_compiler = Some(value);
                }
                self.handed_on.extend(spelling);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Puts the words of the options `files` in front of the `rest`.
    fn expand(
        &mut self,
        files: &str,
        rest: &mut VecDeque<String>,
        listing: &dyn Listing,
        roots: &Roots,
    ) -> Result<()> {
        for file in files.rsplit(',') {
            self.options_files += 1;
            let text = listing.text(&roots.project.join(file), MAX_FILE_SIZE);
            let (Ok(text), ..=MAX_FILES) = (text, self.options_files) else {
                return Err("an options file that can't be read".into());
            };
            for word in split(&text, "an options file")?.into_iter().rev() {
                rest.push_front(word);
            }
        }
        Ok(())
    }

    fn options(&self, env: &Env, listing: &dyn Listing, roots: &Roots) -> Result<Options> {
        let flags = |words: &[String]| words.iter().cloned().map(Argument::Flag).collect();
        let mut options = Options::with_variables(env);
        options.arguments = flags(&self.to_study);
        implied::find(&mut options, roots, listing);
        // With `-forward-unknown-to-host-compiler`, any word may be the host compiler's.
        let mut for_host = options.passed_by(FOR_HOST_COMPILER);
        for_host.extend(
            self.to_study
                .iter()
                .filter(|word| {
                    word.starts_with("-f")
                        || word.starts_with("-g")
                        || word.starts_with("-W")
                        || word.ends_with("coverage")
                })
                .cloned(),
        );
        let is_telling = |word: &String| TELLING_STARTS.iter().any(|start| word.starts_with(start));
        if let Some(word) = options
            .uncacheable
            .take()
            .or(for_host.into_iter().find(is_telling))
        {
            return Err(format!("`{word}`"));
        }

        options.arguments = flags(&self.handed_on);
        options.as_typed = true;
        match self.value(LANGUAGE) {
            Some("cu") => options.all_cuda = true,
            Some(language) => options.add_flag(format!("-x={language}")),
            None => {}
        }
        if self.wants_rule() {
            // It changes the order of nvcc's plan, and so that of the messages.
            options.add_flag(RULE.short);
        }
        Ok(options)
    }

    fn wants_rule(&self) -> bool {
        self.value(RULE)
            .or(self.value(RULE_WITHOUT_SYSTEM))
            .is_some()
    }

    fn compiles(&self, ending: &str) -> Result<Vec<Compile>> {
        let has = |option| self.value(option).is_some();
        let is_source = |path: &String| has(LANGUAGE) || SOURCE_ENDINGS.contains(&extension(path));
        if self.sources.is_empty() || !self.sources.iter().all(is_source) {
            return Err("no plain source".into());
        }
        let has_rule_options = [RULE_FILE, RULE_TARGET, EMPTY_RULES].into_iter().any(has);
        let is_unusual = has(OUTPUT) && has(OUTPUT_FOLDER)
            || has(RULE) && has(RULE_WITHOUT_SYSTEM)
            || has_rule_options && !self.wants_rule()
            || self.sources.len() > 1 && (has(OUTPUT) || self.wants_rule());
        if is_unusual {
            return Err("an unusual mix of outputs".into());
        }
        let compile = |source: &String| self.compile(source, ending);
        Ok(self.sources.iter().map(compile).collect())
    }

    fn compile(&self, source: &str, ending: &str) -> Compile {
        let in_folder = |name: &str| match self.value(OUTPUT_FOLDER) {
            Some(folder) => format!("{folder}/{name}"),
            None => name.to_owned(),
        };
        let default = |ending| with_ending(file_name(source), ending);
        let given = |option| self.value(option).map(String::from);
        let output = given(OUTPUT).unwrap_or_else(|| in_folder(&default(ending)));
        let rule = self.wants_rule().then(|| Rule {
            file: given(RULE_FILE).unwrap_or_else(|| with_ending(&output, "d")),
            // Whatever is made, nvcc's default target is an object.
            target: in_folder(
                &given(RULE_TARGET)
                    .or(given(OUTPUT))
                    .unwrap_or_else(|| default("o")),
            ),
            has_system_headers: self.value(RULE).is_some(),
            has_empty_rules: self.value(EMPTY_RULES).is_some(),
        });
        Compile {
            source: source.into(),
            output,
            rule,
        }
    }
}
