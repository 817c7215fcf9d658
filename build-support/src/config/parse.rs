//! Reads kernels.toml: its text and its values. `tables` has the keys.

use super::tables::{CONDITIONS, ENTRY, LIBRARY, MODULE, SET, SETTINGS};
use super::{Config, Spanned};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_limited;
use cukiln_stamp::text::nearest;
use std::{io, path::Path};
use toml::de::{DeTable, DeValue};

const MAX_SIZE: u64 = 4 << 20;

pub(super) type Value<'a> = toml::Spanned<DeValue<'a>>;

/// The text of a configuration file: UTF-8, or the UTF-16 that PowerShell writes.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let place = path.display().to_string();
    let bytes = read_limited(path, MAX_SIZE).map_err(|error| {
        let help = match error.kind() {
            io::ErrorKind::InvalidData => "it must be a file of at most 4 MiB: name sources with globs",
            _ => "create it with `cargo cukiln init`, or name another with --config or `Build::config`",
        };
        Error::config(&place, format!("cannot read the configuration: {error}"), help).caused_by(error)
    })?;
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => Ok(utf16(rest, u16::from_le_bytes)),
        [0xfe, 0xff, rest @ ..] => Ok(utf16(rest, u16::from_be_bytes)),
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            let place = format!("{place}:{line}");
            Error::config(&place, "this line is not UTF-8", "save the file as UTF-8")
        }),
    }
}

pub(crate) fn read(path: &Path) -> Result<Config> {
    parse(
        &path.file_name().unwrap_or_default().to_string_lossy(),
        &read_text(path)?,
    )
}

pub(crate) fn parse(file: &str, text: &str) -> Result<Config> {
    let reader = TomlReader {
        file,
        text,
        breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
    };
    let table = DeTable::parse(text).map_err(|error| {
        let help = "this is TOML: put text in straight quotes, as in archs = [\"sm_80\"], write paths with `/`, \
                    and use plain spaces and line ends";
        Error::config(&reader.place(error.span().unwrap_or_default().start), error.message(), help)
    })?;
    let table = table.get_ref();
    reader.check_keys(table, &[SET, SETTINGS], "at the top of the file")?;
    let mut entries = Vec::new();
    for key in ["module", "library"] {
        for (place, table) in reader.tables(table, key)? {
            entries.push(reader.entry(table, key, place)?);
        }
    }
    if entries.is_empty() && table.is_empty() {
        return Err(Error::new(
            ErrorKind::Config,
            format!("{file} is empty"),
            "add a [[module]] with sources = [\"cuda/*.cu\"]",
        ));
    }
    let one = |key| reader.one(table, key);
    Ok(Config {
        name: one("name")?,
        version: one("version")?,
        prebuilt: one("prebuilt")?,
        package_archs: reader.list(table, "package_archs")?,
        optional: reader.switch(table, "optional")?,
        compress: reader.switch(table, "compress")?,
        bindings: one("bindings")?,
        prefer_prebuilt: reader.switch(table, "prefer_prebuilt")?,
        compile_commands: reader.switch(table, "compile_commands")?,
        headers: reader.headers(table)?,
        types: reader.pairs(table, "types")?,
        settings: reader.settings(table)?,
        entries,
    })
}

pub(super) struct TomlReader<'a> {
    file: &'a str,
    text: &'a str,
    breaks: Vec<usize>,
}

impl TomlReader<'_> {
    pub(super) fn place(&self, offset: usize) -> String {
        format!(
            "{}:{}",
            self.file,
            1 + self.breaks.partition_point(|&at| at < offset)
        )
    }

    fn wrong(&self, key: &str, value: &Value<'_>, wanted: &str) -> Error {
        let what = format!("`{key}` can't be this {}", value.get_ref().type_str());
        Error::config(
            &self.place(value.span().start),
            what,
            format!("write {wanted}"),
        )
    }

    pub(super) fn check_keys(
        &self,
        table: &DeTable<'_>,
        groups: &[&[&str]],
        location: &str,
    ) -> Result<()> {
        let known = groups.concat();
        let Some((key, _)) = table
            .iter()
            .find(|(key, _)| !known.contains(&key.get_ref().as_ref()))
        else {
            return Ok(());
        };
        let name: &str = key.get_ref();
        let homes = [
            (SET, "above the first table"),
            (LIBRARY, "in a [[library]]"),
            (MODULE, "in a [[module]]"),
            (ENTRY, "in an entry"),
            (CONDITIONS, "in a `when` table"),
        ];
        let help = match homes.iter().find(|(keys, _)| keys.contains(&name)) {
            Some((_, home)) => format!("it belongs {home}"),
            None => format!(
                "did you mean `{}`? The keys are: {}",
                nearest(name, known.clone()).unwrap_or_default(),
                known.join(", ")
            ),
        };
        Err(Error::config(
            &self.place(key.span().start),
            format!("unknown key `{name}` {location}"),
            help,
        ))
    }

    /// Text, a number or a boolean, as text. A float keeps its spelling, so that 12.10 is not 12.1.
    pub(super) fn scalar(&self, key: &str, value: &Value<'_>) -> Result<Spanned> {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(n) => {
                i128::from_str_radix(n.as_str(), n.radix()).map_or(n.to_string(), |n| n.to_string())
            }
            DeValue::Float(_) => self.text[value.span()].replace('_', ""),
            DeValue::Boolean(switch) => switch.to_string(),
            _ => return Err(self.wrong(key, value, "text in quotes")),
        };
        Ok(Spanned::new(text, &self.place(value.span().start)))
    }

    /// A list, or one value in place of a list.
    fn items<'v, 'i>(value: Option<&'v Value<'i>>) -> &'v [Value<'i>] {
        value.map_or(&[], |value| {
            value
                .get_ref()
                .as_array()
                .map_or(std::slice::from_ref(value), |items| items)
        })
    }

    pub(super) fn list(&self, table: &DeTable<'_>, key: &str) -> Result<Vec<Spanned>> {
        Self::items(table.get(key))
            .iter()
            .map(|item| self.scalar(key, item))
            .collect()
    }

    pub(super) fn one(&self, table: &DeTable<'_>, key: &str) -> Result<Option<Spanned>> {
        let trimmed = |spanned: Spanned| Spanned::new(spanned.text.trim(), &spanned.place);
        table
            .get(key)
            .map(|value| self.scalar(key, value).map(trimmed))
            .transpose()
    }

    pub(super) fn switch(&self, table: &DeTable<'_>, key: &str) -> Result<Option<bool>> {
        self.one(table, key)?
            .map(|spanned| crate::config::env::parse_switch(&spanned.place, Some(spanned.text)))
            .transpose()
    }

    pub(super) fn tables<'v, 'i>(
        &self,
        table: &'v DeTable<'i>,
        key: &str,
    ) -> Result<Vec<(String, &'v DeTable<'i>)>> {
        let table_of = |item: &'v Value<'i>| match item.get_ref().as_table() {
            Some(table) => Ok((self.place(item.span().start), table)),
            None => Err(self.wrong(key, item, "a table")),
        };
        Self::items(table.get(key)).iter().map(table_of).collect()
    }
}
