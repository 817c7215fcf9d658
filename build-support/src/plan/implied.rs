//! What arguments imply for the cache: the files that they name, and whether paths reach the output.

use super::Options;
use super::flags::{MAX_FILE_SIZE, MAX_FILES};
use crate::base::roots::Roots;
use crate::inputs::listing::Listing;

/// Arguments that put positions and paths in the output, and starts of others that do.
const POSITIONAL: [&str; 5] = ["-G", "-g", "-g1", "-g2", "-g3"];
const POSITIONAL_STARTS: [&str; 19] = [
    "-lineinfo",
    "--generate-line-info",
    "-generate-line-info",
    "--device-debug",
    "--debug",
    "-ggdb",
    "-gdwarf",
    "-gline",
    "-fsanitize",
    "-fdevice-sanitize",
    "--fdevice-sanitize",
    "--coverage",
    "-ftest-coverage",
    "-fprofile-",
    "-flto",
    "-Zi",
    "-Z7",
    "/Zi",
    "/Z7",
];
/// Starts of arguments that bring in programs or files that can't be known.
const UNKNOWABLE_STARTS: [&str; 15] = [
    "-B",
    "-wrapper",
    "-fplugin",
    "-fprofile-use",
    "-fauto-profile",
    "-fpch-",
    "-include-pch",
    "-fmodules",
    "-ldir",
    "--libdevice-directory",
    "-noprof",
    "--dont-use-profile",
    "-src-in-ptx",
    "--source-in-ptx",
    "-imacros",
];
/// The linker's options that look like gcc's `-B`.
const BINDINGS: [&str; 3] = ["-Bsymbolic", "-Bstatic", "-Bdynamic"];

fn starts_with_any(word: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| word.starts_with(start))
}

/// Reads all that `options` tell any tool. It doesn't know each tool's syntax, so it takes any
/// word that names a file for an input, and that file for more arguments.
pub(super) fn find(options: &mut Options, roots: &Roots, listing: &dyn Listing) {
    let variables = options
        .compiler_env
        .iter()
        .map(|field| field.value.as_str());
    let said: Vec<_> = options
        .flags()
        .chain(variables)
        .chain(options.host_arguments())
        .collect();
    let text = said.join(" ");
    study(&text, options, roots, listing);
}

fn study(text: &str, options: &mut Options, roots: &Roots, listing: &dyn Listing) {
    let is_separator = |c: char| c.is_whitespace() || matches!(c, ',' | '=' | '@' | '"' | '\'');
    for word in text
        .replace("\\,", ",")
        .split(is_separator)
        .filter(|word| !word.is_empty())
    {
        options.positional |=
            POSITIONAL.contains(&word) || starts_with_any(word, &POSITIONAL_STARTS);
        if word == "native"
            || starts_with_any(word, &UNKNOWABLE_STARTS) && !starts_with_any(word, &BINDINGS)
        {
            options.uncacheable = Some(word.into());
        }
        let name = roots.name(word);
        let path = roots.path(&name);
        if word.starts_with('-') || options.named_files.contains(&name) || !listing.is_file(&path) {
            continue;
        }
        if options.named_files.len() == MAX_FILES {
            options.uncacheable = Some(word.into());
            return;
        }
        options.named_files.push(name);
        if let Ok(text) = listing.text(&path, MAX_FILE_SIZE) {
            study(&text, options, roots, listing);
        }
    }
}
