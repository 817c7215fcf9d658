//! The builder.

use crate::source::file_name;
use crate::toolkit::{find_nvcc, root_of};
use crate::{
    ComputeCapability, DependencyManager, Error, ExternalDependency, ParallelConfig, Result,
    SourceSelector, archive, variable,
};
use cukiln_build::stand_in::Job;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

/// Compiles `.cu` files into PTX or into a static library.
#[derive(Debug)]
pub struct KernelBuilder {
    nvcc: Option<PathBuf>,
    archs: ComputeCapability,
    sources: SourceSelector,
    dependencies: DependencyManager,
    parallel: ParallelConfig,
    out_dir: PathBuf,
    arguments: Vec<String>,
}

impl Default for KernelBuilder {
    fn default() -> Self {
        Self {
            nvcc: None,
            archs: ComputeCapability::new(),
            sources: SourceSelector::new(),
            dependencies: DependencyManager::new(),
            parallel: ParallelConfig::new(),
            out_dir: variable("OUT_DIR").unwrap_or("target/debug".into()).into(),
            arguments: Vec::new(),
        }
    }
}

impl KernelBuilder {
    /// With nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds every `.cu` file below `dir`.
    pub fn source_dir<P: AsRef<Path>>(mut self, dir: P) -> Self {
        self.sources = self.sources.add_directory(dir);
        self
    }

