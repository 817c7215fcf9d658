//! Runs the preprocessor, and learns from its output which files a source depends on.

use super::action::{Action, Input};
use super::context::Context;
use super::invocation::MACROS_HEADER;
use super::job::Job;
use super::outputs::{Blob, Outputs};
use super::run::{Ran, run};
use super::unit::{OPENED, Unit};
use super::{keys, left_out};
use crate::base::roots;
use crate::base::scratch::TempDir;
use crate::base::threads::Memo;
use crate::inputs::diagnostics::Lines;
use crate::inputs::files::{Inputs, Seen};
use crate::inputs::tokens::find;
use crate::inputs::{self, Discovered, Opened, Paths, Scanned, SearchPath};
use crate::nvcc::stages::Stages;
use crate::store::Key;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use std::path::PathBuf;
use std::sync::Arc;

/// With these, the preprocessor also prints the `#include` lines that it obeyed, and where it looks.
pub(super) const TELLING: [&str; 3] = ["-dI", "-Xpreprocessor", "-v"];

/// The preprocessed texts that a source's units and steps share, by the key of the action that makes each.
pub(super) type SharedSources = Memo<Key, Preprocessed>;

/// A preprocessed source. It is cheap to clone.
#[derive(Clone)]
pub(super) struct Preprocessed {
    /// Of its tokens, or of its exact text where positions reach the output.
    pub digest: Digest,
    file: PathBuf,
    size: u64,
    /// How many bytes of its tokens are the project's own.
    own_size: u64,
    pub lines: Arc<Lines>,
    /// Whether source positions reach the output.
    pub positional: bool,
    /// If its assembly reads files, the places where those that it names may be.
    embedded: Option<Inputs>,
    /// Whether the project's code names a 128-bit integer.
    pub names_int128: bool,
    /// Whether it has an `extern "C"` that is not a kernel's.
    pub names_c_linkage: bool,
    pub has_unnamed_namespace: bool,
    pub headers: Arc<Discovered>,
    pub opened: Arc<[Opened]>,
    /// Stands for its exact text, if the unit is as typed.
    pub layout: String,
    pub turn: Option<usize>,
    pub messages: String,
    _dir: Arc<TempDir>,
}

impl Preprocessed {
    /// Runs a command that preprocesses the unit's source into its one output.
    pub fn run(job: &mut Job<'_>, unit: &Unit<'_>, mut action: Action<'_>) -> Result<Self> {
        action.arguments.splice(0..0, TELLING.map(String::from));
        let ran = run(job, &action)?;
        let outputs = Vec::from_iter(action.outputs.iter().map(|name| ran.folder.join(name)));
        let is_for_device = action
            .arguments
            .iter()
            .any(|word| word.starts_with("-D__CUDA_ARCH__="));
        let source = Self::scan(job.context, unit, ran, &outputs, !is_for_device)?;
        Ok(Self {
            turn: action.turn,
            ..source
        })
    }

    /// As `run`, unless `shared` has the result.
    pub fn shared(
        job: &mut Job<'_>,
        unit: &Unit<'_>,
        action: Action<'_>,
        shared: &SharedSources,
    ) -> Result<Self> {
        let key = keys::action(job.context, &action);
        job.once(shared, key, |job| Self::run(job, unit, action))
    }

    /// The same without the kernels that `unit` leaves out, if there are any.
    pub fn stripped(&self, context: &Context<'_>, unit: &Unit<'_>) -> Result<Self> {
        let Some(left_out) = &unit.left_out else {
            return Ok(self.clone());
        };
        let text = left_out::strip(unit, left_out, self.read()?.bytes());
        let (dir, _) = context.new_dir("stripped")?;
        let file = dir.join("text");
        std::fs::write(&file, &text).map_err(Error::io("write", &file))?;
        Ok(Self {
            digest: keys::left_out(unit).with("whole", self.digest).digest(),
            file,
            size: text.len() as u64,
            // What is left takes about as long as a small source.
            own_size: self.own_size / 20,
            _dir: dir.into(),
            ..self.clone()
        })
    }

