//! Decides the architectures.

use crate::config::Typed;
use crate::nvcc::{Toolchain, gpus};
use crate::{Error, Result, config::env::Env};
use cukiln_stamp::{Arch, Capability, text::list};

/// A cubin for all of Ampere and Ada, and PTX for everything later.
const DEFAULT: &str = "sm_80 compute_80";

/// Architectures, sorted and each once, with where each was asked for.
pub(super) fn parse(typed: &[Typed]) -> Result<Vec<(Arch, &str)>> {
    let mut archs = Vec::new();
    for item in typed {
        let parsed = Arch::parse_list(&item.text)
            .map_err(|why| Error::config(&item.place, why, "correct it, or remove it"))?;
        if parsed.is_empty() {
            return Err(Error::config(
                &item.place,
                "no architecture is named",
                "write one like sm_80",
            ));
        }
        archs.extend(parsed.into_iter().map(|arch| (arch, item.place.as_str())));
    }
    archs.sort();
    archs.dedup_by_key(|(arch, _)| *arch);
    Ok(archs)
}

pub(super) fn check_supported(archs: &[(Arch, &str)], toolchain: &Toolchain) -> Result<()> {
    let supported = toolchain.capabilities();
    match archs
        .iter()
        .find(|(arch, _)| !supported.is_empty() && !supported.contains(&arch.capability()))
    {
        None => Ok(()),
        Some((arch, place)) => Err(Error::config(
            place,
            format!("nvcc {} cannot compile for {arch}", toolchain.release()),
            format!(
                "it supports {}; choose from those, or use another toolkit",
                list(supported.into_iter().map(Arch::from))
            ),
        )),
    }
}

/// The top-level archs that the user asked for, if any.
pub(crate) fn requested(configured: &[Typed], env: &Env) -> Vec<Typed> {
    let variables = ["CUKILN_ARCHS", "CUDA_COMPUTE_CAP"]
        .map(|name| Some(vec![Typed::new(env.var(name)?, name)]));
    let mut archs = variables
        .into_iter()
        .flatten()
        .next()
        .unwrap_or_else(|| configured.into());
    if matches!(&archs[..], [only] if only.text.trim().eq_ignore_ascii_case("native")) {
        archs.clear();
    }
    archs
}

/// The archs for a set that names none: this machine's GPUs, else a default. A note says which.
pub(crate) fn automatic(
    toolchain: Option<&Toolchain>,
    native: bool,
    env: &Env,
) -> (Vec<Typed>, Option<String>) {
    let supported = toolchain.map(Toolchain::capabilities).unwrap_or_default();
    // A GPU newer than the toolkit gets the newest PTX there is.
    let arch = |gpu: Capability| match supported.last() {
        Some(&newest) if newest < gpu => Arch::from(newest).to_ptx(),
        _ => Arch::from(gpu),
    };
    let found: Vec<_> = if native {
        gpus::capabilities(env)
    } else {
        Vec::new()
    };
    if found.is_empty() {
        let note = format!(
            "no archs are set and no GPU was found, so building for {}; set `archs` or CUKILN_ARCHS",
            DEFAULT.replace(' ', " and ")
        );
        return (vec![Typed::new(DEFAULT, "the default archs")], Some(note));
    }
    (
        found
            .into_iter()
            .map(|gpu| Typed::new(arch(gpu).to_string(), "this machine's GPUs"))
            .collect(),
        None,
    )
}
