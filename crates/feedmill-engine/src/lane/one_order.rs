//! A lane in the one order. Its batches follow from their numbers, so each task reads its own rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::sequences::{Fill, RowPlan, RowSpan, Sequences, TokenColumn};
use feedmill_core::{Error, Name, Result};
use feedmill_formats::tokens::{LinePiece, TokenBuffer, TokenFiles};
use feedmill_op::report::Notes;
use feedmill_op::source::{Origin, Row};
use feedmill_op::{Node, Tally};
use feedmill_storage::{fetch_all, watching};

use super::Run;
use super::batcher::{BUNDLE_BYTES, Message, Planned};
use super::chain::LaneContext;
use super::checkpoint::Checkpoint;
use super::ordered_queue::Sender;
use super::pool::Priority;
use super::threads::{Bundle, places, write_bundle};
use crate::cursor::OrderStart;
use crate::execute::{GroupBuilder, PackedRows, Slot, apply, unpack};
use crate::meter::Work;
use crate::plan::{OneOrder, OrderedPart, PhaseWork};
use crate::schedule::{Schedule, ScheduledRow, ScheduledStage};

const INPUT_IDS: Name = Name::new_inline("input_ids");

/// The most batches that one task writes, however small they are. Each of their rows is a read.
const MOST_BUNDLED: usize = 32;

/// What the tasks of one lane share.
struct OrderedLane {
    run: Arc<Run>,
    schedule: Schedule,
    first_row: u64,
    /// For each stage, its run and the number of its first file.
    stages: Vec<(Run, u32)>,
    /// It is the same after every batch, since the number of batches says the rest.
    checkpoint: Checkpoint,
    batch_bytes: AtomicUsize,
    is_remote: bool,
}

fn order_of(run: &Run) -> &OneOrder {
    run.plan.one_order.as_ref().expect("only a plan in the one order has such lanes")
}

/// Has the pool write the lane's batches from `start` on, until they end or no one listens.
pub(super) fn write_batches(lane: &LaneContext, start: &OrderStart, sender: &Sender<Bundle>) {
    let (run, order) = (&lane.run, order_of(&lane.run));
    let send = |message| {
        sender
            .reserve(usize::MAX)
            .into_iter()
            .zip([message])
            .for_each(|(ticket, it)| ticket.fill(vec![it]))
    };
    let schedule = match Schedule::new(order, start.edit.as_ref()) {
        Ok(schedule) => schedule,
        Err(error) => return send(Message::Failed(error)),
    };
    let mut parts = order.stages.iter().flat_map(|stage| &stage.parts);
    let shared = Arc::new(OrderedLane {
        run: Arc::clone(run),
        schedule,
        first_row: start.rows,
        stages: match run.plan.stages() {
            [] => vec![(Run::clone(run), 0)],
            _ => run
                .plan
                .parts()
                .iter()
                .map(|part| (run.with_plan(&part.plan), part.first_file))
                .collect(),
        },
        checkpoint: Checkpoint::at(lane.start.position.clone(), lane.start.left.clone()),
        batch_bytes: AtomicUsize::new(usize::MAX),
        is_remote: parts.any(|part| part.line.files().files[0].object().is_remote()),
    });
    let (lanes, total) = (run.lanes as u64, shared.schedule.batches(start.rows));
    let mut numbers =
        (lane.start.batches * lanes + lane.start.lane as u64..total).step_by(run.lanes);
    // Tasks that wait for a network run on the readers, of which there are many.
    let pool = if shared.is_remote { &run.readers } else { &run.pool };
    loop {
        let bytes = shared.batch_bytes.load(Ordering::Relaxed);
        let count =
            if shared.is_remote { 1 } else { (BUNDLE_BYTES / bytes).clamp(1, MOST_BUNDLED) };
        let own: Vec<_> = numbers.by_ref().take(count).collect();
        let Some(ticket) = (!own.is_empty()).then(|| sender.reserve(places(run, bytes))).flatten()
        else {
            break;
        };
        let shared = Arc::clone(&shared);
        let write = move || own.into_iter().flat_map(|number| shared.batch(number)).collect();
        pool.start(Priority::Assemble, write, |bundle| {
            ticket.fill(bundle.unwrap_or_else(|error| vec![Message::Failed(error)]));
        });
    }
    let rows = shared.schedule.stages.last().map_or(0, |last| last.rows.end);
    send(Message::End(Notes { arrived: if total == 0 { rows } else { 0 }, ..Notes::default() }));
}

impl OrderedLane {
    fn batch(&self, number: u64) -> Bundle {
        let (stage, rows) =
            self.schedule.batch(self.first_row, number).expect("the pass has this batch");
        let ((run, first_file), mut notes) = (&self.stages[stage.index], Notes::default());
        let stopper = Arc::clone(&self.run);
        let watch = self.is_remote.then(|| Arc::new(move || stopper.check()) as _);
        let read = || watching(watch, || self.read(run, stage, rows, &mut notes.tally));
        let message = match run.check().and_then(|()| run.plan.meter.time(Work::Parse, read)) {
            Ok(planned) => {
                notes.arrived = planned.count as u64;
                Message::Batch(planned, self.checkpoint.clone(), notes)
            }
            Err(error) => Message::Failed(error),
        };
        write_bundle(run, *first_file, vec![message], &self.batch_bytes)
    }

