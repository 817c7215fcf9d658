//! Finds the declarations of types, kernels and globals in the device file, where each starts a line.

use super::attributes::Attributed;
use crate::interface::lexer::{Tokens, closing, declared_name, find, is_word, tokenize};
use std::collections::HashMap;

/// A `struct`, `union` or `enum` with a body.
pub(super) struct Tagged<'a> {
    pub keyword: &'a str,
    /// What stands between its braces.
    pub body: Tokens<'a>,
    /// What stands after them.
    pub attributes: Tokens<'a>,
    /// The `#pragma pack` in force.
    pub pack: Option<usize>,
}

#[derive(Default)]
pub(super) struct Declarations<'a> {
    /// By tag.
    pub tagged: HashMap<&'a str, Tagged<'a>>,
    /// Each typedef's declaration, without the keyword.
    pub typedefs: HashMap<&'a str, Tokens<'a>>,
    /// Each kernel's parameter list, by its symbol.
    pub kernels: HashMap<&'a str, Tokens<'a>>,
    /// The arguments of each kernel's `__launch_bounds__`.
    pub bounds: HashMap<&'a str, String>,
    /// Each `__device__` or `__constant__` variable's declaration, without those words.
    pub globals: HashMap<&'a str, Tokens<'a>>,
}

#[derive(Clone, Copy)]
enum Kind {
    Typedef,
    Tagged,
    Kernel,
}

impl Kind {
    /// The kind of declaration that `line` starts.
    fn starting(line: &str) -> Option<Self> {
        match line.split_once(' ')?.0 {
            "typedef" => Some(Self::Typedef),
            "struct" | "union" | "enum" if tokenize(line).get(2) == Some(&"{") => {
                Some(Self::Tagged)
            }
            // A prototype, which ends in `;`, lacks the parameters' names.
            _ if line.contains("__global__") && !line.ends_with(';') && !line.starts_with('#') => {
                Some(Self::Kernel)
            }
            _ => None,
        }
    }

    /// Whether `tokens` have all that is needed of the declaration. A kernel's body is not.
    fn is_whole(self, tokens: &[&str]) -> bool {
        let has_ended = tokens.last() == Some(&";");
        match (self, find(tokens, "{")) {
            (_, None) => has_ended,
            (Self::Kernel, Some(_)) => true,
            (_, Some(open)) => has_ended && closing(tokens, open).is_some(),
        }
    }
}

impl<'a> Declarations<'a> {
    pub fn read(device_file: &'a str) -> Self {
        let mut all = Self::default();
        let mut pack = None;
        let mut lines = device_file.lines();
        while let Some(line) = lines.next() {
            if let Some(argument) = line.strip_prefix("#pragma pack(") {
                let bytes = argument.trim_end().trim_end_matches(')').parse().ok();
                pack = bytes.filter(|bytes: &usize| bytes.is_power_of_two());
            }
            all.add_global(line);
            let Some(kind) = Kind::starting(line) else {
                continue;
            };
            let mut tokens = tokenize(line);
            while !kind.is_whole(&tokens) {
                let Some(line) = lines.find(|line| !line.starts_with('#')) else {
                    return all;
                };
                tokens.extend(tokenize(line));
            }
            // One that can't be read is left out, and what uses it becomes opaque.
            let _ = match kind {
                Kind::Typedef => all.add_typedef(&tokens),
                Kind::Tagged => all.add_tagged(&tokens, pack),
                Kind::Kernel => all.add_kernel(&tokens),
            };
        }
        all
    }

    fn add_global(&mut self, line: &'a str) {
        const STORAGE: [&str; 6] = [
            "static",
            "extern",
            "__device__",
            "__constant__",
            "__managed__",
            "__var_used__",
        ];
        if !line.contains("__var_used__") || line.contains("__global__") {
            return;
        }
        let mut tokens = tokenize(line.split(['=', ';']).next().unwrap_or_default());
        tokens.retain(|token| !STORAGE.contains(token));
        let plain = Attributed::read(&tokens)
            .map(|read| read.tokens)
            .unwrap_or_default();
        if let Some(name) = declared_name(&plain) {
            self.globals.insert(name, plain);
        }
    }

    fn add_typedef(&mut self, tokens: &[&'a str]) -> Option<()> {
        let ["typedef", declaration @ .., ";"] = tokens else {
            return None;
        };
        let name = declared_name(declaration)?;
        self.typedefs.insert(name, declaration.to_vec());
        Some(())
    }

    fn add_tagged(&mut self, tokens: &[&'a str], pack: Option<usize>) -> Option<()> {
        let [keyword, tag, braced @ ..] = tokens else {
            return None;
        };
        let end = closing(braced, 0)?;
        let tagged = Tagged {
            keyword,
            body: braced.get(1..end)?.to_vec(),
            attributes: braced[end + 1..].to_vec(),
            pack,
        };
        self.tagged.insert(tag, tagged);
        Some(())
    }

    fn add_kernel(&mut self, tokens: &[&'a str]) -> Option<()> {
        let is_head = |three: &[&str]| matches!(three, ["void", symbol, "("] if is_word(symbol));
        let open = tokens.windows(3).position(is_head)? + 2;
        let params = &tokens[open + 1..closing(tokens, open)?];
        self.kernels.insert(tokens[open - 1], params.to_vec());
        if let Some(at) = find(&tokens[..open], "__launch_bounds__") {
            let bounds = tokens.get(at + 2..closing(tokens, at + 1)?)?;
            self.bounds
                .insert(tokens[open - 1], bounds.concat().replace(',', ", "));
        }
        Some(())
    }
}
