//! A generated method's parameters, and how each becomes what C takes.

use super::types::rust_type_in;
use crate::interface::{CudaType, Interface, Scope, Type};

/// The values that a method can see besides the users' tuple structs. A parameter can't have the name of any.
const VALUES_IN_SCOPE: [&str; 13] = [
    "launch", "ARCHS", "KERNELS", "Module", "Library", "Some", "None", "Ok", "Err", "__stream",
    "__guard", "__call", "__result",
];

/// The names that are taken in a method of a module with these types.
pub(super) fn method_scope<'a>(interfaces: impl IntoIterator<Item = &'a Interface>) -> Scope {
    let types = interfaces
        .into_iter()
        .flat_map(|interface| interface.types.keys());
    Scope::with(types.map(String::as_str).chain(VALUES_IN_SCOPE))
}

#[derive(Default)]
pub(super) struct Params {
    /// Each is `, name: Type`.
    pub declarations: String,
    /// Statements after which each name holds its C type. A pointer's needs `__stream`.
    pub conversions: String,
    pub has_pointer: bool,
    pub names: Vec<String>,
}

impl Params {
    /// Adds a parameter. The names of defined types start with `path`.
    pub fn add(&mut self, name: String, ty: &Type, path: &str) {
        let rust = rust_type_in(path, ty);
        match ty {
            Type::Pointer(..) => self.add_pointer(name, &rust),
            Type::Cuda(CudaType::F16 | CudaType::Bf16) => {
                self.conversions += &format!("let {name}: {rust} = {name}.into();\n");
                self.add_value(name, &format!("::cukiln::__float!({rust})"));
            }
            _ => self.add_value(name, &rust),
        }
    }

    pub fn add_pointer(&mut self, name: String, rust: &str) {
        self.has_pointer = true;
        self.conversions += &format!("let ({name}, __guard) = {name}.__pass(__stream)?;\n");
        self.add_value(name, &format!("impl ::cukiln::Pointer<{rust}>"));
    }

    pub fn add_value(&mut self, name: String, rust: &str) {
        self.declarations += &format!(", {name}: {rust}");
        self.names.push(name);
    }

    /// A body that launches the kernel with the number `index`.
    pub fn launch(&self, index: &str) -> String {
        let arguments: Vec<_> = self
            .names
            .iter()
            .map(|name| format!("::cukiln::__private::arg(&{name})"))
            .collect();
        let stream = if self.has_pointer {
            "let __stream = launch.__stream();\n"
        } else {
            ""
        };
        format!(
            "{stream}{}let __call = &mut [{}];\nunsafe {{ self.0.launch({index}, &launch, __call) }}\n",
            self.conversions,
            arguments.join(", ")
        )
    }
}
