//! The builds that commands ask for, without Cargo.

use crate::base::publish::update;
use crate::bundle::Folder;
use crate::bundle::prebuilt::LINK_DIR;
use crate::config::{Config, Features, Profile, Typed, env};
use crate::exec::Event;
use crate::exec::report::Report;
use crate::session::{Prebuilts, Product, Session};
use crate::{Error, Result};
use cukiln_stamp::files::read_limited;
use cukiln_stamp::manifest::{MAX_ARTIFACT_SIZE, Manifest};
use cukiln_stamp::text::list;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A build that a command asks for.
pub struct Request<'a> {
    /// The configuration file.
    pub config: PathBuf,
    /// How many compilers may run at once. The default is the number of processors.
    pub jobs: Option<usize>,
    /// The Cargo features that count as enabled.
    pub features: Features,
    /// The Rust target to build libraries for. The default is this machine's.
    pub target: Option<String>,
    /// The profile that `when` tables see: `debug` or `release`.
    pub profile: String,
    /// Whether to recompile what the cache served, and compare.
    pub verify: bool,
    /// Shown what happens.
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

/// What a command's build made.
#[derive(Debug)]
pub struct Summary {
    /// The bundle's folder, or the interface file.
    pub path: PathBuf,
    /// The bundle's manifest.
    pub manifest: Manifest,
    /// What happened to each unit. It has none if a prebuilt bundle was used.
    pub report: Report,
}

impl Summary {
    fn new(path: PathBuf, product: Product) -> Self {
        Self {
            path,
            manifest: product.bundle.manifest,
            report: product.report,
        }
    }
}

fn is_target(text: &str) -> bool {
    text.matches('-').count() >= 2
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl<'a> Request<'a> {
    fn session(&self) -> Result<Session<'a>> {
        let mut session =
            Session::new(Some(&self.config), &Config::default(), None, self.on_event)?;
        session.features = self.features.clone();
        session.note_unknown_features();
        if let Features::Only(named) = &self.features {
            let own: Vec<_> = named
                .iter()
                .filter(|name| !name.contains('/'))
                .map(|name| Typed::new(name, "--features"))
                .collect();
            session.check_features(&own)?;
        }
        if let (Features::Only(enabled), Some(package)) = (&mut session.features, &session.package)
        {
            package.add_implied_features(enabled);
        }
        if let Some(target) = self.target.as_ref().filter(|target| !is_target(target)) {
            return Err(Error::config(
                "--target",
                format!("`{target}` is not a Rust target"),
                "write one like aarch64-unknown-linux-gnu",
            ));
        }
        if let Some(target) = self
            .target
            .clone()
            .or(env::setting("TARGET").filter(|target| is_target(target)))
        {
            session.platform.target = target;
        }
        session.jobs = self.jobs.unwrap_or(session.jobs);
        session.verify |= self.verify;
        session.profile = Profile::parse(&Typed::new(&self.profile, "--profile"))?;
        Ok(session)
    }

    /// Builds the bundle into `out`.
    pub fn build(&self, out: &Path) -> Result<Summary> {
        let out = std::path::absolute(out).map_err(Error::io("open", out))?;
        let product = write(&self.session()?, &out, Prebuilts::MayServe)?;
        Ok(Summary::new(out, product))
    }

    /// Builds the bundle into `<name>/<version>` below `out`, or below the crate's folder of
    /// prebuilt bundles. The toolkit's static libraries that it needs go with it.
    pub fn package(&self, out: Option<&Path>) -> Result<Summary> {
        let mut session = self.session()?;
        if !session.config.package_archs.is_empty() {
            session.config.settings.archs = session.config.package_archs.clone();
        }
        let parent = out.map_or_else(|| session.shipped(), PathBuf::from);
        let dir = parent
            .join(&session.identity.name)
            .join(session.identity.version.to_string());
        let dir = std::path::absolute(&dir).map_err(Error::io("open", &dir))?;
        let product = write(&session, &dir, Prebuilts::Ignored)?;
        note_limits(&session, &product)?;
        copy_toolkit_libraries(&session, &product, &dir.join(LINK_DIR))?;
        Ok(Summary::new(dir, product))
    }

    /// Builds the kernels, and writes their interface file. An entry whose `min_arch` is above every
    /// arch is built for that.
    pub fn interface(&self) -> Result<Summary> {
        let mut session = self.session()?;
        session.every_entry = true;
        let product = session.produce(&std::env::temp_dir(), Prebuilts::Ignored)?;
        session.write_interface(&product)?;
        Ok(Summary::new(session.interface_path(), product))
    }
}

fn write(session: &Session<'_>, out: &Path, prebuilts: Prebuilts) -> Result<Product> {
    let existed = out.exists();
    fs::create_dir_all(out).map_err(Error::io("create", out))?;
    let build = || {
        let mut product = session.produce(out, prebuilts)?;
        session.check_interface(&mut product)?;
        product.bundle.write(out, Folder::Users, session.jobs)?;
        Ok::<_, Error>(product)
    };
    let built = build();
    if built.is_err() && !existed {
        let _ = fs::remove_dir(out);
    }
    if built
        .as_ref()
        .is_ok_and(|product| product.bundle.manifest.artifacts.is_empty())
    {
        session.note("the bundle is empty, because every entry is left out by its conditions: check --features, the archs and the toolkit's version");
    }
    built
}

/// Says which builds a packaged bundle won't serve.
fn note_limits(session: &Session<'_>, product: &Product) -> Result<()> {
    if session.env.switch("CUKILN_FAST")? {
        session.note("CUKILN_FAST is set, so this bundle has unoptimised device code, and can't stand in for a build");
    }
    let entries = session
        .config
        .entries
        .iter()
        .filter(|entry| entry.own.is_enabled(&session.features));
    let tables = entries
        .flat_map(|entry| &entry.when)
        .filter(|table| table.is_enabled(&session.features));
    let features: BTreeSet<_> = tables
        .flat_map(|table| &table.features)
        .map(|feature| &feature.text)
        .collect();
    if !features.is_empty() {
        session.note(&format!("`when` tables change what is built, so this bundle may serve only builds that have the features {}", list(features)));
    }
    let modules = product.plan.modules.iter().map(|module| &*module.options);
    let mut options = modules.chain(
        product
            .plan
            .libraries
            .iter()
            .map(|library| &library.link_options),
    );
    if options.any(|options| options.environment_fields().iter().next().is_some()) {
        session.note("variables such as CXXFLAGS or CPATH went into this bundle, so it serves only builds that have the same values");
    }
    Ok(())
}

fn copy_toolkit_libraries(session: &Session<'_>, product: &Product, dir: &Path) -> Result<()> {
    for library in product
        .plan
        .libraries
        .iter()
        .filter(|library| !library.shared)
    {
        let dependencies = product.finder(&session.platform).dependencies(library)?;
        let of_toolkit = dependencies
            .into_iter()
            .filter(|dependency| dependency.is_static && dependency.in_toolkit);
        for file in of_toolkit.filter_map(|dependency| dependency.file) {
            let bytes = read_limited(&file, MAX_ARTIFACT_SIZE).map_err(Error::io("read", &file))?;
            update(&dir.join(file.file_name().unwrap_or_default()), &bytes)?;
        }
    }
    Ok(())
}
