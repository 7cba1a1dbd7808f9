//! Which source pixels each output pixel takes along one axis, and with what weights.

use std::f32::consts::PI;
use std::ops::Range;

use super::{Kernel, Method};

#[derive(Clone, Copy)]
pub(super) struct Tap {
    /// The source pixel, counted from the start of [`AxisTaps::needs`].
    pub at: usize,
    pub weight: f32,
}

pub(super) struct AxisTaps {
    pub taps: Vec<Tap>,
    /// Where each output's taps start, and where the last one's end.
    bounds: Vec<usize>,
    pub needs: Range<usize>,
}

/// The source pixels for each output pixel.
pub(super) fn step(from: usize, to: usize) -> f32 {
    from as f32 / to as f32
}

impl AxisTaps {
    pub fn new(
        kernel: Kernel,
        method: Method,
        antialias: bool,
        from: usize,
        to: usize,
        outputs: &mut dyn Iterator<Item = usize>,
    ) -> AxisTaps {
        let (mut taps, mut bounds, step) = (Vec::new(), vec![0], step(from, to));
        taps.reserve(2 * outputs.size_hint().0);
        bounds.reserve(outputs.size_hint().0);
        let tap = |at: i64, weight| Tap { at: at.clamp(0, from as i64 - 1) as usize, weight };
        for output in outputs {
            let (first, centre) = (taps.len(), output as f32 + 0.5);
            let place = centre * step - 0.5;
            let (below, fraction) = (floor(place), place - floor(place) as f32);
            match kernel {
                Kernel::Nearest => taps.push(tap(floor(centre * step), 1.0)),
                Kernel::Linear => taps.extend([tap(below, fraction), tap(ceil(place), fraction)]),
                Kernel::Area => {
                    let (start, end) = (output as f32 * step, (output + 1) as f32 * step);
                    let pixels = floor(start)..ceil(end).max(floor(start) + 1);
                    taps.extend(pixels.map(|at| tap(at, overlap(at as f32, start, end, step))));
                }
                Kernel::Cubic => {
                    let weights = (below - 1..).zip(tabled_cubic(fraction));
                    let inside = weights.filter(|(at, _)| (0..from as i64).contains(at));
                    taps.extend(inside.map(|(at, weight)| tap(at, weight)));
                    normalize(&mut taps[first..]);
                }
                Kernel::Filter => {
                    let step = 1.0 / (to as f32 / from as f32);
                    let (place, width) =
                        (centre * step, if antialias { step.max(1.0) } else { 1.0 });
                    let reach = radius(method) * width;
                    let [start, end] = [ceil(place - reach - 0.5), floor(place + reach - 0.5)];
                    taps.extend((tap(start, 0.0).at..=tap(end, 0.0).at).map(|at| {
                        let distance = (at as f32 + 0.5 - place) * (1.0 / width);
                        Tap { at, weight: filter(method, distance.abs()) }
                    }));
                    normalize(&mut taps[first..]);
                }
            }
            bounds.push(taps.len());
        }
        let start = taps.iter().map(|tap| tap.at).min().unwrap_or(0);
        let end = taps.iter().map(|tap| tap.at).max().unwrap_or(0) + 1;
        taps.iter_mut().for_each(|tap| tap.at -= start);
        AxisTaps { taps, bounds, needs: start..end }
    }

    /// The number of outputs.
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Each output's taps.
    #[inline(always)]
    pub fn spans(&self) -> impl Iterator<Item = &[Tap]> {
        self.bounds.windows(2).map(|bounds| &self.taps[bounds[0]..bounds[1]])
    }
}

/// `f32::floor` is a call into the C library on the oldest x86-64, which builds must suit.
fn floor(x: f32) -> i64 {
    x as i64 - i64::from(x < (x as i64) as f32)
}

fn ceil(x: f32) -> i64 {
    -floor(-x)
}

fn normalize(taps: &mut [Tap]) {
    let sum = taps.iter().fold(0.0, |sum, tap| sum + tap.weight);
    let factor = if sum.abs() >= 1000.0 * f32::MIN_POSITIVE { 1.0 / sum } else { 0.0 };
    taps.iter_mut().for_each(|tap| tap.weight *= factor);
}

/// How much of the pixel at `at` lies between `start` and `end`, which are `step` apart.
fn overlap(at: f32, start: f32, end: f32, step: f32) -> f32 {
    match (at < start, at + 1.0 > end) {
        (true, true) => step,
        (true, false) => at + 1.0 - start,
        (false, true) => end - at,
        (false, false) => 1.0,
    }
}

/// Keys's cubic at the four pixels around a place, which is rounded to 1/1024 of a pixel.
fn tabled_cubic(fraction: f32) -> [f32; 4] {
    let t = f64::from((fraction * 1024.0).round_ties_even()) / 1024.0;
    let near = |x: f64| (1.5 * x - 2.5) * x * x + 1.0;
    let far = |x: f64| ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0;
    [far(1.0 + t), near(t), near(1.0 - t), far(2.0 - t)].map(|weight| weight as f32)
}

fn radius(method: Method) -> f32 {
    match method {
        Method::Gaussian => 1.5,
        Method::Bicubic | Method::MitchellCubic => 2.0,
        Method::Lanczos3 => 3.0,
        Method::Lanczos5 => 5.0,
        Method::Bilinear | Method::Nearest | Method::Area => 1.0,
    }
}

/// The filter's height at a distance `x` from its centre.
fn filter(method: Method, x: f32) -> f32 {
    let (radius, lanczos) = (radius(method), matches!(method, Method::Lanczos3 | Method::Lanczos5));
    let cubic = |[a, b, c, d]: [f32; 4]| ((a * x + b) * x + c) * x + d;
    match method {
        _ if x > radius || (x == radius && !lanczos) => 0.0,
        _ if lanczos && f64::from(x) <= 1e-3 => 1.0,
        _ if lanczos => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
        Method::Gaussian => (f64::from(-x * x) * 2.0).exp() as f32,
        Method::Bicubic if x < 1.0 => cubic([1.5, -2.5, 0.0, 1.0]),
        Method::Bicubic => cubic([-0.5, 2.5, -4.0, 2.0]),
        Method::MitchellCubic if x < 1.0 => cubic([7.0 / 6.0, -2.0, 0.0, 8.0 / 9.0]),
        Method::MitchellCubic => cubic([-7.0 / 18.0, 2.0, -10.0 / 3.0, 16.0 / 9.0]),
        _ => 1.0 - x,
    }
}
