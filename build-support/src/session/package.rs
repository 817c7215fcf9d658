//! The part of `cargo cukiln package` that needs the set's configuration.
//!
//! The command does it for a kernels.toml. For sets that build.rs configures, it runs Cargo and leaves a
//! [`Handover`], which the build script answers.

use super::prebuilt::PlanFor;
use super::{Prebuilts, Product, Session};
use crate::base::publish::update;
use crate::bundle::Folder;
use crate::bundle::covering::Fit;
use crate::bundle::prebuilt::{LINK_DIR, Prebuilt};
use crate::config::variables;
use crate::plan::only;
use crate::store::{Cache, Fields};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{bundles_below, children, read_limited};
use cukiln_stamp::manifest::MAX_ARTIFACT_SIZE;
use cukiln_stamp::text::list;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The variable that names a handover's folder.
pub(crate) const VARIABLE: &str = "CUKILN_PACKAGE";
const REQUEST: &str = "request";
const ANSWER: &str = "answer";

/// A folder with what the command wants of one package's build script, and a folder for each set's answer.
pub(crate) struct Handover {
    pub dir: PathBuf,
    pub only_checks: bool,
}

/// What became of one set.
pub(crate) struct Answer {
    /// Its bundle, unless it was only checked.
    pub staged: PathBuf,
    /// The crate's folder of prebuilt bundles.
    pub shipped: PathBuf,
    /// What is out of date.
    pub faults: Vec<String>,
}

fn read_fields(path: &Path) -> Option<Fields> {
    Fields::decode(&read_limited(path, 16 << 20).ok()?)
}

impl Handover {
    pub fn ask(&self, package: &Path) -> Result<()> {
        let request = Fields::default()
            .with("package", package.display())
            .with("check", self.only_checks);
        update(&self.dir.join(REQUEST), &request.encode())
    }

    /// The handover for the session's package, if there is one.
    pub fn find(session: &Session<'_>) -> Option<Self> {
        // A published crate is not being packaged, and must not be rebuilt because the variable changes.
        if session.is_published() {
            return None;
        }
        let dir = PathBuf::from(session.env.var(VARIABLE)?);
        let request = read_fields(&dir.join(REQUEST))?;
        let real = |path: &Path| path.canonicalize().ok();
        (real(request.get("package")?.as_ref()) == real(session.package_dir())).then(|| Self {
            only_checks: request.get("check") == Some("true"),
            dir,
        })
    }

    /// Answers for one set. It returns what was built for that, if anything.
    pub fn answer(&self, session: &mut Session<'_>) -> Result<Option<Product>> {
        if session.selection()?.is_some() {
            let cause = "it would make a partial build, which can't be packaged";
            return Err(Error::config(only::VARIABLE, cause, "unset it"));
        }
        if !session.config.package_archs.is_empty() {
            session.config.settings.archs = session.config.package_archs.clone();
            // This one usually names the machine's own GPU, for all crates.
            session.env.replace("CUDA_COMPUTE_CAP", "");
        }
        let dir = self.dir.join(format!("set-{}", session.identity.name));
        let (product, faults) = match self.only_checks {
            true => {
                let faults = session.shipping_faults(&self.dir)?;
                // Cargo goes on to check the crate, whose typed API must come from somewhere.
                let needs_kernels = !session.interface_path().exists();
                let product =
                    needs_kernels.then(|| session.produce(&self.dir, Prebuilts::MayServe));
                (product.transpose()?, faults)
            }
            false => (
                Some(session.stage(&dir.join("bundle"), &self.dir)?),
                Vec::new(),
            ),
        };
        let answer = Fields::default()
            .with("shipped", session.shipped().display())
            .with_all("fault", faults);
        update(&dir.join(ANSWER), &answer.encode())?;
        Ok(product)
    }

    pub fn answers(&self) -> Vec<Answer> {
        let answer = |dir: PathBuf| {
            let fields = read_fields(&dir.join(ANSWER))?;
            Some(Answer {
                staged: dir.join("bundle"),
                shipped: fields.get("shipped")?.into(),
                faults: fields.all("fault").map(String::from).collect(),
            })
        };
        children(&self.dir).into_iter().filter_map(answer).collect()
    }
}

