//! Rust for one module: its `Module` type, a method for each kernel, and its `Variant` type.

use super::{strings, types::rust_type};
use crate::interface::{Interface, Kernel, rust_identifier, stable, unique};
use crate::plan::{Module, Variant, names::identifier};
use cukiln_stamp::text::{join, list};
use std::collections::{BTreeMap, HashMap, HashSet};

/// The symbols behind each method. There are several where a library puts the arch in its namespace's name.
fn groups(interface: &Interface) -> Vec<Vec<(&String, &Kernel)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (symbol, kernel) in &interface.kernels {
        let key = stable(symbol);
        let signature = (key != *symbol).then(|| interface.signature(kernel));
        groups
            .entry((key, signature))
            .or_default()
            .push((symbol, kernel));
    }
    groups.into_values().collect()
}

/// Each kernel's method name. Overloads are told apart by their parameters' types.
fn method_names(kernels: &[&Kernel]) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    kernels
        .iter()
        .for_each(|kernel| *uses.entry(&kernel.name).or_default() += 1);
    let mut taken: HashSet<_> = ["load", "load_variant", "kernel", "untyped", "clone"]
        .map(String::from)
        .into();
    let name = |kernel: &Kernel| match uses[&kernel.name] {
        1 => unique(&kernel.name, &mut taken),
        _ => {
            let types = kernel.params.iter().map(|param| {
                identifier(
                    &param
                        .ty
                        .replace('*', "mut_ptr_")
                        .replace('&', "ptr_")
                        .replace('#', ""),
                )
            });
            unique(
                &join([kernel.name.clone()].into_iter().chain(types), "_"),
                &mut taken,
            )
        }
    };
    kernels.iter().copied().map(name).collect()
}

fn method(
    index: usize,
    name: &str,
    symbol: &str,
    kernel: &Kernel,
    interface: &Interface,
) -> String {
    // A parameter can't have the name of a constant or a tuple struct that is in scope.
    let in_scope = [
        "launch", "ARCHS", "KERNELS", "Module", "Some", "None", "Ok", "Err",
    ];
    let mut taken: HashSet<_> = in_scope
        .into_iter()
        .chain(interface.types.keys().map(String::as_str))
        .map(String::from)
        .collect();
    let (mut params, mut args) = (String::new(), String::new());
    for param in &kernel.params {
        let (name, ty) = (
            rust_identifier(&unique(&param.name, &mut taken)),
            rust_type(&param.ty),
        );
        if param.ty.starts_with(['*', '&']) {
            params += &format!(", {name}: impl Into<{ty}>");
            args += &format!("__arg::<{ty}>(&{name}.into()), ");
        } else {
            params += &format!(", {name}: {ty}");
            args += &format!("__arg(&{name}), ");
        }
    }
    format!(
        "    /// Launches `{symbol}`.\n    ///\n    /// # Safety\n    /// The kernel must be sound with this launch and these arguments.\n    \
         #[inline]\n    pub unsafe fn {}(&self, launch: ::cukiln::Launch<'_>{params}) -> ::cukiln::Result<()> {{\n        \
         unsafe {{ self.0.launch({index}, &launch, &mut [{args}]) }}\n    }}\n",
        rust_identifier(name)
    )
}

/// The Rust type that holds all of a macro's `values`, and each as a literal of it.
fn typed_values(values: &[&str]) -> (&'static str, Vec<String>) {
    fn all<T: std::str::FromStr + std::fmt::Debug>(
        values: &[&str],
        ty: &'static str,
    ) -> Option<(&'static str, Vec<String>)> {
        Some((
            ty,
            values
                .iter()
                .map(|value| Some(format!("{:?}", value.parse::<T>().ok()?)))
                .collect::<Option<_>>()?,
        ))
    }
    let numeric = values
        .iter()
        .all(|value| value.parse::<f64>().is_ok_and(f64::is_finite));
    let float = || all::<f64>(values, "f64").filter(|_| numeric);
    let typed = all::<u32>(values, "u32")
        .or_else(|| all::<i64>(values, "i64"))
        .or_else(float)
        .or_else(|| all::<bool>(values, "bool"));
    typed.unwrap_or_else(|| {
        (
            "&'static str",
            values.iter().map(|value| format!("{value:?}")).collect(),
        )
    })
}

