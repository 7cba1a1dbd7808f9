//! Writes a batch from its rows.
//!
//! The ops that finish a row wait until here, and run on a few rows at a time just before those are
//! copied into the batch. The rows never leave the processor's nearest caches, and only the batch is
//! written to memory, once, in its final type.

use feedmill_core::sequences::Sequences;
use feedmill_core::{Error, Record, Result};
use feedmill_op::source::{Origin, Row, RowOrigins};
use feedmill_op::{Action, Node, Remainder, Tally};

use super::batcher::{Message, Planned};
use super::{Purpose, Run};
use crate::execute::{BatchBuilder, PackedRows, Scope, Slot, apply_into_batch, gather, output_id};
use crate::meter::Fusion;
use crate::plan::{Batching, Plan};

/// About how many tokens are gathered and finished at a time.
const SLICE_TOKENS: usize = 8192;

/// A finished batch, or a record if the pipeline makes no batches.
#[derive(Clone, Default)]
pub struct Output {
    pub record: Record,
    /// The first row's id.
    pub id: u64,
    /// Each row's origins; none for a filler row.
    pub origins: RowOrigins,
    /// What a mix gets in place of all these, under [`Purpose::PackedRows`].
    pub packed: Option<PackedRows>,
}

impl Output {
    /// The output as one row of a later pipeline.
    pub fn into_row(self) -> Row {
        Row { record: self.record, id: self.id, origins: self.origins.pooled(), weight: 0 }
    }

    /// Turns the rows after the `real` ones into filler, if the last batch is to be filled up.
    fn mark_filler(&mut self, batching: &Batching, real: usize) {
        let (Some(Remainder::Pad), Some(filler)) = (batching.remainder, &batching.filler) else {
            return;
        };
        if batching.stacks {
            self.record.set(filler.flag.clone(), vec![true; self.origins.row_count()]);
        }
        self.origins.clear_from(real);
        (filler.remove_loss)(&mut self.record, real);
    }
}

pub fn assemble(run: &Run, message: Message<Planned>) -> Message<Output> {
    match message {
        Message::End(notes) => Message::End(notes),
        Message::Failed(error) => Message::Failed(error),
        Message::Batch(rows, checkpoint, mut notes) => {
            notes.tally.rows += rows.count as u64;
            notes.tally.batches += 1;
            let output = match run.purpose {
                Purpose::Counting(_) => Ok(Output::default()),
                _ => run.check().and_then(|()| write(run, rows, &mut notes.tally)),
            };
            output.map_or_else(Message::Failed, |output| Message::Batch(output, checkpoint, notes))
        }
    }
}

fn write(run: &Run, Planned { mut slots, count }: Planned, tally: &mut Tally) -> Result<Output> {
    let (plan, scope) = (&*run.plan, run.scope(slots[0].0));
    let real = if run.purpose == Purpose::Filler { 0 } else { count };
    let output = match slots.pop_if(|_| !plan.batching.stacks) {
        Some((_, Slot::Packed(rows))) => Output { packed: Some(rows), ..Output::default() },
        Some((epoch, Slot::Row(Row { record, id, origins, .. }))) => {
            let (id, origins) = (output_id(epoch, id), RowOrigins::from_iter([origins]));
            let mut output = Output { record, id, origins, packed: None };
            if real == 0 {
                output.mark_filler(&plan.batching, 0);
            }
            output
        }
        _ if real == rows_with_filler(&plan.batching, count)
            && let Some(output) = stack_packed(plan, &slots, count, scope, tally) =>
        {
            output
        }
        _ => {
            let mut rows = Vec::with_capacity(count);
            for (epoch, slot) in slots {
                match slot {
                    Slot::Row(row) => rows.push((epoch, row)),
                    Slot::Packed(packed) => rows.extend(packed.records().map(|row| (epoch, row))),
                    Slot::Fault(_) => {}
                }
            }
            stack_rows(plan, rows, real, scope, tally)?
        }
    };
    finish_batch(plan, output, scope, tally)
}

/// How many rows a batch of `count` has, once it is filled up.
fn rows_with_filler(batching: &Batching, count: usize) -> usize {
    let fills = batching.remainder == Some(Remainder::Pad) && batching.budget.is_none();
    if fills { batching.size } else { count }
}

/// Runs the ops on whole batches.
#[inline]
pub fn finish_batch(
    plan: &Plan,
    mut output: Output,
    scope: Scope,
    tally: &mut Tally,
) -> Result<Output> {
    for node in &plan.batching.after {
        let applied =
            plan.meter.time_late(node, || scope.map(node, &mut output.record, output.id, tally));
        applied.map_err(|error| in_batch(plan, error, output.origins.first()))?;
    }
    Ok(output)
}

fn in_batch(plan: &Plan, error: Error, first: Option<Origin>) -> Error {
    match first {
        Some(origin) => {
            error.within("in the batch that starts here").at(plan.source.locate(origin))
        }
        None => error,
    }
}

