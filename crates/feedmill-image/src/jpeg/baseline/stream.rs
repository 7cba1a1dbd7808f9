//! The coded bits of a scan, and the loop that decodes them.

use super::huffman::{AHEAD, END, Entry, LONG, step};
use super::idct::{PLACES, Pair};
use super::{Block, MOST_BLOCKS};
use crate::jpeg::markers;

/// More than one unit can take: 64 coefficients a block, of at most 31 bits, and one more load.
const PADDING: usize = MOST_BLOCKS * 64 * 4 + 8;

/// A scan's data without its escapes and markers, so that any bit is one load away.
pub(super) struct Stream {
    /// The data, and then [`PADDING`].
    bytes: Vec<u8>,
    /// Where each restart interval ends, in bits.
    ends: Vec<usize>,
}

impl Stream {
    pub fn new(scan: &[u8]) -> Option<Stream> {
        let (mut bytes, mut ends) = (Vec::with_capacity(scan.len() + PADDING), Vec::new());
        let mut start = 0;
        for at in memchr::memchr_iter(0xff, scan) {
            let marker = *scan.get(at + 1)?;
            bytes.extend_from_slice(&scan[start..at + usize::from(marker == 0)]);
            start = at + 2;
            if marker == markers::END {
                ends.push(bytes.len() * 8);
                bytes.resize(bytes.len() + PADDING, 0);
                return Some(Stream { bytes, ends });
            } else if marker == 0xd0 + (ends.len() % 8) as u8 {
                ends.push(bytes.len() * 8);
            } else if marker != 0 {
                break;
            }
        }
        None
    }
}

/// A place in a stream, between two units.
pub(super) struct Reader<'a> {
    stream: &'a Stream,
    /// In bits. It is never past the end of the data.
    at: usize,
    /// The restart interval, the units in one, and those left in this one.
    interval: usize,
    period: usize,
    left: usize,
    /// The last DC coefficient of each component.
    last: [i16; 3],
}

/// A place inside a unit.
struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The next [`AHEAD`] bits. They come from the last load, so a look-up never waits for one.
    ahead: usize,
}

impl<'a> Reader<'a> {
    pub fn new(stream: &'a Stream, restart_interval: usize) -> Reader<'a> {
        let period = if restart_interval == 0 { usize::MAX } else { restart_interval };
        Reader { stream, at: 0, interval: 0, period, left: period, last: [0; 3] }
    }

    /// Decodes a unit into one half of each pair, or only passes over it.
    #[inline(always)]
    pub fn unit<const KEEP: bool>(
        &mut self,
        blocks: &[Block],
        pairs: &mut [Pair],
        half: usize,
    ) -> Option<()> {
        assert!(blocks.len() <= MOST_BLOCKS);
        if self.left == 0 {
            let end = self.stream.ends[self.interval];
            if end - self.at >= 8 {
                return None;
            }
            (self.at, self.left, self.last) = (end, self.period, [0; 3]);
            self.interval += 1;
        }
        let end = *self.stream.ends.get(self.interval)?;
        let mut bits = Bits { bytes: &self.stream.bytes, at: self.at, ahead: 0 };
        bits.take(bits.load(), 0);
        for (at, block) in blocks.iter().enumerate() {
            let last = &mut self.last[block.component];
            *last = last.wrapping_add(bits.difference(block)?);
            if KEEP {
                let (pair, last) = (pairs[at].half(half), *last);
                pair[0] = last;
                bits.rest(block, |place, value| {
                    // SAFETY: a half reaches to the last of `PLACES`.
                    unsafe { *pair.get_unchecked_mut(usize::from(place)) = value }
                })?;
            } else {
                bits.rest(block, |_, _| {})?;
            }
        }
        (bits.at <= end).then(|| (self.at, self.left) = (bits.at, self.left - 1))
    }
}

/// The value in the last `size` of the first `length` bits.
#[inline(always)]
fn value(bits: u64, length: u32, size: u32) -> i16 {
    let mask = (1 << size) - 1;
    let raw = bits.rotate_left(length) as i32 & mask;
    (raw - if raw <= mask >> 1 { mask } else { 0 }) as i16
}

impl Bits<'_> {
    /// At least the next 57 bits, from the top.
    #[inline(always)]
    fn load(&self) -> u64 {
        debug_assert!(self.at / 8 + 8 <= self.bytes.len());
        // SAFETY: a unit starts inside the data, and cannot take more than the padding after it.
        let word = unsafe { self.bytes.as_ptr().add(self.at / 8).cast::<u64>().read_unaligned() };
        u64::from_be(word) << (self.at % 8)
    }

    #[inline(always)]
    fn take(&mut self, loaded: u64, bits: u32) {
        self.ahead = (loaded.wrapping_shl(bits) >> (64 - AHEAD)) as usize;
        self.at += bits as usize;
    }

    /// A block's first coefficient, less that of the block before.
    #[inline(always)]
    fn difference(&mut self, block: &Block) -> Option<i16> {
        let loaded = self.load();
        let [length, size] = match block.dc.short[self.ahead >> (AHEAD - 8)] {
            [0, _] => block.dc.code.find(loaded).map(|(code, size)| [code as u8 + size, size])?,
            found => found,
        };
        self.take(loaded, length.into());
        Some(value(loaded, length.into(), size.into()))
    }

    /// The entry for what comes next. It is read where it is asked for, and not put off.
    #[inline(always)]
    fn look_up(&self, block: &Block) -> (Entry, u64) {
        // SAFETY: a reference is valid to read.
        let entry = unsafe { std::ptr::read_volatile(&block.ac.entries[self.ahead]) };
        (entry, self.load())
    }

    /// Calls `put` with the place in a [`Pair`] and the value of the other coefficients.
    #[inline(always)]
    fn rest(&mut self, block: &Block, mut put: impl FnMut(u8, i16)) -> Option<()> {
        let (mut position, mut next) = (0, self.look_up(block));
        loop {
            let ((entry, loaded), before) = (next, position);
            self.take(loaded, entry.bits());
            position += entry.step();
            let first = before + entry.first_step();
            // Loads come before the stores, so that none waits to learn where a store goes.
            next = self.look_up(block);
            let places = [PLACES[first % 256], PLACES[position % 256]];
            let values = entry.values(loaded);
            put(places[0], values[0]);
            put(places[1], values[1]);
            if position < 63 {
                continue;
            }
            if position >= usize::from(LONG) {
                let (code, symbol) = block.ac.code.find(loaded)?;
                let size = u32::from(symbol & 15);
                self.take(loaded, code + size);
                position = before + usize::from(step(symbol));
                next = self.look_up(block);
                put(PLACES[position % 256], value(loaded, code + size, size));
                if position < 63 {
                    continue;
                }
            } else if first == 63 {
                // The block is full, so a second coefficient was really the next block's bits.
                self.at -= entry.bits() as usize;
                self.take(loaded, entry.first_bits());
                return Some(());
            } else if (64..usize::from(END)).contains(&first) {
                return None;
            }
            return (!(64..usize::from(END)).contains(&position)).then_some(());
        }
    }
}
