//! Asks nvcc and the host compiler what they can do, and which programs they are made of. It runs
//! once for a toolchain.

use super::components::ToolFile;
use super::dry_run::DryRun;
use super::facts::ProbedFacts;
use super::find::which;
use super::visual_studio::{Exchange, MSVC_VARIABLES};
use super::{Abilities, Component, TARGET_FILES_HELP, ToolchainRequest, check_path, gnu};
use crate::base::{process, roots, words};
use crate::config::compiler::HostChoice;
use crate::inputs::{SearchPath, files};
use crate::store::Cache;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::children;
use cukiln_stamp::{Arch, CudaVersion};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A source that need not exist, since nvcc is only asked what it would do.
const SOURCE: &str = "probe.cu";

struct Probe<'a> {
    wanted: &'a ToolchainRequest<'a>,
    /// The folders of `PATH`.
    path: &'a [PathBuf],
    dir: &'a Path,
    cache: &'a Cache<'a>,
    facts: ProbedFacts,
    parts: Vec<ToolFile>,
}

/// Probes a toolchain, working in `dir`.
pub(super) fn run(
    wanted: &ToolchainRequest<'_>,
    path: &[PathBuf],
    dir: &Path,
    cache: &Cache<'_>,
) -> Result<(ProbedFacts, Vec<ToolFile>)> {
    let mut probe = Probe {
        wanted,
        path,
        dir,
        cache,
        facts: ProbedFacts::default(),
        parts: Vec::new(),
    };
    probe.facts.abilities = probe.ask_abilities()?;
    let chosen = probe.choose_host_compiler()?;
    let plan = probe
        .dry_run(&["-E"])
        .map_err(|error| match (&chosen, which("gcc", path)) {
            (None, None) => probe.missing_compiler("gcc"),
            _ => error,
        })?;
    probe.add_toolkit(&plan, chosen.as_deref())?;
    let compiler = probe.add_host_compiler(&plan)?;
    probe.add_link_tools(&compiler, chosen.is_some());
    probe.facts.abilities.all = probe.archs_of("all");
    probe.facts.abilities.all_major = probe.archs_of("all-major");
    Ok((probe.facts, probe.parts))
}

