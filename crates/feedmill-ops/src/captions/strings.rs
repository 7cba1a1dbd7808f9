//! Ops that join lists of texts, and that hash texts.

use std::hash::Hasher;

use feedmill_core::{Array, Data, Error, Name, Value};
use feedmill_op::{Verdict, builds, declare};

use super::texts::{Texts, field, index, nest, text_value};
use crate::closures::{PLAIN, Usage, map_field, random_if};

declare! {
    /// Joins a list of texts into one.
    ///
    /// Example: `split_sentences | strjoin(" / ", key="text")`
    StrJoin as "strjoin", keyed "image" => "image" {
        /// What goes between two texts.
        glue: String,
        /// For nested lists, the axis to join along; by default, all.
        axis: Option<i64> = "None",
    }
}

builds!(StrJoin, |op, _| {
    map_field(op.keys, PLAIN, move |value, _| {
        let (Texts { mut shape, items }, glue) = (Texts::of(value)?, op.glue.as_bytes());
        let Some(axis) = op.axis else { return Ok(text_value(items.join(glue))) };
        let at = usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis });
        let Some(at) = at.ok().filter(|&at| at < shape.len()) else {
            return Err(Error::data(format!("texts of shape {shape:?} have no axis {axis}")));
        };
        let length = shape.remove(at);
        let inner: usize = shape[at..].iter().product();
        let mut joined = (0..shape.iter().product()).map(|result: usize| {
            let first = result / inner * inner * length + result % inner;
            text_value(Vec::from_iter((0..length).map(|n| items[first + n * inner])).join(glue))
        });
        Ok(nest(&shape, &mut joined))
    })
});

declare! {
    /// Letters a question's choices in a random order, and gives the answer's letter.
    ///
    /// The choices become one text such as `(A) red, (B) green`, and the answer one such as `B`.
    ///
    /// Example: `setdefault("choices", ["red", "green"]) | setdefault("answer", 1) | sci_qa_choices_shuffle`
    ShuffleChoices as "sci_qa_choices_shuffle" {
        /// The field that lists the choices, of which there may be 26.
        choice_str_inkey: Name = "\"choices\"",
        /// The field that holds the right one's index.
        ans_inkey: Name = "\"answer\"",
        /// The field to write the choices to.
        indexed_choices_outkey: Name = "\"indexed_choices\"",
        /// The field to write the letter to.
        indexed_answer_outkey: Name = "\"indexed_answer\"",
    }
}

builds!(ShuffleChoices, |op, _| {
    let (listed, right) = (op.choice_str_inkey, op.ans_inkey);
    let outputs = [op.indexed_choices_outkey, op.indexed_answer_outkey];
    let usage = Usage::new([listed.clone(), right.clone()], random_if(true));
    usage.replacing(outputs.clone()).on_records(move |record, cx| {
        let (choices, answer) =
            (field(record, &listed, Texts::flat)?, field(record, &right, index)?);
        let count = choices.len();
        if count > 26 {
            return Err(Error::data(format!("`{listed}` has {count} choices, for 26 letters")));
        }
        let mut order = Vec::from_iter(0..count);
        cx.rng().shuffle(&mut order);
        let place = order.iter().position(|&at| at as i64 == answer).ok_or_else(|| {
            Error::data(format!("`{right}` is {answer}, but `{listed}` has {count} choices"))
        })?;
        let lettered =
            |(letter, &at): (u8, &usize)| [&[b'(', letter, b')', b' '][..], choices[at]].concat();
        let text = Vec::from_iter((b'A'..=b'Z').zip(&order).map(lettered)).join(&b", "[..]);
        record.set(outputs[0].clone(), text_value(text));
        record.set(outputs[1].clone(), text_value(vec![b'A' + place as u8]));
        Ok(Verdict::Keep)
    })
});

declare! {
    /// Hashes a text, or each of a list, to an int64 that equals big_vision's.
    ///
    /// Example: `strong_hash(inkey="text", outkey="id")`
    StrongHash as "strong_hash", keyed "tfds_id" => "tfds_id" {}
}

builds!(StrongHash, |op, _| {
    map_field(op.keys, PLAIN, |value, _| {
        let Texts { shape, items } = Texts::of(value)?;
        Ok(Value::Array(Array::new(&shape, Data::I64(items.into_iter().map(bucket).collect()))))
    })
});

/// `tf.strings.to_hash_bucket_strong`, with big_vision's key and number of buckets.
fn bucket(text: &[u8]) -> i64 {
    #[expect(deprecated, reason = "only this hasher is sure to be SipHash 2-4, as TensorFlow's is")]
    let mut hasher = std::hash::SipHasher::new_with_keys(3714561454027272724, 8800639020734831960);
    hasher.write(text);
    (hasher.finish() % i64::MAX as u64) as i64
}
