//! The cuts of the split patterns that have classes of their own: o200k's and its successors.

use super::block::TextBlock;
use super::cuts::{CharClasses, after, before, edges};
use crate::tokenizer::split::char_sets::{CharSets, char_set};
use crate::tokenizer::unicode::{self, ByLead};

/// The patterns that share a rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatternFamily {
    /// o200k's and Tekken's, where a capital starts a word. A contraction may end one.
    Cased,
    /// The same, with the runs of Han characters as words.
    Kimi,
    /// Qwen 3.5's, for which marks are letters.
    Marked,
    DeepSeek,
    Clip,
}

pub struct WordCuts {
    family: PatternFamily,
    /// The sets of [`FLAGS`].
    sets: CharSets,
    by_lead: Box<ByLead>,
}

const FLAGS: [u16; 4] = [unicode::LETTER, unicode::NUMBER, unicode::SPACE, unicode::APART];
const KANJI_AND_KANA: &str = r"[\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]";

impl WordCuts {
    pub fn new(family: PatternFamily) -> WordCuts {
        // What is set apart counts as neither letter nor number. The noncharacter stands for nothing.
        let (letters, apart) = match family {
            PatternFamily::Cased => (r"\p{L}", r"\p{M}"),
            PatternFamily::Kimi => (r"\p{L}", r"[\p{M}[\p{Han}--\p{L}]]"),
            PatternFamily::Marked => (r"[\p{L}\p{M}]", r"\x{FFFF}"),
            PatternFamily::DeepSeek => (r"[\p{L}\p{M}]", KANJI_AND_KANA),
            PatternFamily::Clip => (r"\p{L}", r"\x{FFFF}"),
        };
        let [letters, numbers] = [letters, r"\p{N}"].map(|set| format!("[{set}--{apart}]"));
        let sets = [&letters, &numbers, r"\s", apart];
        let sets = sets.map(|set| char_set(set, false).expect("it is a set"));
        let sets = CharSets::new(&sets).expect("there are few");
        WordCuts { family, by_lead: ByLead::new(|c| flags(&sets, c)), sets }
    }

    /// As [`CutRule::cuts`](super::CutRule::cuts), with bits beyond the stride left in.
    #[inline(always)]
    pub fn cuts<B: TextBlock>(&self, block: B, text: &str, at: usize) -> u64 {
        let tables = || (&*self.by_lead, |c| flags(&self.sets, c));
        let c = CharClasses::with_tables(block, text, at, unicode::NUMBER, tables);
        let line_end = block.equal(b'\n') | block.equal(b'\r');
        let word_end = after(c.letter) & !c.letter;
        let line_start = after(line_end) & !c.white;
        let last_space = c.last_white() & !line_end;
        match self.family {
            // A mark may go on a word, or on a run of punctuation; and a Han numeral on a number.
            PatternFamily::Cased | PatternFamily::Kimi => {
                let apostrophe = block.equal(b'\'');
                // In `'lL` a capital starts no word, and the block's second byte could be that one.
                let small = block.within(b'a', b'z') & !after(apostrophe) & !1;
                (word_end & !apostrophe | edges(c.number) & !after(c.wide_white | c.apart))
                    & !c.apart
                    | after(small) & block.within(b'A', b'Z')
                    | last_space
                    | line_start & !block.equal(b'/')
            }
            PatternFamily::Marked => {
                word_end | edges(c.number) & !after(c.wide_white) | last_space | line_start
            }
            // The last pattern sees neither numbers nor kanji, which earlier ones have split off.
            PatternFamily::DeepSeek => {
                word_end
                    | edges(c.number)
                    | edges(c.apart)
                    | last_space & !before(c.number | c.apart)
                    | line_start
            }
            // Whitespace is dropped, and the pattern spells out `<|endoftext|>`.
            PatternFamily::Clip => {
                word_end & !block.equal(b'|') | edges(c.number) | c.white & !after(c.white)
            }
        }
    }
}

fn flags(sets: &CharSets, c: char) -> u16 {
    FLAGS.get(sets.members[sets.class(c)].trailing_zeros() as usize).copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sets come from `regex-syntax`, and the flags from asking the Hugging Face wheel.
    #[test]
    fn the_sets_are_of_the_version_of_unicode_that_hugging_face_has() {
        let (cuts, classes) = (WordCuts::new(PatternFamily::Clip), FLAGS[0] | FLAGS[1] | FLAGS[2]);
        for c in '\0'..=char::MAX {
            assert_eq!(flags(&cuts.sets, c) & classes, unicode::flags(c) & classes, "{c:?}");
        }
    }
}
