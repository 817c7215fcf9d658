//! A module's interface: its kernels, their parameters' types, and the structs and enums that those use.
//!
//! [`recover()`] reads one from what the compiler wrote, `merge` joins those of several archs, `text` stores one, and
//! `codegen` turns it into Rust. Names and [`Interface::digest`] are in users' code and in stamps, so they must not
//! change between releases.

pub(crate) mod file;
mod merge;
mod names;
mod recover;
mod scope;
mod text;
mod types;

pub(crate) use names::stable;
pub(crate) use recover::{from_ptx, recover};
pub(crate) use scope::{Scope, rust_identifier};
pub(crate) use types::{Access, CudaType, Number, Type};

use crate::base::names::{identifier, is_identifier};
use cukiln_stamp::{Digest, Hasher};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interface {
    /// By name.
    pub types: BTreeMap<String, Definition>,
    /// By symbol.
    pub kernels: BTreeMap<String, Kernel>,
}

/// A type that the user's code defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Definition {
    pub size: usize,
    pub align: usize,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    Enum {
        repr: Number,
        enumerators: Vec<Enumerator>,
    },
    Struct {
        /// The most that a field is aligned to, if the struct is packed.
        pack: Option<usize>,
        fields: Vec<Field>,
    },
    /// Only its size and alignment are known, or Rust has no form for it.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Enumerator {
    pub name: String,
    pub value: i128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub name: String,
    pub ty: Type,
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kernel {
    /// Its C++ name as one identifier. Overloads share it.
    pub name: String,
    /// The archs whose images have it.
    pub archs: Vec<String>,
    pub params: Vec<Param>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Param {
    pub name: String,
    pub ty: Type,
    pub size: usize,
}

impl Field {
    /// The bytes that fill a gap between a struct's members.
    fn padding(offset: usize, size: usize) -> Self {
        Self {
            name: format!("_pad{offset}"),
            ty: Type::array(size, Type::Number(Number::U8)),
            offset,
            size,
        }
    }

    pub fn is_padding(&self) -> bool {
        *self == Self::padding(self.offset, self.size)
    }
}

impl Kernel {
    fn param_types(&self) -> impl Iterator<Item = &Type> {
        self.params.iter().map(|param| &param.ty)
    }
}

impl Interface {
    /// The definitions that `types` use, directly or through fields.
    fn needed_by<'a>(
        &'a self,
        types: impl IntoIterator<Item = &'a Type>,
    ) -> impl Iterator<Item = (&'a String, &'a Definition)> {
        let mut waiting: Vec<_> = types.into_iter().collect();
        let mut names = BTreeSet::new();
        while let Some(ty) = waiting.pop() {
            if let Some(name) = ty.defined_name()
                && names.insert(name)
                && let Some(definition) = self.types.get(name)
                && let Body::Struct { fields, .. } = &definition.body
            {
                waiting.extend(fields.iter().map(|field| &field.ty));
            }
        }
        names
            .into_iter()
            .filter_map(|name| self.types.get_key_value(name))
    }

    /// Drops the definitions that no kernel needs.
    fn prune(&mut self) {
        let needed = self.needed_by(self.kernels.values().flat_map(Kernel::param_types));
        let needed: BTreeSet<_> = needed.map(|(name, _)| name.clone()).collect();
        self.types.retain(|name, _| needed.contains(name));
    }

    /// Some types, and every definition that they need. Two such texts are equal exactly when the types' layouts and
    /// meanings are.
    pub fn expansion<'a>(&'a self, types: impl IntoIterator<Item = &'a Type>) -> String {
        let types: Vec<_> = types.into_iter().collect();
        let mut text: String = types.iter().map(|ty| format!("{ty} ")).collect();
        for (name, definition) in self.needed_by(types) {
            text += &definition.line(name);
        }
        text
    }

    /// The [expansion](Self::expansion) of a kernel's parameters.
    pub fn signature(&self, kernel: &Kernel) -> String {
        self.expansion(kernel.param_types())
    }

    /// The interface hash: symbols and types, but neither parameters' names nor archs.
    pub fn digest(&self) -> Digest {
        let mut signatures = String::new();
        for (symbol, kernel) in &self.kernels {
            signatures += &format!("\n{symbol} {}", self.signature(kernel));
        }
        Hasher::new("interface").field(signatures).finish()
    }

    /// Marks every kernel as being in `archs`, which are separated by commas, or are `-` for none.
    pub fn built_for(mut self, archs: &str) -> Self {
        for kernel in self.kernels.values_mut() {
            kernel.archs = text::parse_archs(archs);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Digest {
        Interface::parse(text.lines()).unwrap().digest()
    }

    #[test]
    fn the_digest_covers_types_but_neither_parameters_names_nor_archs() {
        let original = "enum E 4 4 i32 A=0\nstruct S 8 8 0 e:&#E:0:8\nopaque Unused 2 2\nkernel k k sm_80 s:*#S:8";
        for (old, new, is_same) in [
            ("s:*", "t:*", true),
            ("sm_80", "sm_90", true),
            ("Unused 2", "Unused 4", true),
            ("kernel k", "kernel j", false),
            ("*#S", "&#S", false),
            ("e:&", "f:&", false),
            ("A=0", "A=1", false),
        ] {
            let edited = original.replace(old, new);
            assert_eq!(digest(&edited) == digest(original), is_same, "{edited}");
        }
    }

    #[test]
    fn a_long_chain_of_structs_needs_no_deep_stack() {
        let links = (0..50_000).map(|n| format!("struct S{n} 8 8 0 next:*#S{}:0:8\n", n + 1));
        let text = links.collect::<String>() + "kernel k k - first:*#S0:8";
        let interface = Interface::parse(text.lines()).unwrap();
        let signature = interface.signature(&interface.kernels["k"]);
        assert_eq!(signature.lines().count(), 50_000);
    }
}
