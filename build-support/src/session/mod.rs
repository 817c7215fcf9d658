//! One build, from configuration to bundle: by compiling, or from a prebuilt bundle.

mod compile;
mod interface;
mod review;
mod watch;

pub(crate) use watch::Watch;

use crate::base::roots::{self, OUT_DIR, Roots};
use crate::base::scratch::Scratch;
use crate::bundle::Bundle;
use crate::bundle::prebuilt::{LINK_DIR, Prebuilt, Taken};
use crate::bundle::recipes::{self, Recipes};
use crate::config::compiler::HostCompiler;
use crate::config::env::{self, Env};
use crate::config::{self, Config, Features, Package, Platform, Profile, Typed, variables};
use crate::exec::Event;
use crate::exec::report::Report;
use crate::inputs::files::Files;
use crate::inputs::listing::Disk;
use crate::nvcc::{Abilities, find};
use crate::plan::archs::{self, ArchChoice};
use crate::plan::links::Finder;
use crate::plan::{Facts, Identity, Plan};
use crate::store::Cache;
use crate::{Error, Result};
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
    fn is_published(&self) -> bool {
        self.package.as_ref().is_some_and(Package::is_published)
    }

    /// An error for the first of `features` that Cargo.toml lacks, if there is a Cargo.toml.
    pub fn check_features<'f>(&self, features: impl IntoIterator<Item = &'f Typed>) -> Result<()> {
        let Some(package) = &self.package else {
            return Ok(());
        };
        let known = Features::Only(package.feature_names().map(String::from).collect());
        match features
            .into_iter()
            .find(|feature| !known.has(&feature.text))
        {
            Some(Typed { text, place }) => {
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
        default_archs: impl FnOnce(ArchChoice) -> Vec<Typed>,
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
            specialises: true,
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
                .map_or("prebuilt", |typed| &typed.text),
        )
    }

    /// Makes the bundle, working in the folder `work` if that will do.
    pub fn produce(&self, work: &Path, prebuilts: Prebuilts) -> Result<Product> {
        let notify = |text: &str| self.note(text);
        let mut cache = Cache::new(variables::cache()?, &notify);
        let may_reuse = prebuilts == Prebuilts::MayServe;
        let named = self.env.var("CUKILN_PREBUILT").filter(|_| may_reuse);
        let refusal = match named.map(|dir| self.reuse(&self.package_dir().join(dir), &cache)) {
            Some(Ok(product)) => return Ok(product),
            Some(Err(refusal)) => Some(refusal),
            None => None,
        };
        let nvcc = match (find::nvcc(&self.env), refusal) {
            (Ok(nvcc), None) => nvcc,
            (Ok(nvcc), Some(refusal)) => {
                self.note(&format!("compiling, because {}", refusal.cause()));
                nvcc
            }
            (Err(_), Some(refusal)) => return Err(refusal),
            (Err(missing), None) if may_reuse && self.shipped().is_dir() => {
                return self.reuse_shipped(&missing, &cache);
            }
            (Err(missing), None) => return Err(missing),
        };
        let places = [
            Some(work.into()),
            cache.root().map(PathBuf::from),
            Some(std::env::temp_dir()),
        ];
        let scratch = Scratch::new(places.into_iter().flatten())?;
        cache.fall_back_to(scratch.path().join("cache"));
        self.env.depend_on("CUKILN_REMOTE");
        if let Some(Err(why)) = variables::team_cache().map(|team| cache.connect(team?)) {
            self.note(&format!("the team cache is not used: {why}"));
        }
        let product = self.compile(&nvcc, &cache, &scratch);
        cache.finish();
        product
    }

    /// `missing` is why there is no nvcc. It is worth a note if a variable names one in vain.
    fn reuse_shipped(&self, missing: &Error, cache: &Cache<'_>) -> Result<Product> {
        if missing.kind() != crate::ErrorKind::NoToolkit {
            self.note(&format!(
                "trying the crate's prebuilt bundle, because {}",
                missing.cause()
            ));
        }
        self.reuse(&self.shipped(), cache)
    }

    fn reuse(&self, place: &Path, cache: &Cache<'_>) -> Result<Product> {
        const PLACE: &str = "the prebuilt bundle";
        let prebuilt = Prebuilt::open(place, &self.identity)?;
        Typed::new(&prebuilt.manifest.toolkit, PLACE).parse::<cukiln_stamp::CudaVersion>()?;
        let toolkit = recipes::toolkit_of(&prebuilt.manifest);
        let mut facts = self.facts(Some(&toolkit), |_| {
            vec![Typed::new(&prebuilt.manifest.archs, PLACE)]
        })?;
        facts.specialises = !prebuilt.is_of_first_release();
        let mut roots = self.roots()?;
        let plan = Plan::new(&self.config, &facts, &mut roots)?;
        let dir = prebuilt.dir.clone();
        let recipes = Recipes {
            plan: &plan,
            platform: &self.platform,
            roots: &roots,
        };
        let Taken { bundle, inputs } = prebuilt.take(recipes, &Files::new(&roots, cache))?;
        let mut watch = self.watch(&plan, &roots, inputs.iter().map(|seen| &**seen));
        watch.folders.insert(dir.clone());
        Ok(Product {
            plan,
            roots,
            bundle,
            library_dirs: vec![dir.join(LINK_DIR)],
            watch,
            report: Report::default(),
        })
    }
}
