//! Tries a plan on its first records, to find a wrong field before the run and to learn schemas.

use std::collections::HashSet;
use std::ops::ControlFlow;

use feedmill_core::wording::{count, did_you_mean, list, nearest};
use feedmill_core::{Error, ErrorKind, Fields, Result, Schema, memory};

use super::scan::outside;
use super::{Batching, Node, Plan};
use crate::engine::{Slot, apply, decode};
use crate::op::{Action, Remainder};
use crate::ops::former_key;
use crate::source::{Row, scan};
use crate::tally::Tally;

/// How many records, or else bytes, a trial takes.
pub(super) type Sample = (u64, u64);

/// Enough to pass a good pipeline.
pub(super) const QUICK: Sample = (4, 32 << 10);

/// Enough to be sure that a field is not merely rare.
pub(super) const THOROUGH: Sample = (4096, 1 << 20);

/// What a trial that passed has found.
pub(super) struct Tried {
    /// The digest of the first record, which tells apart sources whose files look alike.
    pub head: u64,
    /// What the ops before `batch` made of the first records.
    pub rows: Vec<Row>,
    /// The warnings for names that look misspelt.
    pub doubts: Vec<String>,
    /// The `holdout` that splits these records as version 1 of the state did, if the default does not.
    pub former_call: Option<String>,
}

pub(super) fn check(plan: &Plan) -> Result<Tried> {
    let trial = |sample| Trial::new(plan, sample)?.run_all();
    // A mix holds a few rows of each source, and all count for how `holdout` splits.
    let first = if plan.mixture.is_some() && plan.ops().any(is_holdout) { THOROUGH } else { QUICK };
    let quick = trial(first).ok().filter(|trial| trial.doubts.is_empty());
    let Trial { head, slots, doubts, former_call, .. } =
        quick.map_or_else(|| trial(THOROUGH), Ok)?;
    let rows = slots.iter().filter_map(Slot::row).cloned().collect();
    Ok(Tried { head: head.unwrap_or(0), rows, doubts, former_call })
}

fn is_holdout(node: &Node) -> bool {
    node.step.name() == "holdout"
}

