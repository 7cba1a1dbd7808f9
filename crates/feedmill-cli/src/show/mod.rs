//! `feedmill show`: draws a batch as the model will see it, for a terminal or a browser.
//!
//! A traced batch becomes a [`View`] (`view`), which knows nothing of either. `lineage` tells what
//! each field holds from the steps that made it, and `tokens`, `inline_images`, `pictures`, `pages`
//! and `values` draw the fields. `html` and `terminal` write a view out, and they alone escape text.

mod command;
mod html;
mod inline_images;
mod lineage;
mod mosaic;
mod pages;
mod pictures;
mod pixels;
mod roles;
mod rows;
mod spelling;
mod terminal;
mod tokens;
mod values;
mod view;

use feedmill::trace::{Trace, TraceRequest, trace};
use feedmill::{Notice, Options, Pipeline, Result};
use feedmill_core::wording::{count, thousands};

pub(crate) use self::command::ShowArgs;
pub use self::command::read_state;
use self::lineage::{Vocabularies, flatten};
pub use self::terminal::Screen;
pub use self::view::View;

impl View {
    /// Runs `pipeline` up to the batch, and draws it. Also returns what the loader had to say.
    ///
    /// # Errors
    /// Those of a loader up to that batch, or the batch has none of the rows.
    pub fn of(pipeline: &Pipeline, request: TraceRequest) -> Result<(View, Vec<Notice>)> {
        let (batch, has_state) = (request.batch, request.state.is_some());
        let trace = trace(pipeline, request)?;

        let loaded = &mut Vocabularies::default();
        let (title, first) = match trace.size {
            Some(_) => (format!("Batch {}", thousands(batch)), 0),
            None => ("Records".into(), batch),
        };
        // Without the names, as for a mix of different classes, labels are drawn as numbers.
        let classes =
            feedmill::classes(pipeline, &trace.options).ok().flatten().unwrap_or_default();
        let row = |row| rows::draw(row, &trace, first, &classes, loaded);
        let field = |(name, value)| (name, values::kind(value));
        let shared = flatten(trace.shared.iter()).into_iter();
        let view = View {
            title,
            facts: facts(&trace, has_state),
            recipe: feedmill::op::without_secrets(&pipeline.to_string()),
            fields: flatten(trace.batch.iter()).into_iter().map(field).collect(),
            shared: shared.map(|(name, value)| values::draw(name, value, values::BRIEF)).collect(),
            rows: trace.rows.iter().map(row).collect(),
        };
        Ok((view, trace.notices))
    }
}

fn facts(trace: &Trace, has_state: bool) -> Vec<String> {
    let Options { seed, rank, world_size, lanes, .. } = trace.options;
    let rows = trace.size.map(|size| match (&trace.rows[..], count(size as u64, "row")) {
        (rows, all) if rows.len() == size => all,
        ([first, .., last], all) => format!("{all}, showing {} to {}", first.index, last.index),
        (rows, all) => format!("{all}, showing row {}", rows[0].index),
    });
    let times = if trace.passes == 1 { "once".into() } else { count(trace.passes, "time") };
    let facts = [
        has_state.then(|| "counted from the saved state".into()),
        (trace.passes > 0).then(|| format!("after the stream has ended {times}")),
        rows,
        Some(format!("seed {seed}")),
        (world_size > 1).then(|| format!("rank {rank} of {world_size}")),
        lanes.map(|lanes| count(lanes as u64, "lane")),
    ];
    facts.into_iter().flatten().collect()
}
