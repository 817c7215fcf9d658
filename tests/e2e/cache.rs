//! The cache's own upkeep, and reproducible output.

use crate::{ONE_MODULE, kernel, simple, with_library};
use cukiln_tests::{Project, tree};
use std::fs;

fn size(project: &Project) -> usize {
    tree(&project.cache).values().map(Vec::len).sum()
}

#[test]
fn damage_of_any_kind_is_noticed_once_and_rebuilt() {
    let project = with_library();
    project.build().ok();
    let good = tree(&project.dir.join("out"));
    type Damage = fn(&mut Vec<u8>, &[u8]);
    let damages: [Damage; 4] = [
        |bytes, _| bytes.truncate(bytes.len() / 2),
        |bytes, _| bytes.clear(),
        |bytes, _| bytes[0] ^= 1,
        |bytes, other| *bytes = other.into(),
    ];
    for damage in damages {
        let entries: Vec<_> = tree(&project.cache).into_iter().collect();
        for (index, (path, bytes)) in entries
            .iter()
            .enumerate()
            .filter(|(_, (_, bytes))| !bytes.is_empty())
        {
            let mut bytes = bytes.clone();
            damage(&mut bytes, &entries[(index + 1) % entries.len()].1);
            fs::write(project.cache.join(path), bytes).unwrap();
        }
        fs::remove_dir_all(project.dir.join("out")).unwrap();
        let ran = project.build().ok();
        assert_eq!((ran.times("damaged"), ran.compiles()), (1, (2, 2)));
        assert!(tree(&project.dir.join("out")) == good);
        assert_eq!(project.build().ok().children(), 0);
    }
}

#[test]
fn losing_any_one_entry_is_harmless() {
    let project = simple();
    project.edit("kernels.toml", "'sm_80'", "'sm_80', 'compute_80'");
    project.build().ok();
    let good = tree(&project.dir.join("out"));
    for path in tree(&project.cache).into_keys() {
        let _ = fs::remove_file(project.cache.join(path));
        project.build().ok();
        assert!(tree(&project.dir.join("out")) == good);
    }
}

#[test]
fn bundles_are_identical_across_folders_toolkit_paths_and_cache_states() {
    let anonymous = "#include <cassert>\n#include <cuda_fp8.h>\nnamespace { __global__ void k(int* p) { assert(p); } }\nstatic int once = (k<<<1, 1>>>(0), 1);\n";
    let config = ONE_MODULE.replace("'sm_80'", "'sm_80', 'compute_80'")
        + "fatbin = true\n"
        + crate::LIBRARY
        + "[[library]]\nname = 'fixed'\nkind = 'static'\nrdc = true\nsources = ['host/*.cu']\n";
    let project = Project::new(&[
        ("kernels.toml", &config),
        ("cuda/a.cu", anonymous),
        ("host/l.cu", anonymous),
        ("host/m.cu", anonymous),
    ]);
    project.build().ok();
    let (first, mut other) = (tree(&project.dir.join("out")), project.copy_to("é other"));
    other.cache = project.beside("other cache");
    other
        .build()
        .env("NVCC", project.toolkit_copy("other toolkit", &[]))
        .ok();
    let second = tree(&other.dir.join("out"));
    assert_eq!(
        first
            .keys()
            .filter(|path| first.get(*path) != second.get(*path))
            .collect::<Vec<_>>(),
        [""; 0].map(std::path::Path::new)
    );
    assert_eq!(project.cukiln("build --out warm").ok().children(), 0);
    assert!(tree(&project.dir.join("warm")) == first);
}

#[test]
fn many_defines_give_the_same_keys_in_every_process() {
    let project = simple();
    let mut defines: Vec<_> = (0..40).map(|n| format!("D{n} = {n}")).collect();
    for round in 0..10 {
        fastrand::Rng::with_seed(round).shuffle(&mut defines);
        project.write(
            "kernels.toml",
            format!("defines = {{ {} }}\n{ONE_MODULE}", defines.join(", ")),
        );
        assert_eq!(
            project
                .cukiln(&format!("build --out out{round}"))
                .ok()
                .children()
                == 0,
            round > 0
        );
        assert!(tree(&project.dir.join(format!("out{round}"))) == tree(&project.dir.join("out0")));
    }
}

#[test]
fn it_stays_under_its_limit_and_drops_the_least_recently_used() {
    let project = simple();
    let build = |value: &str| {
        project.write("cuda/a.cu", kernel(value));
        project.build()
    };
    for value in ["1", "2", "3", "1"] {
        build(value).ok();
    }
    let limit = size(&project) + 2000;
    build("4").env("CUKILN_CACHE_SIZE", limit.to_string()).ok();
    assert!(size(&project) <= limit);
    assert_eq!(
        project.cukiln("cache stats --json").ok().json()["bytes"],
        size(&project)
    );
    assert_eq!(build("1").ok().children(), 0);
    assert!(build("2").ok().children() > 0);
    project
        .build()
        .env("CUKILN_CACHE_SIZE", "lots")
        .fails(&["CUKILN_CACHE_SIZE", "10GiB"]);
}

#[test]
fn gc_and_clear_work_during_a_build_and_delete_only_entries() {
    let project = with_library();
    let foreign = [
        "notes.txt",
        "v1.0.0/notes.txt",
        "v1.0.0/ab/photo.ckn",
        "src/ab/cd",
    ];
    foreign
        .iter()
        .for_each(|path| project.write(project.cache.join(path), "mine"));
    let cli = cukiln_tests::cli().display();
    project
        .build()
        .env("CUKILN_CACHE_SIZE", "50KiB")
        .when("ptxas", &format!("'{cli}' cache clear && '{cli}' cache gc"))
        .ok();
    assert!(size(&project) <= 50 << 10);
    assert_eq!(project.call("out", "host", "value"), 1);
    project.cukiln("cache clear").ok();
    assert_eq!(tree(&project.cache).len(), foreign.len());
    assert!(
        foreign
            .iter()
            .all(|path| project.read(project.cache.join(path)) == b"mine")
    );
}

#[test]
fn a_cache_that_cannot_be_written_costs_one_note() {
    let project = simple();
    let denied = |errno| {
        project
            .build()
            .env("SPY_DENY", &project.cache)
            .env("SPY_ERRNO", errno)
    };
    let (read_only, full) = ("30", "28");
    let homeless = project.build().envs(&[
        ("CUKILN_CACHE_DIR", ""),
        ("HOME", ""),
        ("XDG_CACHE_HOME", ""),
    ]);
    for run in [denied(read_only), denied(full), homeless] {
        let ran = run.ok();
        assert_eq!(
            (
                ran.times("note:"),
                ran.times("CUKILN_CACHE_DIR"),
                ran.compiles()
            ),
            (1, 1, (1, 1)),
            "{}",
            ran.output
        );
    }
    project.build().ok();
    let warm = denied(read_only).ok();
    assert_eq!((warm.children(), warm.times("note:")), (0, 0));
}
