//! `feedmill show`: draws a batch as the model will see it, for a terminal or a browser.
//!
//! A traced batch becomes a [`View`] (`view`), which knows nothing of either. `lineage` tells what
//! each field holds from the steps that made it, and `tokens`, `pictures`, `pages` and `values` draw
//! the fields. `html` and `terminal` write a view out, and they alone escape text.

mod command;
mod html;
mod lineage;
mod mosaic;
mod pages;
mod pictures;
mod pixels;
mod rows;
mod spelling;
mod terminal;
mod tokens;
mod values;
mod view;

use std::ops::Range;

use feedmill::trace::{Choice, Trace, saved_run, trace};
use feedmill::{Error, Notice, Options, Pipeline, Result};
use feedmill_core::wording::{count, thousands};

pub(crate) use self::command::Show;
pub use self::command::read_state;
use self::lineage::{Loaded, flatten};
pub use self::terminal::Screen;
pub use self::view::View;

/// Which batch of which run to show.
pub struct Request {
    /// How many of the rank's batches come before it.
    pub batch: u64,
    /// The rows to draw.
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

/// The most records that are shown of a pipeline without `batch`, which may be endless.
const MOST_RECORDS: usize = 1000;

impl View {
    /// Runs `pipeline` up to the batch, and draws it. Also returns what the loader had to say.
    ///
    /// # Errors
    /// Those of a loader up to that batch, or the batch has none of the rows.
    pub fn of(pipeline: &Pipeline, request: Request) -> Result<(View, Vec<Notice>)> {
        let Request { batch, rows, state, seed, rank, world_size, options } = request;
        if rows.is_empty() {
            return Err(Error::recipe("`rows` must name at least one row"));
        }
        let saved = state.as_ref().map(saved_run).transpose()?.unwrap_or((0, 0, 1));
        let world_size = world_size.unwrap_or(saved.2);
        let rank = rank.unwrap_or(if world_size == saved.2 { saved.1 } else { 0 });
        let options = Options { seed: seed.unwrap_or(saved.0), rank, world_size, ..options };
        let choice = Choice { state, batch, rows, most_records: MOST_RECORDS };
        let trace = trace(pipeline, options.clone(), &choice)?;

        let loaded = &mut Loaded::default();
        let first = if trace.size.is_some() { 0 } else { batch };
        let row = |row| rows::draw(row, &trace, first, loaded);
        let field = |(name, value)| (name, values::kind(value));
        let shared = flatten(trace.shared.iter()).into_iter();
        let view = View {
            title: title(&trace, batch),
            facts: facts(&trace, &options, &choice),
            recipe: feedmill::op::without_secrets(&pipeline.to_string()),
            fields: flatten(trace.batch.iter()).into_iter().map(field).collect(),
            shared: shared.map(|(name, value)| values::draw(name, value, values::BRIEF)).collect(),
            rows: trace.rows.iter().map(row).collect(),
        };
        Ok((view, trace.notices))
    }
}

fn title(trace: &Trace, batch: u64) -> String {
    if trace.size.is_some() { format!("Batch {}", thousands(batch)) } else { "Records".into() }
}

fn facts(trace: &Trace, options: &Options, choice: &Choice) -> Vec<String> {
    let Options { seed, rank, world_size, lanes, .. } = *options;
    let rows = trace.size.map(|size| match (&trace.rows[..], count(size as u64, "row")) {
        (rows, all) if rows.len() == size => all,
        ([first, .., last], all) => format!("{all}, showing {} to {}", first.index, last.index),
        (rows, all) => format!("{all}, showing row {}", rows[0].index),
    });
    let facts = [
        choice.state.is_some().then(|| "counted from the saved state".into()),
        (trace.passes > 0).then(|| format!("after the stream has ended {}", times(trace.passes))),
        rows,
        Some(format!("seed {seed}")),
        (world_size > 1).then(|| format!("rank {rank} of {world_size}")),
        lanes.map(|lanes| count(lanes as u64, "lane")),
    ];
    facts.into_iter().flatten().collect()
}

fn times(n: u64) -> String {
    if n == 1 { "once".into() } else { count(n, "time") }
}
