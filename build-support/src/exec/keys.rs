//! Every key of a result.
//!
//! | | Look-up of a unit | Look-up of a link | Action |
//! |---|---|---|---|
//! | The toolchain's programs, by content | ✓ | ✓ | ✓ |
//! | Flags, the files that they name, and the compilers' variables | ✓ | ✓ | As its arguments |
//! | Include folders, macros and the preprocessor's variables | ✓ | | Through its input |
//! | The source, by content | ✓ | | Through its input |
//! | Headers, or the libraries that the linker read | Through a manifest | Through a manifest | Through its input |
//! | Archs | ✓ | ✓ | Only its own |
//! | The names of private symbols | ✓ | | As its arguments |
//! | The kernels that are left out | ✓ | | Through its input |
//! | Objects and images, by content | | ✓ | ✓ |
//! | Whether a launcher is used | ✓ | | Where it runs the tool |
//! | Absolute paths | Where they reach the output | The same | The same |
//! | cukiln's own source | ✓ | ✓ | ✓ |
//!
//! A look-up key is known before any process runs, and `inputs::lookup` adds the manifest to it. It may hold more than
//! the result depends on: that only costs a run of the preprocessor, after which the actions' keys decide.
//!
//! Values are destructured here, so that a new field won't compile until it is keyed. The labels appear in `explain`.

use super::action::{Action, Input, Place, work};
use super::context::Context;
use super::image::Image;
use super::link::inputs::{Linker, SharedLink};
use super::unit::{LeftOut, PrivateNames, Product, Unit};
use crate::base::roots::file_name;
use crate::inputs::files::Seen;
use crate::interface::Api;
use crate::nvcc::{Role, Toolchain};
use crate::plan::links::Dependency;
use crate::plan::{Argument, Code, Options};
use crate::store::{Bucket, Fields, Key};
use cukiln_stamp::Digest;
use cukiln_stamp::text::join;

/// The look-up key of a unit.
pub(super) fn unit(context: &Context<'_>, unit: &Unit<'_>) -> Fields {
    let Unit {
        toolchain,
        source,
        options,
        codes,
        private_names: PrivateNames { path, seed },
        product,
        left_out: _,
    } = unit;
    let mut fields = toolchain.states(Role::Fingerprint);
    match product {
        Product::Image {
            has_stamp,
            has_signatures,
        } => fields
            .add("stamped", has_stamp)
            .add("bindings", has_signatures),
        Product::Object { has_signatures } => fields
            .append(&toolchain.states(Role::Object))
            .add("bindings", has_signatures),
        Product::DeviceFile { ending } => fields.add("product", ending),
    };
    if options.as_typed {
        // It is in `__FILE__`, and in a rule for make.
        fields.add("the toolkit's path", toolchain.root().display());
    }
    let from_lower = codes.iter().filter(|code| code.front != code.arch.to_ptx());
    fields
        .append(&self::options(context, options, Some(source)))
        .add("launcher", !context.launcher.is_empty())
        .add_all(
            "the host compiler's include folder",
            toolchain.system_includes(),
        )
        .add("source", source)
        .add(Fields::file_label(source), context.files.get(source).state)
        .add("arch", join(codes.iter().map(|code| code.arch), " "))
        .add_all("virtual arch", from_lower.map(|code| code.gencode()))
        .add("identity", format!("{path} {seed}"))
        .append(&left_out(unit));
    fields
}

/// What decides the bodies that stand in place of a unit's kernels.
pub(super) fn left_out(unit: &Unit<'_>) -> Fields {
    let mut fields = Fields::default();
    if let Some(LeftOut { kept, item }) = &unit.left_out {
        fields
            .add("a build without kernels of", item)
            .add_all("kept kernel", kept);
    }
    fields
}

/// What else a unit that is as typed may depend on. Few do, so it is keyed apart: see [`Keys`].
pub(super) fn particulars(context: &Context<'_>, unit: &Unit<'_>) -> Option<Fields> {
    let path = || {
        context
            .roots
            .path(unit.source)
            .canonicalize()
            .unwrap_or_default()
    };
    let fields = || {
        Fields::default()
            .with("locale", context.locale)
            .with("path", path().display())
    };
    unit.options.as_typed.then(fields)
}

/// Where an action's entry stands.
///
/// One key serves every layout of the same tokens. Its messages can be moved to today's lines, but not the lines that
/// they quote or refer to. That is not enough for a unit that is as typed, so its entry has a second key if there are
/// messages.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub common: Key,
    pub with_messages: Option<Key>,
}

impl From<Key> for Keys {
    fn from(common: Key) -> Self {
        Self {
            common,
            with_messages: None,
        }
    }
}

