//! How many compilers run at once.

use crate::source::file_name;
use crate::variable;
use std::path::Path;

/// Limits on the number of compilers. Cargo's own limit and cukiln's on memory apply too.
#[derive(Debug, Clone)]
pub struct ParallelConfig {
    share: f32,
    most: Option<usize>,
    least: usize,
    threaded_files: Vec<String>,
    nvcc_threads: usize,
}

impl Default for ParallelConfig {
    fn default() -> Self {
        Self {
            share: 0.5,
            most: None,
            least: 1,
            threaded_files: vec!["flash_api".into(), "cutlass".into()],
            nvcc_threads: 2,
        }
    }
}

fn chosen_by_user() -> Option<usize> {
    let count = |name| variable(name)?.parse::<usize>().ok();
    Some(
        count("CUDAFORGE_THREADS")
            .or(count("RAYON_NUM_THREADS"))?
            .max(1),
    )
}

impl ParallelConfig {
    /// Half of the processors.
    pub fn new() -> Self {
        Self::default()
    }

    /// This share of the processors, from 0 to 1.
    pub fn with_percentage(self, percentage: f32) -> Self {
        Self {
            share: percentage.clamp(0.0, 1.0),
            ..self
        }
    }

    /// This many, in place of a share.
    pub fn with_max_threads(self, max: usize) -> Self {
        Self {
            most: Some(max.max(1)),
            ..self
        }
    }

    /// At least this many, if there are as many processors.
    pub fn with_min_threads(self, min: usize) -> Self {
        Self {
            least: min.max(1),
            ..self
        }
    }

    /// Names the files for nvcc's `--threads`. It changes nothing here: that flag only spreads a source's archs, and a
    /// source has one.
    pub fn with_nvcc_thread_patterns<S: AsRef<str>>(
        self,
        patterns: &[S],
        num_nvcc_threads: usize,
    ) -> Self {
        let threaded_files = patterns
            .iter()
            .map(|pattern| pattern.as_ref().into())
            .collect();
        Self {
            threaded_files,
            nvcc_threads: num_nvcc_threads,
            ..self
        }
    }

    /// Whether one of those patterns is part of the path, or is a glob that matches it or its file name.
    pub fn should_use_nvcc_threads(&self, path_str: &str) -> bool {
        let is_glob_of = |pattern: &str, text| {
            pattern.contains(['*', '?', '['])
                && glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(text))
        };
        let name = file_name(Path::new(path_str));
        self.threaded_files.iter().any(|pattern| {
            path_str.contains(pattern) || is_glob_of(pattern, path_str) || is_glob_of(pattern, name)
        })
    }

    /// The number for `--threads`.
    pub fn nvcc_threads(&self) -> Option<usize> {
        (self.nvcc_threads > 0).then_some(self.nvcc_threads)
    }

    /// The number in `CUDAFORGE_THREADS` or `RAYON_NUM_THREADS`, or else what the settings come to.
    pub fn thread_count(&self) -> usize {
        if let Some(count) = chosen_by_user() {
            return count;
        }
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let share = (processors as f32 * self.share).ceil() as usize;
        self.most.unwrap_or(share).max(self.least).min(processors)
    }

    /// The most compilers that really run. A script names a share for fear of running out of memory, which needn't be
    /// feared where cukiln can watch that.
    pub(crate) fn jobs(&self) -> usize {
        let has_limit = chosen_by_user().or(self.most).is_some();
        if !has_limit && cukiln_build::stand_in::limits_memory() {
            usize::MAX
        } else {
            self.thread_count()
        }
    }

    /// There is no pool to set up, because cukiln schedules the compilers.
    pub fn init_thread_pool(&self) -> Result<(), std::convert::Infallible> {
        Ok(())
    }
}
