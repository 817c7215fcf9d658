//! The kinds of work that a unit's tools do, and how long each took before.

use crate::base::threads::lock;
use crate::nvcc::Role;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// In the order in which a unit goes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    /// nvcc's dry run, and the preprocessor.
    Preprocess,
    /// cudafe++.
    Split,
    /// cicc, stopped before its optimiser.
    Parse,
    /// cicc.
    FrontEnd,
    Ptxas,
    /// fatbinary, for an object.
    Pack,
    /// The host compiler, or all of nvcc.
    Compile,
    /// The host compiler, to describe a library's functions.
    Signatures,
    /// Whatever puts units together: a linker, the archiver, or fatbinary for a module.
    Link,
}

impl Step {
    const ALL: [Self; 9] = [
        Self::Preprocess,
        Self::Split,
        Self::Parse,
        Self::FrontEnd,
        Self::Ptxas,
        Self::Pack,
        Self::Compile,
        Self::Signatures,
        Self::Link,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Preprocess => "preprocess",
            Self::Split => "split",
            Self::Parse => "parse",
            Self::FrontEnd => "front end",
            Self::Ptxas => "ptxas",
            Self::Pack => "pack",
            Self::Compile => "compile",
            Self::Signatures => "signatures",
            Self::Link => "link",
        }
    }

    /// The parts of the toolchain that its result depends on, beside those of the fingerprint.
    pub(super) fn roles(self) -> &'static [Role] {
        match self {
            Self::Preprocess
            | Self::Split
            | Self::Parse
            | Self::FrontEnd
            | Self::Ptxas
            | Self::Pack => &[],
            Self::Compile | Self::Signatures => &[Role::Object],
            Self::Link => &[Role::Object, Role::Link],
        }
    }

    /// Whether it is work that a launcher, such as sccache, may take on.
    pub(super) fn is_compiling(self) -> bool {
        match self {
            Self::Split | Self::FrontEnd | Self::Ptxas | Self::Compile => true,
            Self::Preprocess | Self::Parse | Self::Pack | Self::Signatures | Self::Link => false,
        }
    }

    /// A guess at its milliseconds for `size` bytes of the project's own code, until it is timed.
    pub(super) fn guess(self, size: u64) -> u64 {
        match self {
            // Far more than it takes, so that it goes first: a short source can expand to a long
            // compile, and only preprocessing shows that.
            Self::Preprocess => 5000,
            Self::Split | Self::Parse => 300,
            Self::FrontEnd => 400 + size / 8,
            Self::Ptxas => 100 + size / 30,
            Self::Compile => 500 + size / 100,
            Self::Pack | Self::Signatures | Self::Link => 150,
        }
    }
}

/// One run of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timing {
    pub millis: u64,
    /// Its peak memory, and the size of its input, in bytes.
    pub peak: u64,
    pub input: u64,
}

/// The last run of each step of each unit of a set.
#[derive(Default)]
pub(crate) struct Timings(Mutex<BTreeMap<(String, Step), Timing>>);

impl Timings {
    pub fn decode(bytes: &[u8]) -> Self {
        let entry = |line: &str| {
            let mut words = line.splitn(5, '\t');
            let name = words.next()?;
            let step = Step::ALL.into_iter().find(|step| step.name() == name)?;
            let mut number = || words.next()?.parse::<u64>().ok();

            let timing = Timing {
                millis: number()?,
                peak: number()?,
                input: number()?,
            };
            Some(((words.next()?.to_owned(), step), timing))
        };
        Self(Mutex::new(
            String::from_utf8_lossy(bytes)
                .lines()
                .filter_map(entry)
                .collect(),
        ))
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        for (
            (unit, step),
            Timing {
                millis,
                peak,
                input,
            },
        ) in lock(&self.0).iter()
        {
            text += &format!("{}\t{millis}\t{peak}\t{input}\t{unit}\n", step.name());
        }
        text
    }

    pub fn get(&self, unit: &str, step: Step) -> Option<Timing> {
        lock(&self.0).get(&(unit.to_owned(), step)).copied()
    }

    pub(super) fn set(&self, unit: &str, step: Step, timing: Timing) {
        lock(&self.0).insert((unit.into(), step), timing);
    }

    pub(super) fn all(&self) -> Vec<(Step, Timing)> {
        lock(&self.0)
            .iter()
            .map(|((_, step), timing)| (*step, *timing))
            .collect()
    }

    /// The milliseconds of all of a unit's steps, if it has been compiled.
    pub fn total(&self, unit: &str) -> Option<u64> {
        let timings = Step::ALL
            .into_iter()
            .filter(|step| *step != Step::Parse)
            .filter_map(|step| self.get(unit, step));
        timings
            .map(|timing| timing.millis)
            .reduce(|sum, millis| sum + millis)
    }
}
