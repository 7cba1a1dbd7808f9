//! Finds one batch of a run, with what each step made of its rows, for `feedmill show`.
//!
//! The batch comes from an ordinary loader. A second one then starts from the state just before it,
//! runs the steps one by one, and keeps what they make of the records that the batch came from.

mod rows;
mod tracer;

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::wording::count;
use feedmill_core::{Error, Name, Place, Record, Result, Value};
use feedmill_engine::state::State;
use feedmill_image::{Rect, Size};
pub use feedmill_op::assets::Vocabulary;
use feedmill_op::source::Origins;
pub use feedmill_ops::span_pixels;

pub use self::rows::same;
use self::tracer::Tracer;
use crate::{Loader, Notice, Options, Pipeline};

/// Which rows of which batch of which run to trace.
pub struct TraceRequest {
    /// How many of the rank's batches come before it. The count goes on into later passes.
    pub batch: u64,
    /// The rows. A pipeline without `batch` gives its records instead, counted from `batch`.
    pub rows: Range<usize>,
    /// A saved state to count from, or a list of all ranks' states.
    pub state: Option<serde_json::Value>,
    /// The run's seed; by default the state's, else 0.
    pub seed: Option<u64>,
    /// The rank that takes the batch; by default the state's, else 0.
    pub rank: Option<usize>,
    /// The run's world size; by default the state's, else 1.
    pub world_size: Option<usize>,
    /// The run's other options.
    pub options: Options,
}

/// The most records that are traced of a pipeline without `batch`, which may be endless.
const MOST_RECORDS: usize = 1000;

/// A batch, and the history of some of its rows.
pub struct Trace {
    /// The options of the run, with any seed and rank that the state gave.
    pub options: Options,
    /// What the loader gave, or the first of the records.
    pub batch: Record,
    /// The rows in the batch; `None` if the pipeline makes no batches.
    pub size: Option<usize>,
    /// The chosen rows.
    pub rows: Vec<TracedRow>,
    /// The fields that belong to the whole batch, and to no row.
    pub shared: Record,
    /// The steps that ran on the whole batch, as recipe text.
    pub after: Vec<String>,
    /// How often a finite stream ended, and began again, on the way to the batch.
    pub passes: u64,
    /// The loader's warnings, and the bad records that it skipped.
    pub notices: Vec<Notice>,
}

/// One row of a batch.
pub struct TracedRow {
    /// Its place in the batch, from 0.
    pub index: usize,
    /// Its part of each field of the batch.
    pub record: Record,
    /// The records that it came from; none for filler.
    pub origins: Vec<Place>,
    /// For each of them, the name of its source in a `mix`, if it has one.
    pub source_names: Vec<Option<String>>,
    /// The last step that ran on it before `batch`.
    pub last: Option<Arc<TracedStep>>,
}

/// A record as one op left it.
#[derive(Default)]
pub struct TracedStep {
    /// The op, as recipe text.
    pub text: String,
    /// The steps that gave the op its input: several if it joins records, and none for `read`.
    pub before: Vec<Arc<TracedStep>>,
    /// The fields afterwards. One that the op left alone shares its value with the step before.
    pub fields: Vec<(Name, Arc<Value>)>,
    /// Where the record was read, for the first step.
    pub place: Option<Place>,
    /// The vocabulary that the op names.
    pub vocabulary: Option<Vocabulary>,
    /// What the op took of an image.
    pub crop: Option<Crop>,
}

/// The part of an image that an op kept.
#[derive(Clone, Debug)]
pub struct Crop {
    /// The field that it read.
    pub input: Name,
    /// The size of that image.
    pub whole: Size,
    /// The part.
    pub kept: Rect,
    /// Whether left and right were then swapped.
    pub mirrored: bool,
}

impl TraceRequest {
    /// The options, with the saved run's seed, rank and world size where none is given.
    fn resolve_options(&self) -> Result<Options> {
        let state = self.state.as_ref().map(State::from_json).transpose()?;
        let (seed, rank, saved_size) = state.map_or((0, 0, 1), |State { run, cursors, .. }| {
            let rank = cursors.first().map_or(0, |cursor| cursor.lane % run.world_size);
            (run.seed.0, rank, run.world_size)
        });
        let world_size = self.world_size.unwrap_or(saved_size);
        let rank = self.rank.unwrap_or(if world_size == saved_size { rank } else { 0 });
        Ok(Options { seed: self.seed.unwrap_or(seed), rank, world_size, ..self.options.clone() })
    }
}

/// What a loader gave, with each row's origins.
type Delivery = (Record, Vec<Origins>);

