//! What has been released stays readable.

use cukiln::{Bundle, CACHE_VERSION, Capability, Machine};
use cukiln_tests::checkout;

#[test]
fn the_stamp_and_the_keys_are_those_of_the_cache_version() {
    assert_eq!(
        cukiln_build::tool::format_sample(CACHE_VERSION),
        include_str!("../fixtures/format-pin.txt"),
        "the format has changed and the cache version hasn't: run `cargo xtask bump-cache-version`"
    );
}

#[test]
fn the_bundle_of_every_release_opens() {
    let releases: Vec<_> = std::fs::read_dir(checkout().join("tests/fixtures/released"))
        .unwrap()
        .flatten()
        .collect();
    assert!(!releases.is_empty());
    for release in releases {
        let bundle = Bundle::from_dir(release.path()).unwrap();
        assert_eq!(bundle.verify().unwrap(), 4);
        assert_eq!(
            bundle
                .image("k-N=2", Machine::new(Capability::new(8, 6), None))
                .unwrap()
                .file(),
            "k-N=2.sm_80.cubin"
        );
    }
}
