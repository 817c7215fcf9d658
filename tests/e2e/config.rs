//! kernels.toml as people type it.

use crate::{ONE_MODULE, kernel, simple};
use cukiln_tests::tree;

#[test]
fn any_spelling_gives_the_clean_result() {
    let project = simple();
    let clean = "name = 'set'\narchs = ['sm_80', 'sm_90a', 'compute_90a']\ninclude = ['inc']\nflags = ['-O3', '-std=c++17']\ndefines = { A = 1 }\n[[module]]\nsources = ['cuda/*.cu']\n";
    project.write("kernels.toml", clean);
    project.cukiln("build --out clean").ok();
    let archs = [
        "[80, 'SM_90a', 'compute_90a']",
        "'8.0;9.0a+PTX'",
        "\"90a+ptx, 80\"",
        "[8.0, 'sm90a+PTX', 80]",
    ];
    let mut spellings: Vec<Vec<u8>> = archs
        .iter()
        .map(|archs| {
            clean
                .replace("['sm_80', 'sm_90a', 'compute_90a']", archs)
                .into()
        })
        .collect();
    let changes = [
        ("\n", "\r\n"),
        ("name", "\u{feff}name"),
        ("['cuda/*.cu']", r"'.\cuda\*.cu'"),
        ("['inc']", "'./inc/'"),
        ("'-O3', '-std", "'-O3 -std"),
        ("{ A = 1 }", "['A=1']"),
        ("A = 1", "A = true"),
        ("[[module]]", "[module]"),
    ];
    spellings.extend(changes.map(|(old, new)| clean.replace(old, new).into()));
    spellings.push(
        "\u{feff}"
            .encode_utf16()
            .chain(clean.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect(),
    );
    for spelling in spellings {
        project.write("kernels.toml", &spelling);
        assert_eq!(
            project.build().ok().children(),
            0,
            "{}",
            String::from_utf8_lossy(&spelling)
        );
        assert!(tree(&project.dir.join("out")) == tree(&project.dir.join("clean")));
    }
}

#[test]
fn a_mistake_names_its_line_and_the_remedy() {
    let project = simple();
    let mistakes: [(&str, &str, &[&str]); _] = [
        (
            "sources",
            "sorces",
            &["kernels.toml:4", "did you mean `sources`"],
        ),
        (
            "cuda/*.cu",
            "cuda/*.cuh",
            &["kernels.toml:4", "matches no file"],
        ),
        ("cuda/*.cu", "cuda", &["kernels.toml:4", "cuda/*.cu"]),
        ("sm_80", "sm_80a", &["kernels.toml:2", "use sm_80"]),
        (
            "sm_80",
            "sm_999",
            &["kernels.toml:2", "it supports", "sm_80, sm_86"],
        ),
        ("['sm_80']", "[]", &["kernels.toml:2", "empty"]),
        ("['sm_80']", "[sm_80]", &["kernels.toml:2", "quotes"]),
        (
            "['sm_80']",
            "{ a = 1 }",
            &["kernels.toml:2", "can't be this table"],
        ),
        (
            "name = 'set'",
            "version = '1.0'",
            &["kernels.toml:1", "1.0.0"],
        ),
        ("'set'", "'../x'", &["kernels.toml:1", "can't be a name"]),
        (
            "name = 'set'",
            "flags = ['-arch=sm_90']",
            &["kernels.toml:1", "use `archs`"],
        ),
        (
            "name = 'set'",
            "include = '$DEP_NONE_INCLUDE'",
            &["kernels.toml:1", "DEP_NONE_INCLUDE"],
        ),
        (
            "sources",
            "kind = 'static'\nsources",
            &["kernels.toml:4", "in a [[library]]"],
        ),
        (
            "[[module]]",
            "[[library]]",
            &["kernels.toml:3", "no `name`"],
        ),
        (
            "sources",
            "variants = { A = [1, 1] }\nsources",
            &["kernels.toml:4", "each once"],
        ),
    ];
    for (old, new, words) in mistakes {
        project.write("kernels.toml", ONE_MODULE.replace(old, new));
        project.build().fails(words);
    }
    project.write("kernels.toml", ONE_MODULE);
    project
        .build()
        .env("CUKILN_ARCHS", "ampere")
        .fails(&["CUKILN_ARCHS", "like sm_80"]);
}

#[test]
fn limits_are_refused() {
    let project = simple();
    let values = (0..17).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    project.write(
        "kernels.toml",
        format!("{ONE_MODULE}variants = {{ A = [{values}], B = [{values}] }}"),
    );
    project.build().fails(&["289 combinations", "256"]);
    project.write("kernels.toml", "#".repeat(5 << 20));
    project.build().fails(&["4 MiB"]);
    project.write("kernels.toml", format!("archs = {}", "[".repeat(100_000)));
    project.build().fails(&["kernels.toml:1"]);
    project.write("kernels.toml", ONE_MODULE);
    project.write("cuda/a.cu", "#include \"a.cu\"\n");
    project.build().fails(&["#include nested"]);
}

#[test]
fn archs_come_from_variables_the_file_the_gpus_or_a_default() {
    let project = simple();
    let built = |run: cukiln_tests::Run| {
        run.arg("--json").ok().json()["artifacts"]
            .to_string()
            .replace(['"', '[', ']'], "")
    };
    assert_eq!(
        built(project.build().env("CUDA_COMPUTE_CAP", "86")),
        "a.sm_86.cubin"
    );
    assert_eq!(
        built(
            project
                .build()
                .env("CUDA_COMPUTE_CAP", "86")
                .env("CUKILN_ARCHS", "9.0")
        ),
        "a.sm_90.cubin"
    );
    project.edit("kernels.toml", "archs = ['sm_80']", "");
    assert_eq!(
        built(project.build().gpus("90,86")),
        "a.sm_86.cubin,a.sm_90.cubin"
    );
    project
        .build()
        .ok()
        .says(&["no GPU was found", "sm_80 and compute_80"]);
    assert_eq!(
        project.list("out"),
        ["a.compute_80.ptx", "a.sm_80.cubin", "bundle.toml"]
    );
}

#[test]
fn conditions_decide_what_is_built_and_the_crate_can_tell() {
    let config = "name = 'set'\narchs = [80, 90]\n\
        [[module]]\nsources = 'cuda/a.cu'\n[[module.when]]\nmin_arch = 80\ndefines = { V = 2 }\ncfg = 'ampere'\n[[module.when]]\nbelow_arch = 80\ncfg = 'old'\n\
        [[module]]\nsources = 'cuda/b.cu'\nmin_arch = 90\n[[module]]\nsources = 'cuda/c.cu'\nmin_arch = 100\n\
        [[module]]\nsources = 'cuda/d.cu'\nmin_toolkit = 99.0\n[[module]]\nsources = 'cuda/e.cu'\nfeature = 'extra'\n\
        [[module]]\nsources = '$OUT_DIR/made.cu'\narchs = 80\ninclude = '$DEP_SYS_INCLUDE'\n";
    let main = "#![deny(warnings)]\ncukiln::include_kernels!();\nfn main() { println!(\"{:?} {:?} {:?}\", kernels::MODULES, kernels::b::ARCHS, \
                [cfg!(ampere), cfg!(old), cfg!(cukiln_module = \"c\"), cfg!(cukiln_module = \"e\"), cfg!(cukiln_arch = \"sm_90\")]); }";
    let project = simple().with_cargo(main);
    project.write("kernels.toml", config);
    project.write("cuda/a.cu", kernel("V"));
    ["b", "c", "d", "e"]
        .iter()
        .for_each(|name| project.write(format!("cuda/{name}.cu"), kernel("2")));
    project.write(
        "Cargo.toml",
        project.text("Cargo.toml") + "sys = { path = 'sys' }\n",
    );
    project.write(
        "sys/Cargo.toml",
        "[package]\nname = 'sys'\nedition = '2021'\nlinks = 'sys'\n",
    );
    project.write("sys/src/lib.rs", "");
    project.write(
        "sys/build.rs",
        "fn main() { println!(\"cargo:include={}/inc\", env!(\"CARGO_MANIFEST_DIR\")); }",
    );
    project.write("sys/inc/sys.h", kernel("__FILE__[1]"));
    let generate = "std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/made.cu\", \"#include <sys.h>\").unwrap();";
    project.write(
        "build.rs",
        format!("fn main() {{ {generate} cukiln_build::build(); }}"),
    );
    project
        .cargo("run")
        .ok()
        .says(&[r#"["a", "b", "made"] ["sm_90"] [true, false, false, false, true]"#]);
    assert_eq!(
        project.cargo("build").ok().started("build-script-build"),
        0,
        "what the script generates is no reason to rerun it"
    );
    let moved = project.copy_to("moved");
    let ran = moved.cargo("run --features extra").ok().says(&[
        r#"["a", "b", "e", "made"]"#,
        "[true, false, false, true, true]",
    ]);
    assert_eq!(
        (ran.compiles(), ran.children() > 0),
        ((0, 0), true),
        "only `e` is new, and its text is known"
    );
}

#[test]
fn a_when_table_can_exclude_sources_and_ask_for_a_toolkit() {
    let project = simple();
    ["fp8", "fp8_dummy"]
        .iter()
        .for_each(|name| project.write(format!("cuda/{name}.cu"), kernel("2")));
    let when = "[[module.when]]\nmin_arch = 80\nexclude = '*_dummy.cu'\n[[module.when]]\nbelow_arch = 80\nexclude = 'fp8.cu'\n\
                [[module.when]]\nmin_toolkit = 99.0\nexclude = 'a.cu'\n[[module.when]]\nmin_toolkit = 11.0\ndefines = { V = 3 }\n";
    project.write("kernels.toml", [ONE_MODULE, when].concat());
    project.write("cuda/a.cu", kernel("V"));
    project.build().ok();
    assert_eq!(
        project.list("out"),
        ["a.sm_80.cubin", "bundle.toml", "fp8.sm_80.cubin"]
    );
    project.build().env("CUKILN_ARCHS", "75").ok();
    assert_eq!(
        project.list("out"),
        ["a.sm_75.cubin", "bundle.toml", "fp8_dummy.sm_75.cubin"]
    );
}

#[test]
fn ptx_is_a_source_like_any_other() {
    let project = simple();
    project
        .command(cukiln_tests::nvcc())
        .arg("-ptx")
        .arg("-arch=compute_80")
        .arg("cuda/a.cu")
        .ok();
    project.write(
        "kernels.toml",
        "archs = ['sm_86', 'compute_80']\n[[module]]\nsources = 'a.ptx'",
    );
    project.build().ok();
    project.assert_as_nvcc("out/a.sm_86.cubin", "-arch=sm_86 a.ptx", &[]);
    assert!(
        project
            .text("out/bundle.toml")
            .contains("kernel k k sm_86,compute_80 arg0:u64:8")
    );
    assert_eq!(project.build().ok().children(), 0);
    project
        .build()
        .env("CUKILN_ARCHS", "75")
        .fails(&["is PTX for compute_80"]);
}
