//! The types of CSV columns: those that the user names, and those that the first rows show.
//!
//! A type that was only inferred must not change a cell, as a float would `1.10` in a column that
//! also has `1.1`. Such a cell makes a bad record, whose error says how to name the column's type.

use std::collections::HashMap;

use feedmill_core::text::without_crlf;
use feedmill_core::{Error, Result, Value};

use crate::json::number;

/// The largest whole number up to which a float holds them all.
const EXACT_IN_FLOAT: u64 = 1 << 53;

/// What a column of CSV holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Each cell as it is written.
    Text,
    /// Whole numbers.
    Int,
    /// Floating-point numbers.
    Float,
    /// Truth values.
    Bool,
}

impl ColumnType {
    /// The type that Python or NumPy calls `name`.
    pub fn named(name: &str) -> Option<ColumnType> {
        Some(match name {
            "str" | "string" | "text" => ColumnType::Text,
            "int" | "int64" => ColumnType::Int,
            "float" | "float64" => ColumnType::Float,
            "bool" => ColumnType::Bool,
            _ => return None,
        })
    }

    /// What one value of the type is called.
    fn noun(self) -> &'static str {
        match self {
            ColumnType::Text => "text",
            ColumnType::Int => "whole number",
            ColumnType::Float => "number",
            ColumnType::Bool => "truth value",
        }
    }

    /// A cell of a column that the user has given this type.
    fn parse(self, cell: &str) -> Option<Value> {
        match (self, typed(cell)) {
            (ColumnType::Text, _) => Some(Value::Text(without_crlf(cell))),
            (_, Some(Value::Null)) => Some(Value::Null),
            (ColumnType::Int, _) => {
                // pandas writes whole numbers as floats in a column that has gaps.
                cell.trim().strip_suffix(".0").unwrap_or(cell.trim()).parse().ok().map(Value::Int)
            }
            (ColumnType::Float, _) => cell.trim().parse().ok().map(Value::Float),
            (ColumnType::Bool, Some(Value::Int(bit @ (0 | 1)))) => Some(Value::Bool(bit == 1)),
            (ColumnType::Bool, value) => value.filter(|value| matches!(value, Value::Bool(_))),
        }
    }
}

/// A cell as a number or a truth value. `007` is neither, since its zeros would be lost.
pub(super) fn typed(cell: &str) -> Option<Value> {
    match cell.trim() {
        "" | "NA" | "N/A" | "n/a" | "#N/A" | "NULL" | "null" => Some(Value::Null),
        "True" | "true" | "TRUE" => Some(Value::Bool(true)),
        "False" | "false" | "FALSE" => Some(Value::Bool(false)),
        "nan" | "NaN" => Some(Value::Float(f64::NAN)),
        "inf" => Some(Value::Float(f64::INFINITY)),
        "-inf" => Some(Value::Float(f64::NEG_INFINITY)),
        cell if cell.starts_with('.') || cell.starts_with("-.") => {
            cell.parse().ok().map(Value::Float)
        }
        cell => number(cell).filter(Value::is_numeric),
    }
}

/// Whether a number is spelt as `12e3`, which a hexadecimal id may be too. Programs that write
/// floats put in a point or a sign.
fn is_bare_power(number: &str) -> bool {
    number.contains(['e', 'E']) && number.trim().bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The digits after the point of a number such as `1.10`, unless they are all zeros.
fn decimals(number: &str) -> Option<&str> {
    let (_, digits) = number.trim().split_once('.')?;
    let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_plain && digits.bytes().any(|byte| byte != b'0')).then_some(digits)
}

/// How the cells of one column become values.
pub(super) enum ColumnParser {
    Named(ColumnType),
    Inferred(ColumnType, Spellings),
}

/// How the first rows spell a column's numbers.
#[derive(Default)]
pub(super) struct Spellings {
    /// How many decimals each fraction first had, by its bits.
    decimals: HashMap<u64, usize>,
    /// Whether the decimals of any fraction end with a zero.
    is_padded: bool,
    /// Whether a whole number is too large for a float.
    has_long: bool,
}

impl Spellings {
    /// Why `cell` may be no `number`, but a version or a section, going by the first rows.
    fn conflict(&self, number: f64, cell: &str) -> Option<String> {
        if !self.is_padded && !cell.trim_end().ends_with('0') {
            return None;
        }
        let (own, first) = (decimals(cell)?, |number: f64| self.decimals.get(&number.to_bits()));
        if let Some(&first) = first(number).filter(|&&first| first != own.len()) {
            return Some(format!("and the cell \"{number:.first$}\" would be one number"));
        }
        let ninth = format!("{}.9", cell.trim().strip_suffix(".10")?);
        (first(ninth.parse().ok()?) == Some(&1))
            .then(|| format!("may be the version after {ninth:?}, or the number {number}"))
    }
}

