//! Files as a source.

use std::ops::Range;

use feedmill_core::{Fields, Place, Result};
use feedmill_formats::{ContentSize, Entry, Files, Piece, Stream};

use super::{Layout, Origin, RawEntry, Row, Source, StreamPart, describe, listing, scale};
use crate::tally::Tally;

/// The stored bytes from which the records in a compressed file are estimated.
const ESTIMATE_BYTES: u64 = 1 << 20;

impl Source for Files {
    fn layout(&self) -> Layout {
        let files = self.files();
        if self.has_ranges() {
            return Layout::Line(0..files.last().map_or(0, |last| last.start + last.extent()));
        }
        let whole = |file| StreamPart {
            file,
            records: 0..u64::MAX,
            weight: files[file].extent(),
            seeks: false,
        };
        Layout::Streams((0..files.len()).map(whole).collect())
    }

    /// The reader of a block passes over about one record to find its first.
    fn block_records(&self) -> u64 {
        if self.is_binary() { 4 } else { 0 }
    }

    fn is_remote(&self) -> bool {
        Files::is_remote(self)
    }

    fn read(&self, ranges: &[Range<u64>], _: &Fields) -> Result<Vec<Piece>> {
        Files::read(self, ranges)
    }

    fn position(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.files()[piece.file].position(entry.offset)
    }

    fn stream(&self, file: usize, _: &Fields) -> Result<Box<dyn Stream>> {
        Files::stream(self, file, u64::MAX)
    }

    fn weigh(&self, file: usize, records: &Range<u64>) -> Result<u64> {
        let mut stream = Files::stream(self, file, ESTIMATE_BYTES)?;
        while !stream.ended() {
            stream.pass(u64::MAX)?;
        }
        let stored = self.files()[file].object.size;
        let at = |record| scale(record, stored.min(ESTIMATE_BYTES), stream.records()).min(stored);
        Ok(at(records.end) - at(records.start))
    }

    fn content_size(&self, file: usize) -> Result<Option<(u64, ContentSize)>> {
        let object = &self.files()[file].object;
        Ok(ContentSize::of(object)?.map(|content| (object.size, content)))
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, tally: &mut Tally) -> Result<Row> {
        let (record, replaced) = self.record(piece, entry, wanted)?;
        tally.replaced_surrogates += replaced;
        Ok(Row::read(record, piece, entry))
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.record_hash(piece, entry)
    }

    fn locate(&self, Origin { file, numbered, at }: Origin) -> Place {
        self.place(file as usize, numbered.then_some(at), at)
    }

    fn listing(&self) -> Vec<(String, u64)> {
        listing(self.files().iter().map(|file| &file.object))
    }

    fn file_count(&self) -> usize {
        self.files().len()
    }

    fn describe(&self) -> String {
        describe(self.files().iter().map(|file| &file.object), self.describe_format())
    }
}
