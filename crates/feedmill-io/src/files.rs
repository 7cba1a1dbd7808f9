//! A set of files of one format, read by byte range or as streams.

use std::collections::HashMap;

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use feedmill_core::{Error, Result};

use crate::compression::Compression;
use crate::format::{Format, Framing, check_head};
use crate::scanner::{Entry, Scanner};
use crate::storage::{Object, Reader, unreadable};
use crate::stream::Stream;

/// The first bytes of this many files are looked at before a run; the rest go by their names.
const SNIFFED: usize = 1024;
/// The content of this many, spread over the set, is checked for what would be misread.
const CHECKED: usize = 64;
/// The distance between remembered line counts.
const LINE_STRIDE: u64 = 64 << 10;

/// Records from one stretch of one file, not decoded yet.
#[derive(Debug, Default)]
pub struct Piece {
    /// The file's index in its set.
    pub file: usize,
    /// The bytes that the entries point into.
    pub data: Vec<u8>,
    /// The records, in file order.
    pub entries: Vec<Entry>,
    /// Damage that follows the last entry and ends the file.
    pub broken: Option<Error>,
}

/// One file of a set.
#[derive(Clone, Debug)]
pub struct File {
    /// The stored file.
    pub object: Object,
    /// Where the file starts when all are laid end to end.
    pub start: u64,
    /// How it is stored.
    pub compression: Compression,
}

impl File {
    /// The room that the file takes when all are laid end to end. An empty one has a place too.
    pub fn extent(&self) -> u64 {
        self.object.size.max(1)
    }
}

/// Files of one format, in sorted order.
#[derive(Debug)]
pub struct Files {
    files: Vec<File>,
    format: Format,
    framing: Framing,
    /// For each file whose lines have been counted, the newlines before each `LINE_STRIDE` bytes.
    newlines: Mutex<HashMap<usize, Vec<u64>>>,
}

impl Files {
    /// A set of `objects`, of which there is at least one. `framing` applies to plain text.
    ///
    /// # Errors
    /// The files are of mixed or unknown formats.
    pub fn new(objects: Vec<Object>, format: Option<Format>, framing: Framing) -> Result<Files> {
        let mut files: Vec<File> = Vec::new();
        let mut found: Option<(Format, PathBuf)> = None;
        for object in objects {
            let path = &object.path;
            let mut compression = Compression::from_name(path);
            if files.len() < SNIFFED {
                compression = sniff(&mut object.open()?, path)?;
            }
            if format.is_none() && object.size > 0 {
                let this = Format::detect(path, || head(&object, compression))?;
                let (first, first_path) = found.get_or_insert_with(|| (this, path.clone()));
                if this != *first {
                    return Err(mixed((*first, first_path), (this, path)));
                }
            }
            let start = files.last().map_or(0, |last| last.start + last.extent());
            files.push(File { object, start, compression });
        }
        let format = match format.or(found.map(|(format, _)| format)) {
            Some(format) => format,
            None => Format::detect(&files[0].object.path, || Ok(Vec::new()))?,
        };
        let framing = if format == Format::Text { framing } else { Framing::Line };
        for File { object, compression, .. } in files.iter().step_by(files.len().div_ceil(CHECKED))
        {
            let (path, head) = (&object.path, head(object, *compression)?);
            check_head(&head, format, framing).map_err(|error| error.in_file(path))?;
            if Compression::from_name(path) != *compression
                && head.trim_ascii_start().starts_with(b"<")
            {
                let cause = "the file is no archive but a web page, as a failed download leaves";
                return Err(Error::data(cause).in_file(path));
            }
        }

        Ok(Files { files, format, framing, newlines: Mutex::default() })
    }

    /// The files.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// What they hold.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Where their records end.
    pub fn framing(&self) -> Framing {
        self.framing
    }

