//! Comparing an interface with one from the other kind of system, as when a file from Linux meets a build on Windows.
//!
//! The same source gives other words there. `size_t` is another C++ type, so a kernel has another symbol, and cl's debug
//! information has no typedefs to show it by. Where only words differ, the file's are taken, so that a crate has one
//! API. Where a type itself differs, as `long` does, the build's is right.

use super::{Body, Interface, Item, Number, RESULT, Type, names};
use std::collections::{BTreeMap, BTreeSet};

impl Interface {
    /// All that a call of `item` depends on, without the names of its types.
    fn layout(&self, item: &Item) -> String {
        // Definitions are numbered as they are met.
        let mut met: Vec<&str> = Vec::new();
        let mut text = String::new();
        for param in &item.params {
            text += if param.name == RESULT {
                "returns "
            } else {
                "takes "
            };
            text += &nameless(&param.ty, &mut met);
        }
        let mut index = 0;
        while let Some(definition) = met.get(index).and_then(|name| self.types.get(*name)) {
            index += 1;
            text += &format!("\n{} {} ", definition.size, definition.align);
            text += &match &definition.body {
                Body::Struct { pack, .. } => format!("struct {pack:?}"),
                Body::Union { .. } => "union".into(),
                body => format!("{body:?}"),
            };
            for field in definition.body.fields() {
                text += &format!(" {} {}", field.offset, nameless(&field.ty, &mut met));
            }
        }
        text
    }

    /// For each of our symbols, that of the same item in `other`.
    fn counterparts(&self, other: &Self) -> BTreeMap<String, String> {
        let mut unclaimed: Vec<_> = other
            .items
            .keys()
            .filter(|symbol| !self.items.contains_key(*symbol))
            .map(|symbol| (names::on_any_system(symbol), symbol))
            .collect();
        let mut counterpart = |symbol: &String| {
            if other.items.contains_key(symbol) {
                return Some(symbol.clone());
            }
            let key = names::on_any_system(symbol);
            let at = unclaimed.iter().position(|(other, _)| *other == key)?;
            Some(unclaimed.remove(at).1.clone())
        };
        let symbols = self.items.keys();
        symbols
            .filter_map(|symbol| Some((symbol.clone(), counterpart(symbol)?)))
            .collect()
    }

    /// Takes the words of `file` for each item that it has with the same layout, and gives `file` our symbols. Returns
    /// the symbols of the items that it has otherwise.
    pub(super) fn take_words_of(&mut self, file: &mut Self) -> BTreeSet<String> {
        let counterparts = self.counterparts(file);
        let moved: Vec<_> = counterparts
            .iter()
            .filter_map(|(ours, theirs)| Some((ours.clone(), file.items.remove(theirs)?)))
            .collect();
        file.items.extend(moved);

        let (mut reworded, mut differing) = (self.clone(), BTreeSet::new());
        for symbol in counterparts.keys() {
            let (ours, theirs) = (&self.items[symbol], &file.items[symbol]);
            if self.layout(ours) != file.layout(theirs) {
                differing.insert(symbol.clone());
                continue;
            }
            let needed = file.needed_by(theirs.all_types());
            reworded
                .types
                .extend(needed.map(|(name, definition)| (name.clone(), definition.clone())));
            let item = Item {
                archs: ours.archs.clone(),
                ..theirs.clone()
            };
            reworded.items.insert(symbol.clone(), item);
        }
        // The file's type may have taken the name of another of ours.
        let is_kept =
            |(symbol, item)| self.layout(item) == reworded.layout(&reworded.items[symbol]);
        if self.items.iter().all(is_kept) {
            *self = reworded;
            self.prune();
        }
        differing
    }
}

fn nameless<'a>(ty: &'a Type, met: &mut Vec<&'a str>) -> String {
    let layer = |layer: &'a Type| match layer {
        Type::Number(Number::Usize) => "u64 ".into(),
        Type::Pointer(access, _) => format!("{access:?} "),
        Type::Array { length, .. } => format!("[{length}] "),
        Type::Defined(name) => {
            if !met.contains(&name.as_str()) {
                met.push(name);
            }
            format!("{:?} ", met.iter().position(|known| known == name))
        }
        other => format!("{other} "),
    };
    ty.layers().map(layer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_come_from_the_file_and_layouts_from_the_build() {
        let parse = |text: &str| Interface::parse(text.lines()).unwrap();
        let mut file = parse(
            "struct Box_long 8 8 0 n:usize:0:8\nstruct Wide 8 8 0 n:i64:0:8\n\
             kernel _Z1kP3BoxIlE k - b:*#Box_long:8\nkernel w w - w:#Wide:8",
        );
        let mut built = parse(
            "struct Box_llong 8 8 0 n:u64:0:8\nstruct Wide 4 4 0 n:i32:0:4\n\
             kernel _Z1kP3BoxIxE k sm_80 b:*#Box_llong:8\nkernel w w sm_80 w:#Wide:4",
        );
        assert_eq!(Vec::from_iter(built.take_words_of(&mut file)), ["w"]);
        assert_eq!(
            built.to_string(),
            "struct Box_long 8 8 0 n:usize:0:8\nstruct Wide 4 4 0 n:i32:0:4\n\
             kernel _Z1kP3BoxIxE k sm_80 b:*#Box_long:8\nkernel w w sm_80 w:#Wide:4\n"
        );
        assert!(file.items.keys().eq(built.items.keys()));
    }
}
