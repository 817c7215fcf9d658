//! Rust for a library: a `Library` type with a method for each function, or the `extern` declarations of a static one.

use super::layout::as_code;
use super::params::{Params, method_scope};
use super::{Set, built_archs, types::rust_type};
use crate::interface::{Access, Api, Item, Kind, Param, RESULT, Scope, Topic, Type};
use crate::plan::Library;
use cukiln_stamp::{CATCHER_SYMBOL, text::list};

/// The Rust module `name`, for the `builds` of one library.
pub(super) fn module(
    set: &Set<'_>,
    name: &str,
    builds: &[Library],
    api: &Api,
    types: &str,
) -> String {
    let library = &builds[0];
    let archs: Vec<_> = builds.iter().flat_map(Library::served_archs).collect();
    let mut docs = format!("/// The functions of library `{}`.\n", library.name);
    let remarks = api.remarks_on(Topic::Untyped);
    for (symbol, why) in remarks.filter(|(symbol, _)| !api.exact.items.contains_key(*symbol)) {
        docs += &format!(
            "///\n/// `{}` is left out, because {}.\n",
            as_code(symbol),
            as_code(why)
        );
    }
    let mut scope = Scope::with(api.exact.types.keys().map(String::as_str));
    let items = if library.shared {
        shared(set, &library.name, api, &scope.declare("Library"))
    } else {
        linked(set, &library.name, api, scope)
    };
    format!(
        "{docs}pub mod {name} {{\n/// The architectures that were built.\npub const ARCHS: &[&str] = {};\n{types}{items}}}\n",
        built_archs(&archs, set.artifacts.is_some())
    )
}

/// A type as a declaration by hand would have it, with Rust's own pointers.
fn raw_type(ty: &Type) -> String {
    match ty {
        Type::Void => "::core::ffi::c_void".into(),
        Type::Stream => "*mut ::core::ffi::c_void".into(),
        Type::Pointer(Access::Const, target) => format!("*const {}", raw_type(target)),
        Type::Pointer(Access::Mutable, target) => format!("*mut {}", raw_type(target)),
        _ => rust_type(ty),
    }
}

/// A function's result, if it has one, and its parameters.
fn parts(function: &Item) -> (Option<String>, &[Param]) {
    match function.params.split_first() {
        Some((result, params)) if result.name == RESULT => (Some(raw_type(&result.ty)), params),
        _ => (None, &function.params),
    }
}

fn docs(set: &Set<'_>, symbol: &str, api: &Api) -> String {
    let remark = |topic| api.remark(symbol, topic).map(as_code);
    let source = remark(Topic::Source)
        .map(|source| format!(", from `{source}`"))
        .unwrap_or_default();
    format!(
        "{}/// Calls `{}`{source}.\n///\n/// # Safety\n/// The function must be sound with these arguments.\n",
        set.own_docs(symbol, api.remark(symbol, Topic::Source)),
        remark(Topic::Signature).unwrap_or_else(|| as_code(symbol))
    )
}

fn linked(set: &Set<'_>, name: &str, api: &Api, mut scope: Scope) -> String {
    let check = scope.declare("check");
    scope.declare("ARCHS");
    let (mut declarations, mut methods) = (String::new(), String::new());
    let mut method_names = Scope::with(["load", "clone"]);
    for (symbol, function) in api.exact.all(Kind::Function) {
        let declared = scope.declare(&function.name);
        // Being inline, a method makes the linker take its function only if it is called.
        methods += &(docs(set, symbol, api) + "#[inline]\n");
        methods += &method(
            &method_names.declare(&function.name),
            &format!("{symbol:?}, self::{declared} as *mut ::core::ffi::c_void"),
            function,
            method_scope([&api.exact]),
        );
        let (result, params) = parts(function);
        let mut names = Scope::default();
        let params = params
            .iter()
            .map(|param| format!("{}: {}", names.declare(&param.name), raw_type(&param.ty)));
        // The mark before the symbol means "exactly this". With it, rustc doesn't compare the declaration with one
        // that the crate has written by hand, and warn of a pointer's type.
        declarations += &format!(
            "{}#[link_name = {:?}]\npub fn {}({}){};\n",
            docs(set, symbol, api),
            format!(
                "\u{1}{}",
                set.artifacts_of(name)
                    .find_map(|artifact| set.files[&artifact.file].aliases.get(symbol))
                    .unwrap_or(symbol)
            ),
            declared,
            list(params),
            result
                .map(|result| format!(" -> {result}"))
                .unwrap_or_default(),
        );
    }
    let has_catcher = set
        .artifacts_of(name)
        .any(|artifact| set.files[&artifact.file].has_catcher);
    let catcher = if has_catcher {
        format!(
            "{{\nunsafe extern \"C\" {{\nfn {CATCHER_SYMBOL}();\n}}\n{CATCHER_SYMBOL} as *mut ::core::ffi::c_void\n}}"
        )
    } else {
        "::core::ptr::null_mut()".into()
    };
    let ty = scope.declare("Library");
    format!(
        r#"/// The library on one device. Its methods take buffers and streams, and call its functions with that device current.
#[derive(Clone, Debug)]
pub struct {ty}(::cukiln::__private::Linked);
impl {ty} {{
/// Checks that the library suits `device`. It is linked into the program, so nothing is taken from the bundle.
///
/// # Safety
/// Nothing is asked. It is as a shared library's `load`, so that a library can change its kind.
#[inline]
pub unsafe fn load(_: &::cukiln::Bundle, device: &::cukiln::Device) -> ::cukiln::Result<Self> {{
self::{check}(device)?;
let __result = {catcher};
Ok(Self(unsafe {{ ::cukiln::__private::Linked::new(device, __result) }}))
}}
{methods}}}
/// Checks that the library has code for `device`, which its driver accepts. Call it before the library's functions.
pub fn {check}(device: &::cukiln::Device) -> ::cukiln::Result<()> {{
::cukiln::__private::check_static(&super::EXPECTED, {name:?}, device)
}}
unsafe extern "C" {{
{declarations}}}
"#
    )
}

