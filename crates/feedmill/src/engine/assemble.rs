//! Writes a batch from its rows.
//!
//! The ops that finish a row wait until here, and run on one row at a time just before it is copied
//! into the batch. The row never leaves the processor's first cache, and only the batch is written
//! to memory, once, in its final type.

use feedmill_core::random::GOLDEN;
use feedmill_core::{DType, Element, Error, Record, Result, Value, with_items};
use feedmill_text::mask::IGNORE;

use super::apply::Scope;
use super::batcher::{Message, Planned, Rows};
use super::sheet;
use super::stack::Stack;
use super::{Purpose, Run};
use crate::op::{Action, Remainder};
use crate::plan::{Node, Plan};
use crate::source::{Origin, RowOrigins};
use crate::tally::Tally;

/// The field that tells real rows from filler.
const MASK: &str = "_mask";

/// A finished batch, or a record if the pipeline makes no batches.
#[derive(Clone, Default)]
pub(crate) struct Output {
    pub record: Record,
    /// The first row's id.
    pub id: u64,
    /// Each row's origins; none for a filler row.
    pub origins: RowOrigins,
}

pub fn assemble(run: &Run, message: Message<Planned>) -> Message<Output> {
    match message {
        Message::End(notes) => Message::End(notes),
        Message::Failed(error) => Message::Failed(error),
        Message::Batch(rows, mark, mut notes) => {
            notes.tally.rows += rows.count as u64;
            notes.tally.batches += 1;
            match run.purpose {
                Purpose::Counting(_) => Message::Batch(Output::default(), mark, notes),
                _ if run.stopped() => Message::Failed(Error::stopped()),
                _ => match write(run, rows, &mut notes.tally) {
                    Ok(output) => Message::Batch(output, mark, notes),
                    Err(error) => Message::Failed(error),
                },
            }
        }
    }
}

fn write(run: &Run, planned: Planned, tally: &mut Tally) -> Result<Output> {
    let (plan, Planned { strips, mut rows, count }) = (&*run.plan, planned);
    let (epoch, id) = match strips.first() {
        Some((sheet, range)) => (sheet.epoch, batch_id(sheet.epoch, sheet.row_id(range.start))),
        None => (rows[0].0, batch_id(rows[0].0, rows[0].1.id)),
    };
    if !plan.batching.stacks {
        let (_, row) = rows.swap_remove(0);
        let mut output =
            Output { record: row.record, id, origins: RowOrigins::from_iter([row.origins]) };
        if run.purpose == Purpose::Filler {
            output.make_filler_from(0);
        }
        return finish(run, output, epoch, tally);
    }
    let real = if run.purpose == Purpose::Filler { 0 } else { count };
    let pads = plan.batching.remainder == Some(Remainder::Pad);
    let is_plain = rows.is_empty() && real == if pads { plan.batching.size } else { count };
    let output = match is_plain.then(|| sheet::write(run, (&strips, count), tally)).flatten() {
        Some((mut record, origins)) => {
            if pads {
                record.set(MASK, vec![true; count]);
            }
            Output { record, id, origins }
        }
        None => {
            if !strips.is_empty() {
                let later = std::mem::replace(&mut rows, Vec::with_capacity(count));
                strips.into_iter().for_each(|(sheet, range)| sheet.rows(range, &mut rows));
                rows.extend(later);
            }
            stack_rows(plan, rows, real, |epoch| run.scope(epoch), tally)?
        }
    };
    finish(run, output, epoch, tally)
}

/// Runs the ops on whole batches.
#[inline]
fn finish(run: &Run, mut output: Output, epoch: u64, tally: &mut Tally) -> Result<Output> {
    let (plan, id) = (&*run.plan, output.id);
    for node in &plan.batching.after {
        let locate = |error: Error| match output.origins.first() {
            Some(origin) => {
                error.within("in the batch that starts here").at(plan.source.locate(origin))
            }
            None => error,
        };
        let apply = || run_on(node, &mut output.record, (run.scope(epoch), id), tally);
        plan.meter.time_late(node, apply).map_err(locate)?;
    }
    Ok(output)
}

