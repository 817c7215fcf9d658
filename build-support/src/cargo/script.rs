//! A build as a build script: what goes to `OUT_DIR`, and what Cargo is told.

use super::built::{Built, Toolkit};
use super::directives::Directives;
use super::terminal::Terminal;
use super::{link, unmatched, watch};
use crate::base::names::identifier;
use crate::base::publish::update;
use crate::base::roots::Roots;
use crate::base::threads::lock;
use crate::bundle::Folder;
use crate::config::env::setting;
use crate::config::{Config, Platform, Profile};
use crate::exec::Event;
use crate::inputs::diagnostics::from_starting_dir;
use crate::inputs::listing::{Disk, Listing};
use crate::interface::Api;
use crate::nvcc::find;
use crate::plan::{Plan, archs};
use crate::session::package::Handover;
use crate::session::{KEPT, Prebuilts, Product, Session, Watch};
use crate::{Error, ErrorKind, Result, codegen};
use cukiln_stamp::manifest::Manifest;
use std::collections::{BTreeSet, HashMap};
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
    /// The same, because the set is optional and there is no toolkit.
    WithoutCuda,
    /// Features turn every entry off, which leaves an empty set.
    Off,
}

/// One set's part of a build script.
pub(super) struct Script<'a> {
    pub session: Session<'a>,
    out_dir: PathBuf,
    /// The set's folder in `OUT_DIR`.
    pub dir: PathBuf,
    pub directives: Directives,
}

struct Outcome {
    plan: Plan,
    roots: Roots,
    watch: Watch,
    /// There is none unless kernels were built.
    manifest: Option<Manifest>,
    /// By the name of each artifact's file.
    files: HashMap<String, codegen::FileFacts>,
    apis: Vec<Api>,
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

/// Does `work` for the set that `file` and `extra` describe, and tells Cargo what that has declared.
pub(super) fn with_script<T>(
    file: Option<&Path>,
    extra: &Config,
    work: impl FnOnce(&mut Script<'_>) -> Result<T>,
) -> Result<T> {
    let out_dir = PathBuf::from(from_cargo("OUT_DIR")?);
    let package = PathBuf::from(from_cargo("CARGO_MANIFEST_DIR")?);
    let terminal = Terminal::open()?;
    let file = file.map(|file| package.join(file));
    let project = file.as_deref().and_then(Path::parent).unwrap_or(&package);
    let locate = |text: &str| from_starting_dir(text, project);
    let show = |event: Event<'_>| match event {
        Event::Warning(text) => terminal.show(Event::Warning(&locate(text))),
        event => terminal.show(event),
    };
    let session = Session::new(file.as_deref(), extra, Some(&package), &show);
    let mut session = session.map_err(|error| error.with_cause(locate))?;
    session.opt_level = setting("OPT_LEVEL");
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
    if setting("PROFILE").is_some_and(|profile| profile != "release") {
        session.profile = Profile::Debug;
    }
    let dir = out_dir
        .join("cukiln")
        .join(identifier(&session.identity.name));
    session.kept_dir = Some(dir.join(KEPT));
    let mut script = Script {
        session,
        out_dir,
        dir,
        directives: Directives::default(),
    };
    let result = work(&mut script).map_err(|error| error.with_cause(locate));
    if result.is_err() {
        unmatched::give_up();
        // A script that calls `try_compile` may survive a failure. Cargo runs it again as long as
        // this path is missing.
        script.directives = Directives::default();
        script
            .directives
            .rerun_for(&script.dir.join("rerun-after-failure"));
    }
    script.directives.print();
    result
}

impl Script<'_> {
    pub fn build(&mut self) -> Result<Built> {
        self.session.note_unknown_features();
        let folder = identifier(&self.session.identity.name);
        if lock(&SETS).contains(&folder) {
            let cause = format!(
                "this build script builds two sets named `{}`",
                self.session.identity.name
            );
            let help = "give the second a `name`, and include it with `cukiln::include_kernels!(that_name)`";
            return Err(Error::new(ErrorKind::Config, cause, help));
        }
        let (mode, outcome) = self.outcome()?;
        self.declare_source(&self.source(&outcome, mode, &folder)?, folder)?;
        self.declare_inputs(&outcome.plan, &outcome.roots, &outcome.watch)?;
        self.declare_cfgs(&outcome.plan, mode)?;
        Ok(Built::new(
            self.dir.join("bundle"),
            outcome.manifest,
            &outcome.plan.archs,
        ))
    }

