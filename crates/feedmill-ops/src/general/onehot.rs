//! Turns class numbers into vectors.

use feedmill_core::{Array, Data, Error, Name, Result, Value};
use feedmill_op::{Dialect, Keys, Positive, builds, declare};

use super::tensor::checked_size;
use crate::closures::{PLAIN, map_field};

declare! {
    /// The arguments of `onehot` in both dialects.
    OneHot {
        /// The number of classes.
        depth: Positive,
        /// The field to read.
        key: Name = "\"labels\"",
        /// The field to write; by default, `key`.
        key_result: Option<Name> = "None",
        /// Merges a list of labels into one vector. Otherwise each label has its own.
        multi: bool = "True",
        /// The value for a label's class.
        on: f64 = "1.0",
        /// The value for the other classes.
        off: f64 = "0.0",
    }
}

declare! {
    /// Turns a label, or a list of labels, into a float32 vector with an item for each class.
    ///
    /// A label outside 0 to `depth - 1` is an error.
    ///
    /// Example: `read("photos") | onehot(10, key="label", key_result="labels")`
    OneHot::SPEC as "onehot", |op| OneHotEncoder(op, Dialect::BigVision)
}

declare! {
    /// As `onehot`, but the vector of a single label must sum to 1.
    ///
    /// Example: `read("photos") | scenic.onehot(10, key="label", on=0.91, off=0.01)`
    OneHot::SCENIC as "scenic.onehot", |op| OneHotEncoder(op, Dialect::Scenic)
}

struct OneHotEncoder(OneHot, Dialect);

builds!(OneHotEncoder, |encoder, _| {
    let OneHot { key, key_result, .. } = &encoder.0;
    let keys = Keys { input: key.clone(), output: key_result.as_ref().unwrap_or(key).clone() };
    map_field(keys, PLAIN, move |labels, _| encoder.encode(labels).map(Value::from))
});

impl OneHotEncoder {
    fn encode(&self, labels: &Value) -> Result<Array> {
        let &OneHotEncoder(OneHot { depth: Positive(depth), multi, on, off, .. }, dialect) = self;
        let labels = labels.clone().into_array()?;
        let merges = multi && !labels.shape().is_empty();
        let sum = on + off * (depth - 1) as f64;
        if merges && labels.shape().len() > 1 {
            let cause = format!("labels of shape {:?} make no single vector", labels.shape());
            return Err(Error::data(cause).hint("`multi=False` gives each its own"));
        } else if !merges && dialect == Dialect::Scenic && (sum - 1.0).abs() > 1.001e-5 {
            let cause = format!("`on` and `off` sum to {sum} over the classes, not 1");
            return Err(Error::recipe(cause));
        }
        let shape = if merges { vec![depth] } else { [labels.shape(), &[depth]].concat() };
        // big_vision's sum for a list, whose rounding shows.
        let on = if merges { (on - off) as f32 + off as f32 } else { on as f32 };
        let mut vectors = vec![off as f32; checked_size(&shape)?];
        for (at, label) in labels.into_vec::<f64>()?.into_iter().enumerate() {
            if label.fract() != 0.0 || !(0.0..depth as f64).contains(&label) {
                return Err(Error::data(format!("{label} is no class from 0 to {}", depth - 1)));
            }
            vectors[if merges { 0 } else { at * depth } + label as usize] = on;
        }
        Ok(Array::new(&shape, Data::F32(vectors)))
    }
}
