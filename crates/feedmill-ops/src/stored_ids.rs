//! What ids need that were stored by another tool: a check, their padding removed, and their loss mask.

use feedmill_core::sequences::flat_mut;
use feedmill_core::simd::widest;
use feedmill_core::wording::thousands;
use feedmill_core::{Array, Element, Error, Name, Record, Result, Value, with_items};
use feedmill_op::{Quoted, builds, declare, join};
use feedmill_text::mask::IGNORE;

use crate::closures::Usage;
use crate::tokens::{ATTENTION_MASK, INPUT_IDS, LABELS, TOKEN_OP, flat};

/// What datatrove, OLMo, TRL and Transformers call a list that is 0 where a token has no loss.
const LOSS_MASKS: [Name; 4] = [
    Name::new_inline("loss_mask"),
    Name::new_inline("label_mask"),
    Name::new_inline("completion_mask"),
    Name::new_inline("assistant_masks"),
];

/// The names of the loss masks, as items of a list in a recipe.
pub(crate) fn quoted_loss_masks() -> String {
    join(LOSS_MASKS.iter().map(|name| Quoted(name)))
}

/// Refuses `ids` that a vocabulary of this `size` lacks.
pub(crate) fn check_vocabulary(ids: &[i32], size: usize) -> Result<()> {
    let largest = widest(
        #[inline(always)]
        || ids.iter().fold(0, |largest, id| id.cast_unsigned().max(largest)),
    );
    if (largest as usize) < size {
        return Ok(());
    }
    let (id, size) = (largest.cast_signed(), thousands(size as u64));
    Err(Error::data(format!("the id {id} is beyond the tokenizer's vocabulary of {size}"))
        .hint("name the model that the ids were made with; for bare ids, also check `dtype`"))
}

/// Refuses a `sample` of records that were packed before. Each would get the `end` ids in mid-document.
pub(crate) fn refuse_packed_rows(sample: &[&Record], end: &[i32]) -> Result<()> {
    let rows: Vec<&[i32]> = sample.iter().filter_map(|row| flat(row, &INPUT_IDS)).collect();
    let has_end_within =
        |row: &&[i32]| end.last().is_some_and(|id| row.iter().skip(1).any(|it| it == id));
    let cut: Vec<&[i32]> = rows.iter().copied().filter(|row| !row.ends_with(end)).collect();
    // Rows for a causal model have their own ids as labels. Prompts and replies do not.
    let is_own_target = |record: &&Record| {
        let Some(ids) = flat::<i32>(record, &INPUT_IDS) else { return false };
        let is_id = |(label, id): (i64, &i32)| label == i64::from(*id);
        match record.get(&LABELS) {
            Some(Value::Array(labels)) if labels.shape() == [ids.len()] => {
                with_items!(labels.data(), items => {
                    items.iter().map(|it| it.to_i64()).zip(ids).skip(1).all(is_id)
                })
            }
            Some(Value::List(labels)) if labels.len() == ids.len() => {
                labels.iter().zip(ids).skip(1).all(|(label, &id)| *label == Value::Int(id.into()))
            }
            _ => false,
        }
    };
    // The last row of a pack may be short.
    let longest = rows.iter().map(|row| row.len()).max();
    let short = rows.iter().filter(|row| Some(row.len()) < longest).count();
    if rows.len() > 1
        && short * 16 <= rows.len()
        && !cut.is_empty()
        && (cut.iter().any(has_end_within) || sample.iter().all(is_own_target))
    {
        return Err(Error::recipe("these ids are packed rows, and not documents")
            .hint("rows need no task: `causal_labels | batch(8)` takes them as they are"));
    }
    Ok(())
}

/// Takes the tokens whose `attention_mask` is 0 out of every field that has a number for each.
pub(crate) fn remove_padding(record: &mut Record) -> Result<()> {
    if record.get(&ATTENTION_MASK).is_none() {
        return Ok(());
    }
    let real: Vec<_> =
        flat_mut::<i64>(record, &ATTENTION_MASK)?.iter().map(|&it| it != 0).collect();
    if real.len() != flat_mut::<i32>(record, &INPUT_IDS)?.len() {
        return Err(Error::data("`attention_mask` and `input_ids` differ in length"));
    }
    for (_, value) in record.iter_mut().filter(|_| real.contains(&false)) {
        let Some(array) = value.as_list().filter(|array| array.shape() == [real.len()]) else {
            continue;
        };
        let data = with_items!(array.data(), items => {
            Element::wrap(items.iter().zip(&real).filter(|it| *it.1).map(|it| *it.0).collect())
        });
        *value = Value::Array(Array::new(&[real.iter().filter(|&&it| it).count()], data));
    }
    Ok(())
}

declare! {
    /// Puts -100 in `labels` wherever a stored loss mask is 0, and drops the mask.
    ///
    /// The mask is `loss_mask`, `label_mask`, `completion_mask` or `assistant_masks`. A row with a mask and
    /// no `labels` gets a copy of its `input_ids` first. A row without a mask is left as it is.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(64) | apply_loss_mask`
    ApplyLossMask as "apply_loss_mask" {}
}

builds!(ApplyLossMask, |_, _| {
    let reads = [INPUT_IDS, LABELS].into_iter().chain(LOSS_MASKS);
    Usage::new(reads, TOKEN_OP).on_sequences(|rows, _, _| {
        for name in &LOSS_MASKS {
            let Some(mask) = rows.has(name).then(|| rows.column(name)).flatten() else { continue };
            let ends = mask.ends().to_vec();
            let has_loss: Vec<bool> =
                with_items!(mask.data(), items => items.iter().map(|&it| it.to_f64() != 0.0).collect());
            rows.retain(|other| other != name);
            if !rows.has(&LABELS) {
                let labels = rows.numbers::<i32>(&INPUT_IDS)?.copied(LABELS);
                rows.set(labels);
            }
            let labels = rows.numbers::<i32>(&LABELS)?;
            if labels.ends() != ends || labels.total() != has_loss.len() {
                return Err(Error::data(format!("`{name}` and `labels` differ in length")));
            }
            let pairs = labels.lists_mut::<i32>().flatten().zip(has_loss);
            pairs.filter(|(_, has_loss)| !has_loss).for_each(|(label, _)| *label = IGNORE);
        }
        Ok(())
    })
});
