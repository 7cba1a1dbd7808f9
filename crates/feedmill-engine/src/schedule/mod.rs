//! The one order: which tokens make any row of a pass, and which rows make any batch.
//!
//! It is all arithmetic. `turns` finds a row's source, and `epochs` its place in that source.

mod epochs;
mod turns;

use std::ops::Range;

use feedmill_core::random::Key;
use feedmill_core::wording::count;
use feedmill_core::{Error, Result};

use self::epochs::{Pass, Stretch, shared_stride};
use self::turns::Turns;
use crate::cursor::{OrderPlace, SourcePlace};
use crate::plan::{OneOrder, OrderedPart};

/// The rows of an endless pass.
const ENDLESS: u64 = 1 << 60;

const JOINED_ROWS: &str = "an epoch is shuffled in rows of one length and goes on with another that does not divide \
    it, so some rows of that epoch join runs of tokens that lay apart; `stages` keeps rows whole, if it has both \
    lengths from the start and one divides the other";

/// The rows of one pass, from its start or from its last edit.
pub struct Schedule {
    /// The stages that are left.
    pub stages: Vec<ScheduledStage>,
    drops_rest: bool,
}

pub struct ScheduledStage {
    /// Its index among the plan's stages.
    pub index: usize,
    /// Its rows, numbered through the pass.
    pub rows: Range<u64>,
    size: u64,
    /// Where the run stands at its start.
    start: OrderPlace,
    segments: Vec<Segment>,
    /// For each part, its source's index, and its rows.
    parts: Vec<(usize, Vec<Stretch>)>,
}

/// Rows during which no source ends.
struct Segment {
    /// The stage's rows before it, and how many of those each part gave.
    first: u64,
    given: Vec<u64>,
    /// The parts that have not ended, and their turns.
    parts: Vec<usize>,
    turns: Turns,
}

/// One row.
pub struct ScheduledRow {
    /// Its index among the stage's parts.
    pub part: usize,
    pub epoch: u64,
    /// Keys its draws.
    pub id: u64,
    /// The indexes of its runs of tokens.
    pub runs: Range<usize>,
}

/// The segments of a mix of `parts` that `have` so many rows each, and their rows in all.
fn segments(parts: &[OrderedPart], have: &[u64], stops_first: bool) -> (Vec<Segment>, u64) {
    let (mut all, mut first, mut given) = (Vec::new(), 0, vec![0; parts.len()]);
    loop {
        let going: Vec<_> = (0..parts.len()).filter(|&at| given[at] < have[at]).collect();
        let finite = |at: usize| parts[at].epochs.is_some();
        let has_ended = match stops_first {
            true => going.len() < parts.len(),
            false => (0..parts.len()).any(finite) && !going.iter().copied().any(finite),
        };
        if has_ended || going.is_empty() || first >= ENDLESS {
            return (all, first);
        }
        let turns =
            Turns::new(going.iter().map(|&at| parts[at].weight / parts[at].row_tokens() as f64));
        let rows =
            turns.end(going.iter().map(|&at| have[at] - given[at]).collect()).min(ENDLESS - first);
        let segment = Segment { first, given, parts: going, turns };
        (given, first) = (segment.given_after(rows), first + rows);
        all.push(segment);
    }
}

impl Segment {
    /// What each part has given, after so many of the segment's `rows`.
    fn given_after(&self, rows: u64) -> Vec<u64> {
        let mut given = self.given.clone();
        self.parts.iter().zip(self.turns.counts(rows)).for_each(|(&at, more)| given[at] += more);
        given
    }
}

impl Schedule {
    /// The rows of `order` from the start of a pass, or from an `edit`.
    ///
    /// # Errors
    /// A stage's sources end before it has given its batches.
    pub fn new(order: &OneOrder, edit: Option<&OrderPlace>) -> Result<Schedule> {
        let fresh =
            |(id, _): &(_, u64)| SourcePlace { id: Clone::clone(id), epoch: 0, cuts: Vec::new() };
        let mut place = edit.cloned().unwrap_or_else(|| OrderPlace {
            sources: order.sources.iter().map(fresh).collect(),
            ..OrderPlace::default()
        });
        let mut schedule = Schedule { stages: Vec::new(), drops_rest: order.drops_rest };
        let done = place.batches;
        for (index, stage) in
            order.stages.iter().enumerate().filter(|(_, it)| it.end.is_none_or(|end| end > done))
        {
            let left = |part: &OrderedPart| match part.epochs {
                None => ENDLESS,
                Some(_) => part
                    .take(&mut place.sources[part.source].clone(), ENDLESS, 0)
                    .iter()
                    .map(|it| it.rows)
                    .sum(),
            };
            let (segments, there) = segments(
                &stage.parts,
                &Vec::from_iter(stage.parts.iter().map(left)),
                stage.stops_first,
            );
            let rows_until =
                |batch: u64| batch.saturating_sub(place.batches).saturating_mul(stage.size);
            let taken = order.taken[0]
                .map_or(ENDLESS, rows_until)
                .min(order.taken[1].map_or(ENDLESS, |n| n.saturating_sub(place.rows)));
            let rows = stage.end.map_or(there, rows_until);
            if there < rows.min(taken) {
                let (wanted, there) = (count(rows / stage.size, "batch"), there / stage.size);
                let cause = format!(
                    "stage {} is to give {wanted}, and its sources have only {there}",
                    index + 1
                );
                return Err(Error::recipe(cause).hint("add `repeat`, or shorten the stage"));
            }
            let (start, size) = (place.clone(), stage.size);
            let mut own = ScheduledStage {
                index,
                rows: start.rows..start.rows + rows.min(taken),
                size,
                start,
                segments,
                parts: Vec::new(),
            };
            // A `take` only cuts the order short, so that a longer run has the same rows.
            for (part, rows) in
                stage.parts.iter().zip(own.given_after(rows.min(there), stage.parts.len()))
            {
                let later = order.stages[index + 1..].iter().flat_map(|stage| &stage.parts);
                let strides = later
                    .filter(|it| it.source == part.source)
                    .chain([part])
                    .map(OrderedPart::stride);
                let shared = shared_stride(strides, part.line.tokens());
                own.parts
                    .push((part.source, part.take(&mut place.sources[part.source], rows, shared)));
            }
            (place.rows, place.batches) =
                (own.rows.end, place.batches + (own.rows.end - own.rows.start).div_ceil(size));
            schedule.stages.push(own);
            if taken <= rows {
                break;
            }
        }
        Ok(schedule)
    }

