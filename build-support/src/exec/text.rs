//! Preprocessing: a source's text, and the files that it came from.

use super::action::{Action, Input, work};
use super::invocation::{Invocation, keep_arguments};
use super::job::Job;
use super::run::{Ran, read};
use super::signatures::language_flags;
use super::{Context, Step};
use crate::base::roots;
use crate::base::scratch::TempDir;
use crate::inputs::diagnostics::Lines;
use crate::inputs::files::{Inputs, Moment};
use crate::inputs::{self, Paths, Scanned, SearchPath, depfile};
use crate::nvcc::Component;
use crate::plan::Options;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use cukiln_stamp::files::children;
use std::path::PathBuf;
use std::sync::Arc;

/// With these, the preprocessor also prints the `#include` lines that it obeyed, and where it looks.
const TELLING: [&str; 3] = ["-dI", "-Xpreprocessor", "-v"];
const DEPENDENCIES: &str = "unit.d";

/// The paths that one run of a tool read, or looked for and didn't find.
pub(super) struct Reading {
    pub inputs: Inputs,
    /// The names of those that a `__has_include` didn't find.
    pub missed: Vec<String>,
    /// Why `inputs` may not be all, and where another could appear.
    pub incomplete: Option<String>,
    pub folders: Vec<String>,
    pub moment: Moment,
}

impl Reading {
    pub fn of(inputs: Inputs, moment: Moment) -> Self {
        Self {
            inputs,
            missed: Vec::new(),
            incomplete: None,
            folders: Vec::new(),
            moment,
        }
    }

    /// Whether the tool must have found the paths as this build's table has them.
    pub fn is_current(&self, context: &Context<'_>) -> bool {
        // A file that `__has_include` saw, and that has gone again, shows only in its folder's time.
        let is_quiet = |name: &String| {
            self.moment
                .is_after_change_of(&context.roots.path(roots::parent(name)))
        };
        self.missed.iter().all(is_quiet) && context.files.unchanged(&self.inputs, self.moment)
    }
}

pub(super) struct Text {
    /// Of its tokens, or of its exact text where positions reach the output.
    pub digest: Digest,
    pub file: PathBuf,
    pub size: u64,
    /// How many bytes of its tokens are the project's own.
    own_size: u64,
    pub lines: Lines,
    /// Whether source positions reach the output.
    pub positional: bool,
    /// Whether its assembly reads a file, and whether the project's code names a 128-bit integer.
    pub embeds: bool,
    pub wide: bool,
    /// The host compiler's flags that say how to read it.
    pub language_flags: Vec<String>,
    pub reading: Arc<Reading>,
    messages: String,
    _dir: TempDir,
}

/// A source, and how it is compiled.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub name: &'a str,
    pub options: &'a Options,
}

impl Text {
    /// Whether there is a text, and not only a list of files.
    pub fn is_known(&self) -> bool {
        self.size > 0
    }

    pub fn as_input(&self) -> Input {
        Input::Text {
            file: self.file.clone(),
            digest: self.digest,
            size: self.size,
        }
    }

    /// Runs a command that preprocesses `source` into its one output.
    pub fn new(job: &mut Job<'_>, mut action: Action<'_>, source: Source<'_>) -> Result<Self> {
        action.arguments.splice(0..0, TELLING.map(String::from));
        let ran = job.run(&action)?;
        let outputs: Vec<_> = action
            .outputs
            .iter()
            .map(|name| ran.folder.join(name))
            .collect();
        Self::scan(job, &action, ran, &outputs, source)
    }

    /// Has nvcc preprocess the source, for a compile that it will run as one command. `invocation`
    /// names the archs.
    pub fn through_nvcc(
        job: &mut Job<'_>,
        invocation: &Invocation<'_>,
        source: Source<'_>,
    ) -> Result<Self> {
        let options = invocation.options.without_reports();
        let mut invocation = Invocation {
            options: &options,
            ..invocation.clone()
        };
        // `-M` runs every pass of the preprocessor and lists the files. `--keep` keeps their texts.
        let mut own = vec!["-M".into(), "-o".into(), work(DEPENDENCIES)];
        let is_transparent = invocation.toolchain.dialect().is_transparent();
        if is_transparent {
            own.extend(
                ["-Xcompiler".into(), TELLING.join(",")]
                    .into_iter()
                    .chain(keep_arguments()),
            );
        }
        invocation.own.extend(own);
        let action = invocation.opaque(job.context, Step::Preprocess)?;
        let ran = job.run(&action)?;
        let mut outputs = children(&ran.folder);
        outputs.retain(|path| {
            is_transparent
                && path
                    .extension()
                    .is_some_and(|ending| ending == "ii" || ending == "i")
        });
        if outputs.is_empty() {
            return Self::from_list(job, &action, ran);
        }
        Self::scan(job, &action, ran, &outputs, source)
    }

