//! Cuts a text down to its C functions and the declarations that their signatures need.
//!
//! A declaration is kept if a kept one mentions its name, in whatever namespace. So a name is either there with all its
//! meanings, or the slice doesn't compile: it can't silently mean something else.

use super::grammar::{Declaration, after_group};
use crate::interface::lexer::{self, is_identifier, spell};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Classes are not looked into beyond this depth.
const MAX_DEPTH: usize = 32;

pub(crate) struct Slice {
    /// Each function's declaration, by its name.
    pub(super) functions: BTreeMap<String, String>,
    pub text: String,
}

enum Piece<'t, 'a> {
    /// What every slice has: the start or the end of a namespace, a `using namespace`, or a `#pragma pack`.
    Frame(&'t [&'a str]),
    Declaration {
        declaration: Declaration<'t, 'a>,
        is_in_c_block: bool,
    },
}

/// The index after the `{` that opens a namespace or a linkage block, if `tokens` start with one.
fn scope_start(tokens: &[&str]) -> Option<usize> {
    match tokens {
        ["extern", language, "{", ..] if language.starts_with('"') => Some(3),
        ["namespace", ..] | ["inline", "namespace", ..] => {
            let end = tokens
                .iter()
                .position(|token| matches!(*token, "{" | ";"))?;
            (tokens[end] == "{").then_some(end + 1)
        }
        _ => None,
    }
}

fn pieces<'t, 'a>(mut tokens: &'t [&'a str], is_c: bool) -> Vec<Piece<'t, 'a>> {
    let mut pieces = Vec::new();
    // For each scope that is open, whether its functions have C's linkage.
    let mut scopes = Vec::new();
    while let [first, ..] = tokens {
        let is_in_c_block = scopes.last().copied().unwrap_or(is_c);
        let mut length = 1;
        if let Some(end) = scope_start(tokens) {
            scopes.push(if *first == "extern" {
                tokens[1] == "\"C\""
            } else {
                is_in_c_block
            });
            length = end;
        } else if *first == "}" {
            scopes.pop();
        } else if !first.starts_with('#') {
            let declaration = Declaration::first(tokens);
            length = declaration.tokens.len();
            if !declaration.has("namespace") {
                pieces.push(Piece::Declaration {
                    declaration,
                    is_in_c_block,
                });
                tokens = &tokens[length..];
                continue;
            }
        }
        pieces.push(Piece::Frame(&tokens[..length]));
        tokens = &tokens[length..];
    }
    pieces
}

