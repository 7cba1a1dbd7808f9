//! The `feedmill` command, shared by the Rust binary and the Python package's script.

pub mod allocator;
mod ops;
mod run;
mod vocab;
mod write;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::{Args, Parser, Subcommand};
use feedmill::recipe::{Dialect, Syntax};
use feedmill::{Error, ErrorKind, Options, Pipeline};

/// Turns raw files into model-ready batches.
#[derive(Parser)]
#[command(name = "feedmill", bin_name = "feedmill", version)]
#[command(after_help = "Exit status: 0, 1 for bad data, 2 for a bad call or recipe.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a recipe, with progress and a summary on standard error
    Run(run::Run),
    /// Print the ops that a recipe stands for, and the fields after each
    Explain(Recipe),
    /// List the ops, or describe one
    Ops(ops::Ops),
    /// Make a dictionary of the most frequent words
    Vocab(vocab::Vocab),
}

#[derive(Args)]
struct Recipe {
    /// A .mill file, or the recipe itself
    recipe: String,
    /// Files, folders or globs that stand for the recipe's `read`
    files: Vec<String>,
    /// Whose meaning an op takes where they differ: big_vision or scenic
    #[arg(long, default_value = "big_vision")]
    dialect: Dialect,
}

impl Recipe {
    fn pipeline(&self) -> Result<Pipeline, Error> {
        let (path, syntax) =
            (Path::new(&self.recipe), Syntax { dialect: self.dialect, ..Syntax::default() });
        let pipeline = if path.is_file() || self.recipe.ends_with(".mill") {
            Pipeline::from_file(path, &syntax).map_err(|error| match self.recipe.ends_with(".mill") {
                true => error,
                false => error.hint("the recipe comes first, and the data after it: `feedmill run 'batch(8)' FILES`"),
            })?
        } else {
            Pipeline::parse_with(&self.recipe, None, &syntax)?
        };
        if self.files.is_empty() { Ok(pipeline) } else { pipeline.reading(&self.files) }
    }
}

/// Why a command stopped.
enum Failure {
    Feedmill(Error),
    Output(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Feedmill(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Output(error)
    }
}

fn explain(recipe: &Recipe) -> Result<(), Failure> {
    let text = feedmill::explain(&recipe.pipeline()?, &Options::default())?;
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Writes a line to standard error, which may be closed.
fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Runs the command that `args` spell, the program's name first, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let result = match Cli::try_parse_from(args).map(|cli| cli.command) {
        Ok(Command::Run(run)) => run.execute(),
        Ok(Command::Explain(recipe)) => explain(&recipe),
        Ok(Command::Ops(ops)) => ops.execute(),
        Ok(Command::Vocab(vocab)) => vocab.execute(),
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    match result.and_then(|()| Ok(io::stdout().flush()?)) {
        Ok(()) => 0,
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        Err(Failure::Output(error)) => {
            tell(format_args!("error: cannot write the output: {error}"));
            1
        }
        Err(Failure::Feedmill(error)) => {
            tell(format_args!("error: {error}"));
            if error.kind() == ErrorKind::Recipe { 2 } else { 1 }
        }
    }
}
