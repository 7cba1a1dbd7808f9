//! WikiExtractor's articles: a line `<doc id=".." url=".." title="..">`, the text, and `</doc>`.
//!
//! This is no XML. Some versions escape `&`, `<` and `>` and some do not, and in most a title's
//! quotes stand bare inside the attribute's own.

use feedmill_core::text::{utf8, without_crlf};
use feedmill_core::{Error, Fields, Record, Result};

use crate::scanner::markers::opens_article;

/// The `wanted` fields of an article, which runs up to the line that opens the next.
pub(super) fn decode(bytes: &[u8], wanted: &Fields) -> Result<Record> {
    let article = utf8(bytes)?.trim_start_matches('\u{feff}').trim_ascii();
    let (tag, rest) = article.split_once('\n').unwrap_or((article, ""));
    if !opens_article(tag.as_bytes()) {
        return Err(Error::data("this text is in no article, since no `<doc>` line is above it"));
    }
    let body = rest.strip_suffix("</doc>").filter(|body| !body.contains("\n</doc>"));
    let Some(body) = body else {
        return Err(Error::data("the article does not end at its `</doc>` line")
            .hint("the file is cut short or damaged; extract it again"));
    };
    let mut record = Record::with_capacity(5);
    for (name, value) in attributes(tag.trim_ascii_end()).filter(|(name, _)| wanted.contains(name))
    {
        record.set(name, unescape(value.into()));
    }
    if wanted.contains("text") {
        record.set("text", unescape(without_crlf(body.trim_ascii())));
    }
    Ok(record)
}

/// The names and values in an opening `tag`.
fn attributes(tag: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = tag.strip_prefix("<doc ").and_then(|inside| inside.strip_suffix("\">"));
    std::iter::from_fn(move || {
        let (name, tail) = rest.take()?.split_once("=\"")?;
        let starts_attribute = |at: &usize| {
            let next = tail[at + 2..].split_once("=\"").map_or("", |(next, _)| next);
            !next.is_empty() && next.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        let end = tail.match_indices("\" ").map(|(at, _)| at).find(starts_attribute);
        rest = end.map(|end| &tail[end + 2..]);
        Some((name, &tail[..end.unwrap_or(tail.len())]))
    })
}

fn unescape(text: String) -> String {
    if !text.contains('&') {
        return text;
    }
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}