    /// Reads the `outputs` of a run that was given [`TELLING`].
    pub fn scan(
        context: &Context<'_>,
        unit: &Unit<'_>,
        ran: Ran,
        outputs: &[PathBuf],
        has_host_code: bool,
    ) -> Result<Self> {
        let options = unit.options;
        let paths = if options.positional || options.as_typed {
            Paths::Kept
        } else {
            Paths::Named
        };
        let mut scanned = Scanned::new(context.is_published);
        for output in outputs {
            let mut text = Blob::read(output)?.into_bytes();
            text.extend(options.instantiations("#").bytes());
            scanned.add(&text, context.roots, paths);
            let _ = std::fs::remove_file(output);
        }
        if !scanned.text.starts_with(b"# ") {
            let cause = format!(
                "the preprocessor left no text with line markers for `{}`",
                unit.source
            );
            let help = "remove flags that change what it writes, such as -P";
            return Err(Error::new(ErrorKind::Toolchain, cause, help));
        }
        let mut words = options
            .defines()
            .chain(options.flags())
            .chain(options.host_arguments());
        if words.any(|word| word.contains("__has_")) {
            scanned.incomplete = Some("a macro on the command line tests for a file".into());
        }
        let file = ran.folder.join("text");
        std::fs::write(&file, &scanned.text).map_err(Error::io("write", &file))?;
        let (search, _) = SearchPath::extract(&ran.finished.stderr);
        let (_, messages) = SearchPath::extract(&ran.messages);
        let source = context.files.get(unit.source);
        let mut headers = inputs::resolve(
            &source,
            &scanned,
            search.as_ref(),
            context.files,
            ran.moment,
        );
        headers.inputs = without_unused_roots(context, unit, &headers.inputs);
        let embedded = scanned
            .embeds
            .then(|| embedded_files(context, unit, &scanned.tokens));
        // clang names a lambda, and any type without a name, after its line and column.
        let names_positions = has_host_code
            && unit.toolchain.is_clang()
            && find(&scanned.tokens, b"__PRETTY_FUNCTION__").is_some();
        let positional = scanned.positional || options.positional || names_positions;
        Ok(Self {
            digest: if positional {
                Digest::of(&scanned.text)
            } else {
                scanned.token_digest()
            },
            layout: if options.as_typed {
                Digest::of(&scanned.text).to_string()
            } else {
                String::new()
            },
            opened: scanned.opened.into(),
            has_unnamed_namespace: scanned.has_unnamed_namespace,
            turn: None,
            file,
            size: scanned.text.len() as u64,
            own_size: scanned.own_size,
            lines: scanned.lines.into(),
            positional,
            embedded,
            names_int128: scanned.wide,
            names_c_linkage: scanned.names_c_linkage,
            headers: Arc::new(headers),
            messages,
            _dir: ran.dir.into(),
        })
    }

    pub fn read(&self) -> Result<Blob> {
        Blob::read(&self.file)
    }

    pub fn as_input(&self) -> Input {
        Input::Preprocessed {
            file: self.file.clone(),
            digest: self.digest,
            size: self.size,
        }
    }

    /// Counts it as something that the unit of `job` is made from.
    pub fn add_to(&self, job: &mut Job<'_>) {
        job.discovered.push(Arc::clone(&self.headers));
        job.log.tell(self.turn, &self.messages);
        job.size = job.size.max(self.own_size);
        job.context.tally.measure(&job.log.unit, self.own_size);
    }

    /// The same for the host's pass, whose assembly will be assembled.
    pub fn add_as_host_code_to(&self, job: &mut Job<'_>) {
        self.add_to(job);
        if let Some(files) = &self.embedded {
            job.log.inputs.push(Arc::clone(files));
            job.bypass_cache("its assembly reads a file".into());
        }
    }
}

/// The assembler looks in the folder that it runs in, and then in those of `-I`.
fn embedded_files(context: &Context<'_>, unit: &Unit<'_>, tokens: &[u8]) -> Inputs {
    let mut places = Vec::new();
    for name in inputs::embedded_names(tokens) {
        let name = context.roots.shortest_name(&name);
        for folder in [""].into_iter().chain(unit.options.paths()) {
            places.push(context.files.get(&roots::join(folder, &name)));
            if places.last().is_some_and(|seen| seen.is_file()) {
                break;
            }
        }
    }
    places.into()
}

/// A path below a root that the compiler was not told of was written out somewhere. It won't move
/// with the root, so it keeps its absolute name.
fn without_unused_roots(context: &Context<'_>, unit: &Unit<'_>, inputs: &Inputs) -> Inputs {
    let roots = context.roots.named().iter().map(|root| root.name.as_str());
    let unused: Vec<_> = roots
        .filter(|root| !unit.options.uses_root(root, unit.source))
        .collect();
    let rename = |seen: &Arc<Seen>| {
        if unused
            .iter()
            .any(|root| roots::below(&seen.name, root).is_some())
        {
            context.files.get(&context.roots.arg(&seen.name))
        } else {
            Arc::clone(seen)
        }
    };
    inputs.iter().map(rename).collect()
}

/// The files in the list for make that a tool wrote to the working file `name`. If one of them can't be found, then
/// nothing of `job` is cached.
pub(super) fn listed_files(job: &mut Job<'_>, ran: &Ran, name: &str) -> Result<Discovered> {
    let list = Blob::read(&ran.folder.join(name))?;
    let mut listed = Discovered::from_depfile(list.bytes(), job.context.files, ran.moment);
    // It is ours, and keyed as a working file.
    let others = listed
        .inputs
        .iter()
        .filter(|seen| roots::file_name(&seen.name) != MACROS_HEADER);
    listed.inputs = others.cloned().collect();
    if let Some(name) = listed.unfound() {
        job.bypass_cache(format!("the compiler lists `{name}`, which can't be found"));
    }
    Ok(listed)
}

/// Adds the list of headers, if the plan writes a rule for make.
pub(super) fn with_opened(outputs: Outputs, stages: &Stages, sources: &[&Preprocessed]) -> Outputs {
    if !stages.writes_rule {
        return outputs;
    }
    let mut sources = sources.to_vec();
    sources.sort_by_key(|source| source.turn);
    let opened = Opened::encode(sources.iter().flat_map(|source| &*source.opened));
    outputs.with_file(OPENED, Blob::new(opened))
}
