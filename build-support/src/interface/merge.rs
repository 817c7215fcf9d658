//! Makes one interface from those of a module's archs or variants.

use super::{Body, Interface, Scope, Type, stable};
use std::collections::BTreeMap;

/// Whether `theirs` is `ours`, but with a definition where that has `void`.
fn is_refinement(ours: &Type, theirs: &Type) -> bool {
    match (ours, theirs) {
        (Type::Void, Type::Defined(_)) => true,
        (Type::Pointer(access, ours), Type::Pointer(their_access, theirs)) => {
            access == their_access && is_refinement(ours, theirs)
        }
        (
            Type::Array { length, element },
            Type::Array {
                length: their_length,
                element: their_element,
            },
        ) => length == their_length && is_refinement(element, their_element),
        _ => false,
    }
}

impl Interface {
    /// Takes the types that `other` knows for pointers that are `void` here.
    ///
    /// The front end describes a struct only to code that looks into it, which may be that of one arch or variant alone.
    pub fn learn_from(&mut self, other: &Self) {
        let mut learnt = Vec::new();
        let mut learn = |ours: &mut Type, theirs: &Type| {
            if is_refinement(ours, theirs) {
                ours.clone_from(theirs);
                learnt.push(theirs.clone());
            }
        };
        let their_kernels: BTreeMap<_, _> = other
            .items
            .iter()
            .map(|(symbol, kernel)| (stable(symbol), kernel))
            .collect();
        for (symbol, ours) in &mut self.items {
            if let Some(theirs) = their_kernels.get(&stable(symbol)) {
                for (ours, theirs) in ours.params.iter_mut().zip(&theirs.params) {
                    learn(&mut ours.ty, &theirs.ty);
                }
            }
        }
        for (name, ours) in &mut self.types {
            if let Some(theirs) = other.types.get(name)
                && let Body::Struct { fields: ours, .. } | Body::Union { fields: ours } =
                    &mut ours.body
            {
                for (ours, theirs) in ours.iter_mut().zip(theirs.body.fields()) {
                    learn(&mut ours.ty, &theirs.ty);
                }
            }
        }
        for (name, definition) in other.needed_by(&learnt) {
            let ours = self.types.entry(name.clone());
            ours.or_insert_with(|| definition.clone());
        }
    }

    /// Renames the types that `earlier` has otherwise, by adding `suffix`. Two sources may each have a `struct Args`.
    pub fn keep_apart_from(&mut self, earlier: &Self, suffix: &str) {
        let (mut ours, mut theirs) = (self.clone(), earlier.clone());
        ours.learn_from(&theirs);
        theirs.learn_from(&ours);
        let mut scope = Scope::with(
            self.types
                .keys()
                .chain(earlier.types.keys())
                .map(String::as_str),
        );
        let differs = |name: &&String| {
            let ty = Type::Defined(name.to_string());
            theirs.types.contains_key(*name) && ours.expansion([&ty]) != theirs.expansion([&ty])
        };
        let renamed: BTreeMap<_, _> = self
            .types
            .keys()
            .filter(differs)
            .map(|name| (name.clone(), scope.unique(&format!("{name}_{suffix}"))))
            .collect();
        for item in self.items.values_mut() {
            item.params
                .iter_mut()
                .for_each(|param| param.ty.rename(&renamed));
        }
        for (name, mut definition) in std::mem::take(&mut self.types) {
            if let Body::Struct { fields, .. } | Body::Union { fields } = &mut definition.body {
                fields
                    .iter_mut()
                    .for_each(|field| field.ty.rename(&renamed));
            }
            self.types
                .insert(renamed.get(&name).cloned().unwrap_or(name), definition);
        }
    }

    /// Adds the definitions and kernels that only `part` has, and its archs to the kernels that both have.
    pub fn absorb(&mut self, part: &Self) {
        for (name, definition) in &part.types {
            let ours = self.types.entry(name.clone());
            ours.or_insert_with(|| definition.clone());
        }
        for (symbol, kernel) in &part.items {
            self.items
                .entry(symbol.clone())
                .and_modify(|known| known.archs.extend_from_slice(&kernel.archs))
                .or_insert_with(|| kernel.clone());
        }
    }

    /// All the kernels of `parts`, less those whose signatures disagree. Returns the names of those too.
    pub fn merge(mut parts: Vec<Self>) -> (Self, Vec<String>) {
        if parts.len() <= 1 {
            return (parts.pop().unwrap_or_default(), Vec::new());
        }
        let mut merged = Self::default();
        for part in &parts {
            merged.absorb(part);
        }
        for part in &parts {
            merged.learn_from(part);
        }
        // A part that merely knows less than the others must not count as disagreeing.
        for part in &mut parts {
            part.learn_from(&merged);
        }
        let mut conflicts = Vec::new();
        for part in &parts {
            for (symbol, kernel) in &part.items {
                if let Some(known) = merged.items.get(symbol)
                    && merged.signature(known) != part.signature(kernel)
                {
                    conflicts.push(known.name.clone());
                    merged.items.remove(symbol);
                }
            }
        }
        merged.prune();
        (merged, conflicts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archs_agree_on_a_kernel_or_it_is_left_out() {
        for (first, second, merged, conflicts) in [
            (
                "kernel a a - n:i32:4",
                "kernel a a - m:i32:4\nkernel b b -",
                "kernel a a sm_80,sm_90 n:i32:4\nkernel b b sm_90\n",
                "",
            ),
            (
                "kernel a a - p:&void:8",
                "opaque S 4 4\nkernel a a - p:&#S:8",
                "opaque S 4 4\nkernel a a sm_80,sm_90 p:&#S:8\n",
                "",
            ),
            (
                "struct P 16 8 0 s:[2]*void:0:16\nkernel a a - p:#P:16",
                "struct P 16 8 0 s:[2]*#S:0:16\nopaque S 4 4\nkernel a a - p:#P:16",
                "struct P 16 8 0 s:[2]*#S:0:16\nopaque S 4 4\nkernel a a sm_80,sm_90 p:#P:16\n",
                "",
            ),
            (
                "kernel a a - p:*void:8",
                "opaque S 4 4\nkernel a a - p:&#S:8",
                "",
                "a",
            ),
            (
                "opaque S 4 4\nkernel a a - p:*#S:8\nkernel b b -",
                "opaque S 8 4\nkernel a a - p:*#S:8\nkernel b b -",
                "kernel b b sm_80,sm_90\n",
                "a",
            ),
        ] {
            let part = |text: &str, arch| Interface::parse(text.lines()).unwrap().built_for(arch);
            let found = Interface::merge(vec![part(first, "sm_80"), part(second, "sm_90")]);
            assert_eq!(found.0.to_string(), merged);
            assert_eq!(found.1.join(" "), conflicts);
        }
    }
}
