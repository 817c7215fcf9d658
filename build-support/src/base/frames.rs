//! The cache's one encoding: a list of byte strings, each after its length.

pub(crate) fn encode<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend_from_slice(&(part.as_ref().len() as u64).to_le_bytes());
        bytes.extend_from_slice(part.as_ref());
    }
    bytes
}

pub(crate) fn decode(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while let Some((length, rest)) = bytes.split_first_chunk() {
        let part;
        (part, bytes) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        parts.push(part);
    }
    bytes.is_empty().then_some(parts)
}

/// Exactly `N` parts.
pub(crate) fn split<const N: usize>(bytes: &[u8]) -> Option<[&[u8]; N]> {
    decode(bytes)?.try_into().ok()
}

/// Parts that are all text.
pub(crate) fn texts(bytes: &[u8]) -> Option<Vec<&str>> {
    decode(bytes)?
        .into_iter()
        .map(|part| str::from_utf8(part).ok())
        .collect()
}
