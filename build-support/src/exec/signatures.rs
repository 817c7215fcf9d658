//! Has the host compiler describe the `extern "C"` functions of a library's source.

use super::action::{Action, work};
use super::job::Job;
use super::outputs::{Blob, Outputs};
use super::preprocess::Preprocessed;
use super::run::{perform_cached, unless_refused};
use super::step::Step;
use super::unit::{OBJECT, Product, Unit};
use crate::Result;
use crate::interface::launchers::{self, Slice};
use crate::nvcc::Component;

/// The fact of an object's [`Outputs`] that holds the lines of its functions' API.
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

pub(super) struct Signatures<'a> {
    pub unit: &'a Unit<'a>,
    /// The host's pass, and the host compiler's arguments for it.
    pub source: &'a Preprocessed,
    pub arguments: &'a [String],
}

impl<'a> Signatures<'a> {
    /// Adds the API of its functions to an object's `outputs`. If the slice of the source that declares them doesn't
    /// compile, `whole` may give an action that compiles all of its host code.
    pub fn add_to(
        &self,
        job: &mut Job<'_>,
        mut outputs: Outputs,
        whole: impl FnOnce(&mut Job<'_>) -> Result<Option<Action<'a>>>,
    ) -> Result<Outputs> {
        let is_wanted = matches!(
            self.unit.product,
            Product::Object {
                has_signatures: true
            }
        );
        if !is_wanted || !launchers::may_define_any(outputs.file(OBJECT)?.bytes()) {
            return Ok(outputs);
        }
        let text = self.source.read()?;
        let Some(slice) = Slice::of(&String::from_utf8_lossy(text.bytes()), self.unit.is_c())
        else {
            return Ok(outputs);
        };
        let mut object = self.describe(job, self.compiling(Blob::new(slice.text.clone())))?;
        if object.is_none()
            && let Some(whole) = whole(job)?
        {
            object = self.describe(job, whole)?;
        }
        let api = launchers::describe(&slice, self.unit.source, object.unwrap_or_default().bytes());
        outputs.facts.add(FUNCTIONS, api);
        Ok(outputs)
    }

    /// The action that compiles `text`, which is all or part of the preprocessed source.
    pub fn compiling(&self, text: Blob) -> Action<'a> {
        let language = if self.unit.is_c() {
            "cpp-output"
        } else {
            "c++-cpp-output"
        };
        let mut action = Action::new(
            Step::Signatures,
            self.unit.toolchain,
            Component::HostCompiler,
        );
        action.arguments = language_flags(self.arguments.iter().map(String::as_str));
        let own = ["-c", "-x", language, &work(SOURCE), "-o", &work(OBJECT)];
        action.arguments.extend(own.map(String::from));
        action.add_input(SOURCE, text);
        action.outputs.push(OBJECT.into());
        action
    }

    /// The object that `action` compiles, with debug information. `None` if the compiler refuses that.
    fn describe(&self, job: &mut Job<'_>, mut action: Action<'_>) -> Result<Option<Blob>> {
        action.arguments.extend(FLAGS.map(String::from));
        // Otherwise clang leaves out a class that it expects another object to describe.
        if self.unit.toolchain.is_clang() {
            action.arguments.push("-fstandalone-debug".into());
        }
        let outputs = perform_cached(job, &action, |outputs| Ok(outputs.without_messages()));
        unless_refused(outputs.and_then(|outputs| outputs.file(OBJECT)))
    }
}

/// Those of the host compiler's `arguments` that can change what a type means.
fn language_flags<'a>(arguments: impl Iterator<Item = &'a str>) -> Vec<String> {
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
