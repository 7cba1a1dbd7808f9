//! Estimates what one epoch of a source comes to, by running the steps on a sample of it.

use feedmill_core::Result;
use feedmill_formats::Piece;
use feedmill_op::source::{Layout, StreamPart, scale};
use feedmill_op::{Node, Tally};

use crate::execute::{Scope, Slot, apply, decode};
use crate::lane::bucket;
use crate::plan::{Counter, MANY_SAMPLES, MixPart, Plan};

/// A sample is taken at so many places.
const PLACES: u64 = 64;

/// For `weights="size"`, the bytes that are sampled of each source, and of all if that is less.
const WEIGHED_BYTES: (u64, u64) = (4 << 20, 64 << 20);

/// What one epoch of a source comes to after some steps.
#[derive(Clone, Copy, Default)]
pub struct Yield {
    /// The records or rows, or after `batch` the batches.
    pub items: f64,
    /// The real tokens in them, or 0 if they have none.
    pub tokens: f64,
}

/// One epoch of a source.
pub struct Estimate {
    pub records: f64,
    /// After its own steps, and after those of each mix around it.
    pub yields: Vec<Yield>,
    /// Whether the records and tokens were counted.
    pub is_exact: bool,
}

/// What the source at the start of `plans` comes to, from a sample of about so many `bytes`. Each
/// further plan is that of a mix around the one before.
pub fn estimate(plans: &[&Plan], bytes: u64) -> Result<Estimate> {
    let (plan, mut tally) = (plans[0], Tally::default());
    let (pieces, content) = sample(plan, bytes)?;
    let group = plans.iter().map(|plan| plan.geometries.usual.group).max().unwrap_or(1);
    let (mut yields, mut slots, mut grouped) = (vec![Yield::default(); plans.len()], Vec::new(), 0);
    let mut records = pieces
        .iter()
        .flat_map(|piece| piece.entries.iter().map(move |entry| (piece, Some(entry))))
        .peekable();
    while let Some(record) = records.next() {
        slots.extend(decode(&*plan.source, record, &plan.wanted, &mut tally));
        if tally.bytes >= grouped + group || records.peek().is_none() {
            add_yields(plans, std::mem::take(&mut slots), &mut yields)?;
            grouped = tally.bytes;
        }
    }
    let (sampled, is_whole) = (tally.records as f64, content.is_none());
    let read =
        if plan.source.counts_records() { tally.records } else { tally.bytes + tally.records };
    let factor = content.map_or(1.0, |content| content as f64 / read.max(1) as f64);
    let mut estimate = Estimate { records: sampled * factor, yields, is_exact: is_whole };
    let stored = stored_ids(plans).filter(|_| !is_whole && sampled > 0.0);
    for Yield { items, tokens } in &mut estimate.yields {
        let mut factor = factor;
        if let Some((records, ids, id_bytes)) = stored.filter(|_| *tokens > 0.0) {
            // A task adds the same special tokens to every document, or this does not come out whole.
            let special = (*tokens - (tally.bytes / id_bytes) as f64) / sampled;
            factor = (ids as f64 + special * records as f64) / *tokens;
            (estimate.records, estimate.is_exact) = (records as f64, special.fract() == 0.0);
        }
        (*items, *tokens) = (*items * factor, (*tokens * factor).round());
    }
    apply_counters(plan, &mut estimate);
    Ok(estimate)
}

/// Takes one group through `plans`, and adds what each gives to its entry of `yields`.
fn add_yields(plans: &[&Plan], mut slots: Vec<Slot>, yields: &mut [Yield]) -> Result<()> {
    let (tally, mut batches) = (&mut Tally::default(), None);
    for (plan, sum) in plans.iter().zip(yields) {
        // Ops on images decide nothing here, unless a filter comes after them.
        let nodes: Vec<&Node> =
            if plan.has_images() { plan.row_makers() } else { plan.ops().collect() };
        nodes.into_iter().for_each(|node| apply(node, &mut slots, Scope::outside(), tally));
        if let Some(fault) = slots.iter().filter_map(Slot::fault).find(|fault| fault.fatal) {
            return Err(fault.clone().located(&*plans[0].source));
        }
        let rows = || slots.iter().filter_map(Slot::row);
        batches = match plan.batching.budget {
            Some(budget) => {
                Some(bucket(slots.clone(), budget, plan.batching.size, Scope::outside()).1.len()
                    as f64)
            }
            None if plan.batching.stacks => Some(rows().count() as f64 / plan.batching.size as f64),
            None => batches,
        };
        sum.items += batches.unwrap_or(rows().count() as f64);
        sum.tokens += match (plan.row_tokens, plan.source.only_field()) {
            (Some(_), _) => rows().map(|row| row.tokens as u64).sum(),
            (None, Some((_, dtype))) => rows().map(|row| (row.weight / dtype.size()) as u64).sum(),
            (None, None) => tally.text_tokens,
        } as f64;
    }
    Ok(())
}

