//! Sizes and boxes, in pixels.

use std::fmt;
use std::ops::Range;

/// A height and a width. It prints in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// The number of rows.
    pub height: usize,
    /// The number of columns.
    pub width: usize,
}

impl Size {
    /// A size, height first.
    pub const fn new(height: usize, width: usize) -> Size {
        Size { height, width }
    }

    /// The number of pixels.
    pub fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// Each side divided by `times`, and rounded up.
    pub(crate) fn reduced(self, times: usize) -> Size {
        Size::new(self.height.div_ceil(times), self.width.div_ceil(times))
    }

    /// The box that covers an image of this size.
    pub fn whole(self) -> Rect {
        Rect::new(0, 0, self)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.height, self.width)
    }
}

/// A box inside an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    /// The first row.
    pub top: usize,
    /// The first column.
    pub left: usize,
    /// The height and the width.
    pub size: Size,
}

impl Rect {
    /// A box with this corner and size.
    pub const fn new(top: usize, left: usize, size: Size) -> Rect {
        Rect { top, left, size }
    }

    /// The box of these rows and columns.
    pub fn spanning(rows: Range<usize>, columns: Range<usize>) -> Rect {
        Rect::new(rows.start, columns.start, Size::new(rows.len(), columns.len()))
    }

    /// The rows that the box covers.
    pub fn rows(self) -> Range<usize> {
        self.top..self.top + self.size.height
    }

    /// The columns that the box covers.
    pub fn columns(self) -> Range<usize> {
        self.left..self.left + self.size.width
    }

    /// Whether the box has pixels, all of them inside an image of `size`.
    pub fn fits(self, size: Size) -> bool {
        self.size.area() > 0
            && self.top.saturating_add(self.size.height) <= size.height
            && self.left.saturating_add(self.size.width) <= size.width
    }

    /// `inner`, which counts from this box's corner, as a box of the image.
    #[must_use]
    pub fn part(self, inner: Rect) -> Rect {
        Rect::new(self.top + inner.top, self.left + inner.left, inner.size)
    }

    /// The same pixels in the mirror image of an image `width` wide.
    #[must_use]
    pub fn mirrored(self, width: usize) -> Rect {
        Rect { left: width - self.columns().end, ..self }
    }
}
