//! `tf.image.resize`, bit for bit.
//!
//! TensorFlow's result is cut toward zero on its way back to 8 bits, so the last bit of a float can
//! move a pixel. Every sum here therefore has TensorFlow's terms in TensorFlow's order, in float32.

#[cfg(target_arch = "x86_64")]
mod bilinear;
mod passes;
mod taps;

use feedmill_core::Element;

#[cfg(target_arch = "x86_64")]
pub(crate) use self::bilinear::BilinearSink;
pub(crate) use self::passes::ResizeSample;
use self::taps::AxisTaps;
use crate::{Image, ImageView, Rect, Size};

/// How TensorFlow blends pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are TensorFlow's")]
pub enum Method {
    Bilinear,
    Nearest,
    Bicubic,
    Area,
    Lanczos3,
    Lanczos5,
    Gaussian,
    MitchellCubic,
}

/// Which of TensorFlow's resize kernels a method runs.
#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    Nearest,
    /// Two taps, as `a + (b - a) * t`, across and then down.
    Linear,
    /// Across and then down, and scaled at the end.
    Area,
    /// Four taps from a table, down and then across.
    Cubic,
    /// A filter of any width, down and then across.
    Filter,
}

/// The taps for a window of a resized image.
pub(crate) struct ResizePlan {
    kernel: Kernel,
    rows: AxisTaps,
    columns: AxisTaps,
    /// What `Area` multiplies its sums by.
    scale: f32,
}

impl ResizePlan {
    /// Resizing `from` to `to`, then cropping to `window`, and then perhaps mirroring.
    pub fn new(
        from: Size,
        to: Size,
        method: Method,
        antialias: bool,
        window: Rect,
        mirrored: bool,
    ) -> ResizePlan {
        let kernel = match (method, antialias) {
            (Method::Nearest, _) => Kernel::Nearest,
            (Method::Area, _) => Kernel::Area,
            (Method::Bilinear, false) => Kernel::Linear,
            (Method::Bicubic, false) => Kernel::Cubic,
            _ => Kernel::Filter,
        };
        let axis = |from, to, outputs: &mut dyn Iterator<Item = usize>| {
            AxisTaps::new(kernel, method, antialias, from, to, outputs)
        };
        ResizePlan {
            kernel,
            rows: axis(from.height, to.height, &mut window.rows()),
            columns: match mirrored {
                true => axis(from.width, to.width, &mut window.columns().rev()),
                false => axis(from.width, to.width, &mut window.columns()),
            },
            scale: 1.0 / (taps::step(from.height, to.height) * taps::step(from.width, to.width)),
        }
    }

    /// The box of the source that the result depends on.
    pub fn needs(&self) -> Rect {
        Rect::spanning(self.rows.needs.clone(), self.columns.needs.clone())
    }

    fn size(&self) -> Size {
        Size::new(self.rows.len(), self.columns.len())
    }

    /// Whether the resize only picks pixels, which [`ResizePlan::pick`] does for any type.
    pub fn picks(&self) -> bool {
        self.kernel == Kernel::Nearest
    }

    /// The result of `nearest`, from the box that it needs.
    pub fn pick<T: Element>(&self, source: ImageView<T>) -> Image<T> {
        let channels = source.channels();
        let mut pixels = Vec::with_capacity(self.size().area() * channels);
        for row in self.rows.taps.iter().map(|tap| source.row(tap.at)) {
            for tap in &self.columns.taps {
                pixels.extend_from_slice(&row[tap.at * channels..][..channels]);
            }
        }
        Image::new(self.size(), channels, pixels)
    }

    /// The result of any other method, from the box that it needs.
    pub fn blend<T: ResizeSample>(&self, source: ImageView<T>) -> Image<T> {
        let mut image = Image::filled(self.size(), source.channels(), T::default());
        let out = image.pixels_mut();
        match self.kernel {
            Kernel::Linear => passes::linear(self, source, out),
            Kernel::Area => passes::across_then_down(self, source, out),
            _ => passes::down_then_across(self, source, out),
        }
        image
    }
}
