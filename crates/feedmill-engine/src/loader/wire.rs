//! A lane's messages, and single values, as MessagePack, between two processes of one version.

use std::io;
use std::path::PathBuf;

use feedmill_core::{Array, DType, Data, Error, ErrorKind, Name, Place, Record, Value, with_items};
use feedmill_op::Tally;
use feedmill_op::report::Notes;
use feedmill_op::source::Origin;
use serde::{Deserialize, Serialize};

use crate::cursor::LaneState;

/// One message of a lane, but for the batch itself.
#[derive(Serialize, Deserialize)]
pub enum WireMessage {
    Batch { id: u64, origins: Vec<Vec<Origin>>, state: Box<LaneState>, notes: WireNotes },
    End(WireNotes),
    Failed(WireError),
}

/// Each message, with its batch or an empty record.
pub type Parcel = Vec<(WireMessage, Record)>;

pub fn encode(parcel: &Parcel) -> Vec<u8> {
    let borrowed = parcel.iter().map(|(message, batch)| (message, WireValue::of_record(batch)));
    let size = parcel.iter().map(|(_, batch)| batch.weight() + 4096).sum();
    let mut bytes = Vec::with_capacity(size);
    let written = rmp_serde::encode::write_named(&mut bytes, &Vec::from_iter(borrowed));
    written.expect("a message holds only numbers, text and lists");
    bytes
}

/// `None` for bytes that [`encode`] did not write.
pub fn decode(bytes: &[u8]) -> Option<Parcel> {
    let owned = |(message, batch): (WireMessage, WireValue)| match batch.into_value()? {
        Value::Record(batch) => Some((message, batch)),
        _ => None,
    };
    rmp_serde::from_slice::<Vec<_>>(bytes).ok()?.into_iter().map(owned).collect()
}

/// Writes a value for [`decode_value`].
pub fn write_value(value: &Value, to: &mut dyn io::Write) -> io::Result<()> {
    rmp_serde::encode::write(to, &WireValue::of(value)).map_err(io::Error::other)
}

/// `None` for bytes that [`write_value`] did not write.
pub fn decode_value(bytes: &[u8]) -> Option<Value> {
    rmp_serde::from_slice::<WireValue>(bytes).ok()?.into_value()
}

