//! One source, and all that decides what it is compiled to.

use super::step::Step;
use crate::inputs::files::{Files, Inputs};
use crate::nvcc::Toolchain;
use crate::plan::{Code, Options, extension};
use std::collections::BTreeSet;

/// The name that cicc knows a module's source by. It is part of the names of private symbols.
pub(super) const MODULE_SOURCE_NAME: &str = "unit.cup";

/// The names of a unit's files, in its tools' working folders and among its outputs.
pub(super) const OBJECT: &str = "unit.o";
pub(super) const PTX: &str = "unit.ptx";
/// The output that lists the headers, for a rule for make.
pub(super) const OPENED: &str = "opened";

/// Its look-up key and nvcc's arguments both come from this value alone, so they can't disagree. It refers to no
/// configuration: an nvcc command line says as much.
#[derive(Clone)]
pub(crate) struct Unit<'a> {
    pub toolchain: &'a Toolchain,
    /// The source's name.
    pub source: &'a str,
    pub options: &'a Options,
    /// The device code to make. An image has one. A C or C++ source has none, and nor have options that are as typed.
    pub codes: Vec<Code>,
    pub private_names: PrivateNames,
    pub product: Product,
    /// Set if only some of its kernels are wanted.
    pub left_out: Option<LeftOut>,
}

/// How a unit leaves kernels out.
#[derive(Clone)]
pub(crate) struct LeftOut {
    /// The names of those that keep their bodies.
    pub kept: BTreeSet<String>,
    /// The item of `CUKILN_ONLY` that would keep all.
    pub item: String,
}

/// What NVIDIA's tools derive the names of private symbols from. Left alone they would take the source's absolute
/// path and the time, and no two builds would be alike.
#[derive(Clone)]
pub(crate) struct PrivateNames {
    /// Takes the place of the path.
    pub path: String,
    /// For `--frandom-seed`, where the toolkit has that.
    pub seed: String,
}

/// What is wanted of the source.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Product {
    /// A cubin or PTX, and perhaps its kernels' exact signatures. Of the cubins that are linked into one, only the first has a
    /// place for the stamp.
    Image {
        has_stamp: bool,
        has_signatures: bool,
    },
    /// An object for the host, and perhaps the signatures of its `extern "C"` functions.
    Object { has_signatures: bool },
    /// The PTX, cubin or fatbin that the options ask for, with nothing of ours in it.
    DeviceFile { ending: &'static str },
}

impl Product {
    /// The name of the file that nvcc is told to make.
    pub(super) fn file(self) -> String {
        match self {
            Self::Image { .. } => "unit.fatbin".into(),
            Self::Object { .. } => OBJECT.into(),
            Self::DeviceFile { ending } => format!("made.{ending}"),
        }
    }
}

impl PrivateNames {
    /// For a module that is linked with nothing.
    pub fn of_lone_module() -> Self {
        Self {
            path: "unit.cu".into(),
            seed: "1".into(),
        }
    }

    /// For options that are as typed, which get no seed.
    pub fn of_path(path: &str) -> Self {
        Self {
            path: path.into(),
            seed: String::new(),
        }
    }

    /// For code that is linked with other code, whose private names must differ.
    pub fn distinct(by: cukiln_stamp::Digest) -> Self {
        Self {
            path: by.short(),
            seed: format!("x{}", by.short()),
        }
    }
}

impl Unit<'_> {
    /// The same with all its kernels.
    pub fn whole(&self) -> Self {
        Self {
            left_out: None,
            ..self.clone()
        }
    }

    /// The files that it is known to read before any tool has run.
    pub fn given(&self, files: &Files<'_>) -> Inputs {
        files.get_all(&[&self.options.named_files[..], &[self.source.into()]].concat())
    }

    pub fn is_cuda(&self) -> bool {
        self.options.is_cuda(self.source)
    }

    pub fn is_c(&self) -> bool {
        self.options.is_c(self.source)
    }

    /// Whether the source is PTX already.
    pub fn is_ptx(&self) -> bool {
        extension(self.source) == "ptx"
    }

    /// The steps that it may go through.
    pub fn steps(&self) -> &'static [Step] {
        use Step::{Compile, FrontEnd, Pack, Preprocess, Ptxas, Split};
        match self.product {
            Product::Image { .. } => &[Preprocess, FrontEnd, Ptxas],
            Product::DeviceFile { .. } => &[Preprocess, FrontEnd, Ptxas, Pack],
            Product::Object { .. } if self.is_cuda() => {
                &[Preprocess, Split, FrontEnd, Ptxas, Pack, Compile]
            }
            Product::Object { .. } => &[Preprocess, Compile],
        }
    }
}
