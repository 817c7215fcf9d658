//! Choosing the image for a device and a driver.

use crate::{Arch, Capability, CudaVersion, Reason, Refusal, Stamp, text::list};

/// A device and its driver, real or described.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// The device's compute capability.
    pub capability: Capability,
    /// The newest CUDA version that the driver supports. With `None`, any image is new enough.
    pub driver: Option<CudaVersion>,
}

impl Machine {
    /// Describes a machine.
    pub fn new(capability: Capability, driver: Option<CudaVersion>) -> Self {
        Self { capability, driver }
    }
}

/// The index of the best of `images`, each an architecture and the oldest driver that accepts it: the most specific
/// cubin, else the most specific PTX.
pub fn select(
    module: &str,
    images: &[(Arch, CudaVersion)],
    machine: Machine,
) -> Result<usize, Refusal> {
    let suitable = || {
        images
            .iter()
            .enumerate()
            .filter(|(_, (arch, _))| arch.runs_on(machine.capability))
    };
    let accepted =
        suitable().filter(|(_, (_, needs))| machine.driver.is_none_or(|driver| *needs <= driver));
    if let Some((index, _)) = accepted.max_by_key(|(_, (arch, _))| arch.fit()) {
        return Ok(index);
    }
    let native = Arch::from(machine.capability);
    if let (Some((_, &(arch, needs))), Some(driver)) =
        (suitable().min_by_key(|(_, image)| image.1), machine.driver)
    {
        let (kind, rebuild) = match arch.is_ptx() {
            true if needs.major == driver.major => (
                "PTX",
                format!("add a cubin with \"{native}\" in `archs`, or "),
            ),
            true => ("PTX", String::new()),
            false => ("cubin", String::new()),
        };
        let toolkit = if arch.is_ptx() {
            format!("{driver} or older")
        } else {
            format!("{}.x", driver.major)
        };
        let found = format!("{arch} {kind}, which needs a driver for CUDA {needs} or newer");
        return Err(Refusal::new(
            Reason::Driver,
            module,
            found,
            format!("an image that a CUDA {driver} driver accepts"),
        )
        .with_help(format!(
            "update the NVIDIA driver, or {rebuild}rebuild with a CUDA toolkit {toolkit}"
        )));
    }
    let found = format!("built for {}", list(images.iter().map(|(arch, _)| arch)));
    Err(Refusal::new(
        Reason::Arch,
        module,
        found,
        format!("an image for compute capability {}", machine.capability),
    )
    .with_help(format!(
        "add \"{native}\" to `archs` in kernels.toml, or to CUKILN_ARCHS, and rebuild"
    )))
}

/// The build of a library that suits a machine.
#[derive(Clone, Copy, Debug)]
pub struct Chosen {
    /// Its place among the builds.
    pub index: usize,
    /// The code that will run, if the library has any for a GPU.
    pub arch: Option<Arch>,
}

/// As [`select`], among the `builds` of one library.
pub fn select_library(
    library: &str,
    builds: &[&Stamp],
    machine: Machine,
) -> Result<Chosen, Refusal> {
    let (mut owners, mut images) = (Vec::new(), Vec::new());
    for (index, build) in builds.iter().enumerate() {
        let Some(code) = &build.device_code else {
            return Ok(Chosen { index, arch: None });
        };
        images.extend(code.images());
        owners.resize(images.len(), index);
    }
    let best = select(library, &images, machine)?;
    Ok(Chosen {
        index: owners[best],
        arch: Some(images[best].0),
    })
}
