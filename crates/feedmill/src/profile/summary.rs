//! A profile, as text and as JSON.

use std::fmt;
use std::time::Duration;

use feedmill_core::wording::{count, printable, thousands};
use feedmill_op::Tally;
use serde::Serialize;
use serde_json::{Value, json};

/// The characters in the bar of a step that takes all the time.
const BAR: f64 = 20.0;

/// The result of [`profile`](super::profile). It prints as the command's table.
#[derive(Clone, Debug)]
pub struct Profile {
    /// What was handed over.
    pub tally: Tally,
    /// Whether that was batches.
    pub batched: bool,
    /// The worker threads.
    pub threads: usize,
    /// How long the first batch took, with finding the files and the models and filling any `cache`.
    pub first_batch: Duration,
    /// How long it ran, without those.
    pub elapsed: Duration,
    /// Where the time went, in the order in which the work is done.
    pub steps: Vec<Share>,
    /// What limits the run.
    pub bottleneck: String,
    /// What would help.
    pub advice: Vec<String>,
    /// The run's warnings.
    pub warnings: Vec<String>,
}

/// The time of one part of a run, over all threads.
#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// The step, as the recipe names it.
    pub step: String,
    /// Its part that ran: an op, or several that are fused.
    pub ops: String,
    /// How long it computed.
    pub cpu_seconds: f64,
    /// How long it waited for storage, or for Python's lock.
    pub waited_seconds: f64,
}

impl Profile {
    fn cpu_seconds(&self) -> f64 {
        self.steps.iter().map(|step| step.cpu_seconds).sum::<f64>().max(1e-9)
    }

    /// The batches, rows, records, bytes and tokens that were handed over each second.
    fn rates(&self) -> [f64; 5] {
        let Tally { batches, rows, records, bytes, tokens, .. } = self.tally;
        let rate = |total: u64| total as f64 / self.elapsed.as_secs_f64();
        [batches, rows, records, bytes, tokens].map(rate)
    }

    /// What `--json` prints.
    pub fn to_json(&self) -> Value {
        let step = |step: &Share| {
            let mut entry = json!(step);
            entry["share"] = json!(step.cpu_seconds / self.cpu_seconds());
            entry
        };
        let units = ["batches", "rows", "records", "bytes", "tokens"];
        json!({
            "seconds": self.elapsed.as_secs_f64(),
            "seconds_to_first_batch": self.first_batch.as_secs_f64(),
            "cpu_seconds": self.cpu_seconds(),
            "threads": self.threads,
            "stats": self.tally,
            "per_second": units.into_iter().zip(self.rates()).collect::<Value>(),
            "steps": self.steps.iter().map(step).collect::<Vec<_>>(),
            "bottleneck": self.bottleneck,
            "advice": self.advice,
            "warnings": self.warnings,
        })
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |text: &str| printable(text).chars().count();
        let left = self.steps.iter().map(|share| width(&share.step)).max().unwrap_or(0);
        let named = self.steps.iter().filter(|share| share.ops != share.step);
        let right = named.map(|share| width(&share.ops)).max().unwrap_or(0);
        writeln!(f, "{:left$}  {:right$}    CPU s  waited s   share", "step", "work")?;
        let mut above = "";
        for Share { step, ops, cpu_seconds, waited_seconds } in &self.steps {
            let ops = printable(if ops == step { "" } else { ops });
            let repeated = std::mem::replace(&mut above, step) == step && !ops.is_empty();
            let step = printable(if repeated { "" } else { step });
            let share = cpu_seconds / self.cpu_seconds();
            let noticeable = *waited_seconds >= 0.05 * self.elapsed.as_secs_f64();
            let waited = if noticeable { format!("{waited_seconds:.2}") } else { String::new() };
            let (percent, bar) = (100.0 * share, "#".repeat((BAR * share).round() as usize));
            let line = format!(
                "{step:left$}  {ops:right$}  {cpu_seconds:7.2}  {waited:>8}  {percent:5.1}%  {bar}"
            );
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_table(f)?;
        let [batches, rows, _, bytes, tokens] = self.rates();
        let whole =
            |rate: f64| if rate < 10.0 { format!("{rate:.1}") } else { thousands(rate as u64) };
        let rates = [
            self.batched.then(|| format!("{} batches/s", whole(batches))),
            Some(format!("{} rows/s", whole(rows))),
            (tokens > 0.0).then(|| match tokens < 1e6 {
                true => format!("{} tokens/s", whole(tokens)),
                false => format!("{:.1} M tokens/s", tokens / 1e6),
            }),
            Some(format!("{:.1} MB/s", bytes / 1e6)),
        ];
        let (seconds, first) = (self.elapsed.as_secs_f64(), self.first_batch.as_secs_f64());
        let (cores, threads) = (self.cpu_seconds() / seconds, count(self.threads as u64, "thread"));
        let rates: Vec<_> = rates.into_iter().flatten().collect();
        writeln!(f, "\nthroughput  {}", rates.join(", "))?;
        writeln!(f, "measured    {seconds:.2} s on {threads}, using {cores:.1} cores")?;
        let unit = if self.batched { "batch" } else { "row" };
        writeln!(f, "start       {first:.2} s to the first {unit}")?;
        write!(f, "bottleneck  {}", printable(&self.bottleneck))?;
        self.advice.iter().try_for_each(|advice| write!(f, "\nhelp: {advice}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {}", printable(warning)))
    }
}
