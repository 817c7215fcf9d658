//! Steps 0 and 1: what a source's text is, from the cache's records or from the preprocessor.

use super::job::{Job, Step, read, write};
use crate::base::process::survives_option;
use crate::base::roots::{self, TOOLKIT};
use crate::base::scratch::{TempDir, children};
use crate::inputs::diagnostics::Lines;
use crate::inputs::files::{Inputs, Moment};
use crate::inputs::{self, Scanned, SearchPath};
use crate::plan::Options;
use crate::store::Kind;
use crate::{Result, base::frames, lock, store::key::Fields};
use cukiln_stamp::{Arch, Digest, Hasher, text::join};
use std::sync::{Arc, Mutex};
use std::{path::Path, process::Command, time::Duration};

/// Longer than a tick of a file system's clock, so that a file written before the build reads as older than it.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// One way of preprocessing one source. The units that need the same text share it.
pub(super) struct Pass<'a> {
    pub source: &'a str,
    pub options: &'a Options,
    /// One virtual arch for a module. For a library, all of its archs: the host pass and every device pass.
    pub archs: Vec<Arch>,
    host: bool,
    defines: Vec<String>,
    known: Mutex<Option<Known>>,
    text: Mutex<Option<Arc<Text>>>,
}

/// What can be known about a text without having it.
#[derive(Clone)]
pub(super) struct Known {
    /// Of its tokens, or of its exact text where positions reach the output.
    pub digest: Digest,
    /// Stands for the exact state of its files, if they determine it.
    record: Option<Digest>,
    inputs: Inputs,
    pub warnings: String,
    doubt: Option<String>,
    folders: Vec<String>,
    embeds: bool,
}

pub(super) struct Text {
    pub known: Known,
    /// Holds the text as [`TEXT`], for a module.
    pub dir: TempDir,
    pub lines: Lines,
    pub wide: bool,
    started: Moment,
}

pub(super) const TEXT: &str = "unit.cup";

pub(super) fn gencode(archs: &[Arch]) -> impl Iterator<Item = String> {
    archs.iter().flat_map(|arch| {
        [
            "-gencode".into(),
            format!("arch={},code={arch}", arch.to_ptx()),
        ]
    })
}

impl<'a> Pass<'a> {
    pub fn new(
        source: &'a str,
        options: &'a Options,
        defines: Vec<String>,
        archs: Vec<Arch>,
        host: bool,
    ) -> Self {
        Self {
            source,
            options,
            archs,
            host,
            defines,
            known: Mutex::default(),
            text: Mutex::default(),
        }
    }

    /// The key of step 0.
    fn fields(&self, job: &Job<'_>) -> Fields {
        let context = job.context;
        let mut fields = context
            .compiler_fields(self.options)
            .and(&self.options.preprocessor_fields())
            .and(&self.options.preprocessor_env);
        fields.add_all("variant", &self.defines).add_all(
            "the host compiler's include folder",
            context.toolchain.system_includes(),
        );
        fields
            .add("arch", join(&self.archs, " "))
            .add("host pass", self.host)
            .add("source", self.source);
        fields.with(
            format!("`{}`", self.source),
            context.files.get(self.source).state,
        )
    }

