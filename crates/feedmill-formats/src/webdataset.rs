//! Turns the members of a WebDataset sample into a record.

use std::collections::{HashMap, HashSet};

use feedmill_core::text::with_lf;
use feedmill_core::{Error, Fields, Name, Record, Result, Value};
use feedmill_storage::Object;

use crate::budget::MemoryBudget;
use crate::json;
use crate::opening::Reading;
use crate::tar_members::{BLOCK, Member, TarItem, header, item_at};

/// How many headers are searched for a member that belongs with an earlier one.
const SEARCHED: usize = 4096;

/// The members in the bytes of a sample.
fn members(sample: &[u8]) -> impl Iterator<Item = Member> {
    let mut at = 0;
    let all = std::iter::from_fn(move || {
        loop {
            match item_at(sample, at) {
                TarItem::Member(member) => {
                    at = member.next();
                    return Some(member);
                }
                TarItem::Zeros => at += BLOCK,
                _ => return None,
            }
        }
    });
    all.filter(|member| member.key().is_some())
}

/// The `wanted` fields of a sample, and how many characters had to be replaced.
pub(crate) fn decode(sample: &[u8], wanted: &Fields, reading: &Reading) -> Result<(Record, u64)> {
    let (mut record, mut replaced, mut seen) = (Record::with_capacity(5), 0, HashSet::new());
    let mut budget = MemoryBudget::for_record(sample.len(), &reading.limits);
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
            value(&name, bytes, reading, budget.as_mut()).map(Some)
        } else if member.kind.is_gnu_sparse() {
            Err(Error::data("it is a sparse file, which is stored without its runs of zeros")
                .hint("make the archive with GNU `tar`, and without `--sparse`"))
        } else {
            Err(Error::data("it is a link, without its content")
                .hint("make the archive with `tar --dereference --hard-dereference`"))
        };
        let path = || format!("the member `{}`", String::from_utf8_lossy(&member.name));
        if let Some((value, count)) = value.map_err(|error| error.within(path()))? {
            record.set(name.clone(), value);
            replaced += count;
        }
        seen.insert(name);
    }
    Ok((record, replaced))
}

fn value(
    name: &str,
    bytes: &[u8],
    reading: &Reading,
    budget: Option<&mut MemoryBudget>,
) -> Result<(Value, u64)> {
    let text = || reading.encoding.decode(bytes);
    let value = match name.rsplit('.').next().unwrap_or(name) {
        "json" | "jsn" => {
            let text = text()?;
            budget.map_or(Ok(()), |budget| json::measure(text.as_bytes(), &Fields::ALL, budget))?;
            return json::parse_value(&text, reading.limits.depth);
        }
        "txt" | "text" | "transcript" => with_lf(&text()?).into(),
        // WebDataset does not decode these two, so they may hold a name.
        "class" | "count" => {
            let text = with_lf(&text()?);
            text.trim().parse().map_or(Value::Text(text), Value::Int)
        }
        "cls" | "cls2" | "index" | "inx" | "id" => {
            let number = text()?.trim().parse();
            Value::Int(number.map_err(|_| Error::data("it holds no whole number"))?)
        }
        _ => Value::Bytes(bytes.into()),
    };
    Ok((value, 0))
}

/// Refuses an archive, of which these are the first `samples`, if the members of a sample are not
/// side by side.
pub(crate) fn check_order<'a>(
    samples: impl Iterator<Item = &'a [u8]>,
    archive: &Object,
) -> Result<()> {
    let first: Vec<Member> = samples.flat_map(members).collect();
    check_members(&first)?;
    // A few photos fill the first bytes, so a lone photo's other members may lie further on.
    if first.chunk_by(share_key).any(|sample| sample.len() == 1) && !archive.is_remote() {
        check_members(&first_members(archive)?)?;
    }
    Ok(())
}

/// Hops from header to header. A compressed archive gives nothing.
fn first_members(archive: &Object) -> Result<Vec<Member>> {
    let (mut found, mut at) = (Vec::new(), 0u64);
    for _ in 0..SEARCHED {
        let TarItem::Member(member) = item_at(&archive.read(at..at + 4096)?, 0) else { break };
        at = archive.size.min(at + member.next() as u64);
        if member.key().is_some() {
            found.push(member);
        }
    }
    Ok(found)
}

fn share_key(a: &Member, b: &Member) -> bool {
    a.key().map(|(key, _)| key) == b.key().map(|(key, _)| key)
}

fn names(members: &[Member]) -> HashSet<&[u8]> {
    members.iter().map(|member| &member.name[..]).collect()
}

fn check_members(members: &[Member]) -> Result<()> {
    let mut earlier: HashMap<&[u8], &[Member]> = HashMap::new();
    for sample in members.chunk_by(share_key) {
        let (key, _) = sample[0].key().unwrap_or_default();
        // The same names again are a second sample with the same key.
        if let Some(before) = earlier.insert(key, sample)
            && names(sample).is_disjoint(&names(before))
        {
            let this = String::from_utf8_lossy(&sample[0].name);
            let that = String::from_utf8_lossy(&before[0].name);
            let cause = format!("the member `{this}` is not beside `{that}`, whose key it shares");
            return Err(Error::data(cause).hint("make the archive with `tar --sort=name`"));
        }
    }
    Ok(())
}
