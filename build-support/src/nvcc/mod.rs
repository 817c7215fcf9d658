//! The toolkit and the host compiler: which they are, and their fingerprint.
//!
//! What a probe learned is cached with the digest of every program. While those hold, no process is started.

pub(crate) mod find;
pub(crate) mod gpus;
mod probe;

use crate::base::scratch::Scratch;
use crate::cargo::watch::Watch;
use crate::config::env::{self, Env};
use crate::config::{Config, Typed};
use crate::plan::{Platform, check_path, flags};
use crate::store::Cache;
use crate::{
    Error, ErrorKind, Result, base::frames, base::process, base::roots, inputs::files,
    store::key::Fields,
};
use cukiln_stamp::{Capability, CudaVersion, Digest};
use find::{Found, which};
use std::path::{Path, PathBuf};
use std::{io::Read, process::Command};

/// Which keys a file of the toolchain is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// All of them.
    Fingerprint,
    /// Those of a library's objects.
    Object,
    /// Those of links and archives.
    Link,
}

struct Part {
    role: Role,
    label: String,
    /// The name that it was searched for by, if any.
    searched: String,
    path: PathBuf,
    state: String,
}

/// Who chooses the host compiler.
enum Choice {
    /// nvcc.
    Default,
    /// The user, by its path.
    Named(Typed),
    /// The `cc` crate, for this reason.
    Cc(String),
}

impl Choice {
    fn new(config: &Config, project: &Path, platform: &Platform, env: &Env) -> Result<Self> {
        let from =
            |name| flags::host_compiler(&flags::split(&env.var(name).unwrap_or_default(), name));
        let mut named: Option<Typed> = None;
        for flags in config.flag_lists() {
            match (flags::host_compiler(flags)?, &named) {
                (Some(new), Some(old)) if new.text != old.text => {
                    return Err(Error::config(
                        &new.place,
                        format!("{} names another host compiler", old.place),
                        "use one for the whole set",
                    ));
                }
                (new, _) => named = new.or(named),
            }
        }
        let variable = env
            .var("NVCC_CCBIN")
            .map(|path| Typed::new(path, "NVCC_CCBIN"));
        if let Some(mut typed) = from("NVCC_APPEND_FLAGS")?
            .or(named)
            .or(from("NVCC_PREPEND_FLAGS")?)
            .or(variable)
        {
            if typed.text.contains(['/', '\\']) {
                typed.text = roots::text(&project.join(&typed.text))?;
            }
            return Ok(Self::Named(typed));
        }
        Ok(
            match env
                .per_target("CXX", &platform.target, &platform.host)
                .into_iter()
                .next()
            {
                Some((name, _)) => Self::Cc(name),
                None if platform.target != platform.host || platform.is_msvc() => {
                    Self::Cc(format!("the target {}", platform.target))
                }
                None => Self::Default,
            },
        )
    }

    fn origin(&self) -> String {
        match self {
            Self::Default => "nvcc's default, from PATH".into(),
            Self::Named(Typed { place: origin, .. }) | Self::Cc(origin) => {
                format!("chosen by {origin}")
            }
        }
    }
}

pub(crate) struct Toolchain {
    nvcc: Found,
    choice: Choice,
    facts: Fields,
    parts: Vec<Part>,
}

/// Whether a program only passes its work on, to one that `PATH` may decide.
fn is_wrapper(path: &Path) -> bool {
    let mut start = [0; 2];
    let script = std::fs::File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && start == *b"#!";
    script
        || path
            .file_stem()
            .is_some_and(|name| name == "ccache" || name == "sccache" || name == "distcc")
}

