//! The one scan of a baseline file, whose units are decoded as they are asked for.

use std::ops::Range;

use feedmill_core::simd::widest;

use super::frame::{JpegFrame, JpegHeaders, high, low};
use super::huffman::{Ac, Dc, Strides};
use super::stream::{ScanData, ScanReader, UnitBlock};
use super::{MOST_BLOCKS, Run, UnitSource};
use crate::decode::jpeg::markers::END;

pub(super) struct BaselineScan {
    pub data: ScanData,
    /// For each component, the numbers of its tables in `dc` and `ac`.
    tables: Vec<(usize, usize)>,
    dc: [Option<Box<Dc>>; 4],
    ac: [Option<Box<Ac>>; 4],
}

impl BaselineScan {
    pub fn new(frame: &JpegFrame, headers: &JpegHeaders) -> Option<BaselineScan> {
        let (scanned, [0, 63, 0]) = headers.scan()? else { return None };
        let ids = frame.components.iter().map(|component| component.id);
        if frame.is_progressive || !ids.eq(scanned.iter().map(|[id, _]| *id)) {
            return None;
        }
        let (data, [0xff, END, ..]) = headers.data()? else { return None };
        let (tables, dc, ac) = Default::default();
        let mut scan = BaselineScan { data, tables, dc, ac };
        for &[_, tables] in scanned {
            let (dc, ac) = (high(tables), low(tables));
            if scan.dc.get(dc)?.is_none() {
                scan.dc[dc] = Some(Dc::new(headers.dc_code(tables)?)?);
            }
            if scan.ac.get(ac)?.is_none() {
                scan.ac[ac] = Some(Ac::new(headers.ac_code(tables)?)?);
            }
            scan.tables.push((dc, ac));
        }
        Some(scan)
    }

    /// The tables for passing over blocks, by the numbers of the AC tables.
    #[target_feature(enable = "avx2")]
    pub fn strides(&self) -> [Option<Strides>; 4] {
        self.ac.each_ref().map(|ac| Some(Strides::new(&ac.as_ref()?.code)))
    }

    /// The blocks of a unit, in the order of the scan.
    pub fn blocks<'a>(
        &'a self,
        frame: &JpegFrame,
        strides: &'a [Option<Strides>; 4],
    ) -> Option<Vec<UnitBlock<'a>>> {
        let mut blocks = Vec::with_capacity(MOST_BLOCKS);
        for (component, &(dc, ac)) in self.tables.iter().enumerate() {
            let strides = strides[ac].as_ref();
            let (dc, ac) = (self.dc[dc].as_deref()?, self.ac[ac].as_deref()?);
            let count = frame.blocks_in_unit(component).area();
            blocks.extend((0..count).map(|_| UnitBlock { component, dc, ac, strides }));
        }
        Some(blocks)
    }
}

/// A place in the scan.
pub(super) struct BaselineUnits<'a> {
    reader: ScanReader<'a>,
    blocks: Vec<UnitBlock<'a>>,
    /// The units in a row of the image, and those that lie behind.
    across: usize,
    done: usize,
}

impl<'a> BaselineUnits<'a> {
    /// It needs `strides` only if any unit is left out before one that is read.
    pub fn new(
        frame: &JpegFrame,
        scan: &'a BaselineScan,
        strides: &'a [Option<Strides>; 4],
    ) -> Option<BaselineUnits<'a>> {
        let (reader, blocks) = (ScanReader::new(&scan.data), scan.blocks(frame, strides)?);
        Some(BaselineUnits { reader, blocks, across: frame.units().width, done: 0 })
    }
}

impl UnitSource for BaselineUnits<'_> {
    fn read(&mut self, row: usize, columns: Range<usize>, run: &mut Run) -> Option<()> {
        let first = row * self.across + columns.start;
        if first > self.done {
            pass(&mut self.reader, &self.blocks, first - self.done)?;
        }
        self.done = first + columns.len();
        read(&mut self.reader, &self.blocks, columns.len(), run)
    }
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

#[inline(never)]
fn read(reader: &mut ScanReader, blocks: &[UnitBlock], count: usize, run: &mut Run) -> Option<()> {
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
