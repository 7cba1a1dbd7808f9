//! Pillow's resampling filters. Each formula keeps Pillow's order of operations, on which the last
//! bit of a weight depends.

use std::f64::consts::PI;

/// A member of `PIL.Image.Resampling`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The pixel under the centre.
    Nearest,
    /// Lanczos with three lobes.
    Lanczos,
    /// A triangle.
    Bilinear,
    /// Keys's cubic, with a = -0.5.
    Bicubic,
    /// Equal weights.
    Box,
    /// A sinc under a Hamming window.
    Hamming,
    /// Magic Kernel Sharp 2013.
    Mks2013,
    /// Magic Kernel Sharp 2021.
    Mks2021,
}

impl Filter {
    /// Each filter and its name, at the index by which Pillow and processor configs know it.
    pub const ALL: [(Filter, &str); 8] = [
        (Filter::Nearest, "nearest"),
        (Filter::Lanczos, "lanczos"),
        (Filter::Bilinear, "bilinear"),
        (Filter::Bicubic, "bicubic"),
        (Filter::Box, "box"),
        (Filter::Hamming, "hamming"),
        (Filter::Mks2013, "mks2013"),
        (Filter::Mks2021, "mks2021"),
    ];

    /// The distance from which the weight is 0.
    pub(super) fn reach(self) -> f64 {
        match self {
            Filter::Nearest | Filter::Box => 0.5,
            Filter::Bilinear | Filter::Hamming => 1.0,
            Filter::Bicubic => 2.0,
            Filter::Mks2013 => 2.5,
            Filter::Lanczos => 3.0,
            Filter::Mks2021 => 4.5,
        }
    }

    /// [`Filter::weight`], for the pixels of one axis. Their offsets often recur, and sines are slow,
    /// so it remembers the weights that take any.
    pub(super) fn weigher(self) -> impl FnMut(f64) -> f64 {
        const BITS: u32 = 10;
        let has_sines = matches!(self, Filter::Lanczos | Filter::Hamming);
        let mut known = vec![(f64::NAN, 0.0); usize::from(has_sines) << BITS];
        move |offset| {
            let hash = offset.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BITS);
            let Some(entry) = known.get_mut(hash as usize) else { return self.weight(offset) };
            if entry.0 != offset {
                *entry = (offset, self.weight(offset));
            }
            entry.1
        }
    }

    /// The weight of a pixel at `offset` from the centre.
    #[inline]
    fn weight(self, offset: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (x * PI).sin() / (x * PI) };
        let x = offset.abs();
        match self {
            Filter::Nearest | Filter::Box => f64::from(-0.5 < offset && offset <= 0.5),
            _ if x >= self.reach() => 0.0,
            Filter::Bilinear => 1.0 - x,
            Filter::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Filter::Bicubic => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            Filter::Lanczos => sinc(offset) * sinc(offset / 3.0),
            Filter::Hamming if x == 0.0 => 1.0,
            Filter::Hamming => sinc(x) * (f64::from(0.54f32) + f64::from(0.46f32) * (x * PI).cos()),
            Filter::Mks2013 if x < 0.5 => 17.0 / 16.0 - 1.75 * (x * x),
            Filter::Mks2013 if x < 1.5 => (1.0 - x) * (1.75 - x),
            Filter::Mks2013 => -0.125 * ((x - 2.5) * (x - 2.5)),
            Filter::Mks2021 if x < 0.5 => 577.0 / 576.0 - 239.0 / 144.0 * (x * x),
            Filter::Mks2021 if x < 1.5 => 35.0 / 36.0 * (x - 1.0) * (x - 239.0 / 140.0),
            Filter::Mks2021 if x < 2.5 => 1.0 / 6.0 * (x - 2.0) * (65.0 / 24.0 - x),
            Filter::Mks2021 if x < 3.5 => 1.0 / 36.0 * (x - 3.0) * (x - 3.75),
            Filter::Mks2021 => -1.0 / 288.0 * ((x - 4.5) * (x - 4.5)),
        }
    }
}
