//! Reads the headers of a file that our decoder takes. Any other gives `None`.

use super::stream::ScanData;
use crate::Size;
use crate::decode::jpeg::markers::{JpegSegments, SCAN, be16};

const PROGRESSIVE: u8 = 0xc2;

pub(super) struct Component {
    pub id: u8,
    /// The quantizer's steps, in zigzag order.
    pub steps: [u8; 64],
}

pub(super) struct JpegFrame {
    pub size: Size,
    /// Luma blocks in a unit, down and across.
    pub sampling: (usize, usize),
    pub components: Vec<Component>,
    pub is_progressive: bool,
}

impl JpegFrame {
    /// The frame, and the headers up to its first scan's data.
    pub fn read(bytes: &[u8]) -> Option<(JpegFrame, JpegHeaders<'_>)> {
        let (mut steps, mut header, mut headers) = ([None; 4], None, JpegHeaders::default());
        headers.read(JpegSegments::new(bytes), |marker, body| {
            match (marker, body) {
                (0xc0..=PROGRESSIVE, _) if header.is_none() => header = Some((marker, body)),
                (0xdb, [_, ..]) => {
                    let (tables, []) = body.as_chunks::<65>() else { return None };
                    for [name, table @ ..] in tables {
                        *steps.get_mut(usize::from(*name))? = Some(*table);
                    }
                }
                // Adobe's marker can say that three components are not YCbCr.
                (0xee, _) if body.starts_with(b"Adobe") && body.get(11) != Some(&1) => return None,
                (0xe0..=0xef | 0xfe, _) => {}
                _ => return None,
            }
            Some(())
        })?;
        let (marker, &[8, h1, h0, w1, w0, count, ref listed @ ..]) = header? else { return None };
        let (listed, []) = listed.as_chunks::<3>() else { return None };
        let sampling = match *listed {
            [[_, factors, _]]
                if [high(factors), low(factors)].iter().all(|f| (1..=4).contains(f)) =>
            {
                (1, 1)
            }
            [[y, luma @ (0x11 | 0x21 | 0x22), _], [cb, 0x11, _], [cr, 0x11, _]]
                if y < cb && cb < cr =>
            {
                (low(luma), high(luma))
            }
            _ => return None,
        };
        // The library treats the narrowest images differently, and refuses the largest.
        let size = Size::new(be16(h1, h0), be16(w1, w0));
        let agree = usize::from(count) == listed.len();
        if !agree || size.width <= 4 || size.width.max(size.height) > 65500 {
            return None;
        }
        let component = |&[id, _, quantizer]: &[u8; 3]| {
            Some(Component { id, steps: (*steps.get(usize::from(quantizer))?)? })
        };
        let components = listed.iter().map(component).collect::<Option<_>>()?;
        let is_progressive = marker == PROGRESSIVE;
        Some((JpegFrame { size, sampling, components, is_progressive }, headers))
    }

    /// The units that cover the image.
    pub fn units(&self) -> Size {
        let (down, across) = self.sampling;
        Size::new(self.size.height.div_ceil(8 * down), self.size.width.div_ceil(8 * across))
    }

    pub fn blocks_in_unit(&self, component: usize) -> Size {
        if component == 0 { Size::new(self.sampling.0, self.sampling.1) } else { Size::new(1, 1) }
    }
}

/// What holds for the latest scan.
#[derive(Default)]
pub(super) struct JpegHeaders<'a> {
    /// The Huffman codes for DC and for AC, by their numbers.
    codes: [[Option<&'a [u8]>; 4]; 2],
    /// Units between restart markers, or 0.
    restart_interval: usize,
    /// The scan's header, and the rest of the file.
    scan: &'a [u8],
    rest: &'a [u8],
}

impl<'a> JpegHeaders<'a> {
    /// Reads on to the data of the next scan, and gives `other` each segment that does not bear on it.
    pub fn read(
        &mut self,
        mut segments: JpegSegments<'a>,
        mut other: impl FnMut(u8, &'a [u8]) -> Option<()>,
    ) -> Option<()> {
        loop {
            match segments.next()? {
                // An empty body may stand for a length under 2, which the library refuses here.
                (0xc4, mut body @ [_, ..]) => {
                    while let Some((&name, rest)) = body.split_first() {
                        let symbols: usize = rest.get(..16)?.iter().map(|&n| usize::from(n)).sum();
                        let table;
                        (table, body) =
                            rest.split_at_checked(16 + symbols).filter(|_| symbols <= 256)?;
                        *self.codes.get_mut(high(name))?.get_mut(low(name))? = Some(table);
                    }
                }
                (0xdd, &[high, low]) => self.restart_interval = be16(high, low),
                (SCAN, body) => {
                    (self.scan, self.rest) = (body, segments.rest);
                    return Some(());
                }
                (marker, body) => other(marker, body)?,
            }
        }
    }

    /// The id and the tables of each of the scan's components. Then its first and last coefficient,
    /// and the lowest bits that are known before and after it, in one byte.
    pub fn scan(&self) -> Option<(&'a [[u8; 2]], [u8; 3])> {
        let &[count, ref scanned @ .., first, last, bits] = self.scan else { return None };
        let (scanned, []) = scanned.as_chunks::<2>() else { return None };
        (count > 0 && usize::from(count) == scanned.len()).then_some((scanned, [first, last, bits]))
    }

    /// The scan's data, and the file from the marker after it.
    pub fn data(&self) -> Option<(ScanData, &'a [u8])> {
        ScanData::new(self.rest, self.restart_interval)
    }

    pub fn dc_code(&self, tables: u8) -> Option<&'a [u8]> {
        *self.codes[0].get(high(tables))?
    }

    pub fn ac_code(&self, tables: u8) -> Option<&'a [u8]> {
        *self.codes[1].get(low(tables))?
    }
}

pub(super) fn high(byte: u8) -> usize {
    usize::from(byte >> 4)
}

pub(super) fn low(byte: u8) -> usize {
    usize::from(byte & 15)
}
