//! The first thing that a unit tries: finding its result from its files, without a process.

use super::job::{Claimed, Job};
use super::made::Made;
use super::text::{Reading, Source};
use super::{Context, Step};
use crate::Result;
use crate::inputs::files::Inputs;
use crate::nvcc::Role;
use crate::store::{Bucket, Fields};
use std::collections::BTreeMap;
use std::sync::Arc;

impl Context<'_> {
    /// All that is known about compiling `source` before it is read, apart from the archs.
    pub(super) fn source_fields(&self, Source { name, options }: Source<'_>) -> Fields {
        let toolchain = self.toolchain_for(name, options);
        let mut fields = toolchain.states(Role::Fingerprint);
        fields
            .append(&self.flag_fields(name, options))
            .add("launcher", !self.launcher.is_empty())
            .append(&options.preprocessor_fields())
            .append(&options.preprocessor_env)
            .add_all(
                "the host compiler's include folder",
                toolchain.system_includes(),
            )
            .add("source", name)
            .add(Fields::file_label(name), self.files.get(name).state);
        fields
    }

    /// The source, and the files that flags name.
    pub(super) fn given_files(&self, source: Source<'_>) -> Inputs {
        self.named_files(source.options)
            .iter()
            .cloned()
            .chain([self.files.get(source.name)])
            .collect()
    }
}

impl Job<'_> {
    /// As [`recall_or`](Self::recall_or), for compiling `source`. `own` says what is made of it.
    pub fn recall_source_or(
        &mut self,
        source: Source<'_>,
        own: &Fields,
        make: impl FnOnce(&mut Self) -> Result<Made>,
    ) -> Result<Made> {
        if let Some(flag) = &source.options.uncacheable {
            self.bypass_cache(format!(
                "`{flag}` reads or writes something that can't be keyed"
            ));
        }
        let mut fields = self.context.source_fields(source);
        fields.append(own);
        self.recall_or(
            &fields,
            self.context.given_files(source),
            Step::Preprocess,
            make,
        )
    }

    /// What was recorded for `fields` and today's files, or else what `make` makes, starting with
    /// `step`. The states of the `given` files are among the fields.
    pub fn recall_or(
        &mut self,
        fields: &Fields,
        given: Inputs,
        step: Step,
        make: impl FnOnce(&mut Self) -> Result<Made>,
    ) -> Result<Made> {
        let context = self.context;
        let unit = fields.digest();
        self.log.fields.append(fields);
        self.log.inputs.push(Arc::clone(&given));
        let recall = |job: &Self| {
            let found = job.may_reuse.then(|| context.lookup.find(unit))??;
            Some((Made::load(&found.payload, context.cache)?, found.inputs))
        };
        let _claim =
            match self.claim(Bucket::Manifests.key_of(unit), self.demand(step, 0), recall)? {
                Claimed::Ready((made, inputs)) => {
                    self.log.reused = true;
                    self.log.inputs.push(inputs);
                    self.log.warnings += &made.messages;
                    return Ok(made);
                }
                Claimed::Ours(claim) => claim,
            };
        let (_, moment) = self.new_dir("clock")?;
        let earlier_messages = self.log.warnings.len();
        let mut made = make(self)?;

        let readings = std::mem::take(&mut self.readings);
        let inputs = self.log_readings(&readings);
        let is_current = context.files.unchanged(&given, moment)
            && readings.iter().all(|reading| reading.is_current(context));
        if self.may_store && self.log.incomplete.is_none() && is_current {
            made.messages = self.log.warnings[earlier_messages..].into();
            made.related = std::mem::take(&mut self.related);
            made.related.sort();
            made.related.dedup();
            context
                .lookup
                .record(unit, &inputs, &made.store(context.cache));
        }
        Ok(made)
    }

    /// Logs what was read, and returns each path of it once.
    fn log_readings(&mut self, readings: &[Arc<Reading>]) -> Inputs {
        let mut by_name = BTreeMap::new();
        for reading in readings {
            by_name.extend(reading.inputs.iter().map(|seen| (&seen.name, seen)));
            self.log.incomplete = self.log.incomplete.take().or(reading.incomplete.clone());
            self.log.folders.extend_from_slice(&reading.folders);
        }
        let inputs: Inputs = by_name.into_values().cloned().collect();
        self.log.inputs.push(Arc::clone(&inputs));
        inputs
    }
}
