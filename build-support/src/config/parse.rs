//! Reads kernels.toml.

use super::{Axis, Clause, Config, Entry, FileSettings, Kind, Settings, Typed};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_limited;
use cukiln_stamp::text::nearest;
use std::{io, path::Path};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_SIZE: u64 = 4 << 20;
const SETTINGS: &[&str] = &[
    "include",
    "system_include",
    "defines",
    "flags",
    "archs",
    "lineinfo",
    "debug",
    "share_front_end",
    "virtual_arch",
    "ptx",
    "require_arch",
];
const SET: &[&str] = &[
    "name",
    "version",
    "prebuilt",
    "package_archs",
    "optional",
    "compress",
    "module",
    "library",
];
const ENTRY: &[&str] = &[
    "name",
    "sources",
    "exclude",
    "min_arch",
    "min_toolkit",
    "feature",
    "cfg",
    "when",
    "file",
];
const MODULE: &[&str] = &["variants", "exclude_variants", "fatbin", "rdc"];
const LIBRARY: &[&str] = &[
    "kind",
    "per_arch",
    "rdc",
    "pic",
    "cudart",
    "links",
    "link_search",
];
const CONDITIONS: &[&str] = &[
    "feature",
    "min_arch",
    "below_arch",
    "min_toolkit",
    "below_toolkit",
    "profile",
    "target",
];
const WHEN: &[&str] = &["exclude", "cfg"];
const FILE: &[&str] = &[
    "sources",
    "include",
    "system_include",
    "defines",
    "flags",
    "archs",
];

type Value<'a> = Spanned<DeValue<'a>>;

/// The text of a configuration file: UTF-8, or the UTF-16 that PowerShell writes.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let place = path.display().to_string();
    let bytes = read_limited(path, MAX_SIZE).map_err(|error| {
        let help = match error.kind() {
            io::ErrorKind::InvalidData => "it must be a file of at most 4 MiB: name sources with globs",
            _ => "create it with `cargo cukiln init`, or name another with --config or `Build::config`",
        };
        Error::config(&place, format!("cannot read the configuration: {error}"), help)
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
    let reader = Reader {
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
        settings: reader.settings(table)?,
        entries,
    })
}

struct Reader<'a> {
    file: &'a str,
    text: &'a str,
    breaks: Vec<usize>,
}

