//! Reads a page's samples through the `tiff` crate, and says what they mean.

use std::borrow::Cow;

use feedmill_core::Result;
use tiff::decoder::ifd::Value;
use tiff::decoder::{DecodingResult, Limits};
use tiff::tags::Tag;

use super::rewrite::{needs_unpacking, set_tag, unpack};
use super::{TiffPage, broken, open};
use crate::decode::samples::{ColourModel, Samples};
use crate::{ImageFormat, Size};

// Photometric interpretations.
pub(super) const WHITE_IS_ZERO: u16 = 0;
pub(super) const BLACK_IS_ZERO: u16 = 1;
const RGB: u16 = 2;
const PALETTE: u16 = 3;
const CMYK: u16 = 5;
const YCBCR: u16 = 6;

// What an extra sample is.
const PREMULTIPLIED_ALPHA: u16 = 1;
const ALPHA: u16 = 2;

const JPEG_COMPRESSION: u16 = 7;
const INK_SET: Tag = Tag::Unknown(332);
const REFERENCE_BLACK_WHITE: Tag = Tag::Unknown(532);

/// What the tags say of each pixel.
struct Pixel {
    photometric: u16,
    bits: usize,
    /// All of its samples: those of its colour, then any extra ones.
    samples: usize,
    first_extra: Option<u16>,
}

fn unsupported(what: impl std::fmt::Display) -> feedmill_core::Error {
    ImageFormat::Tiff
        .broken(format_args!("{what} is not supported"))
        .hint("convert the file to PNG")
}

impl Pixel {
    fn of(page: &mut TiffPage) -> Result<Pixel> {
        let mut first = |tag| page.find_tag_unsigned_vec(tag).map(|all| all?.first().copied());
        let mut tag = |tag| -> Result<Option<u16>> { first(tag).map_err(broken) };
        Ok(Pixel {
            photometric: tag(Tag::PhotometricInterpretation)?.unwrap_or(WHITE_IS_ZERO),
            bits: tag(Tag::BitsPerSample)?.unwrap_or(1).into(),
            samples: tag(Tag::SamplesPerPixel)?.unwrap_or(1).into(),
            first_extra: tag(Tag::ExtraSamples)?,
        })
    }

    /// What the samples mean, and how many of them count.
    fn model(&self, page: &mut TiffPage) -> Result<(ColourModel, usize)> {
        let Pixel { photometric, bits, samples, first_extra } = *self;
        // A sample that is left over, and that no tag explains, is alpha.
        let has_alpha = first_extra.is_none_or(|kind| matches!(kind, PREMULTIPLIED_ALPHA | ALPHA));
        let with_alpha = |colours: usize| {
            let used = colours + usize::from(has_alpha && samples > colours);
            (ColourModel::Direct(used), used)
        };
        Ok(match (photometric, bits, samples) {
            (WHITE_IS_ZERO | BLACK_IS_ZERO, 1 | 2 | 4 | 8 | 16, 1) => (ColourModel::grey(bits), 1),
            (BLACK_IS_ZERO, 8 | 16, 2) => with_alpha(1),
            (RGB, 8 | 16, 3..=8) => with_alpha(3),
            (PALETTE, 1 | 2 | 4 | 8, 1) => (palette(page)?, 1),
            (PALETTE, 8, 2) => (palette(page)?, with_alpha(1).1),
            (CMYK, 8 | 16, 4..=8) if samples == 4 || !has_alpha => {
                if page.get_tag_unsigned::<u16>(INK_SET).is_ok_and(|set| set != 1) {
                    return Err(unsupported("a set of inks other than CMYK"));
                }
                (ColourModel::Cmyk, 4)
            }
            (YCBCR, 8, 3) if has_full_range(page) => (ColourModel::YCbCr, 3),
            (YCBCR, 8, 3) => return Err(unsupported("YCbCr of a narrowed range")),
            _ => {
                let kind = match photometric {
                    WHITE_IS_ZERO | BLACK_IS_ZERO => "grey",
                    RGB => "RGB",
                    PALETTE => "palette",
                    CMYK => "CMYK",
                    YCBCR => "YCbCr",
                    8..=10 => "Lab",
                    _ => "mask",
                };
                return Err(unsupported(format_args!("a {kind} pixel of {samples} x {bits} bits")));
            }
        })
    }
}

fn palette(page: &mut TiffPage) -> Result<ColourModel> {
    let map = page.get_tag_u16_vec(Tag::ColorMap).map_err(broken)?;
    let colour = |at| [0, 1, 2].map(|channel| (map[channel * (map.len() / 3) + at] >> 8) as u8);
    Ok(ColourModel::palette((0..map.len() / 3).map(colour).map(|[r, g, b]| [r, g, b, 255]), 3))
}

