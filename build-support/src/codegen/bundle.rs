//! Rust for a set's bundle: the artifacts that the program expects, their bytes, and the functions that open them.

use super::{FileFacts, Set};
use cukiln_stamp::{Target, embedded, manifest::Artifact, packed};
use std::collections::HashMap;

/// Without `artifacts`, each function gives the refusal that nothing was built.
pub(super) fn items(
    &Set {
        identity,
        artifacts,
        flavour,
        files,
        ..
    }: &Set<'_>,
) -> String {
    let version = identity.version;
    // The runtime finds a member by a binary search, and its image by the same index.
    let mut sorted: Vec<_> = artifacts.unwrap_or_default().iter().collect();
    sorted.sort_by_key(|artifact| &artifact.stamp.name);
    let members = match artifacts {
        Some(_) => format!("Some(&[\n{}    ])", members(&sorted)),
        None => "None".into(),
    };
    let is_packed = sorted
        .iter()
        .any(|artifact| packed::is_packed(&artifact.file));
    let feature_check = if is_packed {
        "::cukiln::__needs_compress!();"
    } else {
        ""
    };
    format!(
        r#"{feature_check}
/// What each artifact must be.
static EXPECTED: ::cukiln::__private::Expected = {{
    use ::cukiln::__private::{{Expected, Member}};
    Expected {{
        name: NAME,
        version: ::cukiln::Version::new({major}, {minor}, {patch}),
        flavour: {flavour:?},
        members: {members},
    }}
}};

/// The kernels that are embedded in the program. Each is checked and loaded on first use.
pub fn embedded() -> ::cukiln::Result<::cukiln::Bundle> {{
    use ::cukiln::__private::Labelled;
    use ::std::sync::OnceLock;
{images}    static BUNDLE: OnceLock<::cukiln::Result<::cukiln::Bundle>> = OnceLock::new();
    BUNDLE.get_or_init(|| ::cukiln::Bundle::__embedded(&EXPECTED, IMAGES)).clone()
}}

/// The kernels in `dir`: a bundle, or a folder that `cargo cukiln package` wrote to. Each is checked on first use, and
/// must be the very one that this program was built with.
pub fn open(dir: impl ::core::convert::AsRef<::std::path::Path>) -> ::cukiln::Result<::cukiln::Bundle> {{
    open_with(dir, ::cukiln::Policy::Exact)
}}

/// As [`open()`], with a choice of how closely the kernels must match.
pub fn open_with(dir: impl ::core::convert::AsRef<::std::path::Path>, policy: ::cukiln::Policy) -> ::cukiln::Result<::cukiln::Bundle> {{
    ::cukiln::Bundle::__open(&EXPECTED, dir.as_ref(), policy)
}}
"#,
        major = version.major,
        minor = version.minor,
        patch = version.patch,
        images = images(&sorted, files),
    )
}

fn members(artifacts: &[&Artifact]) -> String {
    let member = |artifact: &&Artifact| {
        format!(
            "        Member {{ name: {:?}, variant: {:?}, file: {:?}, stamp: {:?} }},\n",
            artifact.stamp.name,
            artifact.variant,
            artifact.file,
            artifact.stamp.to_string()
        )
    };
    artifacts.iter().map(member).collect()
}

/// The static `IMAGES`, with the bytes of each artifact. Equal files, as variants can be, are embedded once.
fn images(artifacts: &[&Artifact], files: &HashMap<String, FileFacts>) -> String {
    let mut statics = String::new();
    let mut elements = String::new();
    let mut indices = HashMap::new();
    for Artifact { file, stamp, .. } in artifacts {
        // The linker puts a static library into the program.
        if matches!(stamp.target, Target::Static(_)) {
            elements += "        &[],\n";
            continue;
        }
        let next = indices.len();
        let index = *indices.entry(stamp.checksum).or_insert(next);
        if index == next {
            let path = format!("bundle/{file}");
            let label = embedded::label(file, files[file.as_str()].size);
            statics += &format!(
                "static IMAGE_{index}: &Labelled<{}, [u8]> = &Labelled(*b{label:?}, *include_bytes!({path:?}));\n",
                label.len()
            );
        }
        elements += &format!("        &IMAGE_{index}.1,\n");
    }
    format!("{statics}    static IMAGES: &[&[u8]] = &[\n{elements}    ];\n")
}
