//! Everything that is said to the compilers about one entry.

use super::extension;
use crate::base::roots::{TOOLKIT, below};
use crate::config::Spanned;
use crate::config::flags::{FOR_HOST_COMPILER, Names};
use crate::store::Fields;

/// One thing that nvcc is told. Only the first five reach the preprocessor alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// The names of folders and of a file.
    Include(String),
    SystemInclude(String),
    Forced(String),
    /// `NAME` or `NAME=VALUE`, with any characters.
    Define(String),
    Undefine(String),
    /// A word that nvcc interprets, with no character that its shell would act on.
    Flag(String),
    /// One argument for the host compiler, with any characters.
    Host(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// In the order that they were given.
    pub arguments: Vec<Argument>,
    /// The names of files that flags name.
    pub named_files: Vec<String>,
    /// The variables that are set, of those that the preprocessor and the other tools read.
    pub preprocessor_env: Fields,
    pub compiler_env: Fields,
    /// Whether these are the words of a call of nvcc, whose paths, symbols and messages must stay as nvcc has them.
    /// Every argument is then a `Flag`, with any characters, and the archs are among them.
    pub as_typed: bool,
    /// Whether source positions and absolute paths reach the output.
    pub positional: bool,
    /// The host compiler's flag for Cargo's profile. Device code never sees it, so that all profiles share that work. It is in
    /// no recipe, so that a bundle serves them all.
    pub host_level: Option<String>,
    /// The argument, if any, that rules caching out.
    pub uncacheable: Option<String>,
    /// The flag, if any, whose work nvcc does itself, outside the commands of its plan.
    pub needs_nvcc: Option<String>,
    /// Whether device code is relocatable, and whether it is optimised when it is linked.
    pub rdc: bool,
    pub lto: bool,
    /// Whether `-x cu` makes every source CUDA.
    pub all_cuda: bool,
    /// The instances of template kernels to make, such as `attend<float, 64>`.
    pub instances: Vec<String>,
    /// The values of `-cudart`, `-l` and `-L`, which join a library's keys of the same meaning.
    pub cudart: Option<Spanned>,
    pub links: Vec<Spanned>,
    pub link_search: Vec<Spanned>,
}

/// `A` for `A=1` and for `A(x)=x`.
pub(crate) fn macro_name(define: &str) -> &str {
    define.split(['=', '(']).next().unwrap_or_default()
}

/// The values of the arguments of one kind.
macro_rules! values {
    ($options:expr, $kind:ident) => {
        $options
            .arguments
            .iter()
            .filter_map(|argument| match argument {
                Argument::$kind(value) => Some(value.as_str()),
                _ => None,
            })
    };
}

impl Options {
    pub fn is_cuda(&self, source: &str) -> bool {
        self.all_cuda || extension(source) == "cu"
    }

    pub fn is_c(&self, source: &str) -> bool {
        !self.all_cuda && extension(source) == "c"
    }

    /// Whether the configuration said the same for both.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let for_link = |options: &Self| {
            let words = options
                .links
                .iter()
                .chain(&options.link_search)
                .chain(&options.cudart);
            words.map(|word| word.text.clone()).collect::<Vec<_>>()
        };
        self.arguments == other.arguments
            && self.all_cuda == other.all_cuda
            && for_link(self) == for_link(other)
    }

    /// Whether compiling `source` is told of the root `root`. Only such roots are in its keys.
    pub fn uses_root(&self, root: &str, source: &str) -> bool {
        let mut names = self.paths().chain([source]);
        root == TOOLKIT || names.any(|name| below(name, root).is_some())
    }

    pub fn flags(&self) -> impl Iterator<Item = &str> {
        values!(self, Flag)
    }

    pub fn host_arguments(&self) -> impl Iterator<Item = &str> {
        values!(self, Host)
    }

    pub fn defines(&self) -> impl Iterator<Item = &str> {
        values!(self, Define)
    }

    /// The names of the folders and files that the preprocessor is told of.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        values!(self, Include)
            .chain(values!(self, SystemInclude))
            .chain(values!(self, Forced))
    }

    /// The folders and files that the host compiler is told of directly: by `-Xcompiler`, `CXXFLAGS` or `CPATH`.
    pub fn paths_passed_on(&self) -> Vec<String> {
        const OPTIONS: [&str; 7] = [
            "-I",
            "-isystem",
            "-iquote",
            "-idirafter",
            "-include",
            "-imacros",
            "-L",
        ];
        let mut paths = Vec::new();
        let mut words = self.for_host_compiler().into_iter();
        while let Some(word) = words.next() {
            match OPTIONS.iter().find_map(|option| word.strip_prefix(option)) {
                Some("") => paths.extend(words.next()),
                path => paths.extend(path.map(String::from)),
            }
        }
        // Visual Studio's prompt names the system's headers there.
        for variable in self.preprocessor_env.without("INCLUDE").iter() {
            let separator = if cfg!(windows) { ';' } else { ':' };
            paths.extend(variable.value.split(separator).map(String::from));
        }
        paths
    }

    pub fn add_flag(&mut self, flag: impl Into<String>) {
        self.arguments.push(Argument::Flag(flag.into()));
    }

    /// The same options for a variant, whose macros replace those of the same names.
    pub fn with_defines(&self, defines: impl Iterator<Item = String>) -> Self {
        let mut options = self.clone();
        for define in defines {
            let is_replaced = |old: &Argument| matches!(old, Argument::Define(old) if macro_name(old) == macro_name(&define));
            options.arguments.retain(|old| !is_replaced(old));
            options.arguments.push(Argument::Define(define));
        }
        options
    }

    /// The arguments that `option`, such as `-Xlinker`, passes on to another tool.
    pub fn passed_by(&self, option: Names) -> Vec<String> {
        let mut words = self.flags().map(|word| Spanned::new(word, ""));
        let mut passed = Vec::new();
        while let Some(word) = words.next() {
            if let Ok(Some(list)) = option.value(&word, &mut words) {
                // `\,` is a comma that doesn't end an argument.
                let list = list.replace("\\,", "\0");
                let arguments = list
                    .split([',', ' '])
                    .filter(|argument| !argument.is_empty());
                passed.extend(arguments.map(|argument| argument.replace('\0', ",")));
            }
        }
        passed
    }

    /// What reaches the host compiler, as far as that is known without nvcc's plan.
    pub fn for_host_compiler(&self) -> Vec<String> {
        let standard = self
            .flags()
            .filter_map(|flag| flag.trim_start_matches('-').strip_prefix("std="));
        let mut words: Vec<_> = standard
            .map(|standard| format!("-std={standard}"))
            .collect();
        words.extend(self.passed_by(FOR_HOST_COMPILER));
        words.extend(self.host_arguments().map(String::from));
        words
    }

    /// The C++ that follows the source, to bring its `instances` into being. A kernel that host code
    /// takes the address of is compiled. `marker` is `#line`, or `#` for text that is already preprocessed.
    pub fn instantiations(&self, marker: &str) -> String {
        let line = |(number, instance)| {
            format!(
                "{marker} {number} \"<instantiate>\"\nvoid *__cukiln_instance_{number} = (void *)&{instance};\n"
            )
        };
        (1..).zip(&self.instances).map(line).collect()
    }
}
