//! Sorts the commands of nvcc's plan into the stages that we know.
//!
//! ```text
//!              ┌─ preprocess → cudafe++ ───────────────────────────┐
//!   source.cu ─┼─ preprocess → cicc → ptxas ─┬→ fatbinary → host compile → object
//!              └─ preprocess → cicc → ptxas ─┘
//! ```
//!
//! A plan may lack any part: a module has no host part, a `.ptx` source starts at ptxas, and a
//! `.cpp` source has only the host compile.

use super::Component;
use super::dry_run::DryRun;
use crate::base::roots::file_name;
use std::collections::HashSet;

/// The folder that nvcc is told to keep its files in. It stands for each tool's own working folder,
/// so a word that holds it names a file that one tool makes and another reads.
pub(crate) const WORK: &str = "cukiln_work_/";

/// The option that names the file of the *module id*, a word that is part of the names of a source's
/// private symbols. The tool with the flag makes that file, and the others read it.
pub(crate) const MODULE_ID_FILE: &str = "--module_id_file_name";
pub(crate) const MAKE_MODULE_ID: &str = "--gen_module_id_file";

/// How the plan shows the step in which nvcc itself writes a rule for make.
const WRITE_RULE: &str = "-- Filter Dependencies --";

/// One command of a plan.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// Its place among the plan's commands, from 1.
    pub turn: usize,
    pub tool: Component,
    pub arguments: Vec<String>,
    /// The names of the working files that it reads, and of those that it makes.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

/// One pass over the source: the preprocessor, and the tool that parses its text.
#[derive(Debug)]
pub(crate) struct Pass {
    pub preprocess: Call,
    pub parse: Call,
}

#[derive(Debug, Default)]
pub(crate) struct Stages {
    /// For the CPU, with cudafe++.
    pub host: Option<Pass>,
    /// One for each virtual arch, with cicc.
    pub devices: Vec<Pass>,
    /// ptxas, once for each cubin. One without an output only checks PTX.
    pub assemble: Vec<Call>,
    /// fatbinary.
    pub pack: Option<Call>,
    /// The host compiler.
    pub compile: Option<Call>,
    /// Whether the plan writes a rule for make, and a pass of the preprocessor that serves nothing but that rule.
    pub writes_rule: bool,
    pub only_for_rule: Option<Call>,
}

/// The working file that an argument names, as in `--create=cukiln_work_/unit.fatbin`.
fn work_file(argument: &str) -> Option<&str> {
    argument.split_once(WORK).map(|(_, name)| name)
}

impl Call {
    /// The value that follows `option`.
    pub fn value(&self, option: &str) -> Option<&str> {
        let at = self
            .arguments
            .iter()
            .rposition(|argument| argument == option)?;
        self.arguments.get(at + 1).map(String::as_str)
    }

    /// The working file that follows `option`.
    pub fn file(&self, option: &str) -> Option<&str> {
        work_file(self.value(option)?)
    }

    /// Changes the value that follows `option`, where nvcc put it: a later one is the user's.
    pub fn set(&mut self, option: &str, value: &str) {
        let at = self
            .arguments
            .iter()
            .position(|argument| argument == option);
        if let Some(old) = at.and_then(|at| self.arguments.get_mut(at + 1)) {
            *old = value.into();
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag)
    }

    /// Moves the input `name` and `-o FILE` to the end. sccache knows cicc's input by that place, and
    /// CUDA 13.5 puts a flag between the two.
    fn end_with(&mut self, name: &str) {
        let position = |word: &str| self.arguments.iter().rposition(|known| known == word);
        if let (Some(input), Some(output)) = (position(&format!("{WORK}{name}")), position("-o"))
            && input < output
            && output + 2 == self.arguments.len()
        {
            self.arguments[input..output].rotate_left(1);
        }
    }

