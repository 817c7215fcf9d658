//! Runs cicc, which is most of a compile's time, as seldom as it can.
//!
//! Its result is kept under the digest of the text's tokens. Many edits change the tokens but not
//! the device code: a host function, or a helper that this source doesn't use. cicc can stop after
//! parsing, and what it has then is the same exactly when the rest of its work would be. So the PTX
//! is also kept under the digest of that *parse*.
//!
//! Parsing twice can cost more than half a compile, so a first build never does it. It only notes
//! how long cicc parsed, and keeps the text if that was short. The first edit parses that text too.

use super::action::{Action, Input};
use super::context::Parsing;
use super::job::Job;
use super::made::{Blob, Made};
use super::run::{Ran, read};
use super::text::Text;
use super::{Context, Step};
use crate::base::frames;
use crate::inputs::diagnostics::{anchor, distinct, locate};
use crate::nvcc::stages::Call;
use crate::store::{Bucket, Key};
use crate::{ErrorKind, Result};
use cukiln_stamp::Digest;
use std::time::Duration;

/// With these, cicc writes its program before optimising it, and without line numbers.
const PARSE_ONLY: [&str; 2] = ["-lto", "--no-line-numbers"];
/// A parse is worth taking if the rest of cicc's work takes longer than the parse, and than this.
const WORTHWHILE_TIME: Duration = Duration::from_millis(300);
const PTX: &str = "ptx";

pub(super) struct FrontEnd<'a> {
    /// cicc, with all its inputs but the text.
    pub action: Action<'a>,
    pub call: &'a Call,
    pub text: &'a Text,
    /// The name that cicc reads the text by.
    pub text_name: &'a str,
}

/// What is known of the last time that a source went through this front end.
enum Earlier {
    /// Nothing, or that parsing would not pay.
    Unknown,
    /// It has not been parsed. This was its text, and what came of it.
    Compiled { text: Vec<u8>, ptx: Made },
    /// It has been edited and parsed before.
    Parsed,
}

impl Earlier {
    fn load(key: Key, context: &Context<'_>) -> Self {
        let entry = context.cache.get_local(key).unwrap_or_default();
        match frames::decode(&entry).as_deref() {
            Some([text, ptx]) => match Made::load(ptx, context.cache) {
                Some(ptx) => Self::Compiled {
                    text: text.to_vec(),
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
            Self::Compiled { text, ptx } => frames::encode([text, &ptx.store(context.cache)]),
            Self::Parsed => frames::encode([""]),
        };
        context.cache.put(key, &entry);
    }
}

/// A run that stopped after parsing. It writes the same files for the host as a whole run.
struct Parse {
    key: Key,
    made: Made,
}

impl FrontEnd<'_> {
    /// cicc's outputs, as far as `keep` keeps them. Its messages are logged.
    pub fn run(&self, job: &mut Job<'_>, keep: impl FnOnce(Made) -> Result<Made>) -> Result<Made> {
        let action = self.with_text(self.text.as_input());
        let lines = [&self.text.lines];
        let demand = job.demand(Step::FrontEnd, action.input_size());
        let made = job.cached(action.key(job.context), demand, |job| {
            let made = self.compile(job, &action)?;
            Ok(Made {
                messages: anchor(&made.messages, &lines),
                ..keep(made)?
            })
        })?;
        job.log.warnings += &locate(&made.messages, &lines);
        Ok(made)
    }

    fn with_text(&self, text: Input) -> Action<'_> {
        let mut action = self.action.clone();
        action.inputs.push((self.text_name.into(), text));
        action
    }

