//! Respells a pattern of Oniguruma, which the Hugging Face wheel runs, for the engines here.

/// `\w` in brackets, which leaves out the joiners.
const WORD_IN_SET: &str = r"[\w--\x{200C}\x{200D}]";
/// `\w` elsewhere, which also takes the numbers of Latin-1.
const WORD: &str = r"[²³¹¼½¾[\w--\x{200C}\x{200D}]]";

/// Gives `None` for POSIX classes and for flags other than `i`, whose meanings differ too.
pub fn translate(pattern: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), pattern);
    // Where each open group starts in `out`, and the last thing that a count could repeat.
    let (mut groups, mut atom, mut brackets) = (Vec::new(), 0, 0_usize);
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_len(rest, brackets > 0)?);
        rest = after;
        let is_count = token.len() > 1 && token.starts_with('{');
        if brackets == 0 && !is_count {
            atom = if token == ")" { groups.pop()? } else { out.len() };
        }
        match (token, brackets) {
            ("[", 1..) if rest.starts_with(':') => return None,
            ("[", _) => brackets += 1,
            ("]", 1..) => brackets -= 1,
            ("(", 0) => {
                let kind = rest.strip_prefix('?').unwrap_or_default();
                if kind.trim_start_matches(['i', '-']).starts_with(char::is_alphabetic) {
                    return None;
                }
                groups.push(out.len());
            }
            _ => {}
        }
        match (token, brackets) {
            (r"\w", 1..) => out.push_str(WORD_IN_SET),
            (r"\W", 1..) => out.extend(["[^", WORD_IN_SET, "]"]),
            (r"\w", 0) => out.push_str(WORD),
            (r"\W", 0) => out.extend(["[^", WORD, "]"]),
            (r"\b", 0) => out += &format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))"),
            (r"\B", 0) => out += &format!("(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))"),
            (r"\<" | r"\>", _) => out.push_str(&token[1..]),
            ("$", 0) => out.push_str("(?m:$)"),
            ("^", 0) => out.push_str(r"(?:\A|(?<=\n)(?!\z))"),
            // `x{1,3}+` repeats the count and is not possessive, and `x{2}?` is optional, not lazy.
            _ if is_count
                && (rest.starts_with('+') || rest.starts_with('?') && !token.contains(',')) =>
            {
                out.insert_str(atom, "(?:");
                out.extend([token, ")"]);
            }
            _ => out.push_str(token),
        }
    }
    Some(out)
}

/// The length of the escape, the count such as `{1,3}`, or the one character that starts `rest`.
fn token_len(rest: &str, in_brackets: bool) -> Option<usize> {
    let mut chars = rest.chars();
    let is_count = |end: &usize| rest[1..*end].bytes().all(|b| b == b',' || b.is_ascii_digit());
    Some(match (chars.next()?, chars.next(), chars.next()) {
        ('\\', Some('p' | 'P' | 'x'), Some('{')) => rest.find('}')? + 1,
        ('\\', Some('x'), _) => rest.get(..4)?.len(),
        ('\\', Some('u'), _) => rest.get(..6)?.len(),
        ('\\', escaped, _) => 1 + escaped?.len_utf8(),
        ('{', ..) if !in_brackets => rest.find('}').filter(is_count).map_or(1, |end| end + 1),
        (c, ..) => c.len_utf8(),
    })
}
