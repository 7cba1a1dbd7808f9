//! What a worker does with a chunk in one phase.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::sequences::{Sequences, StoredItems, TokenColumn};
use feedmill_op::source::{Origin, record_id};
use feedmill_op::{Action, Callee, Node, Tally};

use super::chunk::Chunk;
use super::window::Window;
use super::{Purpose, Run};
use crate::execute::{GroupBuilder, apply, decode};
use crate::meter::{Fusion, Work};
use crate::plan::PhaseWork;

/// About how many bytes of records go through all of the ops together, within the nearest caches.
const SLICE_BYTES: usize = 16 << 10;

/// Decodes `chunk` unless that is done, and runs the ops of the plan's phase `at`.
pub fn work(run: &Run, at: usize, chunk: &mut Chunk) {
    let (plan, scope) = (&*run.plan, run.scope(chunk.epoch));
    let (meter, nodes) = (&plan.meter, plan.phases[at].nodes());
    if let Some(observer) = &run.observer {
        chunk.decode(run);
        let Chunk { slots, tally, epoch, replay, .. } = chunk;
        let scope = run.scope_of(*epoch, replay.as_deref());
        let found =
            observer.run_phase(PhaseWork { plan, is_first: at == 0, nodes, slots, scope, tally });
        return chunk.observations.extend(found);
    }
    let takes_packed = plan.batching.takes_packed || run.purpose == Purpose::PackedRows;
    let stays_packed = takes_packed && at + 1 == plan.phases.len();
    let Some((packer, before)) =
        nodes.split_last().filter(|(last, _)| stays_packed && last.packs())
    else {
        meter.time(Work::Parse, || chunk.decode(run));
        return apply_all(run, nodes, chunk);
    };
    let mut group = GroupBuilder::new(packer);
    // A user's function takes Python's lock once for each run of records.
    let is_native =
        |node: &Node| matches!((&node.action, &node.op.callee), (Action::Map(_), Callee::Op(_)));
    if chunk.kept().is_some() {
        chunk.decode(run);
    }
    if meter.time_op(packer, || add_stored(run, nodes, chunk, &mut group)).is_some() {
        scope.fusions.note(Fusion::StoredIds);
    } else if before.iter().all(is_native)
        && let Some(window) = chunk.window.take_if(|_| !plan.source.waits_to_decode())
    {
        meter.time(Work::Parse, || {
            // The next slice's text then takes this one's memory.
            let mut records = window.records(chunk.records.clone()).peekable();
            while records.peek().is_some() {
                let mut room = SLICE_BYTES;
                while let Some(record) = records.next_if(|_| room > 0) {
                    room = room.saturating_sub(record.1.map_or(0, |entry| entry.bytes.len()));
                    chunk.slots.extend(decode(
                        &*plan.source,
                        record,
                        &plan.wanted,
                        &mut chunk.tally,
                    ));
                }
                apply_all(run, before, chunk);
                meter.time_op(packer, || group.add(&mut chunk.slots));
            }
        });
    } else {
        meter.time(Work::Parse, || chunk.decode(run));
        apply_all(run, before, chunk);
    }
    chunk.slots = meter.time_op(packer, || {
        group.add(&mut chunk.slots);
        group.plan(scope, &mut chunk.tally)
    });
}

fn apply_all(run: &Run, nodes: &[Node], chunk: &mut Chunk) {
    let scope = run.scope_of(chunk.epoch, chunk.replay.as_deref());
    for node in nodes {
        run.plan.meter.time_op(node, || apply(node, &mut chunk.slots, scope, &mut chunk.tally));
    }
}

/// Puts `into` a group a chunk's ids where they lie in their window, with no record between. That needs a
/// source of nothing but ids, none of them damaged, and `nodes` that can all take them so.
fn add_stored(run: &Run, nodes: &[Node], chunk: &mut Chunk, into: &mut GroupBuilder) -> Option<()> {
    let (source, scope) = (&*run.plan.source, run.scope(chunk.epoch));
    let ((name, dtype), window) = (source.only_field()?, chunk.window.clone()?);
    let takes_stored = |node: &Node| match &node.action {
        Action::Map(op) => op.traits().takes_sequences && !op.traits().random,
        Action::Pack(op) => op.takes_stored_ids() && op.needs().contains(name),
        _ => false,
    };
    let records = || window.records(chunk.records.clone());
    if !nodes.iter().all(takes_stored) || records().any(|(_, entry)| entry.is_none()) {
        return None;
    }
    let items = Arc::new(InWindow { window: Arc::clone(&window), records: chunk.records.clone() });
    let column = TokenColumn::stored(name.into(), dtype, items, chunk.records.len())?;
    let (mut documents, mut tally) = (Sequences::of_column(column), Tally::default());
    for node in &nodes[..nodes.len() - 1] {
        let cx = &mut scope.context(node, 0, &mut tally);
        node.record_op()?.apply_to_sequences(&mut documents, &[], cx).ok()?;
    }
    for (piece, entry) in records().filter_map(|(piece, entry)| Some((piece, entry?))) {
        into.id.get_or_insert_with(|| record_id(piece, entry));
        into.origins.push([Origin::of(piece, entry)]);
        tally.records += 1;
        tally.bytes += source.stored_bytes(piece, entry);
    }
    into.documents = documents;
    chunk.tally += tally;
    chunk.window = None;
    Some(())
}

/// The records at some places of a window's order.
struct InWindow {
    window: Arc<Window>,
    records: Range<usize>,
}

impl StoredItems for InWindow {
    fn bytes(&self, sequence: usize) -> &[u8] {
        match self.window.records(self.records.start + sequence..self.records.end).next() {
            Some((piece, Some(entry))) => &piece.data[entry.bytes.clone()],
            _ => &[],
        }
    }
}
