//! The stamp: [`SIZE`] bytes of printable ASCII, at an offset that is a multiple of eight.
//!
//! ```text
//! CUKILN::01024:1.0.0;checksum=HEX;set=demo;version=1.0.0;toolchain=nvcc 13.0.88, gcc 12.2.0;...;<spaces>
//! ```
//!
//! Everything up to the first `;` is the prefix, and never changes: the magic, the stamp's length and the cache
//! version. Fields follow as `key=value;`, and a reader ignores keys that it doesn't know. The checksum is BLAKE3 over
//! the whole file, with the checksum's own digits read as `0`.
//!
//! A compiler or linker is given a [`placeholder`], and [`Stamp::apply`] overwrites it afterwards.

use crate::{
    Arch, CACHE_VERSION, CudaVersion, Digest, ParseError, Version, elf::is_cubin, text::join,
};
use std::{fmt, ops::Range, str::FromStr};

/// The length of the stamps that this version writes.
pub const SIZE: usize = 1024;
/// The device global, or the host symbol, that holds a stamp.
pub const SYMBOL: &str = "__cukiln_stamp";
const MAGIC: [u8; 8] = *b"CUKILN::";
const PLACEHOLDER: [u8; 8] = *b"CUKILN??";
const CHECKSUM: &str = ";checksum=";
const PREFIX_LIMIT: usize = 48;

/// What an artifact is, and what runs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A cubin or PTX.
    Gpu(Arch),
    /// Several images in NVIDIA's container.
    Fatbin(Vec<Arch>),
    /// A shared library for this Rust target.
    Shared(String),
    /// A static library for this Rust target. Only the manifest holds its stamp.
    Static(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu(arch) => arch.fmt(f),
            Self::Fatbin(archs) => write!(f, "fatbin {}", join(archs, " ")),
            Self::Shared(triple) => write!(f, "shared {triple}"),
            Self::Static(triple) => write!(f, "static {triple}"),
        }
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Ok(match text.split_once(' ') {
            Some(("fatbin", archs)) => Self::Fatbin(Arch::parse_list(archs)?),
            Some(("shared", triple)) => Self::Shared(triple.into()),
            Some(("static", triple)) => Self::Static(triple.into()),
            _ => Self::Gpu(text.parse()?),
        })
    }
}

/// What all artifacts of one build have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The [`CACHE_VERSION`] of the builder.
    pub cache_version: Version,
    /// The kernel set's name.
    pub set: String,
    /// The kernel set's version.
    pub version: Version,
    /// The toolchain in words, such as `nvcc 13.0.88, gcc 12.2.0`.
    pub toolchain: String,
    /// The digest of the toolchain's programs.
    pub fingerprint: Digest,
}

impl Origin {
    /// The toolchain and the start of its fingerprint, for messages.
    pub fn toolchain_summary(&self) -> String {
        format!(
            "{}, fingerprint {}",
            self.toolchain,
            self.fingerprint.short()
        )
    }
}

/// The GPU code inside a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceCode {
    /// The toolkit that compiled it.
    pub toolkit: CudaVersion,
    /// What it was compiled for.
    pub archs: Vec<Arch>,
}

impl DeviceCode {
    /// Each arch, with the oldest driver that accepts its code.
    pub fn images(&self) -> impl Iterator<Item = (Arch, CudaVersion)> {
        let for_cubins = CudaVersion::new(self.toolkit.major, 0);
        // 12.6 writes the same version of PTX as 12.5.
        let is_as_earlier = self.toolkit == CudaVersion::new(12, 6);
        let for_ptx = if is_as_earlier {
            CudaVersion::new(12, 5)
        } else {
            self.toolkit
        };
        self.archs
            .iter()
            .map(move |&arch| (arch, if arch.is_ptx() { for_ptx } else { for_cubins }))
    }
}

impl fmt::Display for DeviceCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.toolkit, join(&self.archs, " "))
    }
}

impl FromStr for DeviceCode {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (toolkit, archs) = text.split_once(' ').unwrap_or((text, ""));
        Ok(Self {
            toolkit: toolkit.parse()?,
            archs: Arch::parse_list(archs)?,
        })
    }
}

/// What an artifact says about itself, or what a program expects it to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The build that made it.
    pub origin: Origin,
    /// The module's or the library's name.
    pub name: String,
    /// What it is, and what runs it.
    pub target: Target,
    /// The oldest driver that accepts it.
    pub driver: CudaVersion,
    /// The opt-in switches that may have changed its code, separated by spaces.
    pub switches: String,
    /// The digest of the module's kernel signatures, or of the library's exported names.
    pub interface: Digest,
    /// The digest of its typed interface in the second edition, which also has globals and a library's
    /// functions. Cache version 1.0.0 lacks it.
    pub signatures: Option<Digest>,
    /// For a library that depends on the GPU, what it runs on.
    pub device_code: Option<DeviceCode>,
    /// The digest of the code and flags that went into its last step.
    pub inputs: Digest,
    /// The digest of the file before it was stamped, and for a shared library without what the builder adds to it.
    pub code: Digest,
    /// The digest of the file as it is.
    pub checksum: Digest,
}

