//! How the bytes of a scanned record become fields, for each format that is scanned.

use feedmill_core::{Fields, Record, Result};
use feedmill_storage::Object;

use super::Files;
use crate::csv::Csv;
use crate::example::Payload;
use crate::opening::Reading;
use crate::piece::{Entry, Piece};
use crate::scanner::{Boundaries, CsvDialect, Framing, Separator};
use crate::text::{Documents, PlainText};
use crate::{json, tfrecord, webdataset};

pub(crate) enum RecordDecoder {
    Json,
    Text(PlainText),
    Csv(Csv),
    /// The payload is `None` until the first records have been seen.
    TfRecord(Option<Payload>),
    WebDataset,
}

impl RecordDecoder {
    /// How the records of a file are told apart, unless its own start shows otherwise.
    pub fn boundaries(&self, file: usize) -> Boundaries {
        match self {
            RecordDecoder::Json => Boundaries::Text(Framing::Line),
            RecordDecoder::Text(text) => text.boundaries(file),
            RecordDecoder::Csv(_) => Boundaries::Csv(CsvDialect::COMMAS),
            RecordDecoder::TfRecord(_) => Boundaries::TfRecord,
            RecordDecoder::WebDataset => Boundaries::Tar,
        }
    }

    /// The line that parts documents, for [`Boundaries::Separated`].
    pub fn separator(&self) -> Separator {
        match self {
            RecordDecoder::Text(text) if let Documents::Separated(line) = &text.documents => {
                line.clone()
            }
            _ => Separator::default(),
        }
    }

    /// Settles what only a file's first records can show. Their damage is left for the run.
    pub fn learn(&mut self, sample: &Piece, file: &Object, reading: &Reading) -> Result<()> {
        let records = sample.entries.iter().filter_map(|entry| sample.bytes(entry).ok());
        match self {
            RecordDecoder::Json | RecordDecoder::Text(_) => {}
            RecordDecoder::Csv(csv) => csv.learn(sample.file, records)?,
            RecordDecoder::TfRecord(payload) => {
                let contents = records.filter_map(|record| tfrecord::content(record).ok());
                *payload = Some(Payload::learn(contents, reading));
            }
            RecordDecoder::WebDataset => webdataset::check_order(records, file)?,
        }
        Ok(())
    }
}

impl Files {
    /// What the files hold, in words.
    pub fn describe_format(&self) -> &'static str {
        let is_seen = |&index: &usize| self.files[index].layout.get().is_some();
        let mut seen = (1..self.files.len()).filter(is_seen);
        match &self.decoder {
            RecordDecoder::Json => "JSON lines",
            RecordDecoder::Text(_) => match self.boundaries(0) {
                first if seen.any(|index| self.boundaries(index) != first) => {
                    "text, a document a file, an article or a line, as each file shows"
                }
                Boundaries::Text(Framing::Line) => "text, a document a line",
                Boundaries::Text(Framing::Block) => "text, a document a block",
                Boundaries::Text(Framing::File) => "text, a document a file",
                Boundaries::Articles => "WikiExtractor's articles",
                _ => "text, documents between separators",
            },
            RecordDecoder::Csv(_) => "delimited text",
            RecordDecoder::TfRecord(Some(Payload::Tfds(..))) => "TFDS, as TFRecord",
            RecordDecoder::TfRecord(_) => "TFRecord",
            RecordDecoder::WebDataset => "WebDataset",
        }
    }

    /// The `wanted` fields of a record, and how many characters had to be replaced.
    pub fn record(&self, piece: &Piece, entry: &Entry, wanted: &Fields) -> Result<(Record, u64)> {
        let (bytes, reading) = (piece.bytes(entry)?, &self.reading);
        let boundaries = || self.boundaries(piece.file);
        match &self.decoder {
            RecordDecoder::Json => json::parse_line(bytes, wanted, &reading.limits),
            RecordDecoder::Text(text) => Ok((text.decode(boundaries(), bytes, wanted)?, 0)),
            RecordDecoder::Csv(csv) => Ok((csv.decode(piece.file, bytes, wanted)?, 0)),
            RecordDecoder::TfRecord(payload) => {
                let payload = payload.as_ref().unwrap_or(&Payload::Raw { text: false });
                Ok((payload.decode(tfrecord::content(bytes)?, wanted, &reading.limits)?, 0))
            }
            RecordDecoder::WebDataset => webdataset::decode(bytes, wanted, reading),
        }
    }
}