    /// The records that belong to `range` of the files laid end to end, which must be uncompressed.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<Piece>> {
        let first = self.files.partition_point(|file| file.start + file.extent() <= range.start);
        let touched = self.files.iter().enumerate().skip(first);
        let touched = touched.take_while(|(_, file)| file.start < range.end);
        let inside = |file: &File| {
            range.start.saturating_sub(file.start)..file.extent().min(range.end - file.start)
        };
        touched.map(|(index, file)| self.read_file(index, inside(file))).collect()
    }

    fn read_file(&self, index: usize, range: Range<u64>) -> Result<Piece> {
        if self.framing == Framing::File && range.start > 0 {
            return Ok(Piece { file: index, ..Piece::default() });
        }
        let Object { path, size, .. } = &self.files[index].object;
        let mut file = self.files[index].object.open()?;
        if index >= SNIFFED && sniff(&mut file, path)? != Compression::None {
            let error = Error::data("the file is compressed, but its name does not say so");
            return Err(error.in_file(path).hint("add `.gz` or `.zst` to its name"));
        }
        let from = range.start.saturating_sub(1);
        file.seek(SeekFrom::Start(from)).map_err(|error| unreadable(path, &error))?;
        // How far past its range a reader reads at a time, to finish its last record.
        let overrun = ((range.end - range.start) as usize / 8).clamp(512, 16 << 10);
        let mut scanner = Scanner::new(file, self.framing, from, overrun);
        // One byte more than the file holds, so that the first read meets its end.
        let bytes = ((size + 1).min(range.end + overrun as u64) - from) as usize;
        scanner.reserve(bytes + if range.end < *size { 2 * overrun } else { 0 });
        scanner.fill(bytes);
        if range.start > 0 {
            scanner.enter(range.end);
        }
        let entries: Vec<_> = std::iter::from_fn(|| scanner.next_record(range.end)).collect();
        if let Some(error) = &scanner.failure {
            return Err(unreadable(path, error));
        }
        let data = if entries.is_empty() { Vec::new() } else { scanner.detach() };
        Ok(Piece { file: index, data, entries, broken: None })
    }

    /// Opens a file at its first record, seeing no more than `stored_bytes` of it.
    pub fn stream(&self, index: usize, stored_bytes: u64) -> Result<Stream> {
        let path = &self.files[index].object.path;
        let mut file = self.files[index].object.open()?;
        let compression = sniff(&mut file, path)?;
        Stream::new(file.take(stored_bytes), (index, path.clone()), compression, self.framing)
    }

    /// The line, from 1, that holds `offset` of an uncompressed file.
    pub fn line_at(&self, index: usize, offset: u64) -> Result<u64> {
        let failed = |error| unreadable(&self.files[index].object.path, &error);
        let mut known = self.newlines.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let counts = known.entry(index).or_insert_with(|| vec![0]);
        let mut stride = ((offset / LINE_STRIDE) as usize).min(counts.len() - 1);
        let mut file = self.files[index].object.open()?;
        file.seek(SeekFrom::Start(stride as u64 * LINE_STRIDE)).map_err(failed)?;
        let mut buffer = vec![0; LINE_STRIDE as usize];
        loop {
            let length = (offset - stride as u64 * LINE_STRIDE).min(LINE_STRIDE) as usize;
            file.read_exact(&mut buffer[..length]).map_err(failed)?;
            let count =
                counts[stride] + memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
            if length < buffer.len() {
                return Ok(count + 1);
            }
            stride += 1;
            if stride == counts.len() {
                counts.push(count);
            }
        }
    }
}

/// The compression that the file's first bytes show. Leaves the file at its start.
fn sniff(file: &mut Reader, path: &Path) -> Result<Compression> {
    let mut magic = Vec::with_capacity(4);
    let read = file.take(4).read_to_end(&mut magic).and_then(|_| file.rewind());
    read.map_err(|error| unreadable(path, &error))?;
    // An archive cut before the end of its signature is still an archive.
    Ok(if magic.len() < 4 { Compression::from_name(path) } else { Compression::from_magic(&magic) })
}

/// The first bytes of a file's content. Damage is left for the run to report, with its line.
fn head(object: &Object, compression: Compression) -> Result<Vec<u8>> {
    let reader =
        compression.reader(object.open()?).map_err(|error| unreadable(&object.path, &error))?;
    let mut head = Vec::new();
    let _ = reader.take(4096).read_to_end(&mut head);
    Ok(head)
}

fn mixed(a: (Format, &Path), b: (Format, &Path)) -> Error {
    let show = |(format, path): (Format, &Path)| format!("{} is {}", path.display(), format.name());
    Error::data(format!("the files are of mixed formats: {}, but {}", show(a), show(b)))
        .hint("name one kind with a glob, such as `*.jsonl`, or set `format=`")
}
