//! Tries a plan on its first records, to find a wrong field before the run and to learn its fields.

use std::ops::ControlFlow;

use feedmill_core::wording::{count, did_you_mean, list};
use feedmill_core::{Error, ErrorKind, FieldSummary, Fields, Result, memory};
use feedmill_formats::Piece;
use feedmill_op::source::{Row, digest_record, scan};
use feedmill_op::{Action, Findings, Node, Remainder, Tally};

use crate::execute::{Scope, Slot, apply, decode};
use crate::plan::{Batching, Plan};

/// How many records, or else bytes, a trial takes.
pub(super) type Sample = (u64, u64);

/// Enough to pass a good pipeline.
pub(super) const QUICK: Sample = (4, 32 << 10);

/// Enough for some records to pass the filters before a user's function, which may be slow.
pub(super) const PAST_FILTERS: Sample = (256, 1 << 20);

/// Enough to be sure that a field is not merely rare.
pub(super) const THOROUGH: Sample = (4096, 1 << 20);

/// What a trial that passed has found.
pub(super) struct TrialOutcome {
    /// The digest of the first record, which tells apart sources whose files look alike.
    pub head: u64,
    /// What the ops before `batch` made of the first records.
    pub rows: Vec<Row>,
    /// How many records those were, and their bytes.
    pub read: Tally,
    pub findings: Findings,
}

pub(super) fn check(plan: &Plan) -> Result<TrialOutcome> {
    let trial = |sample| Trial::new(plan, sample)?.run_all();
    // A mix holds a few rows of each source, and the ops should see those of all.
    let first = if plan.mixture.is_some() { THOROUGH } else { QUICK };
    let quick = trial(first).and_then(|tried| {
        if tried.missed_function && first == QUICK { trial(PAST_FILTERS) } else { Ok(tried) }
    });
    let quick = quick.ok().filter(|trial| trial.findings.warnings.is_empty());
    let Trial { head, slots, read, mut findings, impure, .. } =
        quick.map_or_else(|| trial(THOROUGH), Ok)?;
    findings.warnings.extend(impure);
    let rows = slots.iter().filter_map(Slot::row).cloned().collect();
    Ok(TrialOutcome { head: head.unwrap_or(0), rows, read, findings })
}

/// Refuses a batch that memory cannot hold, going by the smallest of the first `rows`. A finite
/// stream's batch is as large as its data at most, unless it is padded.
pub(super) fn batch_fits(plan: &Plan, nodes: &[Node], rows: &[Row]) -> Result<()> {
    let Batching { stacks, size, remainder, per_epoch, .. } = plan.batching;
    let cut_short = per_epoch || plan.epochs.is_some() || plan.takes_rows();
    let row_bytes = rows.iter().map(|row| row.record.weight() + size_of::<Row>()).min();
    let batch = nodes.iter().rfind(|node| node.is_batch());
    match row_bytes.zip(batch).filter(|_| plan.batching.budget.is_none()) {
        Some((row_bytes, batch)) if stacks && (!cut_short || remainder == Some(Remainder::Pad)) => {
            let what = format!("a batch of {}", count(size as u64, "row"));
            memory::check((size as u64).saturating_mul(row_bytes as u64), what)
                .map_err(|error| batch.step.mark(error.hint("lower the size")))
        }
        _ => Ok(()),
    }
}

/// The first records, at some step of the pipeline.
pub(super) struct Trial<'a> {
    plan: &'a Plan,
    pub slots: Vec<Slot>,
    head: Option<u64>,
    read: Tally,
    findings: Findings,
    /// Whether a user's function got no record, and a warning for each that does not repeat itself.
    missed_function: bool,
    impure: Vec<String>,
}

