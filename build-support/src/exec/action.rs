//! One run of one tool, as a value. Its key and its command are both read off that value, so what
//! the tool is given can't differ from what the cache compares.

use super::context::Context;
use super::outputs::Blob;
use super::step::Step;
use super::unit::Unit;
use crate::base::process::TEMP_VARIABLES;
use crate::base::roots;
use crate::inputs::Discovered;
use crate::inputs::files::Seen;
use crate::nvcc::find::is_wrapper;
use crate::nvcc::stages::{Call, WORK};
use crate::nvcc::{Component, Toolchain};
use crate::plan::Options;
use crate::store::Fields;
use crate::{Error, Result};
use cukiln_stamp::Digest;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// The variables that NVIDIA's tools get beside the keyed ones. They only help a program to start.
const HARMLESS_VARIABLES: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "HOME"];

/// What a working file holds.
#[derive(Clone)]
pub(super) enum Input {
    Bytes(Blob),
    /// Its digest leaves out the layout, unless that reaches the output.
    Preprocessed {
        file: PathBuf,
        digest: Digest,
        size: u64,
    },
    /// A copy of a file elsewhere, which is among the action's `copied`.
    Copy {
        file: PathBuf,
        digest: Digest,
    },
}

/// The folder that a tool runs in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// A new folder with nothing but its inputs.
    Work,
    /// The project's, for a tool that looks for sources and headers.
    Project,
    /// The project's, for a dry run. It makes no file, and its plan must keep [`WORK`].
    Nowhere,
}

#[derive(Clone)]
pub(super) struct Action<'a> {
    pub step: Step,
    pub toolchain: &'a Toolchain,
    pub tool: Component,
    /// In these, [`WORK`] stands for the working folder.
    pub arguments: Vec<String>,
    /// The variables that the tool heeds.
    pub variables: Fields,
    /// The variables with which nvcc helps a tool find the toolkit's other parts.
    pub setup: Arc<[(String, String)]>,
    /// The files that are put in the working folder, and those that are taken from it afterwards.
    pub inputs: Vec<(String, Input)>,
    pub outputs: Vec<String>,
    /// The files that it reads where they are.
    pub reads: Vec<Arc<Seen>>,
    /// The files that some of its inputs are copies of.
    pub copied: Vec<Arc<Seen>>,
    /// For a tool that preprocesses by itself, the digest of what that will come to.
    pub preprocessed: Option<Digest>,
    pub place: Place,
    /// Whether its paths, and the folder that it runs in, reach the output.
    pub positional: bool,
    /// Its place in nvcc's plan, if its messages must be as nvcc would show them.
    pub turn: Option<usize>,
}

/// An argument that names the working file `name`.
pub(super) fn work(name: &str) -> String {
    format!("{WORK}{name}")
}

