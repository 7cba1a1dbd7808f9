//! The workers' part of a check: runs the ops on each record alone, and measures it on the way.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{Error, ErrorKind, Name, Record, Result, Value};
use feedmill_image::{DecodeOptions, encoded};

use super::census::Census;
use super::control::{Sightings, Watch};
use super::fit;
use super::lengths::{Length, Unit};
use crate::engine::{Fault, Scope, Slot, Sweeper, apply, stack_rows};
use crate::op::{Action, Remainder, Stage};
use crate::plan::{Node, Plan, outside};
use crate::source::{Origin, Row};
use crate::tally::Tally;
use crate::write::{digest_record, digest_value};

/// The fields that are decoded as images if the recipe has no op to say what they are.
const IMAGES: [&str; 10] =
    ["image", "image/encoded", "jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"];

/// What one chunk has shown.
#[derive(Default)]
pub struct Found {
    pub tally: Tally,
    pub faults: Vec<Fault>,
    pub census: Census,
    pub lengths: Vec<Length>,
    pub spelt_out: Sightings,
    /// The digest of each good record that the filters keep.
    pub contents: Vec<(u64, Origin)>,
    /// The rows that fill no batch within the chunk, if any op works on batches.
    pub rows: Vec<Row>,
}

pub struct Inspector {
    pub plan: Arc<Plan>,
    /// The field whose lengths and duplicates count. Without one, whole records are compared.
    pub content: Option<Name>,
    /// The ops before the first that looks across records, and the rest.
    alone: Vec<Node>,
    together: Vec<Node>,
    /// One for each op of `alone`, if it is an `encode`.
    watches: Vec<Option<Watch>>,
    /// A row that all others must stack with.
    usual: Option<Record>,
}

impl Inspector {
    /// `records` are the first of the plan's source.
    pub fn new(plan: Plan, records: &[Record], usual: Option<Record>) -> Inspector {
        let mut alone: Vec<_> = plan.ops().cloned().collect();
        let group = alone.iter().position(|node| matches!(node.action, Action::Group(_)));
        let together = alone.split_off(group.unwrap_or(alone.len()));
        let (content, watches) = (content(&plan, records), alone.iter().map(Watch::of).collect());
        Inspector { content, plan: Arc::new(plan), alone, together, watches, usual }
    }

    /// Takes one record through the ops. Returns what is left of it.
    fn on_record(&self, row: Row, scope: Scope, found: &mut Found) -> Option<Slot> {
        let origin = *row.origins.first()?;
        found.census.add(&row.record, origin);
        let content = self.content.as_ref().and_then(|name| row.record.get(name));
        let digest = match content {
            Some(value) => {
                (*value != Value::Null && value.weight() > 0).then(|| digest_value(Key(0), value))
            }
            None => self.content.is_none().then(|| digest_record(Key(0), &row.record)),
        };
        let mut lengths = Vec::from_iter(content.and_then(Unit::measure));
        let tokens_before = found.tally.text_tokens;
        let fault = |error: Error, step: &str| {
            Some(Slot::Fault(Fault {
                error: error.in_step(step),
                origin: Some(origin),
                fatal: false,
            }))
        };
        if self.alone.is_empty() && self.together.is_empty() && self.plan.batching.after.is_empty()
        {
            for value in IMAGES.iter().filter_map(|name| row.record.find(name)) {
                if let Err(error) = decode(value, &DecodeOptions::default(), true, &mut lengths) {
                    return fault(error, "decode");
                }
            }
        }
        let mut slots = vec![Slot::Row(row)];
        for (node, watch) in self.alone.iter().zip(&self.watches) {
            if let Some((watch, row)) = watch.as_ref().zip(slots.first()?.row()) {
                found.spelt_out.look(watch, &row.record, origin);
            }
            if let Some(op) = node.image_op()
                && let Stage::Decode(options) = &op.stage
                && let Some(value) =
                    slots.first()?.row().and_then(|r| r.record.find(&op.keys.input))
                && let Err(error) =
                    decode(value, options, node.op_names().ne(["decode"]), &mut lengths)
            {
                return fault(error, node.step.name());
            }
            apply(node, &mut slots, scope, &mut found.tally);
        }
        if slots.first()?.row().is_some() {
            let tokens = found.tally.text_tokens - tokens_before;
            lengths.push((Unit::Tokens, tokens));
            found.lengths.extend(lengths.into_iter().map(|(unit, size)| Length {
                unit,
                size,
                origin,
            }));
            found.contents.extend(digest.map(|digest| (digest.0, origin)));
        }
        slots.pop()
    }

