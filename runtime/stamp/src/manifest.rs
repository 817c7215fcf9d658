//! `bundle.toml`: the list of a bundle's artifacts, and of what they were made from.
//!
//! `cache_version` is a top-level key in every version of the format. Unknown keys are ignored.

use crate::text::{parse_toml, quote};
use crate::{Origin, ParseError, Reason, Refusal, Stamp, Target, check::check_cache_version};
use std::collections::HashSet;
use std::fmt;
use toml::de::{DeTable, DeValue};

/// The manifest's name in a bundle.
pub const FILE: &str = "bundle.toml";
/// The largest manifest that is read.
pub const MAX_SIZE: u64 = 256 << 20;
/// The largest artifact that is read.
pub const MAX_ARTIFACT_SIZE: u64 = 4 << 30;

/// One file of a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    /// Its name in the bundle's folder.
    pub file: String,
    /// The variant that it is, such as `TILE=8-UNROLL=1`, or empty.
    pub variant: String,
    /// Its stamp.
    pub stamp: Stamp,
}

impl Artifact {
    /// Whether it is a library and not part of a module. A library and a module may have the same name.
    pub fn is_library(&self) -> bool {
        matches!(self.stamp.target, Target::Shared(_) | Target::Static(_))
    }
}

/// What one module or library was made from, so that a build without a toolkit can tell whether it may use it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recipe {
    /// `module NAME` or `library NAME`.
    pub entry: String,
    /// Its settings, as `label: value`.
    pub settings: Vec<String>,
    /// The project's files that it read or looked for, as `state name`.
    pub files: Vec<String>,
    /// The lines of its typed interface.
    pub interface: Vec<String>,
}

/// The contents of `bundle.toml`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    /// The build that made the bundle.
    pub origin: Origin,
    /// The toolkit's release.
    pub toolkit: String,
    /// The set's top-level architectures, separated by spaces.
    pub archs: String,
    /// Its files.
    pub artifacts: Vec<Artifact>,
    /// What they were made from.
    pub recipes: Vec<Recipe>,
}

/// The string at `key`.
pub fn string<'a>(table: &'a DeTable<'_>, key: &str) -> Result<&'a str, ParseError> {
    let value = table.get(key).and_then(|value| value.get_ref().as_str());
    value.ok_or_else(|| ParseError::new(format!("`{key}` is missing or not a string")))
}

/// The array at `key`, with each item converted. A missing array is empty.
pub fn array<'a, 'i, T>(
    table: &'a DeTable<'i>,
    key: &str,
    convert: impl Fn(&'a DeValue<'i>) -> Option<T>,
) -> Result<Vec<T>, ParseError> {
    let Some(value) = table.get(key) else {
        return Ok(Vec::new());
    };
    let items = value
        .get_ref()
        .as_array()
        .and_then(|items| items.iter().map(|item| convert(item.get_ref())).collect());
    items.ok_or_else(|| ParseError::new(format!("`{key}` is not the right kind of list")))
}

/// Whether `name` stays inside the bundle's folder, and is safe in a line of a message or a Cargo directive.
pub fn is_file_name(name: &str) -> bool {
    let is_special = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
    !name.is_empty() && !name.starts_with('.') && !name.contains(is_special)
}

