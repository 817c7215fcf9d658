//! What has been released stays readable.

use cukiln::{Bundle, CACHE_VERSION, Capability, Machine};
use cukiln_tests::{Project, checkout};

#[test]
fn a_built_bundle_has_the_layout_of_the_cache_version() {
    let project = Project::from_dir(&checkout().join("tests/fixtures/format"));
    project.build().ok();
    let layout = xtask::format_sample(&project.dir.join("out"), CACHE_VERSION).unwrap();
    assert!(
        layout == include_str!("../fixtures/format-pin.txt"),
        "the format has changed and the cache version hasn't: run `cargo xtask bump-cache-version minor`. It is now:\n{layout}"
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