/// Why [`Stamp::read`] gave no stamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// There is none.
    Absent,
    /// Its cache version is not one that this release reads.
    Foreign {
        /// That cache version.
        cache_version: Version,
        /// Its toolchain in words, if that much could be understood.
        toolchain: Option<String>,
    },
    /// It is there, but it or its file is damaged.
    Damaged(ParseError),
}

/// The bytes to compile in where a stamp will go. None is zero, so that ptxas keeps them all in the file.
pub fn placeholder() -> [u8; SIZE] {
    let mut bytes = [b'?'; SIZE];
    bytes[..8].copy_from_slice(&PLACEHOLDER);
    bytes
}

/// The offsets, in steps of eight, at which `file` holds `word`.
fn offsets(file: &[u8], word: [u8; 8]) -> impl Iterator<Item = usize> {
    let words = file.as_chunks::<8>().0;
    let mut at = 0;
    // A plain loop, because build scripts run this without optimisation.
    std::iter::from_fn(move || {
        while at < words.len() {
            at += 1;
            if words[at - 1][0] == b'C' && words[at - 1] == word {
                return Some((at - 1) * 8);
            }
        }
        None
    })
}

/// The offsets of the placeholders in `file`.
pub fn placeholders(file: &[u8]) -> Vec<usize> {
    offsets(file, PLACEHOLDER)
        .filter(|&at| file[at..].starts_with(&placeholder()))
        .collect()
}

/// What the start of a stamp says, which every cache version writes alike.
struct Prefix {
    /// Where the stamp is. It may pass the end of a truncated file.
    range: Range<usize>,
    cache_version: Version,
}

impl Prefix {
    /// The prefix whose magic is at `at`.
    fn at(file: &[u8], at: usize) -> Option<Self> {
        let rest = &file[at + MAGIC.len()..];
        let end = rest
            .iter()
            .take(PREFIX_LIMIT)
            .position(|&byte| byte == b';')?;
        let (length, version) = str::from_utf8(&rest[..end]).ok()?.split_once(':')?;
        Some(Self {
            range: at..at + usize::from(length.parse::<u16>().ok()?),
            cache_version: version.parse().ok()?,
        })
    }

    fn first(file: &[u8]) -> Option<Self> {
        offsets(file, MAGIC).find_map(|at| Self::at(file, at))
    }

    fn last(file: &[u8]) -> Option<Self> {
        let words = file.as_chunks::<8>().0;
        Self::at(file, 8 * words.iter().rposition(|word| *word == MAGIC)?)
    }
}

/// Whether `file` holds a stamp of any cache version.
pub fn is_stamped(file: &[u8]) -> bool {
    Prefix::first(file).is_some()
}

/// The origin of the kernels that `file` expects, if it is a program or library with generated code in it.
///
/// Such a file lists the text of its artifacts' stamps, without the spaces that fill an artifact's own.
pub fn expected_by(file: &[u8]) -> Option<Origin> {
    // Each is parsed, so a file of nothing but the magic must not have them all tried.
    const MAX_TRIED: usize = 1 << 16;
    let starts =
        (0..file.len()).filter(|&at| file[at] == MAGIC[0] && file[at..].starts_with(&MAGIC));
    starts.take(MAX_TRIED).find_map(|at| {
        let slot = file.get(at..at + SIZE)?;
        let text = slot.utf8_chunks().next()?.valid();
        let stamp: Stamp = text.parse().ok()?;
        let after = slot.strip_prefix(stamp.to_string().as_bytes())?;
        // An artifact's own stamp is followed by spaces, even if some of them are damaged.
        let spaces = after.iter().filter(|&&byte| byte == b' ').count();
        (2 * spaces < after.len()).then_some(stamp.origin)
    })
}

fn checksum(file: &[u8], digits: usize) -> Digest {
    blake3::Hasher::new()
        .update(&file[..digits])
        .update(&[b'0'; 64])
        .update(&file[digits + 64..])
        .finalize()
        .into()
}

fn field<'a>(text: &'a str, key: &str) -> Result<&'a str, ParseError> {
    let value = text
        .split(';')
        .find_map(|field| field.strip_prefix(key)?.strip_prefix('='));
    value.ok_or_else(|| ParseError::new(format!("its stamp lacks `{key}`")))
}

