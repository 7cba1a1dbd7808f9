//! Finds who speaks where in a row of conversations, from the `turns` of `encode_chat`.

use feedmill::Value;

use super::lineage::Snapshot;
use super::tokens::Part;

/// The turns of each conversation in `ids`, if those are what `encode_chat` made of its records.
pub(super) fn parts(row: &Snapshot, ids: &[i64]) -> Option<Vec<Part>> {
    let packed = row.ancestry().find(|step| step.op() == "pack");
    let records = packed.map_or(std::slice::from_ref(row), |step| &step.before);
    let (mut parts, mut first) = (Vec::new(), 0);
    for (colour, record) in records.iter().enumerate() {
        let encoded = record.ancestry().find(|step| step.op() == "encode_chat")?;
        let own = encoded.integers("input_ids").filter(|own| ids[first..].starts_with(own))?;
        let Value::List(turns) = encoded.field("turns")?.value else { return None };
        for turn in turns {
            let Value::Record(turn) = turn else { return None };
            let (Value::Text(role), &Value::Int(start)) = (turn.get("role")?, turn.get("start")?)
            else {
                return None;
            };
            let is_numbered = start == 0 && records.len() > 1;
            let name = if is_numbered { format!("{}: {role}", colour + 1) } else { role.clone() };
            parts.push(Part { start: first + start as usize, name, colour });
        }
        first += own.len();
    }
    Some(parts).filter(|parts| !parts.is_empty())
}