impl Session<'_> {
    /// Builds the bundle into the new folder `dir`, with the toolkit's static libraries that it needs.
    fn stage(&self, dir: &Path, work: &Path) -> Result<Product> {
        let mut product = self.produce(work, Prebuilts::Ignored)?;
        self.check_interface(&mut product)?;
        product.bundle.write(dir, Folder::Ours, self.jobs)?;
        self.note_limits(&product)?;
        for library in product
            .plan
            .libraries
            .iter()
            .filter(|library| !library.shared)
        {
            let dependencies = product.finder(&self.platform).dependencies(library)?;
            let of_toolkit = dependencies
                .into_iter()
                .filter(|dependency| dependency.is_static && dependency.in_toolkit);
            for file in of_toolkit.filter_map(|dependency| dependency.file) {
                let bytes =
                    read_limited(&file, MAX_ARTIFACT_SIZE).map_err(Error::io("read", &file))?;
                update(
                    &dir.join(LINK_DIR)
                        .join(file.file_name().unwrap_or_default()),
                    &bytes,
                )?;
            }
        }
        Ok(product)
    }

    /// Says which builds a packaged bundle won't serve.
    fn note_limits(&self, product: &Product) -> Result<()> {
        if self.env.switch("CUKILN_FAST")? {
            self.note("CUKILN_FAST is set, so this bundle has unoptimised device code, and can't stand in for a build");
        }
        let entries = self
            .config
            .entries
            .iter()
            .filter(|entry| entry.own.is_enabled(&self.features));
        let tables = entries
            .flat_map(|entry| &entry.when)
            .filter(|table| table.is_enabled(&self.features));
        let features: BTreeSet<_> = tables
            .flat_map(|table| &table.features)
            .map(|feature| &feature.text)
            .collect();
        if !features.is_empty() {
            self.note(&format!("`when` tables change what is built, so this bundle may serve only builds that have the features {}", list(features)));
        }
        let modules = product.plan.modules.iter().map(|module| &*module.options);
        let mut options = modules.chain(
            product
                .plan
                .libraries
                .iter()
                .map(|library| &library.link_options),
        );
        if options.any(|options| {
            crate::bundle::frozen::variables(options)
                .iter()
                .next()
                .is_some()
        }) {
            self.note("variables such as CXXFLAGS or CPATH went into this bundle, so it serves only builds that have the same values");
        }
        for variable in self
            .headers
            .iter()
            .map(|pin| pin.variable())
            .filter(|name| self.env.var(name).is_some())
        {
            self.note(&format!("{variable} is set, and this bundle will stand for the pinned headers: make sure that the folder holds those"));
        }
        Ok(())
    }

    /// What is out of date among the crate's bundles and its interface file. It compiles only if there is no bundle to
    /// compare the interface file with.
    fn shipping_faults(&mut self, work: &Path) -> Result<Vec<String>> {
        let shipped = self.shipped();
        let ships_bundles =
            !bundles_below(&shipped).is_empty() || cukiln_stamp::files::is_bundle(&shipped);
        let mut outcomes = Vec::new();
        if ships_bundles {
            match Prebuilt::find(&shipped, &self.identity) {
                Ok(dirs) => outcomes.extend(dirs.into_iter().map(|dir| self.check_bundle(dir))),
                Err(missing) => outcomes.push(Err(missing)),
            }
        } else if self.interface_path().exists() {
            let mut product = self.produce(work, Prebuilts::Ignored)?;
            outcomes.push(self.check_interface(&mut product));
        } else {
            let cause = format!(
                "there is no bundle in `{}`, and no interface file",
                shipped.display()
            );
            outcomes.push(Err(Error::new(
                ErrorKind::Prebuilt,
                cause,
                "run `cargo cukiln package` or `cargo cukiln interface`",
            )));
        }
        let faults: BTreeSet<_> = outcomes
            .into_iter()
            .filter_map(Result::err)
            .map(|fault| fault.to_string())
            .collect();
        Ok(faults.into_iter().collect())
    }

    fn check_bundle(&mut self, dir: PathBuf) -> Result<()> {
        let prebuilt = Prebuilt::open(dir, &self.identity)?;
        // Each is compared with a build for its own host.
        if let Some(target) = prebuilt.manifest.host_target() {
            self.platform.target = target.into();
        }
        let cache = Cache::new(variables::cache()?, &|_| ());
        let plan = self
            .matched(&prebuilt, PlanFor::WantedArchs, Fit::Same, &cache)?
            .plan;
        prebuilt.check_own_files()?;
        self.reconcile_interface(&plan, &prebuilt.manifest, &mut prebuilt.apis(&plan)?)
    }
}
