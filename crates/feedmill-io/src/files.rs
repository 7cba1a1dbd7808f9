//! A set of files of one format, read by byte range or as streams.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Mutex;

use feedmill_core::{Error, Result};

use crate::compression::Compression;
use crate::format::{Format, Framing, check_head};
use crate::piece::Piece;
use crate::scanner::Scanner;
use crate::storage::{Object, fetch_all, unreadable};
use crate::stream::{Scanned, Stream};
use crate::survey::Survey;

/// The bytes that tell a file's compression.
const MAGIC: u64 = 16;
/// The distance between remembered line counts.
const LINE_STRIDE: u64 = 64 << 10;
/// The least that a request to object storage reads past its range, to spare a second one.
const REMOTE_OVERRUN: usize = 32 << 10;

/// One file of a set.
#[derive(Clone, Debug)]
pub struct File {
    /// The stored file.
    pub object: Object,
    /// Where the file starts when all are laid end to end.
    pub start: u64,
    /// How it is stored.
    pub compression: Compression,
    /// Whether that comes from its first bytes, and not from its name alone.
    sniffed: bool,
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
    /// The files of a `survey`, whose format must be one that is scanned. `framing` applies to
    /// plain text.
    ///
    /// # Errors
    /// The first bytes of a file show that it would be misread.
    pub fn new(survey: Survey, framing: Framing) -> Result<Files> {
        let Survey { objects, format, heads } = survey;
        let framing = if format == Format::Text { framing } else { Framing::Line };
        let mut files: Vec<File> = Vec::with_capacity(objects.len());
        for object in objects {
            let (path, head) = (&object.path, heads.get(&files.len()));
            let by_name = Compression::from_name(path);
            let compression = head.map_or(by_name, |head| head.compression);
            if let Some(content) = head.and_then(|head| head.content.as_deref()) {
                check_head(content, format, framing).map_err(|error| error.in_file(path))?;
                if by_name != compression && content.trim_ascii_start().starts_with(b"<") {
                    let cause =
                        "the file is no archive but a web page, as a failed download leaves";
                    return Err(Error::data(cause).in_file(path));
                }
            }
            let start = files.last().map_or(0, |last| last.start + last.extent());
            files.push(File { object, start, compression, sniffed: head.is_some() });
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

    /// Whether each read is a request.
    pub fn is_remote(&self) -> bool {
        self.files[0].object.is_remote()
    }

    /// The records that belong to `ranges` of the files laid end to end, which must be uncompressed.
    pub fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Piece>> {
        let mut stretches = Vec::new();
        for range in ranges {
            let first = self.files.partition_point(|f| f.start + f.extent() <= range.start);
            let touched = self.files.iter().enumerate().skip(first);
            let inside = |file: &File| {
                range.start.saturating_sub(file.start)..file.extent().min(range.end - file.start)
            };
            let touched = touched.take_while(|(_, file)| file.start < range.end);
            stretches.extend(touched.map(|(index, file)| (index, inside(file))));
        }
        fetch_all(self.is_remote(), &stretches, |(index, range)| {
            self.read_file(*index, range.clone())
        })
    }

    fn read_file(&self, index: usize, range: Range<u64>) -> Result<Piece> {
        if self.framing == Framing::File && range.start > 0 {
            return Ok(Piece { file: index, ..Piece::default() });
        }
        let File { object, sniffed, .. } = &self.files[index];
        let Object { path, size, .. } = object;
        let from = range.start.saturating_sub(1);
        // How far past its range a reader reads at a time, to finish its last record.
        let overrun = match object.is_remote() {
            true => ((range.end - range.start) as usize / 8).clamp(REMOTE_OVERRUN, 256 << 10),
            false => ((range.end - range.start) as usize / 8).clamp(512, 16 << 10),
        };
        // One byte more than the file holds, so that the first read meets its end.
        let bytes = ((size + 1).min(range.end + overrun as u64) - from) as usize;
        let mut scanner = Scanner::new(enter(object, from, bytes)?, self.framing, from, overrun);
        scanner.reserve(bytes + if range.end < *size { 2 * overrun } else { 0 });
        scanner.fill(bytes);
        if !sniffed && (from == 0 || !object.is_remote()) {
            let magic = if from == 0 { scanner.buffer() } else { &object.read(0..MAGIC)? };
            if Compression::sniff(magic, path) != Compression::None {
                let error = Error::data("the file is compressed, but its name does not say so");
                return Err(error.in_file(path).hint("add `.gz` or `.zst` to its name"));
            }
        }
        if range.start > 0 {
            scanner.enter(range.end);
        }
        let entries: Vec<_> = std::iter::from_fn(|| scanner.next_record(range.end)).collect();
        if let Some(error) = &scanner.failure {
            return Err(unreadable(path, error));
        }
        let data = if entries.is_empty() { Vec::new() } else { scanner.detach() };
        Ok(Piece { file: index, data, entries, ..Piece::default() })
    }

    /// Opens a file at its first record, seeing no more than `stored_bytes` of it.
    pub fn stream(&self, index: usize, stored_bytes: u64) -> Result<Box<dyn Stream>> {
        let object @ Object { path, .. } = &self.files[index].object;
        let (mut stored, mut magic) = (object.open()?.take(stored_bytes), Vec::new());
        let read = stored.by_ref().take(MAGIC).read_to_end(&mut magic);
        read.map_err(|error| unreadable(path, &error))?;
        let (compression, stored) =
            (Compression::sniff(&magic, path), Cursor::new(magic).chain(stored));
        Ok(Box::new(Scanned::new(stored, (index, path.clone()), compression, self.framing)?))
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

/// Opens a file at `from`, to read `bytes` and perhaps a little more.
fn enter(object: &Object, from: u64, bytes: usize) -> Result<Box<dyn Read + '_>> {
    if object.is_remote() {
        let held = Cursor::new(object.read(from..from + bytes as u64)?);
        let (at, next) = (from + bytes as u64, 4 * REMOTE_OVERRUN as u64);
        return Ok(Box::new(Requests { object, held, at, next }));
    }
    let mut file = object.open()?;
    file.seek(SeekFrom::Start(from)).map_err(|error| unreadable(&object.path, &error))?;
    Ok(Box::new(file))
}

/// Reads on in object storage with requests of growing size, so that little goes unused.
struct Requests<'a> {
    object: &'a Object,
    held: Cursor<Vec<u8>>,
    at: u64,
    next: u64,
}

impl Read for Requests<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.position() == self.held.get_ref().len() as u64 && self.at < self.object.size {
            let read = self.object.read(self.at..self.at + self.next);
            self.held = Cursor::new(read.map_err(|error| io::Error::other(error.cause()))?);
            (self.at, self.next) = (self.at + self.next, (2 * self.next).min(64 << 20));
        }
        self.held.read(buffer)
    }
}
