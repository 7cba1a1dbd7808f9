//! A decoder for the common kind of JPEG file, with libjpeg-turbo's pixels in less time.
//!
//! It takes 8-bit baseline files of one scan: grey, or YCbCr at 4:4:4, 4:2:2 or 4:2:0. Its gain is
//! in Huffman decoding, which is most of the work, and in passing over the blocks outside a region
//! several coefficients at a time. It reports no errors: at anything unusual or broken it gives
//! up, and the library decides.

mod colour;
mod eighth;
mod frame;
mod huffman;
mod idct;
mod stream;

use std::ops::Range;

use feedmill_core::simd::{has_avx2, widest};

use self::colour::{OutputRows, Planes};
use self::frame::JpegFrame;
use self::huffman::{Ac, Dc, Strides};
use self::idct::{BlockPair, Multipliers};
use self::stream::{ScanData, ScanReader};
use crate::decode::samples::Samples;
use crate::sink::RowSink;
use crate::{DecodeOptions, Rect};

/// How many units (MCUs) are decoded before they are transformed. They stay in the first cache.
const RUN: usize = 8;

/// The most blocks in a unit: four of luma and two of chroma.
const MOST_BLOCKS: usize = 6;

pub(super) fn decode(bytes: &[u8], options: &DecodeOptions, region: Rect) -> Option<Samples> {
    let (frame, scan) = JpegFrame::read(bytes)?;
    match options.reduction(frame.size) {
        8 => eighth::decode(&frame, scan, options, region),
        _ => decode_to((frame, scan), options, region, None).map(OutputRows::finish),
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
    (frame, scan): (JpegFrame, &[u8]),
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
    let (stream, mut out) = (ScanData::new(scan)?, OutputRows::new(region, kept, sink));
    // SAFETY: the processor has these features.
    unsafe { decode_scan(&frame, &stream, options, &mut out) }?;
    Some(out)
}

/// One block of every unit.
struct UnitBlock<'a> {
    component: usize,
    /// Its row and column in the unit, in samples.
    place: (usize, usize),
    dc: &'a Dc,
    ac: &'a Ac,
    /// The table for passing over the block, if any lies outside the region.
    strides: Option<&'a Strides>,
}

/// The blocks of a unit, in the order of the scan. `strides` go by the numbers of the AC tables.
fn unit_blocks<'a>(
    frame: &'a JpegFrame,
    strides: &'a [Option<Strides>; 4],
) -> Option<Vec<UnitBlock<'a>>> {
    let (down, across) = frame.sampling;
    let mut blocks = Vec::with_capacity(MOST_BLOCKS);
    for (component, tables) in frame.components.iter().enumerate() {
        let (dc, ac) = (frame.dc[tables.dc].as_deref()?, frame.ac[tables.ac].as_deref()?);
        blocks.extend((0..if component == 0 { down * across } else { 1 }).map(|at| UnitBlock {
            component,
            place: (at / across * 8, at % across * 8),
            dc,
            ac,
            strides: strides[tables.ac].as_ref(),
        }));
    }
    Some(blocks)
}

/// The units along one axis that hold these pixels, and the chroma that is blended into them.
fn units(pixels: Range<usize>, sampling: usize, length: usize) -> Range<usize> {
    let (margin, unit) = (2 * (sampling - 1), 8 * sampling);
    pixels.start.saturating_sub(margin) / unit..(pixels.end + margin).min(length).div_ceil(unit)
}

#[target_feature(enable = "avx2,bmi2")]
fn decode_scan(
    frame: &JpegFrame,
    stream: &ScanData,
    options: &DecodeOptions,
    out: &mut OutputRows,
) -> Option<()> {
    let ((down, across), region, kept) = (frame.sampling, out.region, out.channels);
    let rows = units(region.rows(), down, frame.size.height);
    let columns = units(region.columns(), across, frame.size.width);
    let units_across = frame.size.width.div_ceil(8 * across);
    let passes = rows.start > 0 || columns.len() < units_across;
    let strides =
        frame.ac.each_ref().map(|ac| Some(Strides::new(&ac.as_ref().filter(|_| passes)?.code)));
    let blocks = unit_blocks(frame, &strides)?;
    let multipliers = |tables: &frame::Component| Multipliers::new(&tables.steps, options.precise);
    let multipliers: Vec<_> = frame.components.iter().map(multipliers).collect();

    let mut reader = ScanReader::new(stream, frame.restart_interval);
    let mut planes = Planes::new(frame, kept, &columns);
    let mut run = [[BlockPair::ZERO; MOST_BLOCKS]; RUN / 2];
    pass(&mut reader, &blocks, rows.start * units_across + columns.start)?;
    for row in rows.clone() {
        if row > rows.start {
            pass(&mut reader, &blocks, units_across - columns.len())?;
        }
        for first in (0..columns.len()).step_by(RUN) {
            let count = RUN.min(columns.len() - first);
            read(&mut reader, &blocks, count, &mut run)?;
            for (at, pairs) in run.iter_mut().take(count.div_ceil(2)).enumerate() {
                for (block, pair) in blocks.iter().zip(pairs).filter(|b| b.0.component < kept) {
                    let samples = pair.transform(&multipliers[block.component]);
                    planes.put(block.component, (row, first + 2 * at), block.place, samples);
                }
            }
        }
        // A unit's last row of pixels blends in the chroma below it.
        let ready =
            if row + 1 == rows.end { usize::MAX } else { (row + 1) * 8 * down - (down - 1) };
        out.extend_to(ready, &mut planes);
    }
    Some(())
}

/// Passes over units. This and [`read`] stand apart so that their loops get all the registers.
#[inline(never)]
fn pass(reader: &mut ScanReader, blocks: &[UnitBlock], count: usize) -> Option<()> {
    widest(
        #[inline(always)]
        || {
            for _ in 0..count {
                reader.unit::<false, false>(blocks, &mut [], 0)?;
            }
            Some(())
        },
    )
}

/// Decodes units, two to each row of `run`.
#[inline(never)]
fn read(
    reader: &mut ScanReader,
    blocks: &[UnitBlock],
    count: usize,
    run: &mut [[BlockPair; MOST_BLOCKS]],
) -> Option<()> {
    widest(
        #[inline(always)]
        || {
            for at in 0..count {
                reader.unit::<true, false>(blocks, &mut run[at / 2], at % 2)?;
            }
            Some(())
        },
    )
}
