//! The values of arguments: Python's literals, and nested pipelines.

use std::fmt::{self, Write};

use super::Recipe;

/// An argument's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    /// `None`
    None,
    /// `True` or `False`
    Bool(bool),
    /// `12`
    Int(i64),
    /// `0.15`
    Float(f64),
    /// `"text"`
    Str(String),
    /// `[1, 2]`
    List(Vec<Literal>),
    /// `(1, 2)`
    Tuple(Vec<Literal>),
    /// `{"a": 1}`
    Dict(Vec<(Literal, Literal)>),
    /// `read("a") | shuffle`
    Pipeline(Recipe),
}

impl Literal {
    /// The items of a list or a tuple.
    pub fn items(&self) -> Option<&[Literal]> {
        if let Literal::List(items) | Literal::Tuple(items) = self { Some(items) } else { None }
    }

    /// The content of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Literal::Str(text) = self { Some(text) } else { None }
    }
}

/// Prints as Python source that parses back to the same value.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Literal::None => f.write_str("None"),
            Literal::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Literal::Int(value) => write!(f, "{value}"),
            Literal::Float(value) => f.write_str(&format!("{value:?}").replace("inf", "1e999")),
            Literal::Str(text) => Quoted(text).fmt(f),
            Literal::List(items) => write!(f, "[{}]", join(items)),
            Literal::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Literal::Tuple(items) => write!(f, "({})", join(items)),
            Literal::Dict(items) => {
                write!(
                    f,
                    "{{{}}}",
                    join(items.iter().map(|(key, value)| format!("{key}: {value}")))
                )
            }
            Literal::Pipeline(pipeline) => pipeline.fmt(f),
        }
    }
}

/// The items, with commas between.
pub fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Prints text as a string literal.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(f, "\\{character}")?,
                '\n' => f.write_str("\\n")?,
                '\t' => f.write_str("\\t")?,
                control if control.is_control() => write!(f, "\\x{:02x}", control as u32)?,
                other => f.write_char(other)?,
            }
        }
        f.write_char('"')
    }
}
