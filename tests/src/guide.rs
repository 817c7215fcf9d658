//! Follows docs/guide.md: writes its files, runs its commands, and looks for the output that it shows.

use crate::{Project, Run, checkout};

/// Whether `line` is what `shown` says, where `…` stands for anything.
fn is_shown(line: &str, shown: &str) -> bool {
    let mut parts = shown.split('…');
    parts
        .try_fold(line, |rest, part| Some(rest.split_once(part)?.1))
        .is_some()
}

/// Takes every step in `project`. `shell` gives the `sh` that runs a command.
pub fn follow_guide(project: &Project, shell: impl Fn() -> Run) {
    let guide = std::fs::read_to_string(checkout().join("docs/guide.md")).unwrap();
    let (mut folder, mut commands, mut missing) = (".", 0, Vec::new());

    for block in guide.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "console" {
            for step in text.split("$ ").skip(1) {
                let (command, shown) = step.split_once('\n').unwrap();
                if let Some(entered) = command.strip_prefix("cd ") {
                    folder = entered;
                    continue;
                }
                let ran = shell()
                    .arg("-c")
                    .arg(format!("cd {folder} && {command}"))
                    .run();
                // The steps that are meant to fail show a remedy.
                let fails = shown.contains("help:") || shown.contains("add \"");
                assert_eq!(ran.code != Some(0), fails, "{command}: {}", ran.output);
                if !shown
                    .lines()
                    .all(|shown| ran.output.lines().any(|line| is_shown(line, shown)))
                {
                    missing.push(format!("$ {command}\n{}", ran.output));
                }
                commands += 1;
            }
        } else if language != "sh" {
            // The first line is a comment that names the file.
            let (comment, contents) = text.split_once('\n').unwrap();
            let file = format!("{folder}/{}", comment.rsplit(' ').next().unwrap());
            let before = if comment.contains("append") {
                project.text(&file) + "\n"
            } else {
                String::new()
            };
            project.write(file, before + contents);
        }
    }
    assert!(
        missing.is_empty(),
        "the guide doesn't show:\n{}",
        missing.join("\n")
    );
    assert!(commands > 20);
}
