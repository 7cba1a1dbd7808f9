//! Reads the records that belong to a range of bytes, without a look at those before it.

use std::ops::Range;

use feedmill_core::{Error, Result};
use feedmill_storage::{Object, fetch_all, unreadable};

use super::Files;
use super::decoder::RecordDecoder;
use crate::piece::Piece;
use crate::scanner::{Boundaries, Framing, Scanner};
use crate::text::Documents;

/// The least that a request to object storage reads past its range, to spare a second one.
const REMOTE_OVERRUN: usize = 32 << 10;

/// The most content that is read for each range, of a file that turns out to have no ranges.
const WHOLE_BYTES: usize = 8 << 20;

impl Files {
    /// The records that belong to `ranges` of the files laid end to end, if they have ranges.
    pub fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Piece>> {
        let mut stretches = Vec::new();
        for range in ranges {
            let first = self.files.partition_point(|f| f.start + f.extent() <= range.start);
            let touched = (first..self.files.len()).map(|index| (index, &self.files[index]));
            for (index, file) in touched.take_while(|(_, file)| file.start < range.end) {
                let end = file.extent().min(range.end - file.start);
                stretches.push((index, range.start.saturating_sub(file.start)..end));
            }
        }
        fetch_all(self.is_remote(), &stretches, |(index, range)| {
            let first = self.files[*index].stretch.start;
            self.read_file(*index, first + range.start..first + range.end, range.start == 0)
        })
    }

    /// The records of a range of one file. With `at_record`, one is known to start there.
    pub(super) fn read_file(
        &self,
        index: usize,
        range: Range<u64>,
        at_record: bool,
    ) -> Result<Piece> {
        let boundaries = self.decoder.boundaries(index);
        let nothing = Piece { file: index, ..Piece::default() };
        let is_whole = boundaries == Boundaries::Text(Framing::File);
        if is_whole && !at_record && self.is_one_document(index)? {
            return Ok(nothing);
        }
        let object @ Object { path, size, .. } = &self.files[index].object;
        let from = boundaries.lead(range.start);
        // How far past its range a reader reads at a time, to finish its last record.
        let (least, most) =
            if object.is_remote() { (REMOTE_OVERRUN, 256 << 10) } else { (512, 16 << 10) };
        let overrun = ((range.end - range.start) as usize / 8).clamp(least, most);
        // One byte more than the file holds, so that the first read meets its end.
        let bytes = ((size + 1).min(range.end + overrun as u64) - from) as usize;
        // A range holds a few records at least, so this much more usually finishes its last.
        let next_request = (bytes / 4).clamp(REMOTE_OVERRUN, 1 << 20);
        let stored = object.open_range(from, bytes as u64, next_request as u64)?;
        // A binary record states its length, so reading further ahead would only cost a request.
        let step = if self.is_binary() && object.is_remote() { 512 } else { overrun };
        let mut scanner = Scanner::of_range(stored, boundaries, from, step, self.reading.limits);
        let last_record = if self.is_binary() { bytes / 2 } else { 2 * overrun };
        scanner.buffer.reserve_exact(bytes + if range.end < *size { last_record } else { 0 });
        scanner.fill(bytes);
        let layout = self.layout(index, if from == 0 { &scanner.buffer } else { &[] })?;
        if layout.refusal.is_some() {
            return Ok(Piece { broken: layout.refusal.clone().filter(|_| at_record), ..nothing });
        } else if !layout.has_ranges() {
            return self.read_whole(index, range);
        }
        (scanner.boundaries, scanner.separator) = (layout.boundaries, self.decoder.separator());
        if !at_record {
            scanner.enter(range.clone());
        }
        let entries: Vec<_> = std::iter::from_fn(|| scanner.next_record(range.end)).collect();
        if let Some(error) = &scanner.failure {
            return Err(unreadable(path, error));
        }
        let data = if entries.is_empty() { Vec::new() } else { scanner.detach() };
        Ok(Piece { data, entries, faults: scanner.faults, ..nothing })
    }

    /// Whether a file that its name or the user makes one document holds no articles instead.
    fn is_one_document(&self, index: usize) -> Result<bool> {
        let RecordDecoder::Text(text) = &self.decoder else { return Ok(true) };
        let is_shown = matches!(text.documents, Documents::Shown);
        Ok(!is_shown || self.layout(index, &[])?.boundaries != Boundaries::Articles)
    }

    /// A range of a file that the survey did not see, and that can only be read from its start.
    /// Its records are spread evenly over its stored bytes, so that each belongs to one range.
    fn read_whole(&self, index: usize, range: Range<u64>) -> Result<Piece> {
        let Object { path, size, .. } = &self.files[index].object;
        let mut stream = self.stream(index, u64::MAX)?;
        let mut piece = Piece { file: index, ..Piece::default() };
        while !stream.ended() && (stream.records() < 2 || piece.data.len() < WHOLE_BYTES) {
            piece.append(stream.read(512 << 10, u64::MAX, &|_, _| true)?);
        }
        let records = piece.entries.len() as u64;
        if !stream.ended() || records > *size {
            let cause = "the file is compressed, encoded or laid out otherwise than those before \
                         it, and too large to be read among them";
            let error = Error::data(cause).hint("convert it, or read it apart and `mix` the two");
            let broken = (range.start == 0).then(|| error.in_file(path));
            return Ok(Piece { file: index, broken, ..Piece::default() });
        }
        let mut faults = std::mem::take(&mut piece.faults).into_iter().peekable();
        for (at, entry) in (0..).zip(&mut piece.entries) {
            let fault = faults.next_if(|(offset, _)| *offset == entry.offset);
            entry.offset = at * (size / records);
            piece.faults.extend(fault.map(|(_, fault)| (entry.offset, fault)));
        }
        piece.entries.retain(|entry| range.contains(&entry.offset));
        let last =
            if self.boundaries(index) == Boundaries::Text(Framing::File) { 0 } else { size - 1 };
        if !range.contains(&last) {
            piece.broken = None;
        }
        piece.data = Piece::gather(&piece.data, &mut piece.entries);
        Ok(piece)
    }
}
