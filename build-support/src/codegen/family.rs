//! One method for all instances of a template, which chooses among them by the template's arguments.
//!
//! An argument that is a type becomes a type parameter, and a value becomes a parameter before the kernel's own.

use super::params::Params;
use super::types::rust_type_in;
use crate::interface::{Access, Item, Scope, TemplateArgument, Type};
use cukiln_stamp::text::list;

/// The instances of one template, each with its number among the module's kernels.
pub(super) struct Family<'a> {
    pub instances: Vec<(usize, &'a Item)>,
    /// What the names of defined types start with.
    pub path: &'a str,
}

/// How a caller gives one of the template's arguments.
enum Selector<'a> {
    Type,
    Value(&'a Type),
    Name,
}

fn arguments(item: &Item) -> &[TemplateArgument] {
    item.template
        .as_ref()
        .map_or(&[], |template| &template.arguments)
}

fn type_parameter(position: usize) -> String {
    format!("__T{position}")
}

/// `ty`, with `generic` in place of `argument` if that is what it is or points to.
fn abstracted(ty: &Type, argument: &Type, generic: &Type) -> Type {
    match ty {
        _ if ty == argument => generic.clone(),
        Type::Pointer(access, target) => {
            Type::pointer(*access, abstracted(target, argument, generic))
        }
        _ => ty.clone(),
    }
}

impl<'a> Family<'a> {
    fn items(&self) -> impl Iterator<Item = &'a Item> + Clone {
        self.instances.iter().map(|(_, item)| *item)
    }

    fn selector(&self, position: usize) -> Option<Selector<'a>> {
        let mut all = self.items().map(|item| &arguments(item)[position]);
        match all.clone().next()? {
            TemplateArgument::Value(ty, _) => all
                .all(|other| matches!(other, TemplateArgument::Value(same, _) if same == ty))
                .then_some(Selector::Value(ty)),
            _ if all.all(|other| matches!(other, TemplateArgument::Type(_))) => {
                Some(Selector::Type)
            }
            _ => Some(Selector::Name),
        }
    }

    /// The Rust type that suits parameter number `at` in every instance.
    fn common_type(&self, at: usize, selectors: &[Selector<'_>]) -> Option<(String, bool)> {
        let agreed = |of: &dyn Fn(&'a Item) -> Type| {
            let mut types = self.items().map(of);
            types
                .next()
                .filter(|first| types.all(|other| other == *first))
        };
        let by_type_parameter = |position: usize| {
            let generic = Type::Defined(type_parameter(position));
            let ty = agreed(&|item| match &arguments(item)[position] {
                TemplateArgument::Type(argument) => {
                    abstracted(&item.params[at].ty, argument, &generic)
                }
                _ => Type::Void,
            })?;
            Some((rust_type_in("", &ty), ty)).filter(|(_, ty)| ty.layers().last() == Some(&generic))
        };
        let untyped = |item: &Item| match item.params[at].ty {
            Type::Pointer(access, _) => Type::pointer(access, Type::Void),
            ref other => other.clone(),
        };
        let spelt = |ty: Type| (rust_type_in(self.path, &ty), ty);
        let mut positions =
            (0..selectors.len()).filter(|&position| matches!(selectors[position], Selector::Type));
        let (rust, ty) = agreed(&|item| item.params[at].ty.clone())
            .map(spelt)
            .or_else(|| positions.find_map(by_type_parameter))
            .or_else(|| agreed(&untyped).map(spelt))?;
        Some((
            rust,
            matches!(ty, Type::Pointer(Access::Const | Access::Mutable, _)),
        ))
    }

    /// The method `name`, for the template that C++ calls `spelling`. `None` if its instances have too little in common.
    pub fn method(&self, name: &str, spelling: &str, mut scope: Scope) -> Option<String> {
        let first = self.instances.first()?.1;
        let counts = |item: &Item| (arguments(item).len(), item.params.len());
        if self.items().any(|item| counts(item) != counts(first)) {
            return None;
        }
        let selectors: Vec<_> = (0..counts(first).0)
            .map(|position| self.selector(position))
            .collect::<Option<_>>()?;
        let mut params = Params::default();
        for (at, param) in first.params.iter().enumerate() {
            match self.common_type(at, &selectors)? {
                (rust, true) => params.add_pointer(scope.declare(&param.name), &rust),
                (rust, false) => params.add_value(scope.declare(&param.name), &rust),
            }
        }
        let (mut generics, mut declarations, mut shown) = (Vec::new(), String::new(), Vec::new());
        let mut tests = vec![Vec::new(); self.instances.len()];
        for (position, selector) in selectors.iter().enumerate() {
            let given = match selector {
                Selector::Type => type_parameter(position),
                _ => scope.declare(&format!("argument{position}")),
            };
            match selector {
                Selector::Type => generics.push(format!("{given}: ::cukiln::DeviceValue")),
                Selector::Value(ty) => {
                    declarations += &format!(", {given}: {}", rust_type_in(self.path, ty))
                }
                Selector::Name => declarations += &format!(", {given}: &str"),
            }
            shown.push(match selector {
                Selector::Type => format!("&::core::any::type_name::<{given}>()"),
                Selector::Value(Type::Defined(_)) => format!("&{given}.0"),
                _ => format!("&{given}"),
            });
            for (tests, item) in tests.iter_mut().zip(self.items()) {
                tests.push(self.test(&given, selector, &arguments(item)[position]));
            }
        }
        let arms = self
            .instances
            .iter()
            .zip(&tests)
            .map(|((index, _), tests)| format!("_ if {} => {index},\n", tests.join(" && ")));
        Some(format!(
            r#"/// Launches the instance of `{doc}` that has these template arguments, in their order. Any other is an error that
/// lists the instances.
///
/// # Safety
/// The kernel must be sound with this launch and these arguments.
#[inline]
pub unsafe fn {name}{generics}(&self, launch: ::cukiln::Launch<'_>{declarations}{own}) -> ::cukiln::Result<()> {{
let __result = match () {{
{arms}_ => return Err(self.0.no_instance_with({spelling:?}, &[{shown}])),
}};
{body}}}
"#,
            doc = super::layout::as_code(spelling),
            generics = if generics.is_empty() {
                String::new()
            } else {
                format!("<{}>", list(generics))
            },
            own = params.declarations,
            arms = arms.collect::<String>(),
            shown = list(shown),
            body = params.launch("__result"),
        ))
    }

    /// Whether what is `given` is `argument`.
    fn test(&self, given: &str, selector: &Selector<'_>, argument: &TemplateArgument) -> String {
        match (selector, argument) {
            (Selector::Type, TemplateArgument::Type(ty)) => format!(
                "::cukiln::__private::is::<{given}, {}>()",
                rust_type_in(self.path, ty)
            ),
            (_, TemplateArgument::Value(Type::Bool, value))
                if matches!(selector, Selector::Value(_)) =>
            {
                format!("{given} == {}", *value != 0)
            }
            (Selector::Value(Type::Defined(_)), TemplateArgument::Value(_, value)) => {
                format!("{given}.0 == {value}")
            }
            (Selector::Value(_), TemplateArgument::Value(_, value)) => {
                format!("{given} == {value}")
            }
            (_, TemplateArgument::Value(_, value)) => format!("{given} == \"{value}\""),
            (_, TemplateArgument::Type(ty)) => format!("{given} == \"{ty}\""),
            (_, TemplateArgument::Other(name)) => format!("{given} == {name:?}"),
        }
    }
}
