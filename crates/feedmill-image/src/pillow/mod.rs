//! Pillow's `Image.resize` on 8-bit pixels, bit for bit, as Hugging Face's processors use it.
//!
//! Pillow resamples one axis at a time, with weights of 22 fractional bits, and rounds to 8 bits
//! after each. So the order of the axes shows in the result. It is Pillow 13's here: the height goes
//! first if it shrinks, and by over twice as many pixels as the width. Channels are resampled alike,
//! where Pillow would weigh colours by their alpha.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bands;
mod filter;
mod passes;
#[cfg(target_arch = "x86_64")]
mod quads;
mod weights;

use std::ops::Range;

use self::bands::Bands;
pub use self::filter::Filter;
use self::weights::AxisWeights;
use crate::sink::RowSink;

/// Resizes an image of `[height, width, channels]` to `[height, width]`.
///
/// # Panics
/// A side is 0, or `pixels` is shorter than its shape.
pub fn resize(pixels: &[u8], shape: [usize; 3], to: [usize; 2], filter: Filter) -> Vec<u8> {
    Resize::new([shape[0], shape[1]], to, filter).plan().run_on_whole(pixels, shape)
}

/// A call of `Image.resize`. Pairs are of height and width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    /// The size of the source.
    pub from: [usize; 2],
    /// The size of the result.
    pub to: [usize; 2],
    /// How pixels are blended.
    pub filter: Filter,
    /// Pillow's `box`: the left, top, right and bottom of the part to resize. Unlike a crop, it lets
    /// the filter reach the pixels around it.
    pub region: [f32; 4],
}

impl Resize {
    /// A resize of the whole source.
    pub fn new(from: [usize; 2], to: [usize; 2], filter: Filter) -> Resize {
        Resize { from, to, filter, region: [0.0, 0.0, from[1] as f32, from[0] as f32] }
    }

    /// Works out the weights for the whole result.
    pub fn plan(&self) -> PillowPlan {
        self.plan_window([0..self.to[0], 0..self.to[1]])
    }

    /// Works out the weights for these rows and columns of the result, as if it were then cropped.
    ///
    /// # Panics
    /// The source or the window is empty.
    pub fn plan_window(&self, [rows, columns]: [Range<usize>; 2]) -> PillowPlan {
        assert!(!self.from.contains(&0) && !rows.is_empty() && !columns.is_empty(), "empty image");
        let [left, top, right, bottom] = self.region;
        let unscaled = |start: f32, end: f32, to| start.fract() == 0.0 && end - start == to as f32;
        let only_crops = unscaled(top, bottom, self.to[0]) && unscaled(left, right, self.to[1]);
        let axis = |at: usize, [start, end]: [f32; 2], window: Range<usize>| {
            let (from, to) = (self.from[at], self.to[at]);
            if only_crops || (from == to && start == 0.0 && end == to as f32) {
                AxisWeights::copy(start as usize + window.start..start as usize + window.end)
            } else {
                AxisWeights::new(from, [start, end], to, window, self.filter)
            }
        };
        let lost = [0, 1].map(|at| self.from[at] as i64 - self.to[at] as i64);
        PillowPlan {
            rows: axis(0, [top, bottom], rows),
            columns: axis(1, [left, right], columns),
            height_first: lost[0] > 0 && lost[0] > 2 * lost[1],
        }
    }
}

/// The weights of a resize, which serve any image of its size.
pub struct PillowPlan {
    rows: AxisWeights,
    columns: AxisWeights,
    height_first: bool,
}

impl PillowPlan {
    /// The rows and columns of the source that the result depends on.
    pub fn needs(&self) -> [Range<usize>; 2] {
        [self.rows.needs.clone(), self.columns.needs.clone()]
    }

    /// The result, from a source of `[height, width, channels]`.
    pub fn run_on_whole(&self, pixels: &[u8], [_, width, channels]: [usize; 3]) -> Vec<u8> {
        let first = (self.rows.needs.start * width + self.columns.needs.start) * channels;
        self.run(&pixels[first..], width * channels, channels)
    }

    /// The result, from `pixels` that start at the top left of [`PillowPlan::needs`], in rows that are
    /// `stride` bytes apart.
    pub fn run(&self, pixels: &[u8], stride: usize, channels: usize) -> Vec<u8> {
        let (rows, columns) = (&self.rows, &self.columns);
        if self.height_first && !rows.spans.is_empty() && !columns.spans.is_empty() {
            let copy = |length| AxisWeights::copy(0..length);
            let shorter = run(rows, &copy(columns.needs.len()), pixels, stride, channels);
            let stride = columns.needs.len() * channels;
            return run(&copy(rows.len()), columns, &shorter, stride, channels);
        }
        run(rows, columns, pixels, stride, channels)
    }

    /// A sink for the rows of [`PillowPlan::needs`], if one can do the passes in their order. With
    /// `is_flat`, they are likely to repeat the row above, as on a page or a screenshot.
    pub(crate) fn start(&self, channels: usize, is_flat: bool) -> Option<PillowSink<'_>> {
        let (rows, columns) = (&self.rows, &self.columns);
        if self.height_first && !columns.spans.is_empty() {
            return None;
        }
        if is_flat && columns.needs.len() >= 2 * columns.len() {
            return Some(PillowSink::Bands(Bands::new(rows, columns, channels)));
        }
        PillowSink::new(rows, columns, channels)
    }
}

/// Resizes across and then down.
fn run(
    rows: &AxisWeights,
    columns: &AxisWeights,
    pixels: &[u8],
    stride: usize,
    channels: usize,
) -> Vec<u8> {
    let length = columns.needs.len() * channels;
    let source = (0..rows.needs.len()).map(|y| &pixels[y * stride..][..length]);
    match PillowSink::new(rows, columns, channels) {
        #[cfg(target_arch = "x86_64")]
        Some(PillowSink::Quads(quads)) => quads.run(pixels, stride, length),
        Some(mut sink) => {
            source.enumerate().for_each(|(y, row)| sink.take(y, row));
            sink.finish()
        }
        None if rows.spans.is_empty() => source.collect::<Vec<_>>().concat(),
        None => passes::down(pixels, stride, length, rows),
    }
}

/// The faster way, on this processor, to resize rows as they come.
pub(crate) enum PillowSink<'a> {
    #[cfg(target_arch = "x86_64")]
    Quads(quads::Quads),
    Bands(Bands<'a>),
}

impl<'a> PillowSink<'a> {
    /// It may be `None` if the width does not change.
    fn new(rows: &'a AxisWeights, columns: &'a AxisWeights, channels: usize) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(quads) = quads::Quads::new(rows, columns, channels) {
            return Some(PillowSink::Quads(quads));
        }
        (!columns.spans.is_empty()).then(|| PillowSink::Bands(Bands::new(rows, columns, channels)))
    }

    /// The result, once the sink has taken every row.
    pub fn finish(self) -> Vec<u8> {
        match self {
            #[cfg(target_arch = "x86_64")]
            PillowSink::Quads(quads) => quads.finish(),
            PillowSink::Bands(bands) => bands.finish(),
        }
    }

    fn inner(&mut self) -> &mut dyn RowSink {
        match self {
            #[cfg(target_arch = "x86_64")]
            PillowSink::Quads(quads) => quads,
            PillowSink::Bands(bands) => bands,
        }
    }
}

impl RowSink for PillowSink<'_> {
    fn take(&mut self, y: usize, row: &[u8]) {
        self.inner().take(y, row);
    }

    fn restart(&mut self) {
        self.inner().restart();
    }
}

#[cfg(test)]
mod tests;
