//! Carries an open group over to steps that make other rows, so that no token comes twice or is lost.
//!
//! The former steps make the group once more. The rows that were still to come then say which runs of
//! which records are left, and the cursor keeps that list in place of a count of rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use feedmill_core::Result;
use feedmill_core::random::Key;
use feedmill_op::source::{MixMember, Origin, Origins, Row, scale};
use feedmill_op::{Node, Tally};

use super::Run;
use super::buckets::Ordered;
use super::chain::LaneContext;
use super::checkpoint::Group;
use super::chunk::{Chunk, cut};
use super::mix::{SourceLane, draw_again};
use super::reader::open_window;
use super::sequence::apply_counter;
use crate::cursor::{Hex, Job, Kept, LaneState, MixState, OpenMixChunk, Progress, Share};
use crate::execute::{
    GroupBuilder, Slot, apply, output_id, part_id, record_of_output, take_aside, unpack,
};
use crate::plan::{Phase, Plan};

/// The index of one of a chunk's records or of their [parts](Made::parts), and a run of its tokens.
type InputRun = (usize, Range<usize>);

/// What a chunk's records come to.
#[derive(Default)]
struct Made {
    /// The id of each record.
    ids: Vec<Hex>,
    /// For each row or bad record, in the order in which they are handed over, what went into it.
    inputs: Vec<Vec<InputRun>>,
    /// Those that the lane has yet to give.
    own: Range<usize>,
    /// The parts that a `flat_map` has made, by their indexes.
    parts: BTreeMap<usize, Part>,
}

#[derive(Clone, Copy)]
struct Part {
    /// The index of what it was made of, the key of the op, and its place among that one's parts.
    whole: usize,
    key: Key,
    place: usize,
}

impl Made {
    /// The index `at`, and then those of all that it is a part of.
    fn lineage(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |at| Some(self.parts.get(at)?.whole))
    }

    /// The index of the record that `at` is, or is a part of.
    fn record(&self, at: usize) -> usize {
        self.lineage(at).last().unwrap_or(at)
    }

    fn id(&self, at: usize) -> Hex {
        match self.parts.get(&at) {
            Some(part) => Hex(part_id(self.id(part.whole).0, part.key, part.place)),
            None => self.ids[at],
        }
    }

    /// A run by its id, and then all that it is a part of.
    fn named(&self, (at, run): &InputRun) -> impl Iterator<Item = (Hex, Range<usize>)> {
        let runs = [run.clone()].into_iter().chain(std::iter::repeat(0..usize::MAX));
        self.lineage(*at).map(|at| self.id(at)).zip(runs)
    }

    /// The runs that the lane has yet to give.
    fn left(&self) -> impl Iterator<Item = &InputRun> {
        self.inputs[self.own.clone()].iter().flatten()
    }

    /// Those of them that are of parts, by the id of their record.
    fn parts_left(&self) -> BTreeMap<Hex, Vec<Kept>> {
        let mut runs = BTreeMap::<Hex, Vec<_>>::new();
        for run in self.left().filter(|(at, _)| self.parts.contains_key(at)) {
            runs.entry(self.ids[self.record(run.0)]).or_default().extend(self.named(run));
        }
        runs.into_iter().map(|(id, runs)| (id, joined(runs))).collect()
    }

    /// Enters the `slots` that the `flat_map` of this `key` has just made in the `table` of inputs.
    fn enter_parts(&mut self, table: &mut Vec<Vec<InputRun>>, key: Key, slots: &mut [Slot]) {
        let mut last: Option<Part> = None;
        for slot in slots {
            let Slot::Row(row) = slot else { continue };
            let whole = row.origins[0].at as usize;
            let mut place = last.filter(|last| last.whole == whole).map_or(0, |last| last.place);
            // An earlier edit may have left only some of the parts.
            while part_id(self.id(whole).0, key, place) != row.id {
                place += 1;
            }
            self.parts.insert(table.len(), *last.insert(Part { whole, key, place }));
            enter_row(table, row);
        }
    }
}

