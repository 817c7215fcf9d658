//! Connects the libraries of a set that link each other.

use super::{Library, Link, Planner};
use crate::nvcc::Dialect;
use crate::{Error, Result};

impl Planner<'_> {
    /// Finds the items of `links` that name another library of the set.
    pub(super) fn connect_siblings(&mut self) -> Result<()> {
        for index in 0..self.plan.libraries.len() {
            let library = &self.plan.libraries[index];
            let siblings: Vec<_> = library
                .links
                .iter()
                .map(|link| self.sibling(library, link))
                .collect::<Result<_>>()?;
            for (link, sibling) in self.plan.libraries[index].links.iter_mut().zip(siblings) {
                link.sibling = sibling;
            }
        }
        for (index, library) in self
            .plan
            .libraries
            .iter()
            .enumerate()
            .filter(|(_, library)| library.shared)
        {
            let siblings = super::links::siblings(&self.plan.libraries, library);
            let place = library.links.first().map_or("", |link| &link.place);
            if siblings.contains(&index) {
                let cause = format!("library `{}` links itself, by way of others", library.name);
                return Err(Error::config(
                    place,
                    cause,
                    "move what they share into another library",
                ));
            }
            if let Some(fixed) = siblings
                .iter()
                .map(|&at| &self.plan.libraries[at])
                .find(|other| !other.pic)
            {
                let cause = format!(
                    "shared library `{}` can't hold `{}`, which has `pic = false`",
                    library.name, fixed.name
                );
                return Err(Error::config(place, cause, "remove `pic = false`"));
            }
        }
        Ok(())
    }

    fn sibling(&self, library: &Library, link: &Link) -> Result<Option<usize>> {
        let is_named = |other: &Library| other.name == link.name && other.name != library.name;
        let Some(index) = self.plan.libraries.iter().position(is_named) else {
            return Ok(None);
        };
        let other = &self.plan.libraries[index];
        // A file in a folder that the library names itself comes first.
        let file = other.file(self.facts.platform);
        if library.link_search.iter().any(|dir| {
            self.facts
                .listing
                .is_file(&self.roots.path(dir).join(&file))
        }) {
            return Ok(None);
        }
        if other.per_arch {
            let cause = format!(
                "`{}` has `per_arch`, so there is no one file of it to link",
                link.name
            );
            return Err(Error::config(
                &link.place,
                cause,
                "add this library's sources to it, or load both from the program",
            ));
        }
        let is_linkable =
            library.shared && !link.is_static && Dialect::of(self.facts.platform) == Dialect::Gnu;
        if other.shared && !is_linkable {
            let cause = format!(
                "`{}` is a shared library of this set, which is loaded at run time and can't be linked here",
                link.name
            );
            return Err(Error::config(
                &link.place,
                cause,
                "give it kind = \"static\"",
            ));
        }
        Ok(Some(index))
    }
}
