//! One build, from configuration to bundle: by compiling, or from a prebuilt bundle.

mod compile;
mod editor;
mod interface;
pub(crate) mod package;
mod prebuilt;
mod probe;
mod review;
mod trial;
mod watch;

/// The folder of a set's kept results, in its folder in `OUT_DIR`.
pub(crate) const KEPT: &str = "kept";

pub(crate) use probe::Probed;
pub(crate) use trial::Findings;
pub(crate) use watch::Watch;

use crate::base::roots::{self, OUT_DIR, Roots};
use crate::base::scratch::Scratch;
use crate::bundle::{Bundle, packing};
use crate::config::compiler::HostCompiler;
use crate::config::env::{self, Env};
use crate::config::{self, Config, Features, Package, Platform, Profile, Spanned, variables};
use crate::exec::Event;
use crate::exec::report::explain::Report;
use crate::fetch::Fetcher;
use crate::fetch::headers::Pin;
use crate::inputs::listing::Disk;
use crate::nvcc::Abilities;
use crate::nvcc::find::{self, FoundNvcc};
use crate::plan::archs::{self, ArchChoice};
use crate::plan::links::Finder;
use crate::plan::{Facts, Identity, Offered, Plan, Selection};
use crate::store::Cache;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::nearest;
use std::path::{Path, PathBuf};

/// What is settled before a build starts.
pub(crate) struct Session<'a> {
    pub env: Env,
    pub config: Config,
    pub config_file: Option<PathBuf>,
    /// Where relative paths start.
    pub project: PathBuf,
    /// The package that the set belongs to, if there is a Cargo.toml.
    pub package: Option<Package>,
    pub identity: Identity,
    pub headers: Vec<Pin>,
    /// A place for downloads that comes before the cache.
    pub download_dir: Option<PathBuf>,
    /// A folder beside the output, in which the results are kept too.
    pub kept_dir: Option<PathBuf>,
    /// Cargo's `opt-level`, for host code.
    pub opt_level: Option<String>,
    pub platform: Platform,
    pub features: Features,
    pub profile: Profile,
    pub jobs: usize,
    pub verify: bool,
    /// As in [`Facts`].
    pub every_entry: bool,
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

/// Whether a prebuilt bundle may stand in for compiling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prebuilts {
    MayServe,
    Ignored,
}

pub(crate) struct Product {
    pub plan: Plan,
    pub roots: Roots,
    pub bundle: Bundle,
    /// The folders of the toolkit's libraries.
    pub library_dirs: Vec<PathBuf>,
    pub watch: Watch,
    pub report: Report,
    /// The names that `CUKILN_ONLY` was tried on.
    pub offered: Offered,
}

impl Product {
    pub fn finder<'a>(&'a self, platform: &'a Platform) -> Finder<'a> {
        Finder {
            platform,
            roots: &self.roots,
            listing: &Disk,
            toolkit: &self.library_dirs,
        }
    }
}

