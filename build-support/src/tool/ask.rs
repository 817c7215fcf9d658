//! Runs Cargo, for what only a crate's build script knows.

use super::Request;
use crate::base::process;
use crate::base::scratch::Scratch;
use crate::config::Features;
use crate::session::Session;
use crate::session::package::{self, Handover, Question};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_text_limited;
use std::path::Path;
use std::process::Command;

fn cannot_run(error: std::io::Error) -> Error {
    Error::new(
        ErrorKind::Io,
        format!("cannot run Cargo: {error}"),
        "put it on PATH",
    )
}

impl Request<'_> {
    /// `cargo check` for the package in `package`, whose script will answer `handover`.
    fn cargo_check(&self, handover: &Handover, package: &Path) -> Result<Command> {
        let package = std::path::absolute(package.join(".")).map_err(Error::io("open", package))?;
        handover.ask(&package)?;
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo
            .arg("check")
            .current_dir(&package)
            .env(package::VARIABLE, &handover.dir);
        cargo.args(
            self.target
                .iter()
                .map(|target| format!("--target={target}")),
        );
        cargo.args(self.jobs.map(|jobs| format!("--jobs={jobs}")));
        match &self.features {
            Features::All => cargo.arg("--all-features"),
            Features::Only(names) => {
                let own = names.iter().filter(|name| *name != "default");
                let has_default = names.iter().any(|name| name == "default");
                cargo
                    .args((!has_default).then_some("--no-default-features"))
                    .args(own.map(|name| format!("--features={name}")))
            }
            Features::Cargo => &mut cargo,
        };
        Ok(cargo)
    }

    pub(super) fn ask_build_script(&self, handover: &Handover, package: &Path) -> Result<()> {
        let mut cargo = self.cargo_check(handover, package)?;
        cargo.args((self.profile == "release").then_some("--release"));
        if process::run_visibly(&mut cargo)
            .map_err(cannot_run)?
            .success()
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Compile,
            "`cargo check` failed",
            "fix what it reports",
        ))
    }

    /// Gives `session` the variables of the crate's dependencies, if its configuration names one that is not set. Their
    /// build scripts make those, so they must run.
    pub(super) fn add_variables_of_dependencies(&self, session: &mut Session<'_>) -> Result<()> {
        let text = read_text_limited(&self.config, 4 << 20).unwrap_or_default();
        let mut names = text.split('$').skip(1).filter_map(|rest| {
            rest.trim_start_matches('{')
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        });
        let is_missing =
            names.any(|name| name.starts_with("DEP_") && session.env.var(name).is_none());
        let (true, Some(package)) = (is_missing, &session.package) else {
            return Ok(());
        };
        session.note("asking Cargo for the DEP_* variables, which builds the crate's dependencies");
        let scratch = Scratch::new([std::env::temp_dir()])?;
        let dir = scratch.dir(&crate::base::publish::unique_name())?;
        let handover = Handover {
            dir: dir.to_path_buf(),
            question: Question::Variables,
        };
        let mut cargo = self.cargo_check(&handover, &package.dir)?;
        // Cargo may start a server, such as sccache's, which would keep our folder.
        cargo.envs(process::TEMP_VARIABLES.map(|name| (name, std::env::temp_dir())));
        let finished = process::run(&mut cargo, &dir).map_err(cannot_run)?;
        let Some(variables) = handover.variables() else {
            let cause = format!(
                "Cargo did not run cukiln in the crate's build script:\n{}",
                finished.stderr.trim()
            );
            return Err(Error::new(
                ErrorKind::Config,
                cause,
                "make `cargo check` work, or set the DEP_* variables yourself",
            ));
        };
        for variable in variables.iter() {
            session.env.replace(&variable.label, &variable.value);
        }
        Ok(())
    }
}
