//! An op that is one step on an image. The planner joins neighbouring ones.

use std::sync::Arc;

use feedmill_core::random::Rng;
use feedmill_core::{Array, Data, Element, Error, Fields, Record, Result, Value, with_items};
use feedmill_image::{Chain, DecodeOptions, encoded};

use super::{Context, Keys, Map, Scaling, Traits, Verdict};
use crate::schema::{Field, Interval, Schema};

/// What kind of step it is, which tells the planner where it can stand in a run.
#[derive(Clone, Copy, PartialEq)]
pub enum ImageStage {
    /// It starts from an encoded image.
    Decode(DecodeOptions),
    /// It crops, resizes, mirrors or edits.
    Pixels,
    /// It only maps values, so it takes arrays of any rank and can wait for the batch.
    Values,
    /// It paints over parts of an image, scaled or not, and can wait for the batch.
    Cover,
    /// It lays the image out, which ends a run and can wait for the batch.
    Layout,
}

type Edit = dyn Fn(&mut Chain, &mut Rng) -> Result<()> + Send + Sync;

/// A step on each image in a field.
pub struct ImageOp {
    /// The fields that it reads and writes.
    pub keys: Keys,
    /// Where it can stand in a run of image steps.
    pub stage: ImageStage,
    /// Adds the step to an image's chain.
    pub edit: Box<Edit>,
    /// What it takes the values to be, if it scales them.
    pub(crate) scaling: Option<Arc<Scaling>>,
    pub(crate) random: bool,
}

impl ImageOp {
    /// Describes the image that the op writes, and refuses an input that it would misread.
    /// `trusted` arguments are those of a task, which scales as its model's own processor does.
    pub(crate) fn state_effect(&self, schema: &mut Schema, trusted: bool) -> Result<()> {
        self.state_effect_on(&self.keys, schema, trusted)
    }

    /// As [`ImageOp::state_effect`], for these fields in place of its own.
    pub(super) fn state_effect_on(
        &self,
        keys: &Keys,
        schema: &mut Schema,
        trusted: bool,
    ) -> Result<()> {
        let Keys { input, output } = keys;
        let before = schema.field(input);
        if before.has_channels_first
            && matches!(self.stage, ImageStage::Pixels | ImageStage::Cover | ImageStage::Layout)
        {
            let cause = format!("this step takes channels last, but `{input}` has them first");
            let help = "put it before `channels_first`; `feedmill explain` prints a task's steps";
            return Err(Error::recipe(cause).hint(help));
        }
        let decodes = matches!(self.stage, ImageStage::Decode(_));
        let mut range = if decodes { Some(Interval::LEVELS) } else { before.range };
        if let Some(scaling) = &self.scaling {
            if let Some(range) = range {
                if !trusted {
                    scaling.check(range)?;
                }
                scaling.vouch();
            }
            range = scaling.apply(range);
        }
        let is_augmented = self.random || before.is_augmented || schema.field(output).is_augmented;
        let has_channels_first = before.has_channels_first || self.stage == ImageStage::Layout;
        *schema.field_mut(output) =
            Field { is_image: true, is_augmented, range, has_channels_first, ..Field::default() };
        Ok(())
    }

    /// The chain that this op works on, if the value is a single image.
    pub fn open<'a>(&self, value: &'a Value) -> Result<Chain<'a>> {
        match &self.stage {
            ImageStage::Decode(options) => Chain::decode(encoded(value)?, options),
            _ => Chain::of(value),
        }
    }

    fn on_one(&self, value: &Value, rng: &mut Rng) -> Result<Array> {
        let mut chain = self.open(value)?;
        (self.edit)(&mut chain, rng)?;
        chain.finish()
    }

    /// Maps over lists and leading axes. Each image takes the next draws.
    pub(super) fn on_any(&self, value: &Value, rng: &mut Rng) -> Result<Value> {
        let decodes = matches!(self.stage, ImageStage::Decode(_));
        match value {
            Value::List(items) if decodes || items.iter().all(holds_images) => items
                .iter()
                .map(|item| self.on_any(item, rng))
                .collect::<Result<_>>()
                .map(Value::List),
            _ if decodes => self.on_one(value, rng).map(Value::Array),
            Value::Array(array) if array.shape().len() != 3 && self.stage == ImageStage::Values => {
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

impl Map for ImageOp {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let image = self.on_any(record.need(&self.keys.input)?, &mut cx.rng());
        record.set(self.keys.output.clone(), image.map_err(|error| self.keys.blame(error))?);
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.keys.needs(later)
    }

    fn traits(&self) -> Traits {
        Traits { random: self.random, takes_batches: true, ..Traits::default() }
    }
}
