//! Just enough of C++'s grammar to tell where a declaration ends, and what it declares.

use crate::interface::lexer::is_identifier;
use std::ops::Range;

/// Words whose parentheses are no parameter list.
const ANNOTATIONS: [&str; 18] = [
    "__attribute__",
    "__attribute",
    "__declspec",
    "alignas",
    "_Alignas",
    "__asm__",
    "__asm",
    "asm",
    "decltype",
    "__decltype",
    "__typeof__",
    "__typeof",
    "typeof",
    "_Atomic",
    "__underlying_type",
    "explicit",
    "requires",
    "_BitInt",
];
/// What may follow a function's parameters.
const AFTER_PARAMETERS: [&str; 17] = [
    ";",
    "{",
    ":",
    "=",
    "->",
    "&",
    "[",
    "const",
    "volatile",
    "noexcept",
    "throw",
    "override",
    "final",
    "requires",
    "__attribute__",
    "__asm__",
    "__asm",
];

#[derive(Default)]
pub(super) struct Declaration<'t, 'a> {
    pub tokens: &'t [&'a str],
    /// Its words that are outside all brackets, up to any initialiser.
    pub words: Vec<&'a str>,
    /// The names of the typedefs and variables that it may declare.
    pub declarators: Vec<&'a str>,
    /// The name after `struct`, `class`, `union` or `enum`, and what stands between that type's braces.
    pub tag: Option<&'a str>,
    pub members: Option<Range<usize>>,
    pub function: Option<Function<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Function<'a> {
    /// `operator` stands for any operator but `=`, and `~` for a destructor.
    pub name: &'a str,
    /// Whether its name is a class's member, outside that class.
    pub is_qualified: bool,
    /// Where its body starts, or the initialisers before that.
    pub body: Option<usize>,
}

/// The index after the bracket that closes the one at `open`.
pub(super) fn after_group(tokens: &[&str], open: usize) -> usize {
    let mut depth = 0;
    let mut at = open;
    while at < tokens.len() {
        match tokens[at].as_bytes()[0] {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth <= 0 {
            break;
        }
    }
    at
}

/// How far a declaration has been read.
#[derive(Default)]
struct Cursor {
    at: usize,
    /// How many `<` are open.
    angles: usize,
    is_in_initialiser: bool,
    awaits_tag: bool,
    has_class_key: bool,
}

impl<'t, 'a> Declaration<'t, 'a> {
    pub fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    /// The declaration that `tokens` start with. It has at least one token.
    pub fn first(tokens: &'t [&'a str]) -> Self {
        let mut found = Self {
            tokens,
            ..Self::default()
        };
        let mut cursor = Cursor::default();
        while cursor.at < tokens.len() && !found.step(&mut cursor) {}
        found.tokens = &tokens[..cursor.at.clamp(1, tokens.len())];
        found
    }

    /// The token at `at`, or none if that is out of bounds.
    fn token(&self, at: usize) -> &'a str {
        self.tokens.get(at).copied().unwrap_or_default()
    }

    /// Takes one token or bracketed group. It returns whether that ended the declaration.
    fn step(&mut self, cursor: &mut Cursor) -> bool {
        let at = cursor.at;
        let (previous, token) = (self.token(at.wrapping_sub(1)), self.token(at));
        let is_outermost = cursor.angles == 0 && !cursor.is_in_initialiser;
        let is_before_parameters = is_outermost && self.function.is_none();
        if is_before_parameters
            && is_identifier(previous)
            && matches!(token, ";" | "," | "[" | "=" | "__attribute__")
        {
            self.declarators.push(previous);
        }
        cursor.at += 1;
        match token {
            ";" => return true,
            // It closes the scope around a declaration that was cut short.
            "}" => {
                cursor.at -= 1;
                return true;
            }
            "{" => return self.braces(cursor, at),
            "(" | "[" => {
                cursor.at = after_group(self.tokens, at);
                if token == "(" && is_before_parameters && !ANNOTATIONS.contains(&previous) {
                    self.parentheses(at..cursor.at);
                }
            }
            "operator" if is_before_parameters => self.operator(cursor),
            "<" if is_identifier(previous) && !cursor.is_in_initialiser => cursor.angles += 1,
            ">" if cursor.angles > 0 => cursor.angles -= 1,
            "=" if is_outermost => cursor.is_in_initialiser = true,
            ":" if is_outermost => match &mut self.function {
                Some(function) => function.body = function.body.or(Some(at)),
                None if cursor.has_class_key => cursor.awaits_tag = false,
                None => cursor.is_in_initialiser = true,
            },
            "struct" | "class" | "union" | "enum"
                if is_before_parameters && self.members.is_none() =>
            {
                (cursor.awaits_tag, cursor.has_class_key) = (true, true);
                self.words.push(token);
            }
            _ if is_outermost && is_identifier(token) && !ANNOTATIONS.contains(&token) => {
                if cursor.awaits_tag && self.token(at + 1) != "::" {
                    (self.tag, cursor.awaits_tag) = (Some(token), false);
                }
                self.words.push(token);
            }
            _ => {}
        }
        false
    }

    /// Takes parentheses that hold parameters, or a name as in `void (*callback)(int)`.
    fn parentheses(&mut self, group: Range<usize>) {
        let name = self.token(group.start.wrapping_sub(1));
        let before_name = self.token(group.start.wrapping_sub(2));
        let is_array = self.token(group.end) == "[" && self.token(group.end + 1) != "[";
        if matches!(self.token(group.start + 1), "*" | "&")
            || self.token(group.end) == "("
            || is_array
        {
            self.declarators.extend(
                self.tokens[group]
                    .iter()
                    .rfind(|token| is_identifier(token)),
            );
        } else if name != ")" && AFTER_PARAMETERS.contains(&self.token(group.end)) {
            let name = if before_name == "~" {
                before_name
            } else {
                name
            };
            self.function = Some(Function {
                name,
                is_qualified: before_name == "::",
                body: None,
            });
        }
    }

    /// Takes an operator's name and its parameters.
    fn operator(&mut self, cursor: &mut Cursor) {
        let is_assignment = self.token(cursor.at) == "=" && self.token(cursor.at + 1) == "(";
        let rest = self.tokens.iter().skip(cursor.at + 1);
        cursor.at += 1 + rest
            .take_while(|token| !matches!(**token, "(" | ";"))
            .count();
        let name = if is_assignment { "=" } else { "operator" };
        self.function = Some(Function {
            name,
            is_qualified: false,
            body: None,
        });
    }

    /// Takes a function's body, a type's members or an initialiser. It returns whether that ended the declaration.
    fn braces(&mut self, cursor: &mut Cursor, open: usize) -> bool {
        cursor.at = after_group(self.tokens, open);
        let previous = self.token(open.wrapping_sub(1));
        let next = self.token(cursor.at);
        if cursor.is_in_initialiser {
            return false;
        }
        // A comparison among template arguments leaves a `<` open, and then only what follows can tell.
        if cursor.angles > 0 {
            return is_identifier(next) || next == "}";
        }
        match &mut self.function {
            // As in `S() : member{1} {}`.
            Some(function)
                if function.body.is_some() && (is_identifier(previous) || previous == ">") =>
            {
                false
            }
            Some(function) => {
                function.body = function.body.or(Some(open));
                true
            }
            None if cursor.has_class_key && self.members.is_none() => {
                self.members = Some(open + 1..(cursor.at - 1).max(open + 1));
                cursor.awaits_tag = false;
                false
            }
            None => {
                self.declarators.push(previous);
                !matches!(next, ";" | ",")
            }
        }
    }
}
