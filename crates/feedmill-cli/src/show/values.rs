//! Puts any value into words and numbers.

use feedmill::Value;
use feedmill_core::wording::{count, thousands};
use feedmill_core::{Element, with_items};

use super::pixels::Pixels;
use super::view::Figure;

/// About how many characters are shown of a value: in a step, in a row, and of the raw numbers.
pub(super) const BRIEF: usize = 400;
pub(super) const LONG: usize = 2000;
pub(super) const FULL: usize = 40_000;

/// Below [`FULL`], so many equal numbers in a row are written once, with their count.
const RUN: usize = 8;

/// A value's type, in a few words.
pub(super) fn kind(value: &Value) -> String {
    let size = |bytes: &[u8]| count(bytes.len() as u64, "byte");
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "bool".into(),
        Value::Int(_) => "int".into(),
        Value::Float(_) => "float".into(),
        Value::Text(text) => format!("text of {}", count(text.chars().count() as u64, "character")),
        Value::Array(array) if array.shape().is_empty() => array.dtype().to_string(),
        Value::Array(array) => format!("{}{:?}", array.dtype(), array.shape()),
        Value::List(items) => format!("list of {}", thousands(items.len() as u64)),
        Value::Bytes(_) | Value::Record(_) => match (Pixels::file(value), value) {
            (Some((bytes, format)), _) => format!("{format} of {}", size(bytes)),
            (_, Value::Bytes(bytes)) => size(bytes),
            _ => "record".into(),
        },
    }
}

/// A value's type, and for an array of floats or pixels their range and how many are no number.
pub(super) fn summary(value: &Value) -> String {
    let Value::Array(array) = value else { return kind(value) };
    if array.data().len() < 2 || !array.dtype().is_float() && Pixels::of(value).is_none() {
        return kind(value);
    }
    let (mut least, mut most, mut broken) = (f64::INFINITY, f64::NEG_INFINITY, 0);
    with_items!(array.data(), items => for item in items.iter().map(|item| item.to_f64()) {
        (least, most) = (least.min(item), most.max(item));
        broken += u64::from(item.is_nan());
    });
    let range = (least <= most).then(|| format!(", {} to {}", number(least), number(most)));
    let broken = (broken > 0).then(|| format!(", {} NaN", thousands(broken)));
    kind(value) + &range.unwrap_or_default() + &broken.unwrap_or_default()
}

fn number(value: f64) -> String {
    match value.abs() {
        0.0 | 0.01..1e7 => format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into(),
        _ => format!("{value:.2e}"),
    }
}

/// A field, cut after about `most` characters.
pub(super) fn draw(name: String, value: &Value, most: usize) -> Figure {
    let mut text = String::new();
    let prose = matches!(value, Value::Text(_));
    match value {
        Value::Text(whole) => text.extend(whole.chars().take(most + 1)),
        _ => write(&mut text, value, most),
    }
    if let Some((cut, _)) = text.char_indices().nth(most) {
        text.replace_range(cut.., " …");
    }
    Figure::Value { name, note: summary(value), text, prose }
}

/// Writes a value as Python would, and stops soon after `most` characters.
fn write(out: &mut String, value: &Value, most: usize) {
    let quoted = |text: &str| format!("\"{}\"", text.chars().take(most).collect::<String>());
    match value {
        Value::Null => *out += "None",
        Value::Bool(truth) => *out += if *truth { "True" } else { "False" },
        Value::Int(number) => *out += &number.to_string(),
        Value::Float(number) => *out += &format!("{number:?}"),
        Value::Text(text) => *out += &quoted(text),
        _ if Pixels::file(value).is_some() => *out += &format!("<{}>", kind(value)),
        Value::Bytes(bytes) => {
            *out += &format!("b\"{}\"", bytes[..bytes.len().min(most)].escape_ascii())
        }
        Value::Array(array) => with_items!(array.data(), items => match one_hot(items) {
            Some(ones) => *out += &format!("0, but 1 at {ones:?}"),
            None => write_axes(out, items, array.shape(), most),
        }),
        Value::List(items) => write_all(out, items, most, |out, item| write(out, item, most)),
        Value::Record(record) => write_all(out, record.iter(), most, |out, (name, value)| {
            *out += &format!("{name}: ");
            write(out, value, most);
        }),
    }
}

/// Where the ones are in a long array of floats that is otherwise 0.
fn one_hot<T: Element>(items: &[T]) -> Option<Vec<usize>> {
    let others = (0..items.len()).filter(|&at| items[at] != T::default());
    let ones: Vec<_> = others.take(17).collect();
    let is_sparse = T::DTYPE.is_float() && items.len() > 32 && (1..=16).contains(&ones.len());
    (is_sparse && ones.iter().all(|&at| items[at].to_f64() == 1.0)).then_some(ones)
}

fn write_axes<T: Element>(out: &mut String, items: &[T], shape: &[usize], most: usize) {
    match shape {
        [] => *out += &format!("{:?}", items[0]).replace("true", "True").replace("false", "False"),
        [_] if most < FULL => {
            let runs = items.chunk_by(|a, b| a == b);
            let runs = runs.flat_map(|run| run.chunks(if run.len() < RUN { 1 } else { run.len() }));
            write_all(out, runs, most, |out, run| {
                write_axes(out, run, &[], most);
                if run.len() > 1 {
                    *out += &format!(" × {}", run.len());
                }
            });
        }
        [_, inner @ ..] => {
            let rows = items.chunks(inner.iter().product::<usize>().max(1));
            write_all(out, rows, most, |out, row| write_axes(out, row, inner, most));
        }
    }
}

fn write_all<T>(
    out: &mut String,
    items: impl IntoIterator<Item = T>,
    most: usize,
    write: impl Fn(&mut String, T),
) {
    out.push('[');
    for (at, item) in items.into_iter().enumerate() {
        // A character has at most four bytes.
        if out.len() > 4 * most {
            return;
        }
        *out += if at > 0 { ", " } else { "" };
        write(out, item);
    }
    out.push(']');
}
