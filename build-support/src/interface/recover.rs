//! Recovers kernels' types from what the front end wrote, and checks each against the PTX's parameter table.
//!
//! The device file is the unit as plain C, with names, typedefs, members and explicit padding. The stub file has each
//! kernel's C++ name, and the enums that the device file has lowered to integers. A type that can't be recovered, or
//! whose size or alignment disagrees with the table, becomes opaque bytes.

use super::declarations::{
    Declarations, Tagged, closing, declared_name, is_word, separated, tokenize,
};
use super::names::{self, unique};
use super::{Body, Definition, Interface, Kernel, Param};
use crate::plan::names::identifier;
use cukiln_stamp::image;
use std::collections::{HashMap, HashSet};

/// Names that generated code uses for other things. A variable, even a derived one, can't share a tuple struct's name.
const RESERVED: &str = "Module Variant ARCHS KERNELS Into Default Clone Copy Debug Option Some None Result Ok Err \
                        bool u8 u16 u32 u64 usize i8 i16 i32 i64 f32 f64 str \
                        bundle device launch symbol variant f other state names values";
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
struct Type {
    text: String,
    size: usize,
    align: usize,
    constant: bool,
    /// Whether its Rust form has `repr(align)`, which no packed struct may hold.
    over_aligned: bool,
}

impl Type {
    fn new(text: impl Into<String>, size: usize, align: usize) -> Self {
        Self {
            text: text.into(),
            size,
            align,
            constant: false,
            over_aligned: false,
        }
    }

    fn number(text: &str) -> Option<Self> {
        let size = text
            .get(1..)?
            .parse::<usize>()
            .ok()
            .filter(|bits| matches!(bits, 8 | 16 | 32 | 64))?
            / 8;
        Some(Self::new(text, size, size))
    }
}

/// CUDA's own types, which the runtime crate defines.
fn builtin(tag: &str, long: &str) -> Option<Type> {
    let aligned = |text: &str, size, align| {
        Some(Type {
            over_aligned: true,
            ..Type::new(text, size, align)
        })
    };
    match tag {
        "__half" => return Some(Type::new("F16", 2, 2)),
        "__nv_bfloat16" => return Some(Type::new("Bf16", 2, 2)),
        "__half2" => return aligned("F16x2", 4, 4),
        "__nv_bfloat162" => return aligned("Bf16x2", 4, 4),
        "dim3" => return Some(Type::new("Dim3", 12, 4)),
        _ => {}
    }
    let tag = tag.strip_suffix("_16a").unwrap_or(tag);
    let (base, count) = tag.split_at_checked(tag.len().checked_sub(1)?)?;
    let (sign, base) = base
        .strip_prefix('u')
        .map_or(("i", base), |base| ("u", base));
    let base = if base == "long" { long } else { base };
    let element = match base {
        "float" | "double" if sign == "u" => return None,
        "float" => "f32".into(),
        "double" => "f64".into(),
        _ => format!(
            "{sign}{}",
            8 << ["char", "short", "int", "longlong"]
                .iter()
                .position(|name| *name == base)?
        ),
    };
    let element = Type::number(&element)?;
    let name = format!("{}{base}{count}", if sign == "u" { "u" } else { "" });
    let name = name[..1].to_uppercase() + &name[1..];
    match count.parse::<usize>().ok()? {
        1 => Some(element),
        3 => aligned(&name, 3 * element.size, element.size),
        count @ (2 | 4) => aligned(&name, count * element.size, (count * element.size).min(16)),
        _ => None,
    }
}