    /// The batches that each stage has from this `row` on, with the row that they start from.
    fn batches_by_stage(&self, row: u64) -> impl Iterator<Item = (&ScheduledStage, u64, u64)> {
        self.stages.iter().map(move |stage| {
            let first = row.clamp(stage.rows.start, stage.rows.end);
            let rows = stage.rows.end - first;
            (
                stage,
                first,
                if self.drops_rest { rows / stage.size } else { rows.div_ceil(stage.size) },
            )
        })
    }

    /// How many batches there are from this `row` on.
    pub fn batches(&self, row: u64) -> u64 {
        self.batches_by_stage(row).map(|(.., batches)| batches).sum()
    }

    /// How many batches the whole pass has.
    pub fn total(&self) -> u64 {
        self.stages[0].start.batches + self.batches(0)
    }

    /// The stage and the rows of the batch of this `number`, counted from this `row`.
    pub fn batch(&self, row: u64, mut number: u64) -> Option<(&ScheduledStage, Range<u64>)> {
        for (stage, first, batches) in self.batches_by_stage(row) {
            if number < batches {
                let start = first + number * stage.size;
                return Some((stage, start..stage.rows.end.min(start + stage.size)));
            }
            number -= batches;
        }
        None
    }

    /// The row that follows so many `batches` from this `row` on.
    pub fn row_after(&self, row: u64, batches: u64) -> u64 {
        let last =
            batches.min(self.batches(row)).checked_sub(1).and_then(|last| self.batch(row, last));
        last.map_or(row, |(_, rows)| rows.end)
    }

    /// The stage that the row before this one is of, or else the first.
    pub fn stage_before(&self, row: u64) -> &ScheduledStage {
        self.stages.iter().rfind(|stage| stage.rows.start < row).unwrap_or(&self.stages[0])
    }

    /// The warning, if rows are joined from runs that lay apart in a shuffled source.
    pub fn warning(&self, order: &OneOrder) -> Option<String> {
        let joins_rows = self.stages.iter().any(|stage| {
            let mut parts = stage.parts.iter().zip(&order.stages[stage.index].parts);
            parts.any(|((_, stretches), part)| {
                part.shuffled && stretches.iter().any(Stretch::joins_rows)
            })
        });
        joins_rows.then(|| JOINED_ROWS.into())
    }
}

impl ScheduledStage {
    /// Whether nothing ends it.
    pub fn is_endless(&self) -> bool {
        self.rows.end >= ENDLESS
    }

    fn segment(&self, row: u64) -> Option<&Segment> {
        self.segments[..self.segments.partition_point(|segment| segment.first <= row)].last()
    }

    fn given_after(&self, rows: u64, parts: usize) -> Vec<u64> {
        self.segment(rows)
            .map_or(vec![0; parts], |segment| segment.given_after(rows - segment.first))
    }

    /// How many of the stage's rows before this `row` each part gives.
    pub fn given_before(&self, row: u64) -> Vec<u64> {
        self.given_after(
            row.clamp(self.rows.start, self.rows.end) - self.rows.start,
            self.parts.len(),
        )
    }

    /// Where the run stands before this `row`.
    pub fn place(&self, row: u64) -> OrderPlace {
        let rows = row.clamp(self.rows.start, self.rows.end);
        let batches = self.start.batches + (rows - self.rows.start).div_ceil(self.size);
        let mut sources = self.start.sources.clone();
        for ((source, stretches), given) in self.parts.iter().zip(self.given_before(row)) {
            if let Some(last) = stretches.iter().rfind(|stretch| stretch.first < given) {
                sources[*source] = last.place_after(given - last.first);
            }
        }
        OrderPlace { rows, batches, sources }
    }

    /// One `row` of the stage, whose runs of tokens are appended to `runs`. The pass began with
    /// `first_epoch`.
    pub fn row(
        &self,
        order: &OneOrder,
        row: u64,
        (seed, first_epoch): (u64, u64),
        runs: &mut Vec<Range<u64>>,
    ) -> ScheduledRow {
        let segment = self.segment(row - self.rows.start).expect("the stage has this row");
        let (turn, before) = segment.turns.of(row - self.rows.start - segment.first);
        let part = segment.parts[turn];
        let (own, stretches) = (segment.given[part] + before, &self.parts[part].1);
        let stretch = &stretches[stretches.partition_point(|stretch| stretch.first <= own) - 1];
        let (key, first) = (Key::new(seed).with(first_epoch), runs.len());
        let pass = Pass { key, is_first: first_epoch == 0, is_alone: order.sources.len() == 1 };
        let (epoch, id) =
            order.stages[self.index].parts[part].runs(stretch, own - stretch.first, pass, runs);
        ScheduledRow { part, epoch: first_epoch.wrapping_add(epoch), id, runs: first..runs.len() }
    }
}
