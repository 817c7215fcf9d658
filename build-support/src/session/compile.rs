//! A build that has a toolkit: plan, run, check, stamp, and list what to watch.

use super::{Product, Session, Watch};
use crate::base::roots::{Roots, TOOLKIT};
use crate::base::scratch::Scratch;
use crate::base::threads::Memo;
use crate::bundle::Maker;
use crate::bundle::recipes::Recipes;
use crate::config::compiler::HostCompiler;
use crate::config::{Spanned, env, variables};
use crate::exec::report::explain::Report;
use crate::exec::report::log::all_inputs;
use crate::exec::{
    Context, Limits, Linker, Log, Parsing, Products, Reuse, Rounds, Scheduler, Timings,
};
use crate::inputs::files::{Files, Seen};
use crate::inputs::lookup::Lookup;
use crate::nvcc::find::{self, FoundNvcc};
use crate::nvcc::{Toolchain, ToolchainRequest, gpus};
use crate::plan::archs::{self, ArchChoice};
use crate::plan::{Facts, Offered, Plan, extension};
use crate::store::{Bucket, Cache, Fields, Key};
use crate::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The variables that the linker reads.
const LINKER_VARIABLES: [&str; 6] = [
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "LDEMULATION",
    "GNUTARGET",
    "NIX_LDFLAGS",
    "LIB",
];

/// nvcc 13.5, for one, can't compile `__dp4a` with `-Ofc`, and its message doesn't name the flag.
const FAST_CAUTION: &str = "try without CUKILN_FAST: nvcc refuses some code under -Ofc";

/// The tools and the places of one build.
struct Workshop<'a> {
    toolchain: Toolchain,
    c_toolchain: Option<Toolchain>,
    library_dirs: Vec<PathBuf>,
    fast: bool,
    cache: &'a Cache<'a>,
    scratch: &'a Scratch,
}