    /// The same call with no arch in its files' names. nvcc adds those only when there are several,
    /// and an arch's key must not depend on which others are built.
    pub fn without_arch_names(&self) -> Self {
        let rename = |names: &[String]| names.iter().map(|name| without_arch(name)).collect();
        let argument = |argument: &String| match argument.split_once(WORK) {
            Some((start, name)) => format!("{start}{WORK}{}", without_arch(name)),
            None => argument.clone(),
        };
        Self {
            turn: self.turn,
            tool: self.tool,
            arguments: self.arguments.iter().map(argument).collect(),
            inputs: rename(&self.inputs),
            outputs: rename(&self.outputs),
        }
    }
}

/// `unit.o.cubin` for `unit.o.compute_90.sm_90.cubin`.
pub(crate) fn without_arch(name: &str) -> String {
    let is_arch = |part: &str| {
        ["compute_", "sm_", "lto_"]
            .iter()
            .any(|start| part.starts_with(start))
    };
    name.split('.')
        .filter(|part| !is_arch(part))
        .collect::<Vec<_>>()
        .join(".")
}

/// Reads a plan's commands one by one, and keeps track of which files exist by then.
struct CallReader<'a> {
    plan: &'a DryRun,
    host_compiler: &'a str,
    made: HashSet<String>,
}

impl CallReader<'_> {
    fn call(&mut self, turn: usize, command: &str) -> Result<Call, String> {
        let words = self
            .plan
            .words(command)
            .ok_or("it has a command that needs a shell")?;
        let (program, arguments) = words.split_first().ok_or("it has an empty command")?;
        let tool = match file_name(program) {
            "cudafe++" => Component::Cudafe,
            "cicc" => Component::Cicc,
            "ptxas" => Component::Ptxas,
            "fatbinary" => Component::Fatbinary,
            name if name == self.host_compiler => Component::HostCompiler,
            name => return Err(format!("it runs `{name}`")),
        };
        let mut call = Call {
            turn,
            tool,
            arguments: arguments.into(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        };
        // The first command to name a working file is the one that makes it.
        for name in arguments.iter().filter_map(|argument| work_file(argument)) {
            if self.made.insert(name.into()) {
                call.outputs.push(name.into());
            } else {
                call.inputs.push(name.into());
            }
        }
        Ok(call)
    }
}

impl Stages {
    /// Sorts a plan, or says what is unknown about its shape. `host_compiler` is that program's file
    /// name, and `given` are the working files that exist at the start.
    pub fn read(plan: &DryRun, host_compiler: &str, given: &[&str]) -> Result<Self, String> {
        let made = given.iter().map(|name| name.to_string()).collect();
        let mut reader = CallReader {
            plan,
            host_compiler,
            made,
        };
        let mut stages = Self::default();
        let mut unparsed = Vec::new();
        for (turn, command) in (1..).zip(&plan.commands) {
            if command.starts_with(WRITE_RULE) {
                stages.writes_rule = true;
                continue;
            }
            let call = reader.call(turn, command)?;
            let is_repeat = match call.tool {
                Component::HostCompiler if call.has("-E") => {
                    unparsed.push(call);
                    false
                }
                Component::Cudafe => stages
                    .host
                    .replace(Pass::ending_in(call, &mut unparsed)?)
                    .is_some(),
                Component::Cicc => {
                    let mut pass = Pass::ending_in(call, &mut unparsed)?;
                    pass.parse.end_with(&pass.preprocess.outputs[0]);
                    stages.devices.push(pass);
                    false
                }
                Component::Ptxas => {
                    stages.assemble.push(call);
                    false
                }
                Component::Fatbinary => stages.pack.replace(call).is_some(),
                _ => stages.compile.replace(call).is_some(),
            };
            if is_repeat {
                return Err("it runs a tool more often than we know it to".into());
            }
        }
        if stages.writes_rule {
            stages.only_for_rule = unparsed.pop();
        }
        stages.let_host_make_module_id();
        stages.let_each_arch_make_module_id();
        if !unparsed.is_empty() || !stages.is_connected(given) {
            return Err("its files flow in a way that we don't know".into());
        }
        Ok(stages)
    }

