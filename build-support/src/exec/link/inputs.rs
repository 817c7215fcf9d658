//! What goes into a link, and what comes out.

use crate::base::roots::Roots;
use crate::config::Platform;
use crate::exec::action::{Action, work};
use crate::exec::outputs::Blob;
use crate::inputs::listing::Disk;
use crate::nvcc::Toolchain;
use crate::plan::Options;
use crate::plan::links::{Dependency, Finder};
use crate::store::Fields;
use cukiln_stamp::Digest;
use std::path::PathBuf;

/// What all the links of one build share.
pub(crate) struct Linker<'a> {
    pub toolchain: &'a Toolchain,
    pub platform: &'a Platform,
    /// The folders that hold CUDA's libraries.
    pub library_dirs: &'a [PathBuf],
    /// Those that the linker reads.
    pub variables: Fields,
}

impl<'a> Linker<'a> {
    pub(super) fn finder(&self, roots: &'a Roots) -> Finder<'a> {
        Finder {
            platform: self.platform,
            roots,
            listing: &Disk,
            toolkit: self.library_dirs,
        }
    }
}

/// A library's objects.
#[derive(Clone, Default)]
pub(in crate::exec) struct Objects(pub Vec<NamedObject>);

#[derive(Clone)]
pub(in crate::exec) struct NamedObject {
    /// What `explain` calls it, and its file's name.
    pub label: String,
    pub file: String,
    pub bytes: Blob,
}

impl Objects {
    /// Gives them to `action`, and returns their arguments.
    pub fn give_to(&self, action: &mut Action<'_>) -> Vec<String> {
        for object in &self.0 {
            action.add_input(&object.file, object.bytes.clone());
        }
        self.0.iter().map(|object| work(&object.file)).collect()
    }

    pub fn digests(&self) -> Fields {
        let mut fields = Fields::default();
        for object in &self.0 {
            fields.add(&object.label, object.bytes.digest());
        }
        fields
    }
}

/// All that decides a shared library.
pub(in crate::exec) struct SharedLink<'a> {
    pub linker: &'a Linker<'a>,
    /// For messages.
    pub name: &'a str,
    pub options: &'a Options,
    pub objects: Objects,
    /// The files of the set's libraries that it links, by their names.
    pub siblings: Vec<(String, Blob)>,
    pub dependencies: Vec<Dependency>,
    /// The names of the folders that libraries are looked for in.
    pub search: Vec<String>,
    /// The name by which others of the set link it, if any does.
    pub soname: Option<String>,
}

/// A library, with a placeholder for its stamp if it is shared.
#[derive(Clone)]
pub(crate) struct Linked {
    pub bytes: Blob,
    /// The same without the catcher of exceptions and our changes to symbols. Stamps identify a shared library's code by
    /// this, as those of released bundles do, so that a program still takes such a bundle for its own.
    pub plain: Blob,
    pub made_from: LinkInputs,
    /// For each source, the lines of its functions' API.
    pub functions: Vec<String>,
}

/// What a library's stamp says that it was linked from.
#[derive(Clone, Default)]
pub(crate) struct LinkInputs {
    /// One for each source.
    pub objects: Vec<Digest>,
    pub device_link: Option<Digest>,
    /// As `links` spells them.
    pub dependencies: Vec<String>,
    pub siblings: Vec<(String, Digest)>,
}
