//! The inputs that only running a tool reveals, such as the headers of a source.

use super::depfile;
use super::files::{Files, Inputs, Moment};
use crate::base::{code_page, roots};

/// The paths that one run of a tool read, or looked for and didn't find.
pub(crate) struct Discovered {
    pub inputs: Inputs,
    /// The names of those that a `__has_include` didn't find.
    pub missed: Vec<String>,
    /// Why `inputs` may not be all, and the folders in which another could appear.
    pub incomplete: Option<String>,
    pub folders: Vec<String>,
    /// When the tool started.
    pub moment: Moment,
}

impl Discovered {
    pub fn new(inputs: Inputs, moment: Moment) -> Self {
        Self {
            inputs,
            missed: Vec::new(),
            incomplete: None,
            folders: Vec::new(),
            moment,
        }
    }

    /// The files in a tool's list for make.
    pub fn from_depfile(text: &[u8], files: &Files<'_>, moment: Moment) -> Self {
        let paths = depfile::parse(&code_page::decode(text));
        let seen = |path: &String| files.get(&files.roots.shortest_name(path));
        Self::new(paths.iter().map(seen).collect(), moment)
    }

    /// For a list of files that were all read: the name of one that we can't read. We may have misread its name,
    /// and would then never see it change.
    pub fn unfound(&self) -> Option<&str> {
        let seen = self.inputs.iter().find(|seen| !seen.is_file())?;
        Some(&seen.name)
    }

    /// Whether the tool must have found the paths as this build's table has them.
    pub fn is_current(&self, files: &Files<'_>) -> bool {
        // A file that `__has_include` saw, and that has gone again, shows only in its folder's time.
        let is_quiet = |name: &String| {
            let folder = files.roots.path(roots::parent(name));
            self.moment.is_after_change_of(&folder)
        };
        self.missed.iter().all(is_quiet) && files.unchanged(&self.inputs, self.moment)
    }
}
