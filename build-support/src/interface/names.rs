//! Readable identifiers for C++ names.
//!
//! A mangled name is split into its words, and not demangled. A demangler would write out each back-reference, so that
//! `ns::Array<ns::Half, 4>` would no longer be `ns_Array_Half_4`, and these names are in users' code and in stamps.

use super::identifier;

/// Whether a namespace only tells builds apart: an anonymous one, or a library's inline one for its version and archs.
fn is_incidental(word: &str) -> bool {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let is_abi_version = ["__", "__cxx"]
        .iter()
        .any(|start| word.strip_prefix(start).is_some_and(is_number));
    word.starts_with("_GLOBAL__N") || is_abi_version || lists_archs(word)
}

/// Whether a namespace is one that Thrust, CUB or libcu++ names after the archs that it is compiled for.
fn lists_archs(word: &str) -> bool {
    match word.split('_').collect::<Vec<_>>()[..] {
        // `THRUST_300001_SM_800_NS` in CUDA 13.0, and `_V_300500_SM_800` in 13.5.
        ["THRUST" | "CUB", .., _] if word.contains("_SM_") => true,
        ["", "V", version, "SM", ref archs @ ..] => are_numbers(&[version]) && are_numbers(archs),
        ["", "SM", ref archs @ ..] => are_numbers(archs),
        // `CUB_200302_800_NS`, in CUDA 12.4.
        ["THRUST" | "CUB", ref numbers @ .., "NS"] => are_numbers(numbers),
        _ => false,
    }
}

fn are_numbers(words: &[&str]) -> bool {
    !words.is_empty() && words.iter().all(|word| word.parse::<u32>().is_ok())
}

/// A kernel's symbol, or what stands for it if it differs between archs or toolkits.
pub(crate) fn stable(symbol: &str) -> String {
    // Splitting is slow in a build script, which is not optimised, and few symbols need it.
    let may_list_archs = symbol.contains("_SM_") || symbol.contains("_NS");
    let varies = symbol.contains("_GLOBAL__N")
        || may_list_archs && all_words(symbol).into_iter().any(lists_archs);
    if varies {
        words(symbol).join(" ")
    } else {
        symbol.into()
    }
}

/// What a symbol has in common on Linux and on Windows, where `size_t` and `int64_t` are `long long` and not `long`.
pub(super) fn on_any_system(symbol: &str) -> String {
    let widen = |word| match word {
        "long" => "llong",
        "ulong" => "ullong",
        word => word,
    };
    Vec::from_iter(words(symbol).into_iter().map(widen)).join(" ")
}

/// A symbol for a message: its name, and itself too if it is mangled.
pub(crate) fn readable(symbol: &str) -> String {
    let name = symbol
        .trim_start_matches("_Z")
        .trim_start_matches(['N', 'L']);
    let parts = std::iter::successors(split_identifier(name), |(_, rest)| split_identifier(rest));
    let path: Vec<_> = parts
        .map(|(part, _)| part)
        .filter(|part| !is_incidental(part))
        .collect();
    if symbol.starts_with("_Z") && !path.is_empty() {
        format!("{} ({symbol})", path.join("::"))
    } else {
        symbol.into()
    }
}

/// The name of a struct, union or enum, from its tag in the front end's C.
pub(super) fn of_type(tag: &str) -> String {
    identifier(&words(tag).join("_"))
}

/// As [`of_type`], with each template argument that is an enum as the name that `enumerator` gives for the enum's name
/// and the value, or else as its number.
pub(super) fn of_type_with_enums(
    tag: &str,
    enumerator: impl Fn(&str, i128) -> Option<String>,
) -> String {
    let Some(mut rest) = tag.strip_prefix("_Z").filter(|name| name.is_ascii()) else {
        return of_type(tag);
    };
    let mut rewritten = String::from("_Z");
    while !rest.is_empty() {
        if let Some((name, value, after)) = split_enum_literal(rest) {
            rewritten += &match enumerator(name, value) {
                Some(word) => format!("{}{word}", word.len()),
                None => format!("Li{value}E").replace('-', "n"),
            };
            rest = after;
        } else {
            let (_, after) = split_identifier(rest)
                .or_else(|| split_literal(rest))
                .unwrap_or(rest.split_at(1));
            rewritten += &rest[..rest.len() - after.len()];
            rest = after;
        }
    }
    of_type(&rewritten)
}

/// Takes `L4Mode3E` or `LN2ns4ModeE3E` off the start of `mangled`, as the enum's own name and the value.
fn split_enum_literal(mangled: &str) -> Option<(&str, i128, &str)> {
    let mut rest = mangled.strip_prefix('L')?;
    let is_nested = rest.starts_with('N');
    rest = &rest[usize::from(is_nested)..];
    // A reference to an earlier name, such as `S0_`.
    let mut name = "";
    if rest.starts_with('S') {
        (_, rest) = rest.split_once('_')?;
    } else if !is_nested {
        (name, rest) = split_identifier(rest)?;
    }
    while is_nested && !rest.starts_with('E') {
        (name, rest) = split_identifier(rest)?;
    }
    let (value, rest) = rest[usize::from(is_nested)..].split_once('E')?;
    Some((name, value.replace('n', "-").parse().ok()?, rest))
}

