//! Finds places where a text can be cut without changing its ids.
//!
//! A rule here need not find every boundary between words, because the model splits each chunk
//! again, exactly. It must only never cut where the two sides, encoded apart, would give other ids.
//! The byte-level rules here promise one thing more: they cut after every run of letters.

use super::block::TextBlock;
use super::word_cuts::WordCuts;
use crate::tokenizer::split::Splitter;
use crate::tokenizer::text::matcher::Matcher;
use crate::tokenizer::unicode::{self, ByLead};

/// A cut depends on the bytes on both sides, so blocks overlap and each decides this many places.
pub const STRIDE: usize = 62;
/// How many bytes are read for a block: its own, and two more of its last character.
pub const WINDOW: usize = 66;

/// The longest run of spaces after which [`CutRule::Spaces`] may cut.
pub const LONGEST_INDENT: usize = 31;

/// The rule for one family of tokenizers.
pub enum CutRule {
    /// Before ASCII whitespace, and around ASCII punctuation.
    Bert,
    /// Between the matches of GPT-2's pattern, except after an apostrophe.
    Gpt2,
    /// As `Gpt2`, where digits are split off before the pattern sees the text.
    Gpt2Digits,
    /// Between most matches of the Llama 3 and Qwen patterns.
    Llama,
    /// Between most matches of a later pattern.
    Words(Box<WordCuts>),
    /// After each word that a splitter finds. The model does not split these again.
    Listed(Splitter),
    /// Before spaces, for SentencePiece models.
    Spaces {
        /// Whether tabs and line ends count as spaces.
        white: bool,
        /// The bytes after which a space is no cut. 0x80 stands for all that are not ASCII.
        joins: Vec<u8>,
        /// The marks that are cut from the letter before them where they end a word, which leaves far
        /// fewer different chunks.
        stops: Vec<u8>,
        /// Whether to cut around each run of line feeds, for the same reason.
        lines: bool,
        /// Whether to cut after each run of two to [`LONGEST_INDENT`] spaces, likewise.
        indents: bool,
        fine: Option<FineCuts>,
    },
    /// The first rule for a text without any of these pieces, and the second for one with them.
    Unless(Matcher, Box<[CutRule; 2]>),
    /// Nowhere.
    Never,
}

/// Cuts within words, without which most chunks of source code would be new.
pub struct FineCuts {
    /// The punctuation that some token has beside a letter. Any other is cut from one.
    glued: Vec<u8>,
    /// Whether to cut around each digit.
    digits: bool,
}

impl FineCuts {
    /// For a model that joins only at these pairs of bytes, and spells any character.
    pub fn new(joins: impl Iterator<Item = [u8; 2]>) -> Option<FineCuts> {
        const MOST_GLUED: usize = 8;
        let (mut glued, mut digits) = (Vec::new(), true);
        for [one, other] in joins.flat_map(|[left, right]| [[left, right], [right, left]]) {
            digits &= !one.is_ascii_digit();
            if one.is_ascii_punctuation() && other.is_ascii_alphabetic() && !glued.contains(&one) {
                glued.push(one);
            }
        }
        (glued.len() <= MOST_GLUED).then_some(FineCuts { glued, digits })
    }

    #[inline(always)]
    fn cuts<B: TextBlock>(&self, block: B) -> u64 {
        let (letters, digits) = (block.letters(), block.within(b'0', b'9'));
        let mut marks = block.within(b'!', b'~') & !letters & !digits;
        for &byte in &self.glued {
            marks &= !block.equal(byte);
        }
        let digits = if self.digits { digits } else { 0 };
        marks & after(letters) | letters & after(marks) | digits | after(digits)
    }
}

/// Moves each byte's bit to the byte after it.
#[inline(always)]
pub fn after(bits: u64) -> u64 {
    bits << 1
}

/// Moves each byte's bit to the byte before it.
#[inline(always)]
pub fn before(bits: u64) -> u64 {
    bits >> 1
}

/// The first byte of each run, and the byte after its last.
#[inline(always)]
pub fn edges(bits: u64) -> u64 {
    bits ^ after(bits)
}

/// The byte after each run of two to [`LONGEST_INDENT`] spaces. `earlier` spaces precede the block.
#[inline(always)]
fn indent_ends(space: u64, earlier: u32) -> u64 {
    let near_other = [1, 2, 4, 8, 16].into_iter().fold(!space, |bits, by| bits | bits << by);
    let inner = !space & after(space) & after(after(space)) & after(near_other);
    let first = space.trailing_ones();
    inner | u64::from((2..=LONGEST_INDENT as u32).contains(&(earlier + first))) << (first % 64)
}

impl CutRule {
    pub fn for_text(&self, text: &str) -> &CutRule {
        match self {
            CutRule::Unless(pieces, rules) => {
                &rules[usize::from(pieces.search(text).find(0).is_some())]
            }
            rule => rule,
        }
    }

