//! The workers' part of a check: runs the ops on each record alone, and measures it on the way.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{Error, ErrorKind, Name, Record, Result, Value};
use feedmill_engine::execute::{Fault, Scope, Slot, apply};
use feedmill_engine::lane::{BatchWriter, bucket};
use feedmill_engine::plan::{Observation, Observer, PhaseWork, Plan};
use feedmill_image::{DecodeOptions, encoded};
use feedmill_op::source::{Origin, Row};
use feedmill_op::{ImageStage, Node, Remainder, Tally};

use super::control::{ControlFinder, SpeltOutCounter};
use super::fit;
use super::lengths::Unit;
use super::types::TypeCounter;
use crate::write::{digest_record, digest_value};

/// The fields that are decoded as images if the recipe has no op to say what they are.
const IMAGES: [&str; 10] =
    ["image", "image/encoded", "jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"];

/// What one chunk has shown.
#[derive(Default)]
pub struct ChunkReport {
    pub tally: Tally,
    pub faults: Vec<Fault>,
    pub types: TypeCounter,
    pub lengths: Vec<(Unit, u64, Origin)>,
    pub spelt_out: SpeltOutCounter,
    /// The digest of each good record that the filters keep.
    pub contents: Vec<(u64, Origin)>,
    /// The rows that fill no batch within the chunk, if any op works on batches.
    pub rows: Vec<Row>,
}

pub struct Inspector {
    pub plan: Arc<Plan>,
    /// The field whose lengths and duplicates count. Without one, whole records are compared.
    pub content: Option<Name>,
    /// One for each op before any packer, if it is an `encode`.
    watches: Vec<Option<ControlFinder>>,
    /// A row that all others must stack with.
    usual: Option<Record>,
}

impl Inspector {
    /// `records` are the first of the plan's source.
    pub fn new(plan: Plan, records: &[Record], usual: Option<Record>) -> Inspector {
        let watches = plan.phases[0].nodes().iter().map(ControlFinder::of).collect();
        Inspector { content: content(&plan, records), plan: Arc::new(plan), watches, usual }
    }

    /// Takes one record through the ops. Returns what is left of it.
    fn on_record(&self, row: Row, scope: Scope, found: &mut ChunkReport) -> Option<Vec<Slot>> {
        let origin = *row.origins.first()?;
        found.types.add(&row.record, origin);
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
            let (error, origin) = (error.in_step(step), Some(origin));
            Some(vec![Slot::Fault(Fault::new(error, origin, false))])
        };
        if self.plan.ops().next().is_none() && self.plan.batching.after.is_empty() {
            for value in IMAGES.iter().filter_map(|name| row.record.find(name)) {
                if let Err(error) = decode(value, &DecodeOptions::default(), true, &mut lengths) {
                    return fault(error, "decode");
                }
            }
        }
        let mut slots = vec![Slot::Row(row)];
        for (node, watch) in self.plan.phases[0].nodes().iter().zip(&self.watches) {
            if let Some((watch, row)) = watch.as_ref().zip(slots.first()?.row()) {
                found.spelt_out.look(watch, &row.record, origin);
            }
            if let Some(op) = node.image_op()
                && let ImageStage::Decode(options) = &op.stage
                && let Some(value) =
                    slots.first()?.row().and_then(|r| r.record.find(&op.keys.input))
                && let Err(error) = decode(value, options, node.op.name() != "decode", &mut lengths)
            {
                return fault(error, node.step.name());
            }
            apply(node, &mut slots, scope, &mut found.tally);
        }
        if slots.first()?.row().is_some() {
            let tokens = found.tally.text_tokens - tokens_before;
            lengths.push((Unit::Tokens, tokens));
            found.lengths.extend(lengths.into_iter().map(|(unit, size)| (unit, size, origin)));
            found.contents.extend(digest.map(|digest| (digest.0, origin)));
        }
        Some(slots)
    }

    /// Stacks `rows` and runs the ops on batches, leaving what fills none unless it is the `last`.
    pub fn on_batches(&self, rows: &mut Vec<Row>, last: bool, found: &mut ChunkReport) {
        let batching = &self.plan.batching;
        let least =
            if last && batching.remainder != Some(Remainder::Drop) { 1 } else { batching.size };
        let mut rest = std::mem::take(rows).into_iter();
        while rest.len() >= least {
            self.on_batch(rest.by_ref().take(batching.size).collect(), found);
        }
        rows.extend(rest);
    }

    fn on_batch(&self, rows: Vec<Row>, found: &mut ChunkReport) {
        let (origin, real, scope) =
            (rows[0].origins.first().copied(), rows.len(), Scope::outside());
        let rows = rows.into_iter().map(|row| (0, row)).collect();
        let mut writer = BatchWriter { plan: &self.plan, scope, tally: &mut found.tally };
        if let Err(error) = writer.stack(rows, real).and_then(|batch| writer.finish(batch)) {
            let fatal = error.kind() != ErrorKind::Data;
            found.faults.push(Fault::new(error, origin, fatal));
        }
    }

    /// Runs the ops before any packer. `read` counts the decoding.
    fn on_records(&self, slots: &mut Vec<Slot>, read: Tally, scope: Scope) -> ChunkReport {
        let mut found = ChunkReport { tally: read, ..ChunkReport::default() };
        for slot in std::mem::take(slots) {
            let left = match slot {
                Slot::Row(row) => self.on_record(row, scope, &mut found),
                fault => Some(vec![fault]),
            };
            for slot in left.into_iter().flatten() {
                match slot {
                    Slot::Fault(fault) => found.faults.push(fault),
                    row => slots.push(row),
                }
            }
        }
        found
    }

    /// Runs the other ops, which are `nodes`, on a group.
    fn on_group(&self, nodes: &[Node], mut slots: Vec<Slot>, scope: Scope) -> ChunkReport {
        let (mut found, batching) = (ChunkReport::default(), &self.plan.batching);
        nodes.iter().for_each(|node| apply(node, &mut slots, scope, &mut found.tally));
        if let Some(budget) = batching.budget {
            let (faults, batches) = bucket(slots, budget, batching.size, scope);
            found.faults = faults;
            for batch in batches {
                found.tally.rows += batch.len() as u64;
                self.on_batch(batch, &mut found);
            }
            return found;
        }
        // Rows that are padded may differ, so only whole batches show whether they stack.
        let writes_batches = batching.pad.is_some() || !batching.after.is_empty();
        if batching.size > 1 && batching.pad.is_none() {
            fit::mark_unstackable(&mut slots, self.usual.as_ref());
        }
        let mut rows = Vec::new();
        for slot in slots {
            found.tally.rows += u64::from(slot.row().is_some());
            match slot {
                Slot::Fault(fault) => found.faults.push(fault),
                Slot::Row(row) if writes_batches => rows.push(row),
                _ => {}
            }
        }
        self.on_batches(&mut rows, false, &mut found);
        ChunkReport { rows, ..found }
    }
}

impl Observer for Inspector {
    fn run_phase(&self, work: PhaseWork) -> Option<Observation> {
        Some(Box::new(match work.is_first {
            true => self.on_records(work.slots, *work.tally, work.scope),
            false => self.on_group(work.nodes, std::mem::take(work.slots), work.scope),
        }))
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
