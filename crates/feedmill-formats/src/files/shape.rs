//! Finds out from a file's first bytes how its records are reached, or why they would be misread.

use std::io::Read;
use std::path::Path;

use feedmill_core::text::{self, BOM};
use feedmill_core::{Error, Result};

use super::Files;
use super::content::Content;
use crate::compression::Compression;
use crate::format::{Format, check_tar, is_named_json_lines, refuse_by_name};
use crate::opening::{HEAD, Layer, Requests};
use crate::scanner::{Cut, json};

/// How far the end of a file's first line is looked for. Text with a CR and no LF in this many
/// bytes has CR for its line ends.
const FIRST_LINE: usize = 1 << 20;

/// How much of the first local file of plain text is searched for what parts its documents.
const FIRST_DOCUMENTS: usize = 64 << 10;

/// How one file is laid out.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub compression: Compression,
    /// Whether its text differs from its bytes, by its encoding or its line ends.
    pub recoded: bool,
    pub cut: Cut,
    /// Why it is not read.
    pub refusal: Option<Error>,
}

impl Shape {
    /// Whether a reader can start at any byte.
    pub fn has_ranges(&self) -> bool {
        self.compression == Compression::None && !self.recoded && self.cut != Cut::JsonValues
    }
}

impl Files {
    /// The shape of a file, of which the `start` may be at hand.
    pub(super) fn shape(&self, index: usize, start: &[u8]) -> Result<&Shape> {
        let file = &self.files[index];
        if let Some(shape) = file.shape.get() {
            return Ok(shape);
        }
        let start = match start {
            [] => file.object.read(0..HEAD as u64)?,
            _ => start[..start.len().min(HEAD)].to_vec(),
        };
        let stored = Requests::new(&file.object, 0, start);
        let shape = stored.look(|stored| Ok(self.open(index, stored)?.1))?;
        Ok(file.shape.get_or_init(|| shape))
    }

    /// The content of a file that is read from its start, and its shape.
    pub(super) fn open<'a>(
        &self,
        index: usize,
        stored: impl Read + Send + 'a,
    ) -> Result<(Layer<'a>, Shape)> {
        let path = &self.files[index].object.path;
        let (mut content, compression) = Layer::unpacked(stored, path)?;
        let refusal = self.check(index, content.peek(HEAD), compression).err();
        let refusal = refusal.map(|error| error.in_file(path));
        let mut shape =
            Shape { compression, recoded: false, cut: self.content.cut(index), refusal };
        if self.is_binary() || shape.refusal.is_some() {
            return Ok((content, shape));
        }
        (content, shape.recoded) = content.decoded(self.reading.encoding);
        if self.has_cr_ends(&mut content) {
            (content, shape.recoded) = (content.with_lf(), true);
        }
        if self.format == Format::JsonLines && self.spans_lines(&mut content, path) {
            shape.cut = Cut::JsonValues;
        } else if let Content::Text(text) = &self.content {
            let bytes = if index == 0 && !self.is_remote() { FIRST_DOCUMENTS } else { HEAD };
            let head = content.peek(bytes);
            match text.cut_of(index, head, head.len() < bytes, self.is_named) {
                Ok(cut) => shape.cut = cut,
                Err(error) => shape.refusal = Some(error.in_file(path)),
            }
        }
        Ok((content, shape))
    }

    fn spans_lines(&self, content: &mut Layer, path: &Path) -> bool {
        // A name that promises lines spares a request for the rest of a long first one.
        let is_trusted = self.is_remote() && is_named_json_lines(path);
        let bytes = if is_trusted { HEAD } else { look(content, json::shows_layout) };
        json::spans_lines(content.peek(bytes))
    }

    fn has_cr_ends(&self, content: &mut Layer) -> bool {
        if let Content::Csv(csv) = &self.content {
            let bytes = look(content, |head| csv.has_cr_ends(head).is_some());
            return csv.has_cr_ends(content.peek(bytes)).unwrap_or(false);
        }
        let head = content.peek(HEAD);
        let first_end = memchr::memchr2(b'\r', b'\n', head);
        // To JSON a CR is white space, so a long first line is not worth a request.
        if first_end.is_none() && self.format == Format::JsonLines && self.is_remote() {
            return false;
        }
        // The last byte alone could be an editor's final newline.
        let bytes = look(content, |head| head[..head.len() - 1].contains(&b'\n'));
        let head = content.peek(bytes);
        // The look may end between a CR and its LF.
        text::has_cr_ends(&head[..head.len().min(bytes - 1)])
    }

    /// Refuses a file whose first bytes of content show that it would be misread.
    fn check(&self, index: usize, head: &[u8], compression: Compression) -> Result<()> {
        let path = &self.files[index].object.path;
        text::refuse_pointer(head)?;
        if self.is_binary() && !self.is_named {
            refuse_by_name(path)?;
        }
        let start = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
        let is_html = ["<!doctype html", "<html"].iter().any(|tag| {
            start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
        });
        let is_no_archive =
            compression == Compression::None && Compression::from_name(path) != compression;
        if (is_no_archive && start.starts_with(b"<")) || (is_html && self.format != Format::Text) {
            return Err(Error::data("the file is a web page, as a failed download leaves"));
        }
        match self.format {
            Format::WebDataset => return check_tar(head),
            Format::TfRecord => return Ok(()),
            _ => {}
        }
        let shown = match self.is_named || head.trim_ascii().is_empty() {
            true => Format::from_signature(head)?,
            false => Format::detect(path, Some(head), self.reading.encoding)?,
        };
        match shown.filter(|&shown| shown != self.format) {
            Some(other) => {
                let (is, others) = (other.name(), self.format.name());
                Err(Error::data(format!("the file is {is}, but is read as {others}"))
                    .hint("name one kind with a glob, such as `*.jsonl`, or set `format=`"))
            }
            None => text::check_start(&self.reading.encoding.to_utf8(head)),
        }
    }
}

/// How many of the first bytes of `content` it takes to settle a question, up to [`FIRST_LINE`].
/// The content may have fewer.
fn look(content: &mut Layer, settles: impl Fn(&[u8]) -> bool) -> usize {
    let mut bytes = HEAD;
    while bytes < FIRST_LINE && content.peek(bytes).len() == bytes && !settles(content.peek(bytes))
    {
        bytes *= 4;
    }
    bytes
}
