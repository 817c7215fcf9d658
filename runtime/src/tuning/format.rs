//! The tuning record as text. It is TOML, so that a result can be added by appending it.
//!
//! ```toml
//! format = "1"
//!
//! [[result]]
//! module = "matmul"
//! code = "3f9a…"          # the digest of all variants' code
//! gpu = "NVIDIA H100 PCIe"
//! problem = "512x512x512"
//! median_ns = 41200       # or: failed = "why"
//! variant = "TILE=16"
//! ```

use super::record::{Entry, Key, Outcome, Record};
use cukiln_stamp::ParseError;
use cukiln_stamp::text::{quote, toml_error};
use serde::{Deserialize, de::DeserializeOwned};
use std::fmt;

const FORMAT: &str = "1";
/// What each result starts with. Strings are written on one line, so no value holds it.
const RESULT_START: &str = "\n[[result]]\n";

/// What every format has.
#[derive(Deserialize)]
struct Header {
    format: String,
}

#[derive(Deserialize)]
struct Document {
    format: String,
    result: Option<Vec<StoredResult>>,
}

/// Text that was appended to a document.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Addition {
    result: Vec<StoredResult>,
}

#[derive(Deserialize)]
struct StoredResult {
    module: String,
    code: String,
    gpu: String,
    problem: String,
    variant: String,
    median_ns: Option<i64>,
    failed: Option<String>,
}

/// What a file's bytes turned out to be.
pub(super) enum Contents {
    /// A record that a result can be appended to.
    Extensible(Record),
    /// A record that must be written anew to take a result: its results are in an inline array, or it has no file yet.
    Closed(Record),
    /// The results before one that a crash cut short.
    CutShort(Record),
    /// A later release wrote it.
    Newer {
        format: String,
    },
    Damaged(ParseError),
}

fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    toml::from_str(text).map_err(|error| toml_error(text, &error))
}

fn to_record(results: Vec<StoredResult>) -> Result<Record, ParseError> {
    let mut record = Record::default();
    for result in results {
        let outcome = match (result.median_ns, result.failed) {
            (Some(nanoseconds @ 0..), _) => Outcome::Median(nanoseconds),
            (_, Some(why)) => Outcome::Failed(why),
            _ => return Err(ParseError::new("a result has no valid `median_ns`")),
        };
        let key = Key {
            module: result.module,
            code: result.code.parse()?,
            gpu: result.gpu,
            problem: result.problem,
        };
        record.insert(Entry {
            key: &key,
            variant: &result.variant,
            outcome: &outcome,
        });
    }
    Ok(record)
}

fn parse_whole(bytes: &[u8]) -> Result<Contents, ParseError> {
    let text = str::from_utf8(bytes).map_err(|_| ParseError::new("it is not UTF-8 text"))?;
    let document = match deserialize::<Document>(text) {
        Ok(document) => document,
        // Another format's results need not look like ours.
        Err(why) => match deserialize::<Header>(text) {
            Ok(Header { format }) if format != FORMAT => return Ok(Contents::Newer { format }),
            _ => return Err(why),
        },
    };
    if document.format != FORMAT {
        return Ok(Contents::Newer {
            format: document.format,
        });
    }
    let is_extensible = document.result.is_none() || text.contains(RESULT_START);
    let record = to_record(document.result.unwrap_or_default())?;
    Ok(if is_extensible {
        Contents::Extensible(record)
    } else {
        Contents::Closed(record)
    })
}

/// `bytes` without what an append that never finished may have left at their end.
fn without_unfinished_end(bytes: &[u8]) -> Option<&[u8]> {
    // After a power cut, bytes that never reached the disk may read as zeros.
    let written = &bytes[..bytes.iter().rposition(|&byte| byte != 0)? + 1];
    let start = written.windows(2).rposition(|pair| pair == b"\n[")?;
    let (before, last) = written.split_at(start);
    let last = String::from_utf8_lossy(last);
    let has_last_line = last
        .split_once("\nvariant = ")
        .is_some_and(|(_, rest)| rest.contains('\n'));
    Some(if has_last_line { written } else { before })
}

pub(super) fn parse(bytes: &[u8]) -> Contents {
    parse_whole(bytes).unwrap_or_else(|why| match without_unfinished_end(bytes).map(parse_whole) {
        Some(Ok(Contents::Extensible(record))) => Contents::CutShort(record),
        _ => Contents::Damaged(why),
    })
}

/// The results in bytes that were appended to a record. `None` if they are anything else.
pub(super) fn parse_addition(bytes: &[u8]) -> Option<Record> {
    let addition: Addition = deserialize(str::from_utf8(bytes).ok()?).ok()?;
    to_record(addition.result).ok()
}

impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Key {
            module,
            code,
            gpu,
            problem,
        } = self.key;
        f.write_str(RESULT_START)?;
        writeln!(f, "module = {}", quote(module))?;
        writeln!(f, "code = \"{code}\"")?;
        writeln!(f, "gpu = {}", quote(gpu))?;
        writeln!(f, "problem = {}", quote(problem))?;
        match self.outcome {
            Outcome::Median(nanoseconds) => writeln!(f, "median_ns = {nanoseconds}")?,
            Outcome::Failed(why) => writeln!(f, "failed = {}", quote(why))?,
        }
        // A string comes last. A number that is cut short would still read as one, and as a faster time.
        writeln!(f, "variant = {}", quote(self.variant))
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Kernel timings, written by cukiln. Delete a result to have it measured again."
        )?;
        writeln!(f, "format = \"{FORMAT}\"")?;
        for entry in self.entries() {
            entry.fmt(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::record::tests::{key, random};

    #[test]
    fn a_record_reads_back_as_it_was_written() {
        for seed in 0..100 {
            let record = random(&mut fastrand::Rng::with_seed(seed));
            let read = parse(record.to_string().as_bytes());
            assert!(
                matches!(read, Contents::Extensible(read) if read == record),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn an_append_that_stops_at_any_byte_loses_and_invents_nothing() {
        let before = random(&mut fastrand::Rng::with_seed(1));
        let entry = Entry {
            key: &key("é"),
            variant: "T=1",
            outcome: &Outcome::Median(41200),
        };
        let mut after = before.clone();
        after.insert(entry);
        let appended = entry.to_string().into_bytes();
        for length in 0..=appended.len() {
            for zeros in [0, 8] {
                let bytes = [
                    before.to_string().as_bytes(),
                    &appended[..length],
                    &vec![0; zeros],
                ]
                .concat();
                let (Contents::Extensible(read) | Contents::CutShort(read)) = parse(&bytes) else {
                    panic!("unreadable after {length} bytes and {zeros} zeros");
                };
                assert!(
                    read == before || read == after,
                    "after {length} bytes and {zeros} zeros"
                );
            }
        }
    }

    #[test]
    fn other_damage_is_not_taken_for_a_crash() {
        let good = random(&mut fastrand::Rng::with_seed(1)).to_string();
        let whole_but_wrong = format!("{good}{RESULT_START}variant = \"T=1\"\n");
        for text in [
            "",
            "[[result",
            "format = 1",
            &good.replacen("gpu", "cpu", 1),
            &whole_but_wrong,
        ] {
            assert!(
                matches!(parse(text.as_bytes()), Contents::Damaged(_)),
                "{text}"
            );
        }
        for text in ["format = '2'", "format = '2'\nresult = 7"] {
            assert!(matches!(parse(text.as_bytes()), Contents::Newer { format } if format == "2"));
        }
    }
}
