//! The formats that `read` opens: how each is recognised, and how its bytes become a record.

use std::path::Path;

use feedmill_core::{Error, Fields, Record, Result, Value};

use crate::compression::{Compression, extension};
use crate::piece::fatal;
use crate::scanner::{tar, tfrecord};
use crate::storage::Object;
use crate::{array_record, json};

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One JSON object a line.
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

/// Where one record ends and the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Each line that is not blank.
    Line,
    /// Each run of lines between blank ones.
    Block,
    /// The whole file.
    File,
}

/// Extensions of formats that would be misread as text.
const OTHER_FORMATS: &[&str] = &["7z", "bz2", "lz4", "npy", "pdf", "xls", "xlsx", "xz", "zip"];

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
            "tar" | "tgz" => Format::WebDataset,
            "txt" | "text" | "md" => Format::Text,
            "jpg" | "jpeg" | "jfif" | "png" | "webp" | "gif" | "bmp" | "tif" | "tiff" => {
                Format::Images
            }
            _ => return None,
        })
    }

    /// The format that the file's name shows, or else the first bytes of its content.
    pub(crate) fn detect(path: &Path, head: Option<&[u8]>) -> Result<Option<Format>> {
        if let Some(format) = Format::from_name(path) {
            return Ok(Some(format));
        }
        let unknown = |cause: String| {
            let help = "name only files that `read` opens, or say what they are with `format=`";
            Err(Error::data(cause).in_file(path).hint(help))
        };
        let extension = inner_extension(path);
        if OTHER_FORMATS.contains(&extension.as_str()) {
            return unknown(format!("there is no reader for `.{extension}` files"));
        }
        let Some(head) = head else { return Ok(None) };
        Ok(Some(match head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start() {
            _ if tfrecord::record_length(head).is_some() => Format::TfRecord,
            _ if tar::header(head).is_some() => Format::WebDataset,
            _ if head.starts_with(array_record::SIGNATURE) => Format::ArrayRecord,
            [0xff, 0xd8, 0xff, ..] | [0x89, b'P', b'N', b'G', ..] => Format::Images,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                Format::Arrow
            }
            _ if head.contains(&0) => return unknown("this is binary data".into()),
            [b'{', ..] => Format::JsonLines,
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Format::JsonLines,
            _ => Format::Text,
        }))
    }

    /// The `wanted` fields of a JSON line or a text, and how many characters had to be replaced.
    pub fn decode(self, bytes: &[u8], wanted: &Fields) -> Result<(Record, u64)> {
        let text = utf8(bytes)?;
        match self {
            // Files that were joined end to end have byte-order marks in the middle.
            Format::JsonLines => json::parse_record(text.trim_start_matches('\u{feff}'), wanted),
            _ => {
                let mut record = Record::with_capacity(2);
                if wanted.contains("text") {
                    let crlf = memchr::memchr(b'\r', bytes).is_some();
                    let text = if crlf { text.replace("\r\n", "\n") } else { text.to_owned() };
                    record.set("text", Value::Text(text));
                }
                Ok((record, 0))
            }
        }
    }
}

/// The extension before that of the compression, without a shard's `-00000-of-00002`.
fn inner_extension(path: &Path) -> String {
    let mut extension = match (Compression::from_name(path), extension(path)) {
        (method, last) if method == Compression::None || last == "tgz" => last,
        _ => extension(&path.with_extension("")),
    };
    extension.truncate(extension.find('-').unwrap_or(extension.len()));
    extension
}

/// UTF-8's byte-order mark.
pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";

/// Refuses a file whose first bytes of content show that it would be misread.
pub(crate) fn check_head(head: &[u8], format: Format, framing: Framing) -> Result<()> {
    let count = |byte| memchr::memchr_iter(byte, head).count();
    let text = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
    if text.starts_with(LFS_POINTER) {
        return Err(lfs_pointer());
    }
    let is_tar = |block: &[u8]| tar::header(block).is_some() || block.iter().all(|&byte| byte == 0);
    let (cause, help) = if format == Format::WebDataset
        && head.len() >= tar::BLOCK
        && !head.chunks(tar::BLOCK).any(is_tar)
    {
        ("this is no POSIX or GNU tar archive, or its start is damaged", "copy the file again")
    } else if matches!(format, Format::TfRecord | Format::WebDataset) {
        return Ok(());
    } else if matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) || count(0) > head.len() / 4 {
        (
            "the file is in UTF-16 or UTF-32",
            "convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`",
        )
    } else if format == Format::JsonLines && text.starts_with(b"[") {
        ("the file is a JSON array, not JSON lines", "`jq -c '.[]'` writes it as JSON lines")
    } else if framing != Framing::File
        && count(b'\n') == 0
        && head.trim_ascii_end().contains(&b'\r')
    {
        ("the file's lines end with CR alone", "convert them, as with `tr '\\r' '\\n'`")
    } else {
        return Ok(());
    };
    Err(Error::data(cause).hint(help))
}

const LFS_POINTER: &[u8] = b"version https://git-lfs";

fn lfs_pointer() -> Error {
    Error::data("the file is a Git LFS pointer, not the data")
        .hint("`git lfs pull` fetches the data")
}

/// Why a file lacks the marks of the format called `name`, whose files start with `signature`.
pub(crate) fn not_of_format(object: &Object, signature: &[u8], name: &str) -> Error {
    match object.read(0..64) {
        Err(error) => fatal(error),
        Ok(head) if head.starts_with(LFS_POINTER) => lfs_pointer(),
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

/// The bytes as text, or an error that says where they are not.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| invalid_utf8(bytes, error.valid_up_to()))
}

fn invalid_utf8(bytes: &[u8], at: usize) -> Error {
    let line_start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1);
    let column = String::from_utf8_lossy(&bytes[line_start..at]).chars().count() + 1;
    let below = match memchr::memchr_iter(b'\n', &bytes[..at]).count() {
        0 => String::new(),
        lines => format!(" of the document's line {}", lines + 1),
    };
    Error::data(format!("invalid UTF-8: the byte 0x{:02X} at column {column}{below}", bytes[at]))
        .hint("if the file is in another encoding, convert it to UTF-8")
}
