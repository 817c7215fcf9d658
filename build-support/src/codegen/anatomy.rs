//! Which bytes of a type can't hold just any value. Generated code that is safe to call must mind those.

use crate::interface::{Body, Field, Interface, Type};
use cukiln_stamp::text::list;
use std::ops::Range;

/// Deeper than any struct that is recovered. An interface file that was edited may have a struct within itself.
const MAX_DEPTH: usize = 80;

#[derive(Default)]
pub(super) struct Anatomy {
    /// The bytes that Rust leaves uninitialised.
    pub gaps: Vec<Range<usize>>,
    /// The offset of each `bool`.
    pub bools: Vec<usize>,
}

impl Anatomy {
    /// `ty` has `size` bytes.
    pub fn of(interface: &Interface, ty: &Type, size: usize) -> Self {
        Self::within(interface, ty, size, MAX_DEPTH)
    }

    fn within(interface: &Interface, ty: &Type, size: usize, depth: usize) -> Self {
        let mut all = Self::default();
        let Some(depth) = depth.checked_sub(1) else {
            return all;
        };
        match ty {
            Type::Bool => all.bools.push(0),
            Type::Array {
                length: length @ 1..,
                element,
            } => {
                let stride = size / length;
                let each = Self::within(interface, element, stride, depth);
                if !each.gaps.is_empty() || !each.bools.is_empty() {
                    (0..*length).for_each(|index| all.add(&each, index * stride));
                }
            }
            // A union and an opaque type are arrays of bytes in Rust.
            Type::Defined(name) => {
                if let Some(Body::Struct { fields, .. }) =
                    interface.types.get(name).map(|found| &found.body)
                {
                    all.gaps = gaps_between(fields, size);
                    for field in fields {
                        all.add(
                            &Self::within(interface, &field.ty, field.size, depth),
                            field.offset,
                        );
                    }
                    all.gaps.sort_by_key(|gap| gap.start);
                }
            }
            _ => {}
        }
        all
    }

    fn add(&mut self, inner: &Self, offset: usize) {
        let moved = |gap: &Range<usize>| gap.start + offset..gap.end + offset;
        self.gaps.extend(inner.gaps.iter().map(moved));
        self.bools.extend(inner.bools.iter().map(|at| at + offset));
    }

    /// The gaps as a slice in Rust.
    pub fn gaps_source(&self) -> String {
        format!(
            "&[{}]",
            list(self.gaps.iter().map(|gap| format!("{gap:?}")))
        )
    }
}

/// The bytes of a struct of `size` that none of its `fields` covers.
pub(super) fn gaps_between(fields: &[Field], size: usize) -> Vec<Range<usize>> {
    let ends = fields.iter().map(|field| field.offset + field.size);
    let next_starts = fields.iter().map(|field| field.offset).chain([size]);
    let ranges = [0].into_iter().chain(ends).zip(next_starts);
    ranges
        .map(|(start, end)| start..end)
        .filter(|gap| !gap.is_empty())
        .collect()
}
