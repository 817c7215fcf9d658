//! A toolkit together with a host compiler.
//!
//! What a probe learned is cached with the digest of every program. While those hold, no process is
//! started.

use super::components::ToolFile;
use super::facts::ProbedFacts;
use super::find::{FoundNvcc, is_wrapper, which};
use super::visual_studio::MSVC_VARIABLES;
use super::{Abilities, Component, Dialect, Role, clash, probe};
use crate::base::scratch::Scratch;
use crate::base::{frames, roots, words};
use crate::config::Platform;
use crate::config::compiler::{HostChoice, HostCompiler};
use crate::config::env::Env;
use crate::store::{Bucket, Cache, Fields};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::{CudaVersion, Digest};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Variables that change which programs nvcc and gcc start.
const PROGRAM_VARIABLES: [&str; 5] = [
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "CICC_PATH",
    "NVVMIR_LIBRARY_DIR",
    "compiler-bindir",
];
/// Variables that change which compiler ccache starts.
const WRAPPER_VARIABLES: [&str; 4] = ["PATH", "CCACHE_COMPILER", "CCACHE_CC", "CCACHE_PATH"];

/// The toolchain that a build asks for.
pub(crate) struct ToolchainRequest<'a> {
    pub nvcc: &'a FoundNvcc,
    pub host: HostCompiler,
    pub platform: &'a Platform,
    /// Whether code for the CPU is built. Without any, this machine's compiler can stand in for a
    /// cross compiler that is missing.
    pub builds_host_code: bool,
}

pub(crate) struct Toolchain {
    pub nvcc: FoundNvcc,
    pub host: HostCompiler,
    facts: ProbedFacts,
    parts: Vec<ToolFile>,
    fingerprint: Digest,
}

impl ToolchainRequest<'_> {
    /// Who chose the host compiler, for messages.
    pub(super) fn origin(&self) -> String {
        origin(&self.host.choice)
    }

    /// All that decides what a probe would find, short of the programs' contents.
    fn question(&self, env: &Env) -> Fields {
        let (choice, name) = match &self.host.choice {
            HostChoice::Default => ("default", "gcc"),
            HostChoice::Named(spanned) => ("named", spanned.text.as_str()),
            HostChoice::ForTarget => ("for the target", ""),
        };
        let compiler = which(name, &env.path())
            .and_then(|path| path.canonicalize().ok())
            .unwrap_or_default();
        let mut question = Fields::default();
        question
            .add("nvcc", self.nvcc.path.display())
            .add("target", &self.platform.target)
            .add(choice, name)
            .add("compiler", compiler.display());
        for base in ["AR", "CROSS_COMPILE"] {
            question.add_all(
                base,
                env.per_target(base, self.platform)
                    .iter()
                    .map(|value| &value.text),
            );
        }
        for name in PROGRAM_VARIABLES {
            question.add_all(name, env.var(name));
        }
        let is_for_target = matches!(self.host.choice, HostChoice::ForTarget);
        if is_for_target {
            question
                .add("host code", self.builds_host_code)
                .add_all("PATH", env.var("PATH"));
        }
        if is_for_target && cfg!(windows) {
            for name in MSVC_VARIABLES {
                question.add_all(name, env.var(name));
            }
        }
        if is_wrapper(&self.nvcc.path) || is_wrapper(&compiler) {
            for name in WRAPPER_VARIABLES {
                question.add_all(name, env.var(name));
            }
        }
        if !roots::is_absolute(name) {
            env.depend_on("PATH");
        }
        question
    }
}

fn origin(choice: &HostChoice) -> String {
    match choice {
        HostChoice::Default => "nvcc's default, from PATH".into(),
        HostChoice::Named(spanned) => format!("chosen by {}", spanned.place),
        HostChoice::ForTarget => "chosen by the target".into(),
    }
}

/// Refuses a path that nvcc's shell would change or run.
pub(crate) fn check_path(path: &str, place: &str) -> Result<()> {
    if words::survives_quotes(path) {
        return Ok(());
    }
    let characters = if cfg!(windows) {
        "`%` or `\"`"
    } else {
        "`$`, backtick, `\"` or backslash"
    };
    let help = format!(
        "nvcc runs its steps through a shell: move or rename it so that it has no {characters}"
    );
    Err(Error::config(
        place,
        format!("nvcc can't take the path `{path}`"),
        help,
    ))
}

