//! Many small reads of one file, at any places and on any threads.
//!
//! A local file is read with `pread`, and not mapped: a mapped file that shrinks ends the process with
//! a signal, and its pages count as the process's memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result};

use super::Object;
use crate::errors::{fatal, resized, truncated, unreadable};

/// How many files a process keeps open, well within the usual limit of 1,024. Others are opened for
/// each read.
const MOST_OPEN: usize = 384;

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// A file that stays open between reads, if it can.
pub struct RandomAccess {
    /// The file.
    pub object: Object,
    kept: PerProcess<OnceLock<Kept>>,
}

struct Kept(File);

impl Drop for Kept {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}

impl RandomAccess {
    /// Opens nothing yet.
    pub fn new(object: Object) -> RandomAccess {
        RandomAccess { object, kept: PerProcess::new() }
    }

    /// Fills `buffer` from the byte `start` on.
    ///
    /// # Errors
    /// The file has no such bytes, or cannot be read. The error is [`fatal`].
    pub fn read_at(&self, start: u64, buffer: &mut [u8]) -> Result<()> {
        let (object, end) = (&self.object, start.saturating_add(buffer.len() as u64));
        if end > object.size {
            return Err(fatal(truncated().in_file(&object.path)));
        } else if buffer.is_empty() {
            return Ok(());
        } else if let Some(Kept(file)) = self.kept.get() {
            return self.read_local(file, start, buffer);
        }
        let Some(file) = object.open_local(0).map_err(fatal)? else {
            let bytes = object.read(start..end).map_err(fatal)?;
            if bytes.len() != buffer.len() {
                return Err(fatal(truncated().in_file(&object.path)));
            }
            buffer.copy_from_slice(&bytes);
            return Ok(());
        };
        self.read_local(&file, start, buffer)?;
        let (has_room, file) = (OPEN.fetch_add(1, Ordering::Relaxed) < MOST_OPEN, Kept(file));
        if has_room {
            _ = self.kept.set(file);
        }
        Ok(())
    }

    fn read_local(&self, file: &File, start: u64, buffer: &mut [u8]) -> Result<()> {
        let Object { path, size, .. } = &self.object;
        file.read_exact_at(buffer, start).map_err(|error| {
            fatal(match file.metadata().map(|now| now.len()) {
                Ok(now) if now != *size => Error::data(resized(*size, now)).in_file(path),
                _ => unreadable(path, &error),
            })
        })
    }
}