    /// Adds the arguments that decide the text to an nvcc command that runs in the project's folder.
    ///
    /// What nvcc's shell would spoil goes to the host compiler in a response file in `dir` instead.
    pub fn arguments(&self, job: &Job<'_>, command: &mut Command, dir: &Path) -> Result<()> {
        let (roots, options) = (job.context.roots, self.options);
        // Debug information needs paths that mean the same from any folder.
        let arg = |name: &str| {
            if options.positional {
                roots::text(&roots.path(name))
            } else {
                Ok(roots.arg(name))
            }
        };
        let paths = |flag: &'static str, names: &[String]| {
            names
                .iter()
                .map(|name| Ok((flag, arg(name)?)))
                .collect::<Result<Vec<_>>>()
        };
        let overridden = |define: &&String| {
            self.defines
                .iter()
                .any(|own| own.split('=').next() == define.split('=').next())
        };
        let defines = options
            .define
            .iter()
            .filter(|define| !overridden(define))
            .chain(&self.defines)
            .map(|define| ("-D", define.clone()));
        let macros = options
            .undefine
            .iter()
            .map(|name| ("-U", name.clone()))
            .chain(defines)
            .collect();
        // `__FILE__` must not depend on where the toolkit or OUT_DIR is. The last map that matches wins.
        let mapped = roots
            .named()
            .filter(|_| !options.positional && job.context.toolchain.maps_prefixes());
        let mapped = mapped.filter(|(name, _)| *name == TOOLKIT || self.uses_root(name));
        let mut maps: Vec<_> = mapped
            .map(|(name, path)| ("", format!("-fmacro-prefix-map={path}/={}/", &name[1..])))
            .collect();
        maps.reverse();
        let mut response = String::new();
        for group in [
            maps,
            paths("-I", &options.include)?,
            paths("-isystem", &options.system_include)?,
            macros,
        ] {
            let plain = |(_, value): &(_, String)| {
                value
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-+=./:".contains(c))
            };
            let all_plain = group.iter().all(plain);
            for (flag, value) in group {
                match flag {
                    _ if !all_plain => {
                        response += &format!(
                            "{flag} \"{}\"\n",
                            value.replace('\\', "\\\\").replace('"', "\\\"")
                        )
                    }
                    "" => drop(command.args(["-Xcompiler", &value])),
                    "-isystem" => drop(command.args([flag, &value])),
                    _ => drop(command.arg(format!("{flag}{value}"))),
                }
            }
        }
        if !response.is_empty() {
            let file = dir.join("arguments");
            write(&file, response)?;
            command
                .arg("-Xcompiler")
                .arg(format!("\"@{}\"", roots::text(&file)?));
        }
        for (flag, file) in paths("-include", &options.forced)? {
            command.args([flag, &file]);
        }
        let source = arg(self.source)?;
        if options.positional || !survives_option(&source) {
            crate::plan::check_path(&source, self.source)?;
        }
        command.args(["-x", "cu"].iter().filter(|_| options.all_cuda));
        command
            .args(&options.flags)
            .args(gencode(&self.archs))
            .arg(source)
            .current_dir(&roots.project);
        Ok(())
    }

    fn uses_root(&self, root: &str) -> bool {
        let Options {
            include,
            system_include,
            forced,
            ..
        } = self.options;
        include
            .iter()
            .chain(system_include)
            .chain(forced)
            .map(String::as_str)
            .chain([self.source])
            .any(|name| name.starts_with(root))
    }

    /// What the text is. It starts no process if the files are as a record has them.
    pub fn identify(&self, job: &mut Job<'_>) -> Result<Known> {
        let fields = self.fields(job);
        let key = fields.key("lookup");
        if let Some(flag) = &self.options.opaque {
            job.bypass_cache(format!("`{flag}` brings in something that can't be keyed"));
        }
        let recall = |job: &Job<'_>| {
            let remembered = lock(&self.known).clone();
            remembered.or_else(|| {
                let found = job.reads.then(|| job.context.lookup.find(key)).flatten()?;
                let [digest, warnings] = frames::texts(&found.payload)?.try_into().ok()?;
                let (digest, record, warnings) =
                    (digest.parse().ok()?, Some(found.key), warnings.into());
                let known = Known {
                    digest,
                    record,
                    inputs: found.inputs,
                    warnings,
                    doubt: None,
                    folders: Vec::new(),
                    embeds: false,
                };
                Some(lock(&self.known).get_or_insert(known).clone())
            })
        };
        let known = job
            .claim(key, Step::Preprocess, recall)?
            .or_else(|_claim| self.text(job).map(|text| text.known.clone()))?;
        if job.log.inputs.is_empty() {
            job.log.fields = fields;
            job.log.warnings += &known.warnings;
        }
        self.log(job, &known);
        Ok(known)
    }

    /// The source and the files that flags name.
    fn given(&self, job: &Job<'_>) -> Inputs {
        self.options
            .named_files
            .iter()
            .map(String::as_str)
            .chain([self.source])
            .map(|name| job.context.files.get(name))
            .collect()
    }

    fn log(&self, job: &mut Job<'_>, known: &Known) {
        job.log
            .inputs
            .extend([self.given(job), Arc::clone(&known.inputs)]);
        job.log.folders.extend_from_slice(&known.folders);
        job.log.doubt = job.log.doubt.take().or(known.doubt.clone());
        if known.embeds && self.host {
            job.bypass_cache("its assembly reads a file".into());
        }
    }

    /// The text itself, which is newer than what `identify` said if a file has changed since. The caller holds a slot.
    pub fn text(&self, job: &mut Job<'_>) -> Result<Arc<Text>> {
        let mut slot = lock(&self.text);
        if let Some(text) = &*slot {
            return Ok(Arc::clone(text));
        }
        let text = Arc::new(self.preprocess(job)?);
        if lock(&self.known).replace(text.known.clone()).is_some() {
            self.log(job, &text.known);
        }
        Ok(Arc::clone(slot.insert(text)))
    }

    /// Whether every file is still as it was when `text` was made.
    pub fn is_current(&self, job: &Job<'_>, text: &Text) -> bool {
        [&self.given(job), &text.known.inputs]
            .iter()
            .all(|inputs| job.context.files.unchanged(inputs, text.started))
    }

    /// Whether the files that flags name are as the keys have them.
    pub fn flags_are_current(job: &Job<'_>, options: &Options, dir: &Path) -> bool {
        let named: Vec<_> = options
            .named_files
            .iter()
            .map(|name| job.context.files.get(name))
            .collect();
        job.context.files.unchanged(&named, Moment::of(dir))
    }

    fn preprocess(&self, job: &mut Job<'_>) -> Result<Text> {
        let context = job.context;
        std::thread::sleep(CLOCK_TICK.saturating_sub(context.started.elapsed()));
        let key = self.fields(job).key("lookup");
        let dir = context.scratch.dir(&key.short())?;
        let started = Moment::of(&dir);
        let mut command = context.toolchain.nvcc(&[]);
        // `-E` shows one device pass. `-M` runs the host pass and every device pass, and `--keep` keeps their text.
        if self.host && self.options.is_cuda(self.source) {
            command
                .args(["-M", "--keep", "--keep-dir"])
                .arg(&*dir)
                .arg("-o")
                .arg(dir.join("unused.d"));
        } else {
            command.args(["-E", "-o"]).arg(dir.join("pass.ii"));
        }
        if !context.platform.is_msvc() {
            command.args(["-Xcompiler", "-dI,-Xpreprocessor,-v"]);
        }
        self.arguments(job, &mut command, &dir)?;
        let (search, warnings) =
            SearchPath::extract(&job.run(Step::Preprocess, &mut command, &dir)?.stderr);

        let mut scanned = Scanned::default();
        for output in children(&dir)
            .filter(|path| path.extension().is_some_and(|extension| extension == "ii"))
        {
            scanned.add(&read(&output)?, context.roots, self.options.positional);
            let _ = std::fs::remove_file(output);
        }
        if scanned.text.is_empty() {
            let what = format!("nvcc left no preprocessed text for `{}`", self.source);
            return Err(crate::Error::new(
                crate::ErrorKind::Toolchain,
                what,
                "remove flags that change what nvcc writes",
            ));
        }
        job.size = job.size.max(scanned.own_size);
        if !self.host {
            write(&dir.join(TEXT), &scanned.text)?;
        }
        let digest = Digest::of(if scanned.positional || self.options.positional {
            &scanned.text
        } else {
            &scanned.tokens
        });
        if self
            .options
            .define
            .iter()
            .chain(&self.options.flags)
            .any(|text| text.contains("__has_"))
        {
            scanned.doubt = Some("a macro on the command line tests for a file".into());
        }
        let inputs::Resolved {
            inputs,
            missed,
            doubt,
            folders,
        } = inputs::resolve(
            &context.files.get(self.source),
            &scanned,
            search.as_ref(),
            context.files,
        );

        let known = Known {
            digest,
            record: None,
            inputs,
            warnings: context.roots.contract(&warnings),
            doubt,
            folders,
            embeds: scanned.embeds,
        };
        let mut text = Text {
            known,
            dir,
            lines: scanned.lines,
            wide: scanned.wide,
            started,
        };
        // A file that `__has_include` saw, and that has gone again, shows only in its folder's time.
        let quiet = missed
            .iter()
            .all(|name| started.is_after_change_of(&context.roots.path(roots::parent(name))));
        if job.writes
            && text.known.doubt.is_none()
            && !(scanned.embeds && self.host)
            && quiet
            && self.is_current(job, &text)
        {
            let payload = frames::encode([&digest.to_string(), &text.known.warnings]);
            text.known.record = context.lookup.record(key, &text.known.inputs, &payload);
        }
        Ok(text)
    }

    /// Logs the warnings of the step whose key is `step`, at the lines that they have in today's files.
    pub fn log_warnings(&self, job: &mut Job<'_>, step: Digest, anchored: &[u8]) -> Result<()> {
        if anchored.is_empty() {
            return Ok(());
        }
        let key = || {
            Some(
                Hasher::new("warnings")
                    .field(lock(&self.known).as_ref()?.record?.0)
                    .field(step.0)
                    .finish(),
            )
        };
        let located = match key().and_then(|key| job.get(key, Kind::Step)) {
            Some(located) => String::from_utf8_lossy(&located).into_owned(),
            None => {
                let at_hand = self.text.try_lock().is_ok_and(|text| text.is_some());
                if !at_hand {
                    job.take_slot(Step::Preprocess)?;
                }
                let located = self
                    .text(job)?
                    .lines
                    .locate(&String::from_utf8_lossy(anchored));
                key()
                    .into_iter()
                    .for_each(|key| job.context.cache.put(key, Kind::Step, located.as_bytes()));
                located
            }
        };
        job.log.warnings += &located;
        Ok(())
    }
}