impl Toolchain {
    pub fn new(
        wanted: ToolchainRequest<'_>,
        env: &Env,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Self> {
        check_path(&roots::text(&wanted.nvcc.path)?, &wanted.nvcc.via)?;
        let key = Bucket::Toolchain.key(&wanted.question(env));
        let path = env.path();
        let known = cache
            .get_local(key)
            .and_then(|bytes| Self::decode(&bytes, &wanted));
        if let Some(toolchain) = known.filter(|known| known.still_holds(&path, cache)) {
            return Ok(toolchain);
        }
        let (facts, parts) = probe::run(&wanted, &path, &scratch.dir("probe")?, cache)?;
        let toolchain = Self::from_parts(&wanted, facts, parts);
        cache.put(key, &toolchain.encode());
        Ok(toolchain)
    }

    fn from_parts(wanted: &ToolchainRequest<'_>, facts: ProbedFacts, parts: Vec<ToolFile>) -> Self {
        let fingerprint = states(&parts, Role::Fingerprint).digest();
        Self {
            nvcc: wanted.nvcc.clone(),
            host: wanted.host.clone(),
            facts,
            parts,
            fingerprint,
        }
    }

    fn encode(&self) -> Vec<u8> {
        let parts = self.parts.iter().map(ToolFile::encode);
        frames::encode([self.facts.to_fields().encode()].into_iter().chain(parts))
    }

    fn decode(bytes: &[u8], wanted: &ToolchainRequest<'_>) -> Option<Self> {
        let frames = frames::decode(bytes)?;
        let (facts, parts) = frames.split_first()?;
        let parts = parts
            .iter()
            .map(|part| ToolFile::decode(part))
            .collect::<Option<_>>()?;
        Some(Self::from_parts(
            wanted,
            ProbedFacts::from_fields(&Fields::decode(facts)?)?,
            parts,
        ))
    }

    fn still_holds(&self, path: &[PathBuf], cache: &Cache<'_>) -> bool {
        let nvccs_path = [&self.facts.program_dirs, path].concat();
        self.parts.iter().all(|part| match part.component.role() {
            Role::Link => part.still_holds(path, cache),
            Role::Fingerprint | Role::Object => part.still_holds(&nvccs_path, cache),
        })
    }

    pub fn abilities(&self) -> &Abilities {
        &self.facts.abilities
    }

    pub fn version(&self) -> CudaVersion {
        self.abilities().version()
    }

    /// The host compiler's family and version, such as `gcc 12.2.0`.
    pub fn host_version(&self) -> &str {
        &self.facts.host
    }

    /// The host compiler's path, and who chose it.
    pub fn host_origin(&self) -> String {
        let path = self
            .program(Component::HostCompiler)
            .unwrap_or(Path::new(""));
        format!("{}, {}", path.display(), origin(&self.host.choice))
    }

    pub fn summary(&self) -> String {
        format!("nvcc {}, {}", self.abilities().release, self.facts.host)
    }

    pub fn dialect(&self) -> Dialect {
        self.facts.dialect()
    }

    pub fn is_clang(&self) -> bool {
        self.facts.host.starts_with("clang")
    }

    /// Whether the host compiler has `-fmacro-prefix-map`.
    pub fn maps_prefixes(&self) -> bool {
        let (family, version) = self.facts.host.split_once(' ').unwrap_or_default();
        let major = version.split('.').next().unwrap_or_default().parse();
        matches!((family, major), ("gcc", Ok(8u32..)) | ("clang", Ok(10..)))
    }

    pub fn root(&self) -> &Path {
        &self.facts.root
    }

    pub fn library_dirs(&self) -> &[PathBuf] {
        &self.facts.library_dirs
    }

    /// The host compiler's own header folders.
    pub fn system_includes(&self) -> &[String] {
        &self.facts.system_includes
    }

    /// The contents, and never the paths, of the files with this role.
    pub fn states(&self, role: Role) -> Fields {
        states(&self.parts, role)
    }

    pub fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    /// Every file that it is made of.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let paths = self
            .parts
            .iter()
            .map(|part| &part.path)
            .chain([&self.nvcc.unresolved]);
        paths.filter(|path| path.is_file())
    }

    pub fn program(&self, component: Component) -> Result<&Path> {
        let part = self
            .parts
            .iter()
            .find(|part| part.component == component && part.path.is_file());
        let missing = || {
            let help =
                "install the toolkit's other programs, g++ and binutils; CXX and AR choose others";
            Error::new(
                ErrorKind::Toolchain,
                format!("{} was not found", component.name()),
                help,
            )
        };
        part.map(|part| part.path.as_path()).ok_or_else(missing)
    }

    /// The arguments that make nvcc use the host compiler that was asked for.
    pub fn nvcc_arguments(&self) -> &[String] {
        &self.facts.arguments
    }

    /// A command that runs `program` with the variables that the host compiler needs.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(
            self.facts
                .variables
                .iter()
                .filter_map(|pair| pair.split_once('=')),
        );
        command
    }

    /// The remedy, if a tool's `output` shows that the toolkit clashes with this system.
    pub fn explain_clash(&self, output: &str, dir: &Path) -> Option<String> {
        clash::explain(self, output, dir)
    }
}

fn states(parts: &[ToolFile], role: Role) -> Fields {
    let mut fields = Fields::default();
    for part in parts.iter().filter(|part| part.component.role() == role) {
        fields.add(part.component.name(), &part.state);
    }
    fields
}
