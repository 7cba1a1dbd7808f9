//! Turns the bytes of a text file into text: byte-order marks, encodings and line ends.
//!
//! The encoding is that of the mark, or else the one that the user named, or else UTF-8. Nothing
//! is guessed. Bytes that are invalid in another encoding become `UNDECODABLE`, so that they spoil
//! only the record which holds them, as they do in UTF-8.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, UTF_8};

use crate::{Error, Result};

/// UTF-8's byte-order mark.
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// What a [`Decoder`] writes for invalid bytes. It is no valid UTF-8, so [`utf8`] reports it.
const UNDECODABLE: &[u8] = b"\xff\xc0\xff";

/// An encoding of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Encoding {
        Encoding(UTF_8)
    }
}

impl Encoding {
    /// The encoding that has the label `name` in the Encoding Standard, or Python's `latin-1`.
    pub fn named(name: &str) -> Option<Encoding> {
        let label = if name.eq_ignore_ascii_case("latin-1") { "latin1" } else { name };
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding)
    }

    /// The decoder for a file that starts with `head`, unless that file is UTF-8.
    pub fn decoder(self, head: &[u8]) -> Option<Decoder> {
        let encoding = encoding_rs::Encoding::for_bom(head).map_or(self.0, |(marked, _)| marked);
        (encoding != UTF_8).then(|| Decoder(encoding.new_decoder_with_bom_removal()))
    }

    /// A whole file in UTF-8, without its mark. It is not validated.
    pub fn to_utf8(self, file: &[u8]) -> Cow<'_, [u8]> {
        let Some(mut decoder) = self.decoder(file) else {
            return file.strip_prefix(BOM).unwrap_or(file).into();
        };
        let mut text = Vec::with_capacity(file.len());
        decoder.push(file, true, &mut text);
        text.into()
    }

    /// The text of a whole file.
    ///
    /// # Errors
    /// The file is no text in this encoding.
    pub fn decode(self, file: &[u8]) -> Result<Cow<'_, str>> {
        let bytes = self.to_utf8(file);
        check_start(&bytes)?;
        Ok(match bytes {
            Cow::Borrowed(bytes) => utf8(bytes)?.into(),
            Cow::Owned(bytes) => utf8(&bytes)?.to_owned().into(),
        })
    }
}

/// Turns a file into UTF-8, part by part.
pub struct Decoder(encoding_rs::Decoder);

impl Decoder {
    /// Appends the text of the file's next `bytes`, which may be its `last`.
    pub fn push(&mut self, mut bytes: &[u8], last: bool, text: &mut Vec<u8>) {
        let mut part = [0; 4096];
        loop {
            let (result, read, written) =
                self.0.decode_to_utf8_without_replacement(bytes, &mut part, last);
            text.extend_from_slice(&part[..written]);
            bytes = &bytes[read..];
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => text.extend_from_slice(UNDECODABLE),
            }
        }
    }
}

/// The text of a file that no `encoding=` applies to, such as a recipe, with LF for its line ends.
///
/// # Errors
/// It is neither UTF-8 nor UTF-16 with a mark.
pub fn of_file(file: &[u8]) -> Result<String> {
    refuse_pointer(file)?;
    let text = Encoding::default().decode(file).map_err(|error| error.hint("save it as UTF-8"))?;
    Ok(with_lf(&text))
}

/// Whether the lines of `text` end with CR alone. In any other text, a lone CR is a character.
pub fn has_cr_ends(text: &[u8]) -> bool {
    let inside = text.strip_suffix(b"\n").map_or(text, <[u8]>::trim_ascii_end);
    memchr::memchr(b'\r', inside).is_some() && memchr::memchr(b'\n', inside).is_none()
}

/// The error for a text file in which a CR may or may not end a line.
pub fn mixed_line_ends() -> Error {
    Error::data("the file's first line is long and holds a CR, which may or may not end a line")
        .hint("save the file with LF for its line ends, and no other CR in its first line")
}

/// A whole text with LF for its line ends.
pub fn with_lf(text: &str) -> String {
    let plain = without_crlf(text);
    if has_cr_ends(text.as_bytes()) { plain.replace('\r', "\n") } else { plain }
}

/// The text with LF for each CRLF.
#[inline]
pub fn without_crlf(text: &str) -> String {
    match memchr::memchr(b'\r', text.as_bytes()) {
        Some(_) => text.replace("\r\n", "\n"),
        None => text.to_owned(),
    }
}

/// Refuses what a clone without Git LFS has in place of a large file.
///
/// # Errors
/// The file that starts with `head` is such a pointer.
pub fn refuse_pointer(head: &[u8]) -> Result<()> {
    match head.starts_with(b"version https://git-lfs") {
        true => Err(Error::data("the file is a Git LFS pointer, not the data")
            .hint("`git lfs pull` fetches the data")),
        false => Ok(()),
    }
}

/// Refuses a file whose start, once decoded, would pass for UTF-8 but is no text.
///
/// # Errors
/// It is a Git LFS pointer, or its first line holds a zero byte, as a space or an LF in UTF-16 does.
pub fn check_start(text: &[u8]) -> Result<()> {
    refuse_pointer(text)?;
    let head = &text[..text.len().min(4096)];
    let end = memchr::memchr(b'\n', head).map_or(head.len(), |lf| head.len().min(lf + 2));
    if !head[..end].contains(&0) {
        return Ok(());
    }
    Err(Error::data("a zero byte shows binary data, UTF-32, or UTF-16 without a byte-order mark")
        .hint("for UTF-16, pass `encoding=\"utf-16le\"` or `\"utf-16be\"`; convert UTF-32"))
}

/// The bytes as text.
///
/// # Errors
/// They are no UTF-8. The error says where.
#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| invalid(bytes, error.valid_up_to()))
}

#[cold]
fn invalid(bytes: &[u8], at: usize) -> Error {
    let position = position(&bytes[..at]);
    if bytes[at..].starts_with(UNDECODABLE) {
        return Error::data(format!("the bytes at {position} are invalid in the file's encoding"))
            .hint("check `encoding=`");
    }
    Error::data(format!("invalid UTF-8: the byte 0x{:02X} at {position}", bytes[at])).hint(
        "if all the files are in another encoding, name it, as in `encoding=\"cp1252\"`; if only \
         this one is, convert it",
    )
}

/// Where in a document the character after `before` is, in words.
#[cold]
pub fn position(before: &[u8]) -> String {
    let line = &before[memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1)..];
    let column = line.iter().filter(|&&byte| byte & 0xc0 != 0x80).count() + 1;
    match memchr::memchr_iter(b'\n', before).count() {
        0 => format!("column {column}"),
        lines => format!("column {column} of the document's line {}", lines + 1),
    }
}
