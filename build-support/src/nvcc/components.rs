//! The files that a toolchain is made of.

use super::find::which;
use crate::base::frames;
use crate::inputs::files;
use crate::store::Cache;
use std::path::{Path, PathBuf};

/// Which keys a file of the toolchain is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// All of them. Together these files are the toolchain's fingerprint.
    Fingerprint,
    /// Those of a library's objects.
    Object,
    /// Those of links and archives.
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Component {
    Nvcc,
    WrappedNvcc,
    Profile,
    Cicc,
    Cudafe,
    Ptxas,
    Nvlink,
    Fatbinary,
    Libdevice,
    HostCompiler,
    WrappedHostCompiler,
    /// The program that the host compiler's driver starts, such as cc1plus.
    CompilerProper,
    MsvcFrontEnd,
    MsvcBackEnd,
    HostRuntimeHeader,
    FatbinHeader,
    LinkStub,
    CCompilerProper,
    Assembler,
    LinkDriver,
    Linker,
    Collect2,
    Archiver,
}

/// Each component with its name and role. Released bundles hold a fingerprint that was hashed with
/// these names, so they can't be reworded.
const TABLE: [(Component, &str, Role); 23] = [
    (Component::Nvcc, "nvcc", Role::Fingerprint),
    (
        Component::WrappedNvcc,
        "the nvcc behind the wrapper",
        Role::Fingerprint,
    ),
    (Component::Profile, "nvcc.profile", Role::Fingerprint),
    (Component::Cicc, "cicc", Role::Fingerprint),
    (Component::Cudafe, "cudafe++", Role::Fingerprint),
    (Component::Ptxas, "ptxas", Role::Fingerprint),
    (Component::Nvlink, "nvlink", Role::Fingerprint),
    (Component::Fatbinary, "fatbinary", Role::Fingerprint),
    (Component::Libdevice, "libdevice", Role::Fingerprint),
    (
        Component::HostCompiler,
        "the host compiler",
        Role::Fingerprint,
    ),
    (
        Component::WrappedHostCompiler,
        "the compiler behind the wrapper",
        Role::Fingerprint,
    ),
    (
        Component::CompilerProper,
        "the host compiler proper",
        Role::Fingerprint,
    ),
    (Component::MsvcFrontEnd, "c1xx.dll", Role::Fingerprint),
    (Component::MsvcBackEnd, "c2.dll", Role::Fingerprint),
    (
        Component::HostRuntimeHeader,
        "crt/host_runtime.h",
        Role::Object,
    ),
    (Component::FatbinHeader, "fatbinary_section.h", Role::Object),
    (Component::LinkStub, "crt/link.stub", Role::Object),
    (
        Component::CCompilerProper,
        "the C compiler proper",
        Role::Object,
    ),
    (Component::Assembler, "the assembler", Role::Object),
    (Component::LinkDriver, "the link driver", Role::Link),
    (Component::Linker, "the linker", Role::Link),
    (Component::Collect2, "collect2", Role::Link),
    (Component::Archiver, "the archiver", Role::Link),
];

impl Component {
    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    pub fn role(self) -> Role {
        TABLE[self as usize].2
    }
}

/// One file of a toolchain, as a probe found it.
pub(super) struct ToolFile {
    pub component: Component,
    /// The name that it was searched for by, or nothing if its path was known.
    pub searched: String,
    /// Empty if it was not found.
    pub path: PathBuf,
    /// What the file held.
    pub state: String,
}

impl ToolFile {
    pub fn encode(&self) -> Vec<u8> {
        let path = self.path.to_string_lossy();
        frames::encode([self.component.name(), &self.searched, &path, &self.state])
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let [name, searched, path, state] = frames::texts(bytes)?.try_into().ok()?;
        let (component, ..) = *TABLE.iter().find(|(_, known, _)| *known == name)?;
        Some(Self {
            component,
            searched: searched.into(),
            path: path.into(),
            state: state.into(),
        })
    }

    /// Whether a search of `dirs` would find the same program, and it is as it was.
    pub fn still_holds(&self, dirs: &[PathBuf], cache: &Cache<'_>) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        let is_found_again = self.searched.is_empty()
            || which(&self.searched, dirs).and_then(|found| real(&found)) == real(&self.path);
        is_found_again && files::state(&self.path, cache).to_string() == self.state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_enum() {
        for (index, (component, ..)) in TABLE.into_iter().enumerate() {
            assert_eq!(component as usize, index);
        }
    }
}
