//! Gives each type that is found a name of its own.

use super::{Body, Definition, Scope, Type};
use std::collections::{BTreeMap, HashMap};

/// The types that have been defined so far, each under a name of its own.
pub(super) struct Definitions {
    pub by_name: BTreeMap<String, Definition>,
    scope: Scope,
    /// The types that are mere bytes, by the name that each would have if it were free.
    bytes: HashMap<String, Type>,
}

impl Definitions {
    pub fn new() -> Self {
        Self {
            by_name: BTreeMap::new(),
            scope: Scope::of_types(),
            bytes: HashMap::new(),
        }
    }

    pub fn add(&mut self, name: &str, definition: Definition) -> Type {
        let name = self.scope.unique(name);
        self.by_name.insert(name.clone(), definition);
        Type::Defined(name)
    }

    /// The one type for all unknown parameters of this size and alignment.
    pub fn bytes(&mut self, size: usize, align: usize) -> Type {
        let name = format!("Opaque{size}Align{align}");
        if let Some(known) = self.bytes.get(&name) {
            return known.clone();
        }
        let body = Body::Opaque;
        let ty = self.add(&name, Definition { size, align, body });
        self.bytes.insert(name, ty.clone());
        ty
    }
}
