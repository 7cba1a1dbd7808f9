//! Which of a source's tokens make each of its rows, epoch after epoch.

use std::ops::Range;

use feedmill_core::random::{Key, Permutation};

use crate::cursor::{Cut, SourcePlace};
use crate::plan::OrderedPart;

/// An epoch that stages share is permuted in at least so many parts.
const FEWEST_SHARED_ROWS: u64 = 64;

/// Rows that follow each other in one cut. If that is an epoch's only cut, they may run on through many
/// epochs.
pub(super) struct Stretch {
    /// The source's rows in this stage before it.
    pub first: u64,
    pub rows: u64,
    /// Where the source stands at its start.
    place: SourcePlace,
    cut: usize,
    /// The rows that the cut has in all.
    cut_rows: u64,
}

/// What the order of all sources depends on.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    pub key: Key,
    /// Whether it is the run's first pass.
    pub is_first: bool,
    /// Whether the run has one source.
    pub is_alone: bool,
}

impl OrderedPart {
    /// The rows of `cut`. A short last one counts only if no later epoch makes up for leaving it out.
    fn rows_of(&self, cut: &Cut) -> u64 {
        let keeps_rest = self.epochs.is_some() || self.line.tokens() < cut.stride;
        cut.tokens / cut.stride
            + u64::from(keeps_rest && cut.tokens % cut.stride >= self.cutting.least as u64)
    }

    fn whole(&self, stride: u64) -> Cut {
        Cut { parent: 0, start: 0, tokens: self.line.tokens(), stride, used: 0 }
    }

    /// Takes up to so many `rows` from the source at `place`. An epoch that later stages will share is
    /// first cut into rows that all of their strides divide, which are `shared` long.
    pub(super) fn take(&self, place: &mut SourcePlace, rows: u64, shared: u64) -> Vec<Stretch> {
        let (stride, last_epoch) = (self.stride(), self.epochs.unwrap_or(u64::MAX));
        let (mut stretches, mut first) = (Vec::new(), 0);
        while first < rows && place.epoch < last_epoch {
            let wanted = rows - first;
            let (cut, cut_rows, rows) = if place.cuts.is_empty() {
                let cut_rows = self.rows_of(&self.whole(stride)).max(1);
                let epochs = (wanted / cut_rows).min(last_epoch - place.epoch);
                let is_shared = epochs == 0 && self.shuffled;
                place.cuts.push(self.whole(if is_shared { shared.max(stride) } else { stride }));
                (0, cut_rows, epochs * cut_rows)
            } else if let Some(at) = place
                .cuts
                .iter()
                .position(|cut| cut.stride == stride && cut.used < self.rows_of(cut))
            {
                let cut_rows = self.rows_of(&place.cuts[at]);
                (at, cut_rows, wanted.min(cut_rows - place.cuts[at].used))
            } else {
                recut(place, stride, wanted);
                continue;
            };
            if rows > 0 {
                let stretch = Stretch { first, rows, place: place.clone(), cut, cut_rows };
                (*place, first) = (stretch.place_after(rows), first + rows);
                stretches.push(stretch);
            }
        }
        stretches
    }

    /// Appends to `runs` the tokens of the line that make one `row` of `stretch`, and returns the row's
    /// epoch and its id.
    pub(super) fn runs(
        &self,
        stretch: &Stretch,
        row: u64,
        pass: Pass,
        runs: &mut Vec<Range<u64>>,
    ) -> (u64, u64) {
        let Stretch { place: SourcePlace { id, epoch, cuts }, cut, cut_rows, .. } = stretch;
        let (number, tokens) = (cuts[*cut].used + row, self.line.tokens());
        let (epoch, row) = (epoch + number / cut_rows, number % cut_rows);
        let key = pass.key.with(id.data.0).with(id.twin).with(epoch);
        // Each epoch starts elsewhere and runs round the end, so that its rows have other bounds. Without
        // `shuffle` every pass is the same.
        let shift = match self.shuffled {
            _ if epoch == 0 && (pass.is_first || !self.shuffled) => 0,
            true => key.rng().bits() % tokens,
            false => Key(id.data.0).with(epoch).0 % cuts[0].stride.min(tokens),
        };
        let (own, before) =
            (row * self.stride()..cuts[*cut].tokens.min((row + 1) * self.stride()), runs.len());
        let mut add = |start: u64, length: u64| {
            let (mut start, mut length) = (start % tokens, length);
            while length > 0 {
                let end = tokens.min(start + length);
                match runs[before..].last_mut().filter(|last| last.end == start) {
                    Some(last) => last.end = end,
                    None => runs.push(start..end),
                }
                (start, length) = (0, length - (end - start));
            }
        };
        let mut end = 0;
        in_epoch(cuts, *cut, own, self.shuffled.then_some(key), &mut |run| {
            add(run.start + shift, run.end - run.start);
            end = run.end;
        });
        let goes_round = shift > 0 || self.epochs.is_none() || self.cutting.overlaps_last;
        add(
            end + shift,
            (self.cutting.overlap as u64).min(if goes_round { u64::MAX } else { tokens - end }),
        );
        // A source that comes alone and in order draws as the first group of its text would.
        (
            epoch,
            if pass.is_alone && !self.shuffled {
                Key(Key(0).with(0).0).with(row).0
            } else {
                key.with(runs[before].start).0
            },
        )
    }
}

