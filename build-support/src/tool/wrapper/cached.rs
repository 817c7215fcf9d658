//! Does one of nvcc's commands through the engine, and writes the files that nvcc would.

use super::journal::{Entry, Journal};
use crate::base::publish::publish;
use crate::base::roots::{self, Roots, TOOLKIT, file_name};
use crate::base::scratch::Scratch;
use crate::base::threads::Memo;
use crate::config::compiler::{HostChoice, HostCompiler};
use crate::config::env::{self, Env};
use crate::config::{Platform, Spanned, variables};
use crate::exec::report::commands;
use crate::exec::{Compiled, Context, Limits, Parsing, Scheduler, Timings, compile_command_line};
use crate::inputs::depfile;
use crate::inputs::files::Files;
use crate::inputs::listing::Disk;
use crate::inputs::lookup::Lookup;
use crate::nvcc::find::FoundNvcc;
use crate::nvcc::{Toolchain, ToolchainRequest};
use crate::plan::{CommandLine, Compile, Rule, Selection};
use crate::store::{Bucket, Cache, Fields};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::CudaVersion;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The first release that reads `NVCC_CCBIN`.
const FIRST_WITH_CCBIN_VARIABLE: CudaVersion = CudaVersion::new(12, 6);

/// The error is why nvcc itself must run, in a few words.
pub(super) fn compile(
    nvcc: &Path,
    arguments: &[OsString],
    journal: &Journal,
) -> Result<(), String> {
    if !nvcc
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .contains("nvcc")
    {
        return Err("another compiler".into());
    }
    let words = arguments.iter().map(|argument| {
        argument
            .to_str()
            .filter(|text| !text.contains('\n'))
            .map(String::from)
    });
    let words = words
        .collect::<Option<_>>()
        .ok_or("an argument that is not one line of UTF-8")?;
    let roots = Roots::new(std::env::current_dir().map_err(|_| "no working folder")?);
    let env = Env::default();
    let line = CommandLine::read(words, &env, &Disk, &roots)?;
    if !line.compiles.iter().all(has_plain_outputs) {
        return Err("an output that is not a plain file".into());
    }
    let build = Build { nvcc, env, journal };
    build.run(line, roots).map_err(|error| match error.kind() {
        ErrorKind::Compile => "a compile error".into(),
        _ => error.cause().lines().next().unwrap_or_default().to_owned(),
    })
}

/// Whether putting new files in place of the outputs does what nvcc's writing to them would.
fn has_plain_outputs(compile: &Compile) -> bool {
    let source = Path::new(&compile.source).canonicalize().ok();
    let is_plain = |path: &String| match std::fs::symlink_metadata(path) {
        _ if path == "-" => false,
        Ok(old) => {
            old.is_file()
                && !old.permissions().readonly()
                && Path::new(path).canonicalize().ok() != source
        }
        Err(_) => Path::new(".").join(path).parent().is_some_and(Path::is_dir),
    };
    is_plain(&compile.output) && compile.rule.iter().all(|rule| is_plain(&rule.file))
}

struct Build<'a> {
    nvcc: &'a Path,
    env: Env,
    journal: &'a Journal,
}

