//! The fields through which the text ops pass tokens to each other.

use feedmill_core::{DType, Element, Error, Name, Record, Result, Value};
use smallvec::{SmallVec, smallvec};

use super::{Column, TokenRow, Traits};

pub const INPUT_IDS: Name = Name::new_inline("input_ids");
pub const LABELS: Name = Name::new_inline("labels");
pub const ATTENTION_MASK: Name = Name::new_inline("attention_mask");
pub const TOKEN_TYPE_IDS: Name = Name::new_inline("token_type_ids");
pub const POSITION_IDS: Name = Name::new_inline("position_ids");
/// Flags each word's first token.
pub const WORD_STARTS: Name = Name::new_inline("word_starts");
/// The token count at the end of each sentence.
pub const SENTENCE_ENDS: Name = Name::new_inline("sentence_ends");
/// The tokens of each document in a packed row.
pub const DOCUMENT_LENGTHS: Name = Name::new_inline("document_lengths");

/// The traits of an op that finishes a row.
pub const ROW_OP: Traits =
    Traits { random: false, filters: false, takes_batches: false, deferrable: true };

/// The field `name` as a flat array of `T`, converted in place if it is not one yet.
pub fn flat_mut<'a, T: Element>(record: &'a mut Record, name: &str) -> Result<&'a mut [T]> {
    let value = record.get_mut(name).ok_or_else(|| Error::missing_field(name))?;
    if !matches!(value, Value::Array(array) if array.dtype() == T::DTYPE && array.shape().len() == 1)
    {
        let found = value.describe();
        let array = std::mem::take(value).into_array().ok();
        let array = array.filter(|array| array.shape().len() == 1 && !array.dtype().is_float());
        let array = array.ok_or_else(|| {
            let wanted = if T::DTYPE == DType::Bool { "truth values" } else { "whole numbers" };
            Error::data(format!("`{name}` holds {found}, not a list of {wanted}"))
        })?;
        *value =
            array.cast(T::DTYPE).map_err(|error| error.within(format_args!("`{name}`")))?.into();
    }
    let Value::Array(array) = value else { unreachable!("the field was just made an array") };
    Ok(array.items_mut().unwrap_or_default())
}

/// Takes the field `name` out, as a vector of `T`.
pub fn take_flat<T: Element>(record: &mut Record, name: &str) -> Result<Vec<T>> {
    flat_mut::<T>(record, name)?;
    record.remove(name).unwrap_or_default().into_array()?.into_vec()
}

/// The field `name`, if it is an array of `T`.
#[inline]
pub fn flat<'a, T: Element>(record: &'a Record, name: &str) -> Option<&'a [T]> {
    if let Value::Array(array) = record.get(name)? { array.items() } else { None }
}

/// Checks `word_starts`, if the row has it, against its `tokens`.
pub fn check_word_starts(row: &mut impl TokenRow, tokens: usize) -> Result<()> {
    if row.has(Column::WordStarts) && row.items::<bool>(Column::WordStarts)?.len() != tokens {
        return Err(Error::data("`word_starts` and `input_ids` differ in length"));
    }
    Ok(())
}

/// The length of each document in the row, and last of the padding after them, which may be 0.
///
/// A row that was not packed is one document.
#[inline]
pub fn documents(row: &mut impl TokenRow) -> Result<SmallVec<[usize; 16]>> {
    let tokens = row.items::<i32>(Column::InputIds)?.len();
    if !row.has(Column::DocumentLengths) {
        return Ok(smallvec![tokens, 0]);
    }
    let lengths = row.items::<u32>(Column::DocumentLengths)?;
    let mut lengths: SmallVec<_> = lengths.iter().map(|&length| length as usize).collect();
    let padding = tokens.checked_sub(lengths.iter().sum());
    lengths.push(padding.ok_or_else(|| Error::data("`document_lengths` exceed `input_ids`"))?);
    Ok(lengths)
}
