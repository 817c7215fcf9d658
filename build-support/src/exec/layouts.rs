//! Reads a module's signatures from cicc's files, and has cicc confirm the layouts in them.
//!
//! For that it runs once more, without the optimiser and with debug information. It needn't where the kernels take
//! only numbers and pointers to them, or where it has confirmed the very same signatures before.

use super::action::Action;
use super::image::Ptx;
use super::job::Job;
use super::outputs::Outputs;
use super::run::{run, unless_refused};
use super::step::Step;
use super::unit::{Product, Unit};
use super::{caching, keys};
use crate::interface::{self, Api, Doubt, FrontEndOutput, Layouts};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::image;

/// The files of cicc's that a source's kernels are read from.
pub(super) struct KernelFiles {
    pub ptx: String,
    pub stub: String,
    pub device: String,
    /// Whether the source's own code may name a 128-bit integer.
    pub names_int128: bool,
}

impl KernelFiles {
    /// What is cached of cicc's `outputs`: the PTX, and the signatures. Each of the `debug_runs` makes the same PTX
    /// file with debug information, and they are tried in turn.
    pub fn summarise(
        &self,
        job: &mut Job<'_>,
        unit: &Unit<'_>,
        outputs: &Outputs,
        debug_runs: &[Action<'_>],
    ) -> Result<Outputs> {
        let ptx = outputs.file(&self.ptx)?;
        let kernels = image::kernels(ptx.bytes())
            .map_err(|why| Error::new(ErrorKind::Compile, why, "report this, with the source"))?;
        let (stub, device) = (outputs.file(&self.stub)?, outputs.file(&self.device)?);
        let output = FrontEndOutput {
            stub_file: &String::from_utf8_lossy(stub.bytes()),
            device_file: &String::from_utf8_lossy(device.bytes()),
            names_int128: self.names_int128,
            is_msvc: unit.toolchain.dialect().has_short_long(),
        };
        let summary = |api: &Api| Ptx::summary(ptx.clone(), api, outputs.messages.clone());

        let (draft, doubt) = interface::recover(&kernels, output, Layouts::Assumed);
        let is_wanted = matches!(
            unit.product,
            Product::Image {
                has_signatures: true,
                ..
            }
        );
        if is_wanted && unit.left_out.is_some() && interface::has_unread_pointer(&kernels, output) {
            let cause =
                "a struct behind a pointer has a type only if a kernel's body looks into it";
            return Err(Error::new(ErrorKind::Compile, cause, "compile it whole"));
        }
        let confirmed = keys::confirmed_signatures(unit, &draft);
        let is_settled = match doubt {
            Doubt::None => true,
            Doubt::Layouts => caching::get(job, confirmed).is_some(),
            Doubt::Widths => false,
        };
        if is_settled || !is_wanted {
            return Ok(summary(&draft));
        }
        let debug_ptx = self.debug_ptx(job, debug_runs)?;
        let (api, _) = interface::recover(&kernels, output, Layouts::StatedIn(&debug_ptx));
        if doubt == Doubt::Layouts && api == draft {
            caching::put(job, confirmed, &Outputs::default());
        }
        Ok(summary(&api))
    }

    /// It is empty if the compiler refuses every run, and then nothing is confirmed.
    fn debug_ptx(&self, job: &mut Job<'_>, runs: &[Action<'_>]) -> Result<String> {
        for action in runs {
            if let Some(ran) = unless_refused(run(job, action))? {
                return Ok(String::from_utf8_lossy(ran.read(&self.ptx)?.bytes()).into_owned());
            }
        }
        Ok(String::new())
    }
}

/// The runs of `cicc` with debug information. Some assembly compiles only with the optimiser, so the second has it.
pub(super) fn debug_runs<'a>(cicc: &Action<'a>) -> [Action<'a>; 2] {
    [&["-g", "-O0"][..], &["-g"]].map(|flags| {
        let mut action = cicc.clone();
        action.step = Step::Signatures;
        action
            .arguments
            .retain(|word| !matches!(word.as_str(), "-g" | "-O0" | "-O1" | "-O2" | "-O3"));
        action
            .arguments
            .extend(flags.iter().map(|flag| flag.to_string()));
        action
    })
}
