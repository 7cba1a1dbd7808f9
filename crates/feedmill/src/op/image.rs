//! An op that is one step on an image. The planner joins neighbouring ones (`plan/fuse.rs`).

use std::sync::Arc;

use feedmill_core::random::Rng;
use feedmill_core::{Array, Data, Element, Error, Fields, Record, Result, Value, with_items};
use feedmill_image::{Chain, DecodeOptions, encoded};

use super::scaling::{Arguments, Scaling};
use super::{Action, Context, Keys, RecordOp, Traits, Verdict};

/// What kind of step it is, which tells the planner where it can stand in a run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// It starts from an encoded image.
    Decode(DecodeOptions),
    /// It crops, resizes, mirrors or edits.
    Pixels,
    /// It only maps values, so it takes arrays of any rank and can wait for the batch.
    Values,
    /// It lays the image out, which ends a run and can wait for the batch.
    Layout,
}

type Step = dyn Fn(&mut Chain, &mut Rng) -> Result<()> + Send + Sync;

/// A step on each image in a field.
pub struct ImageOp {
    pub(crate) keys: Keys,
    pub(crate) stage: Stage,
    pub(crate) step: Box<Step>,
    /// What it takes the values to be, if it scales them.
    pub(crate) scaling: Option<Arc<Scaling>>,
    random: bool,
}

impl Action {
    /// An image op that draws nothing.
    pub fn image(
        keys: Keys,
        stage: Stage,
        step: impl Fn(&mut Chain) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Action> {
        let step = Box::new(move |image: &mut Chain, _: &mut Rng| step(image));
        Action::record(ImageOp { keys, stage, step, scaling: None, random: false })
    }

    /// An image op that scales values, and refuses those in another unit than its `arguments`.
    pub fn scaling_image(
        keys: Keys,
        arguments: Arguments,
        step: impl Fn(&mut Chain) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Action> {
        let scaling = Arc::new(Scaling::new(arguments));
        let own = Arc::clone(&scaling);
        let step = Box::new(move |image: &mut Chain, _: &mut Rng| {
            own.check_image(image)?;
            step(image)
        });
        let scaling = Some(scaling);
        Action::record(ImageOp { keys, stage: Stage::Values, step, scaling, random: false })
    }

    /// An image op that draws. Its stage is `Decode` or `Pixels`.
    pub fn random_image(
        keys: Keys,
        stage: Stage,
        step: impl Fn(&mut Chain, &mut Rng) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Action> {
        Action::record(ImageOp { keys, stage, step: Box::new(step), scaling: None, random: true })
    }
}

impl ImageOp {
    /// The chain that this op works on, if the value is a single image.
    pub(crate) fn open<'a>(&self, value: &'a Value) -> Result<Chain<'a>> {
        match &self.stage {
            Stage::Decode(options) => Chain::decode(encoded(value)?, options),
            _ => Chain::of(value),
        }
    }

    fn on_one(&self, value: &Value, rng: &mut Rng) -> Result<Array> {
        let mut chain = self.open(value)?;
        (self.step)(&mut chain, rng)?;
        chain.finish()
    }

    /// Maps over lists and leading axes. Each image takes the next draws.
    fn on_any(&self, value: &Value, rng: &mut Rng) -> Result<Value> {
        let decodes = matches!(self.stage, Stage::Decode(_));
        match value {
            Value::List(items) if decodes || items.iter().all(holds_images) => items
                .iter()
                .map(|item| self.on_any(item, rng))
                .collect::<Result<_>>()
                .map(Value::List),
            _ if decodes => self.on_one(value, rng).map(Value::Array),
            Value::Array(array) if array.shape().len() != 3 && self.stage == Stage::Values => {
                let channels = array.shape().last().map_or(1, |&last| last.max(1));
                let data = match array.data().len() / channels {
                    0 => Data::F32(Vec::new()),
                    pixels => {
                        let row = Array::new(&[1, pixels, channels], array.data().clone());
                        self.on_one(&row.into(), rng)?.into_data()
                    }
                };
                Ok(Array::new(array.shape(), data).into())
            }
            Value::Array(array) if array.shape().len() > 3 && !array.data().is_empty() => {
                self.on_stack(array, rng).map(Value::Array)
            }
            Value::List(_) | Value::Int(_) | Value::Float(_) if value.is_numeric() => {
                self.on_any(&value.clone().into_array()?.into(), rng)
            }
            _ => self.on_one(value, rng).map(Value::Array),
        }
    }

    fn on_stack(&self, array: &Array, rng: &mut Rng) -> Result<Array> {
        let (leading, shape) = array.shape().split_at(array.shape().len() - 3);
        let (count, length) = (leading.iter().product(), shape.iter().product());
        let mut stacked: Option<(Vec<usize>, Data)> = None;
        for at in 0..count {
            let pixels = with_items!(array.data(), items => {
                Element::wrap(items[at * length..][..length].to_vec())
            });
            let image = self.on_one(&Array::new(shape, pixels).into(), rng)?;
            let (shape, data) = stacked.get_or_insert_with(|| {
                (
                    image.shape().into(),
                    Data::with_capacity(image.dtype(), count * image.data().len()),
                )
            });
            if image.shape() != shape {
                return Err(Error::data("the images of one array came out in different sizes")
                    .hint("give this step a size"));
            }
            data.extend_from(image.data())?;
        }
        let (shape, data) = stacked.expect("the array is not empty");
        Ok(Array::new(&[leading, &shape].concat(), data))
    }
}

/// Whether an item of a list is an image or more, and not a row of one.
fn holds_images(item: &Value) -> bool {
    match item {
        Value::Array(array) => array.shape().len() >= 3,
        Value::List(items) => items.iter().all(holds_images),
        other => !other.is_numeric(),
    }
}

impl RecordOp for ImageOp {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        self.keys.map(record, |value| self.on_any(value, &mut cx.rng()))
    }

    fn needs(&self, later: Fields) -> Fields {
        self.keys.needs(later)
    }

    fn traits(&self) -> Traits {
        Traits { random: self.random, takes_batches: true, ..Traits::default() }
    }

    fn as_image(&self) -> Option<&ImageOp> {
        Some(self)
    }
}
