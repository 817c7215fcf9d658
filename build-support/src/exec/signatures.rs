//! Has the host compiler describe the `extern "C"` functions of a library's source.

use super::Step;
use super::action::{Action, work};
use super::job::Job;
use super::made::{Blob, Made};
use super::object::{OBJECT, ObjectUnit};
use super::run::read;
use super::text::Text;
use crate::interface::launchers::{self, Slice};
use crate::nvcc::Component;
use crate::plan::extension;
use crate::{ErrorKind, Result};

/// The fact of an object's [`Made`] that holds the lines of its functions' API.
pub(super) const FUNCTIONS: &str = "functions";
const SOURCE: &str = "signatures.ii";
/// These give debug information in the one form that we read, whatever the compiler's defaults.
const FLAGS: [&str; 7] = [
    "-w",
    "-O0",
    "-g",
    "-gdwarf-4",
    "-gz=none",
    "-fno-debug-types-section",
    "-fno-lto",
];

impl ObjectUnit<'_> {
    /// Adds the API of its functions to `made`. They are defined in `text`. If its slice doesn't
    /// compile, `whole` may give an action that compiles all of the source's host code.
    pub fn with_functions<'s>(
        &'s self,
        job: &mut Job<'_>,
        mut made: Made,
        text: &Text,
        whole: impl FnOnce(&mut Job<'_>) -> Result<Option<Action<'s>>>,
    ) -> Result<Made> {
        if !job.context.typed
            || !text.is_known()
            || !launchers::may_define_any(made.file(OBJECT)?.bytes())
        {
            return Ok(made);
        }
        let whole_text = read(&text.file)?;
        let Some(slice) = Slice::of(&String::from_utf8_lossy(&whole_text), self.is_c()) else {
            return Ok(made);
        };
        let mut object =
            self.describe(job, self.compiling_text(text, slice.text.clone().into()))?;
        if object.is_none()
            && let Some(whole) = whole(job)?
        {
            object = self.describe(job, whole)?;
        }
        let api = launchers::describe(&slice, self.source.name, object.unwrap_or_default().bytes());
        made.facts.add(FUNCTIONS, api);
        Ok(made)
    }

    fn is_c(&self) -> bool {
        extension(self.source.name) == "c" && !self.is_cuda()
    }

    /// The action that compiles `source`, which is all or part of the preprocessed `text`.
    pub fn compiling_text(&self, text: &Text, source: Vec<u8>) -> Action<'_> {
        let language = if self.is_c() {
            "cpp-output"
        } else {
            "c++-cpp-output"
        };
        let mut action = Action::new(Step::Signatures, self.toolchain, Component::HostCompiler);
        action.arguments = text.language_flags.clone();
        action.arguments.extend([
            "-c".into(),
            "-x".into(),
            language.into(),
            work(SOURCE),
            "-o".into(),
            work(OBJECT),
        ]);
        action.add_input(SOURCE, Blob::new(source));
        action.outputs.push(OBJECT.into());
        action
    }

    /// The object that `action` compiles, with debug information. `None` if the compiler refuses that.
    fn describe(&self, job: &mut Job<'_>, mut action: Action<'_>) -> Result<Option<Blob>> {
        action.arguments.extend(FLAGS.map(String::from));
        // Otherwise clang leaves out a class that it expects another object to describe.
        if self.toolchain.is_clang() {
            action.arguments.push("-fstandalone-debug".into());
        }
        match job.perform_cached_as(&action, |made| {
            Ok(Made {
                messages: String::new(),
                ..made
            })
        }) {
            Ok(made) => made.file(OBJECT).map(Some),
            Err(error) if error.kind() == ErrorKind::Compile && !error.is_cancelled() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Those of the host compiler's `arguments` that can change what a type means.
pub(super) fn language_flags<'a>(arguments: impl Iterator<Item = &'a str>) -> Vec<String> {
    const STARTS: [&str; 12] = [
        "-std=",
        "-m",
        "--target=",
        "-fshort-",
        "-fpack-struct",
        "-funsigned-",
        "-fsigned-",
        "-fms-extensions",
        "-fpermissive",
        "-fchar8",
        "-fgnu",
        "-fconcepts",
    ];
    let is_wanted = |argument: &&str| {
        STARTS.iter().any(|start| argument.starts_with(start)) && *argument != "-mllvm"
    };
    arguments.filter(is_wanted).map(String::from).collect()
}

/// What cudafe++ wrote, without the stub that it includes to register the kernels. No signature needs that.
pub(super) fn without_registration(host_code: &str) -> String {
    host_code
        .split_inclusive('\n')
        .filter(|line| !(line.starts_with("#include") && line.contains(".stub.c")))
        .collect()
}