fn shared(set: &Set<'_>, name: &str, api: &Api, ty: &str) -> String {
    let mut scope = Scope::with(["load", "untyped", "clone", "__DECLARED", "__DIGESTS"]);
    let (mut declarations, mut methods) = (String::new(), String::new());
    for (index, (symbol, function)) in api.exact.all(Kind::Function).enumerate() {
        declarations += &format!(
            "::cukiln::__private::DeclaredFunction {{ symbol: {symbol:?}, archs: {:?} }},\n",
            list(&function.archs)
        );
        methods += &docs(set, symbol, api);
        methods += &method(
            &scope.declare(&function.name),
            &index.to_string(),
            function,
            method_scope([&api.exact]),
        );
    }
    let digests = set.digests(name, &[api.exact.digest()]);
    format!(
        r#"/// The build of the library for one device. Each method calls its function with that device current.
#[derive(Clone, Debug)]
pub struct {ty}(::cukiln::__private::Functions);
impl {ty} {{
const __DECLARED: &'static [::cukiln::__private::DeclaredFunction] = &[
{declarations}];
const __DIGESTS: &'static [&'static str] = {digests};
/// Checks the build that suits `device` and its driver, and loads it, unless the process already has.
///
/// # Safety
/// Loading runs the library's constructors, which must be sound.
pub unsafe fn load(bundle: &::cukiln::Bundle, device: &::cukiln::Device) -> ::cukiln::Result<Self> {{
use ::cukiln::__private::Functions;
unsafe {{ Functions::load(bundle, device, {name:?}, Self::__DECLARED, Self::__DIGESTS) }}.map(Self)
}}
/// The library without its types, for its other symbols.
pub fn untyped(&self) -> &::cukiln::Library {{
self.0.library()
}}
{methods}}}
"#
    )
}

/// The method `name`, which finds its function by the arguments `which` of `enter`.
fn method(name: &str, which: &str, function: &Item, mut scope: Scope) -> String {
    let (result, declared) = parts(function);
    let result = result.unwrap_or_else(|| "()".into());
    let mut params = Params::default();
    let (mut streams, mut arguments) = (Vec::new(), Vec::new());
    for param in declared {
        let name = scope.declare(&param.name);
        if param.ty == Type::Stream {
            params.add_value(name.clone(), "impl Into<::cukiln::StreamRef<'stream>>");
            arguments.push(format!("{name}.as_raw()"));
            streams.push(name);
        } else {
            params.add(name.clone(), &param.ty, "");
            arguments.push(name);
        }
    }
    let mut body: String = streams
        .iter()
        .map(|name| format!("let {name}: ::cukiln::StreamRef<'_> = {name}.into();\n"))
        .collect();
    if params.has_pointer {
        body += &format!(
            "let __stream = {};\n",
            streams
                .first()
                .map_or("::cukiln::StreamRef::default()", String::as_str)
        );
    }
    let c_type = |param: &Param| {
        if param.ty == Type::Stream {
            raw_type(&param.ty)
        } else {
            rust_type(&param.ty)
        }
    };
    format!(
        r#"pub unsafe fn {name}{lifetime}(&self{declarations}) -> ::cukiln::Result<{result}> {{
{body}{conversions}let __call = self.0.enter({which})?;
let __result: ::cukiln::__function!(({types}) -> {result}) = unsafe {{ __call.function() }};
let __result = __call.catching(|| unsafe {{ __result({arguments}) }});
{marks}__result
}}
"#,
        lifetime = if streams.is_empty() { "" } else { "<'stream>" },
        declarations = params.declarations,
        conversions = params.conversions,
        types = list(declared.iter().map(c_type)),
        arguments = list(arguments),
        marks = streams
            .iter()
            .map(|name| format!("__call.used({name})?;\n"))
            .collect::<String>(),
    )
}
