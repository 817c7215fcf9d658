//! The lines that store an interface: in the cache, in a manifest and in the interface file.
//!
//! ```text
//! enum Mode 4 4 i32 A=0 B=5
//! struct Params 16 8 0 n:i32:0:4 x:&f32:8:8
//! opaque Bits 4 4
//! union Either 4 4 f:f32:0:4 i:i32:0:4
//! kernel _Z5scale6ParamsPf scale sm_80,sm_90 p:#Params:16 y:*f32:8
//! kernel _Z4fillIfLi8EEvPT_ fill_float_8 sm_80 y:*f32:8
//! template _Z4fillIfLi8EEvPT_ fill type:f32 value:i32:8
//! global table table sm_80 value:[4]f32:16
//! function launch launch - return:i32:4 stream:stream:8
//! ```
//!
//! A definition has its size and alignment. A struct then has its packing, or 0, and each field's type, offset and size.
//! An item has its symbol, its name, the archs that have it, or `-`, and each parameter's type and size.
//!
//! Names become Rust, and the lines may have been edited, so a name must be an identifier and nothing more.

use super::scope::is_reserved_type_name;
use super::{Body, Definition, Enumerator, Field, Interface, Item, Param};
use super::{Kind, Number, Template, TemplateArgument, Type, is_identifier};
use std::fmt;

const NO_ARCHS: &str = "-";

impl Kind {
    const ALL: [Self; 3] = [Self::Kernel, Self::Global, Self::Function];

    /// The word that starts an item's line.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Global => "global",
            Self::Function => "function",
        }
    }
}

impl Interface {
    #[cfg(test)]
    pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut interface = Self::default();
        for line in lines.into_iter().filter(|line| !line.trim().is_empty()) {
            interface
                .parse_line(line)
                .ok_or_else(|| format!("cannot read `{line}`"))?;
        }
        Ok(interface)
    }

    /// Adds what is on `line`. `None` if it can't be read.
    pub(super) fn parse_line(&mut self, line: &str) -> Option<()> {
        let words: Vec<_> = line.split_ascii_whitespace().collect();
        let kind = Kind::ALL
            .into_iter()
            .find(|kind| words.first() == Some(&kind.keyword()));
        match words[..] {
            [_, symbol, name, archs, ref params @ ..] if kind.is_some() => {
                let mut item =
                    Item::new(kind?, parse_name(name)?, parse_each(params, parse_param)?);
                item.archs = parse_archs(archs);
                if item.kind == Kind::Global && params.len() != 1 {
                    return None;
                }
                self.items.insert(symbol.into(), item);
            }
            ["template", symbol, name, ref arguments @ ..] => {
                self.items.get_mut(symbol)?.template = Some(Template {
                    name: parse_name(name)?,
                    arguments: parse_each(arguments, parse_template_argument)?,
                });
            }
            [keyword, name, size, align, ref rest @ ..] if !is_reserved_type_name(name) => {
                let definition = Definition {
                    size: size.parse().ok()?,
                    align: parse_alignment(align)?,
                    body: parse_body(keyword, rest)?,
                };
                self.types.insert(parse_name(name)?, definition);
            }
            _ => return None,
        }
        Some(())
    }
}

pub(super) fn parse_archs(text: &str) -> Vec<String> {
    let archs = text.split(',').filter(|arch| *arch != NO_ARCHS);
    archs.map(String::from).collect()
}

fn parse_each<T>(words: &[&str], parse: fn(&str) -> Option<T>) -> Option<Vec<T>> {
    words.iter().copied().map(parse).collect()
}

fn parse_name(word: &str) -> Option<String> {
    is_identifier(word).then(|| word.into())
}

fn parse_alignment(word: &str) -> Option<usize> {
    let bytes: usize = word.parse().ok()?;
    bytes.is_power_of_two().then_some(bytes)
}

fn parse_body(keyword: &str, words: &[&str]) -> Option<Body> {
    match (keyword, words) {
        ("opaque", []) => Some(Body::Opaque),
        ("union", fields) => Some(Body::Union {
            fields: parse_each(fields, parse_field)?,
        }),
        ("enum", [repr, enumerators @ ..]) => {
            let repr = Number::parse(repr)?;
            let enumerators = parse_each(enumerators, parse_enumerator)?;
            repr.holds(enumerators.iter().map(|enumerator| enumerator.value))
                .then_some(Body::Enum { repr, enumerators })
        }
        ("struct", [pack, fields @ ..]) => Some(Body::Struct {
            pack: match *pack {
                "0" => None,
                _ => Some(parse_alignment(pack)?),
            },
            fields: parse_each(fields, parse_field)?,
        }),
        _ => None,
    }
}

