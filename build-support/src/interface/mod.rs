//! A module's kernels and their parameters' types, and the text that stores them:
//!
//! ```text
//! enum Mode 4 4 i32 A=0 B=5
//! struct Params 16 8 0 n:i32:0:4 x:&f32:8:8
//! opaque Bits 4 4
//! kernel _Z5scale6ParamsPf scale sm_80,sm_90 p:#Params:16 y:*f32:8
//! ```
//!
//! A definition has its size and alignment; a struct then its packing and each field's type, offset and size. A kernel
//! has its symbol, its name, the archs that have it and each parameter's type and size. A type is a built-in's name,
//! `void`, `#Defined`, `&T` or `*T` for a const or mutable pointer, or `[N]T`.

mod declarations;
pub(crate) mod file;
mod names;
mod recover;

pub(crate) use names::{rust_identifier, stable, unique};
pub(crate) use recover::{from_ptx, recover};

use cukiln_stamp::{Digest, Hasher};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interface {
    pub types: BTreeMap<String, Definition>,
    /// By symbol.
    pub kernels: BTreeMap<String, Kernel>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Definition {
    pub size: usize,
    pub align: usize,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    Enum {
        repr: String,
        values: Vec<(String, i128)>,
    },
    /// `pack` is 0 unless the struct is packed.
    Struct {
        pack: usize,
        fields: Vec<(Param, usize)>,
    },
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kernel {
    pub name: String,
    /// Separated by commas, or `-` for none.
    pub archs: String,
    pub params: Vec<Param>,
}

/// A parameter or a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Param {
    pub name: String,
    pub ty: String,
    pub size: usize,
}

/// The definition that the type `ty` is, holds or points to.
pub(crate) fn defined(ty: &str) -> Option<&str> {
    ty.split_once('#').map(|(_, name)| name)
}

impl Interface {
    pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut interface = Self::default();
        for line in lines.into_iter().filter(|line| !line.trim().is_empty()) {
            interface
                .parse_line(line)
                .ok_or_else(|| format!("cannot read `{line}`"))?;
        }
        Ok(interface)
    }

    fn parse_line(&mut self, line: &str) -> Option<()> {
        let mut words = line.split_ascii_whitespace();
        let (keyword, key) = (words.next()?, words.next()?.to_owned());
        let param = |name: &str, ty: &str, size: &str| {
            Some(Param {
                name: name.into(),
                ty: ty.into(),
                size: size.parse().ok()?,
            })
        };
        if keyword == "kernel" {
            let (name, archs) = (words.next()?.into(), words.next()?.into());
            let params = words.map(|word| {
                word.split_once(':').and_then(|(name, rest)| {
                    rest.split_once(':')
                        .and_then(|(ty, size)| param(name, ty, size))
                })
            });
            self.kernels.insert(
                key,
                Kernel {
                    name,
                    archs,
                    params: params.collect::<Option<_>>()?,
                },
            );
            return Some(());
        }
        let (size, align) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let body = match keyword {
            "opaque" => Body::Opaque,
            "enum" => {
                let value = |word: &str| {
                    word.split_once('=')
                        .and_then(|(name, value)| Some((name.into(), value.parse().ok()?)))
                };
                Body::Enum {
                    repr: words.next()?.into(),
                    values: words.map(value).collect::<Option<_>>()?,
                }
            }
            "struct" => {
                let field = |word: &str| match word.split(':').collect::<Vec<_>>()[..] {
                    [name, ty, offset, size] => {
                        Some((param(name, ty, size)?, offset.parse().ok()?))
                    }
                    _ => None,
                };
                Body::Struct {
                    pack: words.next()?.parse().ok()?,
                    fields: words.map(field).collect::<Option<_>>()?,
                }
            }
            _ => return None,
        };
        self.types.insert(key, Definition { size, align, body });
        Some(())
    }

    /// Adds the names of the definitions that `ty` needs to `found`.
    fn reach<'a>(&'a self, ty: &'a str, found: &mut BTreeSet<&'a str>) {
        if let Some(name) = defined(ty).filter(|name| found.insert(name))
            && let Some(Definition {
                body: Body::Struct { fields, .. },
                ..
            }) = self.types.get(name)
        {
            fields
                .iter()
                .for_each(|(field, _)| self.reach(&field.ty, found));
        }
    }

    /// Some types, and every definition that they need: equal exactly when their layouts and meanings are.
    pub fn expansion<'a>(&'a self, types: impl IntoIterator<Item = &'a str>) -> String {
        let (mut text, mut found) = (String::new(), BTreeSet::new());
        for ty in types {
            text.extend([ty, " "]);
            self.reach(ty, &mut found);
        }
        for (name, definition) in found
            .into_iter()
            .filter_map(|name| self.types.get_key_value(name))
        {
            let _ = definition.write(name, &mut text);
        }
        text
    }

    pub fn signature(&self, kernel: &Kernel) -> String {
        self.expansion(kernel.params.iter().map(|param| param.ty.as_str()))
    }

    /// The interface hash: symbols and types, but neither parameters' names nor archs.
    pub fn digest(&self) -> Digest {
        let signatures: String = self
            .kernels
            .iter()
            .flat_map(|(symbol, kernel)| [format!("\n{symbol} "), self.signature(kernel)])
            .collect();
        Hasher::new("interface").field(signatures).finish()
    }

    /// Marks every kernel as being in `arch`.
    pub fn built_for(mut self, arch: &str) -> Self {
        self.kernels
            .values_mut()
            .for_each(|kernel| kernel.archs = arch.into());
        self
    }

    /// Takes the types that `other` knows for pointers that are `void` here. The front end describes a struct only to
    /// code that looks into it, which may be that of one arch or variant alone.
    pub fn learn_from(&mut self, other: &Self) {
        let mut learnt = BTreeSet::new();
        let mut learn = |ours: &mut Param, theirs: &Param| {
            let indirection = ours
                .ty
                .strip_suffix("void")
                .filter(|start| start.ends_with(['&', '*']));
            if indirection
                .and_then(|start| theirs.ty.strip_prefix(start))
                .is_some_and(|rest| rest.starts_with('#'))
            {
                ours.ty.clone_from(&theirs.ty);
                learnt.insert(theirs.ty.clone());
            }
        };
        let kernels: BTreeMap<_, _> = other
            .kernels
            .iter()
            .map(|(symbol, kernel)| (stable(symbol), kernel))
            .collect();
        for (symbol, ours) in &mut self.kernels {
            let theirs = kernels
                .get(&stable(symbol))
                .into_iter()
                .flat_map(|kernel| &kernel.params);
            ours.params
                .iter_mut()
                .zip(theirs)
                .for_each(|(ours, theirs)| learn(ours, theirs));
        }
        for (name, ours) in &mut self.types {
            if let (Body::Struct { fields: ours, .. }, Some(Body::Struct { fields: theirs, .. })) = (
                &mut ours.body,
                other.types.get(name).map(|theirs| &theirs.body),
            ) {
                ours.iter_mut()
                    .zip(theirs)
                    .for_each(|((ours, _), (theirs, _))| learn(ours, theirs));
            }
        }
        let mut needed = BTreeSet::new();
        learnt.iter().for_each(|ty| other.reach(ty, &mut needed));
        for (name, definition) in needed
            .into_iter()
            .filter_map(|name| other.types.get_key_value(name))
        {
            self.types
                .entry(name.clone())
                .or_insert_with(|| definition.clone());
        }
    }

    /// All the kernels of `parts`, less those whose signatures disagree. Returns the names of those too.
    pub fn merge(mut parts: Vec<Self>) -> (Self, Vec<String>) {
        if parts.len() <= 1 {
            return (parts.pop().unwrap_or_default(), Vec::new());
        }
        let mut merged = Self::default();
        for part in &parts {
            for (name, definition) in &part.types {
                merged
                    .types
                    .entry(name.clone())
                    .or_insert_with(|| definition.clone());
            }
            for (symbol, kernel) in &part.kernels {
                let more = |known: &mut Kernel| {
                    known.archs += &format!(",{}", kernel.archs).replace(",-", "")
                };
                merged
                    .kernels
                    .entry(symbol.clone())
                    .and_modify(more)
                    .or_insert_with(|| kernel.clone());
            }
        }
        parts.iter().for_each(|part| merged.learn_from(part));
        parts.iter_mut().for_each(|part| part.learn_from(&merged));
        let mut conflicts = Vec::new();
        for (part, (symbol, kernel)) in parts
            .iter()
            .flat_map(|part| part.kernels.iter().map(move |kernel| (part, kernel)))
        {
            if merged
                .kernels
                .get(symbol)
                .is_some_and(|known| merged.signature(known) != part.signature(kernel))
            {
                conflicts.extend(merged.kernels.remove(symbol).map(|kernel| kernel.name));
            }
        }
        merged.prune();
        (merged, conflicts)
    }

    /// Drops the definitions that no kernel needs.
    fn prune(&mut self) {
        let mut found = BTreeSet::new();
        self.kernels
            .values()
            .flat_map(|kernel| &kernel.params)
            .for_each(|param| self.reach(&param.ty, &mut found));
        let found: BTreeSet<String> = found.into_iter().map(String::from).collect();
        self.types.retain(|name, _| found.contains(name));
    }
}

impl Definition {
    fn write(&self, name: &str, out: &mut impl Write) -> fmt::Result {
        let Self { size, align, body } = self;
        match body {
            Body::Opaque => write!(out, "opaque {name} {size} {align}")?,
            Body::Enum { repr, values } => {
                write!(out, "enum {name} {size} {align} {repr}")?;
                values
                    .iter()
                    .try_for_each(|(name, value)| write!(out, " {name}={value}"))?;
            }
            Body::Struct { pack, fields } => {
                write!(out, "struct {name} {size} {align} {pack}")?;
                fields
                    .iter()
                    .try_for_each(|(Param { name, ty, size }, offset)| {
                        write!(out, " {name}:{ty}:{offset}:{size}")
                    })?;
            }
        }
        writeln!(out)
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.types
            .iter()
            .try_for_each(|(name, definition)| definition.write(name, f))?;
        for (
            symbol,
            Kernel {
                name,
                archs,
                params,
            },
        ) in &self.kernels
        {
            write!(f, "kernel {symbol} {name} {archs}")?;
            params
                .iter()
                .try_for_each(|Param { name, ty, size }| write!(f, " {name}:{ty}:{size}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
