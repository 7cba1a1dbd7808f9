//! EXIF orientation: how the stored pixels are turned to stand upright.

use crate::{Image, Rect, Size};

/// Upright is the stored image transposed, then mirrored, as these say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Orientation {
    transpose: bool,
    left_right: bool,
    up_down: bool,
}

impl Orientation {
    /// From the value of the tag. One outside 1 to 8 turns nothing.
    pub fn from_tag(value: u32) -> Orientation {
        Orientation {
            transpose: matches!(value, 5..=8),
            left_right: matches!(value, 2 | 3 | 6 | 7),
            up_down: matches!(value, 3 | 4 | 7 | 8),
        }
    }

    pub fn turn(self, size: Size) -> Size {
        if self.transpose { Size::new(size.width, size.height) } else { size }
    }

    /// Where a box of the upright image, which has `size`, is stored.
    pub fn stored(self, rect: Rect, size: Size) -> Rect {
        let left = if self.left_right { size.width - rect.columns().end } else { rect.left };
        let top = if self.up_down { size.height - rect.rows().end } else { rect.top };
        let (top, left) = if self.transpose { (left, top) } else { (top, left) };
        Rect::new(top, left, self.turn(rect.size))
    }

    pub fn apply(self, image: Image) -> Image {
        match image.channels() {
            _ if self == Orientation::default() => image,
            1 => self.upright::<1>(&image),
            2 => self.upright::<2>(&image),
            3 => self.upright::<3>(&image),
            _ => self.upright::<4>(&image),
        }
    }

    fn upright<const N: usize>(self, image: &Image) -> Image {
        let (size, stride) = (self.turn(image.size()), image.size().width);
        let (down, right) = if self.transpose { (1, stride) } else { (stride, 1) };
        let source = image.pixels().as_chunks::<N>().0;
        let mut pixels = Vec::with_capacity(source.len());
        for y in 0..size.height {
            let start = down * if self.up_down { size.height - 1 - y } else { y };
            let row = (0..size.width).map(|x| source[start + x * right]);
            if self.left_right { pixels.extend(row.rev()) } else { pixels.extend(row) }
        }
        Image::new(size, N, pixels.into_flattened())
    }
}
