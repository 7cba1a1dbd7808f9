//! Ops that pad, join and reshape arrays of numbers or of texts.

use feedmill_core::{DType, Error, Name, Record, Result, Value};
use feedmill_op::{FromArg, Literal, OneOrMany, Verdict, builds, choices, declare, from_arg};

use super::tensor::{Constant, Tensor, checked_size};
use crate::closures::{PLAIN, Usage, map_field_owned};

/// NumPy's limit.
const MOST_AXES: usize = 32;

fn axes<T: FromArg>(value: &Literal) -> Option<Vec<T>> {
    value.items().filter(|items| items.len() <= MOST_AXES)?.iter().map(T::from_arg).collect()
}

/// A size for each axis, or `None` to leave it.
pub(super) struct Sizes(pub Vec<Option<u64>>);

from_arg!(
    Sizes,
    "a list of sizes, or None for an axis to leave",
    "Sequence[int | None]",
    |value| axes(value).map(Sizes)
);

/// A size for each axis, of which one may be -1.
struct NewShape(Vec<i64>);

from_arg!(NewShape, "a list of sizes, of which one may be -1", "Sequence[int]", |value| {
    let sizes: Vec<i64> = axes(value)?;
    let open = sizes.iter().filter(|&&size| size == -1).count();
    (open <= 1 && sizes.iter().all(|&size| size >= -1)).then_some(NewShape(sizes))
});

#[derive(Clone, Copy)]
enum PadSide {
    Before,
    After,
    Both,
}

choices!(PadSide {
    "after" => PadSide::After,
    "before" => PadSide::Before,
    "both" => PadSide::Both,
});

declare! {
    /// Pads an array, or lists of texts, to a shape. A longer axis is an error.
    ///
    /// Example: `split_sentences | pad_to_shape([64], pad_value="", key="text")`
    PadToShape as "pad_to_shape", keyed "image" => "image" {
        /// The size of each axis afterwards; None leaves an axis.
        shape: Sizes,
        /// The number or the text to pad with.
        pad_value: Constant = "0",
        /// The end that is padded. With "both", an odd item goes after.
        r#where: PadSide = "\"after\"",
    }
}

builds!(PadToShape, |op, _| map_field_owned(op.keys.clone(), move |value| op.pad(value)));

impl PadToShape {
    fn pad(&self, value: Value) -> Result<Value> {
        let (tensor, filler) = (Tensor::new(value)?, Tensor::new(self.pad_value.0.clone())?);
        let (sizes, found) = (&self.shape.0, &tensor.shape);
        let shape = sizes.iter().zip(found).map(|(size, &now)| size.map_or(now, |n| n as usize));
        let shape: Vec<_> = shape.collect();
        if sizes.len() != found.len() {
            let cause =
                format!("the shape {found:?} has {} axes, not {}", found.len(), sizes.len());
            return Err(Error::data(cause));
        } else if shape.iter().zip(found).any(|(size, now)| size < now) {
            return Err(Error::data(format!("the shape {found:?} does not fit in {shape:?}")));
        } else if !filler.shape.is_empty() {
            return Err(Error::recipe("`pad_value` must be one number or one text"));
        }
        checked_size(&shape)?;
        let dtype = if tensor.is_text() { None } else { tensor.dtype().or(filler.dtype()) };
        let filler = filler.cast(dtype).map_err(|error| error.within("`pad_value`"))?;
        let mut tensor = tensor.cast(dtype)?;
        for (axis, size) in shape.into_iter().enumerate() {
            let missing = size - tensor.shape[axis];
            let before = match self.r#where {
                PadSide::Before => missing,
                PadSide::After => 0,
                PadSide::Both => missing / 2,
            };
            let padding = |size| {
                let mut shape = tensor.shape.clone();
                shape[axis] = size;
                filler.repeated(shape)
            };
            if missing > 0 {
                tensor =
                    Tensor::join(&[&padding(before)?, &tensor, &padding(missing - before)?], axis);
            }
        }
        Ok(tensor.into())
    }
}

