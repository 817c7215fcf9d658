//! An interface in both *editions* of the bindings.
//!
//! The first release got some types wrong, or left them as bytes. Programs are written against those types, and stamps
//! hold their digest, so they stay as the first edition. The second has the best types that we know, and all that the
//! first lacks: globals, templates and libraries' functions.
//!
//! The stored form is the first edition's lines, and then those of the second that differ. Such a line starts with
//! `exact` if the first edition has lines of its kind. Last come lines of `about SYMBOL TOPIC TEXT`.

use super::{Interface, Item, Kind, Type};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Edition {
    #[default]
    First,
    Second,
}

/// What a remark tells a reader of the generated code. Remarks are in no digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// The declaration in C++.
    Signature,
    /// The arguments of `__launch_bounds__`.
    Bounds,
    /// The file that defines a library's function.
    Source,
    /// Why a library's function has no method, or why something that an item takes has no type.
    Untyped,
}

impl Topic {
    const ALL: [Self; 4] = [Self::Signature, Self::Bounds, Self::Source, Self::Untyped];

    fn keyword(self) -> &'static str {
        match self {
            Self::Signature => "signature",
            Self::Bounds => "bounds",
            Self::Source => "source",
            Self::Untyped => "untyped",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Api {
    pub first: Interface,
    pub exact: Interface,
    /// By symbol. Each is one line.
    remarks: BTreeMap<(String, Topic), String>,
}

impl Api {
    pub fn new(first: Interface, exact: Interface) -> Self {
        Self {
            first,
            exact,
            remarks: BTreeMap::new(),
        }
    }

    pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut api = Self::default();
        for line in lines.into_iter().filter(|line| !line.trim().is_empty()) {
            api.parse_line(line)
                .ok_or_else(|| format!("cannot read `{line}`"))?;
        }
        Ok(api.finished())
    }

    /// Adds what is on `line`. `None` if it can't be read. [`finished`](Self::finished) must follow the last line.
    pub(super) fn parse_line(&mut self, line: &str) -> Option<()> {
        let (keyword, rest) = line.trim().split_once(char::is_whitespace)?;
        match keyword {
            "exact" => self.exact.parse_line(rest),
            "global" | "function" | "template" => self.exact.parse_line(line),
            "about" => {
                let mut words = rest.split_whitespace();
                let (symbol, topic) = (words.next()?, words.next()?);
                let topic = Topic::ALL
                    .into_iter()
                    .find(|known| known.keyword() == topic)?;
                self.add_remark(symbol, topic, &words.collect::<Vec<_>>().join(" "));
                Some(())
            }
            _ => self.first.parse_line(line).and(self.exact.parse_line(line)),
        }
    }

    /// Drops the first edition's types from the second, where it has others in their place.
    pub(super) fn finished(mut self) -> Self {
        self.exact.prune();
        self
    }

    pub fn add_remark(&mut self, symbol: &str, topic: Topic, text: &str) {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        self.remarks.insert((symbol.into(), topic), text);
    }

    pub fn remark(&self, symbol: &str, topic: Topic) -> Option<&str> {
        self.remarks
            .get(&(symbol.into(), topic))
            .map(String::as_str)
    }

    /// Each symbol that has a remark on `topic`, with the remark.
    pub fn remarks_on(&self, topic: Topic) -> impl Iterator<Item = (&str, &str)> {
        let found = self.remarks.iter().filter(move |((_, on), _)| *on == topic);
        found.map(|((symbol, _), text)| (symbol.as_str(), text.as_str()))
    }

    /// Takes the remarks of `other` that it lacks.
    pub fn learn_remarks(&mut self, other: &Self) {
        for (key, text) in &other.remarks {
            self.remarks
                .entry(key.clone())
                .or_insert_with(|| text.clone());
        }
    }

    /// The kernels for which the first edition has a wrong type, and not just one that says less.
    pub fn wrong_in_first_edition(&self) -> impl Iterator<Item = &str> {
        let items = self.first.items.iter();
        let wrong = items.filter(|(symbol, old)| {
            self.exact
                .items
                .get(*symbol)
                .is_some_and(|new| self.contradict(old, new))
        });
        wrong.map(|(_, old)| old.name.as_str())
    }

    fn contradict(&self, old: &Item, new: &Item) -> bool {
        let mut waiting: Vec<_> = old.param_types().zip(new.param_types()).collect();
        let mut compared = BTreeSet::new();
        while let Some((old, new)) = waiting.pop() {
            match old.layers().zip(new.layers()).last() {
                Some((Type::Number(old), Type::Number(new))) if old != new => return true,
                Some((Type::Defined(old), Type::Defined(new))) if compared.insert((old, new)) => {
                    let (Some(old), Some(new)) =
                        (self.first.types.get(old), self.exact.types.get(new))
                    else {
                        continue;
                    };
                    if (old.size, old.align) != (new.size, new.align) {
                        return true;
                    }
                    for old in old.body.fields() {
                        let namesakes = new.body.fields().iter().filter(|new| new.name == old.name);
                        waiting.extend(namesakes.map(|new| (&old.ty, &new.ty)));
                    }
                }
                _ => {}
            }
        }
        false
    }

    /// What has no method, or only bytes where the source has a type, with the reasons.
    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        self.remarks_on(Topic::Untyped)
            .map(|(symbol, why)| match self.exact.items.get(symbol) {
                Some(item) => format!("in `{}`, {why}", item.name),
                None => format!("`{}` has no method, because {why}", super::readable(symbol)),
            })
    }

