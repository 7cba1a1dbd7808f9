//! Plain text: what a document is in each file, and which files would be misread line by line.

pub(crate) mod articles;
mod markers;
mod names;

use feedmill_core::{Error, Fields, Limits, Record, Result};

pub use self::markers::Separator;
use self::names::Named;
pub(crate) use self::names::is_source_code;
use crate::format::{Format, Framing};
use crate::scanner::Cut;
use feedmill_storage::Object;

/// Whether the file is source code or Markdown, and no corpus whose language is its extension.
pub(crate) fn is_program(object: &Object) -> bool {
    Named::of(object) == Named::SourceCode
}

/// What the user has said a document of plain text is.
#[derive(Clone, Debug)]
pub enum Documents {
    /// Nothing, so each file's name and first lines show it.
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
pub(crate) struct Text {
    pub documents: Documents,
    /// For [`Documents::Shown`], whether each file's name makes it one document.
    is_whole: Vec<bool>,
}

impl Text {
    pub fn new(documents: Documents, objects: &[Object]) -> Text {
        let shown = if matches!(documents, Documents::Shown) { objects } else { &[] };
        let names: Vec<_> = shown.iter().map(Named::of).collect();
        let count = |kind| names.iter().filter(|&&named| named == kind).count();
        // Among source code, a file with another name is a script or a licence, and no corpus.
        let is_source_tree = count(Named::SourceCode) > count(Named::Unknown);
        let is_whole = |named: &Named| match named {
            Named::SourceCode => true,
            Named::Plain => false,
            Named::Unknown => is_source_tree,
        };
        Text { documents, is_whole: names.iter().map(is_whole).collect() }
    }

    /// How the documents of a file are told apart, unless its first lines show otherwise.
    pub fn cut(&self, file: usize) -> Cut {
        match self.documents {
            Documents::Shown if self.is_whole[file] => Cut::Text(Framing::File),
            Documents::Shown => Cut::Text(Framing::Line),
            Documents::Framed(framing) => Cut::Text(framing),
            Documents::Separated(_) => Cut::Separated,
        }
    }

    /// How they are told apart in a file whose text starts with `head`, which is all of it if
    /// `is_all`. With `is_named`, the user has said that it is plain text.
    ///
    /// # Errors
    /// The file would be misread.
    pub fn cut_of(&self, file: usize, head: &[u8], is_all: bool, is_named: bool) -> Result<Cut> {
        let lines = if is_all { head } else { &head[..memchr::memrchr(b'\n', head).unwrap_or(0)] };
        let mut each_line = lines.split(|&byte| byte == b'\n');
        let refusal = match &self.documents {
            Documents::Framed(_) => None,
            Documents::Separated(separator) => separator.refuse_inline(lines),
            Documents::Shown if self.is_whole[file] => {
                let first = each_line.find(|line| !markers::bare(line).is_empty());
                if first.is_some_and(articles::is_opening) {
                    return Ok(Cut::Articles);
                }
                None
            }
            Documents::Shown if each_line.any(articles::is_opening) => return Ok(Cut::Articles),
            Documents::Shown if !is_named && starts_as_json(head) => Some(
                Error::data("the file holds JSON, but is named as plain text")
                    .hint("pass `format=\"jsonl\"`, or `format=\"text\"` if it is meant as text"),
            ),
            Documents::Shown => markers::refuse_any(lines),
        };
        refusal.map_or(Ok(self.cut(file)), Err)
    }

    /// The `wanted` fields of a document that was found by `cut`.
    pub fn decode(
        &self,
        cut: Cut,
        bytes: &[u8],
        wanted: &Fields,
        limits: &Limits,
    ) -> Result<Record> {
        match (cut, &self.documents) {
            (Cut::Articles, _) => return articles::decode(bytes, wanted),
            (Cut::Text(Framing::Line), Documents::Shown) => {
                markers::refuse(bytes).map_or(Ok(()), Err)?;
            }
            _ => {}
        }
        Ok(Format::Text.decode(bytes, wanted, limits)?.0)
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