/// Finishes and stacks `rows`. Under `remainder="pad"`, all after the first `real` are filler.
pub(crate) fn stack_rows<'a>(
    plan: &Plan,
    mut rows: Rows,
    real: usize,
    scope: impl Fn(u64) -> Scope<'a>,
    tally: &mut Tally,
) -> Result<Output> {
    let batching = &plan.batching;
    let pads = batching.remainder == Some(Remainder::Pad);
    if pads && rows.len() < batching.size {
        // Copies of a real row, because a model may give NaN for a row of zeros.
        rows.resize(batching.size, rows[0].clone());
    }
    let (id, mut origins) =
        (batch_id(rows[0].0, rows[0].1.id), RowOrigins::with_capacity(rows.len()));
    let mut stack = Stack::new(rows.len(), &batching.casts);
    let mut uncounted = Tally::default();
    let locate = |error: Error, origins: &[Origin]| match origins.first() {
        Some(&origin) => error.at(plan.source.locate(origin)),
        None => error,
    };
    // Where the first two rows disagree, either may be the odd one.
    let misfit = |error: Error, origins: &RowOrigins, at: usize| match origins.first() {
        Some(only) if at == 1 && !origins.row(0).is_empty() => {
            let (first, help) = (plan.source.locate(only), error.help().unwrap_or_default());
            let help = format!("the row before it, from {first}, may be the one at fault; {help}");
            error.with_help(help)
        }
        _ => error,
    };
    let mut current = (rows[0].0, scope(rows[0].0));
    for (at, (epoch, mut row)) in rows.into_iter().enumerate() {
        if epoch != current.0 {
            current = (epoch, scope(epoch));
        }
        let tally = if at < real { &mut *tally } else { &mut uncounted };
        let keyed = (current.1, row.id);
        let finish = |node: &Node| {
            plan.meter.time_late(node, || match &node.action {
                Action::Images(run) => run.apply_into(&mut stack, &mut row.record, keyed, tally),
                _ => run_on(node, &mut row.record, keyed, tally),
            })
        };
        let done = batching.late.iter().try_for_each(finish);
        let done = done.and_then(|()| stack.push(row.record).map_err(|e| misfit(e, &origins, at)));
        done.map_err(|error| locate(error.in_step("batch"), &row.origins))?;
        origins.push(row.origins);
    }
    let record = stack.finish().map_err(|(at, error)| {
        locate(misfit(error, &origins, at).in_step("batch"), origins.row(at))
    })?;
    let mut output = Output { record, id, origins };
    if pads {
        output.record.set(MASK, vec![true; output.origins.len()]);
        output.make_filler_from(real);
    }
    Ok(output)
}

/// A batch's id, from its first row's. It differs by epoch so that the copies in a cache draw apart.
fn batch_id(epoch: u64, row: u64) -> u64 {
    row.wrapping_add(epoch.wrapping_mul(GOLDEN))
}

impl Output {
    /// Turns the rows of a batch from `first` on into filler.
    fn make_filler_from(&mut self, first: usize) {
        self.origins.clear_from(first);
        // Beside labels, `mask` says which of them count.
        let labelled = self.record.get("labels").is_some();
        for (name, value) in self.record.iter_mut() {
            let Value::Array(array) = value else { continue };
            let filler = match array.dtype() {
                DType::Bool if name == MASK || labelled && name == "mask" => 0,
                DType::I8 | DType::I16 | DType::I32 | DType::I64 if is_label(name) => IGNORE,
                _ => continue,
            };
            let start = array.shape().iter().skip(1).product::<usize>() * first;
            with_items!(array.data_mut(), items => {
                items.iter_mut().skip(start).for_each(|item| *item = Element::from_i64(filler.into()));
            });
        }
    }
}

fn run_on(
    node: &Node,
    record: &mut Record,
    (scope, id): (Scope, u64),
    tally: &mut Tally,
) -> Result<()> {
    let (Action::Record(op) | Action::OnBatches(op)) = &node.action else { return Ok(()) };
    let applied = op.apply(record, &mut scope.context(node, id, tally));
    applied.map(drop).map_err(|error| error.in_step(node.step.name()))
}

fn is_label(name: &str) -> bool {
    matches!(name.rsplit('_').next(), Some("label" | "labels"))
}