/// The batch of `count` rows that are all packed, with no record between. If anything is amiss it
/// gives `None` and counts nothing, and stacking the rows as records will tell what.
fn stack_packed(
    plan: &Plan,
    slots: &[(u64, Slot)],
    count: usize,
    scope: Scope,
    tally: &mut Tally,
) -> Option<Output> {
    let (batching, (epoch, Slot::Packed(first))) = (&plan.batching, &slots[0]) else { return None };
    // Padding needs to see all the rows at once.
    let slice_rows =
        if batching.pad.is_some() { count } else { SLICE_TOKENS.div_ceil(first.longest().max(1)) };
    let (mut batch, mut counted) = (BatchBuilder::new(count, &batching.casts), *tally);
    let mut origins = RowOrigins::with_capacity(count);
    let (mut slice, mut ids) = (Vec::new(), Vec::with_capacity(slice_rows.min(count)));
    let mut write_slice = |slice: &[PackedRows], ids: &[(u64, u64)]| {
        let (mut rows, mut keys) = (gather(slice)?, Vec::new());
        for node in batching.late.iter().chain(&batching.pad) {
            let Action::Map(op) = &node.action else { unreachable!("only maps take sequences") };
            if op.traits().random {
                let key = |&(epoch, id): &(u64, u64)| scope.in_epoch(epoch).key_for(node, id);
                keys = ids.iter().map(key).collect();
            }
            let cx = &mut scope.context(node, 0, &mut counted);
            plan.meter.time_late(node, || op.apply_to_sequences(&mut rows, &keys, cx))?;
        }
        batch.push_sequences(rows)
    };
    for (epoch, slot) in slots {
        let mut rest = match slot {
            Slot::Packed(rows) if rows.is_like(first) => rows.clone(),
            _ => return None,
        };
        rest.origins().for_each(|row| origins.push(row));
        while rest.count() > 0 {
            let part = rest.take_front(slice_rows - ids.len());
            ids.extend(part.ids().map(|id| (*epoch, id)));
            slice.push(part);
            if ids.len() == slice_rows || rest.count() == 0 && origins.row_count() == count {
                write_slice(&slice, &ids)
                    .inspect_err(|_| scope.fusions.note(Fusion::Retreat))
                    .ok()?;
                slice.clear();
                ids.clear();
            }
        }
    }
    let (record, id) = (batch.finish().ok()?, output_id(*epoch, first.ids().next()?));
    scope.fusions.note(if first.member.is_some() {
        Fusion::MixedRows
    } else {
        Fusion::PackedBatch
    });
    let mut output = Output { record, id, origins, packed: None };
    output.mark_filler(batching, count);
    *tally = counted;
    Some(output)
}

/// Finishes and stacks `rows`, each of which comes with its epoch. Under `remainder="pad"`, all after
/// the first `real` are filler.
pub fn stack_rows(
    plan: &Plan,
    mut rows: Vec<(u64, Row)>,
    real: usize,
    scope: Scope,
    tally: &mut Tally,
) -> Result<Output> {
    let (batching, id) = (&plan.batching, output_id(rows[0].0, rows[0].1.id));
    let mut late = &batching.late[..];
    if let Some(pad) = &batching.pad {
        pad_rows(plan, pad, &mut rows, scope, tally)?;
        late = &[];
    }
    if rows.len() < rows_with_filler(batching, rows.len()) {
        // Copies of a real row, because a model may give NaN for a row of zeros.
        rows.resize(batching.size, rows[0].clone());
    }
    let mut origins = RowOrigins::with_capacity(rows.len());
    let (mut batch, mut uncounted) =
        (BatchBuilder::new(rows.len(), &batching.casts), Tally::default());
    // Where the first two rows disagree, either may be the odd one.
    let misfit = |error: Error, origins: &RowOrigins, at: usize| match origins.first() {
        Some(only) if at == 1 && !origins.row(0).is_empty() => {
            let (first, help) = (plan.source.locate(only), error.help().unwrap_or_default());
            let help = format!("the row before it, from {first}, may be the one at fault; {help}");
            error.with_help(help)
        }
        _ => error,
    };
    for (at, (epoch, Row { mut record, id, origins: own, .. })) in rows.into_iter().enumerate() {
        let (scope, tally) =
            (scope.in_epoch(epoch), if at < real { &mut *tally } else { &mut uncounted });
        let finish = |node: &Node| {
            plan.meter.time_late(node, || match &node.action {
                Action::Images(run)
                    if let Some(done) = apply_into_batch(run, &record, &mut batch, scope, id) =>
                {
                    done
                }
                _ => scope.map(node, &mut record, id, tally).map(drop),
            })
        };
        let done = late.iter().try_for_each(finish);
        let done = done.and_then(|()| batch.push(record).map_err(|e| misfit(e, &origins, at)));
        done.map_err(|error| in_row(plan, error, &own))?;
        origins.push(own);
    }
    let record = batch
        .finish()
        .map_err(|(at, error)| in_row(plan, misfit(error, &origins, at), origins.row(at)))?;
    let mut output = Output { record, id, origins, packed: None };
    output.mark_filler(batching, real);
    Ok(output)
}

/// Finishes each of `rows`, and then runs the op `pad` on all of them together.
fn pad_rows(
    plan: &Plan,
    pad: &Node,
    rows: &mut [(u64, Row)],
    scope: Scope,
    tally: &mut Tally,
) -> Result<()> {
    let mut records = Vec::with_capacity(rows.len());
    for (epoch, row) in rows.iter_mut() {
        for node in &plan.batching.late {
            let map = || scope.in_epoch(*epoch).map(node, &mut row.record, row.id, tally);
            plan.meter.time_late(node, map).map_err(|error| in_row(plan, error, &row.origins))?;
        }
        records.push(std::mem::take(&mut row.record));
    }
    let (mut all, first) = (Sequences::of_records(records), rows[0].1.origins.first().copied());
    if let Action::Map(op) = &pad.action {
        let padded = op.apply_to_sequences(&mut all, &[], &mut scope.context(pad, 0, tally));
        padded.map_err(|error| in_batch(plan, error.in_step("batch"), first))?;
    }
    rows.iter_mut().zip(all.into_records()).for_each(|((_, row), record)| row.record = record);
    Ok(())
}

fn in_row(plan: &Plan, error: Error, origins: &[Origin]) -> Error {
    match origins.first() {
        Some(&origin) => error.in_step("batch").at(plan.source.locate(origin)),
        None => error.in_step("batch"),
    }
}
