//! A module's images: what is known about one, and the checks on what goes in and comes out.

use super::context::Context;
use super::left_out;
use super::outputs::{Blob, Outputs};
use super::unit::{PTX, Product, Unit};
use crate::interface::{self, Api};
use crate::store::Fields;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::left_out::Notice;
use cukiln_stamp::text::join;
use cukiln_stamp::{Arch, CudaVersion, Digest, image, stamp};

/// The names of the file and of the facts in an image's [`Outputs`].
const IMAGE: &str = "image";
const INTERFACE: &str = "interface";
const PTX_DIGEST: &str = "ptx";
const FRONT: &str = "front";

/// A cubin with a placeholder for its stamp, or PTX.
pub(crate) struct Image {
    pub bytes: Blob,
    pub arch: Arch,
    /// The oldest driver that loads it.
    pub driver: CudaVersion,
    /// For each of its sources, the PTX that it came from, and its kernels as the lines of an [`Api`].
    pub made_from: Vec<PtxOrigin>,
    pub interfaces: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct PtxOrigin {
    pub digest: Digest,
    /// Its virtual arch.
    pub front: Arch,
}

impl Image {
    /// Reads what compiling `unit` came to.
    pub(super) fn new(unit: &Unit<'_>, outputs: &Outputs) -> Result<Self> {
        let arch = unit.codes[0].arch;
        let bytes = outputs.file(IMAGE)?;
        let toolkit = unit.toolchain.version();
        let driver = if arch.is_ptx() {
            image::ptx_driver(bytes.bytes()).unwrap_or(toolkit)
        } else {
            CudaVersion::new(toolkit.major, 0)
        };
        let origin = PtxOrigin {
            digest: outputs.fact(PTX_DIGEST)?,
            front: outputs.fact(FRONT)?,
        };
        Ok(Self {
            bytes,
            arch,
            driver,
            made_from: vec![origin],
            interfaces: vec![outputs.fact(INTERFACE)?],
        })
    }
}

/// PTX, and the lines of its kernels' [`Api`].
pub(super) struct Ptx {
    text: Blob,
    interface: String,
    front: Arch,
    /// A line for each kernel that was left out.
    notices: Vec<String>,
}

/// The PTX of a variable that holds `bytes`. The linker keeps it, although no code uses it.
fn variable(name: &str, bytes: &[u8]) -> String {
    format!(
        "\n.visible .global .align 8 .b8 {name}[{}] = {{{}}};\n",
        bytes.len(),
        join(bytes, ",")
    )
}

impl Ptx {
    /// What is cached of a run of cicc.
    pub fn summary(text: Blob, api: &Api, messages: String) -> Outputs {
        Outputs {
            facts: Fields::default().with(INTERFACE, api),
            messages,
            ..Outputs::of(PTX, text)
        }
    }

    /// Reads a [`summary`](Self::summary) for the virtual arch `front`.
    pub fn compiled(summary: &Outputs, front: Arch) -> Result<Self> {
        Ok(Self {
            text: summary.file(PTX)?,
            interface: summary.fact(INTERFACE)?,
            front,
            notices: Vec::new(),
        })
    }

    /// Has the image tell the runtime which kernels `unit` has left out.
    pub fn with_notices(self, unit: &Unit<'_>) -> Self {
        let notices: Vec<_> = left_out::notices(unit, self.text.bytes())
            .iter()
            .map(Notice::line)
            .collect();
        if notices.is_empty() {
            return self;
        }
        let text = Blob::new([self.text.bytes(), notices.concat().as_bytes()].concat());
        Self {
            text,
            notices,
            ..self
        }
    }

    /// Reads a source that is PTX already.
    pub fn given(context: &Context<'_>, unit: &Unit<'_>) -> Result<Self> {
        let (source, arch) = (unit.source, unit.codes[0].arch);
        let mut ptx = Blob::read(&context.roots.path(source))?.into_bytes();
        while ptx.pop_if(|byte| *byte == 0).is_some() {}
        let wrong =
            |what: String, help| Error::new(ErrorKind::Compile, format!("`{source}` {what}"), help);
        let target = image::ptx_target(&ptx)
            .ok_or_else(|| wrong("has no `.target` line".into(), "check that it is PTX"))?;
        if !target.runs_on(arch.capability()) || !target.is_plain() && arch.is_plain() {
            return Err(wrong(
                format!("is PTX for {target}, and can't be built for {arch}"),
                "give its entry `archs` or `min_arch`",
            ));
        }
        let kernels = image::kernels(&ptx)
            .map_err(|why| wrong(format!("can't be read: {why}"), "check that it is PTX"))?;
        let interface = interface::from_ptx(&kernels).to_string();
        Ok(Self {
            text: Blob::new(ptx),
            interface,
            front: arch.to_ptx(),
            notices: Vec::new(),
        })
    }

    /// What ptxas is given. One more variable becomes the place in the cubin where the stamp goes.
    pub fn for_assembling(&self, unit: &Unit<'_>) -> Blob {
        let mut more = String::new();
        if !self.notices.is_empty() {
            let name = format!("__cukiln_left_out_{}", self.text.digest().short());
            more += &variable(&name, self.notices.concat().as_bytes());
        }
        if let Product::Image {
            has_stamp: true, ..
        } = unit.product
        {
            more += &variable(stamp::SYMBOL, &stamp::placeholder());
        }
        Blob::new([self.text.bytes(), more.as_bytes()].concat())
    }

    /// The outputs of the unit called `name`: its `cubin`, or else this PTX.
    pub fn into_outputs(self, unit: &Unit<'_>, name: &str, cubin: Option<Blob>) -> Result<Outputs> {
        // A relocatable cubin is checked once it is linked.
        if let Some(cubin) = &cubin
            && !unit.options.rdc
        {
            check_cubin(name, cubin.bytes(), std::slice::from_ref(&self.interface))?;
        }
        let facts = Fields::default()
            .with(PTX_DIGEST, self.text.digest())
            .with(FRONT, self.front)
            .with(left_out::COUNT, self.notices.len())
            .with(INTERFACE, self.interface);
        Ok(Outputs {
            facts,
            ..Outputs::of(IMAGE, cubin.unwrap_or(self.text))
        })
    }
}

/// Checks for one place for the stamp, and the bindings' sizes against the cubin's own table.
pub(super) fn check_cubin(unit: &str, cubin: &[u8], interfaces: &[String]) -> Result<()> {
    let check = || {
        if stamp::placeholders(cubin).len() != 1 {
            return Err("the cubin does not have exactly one place for its stamp".to_owned());
        }
        let kernels = image::kernels(cubin).map_err(|why| why.to_string())?;
        for lines in interfaces {
            let interface = Api::parse(lines.lines())?.first;
            for kernel in &kernels {
                let declared = interface
                    .items
                    .get(kernel.name)
                    .map(|declared| declared.params.iter().map(|param| param.size));
                if declared
                    .is_some_and(|sizes| !sizes.eq(kernel.params.iter().map(|param| param.size)))
                {
                    return Err(format!(
                        "the cubin and the PTX disagree about the parameters of `{}`",
                        kernel.name
                    ));
                }
            }
        }
        Ok(())
    };
    let help = "check the flags for ptxas, or report this with the toolkit's version";
    check().map_err(|why| Error::new(ErrorKind::Compile, format!("{unit}: {why}"), help))
}