impl Reader<'_> {
    fn place(&self, offset: usize) -> String {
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

    fn check_keys(&self, table: &DeTable<'_>, groups: &[&[&str]], location: &str) -> Result<()> {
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
    fn scalar(&self, key: &str, value: &Value<'_>) -> Result<Typed> {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(n) => {
                i128::from_str_radix(n.as_str(), n.radix()).map_or(n.to_string(), |n| n.to_string())
            }
            DeValue::Float(_) => self.text[value.span()].replace('_', ""),
            DeValue::Boolean(switch) => switch.to_string(),
            _ => return Err(self.wrong(key, value, "text in quotes")),
        };
        Ok(Typed::new(text, &self.place(value.span().start)))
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

    fn list(&self, table: &DeTable<'_>, key: &str) -> Result<Vec<Typed>> {
        Self::items(table.get(key))
            .iter()
            .map(|item| self.scalar(key, item))
            .collect()
    }

    fn one(&self, table: &DeTable<'_>, key: &str) -> Result<Option<Typed>> {
        let trimmed = |typed: Typed| Typed::new(typed.text.trim(), &typed.place);
        table
            .get(key)
            .map(|value| self.scalar(key, value).map(trimmed))
            .transpose()
    }

    fn switch(&self, table: &DeTable<'_>, key: &str) -> Result<Option<bool>> {
        self.one(table, key)?
            .map(|typed| crate::config::env::parse_switch(&typed.place, Some(typed.text)))
            .transpose()
    }

    fn tables<'v, 'i>(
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

    fn defines(&self, table: &DeTable<'_>) -> Result<Vec<Typed>> {
        let Some(defines) = table
            .get("defines")
            .and_then(|value| value.get_ref().as_table())
        else {
            return self.list(table, "defines");
        };
        let define = |(name, value): (&Spanned<std::borrow::Cow<'_, str>>, &Value<'_>)| {
            let typed = self.scalar(name.get_ref(), value)?;
            let text = value
                .get_ref()
                .as_bool()
                .map_or(typed.text, |on| u8::from(on).to_string());
            Ok(Typed {
                text: format!("{}={text}", name.get_ref()),
                place: typed.place,
            })
        };
        defines.iter().map(define).collect()
    }

    fn settings(&self, table: &DeTable<'_>) -> Result<Settings> {
        let archs = self.list(table, "archs")?;
        if let Some(empty) = table.get("archs").filter(|_| archs.is_empty()) {
            return Err(Error::config(
                &self.place(empty.span().start),
                "`archs` is empty",
                "name one, or remove the key",
            ));
        }
        Ok(Settings {
            include: self.list(table, "include")?,
            system_include: self.list(table, "system_include")?,
            virtual_arch: self.one(table, "virtual_arch")?,
            ptx: self.one(table, "ptx")?,
            require_arch: self.one(table, "require_arch")?,
            defines: self.defines(table)?,
            flags: self.list(table, "flags")?,
            archs,
            lineinfo: self.switch(table, "lineinfo")?,
            debug: self.switch(table, "debug")?,
            share_front_end: self.switch(table, "share_front_end")?,
        })
    }

    fn clause(&self, table: &DeTable<'_>) -> Result<Clause> {
        Ok(Clause {
            features: self.list(table, "feature")?,
            min_arch: self.one(table, "min_arch")?,
            below_arch: self.one(table, "below_arch")?,
            target: self.one(table, "target")?,
            min_toolkit: self.one(table, "min_toolkit")?,
            below_toolkit: self.one(table, "below_toolkit")?,
            profile: self.one(table, "profile")?,
            sources: self.list(table, "sources")?,
            exclude: self.list(table, "exclude")?,
            cfgs: self.list(table, "cfg")?,
            settings: self.settings(table)?,
        })
    }

    fn files(&self, entry: &DeTable<'_>) -> Result<Vec<FileSettings>> {
        let mut files = Vec::new();
        for (place, table) in self.tables(entry, "file")? {
            self.check_keys(table, &[FILE], "in a `file` table")?;
            let sources = self.list(table, "sources")?;
            if sources.is_empty() {
                return Err(Error::config(
                    &place,
                    "this `file` table names no file",
                    "add `sources`",
                ));
            }
            files.push(FileSettings {
                sources,
                settings: self.settings(table)?,
            });
        }
        Ok(files)
    }

    fn variants(&self, table: &DeTable<'_>) -> Result<Vec<Axis>> {
        let mut variants = Vec::new();
        for (_, axes) in self.tables(table, "variants")? {
            for (key, _) in axes {
                let values = self.list(axes, key.get_ref())?;
                variants.push(Axis {
                    key: Typed::new(key.get_ref().as_ref(), &self.place(key.span().start)),
                    values: values.into_iter().map(|value| value.text).collect(),
                });
            }
        }
        Ok(variants)
    }

    fn exclude_variants(&self, table: &DeTable<'_>) -> Result<Vec<Vec<Typed>>> {
        let mut rules = Vec::new();
        for (place, pairs) in self.tables(table, "exclude_variants")? {
            let mut rule = Vec::new();
            for (key, value) in pairs {
                let value = self.scalar(key.get_ref(), value)?.text;
                rule.push(Typed::new(format!("{}={value}", key.get_ref()), &place));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    fn entry(&self, table: &DeTable<'_>, heading: &str, place: String) -> Result<Entry> {
        let own = if heading == "module" { MODULE } else { LIBRARY };
        self.check_keys(
            table,
            &[ENTRY, SETTINGS, own],
            &format!("in a [[{heading}]]"),
        )?;
        let kind = match self
            .one(table, "kind")?
            .map(|kind| (kind.text.to_ascii_lowercase(), kind.place))
        {
            None if heading == "module" => Kind::Module,
            None => Kind::Shared,
            Some((kind, _)) if kind == "shared" => Kind::Shared,
            Some((kind, _)) if kind == "static" => Kind::Static,
            Some((kind, place)) => {
                return Err(Error::config(
                    &place,
                    format!("unknown kind `{kind}`"),
                    "write \"shared\" or \"static\"",
                ));
            }
        };
        let mut when = Vec::new();
        for (_, clause) in self.tables(table, "when")? {
            self.check_keys(clause, &[CONDITIONS, FILE, WHEN], "in a `when` table")?;
            when.push(self.clause(clause)?);
        }
        Ok(Entry {
            kind,
            place,
            name: self.one(table, "name")?,
            own: self.clause(table)?,
            when,
            files: self.files(table)?,
            per_arch: self.switch(table, "per_arch")?.unwrap_or(false),
            variants: self.variants(table)?,
            exclude_variants: self.exclude_variants(table)?,
            fatbin: self.switch(table, "fatbin")?.unwrap_or(false),
            rdc: self.switch(table, "rdc")?.unwrap_or(false),
            no_pic: !self.switch(table, "pic")?.unwrap_or(true),
            cudart: self.one(table, "cudart")?,
            links: self.list(table, "links")?,
            link_search: self.list(table, "link_search")?,
        })
    }
}
