//! The paths that a build depended on, for Cargo to watch.

use super::Session;
use crate::base::roots::Roots;
use crate::inputs::files::{Seen, State};
use crate::plan::Plan;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Default)]
pub(crate) struct Watch {
    pub files: BTreeSet<PathBuf>,
    /// Paths that must stay missing.
    pub missing: BTreeSet<PathBuf>,
    /// Folders in which any new file matters.
    pub folders: BTreeSet<PathBuf>,
}

impl Session<'_> {
    /// What the configuration and the plan were read from, and `inputs`.
    pub fn watch<'s>(
        &self,
        plan: &Plan,
        roots: &Roots,
        inputs: impl IntoIterator<Item = &'s Seen>,
    ) -> Watch {
        let mut watch = Watch::default();
        for seen in inputs {
            let list = match seen.state {
                State::File(_) => &mut watch.files,
                State::Absent => &mut watch.missing,
                State::Folder | State::Unreadable => continue,
            };
            list.insert(roots.path(&seen.name));
        }
        watch.files.extend(
            plan.files
                .iter()
                .map(|name| roots.path(name))
                .chain(self.config_file.clone()),
        );
        watch
            .folders
            .extend(plan.folders.iter().map(|name| roots.path(name)));
        let interface = self.interface_path();
        let list = if interface.exists() {
            &mut watch.files
        } else {
            &mut watch.missing
        };
        list.insert(interface);
        watch
    }
}
