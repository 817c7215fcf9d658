//! Which GPU each source is compiled for.

use crate::source::matches_name;
use crate::{Error, Result, variable};
use std::{fmt, process::Command};

/// A compute capability as one number, such as 90, with an optional `a` or `f`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GpuArch {
    /// The number.
    pub base: usize,
    /// `a` for code that runs on this capability alone, or `f` for its family.
    pub suffix: Option<String>,
}

impl GpuArch {
    /// Without a suffix.
    pub fn new(base: usize) -> Self {
        Self { base, suffix: None }
    }

    /// With this suffix.
    pub fn with_suffix(base: usize, suffix: &str) -> Self {
        Self {
            base,
            suffix: Some(suffix.into()),
        }
    }

    /// With `a` from 90 to 120, and with `f` above.
    pub fn auto_suffix(base: usize) -> Self {
        match base {
            ..90 => Self::new(base),
            90..=120 => Self::with_suffix(base, "a"),
            _ => Self::with_suffix(base, "f"),
        }
    }

    /// Reads `86`, `sm_90a` or `9`. Without a suffix it gets that of [`auto_suffix`](Self::auto_suffix).
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let spelling = lower.strip_prefix("sm_").unwrap_or(&lower);
        let digits = spelling.strip_suffix(['a', 'f']).unwrap_or(spelling);
        let wrong = |_| {
            Error::ComputeCapDetectionFailed(format!(
                "`{}` is not a compute capability: write one like 86 or 90a",
                text.escape_debug()
            ))
        };
        let number: usize = digits.parse().map_err(wrong)?;
        let base = if number < 20 { 10 * number } else { number };
        Ok(match &spelling[digits.len()..] {
            "" => Self::auto_suffix(base),
            suffix => Self::with_suffix(base, suffix),
        })
    }

    /// Such as `sm_90a`.
    pub fn to_nvcc_arch(&self) -> String {
        format!("sm_{self}")
    }

    /// nvcc's argument for a cubin of this arch.
    pub fn to_gencode_arg(&self) -> String {
        format!("-gencode=arch=compute_{self},code=sm_{self}")
    }

    /// The number.
    pub fn base(&self) -> usize {
        self.base
    }
}

impl fmt::Display for GpuArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.base,
            self.suffix.as_deref().unwrap_or_default()
        )
    }
}

impl From<usize> for GpuArch {
    fn from(base: usize) -> Self {
        Self::auto_suffix(base)
    }
}

/// A default arch, and others for files whose names match.
#[derive(Debug, Clone, Default)]
pub struct ComputeCapability {
    default: Option<GpuArch>,
    /// Each pattern once. If several match a file, the last counts.
    overrides: Vec<(String, GpuArch)>,
}

impl ComputeCapability {
    /// With nothing set, the arch is [detected](detect_compute_cap).
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the default, with its automatic suffix.
    pub fn with_default(self, cap: usize) -> Self {
        Self {
            default: Some(cap.into()),
            ..self
        }
    }

    /// Sets the default, unless `arch` can't be read.
    pub fn with_default_arch(self, arch: &str) -> Self {
        Self {
            default: GpuArch::parse(arch).ok().or(self.default),
            ..self
        }
    }

    /// Sets the arch of the files whose names match `pattern`, with its automatic suffix.
    pub fn with_override(self, pattern: &str, cap: usize) -> Self {
        self.overriding(pattern, cap.into())
    }

    /// Sets the arch of the files whose names match `pattern`, unless `arch` can't be read.
    pub fn with_override_arch(self, pattern: &str, arch: &str) -> Self {
        match GpuArch::parse(arch) {
            Ok(arch) => self.overriding(pattern, arch),
            Err(_) => self,
        }
    }

    fn overriding(mut self, pattern: &str, arch: GpuArch) -> Self {
        self.overrides.retain(|(earlier, _)| earlier != pattern);
        self.overrides.push((pattern.into(), arch));
        self
    }

    pub(crate) fn override_for(&self, filename: &str) -> Option<GpuArch> {
        self.overrides
            .iter()
            .rfind(|(pattern, _)| matches_name(pattern, filename))
            .map(|(_, arch)| arch.clone())
    }

    /// The arch of the file with this name.
    pub fn get_for_file(&self, filename: &str) -> Result<GpuArch> {
        self.override_for(filename)
            .map_or_else(|| self.get_default(), Ok)
    }

    /// The arch of all other files.
    pub fn get_default(&self) -> Result<GpuArch> {
        self.default.clone().map_or_else(detect_compute_cap, Ok)
    }

    /// The default, or the whole list in `CUDA_COMPUTE_CAP` if the default is its lowest. Scripts pass on what they detected.
    pub(crate) fn all_defaults(&self) -> Result<Vec<GpuArch>> {
        let default = self.get_default()?;
        Ok(match listed().unwrap_or_default() {
            all if all.len() > 1 && all[0].base == default.base => all,
            _ => vec![default],
        })
    }

    /// Whether any file has an arch of its own.
    pub fn has_overrides(&self) -> bool {
        !self.overrides.is_empty()
    }
}

/// The archs in `CUDA_COMPUTE_CAP`, the lowest first.
fn listed() -> Result<Vec<GpuArch>> {
    let text = variable("CUDA_COMPUTE_CAP").unwrap_or_default();
    let words = text
        .split([',', ';', ' '])
        .filter(|word| !word.trim().is_empty());
    let mut archs: Vec<_> = words.map(GpuArch::parse).collect::<Result<_>>()?;
    archs.sort_by_key(|arch| arch.base);
    Ok(archs)
}

/// The arch in `CUDA_COMPUTE_CAP`, or else that of this machine's first GPU. Of a list it is the lowest, since scripts choose
/// their features by it.
pub fn detect_compute_cap() -> Result<GpuArch> {
    if let Some(lowest) = listed()?.into_iter().next() {
        return Ok(lowest);
    }
    let unknown =
        "no GPU was found: set CUDA_COMPUTE_CAP to the one to build for, as in CUDA_COMPUTE_CAP=86";
    let found = from_nvidia_smi().or_else(cukiln_build::stand_in::first_gpu);
    found
        .map(GpuArch::auto_suffix)
        .ok_or_else(|| Error::ComputeCapDetectionFailed(unknown.into()))
}

fn from_nvidia_smi() -> Option<usize> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=compute_cap", "--format=csv"])
        .output()
        .ok()?;
    // A heading, and then a line such as `8.6` for each GPU.
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .nth(1)?
        .trim()
        .replace('.', "")
        .parse()
        .ok()
}

/// Such as `sm_90a` for 90.
pub fn get_gpu_arch_string(compute_cap: usize) -> String {
    GpuArch::auto_suffix(compute_cap).to_nvcc_arch()
}