/// Whether luma runs from 0 to 255, as it always does in JPEG, and not as in video.
fn has_full_range(page: &mut TiffPage) -> bool {
    let is_jpeg = page.get_tag_unsigned::<u16>(Tag::Compression).ok() == Some(JPEG_COMPRESSION);
    match page.get_tag(REFERENCE_BLACK_WHITE) {
        Ok(Value::List(ends)) if !is_jpeg => match ends[..] {
            [Value::Rational(black, _), Value::Rational(white, over), ..] => {
                black == 0 && white.checked_div(over) == Some(255)
            }
            _ => true,
        },
        _ => true,
    }
}

pub(super) fn read(mut file: Cow<[u8]>, page: &mut TiffPage, number: usize) -> Result<Samples> {
    let pixel = Pixel::of(page)?;
    let (mut model, used) = pixel.model(page)?;
    // The crate refuses palettes, and misplaces the samples of a pixel that has unused ones. Of a
    // grey page it gives every sample as it is.
    if pixel.photometric == PALETTE || pixel.photometric != BLACK_IS_ZERO && pixel.samples > used {
        set_tag(file.to_mut(), page, Tag::PhotometricInterpretation, &[BLACK_IS_ZERO.into()])?;
    }
    if needs_unpacking(page) {
        unpack(file.to_mut(), page, (pixel.bits * pixel.samples) as u64)?;
    }
    let (decoder, size) = open(&file, number)?;
    let mut limits = Limits::default();
    limits.decoding_buffer_size = size.area() * 2 * pixel.samples.max(4) + (1 << 20);
    let mut decoder = decoder.with_limits(limits);
    let has_planes = decoder.get_tag_unsigned::<u16>(Tag::PlanarConfiguration).ok() == Some(2);
    let mut data = if has_planes && pixel.samples > 1 {
        read_planes(&mut decoder, size, used)?
    } else {
        let all = high_bytes(decoder.read_image().map_err(broken)?)?;
        match pixel.samples {
            samples if samples == used => all,
            samples => all.chunks_exact(samples).flat_map(|all| &all[..used]).copied().collect(),
        }
    };
    if let (ColourModel::Indexed { colours, .. }, 2) = (&model, used) {
        let rgba = |&[index, alpha]: &[u8; 2]| {
            let [r, g, b, _] = colours[usize::from(index)];
            [r, g, b, alpha]
        };
        data = data.as_chunks().0.iter().flat_map(rgba).collect();
        model = ColourModel::Direct(4);
    } else if pixel.first_extra == Some(PREMULTIPLIED_ALPHA)
        && matches!(model, ColourModel::Direct(2 | 4))
    {
        data.chunks_exact_mut(used).for_each(divide_by_alpha);
    }
    Ok(Samples { size, bits: pixel.bits.min(8), model, data })
}

fn high_bytes(samples: DecodingResult) -> Result<Vec<u8>> {
    match samples {
        DecodingResult::U8(data) => Ok(data),
        DecodingResult::U16(data) => Ok(data.iter().map(|sample| (sample >> 8) as u8).collect()),
        _ => Err(unsupported("a signed or floating-point sample")),
    }
}

/// Interleaves the first `planes`, a strip or a tile at a time. Given the whole page, the crate
/// lets the padding below one plane's tiles run into the next plane.
fn read_planes(page: &mut TiffPage, size: Size, planes: usize) -> Result<Vec<u8>> {
    let (width, height) = page.chunk_dimensions();
    let (width, height) = ((width as usize).max(1), (height as usize).max(1));
    let (mut data, mut chunk) = (vec![0; size.area() * planes], 0);
    for plane in 0..planes {
        for top in (0..size.height).step_by(height) {
            for left in (0..size.width).step_by(width) {
                let samples = high_bytes(page.read_chunk(chunk).map_err(broken)?)?;
                let rows = samples.chunks_exact(width.min(size.width - left));
                for (y, row) in (top..size.height).zip(rows) {
                    let targets = data[(y * size.width + left) * planes + plane..].iter_mut();
                    targets.step_by(planes).zip(row).for_each(|(to, from)| *to = *from);
                }
                chunk += 1;
            }
        }
    }
    Ok(data)
}

/// Undoes the multiplication of a pixel's colour by its last sample, and rounds down as Pillow does.
fn divide_by_alpha(pixel: &mut [u8]) {
    let Some((&mut alpha, colour)) = pixel.split_last_mut() else { return };
    for level in colour {
        *level = (u32::from(*level) * 255).checked_div(alpha.into()).unwrap_or(0).min(255) as u8;
    }
}
