//! The order of files that are each read from their start.
//!
//! If there are too few to give each share a file of every stratum, they are cut into slices. A lane
//! must decompress all of a file for one slice of it, so a large source is cut sparingly.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_op::source::{StreamPart, scale};

use super::turn;
use crate::cursor::{FileCursor, Share, Span, take_front};
use crate::plan::{PartSize, SMALL_SOURCE_BYTES};

/// A share of a large source has slices of no more files than store this much...
const SLICED_BYTES: u64 = 16 << 30;

/// ...and a file of any source has no more slices than this.
const MOST_SLICES: usize = 64;

pub struct FileOrder {
    pub sizes: Arc<[PartSize]>,
    /// The stratum of each part, out of `stratum_count`.
    pub strata: Vec<usize>,
    pub stratum_count: usize,
    slices: Vec<Slice>,
    is_large: bool,
}

/// A part, or a run of its weight from `start` on, and the position at which that ends on the line.
struct Slice {
    part: usize,
    start: u64,
    weight: u64,
    end: u64,
}

impl FileOrder {
    pub(super) fn new(
        parts: &[StreamPart],
        sizes: Arc<[PartSize]>,
        strata: usize,
        shares: usize,
        key: Option<Key>,
    ) -> FileOrder {
        let (total, stratum_count) = (sizes.iter().map(|size| size.weight).sum(), strata.max(1));
        let stratum = |before: &mut u64, size: &PartSize| {
            *before += size.weight;
            Some(scale(*before - size.weight.div_ceil(2), stratum_count as u64, total) as usize)
        };
        let (strata, stored) =
            (sizes.iter().scan(0, stratum).collect(), parts.iter().map(|part| part.weight).sum());
        let is_large = stored > SMALL_SOURCE_BYTES;
        let mut order = FileOrder { sizes, strata, stratum_count, slices: Vec::new(), is_large };
        let mut indexes: Vec<_> = (0..parts.len()).collect();
        if stratum_count > 1 {
            order.interleave(&mut indexes, shares, stored, key);
        } else {
            key.into_iter().for_each(|key| key.rng().shuffle(&mut indexes));
            let whole =
                |part: usize| Slice { part, start: 0, weight: order.sizes[part].weight, end: 0 };
            order.slices = indexes.into_iter().map(whole).collect();
        }
        let mut end = 0;
        for slice in &mut order.slices {
            end += slice.weight;
            slice.end = end;
        }
        order
    }

    /// Shuffles the `parts` of each stratum, slices them, and lays all out by how far into its stratum
    /// each starts.
    fn interleave(&mut self, parts: &mut [usize], shares: usize, stored: u64, key: Option<Key>) {
        let (files, strata) = (parts.len(), self.strata.chunk_by(|a, b| a == b).count().max(1));
        let cuts = match self.is_large {
            false => shares,
            true if files > shares => 1,
            true => {
                shares * (scale(files as u64, SLICED_BYTES, stored) as usize).clamp(1, strata)
                    / strata
            }
        };
        let cuts = cuts.min(MOST_SLICES * files / strata).max(1) as u64;
        // Between two cuts, the strata take so many turns.
        let rounds = ((files / strata) as u64 / cuts).max(1);
        let mut placed = Vec::new();
        for own in parts.chunk_by_mut(|a, b| self.strata[*a] == self.strata[*b]) {
            let stratum = self.strata[own[0]];
            key.into_iter().for_each(|key| key.with(stratum as u64).rng().shuffle(own));
            let (total, turn) =
                (own.iter().map(|&part| self.sizes[part].weight).sum(), turn(stratum, key));
            let next_cut = |passed: u64| scale(total, passed + 1, cuts);
            // A cut that is this near a file's edge moves there.
            let (near, mut before, mut passed) = (total / cuts / 4, 0, 0);
            for &part in &*own {
                let (weight, mut start) = (self.sizes[part].weight, 0);
                while start < weight {
                    while passed + 1 < cuts && next_cut(passed) <= before + start + near {
                        passed += 1;
                    }
                    let end = next_cut(passed) - before;
                    let end = if end + near >= weight { weight } else { end };
                    let round = scale(2 * (before + start), cuts * rounds, total).div_ceil(2);
                    let round = round.clamp(passed * rounds, (passed + 1) * rounds - 1);
                    placed
                        .push(((round, turn), Slice { part, start, weight: end - start, end: 0 }));
                    start = end;
                }
                before += weight;
            }
        }
        placed.sort_by_key(|(place, _)| *place);
        self.slices = placed.into_iter().map(|(_, slice)| slice).collect();
    }

