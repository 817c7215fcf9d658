//! Works out the type of a C declaration, and defines the structs and enums that it meets.
//!
//! `None` always means that the type is not understood. A pointer to such a type is a pointer to `void`.

use super::builtin::{self, Longs};
use super::declarations::{Declarations, Tagged};
use super::tokens::{Attributed, closing, declared_name, find, is_word, separated, split_before};
use super::{Definitions, enums, layout::Layout};
use crate::interface::types::MAX_NESTING;
use crate::interface::{Access, Body, Definition, Number, Type, names};
use cukiln_stamp::image;
use std::collections::HashMap;

/// The longest chain of typedefs and structs that is followed.
const MAX_DEPTH: usize = 64;
/// Arrays are smaller than this, so that adding up sizes can't overflow.
const MAX_ARRAY_SIZE: usize = 1 << 40;

/// A type, with what is needed to place it in a struct or behind a pointer.
#[derive(Clone)]
pub(super) struct Resolved {
    pub ty: Type,
    pub size: usize,
    pub align: usize,
    pub is_const: bool,
    /// Whether its Rust form has `repr(align)`, which no packed struct may hold.
    pub has_repr_align: bool,
}

impl Resolved {
    pub fn new(ty: Type, size: usize, align: usize) -> Self {
        Self {
            ty,
            size,
            align,
            is_const: false,
            has_repr_align: false,
        }
    }

    fn pointer(target_is_const: bool, target: Option<Self>) -> Self {
        let access = if target_is_const {
            Access::Const
        } else {
            Access::Mutable
        };
        let target = target.filter(Self::can_nest).map(|target| target.ty);
        Self::new(Type::pointer(access, target.unwrap_or(Type::Void)), 8, 8)
    }

    fn array(self, length: usize) -> Option<Self> {
        let size = self.size.checked_mul(length)?;
        (size < MAX_ARRAY_SIZE && self.can_nest()).then(|| Self {
            ty: Type::array(length, self.ty),
            size,
            ..self
        })
    }

    fn can_nest(&self) -> bool {
        self.ty.nesting() < MAX_NESTING
    }
}

impl From<Number> for Resolved {
    fn from(number: Number) -> Self {
        Self::new(Type::Number(number), number.size(), number.size())
    }
}

pub(super) struct Resolver<'a> {
    declarations: &'a Declarations<'a>,
    longs: Longs,
    /// Each tag's type. It is `None` while being worked out, so a pointer back to it is `void`.
    by_tag: HashMap<&'a str, Option<Resolved>>,
    depth: usize,
    pub definitions: Definitions,
}

impl<'a> Resolver<'a> {
    pub fn new(declarations: &'a Declarations<'a>, longs: Longs) -> Self {
        Self {
            declarations,
            longs,
            by_tag: HashMap::new(),
            depth: 0,
            definitions: Definitions::new(),
        }
    }

