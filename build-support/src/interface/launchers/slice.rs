//! Cuts a text down to its C functions and the declarations that their signatures need.
//!
//! A declaration is kept if a kept one mentions its name, and its outermost namespace can be reached. So a name is either
//! there with all the meanings that it could have, or the slice doesn't compile: it can't silently mean something else.

use super::grammar::Declaration;
use crate::interface::lexer::{self, is_identifier, spell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

pub(crate) struct Slice {
    /// Each function's declaration, by its name.
    pub(super) functions: BTreeMap<String, String>,
    pub text: String,
}

/// Each has the name of its outermost namespace, which is empty at the top.
enum Piece<'t, 'a> {
    /// What every slice has: the start or the end of a namespace, a `using namespace`, or a `#pragma pack`.
    Frame(&'t [&'a str], &'a str),
    Declaration {
        declaration: Declaration<'t, 'a>,
        is_in_c_block: bool,
        namespace: &'a str,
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
    // For each scope that is open, whether its functions have C's linkage, and its outermost namespace.
    let mut scopes = Vec::new();
    while let [first, ..] = tokens {
        let (is_in_c_block, namespace) = scopes.last().copied().unwrap_or((is_c, ""));
        let mut length = 1;
        if let Some(end) = scope_start(tokens) {
            scopes.push(match tokens {
                ["extern", language, ..] => (*language == "\"C\"", namespace),
                ["namespace", name, ..]
                    if namespace.is_empty()
                        && is_identifier(name)
                        && !name.starts_with("__attribute") =>
                {
                    (is_in_c_block, *name)
                }
                _ => (is_in_c_block, namespace),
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
                    namespace,
                });
                tokens = &tokens[length..];
                continue;
            }
        }
        pieces.push(Piece::Frame(&tokens[..length], namespace));
        tokens = &tokens[length..];
    }
    pieces
}

/// The pieces that declare each name.
#[derive(Default)]
struct Index<'a> {
    types_and_constants: HashMap<&'a str, Vec<usize>>,
    /// A constant may call one, and `decltype` may name any.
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
        if let Some(function) = declaration.function.filter(|function| {
            !function.is_qualified && !declaration.is_instantiation() && !declaration.has("typedef")
        }) {
            self.functions.entry(function.name).or_default().push(at);
        }
    }

    /// Takes out the pieces that `name` may mean, where `next` follows it.
    fn take(&mut self, name: &str, next: &str) -> Vec<usize> {
        let mut found = self.types_and_constants.remove(name).unwrap_or_default();
        let is_type = !found.is_empty();
        if matches!(next, "(" | "<") || is_type {
            found.extend(self.functions.remove(name).unwrap_or_default());
        }
        // An import of a name that is not kept would not compile.
        if !found.is_empty() {
            found.extend(self.imports.remove(name).unwrap_or_default());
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
                ..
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
                    // Its other declarations may have the same defaults for its arguments.
                    index.functions.remove(name);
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
        Some(Self {
            functions,
            text: write(&pieces, &kept),
        })
    }
}

/// The text of the frames and the `kept` pieces. A scope that is empty is left out, unless it is the first of its name.
fn write(pieces: &[Piece<'_, '_>], kept: &BTreeMap<usize, Vec<&str>>) -> String {
    let mut text = String::new();
    let mut seen = HashSet::new();
    // For each open scope: its path, and where its start begins and ends in the text if it may go.
    let mut scopes: Vec<(String, Option<Range<usize>>)> = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        let start = text.len();
        match piece {
            Piece::Frame(["}"], _) => match scopes.pop() {
                Some((_, Some(opener))) if opener.end == start => text.truncate(opener.start),
                _ => text += "}\n",
            },
            Piece::Frame(tokens, _) => {
                text += &(spell(tokens) + "\n");
                if tokens.ends_with(&["{"]) {
                    let path = scopes
                        .last()
                        .map(|(path, _)| path.clone())
                        .unwrap_or_default()
                        + &text[start..];
                    scopes.push((
                        path.clone(),
                        (!seen.insert(path)).then_some(start..text.len()),
                    ));
                }
            }
            Piece::Declaration { .. } => {
                text.extend(kept.get(&at).map(|tokens| spell(tokens) + "\n"))
            }
        }
    }
    text
}

/// Which outermost namespaces can be reached from the kept pieces. Without this, a parameter named `size` would bring in
/// half of the standard library.
#[derive(Default)]
struct Reach<'a> {
    reached: HashSet<&'a str>,
    /// What each leads to, through its `using namespace` or as an alias.
    leads: HashMap<&'a str, Vec<&'a str>>,
    /// The pieces that are needed as soon as it is reached.
    held: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Reach<'a> {
    fn new(pieces: &[Piece<'_, 'a>]) -> Self {
        let mut reach = Self::default();
        for piece in pieces {
            if let Piece::Frame(["using", "namespace", target @ ..], from)
            | Piece::Frame(["namespace", from, "=", target @ ..], _) = piece
            {
                reach.leads.entry(from).or_default().extend(target);
            }
        }
        reach.add("");
        reach
    }

    /// Counts `name` as reached, and returns the pieces that have waited for that.
    fn add(&mut self, name: &'a str) -> Vec<usize> {
        let (mut names, mut released) = (vec![name], Vec::new());
        while let Some(name) = names.pop() {
            if self.reached.insert(name) {
                names.extend(self.leads.remove(name).unwrap_or_default());
                released.extend(self.held.remove(name).unwrap_or_default());
            }
        }
        released
    }
}

/// Adds the pieces that the `kept` ones need, directly or not.
fn keep_what_is_needed<'a>(
    kept: &mut BTreeMap<usize, Vec<&'a str>>,
    pieces: &[Piece<'_, 'a>],
    mut index: Index<'a>,
) {
    let mut reach = Reach::new(pieces);
    let mut waiting: Vec<_> = kept.keys().copied().collect();
    while let Some(at) = waiting.pop() {
        let mut needed = Vec::new();
        if let Piece::Declaration { namespace, .. } = pieces[at] {
            needed.extend(reach.add(namespace));
        }
        for two in kept[&at].windows(2).filter(|two| is_identifier(two[0])) {
            needed.extend(if two[1] == "::" {
                reach.add(two[0])
            } else {
                Vec::new()
            });
            needed.extend(index.take(two[0], two[1]));
        }
        for at in needed {
            let Piece::Declaration {
                declaration,
                namespace,
                ..
            } = &pieces[at]
            else {
                continue;
            };
            if !reach.reached.contains(namespace) {
                reach.held.entry(namespace).or_default().push(at);
            } else if !kept.contains_key(&at) {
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
