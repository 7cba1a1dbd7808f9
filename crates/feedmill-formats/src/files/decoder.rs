//! How the bytes of a scanned record become fields, for each format that is scanned.

use feedmill_core::{Fields, Record, Result};
use feedmill_storage::Object;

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
    pub fn cut(&self, file: usize) -> Boundaries {
        match self {
            RecordDecoder::Json => Boundaries::Text(Framing::Line),
            RecordDecoder::Text(text) => text.cut(file),
            RecordDecoder::Csv(_) => Boundaries::Csv(CsvDialect::COMMAS),
            RecordDecoder::TfRecord(_) => Boundaries::TfRecord,
            RecordDecoder::WebDataset => Boundaries::Tar,
        }
    }

    /// The line that parts documents, for [`Boundaries::Separated`].
    pub fn separator(&self) -> Separator {
        match self {
            RecordDecoder::Text(PlainText { documents: Documents::Separated(line), .. }) => {
                line.clone()
            }
            _ => Separator::default(),
        }
    }

    /// What files hold whose records are found by these `cuts`, in words.
    pub fn describe(&self, mut cuts: impl Iterator<Item = Boundaries>) -> &'static str {
        match self {
            RecordDecoder::Json => "JSON lines",
            RecordDecoder::Text(_) => {
                match cuts.next().filter(|&first| cuts.all(|cut| cut == first)) {
                    Some(Boundaries::Text(Framing::Line)) => "text, a document a line",
                    Some(Boundaries::Text(Framing::Block)) => "text, a document a block",
                    Some(Boundaries::Text(Framing::File)) => "text, a document a file",
                    Some(Boundaries::Articles) => "WikiExtractor's articles",
                    Some(_) => "text, documents between separators",
                    None => "text, a document a file, an article or a line, as each file shows",
                }
            }
            RecordDecoder::Csv(_) => "delimited text",
            RecordDecoder::TfRecord(Some(Payload::Tfds(..))) => "TFDS, as TFRecord",
            RecordDecoder::TfRecord(_) => "TFRecord",
            RecordDecoder::WebDataset => "WebDataset",
        }
    }

    /// Whether [`RecordDecoder::learn`] has anything to do.
    pub fn needs_sample(&self) -> bool {
        !matches!(
            self,
            RecordDecoder::Json | RecordDecoder::Text(_) | RecordDecoder::TfRecord(Some(_))
        )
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

    /// The `wanted` fields of a record. `cut` says how it was found.
    pub fn decode(
        &self,
        piece: &Piece,
        entry: &Entry,
        cut: impl FnOnce() -> Boundaries,
        wanted: &Fields,
        reading: &Reading,
    ) -> Result<(Record, u64)> {
        let bytes = piece.bytes(entry)?;
        match self {
            RecordDecoder::Json => json::parse_line(bytes, wanted, &reading.limits),
            RecordDecoder::Text(text) => Ok((text.decode(cut(), bytes, wanted)?, 0)),
            RecordDecoder::Csv(csv) => Ok((csv.decode(piece.file, bytes, wanted)?, 0)),
            RecordDecoder::TfRecord(payload) => {
                let payload = payload.as_ref().unwrap_or(&Payload::Raw { text: false });
                Ok((payload.decode(tfrecord::content(bytes)?, wanted, &reading.limits)?, 0))
            }
            RecordDecoder::WebDataset => webdataset::decode(bytes, wanted, reading),
        }
    }
}
