//! The stages of a `.cu` file's object. Each arch's device code is cached and scheduled by itself.

use super::action::Action;
use super::front_end::FrontEnd;
use super::invocation::Planned;
use super::job::Job;
use super::made::{Blob, Made, malformed};
use super::object::{OBJECT, ObjectUnit};
use super::text::Text;
use super::{Context, Step, module_id, signatures};
use crate::Result;
use crate::nvcc::stages::{Call, MODULE_ID_FILE, Pass, Stages, without_arch};
use crate::store::{Bucket, Fields, Key};
use cukiln_stamp::Arch;

/// Working files, under the names that the plan has for them.
type Files = Vec<(String, Blob)>;

pub(super) struct CudaObject<'a> {
    pub unit: &'a ObjectUnit<'a>,
    pub planned: &'a Planned<'a>,
    pub stages: &'a Stages,
    pub host: &'a Pass,
    pub pack: &'a Call,
    pub compile: &'a Call,
}

/// One run of cicc, and the passes whose PTX it makes. The first is its own.
struct Front<'a> {
    text: &'a Text,
    passes: Vec<&'a Pass>,
}

fn find(files: &Files, name: &str) -> Result<Blob> {
    files
        .iter()
        .find(|(known, _)| known == name)
        .map(|(_, blob)| blob.clone())
        .ok_or_else(malformed)
}

