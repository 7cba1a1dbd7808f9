//! Which of a document's fields `pack` carries into its rows, and which it must refuse.

use std::collections::BTreeMap;

use feedmill_core::{DType, Error, Name, Record, Result, Value};
use feedmill_op::{OneOrMany, Quoted};

use super::DocumentPacker;
use crate::tokens::{
    DOCUMENT_LENGTHS, INPUT_IDS, POSITION_IDS, SENTENCE_ENDS, flat_mut, per_token_kind,
};

impl DocumentPacker {
    pub(super) fn carries(&self, name: &Name) -> bool {
        match &self.settings.carry {
            Some(OneOrMany(names)) => names.contains(name) && *name != INPUT_IDS,
            None => ![INPUT_IDS, SENTENCE_ENDS, DOCUMENT_LENGTHS].contains(name),
        }
    }

    /// Makes a field that holds numbers an array with an entry for each of so many `tokens`.
    pub(super) fn align(&self, name: &Name, value: &mut Value, tokens: usize) -> Result<()> {
        fn is_per_token(value: &Value, tokens: usize) -> bool {
            match value {
                Value::Record(record) => record.iter().any(|(_, it)| is_per_token(it, tokens)),
                Value::Array(array) => array.shape().first() == Some(&tokens),
                Value::List(items) => items.len() == tokens && items.iter().any(is_number),
                _ => false,
            }
        }
        let nests_tokens = matches!(value, Value::Record(_)) && is_per_token(value, tokens);
        let has_numbers = matches!(value, Value::List(items) if items.iter().any(is_number));
        let adds_tokens = !self.settings.start.is_empty() || !self.settings.end.is_empty();
        let found = match value.as_list() {
            Some(_) if adds_tokens && *name == POSITION_IDS => {
                "the start and end tokens have no position in it".into()
            }
            Some(array) if array.shape()[0] == tokens => {
                let pad = per_token_kind(&self.schema, name).pad();
                if pad < 0 && !array.dtype().holds(pad) {
                    *value = array.clone().cast(DType::I64)?.into();
                }
                return Ok(());
            }
            Some(array) => format!("it has {} entries for {tokens} tokens", array.shape()[0]),
            None if has_numbers => "its entries are not all numbers of one shape".into(),
            None if nests_tokens => "it nests a per-token array, which needs `flatten`".into(),
            None => return Ok(()),
        };
        let help = format!("put `drop({})` before `pack`, or `keep` what you need", Quoted(name));
        Err(Error::data(format!("`pack` cannot carry `{name}`: {found}")).with_help(help))
    }

    /// Refuses a field that could not be carried in most of the `sample`.
    pub(super) fn refuse_uncarried(&self, sample: &[&Record]) -> Result<()> {
        let mut failures = BTreeMap::<Name, (usize, Error)>::new();
        for mut record in sample.iter().map(|&record| record.clone()) {
            let tokens = flat_mut::<i32>(&mut record, &INPUT_IDS).map_or(0, |ids| ids.len());
            for (name, value) in
                record.iter_mut().filter(|(name, _)| tokens > 0 && self.carries(name))
            {
                if let Err(error) = self.align(name, value, tokens) {
                    failures.entry(name.clone()).or_insert((0, error)).0 += 1;
                }
            }
        }
        match failures.into_values().find(|(records, _)| 2 * records > sample.len()) {
            Some((_, error)) => {
                Err(Error::recipe(error.cause()).with_help(error.help().map(String::from)))
            }
            None => Ok(()),
        }
    }
}

fn is_number(value: &Value) -> bool {
    value.is_numeric() && !matches!(value, Value::List(items) if items.is_empty())
}
