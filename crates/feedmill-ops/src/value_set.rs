//! The list of `where(..., "in", ...)`, in which a field is found in constant time.

use std::collections::HashSet;

use feedmill_core::Value;
use feedmill_op::Literal;

/// A number, in one form for all that are equal.
#[derive(PartialEq, Eq, Hash)]
enum Number {
    Whole(i64),
    /// The bits of any other float.
    Other(u64),
}

impl Number {
    fn of_float(number: f64) -> Number {
        match number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
            true => Number::Whole(number as i64),
            false => Number::Other(number.to_bits()),
        }
    }
}

/// The texts and the numbers among some literals.
#[derive(Default)]
pub struct ValueSet {
    texts: HashSet<Box<[u8]>>,
    numbers: HashSet<Number>,
}

impl ValueSet {
    pub fn new(literals: &[Literal]) -> ValueSet {
        let mut set = ValueSet::default();
        for literal in literals {
            match literal {
                Literal::Str(text) => set.texts.insert(text.as_bytes().into()),
                Literal::Bool(value) => set.numbers.insert(Number::Whole(i64::from(*value))),
                Literal::Int(value) => set.numbers.insert(Number::Whole(*value)),
                Literal::Float(value) => set.numbers.insert(Number::of_float(*value)),
                _ => continue,
            };
        }
        set
    }

    pub fn contains(&self, value: &Value) -> bool {
        match value {
            Value::Text(text) => self.texts.contains(text.as_bytes()),
            Value::Bytes(bytes) => self.texts.contains(&bytes[..]),
            Value::Bool(value) => self.numbers.contains(&Number::Whole(i64::from(*value))),
            Value::Int(value) => self.numbers.contains(&Number::Whole(*value)),
            Value::Float(value) => self.numbers.contains(&Number::of_float(*value)),
            _ => false,
        }
    }
}
