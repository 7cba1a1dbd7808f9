//! Puts the steps that a state has recorded back together, with the help of today's.
//!
//! A state leaves out paths and models, and knows a user's function only by its name. Today's steps
//! have all three.

use super::{Arg, Args, Callee, Recipe, Role, Step, Upgrade, parse_call};

impl Recipe {
    /// The recipe whose steps were `recorded`, if these steps supply all that the record lacks.
    /// `shorten` turns a step's text into the form in which it was recorded.
    pub fn former(&self, recorded: &[String], shorten: fn(&str) -> String) -> Option<Recipe> {
        let (limits, mut unused): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|step| step.is_limits());
        let mut steps: Vec<_> = limits.into_iter().cloned().collect();
        for text in recorded {
            let is_unchanged = |step: &&Step| {
                step.fingerprint(&mut Upgrade::default()).is_ok_and(|own| shorten(&own) == *text)
            };
            let name = text.split('(').next()?;
            let namesake = unused.iter().position(|step| step.name() == name);
            // The pipelines of a mix are recorded apart from it.
            let is_mix = matches!(name, "mix" | "stages");
            steps.push(
                match unused.iter().position(is_unchanged).or(namesake.filter(|_| is_mix)) {
                    Some(at) => unused.remove(at).clone(),
                    None => self.reparse(text, namesake.map(|at| unused[at]))?,
                },
            );
        }
        Some(Recipe { steps })
    }

    /// The step of this `text`, with the paths and models of its `namesake`, or else of any step.
    fn reparse(&self, text: &str, namesake: Option<&Step>) -> Option<Step> {
        let (name, mut args) = parse_call(text).ok()?;
        let mut library = self.steps.iter().flat_map(|step| &step.text.ops);
        let callee = match namesake {
            Some(step) => step.callee.clone(),
            None => Callee::Op(library.find(|spec| spec.name == name)?),
        };
        if let Callee::Op(spec) = callee {
            for param in
                spec.params.iter().filter(|it| matches!(it.role, Role::Paths | Role::Model))
            {
                let others = self.steps.iter().filter(|_| namesake.is_none());
                let given =
                    namesake.into_iter().chain(others).find_map(|step| step.given(param.name));
                args.extend(
                    given.map(|arg| Arg::unwritten(Some(param.name.into()), arg.value.clone())),
                );
            }
        }
        Some(Step::unwritten(callee, args)).filter(|step| step.check().is_ok())
    }
}

impl Step {
    /// The argument that was written for the parameter `name`.
    fn given(&self, name: &str) -> Option<&Arg> {
        let Callee::Op(spec) = self.callee else { return None };
        let at = spec.params.iter().position(|param| param.name == name)?;
        Args::bind(spec, self).ok()?.given[at].first().copied()
    }
}
