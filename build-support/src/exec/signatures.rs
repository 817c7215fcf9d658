//! Has the host compiler describe the `extern "C"` functions of a library's source.

use super::action::{Action, work};
use super::job::Job;
use super::outputs::{Blob, Outputs};
use super::run::{run, unless_refused};
use super::step::Step;
use super::unit::{OBJECT, Product, Unit};
use super::{caching, keys};
use crate::Result;
use crate::base::roots::{self, TOOLKIT};
use crate::interface::launchers::{self, Alignments};
use crate::interface::{Api, Topic};
use crate::nvcc::{Component, Dialect};
use crate::store::Fields;
use cukiln_stamp::Digest;

/// The fact of an object's [`Outputs`] that holds the lines of its functions' API.
pub(super) const FUNCTIONS: &str = "functions";
const HOST_CODE: &str = "signatures.ii";
/// These give debug information in the one form that we read, whatever the compiler's defaults.
const FLAGS: [&str; 6] = [
    "-w",
    "-g",
    "-gdwarf-4",
    "-gz=none",
    "-fno-debug-types-section",
    "-fno-function-sections",
];

pub(super) struct Signatures<'a> {
    pub unit: &'a Unit<'a>,
    /// The digest of the host's pass, and the host compiler's arguments for it.
    pub source: Digest,
    pub arguments: &'a [String],
    /// What the host compiler gets: for CUDA, what cudafe++ has left of `source`.
    pub host_code: Blob,
}

impl<'a> Signatures<'a> {
    pub fn are_wanted(&self) -> bool {
        matches!(
            self.unit.product,
            Product::Object {
                has_signatures: true
            }
        )
    }

    /// Adds them to an object's `outputs`, unless they have been `read` already.
    pub fn add_to(
        &self,
        job: &mut Job<'_>,
        mut outputs: Outputs,
        read: Option<Fields>,
    ) -> Result<Outputs> {
        let object = outputs.file(OBJECT)?;
        let functions = launchers::c_functions(object.bytes());
        if !self.are_wanted() || functions.as_ref().is_some_and(Vec::is_empty) {
            return Ok(outputs);
        }
        let facts = match read {
            Some(facts) => facts,
            None => self.read(job)?,
        };
        let mut refused = Api::default();
        for symbol in functions.unwrap_or_default() {
            refused.add_remark(
                symbol,
                Topic::Untyped,
                "its source does not compile with debug information",
            );
        }
        outputs.facts.add(
            FUNCTIONS,
            facts
                .get(FUNCTIONS)
                .map_or(refused.to_string(), String::from),
        );
        Ok(outputs)
    }

    /// The fact [`FUNCTIONS`], which is missing if the compiler refuses the code.
    pub fn read(&self, job: &mut Job<'_>) -> Result<Fields> {
        let context = job.context;
        let action = self.action();
        let key = keys::signatures(context, self.unit, &action, self.source);
        let demand = job.demand(Step::Signatures, self.host_code.bytes().len() as u64);
        let is_own = |path: &str| {
            let name = context.roots.shortest_name(path.trim_start_matches("./"));
            !roots::is_absolute(&name) && !name.contains(TOOLKIT)
        };
        let outputs = caching::get_or_make(job, key, demand, |job| {
            let mut outputs = Outputs::default();
            let code = without_registration(&self.host_code);
            let Some(object) = compile(job, &action, code.clone())? else {
                return Ok(outputs);
            };
            let describe = |alignments: &Alignments| {
                launchers::describe(object.bytes(), self.unit.source, &is_own, alignments)
            };
            let (mut api, structs) = describe(&Alignments::default());
            let is_msvc = self.unit.toolchain.dialect() == Dialect::Msvc;
            if !structs.is_empty() && (is_msvc || self.may_pack()) {
                match ask_alignments(job, &action, &code, &structs)? {
                    Some(alignments) => (api, _) = describe(&alignments),
                    None if is_msvc => (api, _) = describe(&Alignments::unknown()),
                    None => {}
                }
            }
            outputs.facts.add(FUNCTIONS, api);
            Ok(outputs)
        })?;
        Ok(outputs.facts)
    }

    fn may_pack(&self) -> bool {
        let code = String::from_utf8_lossy(self.host_code.bytes());
        let is_pragma = |line: &str| line.contains("pragma") && line.contains("pack");
        code.contains("packed")
            || code.lines().any(is_pragma)
            || self
                .arguments
                .iter()
                .any(|word| word.starts_with("-fpack-struct"))
    }

