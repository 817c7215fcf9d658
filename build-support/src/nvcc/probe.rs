//! Asks nvcc and the host compiler which programs they are made of. It runs once for a toolchain.

use super::find::which;
use super::{Choice, Part, Role};
use crate::base::scratch::children;
use crate::inputs::SearchPath;
use crate::plan::{Platform, check_path, flags::split};
use crate::store::Cache;
use crate::{Error, ErrorKind, Result, base::process, base::roots, store::key::Fields};
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) struct Probe<'a> {
    pub nvcc: &'a Path,
    pub choice: &'a Choice,
    pub platform: &'a Platform,
    pub path: &'a [PathBuf],
    pub dir: &'a Path,
    pub cache: &'a Cache<'a>,
    pub facts: Fields,
    pub parts: Vec<Part>,
}

impl Probe<'_> {
    /// Both streams of a program that must succeed.
    fn ask(&self, command: &mut Command) -> Result<String> {
        for name in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            command.env_remove(name);
        }
        let why = match process::run(command.current_dir(self.dir), self.dir) {
            Ok(finished) if finished.status.success() => return Ok(finished.output()),
            Ok(finished) => finished
                .output()
                .lines()
                .filter(|line| !line.starts_with("#$"))
                .collect::<Vec<_>>()
                .join("\n"),
            Err(error) => error.to_string(),
        };
        let what = format!(
            "`{}` does not work:\n{}",
            command.get_program().display(),
            why.trim()
        );
        let help = format!(
            "check the toolkit, and the host compiler ({}); NVCC_CCBIN chooses another",
            self.choice.origin()
        );
        Err(Error::new(ErrorKind::Toolchain, what, help))
    }

    /// Adds the file at `path`, which was found by searching for `searched` if that isn't empty.
    fn add(&mut self, role: Role, label: &str, searched: &str, path: Option<PathBuf>) {
        let path = path.unwrap_or_default();
        let state = crate::inputs::files::state(&path, self.cache).to_string();
        self.parts.push(Part {
            role,
            label: label.into(),
            searched: searched.into(),
            path,
            state,
        });
    }

    /// Adds a program that `driver` runs.
    fn add_helper(&mut self, role: Role, label: &str, driver: &Path, name: &str, dirs: &[PathBuf]) {
        let answer = self
            .ask(Command::new(driver).arg(format!("-print-prog-name={name}")))
            .unwrap_or_default();
        self.add(role, label, answer.trim(), which(answer.trim(), dirs));
    }

    fn cc(&self) -> cc::Build {
        let mut build = cc::Build::new();
        build
            .cpp(true)
            .target(&self.platform.target)
            .host(&self.platform.host)
            .opt_level(0)
            .debug(false)
            .out_dir(self.dir);
        build
            .cargo_metadata(false)
            .cargo_warnings(false)
            .emit_rerun_if_env_changed(false);
        build
            .no_default_flags(true)
            .inherit_rustflags(false)
            .warnings(false)
            .extra_warnings(false);
        build
    }

    pub fn run(&mut self) -> Result<()> {
        let version = self.ask(Command::new(self.nvcc).arg("--version"))?;
        let release = version.split_whitespace().find_map(|word| {
            word.strip_prefix('V')
                .filter(|v| v.parse::<cukiln_stamp::CudaVersion>().is_ok())
        });
        let not_nvcc = || {
            Error::new(
                ErrorKind::Toolchain,
                format!("`{}` is not nvcc", self.nvcc.display()),
                "check NVCC, CUDA_HOME and PATH",
            )
        };
        let release = release.ok_or_else(not_nvcc)?;
        let codes = self
            .ask(Command::new(self.nvcc).arg("--list-gpu-code"))
            .unwrap_or_default();
        let fast = self
            .ask(Command::new(self.nvcc).arg("--help"))?
            .contains("--Ofast-compile");
        self.facts
            .add("release", release)
            .add_all("arch", codes.split_whitespace())
            .add("fast", fast);

        let cxx = self.cc().try_get_compiler().ok();
        let missing = |name: &str| {
            let what = format!(
                "nvcc {release} needs a host compiler, and `{name}` ({}) was not found",
                self.choice.origin()
            );
            Error::new(
                ErrorKind::Toolchain,
                what,
                "install g++ (or Visual Studio's C++ tools), or set NVCC_CCBIN to a compiler",
            )
        };
        let ccbin = match self.choice {
            Choice::Default => None,
            Choice::Named(typed) if Path::new(&typed.text).is_dir() => {
                Some(PathBuf::from(&typed.text))
            }
            Choice::Named(typed) => {
                Some(which(&typed.text, self.path).ok_or_else(|| missing(&typed.text))?)
            }
            Choice::Cc(_) => {
                let name = cxx
                    .as_ref()
                    .map_or("c++".into(), |tool| tool.path().to_string_lossy());
                Some(which(&name, self.path).ok_or_else(|| missing(&name))?)
            }
        };
        let mut dry_run = Command::new(self.nvcc);
        if let Some(ccbin) = &ccbin {
            let ccbin = roots::text(ccbin)?;
            check_path(&ccbin, &self.choice.origin())?;
            dry_run.args(["-ccbin", &ccbin]);
            self.facts.add("ccbin", ccbin);
        }
        // cl.exe and link.exe need Visual Studio's variables.
        for (name, value) in cxx
            .iter()
            .filter(|tool| tool.is_like_msvc())
            .flat_map(|tool| tool.get_envs())
        {
            self.facts
                .add("env", format!("{}={}", name.display(), value.display()));
            dry_run.env(name, value);
        }
        let plan = self.ask(dry_run.args(["--dryrun", "-E", "probe.cu"]));
        let plan = plan.map_err(|error| {
            if ccbin.is_none() && which("gcc", self.path).is_none() {
                missing("gcc")
            } else {
                error
            }
        })?;
        let dirs = self.add_toolkit(&plan)?;

        let command = plan
            .lines()
            .rfind(|line| line.contains("probe.cu"))
            .and_then(|line| line.strip_prefix("#$ "))
            .unwrap_or_default();
        let name = split(command, "")
            .first()
            .map(|word| word.text.clone())
            .unwrap_or_default();
        let compiler = which(&name, &dirs).ok_or_else(|| missing(&name))?;
        self.add_host_compiler(&name, &compiler, &dirs)?;
        self.add_linker(cxx.as_ref(), ccbin.is_some().then_some(compiler));
        Ok(())
    }

    /// Adds the toolkit's programs, and returns the folders in which nvcc looks for programs.
    fn add_toolkit(&mut self, plan: &str) -> Result<Vec<PathBuf>> {
        let variable = |name: &str| {
            let value = plan.lines().rev().find_map(|line| {
                line.strip_prefix("#$ ")?
                    .strip_prefix(name)?
                    .strip_prefix('=')
            });
            value.unwrap_or_default().trim()
        };
        let here = Some(Path::new(variable("_HERE_")))
            .filter(|here| here.is_dir())
            .or(self.nvcc.parent())
            .unwrap_or(self.nvcc);
        let (root, top) = (here.parent().unwrap_or(here), Path::new(variable("TOP")));
        let dirs: Vec<_> = std::env::split_paths(variable("PATH")).collect();
        let own = &dirs[..dirs.len().saturating_sub(self.path.len())];
        self.facts
            .add("root", roots::text(root)?)
            .add_all("bin", own.iter().map(|dir| dir.display()));
        let dirs = [own, self.path].concat();
        // A wrapper is part of the toolchain too.
        self.add(Role::Fingerprint, "nvcc", "", Some(self.nvcc.into()));
        if here != self.nvcc.parent().unwrap_or(here) {
            self.add(
                Role::Fingerprint,
                "the nvcc behind the wrapper",
                "",
                which("nvcc", &[here.into()]),
            );
        }
        self.add(
            Role::Fingerprint,
            "nvcc.profile",
            "",
            Some(here.join("nvcc.profile")),
        );
        match which("cicc", &[variable("CICC_PATH").into()])
            .filter(|_| !variable("CICC_PATH").is_empty())
        {
            None => self.add(Role::Fingerprint, "cicc", "cicc", which("cicc", &dirs)),
            cicc => self.add(Role::Fingerprint, "cicc", "", cicc),
        }
        for name in ["cudafe++", "ptxas", "nvlink", "fatbinary"] {
            self.add(Role::Fingerprint, name, name, which(name, &dirs));
        }
        if let Some(part) = self
            .parts
            .iter()
            .find(|part| matches!(&*part.label, "cicc" | "ptxas") && !part.path.is_file())
        {
            let what = format!(
                "the toolkit of `{}` has no {}",
                self.nvcc.display(),
                part.label
            );
            return Err(Error::new(
                ErrorKind::Toolchain,
                what,
                "install all of it, or run `cargo cukiln toolchain install`",
            ));
        }
        for file in children(Path::new(variable("NVVMIR_LIBRARY_DIR"))) {
            self.add(Role::Fingerprint, "libdevice", "", Some(file));
        }
        let folders = |name, flag| {
            split(variable(name), "")
                .into_iter()
                .filter_map(move |word| Some(PathBuf::from(word.text.strip_prefix(flag)?)))
        };
        // nvcc's last host step includes these, where no preprocessing pass shows them.
        let include = folders("INCLUDES", "-I")
            .next_back()
            .unwrap_or_else(|| root.join("include"));
        for name in ["crt/host_runtime.h", "fatbinary_section.h"] {
            self.add(Role::Object, name, "", Some(include.join(name)));
        }
        self.add(
            Role::Object,
            "crt/link.stub",
            "",
            Some(here.join("crt/link.stub")),
        );
        // NVIDIA's wheels keep in `lib` what their profile looks for in `lib64`.
        let multiarch = format!(
            "lib/{}-linux-gnu",
            self.platform.target.split('-').next().unwrap_or_default()
        );
        let guessed = [top, root]
            .into_iter()
            .flat_map(|base| ["lib64", "lib", "lib/x64", &multiarch].map(|lib| base.join(lib)));
        let mut libraries: Vec<_> = folders("LIBRARIES", "-L").chain(guessed).collect();
        libraries.sort_by_key(|dir| dir.ends_with("stubs"));
        self.facts
            .add_all("lib", libraries.iter().map(|dir| dir.display()));
        Ok(dirs)
    }

    fn add_host_compiler(&mut self, name: &str, compiler: &Path, dirs: &[PathBuf]) -> Result<()> {
        self.facts.add("compiler", compiler.display());
        self.add(
            Role::Fingerprint,
            "the host compiler",
            name,
            Some(compiler.into()),
        );
        if self.platform.is_msvc() {
            let banner = process::run(&mut Command::new(compiler), self.dir)
                .map(|finished| finished.stderr)
                .unwrap_or_default();
            let version = banner
                .split_whitespace()
                .find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
            self.facts
                .add("host", format!("msvc {}", version.unwrap_or("unknown")));
            for proper in ["c1xx.dll", "c2.dll"] {
                self.add(
                    Role::Fingerprint,
                    proper,
                    "",
                    Some(compiler.with_file_name(proper)),
                );
            }
            return Ok(());
        }
        let said = self.ask(Command::new(compiler).args(["-v", "-E", "-x", "c++", "-"]))?;
        let version = ["gcc", "clang"].into_iter().find_map(|family| {
            let (_, rest) = said.split_once(&format!("{family} version "))?;
            let number: String = rest
                .chars()
                .take_while(|c| c.is_ascii_digit() || *c == '.')
                .take(24)
                .collect();
            Some(format!("{family} {number}"))
        });
        self.facts.add(
            "host",
            version.as_deref().unwrap_or("unknown host compiler"),
        );
        self.facts.add_all(
            "system include",
            SearchPath::extract(&said)
                .0
                .map(|search| search.angled)
                .unwrap_or_default(),
        );
        let proper = said.lines().find(|line| {
            line.starts_with(' ') && (line.contains("cc1plus") || line.contains(" -cc1 "))
        });
        let proper = proper.and_then(|line| which(&split(line, "").first()?.text, dirs));
        self.add(Role::Fingerprint, "the host compiler proper", "", proper);
        self.add_helper(Role::Object, "the C compiler proper", compiler, "cc1", dirs);
        self.add_helper(Role::Object, "the assembler", compiler, "as", dirs);
        Ok(())
    }

    /// Only libraries need these, so one that is missing is not an error here.
    fn add_linker(&mut self, cxx: Option<&cc::Tool>, chosen: Option<PathBuf>) {
        let name = chosen
            .as_deref()
            .or(cxx.map(cc::Tool::path))
            .unwrap_or(Path::new("c++"))
            .to_string_lossy()
            .into_owned();
        let linker = which(&name, self.path);
        self.facts.add_all(
            "linker argument",
            cxx.iter()
                .flat_map(|tool| tool.args())
                .map(|arg| arg.display()),
        );
        self.add(Role::Link, "the link driver", &name, linker.clone());
        if let Some(linker) = linker.filter(|_| !self.platform.is_msvc()) {
            self.add_helper(Role::Link, "the linker", &linker, "ld", self.path);
            self.add_helper(Role::Link, "collect2", &linker, "collect2", self.path);
        }
        let archiver = self.cc().try_get_archiver().map_or("ar".into(), |command| {
            command.get_program().to_string_lossy().into_owned()
        });
        self.add(
            Role::Link,
            "the archiver",
            &archiver,
            which(&archiver, self.path),
        );
    }
}
