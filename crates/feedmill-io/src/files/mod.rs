//! A set of files of one format, read by byte range or as streams.

mod content;
mod numbering;

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;

use feedmill_core::random::hash;
use feedmill_core::{Error, Fields, Record, Result};

use self::content::Content;
use self::numbering::Counted;
use crate::compression::Compression;
use crate::csv::{Csv, CsvOptions};
use crate::example::Payload;
use crate::format::{Format, Framing, check_head};
use crate::piece::{Entry, Piece};
use crate::scanner::{Cut, Scanner};
use crate::storage::{Object, fetch_all, unreadable};
use crate::stream::{Scanned, Stream};
use crate::survey::Survey;

/// The bytes that tell a file's compression.
const MAGIC: u64 = 16;
/// How many files are tried for a first sample of records, since some may be empty.
const SAMPLED: usize = 8;
/// The least that a request to object storage reads past its range, to spare a second one.
const REMOTE_OVERRUN: usize = 32 << 10;

/// One file of a set.
#[derive(Clone, Debug)]
pub struct File {
    /// The stored file.
    pub object: Object,
    /// The bytes of it that are read, from the start of a record.
    stretch: Range<u64>,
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
        (self.stretch.end - self.stretch.start).max(1)
    }

    /// Where the byte at `offset` lies when all files are laid end to end.
    pub fn position(&self, offset: u64) -> u64 {
        self.start + offset - self.stretch.start
    }
}

/// Files of one format, in sorted order.
pub struct Files {
    files: Vec<File>,
    content: Content,
    counted: Counted,
}