/// A [`Value`] that borrows its content, so that an array is copied in one piece.
#[derive(Serialize, Deserialize)]
enum WireValue<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The type, the shape and the little-endian items.
    Array(&'a str, Vec<usize>, #[serde(with = "serde_bytes")] &'a [u8]),
    List(Vec<WireValue<'a>>),
    Tuple(Vec<WireValue<'a>>),
    Record(Vec<(&'a str, WireValue<'a>)>),
}

impl<'a> WireValue<'a> {
    fn of(value: &'a Value) -> WireValue<'a> {
        match value {
            Value::Null => WireValue::Null,
            Value::Bool(value) => WireValue::Bool(*value),
            Value::Int(value) => WireValue::Int(*value),
            Value::Float(value) => WireValue::Float(*value),
            Value::Text(text) => WireValue::Text(text),
            Value::Bytes(bytes) => WireValue::Bytes(bytes),
            Value::Array(array) => {
                let bytes = with_items!(array.data(), items => bytemuck::cast_slice(items));
                WireValue::Array(array.dtype().name(), array.shape().into(), bytes)
            }
            Value::List(items) => WireValue::List(items.iter().map(WireValue::of).collect()),
            Value::Record(record) => WireValue::of_record(record),
        }
    }

    fn of_record(record: &'a Record) -> WireValue<'a> {
        let fields = record.iter().map(|(name, value)| (name.as_str(), WireValue::of(value)));
        match record.is_tuple() {
            true => WireValue::Tuple(fields.map(|(_, value)| value).collect()),
            false => WireValue::Record(fields.collect()),
        }
    }

    fn into_value(self) -> Option<Value> {
        let all = |items: Vec<WireValue>| {
            items.into_iter().map(WireValue::into_value).collect::<Option<Vec<_>>>()
        };
        Some(match self {
            WireValue::Null => Value::Null,
            WireValue::Bool(value) => Value::Bool(value),
            WireValue::Int(value) => Value::Int(value),
            WireValue::Float(value) => Value::Float(value),
            WireValue::Text(text) => Value::Text(text.into()),
            WireValue::Bytes(bytes) => Value::Bytes(bytes.into()),
            WireValue::Array(dtype, shape, bytes) => {
                let data = Data::from_le_bytes(DType::from_name(dtype)?, bytes)?;
                let size = shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis))?;
                (size == data.len()).then(|| Array::new(&shape, data))?.into()
            }
            WireValue::List(items) => Value::List(all(items)?),
            WireValue::Tuple(items) => Record::tuple(all(items)?).into(),
            WireValue::Record(fields) => {
                let field = |(name, value): (&str, WireValue)| {
                    Some((Name::from(name), value.into_value()?))
                };
                Record::from_fields(fields.into_iter().map(field).collect::<Option<_>>()?).into()
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct WireNotes(Tally, Vec<WireError>, u64);

impl From<Notes> for WireNotes {
    fn from(Notes { tally, skipped, arrived }: Notes) -> WireNotes {
        WireNotes(tally, skipped.iter().map(WireError::from).collect(), arrived)
    }
}

impl From<WireNotes> for Notes {
    fn from(WireNotes(tally, skipped, arrived): WireNotes) -> Notes {
        Notes { tally, skipped: skipped.into_iter().map(Error::from).collect(), arrived }
    }
}

const KINDS: [ErrorKind; 4] =
    [ErrorKind::Data, ErrorKind::Recipe, ErrorKind::State, ErrorKind::Stopped];

/// An error, without what it was caused by.
#[derive(Serialize, Deserialize)]
pub struct WireError {
    kind: usize,
    cause: String,
    help: Option<String>,
    step: Option<String>,
    path: Option<String>,
    position: Option<(String, u64)>,
}

impl From<&Error> for WireError {
    fn from(error: &Error) -> WireError {
        let place = error.place();
        WireError {
            kind: KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0),
            cause: error.cause().into(),
            help: error.help().map(String::from),
            step: error.step().map(String::from),
            path: place.map(|place| place.path.to_string_lossy().into()),
            position: place.and_then(|place| place.position).map(|(unit, n)| (unit.into(), n)),
        }
    }
}

impl From<WireError> for Error {
    fn from(WireError { kind, cause, help, step, path, position }: WireError) -> Error {
        let mut error = Error::new(KINDS[kind % KINDS.len()], cause).with_help(help);
        if let Some(path) = path.map(PathBuf::from) {
            let position = position.map(|(unit, number)| (lasting(unit), number));
            error = error.at(Place { path, position });
        }
        step.iter().fold(error, |error, step| error.in_step(step))
    }
}

/// A unit of position, such as "line", as static text. There are only a few.
fn lasting(unit: String) -> &'static str {
    static UNITS: std::sync::Mutex<Vec<&str>> = std::sync::Mutex::new(Vec::new());
    let mut units = UNITS.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    units.iter().copied().find(|known| *known == unit).unwrap_or_else(|| {
        let unit: &str = unit.leak();
        units.push(unit);
        unit
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_comes_back_as_it_was_and_a_cut_one_does_not() {
        let array = |&dtype: &DType| {
            let mut data = Data::with_capacity(dtype, 6);
            data.extend_from_slice(&[0u8, 1, 2, 3, 4, 5]).unwrap();
            Value::Array(Array::new(&[2, 3], data))
        };
        let plain = [Value::Null, Value::Bool(true), Value::Int(-1), Value::Float(0.5)];
        let mut record =
            Record::of("arrays".into(), Value::List(DType::ALL.iter().map(array).collect()));
        record.set("plain", Value::List(plain.into()));
        record.set("tuple", Record::tuple([Value::Text("é".into()), Value::Bytes(vec![0])]));
        let bytes = encode(&vec![(WireMessage::End(Notes::default().into()), record.clone())]);
        assert_eq!(decode(&bytes).unwrap()[0].1, record);
        assert!((0..bytes.len()).all(|cut| decode(&bytes[..cut]).is_none()));
    }
}
