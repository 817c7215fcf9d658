//! Device code, for modules and objects alike: preprocessed source → cicc → PTX → ptxas → cubin.
//!
//! Each of the two tools has a cache entry of its own for each arch. Their files are named without the arch, which
//! nvcc adds only when there are several, so that one arch's keys don't depend on which others are built.

use super::action::{Action, Place};
use super::dry_run::NvccPlan;
use super::job::Job;
use super::layouts::{KernelFiles, debug_runs};
use super::outputs::{Blob, Outputs};
use super::preprocess::Preprocessed;
use super::run::perform_cached;
use super::shortcut::Cicc;
use super::step::Step;
use super::unit::{MODULE_SOURCE_NAME, Product, Unit};
use super::{caching, keys, module_id};
use crate::Result;
use crate::base::roots::{is_absolute, is_in_project};
use crate::inputs::diagnostics::{anchor, locate};
use crate::nvcc::stages::{Call, MODULE_ID_FILE, Pass, without_arch};

/// The call of cicc or cudafe++ in `pass`, without the source's path, which they would put in symbols' names.
pub(super) fn parser(unit: &Unit<'_>, pass: &Pass) -> Call {
    let mut call = pass.parse.clone();
    call.set("--orig_src_path_name", &unit.private_names.path);
    if let Product::Image { .. } = unit.product {
        call.set("--orig_src_file_name", MODULE_SOURCE_NAME);
    } else if unit.options.as_typed && !is_absolute(&unit.private_names.path) {
        call.set("--orig_src_file_name", &unit.private_names.path);
    }
    call
}

/// The action for `call`, of cicc or cudafe++, without its inputs.
pub(super) fn parsing<'a>(
    job: &Job<'_>,
    plan: &NvccPlan<'a>,
    step: Step,
    call: &Call,
    source: &Preprocessed,
) -> Action<'a> {
    let mut action = plan.action(job.context, step, call);
    // Debug information holds the folder that the tool ran in, and relative paths are made absolute from there.
    let is_relative = |name: &str| is_in_project(name) && !name.starts_with('<');
    let is_as_typed = action.turn.is_some();
    if is_as_typed && action.positional && (call.has("-g") || source.lines.files().any(is_relative))
    {
        action.place = Place::Project;
    }
    action
}

/// One arch's way through the front end.
pub(super) struct FrontEnd<'a> {
    pub unit: &'a Unit<'a>,
    pub plan: &'a NvccPlan<'a>,
    pub pass: &'a Pass,
    pub source: &'a Preprocessed,
    /// What the host's pass has made, if there is one.
    pub from_host: &'a Outputs,
}

impl FrontEnd<'_> {
    /// cicc's outputs: for an image, only the PTX and the signatures. Its messages are logged.
    pub fn run(&self, job: &mut Job<'_>) -> Result<Outputs> {
        let call = parser(self.unit, self.pass).without_arch_names();
        let input_name = without_arch(&self.pass.preprocess.outputs[0]);
        let mut action = parsing(job, self.plan, Step::FrontEnd, &call, self.source);
        // These are large, and no later tool reads them. An image's signatures come from the second.
        let mut unread = vec![call.file("--gen_c_file_name")];
        if !matches!(self.unit.product, Product::Image { .. }) {
            unread.push(call.file("--gen_device_file_name"));
        }
        if let Product::DeviceFile { .. } = self.unit.product {
            // With `-ptx`, cicc doesn't even write it.
            unread.push(call.file(MODULE_ID_FILE));
        }
        action.outputs.retain(|name| !unread.contains(&Some(name)));
        for name in call.inputs.iter().filter(|name| **name != input_name) {
            action.add_input(name, self.from_host.file(name)?);
        }
        if let Some(name) =
            module_id::file_at_risk(self.unit, &call).filter(|_| !self.unit.options.as_typed)
        {
            module_id::supply(self.unit, &mut action, name);
        }
        let cicc = Cicc {
            action,
            call: &call,
            input_name: &input_name,
        };

        // The entry serves every layout of the same tokens, so its messages are kept by token and not by line.
        let lines = [&*self.source.lines];
        let whole_run = cicc.on(self.source.as_input());
        let key = keys::front_end(job.context, self.unit, &whole_run);
        let key = keys::worded(job.context, self.unit, key, [&self.source.layout]);
        let demand = job.demand(Step::FrontEnd, whole_run.input_size());
        let outputs = caching::get_or_make(job, key, demand, |job| {
            let mut outputs = cicc.compile(job, self.unit, self.source)?;
            if let Product::Image { .. } = self.unit.product {
                let name = |option| call.file(option).unwrap_or_default().to_owned();
                let files = KernelFiles {
                    ptx: name("-o"),
                    stub: name("--stub_file_name"),
                    device: name("--gen_device_file_name"),
                    names_int128: self.source.names_int128,
                };
                outputs = files.summarise(job, self.unit, &outputs, &debug_runs(&whole_run))?;
            }
            Ok(Outputs {
                messages: anchor(&outputs.messages, &lines),
                ..outputs
            })
        })?;
        job.log
            .tell(whole_run.turn, &locate(&outputs.messages, &lines));
        Ok(outputs)
    }
}

/// Runs one of the plan's calls of ptxas on `ptx`. There is no cubin if that call only checks the PTX.
pub(super) fn assemble(
    job: &mut Job<'_>,
    plan: &NvccPlan<'_>,
    call: &Call,
    ptx: Blob,
) -> Result<Option<Blob>> {
    let call = call.without_arch_names();
    let mut action = plan.action(job.context, Step::Ptxas, &call);
    action.add_input(&call.inputs[0], ptx);
    let outputs = perform_cached(job, &action, Ok)?;
    call.file("-o").map(|name| outputs.file(name)).transpose()
}