/// `common`, and the key for messages about texts with these `layouts`.
pub(super) fn worded(
    context: &Context<'_>,
    unit: &Unit<'_>,
    common: Key,
    layouts: impl IntoIterator<Item = impl std::fmt::Display>,
) -> Keys {
    let mut fields = Fields::default();
    fields
        .add("key", common.digest)
        .add("locale", context.locale)
        .add_all("layout", layouts);
    Keys {
        common,
        with_messages: unit.options.as_typed.then(|| Bucket::Action.key(&fields)),
    }
}

/// What the tools are told, in its order. Without a `source`, nothing is preprocessed.
fn options(context: &Context<'_>, options: &Options, source: Option<&str>) -> Fields {
    let Options {
        arguments,
        named_files,
        preprocessor_env,
        compiler_env,
        as_typed,
        positional,
        all_cuda,
        instances,
        host_level,
        // These follow from the arguments.
        uncacheable: _,
        needs_nvcc: _,
        rdc: _,
        lto: _,
        // These have become a library's dependencies.
        cudart: _,
        links: _,
        link_search: _,
    } = options;
    let mut fields = compiler_env.clone();
    for argument in arguments {
        match argument {
            Argument::Flag(flag) => fields.add("flag", flag),
            Argument::Host(flag) => fields.add("host compiler flag", flag),
            _ if source.is_none() => continue,
            Argument::Include(dir) => fields.add("include folder", dir),
            Argument::SystemInclude(dir) => fields.add("system include folder", dir),
            Argument::Forced(file) => fields.add("forced include", file),
            Argument::Define(define) => fields.add("define", define),
            Argument::Undefine(name) => fields.add("undefine", name),
        };
    }
    fields.append(&context.files.states(named_files));
    if source.is_some() {
        fields
            .append(preprocessor_env)
            .add_all("language", all_cuda.then_some("cu"))
            .add_all("as typed", as_typed.then_some(true))
            .add_all("host optimisation", host_level)
            .add_all("instance", instances);
    }
    if *positional {
        let roots = context.roots.named().iter();
        let used = roots.filter(|root| options.uses_root(&root.name, source.unwrap_or_default()));
        fields
            .add("the project's path", context.roots.project.display())
            .add_all("a root's path", used.map(|root| &root.path));
    }
    fields
}

/// The look-up key of one cubin that is linked from the images of several sources and the device `runtime`.
pub(super) fn linked_cubin(
    context: &Context<'_>,
    toolchain: &Toolchain,
    options: &Options,
    code: Code,
    runtime: &Seen,
    parts: &[(&String, Image)],
) -> Fields {
    let mut fields = toolchain.states(Role::Fingerprint);
    fields
        .append(&self::options(context, options, None))
        .add("arch", code.gencode())
        .add("the device runtime", runtime.state);
    for (source, image) in parts {
        fields.add(format!("the cubin of `{source}`"), image.bytes.digest());
    }
    fields
}

/// The look-up key of a module's fatbin.
pub(super) fn fatbin(
    context: &Context<'_>,
    toolchain: &Toolchain,
    options: &Options,
    images: &[Image],
) -> Fields {
    let mut fields = toolchain.states(Role::Fingerprint);
    fields.append(&self::options(context, options, None));
    for image in images {
        fields.add(format!("the {} image", image.arch), image.bytes.digest());
    }
    fields
}

/// The look-up key of a shared library.
pub(super) fn shared_library(context: &Context<'_>, link: &SharedLink<'_>) -> Fields {
    let SharedLink {
        linker,
        name: _,
        options,
        objects,
        siblings,
        dependencies,
        search,
        soname,
    } = link;
    // The folders only led to the dependencies.
    let Linker {
        toolchain,
        platform,
        library_dirs: _,
        variables,
    } = linker;
    let mut fields = toolchain.states(Role::Link);
    fields
        .add("toolchain", toolchain.fingerprint())
        .add("crt-static", platform.crt_static)
        .append(&objects.digests())
        .append(&self::options(context, options, None))
        .append(variables)
        .add_all("link", dependencies.iter().map(Dependency::spelling))
        .add_all("link_search", search)
        .add_all("soname", soname);
    for (name, sibling) in siblings {
        fields.add(name, sibling.digest());
    }
    for file in dependencies
        .iter()
        .filter_map(|dependency| dependency.file.as_deref())
    {
        fields.add(
            "linked file",
            context.roots.shortest_name(&file.to_string_lossy()),
        );
    }
    fields
}

pub(super) fn action(context: &Context<'_>, action: &Action<'_>) -> Key {
    Bucket::Action.key(&action_fields(context, action))
}

