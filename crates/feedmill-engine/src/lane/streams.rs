//! Fills windows from files that are read in order, several at a time.
//!
//! Each open file gives in proportion to its size, so that files which are opened together end
//! together, and the mix stays the same on the way. What a window holds depends only on the cursors
//! and on the files that it opens itself, so it can be handed to another lane with just those.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::random::GOLDEN;
use feedmill_core::{Error, Result};
use feedmill_formats::Stream;
use feedmill_op::source::{StreamPart, scale};

use super::Run;
use super::ahead::StreamsAhead;
use super::deal::Order;
use super::window::{Contents, read_all};
use crate::cursor::{FileCursor, Job, WHOLE_SHARE};

/// Beyond the least number, files are opened while the open ones store less than this in all.
/// A resume decompresses each up to its cursor, so this bounds what it costs. Files that
/// can be entered at any record do not count.
const OPEN_BYTES: u64 = 128 << 20;

/// The most bytes in one piece, which is scanned and hashed while it is in the cache.
const PIECE_BYTES: u64 = 512 << 10;

pub type OpenStream = Box<dyn Stream>;

/// Reads a job's next window. `open` holds the file of each of the job's cursors, once it is opened.
pub fn read_streams(
    run: &Arc<Run>,
    (order, parts): (&Order, &[StreamPart]),
    job: &mut Job,
    open: &mut Vec<Option<OpenStream>>,
    ahead: &mut StreamsAhead,
) -> Result<Contents> {
    let (window, [least, most]) = (run.geometry.window, run.geometry.streams);
    let (mut contents, mut filled) = (Contents::default(), 0);
    open.resize_with(job.streams.len(), || None);
    while filled <= window - window / 4 {
        let stored = |job: &Job| {
            let open = job.streams.iter().map(|cursor| &parts[cursor.part]);
            open.filter(|part| !part.seeks).map(|part| part.weight).sum::<u64>()
        };
        while job.streams.len() < least || (job.streams.len() < most && stored(job) < OPEN_BYTES) {
            let Some((cursor, positions)) = order.open_next(&mut job.unread) else { break };

            open.push(ahead.stream(run, (order, parts), cursor, &job.unread)?);
            job.streams.push(cursor);
            contents.reach += positions;
        }
        if job.streams.is_empty() {
            break;
        }

        let own = |c: &FileCursor| {
            scale(parts[c.part].weight, c.share[1] - c.share[0], WHOLE_SHARE).max(1)
        };
        let own_total: u64 = job.streams.iter().map(own).sum();
        let task = |(cursor, stream): (FileCursor, Option<OpenStream>)| {
            let part = parts[cursor.part].clone();
            let passing = if part.seeks { own(&cursor) } else { part.weight };
            (part, cursor, stream, scale(window - filled, passing, own_total).max(1))
        };
        let tasks = job.streams.drain(..).zip(open.drain(..)).map(task).collect();
        for (more, going) in read_all(run, tasks, advance)? {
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
    (part, mut cursor, stream, bytes): (StreamPart, FileCursor, Option<OpenStream>, u64),
) -> Result<(Contents, Option<(FileCursor, OpenStream)>)> {
    let going = |stream: &OpenStream, end: u64| match run.stopped() {
        true => Err(Error::stopped()),
        false => Ok(!stream.ended() && stream.records() < end),
    };
    let open = || run.plan.source.stream(part.file, &run.plan.wanted);
    let mut stream = stream.map_or_else(open, Ok)?;
    let Range { start, end } = own_records(&part, &cursor, &*stream)?;
    let mut contents = Contents::default();
    while going(&stream, start.max(cursor.records))? {
        let passed = stream.pass(start.max(cursor.records))?;
        contents.pieces.extend(passed.broken.is_some().then_some(passed));
    }
    // Lanes that share a file without seeking take turns over its records. Multiples of the golden
    // ratio spread evenly over any share, so the turns work for shares of any sizes.
    let [low, high] = cursor.share;
    let is_own = |record: u64| {
        part.seeks || (low..high).contains(&((record + 1).wrapping_mul(GOLDEN) >> 32))
    };
    let stop = stream.offset().saturating_add(bytes);
    while going(&stream, end)? && stream.offset() < stop {
        let bytes = (stop - stream.offset()).min(PIECE_BYTES) as usize;
        contents.append(Contents::of(run, vec![stream.read(bytes, end, &is_own)?]));
    }
    cursor.records = stream.records();
    Ok((contents, going(&stream, end)?.then_some((cursor, stream))))
}

/// A stream that has fetched its first records, unless there is damage before them.
pub(super) fn primed(
    run: &Run,
    (part, cursor): (StreamPart, FileCursor),
) -> Result<Option<OpenStream>> {
    let mut stream = run.plan.source.stream(part.file, &run.plan.wanted)?;
    let Range { start, end } = own_records(&part, &cursor, &*stream)?;
    if part.seeks && start > stream.records() && stream.pass(start)?.broken.is_some() {
        return Ok(None);
    }
    stream.prime(end).map(|()| Some(stream))
}

/// The records that a lane goes through: of a part that seeks, a run of its own.
fn own_records(part: &StreamPart, cursor: &FileCursor, stream: &dyn Stream) -> Result<Range<u64>> {
    let Range { start, mut end } = part.records;
    if !part.seeks || cursor.share == [0, WHOLE_SHARE] {
        return Ok(start..end);
    }
    let [low, high] = cursor.share;
    if end == u64::MAX {
        // Of a file that cannot be counted, its first lane reads what it can and reports the rest.
        let Some(length) = stream.length()? else {
            return Ok(start..if low == 0 && high > 0 { end } else { start });
        };
        end = length.max(start);
    }
    let at = |share| start + scale(end - start, share, WHOLE_SHARE);
    Ok(at(low)..at(high))
}