impl Manifest {
    /// Reads a manifest, which messages call `file`.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Refusal> {
        let damaged =
            |why: ParseError| Refusal::new(Reason::Damaged, file, why, "a bundle manifest");
        let text = str::from_utf8(bytes).map_err(|_| damaged(ParseError::new("not UTF-8 text")))?;
        let table = parse_toml(text).map_err(damaged)?;
        let version = string(&table, "cache_version")
            .and_then(str::parse)
            .map_err(damaged)?;
        let origin = Self::origin(&table);
        check_cache_version(
            file,
            version,
            origin.as_ref().ok().map(Origin::toolchain_summary),
        )?;
        origin
            .and_then(|origin| Self::from_table(&table, origin))
            .map_err(damaged)
    }

    fn origin(table: &DeTable<'_>) -> Result<Origin, ParseError> {
        let short = |key| match string(table, key)? {
            text if text.len() <= crate::stamp::SIZE => Ok(text.to_owned()),
            _ => Err(ParseError::new(format!("`{key}` is too long"))),
        };
        Ok(Origin {
            cache_version: string(table, "cache_version")?.parse()?,
            set: short("name")?,
            version: string(table, "version")?.parse()?,
            toolchain: short("toolchain")?,
            fingerprint: string(table, "fingerprint")?.parse()?,
        })
    }

    fn from_table(table: &DeTable<'_>, origin: Origin) -> Result<Self, ParseError> {
        let artifact = |table| {
            let get = |key| string(table, key);
            let file = get("file")?;
            if !is_file_name(file) {
                return Err(ParseError::new(format!(
                    "`{file}` is not the name of a file in the bundle"
                )));
            }
            let stamp = Stamp::from_fields(origin.clone(), get)?;
            Ok(Artifact {
                file: file.into(),
                variant: get("variant")?.into(),
                stamp,
            })
        };
        let recipe = |table| {
            let lines = |key| array(table, key, |item| item.as_str().map(String::from));
            let entry = string(table, "entry")?.into();
            Ok(Recipe {
                entry,
                settings: lines("settings")?,
                files: lines("files")?,
                interface: lines("interface")?,
            })
        };
        let tables = |key| array(table, key, DeValue::as_table);
        let artifacts: Vec<_> = tables("artifact")?
            .into_iter()
            .map(artifact)
            .collect::<Result<_, _>>()?;
        let recipes = tables("recipe")?
            .into_iter()
            .map(recipe)
            .collect::<Result<_, ParseError>>()?;
        // Each listing is read and checked, so repeats would let a small bundle ask for any amount of work.
        let mut files = HashSet::new();
        if let Some(repeat) = artifacts
            .iter()
            .find(|artifact| !files.insert(&artifact.file))
        {
            return Err(ParseError::new(format!("it lists `{}` twice", repeat.file)));
        }
        // A file cut off between two tables is still valid TOML.
        if string(table, "artifacts")? != artifacts.len().to_string() {
            return Err(ParseError::new(
                "it lists fewer or more artifacts than it counts",
            ));
        }
        let mut manifest = Self {
            origin,
            toolkit: string(table, "toolkit")?.into(),
            archs: string(table, "archs")?.into(),
            artifacts,
            recipes,
        };
        if manifest.origin.cache_version.minor == 0 {
            manifest.recover_device_code();
        }
        Ok(manifest)
    }

    /// Stamps of cache version 1.0.0 don't say what a library runs on, but its recipe does.
    fn recover_device_code(&mut self) {
        for artifact in self
            .artifacts
            .iter_mut()
            .filter(|artifact| artifact.is_library())
        {
            let entry = format!("library {}", artifact.stamp.name);
            let recipe = self.recipes.iter().find(|recipe| recipe.entry == entry);
            let settings = recipe.map_or(&[][..], |recipe| &recipe.settings);
            if settings
                .iter()
                .any(|line| line.starts_with("source: ") && line.ends_with(".cu"))
            {
                let archs = settings
                    .iter()
                    .find_map(|line| line.strip_prefix("archs: "));
                artifact.stamp.device_code =
                    archs.and_then(|archs| format!("{} {archs}", self.toolkit).parse().ok());
            }
        }
    }

    /// What tells it from the set's other bundles of the same version: `cuda13`, with the target in
    /// front if it has a library.
    pub fn flavour(&self) -> String {
        let major = self.toolkit.split('.').next().unwrap_or_default();
        let flavour = match self.host_target() {
            Some(target) => format!("{target}-cuda{major}"),
            None => format!("cuda{major}"),
        };
        flavour.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c),
            "_",
        )
    }

    /// The Rust target of its libraries, if it has any.
    pub fn host_target(&self) -> Option<&str> {
        self.artifacts
            .iter()
            .find_map(|artifact| match &artifact.stamp.target {
                Target::Shared(target) | Target::Static(target) => Some(target.as_str()),
                _ => None,
            })
    }
}

fn write_pair(f: &mut fmt::Formatter<'_>, key: &str, value: impl fmt::Display) -> fmt::Result {
    writeln!(f, "{key} = {}", quote(&value.to_string()))
}

fn write_list(f: &mut fmt::Formatter<'_>, key: &str, items: &[String]) -> fmt::Result {
    writeln!(f, "{key} = [")?;
    for item in items {
        writeln!(f, "  {},", quote(item))?;
    }
    writeln!(f, "]")
}

fn write_artifact(f: &mut fmt::Formatter<'_>, artifact: &Artifact) -> fmt::Result {
    // The origin is the manifest's own.
    let Stamp {
        origin: _,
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
    } = &artifact.stamp;
    writeln!(f, "\n[[artifact]]")?;
    write_pair(f, "file", &artifact.file)?;
    write_pair(f, "name", name)?;
    write_pair(f, "variant", &artifact.variant)?;
    write_pair(f, "target", target)?;
    write_pair(f, "driver", driver)?;
    write_pair(f, "switches", switches)?;
    write_pair(f, "interface", interface)?;
    if let Some(signatures) = signatures {
        write_pair(f, "signatures", signatures)?;
    }
    if let Some(device_code) = device_code {
        write_pair(f, "device_code", device_code)?;
    }
    write_pair(f, "inputs", inputs)?;
    write_pair(f, "code", code)?;
    write_pair(f, "checksum", checksum)
}

fn write_recipe(f: &mut fmt::Formatter<'_>, recipe: &Recipe) -> fmt::Result {
    let Recipe {
        entry,
        settings,
        files,
        interface,
    } = recipe;
    writeln!(f, "\n[[recipe]]")?;
    write_pair(f, "entry", entry)?;
    write_list(f, "settings", settings)?;
    write_list(f, "files", files)?;
    write_list(f, "interface", interface)
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            origin,
            toolkit,
            archs,
            artifacts,
            recipes,
        } = self;
        let Origin {
            cache_version,
            set,
            version,
            toolchain,
            fingerprint,
        } = origin;
        writeln!(f, "# A bundle of CUDA kernels, written by cukiln.")?;
        write_pair(f, "cache_version", cache_version)?;
        write_pair(f, "name", set)?;
        write_pair(f, "version", version)?;
        write_pair(f, "toolchain", toolchain)?;
        write_pair(f, "fingerprint", fingerprint)?;
        write_pair(f, "toolkit", toolkit)?;
        write_pair(f, "archs", archs)?;
        write_pair(f, "artifacts", artifacts.len())?;
        for artifact in artifacts {
            write_artifact(f, artifact)?;
        }
        for recipe in recipes {
            write_recipe(f, recipe)?;
        }
        Ok(())
    }
}
