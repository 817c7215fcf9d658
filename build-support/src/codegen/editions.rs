//! A module's types in the edition that a crate has chosen.
//!
//! The second edition has only the exact types. The first must keep each type that a released program may name, so the
//! exact ones go in a submodule, with a *bridge* from each old type: it converts from the exact type, and dereferences
//! to it if there is only one that it stands for.

use super::types::{Owners, definitions, definitions_with, key, rust_type_in};
use crate::interface::{Api, Body, Edition, Interface, Scope, Type, rust_identifier};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) struct Bridges {
    edition: Edition,
    /// For each old type, the exact types that it stands for anywhere in the set. Both are by their expansions.
    meanings: HashMap<String, BTreeSet<String>>,
    /// The pairs of expansions that have their bridge.
    built: BTreeSet<String>,
}

pub(super) struct ModuleTypes {
    pub source: String,
    /// What the names of the exact types start with, in the module.
    pub exact_path: String,
}

/// Each old type's name, with the exact types in its place where those differ.
fn replaced(api: &Api) -> BTreeMap<&str, Vec<&Type>> {
    let mut waiting = Vec::new();
    for (symbol, old) in &api.first.items {
        let new = api
            .exact
            .items
            .get(symbol)
            .map_or(&[][..], |item| &item.params);
        waiting.extend(
            old.params
                .iter()
                .zip(new)
                .map(|(old, new)| (&old.ty, &new.ty)),
        );
    }
    let mut found = BTreeMap::<_, Vec<_>>::new();
    while let Some((old, new)) = waiting.pop() {
        let Some((Type::Defined(name), new)) = old.layers().zip(new.layers()).last() else {
            continue;
        };
        let is_same =
            api.first.expansion([&Type::Defined(name.clone())]) == api.exact.expansion([new]);
        if is_same
            || *new == Type::Void
            || !has_layout_of(api, name, new)
            || found
                .get(name.as_str())
                .is_some_and(|known| known.contains(&new))
        {
            continue;
        }
        found.entry(name.as_str()).or_default().push(new);
        let members = |interface: &'_ Interface, name| {
            interface
                .types
                .get(name)
                .map_or(0, |definition| definition.body.fields().len())
        };
        if let Type::Defined(new_name) = new
            && members(&api.first, name) == members(&api.exact, new_name)
        {
            let pairs = api.first.types[name]
                .body
                .fields()
                .iter()
                .zip(api.exact.types[new_name].body.fields());
            let pairs = pairs.filter(|(old, new)| (old.offset, old.size) == (new.offset, new.size));
            waiting.extend(pairs.map(|(old, new)| (&old.ty, &new.ty)));
        }
    }
    found
}

/// Whether the exact type `new` is known to fit the old one. A built-in type has been checked against the image.
fn has_layout_of(api: &Api, old: &str, new: &Type) -> bool {
    let Some(old) = api.first.types.get(old) else {
        return false;
    };
    match new {
        Type::Defined(name) => api
            .exact
            .types
            .get(name)
            .is_some_and(|new| (new.size, new.align) == (old.size, old.align)),
        _ => matches!(new, Type::Number(_) | Type::Cuda(_)),
    }
}

impl Bridges {
    pub fn of(apis: &[Api], edition: Edition) -> Self {
        let mut meanings = HashMap::<_, BTreeSet<_>>::new();
        let bridged = if edition == Edition::First { apis } else { &[] };
        for api in bridged {
            for (old, all) in replaced(api) {
                meanings
                    .entry(key(&api.first, old))
                    .or_default()
                    .extend(all.into_iter().map(|new| api.exact.expansion([new])));
            }
        }
        Self {
            edition,
            meanings,
            built: BTreeSet::new(),
        }
    }

    /// Whether the old type dereferences to `new`, and is shown as that.
    fn is_view(&self, api: &Api, old: &str, new: &Type) -> bool {
        let has_members = new.defined_name().is_some_and(|name| {
            !matches!(api.exact.types[name].body, Body::Opaque | Body::Enum { .. })
        });
        has_members
            && self
                .meanings
                .get(&key(&api.first, old))
                .is_some_and(|all| all.len() == 1)
    }