impl Toolchain {
    pub fn new(
        nvcc: Found,
        config: &Config,
        project: &Path,
        platform: &Platform,
        env: &Env,
        cache: &Cache<'_>,
        scratch: &Scratch,
    ) -> Result<Self> {
        check_path(&roots::text(&nvcc.path)?, &nvcc.via)?;
        let (choice, path) = (Choice::new(config, project, platform, env)?, env.path());
        let mut question = Fields::default()
            .with("nvcc", nvcc.path.display())
            .with("target", &platform.target);
        let name = match &choice {
            Choice::Named(typed) => typed.text.as_str(),
            _ => "gcc",
        };
        let compiler = which(name, &path)
            .and_then(|path| path.canonicalize().ok())
            .unwrap_or_default();
        question
            .add("named", matches!(choice, Choice::Named(_)))
            .add("name", name)
            .add("compiler", compiler.display());
        for base in ["CXX", "CXXFLAGS", "AR", "CROSS_COMPILE"] {
            question.add_all(
                base,
                env.per_target(base, &platform.target, &platform.host)
                    .into_iter()
                    .map(|(_, value)| value),
            );
        }
        for name in [
            "GCC_EXEC_PREFIX",
            "COMPILER_PATH",
            "CICC_PATH",
            "NVVMIR_LIBRARY_DIR",
            "compiler-bindir",
        ] {
            question.add_all(name, env.var(name));
        }
        if is_wrapper(&nvcc.path) || is_wrapper(&compiler) || matches!(choice, Choice::Cc(_)) {
            question.add_all("PATH", env.var("PATH"));
        }
        let key = question.key("toolchain");
        let known = cache
            .get_local(key)
            .and_then(|bytes| decode(&bytes))
            .filter(|(facts, parts)| still_holds(facts, parts, &path, cache));
        let (facts, parts) = match known {
            Some(known) => known,
            None => {
                let dir = scratch.dir("probe")?;
                let (facts, parts) = Default::default();
                let mut probe = probe::Probe {
                    nvcc: &nvcc.path,
                    choice: &choice,
                    platform,
                    path: &path,
                    dir: &dir,
                    cache,
                    facts,
                    parts,
                };
                probe.run()?;
                cache.put_local(key, &encode(&probe.facts, &probe.parts));
                (probe.facts, probe.parts)
            }
        };
        Ok(Self {
            nvcc,
            choice,
            facts,
            parts,
        })
    }

    /// nvcc's version, such as `13.0.88`.
    pub fn release(&self) -> &str {
        self.facts.get("release")
    }

    pub fn version(&self) -> CudaVersion {
        self.release().parse().unwrap_or_default()
    }

    pub fn summary(&self) -> String {
        format!("nvcc {}, {}", self.release(), self.facts.get("host"))
    }

    pub fn root(&self) -> &Path {
        Path::new(self.facts.get("root"))
    }

    /// What nvcc compiles for, ascending. Empty if it can't say.
    pub fn capabilities(&self) -> Vec<Capability> {
        let capabilities: std::collections::BTreeSet<_> = self
            .facts
            .all("arch")
            .filter_map(|arch| arch.parse().ok())
            .collect();
        capabilities.into_iter().collect()
    }

    pub fn has_fast_compile(&self) -> bool {
        self.facts.get("fast") == "true"
    }

    /// Whether the host compiler has `-fmacro-prefix-map`.
    pub fn maps_prefixes(&self) -> bool {
        let (family, version) = self.facts.get("host").split_once(' ').unwrap_or_default();
        matches!(
            (
                family,
                version.split('.').next().unwrap_or_default().parse()
            ),
            ("gcc", Ok(8u32..)) | ("clang", Ok(10..))
        )
    }

    pub fn library_dirs(&self) -> Vec<PathBuf> {
        self.facts
            .all("lib")
            .map(PathBuf::from)
            .filter(|dir| dir.is_dir())
            .collect()
    }

    /// The contents, and never the paths, of the files with this role.
    pub fn fields(&self, role: Role) -> Fields {
        let mut fields = Fields::default();
        for part in self.parts.iter().filter(|part| part.role == role) {
            fields.add(&part.label, &part.state);
        }
        if role == Role::Link {
            fields.add_all("linker argument", self.linker_arguments());
        }
        fields
    }

    pub fn fingerprint(&self) -> Digest {
        self.fields(Role::Fingerprint).digest()
    }

