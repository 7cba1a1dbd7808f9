//! Turns samples as a file stores them into the channels that were asked for.

use feedmill_core::{Error, Result};

use super::{Alpha, DecodeOptions};
use crate::{Image, Rect, Size};

/// What the samples of a pixel mean.
pub(crate) enum ColourModel {
    /// Grey, grey and alpha, RGB or RGBA, by their number.
    Direct(usize),
    /// Amounts of ink, from 0 for none.
    Cmyk,
    /// Luma and chroma, as in JPEG.
    YCbCr,
    /// An index into `colours`, which are RGBA and stand for this many channels.
    Indexed { colours: Box<[[u8; 4]; 256]>, channels: usize },
}

impl ColourModel {
    /// A palette. An index past its end is black.
    pub fn palette(entries: impl Iterator<Item = [u8; 4]>, channels: usize) -> ColourModel {
        let mut colours = Box::new([[0, 0, 0, 255]; 256]);
        colours.iter_mut().zip(entries).for_each(|(colour, entry)| *colour = entry);
        ColourModel::Indexed { colours, channels }
    }

    /// Grey from black to white, in so many bits.
    pub fn grey(bits: usize) -> ColourModel {
        if bits >= 8 {
            return ColourModel::Direct(1);
        }
        let white = (1 << bits) - 1;
        ColourModel::palette((0..=white).map(|n| n * (255 / white)).map(|v| [v, v, v, 255]), 1)
    }
}

/// A whole decoded image. Rows start at a byte, and small samples fill a byte from its top.
pub(crate) struct Samples {
    pub size: Size,
    /// 8, or 1, 2 or 4 for [`ColourModel::Indexed`].
    pub bits: usize,
    pub model: ColourModel,
    pub data: Vec<u8>,
}

impl Samples {
    pub fn convert(self, region: Rect, options: &DecodeOptions) -> Result<Image> {
        let (samples, stored) = match self.model {
            ColourModel::Direct(channels) => (channels, channels),
            ColourModel::Cmyk => (4, 3),
            ColourModel::YCbCr => (3, 3),
            ColourModel::Indexed { channels, .. } => (1, channels),
        };
        let stride = (self.size.width * samples * self.bits).div_ceil(8);
        if self.data.len() != stride * self.size.height || !region.fits(self.size) {
            return Err(Error::data("the image's pixels do not match its header"));
        }
        let channels = if options.channels == 0 { stored } else { options.channels };
        if matches!(self.model, ColourModel::Direct(n) if n == channels) && region.size == self.size
        {
            return Ok(Image::new(self.size, channels, self.data));
        }
        let rows = self.data.chunks_exact(stride).skip(region.top).take(region.size.height);
        let pixels = match channels {
            1 => self.convert_rows::<1>(rows, region, options),
            2 => self.convert_rows::<2>(rows, region, options),
            3 => self.convert_rows::<3>(rows, region, options),
            4 => self.convert_rows::<4>(rows, region, options),
            _ => return Err(Error::recipe(format!("an image cannot have {channels} channels"))),
        };
        Ok(Image::new(region.size, channels, pixels))
    }

    fn convert_rows<'a, const N: usize>(
        &self,
        rows: impl Iterator<Item = &'a [u8]>,
        region: Rect,
        options: &DecodeOptions,
    ) -> Vec<u8> {
        let mut out: Vec<[u8; N]> = Vec::with_capacity(region.size.area());
        let pixel = |rgba| from_rgba::<N>(rgba, options);
        macro_rules! each {
            ($samples:literal, $convert:expr) => {
                for row in rows {
                    let row = &row.as_chunks::<$samples>().0[region.columns()];
                    out.extend(row.iter().copied().map($convert));
                }
            };
        }
        match &self.model {
            ColourModel::Direct(1) if N % 2 == 1 => each!(1, |[v]| [v; N]),
            ColourModel::Direct(1) => each!(1, |[v]| pixel([v, v, v, 255])),
            ColourModel::Direct(2) => each!(2, |[v, a]| pixel([v, v, v, a])),
            ColourModel::Direct(3) => each!(3, |[r, g, b]| pixel([r, g, b, 255])),
            ColourModel::Direct(_) => each!(4, pixel),
            ColourModel::Cmyk => each!(4, |inks| pixel(from_inks(inks, options.precise))),
            ColourModel::YCbCr => each!(3, |samples| pixel(from_luma_and_chroma(samples))),
            ColourModel::Indexed { colours, .. } => {
                let colours = colours.map(pixel);
                match self.bits {
                    1 => unpack::<8, N>(rows, region, &colours, &mut out),
                    2 => unpack::<4, N>(rows, region, &colours, &mut out),
                    4 => unpack::<2, N>(rows, region, &colours, &mut out),
                    _ => each!(1, |[index]| colours[usize::from(index)]),
                }
            }
        }
        out.into_flattened()
    }
}

/// Expands rows of `K` indexes a byte, a byte at a time.
fn unpack<'a, const K: usize, const N: usize>(
    rows: impl Iterator<Item = &'a [u8]>,
    region: Rect,
    colours: &[[u8; N]; 256],
    out: &mut Vec<[u8; N]>,
) {
    let index = |byte: usize, at: usize| (byte >> (8 / K * (K - 1 - at))) & ((1 << (8 / K)) - 1);
    let table: [[[u8; N]; K]; 256] =
        std::array::from_fn(|byte| std::array::from_fn(|at| colours[index(byte, at)]));
    let mut line = Vec::new();
    for row in rows {
        line.clear();
        line.extend(row.iter().map(|&byte| table[usize::from(byte)]));
        out.extend_from_slice(&line.as_flattened()[region.columns()]);
    }
}

/// `a * b / 255`, rounded.
#[inline]
fn times(a: u8, b: u8) -> u8 {
    ((u32::from(a) * u32::from(b) + 127) / 255) as u8
}

/// Converts CMYK to RGBA. Pillow rounds, and TensorFlow truncates.
#[inline]
fn from_inks([c, m, y, k]: [u8; 4], precise: bool) -> [u8; 4] {
    let cut = |ink: u8| (u32::from(!ink) * u32::from(!k) / 255) as u8;
    let [r, g, b] = [c, m, y].map(|ink| if precise { times(!ink, !k) } else { cut(ink) });
    [r, g, b, 255]
}

#[inline]
fn from_luma_and_chroma([y, cb, cr]: [u8; 3]) -> [u8; 4] {
    let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
    let level = |chroma: i32| (i32::from(y) + ((chroma + 0x8000) >> 16)).clamp(0, 255) as u8;
    [level(91881 * cr), level(-22554 * cb - 46802 * cr), level(116130 * cb), 255]
}

#[inline(always)]
pub(super) fn from_rgba<const N: usize>([r, g, b, a]: [u8; 4], options: &DecodeOptions) -> [u8; N] {
    let flatten = N % 2 == 1 && options.alpha == Alpha::OverWhite;
    let rgb = if flatten { [r, g, b].map(|v| times(v, a) + !a) } else { [r, g, b] };
    let [r, g, b] = rgb.map(u32::from);
    // ITU-R 601 luma, as Pillow rounds it or as libpng does under TensorFlow.
    let grey = match options.precise {
        true => (19595 * r + 38470 * g + 7471 * b + 0x8000) >> 16,
        false => (9797 * r + 19234 * g + 3737 * b) >> 15,
    };
    let all = if N <= 2 { [grey as u8, a, 0, 0] } else { [rgb[0], rgb[1], rgb[2], a] };
    std::array::from_fn(|at| all[at])
}
