//! Whether the network may be used. Cargo doesn't tell a build script that it is offline, so we look where Cargo does.

use super::env::{parse_switch, setting};
use super::variables;
use crate::Result;
use cukiln_stamp::files::read_text_limited;
use cukiln_stamp::text::parse_toml;
use std::path::{Path, PathBuf};

/// Why nothing may be downloaded, if that is so.
pub(crate) fn why_offline() -> Result<Option<String>> {
    if variables::switch("CUKILN_DOWNLOAD")? == Some(false) {
        return Ok(Some("CUKILN_DOWNLOAD is off".into()));
    }
    let cargo = CargoProcess::of_this_script();
    let is_flag = |word: &&String| {
        ["--offline", "--frozen", "net.offline=true"]
            .contains(&word.trim_start_matches("--config="))
    };
    if let Some(flag) = cargo
        .iter()
        .flat_map(|cargo| &cargo.arguments)
        .find(is_flag)
    {
        return Ok(Some(format!("Cargo is offline ({flag})")));
    }
    if let Some(value) = setting("CARGO_NET_OFFLINE") {
        let is_offline = parse_switch("CARGO_NET_OFFLINE", Some(value))?;
        return Ok(is_offline.then(|| "Cargo is offline (CARGO_NET_OFFLINE)".into()));
    }
    let start = cargo.map_or_else(
        || std::env::current_dir().unwrap_or_default(),
        |cargo| cargo.dir,
    );
    let home = setting("CARGO_HOME")
        .map(PathBuf::from)
        .or(std::env::home_dir().map(|home| home.join(".cargo")));
    let folders = start.ancestors().map(|dir| dir.join(".cargo")).chain(home);
    let mut files = folders.flat_map(|dir| ["config", "config.toml"].map(|name| dir.join(name)));
    let nearest = files.find_map(|file| Some((offline_key(&file)?, file)));
    Ok(nearest
        .filter(|(is_offline, _)| *is_offline)
        .map(|(_, file)| format!("Cargo is offline (`{}`)", file.display())))
}

/// `net.offline` in one of Cargo's configuration files.
fn offline_key(file: &Path) -> Option<bool> {
    let text = read_text_limited(file, 1 << 20).ok()?;
    let table = parse_toml(&text).ok()?;
    table
        .get("net")?
        .get_ref()
        .as_table()?
        .get("offline")?
        .get_ref()
        .as_bool()
}

struct CargoProcess {
    /// Its own, without those of a program that it runs.
    arguments: Vec<String>,
    dir: PathBuf,
}

impl CargoProcess {
    #[cfg(target_os = "linux")]
    fn of_this_script() -> Option<Self> {
        setting("OUT_DIR")?;
        let parent = PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
        let line = std::fs::read(parent.join("cmdline")).ok()?;
        let line = String::from_utf8_lossy(&line);
        let arguments = line
            .split('\0')
            .take_while(|word| *word != "--")
            .map(String::from)
            .collect();
        Some(Self {
            arguments,
            dir: parent.join("cwd").read_link().ok()?,
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn of_this_script() -> Option<Self> {
        None
    }
}
