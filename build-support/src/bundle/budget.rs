//! Checks the kernels of a bundle against their entries' budgets.

use super::Bundle;
use crate::config::{Platform, Resource};
use crate::plan::{Limit, Plan};
use cukiln_stamp::image::{self, Kernel};

/// How much of `resource` a kernel uses. PTX doesn't know.
fn used(kernel: &Kernel<'_>, resource: Resource) -> Option<u64> {
    match resource {
        Resource::Registers => kernel.registers.map(|count| count as u64),
        Resource::Spills => kernel.spills.map(|count| count as u64),
        Resource::Stack => kernel.stack,
        Resource::SharedMemory => kernel.shared,
    }
}

fn unit(resource: Resource) -> &'static str {
    match resource {
        Resource::Registers => "registers",
        Resource::Spills => "instructions that spill registers",
        Resource::Stack => "bytes of stack",
        Resource::SharedMemory => "bytes of static shared memory",
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    /// A sentence for each limit that a kernel breaks.
    pub broken: Vec<String>,
    /// One for each that could not be checked.
    pub unknown: Vec<String>,
}

impl Bundle {
    /// Its files must not be compressed yet.
    pub fn check_budgets(&self, plan: &Plan, platform: &Platform) -> Findings {
        let mut findings = Findings::default();
        for (artifact, bytes) in self.manifest.artifacts.iter().zip(&self.contents) {
            let module = plan.modules.iter().find(|module| {
                module.name == artifact.stamp.name && artifact.file.ends_with(".cubin")
            });
            let library = plan
                .libraries
                .iter()
                .find(|library| library.file(platform) == artifact.file);
            let limits = module
                .map(|module| &module.budget)
                .or(library.map(|library| &library.budget));
            let Some(limits) = limits.filter(|limits| !limits.is_empty()) else {
                continue;
            };
            for cubin in image::images_in(bytes)
                .iter()
                .filter(|image| !image.arch.is_ptx())
            {
                let Some(kernels) = cubin
                    .bytes
                    .as_deref()
                    .and_then(|bytes| image::kernels(bytes).ok())
                else {
                    findings.unknown.push(format!("`{}` is not checked against its budget: its code is compressed, which needs the `compress` feature", artifact.file));
                    continue;
                };
                for kernel in &kernels {
                    findings.check(
                        kernel,
                        &format!("{} of `{}`", cubin.arch, artifact.file),
                        limits,
                    );
                }
            }
        }
        findings.unknown.sort();
        findings.unknown.dedup();
        findings
    }
}

impl Findings {
    fn check(&mut self, kernel: &Kernel<'_>, image: &str, limits: &[Limit]) {
        for Limit {
            resource,
            most,
            place,
        } in limits
        {
            match used(kernel, *resource) {
                Some(used) if used > *most => self.broken.push(format!(
                    "{place}: `{}` has {used} {} in {image}, and its budget is {most}",
                    crate::interface::readable(kernel.name),
                    unit(*resource)
                )),
                Some(_) => {}
                None => self.unknown.push(format!("{place}: `{}` is not checked for kernels with a stack, because this toolkit doesn't record it", resource.key())),
            }
        }
    }
}
