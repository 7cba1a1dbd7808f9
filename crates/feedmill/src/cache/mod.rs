//! `cache(folder=)`: writes what comes to it as a data set, and puts a `read` in those steps' place.
//!
//! This is done to the recipe, before the engine plans it. So a cached pipeline is the same as one
//! that reads the folder, in its batches, its order and its states.

mod content;
mod fill;

use feedmill_core::Result;
use feedmill_engine::{Loadable, Options};
use feedmill_op::report::Report;
use feedmill_op::{FolderPath, FromArg, Literal, Recipe, Step};

use self::fill::Cache;
use crate::Pipeline;

impl Loadable for Pipeline {
    fn recipe(&self, options: &Options, report: &mut Report) -> Result<Recipe> {
        let steps = Resolver { options, report, writes: true }.resolve(&self.steps, &[])?;
        Ok(Recipe { steps })
    }
}

impl Pipeline {
    /// The recipe that reads those caches that are complete, and writes none.
    pub(crate) fn without_writing(&self, options: &Options) -> Result<Recipe> {
        let report = &mut Report::default();
        let steps = Resolver { options, report, writes: false }.resolve(&self.steps, &[])?;
        Ok(Recipe { steps })
    }
}

struct Resolver<'a> {
    options: &'a Options,
    report: &'a mut Report,
    /// Whether a cache that is not complete is written. If not, its steps stay as they are.
    writes: bool,
}

impl Resolver<'_> {
    /// `steps` with each cache replaced. What they give goes on to the `outer` steps, after a `mix`.
    fn resolve(&mut self, steps: &[Step], outer: &[&Step]) -> Result<Vec<Step>> {
        let (limits, steps): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.is_limits());
        let mut done: Vec<Step> = limits.iter().copied().cloned().collect();
        for (at, &step) in steps.iter().enumerate() {
            let later = || steps[at + 1..].iter().chain(outer).copied();
            let folder = step.is_builtin("cache").then(|| step.arg::<FolderPath>("folder"));
            if let Some(FolderPath(folder)) = folder.flatten() {
                // The limits of an outer pipeline hold in this one too.
                let around = outer.iter().filter(|step| step.is_limits()).copied().cloned();
                let before = Pipeline(Recipe { steps: around.chain(done.clone()).collect() });
                let cache = Cache { step, folder: &folder, before, options: self.options };
                if let Some(read) = cache.open(later(), self.writes, self.report)? {
                    done.truncate(limits.len());
                    done.extend(read.0.steps);
                    continue;
                }
            }
            let mut step = step.clone();
            let weights = step.is_builtin("mix").then(|| step.arg::<Literal>("weights")).flatten();
            let weights = weights.as_ref().and_then(Literal::items).unwrap_or_default();
            for (at, arg) in step.args.iter_mut().enumerate() {
                // A pipeline without weight is never read.
                if let Literal::Pipeline(part) = &mut arg.value
                    && weights.get(at).and_then(f64::from_arg) != Some(0.0)
                {
                    let outer: Vec<_> = later().chain(limits.iter().copied()).collect();
                    part.steps = self.resolve(&part.steps, &outer)?;
                }
            }
            done.push(step);
        }
        Ok(done)
    }
}