impl Build<'_> {
    fn run(&self, mut line: CommandLine, mut roots: Roots) -> Result<()> {
        let notify = |note: &str| self.journal.add(&Entry::Note(note.into()));
        let mut cache = Cache::new(variables::cache()?, &notify);
        let places = [std::env::temp_dir()]
            .into_iter()
            .chain(cache.root().map(PathBuf::from));
        let scratch = Scratch::new(places)?;
        if let Some(Err(why)) = variables::team_cache().map(|team| cache.connect(team?)) {
            notify(&format!("the team cache is not used: {why}"));
        }
        let toolchain = self.toolchain(&mut line, &cache, &scratch)?;
        roots.add(TOOLKIT, toolchain.root())?;
        let files = Files::new(&roots, &cache);
        let names = line
            .compiles
            .iter()
            .map(|compile| file_name(&compile.source));
        let selection = Selection::read(&self.env, env::setting("CARGO_PKG_NAME").as_deref())?;
        let timings_key = Bucket::Timings.key(
            Fields::default()
                .add_all("source", names)
                .add("partial", selection.is_some()),
        );
        let is_published = is_published();
        let context = Context {
            roots: &roots,
            files: &files,
            cache: &cache,
            lookup: Lookup::new(&cache, &files),
            scratch: &scratch,
            scheduler: Scheduler::new(limits(&line)?),
            timings: Timings::decode(&cache.get_local(timings_key).unwrap_or_default()),
            tally: Default::default(),
            dry_runs: Memo::new(),
            launcher: Vec::new(),
            parsing: Parsing::chosen(is_published)?,
            is_published,
            selection,
            locale: locale(),
            started: Instant::now(),
            on_event: &|_| (),
        };
        let result = compile_command_line(&context, &toolchain, &line);
        if context.timings.has_news() {
            cache.put(timings_key, context.timings.encode().as_bytes());
        }
        let result = result.and_then(|all| self.deliver(&line, &all, &cache, &roots));
        cache.share();
        cache.finish();
        result
    }

    /// The toolchain that nvcc would use for `line`.
    fn toolchain(
        &self,
        line: &mut CommandLine,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Toolchain> {
        let with = |name: Option<&String>| {
            let choice = match name {
                Some(name) => HostChoice::Named(Spanned::new(from_anywhere(name)?, "-ccbin")),
                None => HostChoice::Default,
            };
            let wanted = ToolchainRequest {
                // nvcc spells its headers' paths as its own was spelt.
                nvcc: &FoundNvcc {
                    path: self.nvcc.into(),
                    via: "cukiln-nvcc".into(),
                    unresolved: self.nvcc.into(),
                },
                host: HostCompiler {
                    choice,
                    arguments: Vec::new(),
                },
                platform: &Platform::native(),
                builds_host_code: true,
            };
            Toolchain::new(wanted, &self.env, cache, scratch)
        };
        let (None, Some(name)) = (&line.host_compiler, self.env.var("NVCC_CCBIN")) else {
            return with(line.host_compiler.as_ref());
        };
        let toolchain = with(Some(&name))?;
        if toolchain.version() < FIRST_WITH_CCBIN_VARIABLE {
            return with(None);
        }
        // No tool is given the variable.
        line.options.add_flag(format!("-ccbin={name}"));
        Ok(toolchain)
    }

    fn deliver(
        &self,
        line: &CommandLine,
        all: &[Compiled],
        cache: &Cache<'_>,
        roots: &Roots,
    ) -> Result<()> {
        let write = |path: &str, bytes: &[u8]| {
            let path = roots.project.join(path);
            publish(&path, &[bytes]).map_err(Error::io("write", &path))
        };
        for (compile, compiled) in line.compiles.iter().zip(all) {
            if let Some(rule) = &compile.rule {
                write(
                    &rule.file,
                    rule_text(rule, &compile.source, compiled).as_bytes(),
                )?;
            }
            write(&compile.output, compiled.bytes.bytes())?;
        }
        for (compile, compiled) in line.compiles.iter().zip(all) {
            let _ = std::io::stderr().write_all(compiled.messages.as_bytes());
            let [source, output] =
                [&compile.source, &compile.output].map(|path| roots.project.join(path));
            let report = commands::record(cache, &source, &output, &compiled.log);
            self.journal.add(&Entry::LeftOut(&compiled.log));
            self.journal.add(&Entry::Source {
                report,
                saved: compiled.log.saved,
            });
        }
        Ok(())
    }
}

fn rule_text(rule: &Rule, source: &str, compiled: &Compiled) -> String {
    let listed = compiled
        .opened
        .iter()
        .filter(|header| rule.has_system_headers || !header.is_system);
    let headers: Vec<_> = listed
        .map(|header| header.path.as_str())
        .filter(|path| *path != source)
        .collect();
    let mut text = depfile::write(&rule.target, source, &headers, rule.has_empty_rules);
    if !compiled.log.left_out.is_empty() {
        // make and Ninja know nothing of CUKILN_ONLY. A file that never exists has them ask again at every build.
        const NEVER: &str = "cukiln-has-left-kernels-out";
        text = depfile::write(
            &rule.target,
            source,
            &[&headers[..], &[NEVER]].concat(),
            true,
        );
    }
    text
}

/// A program's name as it is, or a path made absolute.
fn from_anywhere(name: &str) -> Result<String> {
    if name.contains(['/', '\\']) || Path::new(name).is_dir() {
        let path = Path::new(name);
        roots::text(&std::path::absolute(path).map_err(Error::io("find", path))?)
    } else {
        Ok(name.into())
    }
}

/// The caller counts us as one job. We run more tools at once only with its jobserver's tokens, or if it asks for threads.
fn limits(line: &CommandLine) -> Result<Limits> {
    let processors = || std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = match line.threads {
        Some(threads @ 1..) => threads,
        None if env::jobserver().is_none() => 1,
        _ => processors(),
    };
    Ok(Limits {
        yields: true,
        ..Limits::of_this_machine(jobs)?
    })
}

/// Whether a build script of a crate from a registry has called us.
fn is_published() -> bool {
    let package = env::setting("CARGO_MANIFEST_DIR");
    package.is_some_and(|dir| Path::new(&dir).join("Cargo.toml.orig").exists())
}

/// The locale in which the host compiler writes English, with the quotes that the user's would give it.
fn locale() -> &'static str {
    #[cfg(target_os = "linux")]
    // SAFETY: the empty name is a C string that means the user's locale, which is freed after its one use.
    unsafe {
        let users = libc::newlocale(libc::LC_CTYPE_MASK, c"".as_ptr(), std::ptr::null_mut());
        if !users.is_null() {
            let is_utf8 =
                std::ffi::CStr::from_ptr(libc::nl_langinfo_l(libc::CODESET, users)) == c"UTF-8";
            libc::freelocale(users);
            if is_utf8 {
                return "C.UTF-8";
            }
        }
    }
    "C"
}