    /// The host compiler's own header folders.
    pub fn system_includes(&self) -> impl Iterator<Item = &str> {
        self.facts.all("system include")
    }

    pub fn linker_arguments(&self) -> impl Iterator<Item = &str> {
        self.facts.all("linker argument")
    }

    /// Its files, and the places on `path` where another nvcc or host compiler could appear.
    pub fn watch(&self, path: &[PathBuf], watch: &mut Watch) {
        let files = self
            .parts
            .iter()
            .map(|part| &part.path)
            .chain([&self.nvcc.unresolved]);
        watch
            .files
            .extend(files.filter(|file| file.is_file()).cloned());
        let rivals = path
            .iter()
            .filter(|dir| dir.is_absolute() && cfg!(unix))
            .flat_map(|dir| ["nvcc", "gcc"].map(|name| dir.join(name)));
        watch.missing.extend(rivals.filter(|rival| !rival.exists()));
    }

    /// The path of the program with this label.
    pub fn program(&self, label: &str) -> Result<&Path> {
        let part = self
            .parts
            .iter()
            .find(|part| part.label == label && part.path.is_file());
        let help =
            "install the toolkit's other programs, g++ and binutils; CXX and AR choose others";
        part.map(|part| part.path.as_path())
            .ok_or_else(|| Error::new(ErrorKind::Toolchain, format!("{label} was not found"), help))
    }

    /// A command that runs `program`, through `launcher` if there is one.
    pub fn command(&self, program: &Path, launcher: &[String]) -> Command {
        let mut command = Command::new(launcher.first().map_or(program, Path::new));
        if let [_, arguments @ ..] = launcher {
            command.args(arguments).arg(program);
        }
        command.envs(
            self.facts
                .all("env")
                .filter_map(|pair| pair.split_once('=')),
        );
        command
    }

    /// A command that runs nvcc with the host compiler that was asked for.
    pub fn nvcc(&self, launcher: &[String]) -> Command {
        let mut command = self.command(&self.nvcc.path, launcher);
        command.args(self.facts.all("ccbin").flat_map(|ccbin| ["-ccbin", ccbin]));
        command
    }

    /// As `nvcc`, for a command that runs in `dir` and must not show where the toolkit is. nvlink records the toolkit's
    /// library folders in its output, and nvcc derives those from the name that it was started by.
    pub fn nvcc_from(&self, dir: &Path) -> Command {
        #[cfg_attr(not(unix), allow(unused_mut))]
        let mut command = self.nvcc(&[]);
        command.current_dir(dir);
        #[cfg(unix)]
        if let Ok(inside) = self.nvcc.path.strip_prefix(self.root())
            && std::os::unix::fs::symlink(self.root(), dir.join("toolkit")).is_ok()
        {
            std::os::unix::process::CommandExt::arg0(
                &mut command,
                Path::new("toolkit").join(inside),
            );
        }
        command
    }

    /// The remedy, if nvcc's `output` says that it rejects the host compiler.
    pub fn host_compiler_help(&self, output: &str) -> Option<String> {
        let signs = [
            "unsupported GNU version",
            "unsupported clang version",
            "unsupported Microsoft Visual Studio version",
        ];
        signs.iter().any(|sign| output.contains(sign)).then(|| {
            let (release, host, path) = (self.release(), self.facts.get("host"), self.facts.get("compiler"));
            format!(
                "nvcc {release} does not support {host} (`{path}`, {}): set NVCC_CCBIN to a compiler that it does, or use a newer toolkit",
                self.choice.origin()
            )
        })
    }
}

fn encode(facts: &Fields, parts: &[Part]) -> Vec<u8> {
    let part = |Part {
                    role,
                    label,
                    searched,
                    path,
                    state,
                }: &Part| {
        frames::encode([
            &(*role as u8).to_string(),
            label,
            searched,
            &path.display().to_string(),
            state,
        ])
    };
    frames::encode([facts.encode()].into_iter().chain(parts.iter().map(part)))
}

