//! One pass over a template's source, before MiniJinja parses it. No line moves.

use feedmill_core::{Error, Result};

/// The most bytes in a source: ten times those of the largest known.
const LONGEST: usize = 256 << 10;

/// The most bytes of code in one tag, without its strings and spaces. Parsing is quadratic in them.
const LONGEST_TAG: usize = 4096;

/// A variable that is 1. MiniJinja works out a product of constants while it compiles, with no
/// limit on the size of a list, so each product gets this as one more factor.
pub const ONE: &str = "_one";

/// What was found in a source.
#[derive(Default)]
pub struct Source {
    /// The source without `{% generation %}`, and with [`ONE`] in each product.
    pub text: String,
    /// The strings that it looks for in a text, such as `/no_think`.
    pub sought: Vec<String>,
}

impl Source {
    pub fn scan(whole: &str) -> Result<Source> {
        if whole.len() > LONGEST {
            return Err(Error::recipe(format!("it has over {} KiB", LONGEST >> 10)));
        }
        let (mut source, mut rest) = (Source::default(), whole);
        let opens = |pair: &[u8]| matches!(pair, [b'{', b'{' | b'%' | b'#']);
        while let Some(at) = rest.as_bytes().windows(2).position(opens) {
            source.text += &rest[..at];
            let tag = &rest[at..];
            // The parser reports a tag that never closes.
            let length = match tag.strip_prefix("{#") {
                Some(comment) => comment.find("#}").map(|end| (end + 4, tag[..end + 4].into())),
                None => source.read_tag(tag)?,
            };
            let (length, code) = length.unwrap_or_else(|| (tag.len(), tag.into()));
            rest = &tag[length..];
            match statement(&code) {
                // The body of such a block has a scope of its own.
                "generation" | "endgeneration" => {
                    source.text += &code.replace("generation", "with")
                }
                "raw" => {
                    let (raw, after) = rest.split_at(end_of_raw(rest));
                    source.text.extend([&code, raw]);
                    rest = after;
                }
                _ => source.text += &code,
            }
        }
        source.text += rest;
        source.sought.sort_unstable();
        source.sought.dedup();
        Ok(source)
    }

    /// The length of the tag at the start of `text`, if it closes, and what is to take its place.
    fn read_tag(&mut self, text: &str) -> Result<Option<(usize, String)>> {
        let (mut written, mut done) = (String::new(), 0);
        let closer = if text.starts_with("{%") { b"%}" } else { b"}}" };
        let (bytes, mut at, mut depth, mut code) = (text.as_bytes(), 2, 0usize, 0);
        while let Some(&byte) = bytes.get(at) {
            match byte {
                _ if depth == 0 && bytes[at..].starts_with(closer) => {
                    return Ok(Some((at + 2, written + &text[done..at + 2])));
                }
                b'"' | b'\'' => {
                    let start = at;
                    at += 1;
                    while bytes.get(at).is_some_and(|&other| other != byte) {
                        at += if bytes[at] == b'\\' { 2 } else { 1 };
                    }
                    let Some(after) = text.get(at + 1..) else { return Ok(None) };
                    if after.starts_with(" in ")
                        || after.starts_with(" not in ")
                        || text[..start].ends_with("swith(")
                    {
                        self.sought.push(text[start + 1..at].into());
                    }
                }
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                b'*' if !text[..at].trim_end().ends_with(['(', ',', '*'])
                    && !text[at..].starts_with("**") =>
                {
                    written.extend([&text[std::mem::replace(&mut done, at)..at], "* ", ONE, " "]);
                }
                _ => {}
            }
            code += usize::from(!byte.is_ascii_whitespace());
            if code > LONGEST_TAG {
                return Err(Error::recipe(format!("a tag has over {LONGEST_TAG} bytes of code")));
            }
            at += 1;
        }
        Ok(None)
    }
}

/// The code in the `{% ... %}` tag that `text` starts with. Empty for any other text.
fn statement(text: &str) -> &str {
    let Some(inner) = text.strip_prefix("{%") else { return "" };
    // Only short keywords matter, and the search for a tag's end must stay short too.
    let head = &inner[..inner.floor_char_boundary(LONGEST_TAG / 32)];
    head.split_once("%}").map_or("", |(code, _)| code.trim_matches(['-', '+']).trim())
}

/// Where the tag starts that ends a raw block.
fn end_of_raw(text: &str) -> usize {
    let mut tags = text.match_indices("{%").map(|(at, _)| at);
    tags.find(|&at| statement(&text[at..]) == "endraw").unwrap_or(text.len())
}
