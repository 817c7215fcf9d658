//! One call of nvcc: asking for its plan, or running it as it is.
//!
//! nvcc pastes its arguments into shell commands. So when it is asked for its plan, it gets a *stand-in*
//! such as `cukiln_text_3_` for each path and macro. We put the values in after the commands have
//! been split into words, where no character has a meaning.

use super::action::{Action, Place, work};
use super::job::Job;
use super::made::Blob;
use super::{Context, Step};
use crate::base::roots;
use crate::base::threads::lock;
use crate::base::words::{first_shell_character, survives_option};
use crate::nvcc::dry_run::DryRun;
use crate::nvcc::stages::{Call, Stages};
use crate::nvcc::{Component, Toolchain, check_path};
use crate::plan::{Argument, Code, Options, extension};
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

const STAND_IN: &str = "cukiln_text_";
/// The file of arguments that nvcc's shell would spoil.
const RESPONSE_FILE: &str = "arguments";

type DryRunCell = Arc<Mutex<Option<Arc<DryRun>>>>;

/// This build's dry runs, by their arguments. Sources with the same flags share one.
#[derive(Default)]
pub(crate) struct DryRuns(Mutex<HashMap<Vec<String>, DryRunCell>>);

#[derive(Clone)]
pub(super) struct Invocation<'a> {
    pub toolchain: &'a Toolchain,
    pub options: &'a Options,
    /// The name of the source. Without one, the inputs are working files among `own`.
    pub source: Option<&'a str>,
    /// What makes the names that nvcc invents repeatable, where the toolkit takes it.
    pub seed: Option<&'a str>,
    /// Our own arguments: what to make, and for which archs.
    pub own: Vec<String>,
}

/// One of nvcc's arguments, or two.
enum Word {
    Plain(String),
    /// An option of the preprocessor's, such as `-I`, with a value of any characters.
    Value(&'static str, String),
    /// An argument for the host compiler, of any characters.
    Host(String),
}

/// The values that stand-ins stand for.
#[derive(Default)]
struct StandIns(Vec<StandIn>);

struct StandIn {
    /// The text around the stand-in that goes with it.
    before: &'static str,
    after: String,
    value: String,
}

impl StandIns {
    fn add(&mut self, before: &'static str, after: String, value: String) -> String {
        let text = format!("{before}{STAND_IN}{}_{after}", self.0.len());
        self.0.push(StandIn {
            before,
            after,
            value,
        });
        text
    }

    /// In one pass, so that a value is never read as a stand-in.
    fn fill(&self, word: &str) -> String {
        let mut pieces = word.split(STAND_IN);
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let stand_in = |(number, rest): (&str, _)| {
                Some((self.0.get(number.parse::<usize>().ok()?)?, rest))
            };
            match piece.split_once('_').and_then(stand_in) {
                Some((
                    StandIn {
                        before,
                        after,
                        value,
                    },
                    rest,
                )) => {
                    filled.truncate(filled.strip_suffix(before).unwrap_or(&filled).len());
                    filled.extend([value, rest.strip_prefix(after.as_str()).unwrap_or(rest)]);
                }
                None => filled.extend([STAND_IN, piece]),
            }
        }
        filled
    }
}

/// nvcc's plan, with what its tools need to run.
pub(super) struct Planned<'a> {
    pub plan: Arc<DryRun>,
    stand_ins: StandIns,
    invocation: Invocation<'a>,
}

pub(super) fn gencodes(codes: &[Code]) -> impl Iterator<Item = String> {
    codes
        .iter()
        .flat_map(|code| ["-gencode".into(), code.gencode()])
}

/// The arguments with which nvcc keeps the files between its steps in the working folder.
pub(super) fn keep_arguments() -> [String; 3] {
    ["--keep".into(), "--keep-dir".into(), work(".")]
}

/// The flag that hands `argument` to the host compiler unchanged, if there is one.
fn host_flag(argument: &str) -> Option<String> {
    let is_safe = first_shell_character(argument).is_none() && !argument.contains([' ', '\\']);
    is_safe.then(|| format!("-Xcompiler={}", argument.replace(',', "\\,")))
}

impl<'a> Invocation<'a> {
    /// A path's argument. Debug information needs paths that mean the same from any folder.
    fn path(&self, context: &Context<'_>, name: &str) -> Result<String> {
        if self.options.positional {
            roots::text(&context.roots.path(name))
        } else {
            Ok(context.roots.arg(name))
        }
    }

