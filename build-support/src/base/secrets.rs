//! Keeps passwords out of what is shown.

/// `text` without the logins and the queries of the URLs in it. A signed URL's query is as good as a password.
pub(crate) fn hidden(text: &str) -> String {
    let words = text.split_inclusive([' ', '\n', '`', '\'']);
    words.map(hide_in_word).collect()
}

fn hide_in_word(word: &str) -> String {
    let (scheme, rest) = word.split_at(word.find("://").map_or(0, |at| at + 3));
    if scheme.ends_with("file://") {
        return word.into();
    }
    // A password may hold `@` as people type it, so the last one ends it. A proxy may be named without a scheme.
    let (login, place) = match rest.rsplit_once('@') {
        Some((login, place)) if !scheme.is_empty() || login.contains(':') => ("***@", place),
        _ => ("", rest),
    };
    match place.split_once('?') {
        Some((path, query)) if !scheme.is_empty() => {
            let end = query.trim_start_matches(|c| !matches!(c, ' ' | '\n' | '`' | '\''));
            format!("{scheme}{login}{path}?***{end}")
        }
        _ => format!("{scheme}{login}{place}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn logins_and_queries_go_and_the_rest_stays() {
        let cases = [
            ("`https://me:p@ss/w@host/a`: no", "`https://***@host/a`: no"),
            ("from https://token@host/a", "from https://***@host/a"),
            ("bad proxy 'me:pass@proxy:80'", "bad proxy '***@proxy:80'"),
            (
                "`http://host/a?key=1` is gone",
                "`http://host/a?***` is gone",
            ),
            ("git@host:a/b.git, why?", "git@host:a/b.git, why?"),
            ("file:///home/a@b/c", "file:///home/a@b/c"),
        ];
        for (text, shown) in cases {
            assert_eq!(super::hidden(text), shown);
        }
    }
}
