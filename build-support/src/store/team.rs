//! How to reach a team's cache. Nothing here can be printed, because it holds secrets.
#![cfg_attr(not(feature = "s3"), allow(dead_code))]

use crate::base::http::Network;
use std::time::Duration;

pub(crate) struct TeamSettings {
    /// It has no user or password in it.
    pub url: String,
    pub login: Login,
    pub writable: bool,
    /// How long the server may keep a build waiting while next to nothing moves.
    pub patience: Duration,
    pub network: Network,
}

pub(crate) enum Login {
    None,
    Token(String),
    Basic {
        user: String,
        password: String,
    },
    /// As `Basic`, and percent-encoded.
    InUrl {
        user: String,
        password: String,
    },
    S3(S3Settings),
}

pub(crate) struct S3Settings {
    /// The key's id and its secret. Without them, requests are anonymous.
    pub keys: Option<(String, String)>,
    /// Whether `AWS_PROFILE` is set. It is not read.
    pub has_profile: bool,
    pub session_token: Option<String>,
    pub region: String,
    /// A server other than Amazon's.
    pub endpoint: Option<String>,
}
