//! Writes a batch from its rows.
//!
//! The ops that finish a row wait until here, and run on a few rows at a time just before those are
//! copied into the batch. The rows never leave the processor's nearest caches, and only the batch is
//! written to memory, once, in its final type.

use feedmill_core::sequences::Sequences;
use feedmill_core::{Error, Record, Result};
use feedmill_op::source::{Origin, Row, RowOrigins, TokenRuns};
use feedmill_op::{Node, Remainder, Tally};

use super::batcher::{Message, Planned};
use super::{Purpose, Run};
use crate::execute::{BatchBuilder, PackedRows, Scope, Slot, gather, output_id};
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
    /// What [`Row`] has of a single one.
    pub tokens: usize,
    pub rest: Option<TokenRuns>,
    /// What a mix gets in place of all these, under [`Purpose::PackedRows`].
    pub packed: Option<PackedRows>,
}

impl Output {
    /// The output as one row of a later pipeline.
    pub fn into_row(self) -> Row {
        Row {
            tokens: self.tokens,
            rest: self.rest,
            ..Row::new(self.record, self.id, self.origins.pooled())
        }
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
    let mut writer = BatchWriter { plan, scope, tally };
    let real = if run.purpose == Purpose::Filler { 0 } else { count };
    let output = match slots.pop_if(|_| !plan.batching.stacks) {
        Some((_, Slot::Packed(rows))) => Output { packed: Some(rows), ..Output::default() },
        Some((epoch, Slot::Row(Row { record, id, origins, tokens, rest, .. }))) => {
            let (id, origins) = (output_id(epoch, id), RowOrigins::from_iter([origins]));
            let mut output = Output { record, id, origins, tokens, rest, packed: None };
            if real == 0 {
                output.mark_filler(&plan.batching, 0);
            }
            output
        }
        _ if real == rows_with_filler(&plan.batching, count)
            && let Some(output) = writer.stack_packed(&slots, count) =>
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
            writer.stack(rows, real)?
        }
    };
    writer.finish(output)
}

/// How many rows a batch of `count` has, once it is filled up.
fn rows_with_filler(batching: &Batching, count: usize) -> usize {
    let fills = batching.remainder == Some(Remainder::Pad) && batching.budget.is_none();
    if fills { batching.size } else { count }
}

/// Writes the batches of one plan.
pub struct BatchWriter<'a> {
    pub plan: &'a Plan,
    pub scope: Scope<'a>,
    pub tally: &'a mut Tally,
}

