//! Changes that are easy to miss, and differences that are easy to mistake for changes.

use crate::{LIBRARY, ONE_MODULE, host, kernel, simple, with_library};
use cukiln_tests::{Project, nvcc};

#[test]
fn a_header_that_appears_is_noticed_however_it_was_asked_for() {
    let choice = "#define V 2\n#else\n#define V 1\n#endif\n";
    let cases = [
        (
            format!("// Old line ends.\n#if __has_include(<new.h>)\n{choice}").replace('\n', "\r"),
            "include/new.h",
        ),
        (
            format!("#define CAT(a, b) a##b\n#if CAT(__has_, include)(<new.h>)\n{choice}"),
            "include/new.h",
        ),
        (
            "#line 1 \"<generated>\"\n#include \"old.h\"\n".into(),
            "cuda/old.h",
        ),
    ];
    for (start, header) in cases {
        let config = format!("include = ['include']\n{ONE_MODULE}");
        let project = Project::new(&[
            ("kernels.toml", &config),
            ("cuda/a.cu", &(start + &kernel("V"))),
            ("include/old.h", "#define V 1\n"),
        ]);
        project.build().ok();
        project.write(header, "#define V 2\n");
        assert_eq!(project.build().ok().compiles(), (1, 1));
        project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 -Iinclude cuda/a.cu", &[]);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the pragma is for x86-64")]
fn a_header_that_only_the_compiler_reaches_is_an_input() {
    let source = "#pragma GCC target(\"avx2\")\n#ifdef __AVX2__\n#include \"fast.h\"\n#else\n#define V 1\n#endif\nint value(void) { return V; }\n";
    let project = Project::new(&[
        (
            "kernels.toml",
            &format!("archs = 80\n{}", LIBRARY.replace(".cu", ".c")),
        ),
        ("host/v.c", source),
    ]);
    for value in [2, 3] {
        project.write("host/fast.h", format!("#define V {value}\n"));
        project.build().ok();
        assert_eq!(project.call("out", "host", "value"), value);
    }
}

#[test]
fn a_plain_sources_layout_is_part_of_its_key() {
    let project = Project::new(&[(
        "kernels.toml",
        &format!("archs = 80\n{}", LIBRARY.replace(".cu", ".cpp")),
    )]);
    let mut columns = Vec::new();
    for gap in [" ", "        "] {
        project.write(
            "host/v.cpp",
            "#include <source_location>\n".to_owned()
                + &host(&format!("{gap}std::source_location::current().column()")),
        );
        project.build().env("CXXFLAGS", "-std=c++20").ok();
        columns.push(project.call("out", "host", "value"));
    }
    assert_eq!(columns[1], columns[0] + 7);
}

#[test]
#[cfg_attr(not(ccache), ignore = "needs ccache")]
fn the_compiler_behind_ccache_is_the_one_that_counts() {
    let project = Project::new(&[
        (
            "kernels.toml",
            &format!("archs = 80\n{}", LIBRARY.replace(".cu", ".cpp")),
        ),
        ("host/v.cpp", &host("RELEASE")),
    ]);
    let find = |program: &str| {
        project
            .command("sh")
            .arg("-c")
            .arg(format!("command -v {program}"))
            .ok()
            .stdout
            .trim()
            .to_owned()
    };
    std::fs::create_dir(project.beside("masquerade")).unwrap();
    std::os::unix::fs::symlink(find("ccache"), project.beside("masquerade/gcc")).unwrap();
    let path = format!(
        "{}:{}:{}",
        project.beside("masquerade").display(),
        project.beside("bin").display(),
        std::env::var("PATH").unwrap()
    );
    for release in [2, 3] {
        project.script(
            "../bin/gcc",
            &format!("exec '{}' -DRELEASE={release} \"$@\"", find("gcc")),
        );
        project
            .build()
            .envs(&[("PATH", &path), ("CCACHE_DISABLE", "1")])
            .ok();
        assert_eq!(project.call("out", "host", "value"), release);
    }
}

#[test]
fn a_prebuilt_bundle_serves_only_the_variables_and_headers_that_made_it() {
    let project = with_library();
    let outside = project.beside("outside");
    project.write(outside.join("w.h"), "#define W 10\n");
    project.edit(
        "kernels.toml",
        "archs",
        &format!("include = ['{}']\narchs", outside.display()),
    );
    project.write("host/l.cu", "#include <w.h>\n".to_owned() + &host("V + W"));
    project
        .cukiln("package")
        .env("CXXFLAGS", "-DV=2")
        .ok()
        .says(&["serves only builds that have the same values"]);
    let build = |flags| {
        project
            .build()
            .envs(&[("CUKILN_PREBUILT", "prebuilt"), ("CXXFLAGS", flags)])
            .ok()
    };
    build("-DV=2").says(&["(prebuilt)"]);
    build("-DV=3").says(&["host compiler flag changed from `-DV=2` to `-DV=3`"]);
    assert_eq!(project.call("out", "host", "value"), 13);
    project.write(outside.join("w.h"), "#define W 20\n");
    build("-DV=2").says(&["w.h` has changed"]);
    assert_eq!(project.call("out", "host", "value"), 22);
}

