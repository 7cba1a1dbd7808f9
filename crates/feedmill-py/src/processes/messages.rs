//! What a loader and a worker process send each other, as the engine's values.

use std::time::Duration;

use feedmill::op::Outcome;
use feedmill::{Error, ErrorKind, Record, Value};
use feedmill_core::random::Key;

use crate::errors::RemoteException;

fn list(value: Value) -> Option<Vec<Value>> {
    if let Value::List(items) = value { Some(items) } else { None }
}

fn record(value: Value) -> Option<Record> {
    if let Value::Record(record) = value { Some(record) } else { None }
}

/// Records, each with the key of its draws.
pub type Keyed = Vec<(Record, Key)>;

/// A step's definition, and then each record after the key of its draws.
pub struct Request(pub Value);

impl Request {
    pub fn new(definition: &[u8], records: impl Iterator<Item = (Record, Key)>) -> Request {
        let records = records.flat_map(|(record, key)| [Value::Int(key.0 as i64), record.into()]);
        Request(Value::List([Value::Bytes(definition.into())].into_iter().chain(records).collect()))
    }

    pub fn record_count(&self) -> usize {
        if let Value::List(items) = &self.0 { items.len() / 2 } else { 0 }
    }

    pub fn into_parts(self) -> Option<(Vec<u8>, Keyed)> {
        let (mut items, mut records) = (list(self.0)?.into_iter(), Vec::new());
        let Value::Bytes(definition) = items.next()? else { return None };
        while let Some(Value::Int(key)) = items.next() {
            records.push((record(items.next()?)?, Key(key as u64)));
        }
        Some((definition, records))
    }

    /// A request for each of the records.
    pub fn split(self) -> Vec<Request> {
        let (definition, records) = self.into_parts().unwrap_or_default();
        records.into_iter().map(|record| Request::new(&definition, [record].into_iter())).collect()
    }
}

#[derive(Default)]
pub struct Reply {
    pub outcomes: Vec<Outcome>,
    pub has_drawn: bool,
    pub took: Duration,
    /// Why the next record has no outcome. It ends the run.
    pub failure: Option<Error>,
}

impl Reply {
    /// An outcome of records, as a worker sends it.
    pub fn records(records: Vec<Record>) -> Value {
        Value::List(records.into_iter().map(Value::Record).collect())
    }

    /// An outcome that is an `error`, which the `pickled` exception has caused.
    pub fn error(error: &Error, pickled: Vec<u8>) -> Value {
        let is_of_data = error.kind() == ErrorKind::Data;
        Record::tuple([is_of_data.into(), error.cause().into(), Value::Bytes(pickled)]).into()
    }

    pub fn message(outcomes: Vec<Value>, has_drawn: bool) -> Value {
        Value::List(vec![Value::List(outcomes), has_drawn.into()])
    }

    pub fn from_message(message: Value, took: Duration) -> Option<Reply> {
        let [outcomes, Value::Bool(has_drawn)] = <[Value; 2]>::try_from(list(message)?).ok()?
        else {
            return None;
        };
        let outcomes = list(outcomes)?.into_iter().map(outcome).collect::<Option<_>>()?;
        Some(Reply { outcomes, has_drawn, took, failure: None })
    }
}

fn outcome(value: Value) -> Option<Outcome> {
    let Value::Record(error) = value else {
        return list(value)?.into_iter().map(record).collect::<Option<_>>().map(Ok);
    };
    let parts: [Value; 3] =
        Vec::from_iter(error.into_iter().map(|(_, part)| part)).try_into().ok()?;
    let [Value::Bool(is_of_data), Value::Text(cause), Value::Bytes(pickled)] = parts else {
        return None;
    };
    let kind = if is_of_data { ErrorKind::Data } else { ErrorKind::Stopped };
    Some(Err(Error::new(kind, cause).caused_by(RemoteException(pickled))))
}
