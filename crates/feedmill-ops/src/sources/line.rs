//! Files that are laid end to end on one line.

use std::ops::Range;

/// Where each file of these `extents` starts, and then where the last one ends.
pub(super) fn line_starts(extents: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut starts = vec![0];
    extents.for_each(|extent| starts.push(starts[starts.len() - 1] + extent));
    starts
}

/// The parts of `ranges` in each file: its index, and the range from its own start.
pub(super) fn within_files(starts: &[u64], ranges: &[Range<u64>]) -> Vec<(usize, Range<u64>)> {
    let mut parts = Vec::new();
    for range in ranges {
        let first = starts[1..].partition_point(|&end| end <= range.start);
        for at in (first..starts.len() - 1).take_while(|&at| starts[at] < range.end) {
            let (start, end) = (starts[at], starts[at + 1]);
            parts.push((at, range.start.saturating_sub(start)..range.end.min(end) - start));
        }
    }
    parts
}
