//! An image op that is given several fields, such as an image and its mask, and moves them alike.

use std::sync::Arc;

use feedmill_core::{Error, Fields, Name, Record, Result, Value};

use super::{Context, ImageOp, Keys, Map, Traits, Verdict};
use crate::schema::Schema;

/// Applies `op` to each field in place, with the same draws.
pub(crate) struct Alike {
    op: Arc<ImageOp>,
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
        Ok(Alike { op, fields })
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
        for keys in &self.fields {
            let image = self.op.on_any(record.need(&keys.input)?, &mut cx.rng());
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
