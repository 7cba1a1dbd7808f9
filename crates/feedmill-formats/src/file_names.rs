//! What a file's extension says, once that of its compression is set aside.

use std::path::Path;

use feedmill_core::{Error, Result};

use crate::compression::{Compression, extension};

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

/// Extensions that stand for `.tar` and that of a compression.
const PACKED_TARS: &[&str] = &["tbz2", "tgz", "txz", "tzst"];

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

/// What a file is, if its name shows that no reader opens it.
pub(crate) fn unreadable_kind(path: &Path) -> Option<&'static str> {
    let extension = inner_extension(path);
    UNREADABLE.iter().find(|(_, all)| all.contains(&extension.as_str())).map(|(what, _)| *what)
}

/// Refuses a file whose name shows that no reader opens it.
pub(crate) fn refuse_by_name(path: &Path) -> Result<()> {
    let Some(what) = unreadable_kind(path) else { return Ok(()) };
    let extension = inner_extension(path);
    Err(Error::data(format!("the file is {what}, and there is no reader for `.{extension}` files")))
}
