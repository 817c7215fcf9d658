//! The chart of `build --timings`: one row for each unit, and one bar for each of its processes.

use crate::Result;
use crate::explain::slowest_first;
use cukiln_build::tool::{Report, Run, UnitReport, short_size};
use cukiln_stamp::files::read_text_limited;
use std::path::{Path, PathBuf};

const FILE: &str = "cukiln-timings.html";
/// How the file starts, by which an earlier chart is known.
const START: &str = "<!doctype html>\n<meta name=\"generator\" content=\"cukiln\">\n";
const STYLE: &str = "
body { font: 14px sans-serif; margin: 2em }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #ddd; padding: 3px 8px; text-align: left; white-space: nowrap }
.lanes { width: 60% }
.lane { position: relative; height: 14px; margin: 1px 0 }
.lane span { position: absolute; height: 100%; min-width: 1px }
.key span { padding: 2px 8px; color: white }
";
const COLOURS: [(&str, &str); 8] = [
    ("preprocess", "#767676"),
    ("split", "#9467bd"),
    ("parse", "#0e8a99"),
    ("front end", "#1f77b4"),
    ("ptxas", "#d9690a"),
    ("pack", "#8c564b"),
    ("compile", "#2c8c2c"),
    ("link", "#d62728"),
];

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Sorts a unit's processes into lanes, so that those which ran side by side don't overlap.
fn lanes(unit: &UnitReport) -> Vec<Vec<&Run>> {
    let mut runs: Vec<_> = unit.runs.iter().collect();
    runs.sort_by_key(|run| run.start);
    let mut lanes: Vec<Vec<&Run>> = Vec::new();
    for run in runs {
        match lanes.iter_mut().find(|lane| {
            lane.iter()
                .all(|other| other.start + other.time <= run.start)
        }) {
            Some(lane) => lane.push(run),
            None => lanes.push(vec![run]),
        }
    }
    lanes
}

/// `total` is the length of the whole chart, in seconds.
fn bar(run: &Run, total: f64) -> String {
    let colour = COLOURS
        .iter()
        .find(|(step, _)| *step == run.step)
        .map_or("black", |(_, colour)| colour);
    let seconds = run.time.as_secs_f64();
    format!(
        "<span style=\"left:{:.2}%;width:{:.2}%;background:{colour}\" title=\"{}: {seconds:.2} s, {}\"></span>",
        100.0 * run.start.as_secs_f64() / total,
        100.0 * seconds / total,
        escape(&run.step),
        short_size(run.peak),
    )
}

fn row(unit: &UnitReport, total: f64) -> String {
    let lane = |runs: Vec<&Run>| {
        format!(
            "<div class=\"lane\">{}</div>",
            runs.into_iter()
                .map(|run| bar(run, total))
                .collect::<String>()
        )
    };
    format!(
        "<tr><td>{}<td>{}<td>{:.1} s<td>{}<td class=\"lanes\">{}\n",
        escape(&unit.name),
        unit.outcome.name(),
        unit.time().as_secs_f64(),
        short_size(unit.peak()),
        lanes(unit).into_iter().map(lane).collect::<String>(),
    )
}

fn page(report: &Report) -> String {
    let ends = report
        .units
        .iter()
        .flat_map(|unit| &unit.runs)
        .map(|run| run.start + run.time);
    let total = ends.max().unwrap_or_default().as_secs_f64();
    let work: f64 = report
        .units
        .iter()
        .map(|unit| unit.time().as_secs_f64())
        .sum();
    let key: String = COLOURS
        .iter()
        .map(|(step, colour)| format!("<span style=\"background:{colour}\">{step}</span> "))
        .collect();
    let rows: String = slowest_first(report)
        .into_iter()
        .map(|unit| row(unit, total))
        .collect();
    let set = escape(&report.set);
    format!(
        "{START}<meta charset=\"utf-8\">\n<title>Timings of {set}</title>\n<style>{STYLE}</style>\n\
         <h1>Timings of {set}</h1>\n<p>The tools ran for {work:.1} s in all, within {total:.1} s.\n<p class=\"key\">{key}\n\
         <table>\n<tr><th>Unit<th>Outcome<th>Time<th>Peak memory<th>0 to {total:.1} s\n{rows}</table>\n"
    )
}

/// Writes the chart into the folder `dir`, and returns its path.
pub fn write(report: &Report, dir: &Path) -> Result<PathBuf> {
    let path = dir.join(FILE);
    let is_ours = || read_text_limited(&path, 256 << 20).is_ok_and(|old| old.starts_with(START));
    if path.symlink_metadata().is_ok() && !is_ours() {
        return Err(format!(
            "`{}` is not a chart of cukiln's, and would be overwritten\n  help: move it",
            path.display()
        )
        .into());
    }
    std::fs::write(&path, page(report)).map_err(|error| {
        format!(
            "cannot write `{}`: {error}\n  help: check the folder and the disk",
            path.display()
        )
    })?;
    Ok(path)
}
