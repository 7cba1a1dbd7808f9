//! The coded bits of a scan, and the loop that decodes them.

use super::MOST_BLOCKS;
use super::huffman::{AHEAD, Ac, Dc, END, LONG, Strides, step};
use super::idct::{BlockPair, PLACES};
use crate::Size;

/// More bytes than one unit can take: 64 coefficients a block, of at most 31 bits, and one more load.
const PADDING: usize = MOST_BLOCKS * 64 * 4 + 8;

/// A scan's data without its escapes and markers, so that any bit is one load away.
pub(super) struct ScanData {
    /// The data, and then [`PADDING`].
    bytes: Vec<u8>,
    /// Where each restart interval ends, in bits.
    ends: Vec<usize>,
    /// The units in a restart interval.
    period: usize,
}

impl ScanData {
    /// The data at the start of `scan`, and the bytes from the marker that ends it.
    pub fn new(scan: &[u8], restart_interval: usize) -> Option<(ScanData, &[u8])> {
        let (mut bytes, mut ends) = (Vec::with_capacity(scan.len() + PADDING), Vec::new());
        let period = if restart_interval == 0 { usize::MAX } else { restart_interval };
        let mut start = 0;
        for at in memchr::memchr_iter(0xff, scan) {
            let marker = *scan.get(at + 1)?;
            bytes.extend_from_slice(&scan[start..at + usize::from(marker == 0)]);
            start = at + 2;
            match marker {
                0 => {}
                0xd0..=0xd7 if usize::from(marker % 8) == ends.len() % 8 => {
                    ends.push(bytes.len() * 8)
                }
                0xd0..=0xd7 | 0xff => break,
                _ => {
                    ends.push(bytes.len() * 8);
                    bytes.resize(bytes.len() + PADDING, 0);
                    return Some((ScanData { bytes, ends, period }, &scan[at..]));
                }
            }
        }
        None
    }

    /// Calls `unit` with the row and column of each of `units`, and a state that a restart resets.
    /// It may take no more bits than a unit of a baseline file can.
    #[inline(always)]
    pub fn for_units<S: Default>(
        &self,
        units: Size,
        mut unit: impl FnMut(&mut UnitBits, &mut S, usize, usize) -> Option<()>,
    ) -> Option<()> {
        let (mut bits, mut state) = (UnitBits::new(&self.bytes, 0), S::default());
        let mut ends = self.ends.iter().copied();
        let (mut end, mut left) = (ends.next()?, self.period);
        for y in 0..units.height {
            for x in 0..units.width {
                if left == 0 {
                    (end - bits.at < 8).then(|| bits.go_to(end))?;
                    (end, left, state) = (ends.next()?, self.period, S::default());
                }
                unit(&mut bits, &mut state, y, x)?;
                if bits.at > end {
                    return None;
                }
                left -= 1;
            }
        }
        Some(())
    }
}

/// One block of every unit of a baseline file.
pub(super) struct UnitBlock<'a> {
    pub component: usize,
    pub dc: &'a Dc,
    pub ac: &'a Ac,
    /// The table for passing over the block, if any lies outside the region.
    pub strides: Option<&'a Strides>,
}

/// A place in a stream, between two units.
pub(super) struct ScanReader<'a> {
    stream: &'a ScanData,
    /// The position in bits. It is never past the end of the data.
    at: usize,
    /// The index of the current restart interval.
    interval: usize,
    /// The units left in the current interval.
    left: usize,
    /// The last DC coefficient of each component.
    last: [i16; 3],
}

/// A place inside a unit.
pub(super) struct UnitBits<'a> {
    bytes: &'a [u8],
    at: usize,
    /// At least the next 35 bits, from the top. They were loaded a step early, to hide the wait.
    next: u64,
}

