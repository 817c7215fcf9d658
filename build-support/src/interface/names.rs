//! Readable identifiers for C++ names.

use crate::plan::names::identifier;
use std::collections::HashSet;

const KEYWORDS: &[&str] = &[
    "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "do", "dyn",
    "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in", "let",
    "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref", "return",
    "static", "struct", "trait", "true", "try", "type", "typeof", "unsafe", "unsized", "use",
    "virtual", "where", "while", "yield",
];

/// `name` as Rust accepts it: raw if it is a keyword, and with `_` after it if it can't even be raw.
pub(crate) fn rust_identifier(name: &str) -> String {
    match name {
        "self" | "Self" | "super" | "crate" | "_" => format!("{name}_"),
        _ if KEYWORDS.binary_search(&name).is_ok() => format!("r#{name}"),
        _ => name.into(),
    }
}

/// `name`, with as many `_` after it as make it new to `taken`.
pub(crate) fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = name.to_owned();
    while !taken.insert(rust_identifier(&name)) {
        name.push('_');
    }
    name
}

/// Whether a namespace only tells builds apart: an anonymous one, or a library's inline one with its version and archs.
fn is_incidental(part: &str) -> bool {
    let numbered = |start| {
        part.strip_prefix(start)
            .is_some_and(|rest: &str| rest.parse::<u32>().is_ok())
    };
    let of_cccl =
        (part.starts_with("THRUST_") || part.starts_with("CUB_")) && part.contains("_SM_");
    part.starts_with("_GLOBAL__N") || numbered("__") || numbered("__cxx") || of_cccl
}

/// A kernel's symbol, or what stands for it if it differs between archs or toolkits.
pub(crate) fn stable(symbol: &str) -> String {
    let varies = symbol.contains("_GLOBAL__N")
        || symbol.contains("_SM_") && all_parts(symbol).iter().any(|part| is_incidental(part));
    if varies {
        parts(symbol).join(" ")
    } else {
        symbol.into()
    }
}

/// A parameter's or a member's name, without what the front end adds to a pack's elements and to a base class.
pub(super) fn declared(name: &str) -> String {
    if let Some(base) = name.strip_prefix("__b_") {
        return identifier(&parts(&format!("_Z{base}")).join("_"));
    }
    let in_pack = name.strip_prefix("__").and_then(|rest| {
        let (numbers, name) = rest.split_at(rest.match_indices('_').nth(2)?.0);
        numbers
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'_')
            .then_some(&name[1..])
    });
    identifier(in_pack.unwrap_or(name))
}

/// `ns::scale<float, (int)-2>` as `ns_scale_float_neg2`.
pub(super) fn from_source(name: &str) -> String {
    let name = name
        .replace("(bool)1", "true")
        .replace("(bool)0", "false")
        .replace('-', " neg")
        .replace('*', " ptr ");
    // What stands in parentheses is a cast.
    let uncast = name
        .split('(')
        .map(|part| part.split_once(')').map_or(part, |(_, rest)| rest))
        .collect::<String>();
    let words = uncast.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words = words.filter(|word| {
        !matches!(
            *word,
            "" | "_NV_ANON_NAMESPACE" | "struct" | "enum" | "union" | "const"
        )
    });
    identifier(&words.flat_map(parts).collect::<Vec<_>>().join("_"))
}

/// The parts of a mangled name: `ns`, `Array`, `float` and `3` for `ns::Array<float, 3>`. Any other name is its own.
pub(super) fn parts(name: &str) -> Vec<String> {
    all_parts(name)
        .into_iter()
        .filter(|part| !is_incidental(part))
        .collect()
}

fn all_parts(name: &str) -> Vec<String> {
    let Some(mut rest) = name.strip_prefix("_Z").filter(|name| name.is_ascii()) else {
        return vec![name.into()];
    };
    let mut parts = Vec::new();
    while let Some(first) = rest.chars().next() {
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let literal = rest
            .strip_prefix('L')
            .and_then(|rest| rest.get(1..)?.split_once('E'));
        let (part, tail) = match (
            rest[..digits]
                .parse()
                .ok()
                .and_then(|length| rest[digits..].split_at_checked(length)),
            literal,
        ) {
            (Some(identifier), _) => identifier,
            (_, Some((value, tail))) if value.trim_start_matches('n').parse::<u64>().is_ok() => {
                (value, tail)
            }
            _ if rest.starts_with("Ut") => ("unnamed", &rest[2..]),
            _ if rest.starts_with("St") => ("std", &rest[2..]),
            _ => {
                let builtins = "b bool c char a schar h uchar s short t ushort i int j uint l long m ulong x llong y ullong f float d double P ptr";
                let mut words = builtins
                    .split(' ')
                    .skip_while(|word| word.len() > 1 || !word.starts_with(first));
                (words.nth(1).unwrap_or_default(), &rest[1..])
            }
        };
        parts.extend((!part.is_empty()).then(|| part.to_owned()));
        rest = tail;
    }
    parts
}
