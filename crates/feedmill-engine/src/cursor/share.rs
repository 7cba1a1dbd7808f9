//! Spans of positions, and shares of anything that lanes divide among them.

use feedmill_op::source::scale;
use serde::{Deserialize, Serialize};

/// A start and an end, on an epoch's line of positions or among rows.
pub type Span = [u64; 2];

/// A part of a whole, as a range within [`Share::END`]. Neighbours never overlap and leave no gap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share(pub Span);

impl Default for Share {
    fn default() -> Share {
        Share::WHOLE
    }
}

impl Share {
    pub const END: u64 = 1 << 32;
    pub const WHOLE: Share = Share([0, Share::END]);
    pub const NONE: Share = Share([0, 0]);

    /// The share that takes exactly `span` of so many things in `total`.
    pub fn taking(span: Span, total: u64) -> Share {
        let at = |at: u64| (u128::from(at) << 32).div_ceil(total.max(1).into()) as u64;
        Share(span.map(at))
    }

    pub fn is_whole(&self) -> bool {
        *self == Share::WHOLE
    }

    pub fn is_sane(self) -> bool {
        self.0.is_sorted() && self.0[1] <= Share::END
    }

    pub fn width(self) -> u64 {
        self.0[1] - self.0[0]
    }

    /// This share of `span`.
    pub fn within(self, [start, end]: Span) -> Span {
        self.0.map(|at| start + scale(end - start, at, Share::END))
    }

    /// This share of an `amount`.
    pub fn of(self, amount: u64) -> u64 {
        scale(amount, self.width(), Share::END)
    }

    /// The `part` of this share.
    #[must_use]
    pub fn narrowed(self, part: Share) -> Share {
        Share(part.within(self.0))
    }
}

/// The number of positions in `spans`.
pub fn length(spans: &[Span]) -> u64 {
    spans.iter().map(|[start, end]| end - start).sum()
}

/// Removes the first `count` positions from `spans`, and returns them.
pub fn take_front(spans: &mut Vec<Span>, mut count: u64) -> Vec<Span> {
    let mut front = Vec::new();
    spans.retain_mut(|[start, end]| {
        let taken = count.min(*end - *start);
        front.extend((taken > 0).then_some([*start, *start + taken]));
        (*start, count) = (*start + taken, count - taken);
        start < end
    });
    front
}
