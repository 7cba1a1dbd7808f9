//! Reads a file at rising offsets, taking more each time so that small reads share a request.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result};

use crate::piece::fatal;
use feedmill_storage::Object;

/// How far past what is asked a read goes: on a disk, and where each read is a request.
const AHEAD: [u64; 2] = [16 << 10, 4 << 20];

pub(crate) struct Buffered {
    object: Object,
    /// Nothing from here on is read unless it is asked for.
    end: u64,
    ahead: u64,
    start: u64,
    held: Bytes,
}

impl Buffered {
    /// For reading most of what lies before `end`.
    pub fn new(object: &Object, end: u64) -> Buffered {
        let ahead = AHEAD[usize::from(object.is_remote())];
        Buffered { object: object.clone(), end, ahead, start: 0, held: Bytes::new() }
    }

    /// For hopping from one header to the next.
    pub fn sparse(object: &Object) -> Buffered {
        Buffered { ahead: AHEAD[0], ..Buffered::new(object, object.size) }
    }

    /// The bytes of `range`. It is damage if the file ends before them.
    pub fn get(&mut self, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start) as usize;
        Ok(self.at_least(range)?.slice(..length))
    }

    /// The bytes of `range`, and those after it that are at hand.
    pub fn at_least(&mut self, Range { start, end }: Range<u64>) -> Result<Bytes> {
        if end > self.object.size || start > end {
            return Err(truncated());
        }
        let held_end = self.start + self.held.len() as u64;
        if start < self.start || end > held_end {
            let stop = (end + self.ahead).min(self.end).max(end);
            // On a disk, reading the overlap again costs less than joining the two.
            let joins = self.object.is_remote() && (self.start..held_end).contains(&start);
            let from = if joins { held_end } else { start };
            let mut bytes = self.object.read(from..stop).map_err(fatal)?;
            if joins {
                bytes = [&self.held[(start - self.start) as usize..], &bytes].concat();
            }
            (self.start, self.held) = (start, bytes.into());
        }
        let bytes = self.held.slice((start - self.start) as usize..);
        if (bytes.len() as u64) < end - start { Err(truncated()) } else { Ok(bytes) }
    }
}

pub(crate) fn truncated() -> Error {
    Error::data("the file is truncated").hint("copy it again")
}

/// What was learned of the files that were used last, such as their footers.
pub(crate) struct Recent<T>(PerProcess<Mutex<VecDeque<Known<T>>>>);

type Known<T> = (PathBuf, Arc<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Recent(PerProcess::new())
    }
}

impl<T> Recent<T> {
    const MOST: usize = 32;

    pub fn get(&self, object: &Object) -> Option<Arc<T>> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().find(|(path, _)| *path == object.path).map(|(_, found)| Arc::clone(found))
    }

    pub fn get_or(&self, object: &Object, learn: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(found) = self.get(object) {
            return Ok(found);
        }
        let learned = Arc::new(learn()?);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.truncate(Self::MOST - 1);
        known.push_front((object.path.clone(), Arc::clone(&learned)));
        Ok(learned)
    }
}
