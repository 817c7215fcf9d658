//! The signed URLs of a team cache's entries in an S3 bucket.

use super::team::S3Settings;
use crate::base::http::Method;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use std::time::Duration;

/// A URL is used at once. The rest is for a clock that is behind.
const LIFETIME: Duration = Duration::from_secs(900);

pub(super) struct Signer {
    bucket: Bucket,
    /// What the entries' names start with.
    prefix: String,
    credentials: Option<Credentials>,
}

impl Signer {
    /// `place` is what follows `s3://`.
    pub fn new(place: &str, settings: &S3Settings) -> Result<Self, String> {
        let S3Settings {
            keys,
            has_profile: _,
            session_token,
            region,
            endpoint,
        } = settings;
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_plain = |text: &str| {
            !text.is_empty()
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        if !is_plain(name) || !is_plain(region) {
            return Err(
                "write CUKILN_REMOTE as s3://bucket/prefix, and AWS_REGION like us-east-1".into(),
            );
        }
        // Amazon's certificate doesn't cover a host name with the dots of a bucket's in it.
        let style = if endpoint.is_some() || name.contains('.') {
            UrlStyle::Path
        } else {
            UrlStyle::VirtualHost
        };
        let endpoint = endpoint
            .clone()
            .unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let wrong = "AWS_ENDPOINT_URL must start with https:// or http://";
        let url = format!("{}/", endpoint.trim_end_matches('/'))
            .parse()
            .map_err(|_| wrong)?;
        let credentials = |(id, secret): (String, String)| match session_token {
            Some(token) => Credentials::new_with_token(id, secret, token),
            None => Credentials::new(id, secret),
        };
        Ok(Self {
            bucket: Bucket::new(url, style, name.to_owned(), region.clone()).map_err(|_| wrong)?,
            prefix: prefix
                .split('/')
                .filter(|part| !part.is_empty())
                .map(|part| format!("{part}/"))
                .collect(),
            credentials: keys.clone().map(credentials),
        })
    }

    pub fn url(&self, name: &str, request: Method<'_>) -> String {
        let (object, credentials) = (format!("{}{name}", self.prefix), self.credentials.as_ref());
        match request {
            Method::Get => self.bucket.get_object(credentials, &object).sign(LIFETIME),
            Method::Head => self.bucket.head_object(credentials, &object).sign(LIFETIME),
            Method::Put(_) => self.bucket.put_object(credentials, &object).sign(LIFETIME),
        }
        .into()
    }
}
