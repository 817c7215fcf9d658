//! Works out the type of a C declaration, and defines the structs and enums that it meets.
//!
//! `None` always means that the type is not understood. A pointer to such a type is a pointer to `void`.

use super::attributes::Attributed;
use super::builtin::{self, Longs};
use super::declarations::{Declarations, Tagged};
use super::widths::{Width, Widths, is_wide_type};
use super::{Definitions, enums, layout::Layout};
use crate::interface::lexer::{closing, declared_name, find, is_word, separated, split_before};
use crate::interface::types::MAX_NESTING;
use crate::interface::{Access, Body, Definition, Edition, Number, Type, names};
use cukiln_stamp::{image, text::join};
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
    edition: Edition,
    longs: Longs,
    widths: &'a Widths<'a>,
    /// What `long long` is in the declaration that is being read, if that is known.
    width: Option<Width>,
    /// The name of the struct that is being read.
    owner: &'a str,
    /// Each tag's type. It is `None` while being worked out, so a pointer back to it is `void`.
    by_tag: HashMap<&'a str, Option<Resolved>>,
    depth: usize,
    pub definitions: Definitions,
}

impl<'a> Resolver<'a> {
    pub fn new(
        declarations: &'a Declarations<'a>,
        edition: Edition,
        longs: Longs,
        widths: &'a Widths<'a>,
    ) -> Self {
        Self {
            edition,
            widths,
            width: None,
            owner: "",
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
        let width = if written.iter().any(|word| is_wide_type(word)) {
            Some(Width::Wide)
        } else {
            written.contains(&"long").then_some(Width::Narrow)
        };
        let resolved = self.with_width(width, |resolver| resolver.unnamed_declaration(declared));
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
        self.named_enum(&names::from_source(&written.join(" ")), repr)
    }

    /// The tag and the declaration of the only enum that `is_meant` by its tag.
    fn find_enum(&self, is_meant: impl Fn(&str) -> bool) -> Option<(&'a str, &'a Tagged<'a>)> {
        let all = self.declarations.tagged.iter();
        let mut found = all.filter(|(tag, tagged)| tagged.keyword == "enum" && is_meant(tag));
        match (found.next(), found.next()) {
            (Some((tag, tagged)), None) => Some((tag, tagged)),
            _ => None,
        }
    }

    /// The name of the constant with `value` in the only enum that `is_meant` by its tag.
    pub fn enumerator(&self, is_meant: impl Fn(&str) -> bool, value: i128) -> Option<String> {
        let (_, tagged) = self.find_enum(is_meant)?;
        let found = enums::enumerators(&tagged.body)?
            .into_iter()
            .find(|known| known.value == value);
        found.map(|enumerator| enumerator.name)
    }

    /// The enum with this `name`, which has its namespaces in it, if its integer is as large as `repr`.
    pub fn named_enum(&mut self, name: &str, repr: Number) -> Option<Type> {
        let (tag, tagged) = self.find_enum(|tag| names::of_type(tag) == name)?;
        if !self.by_tag.contains_key(tag) {
            let resolved = enums::read(&tagged.body, &[repr]).map(|read| self.define(tag, read));
            self.by_tag.insert(tag, resolved);
        }
        let resolved = self.by_tag[tag].as_ref()?;
        (resolved.size == repr.size()).then(|| resolved.ty.clone())
    }

    /// The type of a declaration without attributes: a specifier, any stars, a name, and any array bounds.
    pub fn declaration(&mut self, tokens: &[&'a str]) -> Option<Resolved> {
        let width = declared_name(tokens).and_then(|name| {
            self.widths.of(
                self.owner,
                names::of_inherited(name).unwrap_or(names::unqualified(name)),
            )
        });
        self.with_width(width, |resolver| resolver.unnamed_declaration(tokens))
    }

    fn with_width<T>(&mut self, width: Option<Width>, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.width;
        if self.edition == Edition::Second {
            self.width = width;
        }
        let result = work(self);
        self.width = outer;
        result
    }

    /// As `declaration`, where the name says nothing of its width.
    fn unnamed_declaration(&mut self, tokens: &[&'a str]) -> Option<Resolved> {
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

    pub fn specifier(&mut self, words: &[&'a str]) -> Option<Resolved> {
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
            _ => self.integer(words).map(Resolved::from),
        };
        self.depth -= 1;
        resolved
    }

    fn integer(&self, words: &[&str]) -> Option<Number> {
        let is_long_long = words.iter().filter(|word| **word == "long").count() == 2;
        match (self.width, words.contains(&"unsigned")) {
            (Some(Width::Wide), true) if is_long_long => Some(Number::U128),
            (Some(Width::Wide), false) if is_long_long => Some(Number::I128),
            (Some(Width::Narrow), true) if is_long_long => Some(Number::U64),
            (Some(Width::Narrow), false) if is_long_long => Some(Number::I64),
            (Some(Width::Either), _) if is_long_long => None,
            _ => builtin::integer(words, self.longs),
        }
    }

    fn typedef(&mut self, name: &str) -> Option<Resolved> {
        let typedef = Attributed::read(&self.declarations.typedefs[name])?;
        if typedef.align > 1 || typedef.packed {
            return None;
        }
        // The toolkit's own names for the wide types are typedefs that no source declares.
        if is_wide_type(name) {
            return self.with_width(Some(Width::Wide), |resolver| {
                resolver.unnamed_declaration(&typedef.tokens)
            });
        }
        self.declaration(&typedef.tokens)
    }

    fn tagged(&mut self, tag: &'a str) -> Option<Resolved> {
        if let Some(known) = self.by_tag.get(tag) {
            return known.clone();
        }
        self.by_tag.insert(tag, None);
        let later = match self.edition {
            Edition::First => None,
            Edition::Second => builtin::later_cuda_type(tag, self.longs),
        };
        let resolved = builtin::cuda_type(tag, self.longs)
            .or(later)
            .or_else(|| self.users_type(tag));
        self.by_tag.insert(tag, resolved.clone());
        resolved
    }

    fn users_type(&mut self, tag: &'a str) -> Option<Resolved> {
        let tagged = self.declarations.tagged.get(tag)?;
        let definition = match tagged.keyword {
            // The front end lowers an enum of any other width to its integer.
            "enum" => enums::read(&tagged.body, &[Number::I32, Number::U32])?,
            _ => {
                let outer = std::mem::replace(&mut self.owner, names::unqualified(tag));
                let definition = self.aggregate(&self.type_name(tag), tagged);
                self.owner = outer;
                definition?
            }
        };
        Some(self.define(tag, definition))
    }

    fn aggregate(&mut self, name: &str, tagged: &Tagged<'a>) -> Option<Definition> {
        let own = Attributed::read(&tagged.attributes)?;
        let pack = if own.packed { Some(1) } else { tagged.pack };
        let mut layout = Layout::new(self.edition, tagged.keyword, pack, own.align);
        for member in separated(&tagged.body, ";") {
            if let [keyword @ ("struct" | "union"), "{", body @ .., "}"] = member
                && self.edition == Edition::Second
                && pack.is_none()
            {
                let inner = Tagged {
                    keyword,
                    body: body.to_vec(),
                    attributes: Vec::new(),
                    pack,
                };
                self.add_anonymous(name, &inner, tagged.keyword, &mut layout)?;
                continue;
            }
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

    /// Adds a member that has no name to the `layout` of the type `outer`. Rust has no such members, so
    /// a union gets one from those of its own, as `f_or_i`.
    fn add_anonymous(
        &mut self,
        outer: &str,
        inner: &Tagged<'a>,
        outer_keyword: &str,
        layout: &mut Layout,
    ) -> Option<()> {
        let definition = self.aggregate(outer, inner)?;
        if inner.keyword == "struct" && outer_keyword == "struct" {
            layout.add_members(&definition);
            return Some(());
        }
        let members = definition
            .body
            .fields()
            .iter()
            .filter(|field| !field.is_padding());
        let name = join(
            members.map(|field| &field.name),
            if inner.keyword == "union" {
                "_or_"
            } else {
                "_and_"
            },
        );
        layout.add(
            &name,
            self.define_as(&format!("{outer}_{name}"), definition),
            1,
        );
        Some(())
    }

    fn type_name(&self, tag: &str) -> String {
        match self.edition {
            Edition::First => names::of_type(tag),
            Edition::Second => names::of_type_with_enums(tag, |name, value| {
                self.enumerator(|tag| names::unqualified(tag) == name, value)
            }),
        }
    }

    fn define(&mut self, tag: &str, definition: Definition) -> Resolved {
        self.define_as(&self.type_name(tag), definition)
    }

    fn define_as(&mut self, name: &str, definition: Definition) -> Resolved {
        let Definition { size, align, .. } = definition;
        let has_repr_align = match definition.body {
            Body::Enum { .. } => false,
            Body::Struct { pack, .. } => pack.is_none(),
            Body::Opaque | Body::Union { .. } => true,
        };
        let ty = self.definitions.add(name, definition);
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