/// Makes a cut for so many `rows` of this `stride` from what another has left, or else ends the epoch.
fn recut(place: &mut SourcePlace, stride: u64, rows: u64) {
    let others = place
        .cuts
        .iter_mut()
        .enumerate()
        .filter(|(_, cut)| cut.stride != stride && cut.tokens_left() > 0);
    // The rows that a later stage will want come last.
    let Some((parent, from)) = others.min_by_key(|(_, cut)| (cut.stride < stride, cut.stride))
    else {
        (place.epoch, place.cuts) = (place.epoch + 1, Vec::new());
        return;
    };
    let needed = rows.saturating_mul(stride).div_ceil(from.stride).saturating_mul(from.stride);
    let (start, tokens) = (from.used * from.stride, needed.min(from.tokens_left()));
    from.used += tokens.div_ceil(from.stride);
    place.cuts.push(Cut { parent, start, tokens, stride, used: 0 });
}

/// Passes `visit` the runs of the epoch that make these `tokens` of one `cut`'s rows, in their order.
fn in_epoch(
    cuts: &[Cut],
    cut: usize,
    mut tokens: Range<u64>,
    key: Option<Key>,
    visit: &mut dyn FnMut(Range<u64>),
) {
    let Cut { parent, start, tokens: all, stride, .. } = cuts[cut];
    while !tokens.is_empty() {
        let (row, within) = (tokens.start / stride, tokens.start % stride);
        let permuted = |key: Key| Permutation::new(all / stride, key.with(cut as u64)).get(row);
        let first =
            start + key.filter(|_| row < all / stride).map_or(row, permuted) * stride + within;
        let length = (stride - within).min(tokens.end - tokens.start);
        match cut {
            0 => visit(first..first + length),
            _ => in_epoch(cuts, parent, first..first + length, key, visit),
        }
        tokens.start += length;
    }
}

impl Stretch {
    /// Where the source stands after so many of the `rows`.
    pub fn place_after(&self, rows: u64) -> SourcePlace {
        let mut place = self.place.clone();
        let used = place.cuts[self.cut].used + rows;
        place.cuts[self.cut].used = used;
        if let [only] = &mut place.cuts[..]
            && self.place.cuts[0].used == 0
        {
            (place.epoch, only.used) = (place.epoch + used / self.cut_rows, used % self.cut_rows);
            place.cuts.retain(|cut| cut.used > 0);
        }
        place
    }

    /// Whether more than a few of its rows run from one row of their parent into another, which lay apart.
    pub fn joins_rows(&self) -> bool {
        let (cuts, own) = (&self.place.cuts, &self.place.cuts[self.cut]);
        !cuts[own.parent].stride.is_multiple_of(own.stride)
            && own.tokens > cuts[0].stride.max(2 * own.stride)
    }
}

/// The least length that all `strides` divide, if a source of so many `tokens` has enough such rows to
/// shuffle. Otherwise it is the longest of them.
pub(super) fn shared_stride(strides: impl Iterator<Item = u64> + Clone, tokens: u64) -> u64 {
    fn divisor(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { divisor(b, a % b) }
    }
    let multiple =
        strides.clone().try_fold(1u64, |all, own| all.checked_mul(own / divisor(all, own)));
    multiple
        .filter(|&it| it <= (tokens / FEWEST_SHARED_ROWS).min(1 << 31))
        .or(strides.max())
        .unwrap_or(1)
}
