//! `feedmill profile`.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use feedmill::profile::profile;
use feedmill::{OnError, Options};
use feedmill_core::wording::printable_json;
use indicatif::ProgressBar;

use crate::run::offer_skipping;
use crate::{Common, Failure, Recipe};

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    recipe: Recipe,
    /// How long to measure after the first batch, unless the data ends sooner
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    #[command(flatten)]
    common: Common,
    /// What a bad record does: raise or skip
    #[arg(long, default_value = "raise")]
    errors: OnError,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("it must be a number, 0 or more")
}

impl Profile {
    pub fn execute(self) -> Result<(), Failure> {
        let Profile { common, errors, .. } = self;
        let options = Options { errors, ..common.options() };
        let pipeline = self.recipe.pipeline_or_data()?;
        let progress = ProgressBar::new_spinner().with_message("measuring");
        progress.enable_steady_tick(Duration::from_millis(200));
        let measured = profile(&pipeline, options, self.seconds);
        progress.finish_and_clear();
        let measured = measured.map_err(|error| offer_skipping(error, errors))?;
        let text = match self.json {
            true => printable_json(&measured.to_json().to_string()),
            false => measured.to_string(),
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}
