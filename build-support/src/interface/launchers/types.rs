//! Turns the entries of debug information into an interface's types.
//!
//! `None` always means that Rust has no form for a type. A pointer to such a type is a pointer to `void`.

use super::Alignments;
use super::host_type::{HostType, built_in, integer};
use crate::base::roots::file_name;
use crate::interface::definitions::Definitions;
use crate::interface::dwarf::{DebugInfo, Entry, at, tag};
use crate::interface::recover::builtin;
use crate::interface::{
    Access, Body, Definition, Enumerator, Field, Number, Param, RESULT, Scope, Type, identifier,
    names,
};
use cukiln_stamp::text::join;
use std::collections::HashMap;

const MAX_DEPTH: usize = 64;
/// Up to this size a struct may travel in registers, which are chosen by its members' types.
const LARGEST_IN_REGISTERS: usize = 32;
/// How the names of NVIDIA's and the system's types start. They change between releases, and must not change an interface.
const FOREIGN: [&str; 6] = ["cuda", "CU", "cublas", "cudnn", "nccl", "_IO_"];
/// How the names of the headers start that are NVIDIA's even where a project has a copy.
const COPIED_HEADERS: [&str; 3] = ["cublas", "cudnn", "nccl"];
const NOT_BY_VALUE: &str =
    "it takes or returns a value that Rust can't pass as C++ does: use a pointer for it";

pub(super) struct TypeReader<'a> {
    info: &'a DebugInfo<'a>,
    /// Whether a path is one of the project's.
    is_own: &'a dyn Fn(&str) -> bool,
    /// Each struct and enum. It is `None` while being worked out, so a pointer back to it is `void`.
    known: HashMap<usize, Option<HostType>>,
    depth: usize,
    alignments: &'a Alignments,
    /// How the source spells each struct and union that has a name.
    pub spellings: Vec<String>,
    pub definitions: Definitions,
}

/// A type without its qualifiers and typedefs.
struct Bare<'a> {
    offset: usize,
    entry: &'a Entry<'a>,
    /// The last of those typedefs, which names a struct that has no name.
    alias: Option<&'a Entry<'a>>,
}

impl<'a> TypeReader<'a> {
    pub fn new(
        info: &'a DebugInfo<'a>,
        is_own: &'a dyn Fn(&str) -> bool,
        alignments: &'a Alignments,
    ) -> Self {
        Self {
            info,
            is_own,
            known: HashMap::new(),
            depth: 0,
            alignments,
            spellings: Vec::new(),
            definitions: Definitions::new(),
        }
    }

