//! Decides the architectures.

use crate::config::Spanned;
use crate::config::env::Env;
use crate::nvcc::Abilities;
use crate::{Error, Result};
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Arch, Capability, ParseError};

/// A cubin for all of Ampere and Ada, and PTX for everything later.
const DEFAULT: &str = "sm_80 compute_80";
/// The variables of other build tools, in order of precedence.
const OTHER_TOOLS: [&str; 2] = ["CUDAARCHS", "TORCH_CUDA_ARCH_LIST"];

/// One image: ptxas makes `arch` from the PTX that the front end made for `front`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code {
    pub front: Arch,
    pub arch: Arch,
}

impl Code {
    /// The value of nvcc's `-gencode`.
    pub fn gencode(self) -> String {
        format!("arch={},code={}", self.front, self.arch)
    }
}

/// What an entry is built for, and how its archs share the front end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Archs {
    /// Sorted: cubins, and then PTX.
    pub list: Vec<Arch>,
    /// The PTX that every plain cubin from this arch up is made from.
    pub virtual_arch: Option<Arch>,
    /// It changes no command. Released bundles record it, so stamps and recipes must too.
    pub share_front_end: bool,
}

impl Archs {
    /// The same settings for other archs.
    pub fn with_list(&self, archs: impl IntoIterator<Item = Arch>) -> Self {
        let mut list = Vec::from_iter(archs);
        list.sort();
        list.dedup();
        Self { list, ..*self }
    }

    pub fn code(&self, arch: Arch) -> Code {
        let serves = |front: &Arch| is_plain_cubin(arch) && front.capability() <= arch.capability();
        Code {
            front: self.virtual_arch.filter(serves).unwrap_or(arch.to_ptx()),
            arch,
        }
    }

    pub fn codes(&self) -> Vec<Code> {
        self.list.iter().map(|&arch| self.code(arch)).collect()
    }
}

/// Whether it is a cubin that any PTX of a lower arch can be assembled to.
fn is_plain_cubin(arch: Arch) -> bool {
    arch.is_plain() && !arch.is_ptx()
}

/// An arch, and where it was asked for.
pub(super) struct Asked<'a> {
    pub arch: Arch,
    pub place: &'a str,
}

/// `arch`, or its other name if the toolkit knows only that. Thor is sm_101 before CUDA 13, and sm_110 from then on.
fn as_known_to(toolkit: Option<&Abilities>, arch: Arch) -> Arch {
    match (toolkit, arch.other_name()) {
        (Some(toolkit), Some(other)) if !toolkit.supports(arch) && toolkit.supports(other) => other,
        _ => arch,
    }
}

/// Reads a list, in which `all` and `all-major` mean what they do to nvcc, and `sm_70?` counts only
/// if the toolkit has it.
fn parse_list(text: &str, toolkit: Option<&Abilities>) -> Result<Vec<Arch>, ParseError> {
    let mut archs = Vec::new();
    let mut others = Vec::new();
    for word in text
        .split([',', ';', ' ', '\t', '\r', '\n', '"', '\''])
        .filter(|word| !word.is_empty())
    {
        match (word.to_ascii_lowercase().as_str(), toolkit) {
            ("all", Some(toolkit)) => archs.extend(&toolkit.all),
            ("all-major", Some(toolkit)) => archs.extend(&toolkit.all_major),
            ("all" | "all-major", None) => others.push(DEFAULT),
            (optional, _) if optional.ends_with('?') => {
                let is_there = |arch: &Arch| {
                    toolkit.is_none_or(|known| known.supports(as_known_to(toolkit, *arch)))
                };
                archs.extend(
                    Arch::parse_list(&optional[..optional.len() - 1])?
                        .into_iter()
                        .filter(is_there),
                );
            }
            _ => others.push(word),
        }
    }
    archs.extend(Arch::parse_list(&others.join(" "))?);
    Ok(archs
        .into_iter()
        .map(|arch| as_known_to(toolkit, arch))
        .collect())
}

/// Whether only a toolkit can say which archs these are.
pub(super) fn has_group(spanned: &Spanned) -> bool {
    spanned.text.to_ascii_lowercase().contains("all") || spanned.text.contains('?')
}

/// `archs` with the PTX that the key `ptx` asks for.
pub(super) fn with_ptx(mut archs: Vec<Arch>, ptx: Option<&Spanned>) -> Result<Vec<Arch>> {
    let Some(Spanned { text, place }) = ptx else {
        return Ok(archs);
    };
    let each = archs.iter().map(|arch| arch.to_ptx());
    match text.to_ascii_lowercase().as_str() {
        "none" => {}
        // It is for later GPUs, which PTX with a suffix doesn't serve.
        "highest" => archs.extend(each.max_by_key(|arch| (arch.is_plain(), *arch))),
        "each" => archs.extend(Vec::from_iter(each)),
        "only" => archs = each.collect(),
        other => {
            let help = "write \"highest\", \"each\", \"only\" or \"none\"";
            return Err(Error::config(place, format!("unknown ptx `{other}`"), help));
        }
    }
    Ok(archs)
}