impl<'t, 'a> Declaration<'t, 'a> {
    /// A function's tokens before its body.
    fn head(&self) -> &'t [&'a str] {
        let body = self.function.and_then(|function| function.body);
        &self.tokens[..body.unwrap_or(self.tokens.len())]
    }

    /// Its name, if it is the definition of a function that the host's linker sees.
    fn defined_function(&self) -> Option<&'a str> {
        const NOT_EMITTED: [&str; 7] = [
            "static",
            "inline",
            "__inline",
            "__inline__",
            "template",
            "constexpr",
            "main",
        ];
        let function = self.function.filter(|function| function.body.is_some())?;
        let has_attribute = |name| {
            self.head()
                .windows(3)
                .any(|three| three == ["(", name, ")"])
        };
        let is_for_gpu =
            has_attribute("global") || has_attribute("device") && !has_attribute("host");
        (!is_for_gpu && !NOT_EMITTED.iter().any(|word| self.has(word))).then_some(function.name)
    }

    /// Its declaration for a reader: without its linkage and attributes.
    fn readable(&self) -> String {
        let (head, mut at, mut kept) = (self.head(), 0, Vec::new());
        while at < head.len() {
            match head[at] {
                "__attribute__" => at = after_group(head, at + 1) - 1,
                "extern" | "\"C\"" => {}
                token => kept.push(token),
            }
            at += 1;
        }
        spell(&kept)
            .replace("( ", "(")
            .replace(" )", ")")
            .replace(" ,", ",")
    }

    /// The names of the types and constants that it declares.
    fn types_and_constants(&self) -> Vec<&'a str> {
        let is_instantiation = self
            .tokens
            .windows(2)
            .take(2)
            .any(|two| two[0] == "template" && two[1] != "<");
        let mut names = Vec::new();
        if self.has("typedef") {
            names.extend(self.function.map(|function| function.name));
        } else if is_instantiation || self.function.is_some() {
            return names;
        }
        let is_member = |name: &&str| {
            self.tokens.windows(2).any(|two| two == ["::", name])
                && self.tokens[0] == "template"
                && !self.has("using")
        };
        if ["typedef", "using", "const", "constexpr", "concept"]
            .iter()
            .any(|word| self.has(word))
        {
            names.extend(
                self.declarators
                    .iter()
                    .copied()
                    .filter(|name| !is_member(name)),
            );
        }
        names.extend(
            self.tag
                .filter(|tag| self.members.is_some() || self.declarators == [*tag]),
        );
        if let Some(members) = self.members.clone().filter(|_| self.has("enum")) {
            let constants = self.tokens[members].split(|token| *token == ",");
            names.extend(constants.filter_map(|constant| constant.first()));
        }
        names
    }

    /// Whether it only brings in a name from another namespace.
    fn is_import(&self) -> bool {
        self.tokens[0] == "using" && !self.tokens.contains(&"=")
    }

    /// Adds its tokens to `out`. A class keeps only what decides its layout and how it is passed.
    fn reduce(&self, depth: usize, out: &mut Vec<&'a str>) {
        let Some(members) = self
            .members
            .clone()
            .filter(|_| !self.has("enum") && depth < MAX_DEPTH)
        else {
            return out.extend_from_slice(self.tokens);
        };
        out.extend_from_slice(&self.tokens[..members.start]);
        let mut rest = &self.tokens[members.clone()];
        while !rest.is_empty() {
            let length = match rest {
                ["public" | "protected" | "private", ":", ..] => 2,
                [pragma, ..] if pragma.starts_with('#') => 1,
                _ => {
                    let member = Declaration::first(rest);
                    member.reduce_member(self.tag, depth, out);
                    rest = &rest[member.tokens.len()..];
                    continue;
                }
            };
            out.extend_from_slice(&rest[..length]);
            rest = &rest[length..];
        }
        out.extend_from_slice(&self.tokens[members.end..]);
    }

    fn reduce_member(&self, class: Option<&str>, depth: usize, out: &mut Vec<&'a str>) {
        if self.has("friend") || self.is_import() && !self.has("typename") {
            return;
        }
        let Some(function) = self.function.filter(|_| !self.has("typedef")) else {
            return self.reduce(depth + 1, out);
        };
        let is_special = matches!(function.name, "~" | "=") || Some(function.name) == class;
        if self.has("static") && self.has("constexpr") {
            out.extend_from_slice(self.tokens);
        } else if is_special
            || ["virtual", "override", "final"]
                .iter()
                .any(|word| self.has(word))
        {
            out.extend_from_slice(self.head());
            out.extend(function.body.map(|_| ";"));
        }
    }
}

/// The pieces that declare each name.
#[derive(Default)]
struct Index<'a> {
    types_and_constants: HashMap<&'a str, Vec<usize>>,
    /// Only those that a constant may call.
    functions: HashMap<&'a str, Vec<usize>>,
    imports: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn add(&mut self, at: usize, declaration: &Declaration<'_, 'a>) {
        let map = if declaration.is_import() {
            &mut self.imports
        } else {
            &mut self.types_and_constants
        };
        for name in declaration.types_and_constants() {
            map.entry(name).or_default().push(at);
        }
        if let Some(function) = declaration
            .function
            .filter(|function| !function.is_qualified && declaration.has("constexpr"))
        {
            self.functions.entry(function.name).or_default().push(at);
        }
    }

    /// Takes out the pieces that `name` may mean, where `next` follows it.
    fn take(&mut self, name: &str, next: &str) -> Vec<usize> {
        let mut found = self.types_and_constants.remove(name).unwrap_or_default();
        // An import of a function that is not kept would not compile.
        if !found.is_empty() {
            found.extend(self.imports.remove(name).unwrap_or_default());
        }
        if matches!(next, "(" | "<") {
            found.extend(self.functions.remove(name).unwrap_or_default());
        }
        found
    }
}

