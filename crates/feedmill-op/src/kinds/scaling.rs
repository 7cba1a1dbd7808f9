//! What a step that scales an image's values takes those values to be.
//!
//! Pixels are levels from 0 to 255 or fractions from 0 to 1, and arguments for the one make
//! nonsense of the other. The schema follows each image's range from step to step.
//! Where it cannot, the step looks at the image itself.

use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::{DType, Error, Result};
use feedmill_image::Chain;

use crate::schema::Interval;

/// Ranges this many times apart in width are in different units.
const OTHER_UNIT: f64 = 16.0;

/// A step's arguments, as far as they tell the unit.
pub enum ScalingArguments {
    /// Maps one span onto another.
    Spans {
        /// The values that come in.
        from: Interval,
        /// The values that go out.
        to: Interval,
        /// Whether values outside `from` are clipped.
        clips: bool,
    },
    /// Gives `(value * rescale - mean) / std`.
    Moments {
        /// One mean, or one for each channel.
        mean: Vec<f32>,
        /// One deviation, or one for each channel.
        std: Vec<f32>,
        /// The factor, which only `normalize` has.
        rescale: Option<f64>,
    },
}

pub(crate) struct Scaling {
    arguments: ScalingArguments,
    /// Whether the schema has shown that the images suit the arguments.
    vouched: AtomicBool,
    /// Whether the arguments suit levels, and fractions.
    suits: (bool, bool),
}

impl ScalingArguments {
    fn suit(&self, span: Interval) -> bool {
        match self {
            ScalingArguments::Spans { from, clips, .. } => {
                let is_for_fractions = from.1 <= 2.0 && span.width() > OTHER_UNIT * from.width();
                from.width() < OTHER_UNIT * span.width() && (*clips || !is_for_fractions)
            }
            ScalingArguments::Moments { mean, std, rescale } => {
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
    pub fn new(arguments: ScalingArguments) -> Scaling {
        let suits = (arguments.suit(Interval::LEVELS), arguments.suit(Interval(0.0, 1.0)));
        Scaling { arguments, vouched: AtomicBool::new(false), suits }
    }

    /// Refuses images of this span, if the arguments are in another unit.
    pub fn check(&self, span: Interval) -> Result<()> {
        if self.arguments.suit(span) { Ok(()) } else { Err(self.mismatch(span)) }
    }

    /// Lets the step skip its own check of each image.
    pub fn vouch(&self) {
        self.vouched.store(true, Ordering::Relaxed);
    }

    /// As [`Scaling::check`], for an image whose span only its type and its values tell.
    #[inline]
    pub fn check_image(&self, image: &Chain) -> Result<()> {
        match self.suits {
            _ if self.vouched.load(Ordering::Relaxed) => Ok(()),
            (false, true) if image.dtype() == DType::U8 && image.stored_span(1.0).is_none() => {
                Err(self.mismatch(Interval::LEVELS))
            }
            (true, false) if image.dtype().is_float() => match image.stored_span(3.0) {
                // Levels can be this small too, but only in an image that is all but black.
                Some((low, high, true)) if low < 0.0 || high <= 1.0 => {
                    Err(self.mismatch(Interval(low, high)))
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// The span afterwards, as far as that of the images that come in is known.
    pub fn apply(&self, span: Option<Interval>) -> Option<Interval> {
        match &self.arguments {
            ScalingArguments::Spans { to, .. } => Some(*to),
            ScalingArguments::Moments { mean, std, rescale } => {
                let Interval(low, high) = span.or(self.suits.0.then_some(Interval::LEVELS))?;
                let channels = mean.iter().cycle().zip(std.iter().cycle());
                let ends = channels.take(mean.len().max(std.len())).flat_map(|(&mean, &std)| {
                    let scaled = |end| end * rescale.unwrap_or(1.0) - f64::from(mean);
                    [low, high].map(|end| scaled(end) / f64::from(std))
                });
                Some(Interval::around(ends))
            }
        }
    }

    fn mismatch(&self, span: Interval) -> Error {
        const ONCE: &str = "scale the image once: leave out this step, or the one that came before";
        let is_scaled = span.width() < OTHER_UNIT;
        let (takes, help) = match (&self.arguments, self.suits) {
            (ScalingArguments::Spans { from, .. }, _) => (
                format!("`in_min` and `in_max` are for values from {from}"),
                if is_scaled {
                    "scale the image once, or say what comes in with `in_min` and `in_max`"
                } else {
                    "leave `in_min` and `in_max` out for an 8-bit image; for a mask of zeros and \
                     ones, add `clip_values=True`"
                },
            ),
            (ScalingArguments::Moments { rescale, .. }, (true, _)) => (
                "this step takes values from 0 to 255".into(),
                match rescale {
                    Some(factor) if *factor < 1.0 && span.0 >= 0.0 && span.1 <= 1.0 => {
                        "`normalize` divides by 255 itself: leave out the scaling before it, or \
                         pass `rescale=1`"
                    }
                    _ => ONCE,
                },
            ),
            (ScalingArguments::Moments { .. }, _) if is_scaled => {
                ("`mean` and `std` are for values in another range".into(), ONCE)
            }
            (ScalingArguments::Moments { rescale: Some(_), .. }, _) => (
                "`mean`, `std` and `rescale` are for values in another range".into(),
                "give `mean` and `std` as fractions such as 0.485 and 0.229 and leave `rescale` \
                 out, or as levels such as 123.7 and 58.4 with `rescale=1`",
            ),
            (ScalingArguments::Moments { rescale: None, .. }, _) => (
                "`mean` and `std` are for values in another range".into(),
                "give them as levels such as 123.7 and 58.4, or use `normalize`, which takes \
                 fractions such as 0.485 and 0.229",
            ),
        };
        Error::recipe(format!("{takes}, and the image has values from {span}")).hint(help)
    }
}
