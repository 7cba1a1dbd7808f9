//! Decides which tokens of which documents go into which row.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::SmallVec;

/// What goes into one row.
pub type RowSpans = SmallVec<[Span; 2]>;

/// A run of one document's tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The document's index.
    pub document: usize,
    /// The tokens within it.
    pub tokens: Range<usize>,
}

/// How documents share rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// End to end, cut wherever a row is full.
    Concat,
    /// Longest first, each into the fullest row that it fits. Only what exceeds a row is cut.
    BestFit,
    /// No row holds two documents.
    None,
}

/// Rows of at most `length` tokens that hold each token of the documents exactly once.
pub fn pack(lengths: &[usize], length: usize, packing: Packing) -> Vec<RowSpans> {
    assert!(length > 0, "a row has room for a token");
    let mut rows: Vec<RowSpans> = Vec::new();
    let mut room = 0;
    let mut rests = Vec::new();
    for (document, &total) in lengths.iter().enumerate() {
        let mut start = 0;
        while start < total {
            if packing == Packing::BestFit && total - start < length {
                rests.push(Span { document, tokens: start..total });
                break;
            }
            if room == 0 || packing == Packing::None {
                rows.push(RowSpans::new());
                room = length;
            }
            let end = total.min(start + room);
            let last = rows.len() - 1;
            rows[last].push(Span { document, tokens: start..end });
            room -= end - start;
            start = end;
        }
    }
    fit_decreasing(rests, length, &mut rows);
    rows
}

fn fit_decreasing(mut spans: Vec<Span>, length: usize, rows: &mut Vec<RowSpans>) {
    spans.sort_by_key(|span| std::cmp::Reverse(span.tokens.len()));
    let mut open: BTreeSet<(usize, usize)> = BTreeSet::new();
    for span in spans {
        let size = span.tokens.len();
        let (room, row) = open.range((size, 0)..).next().copied().unwrap_or((length, rows.len()));
        if !open.remove(&(room, row)) {
            rows.push(RowSpans::new());
        }
        rows[row].push(span);
        open.insert((room - size, row));
    }
}

/// Mends each of [`pack`]'s rows that holds nothing but the `end` ids that close its documents: it
/// takes over what comes before one of them. The rows keep their number and their order.
///
/// `length` must exceed twice `end`, so that the row which gives up tokens has enough.
pub fn mend_end_only_rows(rows: &mut [RowSpans], lengths: &[usize], length: usize, end: usize) {
    let text_length = |span: &Span| lengths[span.document] - end;
    for at in 0..rows.len() {
        if rows[at].iter().any(|span| span.tokens.start < text_length(span)) {
            continue;
        }
        let (earlier, later) = rows.split_at_mut(at);
        let row = &mut later[0];
        let (document, start) = (row[0].document, row[0].tokens.start);
        let ends_there =
            |other: &&mut RowSpans| other.last().is_some_and(|it| it.document == document);
        let Some(giver) = earlier.iter_mut().rfind(ends_there) else { continue };
        let needed = start + 1 - text_length(&row[0]);
        // A row that is full of ends makes room by handing some of them over in exchange.
        let mut handed = RowSpans::new();
        while tokens_in(row) + needed > length {
            handed.extend(row.pop());
        }
        let cut = start - needed.max(tokens_in(&handed));
        row[0].tokens.start = cut;
        let last = giver.len() - 1;
        giver[last].tokens.end = cut;
        giver.retain(|span| !span.tokens.is_empty());
        giver.extend(handed);
    }
}

fn tokens_in(row: &RowSpans) -> usize {
    row.iter().map(|span| span.tokens.len()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn best_fit_fills_rows_without_cutting_what_fits() {
        let sizes = |row: &RowSpans| row.iter().map(|span| span.tokens.len()).collect::<Vec<_>>();
        let rows: Vec<_> = pack(&[4, 2, 3, 1], 3, Packing::BestFit).iter().map(sizes).collect();
        assert_eq!(rows, [vec![3], vec![3], vec![2, 1], vec![1]]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn each_token_lands_once(lengths in prop::collection::vec(0..30usize, 0..20), length in 1..12usize) {
            for packing in [Packing::Concat, Packing::BestFit, Packing::None] {
                let mut seen: Vec<_> = lengths.iter().map(|&n| vec![0; n]).collect();
                let rows = pack(&lengths, length, packing);
                for (index, row) in rows.iter().enumerate() {
                    let used: usize = row.iter().map(|span| span.tokens.len()).sum();
                    prop_assert!((1..=length).contains(&used));
                    prop_assert!(packing != Packing::Concat || used == length || index + 1 == rows.len());
                    prop_assert!(packing != Packing::None || row.len() == 1);
                    for Span { document, tokens } in row.iter().cloned() {
                        let whole = tokens.len() == lengths[document];
                        prop_assert!(packing == Packing::Concat || whole || lengths[document] > length);
                        tokens.for_each(|at| seen[document][at] += 1);
                    }
                }
                prop_assert!(seen.iter().flatten().all(|&times| times == 1));
            }
        }
    }
}
