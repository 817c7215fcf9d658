//! Describes toolkits, for `doctor` and `toolchain list`.

use crate::base::process;
use crate::base::scratch::Scratch;
use crate::config::compiler::HostCompiler;
use crate::config::env::Env;
use crate::config::{Config, Platform, variables};
use crate::nvcc::find::{self, FoundNvcc};
use crate::nvcc::{Toolchain, ToolchainRequest};
use crate::store::Cache;
use crate::{Error, Result};
use cukiln_stamp::Capability;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// A toolchain, for people.
#[derive(Clone, Debug)]
pub struct Description {
    /// The path of nvcc.
    pub nvcc: PathBuf,
    /// What led to it.
    pub via: String,
    /// nvcc's version.
    pub release: String,
    /// The host compiler's family and version.
    pub host: String,
    /// The host compiler's path, and who chose it.
    pub host_origin: String,
    /// The toolchain fingerprint.
    pub fingerprint: String,
    /// What it compiles for.
    pub capabilities: Vec<Capability>,
    /// Why it can't compile an empty file, if it can't.
    pub problem: Option<String>,
}

fn describe_one(nvcc: FoundNvcc, env: &Env) -> Result<Description> {
    let cache = Cache::new(variables::cache()?, &|_| ());
    let scratch = Scratch::new([std::env::temp_dir()])?;
    let platform = Platform::native();
    let here = std::env::current_dir().map_err(Error::io("open", Path::new(".")))?;
    let host = HostCompiler::new(&Config::default(), &here, &platform, env)?;
    let toolchain = Toolchain::new(
        ToolchainRequest {
            nvcc: &nvcc,
            host,
            platform: &platform,
            builds_host_code: true,
        },
        env,
        &cache,
        &scratch,
    )?;
    Ok(Description {
        problem: try_empty_file(&toolchain, &scratch.dir("trial")?)?,
        nvcc: nvcc.path,
        via: nvcc.via,
        release: toolchain.abilities().release.clone(),
        host: toolchain.host_version().into(),
        host_origin: toolchain.host_origin(),
        fingerprint: toolchain.fingerprint().to_string(),
        capabilities: toolchain.abilities().capabilities.clone(),
    })
}

/// Why the toolchain can't compile an empty file in `dir`, if it can't.
fn try_empty_file(toolchain: &Toolchain, dir: &Path) -> Result<Option<String>> {
    let nvcc = &toolchain.nvcc.path;
    std::fs::write(dir.join("empty.cu"), "").map_err(Error::io("write to", dir))?;
    let mut command = toolchain.command(nvcc);
    command
        .args(toolchain.nvcc_arguments())
        .args(["-ptx", "empty.cu"])
        .current_dir(dir);
    let trial = process::run(&mut command, dir).map_err(Error::io("run", nvcc))?;
    let output = trial.output();
    Ok((!trial.status.success()).then(|| toolchain.explain_clash(&output, dir).unwrap_or(output)))
}

/// The toolchain that a build would use.
pub fn describe() -> Result<Description> {
    let env = Env::default();
    describe_one(find::nvcc(&env)?, &env)
}

/// Every toolkit that can be found, in order of precedence.
pub fn toolkits() -> Vec<Result<Description>> {
    let env = Env::default();
    let mut seen = HashSet::new();
    let is_new = |found: &Result<FoundNvcc>| {
        found
            .as_ref()
            .map_or(true, |found| seen.insert(found.path.clone()))
    };
    find::all(&env)
        .filter(is_new)
        .map(|found| describe_one(found?, &env))
        .collect()
}

/// This machine's Rust target.
pub fn host_target() -> String {
    crate::config::Platform::native().host
}
