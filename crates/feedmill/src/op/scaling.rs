//! What a step that scales an image's values takes those values to be.
//!
//! Pixels are levels from 0 to 255 or fractions from 0 to 1, and arguments for the one make
//! nonsense of the other. The planner follows each image's range from step to step
//! (`plan/flow/scales.rs`). Where it cannot, the step looks at the image itself.

use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::{DType, Error, Result};
use feedmill_image::Chain;

/// The least and the greatest value that an image can have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Span(pub f64, pub f64);

/// Spans this many times apart in width are in different units.
const OTHER_UNIT: f64 = 16.0;

impl Span {
    /// That of a decoded image.
    pub const LEVELS: Span = Span(0.0, 255.0);

    fn width(self) -> f64 {
        self.1 - self.0
    }

    /// The smallest that holds all `values`.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Span {
        let widen = |Span(low, high), value: f64| Span(low.min(value), high.max(value));
        values.into_iter().fold(Span(f64::INFINITY, f64::NEG_INFINITY), widen)
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rounded = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
        write!(f, "{} to {}", rounded(self.0), rounded(self.1))
    }
}

/// A step's arguments, as far as they tell the unit.
pub(crate) enum Arguments {
    /// Maps one span onto another.
    Spans { from: Span, to: Span, clips: bool },
    /// Gives `(value * rescale - mean) / std`. Only `normalize` has a `rescale`.
    Moments { mean: Vec<f32>, std: Vec<f32>, rescale: Option<f64> },
}

pub(crate) struct Scaling {
    arguments: Arguments,
    /// Whether the planner has seen that the images suit it.
    vouched: AtomicBool,
    /// Whether the arguments suit levels, and fractions.
    suits: (bool, bool),
}

impl Arguments {
    fn suit(&self, span: Span) -> bool {
        match self {
            Arguments::Spans { from, clips, .. } => {
                let is_for_fractions = from.1 <= 2.0 && span.width() > OTHER_UNIT * from.width();
                from.width() < OTHER_UNIT * span.width() && (*clips || !is_for_fractions)
            }
            Arguments::Moments { mean, std, rescale } => {
                // A little under one level, since Caffe's models take a deviation of just one.
                let (rescale, level) = (rescale.unwrap_or(1.0), span.width() / 300.0);
                let largest = |numbers: &[f32]| {
                    numbers.iter().fold(0.0, |most, n| f64::from(n.abs()).max(most)) / rescale.abs()
                };
                let (mean, std) = (largest(mean), largest(std));
                let is_centred = span.0 < -span.width() / 4.0;
                (mean == 0.0 || !is_centred && (level..=span.1).contains(&mean))
                    && (level..=4.0 * span.width()).contains(&std)
            }
        }
    }
}

impl Scaling {
    pub fn new(arguments: Arguments) -> Scaling {
        let suits = (arguments.suit(Span::LEVELS), arguments.suit(Span(0.0, 1.0)));
        Scaling { arguments, vouched: AtomicBool::new(false), suits }
    }

    /// Refuses images of this span, if the arguments are in another unit.
    pub fn check(&self, span: Span) -> Result<()> {
        if self.arguments.suit(span) { Ok(()) } else { Err(self.mismatch(span)) }
    }

    /// Spares the step its own look at each image.
    pub fn vouch(&self) {
        self.vouched.store(true, Ordering::Relaxed);
    }

    /// As [`Scaling::check`], for an image whose span only its type and its values tell.
    #[inline]
    pub fn check_image(&self, image: &Chain) -> Result<()> {
        match self.suits {
            _ if self.vouched.load(Ordering::Relaxed) => Ok(()),
            (false, true) if image.dtype() == DType::U8 && image.stored_span(1.0).is_none() => {
                Err(self.mismatch(Span::LEVELS))
            }
            (true, false) if image.dtype().is_float() => match image.stored_span(3.0) {
                // Levels can be this small too, but only in an image that is all but black.
                Some((low, high, true)) if low < 0.0 || high <= 1.0 => {
                    Err(self.mismatch(Span(low, high)))
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// The span afterwards, as far as that of the images that come in is known.
    pub fn apply(&self, span: Option<Span>) -> Option<Span> {
        match &self.arguments {
            Arguments::Spans { to, .. } => Some(*to),
            Arguments::Moments { mean, std, rescale } => {
                let Span(low, high) = span.or(self.suits.0.then_some(Span::LEVELS))?;
                let channels = mean.iter().cycle().zip(std.iter().cycle());
                let ends = channels.take(mean.len().max(std.len())).flat_map(|(&mean, &std)| {
                    let scaled = |end| end * rescale.unwrap_or(1.0) - f64::from(mean);
                    [low, high].map(|end| scaled(end) / f64::from(std))
                });
                Some(Span::around(ends))
            }
        }
    }

    fn mismatch(&self, span: Span) -> Error {
        const ONCE: &str = "scale the image once: leave out this step, or the one that came before";
        let is_scaled = span.width() < OTHER_UNIT;
        let (takes, help) = match (&self.arguments, self.suits) {
            (Arguments::Spans { from, .. }, _) => (
                format!("`in_min` and `in_max` are for values from {from}"),
                if is_scaled {
                    "scale the image once, or say what comes in with `in_min` and `in_max`"
                } else {
                    "leave `in_min` and `in_max` out for an 8-bit image; for a mask of zeros and \
                     ones, add `clip_values=True`"
                },
            ),
            (Arguments::Moments { rescale, .. }, (true, _)) => (
                "this step takes values from 0 to 255".into(),
                match rescale {
                    Some(factor) if *factor < 1.0 && span.0 >= 0.0 && span.1 <= 1.0 => {
                        "`normalize` divides by 255 itself: leave out the scaling before it, or \
                         pass `rescale=1`"
                    }
                    _ => ONCE,
                },
            ),
            (Arguments::Moments { .. }, _) if is_scaled => {
                ("`mean` and `std` are for values in another range".into(), ONCE)
            }
            (Arguments::Moments { rescale: Some(_), .. }, _) => (
                "`mean`, `std` and `rescale` are for values in another range".into(),
                "give `mean` and `std` as fractions such as 0.485 and 0.229 and leave `rescale` \
                 out, or as levels such as 123.7 and 58.4 with `rescale=1`",
            ),
            (Arguments::Moments { rescale: None, .. }, _) => (
                "`mean` and `std` are for values in another range".into(),
                "give them as levels such as 123.7 and 58.4, or use `normalize`, which takes \
                 fractions such as 0.485 and 0.229",
            ),
        };
        Error::recipe(format!("{takes}, and the image has values from {span}")).hint(help)
    }
}
