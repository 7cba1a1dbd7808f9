//! The codings of fax machines, in which most scanned black-and-white pages are stored.
//!
//! A row is a list of the columns where the colour changes, from white. It is coded as the lengths
//! of its runs, or against the row above. The code tables are the `fax` crate's.

use fax::BitReader;
use fax::maps::{Mode, black, mode, white};

use crate::Size;

/// How the rows of a strip are coded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coding {
    /// Runs, with each row starting at a byte.
    Runs,
    /// T.4: a mark before each row, and with `mixed` a bit that says how the row is coded.
    Group3 { mixed: bool },
    /// T.6: every row against the one above.
    Group4,
}

/// A reader of bits. It gives zeros past the end, since a code is looked up by more bits than it
/// may have.
struct FaxBits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl BitReader for FaxBits<'_> {
    type Error = ();

    fn peek(&self, bits: u8) -> Option<u16> {
        let byte = |n| self.bytes.get(self.at / 8 + n).copied().unwrap_or(0);
        let word = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]) << (self.at % 8);
        Some(word.unbounded_shr(32 - u32::from(bits)) as u16)
    }

    fn consume(&mut self, bits: u8) -> Result<(), ()> {
        self.at += usize::from(bits);
        if self.at <= self.bytes.len() * 8 { Ok(()) } else { Err(()) }
    }

    fn bits_to_byte_boundary(&self) -> u8 {
        (self.at.next_multiple_of(8) - self.at) as u8
    }
}

impl FaxBits<'_> {
    fn bit(&mut self) -> Option<bool> {
        let bit = self.peek(1)? == 1;
        self.consume(1).ok().map(|()| bit)
    }

    /// The run that follows so many changes of colour.
    fn run(&mut self, changes: usize) -> Option<usize> {
        let mut length = 0;
        loop {
            let part =
                if changes.is_multiple_of(2) { white::decode(self) } else { black::decode(self) };
            length += usize::from(part?);
            if part < Some(64) {
                return Some(length);
            }
        }
    }

    fn row_of_runs(&mut self, width: usize, row: &mut Vec<usize>) -> Option<()> {
        let mut x = 0;
        while x < width {
            x += self.run(row.len())?;
            row.push(x);
        }
        Some(())
    }

    fn row_against(&mut self, above: &[usize], width: usize, row: &mut Vec<usize>) -> Option<()> {
        let change = |at: usize| above.get(at).copied().unwrap_or(width);
        // The column reached, which at first is before the row, and a change above that is near it.
        let (mut x, mut near) = (None, 0usize);
        while x < Some(width) {
            // The first change above that is past `x` and ends a run of the present colour.
            while near > 0 && Some(change(near - 1)) > x {
                near -= 1;
            }
            while near % 2 != row.len() % 2 || Some(change(near)) <= x {
                near += 1;
            }
            let next = match mode::decode(self)? {
                Mode::Pass => {
                    x = Some(change(near + 1));
                    continue;
                }
                Mode::Vertical(shift) => change(near).checked_add_signed(shift.into())?,
                Mode::Horizontal => {
                    let middle = x.unwrap_or(0) + self.run(row.len())?;
                    row.push(middle);
                    middle + self.run(row.len())?
                }
                Mode::Extension | Mode::EOF => return None,
            };
            if x.replace(next) > Some(next) {
                return None;
            }
            row.push(next);
        }
        Some(())
    }
}

/// Decodes `height` rows, and calls `black` with the row and the columns of each black run.
pub(super) fn decode(
    bytes: &[u8],
    coding: Coding,
    Size { height, width }: Size,
    mut black: impl FnMut(usize, std::ops::Range<usize>),
) -> Option<()> {
    let (mut bits, mut above, mut row) = (FaxBits { bytes, at: 0 }, Vec::new(), Vec::new());
    for y in 0..height {
        let runs = match coding {
            Coding::Runs => {
                bits.consume(bits.bits_to_byte_boundary()).ok()?;
                true
            }
            Coding::Group3 { mixed } => {
                if bits.peek(11)? == 0 {
                    while !bits.bit()? {}
                }
                !mixed || bits.bit()?
            }
            Coding::Group4 => false,
        };
        row.clear();
        if runs {
            bits.row_of_runs(width, &mut row)?;
        } else if coding == Coding::Group4 && bits.peek(12)? == 1 {
            // Some writers end the strip here and leave out the white rows at its foot.
            break;
        } else {
            bits.row_against(&above, width, &mut row)?;
        }
        if row.last() > Some(&width) {
            return None;
        }
        row.chunks(2).for_each(|run| black(y, run[0]..run.get(1).copied().unwrap_or(width)));
        std::mem::swap(&mut above, &mut row);
    }
    Some(())
}
