//! An *interface*: the kernels and globals of a module or the functions of a library, with their types.
//!
//! [`recover()`] reads a module's from what the compiler wrote, and `launchers` a library's. `merge` joins those of
//! several archs, `text` stores one, and `codegen` turns it into Rust. Names and [`Interface::digest`] are in users'
//! code and in stamps, so they must not change between releases: see [`Api`].

mod api;
mod codeview;
pub(crate) mod coff;
mod definitions;
mod dwarf;
pub(crate) mod file;
pub(crate) mod launchers;
mod lexer;
mod merge;
mod names;
mod portable;
mod recover;
mod scope;
mod text;
mod types;

pub(crate) use api::{Api, Edition, Topic};
pub(crate) use names::{readable, stable};
pub(crate) use recover::{Doubt, FrontEndOutput, Layouts, from_ptx, has_unread_pointer, recover};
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
    pub items: BTreeMap<String, Item>,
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
    /// Its fields all have the offset zero.
    Union { fields: Vec<Field> },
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

/// Something that a program uses by its symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    pub kind: Kind,
    /// Its C++ name as one identifier. Overloads share it.
    pub name: String,
    /// The archs whose images or libraries have it.
    pub archs: Vec<String>,
    /// A global has one, for its value. A function's result comes first, under the name [`RESULT`].
    pub params: Vec<Param>,
    pub template: Option<Template>,
}

/// No parameter can have this name, since it is a keyword of C.
pub(crate) const RESULT: &str = "return";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Kernel,
    /// A `__device__` or `__constant__` variable.
    Global,
    /// An `extern "C"` function of a library.
    Function,
}

/// What a kernel is an instance of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Template {
    /// The template's C++ name as one identifier.
    pub name: String,
    pub arguments: Vec<TemplateArgument>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TemplateArgument {
    Type(Type),
    /// An integer, a `bool` or an enum.
    Value(Type, i128),
    /// Anything that Rust has no form for, as one identifier.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Param {
    pub name: String,
    pub ty: Type,
    pub size: usize,
}

impl Field {
    /// The bytes that fill a gap between a struct's members.
    pub fn padding(offset: usize, size: usize) -> Self {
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

impl Body {
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Struct { fields, .. } | Self::Union { fields } => fields,
            Self::Enum { .. } | Self::Opaque => &[],
        }
    }
}

impl Definition {
    /// A class with no members. It has a size all the same.
    fn empty_class(align: usize) -> Self {
        let fields = vec![Field::padding(0, align)];
        Self {
            size: align,
            align,
            body: Body::Struct { pack: None, fields },
        }
    }

    pub fn is_empty_class(&self) -> bool {
        *self == Self::empty_class(self.align)
    }
}

impl Item {
    pub fn new(kind: Kind, name: String, params: Vec<Param>) -> Self {
        Self {
            kind,
            name,
            archs: Vec::new(),
            params,
            template: None,
        }
    }

    fn param_types(&self) -> impl Iterator<Item = &Type> {
        self.params.iter().map(|param| &param.ty)
    }

    /// Those, and the types in its template's arguments.
    fn all_types(&self) -> impl Iterator<Item = &Type> {
        let arguments = self
            .template
            .iter()
            .flat_map(|template| &template.arguments);
        self.param_types()
            .chain(arguments.filter_map(|argument| match argument {
                TemplateArgument::Type(ty) | TemplateArgument::Value(ty, _) => Some(ty),
                TemplateArgument::Other(_) => None,
            }))
    }
}

impl Interface {
    /// Its items of one kind, with their symbols.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&String, &Item)> {
        self.items.iter().filter(move |(_, item)| item.kind == kind)
    }

    /// The definitions that `types` use, directly or through fields.
    pub fn needed_by<'a>(
        &'a self,
        types: impl IntoIterator<Item = &'a Type>,
    ) -> impl Iterator<Item = (&'a String, &'a Definition)> {
        let mut waiting: Vec<_> = types.into_iter().collect();
        let mut names = BTreeSet::new();
        while let Some(ty) = waiting.pop() {
            if let Some(name) = ty.defined_name()
                && names.insert(name)
                && let Some(definition) = self.types.get(name)
            {
                waiting.extend(definition.body.fields().iter().map(|field| &field.ty));
            }
        }
        names
            .into_iter()
            .filter_map(|name| self.types.get_key_value(name))
    }

    /// Drops the definitions that no item needs.
    fn prune(&mut self) {
        let needed = self.needed_by(self.items.values().flat_map(Item::all_types));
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

    /// The [expansion](Self::expansion) of an item's parameters.
    pub fn signature(&self, item: &Item) -> String {
        // Otherwise a result would pass for a first parameter.
        let has_result = item
            .params
            .first()
            .is_some_and(|first| first.name == RESULT);
        format!(
            "{}{}",
            if has_result { "returns " } else { "" },
            self.expansion(item.param_types())
        )
    }

    /// The interface hash: symbols and types, but neither parameters' names nor archs.
    pub fn digest(&self) -> Digest {
        let mut signatures = String::new();
        for (symbol, item) in &self.items {
            signatures += &format!("\n{symbol} {}", self.signature(item));
        }
        Hasher::new("interface").field(signatures).finish()
    }

    /// Marks every item as being in `archs`, which are separated by commas, or are `-` for none.
    pub fn built_for(mut self, archs: &str) -> Self {
        for item in self.items.values_mut() {
            item.archs = text::parse_archs(archs);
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
        let signature = interface.signature(&interface.items["k"]);
        assert_eq!(signature.lines().count(), 50_000);
    }
}