impl<'a> Action<'a> {
    /// A tool with no arguments or files yet.
    pub fn new(step: Step, toolchain: &'a Toolchain, tool: Component) -> Self {
        Self {
            step,
            toolchain,
            tool,
            arguments: Vec::new(),
            variables: Fields::default(),
            setup: Arc::default(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            reads: Vec::new(),
            copied: Vec::new(),
            preprocessed: None,
            place: Place::Work,
            positional: false,
            turn: None,
        }
    }

    /// A tool that may be told anything that is in `options`.
    pub fn with_options(
        context: &Context<'_>,
        step: Step,
        toolchain: &'a Toolchain,
        tool: Component,
        options: &Options,
    ) -> Self {
        Self {
            variables: options.compiler_env.clone(),
            reads: context.files.get_all(&options.named_files).to_vec(),
            positional: options.positional,
            ..Self::new(step, toolchain, tool)
        }
    }

    /// Takes the arguments and the outputs of one of nvcc's commands.
    pub fn running(self, call: &Call) -> Self {
        let place = if call.tool == Component::HostCompiler {
            Place::Project
        } else {
            Place::Work
        };
        Self {
            arguments: call.arguments.clone(),
            outputs: call.outputs.clone(),
            place,
            ..self
        }
    }

    pub fn add_input(&mut self, name: &str, blob: Blob) {
        self.inputs.push((name.into(), Input::Bytes(blob)));
    }

    /// Says that the tool reads the unit's source itself, and with it the `headers`. The digest of the `preprocessed`
    /// source tells of what those files can't, such as a header that `__has_include` now finds.
    pub fn read_source(
        &mut self,
        context: &Context<'_>,
        unit: &Unit<'_>,
        headers: &Discovered,
        preprocessed: Option<Digest>,
    ) {
        self.reads.push(context.files.get(unit.source));
        self.reads
            .extend(headers.inputs.iter().filter(|seen| seen.is_file()).cloned());
        self.variables.append(&unit.options.preprocessor_env);
        self.preprocessed = preprocessed;
        // Without it, any path may have become a string in the code.
        self.positional |= preprocessed.is_none();
    }

    pub fn input_size(&self) -> u64 {
        let size = |input: &Input| match input {
            Input::Bytes(blob) => blob.bytes().len() as u64,
            Input::Preprocessed { size, .. } => *size,
            Input::Copy { .. } => 0,
        };
        self.inputs.iter().map(|(_, input)| size(input)).sum()
    }

    pub fn is_launched(&self, context: &Context<'_>) -> bool {
        self.step.is_compiling() && !context.launcher.is_empty()
    }

    /// Fills the empty folder `dir`, and returns the working folder, which is in it.
    pub fn prepare(&self, context: &Context<'_>, dir: &Path) -> Result<PathBuf> {
        // A flag may name a file by a relative path, so each gets a copy at that path. The folder
        // lies deep enough for any `..` in one.
        let is_copied =
            |seen: &&Arc<Seen>| self.place == Place::Work && roots::is_in_project(&seen.name);
        let copied: Vec<_> = self
            .reads
            .iter()
            .filter(is_copied)
            .map(|seen| seen.name.as_str())
            .collect();
        let depth = copied
            .iter()
            .map(|name| name.matches("..").count())
            .max()
            .unwrap_or(0);
        let folder = (0..depth).fold(dir.to_owned(), |folder, _| folder.join("in"));
        for name in copied {
            let copy = folder.join(name);
            fs::create_dir_all(copy.parent().unwrap_or(dir))
                .and_then(|()| fs::copy(context.roots.path(name), &copy))
                .map_err(Error::io("copy to", &copy))?;
        }
        for (name, input) in &self.inputs {
            let path = folder.join(name);
            let written = match input {
                Input::Bytes(blob) => fs::write(&path, blob.bytes()),
                Input::Copy { file, .. } => fs::copy(file, &path).map(drop),
                Input::Preprocessed { file, .. } => {
                    fs::hard_link(file, &path).or_else(|_| fs::copy(file, &path).map(drop))
                }
            };
            written.map_err(Error::io("write", &path))?;
        }
        Ok(folder)
    }

    /// The command, for the working folder `folder`.
    pub fn command(&self, context: &Context<'_>, folder: &Path) -> Result<Command> {
        let program = self.toolchain.program(self.tool)?;
        let mut command = match context.launcher.split_first() {
            Some((launcher, arguments)) if self.is_launched(context) => {
                let mut command = self.toolchain.command(Path::new(launcher));
                command.args(arguments).arg(program);
                // It may start a server, which would keep a folder of ours long after that is gone.
                command.envs(TEMP_VARIABLES.map(|name| (name, std::env::temp_dir())));
                command
            }
            _ if self.needs_no_other_variables(program) => self.with_keyed_variables(program),
            _ => self.toolchain.command(program),
        };
        // Bare names keep the working folder's path out of what the tool makes.
        let (current_dir, prefix) = match self.place {
            Place::Work => (folder, String::new()),
            Place::Project => (
                context.roots.project.as_path(),
                format!("{}/", roots::text(folder)?),
            ),
            Place::Nowhere => (context.roots.project.as_path(), WORK.into()),
        };
        command
            .args(
                self.arguments
                    .iter()
                    .map(|argument| argument.replace(WORK, &prefix)),
            )
            .envs(self.setup.iter().cloned())
            .current_dir(current_dir);
        if self.tool == Component::HostCompiler {
            command.env("LC_ALL", context.locale);
        }
        if self.tool == Component::Nvcc && self.step == Step::Link && self.place == Place::Work {
            self.hide_toolkit(&mut command, folder);
        }
        Ok(command)
    }

    /// Whether `program` is one of NVIDIA's, started as it is. Host compilers, wrapper scripts and preloaded libraries,
    /// such as a packager's sandbox, have variables of their own that no list could name.
    fn needs_no_other_variables(&self, program: &Path) -> bool {
        use Component::{Cicc, Cudafe, Fatbinary, Nvlink, Ptxas};
        cfg!(unix)
            && matches!(self.tool, Cicc | Cudafe | Fatbinary | Nvlink | Ptxas)
            && std::env::var_os("LD_PRELOAD").is_none_or(|libraries| libraries.is_empty())
            && !is_wrapper(program)
    }

    /// A command that no variable outside the key can change.
    fn with_keyed_variables(&self, program: &Path) -> Command {
        let keyed = self
            .variables
            .iter()
            .map(|variable| (&variable.label, &variable.value));
        let harmless = HARMLESS_VARIABLES
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(program);
        command.env_clear().envs(harmless).envs(keyed);
        command
    }

    /// nvlink records the toolkit's library folders in its output. nvcc derives those from the name
    /// that it was started by, so it is given a name that goes through a link in the working folder.
    #[cfg(unix)]
    fn hide_toolkit(&self, command: &mut Command, folder: &Path) {
        let root = self.toolchain.root();
        if let Ok(inside) = self.toolchain.nvcc.path.strip_prefix(root)
            && std::os::unix::fs::symlink(root, folder.join("toolkit")).is_ok()
        {
            std::os::unix::process::CommandExt::arg0(command, Path::new("toolkit").join(inside));
        }
    }

    #[cfg(not(unix))]
    fn hide_toolkit(&self, _: &mut Command, _: &Path) {}
}
