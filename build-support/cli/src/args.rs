//! The command line.

use crate::project::Project;
use clap::{Args, Parser, Subcommand};
use cukiln::{Capability, CudaVersion};
use cukiln_build::tool::{Extra, Part, Wanted};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Builds, checks and inspects bundles of CUDA kernels
#[derive(Parser)]
#[command(name = "cargo-cukiln", bin_name = "cargo cukiln", version)]
#[command(
    after_help = "Examples:\n  cargo cukiln toolchain install\n  cargo cukiln init && cargo run\n  cargo cukiln explain"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Do the build that build.rs does, without Cargo
    #[command(
        after_help = "Examples:\n  cargo cukiln build --out dist\n  CUKILN_ARCHS=90a cargo cukiln build --out dist -j 4 --json"
    )]
    Build {
        #[command(flatten)]
        options: BuildOptions,
        /// The bundle's folder. With several packages, each gets a folder in it
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Also write cukiln-timings.html there, a chart of every compiler's time and memory
        #[arg(long)]
        timings: bool,
    },
    /// Run any command, with every nvcc that it starts going through the cache
    #[command(
        after_help = "Examples:\n  cargo cukiln exec -- cargo build --features cuda\n  cargo cukiln exec -- cmake --build build"
    )]
    Exec {
        /// The command and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run the loader's checks on a bundle, and show the image that each module would use
    #[command(
        after_help = "Examples:\n  cargo cukiln verify dist\n  cargo cukiln verify dist --device sm_86 --driver 12.4"
    )]
    Verify {
        /// The bundle's folder
        dir: PathBuf,
        /// Check for this GPU instead of this machine's
        #[arg(long, value_name = "ARCH")]
        device: Option<Capability>,
        /// Check for a driver of this CUDA version instead of this machine's
        #[arg(long, value_name = "VERSION")]
        driver: Option<CudaVersion>,
    },
    /// Show what the compiler made: kernels, registers, spills, memory, occupancy and code
    #[command(
        after_help = "Examples:\n  cargo cukiln inspect dist\n  cargo cukiln inspect target/release/app\n  \
                            cargo cukiln inspect dist --sass softmax --arch sm_90\n  cargo cukiln inspect old-dist dist"
    )]
    Inspect(InspectOptions),
    /// Show how far the running builds are, and what each is compiling
    #[command(after_help = "Example:\n  cargo cukiln status")]
    Status,
    /// Say why each unit of this project's last build was compiled, and its time and memory
    #[command(after_help = "Example:\n  cargo build && cargo cukiln explain")]
    Explain {
        #[command(flatten)]
        project: Project,
    },
    /// Try a small build, and report on the toolkit, the driver, the GPUs and the caches
    #[command(
        after_help = "It exits with 1 if something must be fixed.\n\nExample:\n  cargo cukiln doctor --json"
    )]
    Doctor,
    /// Set a crate up with a working kernel
    #[command(
        after_help = "Examples:\n  cargo cukiln init          (in a crate)\n  cargo cukiln init my-app   (a new one)"
    )]
    Init {
        /// The crate's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Depend on cukiln by this git URL [default: where this command was installed from]
        #[arg(long, value_name = "URL", conflicts_with = "path")]
        git: Option<String>,
        /// Depend on the checkout of cukiln in this folder
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
    },
    /// Build a bundle into DIR/NAME/VERSION, to ship beside a program or inside a crate
    #[command(
        after_help = "Examples:\n  cargo cukiln package --all-features\n  cargo cukiln package --out /opt/app/kernels\n  \
                      cargo cukiln package --archives dist --url https://example.com/v1 --per-arch\n  cargo cukiln package --check"
    )]
    Package {
        #[command(flatten)]
        options: BuildOptions,
        #[command(flatten)]
        shipping: Shipping,
    },
    /// Copy the pinned headers into the crate, so that it builds offline
    #[command(after_help = "Example:\n  cargo cukiln vendor")]
    Vendor {
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Write compile_commands.json, so that clangd understands the sources
    #[command(after_help = "Example:\n  cargo cukiln compile-commands --all-features")]
    CompileCommands {
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Print a shell's completions for `cargo-cukiln`
    #[command(
        after_help = "Example:\n  cargo cukiln completions bash > ~/.local/share/bash-completion/completions/cargo-cukiln"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write kernels.interface, from which docs.rs and CUKILN_SKIP=1 get the typed API
    #[command(after_help = "Example:\n  cargo cukiln interface --all-features")]
    Interface {
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Look after the build cache
    #[command(subcommand, after_help = "Example:\n  cargo cukiln cache stats")]
    Cache(CacheCommand),
    /// Install or list CUDA toolkits
    #[command(subcommand, after_help = "Example:\n  cargo cukiln toolchain install")]
    Toolchain(ToolchainCommand),
    /// Bump `version` in kernels.toml, keeping the file's comments
    #[command(
        after_help = "Examples:\n  cargo cukiln bump-version\n  cargo cukiln bump-version minor"
    )]
    BumpVersion {
        /// major, minor or patch
        #[arg(default_value = "major")]
        part: Part,
        #[command(flatten)]
        project: Project,
    },
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show its folder, size and limit
    #[command(after_help = "Example:\n  cargo cukiln cache stats --json")]
    Stats,
    /// Bring it under CUKILN_CACHE_SIZE, least recently used first
    #[command(after_help = "Example:\n  CUKILN_CACHE_SIZE=1GiB cargo cukiln cache gc")]
    Gc,
    /// Remove every entry
    #[command(after_help = "Example:\n  cargo cukiln cache clear")]
    Clear,
    /// Write the entries that this project's last build used to one file
    #[command(after_help = "Example:\n  cargo build && cargo cukiln cache export kernels.cache")]
    Export {
        /// The file to write
        file: PathBuf,
        #[command(flatten)]
        project: Project,
    },
    /// Add the entries of an exported file
    #[command(after_help = "Example:\n  cargo cukiln cache import kernels.cache")]
    Import {
        /// The file to read
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum ToolchainCommand {
    /// Install a CUDA toolkit into your data folder, without root
    #[command(
        after_help = "CUDA 13 and later need Python with pip. CUDA 12 needs micromamba, mamba or conda.\n\nExamples:\n  cargo cukiln toolchain install\n  cargo cukiln toolchain install 12.8\n  cargo cukiln toolchain install --with cublas,stub"
    )]
    Install {
        /// A release, such as 13.2 [default: the newest tested one that suits this machine]
        // Not `version`, which is the name of clap's own `--version`.
        #[arg(value_name = "VERSION")]
        release: Option<Wanted>,
        /// Add these parts: cublas, curand, nvrtc, nvtx, profiler, stub (the driver's, for linking), nvdisasm, cuobjdump
        #[arg(long, value_name = "PARTS", value_delimiter = ',')]
        with: Vec<Extra>,
    },
    /// Make a folder that looks like the toolkit, but whose nvcc goes through the cache
    #[command(after_help = "Example:\n  cargo cukiln toolchain link")]
    Link {
        /// A new folder, or one that this command made [default: `cached` in cukiln's data folder]
        dir: Option<PathBuf>,
    },
    /// List the toolkits that can be found; a build uses the first
    #[command(after_help = "Example:\n  cargo cukiln toolchain list --json")]
    List,
}