    /// Stands in for a text that is not to be had, with nvcc's list of the files that it read. A new
    /// file could come before one of those, so the list is asked for at every build.
    fn from_list(job: &Job<'_>, action: &Action<'_>, ran: Ran) -> Result<Self> {
        let inputs = listed_files(job.context, &ran, DEPENDENCIES)?;
        let folders = inputs
            .iter()
            .map(|seen| roots::parent(&seen.name).to_owned())
            .filter(|dir| !roots::is_absolute(dir));
        let reading = Reading {
            incomplete: Some("the host compiler does not say where it looked for headers".into()),
            folders: folders.collect(),
            ..Reading::of(inputs, ran.moment)
        };
        Ok(Self {
            digest: Digest::of(""),
            file: PathBuf::new(),
            size: 0,
            own_size: 0,
            lines: Lines::default(),
            positional: true,
            embeds: false,
            wide: true,
            language_flags: Vec::new(),
            reading: Arc::new(reading),
            messages: job.messages(action, &ran),
            _dir: ran.dir,
        })
    }

    fn scan(
        job: &Job<'_>,
        action: &Action<'_>,
        ran: Ran,
        outputs: &[PathBuf],
        source: Source<'_>,
    ) -> Result<Self> {
        let context = job.context;
        let options = source.options;
        let paths = if options.positional {
            Paths::Kept
        } else {
            Paths::Named
        };
        let mut scanned = Scanned::default();
        for output in outputs {
            let mut text = read(output)?;
            text.extend(options.instantiations().bytes());
            scanned.add(&text, context.roots, paths);
            let _ = std::fs::remove_file(output);
        }
        if !scanned.text.starts_with(b"# ") {
            let cause = format!(
                "the preprocessor left no text with line markers for `{}`",
                source.name
            );
            return Err(Error::new(
                ErrorKind::Toolchain,
                cause,
                "remove flags that change what it writes, such as -P",
            ));
        }
        if options
            .defines()
            .chain(options.flags())
            .chain(options.host_arguments())
            .any(|text| text.contains("__has_"))
        {
            scanned.incomplete = Some("a macro on the command line tests for a file".into());
        }
        let file = ran.folder.join("text");
        std::fs::write(&file, &scanned.text).map_err(Error::io("write", &file))?;
        let (search, _) = SearchPath::extract(&ran.finished.stderr);
        let (_, messages) = SearchPath::extract(&job.messages(action, &ran));
        let resolved = inputs::resolve(
            &context.files.get(source.name),
            &scanned,
            search.as_ref(),
            context.files,
        );
        let reading = Reading {
            inputs: without_unused_roots(context, &resolved.inputs, source),
            missed: resolved.missed,
            incomplete: resolved.incomplete,
            folders: resolved.folders,
            moment: ran.moment,
        };
        let positional = scanned.positional || options.positional;
        Ok(Self {
            digest: if positional {
                Digest::of(&scanned.text)
            } else {
                scanned.token_digest()
            },
            file,
            size: scanned.text.len() as u64,
            own_size: scanned.own_size,
            lines: scanned.lines,
            positional,
            embeds: scanned.embeds,
            wide: scanned.wide,
            language_flags: if action.tool == Component::Nvcc {
                language_flags(options.for_host_compiler().iter().map(String::as_str))
            } else {
                language_flags(action.arguments.iter().map(String::as_str))
            },
            reading: Arc::new(reading),
            messages,
            _dir: ran.dir,
        })
    }
}

/// A path below a root that the compiler was not told of was written out somewhere. It won't move
/// with the root, so it keeps its absolute name.
fn without_unused_roots(context: &Context<'_>, inputs: &Inputs, source: Source<'_>) -> Inputs {
    let roots = context.roots.named().iter().map(|root| root.name.as_str());
    let unused: Vec<_> = roots
        .filter(|root| !Context::uses_root(root, source.name, source.options))
        .collect();
    let rename = |seen: &Arc<inputs::files::Seen>| {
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

/// The files in the list for make that a tool wrote to the working file `name`.
pub(super) fn listed_files(context: &Context<'_>, ran: &Ran, name: &str) -> Result<Inputs> {
    let list = read(&ran.folder.join(name))?;
    let paths = depfile::parse(&String::from_utf8_lossy(&list));
    Ok(paths
        .iter()
        .map(|path| context.files.get(&context.roots.shortest_name(path)))
        .collect())
}

impl Job<'_> {
    /// Counts `text` as something that this unit is made from.
    pub fn use_text(&mut self, text: &Text) {
        self.readings.push(Arc::clone(&text.reading));
        self.log.warnings += &text.messages;
        self.size = self.size.max(text.own_size);
    }
}
