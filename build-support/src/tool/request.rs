//! The builds that commands ask for, without Cargo.

use crate::config::env::{self, Features};
use crate::config::{Config, Typed};
use crate::session::{Event, Product, Session};
use crate::{
    Error, Result, base::scratch::update, bundle::prebuilt::LINK_DIR, exec::report::Report,
    plan::links as link_plan,
};
use cukiln_stamp::text::list;
use std::collections::BTreeSet;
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
    pub manifest: cukiln_stamp::manifest::Manifest,
    /// What happened to each unit. It has none if a prebuilt bundle was used.
    pub report: Report,
}

impl<'a> Request<'a> {
    fn session(&self) -> Result<Session<'a>> {
        let mut session =
            Session::new(Some(&self.config), &Config::default(), None, self.on_event)?;
        session.features = self.features.clone();
        session.note_unknown_features();
        if let Features::Only(named) = &self.features {
            let own = named
                .iter()
                .filter(|name| !name.contains('/'))
                .map(|name| Typed::new(name, "--features"));
            session.check_features(&own.collect::<Vec<_>>())?;
        }
        if let Features::Only(enabled) = &mut session.features {
            crate::config::package::add_implied_features(&session.package, enabled);
        }
        let is_triple = |target: &String| target.matches('-').count() >= 2;
        if let Some(target) = self.target.as_ref().filter(|target| !is_triple(target)) {
            let help = "write one like aarch64-unknown-linux-gnu";
            return Err(Error::config(
                "--target",
                format!("`{target}` is not a Rust target"),
                help,
            ));
        }
        session.jobs = self.jobs.unwrap_or(session.jobs);
        session.verify |= self.verify;
        session.platform.target = self
            .target
            .clone()
            .or_else(|| env::setting("TARGET").filter(is_triple))
            .unwrap_or(session.platform.target);
        Ok(session)
    }

    fn write(session: &Session<'_>, out: &Path, may_reuse: bool) -> Result<(Product, PathBuf)> {
        let out = std::path::absolute(out).map_err(Error::io("open", out))?;
        let existed = out.exists();
        std::fs::create_dir_all(&out).map_err(Error::io("create", &out))?;
        let built = session.produce(&out, may_reuse).and_then(|mut product| {
            session
                .keep_interface(&mut product, false)
                .map(|()| product)
        });
        let product = built.inspect_err(|_| drop((!existed).then(|| std::fs::remove_dir(&out))))?;
        product.bundle.write(&out)?;
        if product.bundle.manifest.artifacts.is_empty() {
            session.note("the bundle is empty, because every entry is left out by its conditions: check --features, the archs and the toolkit's version");
        }
        Ok((product, out))
    }

    /// Builds the bundle into `out`.
    pub fn build(&self, out: &Path) -> Result<Summary> {
        let (product, path) = Self::write(&self.session()?, out, true)?;
        Ok(Summary {
            path,
            manifest: product.bundle.manifest,
            report: product.report,
        })
    }

    /// Builds the bundle into `<name>/<version>` below `out`, or below the crate's folder of prebuilt bundles. The
    /// toolkit's static libraries that it needs go with it.
    pub fn package(&self, out: Option<&Path>) -> Result<Summary> {
        let session = self.session()?;
        let dir = out
            .map_or_else(|| session.shipped(), PathBuf::from)
            .join(&session.identity.name)
            .join(session.identity.version.to_string());
        let (product, path) = Self::write(&session, &dir, false)?;
        if session.env.switch("CUKILN_FAST")? {
            session
                .note("CUKILN_FAST is set, so this bundle has unoptimised device code, and can't stand in for a build");
        }
        let tables = session
            .config
            .entries
            .iter()
            .filter(|entry| entry.own.is_enabled(&session.features))
            .flat_map(|entry| &entry.when);
        let features: BTreeSet<_> = tables
            .filter(|table| table.is_enabled(&session.features))
            .flat_map(|table| &table.features)
            .map(|feature| &feature.text)
            .collect();
        if !features.is_empty() {
            session.note(&format!(
                "`when` tables change what is built, so this bundle may serve only builds that have the features {}",
                list(features)
            ));
        }
        for library in product
            .plan
            .libraries
            .iter()
            .filter(|library| !library.shared)
        {
            let dependencies = link_plan::dependencies(
                library,
                &session.platform,
                &product.roots,
                &product.library_dirs,
            )?;
            for file in dependencies
                .into_iter()
                .filter(|d| d.is_static && d.in_toolkit)
                .filter_map(|d| d.file)
            {
                let bytes = std::fs::read(&file).map_err(Error::io("read", &file))?;
                update(
                    &path
                        .join(LINK_DIR)
                        .join(file.file_name().unwrap_or_default()),
                    &bytes,
                )?;
            }
        }
        Ok(Summary {
            path,
            manifest: product.bundle.manifest,
            report: product.report,
        })
    }

    /// Builds the kernels, and writes their interface file. An entry whose `min_arch` is above every arch is built for that.
    pub fn interface(&self) -> Result<Summary> {
        let mut session = self.session()?;
        session.every_entry = true;
        let mut product = session.produce(&std::env::temp_dir(), false)?;
        session.keep_interface(&mut product, true)?;
        Ok(Summary {
            path: session.interface_path(),
            manifest: product.bundle.manifest,
            report: product.report,
        })
    }
}
