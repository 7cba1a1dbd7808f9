//! Boxes on the grid from 0 to 1000 that layout models use, and the pixels that they stand for.

/// Left, top, right and bottom.
pub type Bounds = [i32; 4];

/// The far edge of the page.
pub const EDGE: i32 = 1000;

/// Clamps a box to the page and puts its corners in order. Returns whether that changed it.
#[inline]
pub fn repair(bounds: &mut Bounds) -> bool {
    // As unsigned numbers, negative ones are past the edge.
    let [x0, y0, x1, y1] = bounds.map(i32::cast_unsigned);
    if x0 <= x1 && y0 <= y1 && x1.max(y1) <= EDGE.cast_unsigned() {
        return false;
    }
    let [x0, y0, x1, y1] = bounds.map(|at| at.clamp(0, EDGE));
    *bounds = [x0.min(x1), y0.min(y1), x0.max(x1), y0.max(y1)];
    true
}

/// A box in the units of a page of `size`, on the grid. It is cut toward zero, and not clamped.
pub fn scale(bounds: [f64; 4], size: [f64; 2]) -> Bounds {
    [0, 1, 2, 3].map(|at| (f64::from(EDGE) * bounds[at] / size[at % 2]) as i32)
}

/// The smallest box that holds both boxes.
#[inline]
pub fn union(a: Bounds, b: Bounds) -> Bounds {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

/// The pixels `[x0, y0, x1, y1)` under a box, in an image that is not empty: at least one each way.
pub fn rect(mut bounds: Bounds, size: [usize; 2]) -> [usize; 4] {
    repair(&mut bounds);
    let span = |axis: usize| {
        // In float32 and to even, as torch rounds them.
        let exact = [axis, axis + 2].map(|at| bounds[at] as f32 * size[axis] as f32 / EDGE as f32);
        match exact.map(|at| (at.round_ties_even() as usize).min(size[axis])) {
            [start, end] if start < end => [start, end],
            _ => {
                let middle = (((exact[0] + exact[1]) / 2.0) as usize).min(size[axis] - 1);
                [middle, middle + 1]
            }
        }
    };
    let ([x0, x1], [y0, y1]) = (span(0), span(1));
    [x0, y0, x1, y1]
}

/// Numbers the distinct `lines` from 0 in rising order, and gives each word's number and each
/// line's box.
pub fn line_boxes(boxes: &[Bounds], lines: &[i32]) -> (Vec<i32>, Vec<Bounds>) {
    if lines.is_sorted() {
        return rising_line_boxes(boxes, lines);
    }
    let mut distinct = lines.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let mut unions = vec![[EDGE, EDGE, 0, 0]; distinct.len()];
    let mut at = 0;
    let number = |(line, bounds): (&i32, &Bounds)| {
        if distinct[at] != *line {
            at = distinct.partition_point(|other| other < line);
        }
        unions[at] = union(unions[at], *bounds);
        at as i32
    };
    let numbers = lines.iter().zip(boxes).map(number).collect();
    (numbers, unions)
}

/// As [`line_boxes`], for words in the order of their lines. It takes no branch at a line's end.
fn rising_line_boxes(boxes: &[Bounds], lines: &[i32]) -> (Vec<i32>, Vec<Bounds>) {
    let (mut last, mut at) = (lines.first().copied().unwrap_or(0), 0);
    let number = |&line: &i32| {
        at += i32::from(std::mem::replace(&mut last, line) != line);
        at
    };
    let numbers: Vec<_> = lines.iter().map(number).collect();
    let mut unions = vec![[EDGE, EDGE, 0, 0]; numbers.last().map_or(0, |&last| last as usize + 1)];
    for (&at, &bounds) in numbers.iter().zip(boxes) {
        unions[at as usize] = union(unions[at as usize], bounds);
    }
    (numbers, unions)
}

/// A line for each word of a page that names none. A word goes on the line of the one before if
/// they share half the smaller one's height, and lie no more than four heights apart.
pub fn guess_lines(boxes: &[Bounds]) -> Vec<i32> {
    let together = |a: &Bounds, b: &Bounds| {
        let (low, high) = ((a[3] - a[1]).min(b[3] - b[1]), (a[3] - a[1]).max(b[3] - b[1]));
        let (shared, gap) = (a[3].min(b[3]) - a[1].max(b[1]), a[0].max(b[0]) - a[2].min(b[2]));
        2 * shared >= low && gap <= 4 * high
    };
    let mut line = 0;
    let next = |at: usize| {
        line += i32::from(at > 0 && !together(&boxes[at - 1], &boxes[at]));
        line
    };
    (0..boxes.len()).map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_is_clamped_and_ordered() {
        for (mut bounds, expected, changed) in [
            ([-1, 0, 1001, 10], [0, 0, 1000, 10], true),
            ([10, 20, 30, 5], [10, 5, 30, 20], true),
            ([1, 2, 1, 1000], [1, 2, 1, 1000], false),
        ] {
            assert_eq!((repair(&mut bounds), bounds), (changed, expected));
        }
    }

    #[test]
    fn every_box_has_a_pixel_inside_the_image() {
        for size in [1, 2, 224, 1001] {
            for start in -5..1005 {
                let [x0, y0, x1, y1] = rect([start, start, start + 1, start], [size; 2]);
                assert!(x0 < x1 && x1 <= size && y0 < y1 && y1 <= size, "{start} of {size}");
            }
        }
    }

    #[test]
    fn lines_in_any_order_get_the_union_of_their_words() {
        let boxes = [[1, 1, 2, 2], [5, 5, 6, 6], [3, 0, 4, 2]];
        assert_eq!(line_boxes(&boxes, &[9, -4, 9]), (vec![1, 0, 1], vec![boxes[1], [1, 0, 4, 2]]));
        assert_eq!(line_boxes(&boxes, &[-4, 9, 9]), (vec![0, 1, 1], vec![boxes[0], [3, 0, 6, 6]]));
        assert_eq!(line_boxes(&[], &[]), (vec![], vec![]));
    }

    #[test]
    fn a_line_ends_at_the_next_row_or_column() {
        let boxes = [[0, 0, 40, 10], [45, 2, 90, 12], [500, 0, 540, 10], [500, 14, 540, 24]];
        assert_eq!(guess_lines(&boxes), [0, 0, 1, 2]);
    }
}
