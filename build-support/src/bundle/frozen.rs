//! The labelled lists that released bundles hold, in their recipes or as a digest in their stamps.
//!
//! A program compares those with today's. So no label here may be reworded, and no list reordered. A new setting
//! adds nothing while it has its default. None of these lists is a cache key: those are in `exec/keys.rs`, and are
//! free to change.
//!
//! The names of the toolchain's files, in `nvcc/components.rs`, are frozen too.

use crate::config::flags::FOR_LINKER;
use crate::config::{Platform, Spanned};
use crate::exec::{Image, LinkInputs};
use crate::inputs::files::Files;
use crate::plan::{Argument, Library, Link, Module, Options, Variant, macro_name};
use crate::store::Fields;
use cukiln_stamp::Digest;
use cukiln_stamp::text::join;
use std::collections::{BTreeSet, HashSet};

/// Everything that the configuration says about a module.
pub(super) fn module_settings(module: &Module) -> Fields {
    let variants = module.variants.iter().map(Variant::name);
    let mut fields = configured(&module.options);
    fields
        .add_all("source", &module.sources)
        .add("archs", join(&module.archs.list, " "))
        .add_all("variant", variants.filter(|name| !name.is_empty()))
        .add("share_front_end", module.archs.share_front_end)
        .add("fatbin", module.fatbin)
        .add_all("virtual_arch", module.archs.virtual_arch);
    fields
}

/// Everything that the configuration says about a library.
pub(super) fn library_settings(library: &Library, platform: &Platform) -> Fields {
    let spell = |link: &Link| {
        let kind = if link.is_static { "static=" } else { "" };
        format!("{kind}{}", link.name)
    };
    let mut fields = configured(&library.options);
    fields
        .add_all(
            "source",
            library.members.iter().map(|member| &member.source),
        )
        .add("archs", join(&library.archs.list, " "))
        .add_all("link", library.links.iter().map(spell))
        .add_all("link_search", &library.link_search)
        .add("target", &platform.target)
        .add("shared", library.shared)
        .add("cudart", format!("{:?}", library.cudart))
        .add_all("virtual_arch", library.archs.virtual_arch);
    for member in &library.members {
        let label = |label: &str| format!("{label} of `{}`", member.source);
        if member.has_own_archs {
            fields.add(label("archs"), join(&member.archs.list, " "));
        }
        let own = member.own_options.as_ref().map(configured);
        for field in own.unwrap_or_default().iter() {
            fields.add(label(&field.label), &field.value);
        }
    }
    fields
}

/// What comes from the builder's environment, and not from the configuration.
pub(crate) fn variables(options: &Options) -> Fields {
    // Packagers and Visual Studio's prompt set these two for every build, and they are as little a
    // part of a bundle's recipe as the clock and the system's headers are.
    let environment = &options.preprocessor_env;
    let fields = environment.without("SOURCE_DATE_EPOCH").without("INCLUDE");
    fields.with_all("host compiler flag", options.host_arguments())
}

/// The same for a library, with the settings that came after the first release.
pub(super) fn library_variables(library: &Library) -> Fields {
    let mut fields = variables(&library.link_options);
    if let Some(c) = library
        .members
        .iter()
        .find(|member| library.options.is_c(&member.source))
    {
        fields.add_all("C compiler flag", c.options.host_arguments());
    }
    if library.shared {
        fields.add(
            "C++ runtime",
            library.cxx_runtime.as_deref().unwrap_or("none"),
        );
    }
    if library.archs.share_front_end {
        fields.add("share_front_end", true);
    }
    fields
}

/// What a stamp says that an image was made from.
pub(super) fn image_inputs(files: &Files<'_>, module: &Module, image: &Image) -> Digest {
    let options = &module.options;
    let mut of_sources = Vec::new();
    for (source, ptx) in module.sources.iter().zip(&image.made_from) {
        let mut fields = for_compiler(options);
        fields.add_all("host compiler flag", options.host_arguments());
        fields.append(&files.states(&options.named_files));
        if options.positional {
            let roots = files.roots.named().iter();
            let used = roots.filter(|root| options.uses_root(&root.name, source));
            fields
                .add("the project's path", files.roots.project.display())
                .add_all("a root's path", used.map(|root| &root.path));
        }
        fields
            .add("ptx", ptx.digest)
            .add("from", ptx.front)
            .add("arch", image.arch);
        of_sources.push(fields.digest());
    }
    if options.rdc {
        Fields::default().with_all("image", of_sources).digest()
    } else {
        of_sources[0]
    }
}