impl Probe<'_> {
    /// Both streams of a program that must succeed.
    fn ask(&self, program: &Path, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.dir);
        command.envs(
            self.facts
                .variables
                .iter()
                .filter_map(|pair| pair.split_once('=')),
        );
        // These would look like the compiler's own header folders.
        for name in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            command.env_remove(name);
        }
        let why = match process::run_compiler(&mut command, self.dir, &Default::default()) {
            Ok(finished) if finished.status.success() => return Ok(finished.output()),
            Ok(finished) => DryRun::parse(&finished.output()).messages,
            Err(error) => error.to_string(),
        };
        let cause = format!("`{}` does not work:\n{}", program.display(), why.trim());
        let origin = self.wanted.origin();
        let help = format!(
            "check the toolkit, and the host compiler ({origin}); NVCC_CCBIN chooses another"
        );
        Err(Error::new(ErrorKind::Toolchain, cause, help))
    }

    fn dry_run(&self, arguments: &[&str]) -> Result<DryRun> {
        let mut all: Vec<_> = self.facts.arguments.iter().map(String::as_str).collect();
        all.extend(arguments);
        all.extend(["--dryrun", SOURCE]);
        Ok(DryRun::parse(&self.ask(&self.wanted.nvcc.path, &all)?))
    }

    /// The folders in which nvcc looks for programs.
    fn nvccs_path(&self) -> Vec<PathBuf> {
        [&self.facts.program_dirs, self.path].concat()
    }

    /// Adds the file at `path`, which was found by searching for `searched` if that isn't empty.
    fn add_part(&mut self, component: Component, searched: &str, path: Option<PathBuf>) {
        let path = path.unwrap_or_default();
        let state = files::state(&path, self.cache).to_string();
        self.parts.push(ToolFile {
            component,
            searched: searched.into(),
            path,
            state,
        });
    }

    fn add_file(&mut self, component: Component, path: PathBuf) {
        self.add_part(component, "", Some(path));
    }

    fn add_program(&mut self, component: Component, name: &str, dirs: &[PathBuf]) {
        self.add_part(component, name, which(name, dirs));
    }

    /// Adds the program that the compiler `driver` runs under `name`.
    fn add_helper(&mut self, component: Component, driver: &Path, name: &str, dirs: &[PathBuf]) {
        let answer = self
            .ask(driver, &[&format!("-print-prog-name={name}")])
            .unwrap_or_default();
        self.add_program(component, answer.trim(), dirs);
    }

    fn ask_abilities(&self) -> Result<Abilities> {
        let nvcc = &self.wanted.nvcc.path;
        let banner = self.ask(nvcc, &["--version"])?;
        let mut versions = banner
            .split_whitespace()
            .filter_map(|word| word.strip_prefix('V'));
        let Some(release) = versions.find(|text| text.parse::<CudaVersion>().is_ok()) else {
            let cause = format!("`{}` is not nvcc", nvcc.display());
            return Err(Error::new(
                ErrorKind::Toolchain,
                cause,
                "check NVCC, CUDA_HOME and PATH",
            ));
        };
        let codes = self.ask(nvcc, &["--list-gpu-code"]).unwrap_or_default();
        let mut capabilities: Vec<_> = codes
            .split_whitespace()
            .filter_map(|code| code.parse().ok())
            .collect();
        capabilities.sort();
        capabilities.dedup();
        let help = self.ask(nvcc, &["--help"])?;
        let standards = help
            .split_once("--std {")
            .and_then(|(_, rest)| rest.split_once('}'));
        Ok(Abilities {
            release: release.into(),
            capabilities,
            standards: standards
                .unwrap_or_default()
                .0
                .split('|')
                .map(String::from)
                .collect(),
            has_seed: help.contains("--frandom-seed"),
            has_fast_compile: help.contains("--Ofast-compile"),
            ..Abilities::default()
        })
    }

    /// The images that nvcc would pack for `-arch=KEYWORD`.
    fn archs_of(&self, keyword: &str) -> Vec<Arch> {
        let Ok(plan) = self.dry_run(&["-fatbin", &format!("-arch={keyword}")]) else {
            return Vec::new();
        };
        let image = |(before, after): (&str, &str)| {
            let arch: Arch = after.split(',').next()?.parse().ok()?;
            Some(if before.ends_with("ptx") {
                arch.to_ptx()
            } else {
                arch
            })
        };
        let words = plan.commands.iter().flat_map(|command| command.split(' '));
        words
            .filter_map(|word| word.split_once(",sm="))
            .filter_map(image)
            .collect()
    }

    fn cc(&self) -> cc::Build {
        let mut build = cc::Build::new();
        build
            .cpp(true)
            .target(&self.wanted.platform.target)
            .host(&self.wanted.platform.host)
            .opt_level(0)
            .debug(false)
            .out_dir(self.dir)
            .cargo_metadata(false)
            .cargo_warnings(false)
            .emit_rerun_if_env_changed(false)
            .no_default_flags(true)
            .inherit_rustflags(false);
        build
    }

    fn missing_compiler(&self, name: &str) -> Error {
        let release = &self.facts.abilities.release;
        let origin = self.wanted.origin();
        let cause =
            format!("nvcc {release} needs a host compiler, and `{name}` ({origin}) was not found");
        let help = "install g++ (or Visual Studio's C++ tools), or set NVCC_CCBIN to a compiler";
        Error::new(ErrorKind::Toolchain, cause, help)
    }

    /// Settles the compiler that nvcc is told to use. `None` leaves the choice to nvcc.
    fn choose_host_compiler(&mut self) -> Result<Option<PathBuf>> {
        let chosen = match &self.wanted.host.choice {
            HostChoice::Default => None,
            HostChoice::Named(name) if Path::new(&name.text).is_dir() => {
                Some(name.text.clone().into())
            }
            HostChoice::Named(name) => Some(
                which(&name.text, self.path).ok_or_else(|| self.missing_compiler(&name.text))?,
            ),
            HostChoice::ForTarget => self.compiler_for_target()?,
        };
        if let Some(path) = &chosen {
            let path = roots::text(path)?;
            check_path(&path, &self.wanted.origin())?;
            self.facts.arguments.extend(["-ccbin".into(), path]);
        }
        Ok(chosen)
    }

    fn compiler_for_target(&mut self) -> Result<Option<PathBuf>> {
        // nvcc works with cl on Windows, and never elsewhere.
        let tool = self
            .cc()
            .try_get_compiler()
            .ok()
            .filter(|tool| tool.is_like_msvc() == cfg!(windows));
        let name = tool
            .as_ref()
            .map_or("c++".into(), |tool| tool.path().to_string_lossy());
        let mut path = tool.as_ref().and(which(&name, self.path));
        let is_needed =
            self.wanted.builds_host_code && !self.wanted.platform.target.contains("windows");
        if path.is_none() && is_needed {
            return Err(self.missing_compiler(&name));
        }
        if let Some(tool) = tool.as_ref().filter(|tool| tool.is_like_msvc()) {
            let pairs = tool
                .get_envs()
                .map(|(name, value)| format!("{}={}", name.display(), value.display()));
            self.facts.variables.extend(pairs);
            path = path.map(|cl| self.accepted_cl(cl));
            // nvcc would otherwise run Visual Studio's slow set-up script at every start.
            self.facts.arguments.push("--use-local-env".into());
        }
        Ok(path)
    }

    /// `cl`, or an older one if it is too new for the toolkit. The variables then lead to that one's files.
    fn accepted_cl(&mut self, cl: PathBuf) -> PathBuf {
        let Some(exchange) = Exchange::find(&cl, &self.wanted.nvcc.path) else {
            return cl;
        };
        // In a developer's prompt they are inherited. Of two settings the later one holds.
        let inherited = MSVC_VARIABLES
            .iter()
            .filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
        let all = inherited.chain(std::mem::take(&mut self.facts.variables));
        self.facts.variables = all.map(|pair| exchange.apply(&pair)).collect();
        exchange.apply(&cl.to_string_lossy()).into()
    }

    fn add_toolkit(&mut self, plan: &DryRun, chosen: Option<&Path>) -> Result<()> {
        let nvcc = &self.wanted.nvcc.path;
        let own_folder = nvcc.parent().unwrap_or(nvcc);
        // A wrapper's folder is not the toolkit's.
        let bin = Some(Path::new(plan.variable("_HERE_")))
            .filter(|dir| dir.is_dir())
            .unwrap_or(own_folder);
        self.facts.root = roots::text(bin.parent().unwrap_or(bin))?.into();
        let mut dirs: Vec<_> = std::env::split_paths(plan.variable("PATH")).collect();
        dirs.truncate(dirs.len().saturating_sub(self.path.len()));
        // A plan names cl without its folder.
        let cls_folder = chosen.filter(|_| cfg!(windows)).and_then(Path::parent);
        dirs.splice(0..0, cls_folder.map(PathBuf::from));
        self.facts.program_dirs = dirs;

        self.add_file(Component::Nvcc, nvcc.clone());
        if bin != own_folder {
            self.add_part(Component::WrappedNvcc, "", which("nvcc", &[bin.into()]));
        }
        self.add_file(Component::Profile, bin.join("nvcc.profile"));
        self.add_device_tools(plan)?;
        for file in children(Path::new(plan.variable("NVVMIR_LIBRARY_DIR"))) {
            self.add_file(Component::Libdevice, file);
        }
        // The last host step includes these, where no preprocessing pass shows them.
        let include = folders(plan, "INCLUDES", "-I")
            .into_iter()
            .rfind(|dir| !dir.ends_with("cccl"))
            .unwrap_or(self.facts.root.join("include"));
        for header in [Component::HostRuntimeHeader, Component::FatbinHeader] {
            self.add_file(header, include.join(header.name()));
        }
        self.add_file(Component::LinkStub, bin.join(Component::LinkStub.name()));
        self.facts.library_dirs = self.library_dirs(plan);
        Ok(())
    }

    fn add_device_tools(&mut self, plan: &DryRun) -> Result<()> {
        let dirs = self.nvccs_path();
        // Newer toolkits name cicc's folder, and older ones put it on the path.
        let named_cicc = Some(plan.variable("CICC_PATH")).filter(|dir| !dir.is_empty());
        match named_cicc.and_then(|dir| which("cicc", &[dir.into()])) {
            Some(cicc) => self.add_file(Component::Cicc, cicc),
            None => self.add_program(Component::Cicc, "cicc", &dirs),
        }
        for tool in [
            Component::Cudafe,
            Component::Ptxas,
            Component::Nvlink,
            Component::Fatbinary,
        ] {
            self.add_program(tool, tool.name(), &dirs);
        }
        let is_essential =
            |part: &&ToolFile| matches!(part.component, Component::Cicc | Component::Ptxas);
        let Some(missing) = self
            .parts
            .iter()
            .filter(is_essential)
            .find(|part| !part.path.is_file())
        else {
            return Ok(());
        };
        let nvcc = self.wanted.nvcc.path.display();
        let cause = format!(
            "the toolkit of `{nvcc}` has no {}",
            missing.component.name()
        );
        // conda's toolkits keep even their programs in the target's folder.
        let help = if Path::new(plan.variable("TOP")).is_dir() {
            "install all of it, or run `cargo cukiln toolchain install`"
        } else {
            TARGET_FILES_HELP
        };
        Err(Error::new(ErrorKind::Toolchain, cause, help))
    }

    fn library_dirs(&self, plan: &DryRun) -> Vec<PathBuf> {
        let mut dirs = folders(plan, "LIBRARIES", "-L");
        // Some of NVIDIA's wheels keep in `lib` what their profile looks for in `lib64`.
        let multiarch = format!("lib/{}-linux-gnu", self.wanted.platform.processor());
        for base in [Path::new(plan.variable("TOP")), &self.facts.root] {
            dirs.extend(["lib64", "lib", "lib/x64", &multiarch].map(|lib| base.join(lib)));
        }
        dirs.retain(|dir| dir.is_absolute());
        dirs.sort_by_key(|dir| dir.ends_with("stubs"));
        dirs
    }

    /// Adds the compiler that `plan` preprocesses with, and returns its path.
    fn add_host_compiler(&mut self, plan: &DryRun) -> Result<PathBuf> {
        let dirs = self.nvccs_path();
        let command = plan
            .commands
            .iter()
            .rfind(|command| command.contains(SOURCE));
        let name = command
            .and_then(|command| words::split(command).into_iter().next())
            .unwrap_or_default();
        let compiler = which(&name, &dirs).ok_or_else(|| self.missing_compiler(&name))?;
        self.add_part(Component::HostCompiler, &name, Some(compiler.clone()));
        if compiler
            .file_stem()
            .is_some_and(|stem| stem.eq_ignore_ascii_case("cl"))
        {
            self.add_msvc(&compiler);
        } else {
            self.add_gnu(&compiler, &dirs)?;
        }
        Ok(compiler)
    }

    fn add_msvc(&mut self, cl: &Path) {
        let banner = process::run(&mut Command::new(cl), self.dir)
            .map(|finished| finished.stderr)
            .unwrap_or_default();
        let is_version =
            |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
        let version = banner.split_whitespace().find(is_version);
        self.facts.host = format!("msvc {}", version.unwrap_or("unknown"));
        for library in [Component::MsvcFrontEnd, Component::MsvcBackEnd] {
            self.add_file(library, cl.with_file_name(library.name()));
        }
    }

    fn add_gnu(&mut self, compiler: &Path, dirs: &[PathBuf]) -> Result<()> {
        let said = self.ask(compiler, &["-v", "-E", "-x", "c++", "-"])?;
        self.facts.host = gnu::version(&said).unwrap_or("unknown host compiler".into());
        self.facts.system_includes = SearchPath::extract(&said).0.unwrap_or_default().angled;
        for wrapped in gnu::behind_wrapper(compiler, &said, dirs) {
            self.add_file(Component::WrappedHostCompiler, wrapped);
        }
        let runs_proper = |line: &&str| {
            line.starts_with(' ') && (line.contains("cc1plus") || line.contains(" -cc1 "))
        };
        let proper = said
            .lines()
            .find(runs_proper)
            .and_then(|line| which(words::split(line).first()?, dirs));
        self.add_part(Component::CompilerProper, "", proper);
        self.add_helper(Component::CCompilerProper, compiler, "cc1", dirs);
        self.add_helper(Component::Assembler, compiler, "as", dirs);
        Ok(())
    }

    /// Only libraries need these, so one that is missing is not an error here.
    fn add_link_tools(&mut self, compiler: &Path, is_chosen: bool) {
        if !self.facts.dialect().is_transparent() {
            // cl runs the linker, and the archiver must be of the same Visual Studio.
            self.add_file(Component::LinkDriver, compiler.into());
            self.add_file(Component::Linker, compiler.with_file_name("link.exe"));
            self.add_file(Component::Archiver, compiler.with_file_name("lib.exe"));
            return;
        }
        let name = if is_chosen {
            compiler.to_string_lossy()
        } else {
            "g++".into()
        };
        self.add_program(Component::LinkDriver, &name, self.path);
        if let Some(driver) = which(&name, self.path) {
            self.add_helper(Component::Linker, &driver, "ld", self.path);
            self.add_helper(Component::Collect2, &driver, "collect2", self.path);
        }
        let archiver = match self.cc().try_get_archiver() {
            Ok(command) => command.get_program().to_string_lossy().into_owned(),
            Err(_) => "ar".into(),
        };
        self.add_program(Component::Archiver, &archiver, self.path);
    }
}

/// The folders that follow `flag` in one of the plan's variables.
fn folders(plan: &DryRun, variable: &str, flag: &str) -> Vec<PathBuf> {
    let words = words::split(plan.variable(variable));
    words
        .iter()
        .filter_map(|word| word.strip_prefix(flag))
        .map(PathBuf::from)
        .collect()
}