    /// CUDA 11 has one arch's cicc make the module id, which every other parser then waits for. Later
    /// releases have cudafe++ make it, which leaves the archs independent. CUDA 11's can do so too.
    fn let_host_make_module_id(&mut self) {
        let maker = self
            .devices
            .iter_mut()
            .find(|pass| pass.parse.has(MAKE_MODULE_ID));
        let (Some(host), Some(maker)) = (&mut self.host, maker) else {
            return;
        };
        let name = maker
            .parse
            .file(MODULE_ID_FILE)
            .unwrap_or_default()
            .to_owned();
        maker
            .parse
            .arguments
            .retain(|argument| argument != MAKE_MODULE_ID);
        maker.parse.outputs.retain(|output| *output != name);
        maker.parse.inputs.push(name.clone());
        host.parse.arguments.insert(0, MAKE_MODULE_ID.into());
        host.parse.inputs.retain(|input| *input != name);
        host.parse.outputs.push(name);
    }

    /// Without cudafe++, one arch's cicc makes the module id and the others read it. Each can make its own.
    fn let_each_arch_make_module_id(&mut self) {
        for Pass { parse, .. } in self.devices.iter_mut().filter(|_| self.host.is_none()) {
            let at = parse
                .arguments
                .iter()
                .position(|word| word == MODULE_ID_FILE);
            let name = parse.file(MODULE_ID_FILE).map(String::from);
            if let (Some(at), Some(name), false) = (at, name, parse.has(MAKE_MODULE_ID)) {
                parse.arguments.insert(at, MAKE_MODULE_ID.into());
                parse.inputs.retain(|input| *input != name);
                parse.outputs.insert(0, name);
            }
        }
    }

    /// Whether each call reads only what an earlier stage, and no neighbour, has made.
    fn is_connected(&self, given: &[&str]) -> bool {
        let from_host = |name: &String| {
            self.host
                .iter()
                .any(|host| host.parse.outputs.contains(name))
        };
        let reads_own_text = |pass: &Pass| {
            pass.parse
                .inputs
                .iter()
                .all(|name| pass.preprocess.outputs.contains(name) || from_host(name))
        };
        let reads_ptx = |call: &Call| match &call.inputs[..] {
            [ptx] => {
                given.contains(&&**ptx)
                    || self
                        .devices
                        .iter()
                        .any(|pass| pass.parse.outputs.contains(ptx))
            }
            _ => false,
        };
        self.passes().all(reads_own_text) && self.assemble.iter().all(reads_ptx)
    }

    /// Whether the device code is to be linked with other device code: under `-rdc`, or under `-ewp` with the device runtime.
    pub fn is_relocatable(&self) -> bool {
        self.passes()
            .any(|pass| pass.parse.has("--device-c") || pass.parse.has("--partial-link"))
    }

    /// The host pass, and then the device passes.
    pub fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.host.iter().chain(&self.devices)
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        let passes = self.host.iter_mut().chain(&mut self.devices);
        let readers = passes.flat_map(|pass| [&mut pass.preprocess, &mut pass.parse]);
        readers
            .chain(&mut self.assemble)
            .chain(&mut self.pack)
            .chain(&mut self.compile)
            .chain(&mut self.only_for_rule)
    }

    /// The ptxas calls that read what `pass` makes.
    pub fn assemblers_of<'a>(&'a self, pass: &'a Pass) -> impl Iterator<Item = &'a Call> {
        self.assemble
            .iter()
            .filter(|call| pass.parse.outputs.contains(&call.inputs[0]))
    }
}

