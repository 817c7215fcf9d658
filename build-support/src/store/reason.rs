//! What S3 says when it refuses a request.

use std::fmt;

/// It is empty for other servers.
pub(super) struct Reason {
    code: Option<String>,
    message: Option<String>,
    region: Option<String>,
}

impl Reason {
    pub fn of(headers: &str, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        // Other elements are left alone, since they repeat the request's key and token.
        let element = |name: &str| {
            let (_, rest) = body.split_once(&format!("<{name}>"))?;
            Some(rest.split('<').next()?.chars().take(200).collect())
        };
        let header = headers.lines().find_map(|line| {
            let (name, value) = line.split_once(':')?;
            name.eq_ignore_ascii_case("x-amz-bucket-region")
                .then(|| value.trim().into())
        });
        Self {
            code: element("Code"),
            message: element("Message"),
            region: element("Region").or(header),
        }
    }

    /// Whether it may only mean that an entry is not there.
    pub fn may_be_a_miss(&self) -> bool {
        matches!(
            self.code.as_deref(),
            None | Some("NoSuchKey" | "AccessDenied" | "BlobNotFound")
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for words in self.code.iter().chain(&self.message) {
            write!(f, ": {}", words.trim_end_matches('.'))?;
        }
        match &self.region {
            Some(region) => write!(f, "; the bucket needs AWS_REGION={region}"),
            None => Ok(()),
        }
    }
}
