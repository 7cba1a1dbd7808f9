//! Notices a cache's files that were written again with the same names, sizes and first records.

use std::time::{SystemTime, UNIX_EPOCH};

use feedmill_core::Error;
use feedmill_engine::cursor::Hex;
use feedmill_op::source::FileStamps;
use serde::{Deserialize, Serialize};

/// What a cache keeps of the stamps of its files.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stamp {
    /// When the cache was begun, in nanoseconds.
    begun: Hex,
    versions: Hex,
}

/// The error for a cache whose files have had this `change`.
pub fn out_of_date(change: &str) -> Error {
    Error::recipe(format!("the cache may be out of date: {change}"))
        .hint("delete the folder; if the content is the same, `read` it in these steps' place")
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl Stamp {
    pub fn new(files: &FileStamps) -> Stamp {
        // A file server's clock may be ahead of ours.
        let times = files.newest.iter().map(|newest| newest.0).chain([SystemTime::now()]);
        let begun = times.map(nanoseconds).max().unwrap_or(0);
        Stamp { begun: Hex(begun), versions: Hex(files.versions) }
    }

    /// What has happened to `files` since, if anything has.
    pub fn change(&self, files: &FileStamps) -> Option<String> {
        match &files.newest {
            Some((time, path)) if nanoseconds(*time) > self.begun.0 => {
                Some(format!("`{}` has been written since", path.display()))
            }
            _ if files.versions != self.versions.0 => Some(
                "a file has been replaced since, or is a copy with another time of writing".into(),
            ),
            _ => None,
        }
    }
}
