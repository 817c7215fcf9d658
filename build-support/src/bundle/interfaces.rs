//! One interface for all of a module's archs and variants.

use crate::base::Notify;
use crate::exec::{Image, Images};
use crate::interface::Interface;
use crate::plan::Module;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::list;

pub(super) fn of_module(
    module: &Module,
    variants: &[Images],
    notify: Notify<'_>,
) -> Result<Interface> {
    let source = list(&module.sources);
    let mut merged = variants.iter().map(|variant| merge(&variant.images));
    let (mut first, conflicts) = merged.next().transpose()?.unwrap_or_default();
    if !conflicts.is_empty() {
        let kernels = list(conflicts);
        notify(&format!(
            "in `{source}`, these kernels' parameters differ between archs, so they can only be launched by name: {kernels}"
        ));
    }
    for (variant, other) in module.variants[1..].iter().zip(merged) {
        let (mut other, _) = other?;
        first.learn_from(&other);
        other.learn_from(&first);
        if let Some(kernel) = differing_kernel(&first, &other) {
            let cause = format!(
                "in `{source}`, the signature of `{kernel}` differs between the variants {} and {}",
                module.variants[0].name(),
                variant.name()
            );
            let help = "variants share one launch signature: keep their macros out of kernels' parameters and template arguments";
            return Err(Error::new(ErrorKind::Interface, cause, help));
        }
    }
    Ok(first)
}

/// The kernels of all `images`, and the names of those that they disagree about.
fn merge(images: &[Image]) -> Result<(Interface, Vec<String>)> {
    let mut parts = Vec::new();
    for image in images {
        for lines in &image.interfaces {
            let part = Interface::parse(lines.lines())
                .map_err(|why| Error::new(ErrorKind::Io, why, "run `cargo cukiln cache clear`"))?;
            parts.push(part.built_for(&image.arch.to_string()));
        }
    }
    Ok(Interface::merge(parts))
}

fn differing_kernel<'a>(one: &'a Interface, other: &'a Interface) -> Option<&'a str> {
    let signature =
        |of: &Interface, symbol: &str| of.kernels.get(symbol).map(|kernel| of.signature(kernel));
    let mut kernels = one.kernels.iter().chain(&other.kernels);
    let (_, kernel) =
        kernels.find(|(symbol, _)| signature(one, symbol) != signature(other, symbol))?;
    Some(&kernel.name)
}
