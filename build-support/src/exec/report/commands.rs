//! The reports of `cukiln-nvcc`. Each source has its own, and one list says where they were built.

use super::explain::{Report, UnitReport};
use super::log::{Log, all_inputs};
use crate::base::frames;
use crate::store::{Bucket, Cache, Fields, Key};
use std::path::Path;
use std::time::Duration;

/// The name that stands for a set.
pub(in crate::exec) const SET: &str = "nvcc";
/// How many sources the list keeps.
const LENGTH: usize = 5000;

fn list_key() -> Key {
    Bucket::Report.key(&Fields::default().with("list", SET))
}

/// The output's folder is left out, so that a build in a new one is explained against the last.
fn report_key(source: &Path, output: &Path) -> Key {
    let name = output.file_name().unwrap_or_default().display();
    Bucket::Report.key(
        &Fields::default()
            .with("source", source.display())
            .with("output", name),
    )
}

/// The paths of each source and its output, the newest first.
fn entries(list: &[u8]) -> Vec<[&Path; 2]> {
    let paths = frames::texts(list).unwrap_or_default();
    paths
        .as_chunks()
        .0
        .iter()
        .map(|pair: &[&str; 2]| pair.map(Path::new))
        .collect()
}

/// Explains `log` against the last compile of the same source, and stores it in that one's place. Both paths are absolute.
pub(crate) fn record(cache: &Cache<'_>, source: &Path, output: &Path, log: &Log) -> UnitReport {
    let key = report_key(source, output);
    let is_new = cache.get_local(key).is_none();
    let logs = std::slice::from_ref(log);
    let mut report = Report::replace(cache, key, SET, logs, &all_inputs(logs));
    if is_new || !log.spans.is_empty() {
        add_to_list(cache, source, output);
    }
    report.units.swap_remove(0)
}

fn add_to_list(cache: &Cache<'_>, source: &Path, output: &Path) {
    // Many processes add to it at once. After a second without the lock, we risk the loss of a line.
    let _lock = (0..500).find_map(|attempt| {
        std::thread::sleep(Duration::from_millis(attempt.min(2)));
        cache.try_lock_entry(list_key())
    });
    let old = cache.get_local(list_key()).unwrap_or_default();
    let mut entries = entries(&old);
    entries.retain(|[other, made]| *other != source || made.file_name() != output.file_name());
    entries.insert(0, [source, output]);
    entries.truncate(LENGTH);
    let paths = entries
        .as_flattened()
        .iter()
        .map(|path| path.to_string_lossy().into_owned());
    cache.put(list_key(), &frames::encode(paths));
}

/// The last compile of each source that lies below `folder`, or whose output does.
pub(crate) fn last_below(cache: &Cache<'_>, folder: &Path) -> Option<Report> {
    let list = cache.get_local(list_key())?;
    let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let is_below = |path: &&Path| path.starts_with(folder) || path.starts_with(&real);
    let entries = entries(&list)
        .into_iter()
        .filter(|paths| paths.iter().any(is_below) && paths[0].exists());
    let reports =
        entries.filter_map(|[source, output]| Report::load(cache, report_key(source, output)));
    reports.reduce(|mut all, report| {
        all.units.extend(report.units);
        all.entries.extend(report.entries);
        all
    })
}
