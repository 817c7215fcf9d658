//! The machine that builds, and the one that is built for.

#[derive(Clone, Debug)]
pub(crate) struct Platform {
    /// The Rust target that the program is for, such as `aarch64-unknown-linux-gnu`.
    pub target: String,
    /// The Rust target of this machine.
    pub host: String,
    /// Whether the program links the C runtime statically.
    pub crt_static: bool,
}

impl Platform {
    /// Building on this machine, for this machine.
    pub fn native() -> Self {
        let system = if cfg!(windows) {
            "pc-windows-msvc"
        } else if cfg!(target_env = "musl") {
            "unknown-linux-musl"
        } else {
            "unknown-linux-gnu"
        };
        let triple = format!("{}-{system}", std::env::consts::ARCH);
        Self {
            target: triple.clone(),
            host: triple,
            crt_static: false,
        }
    }

    pub fn is_native(&self) -> bool {
        self.target == self.host
    }

    /// The target's processor, such as `x86_64`.
    pub fn processor(&self) -> &str {
        self.target.split('-').next().unwrap_or_default()
    }
}
