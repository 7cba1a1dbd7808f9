//! TFDS's split strings, such as `train[:90%]+test[2shard:]`.

use std::ops::Range;

use feedmill_core::{Error, Result};

/// One term of a split string.
pub(super) struct Term<'a> {
    pub name: &'a str,
    /// The whole term, as it was written.
    pub text: &'a str,
    bounds: [Option<f64>; 2],
    unit: &'a str,
}

pub(super) fn parse(split: &str) -> Result<Vec<Term<'_>>> {
    let unknown = || {
        Error::recipe(format!("`{split}` is no TFDS split")).hint(
            "write `train`, `train[:90%]`, `train[100:200]`, `train[:4shard]` or `train+test`",
        )
    };
    split.split('+').map(|text| term(text.trim()).ok_or_else(unknown)).collect()
}

fn term(text: &str) -> Option<Term<'_>> {
    let Some((name, slice)) = text.split_once('[') else {
        return Some(Term { name: text, text, bounds: [None; 2], unit: "" });
    };
    let (bounds, unit) = match slice.strip_suffix(']')?.split_once(':') {
        Some((from, to)) => {
            let ((from, first), (to, second)) = (bound(from)?, bound(to)?);
            if !first.is_empty() && !second.is_empty() && first != second {
                return None;
            }
            ([from, to], if first.is_empty() { second } else { first })
        }
        None => match bound(slice.strip_suffix(']')?)? {
            (Some(shard), "shard") => {
                ([Some(shard), Some(shard + 1.0).filter(|&to| to != 0.0)], "shard")
            }
            _ => return None,
        },
    };
    let whole = unit == "%" || bounds.iter().flatten().all(|bound| bound.fract() == 0.0);
    whole.then_some(Term { name, text, bounds, unit })
}

fn bound(text: &str) -> Option<(Option<f64>, &str)> {
    let unit = ["%", "shard", ""].into_iter().find(|unit| text.ends_with(unit))?;
    let number = text[..text.len() - unit.len()].replace('_', "");
    let value = number.parse().ok().filter(|value: &f64| value.is_finite());
    (value.is_some() || text.is_empty()).then_some((value, unit))
}

impl Term<'_> {
    /// The records that the term names, of a split whose shards hold `lengths`.
    pub fn records(&self, lengths: &[u64]) -> Result<Range<u64>> {
        let total: u64 = lengths.iter().sum();
        let (size, things) = match self.unit {
            "shard" => (lengths.len() as u64, "shards"),
            _ => (total, "records"),
        };
        let record = |bound: f64| {
            // Python rounds a half to the even number.
            let of_percent = || (bound * total as f64 / 100.0).round_ties_even();
            let at = if self.unit == "%" { of_percent() } else { bound };
            if at.abs() > size as f64 {
                let cause = format!("`{}` reaches past the split's {size} {things}", self.text);
                return Err(Error::recipe(cause));
            }
            let at = if at < 0.0 { size - -at as u64 } else { at as u64 };
            Ok(if self.unit == "shard" { lengths[..at as usize].iter().sum() } else { at })
        };
        Ok(self.bounds[0].map_or(Ok(0), record)?..self.bounds[1].map_or(Ok(total), record)?)
    }
}
