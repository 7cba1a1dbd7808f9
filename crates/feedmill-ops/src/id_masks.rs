//! Ops that tell which of a row's ids count.

use feedmill_core::{Array, DType, Data, Error, Fields, Name, Record, Result, Value, with_items};
use feedmill_op::{Action, Build, Builder, Context, Map, Traits, Verdict, builds_itself, declare};
use feedmill_text::dictionary::{ignore_ids_mask, mask_and_replace_padding};

use super::words::{Derive, map_ids};

/// The content of the field `name`, as an array of integers of any shape.
pub(super) fn whole_numbers(name: &str, value: &Value) -> Result<Array> {
    let array = value.clone().into_array().ok();
    array.filter(|array| !array.dtype().is_float() && array.dtype() != DType::Bool).ok_or_else(
        || {
            Error::data(format!(
                "`{name}` holds {}, not an array of whole numbers",
                value.describe()
            ))
        },
    )
}

declare! {
    /// Makes a mask that is True where an id is none of `ignore_ids`. The ids may have any shape.
    ///
    /// Example: `word_lm("words.dict") | ignore_ids_mask([0, -100], inkey="labels")`
    IgnoreIdsMask as "ignore_ids_mask", keyed "input_ids" => "mask" {
        /// The ids at which the mask is False.
        ignore_ids: Vec<i32>,
    }
}

impl Build for IgnoreIdsMask {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let ignored = self.ignore_ids;
        Derive::action(self.keys, true, move |record, name, _| {
            map_ids(name, record.need(name)?, &|ids| {
                let mask = with_items!(ids.data(), items => ignore_ids_mask(items, &ignored));
                Ok(Array::new(ids.shape(), Data::Bool(mask)).into())
            })
        })
    }
}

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

builds_itself!(MaskAndReplacePadding);

impl Map for MaskAndReplacePadding {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let (input, lengths_key) = (&self.keys.input, &self.lengths_key);
        let mut ids = whole_numbers(input, record.need(input)?)?;
        let lengths = whole_numbers(lengths_key, record.need(lengths_key)?)?;
        if ids.shape().split_last().map(|(_, rows)| rows) != Some(lengths.shape()) {
            let (ids, lengths) = (ids.shape(), lengths.shape());
            return Err(Error::data(format!(
                "`{lengths_key}` of shape {lengths:?} is not one length for each row of `{input}`, \
                 of shape {ids:?}"
            )));
        }
        let filler = Array::from(Vec::from_iter(self.eos_id));
        filler.cast(ids.dtype()).map_err(|error| error.within("`eos_id`"))?;
        let lengths = lengths.into_vec()?;
        let mask = with_items!(ids.data_mut(), items => {
            mask_and_replace_padding(items, &lengths, self.eos_id, &self.special_tokens)
        });
        let mask = Array::new(ids.shape(), Data::Bool(mask));
        record.set(self.keys.output.clone(), ids);
        record.set(self.mask_key.clone(), mask);
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&self.keys.input).with(&self.lengths_key)
    }

    fn traits(&self) -> Traits {
        Traits { takes_batches: true, ..Traits::default() }
    }
}
