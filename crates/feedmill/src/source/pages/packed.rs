//! A page's words as one text, for an op that would only read a list of them and drop it.

use feedmill_core::{Data, Name, Value};
use feedmill_page::Page;

/// Listed among the wanted fields, it lets a source of pages give `words` packed.
pub const PACKED_WORDS: Name = Name::new_inline("\0packed words");

/// A list of that name, the words end to end, and where each ends.
pub fn pack(page: &Page) -> Value {
    let ends: Vec<_> = page.ends().iter().map(|&end| end as i64).collect();
    Value::List(vec![PACKED_WORDS.as_str().into(), page.text().into(), ends.into()])
}

/// The words, if `value` is what [`pack`] makes.
pub fn unpack(value: &Value) -> Option<Vec<&str>> {
    let Value::List(items) = value else { return None };
    let [Value::Text(name), Value::Text(text), Value::Array(ends)] = &items[..] else {
        return None;
    };
    let (Data::I64(ends), true) = (ends.data(), *name == PACKED_WORDS) else { return None };
    let (mut words, mut start) = (Vec::with_capacity(ends.len()), 0);
    for &end in ends {
        words.push(text.get(std::mem::replace(&mut start, end as usize)..end as usize)?);
    }
    Some(words)
}
