//! A forecast, as text and as JSON.

use std::fmt;

use feedmill_core::wording::{count, printable, thousands};
use serde::Serialize;
use serde_json::{Value, json};

/// The result of [`forecast`](super::forecast). It prints as the command's table.
#[derive(Clone, Debug)]
pub struct Forecast {
    /// The ranks, each of which takes one batch a step.
    pub world_size: usize,
    /// Whether the pipeline gives batches. If not, each record counts as one.
    pub batched: bool,
    /// One for each of `stages`, or else one.
    pub stages: Vec<StageForecast>,
    /// What loading the pipeline warns of.
    pub warnings: Vec<String>,
}

/// One stage of a run. Its numbers are `None` if it is endless.
#[derive(Clone, Debug, Serialize)]
pub struct StageForecast {
    /// The batches of all ranks.
    pub batches: Option<u64>,
    /// The batches of one.
    pub steps: Option<u64>,
    /// The real tokens in them, if the pipeline makes any.
    pub tokens: Option<u64>,
    /// The sources that have weight.
    pub sources: Vec<SourceForecast>,
}

/// One source in one stage.
#[derive(Clone, Debug, Serialize)]
pub struct SourceForecast {
    /// What `mix(names=)` calls it.
    pub name: Option<String>,
    /// Its files, in a few words.
    pub source: String,
    /// The records in an epoch, before any filter. Bare ids in the one order are not searched for them.
    pub records: Option<u64>,
    /// The real tokens that an epoch gives, if the pipeline makes any.
    pub tokens: Option<u64>,
    /// Whether those two were counted, and not estimated from a sample.
    pub exact: bool,
    /// Its part of the stage's tokens, or without those of its rows.
    pub share: f64,
    /// The steps that one epoch of it lasts, while all sources give.
    pub steps_per_epoch: u64,
    /// Its epochs in this stage, unless that is endless.
    pub epochs: Option<f64>,
    /// Likewise, with those of the earlier stages.
    pub total_epochs: Option<f64>,
}

impl Forecast {
    fn total(&self, of: fn(&StageForecast) -> Option<u64>) -> Option<u64> {
        self.stages.iter().map(of).sum()
    }

    fn is_exact(&self) -> bool {
        self.stages.iter().flat_map(|stage| &stage.sources).all(|source| source.exact)
    }

    /// What `feedmill plan --json` prints.
    pub fn to_json(&self) -> Value {
        json!({
            "world_size": self.world_size,
            "batches": self.total(|stage| stage.batches),
            "steps": self.total(|stage| stage.steps),
            "tokens": self.total(|stage| stage.tokens),
            "exact": self.is_exact(),
            "stages": self.stages,
            "warnings": self.warnings,
        })
    }

    /// The length of a stage or of the run, in words.
    fn length(&self, steps: Option<u64>, tokens: Option<u64>) -> String {
        let Some(steps) = steps else { return "endless".into() };
        let steps = count(steps, if self.batched { "step" } else { "row" });
        let about = if self.is_exact() { "" } else { "about " };
        let ranks = if self.world_size > 1 {
            format!(" on {}", count(self.world_size as u64, "rank"))
        } else {
            String::new()
        };
        format!(
            "{steps}{ranks}{}",
            tokens.map_or(String::new(), |n| format!(", {about}{}", count(n, "token")))
        )
    }

    fn table(&self, f: &mut fmt::Formatter<'_>, stage: &StageForecast) -> fmt::Result {
        let number = |n: Option<f64>| {
            n.map_or("-".into(), |n| format!("{n:.*}", if n < 0.1 { 4 } else { 2 }))
        };
        let per_epoch = if self.batched { "steps an epoch" } else { "rows an epoch" };
        let mut rows = vec![
            ["records", "tokens", "share", per_epoch, "epochs", "in all", "source"]
                .map(String::from),
        ];
        for source in &stage.sources {
            let size = |n: u64| format!("{}{}", if source.exact { "" } else { "~" }, thousands(n));
            rows.push([
                source.records.map_or("-".into(), size),
                source.tokens.map_or("-".into(), size),
                format!("{:.1}%", 100.0 * source.share),
                thousands(source.steps_per_epoch),
                number(source.epochs),
                number(source.total_epochs),
                printable(source.name.as_ref().unwrap_or(&source.source)).into(),
            ]);
        }
        let numbers = if self.stages.len() > 1 { 6 } else { 5 };
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        for row in &rows {
            (0..numbers)
                .try_for_each(|column| write!(f, "  {:>1$}", row[column], width(column)))?;
            writeln!(f, "  {}", row[6])?;
        }
        Ok(())
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, stage) in (1..).zip(&self.stages) {
            if self.stages.len() > 1 {
                writeln!(f, "Stage {number}: {}", self.length(stage.steps, stage.tokens))?;
            }
            self.table(f, stage)?;
            writeln!(f)?;
        }
        write!(
            f,
            "The run: {}",
            self.length(self.total(|stage| stage.steps), self.total(|stage| stage.tokens))
        )?;
        if !self.is_exact() {
            write!(
                f,
                "\n~ marks an estimate from a sample. What follows from one is an estimate too."
            )?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {}", printable(warning)))
    }
}
