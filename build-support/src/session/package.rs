//! The part of `cargo cukiln package` that needs the set's configuration.
//!
//! The command does it for a kernels.toml. For sets that build.rs configures, it runs Cargo and leaves a
//! [`Handover`], which the build script answers.

use super::{Findings, Prebuilts, Product, Session};
use crate::base::publish::update;
use crate::bundle::Folder;
use crate::bundle::prebuilt::LINK_DIR;
use crate::plan::only;
use crate::store::Fields;
use crate::{Error, Result};
use cukiln_stamp::files::{children, read_limited};
use cukiln_stamp::manifest::MAX_ARTIFACT_SIZE;
use cukiln_stamp::text::list;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The variable that names a handover's folder.
pub(crate) const VARIABLE: &str = "CUKILN_PACKAGE";
const REQUEST: &str = "request";
const VARIABLES: &str = "variables";
const ANSWER: &str = "answer";

/// A folder with what the command wants of one package's build script, and a folder for each set's answer.
pub(crate) struct Handover {
    pub dir: PathBuf,
    pub question: Question,
}

/// What the command wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Bundles,
    Check,
    /// The variables that Cargo passes on from dependencies.
    Variables,
}

/// What became of one set.
pub(crate) struct Answer {
    /// Its bundle, unless it was only checked.
    pub staged: PathBuf,
    /// The crate's folder of prebuilt bundles.
    pub shipped: PathBuf,
    /// What its check found.
    pub findings: Findings,
}

fn read_fields(path: &Path) -> Option<Fields> {
    Fields::decode(&read_limited(path, 16 << 20).ok()?)
}

impl Handover {
    /// Where the command puts a copy of the files that Cargo would publish.
    pub fn packed(&self) -> PathBuf {
        self.dir.join("packed")
    }

    pub fn ask(&self, package: &Path) -> Result<()> {
        let request = Fields::default()
            .with("package", package.display())
            .with("question", format!("{:?}", self.question));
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
        let questions = [Question::Bundles, Question::Check, Question::Variables];
        let question = questions
            .into_iter()
            .find(|known| request.get("question") == Some(&format!("{known:?}")))?;
        let real = |path: &Path| path.canonicalize().ok();
        (real(request.get("package")?.as_ref()) == real(session.package_dir()))
            .then_some(Self { question, dir })
    }

    /// Answers for one set. It returns what was built for that, if anything.
    pub fn answer(&self, session: &mut Session<'_>) -> Result<Option<Product>> {
        if self.question == Question::Variables {
            let mut variables = Fields::default();
            for (name, value) in
                std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DEP_"))
            {
                variables.add(name.to_string_lossy(), value.display());
            }
            update(&self.dir.join(VARIABLES), &variables.encode())?;
            // Failing spares Cargo the rest of its work.
            return Err(Error::cancelled());
        }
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
        let (product, findings) = match self.question == Question::Check {
            true => {
                let packed = Some(self.packed()).filter(|dir| dir.is_dir());
                let findings = session.try_shipping(packed.as_deref(), &self.dir)?;
                // Cargo goes on to check the crate, whose typed API must come from somewhere.
                let needs_kernels = !session.interface_path().exists();
                let product =
                    needs_kernels.then(|| session.produce(&self.dir, Prebuilts::MayServe));
                (product.transpose()?, findings)
            }
            false => (
                Some(session.stage(&dir.join("bundle"), &self.dir)?),
                Findings::default(),
            ),
        };
        let answer = Fields::default()
            .with("shipped", session.shipped().display())
            .with_all("fault", findings.faults)
            .with_all("untried", findings.untried)
            .with("downloads", findings.has_downloads);
        update(&dir.join(ANSWER), &answer.encode())?;
        Ok(product)
    }

    pub fn variables(&self) -> Option<Fields> {
        read_fields(&self.dir.join(VARIABLES))
    }

    pub fn answers(&self) -> Vec<Answer> {
        let answer = |dir: PathBuf| {
            let fields = read_fields(&dir.join(ANSWER))?;
            Some(Answer {
                staged: dir.join("bundle"),
                shipped: fields.get("shipped")?.into(),
                findings: Findings {
                    faults: fields.all("fault").map(String::from).collect(),
                    untried: fields.all("untried").map(String::from).collect(),
                    has_downloads: fields.get("downloads") == Some("true"),
                },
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
}
