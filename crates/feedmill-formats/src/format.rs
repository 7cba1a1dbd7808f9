//! The formats that `read` opens: how each is recognised, and how its bytes become a record.

use std::path::Path;

use feedmill_core::text::{self, Encoding, utf8};
use feedmill_core::{Error, Fields, Limits, Record, Result, Value};

use crate::compression::{Compression, extension};
use crate::piece::fatal;
use crate::scanner::{tar, tfrecord};
use crate::{array_record, json};
use feedmill_storage::Object;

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

/// What files that no reader opens are called in a message, and their extensions.
const UNREADABLE: &[(&str, &[&str])] = &[
    ("a Netpbm image", &["pam", "pbm", "pgm", "pnm", "ppm"]),
    (
        "an image in a format that has no decoder",
        &["avif", "dcm", "exr", "heic", "heif", "ico", "jp2", "jxl", "psd", "tga"],
    ),
    ("a sound file", &["aac", "flac", "m4a", "mp3", "ogg", "opus", "wav"]),
    ("a video", &["avi", "mkv", "mov", "mp4", "mpeg", "mpg", "webm"]),
    ("compiled Python", &["pyc", "pyd", "pyo"]),
    ("compiled code", &["class", "dll", "dylib", "exe", "jar", "o", "rlib", "so", "wasm"]),
    ("an archive", &["7z", "lz4", "lzma", "rar", "whl", "zip"]),
    ("a PDF document", &["pdf"]),
    ("an office document", &["docx", "ods", "odt", "ppt", "pptx", "xls", "xlsx"]),
    ("a font", &["otf", "ttf", "woff", "woff2"]),
    ("a Python pickle or a model's weights", &["ckpt", "pickle", "pkl", "pth", "safetensors"]),
    ("a table in a format that has no reader", &["avro", "h5", "hdf5", "orc", "sqlite"]),
    ("NumPy arrays", &["npy", "npz"]),
];

/// How files that would be misread as text start, whatever they are called.
const OTHER_SIGNATURES: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or an Excel workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word document"),
    (b"7z\xbc\xaf", "a 7z archive"),
    (b"\x04\x22\x4d\x18", "an LZ4 archive"),
    (b"%PDF-1.", "a PDF document"),
    (b"\x7fELF", "compiled code"),
];

/// Extensions that stand for `.tar` and that of a compression.
const PACKED_TARS: &[&str] = &["tbz2", "tgz", "txz", "tzst"];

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
            _ if crate::text::is_source_code(path) => Format::Text,
            _ => return None,
        })
    }

    /// The binary format that a file's first bytes of content show.
    pub(crate) fn from_signature(head: &[u8]) -> Result<Option<Format>> {
        Ok(Some(match head {
            _ if tfrecord::record_length(head).is_some() => Format::TfRecord,
            _ if tar::header(head).is_some() => Format::WebDataset,
            _ if head.starts_with(array_record::SIGNATURE) => Format::ArrayRecord,
            [0xff, 0xd8, 0xff, ..] | [0x89, b'P', b'N', b'G', ..] => Format::Images,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                Format::Arrow
            }
            _ => match OTHER_SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)) {
                Some((_, what)) => return Err(no_reader(what)),
                None => return Ok(None),
            },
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
        if is_binary(&text) {
            return Err(no_reader("binary data"));
        }
        text::check_start(&text)?;
        Ok(Some(match text.trim_ascii_start() {
            [b'{', ..] => Format::JsonLines,
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Format::JsonLines,
            _ => Format::Text,
        }))
    }

    /// The `wanted` fields of a JSON line or a text, and how many characters had to be replaced.
    pub fn decode(self, bytes: &[u8], wanted: &Fields, limits: &Limits) -> Result<(Record, u64)> {
        // Files that were joined end to end have byte-order marks in the middle.
        let text = utf8(bytes)?.trim_start_matches('\u{feff}');
        match self {
            Format::JsonLines => json::parse_record(text, wanted, limits.depth),
            _ => {
                let mut record = Record::with_capacity(2);
                if wanted.contains("text") {
                    record.set("text", Value::Text(text::without_crlf(text)));
                }
                Ok((record, 0))
            }
        }
    }
}

/// What a file is, if its name shows that no reader opens it.
pub(crate) fn what_it_is(path: &Path) -> Option<&'static str> {
    let extension = inner_extension(path);
    UNREADABLE.iter().find(|(_, all)| all.contains(&extension.as_str())).map(|(what, _)| *what)
}

fn no_reader(what: &str) -> Error {
    Error::data(format!("the file is {what}, which has no reader"))
}

/// Refuses a file whose name shows that no reader opens it.
pub(crate) fn refuse_by_name(path: &Path) -> Result<()> {
    what_it_is(path).map_or(Ok(()), |what| {
        let extension = inner_extension(path);
        Err(Error::data(format!(
            "the file is {what}, and there is no reader for `.{extension}` files"
        )))
    })
}

/// Whether `head` has zero bytes, and not just at the even or the odd places, as UTF-16 has them.
fn is_binary(head: &[u8]) -> bool {
    let zeros =
        |first: usize| head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let (fewer, more) = (zeros(0).min(zeros(1)), zeros(0).max(zeros(1)));
    more > 0 && (more < head.len() / 4 || fewer > more / 8)
}

/// The extension before that of the compression, without a shard's `-00000-of-00002`.
pub(crate) fn inner_extension(path: &Path) -> String {
    let last = extension(path);
    let mut extension = match Compression::from_extension(&last) {
        Compression::None => last,
        _ if PACKED_TARS.contains(&last.as_str()) => "tar".into(),
        _ => extension(&path.with_extension("")),
    };
    extension.truncate(extension.find('-').unwrap_or(extension.len()));
    extension
}

/// Whether a file's name says that its JSON is in lines, which `.json` leaves open.
pub(crate) fn is_named_json_lines(path: &Path) -> bool {
    matches!(inner_extension(path).as_str(), "jsonl" | "ndjson")
}

/// Refuses a file whose first bytes of content are none of a tar archive.
pub(crate) fn check_tar(head: &[u8]) -> Result<()> {
    let is_tar = |block: &[u8]| tar::header(block).is_some() || block.iter().all(|&byte| byte == 0);
    if head.len() < tar::BLOCK || head.chunks(tar::BLOCK).any(is_tar) {
        return Ok(());
    }
    Err(Error::data("this is no tar archive, or its start is damaged").hint("copy the file again"))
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
