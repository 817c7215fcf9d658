//! Places the members of a struct or a union as C does, because the device file states no offsets.

use super::resolver::Resolved;
use crate::interface::{Body, Definition, Edition, Field, Scope, names};

/// How the members that the front end adds as padding start.
const DUMMY: &str = "__nv_no_debug_dummy";

/// A struct or a union, with the members that have been added so far.
pub(super) struct Layout {
    edition: Edition,
    is_union: bool,
    pack: Option<usize>,
    fields: Vec<Field>,
    names: Scope,
    /// Where its members end, with the front end's dummies.
    end: usize,
    align: usize,
    /// The alignment that its members' types give it, without attributes.
    natural_align: usize,
    holds_repr_align: bool,
}

impl Layout {
    /// `align` is the alignment that the type's own attributes ask for.
    pub fn new(edition: Edition, keyword: &str, pack: Option<usize>, align: usize) -> Self {
        Self {
            edition,
            is_union: keyword == "union",
            pack,
            fields: Vec::new(),
            names: Scope::default(),
            end: 0,
            align,
            natural_align: 1,
            holds_repr_align: false,
        }
    }

    /// Adds a member, whose attributes ask for the alignment `asked`, and returns its offset.
    pub fn add(&mut self, name: &str, member: Resolved, asked: usize) -> usize {
        let natural = member.align.min(self.pack.unwrap_or(usize::MAX));
        let align = natural.max(asked);
        let offset = if self.is_union {
            0
        } else {
            self.end.next_multiple_of(align)
        };
        self.end = self.end.max(offset + member.size);
        self.align = self.align.max(align);
        self.natural_align = self.natural_align.max(natural);
        self.holds_repr_align |= member.has_repr_align;
        if !name.starts_with(DUMMY) {
            self.pad_to(offset, natural);
            let name = match self.edition {
                Edition::First => name,
                Edition::Second => names::of_inherited(name).unwrap_or(name),
            };
            self.fields.push(Field {
                name: self.names.unique(&names::of_variable(name)),
                ty: member.ty,
                offset,
                size: member.size,
            });
        }
        offset
    }

    /// Adds the members of an anonymous struct as its own, and returns its offset.
    pub fn add_members(&mut self, inner: &Definition) -> usize {
        let start = self.end.next_multiple_of(inner.align);
        for field in inner
            .body
            .fields()
            .iter()
            .filter(|field| !field.is_padding())
        {
            let offset = start + field.offset;
            self.pad_to(offset, 1);
            self.fields.push(Field {
                name: self.names.unique(&field.name),
                offset,
                ..field.clone()
            });
        }
        self.end = start + inner.size;
        self.pad_to(self.end, 1);
        self.align = self.align.max(inner.align);
        self.holds_repr_align = true;
        start
    }

    /// The lowest offset that the next member can have.
    pub fn next_offset(&self) -> usize {
        if self.is_union { 0 } else { self.end }
    }

    /// Rust pads as C does, so only a gap that the alignment `align` doesn't explain needs a field.
    fn pad_to(&mut self, offset: usize, align: usize) {
        let filled = self.fields.last().map_or(0, |last| last.offset + last.size);
        if filled.next_multiple_of(align) < offset {
            self.fields.push(Field::padding(filled, offset - filled));
        }
    }

    /// `None` for an empty class, which takes no room in this C and one byte in C++.
    pub fn finish(mut self) -> Option<Definition> {
        let Self { align, pack, .. } = self;
        let size = self.end.next_multiple_of(align);
        if size == 0 {
            return None;
        }
        if self.is_union && self.edition == Edition::Second {
            return Some(Definition {
                size,
                align,
                body: Body::Union {
                    fields: self.fields,
                },
            });
        }
        self.pad_to(size, align);
        // Rust can neither align a packed struct nor put an aligned type in one.
        let needs_repr_align = self.holds_repr_align || align > self.natural_align;
        let body = if self.is_union || pack.is_some() && needs_repr_align {
            Body::Opaque
        } else {
            let fields = self.fields;
            Body::Struct { pack, fields }
        };
        Some(Definition { size, align, body })
    }
}