/// Runs `pipeline` up to the chosen batch, and traces its rows.
///
/// # Errors
/// Those of a [`Loader`] up to that batch, or the batch has none of the rows.
pub fn trace(pipeline: &Pipeline, request: TraceRequest) -> Result<Trace> {
    if request.rows.is_empty() {
        return Err(Error::recipe("`rows` must name at least one row"));
    }
    let options = request.resolve_options()?;
    let mut loader = Loader::new(pipeline, options.clone())?;
    if let Some(state) = &request.state {
        loader.load_state(state, true)?;
        loader.begin()?;
    }
    let batched = loader.is_batched();
    let (skipped, wanted) = match batched {
        true => (request.batch, 1),
        false => (request.batch.saturating_add(request.rows.start as u64), request.rows.len()),
    };
    let (state, first, passes) = seek(&mut loader, &options, skipped)?;
    let mut taken = vec![first];
    while taken.len() < wanted.min(MOST_RECORDS)
        && let Some(next) = take(&mut loader)?
    {
        taken.push(next);
    }
    let mut notices = loader.notices();
    let (plan, stage) = (Arc::clone(loader.last_origins().0), loader.stage());
    drop(loader);

    // The batches of a `mix` or a `cache` name the origins of all their rows together.
    let own = stage.map_or(&plan, |stage| &plan.parts()[stage].plan);
    let pooled = batched && !own.batching.stacks;
    let size = match pooled {
        true => Some(rows::count(&taken[0].0).unwrap_or(1)),
        false => batched.then_some(taken[0].1.len()),
    };
    let chosen = match size {
        Some(size) if request.rows.start >= size => {
            let (row, rows) = (request.rows.start, count(size as u64, "row"));
            return Err(Error::recipe(format!("there is no row {row} in a batch of {rows}")));
        }
        Some(size) => request.rows.start..request.rows.end.min(size),
        None => 0..taken.len(),
    };
    let all =
        |taken: &[Delivery]| taken.iter().flat_map(|(_, rows)| rows.clone()).collect::<Vec<_>>();
    let mut origins = all(&taken);
    let followed = if pooled { &origins[..] } else { &origins[chosen.clone()] };
    let tracer = Arc::new(Tracer::of(followed.iter().flatten(), &*plan.source));

    let observer = Some(Arc::clone(&tracer) as _);
    let mut again = Loader::new(pipeline, Options { fuse: false, observer, ..options.clone() })?;
    again.load_state(&state, true)?;
    let traced: Result<Vec<_>> = taken.iter().map_while(|_| take(&mut again).transpose()).collect();
    drop(again);
    let traced = traced?;
    let agree = |(a, b): (&Delivery, &Delivery)| rows::same_records(&a.0, &b.0);
    if traced.len() == taken.len() && taken.iter().zip(&traced).all(agree) {
        origins = all(&traced);
        if pooled {
            origins = origins[0].split_inclusive(tracer::is_tag).map(Origins::from).collect();
        }
    } else {
        origins.retain(|_| !pooled);
        notices.push(Notice::Warning(
            "the steps are left out, because running them again gave other rows: a function in the \
             pipeline is not pure, or the files have changed"
                .into(),
        ));
    }

    let is_of_batch =
        |name: &str| own.batching.after.iter().any(|node| node.schema.field(name).is_of_batch);
    let row = |at: usize| {
        let own = origins.get(at).map_or(&[][..], |origins| origins);
        let real = own.iter().filter(|origin| !tracer::is_tag(origin));
        let source_names =
            real.clone().map(|origin| plan.source_name(origin.file).map(String::from)).collect();
        let origins = real.map(|&origin| plan.source.locate(origin)).collect();
        let (index, record) = match size {
            Some(size) => (at, rows::row(&taken[0].0, at, size, &is_of_batch)),
            None => (request.rows.start + at, taken[at].0.clone()),
        };
        TracedRow { index, record, origins, source_names, last: tracer.tagged(own).pop() }
    };
    Ok(Trace {
        options,
        rows: chosen.map(row).collect(),
        shared: size.map(|size| rows::shared(&taken[0].0, size, &is_of_batch)).unwrap_or_default(),
        after: own.batching.after.iter().map(|node| node.op.to_string()).collect(),
        batch: taken.swap_remove(0).0,
        size,
        passes,
        notices,
    })
}

fn take(loader: &mut Loader) -> Result<Option<Delivery>> {
    let Some(record) = loader.next_batch()? else { return Ok(None) };
    Ok(Some((record, loader.last_origins().1.rows().map(Origins::from).collect())))
}

/// Passes over `n` batches as a training loop does, which starts a new pass at each end. Returns
/// the state there, the next batch, and [`Trace::passes`].
fn seek(
    loader: &mut Loader,
    options: &Options,
    mut n: u64,
) -> Result<(serde_json::Value, Delivery, u64)> {
    let (mut passes, mut in_pass) = (0, 0);
    loop {
        options.poll_interrupt()?;
        let passed = loader.leap(n)?;
        (n, in_pass) = (n - passed, in_pass + passed);
        let state = (n == 0).then(|| loader.state());
        match (take(loader)?, state) {
            (Some(taken), Some(state)) => return Ok((state, taken, passes)),
            (Some(_), None) => (n, in_pass) = (n - 1, in_pass + 1),
            // A state may stand at the very end of its pass, so only a second empty one is final.
            (None, _) if in_pass == 0 && passes > 0 => {
                return Err(Error::data("there is nothing to show: the stream ends with no batch")
                    .hint("check any `take` or `skip`, and that the rows fill a batch"));
            }
            (None, _) => {
                (passes, in_pass) = (passes + 1, 0);
                loader.begin()?;
            }
        }
    }
}