/// A declaration without its attributes, and the alignment and packing that they ask for. `None` for unknown ones.
fn without_attributes<'a>(tokens: &[&'a str]) -> Option<(Vec<&'a str>, usize, bool)> {
    let (mut rest, mut align, mut packed, mut at) = (Vec::new(), 1, false, 0);
    while let Some(&token) = tokens.get(at) {
        match token {
            "__attribute__" => {
                let end = closing(tokens, at + 1)?;
                for attribute in separated(tokens.get(at + 3..end - 1)?, ",") {
                    match (attribute[0].trim_matches('_'), &attribute[1..]) {
                        ("aligned", ["(", number, ")"]) => {
                            align = align.max(
                                number
                                    .parse::<usize>()
                                    .ok()
                                    .filter(|n| n.is_power_of_two())?,
                            )
                        }
                        ("packed", []) => packed = true,
                        ("unused" | "deprecated" | "may_alias" | "visibility", _) => {}
                        _ => return None,
                    }
                }
                at = end;
            }
            "__val_param" => {
                rest.push(*tokens.get(at + 2)?);
                at += 3;
            }
            "volatile" | "__restrict__" | "__restrict" | "register" | "__grid_constant__" | ";" => {
            }
            _ => rest.push(token),
        }
        at += 1;
    }
    Some((rest, align, packed))
}

struct Resolver<'a> {
    declarations: &'a Declarations<'a>,
    /// Whether `long long` may stand for a 128-bit integer, as the device file writes one.
    wide: bool,
    /// What `long` is as wide as.
    long: &'static str,
    /// Each tag's type. It is `None` while being worked out, so a pointer back to it is `void`.
    resolved: HashMap<&'a str, Option<Type>>,
    taken: HashSet<String>,
    interface: Interface,
    depth: usize,
}

