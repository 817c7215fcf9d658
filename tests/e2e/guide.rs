//! The guide, with a local copy of CUTLASS.

use cukiln_tests::{Project, cli, follow_guide};

#[test]
fn every_step_gives_the_output_that_is_shown() {
    let project = Project::new(&[]);
    let install =
        "-m pip install --quiet --no-deps --no-compile --target ../cutlass nvidia-cutlass==4.2.0.0";
    install
        .split(' ')
        .fold(project.command("python3"), cukiln_tests::Run::arg)
        .ok();
    let path = format!(
        "{}:{}",
        cli().with_file_name("").display(),
        std::env::var("PATH").unwrap()
    );
    let cutlass = project.beside("cutlass/cutlass_library/source");
    follow_guide(&project, || {
        let shell = project.as_cargo(project.command("sh")).env("PATH", &path);
        shell.env("CUKILN_HEADERS_CUTLASS", &cutlass)
    });
}
