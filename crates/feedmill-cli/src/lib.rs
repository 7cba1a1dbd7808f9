//! The `feedmill` command, shared by the Rust binary and the Python package's script.

pub mod allocator;
mod check;
mod completions;
mod ops;
mod plan;
mod profile;
mod run;
pub mod show;
mod status;
mod vocab;
mod write;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::{Args, Parser, Subcommand};
use feedmill::op::{Dialect, Syntax};
use feedmill::{Error, ErrorKind, Options, Pipeline};

use self::status::tell;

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
    Run(run::RunArgs),
    /// Draw a batch as the model will see it, here or as an HTML page
    Show(show::ShowArgs),
    /// Read all of the data, list each bad record, and describe the rest
    Check(check::CheckArgs),
    /// Measure each step's share of the time, and name the bottleneck
    Profile(profile::ProfileArgs),
    /// Work out each source's tokens, share and epochs, and the steps of the run
    Plan(plan::PlanArgs),
    /// Print the ops that a recipe stands for, and the fields after each
    Explain(RecipeArgs),
    /// List the ops, or describe one
    Ops(ops::OpsArgs),
    /// Make a dictionary of the most frequent words
    Vocab(vocab::VocabArgs),
    /// Print a shell's completions for this command
    Completions(completions::CompletionsArgs),
}

/// A larger file is data, and is not tried as a recipe.
const MOST_RECIPE_BYTES: u64 = 64 << 10;

#[derive(Args)]
struct RecipeArgs {
    /// A .mill file, or the recipe itself
    recipe: String,
    /// Files, folders or globs that stand for the recipe's `read`
    files: Vec<String>,
    /// Whose meaning an op takes where they differ: big_vision or scenic
    #[arg(long, default_value = "big_vision")]
    dialect: Dialect,
}

impl RecipeArgs {
    fn pipeline(&self) -> Result<Pipeline, Error> {
        let (path, is_mill) = (Path::new(&self.recipe), self.recipe.ends_with(".mill"));
        let syntax = Syntax { dialect: self.dialect, ..Syntax::default() };
        let pipeline = if path.is_file() || is_mill {
            let help =
                "the recipe comes first, and the data after it: `feedmill run 'batch(8)' FILES`";
            let advise = |error: Error| if is_mill { error } else { error.hint(help) };
            Pipeline::from_file(path, &syntax).map_err(advise)?
        } else {
            Pipeline::parse_with(&self.recipe, None, &syntax)?
        };
        if self.files.is_empty() { Ok(pipeline) } else { pipeline.reading(&self.files) }
    }

    /// The recipe on its files, or if the first argument is data too, a `read` of all.
    fn pipeline_or_data(&self) -> Result<Pipeline, Error> {
        let RecipeArgs { recipe: first, files, .. } = self;
        let path = Path::new(first);
        let is_recipe = || {
            self.pipeline()
                .is_ok_and(|pipeline| pipeline.step_names().len() > usize::from(!files.is_empty()))
        };
        let is_data = match path.metadata() {
            _ if first.ends_with(".mill") => false,
            Ok(file) if file.is_file() => file.len() > MOST_RECIPE_BYTES || !is_recipe(),
            // A folder may have the name of an op.
            Ok(_) => files.is_empty() || !is_recipe(),
            Err(_) => {
                !first.contains(['(', '|']) && first.contains(['/', '.', '*', '{']) && !is_recipe()
            }
        };
        match is_data {
            true => Pipeline::default().reading(&[std::slice::from_ref(first), files].concat()),
            false => self.pipeline(),
        }
    }
}

#[derive(Args, Clone, Copy)]
struct CommonArgs {
    /// The root of every random draw
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Worker threads [default: all cores]
    #[arg(long)]
    threads: Option<usize>,
}

impl CommonArgs {
    fn options(self) -> Options {
        Options { seed: self.seed, threads: self.threads, ..Options::default() }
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

fn explain(recipe: &RecipeArgs) -> Result<(), Failure> {
    let text = feedmill::explain(&recipe.pipeline()?, &Options::default())?;
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Runs the command that `args` spell, the program's name first, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let result = match Cli::try_parse_from(args).map(|cli| cli.command) {
        Ok(Command::Run(run)) => run.execute(),
        Ok(Command::Show(show)) => show.execute(),
        Ok(Command::Check(check)) => check.execute(),
        Ok(Command::Profile(profile)) => profile.execute(),
        Ok(Command::Plan(plan)) => plan.execute(),
        Ok(Command::Explain(recipe)) => explain(&recipe),
        Ok(Command::Ops(ops)) => ops.execute(),
        Ok(Command::Vocab(vocab)) => vocab.execute(),
        Ok(Command::Completions(completions)) => completions.execute(),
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
