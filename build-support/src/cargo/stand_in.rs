//! The way in for the stand-in for cudaforge, whose callers link and load by themselves. It is not part of the API.

use super::link;
use super::script::{Script, with_script};
use super::terminal::Terminal;
use crate::Result;
use crate::base::names::identifier;
use crate::config::env::Env;
use crate::config::{self, Config, FileSettings, Kind, Settings, Spanned, variables};
use crate::exec::Event;
use crate::fetch::Fetcher;
use crate::fetch::headers::{HeaderSource, Pin};
use crate::nvcc::{find, gpus};
use crate::session::{Prebuilts, Product};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Where errors say that a setting came from.
const PLACE: &str = "build.rs";

/// One call of nvcc for each source.
pub struct Job {
    /// Tells it from the script's other jobs.
    pub name: String,
    /// Each source, with its architectures, such as `90a`. PTX is made for the first alone.
    pub sources: Vec<(PathBuf, Vec<String>)>,
    /// nvcc's arguments.
    pub flags: Vec<String>,
    /// Header libraries, searched after the folders in `flags`.
    pub repositories: Vec<Repository>,
    /// The compiler.
    pub nvcc: PathBuf,
    /// How many compilers may run at once.
    pub jobs: usize,
}

/// Headers in a git repository.
pub struct Repository {
    /// Its name, as in `CUKILN_HEADERS_<NAME>`.
    pub name: String,
    /// Where it is cloned from.
    pub url: String,
    /// A commit or a tag.
    pub rev: String,
    /// The folders to search, after its top.
    pub include: Vec<String>,
    /// Other folders to fetch.
    pub extra: Vec<String>,
    /// Whether the submodules in those folders are fetched.
    pub is_recursive: bool,
    /// A checkout that is there already.
    pub copy: Option<PathBuf>,
    /// A place to keep it in, before cukiln's cache.
    pub home: Option<PathBuf>,
}

impl Repository {
    fn pin(&self) -> Pin {
        Pin {
            name: identifier(&self.name),
            source: HeaderSource::Git {
                url: self.url.clone(),
                rev: self.rev.clone(),
                folders: [&self.include[..], &self.extra].concat(),
                is_recursive: self.is_recursive,
            },
            include: [&[String::new()], &self.include[..]].concat(),
            is_lenient: true,
            copy: self.copy.clone(),
        }
    }

    /// Its folder, after fetching it if need be. `work` is used if the cache can't be.
    pub fn fetch(&self, work: &Path) -> Result<PathBuf> {
        let terminal = Terminal::open()?;
        let places = [
            self.home.clone(),
            variables::cache()?.dir,
            Some(work.into()),
        ];
        let fetcher = Fetcher {
            places: places.into_iter().flatten().collect(),
            show: &|text| terminal.show(Event::Download(text)),
        };
        self.pin().locate(
            &std::env::current_dir().unwrap_or_default(),
            &Env::default(),
            &fetcher,
        )
    }
}

/// The nvcc that cukiln would use.
pub fn nvcc() -> Result<PathBuf> {
    Ok(find::nvcc(&Env::default())?.path)
}

/// Whether compilers are kept within the memory that is free.
pub fn limits_memory() -> bool {
    crate::base::memory::available().is_some()
}

/// The first GPU's capability as one number, such as 86, if the driver sees any.
pub fn first_gpu() -> Option<usize> {
    let gpu = *gpus::capabilities(&Env::default()).first()?;
    Some((gpu.major * 10 + gpu.minor) as usize)
}

fn spanned(text: impl Into<String>) -> Spanned {
    Spanned::new(text, PLACE)
}

fn for_archs(kind: &str, archs: &[String]) -> Settings {
    Settings {
        archs: archs
            .iter()
            .map(|arch| spanned(format!("{kind}_{arch}")))
            .collect(),
        ..Settings::default()
    }
}

impl Job {
    /// Each source's PTX.
    pub fn ptx(&self) -> Result<Vec<Vec<u8>>> {
        let mut scope = crate::interface::Scope::default();
        let stem = |source: &Path| {
            identifier(
                &source
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .to_lowercase(),
            )
        };
        let names: Vec<_> = self
            .sources
            .iter()
            .map(|(source, _)| scope.unique(&stem(source)))
            .collect();
        let entries = self
            .sources
            .iter()
            .zip(&names)
            .map(|((source, archs), name)| {
                let mut entry = entry(Kind::Module, name, [source]);
                entry.own.settings = for_archs("compute", &archs[..1]);
                entry
            });
        self.run(entries.collect(), |_, product| {
            let files = product
                .bundle
                .manifest
                .artifacts
                .iter()
                .zip(&product.bundle.contents);
            let text_of = |name: &String| {
                files
                    .clone()
                    .find(|(artifact, _)| artifact.stamp.name == *name)
                    .map(|(_, text)| text)
            };
            // The first line is the stamp, which nvcc's own file lacks.
            let unstamped = |text: &Vec<u8>| {
                text.splitn(2, |byte| *byte == b'\n')
                    .last()
                    .unwrap_or_default()
                    .to_vec()
            };
            Ok(names.iter().filter_map(text_of).map(unstamped).collect())
        })
    }