/// Adds an entry to a table of inputs, and returns the origin that stands for it.
fn enter(table: &mut Vec<Vec<InputRun>>, inputs: Vec<InputRun>) -> Origin {
    table.push(inputs);
    Origin { file: 0, numbered: true, at: table.len() as u64 - 1 }
}

/// Makes what is left of `row` an input of its own.
fn enter_row(table: &mut Vec<Vec<InputRun>>, row: &mut Row) {
    let at = table.len();
    let runs = row.rest.as_ref().map_or(vec![(at, 0..usize::MAX)], |rest| {
        rest.iter().map(|run| (at, run.clone())).collect()
    });
    row.origins = Origins::from_iter([enter(table, runs)]);
}

/// Follows the `slots` of a replayed `chunk`, which have these `ids`, through the plan. Each carries its
/// entry in a table of inputs as its origin.
fn follow(run: &Run, chunk: &Chunk, ids: Vec<Hex>, mut slots: Vec<Slot>) -> Result<Made> {
    let scope = run.scope_of(chunk.epoch, chunk.replay.as_deref(), &chunk.parts);
    let (mut table, mut made, tally) =
        (Vec::new(), Made { ids, ..Made::default() }, &mut Tally::default());
    for (at, slot) in slots.iter_mut().enumerate() {
        match slot {
            Slot::Row(row) => enter_row(&mut table, row),
            Slot::Fault(fault) => fault.origin = Some(enter(&mut table, vec![(at, 0..usize::MAX)])),
            Slot::Packed(_) => unreachable!("rows are followed as records"),
        }
    }
    let mut is_packed = false;
    for phase in &run.plan.phases {
        if let (&Phase::Count(index), Some(replay)) = (phase, &chunk.replay) {
            apply_counter(run.plan.counters[index], replay.budgets[index], &mut slots);
        }
        for node in phase.nodes() {
            if !node.packs() || std::mem::replace(&mut is_packed, true) {
                apply(node, &mut slots, scope, tally);
                if node.multiplies() && !is_packed {
                    made.enter_parts(&mut table, node.key, &mut slots);
                }
                continue;
            }
            let mut group = GroupBuilder::new(node);
            group.add(&mut slots);
            for slot in group.plan(scope, tally) {
                let Slot::Packed(rows) = slot else {
                    slots.push(slot);
                    continue;
                };
                for (row, runs) in rows.records().zip(rows.runs()) {
                    let entry = enter(
                        &mut table,
                        runs.into_iter().map(|(origin, run)| (origin.at as usize, run)).collect(),
                    );
                    slots.push(Slot::Row(Row { origins: Origins::from_iter([entry]), ..row }));
                }
            }
        }
    }
    run.check()?;
    take_aside(&mut slots).for_each(drop);
    let ordered = Ordered::new(run, chunk.epoch, slots);
    let inputs = |slot: &Slot| {
        let entries = slot.row().into_iter().flat_map(|row| &row.origins);
        let entries = entries.chain(slot.fault().and_then(|fault| fault.origin.as_ref()));
        entries.flat_map(|entry| table[entry.at as usize].clone()).collect()
    };
    Ok(Made {
        own: ordered.own(chunk)?,
        inputs: ordered.slots.iter().map(inputs).collect(),
        ..made
    })
}

/// Makes the open group of `job` again, or else its first. Returns its chunk, and what that comes to.
fn remake(run: &Run, job: &Job) -> Result<(Chunk, Made)> {
    let mut lane = LaneState::fresh(0, run.epochs.end);
    lane.position.jobs.push(job.clone());
    let (window, progress) = open_window(&LaneContext::new(&Arc::new(run.clone()), &lane))?;
    let empty = || Chunk { start: Some(Arc::clone(&window.start)), ..Chunk::default() };
    let mut chunk = cut(run, &window, progress).into_iter().next().unwrap_or_else(empty);
    let (ids, slots) = chunk.decode_with_ids(run, &window).into_iter().unzip();
    let made = follow(run, &chunk, ids, slots)?;
    Ok((chunk, made))
}

