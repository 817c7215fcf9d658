//! Random C++ types, as parameters of kernels and of launchers. The compiled C++ is the judge of their Rust forms.
//!
//! Every scalar member has a name such as `m17`, and is given that number. The Rust program sets each that the interface
//! file leads it to, and C++ counts those that have arrived.

use cukiln_tests::Project;
use fastrand::Rng;
use std::collections::HashMap;

const SCALARS: [&str; 9] = [
    "char",
    "short",
    "int",
    "long",
    "long long",
    "__int128",
    "unsigned __int128",
    "float",
    "double",
];
const PRELUDE: &str = "#pragma once
template <class T> struct Cell { char m1; T m2; };
template <> struct Cell<short> { double m3; short m2; char m1; };
template <class T> constexpr int lanes() { return 1; }
template <> constexpr int lanes<float>() { return 3; }
struct Tag {};
";

#[derive(Clone)]
struct CppType {
    name: String,
    /// The path to each scalar, with its number.
    leaves: Vec<(String, usize)>,
    /// Whether Rust must have a field for each.
    is_plain: bool,
    can_be_base: bool,
    /// Whether it has a base class, or holds a type that has one.
    inherits: bool,
}

struct Generator {
    rng: Rng,
    types: Vec<CppType>,
    header: String,
    members: usize,
}

impl Generator {
    /// One member's declaration. Its scalars are added to `ty`.
    fn member(&mut self, ty: &mut CppType) -> String {
        self.members += 1;
        let (name, number) = (format!("m{}", self.members), self.members % 100 + 1);
        let scalar = SCALARS[self.rng.usize(..SCALARS.len())];
        let mut leaf = |path: String, number| ty.leaves.push((path, number));
        match self.rng.u8(..14) {
            0 | 1 if !self.types.is_empty() => {
                let inner = &self.types[self.rng.usize(..self.types.len())];
                let (bound, index) = [("", ""), ("[2]", "[1]")][self.rng.usize(..2)];
                for (path, number) in &inner.leaves {
                    leaf(format!(".{name}{index}{path}"), *number);
                }
                ty.is_plain &= inner.is_plain;
                ty.inherits |= inner.inherits;
                format!("{} {name}{bound};", inner.name)
            }
            2 | 3 => {
                leaf(format!(".{name}.m1"), 2);
                leaf(format!(".{name}.m2"), 3);
                if scalar == "short" {
                    leaf(format!(".{name}.m3"), 4);
                }
                format!("Cell<{scalar}> {name};")
            }
            4 => {
                leaf(format!(".{name}[lanes<{scalar}>() - 1]"), number);
                format!("{scalar} {name}[lanes<{scalar}>()];")
            }
            5 => {
                leaf(format!(".{name}"), number);
                format!("alignas({}) {scalar} {name};", 16 << self.rng.u8(..2))
            }
            6 => {
                leaf(format!(".{name}"), number);
                format!("union {{ {scalar} {name}; char other_{name}[3]; }};")
            }
            7 => format!("Tag {name};"),
            8 if self.rng.bool() => {
                ty.is_plain = false;
                format!("unsigned {name} : 5;")
            }
            _ => {
                leaf(format!(".{name}"), number);
                format!("{scalar} {name};")
            }
        }
    }

    fn add_type(&mut self) {
        // Every two types are namesakes.
        let (space, own) = (
            format!("n{}", self.types.len() % 2),
            format!("S{}", self.types.len() / 2),
        );
        let mut ty = CppType {
            name: format!("{space}::{own}"),
            leaves: Vec::new(),
            is_plain: true,
            can_be_base: true,
            inherits: false,
        };
        let (mut attribute, mut base, mut pragmas) = ("", String::new(), ("", ""));
        let bases: Vec<_> = self.types.iter().filter(|ty| ty.can_be_base).collect();
        match self.rng.u8(..9) {
            0 | 1 if !bases.is_empty() => {
                let chosen = bases[self.rng.usize(..bases.len())];
                base = format!(": {}", chosen.name);
                // Its members may lie in the base's padding, which only kernels have a form for.
                (ty.leaves, ty.is_plain) = (chosen.leaves.clone(), false);
                ty.inherits = true;
            }
            2 => attribute = "alignas(32)",
            3 => {
                (attribute, ty.is_plain, ty.can_be_base) = ("__attribute__((packed))", false, false)
            }
            4 => {
                pragmas = ("#pragma pack(push, 2)\n", "#pragma pack(pop)\n");
                (ty.is_plain, ty.can_be_base) = (false, false);
            }
            _ => {}
        }
        let members: Vec<_> = (0..self.rng.usize(1..5))
            .map(|_| self.member(&mut ty))
            .collect();
        // Compilers don't pack such a member. That has a test of its own, below.
        if ty.inherits && attribute.contains("packed") {
            attribute = "";
        }
        self.header += &format!(
            "{}namespace {space} {{ struct {attribute} {own} {base} {{ {} }}; }}\n{}",
            pragmas.0,
            members.join(" "),
            pragmas.1
        );
        self.types.push(ty);
    }
}

