//! `compile_commands.json`, from which clangd learns how to read the set's sources.
//!
//! clangd runs clang and not nvcc, so each command is clang's way to say what nvcc is told.

use super::Session;
use crate::base::publish::update;
use crate::base::roots::{Roots, TOOLKIT};
use crate::config::{Package, variables};
use crate::nvcc::Toolchain;
use crate::plan::{Archs, Argument, Options, Plan, extension};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_text_limited;
use cukiln_stamp::text::{list, quote};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const FILE: &str = "compile_commands.json";
/// With the set's name, this marks a command as ours.
const MARK: &str = "-D__CUKILN_SET__=";
/// Headers that clang's own CUDA support includes, and that not every toolkit has.
const MISSING_HEADERS: [&str; 2] = ["curand_mtgp32_kernel.h", "texture_fetch_functions.h"];
/// The release of CUDA that clang is told about, which decides only what it turns `<<<>>>` into. That last changed in
/// 10.1. The toolkit's own release won't do: clang takes one that is newer than itself for the oldest, and then calls
/// `cudaConfigureCall`, which is long gone. It does the same if it can't find the release, as in NVIDIA's wheels.
const LAUNCH_VERSION: &str = "10.1";

struct Editor<'a> {
    roots: &'a Roots,
    toolchain: &'a Toolchain,
    /// A folder with an empty file for each of [`MISSING_HEADERS`].
    spare_headers: PathBuf,
}

impl Editor<'_> {
    fn arguments(&self, source: &str, options: &Options, archs: &Archs) -> Vec<String> {
        let path = |name: &str| self.roots.path(name).display().to_string();
        let is_c = options.is_c(source);
        let mut arguments = vec![if is_c { "clang" } else { "clang++" }.to_owned()];
        if options.is_cuda(source) {
            arguments.extend(self.cuda_arguments(archs));
        }
        let standard = options
            .for_host_compiler()
            .into_iter()
            .rfind(|word| word.starts_with("-std="));
        arguments.extend(standard.or((!is_c).then(|| "-std=c++17".into())));
        for argument in &options.arguments {
            match argument {
                Argument::Include(dir) => arguments.push(format!("-I{}", path(dir))),
                Argument::SystemInclude(dir) => arguments.extend(["-isystem".into(), path(dir)]),
                Argument::Forced(file) => arguments.extend(["-include".into(), path(file)]),
                Argument::Define(define) => arguments.push(format!("-D{define}")),
                Argument::Undefine(name) => arguments.push(format!("-U{name}")),
                Argument::Host(word) if word.starts_with("-D") || word.starts_with("-I") => {
                    arguments.push(word.clone())
                }
                Argument::Flag(_) | Argument::Host(_) => {}
            }
        }
        let root = self.toolchain.root();
        let targets = cukiln_stamp::files::children(&root.join("targets"));
        for include in targets
            .iter()
            .map(PathBuf::as_path)
            .chain([root])
            .map(|dir| dir.join("include"))
        {
            // CUDA 13 moved Thrust, CUB and libcu++ a folder down. A distribution's are among the system's.
            for dir in [include.join("cccl"), include]
                .iter()
                .filter(|dir| dir.is_dir() && *dir != Path::new("/usr/include"))
            {
                arguments.extend(["-isystem".into(), dir.display().to_string()]);
            }
        }
        arguments
    }

    /// The device's side of the source, for the highest arch, which has the most code.
    fn cuda_arguments(&self, archs: &Archs) -> Vec<String> {
        let arch = archs
            .list
            .iter()
            .max_by_key(|arch| arch.capability())
            // clang knows no family archs. The exact one has all their instructions.
            .map(|arch| {
                arch.to_string()
                    .replace("compute_", "sm_")
                    .replace('f', "a")
            });
        let version = self.toolchain.version();
        let fixed = "-xcuda --cuda-device-only -nocudalib --no-cuda-version-check -Wno-unknown-cuda-version";
        let mut arguments: Vec<_> = fixed.split(' ').map(String::from).collect();
        arguments.extend(arch.map(|arch| format!("--cuda-gpu-arch={arch}")));
        arguments.extend([
            format!("--cuda-path={}", self.toolchain.root().display()),
            format!("-D__CUDACC_VER_MAJOR__={}", version.major),
            format!("-D__CUDACC_VER_MINOR__={}", version.minor),
            "-Xclang".into(),
            format!("-target-sdk-version={LAUNCH_VERSION}"),
            "-idirafter".into(),
            self.spare_headers.display().to_string(),
        ]);
        arguments
    }
}

