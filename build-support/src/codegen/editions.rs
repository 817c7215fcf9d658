//! A module's types in the edition that a crate has chosen.
//!
//! The second edition has only the exact types. The first must keep each type that a released program may name, so the
//! exact ones go in a submodule, with a *bridge* from each old type: it converts from the exact type, and dereferences
//! to it if there is only one that it stands for.

use super::bridge::{Bridge, Filled, twin_as_original};
use super::types::{Owners, definitions, definitions_with, has_bool, key, rust_type_in};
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
            || !Bridge::new(api, name, new).can_convert()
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
            && Bridge::new(api, old, new).can_view()
            && self
                .meanings
                .get(&key(&api.first, old))
                .is_some_and(|all| all.len() == 1)
    }

    /// The types of the Rust module `module`.
    pub fn types(&mut self, api: &Api, module: &str, owners: &mut Owners) -> ModuleTypes {
        if self.edition == Edition::Second || api.first.types == api.exact.types {
            return ModuleTypes {
                source: definitions(&api.exact, module, self.edition, owners)
                    + &former_opaque_names(api),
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
        let mut filled = Filled::new(&api.exact);
        let mut targets = BTreeMap::new();
        for old in replaced.keys() {
            if let Some(new) = view_of(old) {
                let target = if Bridge::new(api, old, new).needs_filled_view() {
                    filled.add(new, api.first.types[*old].size)
                } else {
                    new.clone()
                };
                targets.insert(*old, rust_type_in(&path, &target));
            }
        }
        let exact_module = format!("{module}::{submodule}");
        let mut exact = definitions(&filled.interface, &exact_module, Edition::Second, owners);
        for (original, twin) in &filled.twins {
            if owners.is_owner(&filled.interface, twin, &exact_module) {
                exact += &twin_as_original(twin, original);
            }
        }
        source += &format!(
            "/// The types as `bindings = 2` has them.\npub mod {submodule} {{\n{exact}}}\n"
        );

        let mut aliases = BTreeMap::new();
        let mut impls = Vec::new();
        for (old, all) in &replaced {
            for new in all {
                let bridge = Bridge::new(api, old, new);
                let mut text = bridge.conversion(&rust_type_in(&path, new));
                if let Some(target) = targets.get(old) {
                    aliases.extend(new.defined_name().map(|name| (name, *old)));
                    text += &bridge.view(target, owners.is_owner(&api.first, old, module));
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

/// Before empty members had a type, the second edition had `Opaque8Align4` for a struct with one. That name still works.
fn former_opaque_names(api: &Api) -> String {
    let released = api.without_empty_members();
    let mut source = String::new();
    for (old, all) in replaced(api) {
        let ([new], true) = (&all[..], released.types.contains_key(old)) else {
            continue;
        };
        if api.exact.types.contains_key(old) || has_bool(&api.exact, new) {
            continue;
        }
        let (size, new) = (api.first.types[old].size, rust_type_in("", new));
        source += &format!(
            r#"#[doc(hidden)]
pub type {old} = {new};
#[doc(hidden)]
pub fn {old}(__bytes: [u8; {size}]) -> {new} {{
// SAFETY: any bytes are a value of it.
unsafe {{ ::cukiln::__private::convert(__bytes, &[]) }}
}}
"#
        );
    }
    source
}
