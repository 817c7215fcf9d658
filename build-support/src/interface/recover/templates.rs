//! The arguments of a kernel that is a template's instance, from its name in the stub file:
//!
//! ```text
//! ns::attend< ::__half, (int)64, ( ::Mode)3, (bool)0>
//! ```

use super::resolver::Resolver;
use super::stub::{readable, source_text};
use crate::interface::lexer::{closing, find, separated};
use crate::interface::{Number, Template, TemplateArgument, Type, names};
use cukiln_stamp::text::list;

/// A kernel's name, with its enums' constants by name.
pub(super) struct Instance {
    pub template: Template,
    pub identifier: String,
    /// As a person would write it in C++.
    pub spelling: String,
}

/// `None` if `name` has no arguments.
pub(super) fn read<'a>(name: &[&'a str], resolver: &mut Resolver<'a>) -> Option<Instance> {
    let open = find(name, "<")?;
    let (">", inside) = name[open + 1..]
        .split_last()
        .map(|(last, inside)| (*last, inside))?
    else {
        return None;
    };
    let (arguments, spellings): (Vec<_>, Vec<_>) = separated(inside, ",")
        .into_iter()
        .map(|tokens| argument(tokens, resolver))
        .unzip();
    let spelling = format!("{}<{}>", readable(&name[..open]), list(spellings));
    let name = names::from_source(&source_text(&name[..open]));
    Some(Instance {
        template: Template { name, arguments },
        identifier: names::from_source(&spelling),
        spelling,
    })
}

/// One argument, and its spelling.
fn argument<'a>(tokens: &[&'a str], resolver: &mut Resolver<'a>) -> (TemplateArgument, String) {
    if let Some(value) = value(tokens, resolver) {
        return value;
    }
    let mut words = tokens.to_vec();
    words.retain(|word| !matches!(*word, ":" | "struct"));
    let resolved = resolver.written_type(&words).or_else(|| match words[..] {
        [tag] => resolver.written_type(&["struct", tag]),
        _ => None,
    });
    // Whether a user's type is known depends on the code that looks into it, so those go by name.
    let argument = match resolved.filter(|found| found.ty.defined_name().is_none()) {
        Some(found) => TemplateArgument::Type(found.ty),
        None => TemplateArgument::Other(names::from_source(&source_text(tokens))),
    };
    (argument, readable(tokens))
}

/// An argument such as `(int)-3`.
fn value<'a>(
    tokens: &[&'a str],
    resolver: &mut Resolver<'a>,
) -> Option<(TemplateArgument, String)> {
    let ["(", ..] = tokens else {
        return None;
    };
    let end = closing(tokens, 0)?;
    let cast = &tokens[1..end];
    let value: i128 = tokens[end + 1..]
        .concat()
        .trim_end_matches(['U', 'L'])
        .parse()
        .ok()?;
    let (ty, spelling) = match resolver.written_type(cast).map(|found| found.ty) {
        Some(Type::Bool) => (Type::Bool, (value != 0).to_string()),
        Some(ty @ Type::Number(_)) => (ty, value.to_string()),
        _ => {
            let name = names::from_source(&source_text(cast));
            let constant = resolver.enumerator(|tag| names::of_type(tag) == name, value);
            let ty = resolver
                .named_enum(&name, Number::I32)
                .unwrap_or(Type::Number(Number::I64));
            (ty, constant.unwrap_or_else(|| value.to_string()))
        }
    };
    Some((TemplateArgument::Value(ty, value), spelling))
}
