//! The sizes and offsets that cicc states in debug information, which confirm what the device file implies.
//!
//! The device file is C, and C can't say everything: it has `long long` for a 128-bit integer, and gives an empty class
//! no size.

use crate::interface::dwarf::{DebugInfo, Entry, at, tag};
use crate::interface::names;
use std::collections::HashMap;

/// More than the bases and typedefs of any real type.
const MAX_DEPTH: usize = 300;

#[derive(Clone, Copy)]
pub(super) struct StatedMember<'a> {
    pub kind: MemberKind<'a>,
    pub offset: usize,
    /// Its type, without pointers, arrays and typedefs.
    pub core: Option<&'a Entry<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemberKind<'a> {
    Named(&'a str),
    Anonymous,
    /// By its class's name, without namespaces or template arguments.
    Base(&'a str),
}

impl<'a> MemberKind<'a> {
    /// What the device file's member `name` stands for.
    pub fn of(name: &'a str) -> Self {
        let name = names::of_inherited(name).unwrap_or(name);
        match name.strip_prefix("__b_") {
            Some(class) => Self::Base(class),
            None => Self::Named(name),
        }
    }

    pub fn matches(self, stated: Self) -> bool {
        match (self, stated) {
            // The device file has the mangled name, where each word follows its length.
            (Self::Base(mangled), Self::Base(class)) => {
                mangled.contains(&format!("{}{class}", class.len()))
            }
            // Older toolkits describe the C struct, in which a base is a member with the device file's name for it.
            (_, Self::Named(name)) => self == Self::of(name),
            _ => self == stated,
        }
    }
}

pub(super) struct Stated<'a> {
    info: &'a DebugInfo<'a>,
    /// Kernels and globals.
    by_symbol: HashMap<&'a str, &'a Entry<'a>>,
}

impl<'a> Stated<'a> {
    pub fn new(info: &'a DebugInfo<'a>) -> Self {
        let entries = info.entries.values();
        let defined = entries.filter(|entry| !entry.has(at::DECLARATION));
        let by_symbol =
            defined.filter_map(|entry| Some((entry.text(at::OLD_LINKAGE_NAME)?, entry)));
        Self {
            info,
            by_symbol: by_symbol.collect(),
        }
    }

    /// The core of the type of a kernel's parameter number `index`, of `count`.
    pub fn parameter(&self, symbol: &str, index: usize, count: usize) -> Option<&'a Entry<'a>> {
        let kernel = *self.by_symbol.get(symbol)?;
        let parameters: Vec<_> = self.info.children(kernel, tag::PARAMETER).collect();
        if parameters.len() != count {
            return None;
        }
        self.core(parameters[index])
    }

    pub fn global(&self, symbol: &str) -> Option<&'a Entry<'a>> {
        self.core(self.by_symbol.get(symbol)?)
    }

    fn core(&self, holder: &'a Entry<'a>) -> Option<&'a Entry<'a>> {
        let inner = |entry: &&'a Entry<'a>| self.info.referent(entry, at::TYPE);
        let mut layers = std::iter::successors(inner(&holder), inner).take(MAX_DEPTH);
        layers.find(|layer| {
            matches!(
                layer.tag,
                tag::BUILT_IN | tag::ENUM | tag::STRUCT | tag::CLASS | tag::UNION
            )
        })
    }

    /// The members and bases of `class`, and those of its bases, by their offsets in it.
    pub fn members(&self, class: &'a Entry<'a>) -> Vec<StatedMember<'a>> {
        let mut members = Vec::new();
        self.add_members(class, 0, MAX_DEPTH, &mut members);
        members.sort_by_key(|member| member.offset);
        members
    }

    fn add_members(
        &self,
        class: &'a Entry<'a>,
        start: usize,
        depth: usize,
        members: &mut Vec<StatedMember<'a>>,
    ) {
        let bases = self.info.children(class, tag::BASE_CLASS);
        for entry in bases.chain(self.info.children(class, tag::MEMBER)) {
            let Some(offset) = entry.number::<usize>(at::OFFSET) else {
                continue;
            };
            let (offset, core) = (start + offset, self.core(entry));
            let kind = match (entry.tag, core) {
                (tag::BASE_CLASS, Some(base)) if depth > 0 => {
                    self.add_members(base, offset, depth - 1, members);
                    let name = base.text(at::NAME).unwrap_or_default();
                    MemberKind::Base(name.split('<').next().unwrap_or(name))
                }
                _ => entry
                    .text(at::NAME)
                    .map_or(MemberKind::Anonymous, MemberKind::Named),
            };
            members.push(StatedMember { kind, offset, core });
        }
    }
}
