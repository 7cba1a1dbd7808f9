//! `feedmill run`.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use clap::Args;
use feedmill::{Error, FieldSummary, Loader, Notice, OnError, Options, Tally};
use feedmill_core::wording::{count, printable_json, thousands};
use feedmill_formats::write::json;
use indicatif::ProgressBar;

use crate::write::{self, Out};
use crate::{Common, Failure, Recipe, tell};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    common: Common,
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
    out: Out,
}

impl Run {
    pub fn execute(self) -> Result<(), Failure> {
        let Run { common, rank, world_size, lanes, errors, .. } = self;
        let options = Options { rank, world_size, lanes, errors, ..common.options() };
        if let Some(target) = self.out.target(self.take) {
            return write::execute(&self.recipe.pipeline()?, options, &target);
        }
        let started = Instant::now();
        let mut loader = Loader::new(&self.recipe.pipeline()?, options)?;
        let progress = if self.print { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        progress.enable_steady_tick(Duration::from_millis(100));
        let schema = self.pump(&mut loader, &progress, started);
        progress.finish_and_clear();
        let (schema, tally) = (schema?, loader.stats().tally);
        tell(throughput(&loader, started));
        if let Some(schema) = schema {
            tell(format_args!("  {schema}"));
        }
        details(&tally).into_iter().for_each(|line| tell(format_args!("  {line}")));
        Ok(())
    }

    /// Takes the batches, and returns the schema of the first.
    fn pump(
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
            } else if shown.elapsed() > Duration::from_millis(100) {
                progress.set_message(throughput(loader, started));
                shown = Instant::now();
            }
        }
        out.flush()?;
        Ok(schema)
    }
}

/// Adds the way round a bad record, unless the error has its own.
pub fn offer_skipping(error: Error, errors: OnError) -> Error {
    match (error.help(), error.place().and_then(|place| place.position)) {
        (None, Some(_)) if errors == OnError::Raise => error
            .hint("`feedmill check` lists every bad record; `--errors skip` drops and counts them"),
        _ => error,
    }
}

pub fn tell_notice(notice: Notice) {
    match notice {
        Notice::Warning(warning) => tell(format_args!("warning: {warning}")),
        Notice::Skipped(error) => tell(format_args!("skipped: {}", error.headline())),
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
    format!(
        "{made} from {} in {seconds:.2} s ({:.1} MB/s{token_rate})",
        count(records, "record"),
        rate(bytes)
    )
}

/// A line on the tokens and one on the records that were left out, where there is anything to say.
pub fn details(tally: &Tally) -> Vec<String> {
    let share = |part: u64, whole: u64, what: &str| {
        (part > 0).then(|| format!("{:.2}% {what}", 100.0 * part as f64 / whole.max(1) as f64))
    };
    let number = |part: u64, what: &str| (part > 0).then(|| format!("{} {what}", thousands(part)));
    let tokens = [
        number(tally.tokens, "tokens"),
        share(tally.padding, tally.tokens + tally.padding, "padding"),
        share(tally.unknown_tokens, tally.text_tokens, "unknown"),
        share(tally.unused_tokens, tally.text_tokens, "in no pair"),
        number(tally.truncated_tokens, "truncated"),
        share(tally.true_pairs, tally.pairs, "of pairs in order"),
    ];
    let records = [
        number(tally.filtered, "filtered out"),
        number(tally.skipped, "skipped as bad"),
        number(tally.empty, "empty"),
        number(tally.replaced_surrogates, "lone surrogates replaced"),
    ];
    let line =
        |parts: &[Option<String>]| parts.iter().flatten().cloned().collect::<Vec<_>>().join(", ");
    [line(&tokens), line(&records)].into_iter().filter(|line| !line.is_empty()).collect()
}