    /// The type of a parameter, as the device file has `declared` it, the stub has `written` it, and the PTX's `table`
    /// confirms it.
    pub fn parameter(
        &mut self,
        declared: &[&'a str],
        written: &[&str],
        table: &image::Param<'_>,
    ) -> Option<Type> {
        let longs = self.longs;
        // By value, the table tells `long long` from a 128-bit integer.
        if declared.contains(&"long") && !declared.contains(&"*") {
            self.longs.long_long_is_ambiguous = false;
        }
        let resolved = self.declaration(declared);
        self.longs = longs;

        let Resolved {
            ty, size, align, ..
        } = resolved?;
        if size != table.size || Some(align) != table.align {
            return None;
        }
        match ty {
            Type::Number(repr) => Some(self.lowered_enum(written, repr).unwrap_or(ty)),
            _ => Some(ty),
        }
    }

    /// The enum that the stub has `written`, where the device file has only its integer `repr`.
    fn lowered_enum(&mut self, written: &[&str], repr: Number) -> Option<Type> {
        if !written.contains(&"enum") || written.contains(&"*") {
            return None;
        }
        let name = names::from_source(&written.join(" "));
        let all = self.declarations.tagged.iter();
        let mut namesakes =
            all.filter(|(tag, tagged)| tagged.keyword == "enum" && names::of_type(tag) == name);
        let (Some((&tag, tagged)), None) = (namesakes.next(), namesakes.next()) else {
            return None;
        };
        if !self.by_tag.contains_key(tag) {
            let resolved = enums::read(&tagged.body, &[repr]).map(|read| self.define(tag, read));
            self.by_tag.insert(tag, resolved);
        }
        let resolved = self.by_tag[tag].as_ref()?;
        (resolved.size == repr.size()).then(|| resolved.ty.clone())
    }

    /// The type of a declaration without attributes: a specifier, any stars, a name, and any array bounds.
    fn declaration(&mut self, tokens: &[&'a str]) -> Option<Resolved> {
        if let Some(open) = find(tokens, "(") {
            return pointer_to_function_or_array(tokens, open);
        }
        let (named, bounds) = split_before(tokens, "[");
        let (_name, unnamed) = named.split_last()?;
        let mut resolved = self.pointers(unnamed)?;
        for bound in bounds.rchunks(3) {
            let ["[", length, "]"] = bound else {
                return None;
            };
            resolved = resolved.array(length.parse().ok()?)?;
        }
        Some(resolved)
    }

    /// The type of a specifier and any stars, such as `const float *const *`.
    fn pointers(&mut self, tokens: &[&'a str]) -> Option<Resolved> {
        let (specifier, stars) = split_before(tokens, "*");
        let mut words = specifier.to_vec();
        words.retain(|word| *word != "const");
        let mut resolved = self.specifier(&words);
        let mut is_const = specifier.contains(&"const")
            || resolved.as_ref().is_some_and(|typedef| typedef.is_const);
        for token in stars {
            if *token == "*" {
                resolved = Some(Resolved::pointer(is_const, resolved));
            }
            is_const = *token == "const";
        }
        Some(Resolved {
            is_const,
            ..resolved?
        })
    }

    fn specifier(&mut self, words: &[&'a str]) -> Option<Resolved> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        if let Some(scalar) = builtin::scalar(words) {
            return Some(scalar);
        }
        self.depth += 1;
        let resolved = match *words {
            ["struct" | "union" | "enum", tag] => self.tagged(tag),
            [name] if self.declarations.typedefs.contains_key(name) => self.typedef(name),
            _ => builtin::integer(words, self.longs).map(Resolved::from),
        };
        self.depth -= 1;
        resolved
    }

    fn typedef(&mut self, name: &str) -> Option<Resolved> {
        let typedef = Attributed::read(&self.declarations.typedefs[name])?;
        if typedef.align > 1 || typedef.packed {
            return None;
        }
        self.declaration(&typedef.tokens)
    }

    fn tagged(&mut self, tag: &'a str) -> Option<Resolved> {
        if let Some(known) = self.by_tag.get(tag) {
            return known.clone();
        }
        self.by_tag.insert(tag, None);
        let resolved = builtin::cuda_type(tag, self.longs).or_else(|| self.users_type(tag));
        self.by_tag.insert(tag, resolved.clone());
        resolved
    }

    fn users_type(&mut self, tag: &str) -> Option<Resolved> {
        let tagged = self.declarations.tagged.get(tag)?;
        let definition = match tagged.keyword {
            // The front end lowers an enum of any other width to its integer.
            "enum" => enums::read(&tagged.body, &[Number::I32, Number::U32])?,
            _ => self.aggregate(tagged)?,
        };
        Some(self.define(tag, definition))
    }

    fn aggregate(&mut self, tagged: &Tagged<'a>) -> Option<Definition> {
        let own = Attributed::read(&tagged.attributes)?;
        let pack = if own.packed { Some(1) } else { tagged.pack };
        let mut layout = Layout::new(tagged.keyword, pack, own.align);
        for member in separated(&tagged.body, ";") {
            let member = Attributed::read(member)?;
            let is_bit_field = member.tokens.contains(&":");
            let defines_a_type = member.tokens.contains(&"{");
            let has_own_packing = member.packed || pack.is_some() && member.align > 1;
            if is_bit_field || defines_a_type || has_own_packing {
                return None;
            }
            let name = declared_name(&member.tokens)?;
            layout.add(name, self.declaration(&member.tokens)?, member.align);
        }
        layout.finish()
    }

    fn define(&mut self, tag: &str, definition: Definition) -> Resolved {
        let Definition { size, align, .. } = definition;
        let has_repr_align = match definition.body {
            Body::Enum { .. } => false,
            Body::Struct { pack, .. } => pack.is_none(),
            Body::Opaque => true,
        };
        let ty = self.definitions.add(&names::of_type(tag), definition);
        Resolved {
            has_repr_align,
            ..Resolved::new(ty, size, align)
        }
    }
}

/// The type of a declaration such as `float (*name)[4]`, whose first parenthesis is at `open`.
fn pointer_to_function_or_array(tokens: &[&str], open: usize) -> Option<Resolved> {
    let inner = &tokens[open + 1..closing(tokens, open)?];
    let is_pointer =
        inner.first() == Some(&"*") && inner.iter().all(|token| *token == "*" || is_word(token));
    is_pointer.then(|| Resolved::pointer(tokens[0] == "const", None))
}