/// The functions that judge type number `index`, and its kernels.
fn cpp_for(index: usize, CppType { name, leaves, .. }: &CppType) -> (String, String) {
    let count = |test: &dyn Fn(&str, usize) -> String| -> String {
        leaves
            .iter()
            .map(|(path, number)| format!(" + ({})", test(&format!("(*p){path}"), *number)))
            .collect()
    };
    let arrived = count(&|leaf, number| format!("{leaf} == {number}"));
    let garbled = count(&|leaf, number| format!("{leaf} != {number} && {leaf} != 0"));
    let host = format!(
        "namespace helpers {{ int behind{index}(double) {{ return -1; }} }}
         extern \"C\" int behind{index}(const {name}* p) {{ return (0{garbled}) ? -1 : 0{arrived}; }}
         extern \"C\" int by_value{index}(char, {name} value, float) {{ return behind{index}(&value); }}
         extern \"C\" int bytes{index}(const void* p) {{ return behind{index}((const {name}*)p); }}
         extern \"C\" size_t layout{index}() {{ return sizeof({name}) * 1000 + alignof({name}); }}\n"
    );
    let mut device =
        format!("__global__ void overloaded(const {name}* from, {name}* to) {{ *to = *from; }}\n");
    if index.is_multiple_of(2) {
        device += &format!(
            "extern \"C\" __global__ void by_value{index}(char, {name} value, {name}* to) {{ *to = value; }}\n"
        );
    }
    (host, device)
}

/// One module's or library's part of the interface file.
struct Part<'a> {
    /// The words of each definition, after its name.
    types: HashMap<&'a str, (&'a str, Vec<&'a str>)>,
    text: &'a str,
}

impl<'a> Part<'a> {
    fn read(text: &'a str) -> Self {
        let mut types = HashMap::new();
        for line in text.lines() {
            let words: Vec<_> = line.trim_start_matches("exact ").split(' ').collect();
            if let [kind @ ("struct" | "union" | "opaque"), name, rest @ ..] = &words[..] {
                types.insert(*name, (*kind, rest.to_vec()));
            }
        }
        Self { types, text }
    }

    /// Whether the second edition has a parameter that is a pointer to the type `name`.
    fn points_to(&self, name: &str) -> bool {
        let mut by_symbol = HashMap::new();
        for line in self
            .text
            .lines()
            .map(|line| line.trim_start_matches("exact "))
        {
            if line.starts_with("kernel") || line.starts_with("function") {
                by_symbol.insert(line.split(' ').nth(1), line);
            }
        }
        by_symbol
            .values()
            .any(|line| line.contains(&format!(":&#{name}:")))
    }

    /// A Rust statement for each scalar in the place `path`, whose type is `ty`.
    fn assignments(&self, path: &str, member: &str, ty: &str) -> Vec<String> {
        let number =
            |member: &str| Some(member.strip_prefix('m')?.parse::<usize>().ok()? % 100 + 1);
        if let Some((length, element)) = ty.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            let last = length.parse::<usize>().unwrap() - 1;
            return self.assignments(&format!("{path}[{last}]"), member, element);
        }
        let Some((kind, words)) = ty.strip_prefix('#').map(|name| &self.types[name]) else {
            return Vec::from_iter(number(member).map(|number| format!("{path} = {number} as _;")));
        };
        let mut fields = words.iter().filter_map(|word| {
            let (name, rest) = word.split_once(':')?;
            Some((name, rest.split(':').next()?))
        });
        if *kind == "union" {
            let (first, _) = fields.next().unwrap();
            return vec![format!(
                "{path}.set_{first}({} as _);",
                number(first).unwrap()
            )];
        }
        fields
            .flat_map(|(name, ty)| self.assignments(&format!("{path}.{name}"), name, ty))
            .collect()
    }
}

