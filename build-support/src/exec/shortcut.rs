//! The shortcut after parsing, which spares most of cicc's time.
//!
//! Many edits change the tokens but not the device code: a host function, or a helper that this source doesn't use.
//! cicc can stop after parsing, and the program that it has then is the same exactly when the rest of its work would
//! be. So the PTX is also kept under the digest of that program.
//!
//! NVIDIA doesn't document this. So each toolkit must first show, on a few tiny edits, that it tells them apart.
//!
//! Parsing twice can cost more than half a compile, so a first build never does it. It only notes how long cicc parsed,
//! and keeps its input if that was short. The first edit parses that input too.

use super::action::{Action, Input};
use super::context::{Context, Parsing};
use super::job::Job;
use super::outputs::{Blob, Outputs};
use super::preprocess::Preprocessed;
use super::run::{Ran, run, unless_refused};
use super::step::Step;
use super::unit::{PTX, Unit};
use super::{caching, keys, whole};
use crate::Result;
use crate::base::frames;
use crate::inputs::diagnostics::distinct;
use crate::nvcc::stages::Call;
use crate::store::Key;
use std::collections::HashSet;
use std::time::Duration;

/// With these, cicc writes its program before optimising it, and without line numbers.
const PARSE_ONLY: [&str; 2] = ["-lto", "--no-line-numbers"];
/// A parse is worth taking if the rest of cicc's work takes longer than the parse, and than this.
const WORTHWHILE_TIME: Duration = Duration::from_millis(300);

/// A preprocessed source that needs no header.
const TRIAL_SOURCE: &str = r#"# 1 "trial.cu"
extern "C" __attribute__((global)) __attribute__((launch_bounds(64))) void k(int* out, const int* in, int n) {
#pragma unroll 2
    for (int i = 0; i < n; i++) out[i] = in[i] + 5;
    asm volatile("membar.gl;");
}
"#;
/// No edit, and then one of each kind that other files of cicc's are known to miss.
const TRIAL_EDITS: [(&str, &str); 6] = [
    ("", ""),
    ("+ 5", "+ 6"),
    ("(64)", "(32)"),
    ("unroll 2", "unroll 4"),
    ("int* out", "int* __restrict__ out"),
    ("membar.gl", "membar.sys"),
];

/// cicc, ready to run on any preprocessed source.
pub(super) struct Cicc<'a> {
    /// With all its other inputs.
    pub action: Action<'a>,
    pub call: &'a Call,
    /// The name that it reads the preprocessed source by.
    pub input_name: &'a str,
}

/// What is known of the last time that a source went through this cicc.
enum Earlier {
    /// Nothing, or that parsing would not pay.
    Unknown,
    /// It has not been parsed. This was its input, and what came of it.
    Compiled { input: Blob, ptx: Outputs },
    /// It has been edited and parsed before.
    Parsed,
}

impl Earlier {
    fn load(key: Key, context: &Context<'_>) -> Self {
        let entry = context.cache.get_local(key).unwrap_or_default();
        match frames::decode(&entry).as_deref() {
            Some([input, ptx]) => match Outputs::load(ptx, context.cache) {
                Some(ptx) => Self::Compiled {
                    input: Blob::new(*input),
                    ptx,
                },
                None => Self::Unknown,
            },
            Some([_]) => Self::Parsed,
            _ => Self::Unknown,
        }
    }

    fn store(&self, key: Key, context: &Context<'_>) {
        let entry = match self {
            Self::Unknown => Vec::new(),
            Self::Compiled { input, ptx } => {
                frames::encode([input.bytes(), &ptx.store(context.cache)])
            }
            Self::Parsed => frames::encode([""]),
        };
        context.cache.put(key, &entry);
    }
}

/// A run that stopped after parsing. It writes the same files for the host as a whole run.
struct Parse {
    /// Where the PTX of its program stands.
    key: Key,
    outputs: Outputs,
}

