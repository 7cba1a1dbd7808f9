//! `feedmill run`.

use std::io::{self, BufWriter, Write};
use std::time::Instant;

use clap::Args;
use feedmill::write::Target;
use feedmill::{FieldSummary, Loader, OnError, Options, Tally};
use feedmill_core::wording::{count, printable_json};
use feedmill_formats::write::json;
use indicatif::ProgressBar;

use crate::status::{TICK, offer_skipping, tell, tell_details, tell_notice, with_spinner};
use crate::write::{self, OutArgs};
use crate::{CommonArgs, Failure, RecipeArgs};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    recipe: RecipeArgs,
    #[command(flatten)]
    common: CommonArgs,
    /// This process's place among those that share the data
    #[arg(long, default_value_t = 0)]
    rank: usize,
    /// How many processes share the data
    #[arg(long, default_value_t = 1)]
    world_size: usize,
    /// How many parts the data is dealt into [default: the world size]
    #[arg(long)]
    lanes: Option<usize>,
    /// Stop after N batches, or with --out N records
    #[arg(long, value_name = "N")]
    take: Option<u64>,
    /// What a bad record does: raise or skip
    #[arg(long, default_value = "raise")]
    errors: OnError,
    /// Write a JSON line for each batch to standard output
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    out: OutArgs,
}

impl RunArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let RunArgs { common, rank, world_size, lanes, errors, .. } = self;
        let options = Options { rank, world_size, lanes, errors, ..common.options() };
        if let OutArgs { out: Some(folder), format, shard_bytes } = self.out {
            let target = Target { folder, format, shard_bytes, take: self.take };
            return write::execute(&self.recipe.pipeline()?, options, &target);
        }
        let started = Instant::now();
        let mut loader = Loader::new(&self.recipe.pipeline()?, options)?;
        let message = (!self.print).then_some("");
        let schema =
            with_spinner(message, |progress| self.take_batches(&mut loader, progress, started));
        let (schema, tally) = (schema?, loader.stats().tally);
        tell(throughput(&loader, started));
        if let Some(schema) = schema {
            tell(format_args!("  {schema}"));
        }
        tell_details(&tally);
        Ok(())
    }

    /// Takes the batches, and returns the schema of the first.
    fn take_batches(
        &self,
        loader: &mut Loader,
        progress: &ProgressBar,
        started: Instant,
    ) -> Result<Option<FieldSummary>, Failure> {
        let (mut out, mut schema, mut shown) = (BufWriter::new(io::stdout().lock()), None, started);
        for _ in 0..self.take.unwrap_or(u64::MAX) {
            let batch = loader.next_batch();
            for notice in loader.notices() {
                progress.suspend(|| tell_notice(notice));
            }
            let batch = batch.map_err(|error| offer_skipping(error, self.errors));
            let Some(batch) = batch? else { break };
            schema.get_or_insert_with(|| FieldSummary::of([&batch]));
            if self.print {
                let mut line = Vec::new();
                json::write_record(&mut line, &batch)?;
                writeln!(out, "{}", printable_json(&String::from_utf8_lossy(&line)))?;
            } else if shown.elapsed() > TICK {
                progress.set_message(throughput(loader, started));
                shown = Instant::now();
            }
        }
        out.flush()?;
        Ok(schema)
    }
}

fn throughput(loader: &Loader, started: Instant) -> String {
    let (Tally { batches, rows, records, bytes, tokens, .. }, seconds) =
        (loader.stats().tally, started.elapsed().as_secs_f64());
    let made = match loader.is_batched() {
        true => format!("{} of {}", count(batches, "batch"), count(rows, "row")),
        false => count(rows, "row"),
    };
    let rate = |total: u64| total as f64 / seconds / 1e6;
    let token_rate =
        if tokens > 0 { format!(", {:.1} M tokens/s", rate(tokens)) } else { String::new() };
    let (records, rate) = (count(records, "record"), rate(bytes));
    format!("{made} from {records} in {seconds:.2} s ({rate:.1} MB/s{token_rate})")
}
