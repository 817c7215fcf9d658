//! A build as a build script: what goes to `OUT_DIR`, and what Cargo is told.

use super::directives::{Directives, warn};
use super::terminal::Terminal;
use super::{link, watch};
use crate::base::names::identifier;
use crate::base::publish::update;
use crate::base::roots::Roots;
use crate::base::threads::lock;
use crate::bundle::Folder;
use crate::config::env::setting;
use crate::config::{Config, Platform, Profile};
use crate::exec::Event;
use crate::inputs::listing::{Disk, Listing};
use crate::interface::file::{InterfaceFile, UPDATE_HELP};
use crate::plan::{Plan, archs};
use crate::session::{Prebuilts, Session, Watch};
use crate::{Built, Error, ErrorKind, Result, codegen};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The folders of the sets that this build script has built.
static SETS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What a script does about a set's kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Compile,
    /// Only the typed API is made, from the interface file.
    Skip,
    /// Features turn every entry off, which leaves an empty set.
    Off,
}

/// One set's part of a build script.
struct Script<'a> {
    session: Session<'a>,
    out_dir: PathBuf,
    /// The set's folder in `OUT_DIR`.
    dir: PathBuf,
    directives: Directives,
}

struct Outcome {
    plan: Plan,
    roots: Roots,
    watch: Watch,
    /// The generated Rust.
    source: String,
}

fn from_cargo(name: &str) -> Result<String> {
    let cause = format!("cukiln-build is not running under Cargo: {name} is not set");
    setting(name).ok_or_else(|| {
        Error::new(
            ErrorKind::Config,
            cause,
            "call it from build.rs; elsewhere, use `cargo cukiln build`",
        )
    })
}

pub(super) fn build(file: Option<&Path>, extra: &Config) -> Result<Built> {
    let out_dir = PathBuf::from(from_cargo("OUT_DIR")?);
    let package = PathBuf::from(from_cargo("CARGO_MANIFEST_DIR")?);
    let terminal = Terminal::open()?;
    let show = |event: Event<'_>| match event {
        Event::Progress(progress) => terminal.show(progress),
        Event::Note(text) | Event::Warning(text) => warn(text),
    };
    let mut session = Session::new(
        file.map(|file| package.join(file)).as_deref(),
        extra,
        Some(&package),
        &show,
    )?;
    let features = setting("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let crt_static = features.split(',').any(|feature| feature == "crt-static");
    session.platform = Platform {
        target: from_cargo("TARGET")?,
        host: from_cargo("HOST")?,
        crt_static,
    };
    session.jobs = setting("NUM_JOBS")
        .and_then(|jobs| jobs.parse().ok())
        .unwrap_or(session.jobs);
    session.note_unknown_features();
    if setting("PROFILE").is_some_and(|profile| profile != "release") {
        session.profile = Profile::Debug;
    }

    let folder = identifier(&session.identity.name);
    if lock(&SETS).contains(&folder) {
        let cause = format!(
            "this build script builds two sets named `{}`",
            session.identity.name
        );
        let help =
            "give the second a `name`, and include it with `cukiln::include_kernels!(that_name)`";
        return Err(Error::new(ErrorKind::Config, cause, help));
    }
    let dir = out_dir.join("cukiln").join(&folder);
    let mut script = Script {
        session,
        out_dir,
        dir,
        directives: Directives::default(),
    };
    let built = script.run(folder);
    if built.is_err() {
        // A script that calls `try_compile` may survive a failure. Cargo runs it again as long as
        // this path is missing.
        script.directives = Directives::default();
        script
            .directives
            .rerun_for(&script.dir.join("rerun-after-failure"));
    }
    script.directives.print();
    built
}

