//! The scans of a progressive file, which each add some bits of some coefficients to all blocks.
//!
//! Every scan is read to its end, whatever the region, so that damage anywhere is found as the
//! library finds it. The scans must give each bit once and in order. The library takes other files
//! too, and smooths the blocks of one that leaves bits out.

use std::ops::Range;

use super::band::Band;
use super::frame::{JpegFrame, JpegHeaders, high, low};
use super::huffman::Dc;
use super::idct::BlockPair;
use super::stream::ScanData;
use super::{Run, UnitSource};
use crate::Size;
use crate::decode::jpeg::markers::{END, JpegSegments};

/// Encoders write about ten.
const MOST_SCANS: usize = 64;

/// One component's coefficients.
struct Blocks {
    /// For each block of the units, row by row, its 64 coefficients in zigzag order.
    values: Vec<i16>,
    /// For each block, a bit for each AC coefficient that is not 0.
    nonzero: Vec<u64>,
    /// The blocks in a row of `values`, in a unit, and within the image.
    stride: usize,
    unit: Size,
    inside: Size,
    /// For each coefficient, its lowest bit so far.
    known: [Option<usize>; 64],
}

impl Blocks {
    fn new(frame: &JpegFrame, component: usize) -> Blocks {
        let (units, unit) = (frame.units(), frame.blocks_in_unit(component));
        let count = units.area() * unit.area();
        let luma = Size::new(frame.size.height.div_ceil(8), frame.size.width.div_ceil(8));
        Blocks {
            values: vec![0; 64 * count],
            nonzero: vec![0; count],
            stride: units.width * unit.width,
            unit,
            inside: if component == 0 { luma } else { units },
            known: [None; 64],
        }
    }
}

/// All of a file's coefficients.
pub(super) struct Coefficients(Vec<Blocks>);

impl Coefficients {
    pub fn decode(frame: &JpegFrame, mut headers: JpegHeaders) -> Option<Coefficients> {
        if !feedmill_core::simd::has_avx2() || !crate::vectors::deposits_well() {
            return None;
        }
        let mut all: Vec<_> = (0..frame.components.len()).map(|c| Blocks::new(frame, c)).collect();
        for _ in 0..MOST_SCANS {
            let (data, rest) = headers.data()?;
            // SAFETY: the processor has these features.
            unsafe { decode_scan(frame, &headers, &data, &mut all) }?;
            if rest.starts_with(&[0xff, END]) {
                let is_whole = all.iter().all(|blocks| blocks.known == [Some(0); 64]);
                return is_whole.then_some(Coefficients(all));
            }
            headers.read(JpegSegments::resume(rest), |_, _| None)?;
        }
        None
    }
}

impl UnitSource for Coefficients {
    fn read(&mut self, row: usize, columns: Range<usize>, run: &mut Run) -> Option<()> {
        for (left, pairs) in columns.clone().step_by(2).zip(run) {
            let (units, mut pairs) = ([left, (left + 1).min(columns.end - 1)], pairs.iter_mut());
            for Blocks { values, stride, unit, .. } in &self.0 {
                for y in row * unit.height..(row + 1) * unit.height {
                    for x in 0..unit.width {
                        let block = |at| &values.as_chunks().0[y * stride + at * unit.width + x];
                        // SAFETY: `decode` has checked for AVX2.
                        *pairs.next()? = unsafe { BlockPair::from_zigzag(units.map(block)) };
                    }
                }
            }
        }
        Some(())
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn decode_scan(
    frame: &JpegFrame,
    headers: &JpegHeaders,
    data: &ScanData,
    all: &mut [Blocks],
) -> Option<()> {
    let (scanned, [first, last, bits]) = headers.scan()?;
    let (before, shift) = (Some(high(bits)).filter(|&bit| bit > 0), low(bits));
    let band = usize::from(first)..usize::from(last) + 1;
    let is_ordered = scanned.is_sorted_by(|[a, _], [b, _]| a < b);
    if !is_ordered || band.is_empty() || shift > 13 || before.is_some_and(|bit| bit != shift + 1) {
        return None;
    }
    let mut components = Vec::new();
    for &[id, tables] in scanned {
        let component = frame.components.iter().position(|component| component.id == id)?;
        let known = all[component].known.get_mut(band.clone())?;
        known.iter().all(|&bit| bit == before).then(|| known.fill(Some(shift)))?;
        components.push((component, tables));
    }
    match components[..] {
        _ if band == (0..1) => {
            let mut codes = [None, None, None];
            for &(component, tables) in components.iter().filter(|_| before.is_none()) {
                codes[component] = Some(Dc::new(headers.dc_code(tables)?)?);
            }
            means(frame, data, &components, &codes, shift, all)
        }
        [(component, tables)] if first > 0 => {
            let band = Band::new(band, shift, headers.ac_code(tables)?)?;
            match before {
                None => details::<false>(data, &band, &mut all[component]),
                Some(_) => details::<true>(data, &band, &mut all[component]),
            }
        }
        _ => None,
    }
}

/// Decodes a scan of AC coefficients. It stands apart so that its loop gets all the registers.
#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn details<const REFINES: bool>(data: &ScanData, band: &Band, blocks: &mut Blocks) -> Option<()> {
    let (values, stride) = (blocks.values.as_chunks_mut().0, blocks.stride);
    data.for_units(
        blocks.inside,
        #[inline(always)]
        |bits, empty, y, x| {
            let (block, nonzero) =
                (&mut values[y * stride + x], &mut blocks.nonzero[y * stride + x]);
            match REFINES {
                // SAFETY: this function has the features.
                true => unsafe { band.refine(bits, empty, block, nonzero) },
                false => band.start(bits, empty, block, nonzero),
            }
        },
    )
}

/// Decodes a scan of DC coefficients. Without `codes`, it has one more bit of each.
#[inline(never)]
#[target_feature(enable = "bmi2")]
fn means(
    frame: &JpegFrame,
    data: &ScanData,
    components: &[(usize, u8)],
    codes: &[Option<Box<Dc>>; 3],
    shift: usize,
    all: &mut [Blocks],
) -> Option<()> {
    // In a scan of one component, a unit is a block.
    let is_alone = components.len() == 1;
    let units = if is_alone { all[components[0].0].inside } else { frame.units() };
    // For each block of a unit: its component, its place, and the steps to the next row and column.
    let mut places = Vec::new();
    for &(component, _) in components {
        let Blocks { stride, unit, .. } = all[component];
        let Size { height, width } = if is_alone { Size::new(1, 1) } else { unit };
        let place = |at| (component, at / width * stride + at % width, height * stride, width);
        places.extend((0..height * width).map(place));
    }
    data.for_units(units, |bits, last: &mut [i32; 3], y, x| {
        for &(component, place, down, across) in &places {
            let value = &mut all[component].values[64 * (place + y * down + x * across)];
            match &codes[component] {
                Some(code) => {
                    last[component] = last[component].checked_add(bits.difference(code)?.into())?;
                    *value = (last[component] << shift) as i16;
                }
                None => *value |= (bits.read(1) << shift) as i16,
            }
        }
        Some(())
    })
}
