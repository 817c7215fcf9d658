//! Works out the type of a C declaration, and defines the structs and enums that it meets.
//!
//! `None` always means that the type is not understood. A pointer to such a type is a pointer to `void`.

use super::attributes::Attributed;
use super::builtin::{self, Longs};
use super::declarations::{Declarations, Tagged};
use super::stated::Stated;
use super::{Definitions, Doubt, enums};
use crate::interface::dwarf::{Entry, at};
use crate::interface::lexer::{closing, find, is_word, split_before};
use crate::interface::types::MAX_NESTING;
use crate::interface::{Access, Body, Definition, Edition, Number, Type, names};
use cukiln_stamp::image;
use std::collections::HashMap;

mod aggregates;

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

/// What the device file's `long long` stands for.
#[derive(Clone, Copy)]
enum Width {
    Bits64,
    Bits128,
}

fn is_wide_type(word: &str) -> bool {
    ["__int128", "__int128_t", "__uint128_t"].contains(&word)
}

const UNCONFIRMED: &str = "the compiler did not confirm its layout";

pub(super) struct Resolver<'a> {
    declarations: &'a Declarations<'a>,
    edition: Edition,
    longs: Longs,
    pub has_unread_pointer: bool,
    /// If there is this, a layout counts only where it agrees.
    stated: Option<&'a Stated<'a>>,
    /// For the declaration that is being read: its type as that has it, without pointers and arrays, and what the stub
    /// file tells of its width.
    core: Option<&'a Entry<'a>>,
    width: Option<Width>,
    pub doubt: Doubt,
    /// Why the last type that has no Rust form lacks one, and the same for each such tag.
    reason: Option<&'static str>,
    reasons: HashMap<&'a str, &'static str>,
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
        stated: Option<&'a Stated<'a>>,
    ) -> Self {
        Self {
            edition,
            stated,
            core: None,
            width: None,
            doubt: Doubt::None,
            reason: None,
            reasons: HashMap::new(),
            declarations,
            longs,
            has_unread_pointer: false,
            by_tag: HashMap::new(),
            depth: 0,
            definitions: Definitions::new(),
        }
    }

    /// Why the last parameter or global has no type, or points to or holds something that has none.
    pub fn take_reason(&mut self) -> Option<&'static str> {
        self.reason.take()
    }

    fn give_up<T>(&mut self, reason: &'static str) -> Option<T> {
        self.reason.get_or_insert(reason);
        None
    }

    /// The type of a kernel's parameter, as the device file has `declared` it, the stub has `written` it, and the PTX's
    /// table confirms it.
    pub fn parameter(
        &mut self,
        kernel: &image::Kernel<'_>,
        index: usize,
        declared: &[&'a str],
        written: &[&str],
    ) -> Option<Type> {
        let longs = self.longs;
        // By value, the table tells `long long` from a 128-bit integer.
        if declared.contains(&"long") && !declared.contains(&"*") {
            self.longs.long_long_is_ambiguous = false;
        }
        let width = if written.iter().any(|word| is_wide_type(word)) {
            Some(Width::Bits128)
        } else {
            written.contains(&"long").then_some(Width::Bits64)
        };
        let count = kernel.params.len();
        let core = self
            .stated
            .and_then(|stated| stated.parameter(kernel.name, index, count));
        self.reason = None;
        let resolved = self.within(core, width, |resolver| resolver.declaration(declared));
        self.longs = longs;

        let Some(Resolved {
            ty, size, align, ..
        }) = resolved
        else {
            return self.give_up("its declaration is not understood");
        };
        // There is nothing in it to name, and programs pass it as the bytes that it has always been.
        if self.is_empty_class(&ty) {
            return None;
        }
        let table = &kernel.params[index];
        if size != table.size || Some(align) != table.align {
            return self.give_up(UNCONFIRMED);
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

    pub fn global(&mut self, symbol: &str, declared: &[&'a str]) -> Option<Resolved> {
        let core = self.stated.and_then(|stated| stated.global(symbol));
        self.reason = None;
        self.within(core, None, |resolver| resolver.declaration(declared))
    }

    /// A type as the stub file has it, where `long long` means just that.
    pub fn written_type(&mut self, words: &[&'a str]) -> Option<Resolved> {
        let doubt = self.doubt;
        let resolved = self.within(None, Some(Width::Bits64), |resolver| {
            resolver.specifier(words)
        });
        self.doubt = doubt;
        resolved
    }

    fn is_empty_class(&self, ty: &Type) -> bool {
        matches!(ty, Type::Defined(name) if self.definitions.by_name[name].is_empty_class())
    }

    /// Does `work` on another declaration.
    fn within<T>(
        &mut self,
        core: Option<&'a Entry<'a>>,
        width: Option<Width>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = (self.core, self.width);
        (self.core, self.width) = (core, width);
        let result = work(self);
        (self.core, self.width) = outer;
        result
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
        self.has_unread_pointer |=
            resolved.is_none() && !stars.is_empty() && !words.contains(&"void");
        let mut is_const = specifier.contains(&"const")
            || resolved.as_ref().is_some_and(|typedef| typedef.is_const);
        for token in stars {
            if *token == "*" {
                let target = resolved.filter(|target| !self.is_empty_class(&target.ty));
                resolved = Some(Resolved::pointer(is_const, target));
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
            _ => self.integer(words).map(Resolved::from),
        };
        self.depth -= 1;
        resolved
    }

    fn integer(&mut self, words: &[&str]) -> Option<Number> {
        let is_long_long = words.iter().filter(|word| **word == "long").count() == 2;
        if !is_long_long || self.edition == Edition::First {
            return builtin::integer(words, self.longs);
        }
        let stated_size = self.core.and_then(|core| core.number::<usize>(at::SIZE));
        let width = match (self.width, stated_size, self.stated) {
            (Some(width), ..) => width,
            (_, Some(8), _) => Width::Bits64,
            (_, Some(16), _) => Width::Bits128,
            (_, _, Some(_)) => return self.give_up(UNCONFIRMED),
            (_, _, None) => {
                self.doubt = Doubt::Widths;
                Width::Bits64
            }
        };
        Some(match (width, words.contains(&"unsigned")) {
            (Width::Bits128, true) => Number::U128,
            (Width::Bits128, false) => Number::I128,
            (Width::Bits64, true) => Number::U64,
            (Width::Bits64, false) => Number::I64,
        })
    }

    fn typedef(&mut self, name: &str) -> Option<Resolved> {
        let typedef = Attributed::read(&self.declarations.typedefs[name])?;
        if typedef.align > 1 || typedef.packed {
            return self.give_up("a typedef changes its alignment");
        }
        // The toolkit's own names for the wide types are typedefs that no source declares.
        if is_wide_type(name) {
            return self.within(self.core, Some(Width::Bits128), |resolver| {
                resolver.declaration(&typedef.tokens)
            });
        }
        self.declaration(&typedef.tokens)
    }

    fn tagged(&mut self, tag: &'a str) -> Option<Resolved> {
        if let Some(known) = self.by_tag.get(tag) {
            self.reason = self.reason.or(self.reasons.get(tag).copied());
            return known.clone();
        }
        let later = match self.edition {
            Edition::First => None,
            Edition::Second => builtin::later_cuda_type(tag, self.longs),
        };
        if let Some(cudas) = builtin::cuda_type(tag, self.longs).or(later) {
            return Some(cudas);
        }
        let tagged = self.declarations.tagged.get(tag)?;
        let is_enum = tagged.keyword == "enum";
        // Another declaration of this type may be described, so this is not remembered.
        if self.stated.is_some() && self.core.is_none() && !is_enum {
            return self.give_up(UNCONFIRMED);
        }
        self.by_tag.insert(tag, None);
        let outer_reason = self.reason.take();
        let definition = if is_enum {
            // The front end lowers an enum of any other width to its integer.
            enums::read(&tagged.body, &[Number::I32, Number::U32])
        } else {
            self.doubt = self.doubt.max(Doubt::Layouts);
            self.aggregate(&self.type_name(tag), tagged)
        };
        self.reasons.extend(self.reason.map(|reason| (tag, reason)));
        self.reason = outer_reason.or(self.reason);
        let resolved = definition.map(|definition| self.define(tag, definition));
        self.by_tag.insert(tag, resolved.clone());
        resolved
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