    pub(super) fn length(&self) -> u64 {
        self.slices.last().map_or(0, |last| last.end)
    }

    /// The edge of a slice that is nearest to `position` and `within` so much, or else that position.
    pub(super) fn edge_near(&self, position: u64, within: u64) -> u64 {
        let after = self.slices.partition_point(|slice| slice.end < position);
        let edges = self.slices[after.saturating_sub(1)..].iter().take(2).map(|slice| slice.end);
        let nearest = edges.chain([0]).min_by_key(|edge| edge.abs_diff(position));
        nearest.filter(|edge| edge.abs_diff(position) <= within).unwrap_or(position)
    }

    /// Takes the first file off `unread`. Returns its cursor, and the positions that it took.
    pub fn open_next(
        &self,
        parts: &[StreamPart],
        unread: &mut Vec<Span>,
    ) -> Option<(FileCursor, u64)> {
        let &[start, end] = unread.first()?;
        let slice = &self.slices[self.slices.partition_point(|slice| slice.end <= start)];
        let (part, end) = (slice.part, end.min(slice.end));
        let within = |at: u64| slice.start + slice.weight - (slice.end - at);
        let share =
            Share([start, end].map(|at| scale(Share::END, within(at), self.sizes[part].weight)));
        take_front(unread, end - start);
        Some((FileCursor { part, share, records: parts[part].records.start, done: 0 }, end - start))
    }

    /// How many of the `unread` positions each stratum has.
    pub fn by_stratum(&self, unread: &[Span]) -> Vec<u64> {
        let mut sums = vec![0; self.stratum_count];
        for &[start, end] in unread {
            let from = &self.slices[self.slices.partition_point(|slice| slice.end <= start)..];
            for slice in from.iter().take_while(|slice| slice.end - slice.weight < end) {
                sums[self.strata[slice.part]] +=
                    slice.end.min(end) - (slice.end - slice.weight).max(start);
            }
        }
        sums
    }

    /// About how many positions an open file has yet to give. Its size may be an estimate, so it is
    /// never taken to be all but done.
    pub fn remaining(&self, cursor: &FileCursor) -> u64 {
        let left = (FileCursor::ALL - cursor.done).max(FileCursor::ALL / 64);
        scale(cursor.share.of(self.sizes[cursor.part].weight), left, FileCursor::ALL).max(1)
    }

    /// Leaves a `share` of the `open` files, and returns that of the `unread` positions after them.
    ///
    /// Of a small source the share has a part of each. Of a large one it has as few files as it can.
    pub(super) fn narrow(
        &self,
        parts: &[StreamPart],
        open: &mut Vec<FileCursor>,
        unread: u64,
        share: Share,
    ) -> Span {
        let total = unread + open.iter().map(|cursor| self.remaining(cursor)).sum::<u64>();
        let (own, mut before) = (share.within([0, total]), 0);
        let mut part_of = |weight: u64| {
            let within = own.map(|at| at.saturating_sub(before).min(weight));
            before += weight;
            if self.is_large { Share::taking(within, weight) } else { share }
        };
        open.retain_mut(|cursor| {
            let part = part_of(self.remaining(cursor));
            cursor.narrow(part, parts[cursor.part].seeks);
            cursor.share.width() > 0
        });
        part_of(unread).within([0, unread])
    }
}

impl FileCursor {
    /// Leaves the cursor a `part` of what it has yet to give.
    fn narrow(&mut self, part: Share, seeks: bool) {
        if !seeks || part.width() == 0 {
            self.share = self.share.narrowed(part);
            return;
        }
        // The share is a run of records, so what lies behind the cursor is in the first part.
        let Share([start, end]) = self.share;
        let behind = scale(end - start, self.done, FileCursor::ALL);
        let [from, to] = part.within([start + behind, end]);
        self.share = Share([if part.0[0] == 0 { start } else { from }, to]);
        self.done = if part.0[0] == 0 { scale(FileCursor::ALL, behind, to - start) } else { 0 };
    }
}
