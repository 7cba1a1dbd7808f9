//! Cuts documents into rows that share their edges, so that a shift leaves no token unpredicted.

use feedmill_text::pack::{RowSpans, Span};

/// Lays `pieces` end to end, and cuts them into rows of up to `length` tokens. Each row starts with
/// the last `overlap` tokens of the one before, and has at least one more.
pub(crate) fn overlapping_rows(pieces: &[Span], length: usize, overlap: usize) -> Vec<RowSpans> {
    let total: usize = pieces.iter().map(|piece| piece.tokens.len()).sum();
    // The piece in which the next row starts, and the number of tokens before that piece.
    let (mut first, mut before) = (0, 0);
    let row = |start: usize| {
        while before + pieces[first].tokens.len() <= start {
            before += pieces[first].tokens.len();
            first += 1;
        }
        let (mut row, mut skip, mut room) = (RowSpans::new(), start - before, length);
        for Span { document, tokens } in pieces[first..].iter().filter(|it| !it.tokens.is_empty()) {
            let from = tokens.start + std::mem::take(&mut skip);
            let tokens = from..tokens.end.min(from + room);
            room -= tokens.len();
            row.push(Span { document: *document, tokens });
            if room == 0 {
                break;
            }
        }
        row
    };
    let starts = 0..total.saturating_sub(overlap).max(total.min(1));
    starts.step_by(length - overlap).map(row).collect()
}