    /// Arguments that keep `__FILE__` from showing where the toolkit or OUT_DIR is.
    fn prefix_maps(&self, context: &Context<'_>, source: &str) -> Vec<Word> {
        if self.options.positional || !self.toolchain.maps_prefixes() {
            return Vec::new();
        }
        // The last map that matches wins, and a root may lie inside another.
        let used = context
            .roots
            .named()
            .iter()
            .rev()
            .filter(|root| Context::uses_root(&root.name, source, self.options));
        used.map(|root| {
            Word::Host(format!(
                "-fmacro-prefix-map={}/={}/",
                root.path,
                &root.name[1..]
            ))
        })
        .collect()
    }

    /// The user's arguments, in their order. Without a source, nothing is preprocessed.
    fn words(&self, context: &Context<'_>) -> Result<Vec<Word>> {
        let mut words = self
            .source
            .map(|source| self.prefix_maps(context, source))
            .unwrap_or_default();
        for argument in &self.options.arguments {
            words.push(match argument {
                Argument::Flag(flag) => Word::Plain(flag.clone()),
                Argument::Host(argument) => Word::Host(argument.clone()),
                _ if self.source.is_none() => continue,
                Argument::Include(dir) => Word::Value("-I", self.path(context, dir)?),
                Argument::SystemInclude(dir) => Word::Value("-isystem", self.path(context, dir)?),
                Argument::Forced(file) => Word::Value("-include", self.path(context, file)?),
                Argument::Define(define) => Word::Value("-D", define.clone()),
                Argument::Undefine(name) => Word::Value("-U", name.clone()),
            });
        }
        if self.options.all_cuda && self.source.is_some() {
            words.push(Word::Value("-x", "cu".into()));
        }
        Ok(words)
    }

