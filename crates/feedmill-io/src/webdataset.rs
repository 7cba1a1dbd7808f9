//! Turns the members of a WebDataset sample into a record.

use std::collections::HashMap;

use feedmill_core::{Error, Fields, Name, Record, Result, Value};

use crate::format::{BOM, utf8};
use crate::json;
use crate::scanner::tar::{Member, Step, header, step};

/// The members in the bytes of a sample.
fn members(sample: &[u8]) -> impl Iterator<Item = Member> {
    let mut at = 0;
    let all = std::iter::from_fn(move || {
        loop {
            match step(sample, at) {
                Step::Member(member) => {
                    at = member.next();
                    return Some(member);
                }
                Step::Zeros => at += crate::scanner::tar::BLOCK,
                _ => return None,
            }
        }
    });
    all.filter(|member| member.key().is_some())
}

/// The `wanted` fields of a sample, and how many characters had to be replaced.
pub(crate) fn decode(sample: &[u8], wanted: &Fields) -> Result<(Record, u64)> {
    let (mut record, mut replaced, mut seen) = (Record::with_capacity(5), 0, Vec::new());
    for member in members(sample) {
        let (key, name) = member.key().unwrap_or_default();
        if seen.is_empty() && wanted.contains("__key__") {
            record.set("__key__", &*String::from_utf8_lossy(key));
        }
        let name = Name::from(String::from_utf8_lossy(name).to_lowercase());
        let bytes = sample.get(member.data.clone()).unwrap_or_default();
        let value = if seen.contains(&name) {
            Err(Error::data("its sample has that field already"))
        } else if header(bytes).is_some() {
            // A reader that starts inside it would take its members for those of the shard.
            Err(Error::data("a tar archive inside a shard cannot be read").hint("compress it"))
        } else if !wanted.contains(&name) {
            Ok(None)
        } else if member.kind.is_file() || member.kind.is_contiguous() {
            value(&name, bytes).map(Some)
        } else {
            Err(Error::data("it is a link or a sparse file, without its content")
                .hint("make the archive with `tar --dereference --hard-dereference`"))
        };
        let path = || format!("the member `{}`", String::from_utf8_lossy(&member.name));
        if let Some((value, count)) = value.map_err(|error| error.within(path()))? {
            record.set(name.clone(), value);
            replaced += count;
        }
        seen.push(name);
    }
    Ok((record, replaced))
}

fn value(name: &str, bytes: &[u8]) -> Result<(Value, u64)> {
    let text = || utf8(bytes.strip_prefix(BOM).unwrap_or(bytes));
    let value = match name.rsplit('.').next().unwrap_or(name) {
        "json" | "jsn" => return json::parse_value(text()?),
        "txt" | "text" | "transcript" => text()?.into(),
        "cls" | "cls2" | "class" | "count" | "index" | "inx" | "id" => {
            let number = text()?.trim().parse();
            Value::Int(number.map_err(|_| Error::data("it holds no whole number"))?)
        }
        _ => Value::Bytes(bytes.into()),
    };
    Ok((value, 0))
}

/// Refuses an archive in which the members of a sample are not side by side.
pub(crate) fn check_order<'a>(samples: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let mut earlier: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
    for sample in samples {
        let members: Vec<_> = members(sample).collect();
        let Some((key, _)) = members.first().and_then(Member::key) else { continue };
        let names: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
        // The same names again are a second sample with the same key.
        if let Some(before) = earlier.insert(key.into(), names.clone())
            && !names.iter().any(|name| before.contains(name))
        {
            let [this, that] = [&names[0], &before[0]].map(|name| String::from_utf8_lossy(name));
            let cause = format!("the member `{this}` is not beside `{that}`, whose key it shares");
            return Err(Error::data(cause).hint("make the archive with `tar --sort=name`"));
        }
    }
    Ok(())
}
