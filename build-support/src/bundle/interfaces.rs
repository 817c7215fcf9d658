//! One API for all of a module's archs and variants, and for all of a library's builds.

use crate::base::Notify;
use crate::base::names::identifier;
use crate::base::roots::file_name;
use crate::exec::{Image, Images, Linked};
use crate::interface::{Api, Interface, Topic};
use crate::plan::{Library, Module};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::{join, list};

pub(super) fn of_module(module: &Module, variants: &[Images], notify: Notify<'_>) -> Result<Api> {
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
        if let Some(kernel) = differing_kernel(&first.first, &other.first) {
            let cause = format!(
                "in `{source}`, the signature of `{kernel}` differs between the variants {} and {}",
                module.variants[0].name(),
                variant.name()
            );
            let help = "variants share one launch signature: keep their macros out of kernels' parameters and template arguments";
            return Err(Error::new(ErrorKind::Interface, cause, help));
        }
        // A global may be as large as a variant's tile. It is then only to be had by name.
        let signature =
            |of: &Interface, symbol: &str| of.items.get(symbol).map(|item| of.signature(item));
        let mut differing = Vec::from_iter(first.exact.items.keys().cloned());
        differing
            .retain(|symbol| signature(&first.exact, symbol) != signature(&other.exact, symbol));
        first.forget_exact(&differing);
    }
    Ok(first)
}

/// The kernels of all `images`, and the names of those that they disagree about.
fn merge(images: &[Image]) -> Result<(Api, Vec<String>)> {
    let mut parts = Vec::new();
    for image in images {
        for lines in &image.interfaces {
            parts.push(parse(lines)?.built_for(&image.arch.to_string()));
        }
    }
    Ok(Api::merge(parts))
}

fn parse(lines: &str) -> Result<Api> {
    Api::parse(lines.lines())
        .map_err(|why| Error::new(ErrorKind::Io, why, "run `cargo cukiln cache clear`"))
}

/// The functions of all `builds` of a library, which became the files `linked`.
pub(super) fn of_library(builds: &[Library], linked: &[Linked]) -> Result<Api> {
    let mut parts = Vec::new();
    for (build, linked) in builds.iter().zip(linked) {
        let exports = cukiln_stamp::exports(linked.bytes.bytes()).ok();
        let mut earlier = Interface::default();
        for (member, lines) in build.members.iter().zip(&linked.functions) {
            let mut part = parse(lines)?.built_for(&join(&build.archs.list, ","));
            if build.shared
                && let Some(exports) = &exports
            {
                part.keep_functions(|symbol| exports.binary_search(&symbol).is_ok());
            }
            let stem = file_name(&member.source)
                .split('.')
                .next()
                .unwrap_or_default();
            part.exact.keep_apart_from(&earlier, &identifier(stem));
            earlier.absorb(&part.exact);
            parts.push(part);
        }
    }
    let (mut api, conflicts) = Api::merge(parts);
    for name in conflicts {
        api.add_remark(
            &name,
            Topic::Untyped,
            "its types differ between archs or sources",
        );
    }
    Ok(api)
}

fn differing_kernel<'a>(one: &'a Interface, other: &'a Interface) -> Option<&'a str> {
    let signature =
        |of: &Interface, symbol: &str| of.items.get(symbol).map(|kernel| of.signature(kernel));
    let mut kernels = one.items.iter().chain(&other.items);
    let (_, kernel) =
        kernels.find(|(symbol, _)| signature(one, symbol) != signature(other, symbol))?;
    Some(&kernel.name)
}