    fn seed(&self) -> Option<&'a str> {
        self.seed.filter(|_| self.toolchain.abilities().has_seed)
    }

    fn action(&self, context: &Context<'_>, step: Step) -> Action<'a> {
        let mut action =
            Action::with_options(context, step, self.toolchain, Component::Nvcc, self.options);
        action.arguments = self.toolchain.nvcc_arguments().to_vec();
        action
    }

    /// Asks nvcc what it would run.
    pub fn plan(self, job: &mut Job<'_>, step: Step) -> Result<Planned<'a>> {
        let context = job.context;
        let mut action = Action {
            place: Place::Nowhere,
            ..self.action(context, step)
        };
        let mut stand_ins = StandIns::default();
        let arguments = &mut action.arguments;
        if let Some(seed) = self.seed() {
            arguments.push(format!(
                "--frandom-seed={}",
                stand_ins.add("", String::new(), seed.into())
            ));
        }
        let options = self.options.without_threads();
        let unthreaded = Invocation {
            options: &options,
            ..self.clone()
        };
        for word in unthreaded.words(context)? {
            match word {
                Word::Plain(flag) => arguments.push(flag),
                Word::Value("-x", language) => arguments.extend(["-x".into(), language]),
                Word::Value(option, value) => {
                    arguments.extend([option.into(), stand_ins.add("", String::new(), value)])
                }
                Word::Host(argument) => arguments.push(match host_flag(&argument) {
                    Some(flag) => flag,
                    None => format!(
                        "-Xcompiler={}",
                        stand_ins.add("-D", String::new(), argument)
                    ),
                }),
            }
        }
        arguments.extend(self.own.iter().cloned().chain(["--dryrun".into()]));
        if let Some(source) = self.source {
            arguments.push(stand_ins.add(
                "",
                format!("/unit.{}", extension(source)),
                self.path(context, source)?,
            ));
        }
        let plan = dry_run(job, &action)?;
        job.log.warnings += &plan.messages;
        Ok(Planned {
            plan,
            stand_ins,
            invocation: self,
        })
    }

    /// nvcc itself, as one action. What its shell would spoil goes to the host compiler in a file.
    pub fn opaque(&self, context: &Context<'_>, step: Step) -> Result<Action<'a>> {
        let mut action = self.action(context, step);
        action
            .arguments
            .extend(self.seed().map(|seed| format!("--frandom-seed={seed}")));
        let words = self.words(context)?;
        let is_safe = |word: &Word| match word {
            Word::Plain(_) => true,
            Word::Value(_, value) => value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-+=./:".contains(c)),
            Word::Host(argument) => host_flag(argument).is_some(),
        };
        // All go in the file if any does, so that they keep their order.
        let uses_file =
            self.toolchain.dialect().takes_response_file() && !words.iter().all(is_safe);
        let mut response = Vec::new();
        for word in words {
            match word {
                Word::Plain(flag) => action.arguments.push(flag),
                // A forced file must follow the header that nvcc forces.
                Word::Value(option @ ("-x" | "-include"), value) => {
                    action.arguments.extend([option.into(), checked(value)?])
                }
                Word::Value(option, value) if uses_file => response.extend([option.into(), value]),
                Word::Host(argument) if uses_file => response.push(argument),
                Word::Value(option, value) => {
                    action.arguments.extend([option.into(), checked(value)?])
                }
                Word::Host(argument) => action
                    .arguments
                    .push(host_flag(&argument).ok_or_else(|| unsafe_text(&argument))?),
            }
        }
        if uses_file {
            let line = |word: &String| {
                format!("\"{}\"\n", word.replace('\\', "\\\\").replace('"', "\\\""))
            };
            action.add_input(
                RESPONSE_FILE,
                Blob::new(response.iter().map(line).collect::<String>()),
            );
            action
                .arguments
                .extend(["-Xcompiler".into(), format!("\"@{}\"", work(RESPONSE_FILE))]);
        }
        action.arguments.extend_from_slice(&self.own);
        if let Some(source) = self.source {
            let path = self.path(context, source)?;
            check_path(&path, source)?;
            action.arguments.push(path);
            action.place = Place::Project;
        }
        Ok(action)
    }
}

fn checked(value: String) -> Result<String> {
    if survives_option(&value) {
        Ok(value)
    } else {
        Err(unsafe_text(&value))
    }
}

fn unsafe_text(text: &str) -> Error {
    let help =
        "rename it without `$`, `%`, commas or quotes; a macro can be defined in a header instead";
    Error::config(text, "nvcc can't take this text", help)
}

/// Runs a dry run, unless this build has.
fn dry_run(job: &mut Job<'_>, action: &Action<'_>) -> Result<Arc<DryRun>> {
    let cell = Arc::clone(
        lock(&job.context.dry_runs.0)
            .entry(action.arguments.clone())
            .or_default(),
    );
    let mut known = job.lock(&cell);
    if let Some(plan) = &*known {
        return Ok(Arc::clone(plan));
    }
    let output = job.run(action)?.finished.output();
    let plan = DryRun::parse(&output.replace(&work("./"), &work("")));
    Ok(Arc::clone(known.insert(Arc::new(plan))))
}

impl<'a> Planned<'a> {
    /// The plan's stages, or why nvcc must run as one command. `given` are the working files that
    /// exist at the start.
    pub fn stages(&self, given: &[&str]) -> Result<Stages, String> {
        let compiler = self
            .invocation
            .toolchain
            .program(Component::HostCompiler)
            .map_err(|error| error.cause().to_owned())?;
        let name = compiler.file_name().unwrap_or_default().to_string_lossy();
        let mut stages = Stages::read(&self.plan, &name, given)
            .map_err(|why| format!("nvcc's plan is new to cukiln: {why}"))?;
        for call in stages.calls_mut() {
            call.arguments = call
                .arguments
                .iter()
                .map(|word| self.stand_ins.fill(word))
                .collect();
        }
        Ok(stages)
    }

    /// The arguments of the plan's last command, if its program's name ends in `program`.
    pub fn last_arguments(&self, program: &str) -> Option<Vec<String>> {
        let words = self.plan.words(self.plan.commands.last()?)?;
        let (_, arguments) = words
            .split_first()
            .filter(|(name, _)| name.ends_with(program))?;
        Some(
            arguments
                .iter()
                .map(|word| self.stand_ins.fill(word))
                .collect(),
        )
    }

    /// The action for one of the plan's commands, without its inputs.
    pub fn action(&self, context: &Context<'_>, step: Step, call: &Call) -> Action<'a> {
        let Invocation {
            toolchain, options, ..
        } = self.invocation;
        let action = Action::with_options(context, step, toolchain, call.tool, options);
        Action {
            setup: self.plan.variables.clone().into(),
            ..action
        }
        .running(call)
    }
}

/// Why nvcc must run as one command, if that is known without its plan.
pub(super) fn needs_nvcc(toolchain: &Toolchain, options: &Options) -> Option<String> {
    if !toolchain.dialect().is_transparent() {
        return Some("the host compiler is Microsoft's".into());
    }
    options
        .needs_nvcc
        .as_ref()
        .map(|flag| format!("it has the flag `{flag}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stand_ins_are_filled_once_with_any_text() {
        let mut stand_ins = StandIns::default();
        let dir = stand_ins.add("", String::new(), "my $(dir)/cukiln_text_1_".into());
        let host = stand_ins.add("-D", String::new(), "-Wl,a b".into());
        let source = stand_ins.add("", "/unit.cu".into(), "cuda/a.cu".into());
        assert_eq!(
            stand_ins.fill(&format!("-I{dir}")),
            "-Imy $(dir)/cukiln_text_1_"
        );
        assert_eq!(stand_ins.fill(&host), "-Wl,a b");
        assert_eq!(
            stand_ins.fill(&format!("--ident={source}")),
            "--ident=cuda/a.cu"
        );
        assert_eq!(stand_ins.fill("cukiln_text_9_"), "cukiln_text_9_");
    }
}