#[derive(Args, Clone)]
pub struct Shipping {
    /// The parent folder [default: the crate's `prebuilt` folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Write the files to archives in this folder, and ship only the manifest and an index
    #[arg(long, value_name = "DIR", requires = "url")]
    pub archives: Option<PathBuf>,
    /// The URL of the folder that you will upload the archives to
    #[arg(long, requires = "archives")]
    pub url: Option<String>,
    /// Write an archive for each arch, so that a build downloads only those that it wants
    #[arg(long, requires = "archives")]
    pub per_arch: bool,
    /// Write nothing, and exit with 1 unless a user without a toolkit would get the kernels from the packed crate
    #[arg(long, conflicts_with_all = ["out", "archives"])]
    pub check: bool,
    /// Package the sets that build.rs configures, by running Cargo [default: if there is no kernels.toml]
    #[arg(long)]
    pub cargo: bool,
}

#[derive(Args)]
pub struct InspectOptions {
    /// A bundle's folder, one of its files, any library with device code, or a program
    pub path: PathBuf,
    /// A newer build of the same, to show what has changed
    #[arg(conflicts_with_all = ["ptx", "sass"])]
    pub new: Option<PathBuf>,
    /// Print this kernel's PTX
    #[arg(long, value_name = "KERNEL", conflicts_with = "sass")]
    pub ptx: Option<String>,
    /// Print this kernel's machine code, with the toolkit's nvdisasm
    #[arg(long, value_name = "KERNEL")]
    pub sass: Option<String>,
    /// Look at this arch alone
    #[arg(long)]
    pub arch: Option<cukiln::Arch>,
    /// The threads in a block, for the occupancy [default: the kernel's launch bounds, or 256]
    #[arg(long, value_name = "THREADS", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub block: Option<u16>,
}

#[derive(Args, Clone)]
pub struct BuildOptions {
    #[command(flatten)]
    pub project: Project,
    /// How many compilers may run at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Build the entries that need these Cargo features
    #[arg(short = 'F', long, value_delimiter = ',')]
    pub features: Vec<String>,
    /// Build the entries of every Cargo feature
    #[arg(long)]
    pub all_features: bool,
    /// Leave Cargo's default features off
    #[arg(long)]
    pub no_default_features: bool,
    /// The Rust target to build libraries for [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// The profile, for `when` tables and for optimising host code: debug or release
    #[arg(long, value_name = "NAME", default_value = "release")]
    pub profile: String,
    /// Compile again what the cache serves, and fail on any difference
    #[arg(long)]
    pub verify: bool,
}