    /// Stacks `rows` and runs the ops on batches, leaving what fills none unless it is the `last`.
    pub fn on_batches(&self, rows: &mut Vec<Row>, last: bool, found: &mut Found) {
        let batching = &self.plan.batching;
        let least =
            if last && batching.remainder != Some(Remainder::Drop) { 1 } else { batching.size };
        let mut rest = std::mem::take(rows).into_iter();
        while rest.len() >= least {
            let batch: Vec<_> = rest.by_ref().take(batching.size).map(|row| (0, row)).collect();
            let origin = batch[0].1.origins.first().copied();
            let failed = self.on_batch(batch, &mut found.tally).err();
            found.faults.extend(failed.map(|error| Fault {
                fatal: error.kind() != ErrorKind::Data,
                error,
                origin,
            }));
        }
        rows.extend(rest);
    }

    fn on_batch(&self, rows: Vec<(u64, Row)>, tally: &mut Tally) -> Result<()> {
        let real = rows.len();
        let mut batch = stack_rows(&self.plan, rows, real, |_| outside(), tally)?;
        for node in &self.plan.batching.after {
            let (Action::Record(op) | Action::OnBatches(op)) = &node.action else { continue };
            let applied =
                op.apply(&mut batch.record, &mut outside().context(node, batch.id, tally));
            applied
                .map_err(|e| e.within("in the batch that starts here").in_step(node.step.name()))?;
        }
        Ok(())
    }
}

impl Sweeper for Inspector {
    type Found = Found;

    fn on_records(&self, slots: &mut Vec<Slot>, read: Tally, scope: Scope) -> Found {
        let mut found = Found { tally: read, ..Found::default() };
        for slot in std::mem::take(slots) {
            let left = match slot {
                Slot::Row(row) => self.on_record(row, scope, &mut found),
                fault => Some(fault),
            };
            match left {
                Some(Slot::Fault(fault)) => found.faults.push(fault),
                row => slots.extend(row),
            }
        }
        found
    }

    fn on_group(&self, mut slots: Vec<Slot>, scope: Scope) -> Found {
        let (mut found, batching) = (Found::default(), &self.plan.batching);
        self.together.iter().for_each(|node| apply(node, &mut slots, scope, &mut found.tally));
        if batching.size > 1 {
            fit::mark_misfits(&mut slots, self.usual.as_ref());
        }
        let mut rows = Vec::new();
        for slot in slots {
            found.tally.rows += u64::from(slot.row().is_some());
            match slot {
                Slot::Fault(fault) => found.faults.push(fault),
                Slot::Row(row) if !batching.after.is_empty() => rows.push(row),
                Slot::Row(_) => {}
            }
        }
        self.on_batches(&mut rows, false, &mut found);
        Found { rows, ..found }
    }
}

/// Notes the size of each encoded image in `value`. With `whole` it decodes them too, since an op
/// that crops would miss damage below its last row. Anything else in it is left to the op.
fn decode(
    value: &Value,
    options: &DecodeOptions,
    whole: bool,
    lengths: &mut Vec<(Unit, u64)>,
) -> Result<()> {
    if let Value::List(items) = value {
        return items.iter().try_for_each(|item| decode(item, options, whole, lengths));
    }
    let Ok(bytes) = encoded(value) else { return Ok(()) };
    if whole {
        feedmill_image::decode(bytes, options)?;
    }
    if let Ok(size) = feedmill_image::size(bytes, options) {
        lengths.extend([(Unit::Width, size.width as u64), (Unit::Height, size.height as u64)]);
    }
    Ok(())
}

/// The field that a record is about: a page's words, else its largest bytes, else `text`, else the
/// largest that is more than a number.
fn content(plan: &Plan, records: &[Record]) -> Option<Name> {
    let mut fields: Vec<(&Name, u8, usize)> = Vec::new();
    for (name, value) in records.iter().flat_map(Record::iter) {
        let rank = match value {
            _ if !plan.wanted.contains(name) => continue,
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => continue,
            Value::List(_) if name == "words" => 3,
            _ if encoded(value).is_ok() => 2,
            _ => u8::from(name == "text"),
        };
        match fields.iter_mut().find(|field| field.0 == name) {
            Some(field) => field.2 += value.weight(),
            None => fields.push((name, rank, value.weight())),
        }
    }
    fields.into_iter().max_by_key(|&(_, rank, weight)| (rank, weight)).map(|field| field.0.clone())
}
