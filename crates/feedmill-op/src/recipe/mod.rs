//! The recipe language: a pipeline is steps between bars, as in `read("a.jsonl") | batch(8)`.

mod action;
mod advice;
mod args;
mod declare;
mod expand;
mod former;
mod kernel_types;
mod lex;
mod literal;
mod mix;
mod parse;
mod secrets;
mod step;
mod text;
mod types;
mod upgrade;
mod waiting;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::{Error, Result};

pub use self::action::{Action, ImageRun, Node};
pub use self::advice::advice_on_op;
use self::advice::{advice_on_keyword, advice_on_text};
pub use self::args::Args;
pub use self::declare::{Build, Param, Role, Spec, keyword};
pub use self::expand::{Builder, RecordedSteps};
pub use self::literal::{Literal, Quoted, join};
pub use self::mix::{Branch, Mix, tempered};
pub use self::parse::{parse_call, parse_literal};
pub use self::secrets::without_secrets;
pub use self::step::{Arg, Callee, Function, Step};
use self::text::Text;
pub use self::types::{
    DictionaryName, FolderPath, FromArg, Keywords, ModelName, Names, OneOrMany, Paths, Positive,
    Probability,
};
pub use self::upgrade::Upgrade;
pub use self::waiting::take_waiting;

/// Whose meaning a name takes, where big_vision and Scenic both use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// big_vision's.
    #[default]
    BigVision,
    /// Scenic's.
    Scenic,
}

impl Dialect {
    /// The name that `dialect=` takes.
    pub fn name(self) -> &'static str {
        match self {
            Dialect::BigVision => "big_vision",
            Dialect::Scenic => "scenic",
        }
    }
}

impl std::str::FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Dialect> {
        let known = [Dialect::BigVision, Dialect::Scenic].into_iter().find(|d| d.name() == name);
        known.ok_or_else(|| {
            Error::recipe(format!(
                "the dialect is \"big_vision\" or \"scenic\", not {}",
                Quoted(name)
            ))
        })
    }
}

/// What the names in a recipe may mean.
#[derive(Clone, Default)]
pub struct Syntax {
    /// The dialect of names that have no prefix.
    pub dialect: Dialect,
    /// The user's own ops.
    pub functions: Vec<Arc<dyn Function>>,
}

/// A parsed recipe: steps whose names and arguments have been checked. No file has been touched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    /// The steps, in order.
    pub steps: Vec<Step>,
}

impl Recipe {
    /// Parses a recipe of these built-in `ops`. If it came from the file at `path`, relative paths
    /// start at that folder.
    pub fn parse(
        text: &str,
        path: Option<&Path>,
        ops: &[&'static Spec],
        syntax: &Syntax,
    ) -> Result<Recipe> {
        let shown = path.map(|path| path.display().to_string());
        let text = Text { content: text.into(), path: shown, ops: ops.into() };
        let mut recipe = parse::parse(text, ops, syntax)?;
        if let Some(folder) = path.and_then(Path::parent) {
            recipe.rebase(folder);
        }
        Ok(recipe)
    }

    /// The name of each step, those of nested pipelines included.
    pub fn step_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for step in &self.steps {
            names.push(step.name());
            for arg in &step.args {
                if let Literal::Pipeline(nested) = &arg.value {
                    names.extend(nested.step_names());
                }
            }
        }
        names
    }

    fn rebase(&mut self, folder: &Path) {
        self.steps.iter_mut().for_each(|step| step.rebase(folder));
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.iter().map(Step::to_string).collect::<Vec<_>>().join(" | "))
    }
}
