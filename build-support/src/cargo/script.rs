//! A build as a build script: what goes to `OUT_DIR`, and what Cargo is told.

use crate::cargo::watch::{Watch, holds_build_output};
use crate::config::Config;
use crate::interface::file::{InterfaceFile, UPDATE_HELP};
use crate::plan::{Plan, archs, names::identifier};
use crate::session::{Event, Session};
use crate::{
    Built, Error, ErrorKind, Result, base::roots::Roots, base::scratch::update, codegen,
    config::env, lock, plan::links as link_plan,
};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The folders of the sets that this build script has built.
static SETS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn show(event: Event<'_>) {
    if let Event::Note(text) | Event::Warning(text) = event {
        env::warn(text);
    }
}

pub(crate) fn build(file: Option<&Path>, extra: &Config) -> Result<Built> {
    let from_cargo = |name| {
        let help = "call it from build.rs; elsewhere, use `cargo cukiln build`";
        env::setting(name).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("cukiln-build is not running under Cargo: {name} is not set"),
                help,
            )
        })
    };
    let (out_dir, package) = (
        PathBuf::from(from_cargo("OUT_DIR")?),
        PathBuf::from(from_cargo("CARGO_MANIFEST_DIR")?),
    );
    let mut session = Session::new(
        file.map(|file| package.join(file)).as_deref(),
        extra,
        Some(&package),
        &show,
    )?;
    (session.platform.target, session.platform.host) = (from_cargo("TARGET")?, from_cargo("HOST")?);
    session.jobs = env::setting("NUM_JOBS")
        .and_then(|jobs| jobs.parse().ok())
        .unwrap_or(session.jobs);
    let folder = identifier(&session.identity.name);
    if lock(&SETS).contains(&folder) {
        let what = format!(
            "this build script builds two sets named `{}`",
            session.identity.name
        );
        return Err(Error::new(
            ErrorKind::Config,
            what,
            "give the second a `name`, and include it with `cukiln::include_kernels!(that_name)`",
        ));
    }
    session.note_unknown_features();
    let dir = out_dir.join("cukiln").join(&folder);
    let skip = session.env.switch("CUKILN_SKIP")? || session.env.var("DOCS_RS").is_some();
    let off = session.config.is_switched_off(&session.features);
    let built = if skip || off {
        without_toolkit(&session, &dir, skip)
    } else {
        compile(&session, &dir)
    };
    // A script that calls `try_compile` may survive a failure. Cargo runs it again as long as this path is missing.
    let (plan, roots, watch, source) =
        built.inspect_err(|_| env::rerun_for(&dir.join("rerun-after-failure")))?;

    let (generated, mut sets) = (dir.join("kernels.rs"), lock(&SETS));
    update(&generated, source.as_bytes())?;
    // `include_kernels!` finds the file through these, so that it can say what is missing.
    for name in [format!("SET_{folder}")]
        .into_iter()
        .chain(sets.is_empty().then(|| "FIRST_SET".into()))
    {
        env::directive(
            "rustc-env",
            format!("__CUKILN_{name}={}", generated.display()),
        );
    }
    sets.push(folder);
    if let Some(folder) = plan.folders.iter().find(|name| {
        !roots.path(name).starts_with(&out_dir) && holds_build_output(&roots.path(name))
    }) {
        env::warn(&format!(
            "Cargo can't watch `{}` for new sources, because it holds the build's output: put the sources in a folder of their own",
            roots.path(folder).display()
        ));
    }
    session.env.declare();
    watch.declare(&dir.join("watch"), &out_dir);
    declare_cfgs(&plan, skip);
    Ok(Built {
        bundle: (!skip && !off).then(|| dir.join("bundle")),
        archs: plan.archs.iter().map(ToString::to_string).collect(),
    })
}

fn compile(session: &Session<'_>, dir: &Path) -> Result<(Plan, Roots, Watch, String)> {
    let mut product = session.produce(dir, true)?;
    session.keep_interface(&mut product, session.env.switch("CUKILN_UPDATE_INTERFACE")?)?;
    let (bundle, links) = (dir.join("bundle"), dir.join("link"));
    product.bundle.write(&bundle)?;
    let _ = std::fs::remove_dir_all(&links);
    let places = link_plan::Places {
        bundle: &bundle,
        links: &links,
        toolkit: &product.library_dirs,
    };
    product.watch.files.extend(link_plan::declare(
        &product.plan.libraries,
        &places,
        &session.platform,
        &product.roots,
        &session.env,
    )?);
    let source = codegen::generate(
        &session.identity,
        &product.plan,
        &product.bundle.interfaces,
        Some(&product.bundle.manifest.artifacts),
    );
    Ok((product.plan, product.roots, product.watch, source))
}

/// With `skip`, the typed API from the interface file. Otherwise the empty set that is left when features turn every
/// entry off. It touches neither the toolkit nor the cache.
fn without_toolkit(
    session: &Session<'_>,
    dir: &Path,
    skip: bool,
) -> Result<(Plan, Roots, Watch, String)> {
    let (mut roots, path) = (session.roots()?, session.interface_path());
    let mut plan = Plan::new(
        &session.config,
        &session.facts(|| archs::automatic(None, false, &session.env).0),
        &mut roots,
    )?;
    if skip {
        session.note(
            "CUKILN_SKIP or DOCS_RS is set: no kernel is compiled, and loading one will be refused",
        );
    } else {
        plan.archs.clear();
    }
    let file = InterfaceFile::read(&path)?.unwrap_or_default();
    if let Some(module) = plan
        .modules
        .iter()
        .find(|module| file.get(&module.name).is_none())
    {
        let (path, module) = (path.display(), &module.name);
        session.note(&format!("`{path}` is missing or lacks module `{module}`, which so has no typed kernels: with a toolkit, {UPDATE_HELP}"));
    }
    let interfaces: Vec<_> = plan
        .modules
        .iter()
        .map(|module| file.get(&module.name).cloned().unwrap_or_default())
        .collect();
    let _ = std::fs::remove_dir_all(dir.join("bundle"));
    let (watch, source) = (
        session.watch(&plan, &roots, []),
        codegen::generate(
            &session.identity,
            &plan,
            &interfaces,
            (!skip).then_some(&[]),
        ),
    );
    Ok((plan, roots, watch, source))
}

fn declare_cfgs(plan: &Plan, skipped: bool) {
    let entry_archs = plan
        .modules
        .iter()
        .flat_map(|module| &module.archs)
        .chain(plan.libraries.iter().flat_map(|library| &library.archs));
    let valued: [(_, std::collections::BTreeSet<String>); 3] = [
        (
            "cukiln_module",
            plan.modules
                .iter()
                .map(|module| module.name.clone())
                .collect(),
        ),
        (
            "cukiln_library",
            plan.libraries
                .iter()
                .map(|library| library.name.clone())
                .collect(),
        ),
        (
            "cukiln_arch",
            entry_archs
                .filter(|_| !skipped)
                .map(ToString::to_string)
                .collect(),
        ),
    ];
    for (name, values) in valued {
        env::directive("rustc-check-cfg", format!("cfg({name}, values(any()))"));
        values
            .iter()
            .for_each(|value| env::directive("rustc-cfg", format!("{name}=\"{value}\"")));
    }
    plan.known_cfgs
        .iter()
        .map(String::as_str)
        .chain(["cukiln_skipped"])
        .for_each(|name| env::directive("rustc-check-cfg", format!("cfg({name})")));
    plan.cfgs
        .iter()
        .map(String::as_str)
        .chain(skipped.then_some("cukiln_skipped"))
        .for_each(|name| env::directive("rustc-cfg", name));
}