    /// `None` if there is no toolkit.
    pub fn probe(&mut self) -> Result<Option<Toolkit>> {
        let probed = match self.session.probe(&self.dir) {
            Err(error) if error.kind() == ErrorKind::NoToolkit => None,
            probed => Some(probed?),
        };
        let mut watch = Watch::default();
        match &probed {
            Some(probed) => drop(watch.files.insert(probed.nvcc.clone())),
            None => {
                find::watch_for_toolkit(&self.session.env, &mut watch.missing, &mut watch.folders)
            }
        }
        self.dir = self.out_dir.join("cukiln-probe");
        self.declare_inputs(&Plan::default(), &self.session.roots()?, &watch)?;
        Ok(probed.map(Toolkit::from))
    }

    fn outcome(&mut self) -> Result<(Mode, Outcome)> {
        let Session {
            env,
            config,
            features,
            ..
        } = &self.session;
        let mut mode = Mode::Off;
        if env.switch("CUKILN_SKIP")? || env.var("DOCS_RS").is_some() {
            self.session.note("CUKILN_SKIP or DOCS_RS is set: no kernel is compiled, and loading one will be refused");
            mode = Mode::Skip;
        } else if !config.is_switched_off(features) {
            let product = match Handover::find(&self.session) {
                Some(handover) => handover.answer(&mut self.session),
                None => self
                    .session
                    .produce(&self.dir, Prebuilts::MayServe)
                    .map(Some),
            };
            mode = match product {
                Ok(Some(product)) => return Ok((Mode::Compile, self.install(product)?)),
                // `package --check` only asks, and needs no toolkit.
                Ok(None) => Mode::Skip,
                Err(error) => self.go_on_without_cuda(error)?,
            };
        }
        Ok((mode, self.without_toolkit(mode)?))
    }

    /// Passes `error` on, unless the set is optional and all that is wrong is that there is no toolkit.
    fn go_on_without_cuda(&self, error: Error) -> Result<Mode> {
        let Session { env, config, .. } = &self.session;
        let has_no_toolkit =
            || find::nvcc(env).is_err_and(|error| error.kind() == ErrorKind::NoToolkit);
        let is_about_toolkit = matches!(
            error.kind(),
            ErrorKind::NoToolkit | ErrorKind::Prebuilt | ErrorKind::Fetch
        );
        if config.optional != Some(true) || !is_about_toolkit || !has_no_toolkit() {
            return Err(error);
        }
        self.session.note(&format!(
            "going on without CUDA kernels, because {}",
            error.cause()
        ));
        Ok(Mode::WithoutCuda)
    }

    /// Has `CUKILN_ONLY` checked against the names in `product`, once the script ends.
    pub fn offer_names(&self, product: &Product) -> Result<()> {
        if let Some(selection) = self.session.selection()? {
            unmatched::add(&selection, &product.offered);
        }
        Ok(())
    }

