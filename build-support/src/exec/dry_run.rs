//! Asks nvcc for its plan: the commands that it would run.
//!
//! nvcc pastes its arguments into shell commands. So here it gets a placeholder such as `cukiln_text_3_` for each path
//! and macro. We put the values in after the commands have been split into words, where no character has a meaning.

use super::action::{Action, Place, work};
use super::context::Context;
use super::invocation::{Invocation, Word, host_flag};
use super::job::Job;
use super::run::run;
use super::step::Step;
use crate::Result;
use crate::nvcc::Component;
use crate::nvcc::dry_run::DryRun;
use crate::nvcc::stages::{Call, Stages};
use crate::plan::extension;
use std::sync::Arc;

/// Each placeholder, with the value that it stands for.
#[derive(Default)]
struct Placeholders(Vec<(String, String)>);

impl Placeholders {
    /// `form` is how nvcc must see it, with `{}` for the word that no other text holds.
    fn add(&mut self, form: &str, value: String) -> String {
        let text = form.replace("{}", &format!("cukiln_text_{}_", self.0.len()));
        self.0.push((text.clone(), value));
        text
    }

    /// From left to right, so that a value is never read as a placeholder.
    fn fill(&self, word: &str) -> String {
        let found = self
            .0
            .iter()
            .filter_map(|(text, value)| Some((word.find(text)?, text, value)));
        match found.min() {
            Some((at, text, value)) => {
                [&word[..at], value, &self.fill(&word[at + text.len()..])].concat()
            }
            None => word.into(),
        }
    }
}

/// nvcc's plan, with what its tools need to run.
pub(super) struct NvccPlan<'a> {
    dry_run: Arc<DryRun>,
    placeholders: Placeholders,
    invocation: Invocation<'a>,
}

impl<'a> NvccPlan<'a> {
    pub fn ask(job: &mut Job<'_>, mut invocation: Invocation<'a>, step: Step) -> Result<Self> {
        let context = job.context;
        invocation.options = invocation.options.without_threads();
        let mut action = invocation.bare_action(context, step);
        action.place = Place::Nowhere;
        let mut placeholders = Placeholders::default();
        let arguments = &mut action.arguments;
        if let Some(seed) = &invocation.seed {
            let seed = placeholders.add("{}", seed.clone());
            arguments.push(format!("--frandom-seed={seed}"));
        }
        for word in invocation.words(context)? {
            match word {
                Word::Plain(flag) => arguments.push(flag),
                Word::Value("-x", language) => arguments.extend(["-x".into(), language]),
                Word::Value(option, value) => {
                    arguments.extend([option.into(), placeholders.add("{}", value)])
                }
                Word::Host(argument) => arguments.push(match host_flag(&argument) {
                    Some(flag) => flag,
                    None => format!("-Xcompiler={}", placeholders.add("-D{}", argument)),
                }),
            }
        }
        arguments.extend(invocation.own.iter().cloned().chain(["--dryrun".into()]));
        if let Some(source) = invocation.source.filter(|_| invocation.options.as_typed) {
            arguments.push(source.into());
        } else if let Some(source) = invocation.source {
            arguments.push(placeholders.add(
                &format!("{{}}/unit.{}", extension(source)),
                invocation.path(context, source)?,
            ));
        }
        let dry_run = job.once(&context.dry_runs, action.arguments.clone(), |job| {
            let output = run(job, &action)?.finished.output();
            Ok(Arc::new(DryRun::parse(
                &output.replace(&work("./"), &work("")),
            )))
        })?;
        job.log.warnings += &dry_run.messages;
        Ok(Self {
            dry_run,
            placeholders,
            invocation,
        })
    }

    /// The variables with which nvcc helps its tools find each other.
    pub fn setup(&self) -> Arc<[(String, String)]> {
        self.dry_run.variables.clone().into()
    }

    /// The plan's stages, or why nvcc must run as one command. `given` are the working files that
    /// exist at the start.
    pub fn stages(&self, given: &[&str]) -> Result<Stages, String> {
        let compiler = self
            .invocation
            .toolchain
            .program(Component::HostCompiler)
            .map_err(|error| error.cause().to_owned())?;
        let name = compiler.file_name().unwrap_or_default().to_string_lossy();
        let mut stages = Stages::read(&self.dry_run, &name, given)
            .map_err(|why| format!("nvcc's plan is new to cukiln: {why}"))?;
        for call in stages.calls_mut() {
            call.arguments = call
                .arguments
                .iter()
                .map(|word| self.placeholders.fill(word))
                .collect();
        }
        if let Some(level) = &self.invocation.options.host_level {
            let host_pass = stages.host.iter_mut().map(|pass| &mut pass.preprocess);
            for call in host_pass.chain(&mut stages.compile) {
                call.arguments.insert(0, level.clone());
            }
        }
        Ok(stages)
    }

    /// The arguments of the plan's last command, if its program's name ends in `program`.
    pub fn last_arguments(&self, program: &str) -> Option<Vec<String>> {
        let words = self.dry_run.words(self.dry_run.commands.last()?)?;
        let (_, arguments) = words
            .split_first()
            .filter(|(name, _)| name.ends_with(program))?;
        Some(
            arguments
                .iter()
                .map(|word| self.placeholders.fill(word))
                .collect(),
        )
    }

    /// The action for one of the plan's commands, without its inputs.
    pub fn action(&self, context: &Context<'_>, step: Step, call: &Call) -> Action<'a> {
        let Invocation {
            toolchain, options, ..
        } = &self.invocation;
        let action = Action::with_options(context, step, toolchain, call.tool, options);
        Action {
            setup: self.setup(),
            turn: options.as_typed.then_some(call.turn),
            ..action
        }
        .running(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_once_with_any_text() {
        let mut placeholders = Placeholders::default();
        let dir = placeholders.add("{}", "my $(dir)/cukiln_text_1_".into());
        let host = placeholders.add("-D{}", "-Wl,a b".into());
        let source = placeholders.add("{}/unit.cu", "cuda/a.cu".into());
        assert_eq!(
            placeholders.fill(&format!("-I{dir}")),
            "-Imy $(dir)/cukiln_text_1_"
        );
        assert_eq!(placeholders.fill(&host), "-Wl,a b");
        assert_eq!(
            placeholders.fill(&format!("--ident={source}")),
            "--ident=cuda/a.cu"
        );
        assert_eq!(placeholders.fill("cukiln_text_9_"), "cukiln_text_9_");
    }
}
