//! The options and variables of nvcc's that cukiln knows, and [`Options`] without some of them.

use super::{Argument, Options};
use crate::config::env::Env;
use crate::config::flags::{Names, names};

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
/// Those of them that change nothing in a call that compiles one source.
pub(super) const IMPLIED: [Names; 3] = [
    names("-c", "--compile"),
    names("-ptx", "--ptx"),
    names("-shared", "--shared"),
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
pub(super) const LINKER_SCRIPT: Names = names("-hls", "--host-linker-script");
/// Whole-program code that may still call the device runtime.
const EXTENSIBLE: Names = names("-ewp", "--extensible-whole-program");
pub(super) const CUDART: Names = names("-cudart", "--cudart");
const DEVICE_RUNTIME: Names = names("-cudadevrt", "--cudadevrt");
pub(super) const RELOCATABLE: Names = names("-dc", "--device-c");
pub(super) const WHOLE_PROGRAM: Names = names("-dw", "--device-w");
pub(super) const LTO: [Names; 2] = [names("-dlto", "--dlink-time-opt"), names("-lto", "--lto")];

pub(super) fn is_among(word: &str, options: &[Names]) -> bool {
    options.iter().any(|option| option.matches(word))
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
