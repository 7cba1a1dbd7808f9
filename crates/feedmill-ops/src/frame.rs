//! The start and end tokens that a packer puts around a document or a row.

use feedmill_core::sequences::RowSpan;
use feedmill_text::pack::Span;

/// The numbers of start and end tokens, for a plan whose special ids are those in that order.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    start: u32,
    end: u32,
    /// The place of the first end token among the special ids.
    first_end: u32,
}

impl Frame {
    pub fn new(start: &[i32], end: &[i32]) -> Frame {
        Frame { start: start.len() as u32, end: end.len() as u32, first_end: start.len() as u32 }
    }

    /// The frame with only its start tokens, its end tokens, both or neither.
    pub fn only(self, [start, end]: [bool; 2]) -> Frame {
        Frame {
            start: if start { self.start } else { 0 },
            end: if end { self.end } else { 0 },
            ..self
        }
    }

    /// The frame with so many more end tokens, which follow the others among the special ids.
    pub fn ending_with(self, more: usize) -> Frame {
        Frame { end: self.end + more as u32, ..self }
    }

    /// The number of start tokens.
    pub fn before(self) -> usize {
        self.start as usize
    }

    /// The length of a document of so many `tokens` within the frame. An empty one gets none.
    #[inline]
    pub fn length(self, tokens: usize) -> usize {
        if tokens == 0 { 0 } else { (self.start + self.end) as usize + tokens }
    }

    /// A span of a bare document, with the start tokens if it `opens` a row, and the end tokens if
    /// it `closes` one.
    pub fn around(self, Span { document, tokens }: Span, opens: bool, closes: bool) -> RowSpan {
        let Frame { start, end, first_end } = self.only([opens, closes]);
        RowSpan { document, tokens, before: 0..start, after: first_end..first_end + end }
    }

    /// A span whose positions count the start and end tokens around its document of `length`.
    #[inline]
    pub fn within(self, span: &Span, length: usize) -> RowSpan {
        let part = |offset: usize, length: usize| {
            let clamp = |at: usize| at.saturating_sub(offset).min(length);
            clamp(span.tokens.start)..clamp(span.tokens.end)
        };
        let start = self.start as usize;
        let (before, after) = (part(0, start), part(start + length, self.end as usize));
        RowSpan {
            document: span.document,
            tokens: part(start, length),
            before: before.start as u32..before.end as u32,
            after: self.first_end + after.start as u32..self.first_end + after.end as u32,
        }
    }
}
