//! Fills windows from compressed files, several at a time.
//!
//! Each open file gives in proportion to its size, so that files which are opened together end
//! together, and the mix stays the same on the way. What a window holds depends only on the cursors
//! and on the files that it opens itself, so it can be handed to another lane with just those.

use std::sync::Arc;

use feedmill_core::random::GOLDEN;
use feedmill_core::{Error, Result};
use feedmill_io::Stream;

use super::Run;
use super::deal::{Order, scale};
use super::pool::Priority;
use super::window::Contents;
use crate::source::Part;
use crate::state::{Cursor, Job, WHOLE_SHARE};

/// Beyond the least number, files are opened while the open ones store less than this in all.
/// A resume decompresses each up to its cursor, so this bounds what it costs.
const OPEN_BYTES: u64 = 128 << 20;

/// The most bytes in one piece, which is scanned and hashed while it is in the cache.
const PIECE_BYTES: u64 = 512 << 10;

/// Reads a job's next window. `open` holds the file of each of the job's cursors, once it is opened.
pub fn read_streams(
    run: &Arc<Run>,
    (order, parts): (&Order, &[Part]),
    job: &mut Job,
    open: &mut Vec<Option<Stream>>,
) -> Result<Contents> {
    let (window, [least, most]) = (run.geometry.window, run.geometry.streams);
    let (mut contents, mut filled) = (Contents::default(), 0);
    while filled <= window - window / 4 {
        let stored = |job: &Job| job.streams.iter().map(|c| parts[c.part].weight).sum::<u64>();
        while job.streams.len() < least || (job.streams.len() < most && stored(job) < OPEN_BYTES) {
            let Some((cursor, positions)) = order.open_next(&mut job.unread) else { break };
            job.streams.push(cursor);
            contents.reach += positions;
        }
        if job.streams.is_empty() {
            break;
        }
        open.resize_with(job.streams.len(), || None);
        let own =
            |c: &Cursor| scale(parts[c.part].weight, c.share[1] - c.share[0], WHOLE_SHARE).max(1);
        let own_total: u64 = job.streams.iter().map(own).sum();
        let submit = |(cursor, stream): (Cursor, Option<Stream>)| {
            let (shared, part) = (Arc::clone(run), parts[cursor.part].clone());
            let bytes = scale(window - filled, part.weight, own_total).max(1);
            run.pool.submit(Priority::Read, move || advance(&shared, &part, cursor, stream, bytes))
        };
        let tasks: Vec<_> = job.streams.drain(..).zip(open.drain(..)).map(submit).collect();
        for task in tasks {
            let (more, going) = task.wait().flatten()?;
            let entries = more.pieces.iter().flat_map(|piece| &piece.entries);
            filled += entries.map(|entry| entry.bytes.len() as u64 + 1).sum::<u64>();
            contents.append(more);
            if let Some((cursor, stream)) = going {
                job.streams.push(cursor);
                open.push(Some(stream));
            }
        }
    }
    Ok(contents)
}

/// Reads on through `bytes` of a file's content. Returns the file too, unless it has ended.
fn advance(
    run: &Run,
    part: &Part,
    mut cursor: Cursor,
    stream: Option<Stream>,
    bytes: u64,
) -> Result<(Contents, Option<(Cursor, Stream)>)> {
    let going = |stream: &Stream, end: u64| match run.stopped() {
        true => Err(Error::stopped()),
        false => Ok(!stream.ended() && stream.records() < end),
    };
    let mut stream = stream.map_or_else(|| run.plan.source.stream(part.file, u64::MAX), Ok)?;
    let mut contents = Contents::default();
    while going(&stream, cursor.records)? {
        let passed = stream.read(PIECE_BYTES as usize, cursor.records, |_| false)?;
        contents.pieces.extend(passed.broken.is_some().then_some(passed));
    }
    // Lanes that share a file take turns over its records. Multiples of the golden ratio spread
    // evenly over any share, so the turns work for shares of any sizes.
    let [low, high] = cursor.share;
    let is_own = |record: u64| (low..high).contains(&((record + 1).wrapping_mul(GOLDEN) >> 32));
    let stop = stream.offset().saturating_add(bytes);
    while going(&stream, part.records.end)? && stream.offset() < stop {
        let bytes = (stop - stream.offset()).min(PIECE_BYTES) as usize;
        let piece = stream.read(bytes, part.records.end, is_own)?;
        contents.append(Contents::of(run, vec![piece]));
    }
    cursor.records = stream.records();
    Ok((contents, going(&stream, part.records.end)?.then_some((cursor, stream))))
}
