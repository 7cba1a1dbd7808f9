//! The distributions that the augmentations draw from. Saved states rely on their use of the draws.

use std::f64::consts::TAU;

use feedmill_core::random::Rng;

/// The least and the greatest value of something that is drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds(pub f64, pub f64);

impl Bounds {
    /// A uniform draw.
    pub fn uniform(self, rng: &mut Rng) -> f64 {
        self.0 + (self.1 - self.0) * rng.unit()
    }

    /// A draw whose logarithm is uniform.
    pub fn log_uniform(self, rng: &mut Rng) -> f64 {
        Bounds(self.0.ln(), self.1.ln()).uniform(rng).exp()
    }
}

/// The logarithm of a uniform draw, which is never that of 0.
fn log_of_unit(rng: &mut Rng) -> f64 {
    (1.0 - rng.unit()).ln()
}

/// A standard normal draw, by Box and Muller's method.
pub fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * log_of_unit(rng)).sqrt() * (TAU * rng.unit()).cos()
}

/// The logarithm of a gamma draw, by Marsaglia and Tsang's method. The draw itself would underflow
/// for a small shape.
fn log_gamma(shape: f64, rng: &mut Rng) -> f64 {
    let scale = shape + 2.0 / 3.0;
    loop {
        let x = normal(rng);
        let cube = (1.0 + x / (9.0 * scale).sqrt()).powi(3);
        if cube > 0.0 && log_of_unit(rng) < 0.5 * x * x + scale * (1.0 - cube + cube.ln()) {
            // That was a draw for `shape + 1`, which the last term brings down.
            return (scale * cube).ln() + log_of_unit(rng) / shape;
        }
    }
}

/// A draw from Beta(`alpha`, `alpha`), for a finite `alpha` above 0.
pub fn beta(alpha: f64, rng: &mut Rng) -> f64 {
    1.0 / (1.0 + (log_gamma(alpha, rng) - log_gamma(alpha, rng)).exp())
}

/// Standard normal noise in bulk: each value is one of 4,096 equally likely quantiles.
pub struct Noise(Box<[f32; 4096]>);

impl Noise {
    pub fn new() -> Noise {
        const STEP: f64 = 1e-4;
        let (mut quantiles, mut x, mut mass) = (Box::new([0.0; 4096]), 0.0, 0.0);
        for (at, pair) in quantiles.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            while mass < (at as f64 + 0.5) / 4096.0 {
                mass += STEP * (-0.5 * (x + STEP / 2.0).powi(2)).exp() / TAU.sqrt();
                x += STEP;
            }
            *pair = [x as f32, -x as f32];
        }
        Noise(quantiles)
    }

    pub fn fill(&self, values: &mut [f32], rng: &mut Rng) {
        for five in values.chunks_mut(5) {
            let mut bits = rng.bits();
            for value in five {
                *value = self.0[(bits % 4096) as usize];
                bits >>= 12;
            }
        }
    }
}