#[test]
fn a_shipped_bundle_serves_where_cuda_home_has_no_nvcc() {
    let project = simple();
    project.cukiln("package").ok();
    let empty = project.beside("empty");
    std::fs::create_dir(&empty).unwrap();
    project
        .build()
        .env("NVCC", "")
        .env("CUDA_HOME", empty)
        .ok()
        .says(&["(prebuilt)", "CUDA_HOME"]);
}

#[test]
fn the_command_and_the_build_script_agree_on_a_set_in_a_subfolder() {
    let main = "cukiln::include_kernels!();\nfn main() { println!(\"checked {}\", kernels::open(\"out\").unwrap().verify().unwrap()); }";
    let config = ONE_MODULE.replace("name = 'set'\n", "include = ['$CARGO_HEADERS_DIR']\n");
    let project = Project::new(&[
        ("gpu/kernels.toml", &config),
        (
            "gpu/cuda/a.cu",
            &("#include <v.h>\n".to_owned() + &kernel("V")),
        ),
    ])
    .with_cargo(main);
    project.write(
        "build.rs",
        "fn main() { cukiln_build::Build::new().config(\"gpu/kernels.toml\").compile(); }",
    );
    // Cargo doesn't track a variable just because its name starts as Cargo's own do.
    for value in ["1", "2"] {
        project.write(
            project.beside(value).join("v.h"),
            format!("#define V {value}\n"),
        );
    }
    for value in ["1", "2"] {
        project
            .build()
            .arg("--config=gpu/kernels.toml")
            .env("CARGO_HEADERS_DIR", project.beside(value))
            .ok();
        project
            .cargo("run")
            .env("CARGO_HEADERS_DIR", project.beside(value))
            .ok()
            .says(&["checked 1"]);
    }
}

#[test]
fn what_no_unit_uses_rebuilds_nothing_and_out_dir_holds_no_litter() {
    let project = simple().with_cargo("fn main() {}");
    project.edit("kernels.toml", "archs", "lineinfo = true\narchs");
    project.edit("Cargo.toml", "edition", "rust-version = '1.70'\nedition");
    let compiler = project
        .command("sh")
        .arg("-c")
        .arg("command -v g++")
        .ok()
        .stdout;
    let cargo = |arguments| project.cargo(arguments).env("NVCC_CCBIN", compiler.trim());
    cargo("build").ok();
    let out_dir = project.cargo_bundle().join("..");
    let dangling = project
        .command("find")
        .arg(out_dir)
        .arg("-xtype")
        .arg("l")
        .ok()
        .stdout;
    assert!(dangling.lines().count() <= 16, "{dangling}");

    let longer = format!(
        "{}:{}",
        std::env::var("PATH").unwrap(),
        project.beside("editor").display()
    );
    assert_eq!(
        cargo("build")
            .env("PATH", longer)
            .ok()
            .started("build-script-build"),
        0
    );
    let other_out_dir = cargo("build --features extra").ok();
    assert_eq!(
        (
            other_out_dir.started("build-script-build"),
            other_out_dir.children()
        ),
        (1, 0)
    );
}

#[test]
fn a_header_that_appears_far_down_the_search_path_reruns_the_script() {
    let project = simple().with_cargo("fn main() {}");
    let outside = project.beside("outside");
    project.write(outside.join("keep"), "");
    project.edit(
        "kernels.toml",
        "archs",
        &format!("include = ['{}']\narchs", outside.display()),
    );
    project.cargo("build").ok();
    assert_eq!(project.cargo("build").ok().started("build-script-build"), 0);
    project.write(outside.join("stdlib.h"), "#error found first\n");
    project.cargo("build").fails(&["found first"]);
}

#[test]
fn a_toolkit_in_split_packages_finds_its_runtime_through_library_path() {
    let project = with_library();
    let toolkit = nvcc().ancestors().nth(2).unwrap();
    let script = "cp -as \"$0\" ../compiler && mkdir ../runtime && rm ../compiler/bin/nvcc && cp \"$0/bin/nvcc\" ../compiler/bin &&
                  for file in $(find ../compiler -name 'libcudart*'); do ln -sf \"$(realpath $file)\" ../runtime/${file##*/}; done &&
                  find ../compiler -name 'libcudart*' -delete &&
                  find ../compiler -maxdepth 2 -type l '(' -name lib64 -o -path '*/targets/*' ')' -delete";
    project
        .command("sh")
        .arg("-c")
        .arg(script)
        .arg(toolkit)
        .ok();
    let build = || {
        project
            .build()
            .env("NVCC", project.beside("compiler/bin/nvcc"))
    };
    build().fails(&["needs CUDA's `cudart_static`", "LIBRARY_PATH"]);
    build().env("LIBRARY_PATH", project.beside("runtime")).ok();
    assert_eq!(project.call("out", "host", "value"), 1);
}

#[test]
fn an_interface_file_from_another_toolkit_may_have_other_kernels() {
    let project = simple();
    project.write(
        "cuda/a.cu",
        kernel("1") + "extern \"C\" __global__ void recent() {}\n",
    );
    project.cukiln("interface").ok();
    project.write("cuda/a.cu", kernel("1"));
    project.build().fails(&["these kernels differ: recent"]);
    project.edit(
        "kernels.interface",
        &format!("# nvcc {}", cukiln_tests::toolkit_version()),
        "# nvcc 99.0",
    );
    project.build().ok();
    project.edit("cuda/a.cu", "int*", "float*");
    project.build().fails(&["these kernels differ: k"]);
}
