//! Finds the line or the number of a record that was read from the middle of its file.
//!
//! It takes a pass over the file up to there, so it is done only for an error or for `origins()`.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Mutex, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::{Place, Result};
use feedmill_storage::unreadable;

use super::Files;

/// The distance between remembered line counts.
const LINE_STRIDE: u64 = 64 << 10;

/// The bytes searched for records at a time.
const RECORD_STRIDE: u64 = 4 << 20;

/// What has been counted of each file.
#[derive(Default)]
pub(super) struct RecordCounts(PerProcess<Mutex<HashMap<usize, Counted>>>);

#[derive(Default)]
struct Counted {
    /// The newlines before each `LINE_STRIDE` bytes, or else the offset of each record.
    known: Vec<u64>,
    /// How far records have been searched for.
    reach: u64,
}

impl Files {
    /// The place of the record that has `number`, or else that starts at `offset`.
    pub fn place(&self, index: usize, number: Option<u64>, offset: u64) -> Place {
        let boundaries = self.boundaries(index);
        let number = number.map(Ok).unwrap_or_else(|| {
            let mut counted = self.counted.0.lock().unwrap_or_else(PoisonError::into_inner);
            let counted = counted.entry(index).or_default();
            match boundaries.counts_lines() {
                true => self.line_at(index, offset, &mut counted.known),
                false => self.record_at(index, offset, counted),
            }
        });
        let position = number.map_or(("byte", offset + 1), |number| (boundaries.unit(), number));
        Place { path: self.files[index].object.path.clone(), position: Some(position) }
    }

    fn line_at(&self, index: usize, offset: u64, counts: &mut Vec<u64>) -> Result<u64> {
        let failed = |error| unreadable(&self.files[index].object.path, &error);
        if counts.is_empty() {
            counts.push(0);
        }
        let mut stride = ((offset / LINE_STRIDE) as usize).min(counts.len() - 1);
        let mut file = self.files[index].object.open(stride as u64 * LINE_STRIDE)?;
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

    fn record_at(&self, index: usize, offset: u64, counted: &mut Counted) -> Result<u64> {
        let Counted { known: starts, reach } = counted;
        while *reach <= offset {
            let end = (*reach + RECORD_STRIDE).min(self.files[index].object.size.max(offset + 1));
            let piece = self.read_file(index, *reach..end, *reach == 0)?;
            starts.extend(piece.entries.iter().map(|entry| entry.offset));
            *reach = end;
        }
        Ok(starts.partition_point(|&start| start < offset) as u64 + 1)
    }
}
