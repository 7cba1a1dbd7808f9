//! What a file's name says that it is, and which files are of the format that was asked for.

use std::collections::HashSet;
use std::path::Path;

use feedmill_storage::Object;

use super::MatchedFile;
use crate::file_names::{inner_extension, unreadable_kind};
use crate::format::Format;
use crate::source_code::{TextKind, is_source_code};

/// Extensions of what explains, checks or indexes data. Most source code does too.
const NOTES: &[&str] = &[
    "bib", "cff", "crc", "idx", "index", "ipynb", "md5", "sha1", "sha256", "sha512", "toml",
    "yaml", "yml",
];

/// Extensions of markup that OCR engines write, which is data though it is source code too.
const MARKUP: &[&str] = &["alto", "hocr", "htm", "html", "xhtml", "xml"];

/// What a file is, by its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    /// A file of a format that has a reader.
    Data(Format),
    /// Source code, Markdown and the like: a corpus of its own, or else notes on other data.
    Code,
    /// A file of a format that has no reader.
    Unreadable,
    /// A file whose name says nothing.
    Unknown,
}

impl FileKind {
    pub fn of(object: &Object) -> FileKind {
        let path = &object.path;
        let format = Format::from_name(path);
        if let Some(format) = format.filter(|&format| format != Format::Text) {
            return FileKind::Data(format);
        }
        // A corpus whose extension is its language is no program.
        let is_program = || TextKind::of(object) == TextKind::SourceCode;
        match inner_extension(path).as_str() {
            other if MARKUP.contains(&other) => FileKind::Unknown,
            other if NOTES.contains(&other) || is_program() => FileKind::Code,
            _ if unreadable_kind(path).is_some() => FileKind::Unreadable,
            _ => format.map_or(FileKind::Unknown, FileKind::Data),
        }
    }
}

/// Whether the file's name is an image's.
pub fn is_image(path: &Path) -> bool {
    Format::from_name(path) == Some(Format::Images)
}

/// Whether the file is text that would describe an image of the same name.
pub fn is_caption(path: &Path) -> bool {
    let is = |name| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(name));
    is("txt") || is("caption")
}

/// Whether the file is a table that would describe the images in and below its folder.
pub fn is_metadata(path: &Path) -> bool {
    let names = ["metadata.jsonl", "metadata.csv", "metadata.tsv", "metadata.parquet"];
    path.file_name().is_some_and(|name| names.iter().any(|other| name.eq_ignore_ascii_case(other)))
}

/// Keeps the files of `format`, and those whose names show none. If no name shows that format, the
/// user is saying what all of the files are.
pub(super) fn pick(files: &mut Vec<MatchedFile>, format: Option<Format>) {
    let Some(format) = format else { return };
    let is_named = |file: &MatchedFile| {
        file.kind == FileKind::Data(format)
            || (format == Format::Text && is_source_code(&file.object.path))
    };
    if !files.iter().any(is_named) {
        return;
    }
    let images = files.iter().filter(|file| format == Format::Images && is_named(file));
    let stems: HashSet<_> = images.map(|file| file.object.path.with_extension("")).collect();
    files.retain(|file| {
        let path = &file.object.path;
        let is_of_images = || {
            is_metadata(path)
                || (is_caption(path) && stems.contains(&path.with_extension("")))
                || unreadable_kind(path).is_some_and(|what| what.contains("image"))
        };
        let may_be = file.kind == FileKind::Unknown
            && (format == Format::Text || !MARKUP.contains(&inner_extension(path).as_str()));
        is_named(file) || may_be || (format == Format::Images && is_of_images())
    });
}
