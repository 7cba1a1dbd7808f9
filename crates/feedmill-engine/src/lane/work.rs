//! What a worker does with a chunk in one phase.

use feedmill_op::{Action, Callee, Node};

use super::chunk::Chunk;
use super::{Purpose, Run};
use crate::execute::{GroupBuilder, apply, decode, take_aside};
use crate::meter::Work;
use crate::plan::PhaseWork;

/// About how many bytes of records go through all of the ops together, within the nearest caches.
const SLICE_BYTES: usize = 16 << 10;

/// Decodes `chunk` unless that is done, and runs the ops of the plan's phase `at`.
pub fn work(run: &Run, at: usize, chunk: &mut Chunk) {
    run_phase(run, at, chunk);
    if run.plan.has_image_spans {
        for fault in take_aside(&mut chunk.slots) {
            chunk.tally.skipped += 1;
            chunk.skipped.push(fault.located(&*run.plan.source));
        }
    }
}

fn run_phase(run: &Run, at: usize, chunk: &mut Chunk) {
    let (plan, scope) = (&*run.plan, run.scope(chunk.epoch));
    let (meter, nodes) = (&plan.meter, plan.phases[at].nodes());
    if let Some(observer) = &run.observer {
        chunk.decode(run);
        let Chunk { slots, tally, epoch, replay, parts, .. } = chunk;
        let scope = run.scope_of(*epoch, replay.as_deref(), parts);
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
    if before.iter().all(is_native)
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
    let scope = run.scope_of(chunk.epoch, chunk.replay.as_deref(), &chunk.parts);
    for node in nodes {
        run.plan.meter.time_op(node, || apply(node, &mut chunk.slots, scope, &mut chunk.tally));
    }
}
