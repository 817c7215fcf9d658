//! `package`: puts a set's bundle where it ships, or into archives that a build downloads.

use super::coverage::Coverage;
use super::{Request, Summary};
use crate::base::publish::{holds, update};
use crate::base::scratch::Scratch;
use crate::bundle::downloads::{self, Archive, Downloads};
use crate::bundle::prebuilt::LINK_DIR;
use crate::bundle::{Bundle, Folder};
use crate::config::{Package, variables};
use crate::exec::report::explain::Report;
use crate::fetch::archive;
use crate::fetch::tree::files_below;
use crate::session::package::{Answer, Handover, Question};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{children, is_bundle, read_limited, read_text_limited};
use cukiln_stamp::manifest::{self, Artifact, MAX_ARTIFACT_SIZE, Manifest};
use cukiln_stamp::{Target, Version};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Where a bundle goes.
#[derive(Default)]
pub struct Destination {
    /// The parent folder. The default is the crate's folder of prebuilt bundles.
    pub out: Option<PathBuf>,
    /// If this is given, only the manifest and an index go there.
    pub archives: Option<Archives>,
}

/// Archives for a static host.
pub struct Archives {
    /// The folder to write them to.
    pub dir: PathBuf,
    /// The URL that the folder's files will have, without their names.
    pub url: String,
    /// Whether each arch has an archive of its own.
    pub per_arch: bool,
}

/// A set that has been packaged.
pub struct Packaged {
    /// The bundle's folder and manifest.
    pub summary: Summary,
    /// The GPUs and drivers that it serves.
    pub coverage: Coverage,
    /// The oldest glibc that its libraries work with.
    pub glibc: Option<String>,
    /// Each archive, with its size.
    pub archives: Vec<(PathBuf, u64)>,
    /// The compressed size of the parent folder, which is how it counts in a crate.
    pub size: u64,
    /// The folders of the set's other versions.
    pub old_versions: Vec<PathBuf>,
}

/// What the check of a crate found.
#[derive(Default)]
pub struct Checked {
    /// Why a user would not get its kernels.
    pub faults: Vec<String>,
    /// The archives that could not be reached, perhaps because they are not uploaded yet.
    pub untried: Vec<String>,
    /// Whether a bundle's files are downloaded.
    pub has_downloads: bool,
}

impl Request<'_> {
    /// Builds each set into `<name>/<version>` below the destination.
    pub fn package(&self, destination: &Destination) -> Result<Vec<Packaged>> {
        if let Some(archives) = &destination.archives
            && !["https://", "http://", "file://"]
                .iter()
                .any(|start| archives.url.starts_with(start))
        {
            return Err(Error::config(
                "--url",
                "it must start with https://, http:// or file://",
                "name the folder that the archives will be in",
            ));
        }
        self.with_answers(Question::Bundles, |answers, mut report| {
            answers
                .iter()
                .map(|answer| ship(answer, destination, std::mem::take(&mut report)))
                .collect()
        })
    }

    /// Tries whether someone without a toolkit would get the crate's kernels.
    pub fn check_package(&self) -> Result<Checked> {
        self.with_answers(Question::Check, |answers, _| {
            let mut checked = Checked::default();
            for Answer { findings, .. } in answers {
                checked.faults.extend(findings.faults);
                checked.untried.extend(findings.untried);
                checked.has_downloads |= findings.has_downloads;
            }
            Ok(checked)
        })
    }

    fn with_answers<T>(
        &self,
        question: Question,
        finish: impl FnOnce(Vec<Answer>, Report) -> Result<T>,
    ) -> Result<T> {
        let scratch = Scratch::new(
            variables::cache()?
                .dir
                .into_iter()
                .chain([std::env::temp_dir()]),
        )?;
        let dir = scratch.dir(&crate::base::publish::unique_name())?;
        let handover = Handover {
            dir: dir.to_path_buf(),
            question,
        };
        let package = self
            .config
            .parent()
            .filter(|dir| dir.join("Cargo.toml").exists());
        let config = std::path::absolute(&self.config).map_err(Error::io("open", &self.config))?;
        if question == Question::Check
            && let Some(package) = config.parent().and_then(Package::around)
        {
            super::packed::copy(&package, &handover.packed())?;
        }
        let mut report = Report::default();
        match package {
            Some(package) if self.through_cargo || !self.config.exists() => {
                self.ask_build_script(&handover, package)?
            }
            _ => {
                report = handover
                    .answer(&mut self.session()?)?
                    .map(|product| product.report)
                    .unwrap_or_default()
            }
        }
        let answers = handover.answers();
        if answers.is_empty() {
            let help = "build.rs must call cukiln-build, and the features must turn its entries on";
            return Err(Error::new(
                ErrorKind::Config,
                "the build script built no kernel set",
                help,
            ));
        }
        finish(answers, report)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    read_limited(path, MAX_ARTIFACT_SIZE).map_err(Error::io("read", path))
}

fn read_manifest(dir: &Path) -> Result<Manifest> {
    Manifest::parse(manifest::FILE, &read(&dir.join(manifest::FILE))?)
        .map_err(|refusal| Error::new(ErrorKind::Io, refusal, "package it again"))
}

