//! What the checks share: counting results, comparing values, and a folder to write in.

use cukiln::{Device, ErrorKind, Launch, Reason};
use cukiln_kernels::checks;
use std::{fmt::Debug, fs, path::PathBuf};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Whether the loader has rightly refused an image that needs a newer driver or another GPU.
fn is_beyond_this_machine(error: &(dyn std::error::Error + 'static)) -> bool {
    let kind = error.downcast_ref().map(cukiln::Error::kind);
    matches!(
        kind,
        Some(ErrorKind::Refused(Reason::Driver | Reason::Arch))
    )
}

/// The result of a launcher, which returns a `cudaError_t`.
pub fn status(code: i32) -> Result {
    match code {
        0 => Ok(()),
        _ => Err(format!("the CUDA runtime reported error {code}").into()),
    }
}

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Tally {
    pub fn check(&mut self, name: &str, check: impl FnOnce() -> Result<String>) {
        match check() {
            Ok(detail) => {
                self.passed += 1;
                println!("ok      {name}: {detail}");
            }
            Err(error) if is_beyond_this_machine(&*error) => {
                let why: Vec<_> = error
                    .to_string()
                    .lines()
                    .map(|line| line.trim().to_owned())
                    .collect();
                self.skip(name, &why.join("; "));
            }
            Err(error) => {
                self.failed += 1;
                println!("FAILED  {name}: {error}");
            }
        }
    }

    pub fn skip(&mut self, name: &str, why: &str) {
        self.skipped += 1;
        println!("skipped {name}: {why}");
    }
}

pub fn same<T: PartialEq + Debug>(found: Vec<T>, expected: Vec<T>) -> Result<String> {
    match found.iter().zip(&expected).find(|(a, b)| a != b) {
        Some((a, b)) => Err(format!("differs from the CPU: {a:?} for {b:?}").into()),
        None => Ok("exact".into()),
    }
}

/// The first line of the error, which must be of this `kind`.
pub fn refused<T>(kind: ErrorKind, result: cukiln::Result<T>) -> Result<String> {
    match result.err().ok_or("it was accepted")? {
        error if error.kind() == kind => {
            Ok(error.to_string().lines().next().unwrap_or_default().into())
        }
        error if is_beyond_this_machine(&error) => Err(error.into()),
        error => Err(format!("expected {kind:?}, and got: {error}").into()),
    }
}

pub fn one_thread() -> Launch<'static> {
    Launch::new(1, 1)
}

/// Its kernels are loaded already, since a first launch may wait for others and so hide a missing wait.
pub fn load_store(device: &Device) -> Result<checks::store::Module> {
    let module = checks::store::Module::load(&checks::embedded()?, device)?;
    module.untyped().preload()?;
    Ok(module)
}

/// A new folder, which is removed with it.
pub struct TempDir(pub PathBuf);

impl TempDir {
    pub fn new() -> Result<Self> {
        let path = std::env::temp_dir().join(format!("gpu-check-{:x}", fastrand::u64(..)));
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    /// One that the generated `open` takes for a bundle with this one file.
    pub fn with_bundle(file: &str, bytes: &[u8]) -> Result<Self> {
        let dir = Self::new()?;
        fs::write(dir.0.join("bundle.toml"), "")?;
        fs::write(dir.0.join(file), bytes)?;
        Ok(dir)
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