/// The member's own name in `__b_4Base_scale`, which the front end writes for an inherited one.
pub(super) fn of_inherited(name: &str) -> Option<&str> {
    let mut rest = name.strip_prefix("__b_").filter(|name| name.is_ascii())?;
    while !rest.starts_with('_') {
        rest = match split_identifier(rest).or_else(|| split_literal(rest)) {
            Some((_, after)) => after,
            None if rest.starts_with('S') && !rest.starts_with("St") => rest.split_once('_')?.1,
            None => rest.get(1..)?,
        };
    }
    let member = &rest[1..];
    Some(of_inherited(member).unwrap_or(member))
}

/// The last word of a name that may be mangled.
pub(super) fn unqualified(name: &str) -> &str {
    words(name).pop().unwrap_or(name)
}

/// An enumerator's name, without those of its enum and its namespaces.
pub(super) fn of_enumerator(name: &str) -> Option<String> {
    words(name).pop().map(identifier)
}

/// A parameter's or a member's name, without what the front end adds to a base class and to a pack's elements.
pub(super) fn of_variable(name: &str) -> String {
    match name.strip_prefix("__b_") {
        Some(base_class) => of_type(&format!("_Z{base_class}")),
        None => identifier(pack_name(name).unwrap_or(name)),
    }
}

/// `args` for `__2_93804_62_args`, which has the element's index and the pack's line and column.
fn pack_name(element: &str) -> Option<&str> {
    let parts: Vec<_> = element.strip_prefix("__")?.splitn(4, '_').collect();
    let [index, line, column, name] = parts[..] else {
        return None;
    };
    let mut digits = [index, line, column].into_iter().flat_map(str::bytes);
    digits.all(|byte| byte.is_ascii_digit()).then_some(name)
}

/// A name as C++ source has it: `ns::scale<float, (int)-2>` as `ns_scale_float_neg2`.
pub(super) fn from_source(name: &str) -> String {
    const LEFT_OUT: [&str; 6] = ["", "_NV_ANON_NAMESPACE", "struct", "enum", "union", "const"];
    let name = name
        .replace("(bool)1", "true")
        .replace("(bool)0", "false")
        .replace('-', " neg")
        .replace('*', " ptr ");
    // What stands in parentheses is a cast.
    let uncast: String = name
        .split('(')
        .map(|part| part.split_once(')').map_or(part, |(_, rest)| rest))
        .collect();
    let kept: Vec<_> = uncast
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !LEFT_OUT.contains(word))
        .flat_map(words)
        .collect();
    identifier(&kept.join("_"))
}

/// A type's name in debug information, the same from any compiler. clang's `array<long, 3UL>` is gcc's
/// `array<long int, 3>`.
pub(super) fn as_gcc_spells(name: &str) -> String {
    let respell = |part: &str| {
        let core = part
            .trim_matches([' ', '<', '>', ',', '*', '&'])
            .trim_start_matches("const ");
        let is_number = core
            .trim_start_matches('-')
            .starts_with(|c: char| c.is_ascii_digit());
        let spelt = match core {
            "short" | "long" | "long long" => format!("{core} int"),
            "unsigned short" | "unsigned long" | "unsigned long long" => {
                format!("{} unsigned int", &core["unsigned ".len()..])
            }
            _ if is_number => core.trim_end_matches(['U', 'L']).into(),
            _ => core.into(),
        };
        part.replacen(core, &spelt, 1)
    };
    name.split_inclusive(['<', '>', ',']).map(respell).collect()
}

/// The words of a mangled name: `ns`, `Array`, `float` and `3` for `ns::Array<float, 3>`. Any other name is one word.
fn words(name: &str) -> Vec<&str> {
    let mut words = all_words(name);
    words.retain(|word| !is_incidental(word));
    words
}

fn all_words(name: &str) -> Vec<&str> {
    let Some(mut rest) = name.strip_prefix("_Z").filter(|name| name.is_ascii()) else {
        return vec![name];
    };
    let mut words = Vec::new();
    while !rest.is_empty() {
        let word;
        (word, rest) = split_identifier(rest)
            .or_else(|| split_literal(rest))
            .unwrap_or_else(|| split_code(rest));
        if !word.is_empty() {
            words.push(word);
        }
    }
    words
}

