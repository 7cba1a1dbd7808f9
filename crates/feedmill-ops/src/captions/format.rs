//! Ops from text to text.

use feedmill_core::{Array, DType, Element, Error, Name, Record, Result, Value, with_items};
use feedmill_op::{Quoted, builds, declare};

use super::texts::{Texts, field, nest, text_value};
use crate::closures::{PLAIN, map_field_owned, set_field};

declare! {
    /// Lower-cases A to Z in a text, or in lists of texts. Other letters stay, as in TensorFlow.
    ///
    /// Example: `lower`
    Lower as "lower", keyed "text" => "text" {}
}

builds!(Lower, |op, _| map_field_owned(op.keys, |mut value| lower(&mut value).map(|()| value)));

fn lower(value: &mut Value) -> Result<()> {
    match value {
        Value::Text(text) => text.make_ascii_lowercase(),
        Value::Bytes(bytes) => bytes.make_ascii_lowercase(),
        Value::List(items) => items.iter_mut().try_for_each(lower)?,
        other => drop(Texts::of(other)?),
    }
    Ok(())
}

declare! {
    /// Fills a template with the record's fields.
    ///
    /// Numbers and arrays are written as TensorFlow prints them, such as `[1 2 3]`. A field that
    /// holds a list of texts gives a list of results.
    ///
    /// Example: `strfmt("summarize {id}: {text}", outkey="prompt")`
    Strfmt as "strfmt" {
        /// Text with `{field}` in it; `{{` and `}}` stand for braces.
        template: String,
        /// The field to write.
        outkey: Name = "\"text\"",
    }
}

builds!(Strfmt, |op, _| {
    let wrong = |cause: &str| {
        Error::recipe(format!("the template {} has {cause}", Quoted(&op.template)))
            .hint("write `{field}`, and `{{` or `}}` for a brace")
    };
    let (mut fields, mut text, mut rest) = (Vec::new(), String::new(), &op.template[..]);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        text.push_str(&rest[..at]);
        if let Some(after) = after.strip_prefix(brace) {
            text.push_str(brace);
            rest = after;
            continue;
        }
        let closed = after.split_once('}').filter(|(name, _)| brace == "{" && !name.contains('{'));
        let (name, after) = closed.ok_or_else(|| wrong("a brace without its partner"))?;
        if name.is_empty() || name.contains([':', '!']) {
            return Err(wrong(&format!("`{{{name}}}`, which is not just a field's name")));
        }
        fields.push((std::mem::take(&mut text), Name::from(name)));
        rest = after;
    }
    let reads = fields.iter().map(|(_, name)| name.clone()).collect();
    let end = text + rest;
    set_field(reads, op.outkey, PLAIN, move |record, _| fill(&fields, &end, record))
});

/// Fills a template: each of `fields` after the text that comes before it, and then `end`.
fn fill(fields: &[(String, Name)], end: &str, record: &Record) -> Result<Value> {
    let (mut shape, mut results) = (Vec::new(), vec![Vec::new()]);
    for (before, name) in fields {
        field(record, name, |value| {
            let is_empty = matches!(value, Value::List(items) if items.is_empty());
            let printed;
            let texts = if value.is_numeric() && !is_empty {
                printed = print(&value.clone().into_array()?);
                Texts { shape: Vec::new(), items: vec![printed.as_bytes()] }
            } else {
                Texts::of(value)?
            };
            if shape.is_empty() {
                (results, shape) = (vec![results.concat(); texts.items.len()], texts.shape);
            } else if !texts.shape.is_empty() && texts.shape != shape {
                let found = texts.shape;
                return Err(Error::data(format!("the shape {found:?} differs from {shape:?}")));
            }
            for (result, text) in results.iter_mut().zip(texts.items.iter().cycle()) {
                result.extend(before.as_bytes().iter().chain(*text));
            }
            Ok(())
        })?;
    }
    let finish = |result: Vec<u8>| text_value([&result, end.as_bytes()].concat());
    Ok(nest(&shape, &mut results.into_iter().map(finish)))
}

/// An array as `tf.strings.format` writes it.
fn print(array: &Array) -> String {
    fn axis(shape: &[usize], depth: usize, items: &mut dyn Iterator<Item = String>) -> String {
        let Some((&length, inner)) = shape.split_first() else {
            return items.next().unwrap_or_default();
        };
        let indent = if inner.is_empty() { 1 } else { depth + 1 };
        let parts: Vec<_> = (0..length).map(|_| axis(inner, depth + 1, items)).collect();
        format!("[{}]", parts.join(&("\n".repeat(inner.len()) + &" ".repeat(indent))))
    }
    let dtype = array.dtype();
    with_items!(array.data(), items => {
        let mut items = items.iter().map(|item| match dtype {
            DType::F32 => float(item.to_f64(), [6, 9], |text| text.parse::<f32>().map(f64::from).ok()),
            DType::F64 => float(item.to_f64(), [15, 17], |text| text.parse().ok()),
            _ => item.to_i64().to_string(),
        });
        axis(array.shape(), 0, &mut items)
    })
}

/// C's `%g` with the first number of `digits` if that reads back as `value`, else with the second.
fn float(value: f64, digits: [i32; 2], read: fn(&str) -> Option<f64>) -> String {
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let [short, long] = digits.map(|digits| {
        let scientific = format!("{value:.*e}", digits as usize - 1);
        match scientific.split_once('e').and_then(|(head, tail)| Some((head, tail.parse().ok()?))) {
            Some((_, power)) if (-4..digits).contains(&power) => {
                trim(&format!("{value:.*}", (digits - 1 - power) as usize))
            }
            Some((head, power)) => format!("{}e{power:+03}", trim(head)),
            None => scientific.to_lowercase(),
        }
    });
    if read(&short) == Some(value) { short } else { long }
}