/// The documents, the ids and the bytes of an id, if the source holds only ids and all are used.
fn stored_ids(plans: &[&Plan]) -> Option<(u64, u64, u64)> {
    let (source, layout) = (&plans[0].source, &plans[0].layout);
    let (Layout::Line(units), (_, dtype), records) =
        (layout, source.only_field()?, source.record_count()?)
    else {
        return None;
    };
    let is_all = layout.digest() == source.layout().digest()
        && !plans.iter().flat_map(|plan| plan.ops()).any(Node::filters);
    is_all.then_some((records, (units.end - records) / dtype.size() as u64, dtype.size() as u64))
}

/// Leaves what the `take` and `skip` steps before a `repeat` do, as if they counted the source's rows.
fn apply_counters(plan: &Plan, estimate: &mut Estimate) {
    for (index, Counter { takes, n, .. }) in
        plan.counters.iter().enumerate().filter(|(_, counter)| counter.per_epoch)
    {
        let counts_rows = plan.batching.stacks && !plan.batching.counters.contains(&index);
        let items =
            estimate.yields[0].items * if counts_rows { plan.batching.size as f64 } else { 1.0 };
        let taken = (*n as f64 / items.max(1.0)).min(1.0);
        let kept = if *takes { taken } else { 1.0 - taken };
        estimate
            .yields
            .iter_mut()
            .for_each(|it| (it.items, it.tokens) = (it.items * kept, it.tokens * kept));
        estimate.is_exact = false;
    }
}

/// About so many `bytes` of records from all over the source, and unless those are all, the content that
/// they stand for: in bytes, or in records if the source counts those.
fn sample(plan: &Plan, bytes: u64) -> Result<(Vec<Piece>, Option<u64>)> {
    let source = &*plan.source;
    let parts = match &plan.layout {
        Layout::Streams(parts) => parts,
        Layout::Line(units) => {
            let (length, wanted) =
                (units.end - units.start, (bytes / source.unit_bytes()).max(PLACES));
            let at = |place: u64| units.start + scale(length, place, PLACES);
            let ranges: Vec<_> = (0..PLACES)
                .map(|n| at(n)..at(n + 1).min(at(n) + wanted.div_ceil(PLACES)))
                .collect();
            let is_whole =
                ranges.iter().map(|range| range.end - range.start).sum::<u64>() == length;
            let ranges = if is_whole { std::slice::from_ref(units) } else { &ranges };
            return Ok((source.read(ranges, &plan.wanted)?, (!is_whole).then_some(length)));
        }
    };
    let sizes = plan.sizes.get(source, parts, MANY_SAMPLES)?;
    let content: u64 = sizes.iter().map(|size| size.content.bytes).sum();
    let (mut pieces, mut before, mut is_whole) = (Vec::new(), 0, true);
    for (StreamPart { file, records, .. }, size) in parts.iter().zip(&*sizes) {
        // The places lie evenly over the content, and a file gives its start for those within it.
        let places = [before, before + size.content.bytes]
            .map(|at| scale(2 * PLACES, at, content).div_ceil(2));
        before += size.content.bytes;
        let wanted =
            if content <= bytes { 4 * bytes } else { (places[1] - places[0]) * (bytes / PLACES) };
        if wanted == 0 {
            is_whole = false;
            continue;
        }
        let mut stream = source.stream(*file, &plan.wanted)?;
        while !stream.ended() && stream.records() < records.start {
            stream.pass(records.start)?;
        }
        let stop = stream.offset() + wanted;
        while !stream.ended() && stream.records() < records.end && stream.offset() < stop {
            pieces.push(stream.read(
                (stop - stream.offset()).min(1 << 20) as usize,
                records.end,
                &|_, _| true,
            )?);
        }
        is_whole &= stream.ended() || stream.records() >= records.end;
    }
    Ok((pieces, (!is_whole).then_some(content)))
}

/// The tokens or else the items that `plan` gives in an epoch, as one of so many `sources` of a mix.
pub(super) fn weighed_size(plan: &Plan, by_tokens: bool, sources: usize) -> Result<f64> {
    fn size(plans: &[&Plan], by_tokens: bool, bytes: u64) -> Result<f64> {
        if plans[0].mixture.is_some() {
            let of_part =
                |part: &MixPart| size(&[&[&*part.plan], plans].concat(), by_tokens, bytes);
            return plans[0].parts().iter().map(of_part).sum();
        }
        let last = estimate(plans, bytes)?.yields.pop().unwrap_or_default();
        Ok(if by_tokens { last.tokens } else { last.items })
    }
    size(&[plan], by_tokens, WEIGHED_BYTES.0.min(WEIGHED_BYTES.1 / sources as u64))
}
