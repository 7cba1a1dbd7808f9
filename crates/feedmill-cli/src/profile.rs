//! `feedmill profile`.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use feedmill::profile::profile;
use feedmill::{OnError, Options};
use feedmill_core::wording::printable_json;

use crate::status::{offer_skipping, with_spinner};
use crate::{CommonArgs, Failure, RecipeArgs};

#[derive(Args)]
pub struct ProfileArgs {
    #[command(flatten)]
    recipe: RecipeArgs,
    /// How long to measure after the first batch, unless the data ends sooner
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    #[command(flatten)]
    common: CommonArgs,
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

impl ProfileArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let ProfileArgs { common, errors, .. } = self;
        let options = Options { errors, ..common.options() };
        let pipeline = self.recipe.pipeline_or_data()?;
        let measured =
            with_spinner(Some("measuring"), |_| profile(&pipeline, options, self.seconds));
        let measured = measured.map_err(|error| offer_skipping(error, errors))?;
        let text = match self.json {
            true => printable_json(&measured.to_json().to_string()),
            false => measured.to_string(),
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}