impl Script<'_> {
    fn run(&mut self, folder: String) -> Result<Built> {
        let mode = self.mode()?;
        let outcome = if mode == Mode::Compile {
            self.compile()?
        } else {
            self.without_toolkit(mode)?
        };
        self.declare_source(&outcome.source, folder)?;
        self.declare_inputs(&outcome)?;
        self.declare_cfgs(&outcome.plan, mode)?;
        Ok(Built {
            bundle: (mode == Mode::Compile).then(|| self.dir.join("bundle")),
            archs: outcome.plan.archs.iter().map(ToString::to_string).collect(),
        })
    }

    fn mode(&self) -> Result<Mode> {
        let Session {
            env,
            config,
            features,
            ..
        } = &self.session;
        if env.switch("CUKILN_SKIP")? || env.var("DOCS_RS").is_some() {
            return Ok(Mode::Skip);
        }
        Ok(if config.is_switched_off(features) {
            Mode::Off
        } else {
            Mode::Compile
        })
    }

    fn compile(&mut self) -> Result<Outcome> {
        let session = &self.session;
        let mut product = session.produce(&self.dir, Prebuilts::MayServe)?;
        if session.env.switch("CUKILN_UPDATE_INTERFACE")? {
            session.write_interface(&product)?;
        } else {
            session.check_interface(&mut product)?;
        }
        let bundle = self.dir.join("bundle");
        product.bundle.write(&bundle, Folder::Ours, session.jobs)?;
        let linked = link::declare(
            session,
            &product,
            &bundle,
            &self.dir.join("link"),
            &mut self.directives,
        )?;
        product.watch.files.extend(linked);
        let artifacts = &product.bundle.manifest.artifacts;
        let source = codegen::generate(
            &session.identity,
            &product.plan,
            &product.bundle.interfaces,
            Some(artifacts),
        );
        Ok(Outcome {
            plan: product.plan,
            roots: product.roots,
            watch: product.watch,
            source,
        })
    }

    /// It touches neither the toolkit nor the cache.
    fn without_toolkit(&self, mode: Mode) -> Result<Outcome> {
        let session = &self.session;
        let mut roots = session.roots()?;
        let mut plan = Plan::new(
            &session.config,
            &session.facts(None, |_| archs::default())?,
            &mut roots,
        )?;
        if mode == Mode::Skip {
            session.note("CUKILN_SKIP or DOCS_RS is set: no kernel is compiled, and loading one will be refused");
        } else {
            plan.archs.clear();
        }
        let path = session.interface_path();
        let file = InterfaceFile::read(&path)?.unwrap_or_default();
        if let Some(module) = plan
            .modules
            .iter()
            .find(|module| file.get(&module.name).is_none())
        {
            session.note(&format!(
                "`{}` is missing or lacks module `{}`, which so has no typed kernels: with a toolkit, {UPDATE_HELP}",
                path.display(),
                module.name
            ));
        }
        let interfaces: Vec<_> = plan
            .modules
            .iter()
            .map(|module| file.get(&module.name).cloned().unwrap_or_default())
            .collect();
        let _ = std::fs::remove_dir_all(self.dir.join("bundle"));
        let source = codegen::generate(
            &session.identity,
            &plan,
            &interfaces,
            (mode == Mode::Off).then_some(&[]),
        );
        Ok(Outcome {
            watch: session.watch(&plan, &roots, []),
            plan,
            roots,
            source,
        })
    }

    /// Writes the generated Rust. `include_kernels!` finds it through variables, so that it can say
    /// what is missing.
    fn declare_source(&mut self, source: &str, folder: String) -> Result<()> {
        let path = self.dir.join("kernels.rs");
        update(&path, source.as_bytes())?;
        let mut sets = lock(&SETS);
        self.directives.add(
            "rustc-env",
            format!("__CUKILN_SET_{folder}={}", path.display()),
        )?;
        if sets.is_empty() {
            self.directives.add(
                "rustc-env",
                format!("__CUKILN_FIRST_SET={}", path.display()),
            )?;
        }
        sets.push(folder);
        Ok(())
    }

    fn declare_inputs(
        &mut self,
        Outcome {
            plan, roots, watch, ..
        }: &Outcome,
    ) -> Result<()> {
        let mut folders = plan.folders.iter().map(|name| roots.path(name));
        if let Some(folder) = folders
            .find(|folder| !folder.starts_with(&self.out_dir) && Disk.holds_build_output(folder))
        {
            self.session.note(&format!(
                "Cargo can't watch `{}` for new sources, because it holds the build's output: put the sources in a folder of their own",
                folder.display()
            ));
        }
        for name in self.session.env.inputs() {
            self.directives.add("rerun-if-env-changed", name)?;
        }
        watch::declare(
            watch,
            &self.session.project,
            &self.dir.join("watch"),
            &self.out_dir,
            &mut self.directives,
        );
        Ok(())
    }

    fn declare_cfgs(&mut self, plan: &Plan, mode: Mode) -> Result<()> {
        let of_modules = plan.modules.iter().map(|module| &module.archs);
        let entry_archs = of_modules
            .chain(plan.libraries.iter().map(|library| &library.archs))
            .flat_map(|archs| &archs.list);
        let with_values: [(_, BTreeSet<String>); 3] = [
            (
                "cukiln_module",
                plan.modules
                    .iter()
                    .map(|module| module.name.clone())
                    .collect(),
            ),
            (
                "cukiln_library",
                plan.libraries
                    .iter()
                    .map(|library| library.name.clone())
                    .collect(),
            ),
            (
                "cukiln_arch",
                entry_archs
                    .filter(|_| mode != Mode::Skip)
                    .map(ToString::to_string)
                    .collect(),
            ),
        ];
        for (name, values) in with_values {
            self.directives
                .add("rustc-check-cfg", format!("cfg({name}, values(any()))"))?;
            for value in values {
                self.directives
                    .add("rustc-cfg", format!("{name}=\"{value}\""))?;
            }
        }
        const SKIPPED: &str = "cukiln_skipped";
        for name in plan.known_cfgs.iter().map(String::as_str).chain([SKIPPED]) {
            self.directives
                .add("rustc-check-cfg", format!("cfg({name})"))?;
        }
        for name in plan
            .cfgs
            .iter()
            .map(String::as_str)
            .chain((mode == Mode::Skip).then_some(SKIPPED))
        {
            self.directives.add("rustc-cfg", name)?;
        }
        Ok(())
    }
}
