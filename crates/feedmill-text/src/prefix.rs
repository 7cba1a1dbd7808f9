//! Rows of a fixed length, and their split into a prefix and a target as REVEAL makes it.

use std::ops::Range;

/// The id that starts REVEAL's rows, and its decoder's input.
pub const BOS: i32 = 32001;
/// The id that ends a prefix.
pub const MASK: i32 = 32099;

/// Cuts or pads `ids` to `length`, and returns how many were cut. If the end is `sticky`, a cut row
/// keeps its last id.
pub fn fit(ids: &mut Vec<i32>, length: usize, sticky: bool, pad: i32) -> usize {
    let cut = ids.len().saturating_sub(length);
    if sticky && cut > 0 && length > 0 {
        ids[length - 1] = ids[ids.len() - 1];
    }
    ids.resize(length, pad);
    cut
}

/// How rows are split.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// The ids that start each row, and always go to the prefix.
    pub prompt: usize,
    /// How many more may follow them there.
    pub span: usize,
    /// The length of a target.
    pub target: usize,
}

/// The rows of a split, each kind end to end.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Parts {
    /// The ids before the split and [`MASK`], padded with 0 to [`Split::prefix_length`].
    pub prefix: Vec<i32>,
    /// [`BOS`], and the target without its last place.
    pub decoder_input: Vec<i32>,
    /// The ids from the split on, cut or padded with 0.
    pub target: Vec<i32>,
}

impl Split {
    /// The length of a prefix with its padding.
    pub fn prefix_length(&self) -> usize {
        self.prompt + self.span + 1
    }

    /// The places at which a split leaves each of `rows` a target. Ids up to 0 are padding.
    pub fn places<'a>(&self, rows: impl Iterator<Item = &'a [i32]>) -> Range<usize> {
        let lengths = rows.map(|row| row.iter().filter(|&&id| id > 0).count());
        self.prompt..lengths.fold(self.prefix_length(), usize::min)
    }

    /// Splits every row at one of the [`places`](Self::places).
    pub fn apply<'a>(&self, rows: impl Iterator<Item = &'a [i32]>, place: usize) -> Parts {
        fn push(out: &mut Vec<i32>, first: &[i32], second: &[i32], length: usize) {
            let ids = first.iter().chain(second).copied().chain(std::iter::repeat(0));
            out.extend(ids.take(length));
        }
        let mut parts = Parts::default();
        for row in rows {
            let (before, after) = row.split_at(place.min(row.len()));
            push(&mut parts.prefix, before, &[MASK], self.prefix_length());
            push(&mut parts.decoder_input, &[BOS], after, self.target);
            push(&mut parts.target, after, &[], self.target);
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn rows(value: &Value) -> Vec<Vec<i32>> {
        serde_json::from_value(value.clone()).unwrap()
    }

    #[test]
    fn the_references_draws_give_the_references_parts() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/prefix-lm.json");
        let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let calls = vectors["calls"].as_array().unwrap().iter();
        let cases: Vec<_> = calls.filter(|case| case["call"] == "map_generation_split").collect();
        assert_eq!(cases.len(), 8);
        for case in cases {
            let number = |value: &Value| value.as_u64().unwrap() as usize;
            let (args, draw) = (&case["args"], &case["draws"][0]);
            let (span, target) = (number(&args["span_len"]), number(&args["output_max_len"]));
            let split = Split { prompt: 6, span, target };
            let tokens = rows(&args["batch"][args["split_key"].as_str().unwrap()]);
            let tokens = || tokens.iter().map(Vec::as_slice);
            if case["fault"] == "P1" {
                assert_eq!(split.places(tokens()), 6..8);
                continue;
            }
            assert_eq!(split.places(tokens()), number(&draw["from"])..number(&draw["below"]));
            let padded = |name: &str, length: usize| {
                let mut rows = rows(&case["result"][name]);
                rows.iter_mut().for_each(|row| row.resize(length, 0));
                rows.concat()
            };
            let mut expected = Parts {
                prefix: padded("encoder_input_tokens", split.prefix_length()),
                decoder_input: padded("decoder_input_tokens", target),
                target: padded("decoder_target_tokens", target),
            };
            if case["fault"] == "P3" {
                // In the wider rows, the decoder's input has room for the last of the target.
                expected.decoder_input[6] = expected.target[5];
            }
            assert_eq!(split.apply(tokens(), number(&draw["value"])), expected);
        }
    }

    #[test]
    fn a_sticky_end_survives_the_cut() {
        for (sticky, length, expected) in
            [(true, 2, &[5, 1][..]), (false, 2, &[5, 6]), (true, 4, &[5, 6, 1, 9])]
        {
            let mut ids = vec![5, 6, 1];
            fit(&mut ids, length, sticky, 9);
            assert_eq!(ids, expected);
        }
    }
}
