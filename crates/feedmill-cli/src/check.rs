//! `feedmill check`.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use clap::Args;
use feedmill::Error;
use feedmill::check::{Event, bad_record_json, check};
use feedmill_core::wording::{count, printable, printable_json};
use indicatif::ProgressBar;

use crate::{Common, Failure, Recipe};

#[derive(Args)]
#[command(
    after_help = "With no recipe, as in `feedmill check FILES`, it parses every field and decodes every image."
)]
pub struct Check {
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    common: Common,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn execute(self) -> Result<(), Failure> {
        let options = self.common.options();
        let (pipeline, progress) = (self.recipe.pipeline_or_data()?, ProgressBar::new_spinner());
        progress.enable_steady_tick(Duration::from_millis(100));
        let mut list = List::new(self.json);
        let (mut shown, mut unwritten) = (Instant::now(), None);
        let checked = check(&pipeline, &options, |event| {
            let written = match event {
                Event::Bad(error) => progress.suspend(|| list.add(&error)),
                Event::Progress(tally) if shown.elapsed() > Duration::from_millis(100) => {
                    let (records, size) =
                        (count(tally.records, "record"), tally.bytes as f64 / 1e6);
                    progress.set_message(format!("{records}, {size:.0} MB"));
                    shown = Instant::now();
                    Ok(())
                }
                Event::Progress(_) => Ok(()),
            };
            unwritten = written.err();
            if unwritten.is_some() { Err(Error::stopped()) } else { Ok(()) }
        });
        progress.finish_and_clear();
        unwritten.map_or(Ok(()), Err)?;
        let (checked, out) = (checked?, &mut list.out);
        if self.json {
            let rest = printable_json(&serde_json::Value::from(checked.to_json()).to_string());
            let start = if list.listed == 0 { List::START } else { "\n" };
            writeln!(out, "{start}],{}", &rest[1..])?;
        } else {
            writeln!(out, "{}{checked}", if list.listed == 0 { "" } else { "\n" })?;
        }
        out.flush()?;
        checked.failure().map_or(Ok(()), |error| Err(error.into()))
    }
}

/// Prints the bad records as they come, since they may be too many to hold.
struct List {
    out: BufWriter<io::Stdout>,
    json: bool,
    listed: u64,
    /// The advice that has been given already.
    helps: HashSet<String>,
}

impl List {
    const START: &str = "{\"bad\":[";

    fn new(json: bool) -> List {
        List { out: BufWriter::new(io::stdout()), json, listed: 0, helps: HashSet::new() }
    }

    fn add(&mut self, error: &Error) -> io::Result<()> {
        self.listed += 1;
        if self.json {
            let before = if self.listed == 1 { List::START } else { "," };
            let entry = printable_json(&bad_record_json(error).to_string());
            return write!(self.out, "{before}\n{entry}");
        }
        writeln!(self.out, "{}", printable(&error.headline()))?;
        if let Some(help) = error.help()
            && self.helps.len() < 100
            && self.helps.insert(help.into())
        {
            writeln!(self.out, "  help: {}", printable(help))?;
        }
        self.out.flush()
    }
}
