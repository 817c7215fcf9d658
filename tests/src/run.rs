//! Running a command, and what it did.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{fs, path::PathBuf};

/// A command that is about to run.
pub struct Run {
    pub(crate) command: Command,
    /// Holds its logs.
    pub(crate) dir: PathBuf,
}

/// A command that has run.
pub struct Ran {
    /// Its exit code.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// Both streams.
    pub output: String,
    /// What the test driver logged.
    pub driver_log: String,
    processes: String,
}

impl Run {
    /// Sets a variable.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Unsets a variable.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Sets several variables.
    #[must_use]
    pub fn envs(self, variables: &[(&str, &str)]) -> Self {
        variables
            .iter()
            .fold(self, |run, (name, value)| run.env(name, value))
    }

    /// Adds an argument.
    #[must_use]
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Adds arguments that are separated by spaces.
    #[must_use]
    pub fn args(self, arguments: &str) -> Self {
        arguments.split_whitespace().fold(self, Self::arg)
    }

    /// Runs a shell command whenever `program` starts, which fails if the command does.
    #[must_use]
    pub fn when(self, program: &str, shell: &str) -> Self {
        self.env("SPY_ON", program).env("SPY_RUN", shell)
    }

    /// Gives it the test driver, with GPUs of these SM numbers.
    #[must_use]
    pub fn gpus(self, gpus: &str) -> Self {
        self.env("CUKILN_DRIVER", crate::test_driver(false))
            .env("TEST_GPUS", gpus)
    }

    /// Starts it in a process group of its own.
    pub fn spawn(&mut self) -> Child {
        let file = |name| fs::File::create(self.dir.join(name)).unwrap();
        self.command
            .stdin(Stdio::null())
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .process_group(0)
            .spawn()
            .unwrap()
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join(name)).unwrap_or_default()).into()
    }

    /// Waits for what `spawn` started.
    pub fn wait(&self, mut child: Child) -> Ran {
        let (code, stdout) = (child.wait().unwrap().code(), self.read("stdout"));
        let ran = Ran {
            code,
            output: stdout.clone() + &self.stderr(),
            stdout,
            stderr: self.stderr(),
            driver_log: self.read("driver"),
            processes: self.read("processes"),
        };
        assert!(!ran.output.contains("panicked at"), "{}", ran.output);
        ran
    }

    /// Runs it.
    pub fn run(mut self) -> Ran {
        let child = self.spawn();
        self.wait(child)
    }

    /// Runs it, and it must succeed.
    #[track_caller]
    pub fn ok(self) -> Ran {
        let ran = self.run();
        assert_eq!(ran.code, Some(0), "{}", ran.output);
        ran
    }

    /// Runs it, and it must fail and say all of `words`.
    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Ran {
        let ran = self.run();
        assert!(
            ran.code.is_some_and(|code| code != 0),
            "it succeeded: {}",
            ran.output
        );
        ran.says(words)
    }
}

impl Ran {
    /// Asserts that it said all of `words`.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        words.iter().for_each(|word| {
            assert!(
                self.output.contains(word),
                "`{word}` is not in:\n{}",
                self.output
            )
        });
        self
    }

    /// How often it said `word`.
    pub fn times(&self, word: &str) -> usize {
        self.output.matches(word).count()
    }

    /// Its standard output as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The parent, name and arguments of each process that started.
    fn starts(&self) -> impl Iterator<Item = Vec<&str>> {
        self.processes
            .lines()
            .filter_map(|line| line.strip_prefix("start "))
            .map(|line| line.split(' ').collect())
    }

    /// How many programs of this name started.
    pub fn started(&self, program: &str) -> usize {
        self.starts().filter(|words| words[1] == program).count()
    }

    /// How often nvcc was only asked something, by cukiln.
    pub fn dry_runs(&self) -> usize {
        self.starts()
            .filter(|words| words[0] == "cukiln-nvcc" && words[1] == "nvcc")
            .count()
    }

    /// How often the front end ran, and how often ptxas made machine code.
    pub fn compiles(&self) -> (usize, usize) {
        let assembles = |words: &Vec<&str>| {
            words[1] == "ptxas" && words.iter().any(|word| word.starts_with("-arch=sm_"))
        };
        (
            self.started("cicc"),
            self.starts().filter(assembles).count(),
        )
    }

    /// How many processes the build script or the command itself started.
    pub fn children(&self) -> usize {
        // A thread of theirs starts them, and has their name.
        self.starts()
            .filter(|words| words[0].starts_with("build-script") || words[0] == "cargo-cukiln")
            .count()
    }

    /// The most front ends that ran at once.
    pub fn most_at_once(&self) -> i32 {
        let change = |line: &str| {
            i32::from(line.starts_with("start ") && line.split(' ').nth(2) == Some("cicc"))
                - i32::from(line == "end cicc")
        };
        let running = self.processes.lines().scan(0, |running, line| {
            Some(std::mem::replace(running, *running + change(line)))
        });
        running.max().unwrap_or(0)
    }
}
