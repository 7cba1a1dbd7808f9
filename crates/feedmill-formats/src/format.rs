//! The formats that `read` opens, and how each is recognised.

use std::path::Path;

use feedmill_core::text::{self, Encoding};
use feedmill_core::{Error, Result};
use feedmill_storage::{Object, fatal};

use crate::compression::Compression;
use crate::file_names::{inner_extension, refuse_by_name};
use crate::source_code::is_source_code;
use crate::{tar_members, tfrecord};

/// What every ArrayRecord file starts with.
pub(crate) const ARRAY_RECORD_SIGNATURE: &[u8] = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f";

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON objects: one a line, or else in an array or one after another.
    JsonLines,
    /// Plain text, which becomes the field `text`.
    Text,
    /// One image a file.
    Images,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC, as a stream or a file.
    Arrow,
    /// Cells between commas, or whatever else the first line shows.
    Csv,
    /// Cells between tabs.
    Tsv,
    /// TensorFlow's records.
    TfRecord,
    /// Google's records with an index.
    ArrayRecord,
    /// A tar archive in which members with one name before the dot make a record.
    WebDataset,
}

/// How files that would be misread as text start, whatever they are called.
const OTHER_SIGNATURES: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or an Excel workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word document"),
    (b"7z\xbc\xaf", "a 7z archive"),
    (b"\x04\x22\x4d\x18", "an LZ4 archive"),
    (b"%PDF-1.", "a PDF document"),
    (b"\x7fELF", "compiled code"),
];

impl Format {
    /// The name that `format=` takes.
    pub fn name(self) -> &'static str {
        match self {
            Format::JsonLines => "jsonl",
            Format::Text => "text",
            Format::Images => "images",
            Format::Parquet => "parquet",
            Format::Arrow => "arrow",
            Format::Csv => "csv",
            Format::Tsv => "tsv",
            Format::TfRecord => "tfrecord",
            Format::ArrayRecord => "array_record",
            Format::WebDataset => "webdataset",
        }
    }

    /// Whether its records are found by scanning, which works through compression too.
    pub(crate) fn is_scanned(self) -> bool {
        !matches!(self, Format::Images | Format::Parquet | Format::Arrow | Format::ArrayRecord)
    }

    /// The format that the file's name shows.
    pub fn from_name(path: &Path) -> Option<Format> {
        Some(match inner_extension(path).as_str() {
            "jsonl" | "ndjson" | "json" => Format::JsonLines,
            "parquet" | "pq" => Format::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Format::Arrow,
            "csv" => Format::Csv,
            "tsv" | "tab" => Format::Tsv,
            "tfrecord" | "tfrecords" | "tfrec" => Format::TfRecord,
            "array_record" | "arrayrecord" => Format::ArrayRecord,
            "tar" => Format::WebDataset,
            "txt" | "text" | "md" => Format::Text,
            "jpg" | "jpeg" | "jfif" | "png" | "webp" | "gif" | "bmp" | "tif" | "tiff" => {
                Format::Images
            }
            _ if is_source_code(path) => Format::Text,
            _ => return None,
        })
    }

    /// The binary format that a file's first bytes of content show.
    pub(crate) fn from_signature(head: &[u8]) -> Result<Option<Format>> {
        Ok(Some(match head {
            _ if tfrecord::record_length(head).is_some() => Format::TfRecord,
            _ if tar_members::header(head).is_some() => Format::WebDataset,
            _ if head.starts_with(ARRAY_RECORD_SIGNATURE) => Format::ArrayRecord,
            [0xff, 0xd8, 0xff, ..] | [0x89, b'P', b'N', b'G', ..] => Format::Images,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                Format::Arrow
            }
            _ => {
                let other = OTHER_SIGNATURES.iter().find(|(start, _)| head.starts_with(start));
                let Some((_, what)) = other else { return Ok(None) };
                return Err(Error::data(format!("the file is {what}, which has no reader")));
            }
        }))
    }

    /// The format that the file's signature shows, or else its name, or else how its text starts.
    pub(crate) fn detect(
        path: &Path,
        head: Option<&[u8]>,
        encoding: Encoding,
    ) -> Result<Option<Format>> {
        refuse_by_name(path)?;
        let shown = head.map_or(Ok(None), Format::from_signature)?.or(Format::from_name(path));
        let (None, Some(head)) = (shown, head) else { return Ok(shown) };
        let text = encoding.to_utf8(head);
        text::refuse_pointer(&text)?;
        if text.contains(&0) {
            return Err(Error::data("the file is binary data, or text that needs `encoding=`"));
        }
        Ok(Some(match text.trim_ascii_start() {
            [b'{', ..] => Format::JsonLines,
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Format::JsonLines,
            _ => Format::Text,
        }))
    }
}

/// Why a file lacks the marks of the format called `name`, whose files start with `signature`.
pub(crate) fn not_of_format(object: &Object, signature: &[u8], name: &str) -> Error {
    match object.read(0..64) {
        Err(error) => fatal(error),
        Ok(_) if let Err(other) = refuse_by_name(&object.path) => other,
        Ok(head) if let Err(pointer) = text::refuse_pointer(&head) => pointer,
        Ok(head) if head.iter().zip(signature).all(|(a, b)| a == b) => {
            Error::data(format!("the {name} file is truncated, or damaged at its end"))
                .hint("copy it again")
        }
        Ok(head) => match Compression::sniff(&head, Path::new("")) {
            Compression::None => Error::data(format!("this is no {name} file")),
            method => Error::data(format!("the {name} file is inside a {} archive", method.name()))
                .hint("decompress it"),
        },
    }
}