impl Slice {
    /// The slice of a preprocessed text, which `is_c` or else C++. `None` if it defines no C function.
    pub fn of(text: &str, is_c: bool) -> Option<Self> {
        let tokens = lexer::tokens(text);
        let pieces = pieces(&tokens, is_c);
        let mut index = Index::default();
        let mut with_c_linkage = HashSet::new();
        let mut functions = BTreeMap::new();
        let mut kept = BTreeMap::new();
        for (at, piece) in pieces.iter().enumerate() {
            let Piece::Declaration {
                declaration,
                is_in_c_block,
            } = piece
            else {
                continue;
            };
            index.add(at, declaration);
            let says_c = declaration.tokens.starts_with(&["extern", "\"C\""]);
            if let Some(function) = declaration
                .function
                .filter(|function| !function.is_qualified && (says_c || *is_in_c_block))
            {
                with_c_linkage.insert(function.name);
            }
            if let Some(name) = declaration
                .defined_function()
                .filter(|name| with_c_linkage.contains(name))
            {
                // A definition may have its linkage from an earlier declaration, which is not kept.
                let linkage: &[_] = if says_c || *is_in_c_block {
                    &[]
                } else {
                    &["extern \"C\""]
                };
                let is_own_overload = !linkage.is_empty() && functions.contains_key(name);
                if !is_own_overload {
                    functions.insert(name.to_owned(), declaration.readable());
                    kept.insert(
                        at,
                        [linkage, declaration.head(), &["{ __builtin_trap(); }"]].concat(),
                    );
                }
            }
        }
        if functions.is_empty() {
            return None;
        }
        keep_what_is_needed(&mut kept, &pieces, index);
        let lines = pieces
            .iter()
            .enumerate()
            .filter_map(|(at, piece)| match piece {
                Piece::Frame(tokens) => Some(spell(tokens) + "\n"),
                Piece::Declaration { .. } => Some(spell(kept.get(&at)?) + "\n"),
            });
        Some(Self {
            functions,
            text: lines.collect(),
        })
    }
}

/// Adds the pieces that the `kept` ones need, directly or not.
fn keep_what_is_needed<'a>(
    kept: &mut BTreeMap<usize, Vec<&'a str>>,
    pieces: &[Piece<'_, 'a>],
    mut index: Index<'a>,
) {
    let mut waiting: Vec<_> = kept.keys().copied().collect();
    while let Some(at) = waiting.pop() {
        let mentions = kept[&at].windows(2).filter(|two| is_identifier(two[0]));
        let needed: Vec<_> = mentions
            .flat_map(|two| index.take(two[0], two[1]))
            .collect();
        for at in needed {
            if let Piece::Declaration { declaration, .. } = &pieces[at]
                && !kept.contains_key(&at)
            {
                declaration.reduce(0, kept.entry(at).or_default());
                waiting.push(at);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slice(text: &str) -> String {
        let text = Slice::of(text, false)
            .map(|slice| slice.text)
            .unwrap_or_default();
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace(" { __builtin_trap(); }", "{}")
    }

    #[test]
    fn a_slice_has_what_the_signatures_need_and_no_more() {
        for (text, expected) in [
            (
                "struct Unused {}; void cxx() {} extern \"C\" { static void hidden() {} void declared(); }",
                "",
            ),
            ("extern \"C\" __attribute__((global)) void kernel() {}", ""),
            (
                "extern \"C\" int f(); int f() { return g<1>(); }",
                "extern \"C\" int f(){}",
            ),
            (
                "namespace n { enum { N = 2 }; enum { M }; typedef void (*Back)(int); }\n\
                 struct S { S() : a{1} { body(); } int get() const { return 1; } int a[n::N]; n::Back b; };\n\
                 extern \"C\" { void f(S s) { body(); } }",
                "namespace n { enum { N = 2 }; typedef void (*Back)(int); } \
                 struct S { S() ; int a[n::N]; n::Back b; }; extern \"C\" { void f(S s){} }",
            ),
            (
                "template <class T, bool = (1 < 2)> struct B { T x; bool operator<(B) { return 0; } };\n\
                 template <> struct B<int> { long x; }; template struct B<char>; extern \"C\" void f(B<int>*) {}",
                "template <class T, bool = (1 < 2)> struct B { T x; }; \
                 template <> struct B<int> { long x; }; extern \"C\" void f(B<int>*){}",
            ),
        ] {
            assert_eq!(slice(text), expected, "{text}");
        }
    }

    #[test]
    fn any_tokens_can_be_sliced() {
        let words: Vec<_> = "extern \"C\" struct enum S f ( ) { } [ ] < > ; : = , operator template typedef namespace ~".split(' ').collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let text: Vec<_> = (0..random.usize(..20))
                .map(|_| words[random.usize(..words.len())])
                .collect();
            let text = format!("extern \"C\" void g(S) {{}} {}", text.join(" "));
            assert!(
                slice(&text).starts_with("extern \"C\" void g(S){}"),
                "{text}"
            );
        }
    }
}
