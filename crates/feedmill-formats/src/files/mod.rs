//! A set of files of one format, read by byte range or as streams.

mod decoder;
mod layout;
mod numbering;
mod ranges;

use std::io::Read;
use std::ops::Range;
use std::sync::OnceLock;

use feedmill_core::Result;
use feedmill_core::random::hash;
use feedmill_storage::{Object, is_fatal};

use self::decoder::RecordDecoder;
use self::layout::FileLayout;
use self::numbering::RecordCounts;
use crate::compression::Compression;
use crate::csv::{Csv, CsvOptions};
use crate::example::Payload;
use crate::format::Format;
use crate::opening::Reading;
use crate::piece::{Entry, Piece};
use crate::scanner::{Boundaries, Framing, Scanner};
use crate::stream::{ScannedStream, Stream};
use crate::survey::Survey;
use crate::text::{Documents, PlainText};
use crate::tfrecord;

/// How many files are tried for a first sample of records, since Spark leaves many empty ones.
const SAMPLED: usize = 256;

/// One file of a set.
#[derive(Clone, Debug)]
pub struct ScannedFile {
    /// The stored file.
    pub object: Object,
    /// The bytes of the file that are read, from the start of a record.
    stretch: Range<u64>,
    /// Where the file starts when all are laid end to end.
    pub start: u64,
    /// The layout is known once the file has been looked at.
    layout: OnceLock<FileLayout>,
}

impl ScannedFile {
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
    files: Vec<ScannedFile>,
    format: Format,
    /// Whether the user named the format.
    is_named: bool,
    reading: Reading,
    decoder: RecordDecoder,
    has_ranges: bool,
    counted: RecordCounts,
}

impl Files {
    /// The files of a `survey`, whose format must be one that is scanned. `documents` applies to
    /// plain text, and `csv` to CSV and TSV.
    ///
    /// # Errors
    /// The first bytes of a file show that it would be misread.
    pub fn new(survey: Survey, documents: impl Into<Documents>, csv: &CsvOptions) -> Result<Files> {
        let Survey { objects, format, is_named, reading, heads, .. } = survey;
        let decoder = match format {
            Format::Csv | Format::Tsv => {
                let tabs = format == Format::Tsv;
                RecordDecoder::Csv(Csv::new(csv, tabs, objects.len(), reading.limits))
            }
            Format::TfRecord => RecordDecoder::TfRecord(None),
            Format::WebDataset => RecordDecoder::WebDataset,
            Format::Text => {
                RecordDecoder::Text(PlainText::new(documents.into(), &objects, is_named))
            }
            _ => RecordDecoder::Json,
        };
        let files = lay_out(objects.into_iter().map(|object| (0..object.size, object)));
        let (has_ranges, counted) = (false, RecordCounts::default());
        let mut set = Files { files, format, is_named, reading, decoder, has_ranges, counted };
        let mut has_ranges = !matches!(set.decoder, RecordDecoder::Csv(_));
        for (index, file) in set.files.iter().enumerate() {
            let Some(head) = heads.get(&index) else {
                has_ranges &= Compression::from_name(&file.object.path) == Compression::None;
                continue;
            };
            let (Compression::None, Some(start)) = (head.compression, &head.content) else {
                has_ranges = false;
                continue;
            };
            let layout = set.layout(index, start)?;
            if let Some(refusal) = &layout.refusal {
                return Err(refusal.clone());
            }
            has_ranges &= layout.has_ranges();
        }
        set.has_ranges = has_ranges;
        set.look_at_first_text()?;
        set.learn()
    }