impl Stamp {
    /// The stamp whose own fields `get` gives by their keys.
    pub(crate) fn from_fields<'a>(
        origin: Origin,
        get: impl Fn(&'static str) -> Result<&'a str, ParseError>,
    ) -> Result<Self, ParseError> {
        Ok(Self {
            origin,
            name: get("name")?.into(),
            target: get("target")?.parse()?,
            driver: get("driver")?.parse()?,
            switches: get("switches")?.into(),
            interface: get("interface")?.parse()?,
            signatures: get("signatures").ok().map(str::parse).transpose()?,
            device_code: get("device_code").ok().map(str::parse).transpose()?,
            inputs: get("inputs")?.parse()?,
            code: get("code")?.parse()?,
            checksum: get("checksum")?.parse()?,
        })
    }

    /// Reads the stamp of `file` and verifies the checksum.
    pub fn read(file: &[u8]) -> Result<Self, Unreadable> {
        // A cubin's data follows its code, so the search starts at its end. Only a file's own stamp passes the checksum.
        if is_cubin(file)
            && let Some(prefix) = Prefix::last(file)
            && let Ok(stamp) = Self::read_at(file, prefix)
        {
            return Ok(stamp);
        }
        Self::read_at(file, Prefix::first(file).ok_or(Unreadable::Absent)?)
    }

    fn read_at(file: &[u8], prefix: Prefix) -> Result<Self, Unreadable> {
        let Prefix {
            range,
            cache_version,
        } = prefix;
        let text = file
            .get(range.clone())
            .and_then(|bytes| str::from_utf8(bytes).ok());
        if !CACHE_VERSION.reads(cache_version) {
            let toolchain = text.and_then(|text| {
                let fingerprint = field(text, "fingerprint").ok()?.get(..8)?;
                Some(format!(
                    "{}, fingerprint {fingerprint}",
                    field(text, "toolchain").ok()?
                ))
            });
            return Err(Unreadable::Foreign {
                cache_version,
                toolchain,
            });
        }
        let damaged = |why: &str| Unreadable::Damaged(ParseError::new(why));
        let text = text.ok_or_else(|| damaged("its stamp is cut short or garbled"))?;
        let stamp: Self = text.parse().map_err(Unreadable::Damaged)?;
        let digits = text
            .find(CHECKSUM)
            .ok_or_else(|| damaged("its stamp has no checksum"))?
            + CHECKSUM.len();
        // Comparing the text also catches a digit whose case was flipped.
        if !text[digits..].starts_with(&checksum(file, range.start + digits).to_string()) {
            return Err(damaged("its checksum does not match its contents"));
        }
        Ok(stamp)
    }

    /// Writes this stamp over the placeholder at `offset`, and sets the checksum in both.
    pub fn apply(&mut self, file: &mut [u8], offset: usize) -> Result<(), ParseError> {
        let text = self.to_string();
        if text.len() > SIZE || !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return Err(ParseError::new(format!(
                "a stamp is at most {SIZE} bytes of ASCII, and this is not: {text}"
            )));
        }
        let slot = file
            .get_mut(offset..offset + SIZE)
            .ok_or_else(|| ParseError::new("no room for the stamp"))?;
        slot.fill(b' ');
        slot[..text.len()].copy_from_slice(text.as_bytes());
        let digits = offset + text.find(CHECKSUM).unwrap_or_default() + CHECKSUM.len();
        self.checksum = checksum(file, digits);
        file[digits..digits + 64].copy_from_slice(self.checksum.to_string().as_bytes());
        Ok(())
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            origin,
            name,
            target,
            driver,
            switches,
            interface,
            signatures,
            device_code,
            inputs,
            code,
            checksum,
        } = self;
        let Origin {
            cache_version,
            set,
            version,
            toolchain,
            fingerprint,
        } = origin;
        write!(
            f,
            "CUKILN::{SIZE:05}:{cache_version}{CHECKSUM}{checksum};set={set};version={version};toolchain={toolchain};\
             fingerprint={fingerprint};name={name};target={target};driver={driver};switches={switches};\
             interface={interface};inputs={inputs};code={code};"
        )?;
        if let Some(signatures) = signatures {
            write!(f, "signatures={signatures};")?;
        }
        if let Some(device_code) = device_code {
            write!(f, "device_code={device_code};")?;
        }
        Ok(())
    }
}

impl FromStr for Stamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let prefix =
            Prefix::first(text.as_bytes()).ok_or_else(|| ParseError::new("not a stamp"))?;
        let get = |key| field(text, key);
        Self::from_fields(
            Origin {
                cache_version: prefix.cache_version,
                set: get("set")?.into(),
                version: get("version")?.parse()?,
                toolchain: get("toolchain")?.into(),
                fingerprint: get("fingerprint")?.parse()?,
            },
            get,
        )
    }
}
