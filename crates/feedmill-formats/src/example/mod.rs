//! What the records of TFRecord and ArrayRecord files hold: mostly `tf.Example` messages.
//!
//! A feature is a list of bytes, floats or integers, and nothing says whether a list of one is a
//! single value, or whether bytes are text. Without TFDS's description, the first records decide,
//! and a later one that they did not foresee is an error.

mod tfds;
pub(crate) mod wire;

use std::collections::HashSet;

use feedmill_core::text::utf8;
use feedmill_core::{Error, Fields, Limits, Name, Record, Result, Value};

pub(crate) use self::tfds::TfdsFeatures;
use self::wire::{WireValue, fields, malformed, parts, varint};
use crate::budget::MemoryBudget;
use crate::opening::Reading;

/// How a stored record becomes fields.
pub(crate) enum Payload {
    /// `tf.Example` or `SequenceExample`, with what the first ones showed.
    Examples(InferredSchema),
    Tfds(TfdsFeatures),
    /// Anything else, which becomes the field `text` or `data`.
    Raw {
        text: bool,
    },
}

/// What the first records show of their features.
#[derive(Default)]
pub(crate) struct InferredSchema {
    /// The features that were seen with other than one value.
    lists: HashSet<Name>,
    /// All features that were seen. Any other is a list unless it has exactly one value.
    seen: HashSet<Name>,
    /// The features that were seen with bytes that are no text.
    binary: HashSet<Name>,
}

/// One feature's values.
pub(crate) enum FeatureValues<'a> {
    Bytes(Vec<&'a [u8]>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

/// A feature as it is stored. `steps` marks a feature list of a `SequenceExample`.
pub(crate) struct Feature<'a> {
    pub name: &'a str,
    pub body: &'a [u8],
    steps: bool,
}

/// The features of a message, sorted by name, since writers store them in any order.
pub(crate) fn features(message: &[u8]) -> Result<Vec<Feature<'_>>> {
    let mut all = Vec::new();
    for part in parts(message) {
        let (number @ (1 | 2), map) = part? else { return Err(malformed()) };
        for entry in parts(map) {
            let mut feature = Feature { name: "", body: &[], steps: number == 2 };
            for part in parts(entry?.1) {
                match part? {
                    (1, name) => feature.name = str::from_utf8(name).map_err(|_| malformed())?,
                    (2, body) => feature.body = body,
                    _ => return Err(malformed()),
                }
            }
            all.push(feature);
        }
    }
    all.sort_by_key(|feature| feature.name);
    Ok(all)
}

/// Refuses a message whose `wanted` features take too much memory once they are parsed. What is
/// malformed is left for the parser.
#[inline]
fn measure(message: &[u8], wanted: &Fields, limits: &Limits) -> Result<()> {
    fn inside(message: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
        parts(message).map_while(Result::ok)
    }
    fn spend_on(feature: &[u8], budget: &mut MemoryBudget) -> Result<()> {
        let Some((kind, list)) = inside(feature).next() else { return Ok(()) };
        fields(list).map_while(Result::ok).try_for_each(|(_, field)| match (kind, field) {
            (1, _) => budget.spend(1, MemoryBudget::VALUE),
            (3, WireValue::Bytes(packed)) => {
                budget.spend(packed.iter().filter(|&&byte| byte < 0x80).count() as u64, 8)
            }
            (3, _) => budget.spend(1, 16),
            // Floats take what they do in the message.
            _ => Ok(()),
        })
    }
    let Some(mut budget) = MemoryBudget::for_record(message.len(), limits) else { return Ok(()) };
    for (part, map) in inside(message) {
        for (_, entry) in inside(map) {
            budget.spend(1, MemoryBudget::VALUE)?;
            let last = |number| inside(entry).filter(|field| field.0 == number).last();
            let [name, body] = [1, 2].map(|number| last(number).unwrap_or_default().1);
            match part {
                _ if !wanted.contains(&String::from_utf8_lossy(name)) => {}
                1 => spend_on(body, &mut budget)?,
                _ => inside(body).try_for_each(|(_, step)| {
                    budget.spend(2, MemoryBudget::VALUE).and_then(|()| spend_on(step, &mut budget))
                })?,
            }
        }
    }
    Ok(())
}

/// One `tf.Example`, with each feature as it is stored: a list of bytes, or an array.
///
/// # Errors
/// The message is malformed.
pub fn parse_example(message: &[u8]) -> Result<Record> {
    let field = |feature: Feature| {
        let value =
            FeatureValues::parse(feature.body)?.into_list(|bytes| Value::Bytes(bytes.into()));
        Ok((Name::from(feature.name), value))
    };
    features(message)?.into_iter().filter(|feature| !feature.steps).map(field).collect()
}

