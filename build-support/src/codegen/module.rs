//! Rust for one module's `Module` type, which has a method for each kernel.

use super::family::Family;
use super::layout::as_code;
use super::params::{Params, method_scope};
use super::types::{has_bool, rust_type_in};
use super::{Set, strings};
use crate::interface::{Access, Api, Edition, Interface, Item, Kind, Scope, Topic, Type, stable};
use crate::plan::Module;
use cukiln_stamp::text::list;
use cukiln_stamp::{Target, packed};
use std::collections::{BTreeMap, HashMap};

/// What `Module` has besides its kernels.
const OWN_ITEMS: [&str; 7] = [
    "load",
    "load_variant",
    "kernel",
    "untyped",
    "clone",
    "__DECLARED",
    "__DIGESTS",
];

/// A kernel as a caller sees it.
struct Method<'a> {
    kernel: &'a Item,
    /// There are several where a library puts the arch in its namespace's name.
    symbols: Vec<&'a str>,
    archs: Vec<&'a str>,
}

fn methods(interface: &Interface) -> Vec<Method<'_>> {
    let mut methods = BTreeMap::new();
    for (symbol, kernel) in interface.all(Kind::Kernel) {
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
fn names(methods: &[Method<'_>], scope: &mut Scope) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    for method in methods {
        *uses.entry(&method.kernel.name).or_default() += 1;
    }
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
        Type::Void | Type::Bool | Type::Char | Type::Stream | Type::Number(_) | Type::Cuda(_) => {
            ty.to_string()
        }
    }
}

/// One module's `Module` type, as it is being written.
struct Writer<'a> {
    set: &'a Set<'a>,
    module: &'a Module,
    api: &'a Api,
    methods: Vec<Method<'a>>,
    /// What the names of the exact types start with.
    exact_path: &'a str,
    /// The names that `Module` has so far, and their source.
    scope: Scope,
    source: String,
}

impl Writer<'_> {
    /// A kernel's name in C++, with its template arguments.
    fn spelling<'m>(&'m self, method: &'m Method<'_>) -> &'m str {
        let signature = self.api.remark(method.symbols[0], Topic::Signature);
        let name = signature.and_then(|signature| signature.strip_prefix("__global__ void "));
        let end = |name: &'m str| {
            name.find(">(")
                .map(|at| at + 1)
                .or(name.find('('))
                .map(|end| &name[..end])
        };
        name.and_then(end).unwrap_or(&method.kernel.name)
    }

    /// The table that the runtime checks against the image.
    fn declarations(&self) -> String {
        let entry = |method: &Method<'_>| {
            format!(
                "::cukiln::__private::Declared {{ name: {:?}, symbols: {}, sizes: &[{}], archs: {:?} }},\n",
                self.spelling(method),
                strings(&method.symbols),
                list(method.kernel.params.iter().map(|param| param.size)),
                list(&method.archs),
            )
        };
        self.methods.iter().map(entry).collect()
    }

    /// The doc comment of the kernel with this `index`, unless another namespace has one of its name.
    fn own_docs(&self, index: usize) -> String {
        let qualified = |index: usize| {
            self.spelling(&self.methods[index])
                .split('<')
                .next()
                .unwrap_or_default()
        };
        let bare = |index: usize| qualified(index).rsplit(':').next().unwrap_or_default();
        let docs = self
            .set
            .own_docs(bare(index), self.module.sources.iter().map(String::as_str));
        let is_namesake =
            |other: usize| bare(other) == bare(index) && qualified(other) != qualified(index);
        if !docs.is_empty() && (0..self.methods.len()).any(is_namesake) {
            String::new()
        } else {
            docs
        }
    }

    fn method_scope(&self) -> Scope {
        method_scope([&self.api.first, &self.api.exact])
    }

    /// The method `name`, which launches entry `index` of that table.
    fn add_kernel(&mut self, name: &str, index: usize) {
        let Method {
            kernel, symbols, ..
        } = &self.methods[index];
        let remark = |topic| self.api.remark(symbols[0], topic).map(as_code);
        let mut scope = self.method_scope();
        let mut params = Params::default();
        for param in &kernel.params {
            params.add(scope.declare(&param.name), &param.ty, "");
        }
        self.source += &format!(
            r#"{docs}/// Launches `{signature}`.
///
/// It is from `{sources}`{bounds}.
///
/// # Safety
/// The kernel must be sound with this launch and these arguments.
#[inline]
pub unsafe fn {name}(&self, launch: ::cukiln::Launch<'_>{declarations}) -> ::cukiln::Result<()> {{
{body}}}
"#,
            docs = self.own_docs(index),
            signature = remark(Topic::Signature).unwrap_or_else(|| as_code(symbols[0])),
            sources = as_code(&list(&self.module.sources)),
            bounds = remark(Topic::Bounds)
                .map(|bounds| format!(", and has `__launch_bounds__({bounds})`"))
                .unwrap_or_default(),
            declarations = params.declarations,
            body = params.launch(&index.to_string()),
        );
    }

    /// Adds what the second edition knows: better names, one method for each template, and the globals.
    fn add_exact_items(&mut self) {
        let exact = &self.api.exact;
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for index in 0..self.methods.len() {
            let Some(item) = exact.items.get(self.methods[index].symbols[0]) else {
                continue;
            };
            if item.name != self.methods[index].kernel.name {
                let name = self.scope.declare(&item.name);
                self.add_kernel(&name, index);
            }
            if let Some(template) = &item.template {
                families
                    .entry(&template.name)
                    .or_default()
                    .push((index, item));
            }
        }
        for (name, instances) in families {
            let spelling = self
                .spelling(&self.methods[instances[0].0])
                .split('<')
                .next()
                .unwrap_or_default()
                .to_owned();
            let docs = self.own_docs(instances[0].0);
            let family = Family {
                instances,
                path: self.exact_path,
            };
            let name = self.scope.declare(name);
            let method = family.method(&name, &spelling, self.method_scope());
            self.source.extend(method.map(|method| docs + &method));
        }
        for (symbol, global) in exact.all(Kind::Global) {
            let element = match &global.params[0].ty {
                Type::Array { element, .. } => element,
                single => single,
            };
            self.source += &format!(
                r#"/// The variable `{own_name}` on the device. It has one value unless it is an array.
pub fn {name}(&self) -> ::cukiln::Result<::cukiln::Global<{ty}>> {{
// SAFETY: that is its type.
unsafe {{ self.0.{look_up}({symbol:?}) }}
}}
"#,
                own_name = global.name,
                look_up = if has_bool(exact, element) {
                    "global_with_bool"
                } else {
                    "module().global"
                },
                name = self.scope.declare(&global.name),
                ty = rust_type_in(self.exact_path, element),
            );
        }
    }

    /// Adds the first variant's files, for a loader of the crate's own.
    fn add_files(&mut self, set: &Set<'_>) {
        let variant = self.module.variants[0].name();
        let mut files: Vec<_> = set.artifacts.unwrap_or_default().iter().collect();
        files.retain(|file| {
            !file.is_library() && file.stamp.name == self.module.name && file.variant == variant
        });
        let mut paths = String::new();
        let mut ptx = set.artifacts.is_none().then(|| "\"\"".to_owned());
        for file in files.iter().filter(|file| !packed::is_packed(&file.file)) {
            let Target::Gpu(arch) = file.stamp.target else {
                continue;
            };
            paths += &format!(
                "(\"{arch}\", concat!(env!(\"OUT_DIR\"), {:?})),\n",
                format!("/{}/{}", set.bundle_dir, file.file)
            );
            if arch.is_ptx() && ptx.is_none() {
                ptx = Some(format!(
                    "include_str!({:?})",
                    format!("bundle/{}", file.file)
                ));
            }
        }
        self.source += &format!(
            "/// Each image's architecture, and its path on the machine that built it.\npub const {}: &'static [(&'static str, &'static str)] = &[\n{paths}];\n",
            self.scope.declare("IMAGE_PATHS")
        );
        if let Some(ptx) = ptx {
            self.source += &format!(
                "/// The PTX of its lowest architecture that has any.\npub const {}: &'static str = {ptx};\n",
                self.scope.declare("PTX")
            );
        }
    }
}