    fn compile(&self, job: &mut Job<'_>, action: &Action<'_>) -> Result<Made> {
        let context = job.context;
        // A parse has no positions, so it can't tell whether they have moved.
        let may_parse = context.parsing != Parsing::Never && job.may_reuse && !self.text.positional;
        let Some(ptx_name) = self.call.file("-o").filter(|_| may_parse) else {
            let ran = job.run(action)?;
            return job.collect(action, &ran);
        };
        let mut history = self.action.fields(context);
        history
            .add("project", context.roots.project.display())
            .add("unit", &job.log.unit)
            .add("source", &job.subject);
        let history = Bucket::Earlier.key(&history);
        let parse = match self.parse_if_edited(job, history, ptx_name) {
            // The whole run will report a fault of the source's. Any other must not fail the build.
            Err(error) if error.kind() == ErrorKind::Compile && !error.is_cancelled() => None,
            parse => parse?,
        };
        if let Some(Parse { key, made }) = &parse
            && let Some(known) = job.get(*key)
        {
            job.reuse(*key, &known);
            let mut made = made.clone();
            made.files.retain(|(name, _)| name != ptx_name);
            made.files.push((ptx_name.into(), known.file(PTX)?));

            return Ok(made);
        }

        let ran = job.run(action)?;
        let made = job.collect(action, &ran)?;
        let ptx = Made {
            messages: made.messages.clone(),
            ..Made::of(PTX, made.file(ptx_name)?)
        };
        let is_worthwhile =
            job.may_store && (context.parsing == Parsing::Always || self.would_repay(&ran));
        match parse {
            Some(parse) => {
                parse.keep(job, ptx);
                if !is_worthwhile {
                    Earlier::Unknown.store(history, context);
                }
            }
            None if is_worthwhile => Earlier::Compiled {
                text: read(&self.text.file)?,
                ptx,
            }
            .store(history, context),
            None => {}
        }
        Ok(made)
    }

    /// Parses today's text if an earlier one is known, and that one too if it has not been.
    fn parse_if_edited(
        &self,
        job: &mut Job<'_>,
        history: Key,
        ptx_name: &str,
    ) -> Result<Option<Parse>> {
        match Earlier::load(history, job.context) {
            Earlier::Unknown => Ok(None),
            Earlier::Parsed => self.parse(job, self.text.as_input(), ptx_name).map(Some),
            Earlier::Compiled { text, ptx } => {
                let texts = vec![self.text.as_input(), Input::Bytes(Blob::new(text))];
                // As values, so that a failure doesn't stop the other units.
                let mut parses =
                    job.fan_out(texts, |job, text| Ok(self.parse(job, text, ptx_name)))?;
                if let Some(Ok(earlier)) = parses.pop() {
                    earlier.keep(job, ptx);
                }
                Earlier::Parsed.store(history, job.context);
                parses.pop().transpose()
            }
        }
    }

    fn parse(&self, job: &mut Job<'_>, text: Input, ptx_name: &str) -> Result<Parse> {
        let mut action = Action {
            step: Step::Parse,
            ..self.with_text(text)
        };
        action.arguments.extend(PARSE_ONLY.map(String::from));
        action.outputs.retain(|name| name != ptx_name);
        let ran = job.run(&action)?;
        // The program takes the place of the text in the key of the whole run.
        let program = Digest::of(read(&ran.folder.join(ptx_name))?);
        let key = Bucket::Action.key(&self.action.fields(job.context).with("parse", program));
        Ok(Parse {
            key,
            made: job.collect(&action, &ran)?,
        })
    }

    /// Whether a whole run spent most of its time after parsing. cicc finishes one of its files as
    /// soon as it has parsed, so that file's time tells.
    fn would_repay(&self, ran: &Ran) -> bool {
        let parse_time = || {
            let file = ran.folder.join(self.call.file("--gen_c_file_name")?);
            file.metadata()
                .ok()?
                .modified()
                .ok()?
                .duration_since(ran.started)
                .ok()
        };
        parse_time()
            .is_some_and(|parse| ran.time.saturating_sub(parse) > WORTHWHILE_TIME.max(parse))
    }
}

impl Parse {
    /// Keeps the PTX that this parse leads to, unless the optimiser had something to say: its
    /// messages name lines, which a parse knows nothing of.
    fn keep(&self, job: &mut Job<'_>, ptx: Made) {
        let of_parse = distinct([self.made.messages.as_str()]);
        if distinct([ptx.messages.as_str()])
            .iter()
            .all(|message| of_parse.contains(message))
        {
            job.put(
                self.key,
                &Made {
                    messages: String::new(),
                    ..ptx
                },
            );
        }
    }
}
