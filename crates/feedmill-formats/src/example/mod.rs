//! What the records of TFRecord and ArrayRecord files hold: mostly `tf.Example` messages.
//!
//! A feature is a list of bytes, floats or integers, and nothing says whether a list of one is a
//! single value, or whether bytes are text. Without TFDS's description, the first records decide,
//! and a later one that they did not foresee is an error.

pub(crate) mod wire;

use std::collections::HashSet;

use feedmill_core::text::utf8;
use feedmill_core::{Error, Fields, Limits, Name, Record, Result, Value};

use self::wire::{Field, fields, malformed, parts, varint};
use crate::budget::Budget;
use crate::opening::Reading;
use crate::tfds::Features;

/// How a stored record becomes fields.
pub(crate) enum Payload {
    /// `tf.Example` or `SequenceExample`, with what the first ones showed.
    Examples(Habits),
    Tfds(Features),
    /// Anything else, which becomes the field `text` or `data`.
    Raw {
        text: bool,
    },
}

/// The features that were seen with other than one value, and those with bytes that are no text.
#[derive(Default)]
pub(crate) struct Habits {
    lists: HashSet<Name>,
    /// All that were seen. Nothing is known of any other, which is a list where it must be.
    seen: HashSet<Name>,
    binary: HashSet<Name>,
}

/// One feature's values.
pub(crate) enum Items<'a> {
    Bytes(Vec<&'a [u8]>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

/// A feature as it is stored. That of a `SequenceExample`'s list has `steps`.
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
    fn spend_on(feature: &[u8], budget: &mut Budget) -> Result<()> {
        let Some((kind, list)) = inside(feature).next() else { return Ok(()) };
        fields(list).map_while(Result::ok).try_for_each(|(_, field)| match (kind, field) {
            (1, _) => budget.spend(1, Budget::VALUE),
            (3, Field::Bytes(packed)) => {
                budget.spend(packed.iter().filter(|&&byte| byte < 0x80).count() as u64, 8)
            }
            (3, _) => budget.spend(1, 16),
            // Floats take what they do in the message.
            _ => Ok(()),
        })
    }
    let Some(mut budget) = Budget::for_record(message.len(), limits) else { return Ok(()) };
    for (part, map) in inside(message) {
        for (_, entry) in inside(map) {
            budget.spend(1, Budget::VALUE)?;
            let last = |number| inside(entry).filter(|field| field.0 == number).last();
            let [name, body] = [1, 2].map(|number| last(number).unwrap_or_default().1);
            match part {
                _ if !wanted.contains(&String::from_utf8_lossy(name)) => {}
                1 => spend_on(body, &mut budget)?,
                _ => inside(body).try_for_each(|(_, step)| {
                    budget.spend(2, Budget::VALUE).and_then(|()| spend_on(step, &mut budget))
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
        let value = match Items::parse(feature.body)? {
            Items::Bytes(all) => {
                Value::List(all.iter().map(|b| Value::Bytes(b.to_vec())).collect())
            }
            Items::Floats(all) => all.into(),
            Items::Ints(all) => all.into(),
        };
        Ok((Name::from(feature.name), value))
    };
    features(message)?.into_iter().filter(|feature| !feature.steps).map(field).collect()
}

impl<'a> Items<'a> {
    pub fn parse(feature: &'a [u8]) -> Result<Items<'a>> {
        let (kind, list) = parts(feature).next().unwrap_or(Ok((1, &[])))?;
        let mut items = match kind {
            1 => Items::Bytes(Vec::new()),
            2 => Items::Floats(Vec::new()),
            3 => Items::Ints(Vec::new()),
            _ => return Err(malformed()),
        };
        for field in fields(list) {
            match (&mut items, field?.1) {
                (Items::Bytes(all), Field::Bytes(bytes)) => all.push(bytes),
                (Items::Floats(all), Field::Bytes(packed) | Field::Fixed(packed)) => {
                    let (floats, []) = packed.as_chunks() else { return Err(malformed()) };
                    all.extend(floats.iter().copied().map(f32::from_le_bytes));
                }
                (Items::Ints(all), Field::Varint(number)) => all.push(number as i64),
                (Items::Ints(all), Field::Bytes(mut packed)) => {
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

    pub fn len(&self) -> usize {
        match self {
            Items::Bytes(all) => all.len(),
            Items::Floats(all) => all.len(),
            Items::Ints(all) => all.len(),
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
    fn items(&self) -> Result<Vec<Items<'a>>> {
        match self.steps {
            true => parts(self.body).map(|step| Items::parse(step?.1)).collect(),
            false => Ok(vec![Items::parse(self.body)?]),
        }
    }
}

impl Habits {
    fn note(&mut self, message: &[u8]) -> Result<()> {
        for feature in features(message)? {
            self.seen.insert(feature.name.into());
            for items in feature.items()? {
                self.lists.extend((items.len() != 1).then(|| feature.name.into()));
                if matches!(items, Items::Bytes(all) if !all.iter().all(|bytes| is_text(bytes))) {
                    self.binary.insert(feature.name.into());
                }
            }
        }
        Ok(())
    }

    fn value(&self, name: &str, items: Items) -> Result<Value> {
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
            Items::Bytes(all) if single => string(all[0]),
            Items::Floats(all) if single => Value::Float(all[0].into()),
            Items::Ints(all) if single => Value::Int(all[0]),
            Items::Bytes(all) => Value::List(all.into_iter().map(string).collect()),
            Items::Floats(all) => all.into(),
            Items::Ints(all) => all.into(),
        })
    }

    fn decode(&self, message: &[u8], wanted: &Fields) -> Result<Record> {
        let field = |feature: Feature| {
            let value = |items| self.value(feature.name, items);
            let value = match feature.steps {
                true => {
                    Value::List(feature.items()?.into_iter().map(value).collect::<Result<_>>()?)
                }
                false => value(Items::parse(feature.body)?)?,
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
        let (mut habits, mut examples, mut others, mut text) = (Habits::default(), 0, 0, true);
        habits.lists.extend(reading.lists.iter().cloned());
        for record in records.filter(|record| !record.is_empty()).take(1024) {
            if measure(record, &Fields::ALL, &reading.limits).is_err() {
                continue;
            }
            match habits.note(record) {
                Ok(()) => examples += 1,
                Err(_) => others += 1,
            }
            text &= is_text(record);
        }
        if others > examples { Payload::Raw { text } } else { Payload::Examples(habits) }
    }

    pub fn decode(&self, record: &[u8], wanted: &Fields, limits: &Limits) -> Result<Record> {
        match self {
            Payload::Examples(habits) => {
                measure(record, wanted, limits).and_then(|()| habits.decode(record, wanted))
            }
            Payload::Tfds(features) => measure(record, &Fields::ALL, limits)
                .and_then(|()| features.decode(record, wanted, limits)),
            Payload::Raw { text: true } => Ok(Record::of("text".into(), utf8(record)?)),
            Payload::Raw { .. } => Ok(Record::of("data".into(), Value::Bytes(record.into()))),
        }
    }
}
