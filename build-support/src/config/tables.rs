//! The tables of kernels.toml, and the keys that each may have.

use super::parse::{TomlReader, Value};
use super::{Axis, Budget, Clause, Entry, FileSettings, Headers, Kind, Settings, Spanned};
use crate::{Error, Result};
use toml::de::DeTable;

pub(super) const SETTINGS: &[&str] = &[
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
    "budget",
];
pub(super) const SET: &[&str] = &[
    "name",
    "version",
    "prebuilt",
    "package_archs",
    "optional",
    "compress",
    "bindings",
    "prefer_prebuilt",
    "compile_commands",
    "headers",
    "types",
    "module",
    "library",
];
pub(super) const ENTRY: &[&str] = &[
    "name",
    "sources",
    "exclude",
    "min_arch",
    "below_arch",
    "min_toolkit",
    "feature",
    "cfg",
    "when",
    "file",
];
pub(super) const MODULE: &[&str] = &[
    "variants",
    "exclude_variants",
    "instantiate",
    "fatbin",
    "rdc",
];
pub(super) const LIBRARY: &[&str] = &[
    "kind",
    "per_arch",
    "rdc",
    "pic",
    "cudart",
    "links",
    "link_search",
];
pub(super) const CONDITIONS: &[&str] = &[
    "feature",
    "min_arch",
    "below_arch",
    "min_toolkit",
    "below_toolkit",
    "profile",
    "target",
];
pub(super) const WHEN: &[&str] = &["exclude", "cfg", "lineinfo", "debug"];
pub(super) const FILE: &[&str] = &[
    "sources",
    "include",
    "system_include",
    "defines",
    "flags",
    "archs",
];

impl TomlReader<'_> {
    fn defines(&self, table: &DeTable<'_>) -> Result<Vec<Spanned>> {
        let Some(defines) = table
            .get("defines")
            .and_then(|value| value.get_ref().as_table())
        else {
            return self.list(table, "defines");
        };
        let define = |(name, value): (&toml::Spanned<std::borrow::Cow<'_, str>>, &Value<'_>)| {
            let spanned = self.scalar(name.get_ref(), value)?;
            let text = value
                .get_ref()
                .as_bool()
                .map_or(spanned.text, |on| u8::from(on).to_string());
            Ok(Spanned {
                text: format!("{}={text}", name.get_ref()),
                place: spanned.place,
            })
        };
        defines.iter().map(define).collect()
    }

    pub(super) fn settings(&self, table: &DeTable<'_>) -> Result<Settings> {
        let archs = self.list(table, "archs")?;
        if archs.is_empty()
            && let Some(empty) = table.get("archs")
        {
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
            budget: Budget {
                named: self.pairs(table, "budget")?,
            },
            defines: self.defines(table)?,
            flags: self.list(table, "flags")?,
            are_arguments: false,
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

    /// The keys and the values of the table `name`.
    pub(super) fn pairs(
        &self,
        parent: &DeTable<'_>,
        name: &str,
    ) -> Result<Vec<(Spanned, Spanned)>> {
        let mut pairs = Vec::new();
        for (_, table) in self.tables(parent, name)? {
            for (key, value) in table {
                let value = self.scalar(key.get_ref(), value)?;
                pairs.push((Spanned::new(key.get_ref().as_ref(), &value.place), value));
            }
        }
        Ok(pairs)
    }

    pub(super) fn headers(&self, set: &DeTable<'_>) -> Result<Vec<Headers>> {
        let mut all = Vec::new();
        for (place, table) in self.tables(set, "headers")? {
            self.check_keys(
                table,
                &[&["name", "url", "sha256", "git", "rev", "include"]],
                "in a [[headers]]",
            )?;
            all.push(Headers {
                name: self.one(table, "name")?.unwrap_or(Spanned::new("", &place)),
                url: self.one(table, "url")?,
                sha256: self.one(table, "sha256")?,
                git: self.one(table, "git")?,
                rev: self.one(table, "rev")?,
                include: self.list(table, "include")?,
            });
        }
        Ok(all)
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
                    key: Spanned::new(key.get_ref().as_ref(), &self.place(key.span().start)),
                    values: values.into_iter().map(|value| value.text).collect(),
                });
            }
        }
        Ok(variants)
    }

    fn exclude_variants(&self, table: &DeTable<'_>) -> Result<Vec<Vec<Spanned>>> {
        let mut rules = Vec::new();
        for (place, pairs) in self.tables(table, "exclude_variants")? {
            let mut rule = Vec::new();
            for (key, value) in pairs {
                let value = self.scalar(key.get_ref(), value)?.text;
                rule.push(Spanned::new(format!("{}={value}", key.get_ref()), &place));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    pub(super) fn entry(&self, table: &DeTable<'_>, heading: &str, place: String) -> Result<Entry> {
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
            instantiate: self.list(table, "instantiate")?,
            fatbin: self.switch(table, "fatbin")?.unwrap_or(false),
            rdc: self.switch(table, "rdc")?.unwrap_or(false),
            no_pic: !self.switch(table, "pic")?.unwrap_or(true),
            cudart: self.one(table, "cudart")?,
            links: self.list(table, "links")?,
            link_search: self.list(table, "link_search")?,
        })
    }
}