    /// Adds these files.
    pub fn source_files<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, files: I) -> Self {
        self.sources = self.sources.add_files(files);
        self
    }

    /// Adds the `.cu` files that a glob matches.
    pub fn source_glob(mut self, pattern: &str) -> Self {
        self.sources = self.sources.add_glob(pattern);
        self
    }

    /// See [`SourceSelector::exclude`].
    pub fn exclude(mut self, patterns: &[&str]) -> Self {
        self.sources = self.sources.exclude(patterns);
        self
    }

    /// See [`SourceSelector::watch`].
    pub fn watch<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, paths: I) -> Self {
        self.sources = self.sources.watch(paths);
        self
    }

    /// Sets the arch, with its automatic suffix.
    pub fn compute_cap(mut self, cap: usize) -> Self {
        self.archs = self.archs.with_default(cap);
        self
    }

    /// Sets the arch, as in `90a`.
    pub fn compute_cap_arch(mut self, arch: &str) -> Self {
        self.archs = self.archs.with_default_arch(arch);
        self
    }

    /// Sets the arch of the files whose names match, with its automatic suffix.
    pub fn with_compute_override(mut self, pattern: &str, cap: usize) -> Self {
        self.archs = self.archs.with_override(pattern, cap);
        self
    }

    /// Sets the arch of the files whose names match, as in `90a`.
    pub fn with_compute_override_arch(mut self, pattern: &str, arch: &str) -> Self {
        self.archs = self.archs.with_override_arch(pattern, arch);
        self
    }

    /// The arch's number, if it is set or can be detected.
    pub fn get_compute_cap(&self) -> Option<usize> {
        Some(self.archs.get_default().ok()?.base)
    }

    /// Sets the arch, and forgets those of single files.
    pub fn set_compute_cap(&mut self, cap: usize) {
        self.archs = ComputeCapability::new().with_default(cap);
    }

    /// Fails now if the arch is neither set nor to be detected.
    pub fn require_explicit_compute_cap(self) -> Result<Self> {
        match self.archs.get_default() {
            Err(error) if variable("CUDA_COMPUTE_CAP").is_none() => Err(error),
            _ => Ok(self),
        }
    }

    /// Adds CUTLASS's headers, and defines `USE_CUTLASS` in a library.
    pub fn with_cutlass(mut self, commit: Option<&str>) -> Self {
        self.dependencies = self.dependencies.with_cutlass(commit);
        self
    }

    /// Adds a repository's headers.
    pub fn with_git_dependency(
        mut self,
        name: &str,
        repo: &str,
        commit: &str,
        include_paths: Vec<&str>,
        extra_paths: Vec<&str>,
        recurse_submodules: bool,
    ) -> Self {
        self.dependencies = self.dependencies.with_git_dependency(
            name,
            repo,
            commit,
            include_paths,
            extra_paths,
            recurse_submodules,
        );
        self
    }

    /// Fetches one of those by its name, and returns its folder.
    pub fn fetch_git_dependency(&self, name: &str) -> Result<PathBuf> {
        self.dependencies.fetch_dependency(name, &self.out_dir)
    }

    /// Adds a folder of headers.
    pub fn include_path<P: Into<PathBuf>>(mut self, path: P) -> Self {
        self.dependencies = self.dependencies.with_local_include(path);
        self
    }

    /// See [`ParallelConfig::with_percentage`].
    pub fn thread_percentage(mut self, percentage: f32) -> Self {
        self.parallel = self.parallel.with_percentage(percentage);
        self
    }

    /// See [`ParallelConfig::with_max_threads`].
    pub fn max_threads(mut self, max: usize) -> Self {
        self.parallel = self.parallel.with_max_threads(max);
        self
    }

    /// See [`ParallelConfig::with_nvcc_thread_patterns`].
    pub fn nvcc_thread_patterns<S: AsRef<str>>(
        mut self,
        patterns: &[S],
        num_nvcc_threads: usize,
    ) -> Self {
        self.parallel = self
            .parallel
            .with_nvcc_thread_patterns(patterns, num_nvcc_threads);
        self
    }

    /// Sets the folder of the PTX and the objects. The default is `OUT_DIR`.
    pub fn out_dir<P: Into<PathBuf>>(mut self, dir: P) -> Self {
        self.out_dir = dir.into();
        self
    }

    /// Adds an argument for nvcc.
    pub fn arg(mut self, arg: &str) -> Self {
        self.arguments.push(arg.into());
        self
    }

    /// Adds arguments for nvcc.
    pub fn args<I: IntoIterator<Item = S>, S: AsRef<str>>(mut self, args: I) -> Self {
        self.arguments
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// It has no effect. Scripts call it to avoid stale code, and cukiln's cache is never stale.
    pub fn no_incremental(self) -> Self {
        self
    }

    /// Uses the toolkit in this folder, if there is one.
    pub fn cuda_root<P: AsRef<Path>>(mut self, path: P) -> Self {
        let nvcc = path.as_ref().join("bin/nvcc");
        self.nvcc = nvcc.exists().then_some(nvcc).or(self.nvcc);
        self
    }

    /// Compiles the sources into the static library `out_file`. The script tells Cargo to link it.
    pub fn build_lib<P: Into<PathBuf>>(&self, out_file: P) -> Result<()> {
        let out_file = out_file.into();
        let mut job = self.job(
            out_file
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .trim_start_matches("lib"),
        )?;
        if job.sources.is_empty() {
            println!("cargo:warning=there are no sources, so no library was built");
            return Ok(());
        }
        job.flags.extend(
            self.dependencies
                .has_cutlass()
                .then(|| "-DUSE_CUTLASS".into()),
        );
        job.flags.extend(
            variable("TARGET")
                .is_some_and(|target| target.contains("msvc"))
                .then(|| "-D_USE_MATH_DEFINES".into()),
        );
        let sources = sources_of(&job);
        let (library, places) = job
            .library()
            .map_err(|error| Error::from_cukiln(&error, &sources))?;
        let objects = archive::objects(&library).unwrap_or_default();
        for (source, place) in sources.iter().zip(places) {
            let object = objects
                .get(place)
                .ok_or_else(|| Error::LinkingFailed("the library lacks an object".into()))?;
            update(&self.object_path(source), object)?;
        }
        update(&out_file, &library)
    }

    /// Compiles each source into `<its stem>.ptx`.
    pub fn build_ptx(&self) -> Result<PtxOutput> {
        let job = self.job("ptx")?;
        println!(
            "cargo:rustc-env=CUDA_INCLUDE_DIR={}",
            one_line(&root_of(&job.nvcc)?.join("include"))
        );
        let sources = sources_of(&job);
        if !sources.is_empty() {
            let texts = job
                .ptx()
                .map_err(|error| Error::from_cukiln(&error, &sources))?;
            for (source, text) in sources.iter().zip(texts) {
                update(&self.out_dir.join(format!("{}.ptx", stem(source))), &text)?;
            }
        }
        Ok(PtxOutput { sources })
    }

    fn job(&self, name: &str) -> Result<Job> {
        let nvcc = self.nvcc.clone().map_or_else(find_nvcc, Ok)?;
        std::fs::create_dir_all(&self.out_dir)?;
        for path in self
            .sources
            .watch_paths()
            .iter()
            .cloned()
            .chain(self.sources.searched_folders())
        {
            println!("cargo:rerun-if-changed={}", one_line(&path));
        }
        for name in ["CUDA_COMPUTE_CAP", "NVCC", "NVCC_CCBIN", "CUDA_HOME"] {
            println!("cargo:rerun-if-env-changed={name}");
        }
        // Detecting it starts a process, so that is done once, and only if a source needs it.
        let mut default = None;
        let mut sources = Vec::new();
        for source in self.sources.resolve()? {
            let own = self.archs.override_for(file_name(&source));
            let archs = match own.map(|arch| vec![arch]).or(default.clone()) {
                Some(archs) => archs,
                None => default.insert(self.archs.all_defaults()?).clone(),
            };
            sources.push((source, archs.iter().map(ToString::to_string).collect()));
        }
        let mut flags = vec!["--default-stream".into(), "per-thread".into()];
        flags.extend(
            self.arguments
                .iter()
                .cloned()
                .chain(self.dependencies.local_flags()),
        );
        flags.extend(variable("NVCC_CCBIN").map(|_| "-allow-unsupported-compiler".into()));
        let repositories = self
            .dependencies
            .repositories
            .iter()
            .map(ExternalDependency::repository)
            .collect();
        Ok(Job {
            name: name.into(),
            sources,
            flags,
            repositories,
            nvcc,
            jobs: self.parallel.jobs(),
        })
    }

    /// Where cudaforge leaves a source's object.
    fn object_path(&self, source: &Path) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        source.to_string_lossy().hash(&mut hasher);
        self.out_dir
            .join(format!("{}-{:x}.o", stem(source), hasher.finish()))
    }
}

