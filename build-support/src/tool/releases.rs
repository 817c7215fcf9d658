//! The CUDA releases that cukiln is tested with, and which of them suits a machine. Nothing here does I/O.

use cukiln_stamp::{Capability, CudaVersion};
use std::{fmt, str::FromStr};

/// A release that is tested and can be installed.
#[derive(Debug, PartialEq, Eq)]
pub struct Release {
    /// Its first two numbers.
    pub version: CudaVersion,
    /// The third number of the nvcc that is tested.
    pub(super) patch: u32,
    /// The versions of the runtime's and CCCL's wheels, which are numbered apart from nvcc's. `None` for conda-forge.
    pub(super) companions: Option<Companions>,
    /// The newest major versions that its `crt/host_config.h` accepts.
    newest_gcc: u32,
    newest_clang: u32,
    /// The first glibc whose `<math.h>` declares functions in a way that its own headers contradict.
    clashing_glibc: Option<Glibc>,
    oldest_gpu: Capability,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Companions {
    pub runtime: &'static str,
    pub cccl: &'static str,
    /// The version of the `cuda-toolkit` wheel, which names those of the other parts.
    pub toolkit: &'static str,
}

const fn cuda_12(minor: u32, patch: u32, newest_gcc: u32, newest_clang: u32) -> Release {
    Release {
        version: CudaVersion::new(12, minor),
        patch,
        companions: None,
        newest_gcc,
        newest_clang,
        // It added `sinpi` and `cospi`.
        clashing_glibc: Some(Glibc::new(2, 41)),
        oldest_gpu: Capability::new(5, 0),
    }
}

/// Newest first.
const TESTED: [Release; 8] = [
    Release {
        version: CudaVersion::new(13, 5),
        patch: 37,
        companions: Some(Companions {
            runtime: "13.5.76",
            cccl: "13.3.5.0.6",
            toolkit: "13.5.0",
        }),
        newest_gcc: 16,
        newest_clang: 22,
        clashing_glibc: None,
        oldest_gpu: Capability::new(7, 5),
    },
    Release {
        version: CudaVersion::new(13, 2),
        patch: 86,
        companions: Some(Companions {
            runtime: "13.2.86",
            cccl: "13.2.86",
            toolkit: "13.2.2",
        }),
        newest_gcc: 15,
        newest_clang: 21,
        clashing_glibc: None,
        oldest_gpu: Capability::new(7, 5),
    },
    Release {
        version: CudaVersion::new(13, 0),
        patch: 88,
        companions: Some(Companions {
            runtime: "13.0.96",
            cccl: "13.0.85",
            toolkit: "13.0.3",
        }),
        newest_gcc: 15,
        newest_clang: 20,
        // It added `rsqrt`.
        clashing_glibc: Some(Glibc::new(2, 42)),
        oldest_gpu: Capability::new(7, 5),
    },
    cuda_12(9, 86, 14, 19),
    cuda_12(8, 93, 14, 19),
    cuda_12(4, 131, 13, 17),
    cuda_12(2, 140, 12, 15),
    cuda_12(0, 76, 12, 14),
];

/// A version as a user asks for it: `13`, `13.2` or `13.2.86`. It need not be a tested one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted(Vec<u32>);

impl Wanted {
    pub(super) fn major(&self) -> u32 {
        self.0[0]
    }

    pub(super) fn has_patch(&self) -> bool {
        self.0.len() == 3
    }

    /// Without its third number.
    pub(super) fn series(&self) -> Self {
        Self(self.0.iter().copied().take(2).collect())
    }

    /// Whether `full` is this version, or one within it.
    pub fn covers(&self, full: &Self) -> bool {
        full.0.starts_with(&self.0)
    }

    /// The newest tested release within it.
    pub(super) fn tested(&self) -> Option<&'static Release> {
        TESTED.iter().find(|release| self.covers(&release.full()))
    }
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<u32>, _> = text.trim().split('.').map(str::parse).collect();
        match numbers {
            Ok(numbers) if numbers.len() <= 3 => Ok(Self(numbers)),
            _ => Err(format!(
                "`{text}` is not a CUDA version: write one like 13.2 or 12.8.93"
            )),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.0.iter().map(u32::to_string).collect();
        f.write_str(&numbers.join("."))
    }
}

/// A version of the GNU C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glibc {
    major: u32,
    minor: u32,
}

impl Glibc {
    pub(super) const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl fmt::Display for Glibc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "glibc {}.{}", self.major, self.minor)
    }
}

/// The C++ compiler that nvcc hands host code to, with its major version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostCompiler {
    /// GNU's.
    Gcc(u32),
    /// LLVM's.
    Clang(u32),
}

impl fmt::Display for HostCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gcc(major) => write!(f, "gcc {major}"),
            Self::Clang(major) => write!(f, "clang {major}"),
        }
    }
}

