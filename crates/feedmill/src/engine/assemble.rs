//! Writes a batch from its rows.
//!
//! The ops that finish a row wait until here, and run on one row at a time just before it is copied
//! into the batch. The row never leaves the processor's first cache, and only the batch is written
//! to memory, once, in its final type.

use feedmill_core::random::GOLDEN;
use feedmill_core::{DType, Element, Error, Record, Result, Value, with_items};
use feedmill_text::mask::IGNORE;

use super::apply::Scope;
use super::batcher::{Message, Rows};
use super::stack::Stack;
use super::{Purpose, Run};
use crate::op::{Action, Remainder};
use crate::plan::{Node, Plan};
use crate::source::Origins;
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
    pub origins: Vec<Origins>,
}

pub fn assemble(run: &Run, message: Message<Rows>) -> Message<Output> {
    match message {
        Message::End(notes) => Message::End(notes),
        Message::Failed(error) => Message::Failed(error),
        Message::Batch(rows, mark, mut notes) => {
            notes.tally.rows += rows.len() as u64;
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

fn write(run: &Run, mut rows: Rows, tally: &mut Tally) -> Result<Output> {
    let (plan, epoch, id) = (&*run.plan, rows[0].0, first_id(&rows));
    if !plan.batching.stacks {
        let (_, row) = rows.swap_remove(0);
        let mut output = Output { record: row.record, id, origins: vec![row.origins] };
        if run.purpose == Purpose::Filler {
            output.make_filler_from(0);
        }
        return Ok(output);
    }
    let real = if run.purpose == Purpose::Filler { 0 } else { rows.len() };
    let mut output = stack_rows(plan, rows, real, |epoch| run.scope(epoch), tally)?;
    for node in &plan.batching.after {
        let locate = |error: Error| match output.origins.iter().flatten().next() {
            Some(&origin) => {
                error.within("in the batch that starts here").at(plan.source.locate(origin))
            }
            None => error,
        };
        run_on(node, &mut output.record, (run.scope(epoch), id), tally).map_err(locate)?;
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
    if let ([Node { action: Action::Record(op), .. }], true) =
        (&batching.late[..], !pads && real == rows.len())
        && let Some(record) =
            op.write_batch(&mut rows.iter().map(|(_, row)| &row.record), &batching.casts, tally)
    {
        let (id, origins) = (first_id(&rows), rows.into_iter().map(|(_, row)| row.origins));
        return Ok(Output { record, id, origins: origins.collect() });
    }
    if pads && rows.len() < batching.size {
        // Copies of a real row, because a model may give NaN for a row of zeros.
        rows.resize(batching.size, rows[0].clone());
    }
    let (id, mut origins) = (first_id(&rows), Vec::with_capacity(rows.len()));
    let mut stack = Stack::new(rows.len(), &batching.casts);
    let mut uncounted = Tally::default();
    let locate = |error: Error, origins: &Origins| match origins.first() {
        Some(&origin) => error.at(plan.source.locate(origin)),
        None => error,
    };
    let mut current = (rows[0].0, scope(rows[0].0));
    for (at, (epoch, mut row)) in rows.into_iter().enumerate() {
        if epoch != current.0 {
            current = (epoch, scope(epoch));
        }
        let tally = if at < real { &mut *tally } else { &mut uncounted };
        let keyed = (current.1, row.id);
        let finish = |node: &Node| match &node.action {
            Action::Images(run) => run.apply_into(&mut stack, &mut row.record, keyed, tally),
            _ => run_on(node, &mut row.record, keyed, tally),
        };
        let done = batching.late.iter().try_for_each(finish).and_then(|()| stack.push(row.record));
        done.map_err(|error| locate(error.in_step("batch"), &row.origins))?;
        origins.push(row.origins);
    }
    let record =
        stack.finish().map_err(|(at, error)| locate(error.in_step("batch"), &origins[at]))?;
    let mut output = Output { record, id, origins };
    if pads {
        output.record.set(MASK, vec![true; output.origins.len()]);
        output.make_filler_from(real);
    }
    Ok(output)
}

/// The first row's id, which differs by epoch so that the copies in a cache draw apart.
fn first_id(rows: &Rows) -> u64 {
    rows[0].1.id.wrapping_add(rows[0].0.wrapping_mul(GOLDEN))
}

impl Output {
    /// Turns the rows of a batch from `first` on into filler.
    fn make_filler_from(&mut self, first: usize) {
        self.origins.iter_mut().skip(first).for_each(Origins::clear);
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