fn sources_of(job: &Job) -> Vec<PathBuf> {
    job.sources
        .iter()
        .map(|(source, _)| source.clone())
        .collect()
}

fn stem(source: &Path) -> String {
    source
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// A line break would start another of Cargo's directives.
fn one_line(path: &Path) -> String {
    path.to_string_lossy().replace(['\n', '\r'], "\u{fffd}")
}

/// Writes a file unless it holds these bytes, so that nothing is rebuilt for its time alone.
fn update(path: &Path, bytes: &[u8]) -> Result<()> {
    if std::fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let described = |error: std::io::Error| {
        std::io::Error::new(
            error.kind(),
            format!("cannot write `{}`: {error}", path.display()),
        )
    };
    Ok(std::fs::write(path, bytes).map_err(described)?)
}

/// The PTX files of one build.
pub struct PtxOutput {
    sources: Vec<PathBuf>,
}

impl PtxOutput {
    /// Writes Rust with a constant for each file's text, such as `AFFINE` for `affine.cu`.
    pub fn write<P: AsRef<Path>>(&self, out: P) -> Result<()> {
        let mut source = String::new();
        for stem in self.sources.iter().map(|source| stem(source)) {
            let name = stem
                .to_uppercase()
                .replace(|c: char| !c.is_alphanumeric(), "_");
            source += &format!(
                "pub const {name}: &str = include_str!(concat!(env!(\"OUT_DIR\"), {:?}));\n",
                format!("/{stem}.ptx")
            );
        }
        update(out.as_ref(), source.as_bytes())
    }
}
