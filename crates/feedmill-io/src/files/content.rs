//! How the bytes of a scanned record become fields, for each format that is scanned.

use feedmill_core::{Fields, Record, Result};

use crate::csv::{Csv, Dialect};
use crate::example::Payload;
use crate::format::{Format, Framing};
use crate::opening::Reading;
use crate::piece::{Entry, Piece};
use crate::scanner::{Cut, tfrecord};
use crate::storage::Object;
use crate::webdataset;

pub(crate) enum Content {
    /// JSON lines or plain text.
    Lines(Format, Framing),
    Csv(Csv),
    /// `None` until the first records have been seen.
    TfRecord(Option<Payload>),
    WebDataset,
}

impl Content {
    /// How records are told apart, unless a file's own start shows otherwise.
    pub fn cut(&self) -> Cut {
        match self {
            Content::Lines(_, framing) => Cut::Text(*framing),
            Content::Csv(_) => Cut::Csv(Dialect::COMMAS),
            Content::TfRecord(_) => Cut::TfRecord,
            Content::WebDataset => Cut::Tar,
        }
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Content::Lines(Format::JsonLines, _) => "JSON lines",
            Content::Lines(_, Framing::Line) => "text, a document a line",
            Content::Lines(_, Framing::Block) => "text, a document a block",
            Content::Lines(_, Framing::File) => "text, a document a file",
            Content::Csv(_) => "delimited text",
            Content::TfRecord(Some(Payload::Tfds(..))) => "TFDS, as TFRecord",
            Content::TfRecord(_) => "TFRecord",
            Content::WebDataset => "WebDataset",
        }
    }

    /// Whether [`Content::learn`] has anything to do.
    pub fn needs_sample(&self) -> bool {
        !matches!(self, Content::Lines(..) | Content::TfRecord(Some(_)))
    }

    /// Settles what only a file's first records can show. Their damage is left for the run.
    pub fn learn(&mut self, sample: &Piece, file: &Object, reading: &Reading) -> Result<()> {
        let records = sample.entries.iter().filter_map(|entry| sample.bytes(entry).ok());
        match self {
            Content::Lines(..) => {}
            Content::Csv(csv) => csv.learn(sample.file, records),
            Content::TfRecord(payload) => {
                *payload = Some(Payload::learn(
                    records.filter_map(|r| tfrecord::content(r).ok()),
                    &reading.lists,
                ));
            }
            Content::WebDataset => webdataset::check_order(records, file)?,
        }
        Ok(())
    }

    pub fn decode(
        &self,
        piece: &Piece,
        entry: &Entry,
        wanted: &Fields,
        reading: &Reading,
    ) -> Result<(Record, u64)> {
        let bytes = piece.bytes(entry)?;
        match self {
            Content::Lines(format, _) => format.decode(bytes, wanted, &reading.limits),
            Content::Csv(csv) => Ok((csv.decode(piece.file, bytes, wanted)?, 0)),
            Content::TfRecord(payload) => {
                let payload = payload.as_ref().unwrap_or(&Payload::Raw { text: false });
                Ok((payload.decode(tfrecord::content(bytes)?, wanted)?, 0))
            }
            Content::WebDataset => webdataset::decode(bytes, wanted, reading),
        }
    }
}
