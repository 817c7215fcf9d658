//! Rust for one module's `Module` type, which has a method for each kernel.

use super::{strings, types::rust_type};
use crate::interface::{Access, Interface, Kernel, Scope, Type, stable};
use cukiln_stamp::text::list;
use std::collections::{BTreeMap, HashMap};

/// What `Module` has besides its kernels.
const OWN_ITEMS: [&str; 6] = [
    "load",
    "load_variant",
    "kernel",
    "untyped",
    "clone",
    "__DECLARED",
];

/// The values that a method can see besides the users' tuple structs. A parameter can't have the name of any.
const VALUES_IN_SCOPE: [&str; 8] = [
    "launch", "ARCHS", "KERNELS", "Module", "Some", "None", "Ok", "Err",
];

/// A kernel as a caller sees it.
struct Method<'a> {
    kernel: &'a Kernel,
    /// There are several where a library puts the arch in its namespace's name.
    symbols: Vec<&'a str>,
    archs: Vec<&'a str>,
}

fn methods(interface: &Interface) -> Vec<Method<'_>> {
    let mut methods = BTreeMap::new();
    for (symbol, kernel) in &interface.kernels {
        let key = stable(symbol);
        // Overloads can differ in nothing but what `stable` leaves out.
        let signature = (key != *symbol).then(|| interface.signature(kernel));
        let method = methods.entry((key, signature)).or_insert_with(|| Method {
            kernel,
            symbols: Vec::new(),
            archs: Vec::new(),
        });
        method.symbols.push(symbol);
        method.archs.extend(kernel.archs.iter().map(String::as_str));
    }
    methods.into_values().collect()
}

/// Each method's name. Overloads are told apart by their parameters' types.
fn names(methods: &[Method<'_>]) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    for method in methods {
        *uses.entry(&method.kernel.name).or_default() += 1;
    }
    let mut scope = Scope::with(OWN_ITEMS);
    let mut names = Vec::new();
    for Method { kernel, .. } in methods {
        let mut name = kernel.name.clone();
        if uses[&kernel.name] > 1 {
            for param in &kernel.params {
                name += &format!("_{}", in_words(&param.ty));
            }
        }
        names.push(scope.declare(&name));
    }
    names
}

/// A type as part of an identifier.
fn in_words(ty: &Type) -> String {
    match ty {
        Type::Pointer(Access::Const, target) => format!("ptr_{}", in_words(target)),
        Type::Pointer(Access::Mutable, target) => format!("mut_ptr_{}", in_words(target)),
        Type::Array { length, element } => format!("_{length}_{}", in_words(element)),
        Type::Defined(name) => name.clone(),
        Type::Void | Type::Bool | Type::Number(_) | Type::Cuda(_) => ty.to_string(),
    }
}

impl Method<'_> {
    /// Its entry in the table that the runtime checks against the image.
    fn declaration(&self) -> String {
        format!(
            "        ::cukiln::__private::Declared {{ symbols: {}, sizes: &[{}], archs: {:?} }},\n",
            strings(&self.symbols),
            list(self.kernel.params.iter().map(|param| param.size)),
            list(&self.archs),
        )
    }

    /// The function `name`, which launches entry `index` of that table. `scope` has the names that it can see.
    fn function(&self, name: &str, index: usize, mut scope: Scope) -> String {
        let mut params = String::new();
        let mut args = String::new();
        for param in &self.kernel.params {
            let name = scope.declare(&param.name);
            let ty = rust_type(&param.ty);
            if let Type::Pointer(..) = param.ty {
                params += &format!(", {name}: impl Into<{ty}>");
                args += &format!("::cukiln::__private::arg::<{ty}>(&{name}.into()), ");
            } else {
                params += &format!(", {name}: {ty}");
                args += &format!("::cukiln::__private::arg(&{name}), ");
            }
        }
        format!(
            r#"    /// Launches `{symbol}`.
    ///
    /// # Safety
    /// The kernel must be sound with this launch and these arguments.
    #[inline]
    pub unsafe fn {name}(&self, launch: ::cukiln::Launch<'_>{params}) -> ::cukiln::Result<()> {{
        unsafe {{ self.0.launch({index}, &launch, &mut [{args}]) }}
    }}
"#,
            symbol = self.symbols[0].escape_default(),
        )
    }
}

/// `first_variant` is what the bundle calls the module that `Module::load` loads.
pub(super) fn bindings(first_variant: &str, interface: &Interface) -> String {
    let methods = methods(interface);
    let types = interface.types.keys().map(String::as_str);
    let scope = Scope::with(types.chain(VALUES_IN_SCOPE));
    let mut declarations = String::new();
    let mut functions = String::new();
    for (index, (method, name)) in methods.iter().zip(names(&methods)).enumerate() {
        declarations += &method.declaration();
        functions += &method.function(&name, index, scope.clone());
    }
    format!(
        r#"/// The symbols of its kernels.
pub const KERNELS: &[&str] = {symbols};
/// The module, loaded on a device.
#[derive(Clone, Debug)]
pub struct Module(::cukiln::__private::Bindings);
impl Module {{
    const __DECLARED: &'static [::cukiln::__private::Declared] = &[
{declarations}    ];
    /// Checks the image that suits `device` and loads it, unless `bundle` already has.
    pub fn load(bundle: &::cukiln::Bundle, device: &::cukiln::Device) -> ::cukiln::Result<Self> {{
        ::cukiln::__private::Bindings::load(bundle, device, {first_variant:?}, Self::__DECLARED).map(Self)
    }}
    /// Looks a kernel up by its symbol.
    pub fn kernel(&self, symbol: &str) -> ::cukiln::Result<::cukiln::Kernel> {{
        self.0.kernel(symbol)
    }}
    /// The module without its types, for its globals and its image.
    pub fn untyped(&self) -> &::cukiln::Module {{
        self.0.module()
    }}
{functions}}}
"#,
        symbols = strings(interface.kernels.keys()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_gets_one_method_with_a_name_of_its_own() {
        for (kernels, expected) in [
            ("kernel a load -\nkernel b match -", "load_ r#match"),
            (
                "kernel a k - x:&f32:8\nkernel b k - x:*[2]#S:8 y:Dim3:12\nkernel c k -",
                "k_ptr_f32 k_mut_ptr__2_S_Dim3 k",
            ),
            ("kernel a k - x:i64:8\nkernel b k - x:i64:8", "k_i64 k_i64_"),
            (
                "kernel _ZN7_SM_8001kEv k sm_80\nkernel _ZN7_SM_9001kEv k sm_90",
                "k",
            ),
        ] {
            let interface = Interface::parse(kernels.lines()).unwrap();
            assert_eq!(names(&methods(&interface)).join(" "), expected);
        }
    }

    #[test]
    fn a_symbol_is_escaped_wherever_it_is_written() {
        let interface = Interface::parse(["kernel a\"\u{202e}\x0b k -"]).unwrap();
        let source = bindings("m", &interface);
        assert_eq!(source.matches(r#"a\"\u{202e}\u{b}"#).count(), 3, "{source}");
    }
}