/// An error for the first of `archs` that is below the key `require_arch`.
pub(super) fn check_required(archs: &[Asked<'_>], required: Option<&Spanned>) -> Result<()> {
    let Some(spanned) = required else {
        return Ok(());
    };
    let lowest: Arch = spanned.parse()?;
    match archs
        .iter()
        .find(|asked| asked.arch.capability() < lowest.capability())
    {
        Some(Asked { arch, place }) => Err(Error::config(
            &spanned.place,
            format!("these kernels need {lowest} or later, but {arch} is asked for ({place})"),
            "build for a later GPU, as with CUKILN_ARCHS",
        )),
        None => Ok(()),
    }
}

/// Architectures, sorted and each once.
pub(super) fn parse<'a>(
    spanned: &'a [Spanned],
    toolkit: Option<&Abilities>,
) -> Result<Vec<Asked<'a>>> {
    let mut archs = Vec::new();
    for Spanned { text, place } in spanned {
        let parsed = parse_list(text, toolkit)
            .map_err(|why| Error::config(place, why, "correct it, or remove it"))?;
        if parsed.is_empty() && !text.contains('?') {
            return Err(Error::config(
                place,
                "no architecture is named",
                "write one like sm_80",
            ));
        }
        archs.extend(parsed.into_iter().map(|arch| Asked { arch, place }));
    }
    if let (true, Some(first), Some(toolkit)) = (archs.is_empty(), spanned.first(), toolkit) {
        let cause = format!("nvcc {} has none of these archs", toolkit.release);
        return Err(Error::config(
            &first.place,
            cause,
            "add one that it has, or use another toolkit",
        ));
    }
    archs.sort_by_key(|asked| asked.arch);
    archs.dedup_by_key(|asked| asked.arch);
    Ok(archs)
}

/// The archs that `spanned` stands for with this toolkit, which must have them.
pub(crate) fn resolve(spanned: &[Spanned], toolkit: &Abilities) -> Result<Vec<Arch>> {
    let supported = |asked| check_supported(&asked, toolkit).map(|()| asked.arch);
    parse(spanned, Some(toolkit))?
        .into_iter()
        .map(supported)
        .collect()
}

pub(super) fn check_supported(
    Asked { arch, place }: &Asked<'_>,
    toolkit: &Abilities,
) -> Result<()> {
    if toolkit.supports(*arch) {
        return Ok(());
    }
    let cause = format!("nvcc {} cannot compile for {arch}", toolkit.release);
    let supported = list(toolkit.capabilities.iter().copied().map(Arch::from));
    let help = format!("it supports {supported}; choose from those, or use another toolkit");
    Err(Error::config(place, cause, help))
}

/// What the user said about the top-level archs.
pub(crate) enum ArchChoice {
    These(Vec<Spanned>),
    /// This machine's GPUs.
    Native,
    Nothing,
}

fn is_native(spanned: &Spanned) -> bool {
    spanned.text.trim().eq_ignore_ascii_case("native")
}

pub(crate) fn requested(configured: &[Spanned], env: &Env) -> ArchChoice {
    let variable = env
        .spanned("CUKILN_ARCHS")
        .or(env.spanned("CUDA_COMPUTE_CAP"));
    let archs = variable.map_or_else(|| configured.to_vec(), |spanned| vec![spanned]);
    match &archs[..] {
        [] => ArchChoice::Nothing,
        [only] if is_native(only) => ArchChoice::Native,
        _ => ArchChoice::These(archs),
    }
}

/// The archs in CMake's or PyTorch's variable. Those are set for a whole machine and not for this
/// crate, so what can't be used is a note and no error.
pub(crate) fn of_other_tools(
    env: &Env,
    toolkit: &Abilities,
    notes: &mut Vec<String>,
) -> Option<Vec<Spanned>> {
    let spanned = OTHER_TOOLS
        .iter()
        .find_map(|name| env.spanned(name))
        .filter(|spanned| !is_native(spanned))?;
    let Spanned { mut text, place } = spanned;
    if place == OTHER_TOOLS[0] {
        // To CMake, a bare number is both a cubin and PTX.
        let spell = |item: &str| match item.trim().parse::<Arch>() {
            Ok(_) => format!("{}+PTX", item.trim()),
            Err(_) => item.into(),
        };
        text = join(text.split(';').map(spell), " ");
    }
    let archs = match parse_list(&text, Some(toolkit)) {
        Ok(archs) => archs,
        Err(why) => {
            notes.push(format!("{place} is not used: {why}"));
            return None;
        }
    };
    let (usable, unknown): (Vec<_>, Vec<_>) =
        archs.into_iter().partition(|arch| toolkit.supports(*arch));
    if !unknown.is_empty() {
        notes.push(format!(
            "{place}: leaving out {}, which nvcc {} lacks",
            list(unknown),
            toolkit.release
        ));
    }
    (!usable.is_empty()).then(|| vec![Spanned::new(join(usable, " "), &place)])
}

/// The best that the toolkit can make for a GPU.
fn for_gpu(gpu: Capability, toolkit: &Abilities) -> Arch {
    let mut known = toolkit
        .capabilities
        .iter()
        .rev()
        .map(|&known| Arch::from(known));
    let cubin = known.clone().find(|arch| arch.runs_on(gpu));
    let ptx = known
        .find(|arch| arch.to_ptx().runs_on(gpu))
        .map(Arch::to_ptx);
    cubin.or(ptx).unwrap_or(Arch::from(gpu))
}

pub(crate) fn of_gpus(gpus: &[Capability], toolkit: &Abilities) -> Vec<Spanned> {
    let spanned =
        |&gpu: &Capability| Spanned::new(for_gpu(gpu, toolkit).to_string(), "this machine's GPUs");
    gpus.iter().map(spanned).collect()
}

pub(crate) fn default() -> Vec<Spanned> {
    vec![Spanned::new(DEFAULT, "the default archs")]
}

pub(crate) fn note_on_default() -> String {
    let archs = DEFAULT.replace(' ', " and ");
    format!(
        "no archs are set and no GPU was found, so building for {archs}; set `archs` or CUKILN_ARCHS"
    )
}
