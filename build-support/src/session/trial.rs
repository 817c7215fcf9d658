//! `package --check`: tries what someone without a toolkit would meet, on the crate as Cargo packs it.

use super::Session;
use super::prebuilt::PlanFor;
use crate::bundle::covering::Fit;
use crate::bundle::prebuilt::Prebuilt;
use crate::config::variables;
use crate::fetch::{Fetcher, is_unreachable};
use crate::session::Prebuilts;
use crate::store::Cache;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{bundles_below, is_bundle};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What a trial found.
#[derive(Default)]
pub(crate) struct Findings {
    pub faults: BTreeSet<String>,
    /// What could not be tried.
    pub untried: BTreeSet<String>,
    pub has_downloads: bool,
}

impl Session<'_> {
    /// `packed` is a copy of the files that Cargo would publish. Downloads go to the folder `work`.
    pub(super) fn try_shipping(&mut self, packed: Option<&Path>, work: &Path) -> Result<Findings> {
        let mut findings = Findings::default();
        let (had_bundles, had_interface) = (self.ships_bundles(), self.interface_path().exists());
        // The crate's own folder comes first, so that what is only out of date is not blamed on packing.
        if had_bundles {
            self.try_bundles(work, &mut findings);
        } else if had_interface {
            let mut product = self.produce(work, Prebuilts::Ignored)?;
            findings.faults.extend(
                self.check_interface(&mut product)
                    .err()
                    .map(|error| error.to_string()),
            );
        } else {
            let cause = format!(
                "there is no bundle in `{}`, and no interface file",
                self.shipped().display()
            );
            let help = "run `cargo cukiln package` or `cargo cukiln interface`";
            findings
                .faults
                .insert(Error::new(ErrorKind::Prebuilt, cause, help).to_string());
        }
        let (Some(packed), true) = (packed, findings.faults.is_empty()) else {
            return Ok(findings);
        };
        let package = self.package_dir().canonicalize().unwrap_or_default();
        let inside = self.project.strip_prefix(&package).unwrap_or(Path::new(""));
        let copy = packed.join(inside).components().collect();
        let own = std::mem::replace(&mut self.project, copy);
        let config_file = self.config_file.clone();
        self.config_file = config_file
            .as_ref()
            .and_then(|file| Some(self.project.join(file.file_name()?)));
        let mut in_copy = Findings::default();
        if had_bundles {
            self.try_bundles(work, &mut in_copy);
        }
        let needed = self
            .config_file
            .clone()
            .into_iter()
            .chain(had_interface.then(|| self.interface_path()));
        in_copy.faults.extend(
            needed
                .filter(|file| !file.exists())
                .map(|file| format!("`{}` is missing", file.display())),
        );
        (self.project, self.config_file) = (own, config_file);
        findings.faults.extend(
            in_copy
                .faults
                .iter()
                .map(|fault| blame_packing(fault, packed)),
        );
        Ok(findings)
    }

    fn ships_bundles(&self) -> bool {
        !bundles_below(&self.shipped()).is_empty() || is_bundle(&self.shipped())
    }

    fn try_bundles(&mut self, work: &Path, findings: &mut Findings) {
        let outcomes = match Prebuilt::find(&self.shipped(), &self.identity) {
            Ok(dirs) => Vec::from_iter(
                dirs.into_iter()
                    .map(|dir| self.try_bundle(dir, work, findings)),
            ),
            Err(missing) => vec![Err(missing)],
        };
        for error in outcomes.into_iter().filter_map(Result::err) {
            if is_unreachable(&error) {
                findings.untried.insert(error.cause().into());
            } else {
                findings.faults.insert(error.to_string());
            }
        }
    }

    fn try_bundle(&mut self, dir: PathBuf, work: &Path, findings: &mut Findings) -> Result<()> {
        let prebuilt = Prebuilt::open(dir, &self.identity)?;
        findings.has_downloads |= !prebuilt.downloads.archives.is_empty();
        // Each is compared with a build for its own host.
        if let Some(target) = prebuilt.manifest.host_target() {
            self.platform.target = target.into();
        }
        let cache = Cache::new(variables::cache()?, &|_| ());
        let plan = self
            .matched(&prebuilt, PlanFor::WantedArchs, Fit::Same, &cache)?
            .plan;
        self.reconcile_interface(&plan, &prebuilt.manifest, &mut prebuilt.apis(&plan)?)?;
        // What this machine has downloaded says nothing of what a user will get.
        let fetcher = Fetcher {
            places: vec![work.into()],
            show: &|_| (),
        };
        prebuilt.check_every_file(&fetcher)?;
        prebuilt.take(&plan, &self.platform, &fetcher).map(drop)
    }
}

fn blame_packing(fault: &str, packed: &Path) -> String {
    let cause = fault.split("\n  help:").next().unwrap_or(fault);
    format!(
        "the crate would not work as Cargo packs it: {}\n  help: something is left out. `cargo package --list` shows what is \
         packed: nothing outside the crate's folder, and nothing that .gitignore, `include` or `exclude` rules out",
        cause.replace(&packed.display().to_string(), ".")
    )
}
