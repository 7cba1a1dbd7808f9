//! REVEAL's prefix language modelling: which captions it takes, and how it splits a batch of them.

use feedmill_core::{Array, Data, Error, Fields, Name, Record, Result, Value};
use feedmill_op::{Action, Context, Map, Traits, Verdict, builds, declare, from_arg};
use feedmill_text::prefix::Split;

use super::texts::{Texts, field};
use super::tokenize::Length;
use crate::closures::{FILTER, Usage};

const TEXT_FIELDS: [&str; 3] = ["texts", "caption", "alt_texts"];

declare! {
    /// Keeps the records whose text has more than `filter_len` bytes.
    ///
    /// The text is the first of `texts`, `caption` and `alt_texts` that the record has, or that
    /// list's first item. A record with an empty list is dropped, and one with no such field is kept.
    ///
    /// Example: `rename(caption="text") | filter_text_length(16)`
    FilterTextLength as "filter_text_length" {
        /// The greatest length that is dropped.
        filter_len: i64,
    }
}

builds!(FilterTextLength, |op, _| {
    Usage::new(TEXT_FIELDS, FILTER).on_records(move |record, _| {
        let Some(name) = TEXT_FIELDS.into_iter().find(|name| record.get(name).is_some()) else {
            return Ok(Verdict::Keep);
        };
        let texts = field(record, name, Texts::flat)?;
        Ok(texts.first().is_some_and(|text| text.len() as i64 > op.filter_len).into())
    })
});

/// A number of ids, which may be none.
struct Count(usize);

from_arg!(Count, "a whole number from 0 to 2^24", "int", |value| {
    u64::from_arg(value).filter(|&n| n <= 1 << 24).map(|n| Count(n as usize))
});

const IMAGE: &str = "encoder_input_image";
const RETRIEVED: &str = "retr_texts";

declare! {
    /// Splits a batch's rows of ids into a prefix for an encoder and a target for a decoder.
    ///
    /// One place is drawn for the whole batch, after the prompt and before the end of the shortest
    /// row. The ids before it and the mask id 32099 become `encoder_input_tokens`, and those after
    /// it `decoder_target_tokens`; `decoder_input_tokens` is 32001 and then the target. All are
    /// padded with 0 and keep the ids' type. `image` is renamed `encoder_input_image`.
    ///
    /// Example: `t5_tokenize(48, model="google-t5/t5-small", inkey="text") | batch(4) | map_generation_split(5, 16, prompt_length=1)`
    MapGenerationSplit as "map_generation_split" {
        /// The most ids of the text that go to the prefix.
        span_len: Count,
        /// The length that targets are cut or padded to.
        output_max_len: Length,
        /// The field of ids, which is removed.
        split_key: Name = "\"tokens\"",
        /// Gives `retr_texts` an axis after the batch's. If there is none, it is made from
        /// `decoder_input_tokens`, which shows the model its own target.
        add_retr: bool = "False",
        /// How many ids the prompt has, with its 32001.
        prompt_length: Count = "6",
    }
}

builds!(MapGenerationSplit, |op, _| Action::map(op));

impl MapGenerationSplit {
    /// The encoder's input, the decoder's, and the target.
    fn split(&self, tokens: &Value, cx: &Context) -> Result<[Array; 3]> {
        let tokens = tokens.clone().into_array()?;
        let (&[count, width @ 1..=usize::MAX], false) = (tokens.shape(), tokens.dtype().is_float())
        else {
            let found = Value::Array(tokens).describe();
            return Err(Error::recipe(format!("{found} is no batch of rows of ids"))
                .hint("put `map_generation_split` after `batch`"));
        };
        let (dtype, ids) = (tokens.dtype(), tokens.into_vec::<i32>()?);
        let (prompt, target) = (self.prompt_length.0, self.output_max_len.0);
        let split = Split { prompt, span: self.span_len.0, target };
        let places = split.places(ids.chunks(width));
        if places.is_empty() {
            let cause = format!("a row of {} ids has none after a prompt of {prompt}", places.end);
            return Err(Error::data(cause).hint("check `prompt_length`, or filter out empty texts"));
        }
        let parts = split.apply(ids.chunks(width), places.start + cx.rng().below(places.len()));
        let array = |ids, width| Array::new(&[count, width], Data::I32(ids)).cast(dtype);
        Ok([
            array(parts.prefix, split.prefix_length())?,
            array(parts.decoder_input, target)?,
            array(parts.target, target)?,
        ])
    }
}

impl Map for MapGenerationSplit {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let [prefix, input, target] = field(record, &self.split_key, |ids| self.split(ids, cx))?;
        record.remove(&self.split_key);
        record.set("encoder_input_tokens", prefix);
        if let Some(image) = record.remove("image") {
            record.set(IMAGE, image);
        }
        record.set("decoder_input_tokens", input);
        record.set("decoder_target_tokens", target);
        if self.add_retr {
            let name = record.get(RETRIEVED).map_or("decoder_input_tokens", |_| RETRIEVED);
            let texts = field(record, name, |value| value.clone().into_array())?;
            let (batch, row) = texts.shape().split_at(texts.shape().len().min(1));
            record.set(RETRIEVED, Array::new(&[batch, &[1], row].concat(), texts.into_data()));
        }
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        let later = if later.contains(IMAGE) { later.with("image") } else { later };
        later.with(&self.split_key)
    }

    fn passes(&self, field: &str) -> bool {
        !["image", IMAGE, self.split_key.as_str()].contains(&field)
    }

    fn traits(&self) -> Traits {
        Traits { random: true, takes_batches: true, ..Traits::default() }
    }
}
