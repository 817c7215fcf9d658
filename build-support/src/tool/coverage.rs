//! Which GPUs and drivers a bundle serves.

use cukiln_stamp::manifest::Manifest;
use cukiln_stamp::{Arch, Capability, CudaVersion, Machine, Target, select};
use std::collections::{BTreeMap, BTreeSet};

/// The capabilities of NVIDIA's GPUs for servers and desktops, since Maxwell. A bundle's own are added to them.
const COMMON: [u32; 13] = [52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121];

/// What a bundle serves.
#[derive(Debug, Default)]
pub struct Coverage {
    /// The GPUs on which every entry has a cubin.
    pub by_cubins: Vec<Capability>,
    /// Those on which every entry runs, but some only through PTX.
    pub by_ptx: Vec<Capability>,
    /// Those on which only some entries run.
    pub partly: Vec<Capability>,
    /// Those on which none does.
    pub left_out: Vec<Capability>,
    /// The oldest driver that loads its cubins, and its PTX.
    pub driver_for_cubins: Option<CudaVersion>,
    /// See `driver_for_cubins`.
    pub driver_for_ptx: Option<CudaVersion>,
}

impl Coverage {
    pub(super) fn of(manifest: &Manifest) -> Self {
        let mut entries = BTreeMap::<_, Vec<(Arch, CudaVersion)>>::new();
        for artifact in &manifest.artifacts {
            let stamp = &artifact.stamp;
            let images: Vec<_> = match stamp.target {
                Target::Gpu(arch) => vec![(arch, stamp.driver)],
                _ => stamp
                    .device_code
                    .iter()
                    .flat_map(|code| code.images())
                    .collect(),
            };
            entries
                .entry((&stamp.name, artifact.is_library()))
                .or_default()
                .extend(images);
        }
        entries.retain(|_, images| !images.is_empty());
        let all = || entries.values().flatten();
        let driver = |is_ptx| {
            all()
                .filter(|(arch, _)| arch.is_ptx() == is_ptx)
                .map(|(_, driver)| *driver)
                .max()
        };
        let mut coverage = Self {
            driver_for_cubins: driver(false),
            driver_for_ptx: driver(true),
            ..Self::default()
        };
        let common = COMMON
            .into_iter()
            .map(|number| Capability::new(number / 10, number % 10));
        let gpus: BTreeSet<_> = common
            .chain(all().map(|(arch, _)| arch.capability()))
            .collect();
        if entries.is_empty() {
            return coverage;
        }
        for gpu in gpus {
            let choose = |images: &Vec<_>| {
                select("", images, Machine::new(gpu, None))
                    .ok()
                    .map(|at| images[at].0)
            };
            let chosen: Vec<Arch> = entries.values().filter_map(choose).collect();
            let list = match chosen.len() {
                0 => &mut coverage.left_out,
                count if count < entries.len() => &mut coverage.partly,
                _ if chosen.iter().any(|arch| arch.is_ptx()) => &mut coverage.by_ptx,
                _ => &mut coverage.by_cubins,
            };
            list.push(gpu);
        }
        coverage
    }
}