    /// The result and the parameters of `function`, or why it can't be called from Rust.
    pub fn function(&mut self, function: &'a Entry<'a>) -> Result<Vec<Param>, &'static str> {
        let info = self.info;
        let declaration = info.declaration(function);
        if self
            .info
            .children(function, tag::MORE_PARAMETERS)
            .next()
            .is_some()
        {
            return Err("it takes a variable number of arguments");
        }
        if function.has(at::HIDDEN_RESULT) {
            return Err(NOT_BY_VALUE);
        }
        let mut params = Vec::new();
        if self
            .layers(declaration)
            .any(|layer| layer.tag != tag::TYPEDEF)
        {
            params.push(self.by_value(RESULT.into(), declaration)?);
        }
        for (index, param) in info.children(function, tag::PARAMETER).enumerate() {
            let name = param
                .text(at::NAME)
                .map_or_else(|| format!("arg{index}"), identifier);
            params.push(self.by_value(name, param)?);
        }
        Ok(params)
    }

    fn by_value(&mut self, name: String, holder: &'a Entry<'a>) -> Result<Param, &'static str> {
        let is_by_address = self.is_passed_by_address(holder, 0);
        match self.type_of(holder) {
            Some(HostType {
                ty, size, is_exact, ..
            }) if !is_by_address && (is_exact || size > LARGEST_IN_REGISTERS) => {
                Ok(Param { name, ty, size })
            }
            _ => Err(NOT_BY_VALUE),
        }
    }

    /// The type of `holder`, the type inside that, and so on, as far as they are qualifiers and typedefs.
    fn layers(&self, holder: &'a Entry<'a>) -> impl Iterator<Item = &'a Entry<'a>> + use<'a> {
        let info = self.info;
        std::iter::successors(info.referent(holder, at::TYPE), move |entry| {
            if is_wrapper(entry) {
                info.referent(entry, at::TYPE)
            } else {
                None
            }
        })
        .take(MAX_DEPTH)
    }

    fn bare(&self, holder: &'a Entry<'a>) -> Option<Bare<'a>> {
        let wrappers: Vec<_> = self
            .layers(holder)
            .filter(|layer| is_wrapper(layer))
            .collect();
        let offset = wrappers.last().unwrap_or(&holder).number(at::TYPE)?;
        let alias = wrappers
            .into_iter()
            .rfind(|layer| layer.tag == tag::TYPEDEF);
        Some(Bare {
            offset,
            entry: self.info.entries.get(&offset)?,
            alias,
        })
    }

    /// C++ passes an object that has a destructor or its own way to be copied by a hidden address.
    fn is_passed_by_address(&self, holder: &'a Entry<'a>, depth: usize) -> bool {
        const BY_REFERENCE: u8 = 4;
        let (Some(Bare { entry, offset, .. }), ..MAX_DEPTH) = (self.bare(holder), depth) else {
            return false;
        };
        if entry.tag == tag::ARRAY {
            return self.is_passed_by_address(entry, depth + 1);
        }
        if let Some(convention) = entry.number::<u8>(at::CALLING_CONVENTION) {
            return convention == BY_REFERENCE;
        }
        let class = entry.text(at::NAME).and_then(|name| name.split('<').next());
        let is_own_reference = |param: &'a Entry<'a>| {
            let reference = self
                .bare(param)
                .filter(|bare| matches!(bare.entry.tag, tag::REFERENCE | tag::RVALUE_REFERENCE));
            reference
                .and_then(|reference| self.bare(reference.entry))
                .is_some_and(|target| target.offset == offset)
        };
        let is_special = |method: &'a Entry<'a>| {
            let name = method.text(at::NAME).unwrap_or_default();
            let copies = Some(name) == class
                && self
                    .info
                    .children(method, tag::PARAMETER)
                    .any(is_own_reference);
            // One that is defaulted outside its class counts as the user's own.
            const IN_CLASS: Option<u8> = Some(1);
            let is_users = !method.has(at::ARTIFICIAL) && method.number(at::DEFAULTED) != IN_CLASS;
            method.has(at::VIRTUAL) || is_users && (copies || name.starts_with('~'))
        };
        self.info.children(entry, tag::FUNCTION).any(is_special)
            || self
                .members(entry)
                .any(|member| self.is_passed_by_address(member, depth + 1))
    }

    /// Its base classes and its members, without the static ones.
    fn members(&self, class: &'a Entry<'a>) -> impl Iterator<Item = &'a Entry<'a>> + use<'a> {
        let all = self
            .info
            .children(class, tag::BASE_CLASS)
            .chain(self.info.children(class, tag::MEMBER));
        all.filter(|member| !member.has(at::DECLARATION))
    }

    /// The type of a parameter, a member, a pointer's target or an array's element.
    fn type_of(&mut self, holder: &'a Entry<'a>) -> Option<HostType> {
        if self
            .layers(holder)
            .any(|layer| layer.text(at::NAME) == Some("size_t"))
        {
            return Some(HostType::plain(Type::Number(Number::Usize), 8));
        }
        if self.depth == MAX_DEPTH {
            return None;
        }
        let bare = self.bare(holder)?;
        self.depth += 1;
        let found = match bare.entry.tag {
            tag::BUILT_IN => built_in(bare.entry),
            tag::POINTER | tag::REFERENCE | tag::RVALUE_REFERENCE => Some(self.pointer(bare.entry)),
            tag::ARRAY if !bare.entry.has(at::VECTOR) => self.array(bare.entry),
            tag::STRUCT | tag::CLASS | tag::UNION | tag::ENUM => self.defined(&bare),
            _ => None,
        };
        self.depth -= 1;
        found
    }

    fn pointer(&mut self, pointer: &'a Entry<'a>) -> HostType {
        let is_const = self.layers(pointer).any(|layer| layer.tag == tag::CONST);
        let target = self
            .bare(pointer)
            .filter(|bare| bare.entry.tag != tag::ENUM);
        let is_foreign = target
            .as_ref()
            .is_some_and(|bare| self.is_foreign(bare.entry));
        let name = target
            .and_then(|bare| bare.entry.text(at::NAME))
            .unwrap_or_default();
        if name == "CUstream_st" {
            return HostType::plain(Type::Stream, 8);
        }
        let is_plain_data = builtin::of_host(name).is_some()
            || !is_foreign && !self.is_passed_by_address(pointer, 0);
        let target = is_plain_data.then(|| self.type_of(pointer)).flatten();
        let access = if is_const {
            Access::Const
        } else {
            Access::Mutable
        };
        HostType::plain(
            Type::pointer(access, target.map_or(Type::Void, |target| target.ty)),
            8,
        )
    }

    fn array(&mut self, array: &'a Entry<'a>) -> Option<HostType> {
        let mut found = self.type_of(array)?;
        let bounds: Vec<_> = self
            .info
            .children(array, tag::BOUND)
            .take(MAX_DEPTH)
            .collect();
        for bound in bounds.into_iter().rev() {
            let length: usize = bound
                .number(at::COUNT)
                .or_else(|| bound.number::<usize>(at::LAST_INDEX)?.checked_add(1))?;
            found = HostType {
                size: found.size.checked_mul(length)?,
                ty: Type::array(length, found.ty),
                ..found
            };
        }
        Some(found)
    }

    fn defined(&mut self, bare: &Bare<'a>) -> Option<HostType> {
        if let Some(known) = self.known.get(&bare.offset) {
            return known.clone();
        }
        self.known.insert(bare.offset, None);
        let found = self.define(bare);
        self.known.insert(bare.offset, found.clone());
        found
    }

    fn define(&mut self, &Bare { entry, alias, .. }: &Bare<'a>) -> Option<HostType> {
        let size: usize = entry.number(at::SIZE)?;
        let named = if entry.has(at::NAME) {
            entry
        } else {
            alias.unwrap_or(entry)
        };
        let scopes =
            std::iter::successors(Some(named), |entry| self.info.entries.get(&entry.parent?));
        let mut path: Vec<_> = scopes
            .filter(|entry| entry.parent.is_some())
            .filter_map(|entry| entry.text(at::NAME))
            .collect();
        path.reverse();
        path.extend((!named.has(at::NAME)).then_some("unnamed"));
        let path = join(path, "::");
        let name = names::as_gcc_spells(&path);
        if let Some((ty, align)) = builtin::of_host(&name) {
            return Some(HostType {
                ty,
                size,
                align,
                is_exact: true,
            });
        }
        let (definition, is_exact) = match entry.tag {
            tag::ENUM if self.is_foreign(named) => {
                return Some(HostType::plain(Type::Number(integer(size, true)?), size));
            }
            tag::ENUM => (self.enumeration(entry, size)?, true),
            _ if self.alignments.are_required => return None,
            _ => {
                // The keyword is needed in C, and where a function has the same name.
                let spelling = match named.tag {
                    tag::TYPEDEF => path,
                    tag::UNION => format!("union {path}"),
                    _ => format!("struct {path}"),
                };
                let found = self.aggregate(entry, size, self.alignments.get(&spelling))?;
                self.spellings
                    .extend(named.has(at::NAME).then_some(spelling));
                found
            }
        };
        let align = definition.align;
        Some(HostType {
            ty: self.definitions.add(&names::from_source(&name), definition),
            size,
            align,
            is_exact,
        })
    }

    /// Whether it is one of NVIDIA's or the system's, and not one of the project's with such a name.
    fn is_foreign(&self, named: &Entry<'_>) -> bool {
        let starts_so =
            |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let is_own =
            |path: &str| (self.is_own)(path) && !starts_so(file_name(path), &COPIED_HEADERS);
        named
            .text(at::NAME)
            .is_some_and(|name| starts_so(name, &FOREIGN))
            && !self.info.file(named).is_some_and(is_own)
    }

    fn enumeration(&self, entry: &'a Entry<'a>, size: usize) -> Option<Definition> {
        let mut scope = Scope::default();
        let enumerator = |constant: &Entry<'_>| {
            Some(Enumerator {
                name: scope.unique(&identifier(constant.text(at::NAME)?)),
                value: constant.number(at::VALUE)?,
            })
        };
        let enumerators: Vec<_> = self
            .info
            .children(entry, tag::ENUMERATOR)
            .map(enumerator)
            .collect::<Option<_>>()?;
        // As for a kernel: `int` where that will do, and otherwise the type that the source names.
        let named = self
            .bare(entry)
            .and_then(|bare| built_in(bare.entry))
            .map(|found| found.ty);
        let candidates = [
            (size == 4).then_some(Type::Number(Number::I32)),
            named,
            integer(size, false).map(Type::Number),
        ];
        let repr = candidates.into_iter().flatten().find_map(|ty| match ty {
            Type::Number(repr) => repr
                .holds(enumerators.iter().map(|known| known.value))
                .then_some(repr),
            _ => None,
        })?;
        Some(Definition {
            size,
            align: size,
            body: Body::Enum { repr, enumerators },
        })
    }

    /// A struct or a union, and whether it is exact.
    fn aggregate(
        &mut self,
        entry: &'a Entry<'a>,
        size: usize,
        stated_align: Option<usize>,
    ) -> Option<(Definition, bool)> {
        let mut align: usize = entry.number(at::ALIGNMENT).unwrap_or(1);
        let mut fields = Vec::new();
        let mut scope = Scope::default();
        let (mut end, mut is_exact, mut is_natural) = (0usize, true, true);
        for member in self.members(entry) {
            let is_empty_base = member.tag == tag::BASE_CLASS
                && self.members(self.bare(member)?.entry).next().is_none();
            if is_empty_base {
                continue;
            }
            let found = self.type_of(member)?;
            let offset: usize = if entry.tag == tag::UNION {
                0
            } else {
                member.number(at::OFFSET).unwrap_or(0)
            };
            let typedefs = self
                .layers(member)
                .filter(|layer| layer.tag == tag::TYPEDEF);
            let asked = typedefs
                .chain([member])
                .filter_map(|entry| entry.number(at::ALIGNMENT));
            align = asked.fold(align.max(found.align), usize::max);
            is_exact &= found.is_exact;
            is_natural &= !member.has(at::BITS)
                && offset.is_multiple_of(found.align)
                && (offset >= end || entry.tag == tag::UNION);
            if offset > end.next_multiple_of(found.align) {
                fields.push(Field::padding(end, offset - end));
                is_exact = false;
            }
            end = offset + found.size;
            let name = member
                .text(at::NAME)
                .or(found.ty.defined_name())
                .map(identifier)?;
            fields.push(Field {
                name: scope.unique(&name),
                ty: found.ty,
                offset,
                size: found.size,
            });
        }
        let natural_align = align;
        // Unless the compiler has said, a packed struct gets the most that its size allows. That is never too little.
        align = stated_align.unwrap_or(align.min(1 << size.trailing_zeros().min(16)));
        // Rust's packed structs can't hold one that states an alignment, as all of ours do.
        let can_pack = fields.iter().all(|field| {
            let element = field
                .ty
                .layers()
                .find(|ty| !matches!(ty, Type::Array { .. }));
            !matches!(element, Some(Type::Defined(_) | Type::Cuda(_)))
        });
        let body = match entry.tag {
            _ if !is_natural || !size.is_multiple_of(natural_align) => Body::Opaque,
            tag::STRUCT | tag::CLASS if align < natural_align => {
                let filled: usize = fields.iter().map(|field| field.size).sum();
                if can_pack && filled == size {
                    Body::Struct {
                        pack: Some(align),
                        fields,
                    }
                } else {
                    Body::Opaque
                }
            }
            tag::UNION => Body::Union { fields },
            _ if end.next_multiple_of(align) == size => Body::Struct { pack: None, fields },
            _ => Body::Opaque,
        };
        let is_exact = is_exact && matches!(body, Body::Struct { .. });
        (size > 0).then_some((Definition { size, align, body }, is_exact))
    }
}

fn is_wrapper(entry: &Entry<'_>) -> bool {
    matches!(
        entry.tag,
        tag::TYPEDEF | tag::CONST | tag::VOLATILE | tag::RESTRICT
    )
}