impl<'a> Session<'a> {
    /// Reads `file`, if any, and lays `extra` over it. `package_dir` is the folder of Cargo.toml, if
    /// Cargo has said.
    pub fn new(
        file: Option<&Path>,
        extra: &Config,
        package_dir: Option<&Path>,
        on_event: &'a (dyn Fn(Event<'_>) + Sync),
    ) -> Result<Self> {
        let mut config = file.map(config::read).transpose()?.unwrap_or_default();
        config.overlay(extra);
        let folder = file
            .map_or(package_dir, Path::parent)
            .filter(|dir| !dir.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let project = PathBuf::from(roots::text(
            &folder.canonicalize().map_err(Error::io("open", folder))?,
        )?);
        let package = match package_dir {
            Some(dir) => Package::read(dir),
            None => Package::around(&project),
        };
        let folder_name = project.file_name().unwrap_or_default().to_string_lossy();
        let identity = Identity::new(
            &config,
            package
                .as_ref()
                .map_or(&folder_name, |package| &package.name),
        )?;
        let env = Env::default();
        Ok(Self {
            verify: env.switch("CUKILN_VERIFY")?,
            env,
            headers: Pin::all(&config.headers)?,
            download_dir: None,
            kept_dir: None,
            opt_level: None,
            config,
            config_file: file
                .and_then(Path::file_name)
                .map(|name| project.join(name)),
            project,
            package,
            identity,
            platform: Platform::native(),
            features: Features::Cargo,
            profile: Profile::Release,
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            every_entry: false,
            on_event,
        })
    }

    pub fn note(&self, text: &str) {
        (self.on_event)(Event::Note(text));
    }

    fn package_dir(&self) -> &Path {
        self.package
            .as_ref()
            .map_or(&self.project, |package| &package.dir)
    }

    /// Whether the crate came from a registry, so that whoever builds it doesn't edit it.
    pub fn is_published(&self) -> bool {
        self.package.as_ref().is_some_and(Package::is_published)
    }

    /// What `CUKILN_ONLY` wants of this package, if it applies.
    pub fn selection(&self) -> Result<Option<Selection>> {
        Selection::read(&self.env, Some(self.package_name()))
    }

    pub fn package_name(&self) -> &str {
        self.package
            .as_ref()
            .map_or(&self.identity.name, |package| &package.name)
    }

    /// An error for the first of `features` that Cargo.toml lacks, if there is a Cargo.toml.
    pub fn check_features<'f>(
        &self,
        features: impl IntoIterator<Item = &'f Spanned>,
    ) -> Result<()> {
        let Some(package) = &self.package else {
            return Ok(());
        };
        let known = Features::Only(package.feature_names().map(String::from).collect());
        match features
            .into_iter()
            .find(|feature| !known.has(&feature.text))
        {
            Some(Spanned { text, place }) => {
                let help = format!(
                    "did you mean `{}`?",
                    nearest(text, package.feature_names()).unwrap_or_default()
                );
                Err(Error::config(
                    place,
                    format!("Cargo.toml has no feature `{text}`"),
                    help,
                ))
            }
            None => Ok(()),
        }
    }

    /// Warns about conditions on unknown features. It is no error, because Bazel and Buck run build
    /// scripts with features of their own.
    pub fn note_unknown_features(&self) {
        if let Err(error) =
            self.check_features(self.config.clauses().flat_map(|clause| &clause.features))
        {
            self.note(&error.to_string());
        }
    }

    pub fn roots(&self) -> Result<Roots> {
        let mut roots = Roots::new(self.project.clone());
        if let Some(dir) = env::setting("OUT_DIR") {
            roots.add(OUT_DIR, Path::new(&dir))?;
        }
        Ok(roots)
    }

    fn host_compiler(&self) -> Result<HostCompiler> {
        HostCompiler::new(&self.config, &self.project, &self.platform, &self.env)
    }

    fn c_compiler(&self) -> Result<Option<HostCompiler>> {
        if !self.config.has_libraries(&self.features) {
            return Ok(None);
        }
        HostCompiler::for_c(&self.config, &self.project, &self.platform, &self.env)
    }

    /// The facts of a build that compiles nothing. `default_archs` apply if the user named none.
    pub fn facts<'f>(
        &'f self,
        toolkit: Option<&'f Abilities>,
        default_archs: impl FnOnce(ArchChoice) -> Vec<Spanned>,
    ) -> Result<Facts<'f>> {
        let archs = match archs::requested(&self.config.settings.archs, &self.env) {
            ArchChoice::These(archs) => archs,
            other => default_archs(other),
        };
        let mut facts = Facts {
            env: &self.env,
            features: &self.features,
            platform: &self.platform,
            listing: &Disk,
            archs,
            toolkit,
            compiles: false,
            cxx_arguments: Vec::new(),
            c_arguments: Vec::new(),
            fast: false,
            every_entry: self.every_entry,
            profile: self.profile,
            opt_level: self.opt_level.as_deref(),
            forced: config::debugging::settings(&self.env, self.package_name())?,
            specialises: true,
            headers: &self.headers,
            compresses: self.config.compress == Some(true),
        };
        if toolkit.is_some() {
            facts.cxx_arguments = self.host_compiler()?.arguments;
            facts.c_arguments = self
                .c_compiler()?
                .map_or_else(|| facts.cxx_arguments.clone(), |c| c.arguments);
        }
        Ok(facts)
    }

    /// The folder of the bundles that ship with the crate.
    pub fn shipped(&self) -> PathBuf {
        self.project.join(
            self.config
                .prebuilt
                .as_ref()
                .map_or("prebuilt", |spanned| &spanned.text),
        )
    }

    /// What fetches into the user's cache, or else into the folder `work`.
    pub fn with_fetcher<T>(
        &self,
        work: &Path,
        action: impl FnOnce(&Fetcher<'_>) -> Result<T>,
    ) -> Result<T> {
        let places = [
            self.download_dir.clone(),
            variables::cache()?.dir,
            Some(work.into()),
        ];
        action(&Fetcher {
            places: places.into_iter().flatten().collect(),
            show: &|text| (self.on_event)(Event::Download(text)),
        })
    }

    /// Fetches the pinned headers, and adds their folders to `roots`.
    fn add_headers(&self, roots: &mut Roots, work: &Path) -> Result<()> {
        for pin in &self.headers {
            let dir = self.with_fetcher(work, |fetcher| {
                pin.locate(&self.project, &self.env, fetcher)
            })?;
            pin.gaps(&dir).iter().for_each(|gap| self.note(gap));
            roots.add(&pin.root(), &dir)?;
        }
        Ok(())
    }

    fn scratch(&self, work: &Path, cache: &Cache<'_>) -> Result<Scratch> {
        let places = [
            Some(work.into()),
            cache.root().map(PathBuf::from),
            Some(std::env::temp_dir()),
        ];
        Scratch::new(places.into_iter().flatten())
    }

    /// Makes the bundle, working in the folder `work` if that will do.
    pub fn produce(&self, work: &Path, prebuilts: Prebuilts) -> Result<Product> {
        let notify = |text: &str| self.note(text);
        let mut cache = Cache::new(variables::cache()?, &notify);
        let compresses = self.config.compress == Some(true);
        if compresses {
            packing::check_feature()?;
        }
        let mut product = match prebuilts {
            Prebuilts::MayServe => self.reuse_or_compile(work, &mut cache),
            Prebuilts::Ignored => self.compile_with(&find::nvcc(&self.env)?, work, &mut cache),
        };
        if let (true, Ok(product)) = (compresses, &mut product) {
            product.bundle.compress(&cache, self.jobs)?;
        }
        cache.finish();
        product
    }

    fn compile_with(
        &self,
        nvcc: &FoundNvcc,
        work: &Path,
        cache: &mut Cache<'_>,
    ) -> Result<Product> {
        let scratch = self.scratch(work, cache)?;
        cache.fall_back_to(scratch.path().join("cache"));
        if let Some(dir) = &self.kept_dir {
            cache.add_kept(dir.clone());
        }
        // Cargo would store a password in it.
        if env::setting("CUKILN_REMOTE")
            .is_none_or(|url| variables::without_credentials(&url).1.is_none())
        {
            self.env.depend_on("CUKILN_REMOTE");
        }
        if let Some(Err(why)) = variables::team_cache().map(|team| cache.connect(team?)) {
            self.note(&format!("the team cache is not used: {why}"));
        }
        let product = self.compile(nvcc, work, cache, &scratch);
        cache.share();
        if product.is_ok() {
            cache.keep();
        }
        self.check_budgets(product?)
    }

    fn check_budgets(&self, product: Product) -> Result<Product> {
        // A kernel's code can depend on its neighbours', so a partial build proves nothing.
        if product
            .bundle
            .manifest
            .artifacts
            .iter()
            .any(|artifact| artifact.stamp.is_partial())
        {
            return Ok(product);
        }
        let findings = product.bundle.check_budgets(&product.plan, &self.platform);
        for unknown in &findings.unknown {
            self.note(unknown);
        }
        if findings.broken.is_empty() {
            return Ok(product);
        }
        let cause = findings.broken.join("\n");
        // Another toolkit makes other code, and someone who builds a published crate can't mend it.
        if self.is_published() {
            self.note(&cause);
            return Ok(product);
        }
        Err(Error::new(
            ErrorKind::Budget,
            cause,
            "change the kernel or its `__launch_bounds__`, or raise the `budget`",
        ))
    }
}
