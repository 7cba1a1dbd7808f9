//! The types of the image ops' arguments.

use feedmill_core::{Error, Result};
use feedmill_op::{choices, from_arg};

/// A number for all channels, or one for each.
pub(crate) struct PerChannel(pub Vec<f32>);

/// How many channels `decode` gives.
pub(super) struct Channels(pub usize);

/// A share of an area, in percent.
#[derive(Clone, Copy)]
pub(super) struct Percent(pub f64);

/// A width over a height.
#[derive(Clone, Copy)]
pub(super) struct Ratio(pub f32);

/// The least and the greatest width over height.
#[derive(Clone, Copy)]
pub(super) struct Ratios(pub [Ratio; 2]);

impl PerChannel {
    /// The number of each of an image's channels.
    pub fn spread(&self, name: &str, channels: usize) -> Result<Vec<f32>> {
        match self.0[..] {
            [all] => Ok(vec![all; channels]),
            _ if self.0.len() == channels => Ok(self.0.clone()),
            _ => Err(Error::data(format!(
                "`{name}` is for {} channels, but the last axis has {channels}",
                self.0.len()
            ))),
        }
    }
}

from_arg!(PerChannel, "a number, or one a channel", "float | Sequence[float]", |value| {
    let numbers = value.items().unwrap_or(std::slice::from_ref(value)).iter();
    let numbers: Option<Vec<_>> = numbers.map(|n| f64::from_arg(n).map(|n| n as f32)).collect();
    numbers.filter(|numbers| !numbers.is_empty()).map(PerChannel)
});
from_arg!(Percent, "a percentage, from 1 to 100", "float", |value| {
    f64::from_arg(value).filter(|&share| share > 0.0 && share <= 100.0).map(Percent)
});
from_arg!(Ratio, "a number above 0", "float", |value| {
    f64::from_arg(value).map(|r| r as f32).filter(|&r| r > 0.0 && r.is_finite()).map(Ratio)
});
from_arg!(Ratios, "two numbers above 0", "Sequence[float]", |value| {
    let [least, most] = value.items()? else { return None };
    Some(Ratios([Ratio::from_arg(least)?, Ratio::from_arg(most)?]))
});

choices!(Channels { 0 => Channels(0), 1 => Channels(1), 3 => Channels(3), 4 => Channels(4) });