/// Refuses a batch that memory cannot hold, going by the smallest of the first `rows`. A finite
/// stream's batch is as large as its data at most, unless it is padded.
pub(super) fn batch_fits(plan: &Plan, nodes: &[Node], rows: &[Row]) -> Result<()> {
    let Batching { stacks, size, remainder, per_epoch, .. } = plan.batching;
    let cut_short = per_epoch || plan.epochs.is_some() || plan.takes_rows();
    let row_bytes = rows.iter().map(|row| row.record.weight() + size_of::<Row>()).min();
    let batch = nodes.iter().rfind(|node| matches!(node.action, Action::Batch { .. }));
    match row_bytes.zip(batch) {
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
    doubts: Vec<String>,
    former_call: Option<String>,
}

impl<'a> Trial<'a> {
    pub fn new(plan: &'a Plan, (records, bytes): Sample) -> Result<Trial<'a>> {
        let (mut slots, mut tally, mut head) = (Vec::new(), Tally::default(), None);
        let scanned = scan(&*plan.source, &plan.layout, &Fields::ALL, |piece, _| {
            for entry in &piece.entries {
                head.get_or_insert_with(|| plan.source.digest(piece, entry));
                slots.extend(decode(&*plan.source, (piece, Some(entry)), &Fields::ALL, &mut tally));
                if tally.records >= records || tally.bytes >= bytes {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        });
        scanned.map_err(|error| error.in_step("read"))?;
        Ok(Trial { plan, slots, head, doubts: Vec::new(), former_call: None })
    }

    pub fn schema(&self) -> Schema {
        Schema::of(self.slots.iter().filter_map(Slot::row).map(|row| &row.record))
    }

    /// Runs the ops that come before `batch`.
    pub fn run_all(mut self) -> Result<Trial<'a>> {
        let plan = self.plan;
        plan.ops().chain(&plan.batching.late).try_for_each(|node| self.run(node))?;
        if let Some(first) = plan.batching.after.first() {
            self.doubts.extend(misspelt(first, &self.schema()));
        }
        Ok(self)
    }

    /// Applies an op, at first to one record alone if it can, to see that memory holds them all.
    fn apply(&mut self, node: &Node) -> Result<()> {
        if matches!(node.action, Action::Group(_)) {
            apply(node, &mut self.slots, outside(), &mut Tally::default());
            return Ok(());
        }
        let mut rest = self.slots.split_off(self.slots.len().min(1));
        apply(node, &mut self.slots, outside(), &mut Tally::default());
        if let Some(row) = self.slots.first().and_then(Slot::row) {
            memory::check(row.record.weight() as u64 * QUICK.0, "a run of a few such rows")
                .map_err(|error| node.step.mark(error))?;
        }
        apply(node, &mut rest, outside(), &mut Tally::default());
        self.slots.append(&mut rest);
        Ok(())
    }

    /// Runs one op. Bad records are left for the run to report, in order, unless all lack a field.
    pub fn run(&mut self, node: &Node) -> Result<()> {
        self.slots.retain(|slot| slot.row().is_some());
        let (schema, tried) = (self.schema(), self.slots.len());
        self.doubts.extend(misspelt(node, &schema));
        if let Action::Record(op) = &node.action
            && let Some(key) = self
                .slots
                .iter()
                .filter_map(Slot::row)
                .find_map(|row| former_key(&**op, &row.record))
        {
            self.former_call = Some(format!("holdout(..., key={key:?})"));
        }
        self.apply(node)?;
        if matches!(node.action, Action::Group(_)) {
            // A few rows show the schema, and a long document may have made thousands.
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
        let help = did_you_mean(field, schema.names()).or(first.error.help().map(String::from));
        let mut error = Error::recipe(cause).with_help(help);
        if let Some(origin) = first.origin {
            error = error.within(self.plan.source.locate(origin));
        }
        let names_field = |arg: &&crate::recipe::Arg| {
            arg.value.as_str().is_some_and(|text| text == field || text == format!("len({field})"))
        };
        let label = format!("the fields are {}", list(schema.names(), "and"));
        Err(node.step.mark_arg(error, node.step.args.iter().find(names_field), &label))
    }
}

/// The warnings for a `keep` or `drop` that names no field, but nearly does. Those ops pass over
/// absent fields, as big_vision's strings need.
fn misspelt(node: &Node, schema: &Schema) -> Vec<String> {
    let step = node.step.name();
    if !matches!(step, "keep" | "drop") || node.is_of_task() {
        return Vec::new();
    }
    let args = node.step.args.iter().map(|arg| &arg.value);
    let values = args.flat_map(|value| value.items().unwrap_or(std::slice::from_ref(value)));
    let named: Vec<_> = values.filter_map(|value| value.as_str()).collect();
    let is_named: HashSet<_> = named.iter().collect();
    let fields = schema.names().flat_map(|name| [name, name.split('/').next().unwrap_or(name)]);
    let doubt = |name: &&str| {
        // A slip changes the length little: `image_page` is no misspelling of `page`.
        let others = fields.clone().filter(|field| !is_named.contains(field));
        let near = nearest(name, others.filter(|field| field.len().abs_diff(name.len()) <= 2))?;
        let (name, near) = (name.escape_debug(), near.escape_debug());
        Some(format!(
            "`{step}` names `{name}`, which the first records lack: did you mean `{near}`?"
        ))
    };
    // Each absent name is compared with every field.
    const MOST_DOUBTED: usize = 64;
    let present: HashSet<_> = fields.clone().collect();
    let absent = named.iter().filter(|name| !present.contains(**name));
    absent.take(MOST_DOUBTED).filter_map(doubt).collect()
}
