//! `matrix`: the end-to-end tests on each toolkit, with a Markdown table of the results on standard output.

use crate::suite::Suite;
use crate::toolkits::{CLANG, Toolkit};
use crate::{Result, test};
use cukiln_build::tool::Description;
use cukiln_stamp::CudaVersion;
use std::time::Instant;

/// The rows that run when none is named. Any other release can be named too.
const ROWS: [&str; 10] = [
    "11.8", "12.0", "12.2", "12.4", "12.8", "12.9", "13.0", "13.2", "13.5", CLANG,
];

const HEADER: &str =
    "| CUDA | Host compiler | Passed | Failed | Ignored | Time |\n|---|---|---|---|---|---|";

/// What the command line asks for.
#[derive(Debug, Default, PartialEq)]
struct Options<'a> {
    rows: Vec<&'a str>,
    /// Only install the toolkits, and try their plain nvcc.
    fetch: bool,
    /// What follows `--`.
    for_tests: &'a [&'a str],
}

impl<'a> Options<'a> {
    fn parse(arguments: &'a [&'a str]) -> Result<Self> {
        let mut options = Self::default();
        for (index, &argument) in arguments.iter().enumerate() {
            match argument {
                "--" => {
                    options.for_tests = &arguments[index + 1..];
                    break;
                }
                "--fetch" => options.fetch = true,
                row if row == CLANG || row.parse::<CudaVersion>().is_ok() => options.rows.push(row),
                other => {
                    let rows = ROWS.join(", ");
                    return Err(format!(
                        "no row `{other}`; the usual ones are {rows}. A filter for the tests goes after `--`"
                    )
                    .into());
                }
            }
        }
        if options.rows.is_empty() {
            options.rows = ROWS.into();
        }
        Ok(options)
    }
}

/// One line of the table.
struct Row {
    text: String,
    passed: bool,
}

/// Installs the toolkit called `name`, and runs the tests that `arguments` select, if there is a `suite`.
fn run_row(
    name: &str,
    default: &Description,
    suite: Option<&Suite>,
    arguments: &[&str],
) -> Result<Row> {
    let toolkit = Toolkit::get(name, default)?;
    let label = format!("{} | {}", toolkit.version, toolkit.try_plain_nvcc()?);
    let Some(suite) = suite else {
        return Ok(Row {
            text: format!("| {label} | | | | |"),
            passed: true,
        });
    };
    let start = Instant::now();
    let counts = suite.run(&toolkit, arguments)?;
    Ok(Row {
        text: format!(
            "| {label} | {} | {} | {} | {} s |",
            counts.passed,
            counts.failed,
            counts.ignored,
            start.elapsed().as_secs()
        ),
        passed: counts.failed == 0,
    })
}

pub fn run(arguments: &[&str]) -> Result {
    let options = Options::parse(arguments)?;
    let default = test::prepare()?;
    let conda = test::conda_packages()?;
    let suite = if options.fetch {
        None
    } else {
        Some(Suite::build(conda.as_deref())?.long())
    };

    let mut table = vec![HEADER.to_owned()];
    let mut failures = Vec::new();
    for name in options.rows {
        eprintln!("\n== {name}");
        // One toolkit that can't be had must not cost the results of the others.
        let row = run_row(name, &default, suite.as_ref(), options.for_tests);
        let row = row.unwrap_or_else(|error| {
            eprintln!("error: {error}");
            Row {
                text: format!("| {name} | | No result | | | |"),
                passed: false,
            }
        });
        eprintln!("{}", row.text);
        table.push(row.text);
        if !row.passed {
            failures.push(name);
        }
    }
    println!("\n{}", table.join("\n"));
    if !failures.is_empty() {
        return Err(format!("the matrix failed on {}", failures.join(", ")).into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_before_the_tests_own_arguments() {
        let expected = Options {
            rows: vec!["13.3", CLANG],
            fetch: false,
            for_tests: &["cache::", "--fetch"],
        };
        let arguments = ["13.3", "clang", "--", "cache::", "--fetch"];
        assert_eq!(Options::parse(&arguments).unwrap(), expected);
        assert_eq!(Options::parse(&["--fetch"]).unwrap().rows, ROWS);
        assert!(Options::parse(&["cache::"]).is_err());
    }
}
