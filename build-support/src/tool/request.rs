//! The builds that commands ask for, without Cargo.

use crate::bundle::Folder;
use crate::config::{Config, Features, Profile, Spanned, env};
use crate::exec::Event;
use crate::exec::report::explain::Report;
use crate::inputs::diagnostics::from_starting_dir;
use crate::session::{Prebuilts, Product, Session};
use crate::{Error, Result};
use cukiln_stamp::manifest::Manifest;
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
    /// Whether `package` asks the build script for the sets, even if there is a configuration file.
    pub through_cargo: bool,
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

/// A compiler's `messages` about the set with this `config` file, with paths that open from the working directory.
pub fn from_here(messages: &str, config: &Path) -> String {
    from_starting_dir(messages, config.parent().unwrap_or(config))
}

impl<'a> Request<'a> {
    pub(super) fn session(&self) -> Result<Session<'a>> {
        let mut session =
            Session::new(Some(&self.config), &Config::default(), None, self.on_event)?;
        session.features = self.features.clone();
        session.note_unknown_features();
        if let Features::Only(named) = &self.features {
            let own: Vec<_> = named
                .iter()
                .filter(|name| !name.contains('/'))
                .map(|name| Spanned::new(name, "--features"))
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
        session.profile = Profile::parse(&Spanned::new(&self.profile, "--profile"))?;
        session.opt_level = (session.profile == Profile::Release).then(|| "3".into());
        self.add_variables_of_dependencies(&mut session)?;
        Ok(session)
    }

    /// Builds the bundle into `out`.
    pub fn build(&self, out: &Path) -> Result<Summary> {
        let out = std::path::absolute(out).map_err(Error::io("open", out))?;
        let product = write(&self.session()?, &out)?;
        Ok(Summary::new(out, product))
    }

    /// Writes `compile_commands.json`, and returns its path.
    pub fn compile_commands(&self) -> Result<PathBuf> {
        let mut session = self.session()?;
        session.every_entry = true;
        session.compile_commands(&std::env::temp_dir())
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

fn write(session: &Session<'_>, out: &Path) -> Result<Product> {
    let existed = out.exists();
    fs::create_dir_all(out).map_err(Error::io("create", out))?;
    let build = || {
        let mut product = session.produce(out, Prebuilts::MayServe)?;
        if let Some(selection) = session.selection()? {
            selection.check_matched(&product.offered)?;
        }
        session.check_interface(&mut product)?;
        product.bundle.write(out, Folder::Users, session.jobs)?;
        Ok::<_, Error>(product)
    };
    // Downloads come here if the cache can't be written, and must not be deployed with the bundle.
    let downloads = out.join(crate::fetch::FOLDER);
    let had_downloads = downloads.exists();
    let built = build();
    if !had_downloads {
        let _ = fs::remove_dir_all(downloads);
    }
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