    /// The types of the Rust module `module`.
    pub fn types(&mut self, api: &Api, module: &str, owners: &mut Owners) -> ModuleTypes {
        if self.edition == Edition::Second || api.first.types == api.exact.types {
            return ModuleTypes {
                source: definitions(&api.exact, module, self.edition, owners),
                exact_path: String::new(),
            };
        }
        let replaced = replaced(api);
        let view_of = |old: &str| {
            replaced
                .get(old)?
                .first()
                .copied()
                .filter(|new| self.is_view(api, old, new))
        };
        let mut source = definitions_with(&api.first, module, Edition::First, owners, |old| {
            view_of(old).is_none()
        });

        let mut scope = Scope::with(
            api.first
                .types
                .keys()
                .chain(api.exact.types.keys())
                .map(String::as_str),
        );
        let submodule = scope.declare("exact");
        let path = format!("{submodule}::");
        let exact = definitions(
            &api.exact,
            &format!("{module}::{submodule}"),
            Edition::Second,
            owners,
        );
        source += &format!(
            "/// The types as `bindings = 2` has them.\npub mod {submodule} {{\n{exact}}}\n"
        );

        let mut aliases = BTreeMap::new();
        let mut impls = Vec::new();
        for (old, all) in &replaced {
            for new in all {
                let is_view = view_of(old).is_some();
                let mut text = conversion(old, &rust_type_in(&path, new));
                if is_view {
                    aliases.extend(new.defined_name().map(|name| (name, *old)));
                    text += &view(
                        old,
                        &rust_type_in(&path, new),
                        owners.is_owner(&api.first, old, module),
                    );
                }
                impls.push((
                    format!("{}\n{}", key(&api.first, old), api.exact.expansion([*new])),
                    text,
                ));
            }
        }
        // Another module may have the same two types.
        source.extend(
            impls
                .into_iter()
                .filter(|(pair, _)| self.built.insert(pair.clone()))
                .map(|(_, text)| text),
        );
        for name in api
            .exact
            .types
            .keys()
            .filter(|name| !api.first.types.contains_key(*name))
        {
            let new = rust_identifier(name);
            source += &match aliases.get(name.as_str()) {
                Some(old) => format!(
                    "/// It has the members of [`{path}{new}`].\npub type {new} = {};\n",
                    rust_identifier(old)
                ),
                None => format!("pub use self::{path}{new};\n"),
            };
        }
        ModuleTypes {
            source,
            exact_path: path,
        }
    }
}

fn conversion(old: &str, new: &str) -> String {
    format!(
        r#"impl ::core::convert::From<{new}> for {old} {{
fn from(__value: {new}) -> Self {{
// SAFETY: both are the same C++ type.
unsafe {{ ::core::mem::transmute(__value) }}
}}
}}
"#,
        old = rust_identifier(old),
    )
}

/// `Debug` comes with the old type's definition, so only its owner `shows` it as the new one.
fn view(old: &str, new: &str, shows: bool) -> String {
    let old = rust_identifier(old);
    let mut source = format!(
        r#"impl ::core::ops::Deref for {old} {{
type Target = {new};
fn deref(&self) -> &{new} {{
// SAFETY: both are the same C++ type.
unsafe {{ &*::core::ptr::from_ref(self).cast() }}
}}
}}
impl ::core::ops::DerefMut for {old} {{
fn deref_mut(&mut self) -> &mut {new} {{
// SAFETY: as above.
unsafe {{ &mut *::core::ptr::from_mut(self).cast() }}
}}
}}
"#
    );
    if shows {
        source += &format!(
            r#"impl ::core::fmt::Debug for {old} {{
fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {{
::core::fmt::Debug::fmt(&**self, f)
}}
}}
"#
        );
    }
    source
}
