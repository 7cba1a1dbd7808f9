//! Plain text: what a document is in each file, and which files would be misread line by line.

mod articles;

use feedmill_core::text::{utf8, without_crlf};
use feedmill_core::{Error, Fields, Record, Result, Value};
use feedmill_storage::Object;

use crate::scanner::{Boundaries, Framing, Separator, markers};
use crate::source_code::TextKind;

/// What the user has said a document of plain text is.
#[derive(Clone, Debug)]
pub enum Documents {
    /// The user has said nothing, so each file's name and first lines decide.
    Shown,
    /// A line, a block or a file.
    Framed(Framing),
    /// The lines up to a separator.
    Separated(Separator),
}

impl From<Framing> for Documents {
    fn from(framing: Framing) -> Documents {
        Documents::Framed(framing)
    }
}

/// The reader of a set of text files.
pub(crate) struct PlainText {
    pub documents: Documents,
    /// For [`Documents::Shown`], whether each file's name makes it one document.
    is_whole: Vec<bool>,
    /// Whether the user has said that the files are plain text.
    is_named: bool,
}

impl PlainText {
    pub fn new(documents: Documents, objects: &[Object], is_named: bool) -> PlainText {
        let shown = if matches!(documents, Documents::Shown) { objects } else { &[] };
        let names: Vec<_> = shown.iter().map(TextKind::of).collect();
        let count = |kind| names.iter().filter(|&&named| named == kind).count();
        // Among source code, a file with another name is a script or a licence, and no corpus.
        let is_source_tree = count(TextKind::SourceCode) > count(TextKind::Unknown);
        let is_whole = |named: &TextKind| match named {
            TextKind::SourceCode => true,
            TextKind::Plain => false,
            TextKind::Unknown => is_source_tree,
        };
        PlainText { documents, is_whole: names.iter().map(is_whole).collect(), is_named }
    }

    /// How the documents of a file are told apart, unless its first lines show otherwise.
    pub fn boundaries(&self, file: usize) -> Boundaries {
        match self.documents {
            Documents::Shown if self.is_whole[file] => Boundaries::Text(Framing::File),
            Documents::Shown => Boundaries::Text(Framing::Line),
            Documents::Framed(framing) => Boundaries::Text(framing),
            Documents::Separated(_) => Boundaries::Separated,
        }
    }

    /// How the documents are told apart in a file whose text starts with `head`, which is all of
    /// the text if `is_all`.
    ///
    /// # Errors
    /// The file would be misread.
    pub fn boundaries_of(&self, file: usize, head: &[u8], is_all: bool) -> Result<Boundaries> {
        let lines = if is_all { head } else { &head[..memchr::memrchr(b'\n', head).unwrap_or(0)] };
        let mut each_line = lines.split(|&byte| byte == b'\n');
        let refusal = match &self.documents {
            Documents::Framed(_) => None,
            Documents::Separated(separator) => separator.refuse_inline(lines),
            Documents::Shown if self.is_whole[file] => {
                let first = each_line.find(|line| !markers::bare(line).is_empty());
                if first.is_some_and(markers::opens_article) {
                    return Ok(Boundaries::Articles);
                }
                None
            }
            Documents::Shown if each_line.any(markers::opens_article) => {
                return Ok(Boundaries::Articles);
            }
            Documents::Shown if !self.is_named && starts_as_json(head) => Some(
                Error::data("the file holds JSON, but is named as plain text")
                    .hint("pass `format=\"jsonl\"`, or `format=\"text\"` if it is meant as text"),
            ),
            Documents::Shown => markers::refuse_any(lines),
        };
        refusal.map_or(Ok(self.boundaries(file)), Err)
    }

    /// The `wanted` fields of a document that was found by `boundaries`.
    pub fn decode(&self, boundaries: Boundaries, bytes: &[u8], wanted: &Fields) -> Result<Record> {
        if boundaries == Boundaries::Articles {
            return articles::decode(bytes, wanted);
        }
        if let (Boundaries::Text(Framing::Line), Documents::Shown) = (boundaries, &self.documents) {
            markers::refuse(bytes).map_or(Ok(()), Err)?;
        }
        // Files that were joined end to end have byte-order marks in the middle.
        let text = utf8(bytes)?.trim_start_matches('\u{feff}');
        let mut record = Record::with_capacity(2);
        if wanted.contains("text") {
            record.set("text", Value::Text(without_crlf(text)));
        }
        Ok(record)
    }
}

/// Whether text starts with an object's first key, in an array or not.
fn starts_as_json(head: &[u8]) -> bool {
    fn after(byte: u8, text: &[u8]) -> Option<&[u8]> {
        text.trim_ascii_start().strip_prefix(&[byte])
    }
    let text = markers::bare(head);
    let key = after(b'{', after(b'[', text).unwrap_or(text)).and_then(|rest| after(b'"', rest));
    key.and_then(|key| after(b':', &key[memchr::memchr(b'"', key)? + 1..])).is_some()
}
