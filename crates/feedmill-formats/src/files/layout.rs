//! Finds out from a file's first bytes how its records are reached, or why they would be misread.

use std::io::Read;
use std::path::Path;

use feedmill_core::text::{self, BOM};
use feedmill_core::{Error, Result};

use super::Files;
use super::decoder::RecordDecoder;
use crate::compression::Compression;
use crate::file_names::{is_named_json_lines, refuse_by_name};
use crate::format::Format;
use crate::opening::{HEAD, PeekReader, from_start};
use crate::scanner::{Boundaries, json};
use crate::tar_members::check_tar;

/// How far the end of the first line of JSON, or the header of a CSV file, is looked for.
const FIRST_LINE: usize = 1 << 20;

/// How much of the first local file of plain text is searched for what parts its documents.
const FIRST_DOCUMENTS: usize = 64 << 10;

/// How one file is laid out.
#[derive(Clone, Debug)]
pub(super) struct FileLayout {
    pub compression: Compression,
    /// Whether the file's text differs from its bytes, by its encoding or its line ends.
    pub recoded: bool,
    pub boundaries: Boundaries,
    /// The reason that the file is not read, if there is one.
    pub refusal: Option<Error>,
}

impl FileLayout {
    /// The layout of a file that is neither recoded nor refused.
    pub fn new(compression: Compression, boundaries: Boundaries) -> FileLayout {
        FileLayout { compression, recoded: false, boundaries, refusal: None }
    }

    /// Whether a reader can start at any byte.
    pub fn has_ranges(&self) -> bool {
        self.compression == Compression::None
            && !self.recoded
            && self.boundaries != Boundaries::JsonValues
    }
}

impl Files {
    /// The layout of a file, of which the `start` may be at hand.
    pub(super) fn layout(&self, index: usize, start: &[u8]) -> Result<&FileLayout> {
        let file = &self.files[index];
        if let Some(layout) = file.layout.get() {
            return Ok(layout);
        }
        let start = match start {
            [] => file.object.read(0..HEAD as u64)?,
            _ => start[..start.len().min(HEAD)].to_vec(),
        };
        let (content, layout) = self.open(index, from_start(&file.object, start))?;
        content.check_storage(&file.object.path)?;
        Ok(file.layout.get_or_init(|| layout))
    }

    /// The content of a file that is read from its start, and its layout.
    pub(super) fn open<'a>(
        &self,
        index: usize,
        stored: impl Read + Send + 'a,
    ) -> Result<(PeekReader<'a>, FileLayout)> {
        let path = &self.files[index].object.path;
        let (mut content, compression) = PeekReader::unpacked(stored, path)?;
        let mut layout = FileLayout::new(compression, self.decoder.boundaries(index));
        let checked = self.check(index, content.peek(HEAD), compression);
        layout.refusal = checked.err().map(|error| error.in_file(path));
        if self.is_binary() || layout.refusal.is_some() {
            return Ok((content, layout));
        }
        (content, layout.recoded) = content.decoded(self.reading.encoding);
        if self.has_cr_ends(&mut content) {
            (content, layout.recoded) = (content.with_lf(self.format == Format::Text), true);
        }
        if self.format == Format::JsonLines && self.spans_lines(&mut content, path) {
            layout.boundaries = Boundaries::JsonValues;
        } else if let RecordDecoder::Text(text) = &self.decoder {
            let bytes = if index == 0 && !self.is_remote() { FIRST_DOCUMENTS } else { HEAD };
            let head = content.peek(bytes);
            match text.boundaries_of(index, head, head.len() < bytes) {
                Ok(boundaries) => layout.boundaries = boundaries,
                Err(error) => layout.refusal = Some(error.in_file(path)),
            }
        }
        Ok((content, layout))
    }

    fn spans_lines(&self, content: &mut PeekReader, path: &Path) -> bool {
        // A name that promises lines spares a request for the rest of a long first one.
        let is_trusted = self.is_remote() && is_named_json_lines(path);
        let bytes = if is_trusted { HEAD } else { bytes_to_settle(content, json::shows_layout) };
        json::spans_lines(content.peek(bytes))
    }

    fn has_cr_ends(&self, content: &mut PeekReader) -> bool {
        if let RecordDecoder::Csv(csv) = &self.decoder {
            let bytes = bytes_to_settle(content, |head| csv.has_cr_ends(head).is_some());
            return csv.has_cr_ends(content.peek(bytes)).unwrap_or(false);
        }
        // The last byte is left out, since the head may end between a CR and its LF.
        let head = content.peek(HEAD);
        text::has_cr_ends(&head[..head.len().min(HEAD - 1)])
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
        if self.is_binary() {
            return if self.format == Format::WebDataset { check_tar(head) } else { Ok(()) };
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
fn bytes_to_settle(content: &mut PeekReader, settles: impl Fn(&[u8]) -> bool) -> usize {
    let mut bytes = HEAD;
    while bytes < FIRST_LINE && content.peek(bytes).len() == bytes && !settles(content.peek(bytes))
    {
        bytes *= 4;
    }
    bytes
}
