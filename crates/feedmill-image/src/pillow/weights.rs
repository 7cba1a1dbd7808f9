//! Which source pixels make each pixel of the result along one axis, and with what weights.

use std::ops::Range;

use super::Filter;

/// The fractional bits of a weight.
pub const PRECISION: u32 = 22;

/// The source pixels of one pixel of the result.
pub struct WeightSpan {
    /// The first pixel, counted from the start of [`AxisWeights::needs`].
    pub first: usize,
    /// Where their weights are in [`AxisWeights::weights`]. It is never empty, and starts at an
    /// even index.
    pub weights: Range<usize>,
    /// Whether they sum so nearly to 1 that equal pixels keep their level.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only AVX2 asks"))]
    pub is_whole: bool,
}

pub struct AxisWeights {
    /// The source pixels that any span uses.
    pub needs: Range<usize>,
    /// A span for each pixel of the result, or none if the axis is copied.
    pub spans: Vec<WeightSpan>,
    pub weights: Vec<i32>,
}

impl AxisWeights {
    pub fn copy(needs: Range<usize>) -> AxisWeights {
        AxisWeights { needs, spans: Vec::new(), weights: Vec::new() }
    }

    /// The pixels `window` of the part `start` to `end` of an axis of `from`, resized to `to`.
    pub fn new(
        from: usize,
        [start, end]: [f32; 2],
        to: usize,
        window: Range<usize>,
        filter: Filter,
    ) -> AxisWeights {
        let (scale, start) = (f64::from(end - start) / to as f64, f64::from(start));
        let mut axis = AxisWeights::copy(0..0);
        axis.spans.reserve(window.len());
        if filter == Filter::Nearest {
            // Pillow adds up the steps, with the rounding errors that this brings.
            let centres = std::iter::successors(Some(start + scale * 0.5), |at| Some(at + scale));
            for centre in centres.take(window.end).skip(window.start) {
                axis.push((centre as usize).min(from - 1), &[f64::from(centre < from as f64)]);
            }
        } else {
            let stretch = scale.max(1.0);
            let (reach, shrink) = (filter.reach() * stretch, 1.0 / stretch);
            let (mut weights, mut weight) = (Vec::new(), filter.weigher());
            for index in window {
                let centre = start + (index as f64 + 0.5) * scale;
                let first = (centre - reach + 0.5) as usize;
                let pixels = first as i64..((centre + reach + 0.5) as i64).min(from as i64);
                weights.clear();
                weights.extend(pixels.map(|at| weight((at as f64 - centre + 0.5) * shrink)));
                axis.push(first.min(from - 1), &weights);
            }
        }
        let needs = axis.reach(0..axis.spans.len());
        axis.spans.iter_mut().for_each(|span| span.first -= needs.start);
        AxisWeights { needs, ..axis }
    }

    /// The pixels of the result.
    pub fn len(&self) -> usize {
        if self.spans.is_empty() { self.needs.len() } else { self.spans.len() }
    }

    /// The source pixels of these spans.
    pub fn reach(&self, spans: Range<usize>) -> Range<usize> {
        let spans = self.spans[spans].iter();
        let first = spans.clone().map(|span| span.first).min().unwrap_or(0);
        first..spans.map(|span| span.first + span.weights.len()).max().unwrap_or(0)
    }

    /// Adds a span, with its weights scaled to sum to 1.
    fn push(&mut self, first: usize, weights: &[f64]) {
        let sum = Some(weights.iter().sum::<f64>()).filter(|&sum| sum != 0.0).unwrap_or(1.0);
        let fixed = |weight: &f64| {
            let scaled = weight / sum * f64::from(1 << PRECISION);
            (scaled + 0.5f64.copysign(scaled)) as i32
        };
        let at = self.weights.len();
        self.weights.extend(weights.iter().map(fixed));
        if weights.is_empty() {
            self.weights.push(0);
        }
        let sum: i64 = self.weights[at..].iter().copied().map(i64::from).sum();
        let is_whole = (sum - (1 << PRECISION)).abs() * 255 < 1 << (PRECISION - 1);
        self.spans.push(WeightSpan { first, weights: at..self.weights.len(), is_whole });
        self.weights.resize(self.weights.len().next_multiple_of(2), 0);
    }

    pub fn weights_of(&self, span: &WeightSpan) -> &[i32] {
        &self.weights[span.weights.clone()]
    }
}
