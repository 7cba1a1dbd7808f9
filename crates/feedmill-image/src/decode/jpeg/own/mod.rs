//! A decoder for the common kinds of JPEG file, with libjpeg-turbo's pixels in less time.
//!
//! It takes 8-bit files that are progressive, or baseline with one scan: grey, or YCbCr at 4:4:4,
//! 4:2:2 or 4:2:0. Its gain is in Huffman decoding, which is most of the work, and in passing over
//! the blocks outside a region several coefficients at a time. It reports no errors: at anything
//! unusual or broken it gives up, and the library decides.

mod band;
mod baseline;
mod colour;
mod eighth;
mod frame;
mod huffman;
mod idct;
mod planes;
mod progressive;
mod stream;

use std::ops::Range;

use feedmill_core::simd::has_avx2;

use self::baseline::{BaselineScan, BaselineUnits};
use self::colour::OutputRows;
use self::frame::{JpegFrame, JpegHeaders};
use self::idct::BlockPair;
use self::planes::Planes;
use self::progressive::Coefficients;
use crate::decode::samples::Samples;
use crate::sink::RowSink;
use crate::{DecodeOptions, Rect};

/// How many units (MCUs) are decoded before they are transformed. They stay in the first cache.
const RUN: usize = 8;

/// The most blocks in a unit: four of luma and two of chroma.
const MOST_BLOCKS: usize = 6;

/// The blocks of a run of units, with two units in each row.
type Run = [[BlockPair; MOST_BLOCKS]; RUN / 2];

/// What gives the coefficients of a file's units.
trait UnitSource {
    /// Writes some units of a row, which come after those before, into a `run` of zeros.
    fn read(&mut self, row: usize, columns: Range<usize>, run: &mut Run) -> Option<()>;
}

pub(super) fn decode(bytes: &[u8], options: &DecodeOptions, region: Rect) -> Option<Samples> {
    let (frame, headers) = JpegFrame::read(bytes)?;
    match options.reduction(frame.size) {
        8 => eighth::decode(&frame, &BaselineScan::new(&frame, &headers)?, options, region),
        _ => decode_to((frame, headers), options, region, None).map(OutputRows::finish),
    }
}

/// Gives `sink` the rows of a region, if they need no converting to have the channels asked for.
pub(crate) fn stream(
    bytes: &[u8],
    options: &DecodeOptions,
    region: Rect,
    sink: &mut dyn RowSink,
) -> Option<()> {
    decode_to(JpegFrame::read(bytes)?, options, region, Some(sink)).map(drop)
}

fn decode_to<'a>(
    (frame, headers): (JpegFrame, JpegHeaders),
    options: &DecodeOptions,
    region: Rect,
    sink: Option<&'a mut dyn RowSink>,
) -> Option<OutputRows<'a>> {
    if !has_avx2() || options.reduction(frame.size) > 1 {
        return None;
    }
    let kept = if options.channels == 1 { 1 } else { frame.components.len() };
    if !region.fits(frame.size) || (sink.is_some() && kept != options.channels) {
        return None;
    }
    let (down, across) = frame.sampling;
    let rows = units(region.rows(), down, frame.size.height);
    let columns = units(region.columns(), across, frame.size.width);
    let render = |source: &mut dyn UnitSource| {
        let mut out = OutputRows::new(region, kept, sink);
        let mut planes = Planes::new(&frame, kept, &columns, options.precise);
        let mut run = [[BlockPair::ZERO; MOST_BLOCKS]; RUN / 2];
        for row in rows.clone() {
            for first in columns.clone().step_by(RUN) {
                let part = first..columns.end.min(first + RUN);
                source.read(row, part.clone(), &mut run)?;
                // SAFETY: the processor has AVX2.
                unsafe { planes.put(row, part, &mut run) };
            }
            planes.repeat_edges(row);
            // A unit's last row of pixels blends in the chroma below it.
            let is_last = row + 1 == rows.end;
            let ready = if is_last { usize::MAX } else { (row + 1) * 8 * down - (down - 1) };
            // SAFETY: the processor has AVX2.
            unsafe { out.extend_to(ready, &planes) };
        }
        Some(out)
    };
    if frame.is_progressive {
        return render(&mut Coefficients::decode(&frame, headers)?);
    }
    let scan = BaselineScan::new(&frame, &headers)?;
    let passes = rows.start > 0 || columns.len() < frame.units().width;
    // SAFETY: the processor has AVX2.
    let strides = if passes { unsafe { scan.strides() } } else { Default::default() };
    render(&mut BaselineUnits::new(&frame, &scan, &strides)?)
}

/// The units along one axis that hold these pixels, and the chroma that is blended into them.
fn units(pixels: Range<usize>, sampling: usize, length: usize) -> Range<usize> {
    let (margin, unit) = (2 * (sampling - 1), 8 * sampling);
    pixels.start.saturating_sub(margin) / unit..(pixels.end + margin).min(length).div_ceil(unit)
}