/// What a toolkit must get along with. What is unknown rules nothing out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct System {
    /// The C library whose headers the host compiler reads.
    pub glibc: Option<Glibc>,
    /// The host compiler.
    pub compiler: Option<HostCompiler>,
    /// The newest CUDA version that the driver supports.
    pub driver: Option<CudaVersion>,
    /// The GPUs.
    pub gpus: Vec<Capability>,
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut facts = Vec::new();
        facts.extend(self.glibc.map(|glibc| glibc.to_string()));
        facts.extend(self.compiler.map(|compiler| compiler.to_string()));
        facts.push(match self.driver {
            Some(driver) => format!("a driver for CUDA {driver}"),
            None => "no driver".into(),
        });
        facts.extend(self.gpus.iter().map(|gpu| format!("a {gpu} GPU")));
        f.write_str(&facts.join(", "))
    }
}

/// One way in which a release does not suit a system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clash {
    /// The driver is of the same major version but older, so it loads machine code and refuses PTX.
    Ptx(CudaVersion),
    /// The driver is of an older major version, and loads nothing.
    Driver(CudaVersion),
    /// nvcc refuses the host compiler.
    Compiler {
        /// The system's.
        found: HostCompiler,
        /// The newest that nvcc accepts.
        newest: HostCompiler,
    },
    /// The release has dropped this GPU.
    Gpu(Capability),
    /// The release's headers don't compile with this C library's.
    Glibc(Glibc),
}

impl Clash {
    /// Grows with how hard it is to live with or to cure.
    fn weight(&self) -> u32 {
        match self {
            Self::Ptx(_) => 1,
            Self::Driver(_) => 2,
            Self::Compiler { .. } => 4,
            Self::Gpu(_) => 8,
            Self::Glibc(_) => 16,
        }
    }

    /// What the user can do about it.
    pub fn remedy(&self) -> String {
        match self {
            Self::Ptx(_) => "put each GPU's own sm_ arch in `archs`, or update the driver".into(),
            Self::Driver(_) => "update the driver".into(),
            Self::Compiler { newest, .. } => {
                format!("install {newest} or older, and set NVCC_CCBIN to it")
            }
            Self::Gpu(_) => "use CUDA 12, which needs a glibc older than 2.41".into(),
            Self::Glibc(_) => {
                "use CUDA 13.2 or later, or build in a container with an older glibc".into()
            }
        }
    }
}

/// Reads on from the release's number: "CUDA 13.0 …".
impl fmt::Display for Clash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ptx(driver) => write!(f, "makes PTX that a driver for CUDA {driver} can't load"),
            Self::Driver(driver) => {
                write!(f, "makes nothing that a driver for CUDA {driver} can load")
            }
            Self::Compiler { found, newest } => write!(f, "supports up to {newest}, not {found}"),
            Self::Gpu(gpu) => write!(f, "can't compile for a {gpu} GPU"),
            Self::Glibc(glibc) => write!(f, "has headers that clash with those of {glibc}"),
        }
    }
}

impl Release {
    /// All three numbers of its nvcc.
    pub fn full(&self) -> Wanted {
        Wanted(vec![self.version.major, self.version.minor, self.patch])
    }

    /// Every way in which it does not suit `system`, the worst first.
    pub fn clashes(&self, system: &System) -> Vec<Clash> {
        let mut clashes = Vec::new();
        if let (Some(glibc), Some(first)) = (system.glibc, self.clashing_glibc)
            && glibc >= first
        {
            clashes.push(Clash::Glibc(glibc));
        }
        if let Some(&gpu) = system.gpus.iter().min()
            && gpu < self.oldest_gpu
        {
            clashes.push(Clash::Gpu(gpu));
        }
        match system.compiler {
            Some(found @ HostCompiler::Gcc(major)) if major > self.newest_gcc => {
                let newest = HostCompiler::Gcc(self.newest_gcc);
                clashes.push(Clash::Compiler { found, newest });
            }
            Some(found @ HostCompiler::Clang(major)) if major > self.newest_clang => {
                let newest = HostCompiler::Clang(self.newest_clang);
                clashes.push(Clash::Compiler { found, newest });
            }
            _ => {}
        }
        match system.driver {
            Some(driver) if driver.major < self.version.major => {
                clashes.push(Clash::Driver(driver));
            }
            Some(driver) if driver < self.version => clashes.push(Clash::Ptx(driver)),
            _ => {}
        }
        clashes
    }
}

/// The release to install, and why.
#[derive(Debug)]
pub struct Choice {
    /// The release.
    pub release: &'static Release,
    /// What is wrong with it even so. Empty unless every candidate has a clash.
    pub clashes: Vec<Clash>,
    /// Each newer candidate, with its worst clash.
    pub passed_over: Vec<(CudaVersion, Clash)>,
}