impl ColumnParser {
    /// The value of a `cell` of the column `name`.
    pub fn value(&self, name: &str, cell: &str) -> Result<Value> {
        let (kind, spellings) = match self {
            ColumnParser::Named(kind) => {
                let cause = || format!("{} is no {}", place(name, cell), kind.noun());
                return kind.parse(cell).ok_or_else(|| Error::data(cause()));
            }
            ColumnParser::Inferred(kind, spellings) => (*kind, spellings),
        };
        let (fault, may_be_float) = match (kind, typed(cell)) {
            (_, Some(value @ Value::Null))
            | (ColumnType::Bool, Some(value @ Value::Bool(_)))
            | (ColumnType::Int, Some(value @ Value::Int(_))) => return Ok(value),
            (ColumnType::Float, Some(Value::Int(whole))) => match whole.unsigned_abs() {
                ..=EXACT_IN_FLOAT => return Ok(Value::Float(whole as f64)),
                _ => ("has more digits than the column's floats can hold".into(), true),
            },
            (ColumnType::Int, Some(Value::Float(_))) if is_bare_power(cell) => {
                ("may be a number or a code".into(), true)
            }
            (ColumnType::Int, Some(Value::Float(_))) if spellings.has_long => {
                ("is a float, among whole numbers that are too long for floats".into(), true)
            }
            (ColumnType::Int | ColumnType::Float, Some(Value::Float(number))) => {
                match spellings.conflict(number, cell) {
                    Some(conflict) => (conflict, true),
                    None => return Ok(Value::Float(number)),
                }
            }
            _ => (format!("is no plain {}, as those of the first rows are", kind.noun()), false),
        };
        let as_floats = if may_be_float { ", or `\"float\"` if they are amounts" } else { "" };
        let help =
            format!("pass `types={{{name:?}: \"str\"}}` to keep its cells as text{as_floats}");
        Err(Error::data(format!("{} {fault}", place(name, cell))).with_help(help))
    }
}

fn place(name: &str, cell: &str) -> String {
    format!("in the column `{}`, the cell {:?}", name.escape_debug(), shortened(cell))
}

fn shortened(cell: &str) -> String {
    cell.chars().take(40).collect()
}

/// What the first rows show of one column.
#[derive(Default)]
pub(super) struct ColumnSample {
    kind: Option<ColumnType>,
    spellings: Spellings,
    cells: usize,
    /// The cells that are numbers, also as other countries write them.
    numbers: usize,
    /// The first cell that is no number, and no code such as `007` or `1.2.3`.
    odd: Option<String>,
}

impl ColumnSample {
    pub fn add(&mut self, cell: &str) {
        use ColumnType::{Bool, Float, Int, Text};
        let kind = match typed(cell) {
            Some(Value::Null) => return,
            Some(Value::Int(whole)) => {
                self.spellings.has_long |= whole.unsigned_abs() > EXACT_IN_FLOAT;
                Int
            }
            Some(Value::Float(_)) if is_bare_power(cell) => Int,
            Some(Value::Float(number)) => {
                if let Some(digits) = decimals(cell) {
                    self.spellings.is_padded |= digits.ends_with('0');
                    self.spellings.decimals.entry(number.to_bits()).or_insert(digits.len());
                }
                Float
            }
            Some(Value::Bool(_)) => Bool,
            _ => Text,
        };
        self.kind = Some(match (self.kind.unwrap_or(kind), kind) {
            (known, _) if known == kind => kind,
            (Int | Float, Int | Float) => Float,
            _ => Text,
        });
        let digits = cell.trim().trim_start_matches('-');
        let is_of = |marks: &str| digits.chars().all(|c| c.is_ascii_digit() || marks.contains(c));
        let is_local = digits.starts_with(|c: char| c.is_ascii_digit())
            && digits.matches(',').count() == 1
            && is_of(",.\u{a0}");
        self.cells += 1;
        if is_local || matches!(kind, Int | Float) {
            self.numbers += 1;
        }
        let is_code = is_of(".") && digits.contains(|c: char| c.is_ascii_digit());
        if kind == Text && !is_code && self.odd.is_none() {
            self.odd = Some(shortened(cell));
        }
    }

    /// A warning if the column `name` is text, though most of its cells are numbers.
    pub fn warning(&self, name: &str) -> Option<String> {
        let odd = self.odd.as_ref().filter(|_| 4 * self.numbers >= 3 * self.cells)?;
        Some(format!(
            "the column `{}` holds numbers, but is read as text because of the cell {odd:?}; \
             `types={{{name:?}: \"float\"}}` makes such a cell a bad record, and `\"str\"` \
             keeps it",
            name.escape_debug()
        ))
    }

    /// The column, unless it is text.
    pub fn column(self) -> Option<ColumnParser> {
        let kind = self.kind.filter(|&kind| kind != ColumnType::Text)?;
        Some(ColumnParser::Inferred(kind, self.spellings))
    }
}