fn parse_enumerator(word: &str) -> Option<Enumerator> {
    let (name, value) = word.split_once('=')?;
    Some(Enumerator {
        name: parse_name(name)?,
        value: value.parse().ok()?,
    })
}

fn parse_field(word: &str) -> Option<Field> {
    let [name, ty, offset, size] = word.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Field {
        name: parse_name(name)?,
        ty: Type::parse(ty)?,
        offset: offset.parse().ok()?,
        size: size.parse().ok()?,
    })
}

fn parse_template_argument(word: &str) -> Option<TemplateArgument> {
    Some(match word.split(':').collect::<Vec<_>>()[..] {
        ["type", ty] => TemplateArgument::Type(Type::parse(ty)?),
        ["value", ty, value] => TemplateArgument::Value(Type::parse(ty)?, value.parse().ok()?),
        ["other", name] => TemplateArgument::Other(parse_name(name)?),
        _ => return None,
    })
}

fn parse_param(word: &str) -> Option<Param> {
    let [name, ty, size] = word.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Param {
        name: parse_name(name)?,
        ty: Type::parse(ty)?,
        size: size.parse().ok()?,
    })
}

impl Definition {
    /// Its line, with the line break.
    pub(super) fn line(&self, name: &str) -> String {
        let Self { size, align, body } = self;
        let mut line;
        match body {
            Body::Opaque => line = format!("opaque {name} {size} {align}"),
            Body::Enum { repr, enumerators } => {
                line = format!("enum {name} {size} {align} {repr}");
                for Enumerator { name, value } in enumerators {
                    line += &format!(" {name}={value}");
                }
            }
            Body::Struct { pack, .. } => {
                line = format!("struct {name} {size} {align} {}", pack.unwrap_or(0))
            }
            Body::Union { .. } => line = format!("union {name} {size} {align}"),
        }
        for Field {
            name,
            ty,
            offset,
            size,
        } in body.fields()
        {
            line += &format!(" {name}:{ty}:{offset}:{size}");
        }
        line + "\n"
    }
}

impl Item {
    /// Its line, with the line break.
    pub(super) fn line(&self, symbol: &str) -> String {
        let archs = match self.archs[..] {
            [] => NO_ARCHS.into(),
            _ => self.archs.join(","),
        };
        let mut line = format!("{} {symbol} {} {archs}", self.kind.keyword(), self.name);
        for Param { name, ty, size } in &self.params {
            line += &format!(" {name}:{ty}:{size}");
        }
        line + "\n"
    }

    /// The line that follows it if it is a template's instance.
    pub(super) fn template_line(&self, symbol: &str) -> String {
        let Some(Template { name, arguments }) = &self.template else {
            return String::new();
        };
        let mut line = format!("template {symbol} {name}");
        for argument in arguments {
            line += &match argument {
                TemplateArgument::Type(ty) => format!(" type:{ty}"),
                TemplateArgument::Value(ty, value) => format!(" value:{ty}:{value}"),
                TemplateArgument::Other(name) => format!(" other:{name}"),
            };
        }
        line + "\n"
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, definition) in &self.types {
            f.write_str(&definition.line(name))?;
        }
        for (symbol, item) in &self.items {
            write!(f, "{}{}", item.line(symbol), item.template_line(symbol))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_is_written_as_it_was_read() {
        let text = "opaque Bits 4 4\n\
                    enum Mode 4 4 i32 A=0 B=-5\n\
                    struct Packed 5 1 1 a:i8:0:1 b:i32:1:4\n\
                    struct Params 16 8 0 n:i32:0:4 x:&f32:8:8\n\
                    kernel _Z5scale6ParamsPf scale sm_80,sm_90 p:#Params:16 y:*f32:8\n\
                    kernel none$1 none_1 -\n";
        assert_eq!(Interface::parse(text.lines()).unwrap().to_string(), text);
    }

    #[test]
    fn a_line_that_would_not_be_plain_names_and_types_in_rust_is_refused() {
        for line in [
            "kernel k",
            "kernel k k(){}fn/**/other -",
            "kernel k k - a,b:i32:4",
            "kernel k k - a:i32){}//:4",
            "kernel k k - a:i32",
            "opaque S;struct/**/T 4 4",
            "opaque Module 4 4",
            "opaque S 4 3",
            "enum E 4 4 i32);// A=0",
            "enum E 4 4 f32",
            "enum E 1 1 u8 A=256",
            "enum E 4 4 i32 A;B=0",
            "struct S 4 4 3 a:i32:0:4",
            "struct S 4 4 0 a}:i32:0:4",
            "class S 4 4",
        ] {
            let refusal = Err(format!("cannot read `{line}`"));
            assert_eq!(Interface::parse([line]), refusal);
        }
    }
}
