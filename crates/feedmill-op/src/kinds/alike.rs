//! An image op that is given several fields, such as an image and its mask, and moves them alike.

use std::sync::Arc;

use feedmill_core::random::Rng;
use feedmill_core::{DType, Error, Fields, Name, Record, Result, Value};
use feedmill_image::Chain;

use super::{Context, ImageOp, Keys, Map, Traits, Verdict};
use crate::schema::Schema;

/// Applies `op` to each field in place, with the same draws.
pub(crate) struct Alike {
    /// The op for the first field, and that for the others, any of which may be a mask.
    op: ImageOp,
    on_others: ImageOp,
    fields: Vec<Keys>,
}

impl Alike {
    /// The op on the fields `names`, whose description in `schema` it changes.
    pub(crate) fn new(op: Arc<ImageOp>, names: Vec<Name>, schema: &mut Schema) -> Result<Alike> {
        let mut fields: Vec<Keys> = Vec::new();
        for name in names {
            if fields.iter().any(|keys| keys.input == name) {
                return Err(Error::recipe(format!("`key` names `{name}` twice")));
            }
            let keys = Keys { input: name.clone(), output: name };
            op.state_effect_on(&keys, schema, false)?;
            fields.push(keys);
        }
        let checked = |is_first: bool| {
            let (keys, stage, random, op) = (op.keys.clone(), op.stage, op.random, Arc::clone(&op));
            let edit = Box::new(move |image: &mut Chain, rng: &mut Rng| {
                (op.edit)(image, rng)?;
                check_classes(image, is_first)
            });
            ImageOp { keys, stage, edit, scaling: None, random }
        };
        Ok(Alike { op: checked(true), on_others: checked(false), fields })
    }

    /// Refuses images of unequal sizes, for which the same draws would give other places.
    fn check_sizes(&self, record: &Record) -> Result<()> {
        let first = &self.fields[0].input;
        let expected = extent(record.need(first)?);
        for Keys { input: name, .. } in &self.fields[1..] {
            let found = extent(record.need(name)?);
            if found != expected {
                let cause = format!("`{first}` has the size {expected:?}, and `{name}` {found:?}");
                return Err(Error::data(cause).hint(
                    "fields that move alike must be decoded, of one size, and have an axis for \
                     the channels",
                ));
            }
        }
        Ok(())
    }
}

/// Refuses to blend what looks like a mask: whole numbers, other than a first field of uint8 in colour.
fn check_classes(image: &Chain, is_first: bool) -> Result<()> {
    let dtype = image.dtype();
    if image.blends()
        && !dtype.is_float()
        && (!is_first || dtype != DType::U8 || image.channels() == 1)
    {
        return Err(Error::data("this looks like a mask, whose classes the resize would blend")
            .hint(
                "crop the fields together, and then resize each alone, a mask with \"nearest\"",
            ));
    }
    Ok(())
}

/// The sizes of all axes of all images in a value, but for the channels.
fn extent(value: &Value) -> Vec<usize> {
    match value {
        Value::Array(array) => array.shape()[..array.shape().len().saturating_sub(1)].into(),
        Value::List(items) => match value.clone().into_array() {
            Ok(array) => extent(&array.into()),
            Err(_) => items.iter().flat_map(extent).collect(),
        },
        _ => Vec::new(),
    }
}

impl Map for Alike {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        if self.op.random {
            self.check_sizes(record)?;
        }
        for (at, keys) in self.fields.iter().enumerate() {
            let op = if at == 0 { &self.op } else { &self.on_others };
            let image = op.on_any(record.need(&keys.input)?, &mut cx.rng());
            record.set(keys.output.clone(), image.map_err(|error| keys.blame(error))?);
        }
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.fields.iter().fold(later, |later, keys| keys.needs(later))
    }

    fn traits(&self) -> Traits {
        self.op.traits()
    }
}