/// Takes an identifier, such as `5Array`, off the start of `mangled`.
fn split_identifier(mangled: &str) -> Option<(&str, &str)> {
    let (length, rest) = mangled.split_at(mangled.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

/// Takes an integer off the start of `mangled`: `Li3E` gives `3`, and `Lin3E` gives `n3`.
fn split_literal(mangled: &str) -> Option<(&str, &str)> {
    let (value, rest) = mangled.strip_prefix('L')?.get(1..)?.split_once('E')?;
    let is_integer = value.trim_start_matches('n').parse::<u64>().is_ok();
    is_integer.then_some((value, rest))
}

/// Takes one of the mangling's own codes off the start of `mangled`. Those that are only grammar give an empty word.
fn split_code(mangled: &str) -> (&'static str, &str) {
    let word = match mangled.as_bytes() {
        [b'U', b't', ..] => return ("unnamed", &mangled[2..]),
        [b'S', b't', ..] => return ("std", &mangled[2..]),
        [b'b', ..] => "bool",
        [b'c', ..] => "char",
        [b'a', ..] => "schar",
        [b'h', ..] => "uchar",
        [b's', ..] => "short",
        [b't', ..] => "ushort",
        [b'i', ..] => "int",
        [b'j', ..] => "uint",
        [b'l', ..] => "long",
        [b'm', ..] => "ulong",
        [b'x', ..] => "llong",
        [b'y', ..] => "ullong",
        [b'f', ..] => "float",
        [b'd', ..] => "double",
        [b'P', ..] => "ptr",
        _ => "",
    };
    (word, &mangled[1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_named_by_its_words() {
        for (tag, name) in [
            ("Params", "Params"),
            ("_Z5ArrayIsLi2EE", "Array_short_2"),
            ("_Z5ShiftIPKjLin3EE", "Shift_ptr_uint_n3"),
            ("_ZN2ns5ArrayINS_4HalfELi4EEE", "ns_Array_Half_4"),
            ("_ZN4AnonUt_E", "Anon_unnamed"),
            ("_ZSt4pairIidE", "std_pair_int_double"),
            ("_ZN4cuda3std3__45arrayIiLm3EEE", "cuda_std_array_int_3"),
            ("_ZN16_GLOBAL__N__a_cu1SE", "S"),
            ("_ZN10CUB_Config1SE", "CUB_Config_S"),
            ("_Z99", "_"),
            ("größe", "gruf6udfe"),
        ] {
            assert_eq!(of_type(tag), name);
        }
    }

    #[test]
    fn no_toolkits_versioned_namespace_is_in_a_name() {
        for namespace in [
            "CUB_200302_800_NS",
            "THRUST_200302_800_900_NS",
            "THRUST_300001_SM_800_NS",
            "_V_300500_SM_800_900",
            "_SM_900",
        ] {
            let tag = format!("N6thrust{}{namespace}7complexIfEE", namespace.len());
            assert_eq!(of_type(&format!("_Z{tag}")), "thrust_complex_float");
            assert_eq!(stable(&format!("_Z1kP{tag}")), "k ptr thrust complex float");
        }
        assert_eq!(stable("_Z6IS_SM_Pf"), "_Z6IS_SM_Pf");
    }

    #[test]
    fn enums_and_inherited_members_have_their_own_names() {
        let enumerator =
            |name: &str, value| (name == "Mode" && value == 3).then(|| "Exact".to_owned());
        for (tag, name) in [
            ("_Z4TileIL4Mode3ELi8EE", "Tile_Exact_8"),
            ("_ZN2ns4TileILNS_4ModeE3EfEE", "ns_Tile_Exact_float"),
            ("_Z4TileIL4Mode3ELS0_n1EE", "Tile_Exact_n1"),
        ] {
            assert_eq!(of_type_with_enums(tag, enumerator), name);
        }
        for (written, name) in [
            ("__b_4Base_scale", Some("scale")),
            ("__b_N2ns5My_BoILi3EEE_row_count", Some("row_count")),
            ("__b_3Mid___b_4Base_x", Some("x")),
            ("__b_3Pod", None),
        ] {
            assert_eq!(of_inherited(written), name);
        }
    }

    #[test]
    fn a_kernel_is_named_as_in_its_source() {
        for (source, name) in [
            ("ns::scale<float, (int)-2> ", "ns_scale_float_neg2"),
            ("flag<(bool)1, const ::ns::P *>", "flag_true_ns_P_ptr"),
            ("_NV_ANON_NAMESPACE::hidden", "hidden"),
        ] {
            assert_eq!(from_source(source), name);
        }
    }

    #[test]
    fn a_variable_loses_what_the_front_end_added() {
        for (written, name) in [
            ("count", "count"),
            ("__b_N2ns4BaseE", "ns_Base"),
            ("__2_93804_62_more_args", "more_args"),
            ("__a_b_c_d", "__a_b_c_d"),
            ("cost$", "cost_"),
        ] {
            assert_eq!(of_variable(written), name);
        }
    }
}