fn variant_type(module: &Module) -> String {
    let (mut fields, mut values) = (String::new(), vec![String::new(); module.variants.len()]);
    let mut taken = HashSet::from(["__name".to_owned()]);
    for (axis, (key, _)) in module.variants[0].0.iter().enumerate() {
        let field = rust_identifier(&unique(&key.to_lowercase(), &mut taken));
        let (ty, literals) = typed_values(
            &module
                .variants
                .iter()
                .map(|variant| variant.0[axis].1.as_str())
                .collect::<Vec<_>>(),
        );
        fields += &format!("    /// The value of `{key}`.\n    pub {field}: {ty},\n");
        values
            .iter_mut()
            .zip(literals)
            .for_each(|(values, literal)| *values += &format!("{field}: {literal}, "));
    }
    let literal = |(values, variant): (&String, &Variant)| {
        format!("Self {{ {values}__name: {:?} }}", variant.name())
    };
    format!(
        r#"/// One combination of the module's variants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {{
{fields}    __name: &'static str,
}}
impl Variant {{
    /// Every variant that was built.
    pub const ALL: &'static [Self] = &[{all}];
    /// Its name, as in its files' names.
    pub const fn name(self) -> &'static str {{
        self.__name
    }}
}}
impl ::cukiln::Variant for Variant {{
    type Module = Module;
    const MODULE: &'static str = {name:?};
    const ALL: &'static [Self] = Self::ALL;
    fn name(self) -> &'static str {{
        self.__name
    }}
    fn load(self, bundle: &::cukiln::Bundle, device: &::cukiln::Device) -> ::cukiln::Result<Module> {{
        Module::load_variant(bundle, device, self)
    }}
}}
impl Module {{
    /// Checks and loads one variant. `load` gives the first.
    pub fn load_variant(bundle: &::cukiln::Bundle, device: &::cukiln::Device, variant: Variant) -> ::cukiln::Result<Self> {{
        __Bindings::load(bundle, device, &["{name}-", variant.__name].concat(), __DECLARED).map(Self)
    }}
}}
"#,
        all = list(values.iter().zip(module.variants.iter()).map(literal)),
        name = module.name,
    )
}

pub(super) fn bindings(module: &Module, interface: &Interface) -> String {
    let (mut declared, mut methods) = (String::new(), String::new());
    let groups = groups(interface);
    let names = method_names(&groups.iter().map(|group| group[0].1).collect::<Vec<_>>());
    for (index, (group, name)) in groups.iter().zip(names).enumerate() {
        let ((symbol, kernel), symbols) =
            (group[0], strings(group.iter().map(|(symbol, _)| symbol)));
        let sizes = list(kernel.params.iter().map(|param| param.size));
        let archs = list(
            group
                .iter()
                .flat_map(|(_, kernel)| kernel.archs.split(','))
                .filter(|arch| *arch != "-"),
        );
        declared += &format!(
            "    __Declared {{ symbols: {symbols}, sizes: &[{sizes}], archs: {archs:?} }},\n"
        );
        methods += &method(index, &name, symbol, kernel, interface);
    }
    let variants = if module.variants[0].0.is_empty() {
        String::new()
    } else {
        variant_type(module)
    };
    format!(
        r#"use ::cukiln::__private::{{Bindings as __Bindings, Declared as __Declared, arg as __arg}};
/// The symbols of its kernels.
pub const KERNELS: &[&str] = {symbols};
static __DECLARED: &[__Declared] = &[
{declared}];
/// The module, loaded on a device.
#[derive(Clone, Debug)]
pub struct Module(__Bindings);
{variants}impl Module {{
    /// Checks the image that suits `device` and loads it, unless `bundle` already has.
    pub fn load(bundle: &::cukiln::Bundle, device: &::cukiln::Device) -> ::cukiln::Result<Self> {{
        __Bindings::load(bundle, device, {name:?}, __DECLARED).map(Self)
    }}
    /// Looks a kernel up by its symbol.
    pub fn kernel(&self, symbol: &str) -> ::cukiln::Result<::cukiln::Kernel> {{
        self.0.kernel(symbol)
    }}
    /// The module without its types, for its globals and its image.
    pub fn untyped(&self) -> &::cukiln::Module {{
        self.0.module()
    }}
{methods}}}
"#,
        symbols = strings(interface.kernels.keys()),
        name = module.variants[0].of(&module.name),
    )
}
