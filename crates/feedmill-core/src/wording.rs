//! Pieces of messages: lists, counts and "did you mean".

use std::borrow::Cow;

/// The candidate closest to `name`, if any is close enough to be a slip of the hand.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let score = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let close = strsim::normalized_damerau_levenshtein(&name, &candidate);
        let part = name.len().min(candidate.len()) >= 3
            && (candidate.contains(&name) || name.contains(&candidate));
        if part { close.max(0.5) } else { close }
    };
    let scored = candidates.into_iter().map(|candidate| (score(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|best| best.1)
}

/// "did you mean `x`?", if a candidate is close to `name`.
pub fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest(name, candidates).map(|name| format!("did you mean `{}`?", name.escape_debug()))
}

/// "`a`, `b` and `c`", with `conjunction` before the last. A long list is cut short.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    const MOST: usize = 24;
    let mut names: Vec<_> = names.into_iter().map(|n| format!("`{}`", n.escape_debug())).collect();
    if names.len() > MOST {
        let rest = names.split_off(MOST - 1).len();
        names.push(format!("{rest} more"));
    }
    match names.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} {conjunction} {last}", rest.join(", ")),
    }
}

/// `1234567` as "1,234,567".
pub fn thousands(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// "1 file", "2,000 files", "3 batches".
pub fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('x') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", thousands(number))
}

/// Whether a character moves the cursor, starts an escape sequence, reorders the text around it, or
/// hides. Joiners are left alone, since scripts and emoji are spelt with them.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61C}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{FEFF}')
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn escaping(text: &str, escape: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let shown = |c| if is_unprintable(c) { escape(c) } else { c.into() };
    Cow::Owned(text.chars().map(shown).collect())
}

/// `text` on one line, with its control codes written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaping(text, |c| c.escape_default().to_string())
}

/// `text` with its control codes written as escapes, except for its line feeds.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Compact `json` with the control codes that JSON allows in strings written as `\u` escapes.
pub fn printable_json(json: &str) -> String {
    escaping(json, |c| format!("\\u{:04x}", c as u32)).into_owned()
}
