//! Rust for a module's variants: its `Variant` type, with a field for each macro.

use crate::interface::Scope;
use crate::plan::Variant;
use cukiln_stamp::text::list;
use std::{fmt::Debug, str::FromStr};

/// The values that one macro has in all variants, as Rust.
struct Column {
    ty: &'static str,
    literals: Vec<String>,
}

impl Column {
    /// The `values` as the first type that holds them all.
    fn of(values: &[&str]) -> Self {
        // `inf` and `nan` parse as floats, but are no literals.
        let are_finite = values
            .iter()
            .all(|value| value.parse().is_ok_and(f64::is_finite));
        Self::typed::<u32>("u32", values)
            .or_else(|| Self::typed::<i64>("i64", values))
            .or_else(|| {
                are_finite
                    .then(|| Self::typed::<f64>("f64", values))
                    .flatten()
            })
            .or_else(|| Self::typed::<bool>("bool", values))
            .unwrap_or_else(|| Self {
                ty: "&'static str",
                literals: values.iter().map(|value| format!("{value:?}")).collect(),
            })
    }

    fn typed<T: FromStr + Debug>(ty: &'static str, values: &[&str]) -> Option<Self> {
        let literal = |value: &&str| Some(format!("{:?}", value.parse::<T>().ok()?));
        let literals = values.iter().map(literal).collect::<Option<_>>()?;
        Some(Self { ty, literals })
    }
}

/// Nothing for a `module` whose one variant has no macros.
pub(super) fn items(module: &str, variants: &[Variant]) -> String {
    let macros = &variants[0].0;
    if macros.is_empty() {
        return String::new();
    }
    let mut scope = Scope::with(["__name"]);
    let mut fields = String::new();
    let mut initializers = vec![String::new(); variants.len()];
    for (index, (name, _)) in macros.iter().enumerate() {
        let field = scope.declare(&name.to_lowercase());
        let values = variants.iter().map(|variant| variant.0[index].1.as_str());
        let Column { ty, literals } = Column::of(&values.collect::<Vec<_>>());
        fields += &format!("    /// The value of `{name}`.\n    pub {field}: {ty},\n");
        for (initializer, literal) in initializers.iter_mut().zip(literals) {
            *initializer += &format!("{field}: {literal}, ");
        }
    }
    let all = variants.iter().zip(initializers);
    let all =
        all.map(|(variant, values)| format!("Self {{ {values}__name: {:?} }}", variant.name()));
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
    const MODULE: &'static str = {module:?};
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
        ::cukiln::__private::Bindings::load(bundle, device, &[{module:?}, variant.__name].join("-"), Self::__DECLARED, Self::__DIGESTS).map(Self)
    }}
}}
"#,
        all = list(all),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_has_the_first_type_that_holds_all_its_values() {
        for (values, ty, literals) in [
            (["8", "+16"], "u32", "8 16"),
            (["-1", "4294967296"], "i64", "-1 4294967296"),
            (["1", "2.5e1"], "f64", "1.0 25.0"),
            (["true", "false"], "bool", "true false"),
            (["1", "inf"], "&'static str", r#""1" "inf""#),
            (["float", "half"], "&'static str", r#""float" "half""#),
        ] {
            let column = Column::of(&values);
            assert_eq!((column.ty, &*column.literals.join(" ")), (ty, literals));
        }
    }
}
