//! A module's images: what is known about one, and the checks on what goes in and comes out.

use super::Context;
use super::made::Blob;
use super::run::read;
use crate::interface::{self, Api};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::join;
use cukiln_stamp::{Arch, CudaVersion, Digest, image, stamp};

/// A cubin with a placeholder for its stamp, or PTX.
pub(crate) struct Image {
    pub bytes: Blob,
    pub arch: Arch,
    /// The digest of the PTX and the flags that it came from.
    pub inputs: Digest,
    /// The oldest driver that loads it.
    pub driver: CudaVersion,
    /// The kernels of each of its sources, as the lines of an [`Api`].
    pub interfaces: Vec<String>,
}

/// PTX, and the lines of its kernels' [`Api`].
pub(super) struct Ptx {
    pub text: Blob,
    pub interface: String,
}

impl Ptx {
    /// Reads a source that is PTX already, to be built for `arch`.
    pub fn given(context: &Context<'_>, source: &str, arch: Arch) -> Result<Self> {
        let mut ptx = read(&context.roots.path(source))?;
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
        })
    }

    /// The text with one more variable. It becomes the place in the cubin where the stamp goes.
    pub fn with_placeholder(&self) -> Blob {
        let bytes = join(stamp::placeholder(), ",");
        let variable = format!(
            "\n.visible .global .align 8 .b8 {}[{}] = {{{bytes}}};\n",
            stamp::SYMBOL,
            stamp::SIZE
        );
        Blob::new([self.text.bytes(), variable.as_bytes()].concat())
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