impl Session<'_> {
    pub(super) fn compile(
        &self,
        nvcc: &FoundNvcc,
        work: &Path,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Product> {
        let toolchain = self.toolchain(nvcc, self.host_compiler()?, cache, scratch)?;
        let fast = self.is_fast(&toolchain)?;
        let mut roots = self.roots()?;
        roots.add(TOOLKIT, toolchain.root())?;
        self.add_headers(&mut roots, work)?;
        let plan = self.plan(&toolchain, fast, &mut roots)?;
        // Before compiling, because an editor helps most with a source that doesn't compile.
        if self.keeps_compile_commands()? {
            self.write_compile_commands(&plan, &roots, &toolchain)?;
        }
        let workshop = Workshop {
            c_toolchain: self.c_toolchain(&plan, nvcc, cache, scratch)?,
            library_dirs: self.library_dirs(&toolchain, &plan),
            toolchain,
            fast,
            cache,
            scratch,
        };

        let files = Files::new(&roots, cache);
        let caution = plan.cautions.first().map(String::as_str);
        let with_caution = |error: Error| match caution.or(fast.then_some(FAST_CAUTION)) {
            Some(caution) if error.kind() == ErrorKind::Compile => error.with_first_help(caution),
            _ => error,
        };
        let mut products = self.run(&plan, &files, &workshop).map_err(with_caution)?;
        let logs = std::mem::take(&mut products.logs);
        self.show_warnings(&logs, &roots);
        let is_partial = self.note_left_out(&logs);
        let mut offered = Offered::default();
        logs.iter().for_each(|log| offered.extend(&log.offered));
        let inputs = all_inputs(&logs);
        let report = Report::record(
            cache,
            &self.project,
            self.package_dir(),
            &self.identity.name,
            &logs,
            &inputs,
        );
        let inputs: Vec<&Seen> = inputs.values().map(|seen| &**seen).collect();
        let maker = Maker {
            identity: &self.identity,
            recipes: Recipes {
                plan: &plan,
                platform: &self.platform,
                roots: &roots,
            },
            toolchain: &workshop.toolchain,
            files: &files,
            fast,
            is_partial,
            jobs: self.jobs,
            notify: &|text| self.note(text),
        };
        let bundle = maker.make(products, &inputs)?;
        let mut watch = self.watch(&plan, &roots, inputs);
        self.watch_machine(&mut watch, &workshop, &logs, &roots);
        Ok(Product {
            plan,
            roots,
            bundle,
            library_dirs: workshop.library_dirs,
            watch,
            report,
            offered,
        })
    }

    pub(super) fn toolchain(
        &self,
        nvcc: &FoundNvcc,
        host: HostCompiler,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Toolchain> {
        let wanted = ToolchainRequest {
            nvcc,
            host,
            platform: &self.platform,
            builds_host_code: self.config.has_libraries(&self.features),
        };
        Toolchain::new(wanted, &self.env, cache, scratch)
    }

    /// The toolchain with `CC`'s compiler, if that is set and there is C to compile.
    fn c_toolchain(
        &self,
        plan: &Plan,
        nvcc: &FoundNvcc,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Option<Toolchain>> {
        let mut members = plan.libraries.iter().flat_map(|library| &library.members);
        if !members.any(|member| extension(&member.source) == "c") {
            return Ok(None);
        }
        self.c_compiler()?
            .map(|compiler| self.toolchain(nvcc, compiler, cache, scratch))
            .transpose()
    }

    fn is_fast(&self, toolchain: &Toolchain) -> Result<bool> {
        if !self.env.switch("CUKILN_FAST")? {
            return Ok(false);
        }
        let abilities = toolchain.abilities();
        if !abilities.has_fast_compile {
            self.note(&format!(
                "CUKILN_FAST has no effect: nvcc {} lacks -Ofc",
                abilities.release
            ));
        } else if env::setting("PROFILE").is_some_and(|profile| profile == "release") {
            self.note("CUKILN_FAST is set, so this release build has unoptimised device code");
        }
        Ok(abilities.has_fast_compile)
    }

    pub(super) fn plan(
        &self,
        toolchain: &Toolchain,
        fast: bool,
        roots: &mut Roots,
    ) -> Result<Plan> {
        let mut notes = Vec::from_iter(find::note_on_cmake_variable(&toolchain.nvcc, &self.env));
        let facts = self.facts(Some(toolchain.abilities()), |request| {
            self.automatic_archs(&request, toolchain, &mut notes)
        })?;
        let plan = Plan::new(
            &self.config,
            &Facts {
                compiles: true,
                fast,
                ..facts
            },
            roots,
        )?;
        for note in notes.iter().chain(&plan.notes).chain(&plan.cautions) {
            self.note(note);
        }
        Ok(plan)
    }

    /// The archs of a set that names none: another tool's, this machine's GPUs', or a default.
    pub(super) fn automatic_archs(
        &self,
        request: &ArchChoice,
        toolchain: &Toolchain,
        notes: &mut Vec<String>,
    ) -> Vec<Spanned> {
        let toolkit = toolchain.abilities();
        if matches!(request, ArchChoice::Nothing)
            && let Some(archs) = archs::of_other_tools(&self.env, toolkit, notes)
        {
            return archs;
        }
        let found = if self.platform.is_native() {
            gpus::capabilities(&self.env)
        } else {
            Vec::new()
        };
        if found.is_empty() {
            let is_used = self
                .config
                .entries
                .iter()
                .any(|entry| entry.own.settings.archs.is_empty());
            notes.extend(is_used.then(archs::note_on_default));
            return archs::default();
        }
        // These archs are for this machine, so its driver must be able to load them.
        if let Some(driver) =
            gpus::driver_version().filter(|driver| driver.major < toolkit.version().major)
        {
            notes.push(format!(
                "this machine's driver supports CUDA {driver}, and can load nothing from nvcc {}: \
                 update the driver, or run `cargo cukiln toolchain install` for a toolkit that suits it",
                toolkit.release
            ));
        }
        archs::of_gpus(&found, toolkit)
    }

    fn library_dirs(&self, toolchain: &Toolchain, plan: &Plan) -> Vec<PathBuf> {
        let mut dirs = toolchain.library_dirs().to_vec();
        if !plan.libraries.is_empty() || plan.modules.iter().any(|module| module.options.rdc) {
            dirs.extend(find::other_library_dirs(&self.env));
        }
        // A stub stands in only for a library that is nowhere else.
        dirs.sort_by_key(|dir| dir.ends_with("stubs"));
        dirs
    }

    fn timings_key(&self, fast: bool) -> Key {
        Bucket::Timings.key(
            &Fields::default()
                .with("set", &self.identity.name)
                .with("fast", fast),
        )
    }

    fn timings(&self, cache: &Cache<'_>, fast: bool) -> Timings {
        Timings::decode(&cache.get_local(self.timings_key(fast)).unwrap_or_default())
    }

    fn run(&self, plan: &Plan, files: &Files<'_>, workshop: &Workshop<'_>) -> Result<Products> {
        let Workshop { cache, fast, .. } = *workshop;
        let mut link_env = Fields::default();
        if plan.libraries.iter().any(|library| library.shared) {
            for name in LINKER_VARIABLES {
                link_env.add_all(name, self.env.var(name));
            }
        }
        let launcher = self
            .env
            .var("CUKILN_LAUNCHER")
            .map(|value| variables::launcher(&value));
        let limits = Limits {
            remote_jobs: launcher
                .as_ref()
                .and(variables::count("CUKILN_LAUNCHER_JOBS")?),
            ..Limits::of_this_machine(self.jobs)?
        };
        let context = Context {
            roots: files.roots,
            files,
            cache,
            lookup: Lookup::new(cache, files),
            scratch: workshop.scratch,
            scheduler: Scheduler::new(limits),
            // The times of whole sources say nothing of partial ones.
            timings: match self.selection()? {
                Some(_) => Timings::default(),
                None => self.timings(cache, fast),
            },
            tally: Default::default(),
            dry_runs: Memo::new(),
            launcher: launcher.unwrap_or_default(),
            parsing: Parsing::chosen(self.is_published())?,
            is_published: self.is_published(),
            selection: self.selection()?,
            locale: "C",
            started: Instant::now(),
            on_event: self.on_event,
        };
        let rounds = Rounds {
            context: &context,
            plan,
            set: &self.identity.name,
            package: self.package.as_ref().map_or("", |package| &package.name),
            linker: &Linker {
                toolchain: &workshop.toolchain,
                platform: &self.platform,
                library_dirs: &workshop.library_dirs,
                variables: link_env,
            },
            c_toolchain: workshop.c_toolchain.as_ref(),
            reuse: Reuse::FromCache,
            verify: self.verify,
        };
        let products = rounds.run();
        // What a failed build has learned serves the next one too.
        if context.timings.has_news() && context.selection.is_none() {
            cache.put(self.timings_key(fast), context.timings.encode().as_bytes());
        }
        let products = products?;
        if fast {
            self.note_slow_fast_mode(&products.logs, &self.timings(cache, false));
        }
        if self.verify {
            self.compare(
                &products.logs,
                &Rounds {
                    reuse: Reuse::Nothing,
                    ..rounds
                }
                .run()?
                .logs,
            )?;
        }
        Ok(products)
    }

    /// Adds the tools, and the places where something new would change the build.
    fn watch_machine(
        &self,
        watch: &mut Watch,
        workshop: &Workshop<'_>,
        logs: &[Log],
        roots: &Roots,
    ) {
        let toolchain = &workshop.toolchain;
        for vendored in self
            .headers
            .iter()
            .map(|pin| pin.vendored(&self.project))
            .filter(|file| file.exists())
        {
            watch.files.insert(vendored);
        }
        let toolchains = [toolchain].into_iter().chain(&workshop.c_toolchain);
        watch
            .files
            .extend(toolchains.flat_map(Toolchain::files).cloned());
        if cfg!(unix) && self.env.inputs().contains("PATH") {
            let dirs = self.env.path().into_iter().filter(|dir| dir.is_absolute());
            watch.missing.extend(
                dirs.flat_map(|dir| ["nvcc", "gcc"].map(|name| dir.join(name)))
                    .filter(|rival| !rival.exists()),
            );
        }
        // Archs that were not asked for are this machine's, which change when its first GPU arrives.
        let first_gpu = PathBuf::from("/dev/nvidia0");
        let is_automatic = !matches!(
            archs::requested(&self.config.settings.archs, &self.env),
            ArchChoice::These(_)
        );
        if cfg!(unix) && is_automatic && !first_gpu.exists() {
            watch.missing.insert(first_gpu);
        }
        // The system's folders are too large to scan on every build.
        let is_systems = |name: &str| {
            name.starts_with(TOOLKIT)
                || toolchain
                    .system_includes()
                    .iter()
                    .any(|system| name.starts_with(system))
        };
        let unsure = logs
            .iter()
            .flat_map(|log| &log.folders)
            .filter(|name| !is_systems(name));
        watch.folders.extend(unsure.map(|name| roots.path(name)));
    }
}
