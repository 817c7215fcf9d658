//! Structs and unions: each member is placed as C would, and must be where the compiler has stated.

use super::{Resolver, UNCONFIRMED};
use crate::interface::dwarf::at;
use crate::interface::lexer::{declared_name, separated};
use crate::interface::recover::attributes::Attributed;
use crate::interface::recover::declarations::Tagged;
use crate::interface::recover::layout::Layout;
use crate::interface::recover::stated::{MemberKind, StatedMember};
use crate::interface::{Body, Definition, Edition};
use cukiln_stamp::text::join;

/// How the name starts of the bytes that follow an empty member, which has no size in this C.
const AFTER_EMPTY: &str = "__dummy_empty";

impl<'a> Resolver<'a> {
    pub(super) fn aggregate(&mut self, name: &str, tagged: &Tagged<'a>) -> Option<Definition> {
        let Some(own) = Attributed::read(&tagged.attributes) else {
            return self.give_up("it has an attribute that may change its layout");
        };
        let definition = if tagged.body.is_empty() && self.edition == Edition::Second {
            Definition::empty_class(own.align)
        } else {
            let pack = if own.packed { Some(1) } else { tagged.pack };
            let layout = Layout::new(self.edition, tagged.keyword, pack, own.align);
            self.place_members(name, tagged, pack, layout)?.finish()?
        };
        let stated_size = self.core.and_then(|core| core.number(at::SIZE));
        if self.stated.is_some() && stated_size != Some(definition.size) {
            return self.give_up(UNCONFIRMED);
        }
        if definition.body == Body::Opaque {
            self.give_up::<()>("Rust can't both pack and align a struct");
        }
        Some(definition)
    }

    fn place_members(
        &mut self,
        name: &str,
        tagged: &Tagged<'a>,
        pack: Option<usize>,
        mut layout: Layout,
    ) -> Option<Layout> {
        let mut unmatched = match (self.stated, self.core) {
            (Some(stated), Some(core)) => stated.members(core),
            _ => Vec::new(),
        };
        let mut take = |kind: MemberKind<'a>, layout: &Layout| -> Option<StatedMember<'a>> {
            let is_it = |member: &StatedMember<'a>| {
                kind.matches(member.kind) && member.offset >= layout.next_offset()
            };
            Some(unmatched.remove(unmatched.iter().position(is_it)?))
        };
        let mut follows_empty = false;
        for member in separated(&tagged.body, ";") {
            let (stated, offset);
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
                stated = take(MemberKind::Anonymous, &layout);
                offset = self.within(stated.and_then(|member| member.core), None, |resolver| {
                    resolver.add_anonymous(name, &inner, tagged.keyword, &mut layout)
                })?;
            } else {
                let member = self.plain_member(member, pack)?;
                let own_name = declared_name(&member.tokens)?;
                if std::mem::take(&mut follows_empty) && own_name.starts_with(AFTER_EMPTY) {
                    continue;
                }
                stated = take(MemberKind::of(own_name), &layout);
                let resolved =
                    self.within(stated.and_then(|member| member.core), None, |resolver| {
                        resolver.declaration(&member.tokens)
                    })?;
                follows_empty = resolved
                    .ty
                    .layers()
                    .last()
                    .is_some_and(|ty| self.is_empty_class(ty));
                offset = layout.add(own_name, resolved, member.align);
                // The front end's own members, such as padding, are confirmed by those after them and by the size.
                if stated.is_none() && own_name.starts_with("__") {
                    continue;
                }
            }
            if self.stated.is_some() && stated.map(|member| member.offset) != Some(offset) {
                return self.give_up(UNCONFIRMED);
            }
        }
        Some(layout)
    }

    /// `None` for a member that Rust has no form for.
    fn plain_member(&mut self, tokens: &[&'a str], pack: Option<usize>) -> Option<Attributed<'a>> {
        let Some(member) = Attributed::read(tokens) else {
            return self.give_up("a member has an attribute that may change its layout");
        };
        if member.tokens.contains(&":") {
            self.give_up("it has bit-fields")
        } else if member.tokens.contains(&"{") {
            self.give_up("it is packed and has an anonymous member")
        } else if member.packed || pack.is_some() && member.align > 1 {
            self.give_up("a member has its own packing")
        } else {
            Some(member)
        }
    }

    /// Adds a member that has no name to the `layout` of the type `outer`, and returns its offset. Rust has no such
    /// members, so a union gets a name from those of its own, as `f_or_i`.
    fn add_anonymous(
        &mut self,
        outer: &str,
        inner: &Tagged<'a>,
        outer_keyword: &str,
        layout: &mut Layout,
    ) -> Option<usize> {
        let definition = self.aggregate(outer, inner)?;
        if inner.keyword == "struct" && outer_keyword == "struct" {
            return Some(layout.add_members(&definition));
        }
        let members = definition
            .body
            .fields()
            .iter()
            .filter(|field| !field.is_padding());
        let separator = if inner.keyword == "union" {
            "_or_"
        } else {
            "_and_"
        };
        let name = join(members.map(|field| &field.name), separator);
        let resolved = self.define_as(&format!("{outer}_{name}"), definition);
        Some(layout.add(&name, resolved, 1))
    }
}
