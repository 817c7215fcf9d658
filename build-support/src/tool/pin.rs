//! A sample of the formats that the cache version stands for. A test compares it with the one that the last bump wrote.

use crate::store::key::Fields;
use cukiln_stamp::{Arch, Capability, CudaVersion, Digest, Origin, Stamp, Target, Version, stamp};

/// The bytes of a stamp, a cache key and a fingerprint, from fixed inputs at cache version `version`.
pub fn format_sample(version: Version) -> String {
    let fields = Fields::default().with("flag", "-O3").with("arch", "sm_80");
    let origin = Origin {
        cache_version: version,
        set: "sample".into(),
        version: Version::new(1, 2, 3),
        toolchain: "nvcc 13.0.88, gcc 12.2.0".into(),
        fingerprint: fields.digest(),
    };
    let [interface, inputs, code] = ["interface", "inputs", "code"].map(Digest::of);
    let (target, driver) = (
        Target::Gpu(Arch::from(Capability::new(8, 0))),
        CudaVersion::new(13, 0),
    );
    let mut stamp = Stamp {
        origin,
        name: "axpy".into(),
        target,
        driver,
        switches: "fast".into(),
        interface,
        inputs,
        code,
        checksum: code,
    };
    let mut file = [&b"before: "[..], &stamp::placeholder(), b":after"].concat();
    let problem = stamp
        .apply(&mut file, 8)
        .err()
        .map(|why| why.to_string())
        .unwrap_or_default();
    format!(
        "{problem}{}\nkey {}\n",
        String::from_utf8_lossy(&file),
        fields.key_at(version, "sample")
    )
}
