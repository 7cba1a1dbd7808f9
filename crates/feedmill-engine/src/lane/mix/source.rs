//! The lane of one source of a mix. It runs on the mix's thread, so threads do not grow with sources.

use std::iter::Peekable;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use feedmill_core::{Error, ErrorKind, Result};
use feedmill_op::Tally;
use feedmill_op::report::Notes;
use feedmill_op::source::MixMember;

use crate::cursor::SourceCursor;
use crate::execute::{PackedRows, Slot};
use crate::lane::batcher::Batcher;
use crate::lane::chain::LaneContext;
use crate::lane::chunk::Chunk;
use crate::lane::pool::Priority;
use crate::lane::threads::write_bundle;
use crate::lane::{Checkpoint, Message, Output, Run};

/// Where one source stands: where its lane began, and what it has given since.
#[derive(Clone)]
pub struct SourcePlace {
    pub start: Arc<SourceCursor>,
    pub last: Option<Checkpoint>,
    pub rows: u64,
    pub tokens: u64,
}

impl SourcePlace {
    pub fn new(start: SourceCursor) -> SourcePlace {
        SourcePlace { start: Arc::new(start), last: None, rows: 0, tokens: 0 }
    }

    pub fn cursor(&self) -> SourceCursor {
        let Some(checkpoint) = &self.last else { return SourceCursor::clone(&self.start) };
        let mut lane = checkpoint.state(&self.start.cursors[0]);
        (lane.batches, lane.tokens) = (lane.batches + self.rows, lane.tokens + self.tokens);
        SourceCursor { cursors: vec![lane], ..*self.start }
    }

    /// Counts a row of so many `tokens`, and returns them.
    fn count(&mut self, tokens: usize) -> Option<usize> {
        (self.rows, self.tokens) = (self.rows + 1, self.tokens + tokens as u64);
        Some(tokens)
    }
}

type Messages = Peekable<Box<dyn Iterator<Item = Message<Output>>>>;

pub struct SourceLane {
    pub part: usize,
    pub place: SourcePlace,
    pub has_ended: bool,
    /// The id that its last record had in the source.
    pub last_id: u64,
    member: MixMember,
    gives_batches: bool,
    /// What its lane gives, once that is started.
    messages: Option<Messages>,
    /// The packed rows that have come, and have not had their turn.
    pending: Option<PackedRows>,
}

/// What a lane gives, without a thread of its own.
fn messages(lane: &LaneContext) -> Box<dyn Iterator<Item = Message<Output>>> {
    let (run, batch_bytes) = (Arc::clone(&lane.run), Arc::new(AtomicUsize::new(usize::MAX)));
    let batcher = Batcher::new(lane, &batch_bytes);
    let write = move |planned| write_bundle(&run, 0, planned, &batch_bytes);
    let batching = &lane.run.plan.batching;
    // A single row takes no writing.
    if !batching.stacks && batching.after.is_empty() {
        return Box::new(batcher.flat_map(write));
    }
    let written =
        lane.run.pool.map(Priority::Assemble, lane.run.depth(), Box::new(batcher.map(Ok)), write);
    Box::new(written.flat_map(|bundle| bundle.unwrap_or_else(|error| vec![Message::Failed(error)])))
}

impl SourceLane {
    pub fn new(outer: &Run, part: usize, start: &SourceCursor) -> SourceLane {
        let own = &outer.plan.parts()[part];
        SourceLane {
            part,
            place: SourcePlace::new(start.clone()),
            has_ended: false,
            last_id: 0,
            member: MixMember {
                salt: start.salt.map_or(0, |salt| salt.0),
                first_file: own.first_file,
            },
            gives_batches: own.plan.batched,
            messages: None,
            pending: None,
        }
    }

    /// Starts its lane, unless that is done. Its first window may then be read at once.
    pub fn start(&mut self, outer: &Run) -> &mut Messages {
        let start = &self.place.start;
        self.messages.get_or_insert_with(|| {
            let run = Arc::new(outer.of_part(self.part, start));
            messages(&LaneContext::new(&run, &start.cursors[0])).peekable()
        })
    }

    /// Goes on with the lane of `other`, if that stands where this one is to start.
    pub fn take_over(&mut self, other: SourceLane) {
        if self.messages.is_none()
            && other.place.last.is_some()
            && other.place.cursor() == *self.place.start
        {
            *self = other;
        }
    }

    /// Fails if the source's data no longer fits its state.
    pub fn verify(&mut self, outer: &Run) -> Result<()> {
        let has_begun = self.place.start.cursors[0].has_begun();
        match has_begun.then(|| self.start(outer).peek()).flatten() {
            Some(Message::Failed(error)) if error.kind() == ErrorKind::State => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// How many rows can be taken without a wait.
    pub fn rows_at_hand(&self) -> usize {
        self.pending.as_ref().map_or(0, PackedRows::count)
    }

    /// Waits to see whether nothing is left but its end.
    pub fn is_spent(&mut self, outer: &Run) -> bool {
        self.has_ended
            || self.rows_at_hand() == 0 && matches!(self.start(outer).peek(), Some(Message::End(_)))
    }

    /// Adds the source's next row to `chunk`. Returns its tokens, or `None` at its end.
    #[inline]
    pub fn take(&mut self, outer: &Run, chunk: &mut Chunk) -> Result<Option<usize>> {
        match (&mut self.pending, &mut self.place.last) {
            (Some(rows), Some(checkpoint)) if rows.count() > 0 => {
                let tokens = rows.first_length();
                chunk.slots.push(Slot::Packed(rows.take_front(1)));
                checkpoint.slots += 1;
                Ok(self.place.count(tokens))
            }
            _ => self.receive(outer, chunk),
        }
    }

    /// As [`SourceLane::take`], from the lane's next message.
    fn receive(&mut self, outer: &Run, chunk: &mut Chunk) -> Result<Option<usize>> {
        let mut note = |notes: Notes| {
            // Rows and batches are counted as the mixture hands them over.
            chunk.tally += Tally { rows: 0, batches: 0, ..notes.tally };
            chunk.skipped.extend(notes.skipped);
            notes.tally.tokens as usize
        };
        let (mut output, mut checkpoint, of_batch) =
            match self.start(outer).next().ok_or_else(Error::stopped)? {
                Message::Failed(error) => return Err(error),
                Message::Batch(output, checkpoint, notes) => (output, checkpoint, note(notes)),
                Message::End(notes) => {
                    note(notes);
                    (self.has_ended, self.messages, self.pending) = (true, None, None);
                    return Ok(None);
                }
            };
        self.pending = output.packed.take();
        if let Some(rows) = &mut self.pending {
            // The lane's checkpoint lies after the last of them.
            checkpoint.slots -= rows.count();
            (rows.member, self.place.last) = (Some(self.member), Some(checkpoint));
            return self.take(outer, chunk);
        }
        let tokens = if self.gives_batches { of_batch } else { output.tokens };
        self.last_id = output.id;
        let row = self.member.row(output.into_row());
        let parts = checkpoint.parts_left(row.id);
        chunk.parts.extend(parts.into_iter().flatten());
        // Lanes that had divided a record's parts have each handed it back. One copy makes them all.
        if parts.is_none() || chunk.slots.iter().filter_map(Slot::row).all(|it| it.id != row.id) {
            chunk.slots.push(Slot::Row(row));
        }
        self.place.last = Some(checkpoint);
        Ok(self.place.count(tokens))
    }
}
