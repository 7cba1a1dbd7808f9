//! Encodes documents as Megatron's indexed data set: their ids in a `.bin`, and an `.idx` beside it.
//!
//! As in Megatron's `preprocess_data.py`, a document is one sequence, or one for each sentence, and
//! no sequence is empty.

use feedmill_core::sequences::flat_mut;
use feedmill_core::{DType, Error, Record, Result, Value};

use super::{FieldType, ShardField};
use crate::npy_header::to_bytes;

const IDS: &str = "input_ids";
const SENTENCE_ENDS: &str = "sentence_ends";

/// Megatron stores the ids of a vocabulary of this size or more in 32 bits.
const WIDE_VOCABULARY: usize = 65_500;

/// The one column. Without a `vocabulary`'s size, ids that come in 16 bits stay so.
pub fn fields(sample: &[Record], vocabulary: Option<usize>) -> Result<Vec<ShardField>> {
    let check = |record: &Record| sequence_ends(&mut record.clone()).map(drop);
    sample
        .iter()
        .take(1)
        .try_for_each(check)
        .map_err(|error| Error::recipe(error.cause()).with_help(error.help().map(String::from)))?;
    let is_narrow = |record: &Record| matches!(record.get(IDS), Some(Value::Array(ids)) if ids.dtype() == DType::U16);
    let is_narrow = vocabulary.map_or(sample.iter().all(is_narrow), |size| size < WIDE_VOCABULARY);
    let dtype = if is_narrow { DType::U16 } else { DType::I32 };
    Ok(vec![ShardField { name: IDS.into(), kind: FieldType::Array { dtype, shape: vec![None] } }])
}

/// The number of ids up to the end of each of a document's sequences.
fn sequence_ends(record: &mut Record) -> Result<Vec<i32>> {
    if record.get(IDS).is_none() {
        return Err(Error::missing_field(IDS).hint("Megatron's files hold ids: `encode` the text"));
    }
    let ids = flat_mut::<i32>(record, IDS)?;
    let total = i32::try_from(ids.len()).map_err(|_| Error::data("the document is too long"))?;
    if let Some(least) = ids.iter().copied().min().filter(|&least| least < 0) {
        return Err(Error::data(format!("`{IDS}` holds {least}, which is no token's id")));
    }
    // Text and single numbers describe a document, but an array may say how to train on it.
    for (name, value) in record.iter_mut().filter(|it| ![IDS, SENTENCE_ENDS].contains(&&**it.0)) {
        if value.as_list().is_some_and(|array| !array.data().is_empty()) {
            return Err(Error::data(format!("Megatron's files have no place for `{name}`"))
                .hint("leave it out, as `keep(\"input_ids\")` does, or write `npy`"));
        }
    }
    let mut ends = match record.get(SENTENCE_ENDS) {
        None | Some(Value::Null) => vec![total],
        Some(_) => flat_mut::<i32>(record, SENTENCE_ENDS)?.to_vec(),
    };
    if !ends.is_sorted()
        || ends.last().unwrap_or(&0) != &total
        || ends.first().is_some_and(|&end| end < 0)
    {
        return Err(Error::data(format!("`{SENTENCE_ENDS}` do not divide the {total} ids")));
    }
    ends.dedup();
    ends.retain(|&end| end > 0);
    Ok(ends)
}

pub struct MegatronWriter {
    dtype: DType,
    ids: Vec<u8>,
    /// The ids in each sequence.
    lengths: Vec<i32>,
    /// The sequences before each document, and after the last.
    documents: Vec<i64>,
}

impl MegatronWriter {
    pub fn new(fields: &[ShardField]) -> MegatronWriter {
        let dtype = match fields {
            [ShardField { kind: FieldType::Array { dtype: DType::U16, .. }, .. }] => DType::U16,
            _ => DType::I32,
        };
        MegatronWriter { dtype, ids: Vec::new(), lengths: Vec::new(), documents: vec![0] }
    }

    /// Adds a document, and returns how many bytes that adds to the files.
    pub fn push(&mut self, mut record: Record) -> Result<usize> {
        let (ends, before) = (sequence_ends(&mut record)?, self.ids.len());
        let ids = record.remove(IDS).unwrap_or_default().into_array()?.cast(self.dtype);
        to_bytes(ids.map_err(|error| error.within(format_args!("`{IDS}`")))?.data(), &mut self.ids);
        let mut start = 0;
        self.lengths.extend(ends.iter().map(|&end| end - std::mem::replace(&mut start, end)));
        self.documents.push(self.lengths.len() as i64);
        Ok(self.ids.len() - before + 12 * ends.len() + 8)
    }

    /// Each file's ending and content.
    pub fn finish(self) -> Vec<(String, Vec<u8>)> {
        let mut index = b"MMIDIDX\0\0".to_vec();
        index.extend(1u64.to_le_bytes());
        index.push(if self.dtype == DType::U16 { 8 } else { 4 });
        index.extend((self.lengths.len() as u64).to_le_bytes());
        index.extend((self.documents.len() as u64).to_le_bytes());
        index.extend(self.lengths.iter().flat_map(|length| length.to_le_bytes()));
        let mut offset = 0i64;
        for &length in &self.lengths {
            index.extend(offset.to_le_bytes());
            offset += i64::from(length) * self.dtype.size() as i64;
        }
        index.extend(self.documents.iter().flat_map(|first| first.to_le_bytes()));
        vec![("bin".into(), self.ids), ("idx".into(), index)]
    }
}
