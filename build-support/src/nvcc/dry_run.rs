//! Reads what `nvcc --dryrun` prints: the variables that it would set, and the shell commands that
//! it would run, each after `#$ `.

use crate::base::names::is_identifier;
use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, Default)]
pub(crate) struct DryRun {
    /// Names and values, in the order in which they are set.
    pub variables: Vec<(String, String)>,
    /// As shell text, without those that remove temporary files.
    pub commands: Vec<String>,
    /// nvcc's own warnings and errors.
    pub messages: String,
}

impl DryRun {
    /// `output` is both streams, because the plan is on standard output on Windows and on standard
    /// error elsewhere.
    pub fn parse(output: &str) -> Self {
        let mut plan = Self::default();
        for line in output.lines() {
            let Some(line) = line.strip_prefix("#$ ") else {
                plan.messages.extend([line, "\n"]);
                continue;
            };
            match line.split_once('=') {
                Some((name, value)) if is_identifier(&name.replace('-', "_")) => {
                    plan.variables.push((name.into(), value.into()));
                }
                _ if line.starts_with("rm ") || line.starts_with("erase ") => {}
                _ => plan.commands.push(line.into()),
            }
        }
        plan
    }

    /// A variable's last value, or nothing.
    pub fn variable(&self, name: &str) -> &str {
        let last = self.variables.iter().rfind(|(known, _)| known == name);
        last.map_or("", |(_, value)| value.trim())
    }

    /// The words that a shell would make of `command`. `None` if it would do more than start one
    /// program: redirect, substitute, expand a glob, or use a variable that the plan doesn't set.
    pub fn words(&self, command: &str) -> Option<Vec<String>> {
        let mut words = Vec::new();
        let mut word: Option<String> = None;
        let mut chars = command.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                ' ' | '\t' => words.extend(word.take()),
                '"' => self.read_quoted(&mut chars, word.get_or_insert_default())?,
                '\'' if !chars.clone().any(|c| c == '\'') => return None,
                '\'' => word
                    .get_or_insert_default()
                    .extend(chars.by_ref().take_while(|c| *c != '\'')),
                '\\' => word.get_or_insert_default().push(chars.next()?),
                '$' | '`' | ';' | '&' | '|' | '<' | '>' | '(' | ')' | '*' | '?' | '[' => {
                    return None;
                }
                '#' | '~' if word.is_none() => return None,
                _ => word.get_or_insert_default().push(c),
            }
        }
        words.extend(word);
        Some(words)
    }

    /// Reads up to the closing double quote.
    fn read_quoted(&self, chars: &mut Peekable<Chars<'_>>, word: &mut String) -> Option<()> {
        loop {
            match chars.next()? {
                '"' => return Some(()),
                '`' => return None,
                '\\' if matches!(chars.peek(), Some('"' | '\\' | '$' | '`')) => {
                    word.extend(chars.next())
                }
                '$' => {
                    let in_name = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
                    let name: String = std::iter::from_fn(|| chars.next_if(in_name)).collect();
                    word.push_str(Some(self.variable(&name)).filter(|value| !value.is_empty())?);
                }
                c => word.push(c),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_commands_and_messages_are_told_apart() {
        let plan = DryRun::parse(
            "nvcc warning : old\r\n#$ TOP=/a\r\n#$ TOP=/b \r\n#$ cl.exe -DA=1 \"a.cu\" > \"a.ii\"\r\n#$ erase a.ii\r\n",
        );
        assert_eq!(plan.variable("TOP"), "/b");
        assert_eq!(plan.commands, [r#"cl.exe -DA=1 "a.cu" > "a.ii""#]);
        assert_eq!(plan.messages, "nvcc warning : old\n");
    }

    #[test]
    fn only_a_plain_command_becomes_words() {
        let plan = DryRun::parse("#$ CICC_PATH=/my cuda/bin\n");
        let words = plan.words(r#""$CICC_PATH/cicc" -I"a b" -D "S=\"x\"" --cmdline="" 'c d' a~b "#);
        assert_eq!(
            words.unwrap(),
            [
                "/my cuda/bin/cicc",
                "-Ia b",
                "-D",
                "S=\"x\"",
                "--cmdline=",
                "c d",
                "a~b"
            ]
        );
        for command in [
            "a > b",
            "a; b",
            "a \"$(b)\"",
            "a \"`b`\"",
            "a \"$UNSET\"",
            "a *.o",
            "a \"b",
            "a 'b",
            "a ~",
        ] {
            assert_eq!(plan.words(command), None, "{command}");
        }
    }
}
