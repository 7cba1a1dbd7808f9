//! Reads on in one file, and keeps the records of one lane's share.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_core::Result;
use feedmill_core::random::GOLDEN;
use feedmill_formats::{ContentSize, Stream};
use feedmill_op::source::{StreamPart, scale};

use super::Run;
use super::window::Contents;
use crate::cursor::{FileCursor, Share};

/// The most bytes in one piece, which is scanned and hashed while it is in the cache.
const PIECE_BYTES: u64 = 512 << 10;

/// A file of unknown size has at least this many rounds, since its last favours some lanes. More would
/// be less even, as a long record reaches over the ends of a lane's stripe in each.
const LEAST_ROUNDS: u64 = 2;

pub type OpenStream = Box<dyn Stream>;

/// A step through one file.
pub struct Advance {
    pub part: StreamPart,
    pub content: ContentSize,
    pub cursor: FileCursor,
    pub epoch: u64,
    /// The file, if it is open. After the step it is, unless it has ended.
    pub stream: Option<OpenStream>,
    /// How much content to go through. After the step, how much it was.
    pub bytes: u64,
}

impl Advance {
    pub fn run(run: &Run, mut step: Advance) -> Result<(Contents, Advance)> {
        let going = |stream: &OpenStream, end: u64| {
            run.check().map(|()| !stream.ended() && stream.records() < end)
        };
        let open = || run.plan.source.stream(step.part.file, &run.plan.wanted);
        let mut stream = step.stream.take().map_or_else(open, Ok)?;
        let Range { start, end } = own_records(&step.part, &step.cursor, &*stream)?;
        let (first, mut contents) = (start.max(step.cursor.records), Contents::default());
        run.signals.to_pass.fetch_add(first.saturating_sub(stream.records()), Relaxed);
        while going(&stream, first)? {
            let (before, passed) = (stream.records(), stream.pass(first)?);
            run.signals.passed.fetch_add(stream.records() - before, Relaxed);
            contents.pieces.extend(passed.broken.is_some().then_some(passed));
        }
        let (is_own, from) = (step.own_turns(run), stream.offset());
        let stop = from.saturating_add(step.bytes);
        while going(&stream, end)? && stream.offset() < stop {
            let bytes = (stop - stream.offset()).min(PIECE_BYTES) as usize;
            contents.append(Contents::of(run, vec![stream.read(bytes, end, &is_own)?]));
        }
        let Advance { part, cursor, content, .. } = &mut step;
        let done = match part.seeks {
            true => {
                cursor.done
                    + scale(FileCursor::ALL, stream.offset() - from, cursor.share.of(content.bytes))
            }
            false => scale(FileCursor::ALL, stream.offset(), content.bytes),
        };
        (cursor.records, cursor.done) = (stream.records(), done.min(FileCursor::ALL));
        step.bytes = stream.offset() - from;
        step.stream = going(&stream, end)?.then_some(stream);
        Ok((contents, step))
    }

    /// Says, by its index and the offset of its middle, whether a record is the lane's.
    ///
    /// Lanes that share a file without seeking take turns. They do so by bytes, from another start in
    /// each epoch, so that all get as much text. In file order they do so by records: multiples of the
    /// golden ratio spread evenly over any share.
    fn own_turns(&self, run: &Run) -> impl Fn(u64, u64) -> bool + use<> {
        let (Share([low, high]), ContentSize { bytes, is_exact }) =
            (self.cursor.share, self.content);
        let (takes_all, by_bytes) =
            (self.part.seeks || self.cursor.share.is_whole(), run.geometry.strata > 1);
        let round = bytes.div_ceil(bytes.div_ceil(run.geometry.block).max(if is_exact {
            1
        } else {
            LEAST_ROUNDS
        }));
        let start =
            run.scope(self.epoch).key.named("stripes").with(self.part.file as u64).0 % round;
        move |record, offset| {
            takes_all
                || (low..high).contains(&match by_bytes {
                    true => (((offset + start) % round) << 32) / round,
                    false => (record + 1).wrapping_mul(GOLDEN) >> 32,
                })
        }
    }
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
    if !part.seeks || cursor.share.is_whole() {
        return Ok(start..end);
    }
    if end == u64::MAX {
        // Of a file that cannot be counted, its first lane reads what it can and reports the rest.
        let Some(length) = stream.length()? else {
            return Ok(start..if cursor.share.0[0] == 0 && cursor.share.width() > 0 {
                end
            } else {
                start
            });
        };
        end = length.max(start);
    }
    let [low, high] = cursor.share.within([start, end]);
    Ok(low..high)
}
