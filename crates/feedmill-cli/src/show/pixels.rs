//! Turns an array of any layout and scale back into the picture that it stands for.

use feedmill::{Array, DType, Value};
use feedmill_core::{Element, with_items};
use feedmill_image::pillow::{self, Filter};
use feedmill_image::{Alpha, DecodeOptions, Image, ImageFormat, Size};

/// How an image's values become those of the screen. The default leaves them as they are.
#[derive(Clone, Default)]
pub(super) struct Levels {
    /// A factor and an offset for each channel.
    lines: Vec<[f64; 2]>,
    blue_first: bool,
}

impl Levels {
    fn apply(&self, value: f64, channel: usize) -> f64 {
        self.lines.get(channel).map_or(value, |[factor, offset]| value * factor + offset)
    }
}

/// An array that holds one image, or several.
#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    array: &'a Array,
    pub size: Size,
    channels: usize,
    channels_first: bool,
}

/// What a value that is no number is drawn as.
const NOT_A_NUMBER: [u8; 3] = [255, 0, 255];

impl<'a> Pixels<'a> {
    pub fn of(value: &'a Value) -> Option<Pixels<'a>> {
        let Value::Array(array) = value else { return None };
        let is_bytes = array.dtype() == DType::U8;
        let (size, channels, channels_first) = match *array.shape() {
            _ if !is_bytes && !array.dtype().is_float() || array.data().is_empty() => return None,
            [.., height @ (2..), width @ (2..), channels @ (1 | 3 | 4)] => {
                (Size::new(height, width), channels, false)
            }
            [.., channels @ (1 | 3 | 4), height @ (2..), width @ (2..)] => {
                (Size::new(height, width), channels, true)
            }
            [height @ (8..), width @ (8..)] if is_bytes => (Size::new(height, width), 1, false),
            _ => return None,
        };
        Some(Pixels { array, size, channels, channels_first })
    }

    /// The image file that a value holds, and its format.
    pub fn file(value: &Value) -> Option<(&[u8], ImageFormat)> {
        let bytes = feedmill_image::encoded(value).ok()?;
        Some((bytes, ImageFormat::of(bytes)?))
    }

    /// How many images it holds.
    pub fn count(&self) -> usize {
        self.array.data().len() / (self.size.area() * self.channels)
    }

    /// Passes each value of one image to `visit`, with its pixel and its channel in RGB.
    fn each(&self, image: usize, blue_first: bool, mut visit: impl FnMut(usize, usize, f64)) {
        let (area, channels) = (self.size.area(), self.channels);
        with_items!(self.array.data(), items => {
            for (at, item) in items[image * area * channels..][..area * channels].iter().enumerate() {
                let (pixel, channel) = match self.channels_first {
                    true => (at % area, at / area),
                    false => (at / channels, at % channels),
                };
                let swapped = blue_first && channels == 3;
                visit(pixel, if swapped { 2 - channel } else { channel }, item.to_f64());
            }
        });
    }

    /// The least and the greatest finite value of each channel.
    fn ranges(&self, blue_first: bool) -> Vec<[f64; 2]> {
        let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; self.channels];
        for image in 0..self.count() {
            self.each(image, blue_first, |_, channel, value| {
                let [least, most] = ranges[channel];
                if value.is_finite() {
                    ranges[channel] = [least.min(value), most.max(value)];
                }
            });
        }
        ranges
    }

    /// The levels that undo whatever scaled these values.
    ///
    /// A step that keeps the size of the image it `read` is taken to keep each channel's extremes,
    /// which undoes any mean and deviation exactly. After another step, the `old` levels hold if
    /// they still fit. Failing both, the range of the values is all that there is to go by.
    pub fn levels(&self, old: Option<(Pixels, &Levels)>, read: bool, swaps: bool) -> Levels {
        let blue_first = swaps || old.is_some_and(|(_, levels)| levels.blue_first);
        if self.array.dtype() == DType::U8 {
            return Levels { lines: Vec::new(), blue_first };
        }
        let ranges = self.ranges(blue_first);
        let line = |[least, most]: [f64; 2], [low, high]: [f64; 2]| {
            let factor = if most > least { (high - low) / (most - least) } else { 0.0 };
            [factor, low - least * factor]
        };
        let (least, most) = ranges
            .iter()
            .fold((0.0, 0.0), |(least, most), [low, high]| (low.min(least), high.max(most)));
        if let Some((old, levels)) = old.filter(|(old, _)| old.channels == self.channels) {
            if read && old.size == self.size {
                let shown = old.ranges(levels.blue_first).into_iter().enumerate();
                let shown = shown.map(|(channel, range)| range.map(|v| levels.apply(v, channel)));
                let lines = ranges.into_iter().zip(shown).map(|(own, shown)| line(own, shown));
                return Levels { lines: lines.collect(), blue_first };
            }
            let [low, high] = [least, most].map(|value| levels.apply(value, 0));
            if low > -128.0 && (8.0..384.0).contains(&high) {
                return Levels { blue_first, ..levels.clone() };
            }
        }
        let usual = [[0.0, 1.0], [-1.0, 1.0], [0.0, 255.0]];
        let range = usual.into_iter().find(|[low, high]| *low <= least && most <= *high);
        let line = line(range.unwrap_or([least, most]), [0.0, 255.0]);
        Levels { lines: vec![line; self.channels], blue_first }
    }

    /// One of its images in RGB. Alpha is left out.
    pub fn rgb(&self, image: usize, levels: &Levels) -> Image {
        let guessed = (levels.lines.is_empty() && self.array.dtype().is_float())
            .then(|| self.levels(None, false, false));
        let levels = guessed.as_ref().unwrap_or(levels);
        let (mut rgb, mut broken) = (vec![[0; 3]; self.size.area()], Vec::new());
        self.each(image, levels.blue_first, |pixel, channel, value| {
            let level = levels.apply(value, channel).round() as u8;
            broken.extend(value.is_nan().then_some(pixel));
            match (self.channels, channel) {
                (1, _) => rgb[pixel] = [level; 3],
                (_, ..3) => rgb[pixel][channel] = level,
                _ => {}
            }
        });
        broken.into_iter().for_each(|pixel| rgb[pixel] = NOT_A_NUMBER);
        Image::new(self.size, 3, rgb.into_flattened())
    }
}

/// The first image that a value holds, as a file or as an array.
pub(super) fn first_image(value: &Value, levels: &Levels) -> Option<Image> {
    let options = DecodeOptions { alpha: Alpha::OverWhite, ..DecodeOptions::default() };
    match Pixels::file(value) {
        Some((bytes, _)) => feedmill_image::decode(bytes, &options).ok(),
        None => Some(Pixels::of(value)?.rgb(0, levels)),
    }
}

/// `size` in its own proportions, as large as fits in `bounds`.
pub(super) fn fit(size: Size, bounds: Size) -> Size {
    let share = |bound: usize, side: usize| bound as f64 / side.max(1) as f64;
    let scale = share(bounds.height, size.height).min(share(bounds.width, size.width));
    let side = |side: usize| ((side as f64 * scale).round() as usize).max(1);
    Size::new(side(size.height), side(size.width))
}

pub(super) fn resized(image: &Image, to: Size) -> Image {
    let Size { height, width } = image.size();
    let (shape, sides) = ([height, width, 3], [to.height, to.width]);
    Image::new(to, 3, pillow::resize(image.pixels(), shape, sides, Filter::Bilinear))
}
