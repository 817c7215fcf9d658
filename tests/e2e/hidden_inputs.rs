//! Inputs that a list of headers doesn't show.

use crate::{ONE_MODULE, host, kernel, simple, with_library};
use cukiln_tests::Project;

/// Builds, and checks that module `a` stores `value`.
#[track_caller]
fn expect(project: &Project, value: i32) -> usize {
    let children = project.build().ok().children();
    project.write("../expected.cu", kernel(&value.to_string()));
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 ../expected.cu", &[]);
    children
}

fn with_flags(flags: &str, source: &str) -> Project {
    Project::new(&[
        ("kernels.toml", &format!("flags = {flags}\n{ONE_MODULE}")),
        ("cuda/a.cu", &(source.to_owned() + &kernel("V"))),
    ])
}

#[test]
fn files_named_by_flags() {
    for flags in [
        "['-include', 'given']",
        "['--options-file', 'given']",
        "['-Xcompiler', '@given']",
        "['-Xcompiler', '-imacros,given']",
    ] {
        let project = with_flags(flags, "");
        for value in [1, 2] {
            project.write(
                "given",
                if flags.contains("-include") || flags.contains("-imacros") {
                    format!("#define V {value}\n")
                } else {
                    format!("-DV={value}")
                },
            );
            expect(&project, value);
        }
        assert_eq!(
            project.build().ok().children() == 0,
            !flags.contains("imacros"),
            "{flags}"
        );
    }
    let project = with_flags("['-Xptxas', '--options-file=given']", "#define V 1\n");
    for level in ["-O3", "-O0"] {
        project.write("given", level);
        project.build().ok();
        project.assert_as_nvcc(
            "out/a.sm_80.cubin",
            &format!("-arch=sm_80 -Xptxas {level} cuda/a.cu"),
            &[],
        );
    }
}

#[test]
fn search_paths_of_every_kind() {
    let project = with_flags(
        "['-Ia', '-isystem', 'c', '-Xcompiler=-iquote,q', '-Ib']",
        "#include \"h.h\"\n",
    );
    project.write("a/h.h", "#include_next <h.h>\n");
    for (dir, value) in [("c", 1), ("b", 2), ("q", 3), ("cuda", 4)] {
        project.write(format!("{dir}/h.h"), format!("#define V {value}\n"));
        expect(&project, value);
        assert_eq!(project.build().ok().children(), 0);
    }
}

#[test]
fn a_guarded_header_that_is_skipped_can_still_be_shadowed() {
    let project = with_flags("['-Iinc']", "#include <h.h>\n#include \"h.h\"\n");
    project.write("inc/h.h", "#pragma once\n#define V 1\n");
    expect(&project, 1);
    project.write("cuda/h.h", "#undef V\n#define V 2\n");
    expect(&project, 2);
}

#[test]
fn a_link_that_is_pointed_elsewhere() {
    let project = with_flags("['-Icurrent']", "#include <h.h>\n");
    for (dir, value) in [("one", 1), ("two", 2)] {
        project.write(format!("{dir}/h.h"), format!("#define V {value}\n"));
        project
            .command("ln")
            .arg("-sfn")
            .arg(dir)
            .arg("current")
            .ok();
        expect(&project, value);
    }
}

#[test]
fn a_probe_whose_name_is_computed() {
    let project = with_flags(
        "[]",
        "#define NAME \"h.h\"\n#if __has_include(NAME)\n#define V 2\n#else\n#define V 1\n#endif\n",
    );
    expect(&project, 1);
    assert_eq!(project.build().ok().compiles(), (0, 0));
    project
        .cukiln("explain")
        .ok()
        .says(&["a name that a macro computes"]);
    project.write("cuda/h.h", "");
    expect(&project, 2);
}

#[test]
fn time_macros_even_when_pasted_together() {
    let project = with_flags(
        "[]",
        "#define JOIN(a, b) a##b\n#define V JOIN(__TI, ME__)[7]\n",
    );
    for second in ["1", "2"] {
        project.build().env("SOURCE_DATE_EPOCH", second).ok();
        project.assert_as_nvcc(
            "out/a.sm_80.cubin",
            "-arch=sm_80 cuda/a.cu",
            &[("SOURCE_DATE_EPOCH", second)],
        );
    }
    project.build().ok();
    assert!(
        project.build().ok().started("nvcc") > 0,
        "the time is never taken from a record"
    );
}

