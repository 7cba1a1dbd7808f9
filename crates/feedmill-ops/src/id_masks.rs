//! Ops that tell which of a row's ids count.

use feedmill_core::{Array, Data, Error, Name, with_items};
use feedmill_op::{Verdict, builds, declare};
use feedmill_text::dictionary::{ignore_ids_mask, mask_and_replace_padding};

use crate::closures::{ALSO_BATCHES, Usage};
use crate::words::{derive_field, map_ids, whole_numbers};

declare! {
    /// Makes a mask that is True where an id is none of `ignore_ids`. The ids may have any shape.
    ///
    /// Example: `word_lm("words.dict") | ignore_ids_mask([0, -100], inkey="labels")`
    IgnoreIdsMask as "ignore_ids_mask", keyed "input_ids" => "mask" {
        /// The ids at which the mask is False.
        ignore_ids: Vec<i32>,
    }
}

builds!(IgnoreIdsMask, |op, _| {
    derive_field(op.keys, ALSO_BATCHES, move |record, name, _| {
        map_ids(name, record.need(name)?, &|ids| {
            let mask = with_items!(ids.data(), items => ignore_ids_mask(items, &op.ignore_ids));
            Ok(Array::new(ids.shape(), Data::Bool(mask)).into())
        })
    })
});

declare! {
    /// Makes a mask that is True within each row's length, and can overwrite the ids beyond it.
    ///
    /// It takes one row and its length, or a batch of rows and their lengths. A length may be
    /// negative, or longer than its row.
    ///
    /// Example: `word_lm("words.dict") | batch(8) | mask_and_replace_padding(2, special_tokens=[0, 1])`
    MaskAndReplacePadding as "mask_and_replace_padding", keyed "input_ids" => "input_ids" {
        /// What the ids beyond a row's length become; by default they stay.
        eos_id: Option<i32> = "None",
        /// Ids at which the mask is False within the length too.
        special_tokens: Vec<i32> = "()",
        /// The field that holds the lengths.
        lengths_key: Name = "\"lengths\"",
        /// The field to write the mask to.
        mask_key: Name = "\"mask\"",
    }
}

builds!(MaskAndReplacePadding, |op, _| {
    Usage::new([op.keys.input.clone(), op.lengths_key.clone()], ALSO_BATCHES).on_records(move |record, _| {
        let (input, lengths_key) = (&op.keys.input, &op.lengths_key);
        let mut ids = whole_numbers(input, record.need(input)?)?;
        let lengths = whole_numbers(lengths_key, record.need(lengths_key)?)?;
        if ids.shape().split_last().map(|(_, rows)| rows) != Some(lengths.shape()) {
            let (ids, lengths) = (ids.shape(), lengths.shape());
            return Err(Error::data(format!(
                "`{lengths_key}` of shape {lengths:?} is not one length for each row of `{input}`, \
                 of shape {ids:?}"
            )));
        }
        let filler = Array::from(Vec::from_iter(op.eos_id));
        filler.cast(ids.dtype()).map_err(|error| error.within("`eos_id`"))?;
        let lengths = lengths.into_vec()?;
        let mask = with_items!(ids.data_mut(), items => {
            mask_and_replace_padding(items, &lengths, op.eos_id, &op.special_tokens)
        });
        let mask = Array::new(ids.shape(), Data::Bool(mask));
        record.set(op.keys.output.clone(), ids);
        record.set(op.mask_key.clone(), mask);
        Ok(Verdict::Keep)
    })
});
