//! Hive's partitions: a folder called `lang=de` gives its records the field `lang`, as in PyArrow.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Name, Result, Value};
use percent_encoding::percent_decode_str;

use super::{DataFiles, below};

/// How Hive spells a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The fields that the folders below the patterns' root give.
pub struct Partitions {
    /// The fields' names, from the top folder down.
    pub names: Vec<Name>,
    values: HashMap<PathBuf, Vec<Value>>,
}

impl Partitions {
    /// The partitions of `data`, if any folder is one. A field holds numbers if it does so in all splits.
    ///
    /// # Errors
    /// A folder's name has an escape that is no UTF-8.
    pub fn of(data: &DataFiles) -> Result<Option<Partitions>> {
        let paths = data.objects.iter().chain(&data.other_splits).map(|object| &object.path);
        let paths = paths.filter(|path| path.as_os_str().as_encoded_bytes().contains(&b'='));
        let (mut names, mut texts) = (Vec::<String>::new(), HashMap::new());
        for folder in paths.filter_map(|path| path.parent()) {
            if texts.contains_key(folder) {
                continue;
            }
            let pairs = pairs(below(&data.root, folder)).map_err(|error| error.in_file(folder))?;
            for (name, _) in &pairs {
                if !names.contains(name) {
                    names.push(name.clone());
                }
            }
            texts.insert(folder, pairs);
        }
        let text_of = |pairs: &[(String, String)], name: &str| {
            let (_, text) = pairs.iter().find(|(other, _)| other == name)?;
            (text != NULL).then(|| text.clone())
        };
        let is_numeric = |name: &String| {
            let mut all = texts.values().filter_map(|pairs| text_of(pairs, name));
            all.all(|text| number(&text).is_some())
        };
        let are_numeric: Vec<_> = names.iter().map(is_numeric).collect();
        let values_of = |pairs: &[(String, String)]| {
            let value = |(name, &is_numeric): (&String, &bool)| match text_of(pairs, name) {
                Some(text) if is_numeric => number(&text).map_or(Value::Null, Value::Int),
                Some(text) => Value::Text(text),
                None => Value::Null,
            };
            names.iter().zip(&are_numeric).map(value).collect()
        };
        let values =
            texts.iter().map(|(&folder, pairs)| (folder.into(), values_of(pairs))).collect();
        let names: Vec<Name> = names.iter().map(|name| name.as_str().into()).collect();
        Ok((!names.is_empty()).then_some(Partitions { names, values }))
    }

    /// The value of each field for the file at `path`. It is null where no folder gives one.
    pub fn values(&self, path: &Path) -> Vec<Value> {
        let found = path.parent().and_then(|folder| self.values.get(folder));
        found.cloned().unwrap_or_else(|| vec![Value::Null; self.names.len()])
    }
}

/// Whether a folder of this name is a partition.
pub(super) fn is_partition(name: &str) -> bool {
    name.split_once('=').is_some_and(|(field, _)| !field.is_empty())
}

/// The field and the text that each partition in `folders` gives.
fn pairs(folders: &Path) -> Result<Vec<(String, String)>> {
    let unescape = |text: &str| {
        let cause = || format!("the partition's `{text}` is no UTF-8 once it is unescaped");
        percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| Error::data(cause()))
    };
    let names = folders.iter().filter_map(|name| name.to_str()).filter(|name| is_partition(name));
    let pairs = names.filter_map(|name| name.split_once('='));
    pairs.map(|(name, text)| Ok((unescape(name)?, unescape(text)?))).collect()
}

/// The number that Arrow reads `text` as: one of 32 bits, without a plus sign.
fn number(text: &str) -> Option<i64> {
    let number = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok()?.cast_signed(),
        None => text.parse().ok()?,
    };
    (!text.contains('+')).then_some(number.into())
}
