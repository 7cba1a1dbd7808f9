//! Decodes at an eighth of the size, with libjpeg-turbo's pixels.
//!
//! A block becomes one sample, its mean, so its other coefficients are passed over in strides. Only
//! the chroma of 4:2:0 is read whole, since each of its blocks covers two by two pixels.

use feedmill_core::simd::has_avx2;

use super::MOST_BLOCKS;
use super::baseline::BaselineScan;
use super::frame::JpegFrame;
use super::idct::{BlockPair, PLACES};
use super::stream::ScanReader;
use crate::decode::samples::{ColourModel, Samples};
use crate::{DecodeOptions, Rect};

pub(super) fn decode(
    frame: &JpegFrame,
    scan: &BaselineScan,
    options: &DecodeOptions,
    region: Rect,
) -> Option<Samples> {
    if !has_avx2() || !region.fits(frame.size.reduced(8)) {
        return None;
    }
    let channels = if options.channels == 1 { 1 } else { frame.components.len() };
    // SAFETY: the processor has these features.
    let data = unsafe { decode_scan(frame, scan, region, channels) }?;
    Some(Samples { size: region.size, bits: 8, model: ColourModel::Direct(channels), data })
}

#[target_feature(enable = "avx2,bmi2")]
fn decode_scan(
    frame: &JpegFrame,
    scan: &BaselineScan,
    region: Rect,
    channels: usize,
) -> Option<Vec<u8>> {
    let (down, across) = frame.sampling;
    let strides = scan.strides();
    let (mut blocks, lumas) = (scan.blocks(frame, &strides)?, down * across);
    let has_fine_chroma = down == 2 && channels == 3;
    blocks.iter_mut().skip(lumas).filter(|_| has_fine_chroma).for_each(|b| b.strides = None);
    let steps = frame.components.iter().map(|component| {
        let mut placed = [0; 128];
        for (&step, &place) in component.steps.iter().zip(&PLACES) {
            placed[usize::from(place)] = i64::from(step);
        }
        placed
    });
    let steps: Vec<_> = steps.collect();

    let mut reader = ScanReader::new(&scan.data);
    let mut unit = [BlockPair::ZERO; MOST_BLOCKS];
    let mut pixels = vec![0; region.size.area() * channels];
    for top in (0..region.rows().end).step_by(down) {
        for left in (0..frame.size.width.div_ceil(8)).step_by(across) {
            reader.unit::<true, true>(&blocks, &mut unit, 0)?;
            let mut chroma = [[0; 4]; 2];
            for (at, samples) in chroma.iter_mut().enumerate().take(channels - 1) {
                let (block, steps) = (unit[lumas + at].half(0), &steps[1 + at]);
                *samples = [mean(block, steps); 4];
                if has_fine_chroma {
                    *samples = quarters(block, steps);
                    block.fill(0);
                }
            }
            for (at, block) in unit.iter_mut().enumerate().take(lumas) {
                let (y, x) = (top + at / 2, left + at % 2);
                if !region.rows().contains(&y) || !region.columns().contains(&x) {
                    continue;
                }
                let luma = mean(block.half(0), &steps[0]) + 128;
                let first = ((y - region.top) * region.size.width + x - region.left) * channels;
                match &mut pixels[first..][..channels] {
                    [grey] => *grey = luma as u8,
                    pixel => pixel.copy_from_slice(&rgb(luma, chroma[0][at], chroma[1][at])),
                }
            }
        }
    }
    Some(pixels)
}

/// `value` without its last `bits`, rounded.
fn descale(value: i64, bits: u32) -> i64 {
    (value + (1 << (bits - 1))) >> bits
}

/// A block's mean sample, less 128.
fn mean(block: &[i16], steps: &[i64; 128]) -> i64 {
    descale(i64::from(block[0]) * steps[0], 3).clamp(-128, 127)
}

/// The mean sample of each quarter of a block, less 128, row by row.
#[inline]
fn quarters(block: &[i16], steps: &[i64; 128]) -> [i64; 4] {
    /// The frequencies that differ between two halves, and their weights in 13 fractional bits.
    const ODD: [(usize, i64); 4] = [(1, 29692), (3, -10426), (5, 6967), (7, -5906)];
    #[inline(always)]
    fn halves(term: impl Fn(usize) -> i64, bits: u32) -> [i64; 2] {
        let odd: i64 = ODD.iter().map(|&(frequency, weight)| term(frequency) * weight).sum();
        [descale((term(0) << 15) + odd, bits), descale((term(0) << 15) - odd, bits)]
    }
    let mut columns = [[0; 2]; 8];
    for x in [0, 1, 3, 5, 7] {
        columns[x] = halves(|y| i64::from(block[y * 16 + x]) * steps[y * 16 + x], 13);
    }
    let ([a, b], [c, d]) = (halves(|x| columns[x][0], 20), halves(|x| columns[x][1], 20));
    [a, b, c, d].map(|sample| sample.clamp(-128, 127))
}

fn rgb(luma: i64, blue: i64, red: i64) -> [u8; 3] {
    [91881 * red, -22554 * blue - 46802 * red, 116130 * blue]
        .map(|difference| (luma + descale(difference, 16)).clamp(0, 255) as u8)
}
