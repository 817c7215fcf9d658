//! cukiln's own variables that say how to build, and never change what is built.

use super::env::{parse_switch, setting, user_dir};
use crate::base::process::{PASSWORD_VARIABLE, TOKEN_VARIABLE};
use crate::base::words;
use crate::store::team::{Login, S3Settings};
use crate::store::{Settings, TeamSettings};
use crate::{Error, Result};
use std::path::Path;
use std::time::Duration;

const DEFAULT_CACHE_SIZE: u64 = 10 << 30;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);

/// The user's cache. A relative `CUKILN_CACHE_DIR` starts at the working directory.
pub(crate) fn cache() -> Result<Settings> {
    let chosen = setting("CUKILN_CACHE_DIR").and_then(|dir| std::path::absolute(dir).ok());
    Ok(Settings {
        dir: chosen.or_else(|| user_dir("XDG_CACHE_HOME", ".cache")),
        limit: size("CUKILN_CACHE_SIZE")?.unwrap_or(DEFAULT_CACHE_SIZE),
    })
}

/// The team's cache if one is named, or what is wrong with its variables.
pub(crate) fn team_cache() -> Option<Result<TeamSettings, String>> {
    setting("CUKILN_REMOTE").map(|url| team_settings(url.trim()))
}

fn team_settings(url: &str) -> Result<TeamSettings, String> {
    let patience = match setting("CUKILN_REMOTE_TIMEOUT") {
        Some(text) => {
            parse_seconds(&text).ok_or("CUKILN_REMOTE_TIMEOUT must be a number of seconds")?
        }
        None => DEFAULT_PATIENCE,
    };
    let writable = parse_switch("", setting("CUKILN_REMOTE_WRITE"))
        .map_err(|_| "CUKILN_REMOTE_WRITE must be 1 or 0")?;
    let (url, in_url) = without_credentials(url);
    // Cargo stores the value of each variable that a script declares, so these are never inputs.
    let secret = |name| setting(name).map(|value| value.trim().to_owned());
    let in_variables = secret("CUKILN_REMOTE_USER").map(|user| Login::Basic {
        user,
        password: setting(PASSWORD_VARIABLE).unwrap_or_default(),
    });
    let login = if url.starts_with("s3://") {
        Login::S3(S3Settings {
            keys: secret("AWS_ACCESS_KEY_ID").zip(secret("AWS_SECRET_ACCESS_KEY")),
            has_profile: secret("AWS_PROFILE").is_some(),
            session_token: secret("AWS_SESSION_TOKEN"),
            region: secret("AWS_REGION")
                .or(secret("AWS_DEFAULT_REGION"))
                .unwrap_or("us-east-1".into()),
            endpoint: secret("AWS_ENDPOINT_URL_S3").or(secret("AWS_ENDPOINT_URL")),
        })
    } else {
        in_url
            .or(in_variables)
            .or(secret(TOKEN_VARIABLE).map(Login::Token))
            .unwrap_or(Login::None)
    };
    Ok(TeamSettings {
        url,
        login,
        writable,
        patience,
        network: super::cargo::network(),
    })
}

/// An HTTP URL without any `user:password@`, and those.
pub(crate) fn without_credentials(url: &str) -> (String, Option<Login>) {
    let parts = url
        .split_once("://")
        .filter(|(scheme, _)| *scheme != "file");
    // A password may hold `/` or `@` as people type it, so the last `@` ends it.
    let Some((scheme, (credentials, place))) =
        parts.and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)))
    else {
        return (url.into(), None);
    };
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    if user.contains('/')
        || password
            .split_once('/')
            .is_some_and(|(port, _)| port.parse::<u16>().is_ok())
    {
        return (url.into(), None);
    }
    (
        format!("{scheme}://{place}"),
        Some(Login::InUrl {
            user: user.into(),
            password: password.into(),
        }),
    )
}

/// The program, with its arguments, in the value of `CUKILN_LAUNCHER`.
pub(crate) fn launcher(value: &str) -> Vec<String> {
    if Path::new(value).is_file() {
        vec![value.into()]
    } else {
        words::split(value)
    }
}

/// The switch in the variable `name`, if it is set.
pub(crate) fn switch(name: &str) -> Result<Option<bool>> {
    setting(name)
        .map(|value| parse_switch(name, Some(value)))
        .transpose()
}

/// The size in the variable `name`, if it is set.
pub(crate) fn size(name: &str) -> Result<Option<u64>> {
    let Some(text) = setting(name) else {
        return Ok(None);
    };
    let wrong = || {
        Error::config(
            name,
            format!("`{text}` is not a size"),
            "write one like 10GiB or 500MB",
        )
    };
    parse_size(&text).map(Some).ok_or_else(wrong)
}

/// The number of jobs in the variable `name`, if it is set.
pub(crate) fn count(name: &str) -> Result<Option<usize>> {
    let parse = |text: String| match text.trim().parse() {
        Ok(count @ 1..=4096) => Ok(count),
        _ => Err(Error::config(
            name,
            format!("`{text}` is not a number of jobs"),
            "write one from 1 to 4096",
        )),
    };
    setting(name).map(parse).transpose()
}

fn parse_seconds(text: &str) -> Option<Duration> {
    let seconds: f64 = text.trim().trim_end_matches('s').parse().ok()?;
    (0.0..1e6)
        .contains(&seconds)
        .then(|| Duration::from_secs_f64(seconds))
}

/// Reads a size such as `10GiB`, `500 MB`, `1.5g` or `4096`.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace(['_', ' '], "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, rest) = match unit.split_at_checked(1) {
        Some(("b", _)) | None => ("", unit),
        Some(parts) => parts,
    };
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == prefix)?;
    let base: f64 = match rest {
        "b" => 1000.0,
        "" | "i" | "ib" => 1024.0,
        _ => return None,
    };
    let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * base.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_parse_as_people_type_them() {
        let cases = [
            ("4096", 4096),
            ("10GiB", 10 << 30),
            ("10G", 10 << 30),
            ("500 MB", 500_000_000),
            ("1.5k", 1536),
            ("7B", 7),
        ];
        for (text, size) in cases {
            assert_eq!(parse_size(text), Some(size), "{text}");
        }
        for text in ["", "big", "-1G", "10 GX", "1é"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