impl CudaObject<'_> {
    pub fn build(&self, job: &mut Job<'_>) -> Result<Made> {
        let texts = job.fan_out(self.stages.passes().collect(), |job, pass: &Pass| {
            let action = self
                .planned
                .action(job.context, Step::Preprocess, &pass.preprocess);
            Text::new(job, action, self.unit.source)
        })?;
        let (host_text, device_texts) = texts.split_first().ok_or_else(malformed)?;
        job.use_host_text(host_text);
        for text in device_texts {
            job.use_text(text);
        }
        let made = job.cached_by_text(self.key(job.context, &texts), &texts, |job| {
            let mut files = self.split(job, host_text)?;
            let of_devices = job.fan_out(self.fronts(device_texts), |job, front| {
                self.device_code(job, &front, &files)
            })?;
            files.extend(of_devices.into_iter().flatten());
            files.extend(self.pack(job, &files)?);
            self.compile(job, &files)
        })?;
        self.unit
            .with_functions(job, made, host_text, |job| self.host_code(job, host_text))
    }

    /// The action that compiles the source without its device code.
    fn host_code(&self, job: &mut Job<'_>, text: &Text) -> Result<Option<Action<'_>>> {
        let Some(name) = self.host.parse.file("--gen_c_file_name") else {
            return Ok(None);
        };
        let messages = job.log.warnings.len();
        let code = find(&self.split(job, text)?, name)?;
        job.log.warnings.truncate(messages);
        let code = signatures::without_registration(&String::from_utf8_lossy(code.bytes()));
        let mut action = self
            .planned
            .action(job.context, Step::Signatures, self.compile);
        action.add_input(name, Blob::new(code.into_bytes()));
        Ok(Some(action))
    }

    /// The key of the object: every action after the preprocessor, and the texts that they start from.
    fn key(&self, context: &Context<'_>, texts: &[Text]) -> Key {
        let mut fields = Fields::default();
        let parsers = self
            .stages
            .passes()
            .map(|pass| self.without_path(&pass.parse));
        for call in parsers.chain(
            self.stages
                .assemble
                .iter()
                .chain([self.pack, self.compile])
                .cloned(),
        ) {
            fields.append(
                &self
                    .planned
                    .action(context, Step::Compile, &call)
                    .fields(context),
            );
        }
        fields
            .add_all("text", texts.iter().map(|text| text.digest))
            .add("share_front_end", self.unit.archs.share_front_end);
        Bucket::Action.key(&fields)
    }

    /// A parser's call, without the source's absolute path, which it would put in symbols' names.
    fn without_path(&self, call: &Call) -> Call {
        let mut call = call.clone();
        call.set("--orig_src_path_name", &self.unit.identity);
        call
    }

    /// cudafe++ takes the device code out of the host's text, and makes the module id.
    fn split(&self, job: &mut Job<'_>, text: &Text) -> Result<Files> {
        let mut action = self.planned.action(
            job.context,
            Step::Split,
            &self.without_path(&self.host.parse),
        );
        action
            .inputs
            .push((self.host.preprocess.outputs[0].clone(), text.as_input()));
        let mut files = job.perform(&action)?.files;
        if let Some(name) = self.host.parse.file(MODULE_ID_FILE)
            && !action.toolchain.abilities().has_seed
            && module_id::is_random(find(&files, name)?.bytes())
        {
            let id = module_id::fix(&mut action, name, &self.unit.identity);
            files = job.perform(&action)?.files;
            files.push((name.into(), id));
        }
        Ok(files)
    }

    /// The runs of cicc that are needed: one for each pass, unless `share_front_end` joins some.
    fn fronts<'t>(&'t self, texts: &'t [Text]) -> Vec<Front<'t>> {
        let virtual_arch = |pass: &Pass| {
            pass.parse
                .value("-arch")
                .and_then(|arch| arch.parse::<Arch>().ok())
        };
        let is_plain = |pass: &Pass| virtual_arch(pass).is_some_and(Arch::is_plain);
        let mut passes: Vec<_> = self.stages.devices.iter().zip(texts).collect();
        passes.sort_by_key(|(pass, _)| virtual_arch(pass));
        let mut fronts: Vec<Front<'t>> = Vec::new();
        for (pass, text) in passes {
            // PTX that is shipped must be the arch's own.
            let is_shipped = pass
                .parse
                .outputs
                .iter()
                .any(|name| self.pack.inputs.contains(name));
            let may_share = self.unit.archs.share_front_end && is_plain(pass) && !is_shipped;
            match fronts.iter_mut().find(|front| {
                may_share && is_plain(front.passes[0]) && front.text.digest == text.digest
            }) {
                Some(front) => front.passes.push(pass),
                None => fronts.push(Front {
                    text,
                    passes: vec![pass],
                }),
            }
        }
        fronts
    }

    /// cicc, and then ptxas for each arch that is made from its PTX.
    fn device_code(
        &self,
        job: &mut Job<'_>,
        front: &Front<'_>,
        from_host: &Files,
    ) -> Result<Files> {
        let own = front.passes[0];
        let call = self.without_path(&own.parse).without_arch_names();
        let text_name = without_arch(&own.preprocess.outputs[0]);
        let mut action = self.planned.action(job.context, Step::FrontEnd, &call);
        // No later tool reads these two, and they are large.
        let unread =
            ["--gen_c_file_name", "--gen_device_file_name"].map(|option| call.file(option));
        action.outputs.retain(|name| !unread.contains(&Some(name)));
        for name in call.inputs.iter().filter(|name| **name != text_name) {
            action.add_input(name, find(from_host, name)?);
        }
        let made = FrontEnd {
            action,
            call: &call,
            text: front.text,
            text_name: &text_name,
        }
        .run(job, Ok)?;

        let outputs = front.passes.iter().flat_map(|pass| &pass.parse.outputs);
        let mut files: Files = outputs
            .filter_map(|name| Some((name.clone(), made.file(&without_arch(name)).ok()?)))
            .collect();
        let assemblers = front
            .passes
            .iter()
            .flat_map(|pass| self.stages.assemblers_of(pass));
        let cubins = job.fan_out(assemblers.collect(), |job, call| {
            self.assemble(job, call, &files)
        })?;
        files.extend(cubins.into_iter().flatten());
        Ok(files)
    }

    fn assemble(&self, job: &mut Job<'_>, call: &Call, files: &Files) -> Result<Files> {
        let mut action = self
            .planned
            .action(job.context, Step::Ptxas, &call.without_arch_names());
        for name in &call.inputs {
            action.add_input(&without_arch(name), find(files, name)?);
        }
        let made = job.perform_cached(&action)?;
        call.outputs
            .iter()
            .map(|name| Ok((name.clone(), made.file(&without_arch(name))?)))
            .collect()
    }

    /// fatbinary packs every arch's code, and writes it out as C.
    fn pack(&self, job: &mut Job<'_>, files: &Files) -> Result<Files> {
        let action = self.with_inputs(job.context, Step::Pack, self.pack, files)?;
        Ok(job.perform(&action)?.files)
    }

    fn compile(&self, job: &mut Job<'_>, files: &Files) -> Result<Made> {
        let mut action = self.with_inputs(job.context, Step::Compile, self.compile, files)?;
        // cudafe++'s output includes a stub that cicc wrote, and that includes the fatbin.
        let stub = self.host.parse.value("--stub_file_name");
        let fatbin = self
            .stages
            .devices
            .first()
            .and_then(|pass| pass.parse.value("--include_file_name"));
        for name in stub.into_iter().chain(fatbin) {
            action.add_input(name, find(files, name)?);
        }
        self.unit.hide_work_folder(&mut action);
        Ok(Made::of(OBJECT, job.perform(&action)?.file(OBJECT)?))
    }

    fn with_inputs(
        &self,
        context: &Context<'_>,
        step: Step,
        call: &Call,
        files: &Files,
    ) -> Result<Action<'_>> {
        let mut action = self.planned.action(context, step, call);
        for name in &call.inputs {
            action.add_input(name, find(files, name)?);
        }
        Ok(action)
    }
}
