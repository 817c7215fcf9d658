//! GPU architectures, device capabilities and CUDA versions, and which runs on which.

use crate::ParseError;
use std::{fmt, str::FromStr};

/// A device's compute capability, such as 8.6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Capability {
    /// The 8 of 8.6.
    pub major: u32,
    /// The 6 of 8.6.
    pub minor: u32,
}

impl Capability {
    /// The capability `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Tegra parts stand outside binary compatibility, in both directions.
    fn is_tegra(self) -> bool {
        matches!(
            (self.major, self.minor),
            (3, 2) | (5, 3) | (6, 2) | (7, 2) | (8, 7) | (10, 1) | (11, 0)
        )
    }

    /// CUDA 13.0 renamed 10.1 to 11.0.
    fn renamed(self) -> Self {
        if self == Self::new(10, 1) {
            Self::new(11, 0)
        } else {
            self
        }
    }
}

impl FromStr for Capability {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse::<Arch>().map(Arch::capability)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A CUDA release such as 12.4: a toolkit's, or the newest that a driver supports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct CudaVersion {
    /// The 12 of 12.4.
    pub major: u32,
    /// The 4 of 12.4.
    pub minor: u32,
}

impl CudaVersion {
    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl FromStr for CudaVersion {
    type Err = ParseError;

    /// Reads `12`, `12.4` or `12.4.131`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts: Result<Vec<u32>, _> = text.trim().split('.').map(str::parse).collect();
        match parts.as_deref() {
            Ok(&[major]) if major < 100 => Ok(Self::new(major, 0)),
            Ok(&[major, minor] | &[major, minor, _]) if major < 100 => Ok(Self::new(major, minor)),
            _ => Err(ParseError::new(format!(
                "`{text}` is not a CUDA version: write one like 12.4"
            ))),
        }
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Ordered from the most portable to the most specific.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Suffix {
    None,
    Family,
    Exact,
}

/// What an image is compiled for: `sm_90a` is a cubin, `compute_80` is PTX.
///
/// It parses as people type it: `80`, `8.6`, `sm86`, `SM_90a`, `compute_100f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    ptx: bool,
    capability: Capability,
    suffix: Suffix,
}

impl Arch {
    /// The lowest capability that runs it.
    pub fn capability(self) -> Capability {
        self.capability
    }

    /// Whether this is PTX, which the driver compiles, and not a cubin.
    pub fn is_ptx(self) -> bool {
        self.ptx
    }

    /// Whether a device can run an image built for this architecture.
    pub fn runs_on(self, device: Capability) -> bool {
        let (built, reported, device) = (self.capability.renamed(), device, device.renamed());
        match self.suffix {
            _ if built == device => true,
            Suffix::Exact => false,
            Suffix::None if self.ptx => self.capability <= reported,
            Suffix::None | Suffix::Family => {
                built.major == device.major
                    && built < device
                    && !built.is_tegra()
                    && !device.is_tegra()
            }
        }
    }

    #[doc(hidden)]
    pub fn is_plain(self) -> bool {
        self.suffix == Suffix::None
    }

    #[doc(hidden)]
    pub fn to_ptx(self) -> Self {
        Self { ptx: true, ..self }
    }

    /// This arch with the `a` or `f` of `model`, if it is plain and of the family of `model`, from that up.
    #[doc(hidden)]
    pub fn specialised_like(self, model: Self) -> Self {
        let family = Self {
            suffix: Suffix::Family,
            ..model
        };
        if self.is_plain() && !model.is_plain() && family.runs_on(self.capability) {
            Self {
                suffix: model.suffix,
                ..self
            }
        } else {
            self
        }
    }

    /// The same arch as other toolkits call it, if it was renamed.
    #[doc(hidden)]
    pub fn other_name(self) -> Option<Self> {
        let capability = match (self.capability.major, self.capability.minor) {
            (10, 1) => Capability::new(11, 0),
            (11, 0) => Capability::new(10, 1),
            _ => return None,
        };
        Some(Self { capability, ..self })
    }

    /// The first toolkit that knows its suffix.
    #[doc(hidden)]
    pub fn suffix_since(self) -> CudaVersion {
        match self.suffix {
            Suffix::None => CudaVersion::default(),
            Suffix::Exact => CudaVersion::new(12, 0),
            Suffix::Family => CudaVersion::new(12, 9),
        }
    }

    /// Grows with how closely an image fits a device that runs it.
    pub(crate) fn fit(self) -> impl Ord {
        (!self.ptx, self.capability, self.suffix)
    }

    /// Reads a list such as `80, 90a` or `8.0;9.0+PTX`.
    #[doc(hidden)]
    pub fn parse_list(text: &str) -> Result<Vec<Self>, ParseError> {
        let mut archs = Vec::new();
        let text = text.to_ascii_lowercase().replace(" +ptx", "+ptx");
        for word in text
            .split([',', ';', ' ', '\t', '\r', '\n', '"', '\''])
            .filter(|word| !word.is_empty())
        {
            if let Some(both) = word.strip_suffix("+ptx") {
                let arch: Self = both.parse()?;
                archs.extend([arch, arch.to_ptx()]);
            } else if let Some(ptx) = word.strip_suffix("-virtual") {
                archs.push(ptx.parse::<Self>()?.to_ptx());
            } else {
                archs.push(word.strip_suffix("-real").unwrap_or(word).parse()?);
            }
        }
        Ok(archs)
    }
}

impl From<Capability> for Arch {
    /// The plain cubin architecture of a device.
    fn from(capability: Capability) -> Self {
        Self {
            ptx: false,
            capability,
            suffix: Suffix::None,
        }
    }
}

impl FromStr for Arch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let wrong =
            |why: &str| ParseError::new(format!("`{text}` is not a GPU architecture: {why}"));
        let lower = text.trim().to_ascii_lowercase();
        let (ptx, rest) = match lower.strip_prefix("compute") {
            Some(rest) => (true, rest),
            None => (false, lower.strip_prefix("sm").unwrap_or(&lower)),
        };
        let rest = rest.strip_prefix(['_', '-']).unwrap_or(rest);
        let (digits, suffix) = match (rest.strip_suffix('a'), rest.strip_suffix('f')) {
            (Some(digits), _) => (digits, Suffix::Exact),
            (_, Some(digits)) => (digits, Suffix::Family),
            _ => (rest, Suffix::None),
        };
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => digits.to_owned(),
        };
        let number = digits
            .parse::<u32>()
            .ok()
            .filter(|n| (20..10_000).contains(n) && !digits.starts_with('+'));
        let number =
            number.ok_or_else(|| wrong("write one like sm_80, sm_90a, 8.6 or compute_80"))?;
        match suffix {
            Suffix::Exact if number < 90 => {
                Err(wrong(&format!("`a` starts at sm_90a; use sm_{number}")))
            }
            Suffix::Family if number < 100 => {
                Err(wrong(&format!("`f` starts at sm_100f; use sm_{number}")))
            }
            _ => Ok(Self {
                ptx,
                capability: Capability::new(number / 10, number % 10),
                suffix,
            }),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Family => "f",
            Suffix::Exact => "a",
        };
        let kind = if self.ptx { "compute" } else { "sm" };
        write!(
            f,
            "{kind}_{}{}{suffix}",
            self.capability.major, self.capability.minor
        )
    }
}
