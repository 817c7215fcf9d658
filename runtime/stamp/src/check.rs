//! The checks that stand between a file and `dlopen` or the driver, in the order in which they run.

use crate::stamp::Unreadable;
use crate::text::list;
use crate::{CACHE_VERSION, Digest, Origin, Reason, Refusal, Stamp, Target, Version};

/// How closely kernels on disk must match those that the program was built with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// The same code from the same toolchain, byte for byte.
    #[default]
    Exact,
    /// Any build of the same set with the same kernel signatures: the toolchain, the inputs and the code may
    /// differ, so kernels can be swapped without rebuilding the program.
    SameInterface,
}

/// Checks `bytes`, the contents of `file`, against what is expected of it, and returns its stamp.
pub fn check(file: &str, bytes: &[u8], expected: &Stamp, policy: Policy) -> Result<Stamp, Refusal> {
    let found = match expected.target {
        Target::Static(_) if Digest::of(bytes) == expected.checksum => expected.clone(),
        Target::Static(_) => {
            return Err(damaged(file, "its checksum is not the one in the manifest"));
        }
        _ => Stamp::read(bytes).map_err(|why| why.refusal(file, bytes.len()))?,
    };
    check_set(
        file,
        &found.origin,
        &expected.origin.set,
        expected.origin.version,
    )?;
    check_member(file, &found, expected)?;
    check_digest(file, Reason::Interface, found.interface, expected.interface)?;
    if let (Some(found), Some(expected)) = (found.signatures, expected.signatures) {
        check_digest(file, Reason::Interface, found, expected)?;
    }
    if policy == Policy::Exact {
        check_toolchain(file, &found.origin, &expected.origin)?;
        check_digest(file, Reason::Inputs, found.inputs, expected.inputs)?;
        // The result tells of what `inputs` can't list, such as an archive that the linker found.
        // A fatbin's inputs are all that its code comes from, and releases pack it differently.
        if !matches!(found.target, Target::Fatbin(_)) {
            check_digest(file, Reason::Inputs, found.code, expected.code)?;
        }
    }
    Ok(found)
}

impl Unreadable {
    /// The refusal of `file`, which is `length` bytes long.
    pub fn refusal(self, file: &str, length: usize) -> Refusal {
        match self {
            Self::Absent => {
                let found =
                    format!("{length} bytes without a stamp: cut short, or not built by cukiln");
                Refusal::new(
                    Reason::Unstamped,
                    file,
                    found,
                    format!("a stamp of cache version {CACHE_VERSION}"),
                )
            }
            Self::Foreign {
                cache_version,
                toolchain,
            } => foreign(file, cache_version, toolchain),
            Self::Damaged(why) => damaged(file, &why.to_string()),
        }
    }
}

fn damaged(file: &str, found: &str) -> Refusal {
    Refusal::new(Reason::Damaged, file, found, "the bytes that were built").with_help(
        "copy the file again or rebuild with `cargo build`; don't strip or edit it after the build",
    )
}

fn foreign(file: &str, version: Version, toolchain: Option<String>) -> Refusal {
    let found = toolchain.map_or_else(
        || version.to_string(),
        |toolchain| format!("{version} ({toolchain})"),
    );
    Refusal::new(Reason::CacheVersion, file, found, CACHE_VERSION)
}

/// Checks that this release reads `file`, which has this cache version and toolchain summary.
pub(crate) fn check_cache_version(
    file: &str,
    found: Version,
    toolchain: Option<String>,
) -> Result<(), Refusal> {
    if CACHE_VERSION.reads(found) {
        Ok(())
    } else {
        Err(foreign(file, found, toolchain))
    }
}

/// Checks the kernel set's name and version.
pub fn check_set(file: &str, found: &Origin, set: &str, version: Version) -> Result<(), Refusal> {
    if found.set != set {
        return Err(Refusal::new(
            Reason::Name,
            file,
            format!("kernel set `{}`", found.set),
            format!("`{set}`"),
        ));
    }
    if !version.reads(found.version) {
        let found = format!("{set} {} ({})", found.version, found.toolchain_summary());
        return Err(Refusal::new(
            Reason::SetVersion,
            file,
            found,
            format!("{set} {version}"),
        ));
    }
    Ok(())
}

