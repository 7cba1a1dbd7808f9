//! Huffman tables, laid out so that one look-up often decodes two coefficients.
//!
//! A coefficient is a code and then some bits of value, of which the first is its sign. Once the
//! code and the sign are known, the value is the integer that all these bits spell, plus a constant.
//! So a table needs to see only that far, and the rest of the value costs a shift and an add.

/// The bits that a look-up sees. A table of 11 bits is slower.
pub(super) const AHEAD: u32 = 10;

/// The bits that a look-up sees when it only passes over coefficients.
pub(super) const FAR_AHEAD: u32 = 12;

/// The most bits that a look-up takes. Two of them and the sight of a third fit in one load.
const MOST_TAKEN: u32 = 22;

/// What the end of a block adds to the position, which is then past any that a run can reach.
pub(super) const END: u8 = 96;

/// What a code too long for the table adds, which is past the end of a block too.
pub(super) const LONG: u8 = 192;

/// A Huffman code as a file defines it.
pub(super) struct Code {
    /// For each length from 1, the first code that is longer, as the top bits of 16.
    limits: [u32; 16],
    /// For each length, what turns a code into the index of its symbol.
    offsets: [i32; 16],
    symbols: Vec<u8>,
}

impl Code {
    /// Reads 16 counts and their symbols, and calls `each` with every code, its length and its symbol.
    pub fn new(table: &[u8], mut each: impl FnMut(u32, u32, u8)) -> Option<Code> {
        let (counts, symbols) = table.split_first_chunk::<16>()?;
        let mut code = Code { limits: [0; 16], offsets: [0; 16], symbols: symbols.into() };
        let (mut next, mut taken) = (0u32, 0u32);
        for (at, &count) in counts.iter().enumerate() {
            let (length, count) = (at as u32 + 1, u32::from(count));
            if next + count >= 1 << length {
                return None;
            }
            (0..count).for_each(|n| each(next + n, length, symbols[(taken + n) as usize]));
            code.limits[at] = (next + count) << (16 - length);
            code.offsets[at] = taken as i32 - next as i32;
            (next, taken) = ((next + count) << 1, taken + count);
        }
        Some(code)
    }

    /// Every code with its length and its symbol, shortest first.
    fn all(&self) -> impl Iterator<Item = (u32, u32, u8)> {
        let mut at = 0;
        (0..).zip(&self.symbols).map(move |(index, &symbol)| {
            while (index - self.offsets[at]) as u32 >= self.limits[at] >> (15 - at) {
                at += 1;
            }
            ((index - self.offsets[at]) as u32, at as u32 + 1, symbol)
        })
    }

    /// The length and the symbol of the code at the top of `bits`.
    #[inline(always)]
    pub fn find(&self, bits: u64) -> Option<(u32, u8)> {
        let top = (bits >> 48) as u32;
        let at = self.limits.iter().map(|&limit| u32::from(top >= limit)).sum::<u32>();
        let offset = self.offsets.get(at as usize)?;
        Some((at + 1, *self.symbols.get(((top >> (15 - at)) as i32 + offset) as usize)?))
    }
}

/// The indexes of a table of `width` bits that start with these `length` bits.
pub(super) fn starting_with(bits: u32, length: u32, width: u32) -> std::ops::Range<usize> {
    (bits << (width - length)) as usize..((bits + 1) << (width - length)) as usize
}

/// The Huffman code of a block's first (DC) coefficient.
pub(super) struct Dc {
    /// By the next 8 bits, the bits of code and value together, and of the value. 0 if it is longer.
    pub short: [[u8; 2]; 256],
    pub code: Code,
}

impl Dc {
    pub fn new(table: &[u8]) -> Option<Box<Dc>> {
        let mut short = [[0; 2]; 256];
        let code = Code::new(table, |code, length, size| {
            if length <= 8 && size < 16 {
                short[starting_with(code, length, 8)].fill([length as u8 + size, size]);
            }
        })?;
        code.symbols.iter().all(|&size| size < 16).then(|| Box::new(Dc { short, code }))
    }
}

/// One or two coefficients. Where there is only one, the second repeats the first.
#[derive(Clone, Copy)]
struct Coded {
    /// The bits that both coefficients take, and those that the first takes.
    bits: u8,
    first_bits: u8,
    /// How far both move the position in the block, and how far the first does.
    step: u8,
    first_step: u8,
    /// What turns the bits up to the end of each into its value.
    offsets: [i16; 2],
}

/// A [`Coded`] in one register.
#[derive(Clone, Copy)]
pub(super) struct AcEntry(u64);

impl From<Coded> for AcEntry {
    fn from(Coded { bits, first_bits, step, first_step, offsets }: Coded) -> AcEntry {
        let [[a, b], [c, d]] = offsets.map(i16::to_le_bytes);
        AcEntry(u64::from_le_bytes([bits, first_step, a, b, c, d, first_bits.wrapping_neg(), step]))
    }
}

impl AcEntry {
    pub fn bits(self) -> u32 {
        self.0 as u32 & 0xff
    }

    /// `bits` shifted past both coefficients. A shift heeds only the low bits of its count, which
    /// saves a step.
    #[inline(always)]
    pub fn past(self, bits: u64) -> u64 {
        bits.wrapping_shl(self.0 as u32)
    }

    pub fn first_bits(self) -> u32 {
        ((self.0 >> 48) as u8).wrapping_neg().into()
    }

    pub fn step(self) -> usize {
        (self.0 >> 56) as usize
    }

    pub fn first_step(self) -> usize {
        (self.0 >> 8) as usize & 0xff
    }

