//! Makes a sum of texts, such as `'<s>' + role + '\n' + content`, in one step.
//!
//! Each `+` would otherwise copy all the text before it.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::Instruction;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

use super::values::BYTES_A_FUEL;

/// The filter that takes the place of a sum's last `+`.
pub const SUMMED: &str = "<summed>";

/// What is known of a value on the stack.
#[derive(Clone, Copy)]
enum Operand {
    Text,
    /// A sum of so many terms with a constant text among its first two, by the place of its last `+`.
    Sum(u32, u16),
    Other,
}

/// The places of the `+`s in sums that can only be of texts. The last of each sum comes with the number
/// of its terms. The others can be left out, so that the terms stay on the stack.
pub fn find(all: &[Instruction], targets: &BTreeSet<u32>) -> BTreeMap<u32, Option<u16>> {
    use Instruction::*;
    let (mut found, mut stack) = (BTreeMap::new(), Vec::new());
    // With escaping on, a `+` may change its terms.
    if all.iter().any(|it| matches!(it, PushAutoEscape)) {
        return found;
    }
    for (at, instruction) in (0..).zip(all) {
        if targets.contains(&at) {
            stack.clear();
        }
        let (taken, result) = match instruction {
            LoadConst(value) if value.kind() == ValueKind::String => (0, Operand::Text),
            LoadConst(_) | Lookup(_) => (0, Operand::Other),
            GetAttr(_) => (1, Operand::Other),
            GetItem => (2, Operand::Other),
            ApplyFilter(_, Some(count), _) | CallMethod(_, Some(count)) => {
                (usize::from(*count), Operand::Other)
            }
            Add => match stack[..] {
                [.., Operand::Sum(last, terms), _] => {
                    found.extend([(last, None), (at, Some(terms + 1))]);
                    (2, Operand::Sum(at, terms + 1))
                }
                [.., Operand::Text, _] | [.., Operand::Text] => (2, Operand::Sum(at, 2)),
                _ => (2, Operand::Other),
            },
            _ => (stack.len(), Operand::Other),
        };
        stack.truncate(stack.len().saturating_sub(taken));
        stack.push(result);
    }
    found
}

/// The `terms` end to end, or the error of the first `+` that is not between two texts.
pub fn summed(state: &State, terms: &[Value]) -> Result<Value, Error> {
    let is_odd = |term: &Value| term.kind() != ValueKind::String;
    if let Some(at) = terms.iter().position(is_odd) {
        let [left, right] = [at.max(1) - 1, at.max(1)].map(|at| terms[at].kind());
        let cause = format!("tried to use + operator on unsupported types {left} and {right}");
        return Err(Error::new(ErrorKind::InvalidOperation, cause));
    }
    let texts = terms.iter().filter_map(Value::as_str);
    let bytes: usize = texts.clone().map(str::len).sum();
    // MiniJinja charges for a filter's result only once it is made.
    if state.fuel_levels().is_some_and(|(_, left)| bytes as u64 / BYTES_A_FUEL > left) {
        return Err(ErrorKind::OutOfFuel.into());
    }
    let mut sum = String::with_capacity(bytes);
    sum.extend(texts);
    Ok(sum.into())
}
