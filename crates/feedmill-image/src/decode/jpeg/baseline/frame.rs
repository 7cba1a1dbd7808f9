//! Reads the headers of a file that the baseline decoder takes. Any other gives `None`.

use super::huffman::{Ac, Dc};
use crate::Size;
use crate::decode::jpeg::markers::{JpegSegments, SCAN, be16};

pub(super) struct Component {
    /// The quantizer's steps, in zigzag order.
    pub steps: [u8; 64],
    /// The numbers of its Huffman tables.
    pub dc: usize,
    pub ac: usize,
}

pub(super) struct JpegFrame {
    pub size: Size,
    /// Luma blocks in a unit, down and across.
    pub sampling: (usize, usize),
    pub components: Vec<Component>,
    pub dc: [Option<Box<Dc>>; 4],
    pub ac: [Option<Box<Ac>>; 4],
    /// Units between restart markers, or 0.
    pub restart_interval: usize,
}

impl JpegFrame {
    /// The frame, and the bytes from the start of its scan's data.
    pub fn read(bytes: &[u8]) -> Option<(JpegFrame, &[u8])> {
        let (mut steps, mut codes) = ([None; 4], [[None; 4]; 2]);
        let (mut header, mut restart_interval, mut segments) = (None, 0, JpegSegments::new(bytes));
        let scan = loop {
            match segments.next()? {
                (0xc0 | 0xc1, body) if header.is_none() => header = Some(body),
                // An empty body may stand for a length under 2, which the library refuses here.
                (0xc4 | 0xdb, []) => return None,
                (0xc4, mut body) => {
                    while let Some((&name, rest)) = body.split_first() {
                        let symbols: usize = rest.get(..16)?.iter().map(|&n| usize::from(n)).sum();
                        let table;
                        (table, body) =
                            rest.split_at_checked(16 + symbols).filter(|_| symbols <= 256)?;
                        *codes.get_mut(high(name))?.get_mut(low(name))? = Some(table);
                    }
                }
                (0xdb, body) => {
                    let (tables, []) = body.as_chunks::<65>() else { return None };
                    for [name, table @ ..] in tables {
                        *steps.get_mut(usize::from(*name))? = Some(*table);
                    }
                }
                (0xdd, &[high, low]) => restart_interval = be16(high, low),
                // Adobe's marker can say that three components are not YCbCr.
                (0xee, body) if body.starts_with(b"Adobe") && body.get(11) != Some(&1) => {
                    return None;
                }
                (0xe0..=0xef | 0xfe, _) => {}
                (SCAN, body) => break body,
                _ => return None,
            }
        };
        let &[8, h1, h0, w1, w0, count, ref listed @ ..] = header? else { return None };
        let &[in_scan, ref scanned @ .., 0, 63, 0] = scan else { return None };
        let ((listed, []), (scanned, [])) = (listed.as_chunks::<3>(), scanned.as_chunks::<2>())
        else {
            return None;
        };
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
        let agree = [count.into(), in_scan.into(), scanned.len()] == [listed.len(); 3];
        if !agree || size.width <= 4 || size.width.max(size.height) > 65500 {
            return None;
        }
        let (components, dc, ac) = Default::default();
        let mut frame = JpegFrame { size, sampling, components, dc, ac, restart_interval };
        for (&[id, _, quantizer], &[scanned_id, tables]) in listed.iter().zip(scanned) {
            let (dc, ac) = (high(tables), low(tables));
            if frame.dc.get(dc)?.is_none() {
                frame.dc[dc] = Some(Dc::new(codes[0][dc]?)?);
            }
            if frame.ac.get(ac)?.is_none() {
                frame.ac[ac] = Some(Ac::new(codes[1][ac]?)?);
            }
            let steps = steps.get(usize::from(quantizer))?.filter(|_| id == scanned_id)?;
            frame.components.push(Component { steps, dc, ac });
        }
        Some((frame, segments.rest))
    }
}

fn high(byte: u8) -> usize {
    usize::from(byte >> 4)
}

fn low(byte: u8) -> usize {
    usize::from(byte & 15)
}
