//! `CUKILN_DEBUG`, which turns on information for a profiler or a debugger without an edit.

use super::Settings;
use super::env::Env;
use crate::{Error, Result};

const VARIABLE: &str = "CUKILN_DEBUG";

/// The settings that the variable lays over all others in `package`. Of several items for it, the last counts.
pub(crate) fn settings(env: &Env, package: &str) -> Result<Settings> {
    let plain = |name: &str| name.trim().replace('_', "-").to_lowercase();
    let mut settings = Settings::default();
    let value = env.var(VARIABLE).unwrap_or_default();
    for item in value
        .split([',', ';'])
        .filter(|item| !item.trim().is_empty())
    {
        let (named, level) = item.rsplit_once(':').unwrap_or((package, item));
        let (lineinfo, debug) = match plain(level).as_str() {
            "lineinfo" => (true, false),
            "full" => (false, true),
            "none" => (false, false),
            other => {
                let help =
                    "write `lineinfo`, `full` or `none`, with `PACKAGE:` before it for one package";
                return Err(Error::config(
                    VARIABLE,
                    format!("unknown level `{other}`"),
                    help,
                ));
            }
        };
        if plain(named) == plain(package) {
            (settings.lineinfo, settings.debug) = (Some(lineinfo), Some(debug));
        }
    }
    Ok(settings)
}
