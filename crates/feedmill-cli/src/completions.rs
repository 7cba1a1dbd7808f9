//! `feedmill completions`.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, CommandFactory, ValueHint};
use clap_complete::Shell;
use feedmill::op::Dialect;
use feedmill::write::ShardFormat;

use crate::{Cli, Failure};

#[derive(Args)]
#[command(after_help = "For bash, add `source <(feedmill completions bash)` to ~/.bashrc.")]
pub struct CompletionsArgs {
    /// The shell that will read them
    shell: Shell,
}

impl CompletionsArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let mut command = Cli::command().mut_subcommands(|command| command.mut_args(with_values));
        // Into memory first, because `generate` panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "feedmill", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

/// Names the values of an argument that the library parses, whose type tells clap nothing.
fn with_values(arg: Arg) -> Arg {
    let values: Vec<_> = match arg.get_id().as_str() {
        "recipe" | "files" | "out" | "state" => return arg.value_hint(ValueHint::AnyPath),
        "name" => feedmill::ops().map(|spec| spec.name).collect(),
        "dialect" => [Dialect::BigVision, Dialect::Scenic].map(Dialect::name).into(),
        "errors" => vec!["raise", "skip"],
        "format" => ShardFormat::names().collect(),
        _ => return arg,
    };
    arg.value_parser(PossibleValuesParser::new(values))
}