impl<'a> Trial<'a> {
    pub fn new(plan: &'a Plan, (records, bytes): Sample) -> Result<Trial<'a>> {
        let (mut slots, mut tally, mut head) = (Vec::new(), Tally::default(), None);
        let mut take = |piece: &Piece, _| {
            for entry in &piece.entries {
                head.get_or_insert_with(|| plan.source.digest(piece, entry));
                slots.extend(decode(&*plan.source, (piece, Some(entry)), &Fields::ALL, &mut tally));
                if tally.records >= records || tally.bytes >= bytes {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let scanned = plan.source.stand_in().and_then(|stand_in| match stand_in {
            Some(piece) => take(&piece, (0, 0)).map(drop),
            None => scan(&*plan.source, &plan.layout, &Fields::ALL, take).map(drop),
        });
        scanned.map_err(|error| error.in_step("read"))?;
        let (findings, missed_function, impure) = Default::default();
        Ok(Trial { plan, slots, head, read: tally, findings, missed_function, impure })
    }

    pub fn summary(&self) -> FieldSummary {
        FieldSummary::of(self.slots.iter().filter_map(Slot::row).map(|row| &row.record))
    }

    /// Runs the ops that come before `batch`.
    pub fn run_all(mut self) -> Result<Trial<'a>> {
        let plan = self.plan;
        plan.ops().chain(&plan.batching.late).try_for_each(|node| self.run(node))?;
        plan.batching.after.iter().take(1).try_for_each(|node| self.examine(node))?;
        plan.batching.pad.iter().try_for_each(|node| self.run(node))?;
        Ok(self)
    }

    /// Shows an op the records that come to it. A task's own ops have no slips to warn of.
    fn examine(&mut self, node: &Node) -> Result<()> {
        let sample: Vec<_> =
            self.slots.iter().filter_map(Slot::row).map(|row| &row.record).collect();
        match &node.action {
            Action::Pack(op) => op.examine(&sample).map_err(|error| node.step.mark(error))?,
            Action::Map(op) if !node.is_of_task() => op.examine(&sample, &mut self.findings),
            _ => {}
        }
        Ok(())
    }

    /// Applies an op, at first to one record alone if it can, to see that memory holds them all.
    fn apply(&mut self, node: &Node) -> Result<()> {
        if node.packs() {
            apply(node, &mut self.slots, Scope::outside(), &mut Tally::default());
            return Ok(());
        }
        let mut rest = self.slots.split_off(self.slots.len().min(1));
        let first = node.is_function().then(|| self.slots.clone());
        apply(node, &mut self.slots, Scope::outside(), &mut Tally::default());
        if let Some(first) = first {
            self.missed_function |= first.is_empty();
            self.impure.extend(impurity(node, first, &self.slots));
        }
        if let Some(row) = self.slots.first().and_then(Slot::row) {
            memory::check(row.record.weight() as u64 * QUICK.0, "a run of a few such rows")
                .map_err(|error| node.step.mark(error))?;
        }
        apply(node, &mut rest, Scope::outside(), &mut Tally::default());
        self.slots.append(&mut rest);
        Ok(())
    }

    /// Runs one op. Bad records are left for the run to report, in order, unless all lack a field.
    pub fn run(&mut self, node: &Node) -> Result<()> {
        self.slots.retain(|slot| slot.row().is_some());
        let (summary, tried) = (self.summary(), self.slots.len());
        self.examine(node)?;
        self.apply(node)?;
        if node.packs() {
            // A few rows show the fields, and a long document may have made thousands.
            let mut rows = 0..8;
            self.slots.retain(|slot| slot.row().is_none() || rows.next().is_some());
        }
        let faults: Vec<_> = self.slots.iter().filter_map(Slot::fault).collect();
        if let Some(fault) = faults.iter().find(|fault| fault.error.kind() == ErrorKind::Recipe) {
            return Err(node.step.mark(fault.error.clone()));
        }
        let Some((first, field)) =
            faults.first().and_then(|fault| Some((fault, fault.error.field()?)))
        else {
            return Ok(());
        };
        if faults.len() < tried || faults.iter().any(|fault| fault.error.field() != Some(field)) {
            return Ok(());
        }
        let cause =
            format!("`{}` needs the field `{field}`, which these records lack", node.step.name());
        let help = did_you_mean(field, summary.names()).or(first.error.help().map(String::from));
        let mut error = Error::recipe(cause).with_help(help);
        if let Some(origin) = first.origin {
            error = error.within(self.plan.source.locate(origin));
        }
        let names_field = |arg: &&feedmill_op::Arg| {
            arg.value.as_str().is_some_and(|text| text == field || text == format!("len({field})"))
        };
        let label = format!("the fields are {}", list(summary.names(), "and"));
        Err(node.step.mark_arg(error, node.step.args.iter().find(names_field), &label))
    }
}

/// A warning if the function of `node` makes something else of `slots` than it `made` before.
fn impurity(node: &Node, mut slots: Vec<Slot>, made: &[Slot]) -> Option<String> {
    let digests = |slots: &[Slot]| -> Option<Vec<u64>> {
        slots.iter().map(|slot| Some(digest_record(&slot.row()?.record))).collect()
    };
    let before = digests(made)?;
    apply(node, &mut slots, Scope::outside(), &mut Tally::default());
    (digests(&slots)? != before).then(|| {
        format!(
            "`{}` gave two results for one record, so the batches will not repeat; if it draws, give \
             the function an `rng` parameter, and seed its generator from that",
            node.step.name()
        )
    })
}
