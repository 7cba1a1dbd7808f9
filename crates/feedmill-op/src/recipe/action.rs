//! What a step does, once its files and models are found.

use std::sync::Arc;

use feedmill_core::random::{Key, Rng};
use feedmill_core::{Error, Fields, Result};
use feedmill_image::Chain;

use super::{Callee, Mix, Recipe, Step};
use crate::assets::Vocabulary;
use crate::kinds::{
    BatchSettings, ImageOp, ImageStage, Keys, Map, Packer, RunMap, Scaling, ScalingArguments,
};
use crate::schema::Schema;
use crate::source::Source;

/// What a step does.
#[derive(Clone)]
pub enum Action {
    /// Gives records.
    Source(Arc<dyn Source>),
    /// Draws from several pipelines, side by side or in turn.
    Mix(Arc<Mix>),
    /// Changes each record.
    Map(Arc<dyn Map>),
    /// A map on whole batches, which waits for `batch` if it is written before it.
    OnBatches(Arc<dyn Map>),
    /// Makes rows from groups of records.
    Pack(Arc<dyn Packer>),
    /// Changes an image.
    Image(Arc<ImageOp>),
    /// Image ops that the planner has joined.
    Images(Arc<ImageRun>),
    /// Stands for these steps.
    Preset(Recipe),
    /// Permutes each epoch.
    Shuffle {
        /// The records in a window.
        buffer: Option<u64>,
        /// The compressed files that fill a window.
        files: Option<usize>,
        /// Whether a later `take` or `skip` may pick other records each epoch.
        resample: bool,
    },
    /// Runs for so many epochs, or without end.
    Repeat(Option<u64>),
    /// Keeps the first so many.
    Take(u64),
    /// Passes over the first so many.
    Skip(u64),
    /// Keeps what comes in memory.
    Cache {
        /// Whether random steps may come before it.
        freeze: bool,
    },
    /// Stacks rows.
    Batch(BatchSettings),
}

impl Action {
    /// A map.
    pub fn map(op: impl Map + 'static) -> Result<Action> {
        Ok(Action::Map(Arc::new(op)))
    }

    /// A packer.
    pub fn pack(op: impl Packer + 'static) -> Result<Action> {
        Ok(Action::Pack(Arc::new(op)))
    }

    /// An image op that draws nothing.
    pub fn image(
        keys: Keys,
        stage: ImageStage,
        edit: impl Fn(&mut Chain) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Action> {
        let edit = Box::new(move |image: &mut Chain, _: &mut Rng| edit(image));
        Ok(Action::Image(Arc::new(ImageOp { keys, stage, edit, scaling: None, random: false })))
    }

    /// An image op that scales values, and refuses those in another unit than its `arguments`.
    pub fn scaling_image(
        keys: Keys,
        arguments: ScalingArguments,
        edit: impl Fn(&mut Chain) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Action> {
        let scaling = Arc::new(Scaling::new(arguments));
        let own = Arc::clone(&scaling);
        let edit = Box::new(move |image: &mut Chain, _: &mut Rng| {
            own.check_image(image)?;
            edit(image)
        });
        let (stage, scaling) = (ImageStage::Values, Some(scaling));
        Ok(Action::Image(Arc::new(ImageOp { keys, stage, edit, scaling, random: false })))
    }

    /// An image op that draws. Its stage is `Decode`, `Pixels` or `Cover`.
    pub fn random_image(
        keys: Keys,
        stage: ImageStage,
        edit: impl Fn(&mut Chain, &mut Rng) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Action> {
        let edit = Box::new(edit);
        Ok(Action::Image(Arc::new(ImageOp { keys, stage, edit, scaling: None, random: true })))
    }
}

/// Steps on one image, of which all but the first read and write the field that the first writes.
pub struct ImageRun {
    /// The steps to do.
    pub nodes: Vec<Node>,
    /// The steps after those, which are only tried here, and done as the batch is written.
    pub waiting: Vec<Node>,
}

/// One op to run. A task becomes several.
#[derive(Clone)]
pub struct Node {
    /// The step that the user wrote, which errors point to.
    pub step: Arc<Step>,
    /// The op itself: that step, or one of those that it stands for.
    pub op: Arc<Step>,
    /// The op before it, if the planner has joined the two.
    pub joined: Option<Arc<Step>>,
    /// Keys the op's draws by its name and occurrence, so that other steps leave them alone.
    pub key: Key,
    /// What the op does.
    pub action: Action,
    /// What is known of the fields after it.
    pub schema: Arc<Schema>,
    /// The vocabulary that the op names.
    pub vocabulary: Option<Vocabulary>,
}

impl Node {
    /// An error of the recipe, shown under the node's step.
    pub fn refuse(&self, cause: impl Into<String>, help: &str) -> Error {
        self.step.mark(Error::recipe(cause).hint(help))
    }

    /// Whether it is one of the ops that a task stands for.
    pub fn is_of_task(&self) -> bool {
        !Arc::ptr_eq(&self.step, &self.op)
    }

    /// The op, or the two that are joined in it.
    pub fn ops(&self) -> impl Iterator<Item = &Step> {
        self.joined.iter().chain([&self.op]).map(|op| &**op)
    }

    /// The op, if it works on each record: a map, or an image op that is not joined with others.
    pub fn record_op(&self) -> Option<&dyn Map> {
        match &self.action {
            Action::Map(op) => Some(&**op),
            Action::Image(op) => Some(&**op),
            _ => None,
        }
    }

    /// As [`Node::record_op`], or else a map on whole batches.
    pub fn any_map(&self) -> Option<&dyn Map> {
        if let Action::OnBatches(op) = &self.action { Some(&**op) } else { self.record_op() }
    }

    /// The op, if it is one step on an image.
    pub fn image_op(&self) -> Option<&ImageOp> {
        if let Action::Image(op) = &self.action { Some(op) } else { None }
    }

    /// Whether it is a packer.
    pub fn packs(&self) -> bool {
        matches!(self.action, Action::Pack(_))
    }

    /// Whether it is a map that may drop records.
    pub fn filters(&self) -> bool {
        matches!(&self.action, Action::Map(op) if op.traits().filters)
    }

    /// Whether it is a map that may make several records of one.
    pub fn multiplies(&self) -> bool {
        self.record_op().and_then(Map::as_run_map).is_some_and(RunMap::multiplies)
    }

    /// Whether it calls a user's function.
    pub fn is_function(&self) -> bool {
        matches!(self.op.callee, Callee::Function(_))
    }

    /// Whether it is `batch`.
    pub fn is_batch(&self) -> bool {
        matches!(self.action, Action::Batch(_))
    }

    /// Whether it draws random numbers.
    pub fn is_random(&self) -> bool {
        match &self.action {
            Action::Pack(op) => op.is_random(),
            Action::Mix(mix) => mix.branches.iter().flat_map(|b| &b.nodes).any(Node::is_random),
            Action::Shuffle { .. } => true,
            _ => self.any_map().is_some_and(|op| op.traits().random),
        }
    }

    /// The fields that must come into `nodes`, for `later` to come out of them.
    pub fn needs(nodes: &[Node], later: Fields) -> Fields {
        nodes.iter().rfold(later, |later, node| match (&node.action, node.any_map()) {
            (Action::Pack(op), _) => op.needs(),
            (_, Some(op)) => op.needs(later),
            _ => later,
        })
    }
}
