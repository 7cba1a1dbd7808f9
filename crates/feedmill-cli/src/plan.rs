//! `feedmill plan`.

use std::io::{self, Write};

use clap::Args;
use feedmill::Options;
use feedmill::forecast::forecast;
use feedmill_core::wording::printable_json;

use crate::status::with_spinner;
use crate::{Failure, RecipeArgs};

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    recipe: RecipeArgs,
    /// How many ranks share the data
    #[arg(long, default_value_t = 1)]
    world_size: usize,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
}

impl PlanArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let options = Options { world_size: self.world_size, ..Options::default() };
        let pipeline = self.recipe.pipeline_or_data()?;
        let planned = with_spinner(Some("sampling"), |_| forecast(&pipeline, &options))?;
        let text = if self.json {
            printable_json(&planned.to_json().to_string())
        } else {
            planned.to_string()
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}
