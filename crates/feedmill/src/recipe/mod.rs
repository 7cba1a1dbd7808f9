//! The recipe language: a pipeline is steps between bars, as in `read("a.jsonl") | batch(8)`.

mod advice;
mod lex;
mod literal;
mod parse;
mod secrets;
mod step;
mod text;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::{Error, Record, Result};

pub use self::advice::advice_on_op;
pub(crate) use self::advice::{advice_on_keyword, advice_on_text};
pub(crate) use self::literal::join;
pub use self::literal::{Literal, Quoted};
pub(crate) use self::parse::{parse_call, parse_literal};
pub use self::secrets::without_secrets;
pub use self::step::Arg;
pub(crate) use self::step::{Step, Target};
use self::text::Text;
use crate::op::Function;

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

/// Steps whose names and arguments have been checked. No file is touched until it is loaded.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub(crate) steps: Vec<Step>,
}

impl Pipeline {
    /// Parses a recipe of built-in ops.
    pub fn parse(text: &str) -> Result<Pipeline> {
        Pipeline::parse_with(text, None, &Syntax::default())
    }

    /// Parses a recipe. If it came from the file at `path`, relative paths start at that folder.
    pub fn parse_with(text: &str, path: Option<&Path>, syntax: &Syntax) -> Result<Pipeline> {
        let text = Text { content: text.into(), path: path.map(|path| path.display().to_string()) };
        let mut pipeline = parse::parse(text, syntax)?;
        if let Some(folder) = path.and_then(Path::parent) {
            pipeline.rebase(folder);
        }
        Ok(pipeline)
    }

    /// Parses a recipe file.
    pub fn from_file(path: &Path, syntax: &Syntax) -> Result<Pipeline> {
        Pipeline::parse_with(&Pipeline::read_text(path)?, Some(path), syntax)
    }

    /// The text of a recipe file.
    pub fn read_text(path: &Path) -> Result<String> {
        let bytes = std::fs::read(path).map_err(|e| Error::recipe(format!("cannot be read: {e}")));
        bytes.and_then(|bytes| feedmill_core::text::of_file(&bytes)).map_err(|error| {
            Error::recipe(error.cause()).with_help(error.help().map(String::from)).in_file(path)
        })
    }

    /// A pipeline that starts from records in memory.
    pub fn from_records(records: Vec<Record>) -> Pipeline {
        Pipeline { steps: vec![Step::unwritten(Target::Records(records.into()), Vec::new())] }
    }

    /// A pipeline of one step, which calls `function`.
    pub fn from_function(function: Arc<dyn Function>) -> Pipeline {
        Pipeline { steps: vec![Step::unwritten(Target::Function(function), Vec::new())] }
    }

    /// A pipeline that starts with a `mix` of `pipelines`. Each keyword's value is a literal.
    pub fn mix(pipelines: &[Pipeline], keywords: &[(String, String)]) -> Result<Pipeline> {
        let arg = |name, value| Arg { name, value, span: 0..0 };
        let mut args: Vec<_> =
            pipelines.iter().map(|part| arg(None, Literal::Pipeline(part.clone()))).collect();
        for (name, value) in keywords {
            args.push(arg(Some(name.clone()), parse_literal(value)?));
        }
        let step = Step::unwritten(Target::Op(crate::ops::MIX), args);
        step.check()?;
        Ok(Pipeline { steps: vec![step] })
    }

    /// These steps, and then those of `next`.
    #[must_use]
    pub fn then(&self, next: &Pipeline) -> Pipeline {
        Pipeline { steps: [&self.steps[..], &next.steps[..]].concat() }
    }

    /// The same pipeline on other files: `paths` replace those of its `read`, or become one.
    pub fn reading(&self, paths: &[String]) -> Result<Pipeline> {
        let paths = match paths {
            [only] => Quoted(only).to_string(),
            _ => format!("[{}]", join(paths.iter().map(|path| Quoted(path)))),
        };
        let (limits, steps) =
            self.steps.split_at(self.steps.iter().take_while(|step| step.is_limits()).count());
        let Some((read, rest)) = steps.split_first().filter(|(first, _)| first.name() == "read")
        else {
            return Ok(Pipeline::parse(&format!("read({paths})"))?.then(self));
        };
        let args = read.args.iter().enumerate();
        let others =
            args.filter(|(at, arg)| arg.name.as_deref().map_or(*at > 0, |name| name != "paths"));
        let args = join([paths].into_iter().chain(others.map(|(_, arg)| arg.to_string())));
        Ok(Pipeline::parse(&format!("read({args})"))?
            .then(&Pipeline { steps: [limits, rest].concat() }))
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

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.iter().map(Step::to_string).collect::<Vec<_>>().join(" | "))
    }
}