impl Pass {
    /// Pairs `parse` with the one of the preprocessor's calls whose text it reads.
    fn ending_in(parse: Call, unparsed: &mut Vec<Call>) -> Result<Self, String> {
        let is_read =
            |call: &Call| matches!(&call.outputs[..], [text] if parse.inputs.contains(text));
        let at = unparsed
            .iter()
            .position(is_read)
            .ok_or("it parses a text that no preprocessor made")?;
        Ok(Self {
            preprocess: unparsed.remove(at),
            parse,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: &str = r#"
#$ gcc -E a.cu -o "W/u.cpp4.ii"
#$ cudafe++ --gen_c_file_name "W/u.cpp" --module_id_file_name "W/u.id" "W/u.cpp4.ii"
#$ gcc -E a.cu -o "W/u.compute_80.ii"
#$ gcc -E a.cu -o "W/u.compute_90.ii"
#$ cicc --module_id_file_name "W/u.id" "W/u.compute_80.ii" -o "W/u.compute_80.ptx"
#$ cicc --module_id_file_name "W/u.id" "W/u.compute_90.ii" -o "W/u.compute_90.ptx"
#$ ptxas "W/u.compute_80.ptx" -o "W/u.compute_80.sm_80.cubin"
#$ ptxas "W/u.compute_80.ptx" -o "W/u.compute_80.sm_86.cubin"
#$ ptxas "W/u.compute_90.ptx"
#$ fatbinary "--image3=kind=elf,sm=80,file=W/u.compute_80.sm_80.cubin" --embedded-fatbin="W/u.c"
#$ gcc -c "W/u.cpp" -o "W/u.o"
#$ rm W/u.cpp
"#;

    fn read(text: &str) -> Result<Stages, String> {
        Stages::read(&DryRun::parse(&text.replace("W/", WORK)), "gcc", &[])
    }

    #[test]
    fn an_objects_plan_falls_into_stages_in_any_order() {
        let stages = read(OBJECT).unwrap();
        assert_eq!(
            stages.host.as_ref().unwrap().parse.outputs,
            ["u.cpp", "u.id"]
        );
        let assemblers: Vec<_> = stages
            .devices
            .iter()
            .map(|pass| stages.assemblers_of(pass).count())
            .collect();
        assert_eq!(assemblers, [2, 1]);
        assert_eq!(stages.devices[1].preprocess.outputs, ["u.compute_90.ii"]);
        assert_eq!(stages.pack.unwrap().inputs, ["u.compute_80.sm_80.cubin"]);
        let ptxas = stages.assemble[1].without_arch_names();
        assert_eq!(
            (ptxas.file("-o"), &*ptxas.inputs[0]),
            (Some("u.cubin"), "u.ptx")
        );
    }

    #[test]
    fn cudafe_makes_the_module_id_even_where_the_plan_has_cicc_do_so() {
        let mut lines: Vec<_> = OBJECT.lines().collect();
        let cudafe = lines.remove(2);
        lines.insert(lines.len() - 2, cudafe);
        let stages = read(
            &lines
                .join("\n")
                .replacen("cicc", "cicc --gen_module_id_file", 1),
        )
        .unwrap();
        let host = stages.host.unwrap().parse;
        assert!(host.has(MAKE_MODULE_ID) && host.outputs == ["u.cpp", "u.id"]);
        assert!(
            stages
                .devices
                .iter()
                .all(|pass| !pass.parse.has(MAKE_MODULE_ID)
                    && pass.parse.inputs.contains(&"u.id".into()))
        );
    }

    #[test]
    fn the_front_end_ends_with_its_input_and_its_output() {
        let stages = read(&OBJECT.replace("80.ii\" -o", "80.ii\" --simt-only -o")).unwrap();
        let arguments = stages.devices[0]
            .parse
            .arguments
            .join(" ")
            .replace(WORK, "");
        assert!(arguments.ends_with("--simt-only u.compute_80.ii -o u.compute_80.ptx"));
    }

    #[test]
    fn any_other_shape_is_unknown() {
        let changes = [
            ("#$ rm", "#$ tileiras", "it runs `tileiras`"),
            ("#$ rm", "#$ gcc -c", "more often"),
            ("#$ rm", "#$ gcc -E -o W/v.ii", "flow"),
            ("-o \"W/u.o\"", "> \"W/u.o\"", "needs a shell"),
            (
                "\"W/u.compute_90.ii\" -o",
                "\"W/u.compute_90.ii\" W/u.compute_80.ptx -o",
                "flow",
            ),
        ];
        for (old, new, why) in changes {
            assert!(
                read(&OBJECT.replace(old, new)).unwrap_err().contains(why),
                "{new}"
            );
        }
    }
}