fn decode(bytes: &[u8]) -> Option<(Fields, Vec<Part>)> {
    let part = |bytes: &&[u8]| {
        let [role, label, searched, path, state] = frames::texts(bytes)?.try_into().ok()?;
        let role =
            *[Role::Fingerprint, Role::Object, Role::Link].get(role.parse::<usize>().ok()?)?;
        Some(Part {
            role,
            label: label.into(),
            searched: searched.into(),
            path: path.into(),
            state: state.into(),
        })
    };
    let frames = frames::decode(bytes)?;
    let (facts, parts) = frames.split_first()?;
    Some((
        Fields::decode(facts)?,
        parts.iter().map(part).collect::<Option<_>>()?,
    ))
}

/// Whether each search would find the same program, and each program is as it was.
fn still_holds(facts: &Fields, parts: &[Part], path: &[PathBuf], cache: &Cache<'_>) -> bool {
    let dirs: Vec<_> = facts
        .all("bin")
        .map(PathBuf::from)
        .chain(path.iter().cloned())
        .collect();
    parts.iter().all(|part| {
        let real = |path: &Path| path.canonicalize().ok();
        let found = || {
            which(
                &part.searched,
                if part.role == Role::Link { path } else { &dirs },
            )
        };
        let same_program =
            part.searched.is_empty() || found().and_then(|found| real(&found)) == real(&part.path);
        same_program && files::state(&part.path, cache).to_string() == part.state
    })
}

/// A toolchain, for people.
#[derive(Clone, Debug)]
pub struct Description {
    /// The path of nvcc.
    pub nvcc: PathBuf,
    /// What led to it.
    pub via: String,
    /// nvcc's version.
    pub release: String,
    /// The host compiler's family and version.
    pub host: String,
    /// The host compiler's path, and who chose it.
    pub host_origin: String,
    /// The toolchain fingerprint.
    pub fingerprint: String,
    /// What it compiles for.
    pub capabilities: Vec<Capability>,
    /// Why it can't compile an empty file, if it can't.
    pub problem: Option<String>,
}

fn describe_one(nvcc: Found, env: &Env) -> Result<Description> {
    let (cache, scratch) = (
        Cache::local(&|_| ())?,
        Scratch::new([std::env::temp_dir()])?,
    );
    let platform = Platform {
        target: env::host_triple(),
        host: env::host_triple(),
    };
    let toolchain = Toolchain::new(
        nvcc.clone(),
        &Config::default(),
        Path::new("."),
        &platform,
        env,
        &cache,
        &scratch,
    )?;
    let dir = scratch.dir("trial")?;
    let trial = std::fs::write(dir.join("empty.cu"), "")
        .and_then(|()| {
            process::run(
                toolchain
                    .nvcc(&[])
                    .args(["-ptx", "empty.cu"])
                    .current_dir(&*dir),
                &dir,
            )
        })
        .map_err(Error::io("run", &nvcc.path))?;
    Ok(Description {
        nvcc: nvcc.path,
        via: nvcc.via,
        release: toolchain.release().into(),
        host: toolchain.facts.get("host").into(),
        host_origin: format!(
            "{}, {}",
            toolchain.facts.get("compiler"),
            toolchain.choice.origin()
        ),
        fingerprint: toolchain.fingerprint().to_string(),
        capabilities: toolchain.capabilities(),
        problem: (!trial.status.success()).then(|| {
            toolchain
                .host_compiler_help(&trial.stderr)
                .unwrap_or(trial.stderr)
        }),
    })
}

/// The toolchain that a build would use.
pub fn describe() -> Result<Description> {
    let env = Env::default();
    describe_one(find::nvcc(&env)?, &env)
}

/// Every toolkit that can be found, in order of precedence.
pub fn toolkits() -> Vec<Result<Description>> {
    let (env, mut seen) = (Env::default(), std::collections::HashSet::new());
    let distinct = find::all(&env).filter(|found| {
        found
            .as_ref()
            .map_or(true, |found| seen.insert(found.path.clone()))
    });
    distinct.map(|found| describe_one(found?, &env)).collect()
}
