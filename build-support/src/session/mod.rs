//! One build, from configuration to bundle: by compiling, or from a prebuilt bundle.

use crate::base::roots::{OUT_DIR, Roots, TOOLKIT};
use crate::base::scratch::{Scratch, update};
use crate::bundle::prebuilt::{LINK_DIR, Prebuilt};
use crate::bundle::{Bundle, Maker};
use crate::cargo::watch::Watch;
use crate::config::env::{self, Env, Features};
use crate::config::{self, Config, Typed};
use crate::exec::report::Report;
use crate::exec::{self, Context, Log, Step, Timings};
use crate::inputs::files::{Files, Seen};
use crate::inputs::lookup::Lookup;
use crate::interface::file::{self as interface_file, InterfaceFile};
use crate::nvcc::{Toolchain, find};
use crate::plan::{Facts, Identity, Plan, Platform, archs, flags};
use crate::store::Cache;
use crate::{
    Error, ErrorKind, Result, base::memory, exec::schedule::Gate, inputs::diagnostics,
    store::key::Fields,
};
use cukiln_stamp::text::{list, nearest};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Instant};

/// Something to show while a build runs.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// There are this many units.
    Planned(usize),
    /// This unit is done.
    Finished(&'a str),
    /// A note of cukiln's own.
    Note(&'a str),
    /// A compiler's message.
    Warning(&'a str),
}

/// What is settled before a build starts.
pub(crate) struct Session<'a> {
    pub env: Env,
    pub config: Config,
    pub config_file: Option<PathBuf>,
    /// Where relative paths start, and the folder of Cargo.toml.
    pub project: PathBuf,
    pub package: PathBuf,
    pub identity: Identity,
    pub platform: Platform,
    pub features: Features,
    pub jobs: usize,
    pub verify: bool,
    /// As in [`Facts`].
    pub every_entry: bool,
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

pub(crate) struct Product {
    pub plan: Plan,
    pub roots: Roots,
    pub bundle: Bundle,
    /// The folders of the toolkit's libraries.
    pub library_dirs: Vec<PathBuf>,
    pub watch: Watch,
    pub report: Report,
}

impl<'a> Session<'a> {
    /// Reads `file`, if any, and lays `extra` over it. `package` is the folder of Cargo.toml, if Cargo has said.
    pub fn new(
        file: Option<&Path>,
        extra: &Config,
        package: Option<&Path>,
        on_event: &'a (dyn Fn(Event<'_>) + Sync),
    ) -> Result<Self> {
        let mut config = file.map(config::read).transpose()?.unwrap_or_default();
        config.overlay(extra);
        let folder = file
            .map_or(package, Path::parent)
            .filter(|dir| !dir.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let project = PathBuf::from(crate::base::roots::text(
            &folder.canonicalize().map_err(Error::io("open", folder))?,
        )?);
        let config_file = file
            .and_then(Path::file_name)
            .map(|name| project.join(name));
        let package = package.map_or_else(|| project.clone(), PathBuf::from);
        let name = config::package::name(&package).unwrap_or_else(|| {
            project
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        });
        let (env, identity) = (Env::default(), Identity::new(&config, &name)?);
        let platform = Platform {
            target: env::host_triple(),
            host: env::host_triple(),
        };
        let (jobs, verify) = (
            std::thread::available_parallelism().map_or(1, usize::from),
            env.switch("CUKILN_VERIFY")?,
        );
        Ok(Self {
            env,
            config,
            config_file,
            project,
            package,
            identity,
            platform,
            features: Features::Cargo,
            jobs,
            verify,
            every_entry: false,
            on_event,
        })
    }

    pub fn note(&self, text: &str) {
        (self.on_event)(Event::Note(text));
    }

    /// An error for the first of `features` that Cargo.toml lacks, if there is a Cargo.toml.
    pub fn check_features<'f>(&self, features: impl IntoIterator<Item = &'f Typed>) -> Result<()> {
        let mut features = features.into_iter().peekable();
        let Some(known) = features
            .peek()
            .and_then(|_| config::package::possible_features(&self.package))
        else {
            return Ok(());
        };
        let possible = Features::Only(known.clone());
        features
            .find(|feature| !possible.has(&feature.text))
            .map_or(Ok(()), |Typed { text, place }| {
                let help = format!(
                    "did you mean `{}`?",
                    nearest(text, known.iter().map(String::as_str)).unwrap_or_default()
                );
                Err(Error::config(
                    place,
                    format!("Cargo.toml has no feature `{text}`"),
                    help,
                ))
            })
    }

    /// A condition that can never hold is most likely misspelt, but Cargo.toml is not the only way to run a script.
    pub fn note_unknown_features(&self) {
        if let Err(error) =
            self.check_features(self.config.clauses().flat_map(|clause| &clause.features))
        {
            self.note(&error.to_string());
        }
    }

    pub fn roots(&self) -> Result<Roots> {
        let mut roots = Roots::new(self.project.clone());
        env::setting("OUT_DIR").map_or(Ok(()), |dir| roots.add(OUT_DIR, Path::new(&dir)))?;
        Ok(roots)
    }

    /// The facts of a build that compiles nothing. `default_archs` apply if the user asked for none.
    pub fn facts(&self, default_archs: impl FnOnce() -> Vec<Typed>) -> Facts<'_> {
        let archs = Some(archs::requested(&self.config.settings.archs, &self.env))
            .filter(|archs| !archs.is_empty());
        let archs = archs.unwrap_or_else(default_archs);
        Facts {
            env: &self.env,
            features: &self.features,
            platform: &self.platform,
            archs,
            toolchain: None,
            toolkit: None,
            fast: false,
            every_entry: self.every_entry,
        }
    }

    pub fn interface_path(&self) -> PathBuf {
        interface_file::path(
            &self.project,
            self.config_file.as_deref(),
            &self.identity.name,
        )
    }

    /// The folder of the bundles that ship with the crate.
    pub fn shipped(&self) -> PathBuf {
        self.project.join(
            self.config
                .prebuilt
                .as_ref()
                .map_or("prebuilt", |typed| &typed.text),
        )
    }

    /// Makes the bundle, working in the folder `work` if that will do. With `may_reuse`, a prebuilt one may serve.
    pub fn produce(&self, work: &Path, may_reuse: bool) -> Result<Product> {
        let notify = |text: &str| self.note(text);
        let mut cache = Cache::local(&notify)?;
        let named = self
            .env
            .var("CUKILN_PREBUILT")
            .filter(|_| may_reuse)
            .map(|dir| self.package.join(dir));
        let refused = match named.map(|place| self.reuse(&place, &cache)) {
            Some(Ok(product)) => return Ok(product),
            refused => refused.and_then(Result::err),
        };
        let nvcc = match find::nvcc(&self.env) {
            Err(error) if error.kind() == ErrorKind::NoToolkit => {
                return match refused {
                    None if may_reuse && self.shipped().is_dir() => {
                        self.reuse(&self.shipped(), &cache)
                    }
                    refused => Err(refused.unwrap_or(error)),
                };
            }
            nvcc => nvcc?,
        };
        if let Some(refused) = refused {
            self.note(&format!("compiling, because {}", refused.cause()));
        }
        let scratch = Scratch::new(
            [
                Some(work.into()),
                cache.root().map(PathBuf::from),
                Some(std::env::temp_dir()),
            ]
            .into_iter()
            .flatten(),
        )?;
        cache.fall_back_to(scratch.path().join("cache"));
        self.env
            .var("CUKILN_REMOTE")
            .into_iter()
            .for_each(|url| cache.connect(&url));
        let toolchain = Toolchain::new(
            nvcc,
            &self.config,
            &self.project,
            &self.platform,
            &self.env,
            &cache,
            &scratch,
        );
        let product = toolchain.and_then(|toolchain| self.compile(&toolchain, &cache, &scratch));
        cache.finish();
        product
    }

    fn reuse(&self, place: &Path, cache: &Cache<'_>) -> Result<Product> {
        let (prebuilt, mut roots) = (Prebuilt::open(place, &self.identity)?, self.roots()?);
        let mut facts =
            self.facts(|| vec![Typed::new(&prebuilt.manifest.archs, "the prebuilt bundle")]);
        facts.toolkit =
            Some(Typed::new(&prebuilt.manifest.toolkit, "the prebuilt bundle").parse()?);
        let (plan, dir) = (
            Plan::new(&self.config, &facts, &mut roots)?,
            prebuilt.dir.clone(),
        );
        let (bundle, inputs) = prebuilt.take(&plan, &self.platform, &Files::new(&roots, cache))?;
        let mut watch = self.watch(&plan, &roots, inputs.iter().map(|seen| &**seen));
        watch.folders.insert(dir.clone());
        let report = Report::default();
        Ok(Product {
            plan,
            roots,
            bundle,
            library_dirs: vec![dir.join(LINK_DIR)],
            watch,
            report,
        })
    }

    fn compile(
        &self,
        toolchain: &Toolchain,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Product> {
        let (mut roots, mut fast) = (self.roots()?, self.env.switch("CUKILN_FAST")?);
        roots.add(TOOLKIT, toolchain.root())?;
        if fast && !toolchain.has_fast_compile() {
            self.note(&format!(
                "CUKILN_FAST has no effect: nvcc {} lacks -Ofc",
                toolchain.release()
            ));
            fast = false;
        } else if fast && env::setting("PROFILE").is_some_and(|profile| profile == "release") {
            self.note("CUKILN_FAST is set, so this release build has unoptimised device code");
        }
        let facts = self.facts(|| {
            let (archs, note) = archs::automatic(
                Some(toolchain),
                self.platform.target == self.platform.host,
                &self.env,
            );
            note.filter(|_| {
                self.config
                    .entries
                    .iter()
                    .any(|entry| entry.own.settings.archs.is_empty())
            })
            .inspect(|note| self.note(note));
            archs
        });
        let facts = Facts {
            toolchain: Some(toolchain),
            toolkit: Some(toolchain.version()),
            fast,
            ..facts
        };
        let plan = Plan::new(&self.config, &facts, &mut roots)?;

        let files = Files::new(&roots, cache);
        let timings_key = Fields::default()
            .with("set", &self.identity.name)
            .with("fast", fast)
            .key("timings");
        let mut link_env = Fields::default();
        for name in [
            "LIBRARY_PATH",
            "LD_RUN_PATH",
            "LDEMULATION",
            "GNUTARGET",
            "NIX_LDFLAGS",
            "LIB",
        ] {
            link_env.add_all(name, self.env.var(name));
        }
        let launcher = self.env.var("CUKILN_LAUNCHER").unwrap_or_default();
        let context = Context {
            roots: &roots,
            files: &files,
            cache,
            lookup: Lookup::new(cache, &files),
            toolchain,
            platform: &self.platform,
            scratch,
            gate: Gate::new(self.jobs, env::jobserver(), memory::available),
            timings: Timings::decode(&cache.get_local(timings_key).unwrap_or_default()),
            launcher: match Path::new(&launcher).is_file() {
                true => vec![launcher],
                false => flags::split(&launcher, "")
                    .into_iter()
                    .map(|word| word.text)
                    .collect(),
            },
            link_env,
            verify: self.verify,
            started: Instant::now(),
            on_event: self.on_event,
        };
        // More threads than jobs, so that a free slot has steps to choose from and look-ups overlap.
        let threads = self.jobs.saturating_mul(4).clamp(16, 512);
        let outputs = exec::run(&context, &plan, threads, false);
        if !outputs
            .as_ref()
            .is_ok_and(|outputs| outputs.logs.iter().all(|log| log.steps.is_empty()))
        {
            cache.put_local(timings_key, context.timings.encode().as_bytes());
        }
        let mut outputs = outputs?;
        let logs = std::mem::take(&mut outputs.logs);
        if self.verify {
            self.compare(&logs, &exec::run(&context, &plan, threads, true)?.logs)?;
        }
        for warning in diagnostics::distinct(logs.iter().map(|log| log.warnings.as_str())) {
            (self.on_event)(Event::Warning(&roots.expand(&warning)));
        }

        let inputs = all_inputs(&logs);
        let report = Report::record(
            cache,
            [&self.project, &self.package],
            &self.identity.name,
            &logs,
            &inputs,
        );
        let notify = |text: &str| self.note(text);
        let maker = Maker {
            identity: &self.identity,
            plan: &plan,
            toolchain,
            platform: &self.platform,
            roots: &roots,
            fast,
            jobs: self.jobs,
            notify: &notify,
        };
        let bundle = maker.make(outputs, &inputs)?;
        let mut watch = self.watch(&plan, &roots, inputs.values().map(|seen| &**seen));
        toolchain.watch(&self.env.path(), &mut watch);
        // Archs that were not asked for are this machine's, which changes when its first GPU arrives.
        let first_gpu = PathBuf::from("/dev/nvidia0");
        if cfg!(unix)
            && !first_gpu.exists()
            && archs::requested(&self.config.settings.archs, &self.env).is_empty()
        {
            watch.missing.insert(first_gpu);
        }
        // The system's folders are too large to scan on every build.
        let doubtful = logs
            .iter()
            .flat_map(|log| &log.folders)
            .filter(|name| !name.starts_with(TOOLKIT));
        let doubtful = doubtful.filter(|name| {
            !toolchain
                .system_includes()
                .any(|system| name.starts_with(system))
        });
        watch.folders.extend(doubtful.map(|name| roots.path(name)));
        drop(context);
        drop(files);
        Ok(Product {
            plan,
            roots,
            bundle,
            library_dirs: toolchain.library_dirs(),
            watch,
            report,
        })
    }

    /// Checks that what came from the cache is what compiling gives.
    fn compare(&self, cached: &[Log], fresh: &[Log]) -> Result<()> {
        let reused = |log: &Log| {
            log.doubt.is_none()
                && !log.steps.contains(&Step::Compile)
                && !log.steps.contains(&Step::FrontEnd)
        };
        let (checked, rest): (Vec<_>, Vec<_>) = cached
            .iter()
            .zip(fresh)
            .partition(|(cached, _)| reused(cached));
        // A library differs whenever one of its objects does, as one with a time macro will.
        let excused = |unit: &str| {
            rest.iter().any(|(cached, fresh)| {
                cached.result != fresh.result && cached.unit.starts_with(unit)
            })
        };
        let differing: Vec<_> = checked
            .iter()
            .filter(|(a, b)| a.result != b.result && !excused(&a.unit))
            .map(|(log, _)| &log.unit)
            .collect();
        if differing.is_empty() {
            self.note(&format!(
                "verified {} cached units against fresh builds: no difference",
                checked.len()
            ));
            return Ok(());
        }
        let help = "the cache now holds the fresh results. An input is outside the key, or the compiler is not deterministic: please report it";
        Err(Error::new(
            ErrorKind::Verify,
            format!("these differ from a fresh build: {}", list(differing)),
            help,
        ))
    }

    pub fn watch<'s>(
        &self,
        plan: &Plan,
        roots: &Roots,
        inputs: impl IntoIterator<Item = &'s Seen>,
    ) -> Watch {
        let mut watch = Watch::default();
        watch.add_inputs(inputs, roots);
        watch.files.extend(
            plan.files
                .iter()
                .map(|name| roots.path(name))
                .chain(self.config_file.clone()),
        );
        watch
            .folders
            .extend(plan.folders.iter().map(|name| roots.path(name)));
        watch.add_path(self.interface_path());
        watch
    }

    /// Writes the interface file with `update_file`. Otherwise checks the one that is there, if any.
    pub fn keep_interface(&self, product: &mut Product, update_file: bool) -> Result<()> {
        let (path, interfaces) = (self.interface_path(), &mut product.bundle.interfaces);
        if update_file {
            let old = InterfaceFile::read(&path)
                .ok()
                .flatten()
                .unwrap_or_default();
            return update(&path, old.updated(&product.plan, interfaces).as_bytes());
        }
        let differences = InterfaceFile::read(&path)?
            .map(|file| file.reconcile(&product.plan, interfaces))
            .unwrap_or_default();
        if differences.is_empty() {
            return Ok(());
        }
        let what = format!(
            "`{}` is out of date:\n  {}",
            path.display(),
            differences.join("\n  ")
        );
        // Someone who builds a published crate can't mend it, and has real kernels anyway.
        if self.package.join("Cargo.toml.orig").exists() {
            self.note(&what);
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Interface,
            what,
            interface_file::UPDATE_HELP,
        ))
    }
}

/// Every path that any unit depended on, by name.
fn all_inputs(logs: &[Log]) -> BTreeMap<String, Arc<Seen>> {
    let (mut lists, mut files) = (HashSet::new(), HashSet::new());
    let lists = logs
        .iter()
        .flat_map(|log| &log.inputs)
        .filter(|inputs| lists.insert(inputs.as_ptr()));
    lists
        .flat_map(|inputs| inputs.iter())
        .filter(|seen| files.insert(Arc::as_ptr(seen)))
        .map(|seen| (seen.name.clone(), Arc::clone(seen)))
        .collect()
}
