//! A pipeline: a recipe of the built-in ops.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::{Record, Result};
use feedmill_op::{
    Arg, Callee, Function, Literal, Quoted, Recipe, Spec, Step, join, parse_literal,
};
pub use feedmill_op::{Dialect, Syntax};

/// Steps whose names and arguments have been checked. No file is touched until it is loaded.
#[derive(Clone, Debug, Default)]
pub struct Pipeline(pub(crate) Recipe);

impl Pipeline {
    /// Parses a recipe of built-in ops.
    pub fn parse(text: &str) -> Result<Pipeline> {
        Pipeline::parse_with(text, None, &Syntax::default())
    }

    /// Parses a recipe. If it came from the file at `path`, relative paths start at that folder.
    pub fn parse_with(text: &str, path: Option<&Path>, syntax: &Syntax) -> Result<Pipeline> {
        Recipe::parse(text, path, &feedmill_ops::all(), syntax).map(Pipeline)
    }

    /// Parses a recipe file.
    pub fn from_file(path: &Path, syntax: &Syntax) -> Result<Pipeline> {
        Pipeline::parse_with(&Pipeline::read_text(path)?, Some(path), syntax)
    }

    /// The text of a recipe file.
    pub fn read_text(path: &Path) -> Result<String> {
        feedmill_op::assets::read_text(path)
    }

    /// A pipeline that starts from records in memory.
    pub fn from_records(records: Vec<Record>) -> Pipeline {
        let step = Step::unwritten(Callee::Records(records.into()), Vec::new());
        Pipeline(Recipe { steps: vec![step] })
    }

    /// A pipeline of one step, which calls `function`.
    pub fn from_function(function: Arc<dyn Function>) -> Pipeline {
        Pipeline(Recipe { steps: vec![Step::unwritten(Callee::Function(function), Vec::new())] })
    }

    /// The pipeline with each of the user's functions replaced, in a `mix` and in `stages` too.
    pub fn with_functions<E>(
        &self,
        replace: &mut impl FnMut(&dyn Function) -> Result<Arc<dyn Function>, E>,
    ) -> Result<Pipeline, E> {
        let mut recipe = self.0.clone();
        for step in &mut recipe.steps {
            if let Callee::Function(function) = &mut step.callee {
                *function = replace(&**function)?;
            }
            for arg in &mut step.args {
                if let Literal::Pipeline(nested) = &mut arg.value {
                    *nested = Pipeline(std::mem::take(nested)).with_functions(replace)?.0;
                }
            }
        }
        Ok(Pipeline(recipe))
    }

    /// A pipeline that starts with a `mix` of `pipelines`. Each keyword's value is a literal.
    pub fn mix(pipelines: &[Pipeline], keywords: &[(String, String)]) -> Result<Pipeline> {
        Pipeline::joining(feedmill_ops::MIX, pipelines, keywords)
    }

    /// As [`Pipeline::mix`], for `stages`.
    pub fn stages(pipelines: &[Pipeline], keywords: &[(String, String)]) -> Result<Pipeline> {
        Pipeline::joining(feedmill_ops::STAGES, pipelines, keywords)
    }

    fn joining(
        op: &'static Spec,
        pipelines: &[Pipeline],
        keywords: &[(String, String)],
    ) -> Result<Pipeline> {
        let arg = |part: &Pipeline| Arg::unwritten(None, Literal::Pipeline(part.0.clone()));
        let mut args: Vec<_> = pipelines.iter().map(arg).collect();
        for (name, value) in keywords {
            args.push(Arg::unwritten(Some(name.clone()), parse_literal(value)?));
        }
        let step = Step::unwritten(Callee::Op(op), args);
        step.check()?;
        Ok(Pipeline(Recipe { steps: vec![step] }))
    }

    /// These steps, and then those of `next`.
    #[must_use]
    pub fn then(&self, next: &Pipeline) -> Pipeline {
        Pipeline(Recipe { steps: [&self.steps[..], &next.steps[..]].concat() })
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
            .then(&Pipeline(Recipe { steps: [limits, rest].concat() })))
    }
}

impl Deref for Pipeline {
    type Target = Recipe;

    fn deref(&self) -> &Recipe {
        &self.0
    }
}

impl AsRef<Recipe> for Pipeline {
    fn as_ref(&self) -> &Recipe {
        &self.0
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