    /// Reads these `rows`: those of one source together, or from a bucket each on its own.
    fn read(
        &self,
        run: &Run,
        stage: &ScheduledStage,
        rows: Range<u64>,
        tally: &mut Tally,
    ) -> Result<Planned> {
        let (order, mut runs) = (order_of(&self.run), Vec::new());
        let pass = (run.seed, run.epochs.start);
        let rows: Vec<_> = rows.map(|row| stage.row(order, row, pass, &mut runs)).collect();
        let group_of = |at: usize| (rows[at].part, if self.is_remote { at } else { 0 });
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        (0..rows.len()).for_each(|at| groups.entry(group_of(at)).or_default().push(&rows[at]));
        let (groups, parts) = (Vec::from_iter(groups), &order.stages[stage.index].parts);
        let read = fetch_all(self.is_remote, &groups, |((part, _), rows)| {
            read_rows(run, &parts[*part], rows, &runs)
        })?;
        read.iter().for_each(|(_, more)| *tally += *more);
        let mut packed: BTreeMap<_, _> = groups.iter().map(|group| group.0).zip(read).collect();

        let (mut planned, mut at) = (Planned { slots: Vec::new(), count: rows.len() }, 0);
        for alike in rows.chunk_by(|a, b| (a.part, a.epoch) == (b.part, b.epoch) && !self.is_remote)
        {
            let (rest, _) = packed.get_mut(&group_of(at)).expect("each row has a group");
            let (part, epoch) = (&parts[alike[0].part], alike[0].epoch);
            let mut slots = vec![Slot::Packed(rest.take_front(alike.len()))];
            if !run.plan.batching.takes_packed || !part.after.is_empty() {
                slots = unpack(slots);
                run_ops(run, epoch, &part.after, &mut slots, tally)?;
            }
            planned.slots.extend(slots.into_iter().map(|slot| (epoch, slot)));
            at += alike.len();
        }
        Ok(planned)
    }
}

/// Runs `nodes` on records. None can be skipped, since every later row would then move.
fn run_ops(
    run: &Run,
    epoch: u64,
    nodes: &[Node],
    slots: &mut Vec<Slot>,
    tally: &mut Tally,
) -> Result<()> {
    let (plan, scope) = (&*run.plan, run.scope(epoch));
    match &run.observer {
        Some(observer) => {
            drop(observer.run_phase(PhaseWork { plan, is_first: true, nodes, slots, scope, tally }))
        }
        None => nodes
            .iter()
            .for_each(|node| plan.meter.time_op(node, || apply(node, slots, scope, tally))),
    }
    run.check()?;
    slots
        .iter()
        .find_map(Slot::fault)
        .map_or(Ok(()), |fault| Err(fault.clone().located(&*plan.source)))
}

/// Some `rows` of one `part`, whose tokens are among these `runs`.
fn read_rows(
    run: &Run,
    part: &OrderedPart,
    rows: &[&ScheduledRow],
    runs: &[Range<u64>],
) -> Result<(PackedRows, Tally)> {
    let [start, end] = &part.cutting.around_row;
    let mut plan = RowPlan::new([&start[..], end].concat(), vec![Fill::Nearest]);
    let (before, after) = (start.len() as u32, end.len() as u32);
    let room = rows.len() * (part.cutting.stride + part.cutting.overlap);
    let mut buffer = TokenBuffer::new(room, part.is_masked);
    for row in rows {
        let (first, mut done) = (buffer.pieces.len(), buffer.ids.len());
        let mut own = runs[row.runs.clone()].iter();
        own.try_for_each(|run| part.line.read(run.clone(), &mut buffer))
            .map_err(|error| error.in_step("read"))?;
        let span = |(document, piece): (usize, &LinePiece)| RowSpan {
            document,
            tokens: 0..piece.end - std::mem::replace(&mut done, piece.end),
            before: 0..if document == first { before } else { 0 },
            after: before..before + if document + 1 == buffer.pieces.len() { after } else { 0 },
        };
        plan.push(buffer.pieces.iter().enumerate().skip(first).map(span), 0);
    }

    let TokenBuffer { ids, mask, pieces, bytes, .. } = buffer;
    let mut tally = Tally { records: pieces.len() as u64, bytes, ..Tally::default() };
    let ends: Vec<_> = pieces.iter().map(|piece| piece.end).collect();
    let mask = mask.map(|mask| TokenColumn::new(TokenFiles::LOSS_MASK, mask, ends.clone()));
    let mut group = GroupBuilder::new(&part.packer);
    group.documents = Sequences::of_column(TokenColumn::new(INPUT_IDS, ids, ends));
    mask.into_iter().for_each(|mask| group.documents.set(mask));
    let origin = |&LinePiece { file, numbered, at, .. }| Origin {
        file: file + part.first_file,
        numbered,
        at,
    };

    let pass_on = |node: &Node| {
        let (op, cx) = (
            node.record_op().expect("it is a map"),
            &mut run.scope(0).context(node, 0, &mut tally),
        );
        run.plan.meter.time_op(node, || op.apply_to_sequences(&mut group.documents, &[], cx))
    };
    let passed =
        if run.observer.is_some() { Ok(()) } else { part.before.iter().try_for_each(pass_on) };
    if passed.is_ok() && run.observer.is_none() {
        group.origins = pieces.iter().map(|piece| [origin(piece)]).collect();
    } else {
        // As records, the runs show which of them is at fault, and an observer can follow them.
        let records = group.documents.clone().into_records().zip(&pieces);
        let row =
            |(record, piece)| Slot::Row(Row::new(record, 0, [origin(piece)].into_iter().collect()));
        let mut slots = records.map(row).collect();
        run_ops(run, 0, &part.before, &mut slots, &mut tally)?;
        passed.map_err(|error: Error| error.in_step(part.packer.step.name()))?;
        group.origins = slots.iter().filter_map(Slot::row).map(|row| row.origins.clone()).collect();
    }
    Ok((group.into_rows(plan, rows.iter().map(|row| row.id).collect()), tally))
}