fn check_member(file: &str, found: &Stamp, expected: &Stamp) -> Result<(), Refusal> {
    // Hosts are compared with the running one instead, by `check_host`.
    let both_shared = matches!(
        (&found.target, &expected.target),
        (Target::Shared(_), Target::Shared(_))
    );
    // The builds of a library with `per_arch` differ only in this.
    let archs = |stamp: &Stamp| stamp.device_code.as_ref().map(|code| list(&code.archs));
    let is_other_build = archs(found)
        .zip(archs(expected))
        .is_some_and(|(found, expected)| found != expected);
    if found.name == expected.name
        && (found.target == expected.target || both_shared)
        && !is_other_build
    {
        return Ok(());
    }
    let describe = |stamp: &Stamp| match archs(stamp) {
        Some(archs) => format!("`{}` ({}, for {archs})", stamp.name, stamp.target),
        None => format!("`{}` ({})", stamp.name, stamp.target),
    };
    Err(Refusal::new(
        Reason::Name,
        file,
        describe(found),
        describe(expected),
    ))
}

fn check_toolchain(file: &str, found: &Origin, expected: &Origin) -> Result<(), Refusal> {
    if found.fingerprint == expected.fingerprint {
        return Ok(());
    }
    Err(Refusal::new(
        Reason::Toolchain,
        file,
        found.toolchain_summary(),
        expected.toolchain_summary(),
    ))
}

fn check_digest(
    file: &str,
    reason: Reason,
    found: Digest,
    expected: Digest,
) -> Result<(), Refusal> {
    let differs = match reason {
        Reason::Interface => "other kernels, globals, functions or types",
        _ => "other code, flags or libraries",
    };
    if found == expected {
        return Ok(());
    }
    Err(Refusal::new(
        reason,
        file,
        format!("{} (built with {differs})", found.short()),
        expected.short(),
    ))
}

/// Checks that a library for the Rust target `triple` suits a process on `arch` and `os`, which are named as in
/// [`std::env::consts`].
pub fn check_host(file: &str, triple: &str, arch: &str, os: &str) -> Result<(), Refusal> {
    let mut parts = triple.split('-');
    if parts.next().is_some_and(|built| built.starts_with(arch)) && parts.any(|part| part == os) {
        return Ok(());
    }
    Err(Refusal::new(
        Reason::Host,
        file,
        triple,
        format!("a library for {arch} {os}"),
    )
    .with_help(
        "deploy the bundle that was built for this host, or build one with `cargo build --target`",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CudaVersion, stamp};

    fn library_stamp() -> Stamp {
        Stamp {
            origin: Origin {
                cache_version: CACHE_VERSION,
                set: "set".into(),
                version: Version::new(1, 0, 0),
                toolchain: "nvcc".into(),
                fingerprint: Digest::default(),
            },
            name: "host".into(),
            target: Target::Shared("x86_64-unknown-linux-gnu".into()),
            driver: CudaVersion::new(13, 0),
            switches: String::new(),
            interface: Digest::default(),
            signatures: None,
            device_code: None,
            inputs: Digest::default(),
            code: Digest::default(),
            checksum: Digest::default(),
        }
    }

    #[test]
    fn exact_refuses_any_other_making_and_same_interface_only_another_interface() {
        type Field = fn(&mut Stamp) -> &mut Digest;
        let rows: [(Field, Reason); 4] = [
            (|stamp| &mut stamp.interface, Reason::Interface),
            (|stamp| &mut stamp.origin.fingerprint, Reason::Toolchain),
            (|stamp| &mut stamp.inputs, Reason::Inputs),
            (|stamp| &mut stamp.code, Reason::Inputs),
        ];
        for (field, reason) in rows {
            let mut other = library_stamp();
            *field(&mut other) = Digest::of("other");
            let mut file = stamp::placeholder();
            other.apply(&mut file, 0).unwrap();
            let refused = |policy| {
                let checked = check("libhost.so", &file, &library_stamp(), policy);
                checked.err().map(|refusal| refusal.reason)
            };
            assert_eq!(refused(Policy::Exact), Some(reason));
            assert_eq!(
                refused(Policy::SameInterface).is_some(),
                reason == Reason::Interface
            );
        }
    }
}
