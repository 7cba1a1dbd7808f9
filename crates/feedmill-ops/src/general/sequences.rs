//! PaliGemma's ops, which put a row of tokens together with its masks and bring it to a length.

use feedmill_core::{Error, Name, Record, Result};
use feedmill_op::{Literal, OneOrMany, Verdict, builds, declare, from_arg};

use super::shapes::joinable;
use super::tensor::{Constant, Tensor};
use crate::closures::{PLAIN, Usage, set_field};

/// For each mask, its name and its value for each field.
struct Masks(Vec<(Name, Tensor)>);

from_arg!(Masks as Keywords, "lists of numbers, as in mask=[0, 1]", "Sequence[float]", |value| {
    let Literal::Dict(masks) = value else { return None };
    let mask = |(name, values): &(Literal, Literal)| {
        let values = Constant::from_arg(values)?.typed().ok()?;
        let is_list = values.shape.len() == 1 && !values.is_text();
        Name::from_arg(name).zip(is_list.then_some(values))
    };
    masks.iter().map(mask).collect::<Option<_>>().map(Masks)
});

declare! {
    /// Joins fields end to end, and makes masks that tell which part each item is from.
    ///
    /// Example: `tok('sp("c4_en")', key="text") | setdefault("eos", [1]) | masked_concat(["text", "eos"], mask_loss=[1, 0])`
    MaskedConcat as "masked_concat" {
        /// The fields to read.
        keys: OneOrMany,
        /// The field to write.
        outkey: Name = "\"text\"",
        /// Each mask as `name=[...]`, with a number for each of `keys`. It is int32, float32 or bool.
        masks: Masks,
    }
}

builds!(MaskedConcat, |op, _| {
    let MaskedConcat { keys: OneOrMany(names), outkey, masks: Masks(masks) } = op;
    if let Some((name, values)) = masks.iter().find(|(_, values)| values.len() != names.len()) {
        let cause = format!("`{name}` has {} values for {} fields", values.len(), names.len());
        return Err(Error::recipe(cause));
    }
    let outputs = masks.iter().map(|(name, _)| name.clone()).chain([outkey.clone()]);
    let usage = Usage::new(names.clone(), PLAIN).replacing(outputs);
    usage.on_records(move |record, _| {
        let (parts, _) = joinable(record, &names, 0)?;
        record.set(outkey.clone(), Tensor::join(&Vec::from_iter(&parts), 0));
        for (name, values) in &masks {
            let fill =
                |(at, part): (usize, &Tensor)| values.rows(at..at + 1).repeated(part.shape.clone());
            let runs = parts.iter().enumerate().map(fill).collect::<Result<Vec<_>>>()?;
            record.set(name.clone(), Tensor::join(&Vec::from_iter(&runs), 0));
        }
        Ok(Verdict::Keep)
    })
});

declare! {
    /// Cuts or pads a list to a length.
    ///
    /// Example: `tok('sp("c4_en")', key="text") | tolen(64, pad_value=0, key="text")`
    ToLen as "tolen", keyed None => None {
        /// The length afterwards. With None or 0, the list stays as it is.
        length: Option<u64>,
        /// Keeps the last item of a list that is cut, such as its EOS.
        sticky_end: bool = "False",
        /// The number or the text to pad with.
        pad_value: Option<Constant> = "None",
        /// A field whose value, or first item, stands for `pad_value`.
        pad_key: Option<Name> = "None",
    }
}

builds!(ToLen, |op, _| {
    let length = op.length.filter(|&length| length > 0);
    if length.is_some() && op.pad_value.is_none() && op.pad_key.is_none() {
        return Err(Error::recipe("`tolen` needs `pad_value` or `pad_key`"));
    }
    let reads = op.pad_key.iter().chain([&op.keys.input]).cloned().collect();
    set_field(reads, op.keys.output.clone(), PLAIN, move |record, _| {
        let value = record.need(&op.keys.input)?.clone();
        let Some(length) = length else { return Ok(value) };
        let filler = op.filler(record)?;
        let fitted = Tensor::new(value).and_then(|list| op.fit(list, length as usize, filler));
        Ok(fitted.map_err(|error| op.keys.blame(error))?.into())
    })
});

impl ToLen {
    /// The one item to pad with.
    fn filler(&self, record: &Record) -> Result<Tensor> {
        let (name, value) = match (&self.pad_key, &self.pad_value) {
            (Some(name), _) => (name.as_str(), record.need(name)?),
            (None, Some(Constant(value))) => ("pad_value", value),
            (None, None) => unreachable!("the step was refused"),
        };
        let filler = Tensor::new(value.clone());
        let filler = filler.map_err(|error| error.within(format_args!("`{name}`")))?;
        match filler.shape[..] {
            [] => Ok(filler),
            [items] if items > 0 && self.pad_key.is_some() => Ok(filler.rows(0..1)),
            _ => Err(Error::data(format!(
                "`{name}` has the shape {:?}, which gives no single item to pad with",
                filler.shape
            ))),
        }
    }

    fn fit(&self, list: Tensor, length: usize, filler: Tensor) -> Result<Tensor> {
        let [found] = list.shape[..] else {
            return Err(Error::data(format!("the shape {:?} is not that of a list", list.shape)));
        };
        let dtype = if list.is_text() { None } else { list.dtype().or(filler.dtype()) };
        let filler = filler.cast(dtype).map_err(|error| error.within("the padding"))?;
        let list = list.cast(dtype)?;
        Ok(if found <= length {
            Tensor::join(&[&list, &filler.repeated(vec![length - found])?], 0)
        } else if self.sticky_end {
            Tensor::join(&[&list.rows(0..length - 1), &list.rows(found - 1..found)], 0)
        } else {
            list.rows(0..length)
        })
    }
}