fn action_fields(context: &Context<'_>, action: &Action<'_>) -> Fields {
    let Action {
        step,
        toolchain,
        tool,
        arguments,
        variables,
        // It follows from the toolchain.
        setup: _,
        inputs,
        outputs,
        reads,
        // They are among the inputs.
        copied: _,
        // It only puts messages in order.
        turn: _,
        preprocessed,
        place,
        positional,
    } = action;
    // An argument's path may be spelt with its root's name only if it doesn't reach the output.
    let portable = |argument: &String| {
        if *positional {
            argument.clone()
        } else {
            context.roots.contract(argument)
        }
    };
    let mut fields = Fields::default();
    fields
        .add("toolchain", toolchain.fingerprint())
        .add("tool", tool.name());
    for role in step.roles() {
        fields.append(&toolchain.states(*role));
    }
    fields
        .add("launcher", action.is_launched(context))
        .add_all("argument", arguments.iter().map(portable))
        .append(variables)
        .add_all("output", outputs)
        .add_all("preprocessed", *preprocessed);
    for (name, input) in inputs {
        let digest = match input {
            Input::Bytes(blob) => blob.digest(),
            Input::Preprocessed { digest, .. } | Input::Copy { digest, .. } => *digest,
        };
        fields.add(work(name), digest);
    }
    for seen in reads {
        fields.add(Fields::file_label(&seen.name), seen.state);
    }
    if *positional && *place == Place::Project {
        fields.add("folder", context.roots.project.display());
    }
    fields
}

/// The key of a CUDA object once it is preprocessed: all its later `actions`, still without their inputs, and the
/// digests of what they start from.
pub(super) fn preprocessed_object(
    context: &Context<'_>,
    unit: &Unit<'_>,
    actions: &[Action<'_>],
    preprocessed: impl Iterator<Item = Digest>,
) -> Key {
    let mut fields = Fields::default();
    // Only signatures depend on the source's name, and a unit that is as typed has none.
    let source = if unit.options.as_typed {
        ""
    } else {
        unit.source
    };
    for action in actions {
        fields.append(&action_fields(context, action));
    }
    fields
        .add("product", format!("{:?} of {source}", unit.product))
        .add_all("preprocessed", preprocessed);
    Bucket::Action.key(&fields)
}

/// The key of the signatures that `compiler` finds in the host code of the `preprocessed` source. That code holds line
/// numbers, which no signature depends on.
pub(super) fn signatures(
    context: &Context<'_>,
    unit: &Unit<'_>,
    compiler: &Action<'_>,
    preprocessed: Digest,
) -> Key {
    let fields = action_fields(context, compiler).with("source", unit.source);
    Bucket::Action.key(&fields.with("preprocessed", preprocessed))
}

/// The key of what is kept of `action`, a run of the front end for `unit`.
pub(super) fn front_end(context: &Context<'_>, unit: &Unit<'_>, action: &Action<'_>) -> Key {
    let is_confirmed = matches!(
        unit.product,
        Product::Image {
            has_signatures: true,
            ..
        }
    );
    Bucket::Action.key(&action_fields(context, action).with("bindings", is_confirmed))
}

/// The key of an empty entry, which says that the compiler has confirmed every layout of this `api`.
pub(super) fn confirmed_signatures(unit: &Unit<'_>, api: &Api) -> Key {
    let fields = Fields::default().with("toolchain", unit.toolchain.fingerprint());
    Bucket::Action.key(&fields.with("confirmed", api))
}

/// The key of the PTX that `cicc` makes of any input that parses to `program`.
pub(super) fn parsed_program(context: &Context<'_>, cicc: &Action<'_>, program: Digest) -> Key {
    Bucket::Action.key(&action_fields(context, cicc).with("parse", program))
}

/// The key of what `cicc` was last given for this source, in this checkout.
pub(super) fn earlier_input(
    context: &Context<'_>,
    cicc: &Action<'_>,
    unit: &Unit<'_>,
    name: &str,
) -> Key {
    let mut fields = action_fields(context, cicc);
    if unit.options.as_typed {
        // Here `__FILE__` differs in another checkout, which is then like an edit.
        fields.add("source", file_name(unit.source));
    } else {
        fields
            .add("project", context.roots.project.display())
            .add("unit", name)
            .add("source", unit.source);
    }
    Bucket::Earlier.key(&fields)
}

/// The key of whether this cicc's parsed programs tell edits apart.
pub(super) fn parsing_trial(cicc: &Action<'_>) -> Key {
    let fields = cicc
        .variables
        .clone()
        .with("trial of parsing", cicc.toolchain.fingerprint());
    Bucket::Toolchain.key(&fields)
}
