//! Makes the modules of the `[[module]]` entries.

use super::entries::{Active, EntrySource};
use super::host_flags::SourceKind;
use super::names::{self, Candidate};
use super::{Archs, Limit, Options, Planner, Variant, extension, variants};
use crate::config::flags::{FOR_FATBINARY, FOR_PTXAS};
use crate::{Error, Result};
use cukiln_stamp::Arch;
use cukiln_stamp::text::list;
use std::sync::Arc;

pub(crate) struct Module {
    pub name: String,
    /// One, unless the module is device-linked from several.
    pub sources: Vec<String>,
    pub archs: Archs,
    pub options: Arc<Options>,
    pub variants: Arc<[Variant]>,
    pub fatbin: bool,
    pub budget: Vec<Limit>,
    /// The `when` tables of its entry that don't hold, counted from one.
    pub unmet: Vec<usize>,
}

impl Module {
    /// The file of one image.
    pub fn image_file(&self, variant: &Variant, arch: Arch) -> String {
        let ending = if arch.is_ptx() { "ptx" } else { "cubin" };
        format!("{}.{arch}.{ending}", variant.of(&self.name))
    }

    pub fn fatbin_file(&self, variant: &Variant) -> String {
        format!("{}.fatbin", variant.of(&self.name))
    }
}

impl Active<'_> {
    /// The sources of each of its modules.
    fn groups(&self) -> std::slice::Chunks<'_, EntrySource> {
        let is_one_module = self.options.rdc && self.entry.name.is_some();
        self.sources
            .chunks(if is_one_module { self.sources.len() } else { 1 })
    }

    fn check_as_module(&self) -> Result<()> {
        let Self {
            entry,
            options,
            archs,
            sources,
            ..
        } = self;
        let wrong = |cause: &str, help: &str| Err(Error::config(&entry.place, cause, help));
        let has_cubin = |source: &EntrySource| {
            let archs = source.own_archs.as_ref().unwrap_or(archs);
            archs.list.iter().any(|arch| !arch.is_ptx())
        };
        let has_cubin = sources.iter().all(has_cubin);
        if entry.name.is_some() && self.groups().len() > 1 {
            let help = "remove it, and each file is a module named after its path; or add `rdc = true` to link them into one";
            return wrong("`name` needs an entry with one source", help);
        }
        let is_special =
            |source: &EntrySource| source.own_archs.is_some() || source.own_options.is_some();
        if self
            .groups()
            .any(|group| group.len() > 1 && group.iter().any(is_special))
        {
            return wrong(
                "sources that are linked into one module can't have settings of their own",
                "give the settings to the entry",
            );
        }
        if entry.no_pic
            || entry.cudart.is_some()
            || !entry.links.is_empty()
            || !entry.link_search.is_empty()
        {
            return wrong(
                "a module has no host code, so it takes no pic, cudart or links",
                "use those in a library",
            );
        }
        if entry.fatbin && !has_cubin {
            return wrong(
                "a fatbin needs a cubin to carry its stamp",
                "add an sm_ arch",
            );
        }
        if options.rdc && !has_cubin {
            return wrong(
                "only cubins can be device-linked, and this entry has PTX alone",
                "add an sm_ arch",
            );
        }
        if options.lto && sources.iter().any(|source| extension(&source.name) == "cu") {
            return wrong(
                "a module can't be built with -dlto",
                "remove the flag, or use a library with `rdc = true`",
            );
        }
        Ok(())
    }
}

impl Planner<'_> {
    /// Their names depend on each other, so all entries come at once.
    pub(super) fn add_modules(&mut self, entries: Vec<Active<'_>>) -> Result<()> {
        let mut candidates = Vec::new();
        for active in &entries {
            active.check_as_module()?;
            candidates.extend(active.groups().map(|group| Candidate {
                source: &group[0].name,
                stem: &group[0].name[group[0].stem_at..],
                chosen: active.entry.name.as_ref(),
                place: &active.entry.place,
            }));
        }
        let mut names = names::modules(&candidates)?.into_iter();
        for mut active in entries {
            let entry = active.entry;
            self.drop_unlinkable_archs(&mut active);
            self.note_lost_flags(&active);
            let variants = Arc::<[_]>::from(variants::expand(entry)?);
            self.count_units(
                active.sources.len() * variants.len() * active.archs.list.len(),
                &entry.place,
            )?;
            let options = Arc::new(self.with_compiler_arguments(&active.options, SourceKind::Cuda));
            for (group, name) in active.groups().zip(&mut names) {
                let EntrySource {
                    own_archs,
                    own_options,
                    ..
                } = &group[0];
                let options = match own_options {
                    Some(own) => Arc::new(self.with_compiler_arguments(own, SourceKind::Cuda)),
                    None => Arc::clone(&options),
                };
                self.plan.modules.push(Module {
                    name,
                    sources: group.iter().map(|source| source.name.clone()).collect(),
                    archs: own_archs.as_ref().unwrap_or(&active.archs).clone(),
                    options,
                    variants: Arc::clone(&variants),
                    fatbin: entry.fatbin,
                    budget: active.budget.clone(),
                    unmet: active.unmet.clone(),
                });
            }
        }
        self.plan.modules.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    fn drop_unlinkable_archs(&mut self, active: &mut Active<'_>) {
        let ptx: Vec<_> = active
            .archs
            .list
            .iter()
            .copied()
            .filter(|arch| arch.is_ptx())
            .collect();
        if active.options.rdc && !ptx.is_empty() {
            active.archs.list.retain(|arch| !arch.is_ptx());
            for own in active
                .sources
                .iter_mut()
                .filter_map(|source| source.own_archs.as_mut())
            {
                own.list.retain(|arch| !arch.is_ptx());
            }
            self.note(
                &active.entry.place,
                format!(
                    "{} is not built, because only cubins can be device-linked",
                    list(ptx)
                ),
            );
        }
    }

    /// Says which flags can't do for these modules what they do for nvcc's own fatbin.
    fn note_lost_flags(
        &mut self,
        Active {
            entry,
            options,
            archs,
            ..
        }: &Active<'_>,
    ) {
        let only_talks = |word: &String| {
            [
                "-v",
                "--verbose",
                "-w",
                "--warn",
                "-Werror",
                "--disable-warnings",
            ]
            .iter()
            .any(|start| word.starts_with(start))
        };
        let mut for_ptxas = options.passed_by(FOR_PTXAS);
        for_ptxas.retain(|word| !only_talks(word));
        for_ptxas.extend(
            options
                .flags()
                .filter(|flag| flag.trim_start_matches('-').starts_with("maxrregcount"))
                .map(String::from),
        );
        if let Some(ptx) = archs.list.iter().find(|arch| arch.is_ptx())
            && !for_ptxas.is_empty()
        {
            let note = format!(
                "the ptxas options `{}` reach the cubins, but not the driver when it compiles the {ptx} image: \
                 `__launch_bounds__` and `__maxnreg__` in the source reach both",
                for_ptxas.join(" ")
            );
            self.note(&entry.place, note);
        }
        let for_fatbinary = options.passed_by(FOR_FATBINARY);
        let mut words = options
            .flags()
            .chain(for_fatbinary.iter().map(String::as_str));
        if entry.fatbin && words.any(|word| word.trim_start_matches('-').starts_with("compress")) {
            self.note(&entry.place, "a module's fatbin is not compressed, whatever the flags say, because its stamp must be readable");
        }
    }
}