/// A Rust block that checks type number `index` as the Rust module `module` has it, if it has it.
fn rust_for(index: usize, ty: &CppType, module: &str, part: &Part<'_>) -> Option<String> {
    let name = ty.name.replace("::", "_");
    if !part.points_to(&name) {
        assert!(
            !ty.is_plain || ty.leaves.is_empty(),
            "`{module}` lacks `{name}`:\n{}",
            part.text
        );
        return None;
    }
    let assignments = part.assignments("value", "", &format!("#{name}"));
    let count = assignments.len();
    assert!(
        !ty.is_plain || count == ty.leaves.len(),
        "`{module}` lacks fields of `{name}`:\n{}",
        part.text
    );
    let has_by_value = |kind| part.text.contains(&format!("{kind} by_value{index} "));
    let call = if has_by_value("kernel") {
        format!(
            "module.by_value{index}(cukiln::Launch::new(1, 1), 0, value, cukiln::MutPtr::null())?;"
        )
    } else if has_by_value("function") {
        format!("assert_eq!(judge.by_value{index}(0, value, 0.0)?, {count}, \"{name} by value\");")
    } else {
        String::new()
    };
    Some(format!(
        "{{
            let mut value = kernels::{module}::{name}::default();
            {assignments}
            assert_eq!(size_of_val(&value) * 1000 + align_of_val(&value), judge.layout{index}()?, \"{module}::{name}\");
            let bytes = (&raw const value).cast::<cukiln::Void>();
            assert_eq!(judge.bytes{index}(bytes)?, {count}, \"{module}::{name}\");
            {call}
        }}\n",
        assignments = assignments.join(" ")
    ))
}

fn check(seed: u64) {
    const TYPES: usize = 40;
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        types: Vec::new(),
        header: PRELUDE.into(),
        members: 3,
    };
    (0..TYPES).for_each(|_| generator.add_type());
    let Generator { types, header, .. } = generator;
    let (host, device): (String, String) = types
        .iter()
        .enumerate()
        .map(|(index, ty)| cpp_for(index, ty))
        .unzip();
    let config = "archs = [80]\nbindings = 2\n[[module]]\nsources = 'k.cu'\n[[library]]\nname = 'judge'\nsources = 'judge.cu'";
    let project = Project::new(&[
        ("kernels.toml", config),
        ("types.h", &header),
        ("k.cu", &format!("#include \"types.h\"\n{device}")),
        ("judge.cu", &format!("#include \"types.h\"\n{host}")),
    ])
    .with_cargo("fn main() {}");
    project.cukiln("interface").ok();
    let interface = project.text("kernels.interface");
    let (of_module, of_library) = interface.split_once("\nlibrary judge").unwrap();
    let mut blocks = Vec::new();
    for (module, part) in [
        ("k", Part::read(of_module)),
        ("judge", Part::read(of_library)),
    ] {
        blocks.extend(
            types
                .iter()
                .enumerate()
                .filter_map(|(index, ty)| rust_for(index, ty, module, &part)),
        );
    }
    assert!(
        blocks.len() > TYPES,
        "seed {seed}: only {} types have a form",
        blocks.len()
    );
    let main = format!(
        "#![allow(unused_mut)]
        cukiln::include_kernels!();
        fn main() -> cukiln::Result<()> {{
            let (bundle, device) = (kernels::embedded()?, cukiln::Device::new(0)?);
            let module = kernels::k::Module::load(&bundle, &device)?;
            unsafe {{
                let judge = kernels::judge::Library::load(&bundle, &device)?;
                {}
            }}
            Ok(())
        }}",
        blocks.concat()
    );
    project.write("src/main.rs", main);
    println!("seed {seed}:\n{header}");
    project.cargo("build").ok();
    project.command(project.program()).gpus("80").ok();
}

#[test]
fn rust_lays_out_random_types_as_cpp_does() {
    let is_long = std::env::var_os("CUKILN_TEST_LONG").is_some();
    (0..if is_long { 8 } else { 2 }).for_each(check);
}

#[test]
fn a_member_that_escapes_packing_keeps_the_size_right_and_a_value_aligned() {
    let source = "struct Base { int a; };\nstruct Derived : Base { int b; };\n\
                  struct __attribute__((packed)) Packed { char c; Derived d; };\n\
                  static_assert(sizeof(Packed) == 12 && alignof(Packed) == 4, \"\");\n\
                  extern \"C\" __global__ void k(Packed value, Packed* to) { to->c = value.c; }";
    let config = "archs = [80]\nbindings = 2\n[[module]]\nsources = 'k.cu'";
    let project = Project::new(&[("kernels.toml", config), ("k.cu", source)]);
    project.cukiln("interface").ok();
    let interface = project.text("kernels.interface");
    for expected in [
        "opaque Packed 12 ",
        "value:#Opaque12Align4:12 to:*#Packed:8",
    ] {
        assert!(interface.contains(expected), "{interface}");
    }
}
