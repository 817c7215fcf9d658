//! Cargo's own settings, such as those for the network. It doesn't tell them to a build script, so we look where Cargo does.

use super::env::{parse_switch, setting};
use super::variables;
use crate::Result;
use crate::base::http::Network;
use cukiln_stamp::files::read_text_limited;
use cukiln_stamp::text::parse_toml;
use std::path::{Path, PathBuf};
use std::time::Duration;
use toml::de::DeValue;

/// Why nothing may be downloaded, if that is so.
pub(crate) fn why_offline() -> Result<Option<String>> {
    if variables::switch("CUKILN_DOWNLOAD")? == Some(false) {
        return Ok(Some("CUKILN_DOWNLOAD is off".into()));
    }
    let cargo = CargoProcess::of_this_build();
    let is_flag = |word: &&String| ["--offline", "--frozen"].contains(&word.as_str());
    if let Some(flag) = cargo.arguments.iter().find(is_flag) {
        return Ok(Some(format!("Cargo is offline ({flag})")));
    }
    let Some(Setting { value, place, .. }) = cargo.setting("net", "offline") else {
        return Ok(None);
    };
    let is_offline = parse_switch(&place, Some(value))?;
    Ok(is_offline.then(|| format!("Cargo is offline ({place})")))
}

/// Cargo's settings for HTTP, with its defaults. A value that can't be read is Cargo's to report.
pub(crate) fn network() -> Network {
    let cargo = CargoProcess::of_this_build();
    let text = |table, key| Some(cargo.setting(table, key)?.value);
    let number = |table, key| text(table, key)?.trim().parse::<u32>().ok();
    let path = |key| {
        let Setting { value, base, .. } = cargo.setting("http", key)?;
        (!value.is_empty()).then(|| base.join(value))
    };
    let timeout = number("http", "timeout").or_else(|| setting("HTTP_TIMEOUT")?.parse().ok());
    Network {
        proxy: text("http", "proxy"),
        cainfo: path("cainfo"),
        proxy_cainfo: path("proxy-cainfo").or_else(|| path("cainfo")),
        checks_revocation: text("http", "check-revoke").as_deref() != Some("false"),
        user_agent: text("http", "user-agent"),
        timeout: Duration::from_secs(timeout.unwrap_or(30).into()),
        low_speed: number("http", "low-speed-limit").unwrap_or(10).into(),
        retries: number("net", "retry").unwrap_or(3),
    }
}

/// Whether Cargo keeps its working files apart from the `target` folder.
pub(crate) fn has_build_dir() -> bool {
    CargoProcess::of_this_build()
        .setting("build", "build-dir")
        .is_some()
}

/// The folder that the user started Cargo in, or this command.
pub(crate) fn starting_dir() -> PathBuf {
    CargoProcess::of_this_build().dir
}

/// One value of Cargo's configuration.
struct Setting {
    value: String,
    /// Where it was set, and where a relative path in it starts.
    place: String,
    base: PathBuf,
}

fn value_in(toml: &str, table: &str, key: &str) -> Option<String> {
    let parsed = parse_toml(toml).ok()?;
    match parsed.get(table)?.get_ref().as_table()?.get(key)?.get_ref() {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(number.as_str().into()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        _ => None,
    }
}

fn setting_in(file: &Path, table: &str, key: &str) -> Option<Setting> {
    Some(Setting {
        value: value_in(&read_text_limited(file, 1 << 20).ok()?, table, key)?,
        place: format!("`{}`", file.display()),
        base: file.ancestors().nth(2)?.into(),
    })
}

struct CargoProcess {
    /// Its own, without those of a program that it runs.
    arguments: Vec<String>,
    dir: PathBuf,
}

impl CargoProcess {
    /// For a command, it is what Cargo would be here.
    fn of_this_build() -> Self {
        Self::of_this_script().unwrap_or_else(|| Self {
            arguments: Vec::new(),
            dir: std::env::current_dir().unwrap_or_default(),
        })
    }

    /// From `--config`, else from the variable, else from the nearest file.
    fn setting(&self, table: &str, key: &str) -> Option<Setting> {
        let here = |value, place: &str| Setting {
            value,
            place: place.into(),
            base: self.dir.clone(),
        };
        let mut given = self
            .arguments
            .windows(2)
            .rev()
            .filter_map(|pair| match &*pair[0] {
                "--config" => Some(&*pair[1]),
                _ => pair[1].strip_prefix("--config="),
            });
        let from_arguments = given.find_map(|argument| match value_in(argument, table, key) {
            Some(value) => Some(here(value, "--config")),
            None => setting_in(&self.dir.join(argument), table, key),
        });
        let variable = format!("CARGO_{table}_{key}")
            .to_uppercase()
            .replace('-', "_");
        let home = setting("CARGO_HOME").map(PathBuf::from);
        let home = home.or(std::env::home_dir().map(|home| home.join(".cargo")));
        let folders = self
            .dir
            .ancestors()
            .map(|dir| dir.join(".cargo"))
            .chain(home);
        let mut files =
            folders.flat_map(|dir| ["config", "config.toml"].map(|name| dir.join(name)));
        from_arguments
            .or_else(|| Some(here(std::env::var(&variable).ok()?, &variable)))
            .or_else(|| files.find_map(|file| setting_in(&file, table, key)))
    }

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