/// The runs in order, with those that touch or overlap joined.
fn joined(runs: impl IntoIterator<Item = (Hex, Range<usize>)>) -> Vec<Kept> {
    let mut runs: Vec<_> = runs.into_iter().filter(|(_, run)| !run.is_empty()).collect();
    runs.sort_unstable_by_key(|(id, run)| (*id, run.start));
    runs.dedup_by(|(id, next), (last_id, last)| {
        let touches = id == last_id && next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    runs.into_iter()
        .map(|(id, run)| Kept(id, run.start, Some(run.end).filter(|&end| end < usize::MAX)))
        .collect()
}

/// Leaves `open` a group of just the `kept` runs, which have been through the counters of `plan`.
fn keep(open: &mut Progress, kept: Vec<Kept>, plan: &Plan) {
    let budgets = plan.counters.iter().map(|counter| if counter.takes { 1 << 40 } else { 0 });
    (open.budgets, open.kept) = (budgets.collect(), Some(kept));
    (open.rows, open.until, open.cut) = (0, None, Share::WHOLE);
}

/// Leaves each open group of `lane` only what the `former` run had yet to give of it, for any steps.
/// A team's group counts as open, since other lanes may have begun it.
pub fn keep_rest_of_groups(former: &Run, lane: &mut LaneState) -> Result<()> {
    keep_rest(former, lane, None)
}

/// As [`keep_rest_of_groups`], for a source that was alone. Its `flat_map` may now follow a mix.
pub fn keep_rest_for_mix(former: &Run, lane: &mut LaneState) -> Result<()> {
    keep_rest(former, lane, Some(MixMember { salt: 0, first_file: 0 }))
}

fn keep_rest(former: &Run, lane: &mut LaneState, member: Option<MixMember>) -> Result<()> {
    let is_open = |job: &&mut Job| job.open.is_some() || !job.rows.is_whole() && !job.is_read();
    for job in lane.position.jobs.iter_mut().filter(is_open) {
        let (chunk, mut made) = remake(former, job)?;
        let Made { inputs, own, .. } = &made;
        let Some(window) = &chunk.start else { continue };
        let open = job.open.get_or_insert_with(|| Progress {
            reach: window.reach,
            content: Hex(window.digest),
            records: [chunk.records.start, chunk.records.end],
            ..Progress::default()
        });
        let mut extent = chunk.extent(window, own.len());
        extent[1] = scale(extent[1], own.len() as u64, inputs.len() as u64);
        (open.extent, open.later) = (Some(extent), chunk.later);
        keep(open, joined(made.left().flat_map(|run| made.named(run))), &former.plan);
        if let Some(member) = member {
            made.ids.iter_mut().for_each(|id| id.0 = member.id(output_id(chunk.epoch, id.0)));
            open.parts = made.parts_left();
        }
    }
    Ok(())
}

/// What one source has yet to give of one of its windows, or after a packer of one group.
struct Owed {
    part: usize,
    job: Job,
    group: Arc<Group>,
    /// The ids and runs of records, and the indexes of a packer's or a `flat_map`'s rows.
    runs: Vec<(Hex, Range<usize>)>,
    rows: Vec<usize>,
}

/// Hands what is left of the open chunks of `mix` back to their sources, as jobs before their others.
/// A chunk stays if it has drawn on a nested mix, or on a source that has left.
pub fn dissolve_open_chunks(former: &Run, mix: &mut MixState) -> Result<()> {
    let parts = former.plan.parts();
    let is_plain = |open: &mut OpenMixChunk| {
        let mut used = open.from.iter().filter(|draw| draw.count != Some(0));
        used.all(|draw| parts.get(draw.part).is_some_and(|part| part.plan.mixture.is_none()))
    };
    let mut jobs = vec![Vec::new(); parts.len()];
    for open in mix.open.extract_if(.., is_plain).collect::<Vec<_>>() {
        for Owed { part, mut job, mut runs, rows, .. } in owed(former, &open)? {
            let Some(draw) = open.from.iter().find(|draw| draw.part == part) else { continue };
            let run = former.of_part(part, &draw.at);
            if !rows.is_empty() {
                let (_, made) = remake(&run, &job)?;
                // Without a packer the rows are among the runs already, and only their wholes are not.
                let listed = usize::from(!runs.is_empty());
                let inputs = rows.iter().flat_map(|&row| &made.inputs[row]);
                runs.extend(inputs.flat_map(|run| made.named(run).skip(listed)));
            }
            let Some(progress) = &mut job.open else { continue };
            let [count, positions, ..] = progress.extent.unwrap_or_default();
            (progress.later, progress.then) = (Some([0, 0]), Share::NONE);
            progress.extent =
                Some([runs.len() as u64, scale(positions, runs.len() as u64, count), 0, 0]);
            progress.read_with.get_or_insert((run.geometry.window, run.geometry.streams));
            keep(progress, joined(runs), &run.plan);
            jobs[part].push(job);
        }
    }
    for (source, jobs) in mix.parts.iter_mut().zip(jobs) {
        source.cursors[0].position.jobs.splice(0..0, jobs);
    }
    Ok(())
}

/// What is left of one open chunk, by source and window.
fn owed(former: &Run, open: &OpenMixChunk) -> Result<Vec<Owed>> {
    let mut places = Vec::new();
    let note =
        |source: &SourceLane| places.push((source.part, source.place.last.clone(), source.last_id));
    let (mut chunk, _) = draw_again(former, open, note)?;
    let slots = unpack(std::mem::take(&mut chunk.slots));
    let ids = slots.iter().map(|slot| Hex(slot.row().map_or(0, |row| row.id))).collect();
    let made = follow(former, &chunk, ids, slots)?;
    // A source gives the whole of a record again, with a list of the parts that are left after the mix.
    let of_source = |(at, run): &InputRun| match made.record(*at) {
        record if record == *at => (record, run.clone()),
        record => (record, 0..usize::MAX),
    };
    let (mut left, mut parts): (Vec<_>, _) =
        (made.left().map(of_source).collect(), made.parts_left());
    left.sort_by_key(|(at, _)| *at);
    let mut all = Vec::<Owed>::new();
    for (at, tokens) in left {
        let (part, Some(ref checkpoint), id) = places[at] else { continue };
        let Group::Window(group) = &*checkpoint.group else { continue };
        let has = |test: fn(&Node) -> bool| former.plan.parts()[part].plan.ops().any(test);
        let (packs, multiplies) = (has(Node::packs), has(Node::multiplies));
        let is_same = |owed: &Owed| match &*owed.group {
            Group::Window(other) if !packs && !multiplies => {
                Arc::ptr_eq(&other.window, &group.window)
            }
            _ => Arc::ptr_eq(&owed.group, &checkpoint.group),
        };
        let index = all.iter().rposition(is_same).unwrap_or_else(|| {
            let (mut job, group) = (group.job(0), Arc::clone(&checkpoint.group));
            job.open.iter_mut().for_each(|open| open.parts.clear());
            all.push(Owed { part, job, group, runs: Vec::new(), rows: Vec::new() });
            all.len() - 1
        });
        let owed = &mut all[index];
        if let Some(open) = &mut owed.job.open {
            open.records = group.covering(open.records);
            open.parts.extend(parts.remove_entry(&made.ids[at]));
        }
        if packs || multiplies {
            owed.rows.push(checkpoint.slots - 1);
        }
        if !packs {
            owed.runs.push((Hex(record_of_output(checkpoint.epoch(), id)), tokens));
        }
    }
    Ok(all)
}