    fn action(&self) -> Action<'a> {
        let toolchain = self.unit.toolchain;
        let mut action = Action::new(Step::Signatures, toolchain, Component::HostCompiler);
        action.arguments = match toolchain.dialect() {
            Dialect::Gnu => self.gnu_arguments(),
            Dialect::Msvc => self.msvc_arguments(),
        };
        // Those directives include `crt/host_runtime.h`.
        let header = toolchain.program(Component::HostRuntimeHeader).ok();
        let folder = header.and_then(|header| header.ancestors().nth(2));
        action
            .arguments
            .extend(folder.map(|folder| format!("-I{}", folder.display())));
        // Otherwise clang leaves out a class that it expects another object to describe.
        if toolchain.is_clang() {
            action.arguments.push("-fstandalone-debug".into());
        }
        action
    }

    fn gnu_arguments(&self) -> Vec<String> {
        let language = match (self.unit.is_cuda(), self.unit.is_c()) {
            // cudafe++ writes a few directives of its own.
            (true, _) => "c++",
            (_, true) => "cpp-output",
            _ => "c++-cpp-output",
        };
        let users = self.arguments.iter().filter(|word| is_language_flag(word));
        let own = ["-c", "-x", language, &work(HOST_CODE), "-o", &work(OBJECT)];
        let own = own.into_iter().chain(FLAGS).map(String::from);
        users.cloned().chain(own).collect()
    }

    fn msvc_arguments(&self) -> Vec<String> {
        const LANGUAGE_FLAGS: [&str; 9] = [
            "std:",
            "Zc:",
            "Zp",
            "J",
            "permissive",
            "arch:",
            "utf-8",
            "vm",
            "GR",
        ];
        let language_flag = |word: &String| {
            let flag = word.strip_prefix(['-', '/'])?.replacen("std=", "std:", 1);
            let counts = LANGUAGE_FLAGS.iter().any(|start| flag.starts_with(start));
            counts.then(|| format!("/{flag}"))
        };
        let language = if self.unit.is_c() { "/TC" } else { "/TP" };
        let output = format!("/Fo{}", work(OBJECT));
        let own = [
            "/nologo",
            "/c",
            "/w",
            "/Z7",
            "/bigobj",
            "/EHsc",
            language,
            &work(HOST_CODE),
            &output,
        ];
        let users = self.arguments.iter().filter_map(language_flag);
        users.chain(own.map(String::from)).collect()
    }
}

/// Has the `compiler` state the alignments of the `structs` of `code`. `None` if it refuses.
fn ask_alignments(
    job: &mut Job<'_>,
    compiler: &Action<'_>,
    code: &Blob,
    structs: &[String],
) -> Result<Option<Alignments>> {
    let mut action = compiler.clone();
    let mut spellings = vec![structs.to_vec()];
    if action.toolchain.dialect() == Dialect::Gnu {
        // A struct may be private to its class.
        action
            .arguments
            .extend(["-g0".into(), "-fno-access-control".into()]);
    } else {
        // CodeView doesn't say whether a name is a typedef's, which must not follow the keyword.
        let bare = |ty: &String| {
            ty.split_once(' ')
                .map_or(&**ty, |(_, name)| name)
                .to_owned()
        };
        spellings.insert(0, structs.iter().map(bare).collect());
    }
    for types in spellings {
        let asked = [code.bytes(), Alignments::question(&types).as_bytes()].concat();
        if let Some(answer) = compile(job, &action, Blob::new(asked))? {
            return Ok(Alignments::answer(structs, answer.bytes()));
        }
    }
    Ok(None)
}

/// The object of `code`, unless the compiler refuses it.
fn compile(job: &mut Job<'_>, compiler: &Action<'_>, code: Blob) -> Result<Option<Blob>> {
    // Without the optimiser it is quicker, but some intrinsics and assembly compile only with it.
    let levels: &[&str] = match compiler.toolchain.dialect() {
        Dialect::Gnu => &["-O0", "-O2"],
        Dialect::Msvc => &["/Od"],
    };
    for &level in levels {
        let mut action = compiler.clone();
        action.arguments.push(level.into());
        action.add_input(HOST_CODE, code.clone());
        if let Some(ran) = unless_refused(run(job, &action))? {
            return ran.read(OBJECT).map(Some);
        }
    }
    Ok(None)
}

/// Whether one of the host compiler's arguments can change what the source means.
fn is_language_flag(argument: &str) -> bool {
    const STARTS: [&str; 4] = ["-std=", "-m", "-f", "--target="];
    const OTHERS: [&str; 9] = [
        "-mllvm",
        "-flto",
        "profile",
        "plugin",
        "prefix-map",
        "-fsanitize",
        "coverage",
        "-fdump",
        "-fdebug",
    ];
    STARTS.iter().any(|start| argument.starts_with(start))
        && !OTHERS.iter().any(|word| argument.contains(word))
}

/// Leaves out the stub that cudafe++ includes to register the kernels. It comes from cicc, which we need not wait for.
fn without_registration(host_code: &Blob) -> Blob {
    let lines = host_code.bytes().split_inclusive(|byte| *byte == b'\n');
    let kept = lines.filter(|line| {
        !(line.starts_with(b"#include") && line.trim_ascii_end().ends_with(b".stub.c\""))
    });
    Blob::new(kept.collect::<Vec<_>>().concat())
}