impl BatchWriter<'_> {
    /// Runs the ops on whole batches.
    #[inline]
    pub fn finish(&mut self, mut batch: Output) -> Result<Output> {
        for node in &self.plan.batching.after {
            let map = || self.scope.map(node, &mut batch.record, batch.id, self.tally);
            self.plan.meter.time_late(node, map).map_err(|e| self.blame(e, &batch.origins))?;
        }
        Ok(batch)
    }

    /// The batch of `count` rows that are all packed, with no record between. If anything is amiss it
    /// gives `None` and counts nothing, and stacking the rows as records will tell what.
    fn stack_packed(&mut self, slots: &[(u64, Slot)], count: usize) -> Option<Output> {
        let (Plan { batching, meter, .. }, scope) = (self.plan, self.scope);
        let (epoch, Slot::Packed(first)) = &slots[0] else { return None };
        // Padding needs to see all the rows at once.
        let slice_tokens = if batching.pad.is_some() { usize::MAX } else { SLICE_TOKENS };
        let slice_rows = slice_tokens.div_ceil(first.longest().max(1)).min(count);
        let (mut batch, mut tally) = (BatchBuilder::new(count, &batching.casts), *self.tally);
        let mut origins = RowOrigins::with_capacity(count);
        let (mut slice, mut ids) = (Vec::new(), Vec::with_capacity(slice_rows));
        let mut write_slice = |slice: &[PackedRows], ids: &[(u64, u64)]| {
            let (mut rows, mut keys) = (gather(slice)?, Vec::new());
            for node in batching.late.iter().chain(&batching.pad) {
                let op = node.record_op().expect("only maps take sequences");
                if op.traits().random {
                    let key = |&(epoch, id): &(u64, u64)| scope.in_epoch(epoch).key_for(node, id);
                    keys = ids.iter().map(key).collect();
                }
                let cx = &mut scope.context(node, 0, &mut tally);
                meter.time_late(node, || op.apply_to_sequences(&mut rows, &keys, cx))?;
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
                    let written = write_slice(&slice, &ids);
                    written.inspect_err(|_| scope.fusions.note(Fusion::Retreat)).ok()?;
                    slice.clear();
                    ids.clear();
                }
            }
        }
        let (record, id) = (batch.finish().ok()?, output_id(*epoch, first.ids().next()?));
        scope.fusions.note(first.member.map_or(Fusion::PackedBatch, |_| Fusion::MixedRows));
        let mut output = Output { record, id, origins, ..Output::default() };
        output.mark_filler(batching, count);
        *self.tally = tally;
        Some(output)
    }

    /// Finishes and stacks `rows`, each of which comes with its epoch. Under `remainder="pad"`, all
    /// after the first `real` are filler.
    pub fn stack(&mut self, mut rows: Vec<(u64, Row)>, real: usize) -> Result<Output> {
        let (batching, id) = (&self.plan.batching, output_id(rows[0].0, rows[0].1.id));
        batching.pad.iter().try_for_each(|pad| self.finish_and_pad(pad, &mut rows))?;
        let late = if batching.pad.is_some() { &[] } else { &batching.late[..] };
        if rows.len() < rows_with_filler(batching, rows.len()) {
            // Copies of a real row, because a model may give NaN for a row of zeros.
            rows.resize(batching.size, rows[0].clone());
        }
        let mut origins = RowOrigins::with_capacity(rows.len());
        let mut batch = BatchBuilder::new(rows.len(), &batching.casts);
        let mut uncounted = Tally::default();
        for (at, (epoch, mut row)) in rows.into_iter().enumerate() {
            let scope = self.scope.in_epoch(epoch);
            let tally = if at < real { &mut *self.tally } else { &mut uncounted };
            let mut finish = |node: &Node| {
                let written = scope.image_into(&mut batch, node, &row);
                written.unwrap_or_else(|| scope.map(node, &mut row.record, row.id, tally).map(drop))
            };
            let done =
                late.iter().try_for_each(|node| self.plan.meter.time_late(node, || finish(node)));
            let push =
                |()| batch.push(row.record).map_err(|error| self.misfit(error, &origins, at));
            done.and_then(push).map_err(|error| self.in_row(error, &row.origins))?;
            origins.push(row.origins);
        }
        let locate = |(at, error)| self.in_row(self.misfit(error, &origins, at), origins.row(at));
        let record = batch.finish().map_err(locate)?;
        let mut output = Output { record, id, origins, ..Output::default() };
        output.mark_filler(batching, real);
        Ok(output)
    }

    /// Finishes each of `rows`, and then runs the op `pad` on all of them together.
    fn finish_and_pad(&mut self, pad: &Node, rows: &mut [(u64, Row)]) -> Result<()> {
        let mut records = Vec::with_capacity(rows.len());
        for (epoch, row) in rows.iter_mut() {
            for node in &self.plan.batching.late {
                let map =
                    || self.scope.in_epoch(*epoch).map(node, &mut row.record, row.id, self.tally);
                self.plan.meter.time_late(node, map).map_err(|e| self.in_row(e, &row.origins))?;
            }
            records.push(std::mem::take(&mut row.record));
        }
        let (mut all, first) = (Sequences::of_records(records), rows[0].1.origins.first().copied());
        let op = pad.record_op().expect("padding is a map");
        let padded =
            op.apply_to_sequences(&mut all, &[], &mut self.scope.context(pad, 0, self.tally));
        padded.map_err(|error| self.in_batch(error.in_step("batch"), first))?;
        rows.iter_mut().zip(all.into_records()).for_each(|((_, row), record)| row.record = record);
        Ok(())
    }

    /// Where the first two rows disagree, either may be the odd one.
    fn misfit(&self, error: Error, origins: &RowOrigins, at: usize) -> Error {
        let Some(only) = origins.first().filter(|_| at == 1) else { return error };
        let (first, help) = (self.plan.source.locate(only), error.help().unwrap_or_default());
        let help = format!("the row before it, from {first}, may be the one at fault; {help}");
        error.with_help(help)
    }

    fn in_row(&self, error: Error, origins: &[Origin]) -> Error {
        let Some(&origin) = origins.first() else { return error.in_step("batch") };
        error.in_step("batch").at(self.plan.source.locate(origin))
    }

    /// Places the error of an op on a whole batch, as closely as it allows.
    fn blame(&self, error: Error, origins: &RowOrigins) -> Error {
        let known = error.culprit().filter(|&[row, _]| row < origins.row_count());
        match known.and_then(|[row, document]| origins.row(row).get(document)) {
            Some(&origin) => error.at(self.plan.source.locate(origin)),
            None => self.in_batch(error, origins.first()),
        }
    }

    fn in_batch(&self, error: Error, first: Option<Origin>) -> Error {
        let Some(origin) = first else { return error };
        error.within("in the batch that starts here").at(self.plan.source.locate(origin))
    }
}