    /// Both values, from the bits that start with their codes.
    #[inline(always)]
    pub fn values(self, bits: u64) -> [i16; 2] {
        let value =
            |shift: u64, offset: u64| bits.wrapping_shr(shift as u32).wrapping_add(offset) as i16;
        [value(self.0 >> 48, self.0 >> 16), value(self.0.wrapping_neg(), self.0 >> 32)]
    }
}

/// The Huffman code of a block's other (AC) coefficients.
pub(super) struct Ac {
    pub entries: [AcEntry; 1 << AHEAD],
    pub code: Code,
}

/// How far a symbol moves the position in the block.
#[inline(always)]
pub(super) fn step(symbol: u8) -> u8 {
    if symbol & 15 == 0 && symbol != 0xf0 { END } else { (symbol >> 4) + 1 }
}

impl Ac {
    pub fn new(table: &[u8]) -> Option<Box<Ac>> {
        // Each code with each sign, shortest first: the bits that tell it, their number, its entry.
        let mut singles = Vec::with_capacity(128);
        let code = Code::new(table, |code, length, symbol| {
            let (size, step) = (u32::from(symbol & 15), step(symbol));
            let (bits, signs) = ((length + size) as u8, size.min(1));
            for sign in
                (0..=signs).filter(|_| length + signs <= AHEAD && size <= MOST_TAKEN - AHEAD)
            {
                let below = if sign == 0 { (1 << size) - 1 } else { 0 };
                let offsets = [((code << size) + below).wrapping_neg() as i16; 2];
                let entry = Coded { bits, step, first_bits: bits, first_step: step, offsets };
                singles.push((code << signs | sign, length + signs, entry));
            }
        })?;
        let long = Coded { bits: 0, step: LONG, first_bits: 0, first_step: LONG, offsets: [0; 2] };
        let mut ac = Box::new(Ac { entries: [long.into(); 1 << AHEAD], code });
        for &(told, length, first) in &singles {
            ac.entries[starting_with(told, length, AHEAD)].fill(first.into());
            let taken = u32::from(first.bits);
            if first.step == END || taken >= AHEAD {
                continue;
            }
            for whole in starting_with(told, length, taken).map(|whole| whole as u32) {
                // A code with no sign can be told sooner than one before it, but by only a bit.
                let short = singles.iter().take_while(|second| taken + second.1 <= AHEAD + 1);
                for &(told, length, second) in short.filter(|second| taken + second.1 <= AHEAD) {
                    let offset = second.offsets[0].wrapping_sub((whole << second.bits) as i16);
                    let (bits, step) = (first.bits + second.bits, first.step + second.step);
                    ac.entries[starting_with(whole << length | told, taken + length, AHEAD)].fill(
                        Coded { bits, step, offsets: [first.offsets[0], offset], ..first }.into(),
                    );
                }
            }
        }
        Some(ac)
    }
}

/// As many coefficients as a look-up can pass over. The value of the last need not be in sight.
#[derive(Clone, Copy)]
pub(super) struct Stride(u16);

impl Stride {
    fn new(bits: u32, step: u8) -> Stride {
        Stride(bits as u16 | u16::from(step) << 8)
    }

    pub fn bits(self) -> u32 {
        u32::from(self.0 & 0xff)
    }

    /// How far the coefficients move the position in the block: under 64, and [`END`] more if they
    /// end it.
    pub fn step(self) -> usize {
        usize::from(self.0 >> 8)
    }

    /// This stride and then `rest`, or this one alone if the two are more than a block holds.
    #[inline(always)]
    fn then(self, rest: Stride) -> Stride {
        let (both, end) = (self.0 + rest.0, u16::from(END) << 8);
        let moved = if rest.0 >= end { both.wrapping_sub(end) } else { both };
        Stride(if moved < 64 << 8 { both } else { self.0 })
    }
}

/// The strides by the next [`FAR_AHEAD`] bits. One that takes no bits has the step [`LONG`].
pub(super) struct Strides(Box<[Stride; 2 << FAR_AHEAD]>);

impl Strides {
    #[target_feature(enable = "avx2")]
    pub fn new(code: &Code) -> Strides {
        // The table for each narrower sight is made first, at the place that is its length.
        let mut table = Box::new([Stride(0); 2 << FAR_AHEAD]);
        table[1 << FAR_AHEAD..].fill(Stride::new(0, LONG));
        let codes: Vec<_> = code.all().take_while(|code| code.1 <= FAR_AHEAD).collect();
        for sight in 1..=FAR_AHEAD {
            let (narrower, this) = table.split_at_mut(1 << sight);
            for &(bits, length, symbol) in codes.iter().take_while(|code| code.1 <= sight) {
                let (size, strides) =
                    (u32::from(symbol & 15), &mut this[starting_with(bits, length, sight)]);
                let first = Stride::new(length + size, step(symbol));
                if size > MOST_TAKEN - FAR_AHEAD {
                    continue;
                } else if step(symbol) == END || first.bits() >= sight {
                    strides.fill(first);
                    continue;
                }
                let rests = &narrower[1 << (sight - first.bits())..2 << (sight - first.bits())];
                for strides in strides.chunks_exact_mut(rests.len()) {
                    strides.iter_mut().zip(rests).for_each(|(to, &rest)| *to = first.then(rest));
                }
            }
        }
        Strides(table)
    }

    /// The stride at the top of `bits`.
    #[inline(always)]
    pub fn at(&self, bits: u64) -> Stride {
        self.0[(1 << FAR_AHEAD) + (bits >> (64 - FAR_AHEAD)) as usize]
    }
}