/// `exact_path` is what the names of the exact types start with.
pub(super) fn bindings(set: &Set<'_>, module: &Module, api: &Api, exact_path: &str) -> String {
    let interface = match set.edition {
        Edition::First => &api.first,
        Edition::Second => &api.exact,
    };
    let mut writer = Writer {
        set,
        module,
        api,
        methods: methods(interface),
        exact_path,
        scope: Scope::with(OWN_ITEMS),
        source: String::new(),
    };
    for (index, name) in names(&writer.methods, &mut writer.scope).iter().enumerate() {
        writer.add_kernel(name, index);
    }
    writer.add_exact_items();
    writer.add_files(set);
    format!(
        r#"/// The symbols of its kernels.
pub const KERNELS: &[&str] = {symbols};
/// The module, loaded on a device.
#[derive(Clone, Debug)]
pub struct Module(::cukiln::__private::Bindings);
impl Module {{
    const __DECLARED: &'static [::cukiln::__private::Declared] = &[
{declarations}    ];
    const __DIGESTS: &'static [&'static str] = {digests};
    /// Checks the image that suits `device` and loads it, unless `bundle` already has.
    pub fn load(bundle: &::cukiln::Bundle, device: &::cukiln::Device) -> ::cukiln::Result<Self> {{
        ::cukiln::__private::Bindings::load(bundle, device, {first_variant:?}, Self::__DECLARED, Self::__DIGESTS).map(Self)
    }}
    /// Looks a kernel up by its symbol, or by its name in C++ such as `fill<float, 8>`.
    pub fn kernel(&self, symbol: &str) -> ::cukiln::Result<::cukiln::Kernel> {{
        self.0.kernel(symbol)
    }}
    /// The module without its types, for its image or to load its kernels ahead.
    pub fn untyped(&self) -> &::cukiln::Module {{
        self.0.module()
    }}
{functions}}}
"#,
        symbols = strings(interface.all(Kind::Kernel).map(|(symbol, _)| symbol)),
        declarations = writer.declarations(),
        digests = set.digests(
            &module.name,
            &[api.first.digest(), api.without_empty_members().digest()]
        ),
        first_variant = module.variants[0].of(&module.name),
        functions = writer.source,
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
            assert_eq!(
                names(&methods(&interface), &mut Scope::with(OWN_ITEMS)).join(" "),
                expected
            );
        }
    }

    #[test]
    fn users_text_is_escaped_in_comments() {
        assert_eq!(as_code("a`\u{202e}\x0b\n"), r"a'\u{202e}\u{b}\n");
    }
}