/// The version's own folder, unless a bundle for another host or CUDA major version has that.
fn folder_for(manifest: &Manifest, version_dir: &Path) -> PathBuf {
    let own = version_dir.join(manifest.flavour());
    let is_other = |first: Manifest| {
        let major = |manifest: &Manifest| manifest.toolkit.split('.').next().map(String::from);
        // A set may gain its first library, or lose its last.
        let targets = first.host_target().zip(manifest.host_target());
        major(&first) != major(manifest) || targets.is_some_and(|(one, other)| one != other)
    };
    if is_bundle(&own) || read_manifest(version_dir).is_ok_and(is_other) {
        own
    } else {
        version_dir.into()
    }
}

fn ship(
    Answer {
        staged, shipped, ..
    }: &Answer,
    destination: &Destination,
    report: Report,
) -> Result<Packaged> {
    let manifest = read_manifest(staged)?;
    let parent = destination.out.as_ref().unwrap_or(shipped);
    let parent = std::path::absolute(parent).map_err(Error::io("open", parent))?;
    let set_dir = parent.join(&manifest.origin.set);
    let dir = folder_for(
        &manifest,
        &set_dir.join(manifest.origin.version.to_string()),
    );
    let index = dir.join(downloads::FILE);
    if index.exists()
        && !read_text_limited(&index, manifest::MAX_SIZE)
            .is_ok_and(|text| text.starts_with(downloads::HEADER))
    {
        return Err(Error::new(
            ErrorKind::Io,
            format!("`{}` was not written by cukiln", index.display()),
            "move it",
        ));
    }
    let contents = manifest
        .artifacts
        .iter()
        .map(|artifact| read(&staged.join(&artifact.file)))
        .collect::<Result<_>>()?;
    let bundle = Bundle {
        manifest,
        contents,
        apis: Vec::new(),
    };
    let glibc = bundle.glibc();
    let toolkit_files: Vec<_> = files_below(staged)
        .into_iter()
        .filter(|file| file.starts_with(&format!("{LINK_DIR}/")))
        .collect();
    let mut written = Vec::new();
    if let Some(archives) = &destination.archives {
        let listed = write_archives(
            &bundle.manifest,
            &toolkit_files,
            staged,
            archives,
            &mut written,
        )?;
        bundle.write_manifest(&dir)?;
        update(&index, listed.to_string().as_bytes())?;
        for file in &toolkit_files {
            if holds(&dir.join(file), &read(&staged.join(file))?) {
                let _ = std::fs::remove_file(dir.join(file))
                    .and_then(|()| std::fs::remove_dir(dir.join(LINK_DIR)));
            }
        }
    } else {
        bundle.write(&dir, Folder::Users, 1)?;
        let _ = std::fs::remove_file(index);
        for file in &toolkit_files {
            update(&dir.join(file), &read(&staged.join(file))?)?;
        }
    }
    let is_other_version = |dir: &PathBuf| {
        let version = dir
            .file_name()
            .and_then(|name| name.to_str()?.parse::<Version>().ok());
        is_bundle(dir) && version.is_some_and(|version| version != bundle.manifest.origin.version)
    };
    // With `--out`, the parent may hold anything.
    let measured = if destination.out.is_some() {
        &set_dir
    } else {
        &parent
    };
    Ok(Packaged {
        coverage: Coverage::of(&bundle.manifest),
        glibc,
        archives: written,
        size: archive::pack(measured, &files_below(measured))
            .map_err(Error::io("read", measured))?
            .len() as u64,
        old_versions: children(&set_dir)
            .into_iter()
            .filter(is_other_version)
            .collect(),
        summary: Summary {
            path: dir,
            manifest: bundle.manifest,
            report,
        },
    })
}

/// The arch whose archive `artifact` goes in, if only a build for that arch needs it.
fn own_arch(artifact: &Artifact) -> Option<String> {
    match &artifact.stamp.target {
        Target::Gpu(arch) => Some(arch.to_string()),
        _ => {
            let first = artifact.stamp.device_code.as_ref()?.archs.first()?;
            artifact
                .file
                .contains(&format!(".{first}."))
                .then(|| first.to_string())
        }
    }
}

fn write_archives(
    manifest: &Manifest,
    toolkit_files: &[String],
    staged: &Path,
    archives: &Archives,
    written: &mut Vec<(PathBuf, u64)>,
) -> Result<Downloads> {
    let mut groups = BTreeMap::<Option<String>, Vec<String>>::new();
    for artifact in &manifest.artifacts {
        groups
            .entry(if archives.per_arch {
                own_arch(artifact)
            } else {
                None
            })
            .or_default()
            .push(artifact.file.clone());
    }
    for file in toolkit_files {
        groups.entry(None).or_default().push(file.clone());
    }
    let mut downloads = Downloads::of(manifest);
    for (arch, files) in groups {
        let bytes = archive::pack(staged, &files).map_err(Error::io("read", staged))?;
        let sha256 = archive::sha256_of(&bytes);
        // With its digest in its name, an archive never replaces one that a published crate points to.
        let parts = [
            Some(manifest.origin.set.clone()),
            Some(manifest.origin.version.to_string()),
            Some(manifest.flavour()),
            arch,
            Some(sha256[..8].into()),
        ];
        let name = format!(
            "{}.tar.gz",
            cukiln_stamp::text::join(parts.into_iter().flatten(), "-")
        );
        let path = archives.dir.join(&name);
        update(&path, &bytes)?;
        written.push((path, bytes.len() as u64));
        downloads.archives.push(Archive {
            url: format!("{}/{name}", archives.url.trim_end_matches('/')),
            sha256,
            files,
        });
    }
    Ok(downloads)
}
