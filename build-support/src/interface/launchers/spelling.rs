//! A function's declaration in C++, for its generated docs.

use crate::interface::dwarf::{DebugInfo, Entry, at, tag};
use crate::interface::names;
use cukiln_stamp::text::list;

pub(super) fn of_function(info: &DebugInfo<'_>, function: &Entry<'_>, symbol: &str) -> String {
    let param = |param: &Entry<'_>| {
        format!(
            "{} {}",
            of_type(info, param),
            param.text(at::NAME).unwrap_or_default()
        )
    };
    let mut params: Vec<_> = info.children(function, tag::PARAMETER).map(param).collect();
    params.extend(
        info.children(function, tag::MORE_PARAMETERS)
            .map(|_| "...".into()),
    );
    if params.is_empty() && function.has(at::PROTOTYPED) {
        params.push("void".into());
    }
    let params = list(params.iter().map(|param| param.trim_end()));
    format!(
        "{} {symbol}({params})",
        of_type(info, info.declaration(function))
    )
}

/// The type of `holder`. Typedefs keep their names, and a pointer to a function or an array is only hinted at.
fn of_type(info: &DebugInfo<'_>, holder: &Entry<'_>) -> String {
    const MAX_LAYERS: usize = 16;
    let (mut is_const, mut suffix) = (false, String::new());
    let layers = std::iter::successors(info.referent(holder, at::TYPE), |layer| {
        info.referent(layer, at::TYPE)
    });
    let mut name = "void".to_owned();
    for layer in layers.take(MAX_LAYERS) {
        let mark = match (layer.tag, layer.text(at::NAME)) {
            (_, Some(own)) => {
                name = names::as_gcc_spells(own);
                break;
            }
            (tag::CONST, _) => {
                is_const = true;
                continue;
            }
            (tag::POINTER, _) => "*",
            (tag::REFERENCE, _) => "&",
            (tag::RVALUE_REFERENCE, _) => "&&",
            (tag::ARRAY, _) => "[]",
            (tag::FUNCTION_TYPE, _) => "(...)",
            _ => continue,
        };
        let qualifier = if std::mem::take(&mut is_const) {
            " const"
        } else {
            ""
        };
        suffix = format!("{mark}{qualifier}{suffix}");
    }
    format!("{}{name}{suffix}", if is_const { "const " } else { "" })
}
