//! How the bytes of a scanned record become fields, for each format that is scanned.

use feedmill_core::{Fields, Record, Result};

use crate::csv::{Csv, Dialect};
use crate::example::Payload;
use crate::format::{Format, Framing};
use crate::opening::Reading;
use crate::piece::{Entry, Piece};
use crate::scanner::{Cut, tfrecord};
use crate::text::{Documents, Separator, Text};
use crate::{json, webdataset};
use feedmill_storage::Object;

pub(crate) enum Content {
    Json,
    Text(Text),
    Csv(Csv),
    /// `None` until the first records have been seen.
    TfRecord(Option<Payload>),
    WebDataset,
}

impl Content {
    /// How the records of a file are told apart, unless its own start shows otherwise.
    pub fn cut(&self, file: usize) -> Cut {
        match self {
            Content::Json => Cut::Text(Framing::Line),
            Content::Text(text) => text.cut(file),
            Content::Csv(_) => Cut::Csv(Dialect::COMMAS),
            Content::TfRecord(_) => Cut::TfRecord,
            Content::WebDataset => Cut::Tar,
        }
    }

    /// The line that parts documents, for [`Cut::Separated`].
    pub fn separator(&self) -> Separator {
        match self {
            Content::Text(Text { documents: Documents::Separated(line), .. }) => line.clone(),
            _ => Separator::default(),
        }
    }

    /// What files hold whose records are found by these `cuts`, in words.
    pub fn describe(&self, mut cuts: impl Iterator<Item = Cut>) -> &'static str {
        match self {
            Content::Json => "JSON lines",
            Content::Text(_) => match cuts.next().filter(|&first| cuts.all(|cut| cut == first)) {
                Some(Cut::Text(Framing::Line)) => "text, a document a line",
                Some(Cut::Text(Framing::Block)) => "text, a document a block",
                Some(Cut::Text(Framing::File)) => "text, a document a file",
                Some(Cut::Articles) => "WikiExtractor's articles",
                Some(_) => "text, documents between separators",
                None => "text, a document a file, an article or a line, as each file shows",
            },
            Content::Csv(_) => "delimited text",
            Content::TfRecord(Some(Payload::Tfds(..))) => "TFDS, as TFRecord",
            Content::TfRecord(_) => "TFRecord",
            Content::WebDataset => "WebDataset",
        }
    }

    /// Whether [`Content::learn`] has anything to do.
    pub fn needs_sample(&self) -> bool {
        !matches!(self, Content::Json | Content::Text(_) | Content::TfRecord(Some(_)))
    }

    /// Settles what only a file's first records can show. Their damage is left for the run.
    pub fn learn(&mut self, sample: &Piece, file: &Object, reading: &Reading) -> Result<()> {
        let records = sample.entries.iter().filter_map(|entry| sample.bytes(entry).ok());
        match self {
            Content::Json | Content::Text(_) => {}
            Content::Csv(csv) => csv.learn(sample.file, records)?,
            Content::TfRecord(payload) => {
                *payload = Some(Payload::learn(
                    records.filter_map(|r| tfrecord::content(r).ok()),
                    reading,
                ));
            }
            Content::WebDataset => webdataset::check_order(records, file)?,
        }
        Ok(())
    }

    /// The `wanted` fields of a record. `cut` says how it was found.
    pub fn decode(
        &self,
        (piece, entry): (&Piece, &Entry),
        cut: impl FnOnce() -> Cut,
        wanted: &Fields,
        reading: &Reading,
    ) -> Result<(Record, u64)> {
        let bytes = piece.bytes(entry)?;
        match self {
            Content::Json => {
                json::check_size(bytes, wanted, &reading.limits)?;
                Format::JsonLines.decode(bytes, wanted, &reading.limits)
            }
            Content::Text(text) => Ok((text.decode(cut(), bytes, wanted, &reading.limits)?, 0)),
            Content::Csv(csv) => Ok((csv.decode(piece.file, bytes, wanted)?, 0)),
            Content::TfRecord(payload) => {
                let payload = payload.as_ref().unwrap_or(&Payload::Raw { text: false });
                Ok((payload.decode(tfrecord::content(bytes)?, wanted, &reading.limits)?, 0))
            }
            Content::WebDataset => webdataset::decode(bytes, wanted, reading),
        }
    }
}
