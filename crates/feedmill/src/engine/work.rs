//! What a worker does with a chunk in one phase.

use std::sync::Arc;

use feedmill_core::Fields;

use super::Run;
use super::apply::{Scope, Slot, apply, apply_last, decode};
use super::chunk::Chunk;
use super::stored::StoredIds;
use super::window::Window;
use crate::meter::Work;
use crate::op::Action;
use crate::ops::with_packed_words;
use crate::plan::Node;
use crate::recipe::Target;
use crate::tally::Tally;

/// About how many bytes of records go through all of the ops together, within the nearest caches.
const SLICE_BYTES: usize = 16 << 10;

pub struct Stage {
    nodes: Vec<Node>,
    /// The group op after those, if its rows may go to `batch` as a sheet.
    cutter: Option<Node>,
    /// Whether the chunk may go through `nodes` a few records at a time.
    in_slices: bool,
    stored: Option<StoredIds>,
    /// What the source is asked for, if this is the first stage.
    wanted: Fields,
}

impl Stage {
    pub fn new(run: &Run, nodes: &[Node], is_last: bool) -> Stage {
        let mut nodes = nodes.to_vec();
        let cutter = nodes.pop_if(|_| is_last && run.plan.batching.on_drafts.is_some());
        // A user's function takes Python's lock once for each run of records.
        let is_native = |node: &Node| {
            matches!(node.action, Action::Record(_))
                && !matches!(node.step.target, Target::Function(_))
        };
        let in_slices =
            cutter.is_some() && nodes.iter().all(is_native) && !run.plan.source.waits_to_decode();
        let stored = cutter.as_ref().and_then(|last| StoredIds::new(run, &nodes, last));
        let wanted = match run.plan.tracer {
            Some(_) => run.plan.wanted.clone(),
            None => with_packed_words(run.plan.wanted.clone(), &nodes),
        };
        Stage { nodes, cutter, in_slices, stored, wanted }
    }

    pub fn work(&self, run: &Run, chunk: &mut Chunk) {
        let (scope, meter) = (run.scope(chunk.epoch), &run.plan.meter);
        if let Some((stored, node)) = self.stored.as_ref().zip(self.cutter.as_ref())
            && let Some(sheet) = meter.time_op(node, || stored.cut(run, chunk))
        {
            return chunk.sheet = Some(Arc::new(sheet));
        }
        if let Some(window) = chunk.window.take_if(|_| self.in_slices) {
            meter.time(Work::Parse, || self.work_in_slices(run, &window, chunk));
        } else {
            meter.time(Work::Parse, || chunk.decode(run, &self.wanted));
            if let Some(tracer) = &run.plan.tracer {
                let steps = (&*run.plan, &self.nodes[..]);
                return tracer.apply(steps, &mut chunk.slots, scope, &mut chunk.tally);
            }
            self.apply_all(run, &mut chunk.slots, scope, &mut chunk.tally);
        }
        if let Some(node) = &self.cutter {
            chunk.sheet =
                meter.time_op(node, || apply_last(node, &mut chunk.slots, scope, &mut chunk.tally));
        }
    }

    fn apply_all(&self, run: &Run, slots: &mut Vec<Slot>, scope: Scope, tally: &mut Tally) {
        for node in &self.nodes {
            run.plan.meter.time_op(node, || apply(node, slots, scope, tally));
        }
    }

    /// Decodes a few records and takes them through all of the ops, before the next few.
    fn work_in_slices(&self, run: &Run, window: &Window, chunk: &mut Chunk) {
        let (needed, mut slice) = (Node::needs(self.cutter.as_slice(), Fields::NONE), Vec::new());
        let (scope, mut records) =
            (run.scope(chunk.epoch), window.records(chunk.records.clone()).peekable());
        chunk.slots.reserve(chunk.records.len());
        while records.peek().is_some() {
            let mut room = SLICE_BYTES;
            while let Some(record) = records.next_if(|_| room > 0) {
                room = room.saturating_sub(record.1.map_or(0, |entry| entry.bytes.len()));
                slice.extend(decode(&*run.plan.source, record, &self.wanted, &mut chunk.tally));
            }
            self.apply_all(run, &mut slice, scope, &mut chunk.tally);
            // The next slice's text then takes this one's memory.
            for slot in &mut slice {
                if let Slot::Row(row) = slot {
                    row.record.retain(|name| needed.contains(name));
                }
            }
            chunk.slots.append(&mut slice);
        }
    }
}