declare! {
    /// Joins arrays, or lists of texts, along an axis. Numbers of two types become int64 or float64.
    ///
    /// Example: `split_sentences | concat(["text", "text"], "twice")`
    Concat as "concat" {
        /// The fields to read.
        inkeys: OneOrMany,
        /// The field to write; by default, the first of `inkeys`.
        outkey: Option<Name> = "None",
        /// The axis; a negative one counts from the last.
        axis: i64 = "-1",
    }
}

builds!(Concat, |op, _| {
    let usage = Usage::new(op.inkeys.0.clone(), PLAIN).replacing(op.outkey.clone());
    usage.on_records(move |record, _| {
        let (parts, axis) = joinable(record, &op.inkeys.0, op.axis)?;
        let joined = Tensor::join(&Vec::from_iter(&parts), axis);
        record.set(op.outkey.as_ref().unwrap_or(&op.inkeys.0[0]).clone(), joined);
        Ok(Verdict::Keep)
    })
});

/// The fields `names` in one type, if they join along `axis`, and that axis counted from the first.
pub(super) fn joinable(record: &Record, names: &[Name], axis: i64) -> Result<(Vec<Tensor>, usize)> {
    let first = names.first().ok_or_else(|| Error::recipe("the step names no field to join"))?;
    let within = |name: &Name, error: Error| error.within(format_args!("`{name}`"));
    let read = |name: &Name| Tensor::new(record.need(name)?.clone()).map_err(|e| within(name, e));
    let parts = names.iter().map(read).collect::<Result<Vec<_>>>()?;
    let shape = parts[0].shape.clone();
    let counted = if axis < 0 { axis + shape.len() as i64 } else { axis };
    let Some(axis) = usize::try_from(counted).ok().filter(|&axis| axis < shape.len()) else {
        let cause = format!("`{first}` has the shape {shape:?}, and so no axis {axis}");
        return Err(Error::data(cause));
    };
    let dtype = parts.iter().filter_map(Tensor::dtype).reduce(DType::common);
    let dtype = dtype.filter(|_| !parts.iter().any(Tensor::is_text));
    let fit = |(name, part): (&Name, Tensor)| {
        let same = |at: usize| at == axis || part.shape[at] == shape[at];
        if part.shape.len() != shape.len() || !(0..shape.len()).all(same) {
            return Err(Error::data(format!(
                "`{first}` of shape {shape:?} and `{name}` of {:?} do not join on axis {axis}",
                part.shape
            )));
        }
        part.cast(dtype).map_err(|error| within(name, error))
    };
    Ok((names.iter().zip(parts).map(fit).collect::<Result<_>>()?, axis))
}

declare! {
    /// Gives the items of an array, or of lists of texts, another shape.
    ///
    /// Example: `split_sentences | reshape([-1, 1], key="text")`
    Reshape as "reshape", keyed "image" => "image" {
        /// The size of each axis. One may be -1, for the size that holds all the items.
        new_shape: NewShape,
    }
}

builds!(Reshape, |op, _| {
    map_field_owned(op.keys, move |value| {
        let (mut tensor, sizes) = (Tensor::new(value)?, &op.new_shape.0);
        let known = sizes.iter().filter_map(|&size| usize::try_from(size).ok());
        let rest = tensor.len() / known.fold(1, usize::saturating_mul).max(1);
        let shape: Vec<_> = sizes.iter().map(|&size| size.try_into().unwrap_or(rest)).collect();
        if shape.iter().copied().fold(1, usize::saturating_mul) != tensor.len() {
            let cause = format!("the shape {:?} cannot become {sizes:?}", tensor.shape);
            return Err(Error::data(cause));
        } else if tensor.len() == 0 {
            checked_size(&shape)?;
        }
        tensor.shape = shape;
        Ok(tensor.into())
    })
});

declare! {
    /// Drops the last axis, whose size must be 1.
    ///
    /// Example: `reshape([1], key="text") | squeeze_last_dim(key="text")`
    SqueezeLastDim as "squeeze_last_dim", keyed "image" => "image" {}
}

builds!(SqueezeLastDim, |op, _| {
    map_field_owned(op.keys, |value| {
        let mut tensor = Tensor::new(value)?;
        match tensor.shape.pop_if(|size| *size == 1) {
            Some(_) => Ok(tensor.into()),
            None => Err(Error::data(format!("the shape {:?} does not end in 1", tensor.shape))),
        }
    })
});
