//! `doctor`.

use cukiln::{Arch, CudaVersion, Device};
use cukiln_build::tool::{self, CacheAdmin, Description};
use indicatif::HumanBytes;
use serde_json::json;
use std::process::ExitCode;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Ok,
    /// Building works, but something else won't.
    Warning,
    Problem,
}

#[derive(Default)]
struct Findings(Vec<(&'static str, Status, String)>);

impl Findings {
    fn add(&mut self, topic: &'static str, status: Status, text: impl ToString) {
        self.0.push((topic, status, text.to_string()));
    }

    fn toolchain(&mut self) -> Option<Description> {
        let toolkit = tool::describe()
            .inspect_err(|error| self.add("toolkit", Status::Problem, error))
            .ok()?;
        let Description {
            nvcc,
            via,
            release,
            host,
            host_origin,
            fingerprint,
            problem,
            ..
        } = &toolkit;
        self.add(
            "toolkit",
            Status::Ok,
            format!(
                "nvcc {release} at {} (from {via}), fingerprint {}",
                nvcc.display(),
                &fingerprint[..8]
            ),
        );
        match problem {
            Some(problem) => self.add("host compiler", Status::Problem, problem),
            None => self.add(
                "host compiler",
                Status::Ok,
                format!("{host} ({host_origin})"),
            ),
        }
        Some(toolkit)
    }

    /// The archs that a variable asks for, which replace every crate's own.
    fn archs(&mut self, toolkit: Option<&Description>) -> Option<()> {
        let set = |name| {
            Some((
                name,
                std::env::var(name).ok().filter(|value| !value.is_empty())?,
            ))
        };
        let (name, value) = set("CUKILN_ARCHS").or(set("CUDA_COMPUTE_CAP"))?;
        let known = toolkit.map_or(&[][..], |toolkit| &toolkit.capabilities);
        let lacks = |arch: &Arch| !known.is_empty() && !known.contains(&arch.capability());
        let problem = match Arch::parse_list(&value) {
            _ if value.trim().eq_ignore_ascii_case("native") => None,
            Ok(archs) => archs
                .into_iter()
                .find(lacks)
                .map(|arch| format!("the toolkit cannot compile for {arch}")),
            Err(why) => Some(why.to_string()),
        };
        match problem {
            Some(why) => self.add(
                "archs",
                Status::Problem,
                format!("{name}: {why}\n  help: correct it, or unset it"),
            ),
            None => self.add("archs", Status::Ok, format!("{value}, from {name}")),
        }
        Some(())
    }

    fn driver(&mut self, toolkit: Option<CudaVersion>) -> Option<()> {
        let driver = cukiln::driver_version()
            .inspect_err(|error| self.add("driver", Status::Warning, error))
            .ok()?;
        let (status, remark) = match toolkit.filter(|toolkit| *toolkit > driver) {
            Some(toolkit) if toolkit.major > driver.major => {
                let fix = format!("update the driver, or use a {}.x toolkit", driver.major);
                (
                    Status::Problem,
                    format!(", and can load nothing from the {toolkit} toolkit\n  help: {fix}"),
                )
            }
            Some(toolkit) => {
                let fix = "put each GPU's own sm_ arch in `archs`, or update the driver";
                (
                    Status::Warning,
                    format!(
                        ", so it loads the {toolkit} toolkit's cubins but not its PTX\n  help: {fix}"
                    ),
                )
            }
            None => (Status::Ok, String::new()),
        };
        self.add("driver", status, format!("supports CUDA {driver}{remark}"));
        Some(())
    }

    fn gpus(&mut self, toolkit: Option<&Description>) {
        let count = Device::count()
            .inspect_err(|error| self.add("GPU", Status::Warning, error))
            .unwrap_or(0);
        for device in (0..count).map(Device::new) {
            let Ok(device) = device.inspect_err(|error| self.add("GPU", Status::Problem, error))
            else {
                continue;
            };
            let (capability, arch) = (device.capability(), Arch::from(device.capability()));
            let (status, remark) = match toolkit.map(|toolkit| &toolkit.capabilities[..]) {
                Some([oldest, ..]) if capability < *oldest => (
                    Status::Problem,
                    ", older than the toolkit supports\n  help: use an older toolkit".into(),
                ),
                Some([.., newest]) if capability > *newest => {
                    let ptx = Arch::from(*newest).to_ptx();
                    (
                        Status::Warning,
                        format!(
                            ", newer than the toolkit\n  help: put \"{ptx}\" in `archs`, or use a newer toolkit"
                        ),
                    )
                }
                _ => (Status::Ok, String::new()),
            };
            self.add(
                "GPU",
                status,
                format!("{}: {}, {arch}{remark}", device.ordinal(), device.name()),
            );
        }
    }

    fn cache(&mut self) {
        match CacheAdmin::open().and_then(|cache| cache.check_writable().map(|()| cache)) {
            Ok(cache) => {
                let (used, limit) = (HumanBytes(cache.stats().bytes), HumanBytes(cache.limit()));
                self.add(
                    "cache",
                    Status::Ok,
                    format!("{}: {used} of {limit}", cache.dir().display()),
                );
            }
            Err(error) if error.kind() == cukiln_build::ErrorKind::Config => {
                self.add("cache", Status::Problem, error)
            }
            Err(error) => self.add("cache", Status::Warning, error),
        }
    }
}

pub fn run(json: bool) -> ExitCode {
    let mut findings = Findings::default();
    let toolkit = findings.toolchain();
    findings.archs(toolkit.as_ref());
    match findings.driver(
        toolkit
            .as_ref()
            .and_then(|toolkit| toolkit.release.parse().ok()),
    ) {
        Some(()) => findings.gpus(toolkit.as_ref()),
        None => findings.add(
            "GPU",
            Status::Warning,
            "none can be seen without a driver; building needs none",
        ),
    }
    findings.cache();
    let word = |status| match status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Problem => "problem",
    };
    let ok = findings
        .0
        .iter()
        .all(|(_, status, _)| *status != Status::Problem);
    if json {
        let checks = findings
            .0
            .iter()
            .map(|(topic, status, text)| json!({ "topic": topic, "status": word(*status), "text": text }));
        say!(
            "{:#}",
            json!({ "ok": ok, "checks": checks.collect::<Vec<_>>() })
        );
    } else {
        for (topic, status, text) in &findings.0 {
            let lines: Vec<_> = text.lines().map(str::trim).collect();
            say!(
                "{:<8}{topic:<15}{}",
                word(*status),
                lines.join(&format!("\n{:23}", ""))
            );
        }
    }
    if ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