    /// The second edition as stamps and interface files of cache version 1.1 have it: a kernel or global whose types
    /// have an empty member had only bytes for them.
    pub fn without_empty_members(&self) -> Interface {
        let mut interface = self.exact.clone();
        for (symbol, item) in &mut interface.items {
            let mut needed = self.exact.needed_by(item.param_types());
            if !needed.any(|(_, definition)| definition.is_empty_class()) {
                continue;
            }
            drop(needed);
            match (item.kind, self.first.items.get(symbol)) {
                (Kind::Global, _) => {
                    let value = &mut item.params[0];
                    value.ty = Type::array(value.size, Type::Number(super::Number::U8));
                }
                (_, Some(old)) => {
                    for (new, old) in item.params.iter_mut().zip(&old.params) {
                        let mut needed = self.exact.needed_by([&new.ty]);
                        if needed.any(|(_, definition)| definition.is_empty_class()) {
                            drop(needed);
                            new.ty = old.ty.clone();
                            let types = self.first.needed_by([&old.ty]);
                            interface
                                .types
                                .extend(types.map(|(name, old)| (name.clone(), old.clone())));
                        }
                    }
                }
                _ => {}
            }
        }
        interface.prune();
        interface
    }

    /// Drops the functions that are not `wanted` by their symbols.
    pub fn keep_functions(&mut self, wanted: impl Fn(&str) -> bool) {
        self.exact.items.retain(|symbol, _| wanted(symbol));
        self.remarks.retain(|(symbol, _), _| wanted(symbol));
        self.exact.prune();
    }

    /// Drops what the second edition knows of these symbols.
    pub fn forget_exact(&mut self, symbols: &[String]) {
        self.exact
            .items
            .retain(|symbol, _| !symbols.contains(symbol));
        *self = std::mem::take(self).finished().reread();
    }

    /// As [`Interface::built_for`].
    pub fn built_for(self, archs: &str) -> Self {
        Self {
            first: self.first.built_for(archs),
            exact: self.exact.built_for(archs),
            ..self
        }
    }

    /// As [`Interface::learn_from`].
    pub fn learn_from(&mut self, other: &Self) {
        self.first.learn_from(&other.first);
        self.exact.learn_from(&other.exact);
    }

    /// All the items of `parts`, less those whose signatures disagree. Returns the names of those too.
    pub fn merge(parts: Vec<Self>) -> (Self, Vec<String>) {
        let is_library = parts
            .iter()
            .any(|part| part.exact.all(Kind::Function).next().is_some());
        let mut merged = Self::default();
        for part in &parts {
            merged.learn_remarks(part);
        }
        let (firsts, exacts) = parts
            .into_iter()
            .map(|part| (part.first, part.exact))
            .unzip();
        let (of_kernels, of_all);
        (merged.first, of_kernels) = Interface::merge(firsts);
        (merged.exact, of_all) = Interface::merge(exacts);
        // A module's globals may differ freely.
        let conflicts = if is_library { of_all } else { of_kernels };
        (merged.reread(), conflicts)
    }

    /// As it will be read back. A kernel that only the first edition has agreed on gets that edition's types in both.
    fn reread(self) -> Self {
        if self
            .first
            .items
            .keys()
            .all(|symbol| self.exact.items.contains_key(symbol))
        {
            return self;
        }
        Self::parse(self.to_string().lines()).unwrap_or(self)
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            first,
            exact,
            remarks,
        } = self;
        write!(f, "{first}")?;
        for (name, definition) in &exact.types {
            if first.types.get(name) != Some(definition) {
                write!(f, "exact {}", definition.line(name))?;
            }
        }
        for (symbol, item) in &exact.items {
            let line = item.line(symbol);
            if item.kind != Kind::Kernel {
                f.write_str(&line)?;
            } else if first
                .items
                .get(symbol)
                .is_none_or(|old| old.line(symbol) != line)
            {
                write!(f, "exact {line}")?;
            }
            f.write_str(&item.template_line(symbol))?;
        }
        for ((symbol, topic), text) in remarks {
            writeln!(f, "about {symbol} {} {text}", topic.keyword())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_edition_is_stored_as_its_difference_from_the_first() {
        let text = "opaque Opaque4Align4 4 4\n\
                    kernel a a - p:#Opaque4Align4:4\n\
                    kernel b b_8 - n:i32:4\n\
                    exact union U 4 4 f:f32:0:4 i:i32:0:4\n\
                    exact kernel a a - p:#U:4\n\
                    template b b type:F8E4M3 value:i32:8 other:Traits\n\
                    function f f sm_80 return:i32:4 s:stream:8 name:&char:8\n\
                    global g g - value:[4]i128:64\n\
                    about a bounds 128, 2\n";
        let api = Api::parse(text.lines()).unwrap();
        assert_eq!(api.to_string(), text);
        assert_eq!(Vec::from_iter(api.first.types.keys()), ["Opaque4Align4"]);
        assert_eq!(Vec::from_iter(api.exact.types.keys()), ["U"]);
        assert_eq!((api.first.items.len(), api.exact.items.len()), (2, 4));
    }
}
