//! Ops that add a first axis, and the one that checks a shape.

use feedmill_core::{Error, Name, Value};
use feedmill_op::{OneOrMany, Positive, Verdict, builds, declare};

use super::shapes::Sizes;
use super::tensor::Tensor;
use crate::captions::field;
use crate::closures::{PLAIN, Usage, map_field_owned, set_field};

declare! {
    /// Stacks images, or other arrays of one shape and type, along a new first axis.
    ///
    /// Example: `read("photos") | decode | flip_lr(outkey="other") | stack_images(["image", "other"])`
    StackImages as "stack_images" {
        /// The fields to read.
        inkeys: OneOrMany,
        /// The field to write.
        outkey: Name = "\"image\"",
    }
}

builds!(StackImages, |op, _| {
    let names = op.inkeys.0;
    if names.is_empty() {
        return Err(Error::recipe("`inkeys` names no field"));
    }
    set_field(names.clone(), op.outkey, PLAIN, move |record, _| {
        let mut parts: Vec<Tensor> = Vec::new();
        for name in &names {
            let mut part = field(record, name, |value| Tensor::new(value.clone()))?;
            part.shape.insert(0, 1);
            if parts.first().is_some_and(|f| f.shape != part.shape || f.dtype() != part.dtype()) {
                let first = &names[0];
                let (one, other) = (record.need(first)?.describe(), record.need(name)?.describe());
                return Err(Error::data(format!("`{first}` holds {one}, but `{name}` {other}"))
                    .hint("give them one size and one type first"));
            }
            parts.push(part);
        }
        Ok(Tensor::join(&Vec::from_iter(&parts), 0).into())
    })
});

declare! {
    /// Repeats an image, or any other value, along a new first axis.
    ///
    /// An image op after it draws for each copy apart.
    ///
    /// Example: `read("photos") | decode | replicate(2) | inception_crop(64)`
    Replicate as "replicate", keyed "image" => "image" {
        /// The number of copies.
        num_replicas: Positive = "2",
    }
}

builds!(Replicate, |op, _| {
    map_field_owned(op.keys, move |value| {
        let one = Tensor::new(value)?;
        Ok(one.repeated([&[op.num_replicas.0], &one.shape[..]].concat())?.into())
    })
});

declare! {
    /// Refuses a record whose field has another shape. Despite its name, it takes any array.
    ///
    /// Example: `read("photos") | decode | resize(64) | video_ensure_shape("image", (64, 64, 3))`
    EnsureShape as "video_ensure_shape" {
        /// The field.
        key: Name,
        /// The size of each axis; None allows any.
        shape: Sizes,
    }
}

builds!(EnsureShape, |op, _| {
    let EnsureShape { key, shape: Sizes(sizes) } = op;
    Usage::new([key.clone()], PLAIN).on_records(move |record, _| {
        let found = field(record, &key, |value| match value {
            Value::Array(array) => Ok(array.shape().to_vec()),
            other => Tensor::new(other.clone()).map(|tensor| tensor.shape),
        })?;
        let fits = |(size, &found): (&Option<u64>, &usize)| size.is_none_or(|n| n == found as u64);
        if sizes.len() == found.len() && sizes.iter().zip(&found).all(fits) {
            return Ok(Verdict::Keep);
        }
        let size = |size: &Option<u64>| size.map_or("None".into(), |size| size.to_string());
        let expected = Vec::from_iter(sizes.iter().map(size)).join(", ");
        Err(Error::data(format!("`{key}` has the shape {found:?}, not [{expected}]")))
    })
});