/// The newest tested release that suits `system`, or else the one whose clashes matter least. With `within`, only the
/// releases that it covers are candidates, and there may be none.
pub fn choose(system: &System, within: Option<&Wanted>) -> Option<Choice> {
    let candidates = TESTED
        .iter()
        .filter(|release| within.is_none_or(|wanted| wanted.covers(&release.full())));
    let trouble = |release: &&Release| -> u32 {
        let clashes = release.clashes(system);
        clashes.iter().map(Clash::weight).sum()
    };
    // Of equals this takes the first, which is the newest.
    let release = candidates.clone().min_by_key(trouble)?;
    let passed_over = candidates
        .take_while(|newer| newer.version > release.version)
        .filter_map(|newer| Some((newer.version, *newer.clashes(system).first()?)))
        .collect();
    Some(Choice {
        release,
        clashes: release.clashes(system),
        passed_over,
    })
}

#[cfg(test)]
mod tests {
    use super::HostCompiler::{Clang, Gcc};
    use super::*;

    /// A system with glibc 2.`glibc`. An empty `driver` is none.
    fn system(glibc: u32, compiler: HostCompiler, driver: &str, gpus: &str) -> System {
        let gpus = gpus.split_whitespace().map(|gpu| gpu.parse().unwrap());
        System {
            glibc: Some(Glibc::new(2, glibc)),
            compiler: Some(compiler),
            driver: driver.parse().ok(),
            gpus: gpus.collect(),
        }
    }

    #[test]
    fn the_newest_release_that_suits_is_chosen() {
        for (system, expected) in [
            (System::default(), "13.5"),
            (system(36, Gcc(12), "", ""), "13.5"),
            (system(42, Gcc(15), "", ""), "13.5"),
            (system(39, Gcc(13), "14.0", "12.0"), "13.5"),
            (system(42, Gcc(15), "13.3", "8.9"), "13.2"),
            (system(41, Gcc(15), "13.0", "7.5"), "13.0"),
            (system(39, Gcc(13), "12.8", "9.0"), "12.8"),
            (system(35, Clang(17), "12.6", "8.0"), "12.4"),
            (system(35, Gcc(11), "12.0", "8.0"), "12.0"),
            (system(39, Gcc(13), "13.0", "8.6 6.1"), "12.9"),
        ] {
            let choice = choose(&system, None).unwrap();
            assert_eq!(choice.release.version.to_string(), expected, "{system}");
            assert_eq!(choice.clashes, [], "{system}");
        }
    }

    #[test]
    fn where_none_suits_the_mildest_clash_is_accepted() {
        for (system, expected, clash) in [
            (system(42, Gcc(15), "13.0", "8.9"), "13.5", "makes PTX"),
            (system(40, Gcc(14), "12.4", "8.9"), "12.9", "makes PTX"),
            (system(42, Gcc(14), "12.8", "8.9"), "13.5", "makes nothing"),
            (system(39, Gcc(15), "13.0", "6.1"), "12.9", "up to gcc 14"),
            (system(39, Clang(23), "", ""), "13.5", "up to clang 22"),
            (system(41, Gcc(14), "13.5", "7.0"), "13.5", "a 7.0 GPU"),
        ] {
            let choice = choose(&system, None).unwrap();
            assert_eq!(choice.release.version.to_string(), expected, "{system}");
            assert_eq!(choice.clashes.len(), 1, "{system}");
            assert!(choice.clashes[0].to_string().contains(clash), "{system}");
        }
    }

    #[test]
    fn each_newer_release_has_its_reason() {
        let driver = CudaVersion::new(12, 8);
        let choice = choose(&system(39, Gcc(13), "12.8", ""), None).unwrap();
        let expected = [
            (CudaVersion::new(13, 5), Clash::Driver(driver)),
            (CudaVersion::new(13, 2), Clash::Driver(driver)),
            (CudaVersion::new(13, 0), Clash::Driver(driver)),
            (CudaVersion::new(12, 9), Clash::Ptx(driver)),
        ];
        assert_eq!(choice.passed_over, expected);
    }

    #[test]
    fn a_wanted_version_narrows_the_candidates() {
        let system = system(39, Gcc(13), "13.0", "");
        for (wanted, expected) in [
            ("13", Some("13.0.88")),
            ("12", Some("12.9.86")),
            ("12.0", Some("12.0.76")),
            ("13.5.37", Some("13.5.37")),
            ("13.5.3", None),
            ("12.6", None),
            ("14", None),
        ] {
            let choice = choose(&system, Some(&wanted.parse().unwrap()));
            let found = choice.map(|choice| choice.release.full().to_string());
            assert_eq!(found.as_deref(), expected, "{wanted}");
        }
    }

    #[test]
    fn a_version_is_up_to_three_numbers() {
        for text in ["", "latest", "13.", "13.x", "1.2.3.4", "../13", "--pre"] {
            assert!(text.parse::<Wanted>().is_err(), "{text}");
        }
    }
}