    /// The archive of the sources' objects, and the place in it of each source's.
    pub fn library(&self) -> Result<(Vec<u8>, Vec<usize>)> {
        let mut library = entry(
            Kind::Static,
            &identifier(&self.name),
            self.sources.iter().map(|(source, _)| source),
        );
        library.cudart = Some(spanned("none"));
        for (source, archs) in &self.sources {
            library.files.push(FileSettings {
                sources: vec![spanned(source.to_string_lossy())],
                settings: for_archs("sm", archs),
            });
        }
        library.own.settings.archs = library
            .files
            .iter()
            .take(1)
            .flat_map(|file| file.settings.archs.clone())
            .collect();
        self.run(vec![library], |script, product| {
            link::expose_runtime(
                &script.session,
                product,
                &script.dir.join("link"),
                &mut script.directives,
            )?;
            let members = &product.plan.libraries[0].members;
            let real = |path: PathBuf| path.canonicalize().ok();
            let place = |(source, _): &(PathBuf, _)| {
                members.iter().position(|member| {
                    real(product.roots.path(&member.source)) == real(source.clone())
                })
            };
            Ok((
                product.bundle.contents.concat(),
                self.sources.iter().filter_map(place).collect(),
            ))
        })
    }

    fn run<T>(
        &self,
        entries: Vec<config::Entry>,
        collect: impl FnOnce(&mut Script<'_>, &Product) -> Result<T>,
    ) -> Result<T> {
        static JOBS: AtomicUsize = AtomicUsize::new(0);
        let package = config::env::setting("CARGO_PKG_NAME").unwrap_or_default();
        let config = Config {
            name: Some(spanned(format!(
                "{package}-{}-{}",
                JOBS.fetch_add(1, Ordering::Relaxed) + 1,
                identifier(&self.name)
            ))),
            bindings: Some(spanned("false")),
            settings: Settings {
                flags: self.flags.iter().map(spanned).collect(),
                are_arguments: true,
                archs: entries
                    .iter()
                    .take(1)
                    .flat_map(|entry| entry.own.settings.archs.clone())
                    .collect(),
                ..Settings::default()
            },
            entries,
            ..Config::default()
        };
        with_script(None, &config, |script| {
            let session = &mut script.session;
            session.jobs = session.jobs.min(self.jobs);
            // cudaforge leaves that to the script's flags.
            session.opt_level = None;
            session.headers = self.repositories.iter().map(Repository::pin).collect();
            session.download_dir = self
                .repositories
                .iter()
                .find_map(|repository| repository.home.clone());
            session.env.replace("NVCC", &self.nvcc.to_string_lossy());
            // cudaforge heeds none of these, or has read them itself.
            let target = session.platform.target.clone();
            for name in [
                "CXX",
                "CXXFLAGS",
                "CC",
                "CFLAGS",
                "ARFLAGS",
                "CUKILN_ARCHS",
                "CUDA_COMPUTE_CAP",
            ] {
                let forms = [
                    name.into(),
                    format!("HOST_{name}"),
                    format!("TARGET_{name}"),
                    format!("{name}_{target}"),
                    format!("{name}_{}", identifier(&target)),
                ];
                forms.iter().for_each(|form| session.env.replace(form, ""));
            }
            let product = script.session.produce(&script.dir, Prebuilts::Ignored)?;
            script.offer_names(&product)?;
            script.declare_inputs(&product.plan, &product.roots, &product.watch)?;
            collect(script, &product)
        })
    }
}

fn entry<'a>(
    kind: Kind,
    name: &str,
    sources: impl IntoIterator<Item = &'a PathBuf>,
) -> config::Entry {
    let mut entry = config::Entry {
        kind,
        place: PLACE.into(),
        name: Some(spanned(name)),
        ..config::Entry::default()
    };
    entry.own.sources = sources
        .into_iter()
        .map(|source| spanned(source.to_string_lossy()))
        .collect();
    entry
}
