//! `feedmill show` on the command line.

use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::{Args, ColorChoice};
use feedmill::trace::TraceRequest;
use feedmill::{Error, OnError, Options};

use super::{Screen, View};
use crate::status::{offer_skipping, tell, tell_notice, with_spinner};
use crate::{Failure, RecipeArgs};

/// What `feedmill.hf.Trainer` calls the state in a checkpoint's folder.
const STATE_NAME: &str = "feedmill_state.json";

/// A state is a few hundred bytes a lane, so a file larger than this is something else.
const MOST_STATE_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub struct ShowArgs {
    #[command(flatten)]
    recipe: RecipeArgs,
    /// The batch that the rank takes after N others
    #[arg(long, value_name = "N", default_value_t = 0)]
    batch: u64,
    /// Count from a saved state: a JSON file, or a checkpoint's folder
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// The rows to draw: a count, START:END, or all [default: 4, or 32 with --out]
    #[arg(long, value_parser = rows)]
    rows: Option<Range<usize>>,
    /// Write an HTML page that needs no other file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print what each step made of each row. A page always has that
    #[arg(long)]
    steps: bool,
    /// When to use colours, which pictures need
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
    /// The root of every random draw [default: the state's, else 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Worker threads [default: all cores]
    #[arg(long)]
    threads: Option<usize>,
    /// The rank that takes the batch [default: the state's, else 0]
    #[arg(long)]
    rank: Option<usize>,
    /// How many processes share the data [default: the state's, else 1]
    #[arg(long)]
    world_size: Option<usize>,
    /// How many parts the data is dealt into [default: the state's, else the world size]
    #[arg(long)]
    lanes: Option<usize>,
    /// What a bad record does: raise or skip
    #[arg(long, default_value = "raise")]
    errors: OnError,
}

fn rows(text: &str) -> Result<Range<usize>, &'static str> {
    let text = if text == "all" { ":" } else { text };
    let (start, end) = text.split_once(':').unwrap_or(("", text));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    match (bound(start, 0), bound(end, usize::MAX)) {
        (Some(start), Some(end)) if start < end => Ok(start..end),
        _ => Err("give a count such as 8, a range such as 16:24, or `all`"),
    }
}

/// The JSON in a file, or in the state of a checkpoint's folder.
///
/// # Errors
/// It cannot be read, or is no JSON.
pub fn read_state(path: &Path) -> Result<serde_json::Value, Error> {
    let path = if path.is_dir() { path.join(STATE_NAME) } else { path.into() };
    let read = || {
        let file = io::Read::take(std::fs::File::open(&path)?, MOST_STATE_BYTES);
        Ok(serde_json::from_reader(io::BufReader::new(file))?)
    };
    read().map_err(|error: io::Error| {
        Error::recipe(format!("cannot be read as a state: {error}"))
            .in_file(&path)
            .hint("save one with `json.dump(loader.state_dict(), file)`")
    })
}

impl ShowArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let ShowArgs { batch, seed, rank, world_size, threads, lanes, errors, steps, .. } = self;
        let request = TraceRequest {
            batch,
            rows: self.rows.unwrap_or(0..if self.out.is_some() { 32 } else { 4 }),
            state: self.state.as_deref().map(read_state).transpose()?,
            seed,
            rank,
            world_size,
            options: Options { threads, lanes, errors, ..Options::default() },
        };
        let pipeline = self.recipe.pipeline_or_data()?;
        let message = (batch > 0).then(|| format!("running up to batch {batch}"));
        let drawn = with_spinner(message.as_deref(), |_| View::of(&pipeline, request));
        let (view, notices) = drawn.map_err(|error| offer_skipping(error, errors))?;
        notices.into_iter().for_each(tell_notice);
        let Some(path) = self.out else {
            let text = view.text(Screen { width: width(), color: has_color(self.color), steps });
            return Ok(io::stdout().write_all(text.as_bytes())?);
        };
        let named = |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
        std::fs::write(&path, view.page()).map_err(named)?;
        tell(format_args!("wrote {}", path.display()));
        Ok(())
    }
}

fn width() -> usize {
    let set = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    set.or(console::Term::stdout().size_checked().map(|(_, width)| width.into())).unwrap_or(100)
}

fn has_color(choice: ColorChoice) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    let suits =
        io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb";
    choice == ColorChoice::Always || choice == ColorChoice::Auto && suits
}