#[test]
fn text_that_only_looks_like_a_line_marker() {
    let project = with_flags(
        "[]",
        "#line 5 \"nowhere/fake.h\"\n#include \"h.h\"\nconstexpr int V = W + R\"(\n# 1 \"x\"\n)\"[3];\n",
    );
    project.write("cuda/h.h", "#define W 0\n");
    expect(&project, i32::from(b'1'));
    project.edit("cuda/a.cu", "# 1", "# 2");
    expect(&project, i32::from(b'2'));
    assert_eq!(expect(&project, i32::from(b'2')), 0);
    project.edit("cuda/h.h", "0", "1");
    expect(&project, i32::from(b'3'));
}

#[test]
fn positions_that_reach_the_code() {
    let project = with_flags("[]", "#define V __builtin_LINE()\n");
    expect(&project, 2);
    project.edit("cuda/a.cu", "#define", "// A comment.\n#define");
    expect(&project, 3);

    let project = with_flags("['-lineinfo']", "#define V 1\n");
    project.edit("kernels.toml", "sm_80", "compute_80");
    for (project, line) in [(&project, 2), (&project.copy_to("moved"), 3)] {
        project.write("cuda/a.cu", "\n".repeat(line - 1) + &kernel("1"));
        project.build().ok();
        let ptx = project.text("out/a.compute_80.ptx");
        assert!(
            ptx.contains(&format!("\"{}/cuda/a.cu\"", project.dir.display()))
                && ptx.contains(&format!(".loc\t1 {line} ")),
            "{ptx}"
        );
    }
}

#[test]
fn files_that_the_assembler_and_the_linker_read() {
    let project = with_library();
    project.write("host/l.cu", "asm(\".data\\nblob: .incbin \\\"data\\\"\\n.text\"); extern \"C\" char blob __attribute__((visibility(\"hidden\")));\n".to_owned() + &host("blob"));
    for byte in [1, 2] {
        project.write("data", [byte]);
        project.build().ok();
        assert_eq!(project.call("out", "host", "value"), i32::from(byte));
    }
    project.write(
        "host/l.cu",
        "extern \"C\" int helper();\n".to_owned() + &host("helper()"),
    );
    project.edit(
        "kernels.toml",
        "kind",
        "links = ['static=helper']\nlink_search = ['early', 'late']\nkind",
    );
    for (dir, value) in [("late", 3), ("late", 4), ("early", 5)] {
        project.write(
            format!("{dir}/helper.c"),
            format!("int helper() {{ return {value}; }}"),
        );
        project
            .command("sh")
            .arg("-c")
            .arg(format!(
                "cd {dir} && gcc -fPIC -c helper.c && ar rcs libhelper.a helper.o"
            ))
            .ok();
        project.build().ok();
        assert_eq!(project.call("out", "host", "value"), value);
    }
    assert_eq!(project.build().ok().children(), 0);
}

#[test]
fn a_header_edited_while_a_compiler_runs() {
    // Before the preprocessor reads it, and between the key's preprocessing and the compile's.
    for program in ["cc1plus", "cudafe++", "cicc"] {
        let project = with_library();
        project.build().ok();
        project.write("h.h", "#define V 1\n");
        project.write(
            "cuda/a.cu",
            "#include \"../h.h\"\n".to_owned() + &kernel("V"),
        );
        project.write(
            "host/l.cu",
            "#include \"../h.h\"\n".to_owned() + &kernel("V") + &host("V"),
        );
        project
            .build()
            .when(
                program,
                &format!(
                    "echo '#define V 2' > '{0}/h.new'$$ && mv '{0}/h.new'$$ '{0}/h.h'",
                    project.dir.display()
                ),
            )
            .ok();
        for value in [2, 1] {
            project.write("h.h", format!("#define V {value}\n"));
            expect(&project, value);
            assert_eq!(project.call("out", "host", "value"), value, "{program}");
        }
        project.cukiln("build --out out --verify").ok();
    }
}

#[test]
fn verify_mode_reports_an_input_outside_the_key() {
    let project = simple();
    let wrapper = project.script(
        "../nvcc",
        &format!("exec '{}' $HIDDEN \"$@\"", cukiln_tests::nvcc().display()),
    );
    let build = || project.build().env("NVCC", &wrapper);
    build().ok();
    assert_eq!(
        build()
            .env("CUKILN_VERIFY", "1")
            .ok()
            .says(&["verified 1 cached units"])
            .compiles(),
        (1, 1)
    );
    build()
        .arg("--verify")
        .env("HIDDEN", "-Xptxas=-O0")
        .fails(&["differ from a fresh build: a.sm_80.cubin"]);
}
