//! Keeps each case's rows in a file as soon as it has finished, so that a run that was stopped can go on.

use crate::Result;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// The rows of the case that is running.
static ROWS: Mutex<String> = Mutex::new(String::new());

/// Prints a row of the table.
pub fn add_row(row: String) {
    println!("{row}");
    *ROWS.lock().unwrap_or_else(PoisonError::into_inner) += &(row + "\n");
}

pub struct Results {
    dir: PathBuf,
    /// What is measured, and how. It is each file's first line.
    conditions: String,
}

impl Results {
    pub fn new(dir: PathBuf, conditions: String) -> Self {
        Self { dir, conditions }
    }

    fn file(&self, case: &str) -> PathBuf {
        self.dir.join(format!("{case}.md"))
    }

    /// The rows of `case`, if it has finished under the same conditions.
    pub fn kept(&self, case: &str) -> Option<String> {
        let text = fs::read_to_string(self.file(case)).ok()?;
        let (conditions, rows) = text.split_once('\n')?;
        (conditions == self.conditions).then(|| rows.into())
    }

    /// Runs `case`, and keeps its rows unless it fails.
    pub fn keep(&self, case: &str, measure: impl FnOnce() -> Result) -> Result {
        let start = std::time::Instant::now();
        let outcome = measure();
        let rows = std::mem::take(&mut *ROWS.lock().unwrap_or_else(PoisonError::into_inner));
        outcome?;
        eprintln!("The case `{case}` took {} s.", start.elapsed().as_secs());
        super::write(self.file(case), format!("{}\n{rows}", self.conditions))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finished_case_of_the_same_conditions_is_taken_again() {
        let dir = std::env::temp_dir().join(format!("cukiln-results-{}", std::process::id()));
        let results = Results::new(dir.clone(), "one commit".into());
        let measure = |outcome: Result| {
            add_row("| row |".into());
            outcome
        };
        assert!(
            results
                .keep("broken", || measure(Err("no".into())))
                .is_err()
        );
        results.keep("whole", || measure(Ok(()))).unwrap();
        assert_eq!(results.kept("broken"), None);
        assert_eq!(results.kept("whole").unwrap(), "| row |\n");
        assert_eq!(
            Results::new(dir.clone(), "another".into()).kept("whole"),
            None
        );
        fs::remove_dir_all(dir).unwrap();
    }
}
