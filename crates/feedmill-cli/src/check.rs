//! `feedmill check`.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::time::Instant;

use clap::Args;
use feedmill::Error;
use feedmill::check::{CheckEvent, bad_record_json, check};
use feedmill_core::wording::{count, printable, printable_json};

use crate::status::{TICK, with_spinner};
use crate::{CommonArgs, Failure, RecipeArgs};

#[derive(Args)]
#[command(
    after_help = "With no recipe, as in `feedmill check FILES`, it parses every field and decodes every image."
)]
pub struct CheckArgs {
    #[command(flatten)]
    recipe: RecipeArgs,
    #[command(flatten)]
    common: CommonArgs,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
}

impl CheckArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let options = self.common.options();
        let pipeline = self.recipe.pipeline_or_data()?;
        let out = BufWriter::new(io::stdout());
        let mut list = BadRecords { out, json: self.json, listed: 0, helps: HashSet::new() };
        let (mut shown, mut unwritten) = (Instant::now(), None);
        let checked = with_spinner(Some(""), |progress| {
            check(&pipeline, &options, |event| {
                match event {
                    CheckEvent::Bad(error) => {
                        unwritten = progress.suspend(|| list.add(&error)).err()
                    }
                    CheckEvent::Progress(tally) if shown.elapsed() > TICK => {
                        let (records, size) =
                            (count(tally.records, "record"), tally.bytes as f64 / 1e6);
                        progress.set_message(format!("{records}, {size:.0} MB"));
                        shown = Instant::now();
                    }
                    CheckEvent::Progress(_) => {}
                }
                if unwritten.is_some() { Err(Error::stopped()) } else { Ok(()) }
            })
        });
        unwritten.map_or(Ok(()), Err)?;
        let (checked, out) = (checked?, &mut list.out);
        if self.json {
            let rest = printable_json(&checked.to_json().to_string());
            let start = if list.listed == 0 { BadRecords::START } else { "\n" };
            writeln!(out, "{start}],{}", &rest[1..])?;
        } else {
            writeln!(out, "{}{checked}", if list.listed == 0 { "" } else { "\n" })?;
        }
        out.flush()?;
        checked.failure().map_or(Ok(()), |error| Err(error.into()))
    }
}

/// Prints the bad records as they come, since they may be too many to hold.
struct BadRecords {
    out: BufWriter<io::Stdout>,
    json: bool,
    listed: u64,
    /// The advice that has been given already.
    helps: HashSet<String>,
}

impl BadRecords {
    const START: &str = "{\"bad\":[";

    fn add(&mut self, error: &Error) -> io::Result<()> {
        self.listed += 1;
        if self.json {
            let before = if self.listed == 1 { BadRecords::START } else { "," };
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
