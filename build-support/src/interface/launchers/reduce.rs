//! What one declaration offers to a slice, and how little of it the slice can do with.

use super::grammar::{Declaration, after_group};
use crate::interface::lexer::spell;

/// Classes are not looked into beyond this depth.
const MAX_DEPTH: usize = 32;

impl<'t, 'a> Declaration<'t, 'a> {
    /// A function's tokens before its body.
    pub fn head(&self) -> &'t [&'a str] {
        let body = self.function.and_then(|function| function.body);
        &self.tokens[..body.unwrap_or(self.tokens.len())]
    }

    /// Its name, if it is the definition of a function that the host's linker sees.
    pub fn defined_function(&self) -> Option<&'a str> {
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
    pub fn readable(&self) -> String {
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
    pub fn types_and_constants(&self) -> Vec<&'a str> {
        let mut names = Vec::new();
        if self.has("typedef") {
            names.extend(self.function.map(|function| function.name));
        } else if self.is_instantiation() || self.function.is_some() {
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

    pub fn is_instantiation(&self) -> bool {
        self.tokens
            .windows(2)
            .take(2)
            .any(|two| two[0] == "template" && two[1] != "<")
    }

    /// Adds a function to `out`, with its body only if a constant or a deduced type may need that.
    fn reduce_function(&self, out: &mut Vec<&'a str>) {
        let is_deduced =
            (self.has("auto") || self.head().contains(&"auto")) && !self.head().contains(&"->");
        if self.has("constexpr") || is_deduced || self.head().len() == self.tokens.len() {
            out.extend_from_slice(self.tokens);
        } else {
            out.extend(self.head().iter().chain(&[";"]));
        }
    }

    /// Whether it only brings in a name from another namespace.
    pub fn is_import(&self) -> bool {
        self.tokens[0] == "using" && !self.tokens.contains(&"=")
    }

    /// Adds its tokens to `out`. A class keeps only what decides its layout and how it is passed.
    pub fn reduce(&self, depth: usize, out: &mut Vec<&'a str>) {
        if self.function.is_some() {
            return self.reduce_function(out);
        }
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
        if self.has("static") {
            self.reduce_function(out);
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