    /// Writes the bundle to `OUT_DIR`, and has its static libraries linked.
    fn install(&mut self, mut product: Product) -> Result<Outcome> {
        self.offer_names(&product)?;
        let session = &self.session;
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
        let Product {
            plan,
            roots,
            watch,
            bundle,
            ..
        } = product;
        let files = bundle
            .manifest
            .artifacts
            .iter()
            .map(|artifact| artifact.file.clone());
        let facts = bundle.contents.iter().map(|bytes| codegen::FileFacts {
            size: bytes.len(),
            has_catcher: crate::exec::archive_has_catcher(bytes),
            aliases: crate::exec::aliases_in_archive(bytes),
        });
        let files = files.zip(facts).collect();
        Ok(Outcome {
            files,
            plan,
            roots,
            watch,
            manifest: Some(bundle.manifest),
            apis: bundle.apis,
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
        let mut watch = session.watch(&plan, &roots, []);
        if mode != Mode::Skip {
            plan.archs.clear();
        }
        if mode == Mode::WithoutCuda {
            find::watch_for_toolkit(&session.env, &mut watch.missing, &mut watch.folders);
        }
        let _ = std::fs::remove_dir_all(self.dir.join("bundle"));
        Ok(Outcome {
            apis: session.committed_apis(&plan)?,
            plan,
            roots,
            watch,
            manifest: None,
            files: HashMap::new(),
        })
    }

    /// The generated Rust, for the set whose folder in `OUT_DIR` is named `folder`.
    fn source(
        &self,
        Outcome {
            plan,
            manifest,
            apis,
            files,
            roots,
            watch,
        }: &Outcome,
        mode: Mode,
        folder: &str,
    ) -> Result<String> {
        let untyped = vec![Api::default(); apis.len()];
        let mapped = codegen::MappedTypes::new(&self.session.config.types, plan.bindings)?;
        let unused = cukiln_stamp::text::list(mapped.unused(apis));
        if mode == Mode::Compile && !plan.partial && !unused.is_empty() {
            self.session.note(&format!(
                "`types` names {unused}, but no generated type is called so"
            ));
        }
        let of_modules = plan.modules.iter().flat_map(|module| &module.sources);
        let members = plan.libraries.iter().flat_map(|library| &library.members);
        let sources = of_modules
            .chain(members.map(|member| &member.source))
            .map(|name| roots.path(name));
        let headers = watch.files.iter().filter(|file| {
            file.starts_with(&roots.project)
                && roots
                    .named()
                    .iter()
                    .all(|root| !file.starts_with(&root.path))
                && file
                    .extension()
                    .is_some_and(|ending| ["h", "hpp", "cuh"].iter().any(|known| ending == *known))
        });
        let commented = sources
            .chain(headers.cloned())
            .filter(|_| plan.bindings.is_some());
        Ok(codegen::generate(&codegen::Set {
            roots,
            comments: &codegen::Comments::read(BTreeSet::from_iter(commented)),
            mapped: &mapped,
            identity: &self.session.identity,
            plan,
            apis: if plan.bindings.is_some() {
                apis
            } else {
                &untyped
            },
            files,
            edition: plan.bindings.unwrap_or_default(),
            artifacts: manifest
                .as_ref()
                .map(|manifest| &manifest.artifacts[..])
                .or((mode == Mode::Off).then_some(&[])),
            flavour: &manifest.as_ref().map(Manifest::flavour).unwrap_or_default(),
            bundle_dir: &format!("cukiln/{folder}/bundle"),
        }))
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

    pub fn declare_inputs(&mut self, plan: &Plan, roots: &Roots, watch: &Watch) -> Result<()> {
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
        let is_skipped = matches!(mode, Mode::Skip | Mode::WithoutCuda);
        let of_modules = plan.modules.iter().map(|module| &module.archs);
        let entry_archs = of_modules
            .chain(plan.libraries.iter().map(|library| &library.archs))
            .flat_map(|archs| &archs.list);
        let modules = plan.modules.iter().map(|module| module.name.clone());
        let libraries = plan.libraries.iter().map(|library| library.name.clone());
        let mut archs = BTreeSet::new();
        if !is_skipped {
            archs.extend(entry_archs.map(ToString::to_string));
        }
        let with_values = [
            ("cukiln_module", modules.collect()),
            ("cukiln_library", libraries.collect()),
            ("cukiln_arch", archs),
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
            .chain(is_skipped.then_some(SKIPPED))
        {
            self.directives.add("rustc-cfg", name)?;
        }
        Ok(())
    }
}
