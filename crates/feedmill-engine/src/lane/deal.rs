//! The order of an epoch, and each lane's share of it.
//!
//! An epoch lays the source's blocks, or its streams, end to end in a random order. A position on
//! that line stands for a stored byte, so equal spans are equal shares whatever the files' sizes,
//! and what is still unread is a few spans. Saved states refer to these positions.

use std::ops::Range;

use feedmill_core::random::{Key, Permutation};
use feedmill_op::source::{Layout, StreamPart, scale};

use crate::cursor::{FileCursor, Span, WHOLE_SHARE};

pub enum Order<'a> {
    Blocks {
        units: Range<u64>,
        block: u64,
        count: u64,
        permutation: Option<Permutation>,
    },
    /// Each part's index and the position at which it ends.
    Streams {
        parts: &'a [StreamPart],
        ends: Vec<(usize, u64)>,
    },
}

impl<'a> Order<'a> {
    /// The order that `key` names, or file order without one.
    pub fn new(layout: &'a Layout, block: u64, key: Option<Key>) -> Order<'a> {
        match layout {
            Layout::Line(units) => {
                let count = (units.end - units.start).div_ceil(block);
                let permutation = key.map(|key| Permutation::new(count, key));
                Order::Blocks { units: units.clone(), block, count, permutation }
            }
            Layout::Streams(parts) => {
                let mut ends: Vec<_> = (0..parts.len()).map(|part| (part, 0)).collect();
                if let Some(key) = key {
                    key.rng().shuffle(&mut ends);
                }
                let mut total = 0;
                for (part, end) in &mut ends {
                    total += parts[*part].weight;
                    *end = total;
                }
                Order::Streams { parts, ends }
            }
        }
    }

    /// The length of the line.
    pub fn length(&self) -> u64 {
        match self {
            Order::Blocks { block, count, .. } => block * count,
            Order::Streams { ends, .. } => ends.last().map_or(0, |last| last.1),
        }
    }

    /// What `lane` reads when the whole epoch is dealt into `lanes`.
    pub fn share(&self, lane: usize, lanes: usize) -> Vec<Span> {
        let cut = |lane: usize| {
            let exact = scale(self.length(), lane as u64, lanes as u64);
            let Order::Streams { ends, .. } = self else { return exact };
            // A cut within 1% of a file's edge moves there, which spares a lane a whole file.
            let after = ends.partition_point(|(_, end)| *end < exact);
            let edges = ends[after.saturating_sub(1)..].iter().take(2).map(|(_, end)| *end);
            let nearest = edges.chain([0]).min_by_key(|edge| edge.abs_diff(exact));
            nearest
                .filter(|edge| edge.abs_diff(exact) <= self.length() / lanes as u64 / 100)
                .unwrap_or(exact)
        };
        [[cut(lane), cut(lane + 1)]].into_iter().filter(|[start, end]| start < end).collect()
    }

    /// The source's ranges that `spans` stand for, sorted, with neighbours joined.
    pub fn ranges(&self, spans: &[Span]) -> Vec<Range<u64>> {
        let Order::Blocks { units, block, permutation, .. } = self else { return Vec::new() };
        // The line is a little longer than the source; the slack is spread evenly over it.
        let unit = |at| units.start + scale(units.end - units.start, at, self.length());
        let mut ranges = Vec::new();
        for &[mut start, end] in spans {
            while start < end {
                let (length, from) = match permutation {
                    None => (end - start, start),
                    Some(order) => {
                        let within = start % block;
                        (
                            (block - within).min(end - start),
                            order.get(start / block) * block + within,
                        )
                    }
                };
                ranges.push(unit(from)..unit(from + length));
                start += length;
            }
        }
        ranges.sort_unstable_by_key(|range| (range.start, range.end));
        ranges.dedup_by(|next, last| {
            let touches = last.end == next.start;
            last.end = if touches { next.end } else { last.end };
            touches
        });
        ranges
    }

    /// Takes the first stream off `unread`. Returns its cursor, and the positions that it took.
    pub fn open_next(&self, unread: &mut Vec<Span>) -> Option<(FileCursor, u64)> {
        let (Order::Streams { parts, ends }, &[start, end]) = (self, unread.first()?) else {
            return None;
        };
        let (part, part_end) = ends[ends.partition_point(|(_, end)| *end <= start)];
        let (StreamPart { weight, records, .. }, end) = (&parts[part], end.min(part_end));
        let share = [start, end].map(|at| scale(WHOLE_SHARE, at - (part_end - weight), *weight));
        take_front(unread, end - start);
        Some((FileCursor { part, share, records: records.start }, end - start))
    }
}

pub(super) fn length(spans: &[Span]) -> u64 {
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

/// Cuts `spans` into `parts` equal shares.
pub fn split(mut spans: Vec<Span>, parts: usize) -> Vec<Vec<Span>> {
    let (total, parts) = (length(&spans), parts as u64);
    let size = |part| scale(total, part + 1, parts) - scale(total, part, parts);
    (0..parts).map(|part| take_front(&mut spans, size(part))).collect()
}
