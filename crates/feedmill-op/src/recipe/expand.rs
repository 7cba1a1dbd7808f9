//! Builds a recipe's steps in order, with each task replaced by the ops that it stands for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{ErrorKind, Limits, Result};

use super::{Action, Branch, Node, Recipe, Step, Upgrade, join, waiting};
use crate::assets::{Assets, Ids};
use crate::kinds::{Alike, Keys};
use crate::report::Report;
use crate::schema::{LastStep, Schema};
use crate::source::{FileStamps, OpenedFiles, PathHashes, Source};

/// What the steps of one pipeline share while they are built.
#[derive(Default)]
pub struct Builder {
    /// What the steps so far have stated of the fields.
    pub schema: Schema,
    /// The models and dictionaries that they have loaded.
    pub assets: Assets,
    /// Which tokenizers made the ids that reach the next step.
    pub ids: Ids,
    /// What the `limits` steps say, which are built before all others.
    pub limits: Limits,
    /// The `batch` that the rows will come to, here or after a `mix`.
    pub batch: Option<Step>,
    /// The files that the records come from, if a `read` starts the pipeline.
    pub source: Option<Arc<dyn Source>>,
    /// Is told of the files that steps open, while a cache is written.
    pub opened: Option<OpenedFiles>,
    /// What a state is to record.
    pub recorded: RecordedSteps,
    /// What the user should hear of.
    pub report: Report,
}

/// What a state records of a pipeline, apart from the listing of its files.
#[derive(Clone, Default)]
pub struct RecordedSteps {
    /// Each step that the user wrote, without its defaults, paths and models.
    pub steps: Vec<String>,
    /// The digests of its tokenizers, dictionaries and other files.
    pub tokenizers: Vec<u64>,
    /// The commit of each data set that is read from the hub.
    pub commits: BTreeMap<String, String>,
    /// The paths of the files that are read.
    pub paths: PathHashes,
    /// When they were written, which only a cache on disk keeps.
    pub stamps: FileStamps,
    /// How the steps differ from what a state of version 1 means by them.
    pub upgrade: Upgrade,
}

impl Builder {
    /// The ops of `recipe`, with their files and models found.
    pub fn expand(&mut self, recipe: &Recipe) -> Result<Vec<Node>> {
        let (mut nodes, mut occurrences) = (Vec::<Node>::new(), HashMap::<String, u64>::new());
        for step in recipe.steps.iter().filter(|step| step.is_limits()) {
            step.build(self)?;
        }
        if let Some(batch) = recipe.steps.iter().find(|step| step.is_builtin("batch")) {
            self.batch = Some(batch.clone());
        }
        for step in recipe.steps.iter().filter(|step| !step.is_limits()) {
            let step = Arc::new(step.clone());
            let mut pending = vec![Arc::clone(&step)];
            while let Some(op) = pending.pop() {
                let action = self.build(&op, !Arc::ptr_eq(&op, &step));
                let action = action.map_err(|error| match error.kind() {
                    ErrorKind::Recipe => step.mark(error),
                    _ => error.in_step(step.name()),
                })?;
                let vocabulary = self.assets.latest.take();
                if let Action::Preset(preset) = action {
                    pending.extend(preset.steps.into_iter().rev().map(Arc::new));
                    continue;
                }
                let occurrence = occurrences.entry(op.name().into()).and_modify(|n| *n += 1);
                let key = Key::new(*occurrence.or_default()).named(op.name());
                let (step, schema) = (Arc::clone(&step), Arc::new(self.schema.clone()));
                nodes.push(Node { step, op, joined: None, key, action, schema, vocabulary });
            }
            let recorded = match nodes.last().map(|node| &node.action) {
                Some(Action::Mix(mix)) if step.is_builtin("mix") => describe_mix(&mix.branches),
                Some(Action::Mix(_)) if step.is_builtin("stages") => step.name().into(),
                _ => step.fingerprint(&mut self.recorded.upgrade)?,
            };
            self.recorded.steps.push(recorded);
        }
        waiting::move_on(&mut nodes)?;
        self.recorded.tokenizers = self.assets.all_digests();
        self.report.counts_words |= self.assets.has_dictionary();
        Ok(nodes)
    }

    /// Builds one op, and has it state its effect on the schema.
    fn build(&mut self, op: &Step, is_of_task: bool) -> Result<Action> {
        let action = op.build(self)?;
        let schema = &mut self.schema;
        schema.last_step = LastStep::default();
        if let Action::Image(image) = &action
            && let Some(names) = Keys::several(op)
        {
            return Action::map(Alike::new(Arc::clone(image), names, schema)?);
        }
        match &action {
            Action::Map(op) => {
                let keeps_values = op.as_cast().is_some_and(|(dtype, _)| dtype.is_float());
                schema.forget_values(|name| !keeps_values && !op.passes(name));
                op.update_schema(schema);
                self.ids.note_map(op);
            }
            Action::OnBatches(_) => schema.forget_values_but_layouts(),
            Action::Pack(_) => schema.forget_values(|_| true),
            Action::Source(source) => {
                self.ids.note_source(source);
                self.source = op.is_builtin("read").then(|| Arc::clone(source));
            }
            Action::Image(op) => op.state_effect(schema, is_of_task)?,
            _ => {}
        }
        Ok(action)
    }
}

/// A `mix` as a state records it when a `cache` holds what it gave.
fn describe_mix(branches: &[Branch]) -> String {
    let branch = |branch: &Branch| {
        let RecordedSteps { steps, tokenizers, .. } = &branch.steps;
        format!("{} of {} [{}]", branch.weight, steps.join(" | "), join(tokenizers))
    };
    format!("mix({})", join(branches.iter().map(branch)))
}