impl<'a> FeatureValues<'a> {
    pub fn parse(feature: &'a [u8]) -> Result<FeatureValues<'a>> {
        let (kind, list) = parts(feature).next().unwrap_or(Ok((1, &[])))?;
        let mut items = match kind {
            1 => FeatureValues::Bytes(Vec::new()),
            2 => FeatureValues::Floats(Vec::new()),
            3 => FeatureValues::Ints(Vec::new()),
            _ => return Err(malformed()),
        };
        for field in fields(list) {
            match (&mut items, field?.1) {
                (Self::Bytes(all), WireValue::Bytes(bytes)) => all.push(bytes),
                (Self::Floats(all), WireValue::Bytes(packed) | WireValue::Fixed(packed)) => {
                    let (floats, []) = packed.as_chunks() else { return Err(malformed()) };
                    all.extend(floats.iter().copied().map(f32::from_le_bytes));
                }
                (Self::Ints(all), WireValue::Varint(number)) => all.push(number as i64),
                (Self::Ints(all), WireValue::Bytes(mut packed)) => {
                    all.reserve(packed.iter().filter(|&&byte| byte < 0x80).count());
                    while !packed.is_empty() {
                        all.push(varint(&mut packed)? as i64);
                    }
                }
                _ => return Err(malformed()),
            }
        }
        Ok(items)
    }

    /// An array of the numbers, or a list of what `string` makes of the bytes.
    fn into_list(self, string: impl Fn(&[u8]) -> Value) -> Value {
        match self {
            FeatureValues::Bytes(all) => Value::List(all.into_iter().map(string).collect()),
            FeatureValues::Floats(all) => all.into(),
            FeatureValues::Ints(all) => all.into(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            FeatureValues::Bytes(all) => all.len(),
            FeatureValues::Floats(all) => all.len(),
            FeatureValues::Ints(all) => all.len(),
        }
    }
}

/// Text if the bytes are UTF-8, and else the bytes.
pub(crate) fn text_or_bytes(bytes: &[u8]) -> Value {
    simdutf8::compat::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.into()), Value::from)
}

/// Small numbers in a raw tensor are valid UTF-8 too, but come with zeros.
fn is_text(bytes: &[u8]) -> bool {
    simdutf8::compat::from_utf8(bytes).is_ok() && !bytes.contains(&0)
}

impl<'a> Feature<'a> {
    /// The values of the feature, or of each of its steps.
    fn items(&self) -> Result<Vec<FeatureValues<'a>>> {
        match self.steps {
            true => parts(self.body).map(|step| FeatureValues::parse(step?.1)).collect(),
            false => Ok(vec![FeatureValues::parse(self.body)?]),
        }
    }
}

impl InferredSchema {
    fn note(&mut self, message: &[u8]) -> Result<()> {
        for feature in features(message)? {
            self.seen.insert(feature.name.into());
            for items in feature.items()? {
                if items.len() != 1 {
                    self.lists.insert(feature.name.into());
                }
                if matches!(items, FeatureValues::Bytes(all) if !all.iter().copied().all(is_text)) {
                    self.binary.insert(feature.name.into());
                }
            }
        }
        Ok(())
    }

    fn value(&self, name: &str, items: FeatureValues) -> Result<Value> {
        let single = !self.lists.contains(name) && (items.len() == 1 || self.seen.contains(name));
        if single && items.len() != 1 {
            let count = items.len();
            let cause =
                format!("the feature `{name}` has {count} values, but one in the first records");
            return Err(Error::data(cause).with_help(format!("pass `lists={name:?}` to `read`")));
        }
        let string = |bytes: &[u8]| match self.binary.contains(name) {
            true => Value::Bytes(bytes.into()),
            false => text_or_bytes(bytes),
        };
        Ok(match items {
            FeatureValues::Bytes(all) if single => string(all[0]),
            FeatureValues::Floats(all) if single => Value::Float(all[0].into()),
            FeatureValues::Ints(all) if single => Value::Int(all[0]),
            list => list.into_list(string),
        })
    }

    fn decode(&self, message: &[u8], wanted: &Fields) -> Result<Record> {
        let field = |feature: Feature| {
            let value = |items| self.value(feature.name, items);
            let value = match feature.steps {
                true => {
                    Value::List(feature.items()?.into_iter().map(value).collect::<Result<_>>()?)
                }
                false => value(FeatureValues::parse(feature.body)?)?,
            };
            Ok((Name::from(feature.name), value))
        };
        let features = features(message)?.into_iter();
        features.filter(|feature| wanted.contains(feature.name)).map(field).collect()
    }
}

impl Payload {
    /// The stored bytes from which a payload is learned.
    pub const SAMPLE_BYTES: usize = 1 << 20;

    /// What these first records of a data set hold.
    pub fn learn<'a>(records: impl Iterator<Item = &'a [u8]>, reading: &Reading) -> Payload {
        let mut schema = InferredSchema::default();
        let (mut examples, mut others, mut text) = (0, 0, true);
        schema.lists.extend(reading.lists.iter().cloned());
        for record in records.filter(|record| !record.is_empty()).take(1024) {
            if measure(record, &Fields::ALL, &reading.limits).is_err() {
                continue;
            }
            match schema.note(record) {
                Ok(()) => examples += 1,
                Err(_) => others += 1,
            }
            text &= is_text(record);
        }
        if others > examples { Payload::Raw { text } } else { Payload::Examples(schema) }
    }

    pub fn decode(&self, record: &[u8], wanted: &Fields, limits: &Limits) -> Result<Record> {
        match self {
            Payload::Examples(schema) => {
                measure(record, wanted, limits).and_then(|()| schema.decode(record, wanted))
            }
            Payload::Tfds(tfds) => {
                measure(record, &Fields::ALL, limits)?;
                tfds.decode(&features(record)?, wanted, limits)
            }
            Payload::Raw { text: true } => Ok(Record::of("text".into(), utf8(record)?)),
            Payload::Raw { .. } => Ok(Record::of("data".into(), Value::Bytes(record.into()))),
        }
    }
}