impl Session<'_> {
    /// Whether each build writes the file. Nobody edits a published crate, whose folder must stay as it is.
    pub(super) fn keeps_compile_commands(&self) -> Result<bool> {
        const VARIABLE: &str = "CUKILN_COMPILE_COMMANDS";
        if self.is_published() {
            return Ok(false);
        }
        if self.env.var(VARIABLE).is_some() {
            self.env.switch(VARIABLE)
        } else {
            Ok(self.config.compile_commands == Some(true))
        }
    }

    /// Writes the file without compiling, and returns its path.
    pub fn compile_commands(&self, work: &Path) -> Result<PathBuf> {
        let toolchain = self.probed_toolchain(work)?;
        let mut roots = self.roots()?;
        roots.add(TOOLKIT, toolchain.root())?;
        self.add_headers(&mut roots, work)?;
        let plan = self.plan(&toolchain, false, &mut roots)?;
        self.write_compile_commands(&plan, &roots, &toolchain)
    }

    /// The file, and what marks this set's commands in it. A workspace has one, at its top, unless another program's is there.
    fn place_of_commands(&self) -> (PathBuf, String) {
        let (own, mark) = (
            self.project.join(FILE),
            format!("{MARK}{}", self.identity.name),
        );
        let top = self.package.as_ref().and_then(Package::workspace_above);
        match top.map(|top| top.join(FILE)) {
            Some(shared) if other_sets_lines(&shared, "").is_ok() => {
                // clangd would find an earlier file of ours first.
                if other_sets_lines(&own, &mark).is_ok_and(|others| others.is_empty()) {
                    let _ = std::fs::remove_file(own);
                }
                (shared, format!("{mark}/{}", self.package_name()))
            }
            _ => (own, mark),
        }
    }

    pub(super) fn write_compile_commands(
        &self,
        plan: &Plan,
        roots: &Roots,
        toolchain: &Toolchain,
    ) -> Result<PathBuf> {
        let home = variables::cache()?.dir.unwrap_or_else(std::env::temp_dir);
        let editor = Editor {
            roots,
            toolchain,
            spare_headers: home.join("editor"),
        };
        for name in MISSING_HEADERS {
            update(&editor.spare_headers.join(name), b"")?;
        }
        // Of a source that is built in several ways, the last counts: that of the highest arch.
        let mut commands = BTreeMap::new();
        for module in &plan.modules {
            let options = module.options.with_defines(module.variants[0].defines());
            for source in module
                .sources
                .iter()
                .filter(|source| extension(source) != "ptx")
            {
                commands.insert(source, editor.arguments(source, &options, &module.archs));
            }
        }
        for member in plan.libraries.iter().flat_map(|library| &library.members) {
            commands.insert(
                &member.source,
                editor.arguments(&member.source, &member.options, &member.archs),
            );
        }
        // The build scripts of a workspace run side by side.
        let lock = std::fs::File::create(editor.spare_headers.join("lock"));
        let _ = lock.as_ref().map(std::fs::File::lock);
        let (path, mark) = self.place_of_commands();
        let mut lines = other_sets_lines(&path, &mark)?;
        for (source, arguments) in commands {
            let file = roots.path(source).display().to_string();
            let arguments = list(
                arguments
                    .iter()
                    .chain([&mark, &"-c".into(), &file])
                    .map(|word| quote(word)),
            );
            let directory = quote(&self.project.display().to_string());
            lines.push(format!(
                r#"  {{"file": {}, "directory": {directory}, "arguments": [{arguments}]}}"#,
                quote(&file)
            ));
        }
        lines.sort();
        update(&path, format!("[\n{}\n]\n", lines.join(",\n")).as_bytes()).map(|()| path)
    }
}

/// The commands in the file at `path` that lack `mark`. It is an error if another program wrote the file.
fn other_sets_lines(path: &Path, mark: &str) -> Result<Vec<String>> {
    let text = match read_text_limited(path, 256 << 20) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        text => text.map_err(Error::io("read", path))?,
    };
    let commands: Vec<_> = text
        .lines()
        .filter(|line| !matches!(line.trim(), "" | "[" | "]"))
        .collect();
    if commands.iter().any(|line| !line.contains(MARK)) {
        let cause = format!(
            "`{}` was not written by cukiln, and would be overwritten",
            path.display()
        );
        return Err(Error::new(ErrorKind::Io, cause, "move it, or remove it"));
    }
    let others = commands
        .into_iter()
        .filter(|line| !line.contains(&quote(mark)));
    Ok(others
        .map(|line| line.trim_end_matches(',').into())
        .collect())
}