impl Files {
    /// The files of a `survey`, whose format must be one that is scanned. `framing` applies to
    /// plain text, and `csv` to CSV and TSV.
    ///
    /// # Errors
    /// The first bytes of a file show that it would be misread.
    pub fn new(survey: Survey, framing: Framing, csv: &CsvOptions) -> Result<Files> {
        let Survey { objects, format, heads } = survey;
        let framing = if format == Format::Text { framing } else { Framing::Line };
        let content = match format {
            Format::Csv | Format::Tsv => {
                let mut heads = heads.values().filter_map(|head| head.content.as_deref());
                let head = heads.find(|head| !head.is_empty()).unwrap_or_default();
                Content::Csv(Csv::new(csv, format == Format::Tsv, head, objects.len()))
            }
            Format::TfRecord => Content::TfRecord(None),
            Format::WebDataset => Content::WebDataset,
            _ => Content::Lines(format, framing),
        };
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
            let (stretch, sniffed) = (0..object.size, head.is_some());
            files.push(File { object, stretch, start: 0, compression, sniffed });
        }
        Files::lay_out(files, content)
    }

    /// Stretches of uncompressed TFRecord files, whose `payload` may be known.
    pub(crate) fn of_tfrecords(
        stretches: Vec<(Object, Range<u64>)>,
        payload: Option<Payload>,
    ) -> Result<Files> {
        let compression = Compression::None;
        let file =
            |(object, stretch)| File { object, stretch, start: 0, compression, sniffed: true };
        Files::lay_out(stretches.into_iter().map(file).collect(), Content::TfRecord(payload))
    }

    fn lay_out(mut files: Vec<File>, content: Content) -> Result<Files> {
        let mut end = 0;
        for file in &mut files {
            (file.start, end) = (end, end + file.extent());
        }
        let mut set = Files { files, content, counted: Counted::default() };
        for index in 0..if set.content.needs_sample() { set.files.len().min(SAMPLED) } else { 0 } {
            let mut stream = set.stream(index, u64::MAX)?;
            let sample = stream.read(Payload::SAMPLE_BYTES, u64::MAX, &|_| true)?;
            let object = &set.files[index].object;
            set.content.learn(&sample, object).map_err(|error| error.in_file(&object.path))?;
            if !sample.entries.is_empty() {
                break;
            }
        }
        Ok(set)
    }

    /// The files.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// What they hold, in words.
    pub fn describe_format(&self) -> &'static str {
        self.content.describe()
    }

    /// Whether any range can be read. One compressed file makes streams of all, so that an epoch
    /// has a single order.
    pub fn has_ranges(&self) -> bool {
        !matches!(self.content, Content::Csv(_))
            && self.files.iter().all(|file| file.compression == Compression::None)
    }

    /// Whether the records are a binary format's, and so may be large.
    pub fn is_binary(&self) -> bool {
        matches!(self.content, Content::TfRecord(_) | Content::WebDataset)
    }

    /// The `wanted` fields of a record, and how many characters had to be replaced.
    pub fn record(&self, piece: &Piece, entry: &Entry, wanted: &Fields) -> Result<(Record, u64)> {
        self.content.decode(piece, entry, wanted)
    }

    /// A hash of a record.
    pub fn record_hash(&self, piece: &Piece, entry: &Entry) -> u64 {
        let bytes = &piece.data[entry.bytes.clone()];
        // A TFRecord ends with a checksum of its own.
        let skipped =
            if self.content.cut() == Cut::TfRecord { bytes.len().saturating_sub(4) } else { 0 };
        hash(&bytes[skipped..])
    }

    /// Whether each read is a request.
    pub fn is_remote(&self) -> bool {
        self.files[0].object.is_remote()
    }

    /// The records that belong to `ranges` of the files laid end to end, if they have ranges.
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
            let first = self.files[*index].stretch.start;
            self.read_file(*index, first + range.start..first + range.end, range.start == 0)
        })
    }

    /// The records of a range of one file. With `at_record`, one is known to start there.
    fn read_file(&self, index: usize, range: Range<u64>, at_record: bool) -> Result<Piece> {
        let cut = self.content.cut();
        if cut == Cut::Text(Framing::File) && !at_record {
            return Ok(Piece { file: index, ..Piece::default() });
        }
        let File { object, sniffed, .. } = &self.files[index];
        let Object { path, size, .. } = object;
        let from = cut.lead(range.start);
        // How far past its range a reader reads at a time, to finish its last record.
        let overrun = match object.is_remote() {
            true => ((range.end - range.start) as usize / 8).clamp(REMOTE_OVERRUN, 256 << 10),
            false => ((range.end - range.start) as usize / 8).clamp(512, 16 << 10),
        };
        // One byte more than the file holds, so that the first read meets its end.
        let bytes = ((size + 1).min(range.end + overrun as u64) - from) as usize;
        let mut scanner = Scanner::new(enter(object, from, bytes)?, cut, from, overrun);
        let last_record = if self.is_binary() { bytes / 2 } else { 2 * overrun };
        scanner.reserve(bytes + if range.end < *size { last_record } else { 0 });
        scanner.fill(bytes);
        if !sniffed && (from == 0 || !object.is_remote()) {
            let magic = if from == 0 { scanner.buffer() } else { &object.read(0..MAGIC)? };
            if Compression::sniff(magic, path) != Compression::None {
                let error = Error::data("the file is compressed, but its name does not say so");
                return Err(error.in_file(path).hint("add `.gz` or `.zst` to its name"));
            }
        }
        if !at_record {
            scanner.enter(range.clone());
        }
        let entries: Vec<_> = std::iter::from_fn(|| scanner.next_record(range.end)).collect();
        if let Some(error) = &scanner.failure {
            return Err(unreadable(path, error));
        }
        let data = if entries.is_empty() { Vec::new() } else { scanner.detach() };
        Ok(Piece { file: index, data, entries, faults: scanner.faults, ..Piece::default() })
    }

    /// Opens a file at its first record, seeing no more than `stored_bytes` of it.
    pub fn stream(&self, index: usize, stored_bytes: u64) -> Result<Box<dyn Stream>> {
        let object @ Object { path, .. } = &self.files[index].object;
        let (mut stored, mut magic) = (object.open()?.take(stored_bytes), Vec::new());
        let read = stored.by_ref().take(MAGIC).read_to_end(&mut magic);
        read.map_err(|error| unreadable(path, &error))?;
        let (compression, stored) =
            (Compression::sniff(&magic, path), Cursor::new(magic).chain(stored));
        let mut stream =
            Scanned::new(stored, (index, path.clone()), compression, self.content.cut())?;
        if let Content::Csv(csv) = &self.content
            && csv.has_headers()
            && let Some(header) = stream.header()
        {
            csv.set_header(index, header);
        }
        Ok(Box::new(stream))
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