impl<'a> Resolver<'a> {
    /// The type of a declaration that ends in its name and any array bounds.
    fn declaration(&mut self, tokens: &[&'a str]) -> Option<Type> {
        if let Some(open) = tokens.iter().position(|token| *token == "(") {
            // A pointer to a function or an array.
            let inner = &tokens[open + 1..closing(tokens, open)?];
            let simple = inner.first() == Some(&"*")
                && inner.iter().all(|token| *token == "*" || is_word(token));
            return simple.then(|| {
                Type::new(
                    if tokens[0] == "const" {
                        "&void"
                    } else {
                        "*void"
                    },
                    8,
                    8,
                )
            });
        }
        let bounds = tokens
            .iter()
            .position(|token| *token == "[")
            .unwrap_or(tokens.len());
        let (_name, specifier) = tokens[..bounds].split_last()?;
        let first_star = specifier
            .iter()
            .position(|token| *token == "*")
            .unwrap_or(specifier.len());
        let words: Vec<_> = specifier[..first_star]
            .iter()
            .copied()
            .filter(|word| *word != "const")
            .collect();
        let mut ty = self.specifier(&words);
        let mut constant =
            specifier[..first_star].contains(&"const") || ty.as_ref().is_some_and(|ty| ty.constant);
        for token in &specifier[first_star..] {
            if *token == "*" {
                let pointee = ty.as_ref().map_or("void", |ty| &ty.text);
                ty = Some(Type::new(
                    format!("{}{pointee}", if constant { '&' } else { '*' }),
                    8,
                    8,
                ));
            }
            constant = *token == "const";
        }
        let mut ty = Type { constant, ..ty? };
        for bound in tokens[bounds..].rchunks(3) {
            let ["[", count, "]"] = bound else {
                return None;
            };
            let count: usize = count.parse().ok()?;
            (ty.text, ty.size) = (
                format!("[{count}]{}", ty.text),
                ty.size.checked_mul(count).filter(|size| *size < 1 << 40)?,
            );
        }
        Some(ty)
    }

    fn specifier(&mut self, words: &[&'a str]) -> Option<Type> {
        self.depth += 1;
        let ty = match *words {
            _ if self.depth > MAX_DEPTH => None,
            ["struct" | "union" | "enum", tag] => self.tagged(tag),
            ["size_t" | "_ZSt6size_t"] => Some(Type::new("usize", 8, 8)),
            ["__nv_bool" | "_Bool" | "bool"] => Some(Type::new("bool", 1, 1)),
            ["float"] => Type::number("f32"),
            ["double"] => Type::number("f64"),
            [name] if self.declarations.typedefs.contains_key(name) => {
                let plain = without_attributes(&self.declarations.typedefs[name])
                    .filter(|(_, align, packed)| *align == 1 && !packed);
                plain.and_then(|(tokens, ..)| self.declaration(&tokens))
            }
            _ => self.integer(words),
        };
        self.depth -= 1;
        ty
    }

    fn integer(&self, words: &[&str]) -> Option<Type> {
        let sizes: Vec<_> = words
            .iter()
            .copied()
            .filter(|word| !matches!(*word, "signed" | "unsigned" | "int"))
            .collect();
        let bits = match sizes[..] {
            ["char"] => 8,
            ["short"] => 16,
            [] if !words.is_empty() => 32,
            ["long"] if self.long == "int" => 32,
            ["long"] => 64,
            ["long", "long"] if !self.wide => 64,
            _ => return None,
        };
        Type::number(&format!(
            "{}{bits}",
            if words.contains(&"unsigned") {
                'u'
            } else {
                'i'
            }
        ))
    }

    fn define(&mut self, tag: &str, size: usize, align: usize, body: Body) -> Type {
        let name = unique(&identifier(&names::parts(tag).join("_")), &mut self.taken);
        let over_aligned = body == Body::Opaque;
        self.interface
            .types
            .insert(name.clone(), Definition { size, align, body });
        Type {
            over_aligned,
            ..Type::new(format!("#{name}"), size, align)
        }
    }

    fn tagged(&mut self, tag: &'a str) -> Option<Type> {
        if let Some(known) = self.resolved.get(tag) {
            return known.clone();
        }
        self.resolved.insert(tag, None);
        let ty = builtin(tag, self.long).or_else(|| match self.declarations.tagged.get(tag)? {
            enumeration if enumeration.keyword == "enum" => self.enumeration(tag, None),
            aggregate => self.aggregate(tag, aggregate),
        });
        self.resolved.insert(tag, ty.clone());
        ty
    }

    /// An enum as the integer `repr`, or as the 32-bit one that holds its values.
    fn enumeration(&mut self, tag: &str, repr: Option<Type>) -> Option<Type> {
        let (mut values, mut next, mut taken) = (Vec::new(), 0, HashSet::new());
        for enumerator in separated(&self.declarations.tagged.get(tag)?.body, ",") {
            if let [_, "=", expression @ ..] = enumerator {
                let (mut sum, mut sign) = (0i128, 1);
                for token in expression
                    .iter()
                    .filter(|token| !matches!(**token, "(" | ")"))
                {
                    match *token {
                        "-" => sign = -sign,
                        number => {
                            (sum, sign) = (
                                sum + sign
                                    * i128::from(
                                        number.trim_end_matches(['U', 'L']).parse::<u64>().ok()?,
                                    ),
                                1,
                            )
                        }
                    }
                }
                next = sum;
            }
            values.push((
                unique(&identifier(&names::parts(enumerator[0]).pop()?), &mut taken),
                next,
            ));
            next += 1;
        }
        let holds = |ty: &Type| {
            let (bits, signed) = (8 * ty.size as u32, u32::from(ty.text.starts_with('i')));
            values.iter().all(|(_, value)| {
                (-(i128::from(signed) << (bits - 1))..1 << (bits - signed)).contains(value)
            })
        };
        let repr = repr.map_or_else(
            || {
                ["i32", "u32"]
                    .map(Type::number)
                    .into_iter()
                    .flatten()
                    .find(holds)
            },
            |repr| holds(&repr).then_some(repr),
        )?;
        Some(self.define(
            tag,
            repr.size,
            repr.align,
            Body::Enum {
                repr: repr.text,
                values,
            },
        ))
    }

    fn aggregate(&mut self, tag: &str, aggregate: &Tagged<'a>) -> Option<Type> {
        let (_, declared_align, packed) = without_attributes(&aggregate.attributes)?;
        let pack = if packed { 1 } else { aggregate.pack };
        let (mut fields, mut end, mut natural, mut align, mut taken) =
            (Vec::new(), 0usize, 1, declared_align, HashSet::new());
        let (mut over_aligned, mut filled) = (false, 0usize);
        // Rust pads as C does, so only a gap that alignment doesn't explain needs a member.
        let padding = |from: usize, to: usize, align: usize| {
            let field = || Param {
                name: format!("_pad{from}"),
                ty: format!("[{}]u8", to - from),
                size: to - from,
            };
            (from.next_multiple_of(align) < to).then(|| (field(), from))
        };
        for member in separated(&aggregate.body, ";") {
            let (tokens, member_align, member_packed) = without_attributes(member)?;
            if member_packed
                || tokens.contains(&":")
                || tokens.contains(&"{")
                || pack > 0 && member_align > 1
            {
                return None;
            }
            let (name, ty) = (declared_name(&tokens)?, self.declaration(&tokens)?);
            let own_align = if pack > 0 {
                ty.align.min(pack)
            } else {
                ty.align
            };
            let offset = if aggregate.keyword == "union" {
                0
            } else {
                end.next_multiple_of(own_align.max(member_align))
            };
            (end, natural, align) = (
                end.max(offset + ty.size),
                natural.max(own_align),
                align.max(own_align).max(member_align),
            );
            over_aligned |= ty.over_aligned;
            if !name.starts_with("__nv_no_debug_dummy") {
                fields.extend(padding(filled, offset, own_align));
                filled = offset + ty.size;
                fields.push((
                    Param {
                        name: unique(&names::declared(name), &mut taken),
                        ty: ty.text,
                        size: ty.size,
                    },
                    offset,
                ));
            }
        }
        // An empty class takes no room in this C and one byte in C++.
        let size = Some(end.next_multiple_of(align)).filter(|size| *size > 0)?;
        fields.extend(padding(filled, size, align));
        over_aligned |= align > natural;
        if aggregate.keyword == "union" || pack > 0 && over_aligned {
            return Some(self.define(tag, size, align, Body::Opaque));
        }
        let ty = self.define(tag, size, align, Body::Struct { pack, fields });
        Some(Type {
            over_aligned: over_aligned || pack == 0,
            ..ty
        })
    }

    /// The type of one parameter. `written` is its type as the stub has it.
    fn parameter(
        &mut self,
        tokens: &[&'a str],
        written: &[&str],
        table: &image::Param<'_>,
    ) -> Option<Type> {
        let (tokens, ..) = without_attributes(tokens)?;
        // By value, the table tells `long long` from a 128-bit integer.
        let (wide, by_value) = (
            self.wide,
            tokens.contains(&"long") && !tokens.contains(&"*"),
        );
        self.wide &= !by_value;
        let ty = self.declaration(&tokens);
        self.wide = wide;
        let ty = ty.filter(|ty| ty.size == table.size && Some(ty.align) == table.align)?;
        if !written.contains(&"enum") || written.contains(&"*") || !ty.text.starts_with(['i', 'u'])
        {
            return Some(ty);
        }
        let name = names::from_source(&written.join(" "));
        let mut tags =
            self.declarations.tagged.iter().filter(|(tag, found)| {
                found.keyword == "enum" && names::parts(tag).join("_") == name
            });
        let (Some((&tag, _)), None) = (tags.next(), tags.next()) else {
            return Some(ty);
        };
        if !self.resolved.contains_key(tag) {
            let enumeration = self.enumeration(tag, Some(ty.clone()));
            self.resolved.insert(tag, enumeration);
        }
        self.resolved[tag]
            .clone()
            .filter(|enumeration| enumeration.size == ty.size)
            .or(Some(ty))
    }
}

/// A parameter's type as far as the PTX states it.
fn tabled(param: &image::Param<'_>, trust_scalars: bool, interface: &mut Interface) -> String {
    let number = Type::number(&param.scalar.replace('s', "i")).filter(|_| {
        trust_scalars && !matches!(param.scalar, "f16") && !param.scalar.starts_with('b')
    });
    match (param.scalar, number) {
        ("ptr", _) if param.size == 8 => "*void".into(),
        (_, Some(number)) => number.text,
        _ => {
            let (size, align) = (
                param.size,
                param
                    .align
                    .filter(|align| align.is_power_of_two() && param.size.is_multiple_of(*align))
                    .unwrap_or(1),
            );
            let name = format!("Opaque{size}Align{align}");
            interface.types.insert(
                name.clone(),
                Definition {
                    size,
                    align,
                    body: Body::Opaque,
                },
            );
            format!("#{name}")
        }
    }
}

/// The interface of PTX that has no C++ behind it: the types are those that the PTX declares.
pub(crate) fn from_ptx(kernels: &[image::Kernel<'_>]) -> Interface {
    let mut interface = Interface::default();
    for kernel in kernels {
        let param = |(index, param): (usize, &image::Param<'_>)| Param {
            name: format!("arg{index}"),
            ty: tabled(param, true, &mut interface),
            size: param.size,
        };
        let params = kernel.params.iter().enumerate().map(param).collect();
        interface.kernels.insert(
            kernel.name.into(),
            Kernel {
                name: identifier(kernel.name),
                archs: "-".into(),
                params,
            },
        );
    }
    interface
}

/// Each kernel's symbol, with its C++ name and parameter types, from `__cudaRegisterEntry(h, ((void (*)(TYPES))NAME), SYMBOL, …)`.
fn registrations(stub: &str) -> HashMap<&str, (String, Vec<&str>)> {
    fn entry(call: &str) -> Option<(&str, (String, Vec<&str>))> {
        let tokens = tokenize(call.split(';').next()?);
        let open = tokens.iter().position(|token| *token == "(")?;
        let (cast_end, end) = (closing(&tokens, open + 1)?, closing(&tokens, open)?);
        let types = tokens.get(open + 7..cast_end - 1)?.to_vec();
        let name: String = tokens
            .get(cast_end + 1..end)?
            .iter()
            .map(|token| {
                if is_word(token) {
                    format!("{token} ")
                } else {
                    (*token).into()
                }
            })
            .collect();
        Some((
            *tokens.get(end + 2)?,
            (names::from_source(&name.replace(" )", ")")), types),
        ))
    }
    stub.split("__cudaRegisterEntry(")
        .skip(1)
        .filter_map(entry)
        .collect()
}

pub(crate) fn recover(
    kernels: &[image::Kernel<'_>],
    stub: &str,
    device: &str,
    wide: bool,
    msvc: bool,
) -> Interface {
    let (declarations, registrations) = (Declarations::read(device), registrations(stub));
    let mut resolver = Resolver {
        declarations: &declarations,
        wide,
        long: if msvc { "int" } else { "longlong" },
        resolved: HashMap::new(),
        taken: RESERVED.split_whitespace().map(String::from).collect(),
        interface: Interface::default(),
        depth: 0,
    };
    for kernel in kernels {
        let registered = registrations.get(kernel.name);
        let written = registered
            .map(|(_, types)| separated(types, ","))
            .unwrap_or_default();
        let declared = declarations
            .kernels
            .get(kernel.name)
            .map(|list| separated(list, ","));
        let declared = declared
            .filter(|declared| declared.len() == kernel.params.len())
            .unwrap_or_default();
        let mut params = Vec::new();
        for (index, table) in kernel.params.iter().enumerate() {
            let tokens = declared.get(index).copied().unwrap_or_default();
            let name = without_attributes(tokens)
                .and_then(|(tokens, ..)| declared_name(&tokens))
                .filter(|name| !name.starts_with("__T"));
            let ty = resolver.parameter(
                tokens,
                written.get(index).copied().unwrap_or_default(),
                table,
            );
            let ty = ty.map_or_else(
                || tabled(table, false, &mut resolver.interface),
                |ty| ty.text,
            );
            params.push(Param {
                name: name.map_or_else(|| format!("arg{index}"), names::declared),
                ty,
                size: table.size,
            });
        }
        let name = registered
            .filter(|_| kernel.name.starts_with("_Z"))
            .map_or_else(|| identifier(kernel.name), |(name, _)| name.clone());
        resolver.interface.kernels.insert(
            kernel.name.into(),
            Kernel {
                name,
                archs: "-".into(),
                params,
            },
        );
    }
    resolver.interface.prune();
    resolver.interface
}