impl<'a> Cicc<'a> {
    pub fn on(&self, input: Input) -> Action<'a> {
        let mut action = self.action.clone();
        action.inputs.push((self.input_name.into(), input));
        action
    }

    /// The outputs of a whole run on `source`, by the shortcut if that can be taken.
    pub fn compile(
        &self,
        job: &mut Job<'_>,
        unit: &Unit<'_>,
        source: &Preprocessed,
    ) -> Result<Outputs> {
        let context = job.context;
        let action = self.on(source.as_input());
        // A parse has no positions, so it can't tell whether they have moved.
        let may_parse = context.parsing != Parsing::Never
            && job.may_reuse
            && !source.positional
            && unit.left_out.is_none();
        let (true, Some(ptx_name)) = (may_parse, self.call.file("-o")) else {
            return run(job, &action)?.outputs(&action);
        };
        let earlier = keys::earlier_input(context, &self.action, unit, &job.log.unit);
        let parse = self.parse_if_edited(job, earlier, source)?;
        if let Some(Parse { key, outputs }) = &parse
            && let Some(known) = caching::get(job, *key)
        {
            return Ok(outputs.clone().with_file(ptx_name, known.file(PTX)?));
        }

        let ran = run(job, &action)?;
        let outputs = ran.outputs(&action)?;
        let ptx = Outputs {
            messages: outputs.messages.clone(),
            cost: ran.time,
            ..Outputs::of(PTX, outputs.file(ptx_name)?)
        };
        let is_worthwhile =
            job.may_store && (context.parsing == Parsing::Always || self.would_repay(&ran));
        match parse {
            Some(parse) => {
                parse.keep(job, ptx);
                if !is_worthwhile {
                    Earlier::Unknown.store(earlier, context);
                }
            }
            None if is_worthwhile => {
                let input = source.read()?;
                Earlier::Compiled { input, ptx }.store(earlier, context);
            }
            None => {}
        }
        Ok(outputs)
    }

    /// Parses today's source if an earlier one is known, and that one too if it has not been.
    fn parse_if_edited(
        &self,
        job: &mut Job<'_>,
        key: Key,
        source: &Preprocessed,
    ) -> Result<Option<Parse>> {
        match Earlier::load(key, job.context) {
            Earlier::Unknown => Ok(None),
            _ if !self.tells_edits_apart(job)? => Ok(None),
            Earlier::Parsed => self.parse(job, source.as_input()),
            Earlier::Compiled { input, ptx } => {
                let inputs = vec![source.as_input(), Input::Bytes(input)];
                let mut parses = job.fan_out(inputs, |job, input| self.parse(job, input))?;
                if let Some(earlier) = parses.pop().flatten() {
                    earlier.keep(job, ptx);
                }
                Earlier::Parsed.store(key, job.context);
                Ok(parses.pop().flatten())
            }
        }
    }

    /// Whether each of [`TRIAL_EDITS`] gives this toolkit a program of its own. Only a pass is remembered, because a
    /// failure may be that of one source's flags, or of a full disk.
    fn tells_edits_apart(&self, job: &mut Job<'_>) -> Result<bool> {
        let trial = keys::parsing_trial(&self.action);
        let cache = job.context.cache;
        if cache.get_local(trial).is_some() {
            return Ok(true);
        }
        let mut programs = HashSet::new();
        for (old, new) in TRIAL_EDITS {
            let source = Blob::new(TRIAL_SOURCE.replacen(old, new, 1));
            let parse = self.parse(job, Input::Bytes(source))?;
            if !parse.is_some_and(|parse| programs.insert(parse.key)) {
                return Ok(false);
            }
        }
        cache.put(trial, &[]);
        Ok(true)
    }

    /// `None` if it gave no whole program. Compile errors are ignored here: the full run reports them.
    fn parse(&self, job: &mut Job<'_>, input: Input) -> Result<Option<Parse>> {
        let program_name = self.call.file("-o").unwrap_or_default();
        let mut action = self.on(input);
        action.step = Step::Parse;
        action.arguments.extend(PARSE_ONLY.map(String::from));
        action.outputs.retain(|name| name != program_name);
        let Some(ran) = unless_refused(run(job, &action))? else {
            return Ok(None);
        };
        let program = Blob::read(&ran.folder.join(program_name)).unwrap_or_default();
        let (Ok(()), Ok(outputs)) = (
            whole::check_parsed_program(program.bytes()),
            ran.outputs(&action),
        ) else {
            return Ok(None);
        };
        let key = keys::parsed_program(job.context, &self.action, program.digest());
        Ok(Some(Parse { key, outputs }))
    }

    /// Whether a whole run spent most of its time after parsing. cicc finishes one of its files as
    /// soon as it has parsed, so that file's time tells.
    fn would_repay(&self, ran: &Ran) -> bool {
        let parse_time = || {
            let file = ran.folder.join(self.call.file("--gen_c_file_name")?);
            let written = file.metadata().ok()?.modified().ok()?;
            written.duration_since(ran.started).ok()
        };
        parse_time()
            .is_some_and(|parse| ran.time.saturating_sub(parse) > WORTHWHILE_TIME.max(parse))
    }
}

impl Parse {
    /// Keeps the PTX that this parse leads to, unless the optimiser had something to say: its
    /// messages name lines, which a parse knows nothing of.
    fn keep(&self, job: &mut Job<'_>, ptx: Outputs) {
        let of_parse = distinct([self.outputs.messages.as_str()]);
        let of_whole_run = distinct([ptx.messages.as_str()]);
        if of_whole_run
            .iter()
            .all(|message| of_parse.contains(message))
        {
            caching::put(job, self.key, &ptx.without_messages());
        }
    }
}