    /// Bit `i`, for `i` in `1..=STRIDE`, is set if the text can be cut before byte `at + i`.
    /// `listed` has those bits for each block, if the rule is [`Listed`](Self::Listed).
    ///
    /// # Safety
    ///
    /// The CPU must support `B`.
    #[inline(always)]
    pub unsafe fn cuts<B: TextBlock>(&self, text: &str, at: usize, listed: &[u64]) -> u64 {
        let bytes = text.as_bytes()[at..].first_chunk().expect("the text is padded");
        // SAFETY: the caller vouches for `B`.
        let block = unsafe { B::load(bytes) };
        let space = block.equal(b' ');
        let cuts = match self {
            CutRule::Bert => {
                let white = space | block.within(b'\t', b'\n') | block.equal(b'\r');
                let marks = block.within(b'!', b'~') & !block.letters() & !block.within(b'0', b'9');
                white | marks & !after(space) | after(marks)
            }
            CutRule::Gpt2 => {
                let c = CharClasses::new(block, text, at, unicode::NUMBER);
                c.gpt2(space, block.equal(b'\''), 0)
            }
            CutRule::Gpt2Digits => {
                let c = CharClasses::new(block, text, at, unicode::DIGIT);
                c.gpt2(space, block.equal(b'\''), c.number) | edges(c.number)
            }
            CutRule::Llama => {
                let c = CharClasses::new(block, text, at, unicode::NUMBER);
                let line_end = block.equal(b'\n') | block.equal(b'\r');
                after(c.letter) & !c.letter
                    | edges(c.number) & !after(c.wide_white)
                    | c.last_white() & !line_end
                    | after(line_end) & !c.white
            }
            CutRule::Words(rule) => rule.cuts(block, text, at),
            CutRule::Listed(_) => listed[at / STRIDE],
            CutRule::Spaces { white, joins, stops, lines, indents, fine } => {
                let space = if *white { space | block.within(b'\t', b'\r') } else { space };
                let mut cuts = space;
                for &byte in joins {
                    cuts &= !after(if byte < 0x80 { block.equal(byte) } else { block.high() });
                }
                let line_feed = if *lines { block.equal(b'\n') } else { 0 };
                cuts |= edges(line_feed);
                if *indents {
                    let earlier = match text.as_bytes()[..at].last_chunk() {
                        // SAFETY: the caller vouches for `B`.
                        Some(bytes) => unsafe { B::load(bytes) }.equal(b' ').leading_ones(),
                        // The second block has too little before it, and counts as after a long run.
                        None => at as u32,
                    };
                    cuts |= indent_ends(space, earlier);
                }
                let mut stop = 0;
                for &byte in stops {
                    stop |= block.equal(byte);
                }
                cuts |= stop & after(block.letters()) & before(space | line_feed);
                cuts | fine.as_ref().map_or(
                    0,
                    #[inline(always)]
                    |fine| fine.cuts(block),
                )
            }
            CutRule::Never | CutRule::Unless(..) => 0,
        };
        cuts & ((1 << STRIDE) - 1) << 1
    }
}

/// The classes that the byte-level patterns tell apart. All bytes of a character share its class.
pub struct CharClasses {
    pub letter: u64,
    pub number: u64,
    pub white: u64,
    /// Whitespace that is not ASCII.
    pub wide_white: u64,
    /// The characters to which a rule's own tables give [`unicode::APART`].
    pub apart: u64,
}

impl CharClasses {
    #[inline(always)]
    fn new<B: TextBlock>(block: B, text: &str, at: usize, number_flag: u16) -> Self {
        Self::with_tables(block, text, at, number_flag, || (unicode::by_lead(), unicode::flags))
    }

    /// `tables` gives the two ways to look up a character that is not ASCII.
    #[inline(always)]
    pub fn with_tables<'a, B: TextBlock, F: Fn(char) -> u16>(
        block: B,
        text: &str,
        at: usize,
        number_flag: u16,
        tables: impl FnOnce() -> (&'a ByLead, F),
    ) -> Self {
        let mut classes = CharClasses {
            letter: block.letters(),
            number: block.within(b'0', b'9'),
            white: block.equal(b' ') | block.within(b'\t', b'\r'),
            wide_white: 0,
            apart: 0,
        };
        let high = block.high();
        if high == 0 {
            return classes;
        }
        // Each character is looked up at its first byte in the block, and the others copy that.
        let window: &[u8; WINDOW] =
            text.as_bytes()[at..].first_chunk().expect("the text is padded");
        let (mut leads, (table, flags)) = (block.leads(), tables());
        let (mut letter, mut number, mut white) = (0, 0, 0);
        // The block may start inside a character.
        let mut firsts = high & !leads & 1;
        let followers = high & !leads & !1;
        while leads != 0 {
            let offset = leads.trailing_zeros() as usize;
            let [is_letter, is_rare] = table.get([0, 1, 2].map(|byte| window[offset + byte]));
            letter |= is_letter << offset;
            firsts |= is_rare << offset;
            leads &= leads - 1;
        }
        let mut apart = letter & firsts;
        (letter, firsts) = (letter ^ apart, firsts ^ apart);
        while firsts != 0 {
            let offset = firsts.trailing_zeros();
            let start = text.floor_char_boundary(at + offset as usize);
            let flags = text[start..].chars().next().map_or(0, &flags);
            letter |= u64::from(flags & unicode::LETTER != 0) << offset;
            number |= u64::from(flags & number_flag != 0) << offset;
            white |= u64::from(flags & unicode::SPACE != 0) << offset;
            apart |= u64::from(flags & unicode::APART != 0) << offset;
            firsts &= firsts - 1;
        }
        let spread = |firsts: u64| (0..3).fold(firsts, |bits, _| bits | after(bits) & followers);
        classes.letter |= spread(letter & !number);
        classes.number |= spread(number);
        classes.wide_white = spread(white);
        classes.apart = spread(apart);
        classes.white |= classes.wide_white;
        classes
    }

    /// ASCII whitespace that ends its run. `\s+(?!\S)` leaves it to the next match.
    #[inline(always)]
    pub fn last_white(&self) -> u64 {
        self.white & !self.wide_white & !before(self.white)
    }

    /// `hidden` marks the bytes that the pattern's look-ahead cannot see.
    #[inline(always)]
    fn gpt2(&self, space: u64, apostrophe: u64, hidden: u64) -> u64 {
        let changes = edges(self.letter) | edges(self.number) | edges(self.white);
        let joined = after(space | self.wide_white) | after(apostrophe) & self.letter;
        changes & !joined | self.last_white() & !before(hidden)
    }
}
