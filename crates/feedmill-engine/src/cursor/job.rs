//! A job: a part of one epoch, and how far a lane has come in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_op::source::TokenRuns;
use serde::{Deserialize, Serialize};

use super::{Hex, Share, Span};

/// A part of one epoch. It does not depend on the lane that runs it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub epoch: u64,
    /// How the epoch's line was laid out. The order of version 1 has no need of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deal: Option<Deal>,
    /// What was unread, and which files were open, before the open window was read.
    pub unread: Vec<Span>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<FileCursor>,
    /// The lane's share of the rows, if a team of lanes makes the same ones. They are one group.
    #[serde(default, skip_serializing_if = "Share::is_whole")]
    pub rows: Share,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open: Option<Progress>,
}

impl Job {
    /// Whether no further window is to be read.
    pub fn is_read(&self) -> bool {
        self.unread.is_empty() && self.streams.is_empty()
    }
}

/// What an epoch's line depends on, beside the files, the geometry and the seed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(usize, usize, u64)", into = "(usize, usize, u64)")]
pub struct Deal {
    /// How many shares it was laid out for.
    pub shares: usize,
    /// The most files that were sampled for the size of their content.
    pub samples: usize,
    /// The line's length, which shows that the samples came out the same.
    pub length: u64,
}

impl From<(usize, usize, u64)> for Deal {
    fn from((shares, samples, length): (usize, usize, u64)) -> Deal {
        Deal { shares, samples, length }
    }
}

impl From<Deal> for (usize, usize, u64) {
    fn from(Deal { shares, samples, length }: Deal) -> Self {
        (shares, samples, length)
    }
}

/// A place in a file that is read in order. It is stored as a few numbers, since a lane may have many.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFile", into = "StoredFile")]
pub struct FileCursor {
    pub part: usize,
    /// The records that have gone by.
    pub records: u64,
    /// The lane's share of the records.
    pub share: Share,
    /// About how much of the lane's way through the file lies behind it, out of [`FileCursor::ALL`].
    pub done: u64,
}

impl FileCursor {
    pub const ALL: u64 = 1 << 16;
}

/// The part and the records, then what lies before and after a share, and then what is done.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredFile {
    Whole(usize, u64, u64),
    Shared(usize, u64, u64, u64, #[serde(default)] u64),
}

impl From<StoredFile> for FileCursor {
    fn from(stored: StoredFile) -> FileCursor {
        let (part, records, before, after, done) = match stored {
            StoredFile::Whole(part, records, done) => (part, records, 0, 0, done),
            StoredFile::Shared(part, records, before, after, done) => {
                (part, records, before, after, done)
            }
        };
        let share = Share([before, Share::END.saturating_sub(after)]);
        FileCursor { part, records, share, done: done.min(FileCursor::ALL) }
    }
}

impl From<FileCursor> for StoredFile {
    fn from(FileCursor { part, records, share, done }: FileCursor) -> StoredFile {
        match share.is_whole() {
            true => StoredFile::Whole(part, records, done),
            false => StoredFile::Shared(part, records, share.0[0], Share::END - share.0[1], done),
        }
    }
}

/// How far a lane has come in a window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How many of the job's unread positions the window took.
    pub reach: u64,
    /// A hash of the window's records.
    pub content: Hex,
    /// The open group, as places in the window's order.
    pub records: [usize; 2],
    /// How many of the group's rows and bad records are done with.
    pub rows: usize,
    /// What each `take` and `skip` had left before the group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<u64>,
    /// What a rescale weighs the job by: the group's rows, and the positions that the group, the
    /// lane's later records in the window, and all after the window stand for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extent: Option<[u64; 4]>,
    /// Where the lane's rows of the group end, if other lanes have the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<usize>,
    /// The lane's later records in the window, if they are not all that follow the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub later: Option<[usize; 2]>,
    /// The share of those rows and records that a rescale has left the lane.
    #[serde(default, skip_serializing_if = "Share::is_whole")]
    pub cut: Share,
    /// Likewise, its share of all after the window.
    #[serde(default, skip_serializing_if = "Share::is_whole")]
    pub then: Share,
    /// The geometry's `window` and `streams` when the window was read, if they have changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_with: Option<(u64, [usize; 2])>,
    /// All that is left of the group after an edit, in the order of the ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Vec<Kept>>,
    /// What is left of the parts that a `flat_map` after a mix makes of those records, by their ids there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<Hex, Vec<Kept>>,
}

/// A record's id, and the start and end of a run of its tokens. With no end it goes on to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kept(pub Hex, pub usize, pub Option<usize>);

impl Kept {
    /// If the sorted list `kept` has the record `id`, its runs, or `None` for all of it.
    pub fn left_of(kept: &[Kept], id: Hex) -> Option<Option<TokenRuns>> {
        let own =
            kept[kept.partition_point(|run| run.0 < id)..].iter().take_while(|run| run.0 == id);
        let runs: Vec<_> =
            own.map(|&Kept(_, start, end)| start..end.unwrap_or(usize::MAX)).collect();
        let is_whole = *runs.first()? == (0..usize::MAX);
        Some((!is_whole).then(|| Arc::new(runs)))
    }
}