impl<'a> ScanReader<'a> {
    pub fn new(stream: &'a ScanData) -> ScanReader<'a> {
        ScanReader { stream, at: 0, interval: 0, left: stream.period, last: [0; 3] }
    }

    /// Decodes a unit into one half of each pair, or only passes over it. With `MEANS`, only the
    /// first coefficient is kept of a block that has strides.
    #[inline(always)]
    pub fn unit<const KEEP: bool, const MEANS: bool>(
        &mut self,
        blocks: &[UnitBlock],
        pairs: &mut [BlockPair],
        half: usize,
    ) -> Option<()> {
        assert!(blocks.len() <= MOST_BLOCKS);
        if self.left == 0 {
            let end = self.stream.ends[self.interval];
            if end - self.at >= 8 {
                return None;
            }
            (self.at, self.left, self.last) = (end, self.stream.period, [0; 3]);
            self.interval += 1;
        }
        let end = *self.stream.ends.get(self.interval)?;
        let mut bits = UnitBits::new(&self.stream.bytes, self.at);
        for (at, block) in blocks.iter().enumerate() {
            let last = &mut self.last[block.component];
            *last = last.wrapping_add(bits.difference(block.dc)?);
            if MEANS {
                pairs[at].half(half)[0] = *last;
            }
            if KEEP && !(MEANS && block.strides.is_some()) {
                let (pair, last) = (pairs[at].half(half), *last);
                pair[0] = last;
                bits.rest(block.ac, 0, |place, value| {
                    // SAFETY: a half reaches to the last of `PLACES`.
                    unsafe { *pair.get_unchecked_mut(usize::from(place)) = value }
                })?;
            } else if let Some(position) = bits.stride(block.strides?) {
                bits.rest(block.ac, position, |_, _| {})?;
            }
        }
        if bits.at > end {
            return None;
        }
        (self.at, self.left) = (bits.at, self.left - 1);
        Some(())
    }
}

/// The value in the last `size` of the first `length` bits.
#[inline(always)]
pub(super) fn value(bits: u64, length: u32, size: u32) -> i16 {
    let mask = (1 << size) - 1;
    let raw = bits.rotate_left(length) as i32 & mask;
    (raw - if raw <= mask >> 1 { mask } else { 0 }) as i16
}

impl UnitBits<'_> {
    #[inline(always)]
    fn new(bytes: &[u8], at: usize) -> UnitBits<'_> {
        let mut bits = UnitBits { bytes, at, next: 0 };
        bits.go_to(at);
        bits
    }

    /// At least the next 57 bits, from the top.
    #[inline(always)]
    fn load(&self) -> u64 {
        debug_assert!(self.at / 8 + 8 <= self.bytes.len());
        // SAFETY: a unit starts inside the data, and cannot take more than the padding after it.
        let word = unsafe { self.bytes.as_ptr().add(self.at / 8).cast::<u64>().read_unaligned() };
        u64::from_be(word) << (self.at % 8)
    }

    /// Takes up to 22 bits, and gives what follows them, of which 13 bits are sure.
    #[inline(always)]
    fn take(&mut self, bits: u32) -> u64 {
        let soon = self.next.wrapping_shl(bits);
        self.next = self.load().wrapping_shl(bits);
        self.at += bits as usize;
        soon
    }

    /// Takes any number of bits.
    #[inline(always)]
    fn go_to(&mut self, at: usize) {
        self.at = at;
        self.next = self.load();
    }

    /// At least the next 35 bits, from the top.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        self.next
    }

    #[inline(always)]
    pub fn skip(&mut self, bits: u32) {
        if bits <= 22 { _ = self.take(bits) } else { self.go_to(self.at + bits as usize) }
    }

    /// Takes up to 63 bits, and gives them as a number.
    #[inline(always)]
    pub fn read(&mut self, bits: u32) -> u64 {
        let mut next = self.next;
        if bits > 22 {
            next = next >> 32 << 32 | UnitBits::new(self.bytes, self.at + 32).next >> 32;
        }
        self.skip(bits);
        next >> 1 >> (63 - bits)
    }

    /// A block's first coefficient, less that of the block before.
    #[inline(always)]
    pub fn difference(&mut self, dc: &Dc) -> Option<i16> {
        let next = self.next;
        let [length, size] = dc.short[(next >> 56) as usize].map(u32::from);
        if length == 0 {
            let (code, size) = dc.code.find(next)?;
            let length = code + u32::from(size);
            self.go_to(self.at + length as usize);
            return Some(value(next, length, size.into()));
        }
        self.take(length);
        Some(value(next, length, size))
    }

    /// Passes over the AC coefficients. It gives the position if it stops short of the block's
    /// end, at a long code or where a stride would go past the last coefficient.
    #[inline(always)]
    fn stride(&mut self, strides: &Strides) -> Option<usize> {
        let (mut position, mut stride) = (0, strides.at(self.next));
        while position + stride.step() < 63 {
            position += stride.step();
            stride = strides.at(self.take(stride.bits()));
        }
        if stride.step() < END.into() || position + stride.step() >= usize::from(END) + 63 {
            return Some(position);
        }
        self.take(stride.bits());
        None
    }

    /// Calls `put` with the place in a [`BlockPair`] and the value of the coefficients after
    /// `position`.
    #[inline(always)]
    fn rest(&mut self, ac: &Ac, mut position: usize, mut put: impl FnMut(u8, i16)) -> Option<()> {
        // SAFETY: a reference is valid to read. It is read where it is asked for, and not put off.
        let look_up = |bits: u64| unsafe {
            std::ptr::read_volatile(&ac.entries[(bits >> (64 - AHEAD)) as usize])
        };
        let mut next = look_up(self.next);
        loop {
            let (entry, bits) = (next, self.next);
            // Loads come before the stores, so that none waits to learn where a store goes.
            next = look_up(entry.past(bits));
            self.next = entry.past(self.load());
            self.at += entry.bits() as usize;
            let first = position + entry.first_step();
            position += entry.step();
            // SAFETY: the position was under 63, and a step is at most `LONG`.
            let places = unsafe { [*PLACES.get_unchecked(first), *PLACES.get_unchecked(position)] };
            let values = entry.values(bits);
            put(places[0], values[0]);
            put(places[1], values[1]);
            if position < 63 {
                continue;
            }
            if position >= usize::from(LONG) {
                let bits = self.next;
                let (code, symbol) = ac.code.find(bits)?;
                let size = u32::from(symbol & 15);
                self.go_to(self.at + (code + size) as usize);
                position = position - usize::from(LONG) + usize::from(step(symbol));
                next = look_up(self.next);
                put(PLACES[position % 256], value(bits, code + size, size));
                if position < 63 {
                    continue;
                }
            } else if first == 63 {
                // The block is full, so a second coefficient was really the next block's bits.
                self.go_to(self.at - (entry.bits() - entry.first_bits()) as usize);
                return Some(());
            } else if (64..usize::from(END)).contains(&first) {
                return None;
            }
            return (!(64..usize::from(END)).contains(&position)).then_some(());
        }
    }
}
