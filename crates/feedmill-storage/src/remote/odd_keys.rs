//! Carries keys such as `a//b`, `a/./b` or `Icon\r` through `object_store`'s parser of listings.
//!
//! It refuses a whole page for one of them. So what it dislikes is written with characters for
//! private use on the way in, and restored on the way out. Only reading such a key is an error.

/// Stands before a name that is empty, `.` or `..`.
const MARK: char = '\u{10ff80}';

/// A control character is moved up by this much.
const CONTROLS: u32 = 0x10_ff00;

/// The XML of a listing, with its keys and prefixes made fit for the parser.
pub fn disguise(listing: &str) -> String {
    let (mut out, mut is_key) = (String::with_capacity(listing.len()), false);
    for piece in listing.split_inclusive('>') {
        let (text, tag) = piece.split_at(piece.rfind('<').unwrap_or(piece.len()));
        match is_key {
            true => push_key(text, &mut out),
            false => out.push_str(text),
        }
        out.push_str(tag);
        // A key may hold a bare `>`.
        if !tag.is_empty() {
            is_key = matches!(tag, "<Key>" | "<Prefix>" | "<Name>");
        }
    }
    out
}

fn push_key(key: &str, out: &mut String) {
    for part in key.split_inclusive('/') {
        if matches!(part.trim_end_matches('/'), "" | "." | "..") {
            out.push(MARK);
        }
        let mut rest = part;
        while let Some(letter) = rest.chars().next() {
            let (code, length) = reference(rest).unwrap_or((letter.into(), letter.len_utf8()));
            match code {
                0..0x20 | 0x7f => out.extend(char::from_u32(CONTROLS + code)),
                _ => out.push_str(&rest[..length]),
            }
            rest = &rest[length..];
        }
    }
}

/// The code and the length of a reference such as `&#13;` or `&#xD;` at the start of `text`.
fn reference(text: &str) -> Option<(u32, usize)> {
    let (number, _) = text.strip_prefix("&#")?.split_once(';')?;
    let (digits, radix) = number.strip_prefix('x').map_or((number, 10), |digits| (digits, 16));
    Some((u32::from_str_radix(digits, radix).ok()?, number.len() + 3))
}

/// The key that `disguised` stands for.
pub fn restore(disguised: &str) -> String {
    let restore = |letter: char| match u32::from(letter).checked_sub(CONTROLS) {
        _ if letter == MARK => None,
        Some(code @ ..0x80) => char::from_u32(code),
        _ => Some(letter),
    };
    disguised.chars().filter_map(restore).collect()
}

#[cfg(test)]
mod tests {
    use object_store::path::Path;

    use super::*;

    #[test]
    fn any_key_passes_the_parser_and_comes_back() {
        for key in ["a//b", "/a", "a/./b", "../é", "a/..", "a>/b>.", "a\tb\u{7f}", "a/.b", "a"] {
            let listing = disguise(&format!("<R><Key>{key}</Key><Size>.</Size></R>"));
            let inside = listing.strip_prefix("<R><Key>").unwrap();
            let inside = inside.strip_suffix("</Key><Size>.</Size></R>").unwrap();
            assert_eq!(restore(Path::parse(inside).unwrap().as_ref()), key);
        }
        let listing = disguise("<Key>a&#13;&#xA;&amp;&#233;</Key>");
        assert_eq!(restore(&listing), "<Key>a\r\n&amp;&#233;</Key>");
    }
}