    /// Looks into the first file of plain text, also if it is compressed, so that a marker in it
    /// is refused before the run.
    fn look_at_first_text(&self) -> Result<()> {
        match &self.decoder {
            RecordDecoder::Text(text) if !matches!(text.documents, Documents::Framed(_)) => {
                self.layout(0, &[])?.refusal.clone().filter(is_fatal).map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }

    /// Stretches of uncompressed TFRecord files, whose `payload` may be known.
    pub(crate) fn of_tfrecords(
        stretches: Vec<(Range<u64>, Object)>,
        payload: Option<Payload>,
        reading: &Reading,
    ) -> Result<Files> {
        let files = lay_out(stretches.into_iter());
        for file in &files {
            file.layout.get_or_init(|| FileLayout::new(Compression::None, Boundaries::TfRecord));
        }
        let (format, decoder) = (Format::TfRecord, RecordDecoder::TfRecord(payload));
        let (reading, counted) = (reading.clone(), RecordCounts::default());
        Files { files, format, is_named: true, reading, decoder, has_ranges: true, counted }.learn()
    }

    /// Settles what only the first records can show.
    fn learn(mut self) -> Result<Files> {
        use RecordDecoder::{Json, Text, TfRecord};
        if matches!(self.decoder, Json | Text(_) | TfRecord(Some(_))) {
            return Ok(self);
        }
        for index in 0..self.files.len().min(SAMPLED) {
            let mut stream = self.stream(index, u64::MAX)?;
            let sample = stream.read(Payload::SAMPLE_BYTES, u64::MAX, &|_, _| true)?;
            let object = &self.files[index].object;
            let learned = self.decoder.learn(&sample, object, &self.reading);
            learned.map_err(|error| error.in_file(&object.path))?;
            let nests = |entry| sample.bytes(entry).is_ok_and(tfrecord::holds_header);
            if self.format == Format::TfRecord && self.is_whole() {
                self.has_ranges &= !sample.entries.iter().any(nests);
            }
            if !sample.entries.is_empty() {
                break;
            }
        }
        Ok(self)
    }

    /// Whether all of each file is read, as a stream must be.
    fn is_whole(&self) -> bool {
        self.files.iter().all(|file| file.stretch == (0..file.object.size))
    }

    /// The files, in sorted order.
    pub fn files(&self) -> &[ScannedFile] {
        &self.files
    }

    /// Whether these are files of plain text of which one is known not to be a document a line.
    pub fn differs_from_lines(&self) -> bool {
        let is_lines = |index| self.boundaries(index) == Boundaries::Text(Framing::Line);
        matches!(self.decoder, RecordDecoder::Text(_)) && !(0..self.files.len()).all(is_lines)
    }

    /// How the records of a file are told apart, as far as it has been looked at.
    fn boundaries(&self, index: usize) -> Boundaries {
        let layout = self.files[index].layout.get();
        layout.map_or_else(|| self.decoder.boundaries(index), |layout| layout.boundaries)
    }

    /// Warnings about the types that were inferred from the first records.
    pub fn warnings(&self) -> Vec<String> {
        let RecordDecoder::Csv(csv) = &self.decoder else { return Vec::new() };
        let named = |(file, warning): &(usize, String)| {
            format!("{}: {warning}", self.files[*file].object.path.display())
        };
        csv.warnings.iter().map(named).collect()
    }

    /// Whether any range can be read. One file that is known to need reading from its start makes
    /// streams of all, so that an epoch has a single order.
    pub fn has_ranges(&self) -> bool {
        self.has_ranges
    }

    /// Whether the records are a binary format's, and so may be large.
    pub fn is_binary(&self) -> bool {
        matches!(self.decoder, RecordDecoder::TfRecord(_) | RecordDecoder::WebDataset)
    }

    /// A hash of a record.
    pub fn record_hash(&self, piece: &Piece, entry: &Entry) -> u64 {
        let bytes = &piece.data[entry.bytes.clone()];
        // A TFRecord ends with a checksum of its own.
        let is_tfrecord = matches!(self.decoder, RecordDecoder::TfRecord(_));
        let skipped = if is_tfrecord { bytes.len().saturating_sub(4) } else { 0 };
        hash(&bytes[skipped..])
    }

    /// Whether each read is a request.
    pub fn is_remote(&self) -> bool {
        self.files[0].object.is_remote()
    }

    /// Opens a file at its first record, seeing no more than `stored_bytes` of it.
    pub fn stream(&self, index: usize, stored_bytes: u64) -> Result<Box<dyn Stream>> {
        let ScannedFile { object, layout: known, .. } = &self.files[index];
        let (mut content, layout) = self.open(index, object.open(0)?.take(stored_bytes))?;
        let table = match &self.decoder {
            RecordDecoder::Csv(csv) if layout.refusal.is_none() => {
                Some((csv, csv.layout(content.peek(Csv::HEAD))))
            }
            _ => None,
        };
        let boundaries =
            table.map_or(layout.boundaries, |(_, (dialect, _))| Boundaries::Csv(dialect));
        let mut scanner =
            Scanner::in_order(content, boundaries, ScannedStream::STEP, self.reading.limits);
        scanner.separator = self.decoder.separator();
        // A refusal has no line to name, and is all that the file gives.
        scanner.broken = layout.refusal.clone().map(|refusal| (0, refusal));
        if let Some((csv, (dialect, titles))) = table
            && let Err(error) = csv.opened(index, dialect, || scanner.header(titles).map(Vec::from))
        {
            scanner.broken = Some((0, error.in_file(&object.path)));
        }
        let stream = ScannedStream::new(scanner, index, object.path.clone(), layout.compression);
        // A set with ranges asks for the layout itself, where a failure of the storage shows.
        if !self.has_ranges {
            known.get_or_init(|| layout);
        }
        Ok(Box::new(stream))
    }
}

/// Lays stretches of files end to end.
fn lay_out(stretches: impl Iterator<Item = (Range<u64>, Object)>) -> Vec<ScannedFile> {
    let mut end = 0;
    let place = |(stretch, object)| {
        let file = ScannedFile { object, stretch, start: end, layout: OnceLock::new() };
        end += file.extent();
        file
    };
    stretches.map(place).collect()
}