pub(super) fn fatbin_inputs(files: &Files<'_>, module: &Module, images: &[Image]) -> Digest {
    let of_image = |image| image_inputs(files, module, image).0;
    Digest::of(Vec::from_iter(images.iter().flat_map(of_image)))
}

/// What a stamp says that a library was linked from.
pub(super) fn library_inputs(files: &Files<'_>, library: &Library, inputs: &LinkInputs) -> Digest {
    let mut fields = Fields::default();
    for (member, object) in library.members.iter().zip(&inputs.objects) {
        fields.add(format!("the object of `{}`", member.source), object);
    }
    fields.add_all("the device link", inputs.device_link);
    if library.shared {
        fields
            .add_all("linker flag", linker_flags(&library.options))
            .append(&files.states(&library.options.named_files))
            .add("name", &library.name)
            .add_all("link", &inputs.dependencies);
        for (name, digest) in &inputs.siblings {
            fields.add(name, digest);
        }
    }
    fields.digest()
}

/// What the preprocessor is told, by kind, and then what the other tools are.
fn configured(options: &Options) -> Fields {
    const ORDER: [&str; 5] = [
        "include folder",
        "system include folder",
        "forced include",
        "undefine",
        "define",
    ];
    let mut in_order_given = Fields::default();
    for argument in &options.arguments {
        match argument {
            Argument::Include(dir) => in_order_given.add(ORDER[0], dir),
            Argument::SystemInclude(dir) => in_order_given.add(ORDER[1], dir),
            Argument::Forced(file) => in_order_given.add(ORDER[2], file),
            Argument::Undefine(name) => in_order_given.add(ORDER[3], name),
            Argument::Define(define) => in_order_given.add(ORDER[4], define),
            Argument::Flag(_) | Argument::Host(_) => continue,
        };
    }
    let mut fields = Fields::default();
    for label in ORDER {
        fields.add_all(label, in_order_given.all(label));
    }
    fields
        .add_all("define and then undefine", cancelled_macros(options))
        .add_all("instance", &options.instances)
        .append(&for_compiler(options));
    fields
}

fn for_compiler(options: &Options) -> Fields {
    let fields = options
        .compiler_env
        .clone()
        .with_all("flag", options.flags());
    fields.with_all("language", options.all_cuda.then_some("cu"))
}

/// The macros that end up undefined although they are defined. With these, the lists of `-D` and of
/// `-U` say all that their order does.
fn cancelled_macros(options: &Options) -> BTreeSet<&str> {
    let mut defined = HashSet::new();
    let mut cancelled = BTreeSet::new();
    for argument in &options.arguments {
        match argument {
            Argument::Define(define) => {
                defined.insert(macro_name(define));
                cancelled.remove(macro_name(define));
            }
            Argument::Undefine(name) if defined.contains(name.as_str()) => {
                cancelled.insert(name.as_str());
            }
            _ => {}
        }
    }
    cancelled
}

/// The flags that reach the link, spelt as the first release passed them on.
fn linker_flags(options: &Options) -> Vec<String> {
    let mut flags = Vec::new();
    let mut words = options.flags().map(|word| Spanned::new(word, ""));
    while let Some(word) = words.next() {
        if let Ok(Some(list)) = FOR_LINKER.value(&word, &mut words) {
            flags.push(format!("-Wl,{}", list.replace(' ', ",")));
        } else {
            let passed = word
                .text
                .trim_start_matches("-Xcompiler=")
                .split([',', ' ']);
            let links = |flag: &&str| flag.starts_with("-fopenmp") || *flag == "-pthread";
            flags.extend(passed.filter(links).map(String::from));
        }
    }
    flags
}
