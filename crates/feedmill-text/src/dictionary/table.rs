//! A hash table that numbers words in the order of their arrival.
//!
//! A slot holds a word of up to 12 bytes itself, so most lookups touch one cache line. It also says
//! whether a word that belongs in it had to go elsewhere. If none did, one comparison settles a hit
//! or a miss, with no branch that depends on which.

use std::hint::select_unpredictable;

use feedmill_core::prefetch::prefetch;
use feedmill_core::random::hash;

use super::split::{RUN, WordBounds, each_run};

/// The longest word that is its own key.
const INLINE: usize = 12;

/// The `high` of a longer word, whose `low` is a hash. No inline key has a gap before its end.
const LONG: u32 = 1 << 24;

/// The most words in a table. As an index, it stands for a word that is absent.
pub const MOST_WORDS: u32 = i32::MAX as u32;

/// Set in a slot's `entry` if a word that hashes to this slot had to be stored further on.
const SPILLED: u32 = 1 << 31;

/// Up to this many slots a table stays sparse, which spares most words a second probe.
const SPARSE_SLOTS: usize = 1 << 18;

/// In a table of more slots than this, the slots of a run of words are all prefetched first.
const CACHED_SLOTS: usize = 1 << 16;

/// For each length, the bits of a key that the word fills.
const FILLED: [WordKey; INLINE + 1] = {
    let mut masks = [WordKey { low: 0, high: 0 }; INLINE + 1];
    let mut length = 0;
    while length <= INLINE {
        let mask = (1u128 << (8 * length)) - 1;
        masks[length] = WordKey { low: mask as u64, high: (mask >> 64) as u32 };
        length += 1;
    }
    masks
};

/// A word's bytes, inverted and followed by zeros. UTF-8 has no byte 0xFF, so the length shows.
#[derive(Clone, Copy, Default)]
struct WordKey {
    low: u64,
    high: u32,
}

impl WordKey {
    #[inline(always)]
    fn of(text: &str, [start, end]: WordBounds) -> WordKey {
        match (text.as_bytes().get(start..start + INLINE), FILLED.get(end - start)) {
            (Some(bytes), Some(filled)) => WordKey::inline(bytes, filled),
            _ => WordKey::of_word(&text.as_bytes()[start..end]),
        }
    }

    /// The key of as much of a word as fits in one.
    #[inline(always)]
    fn of_start(text: &str, [start, end]: WordBounds) -> WordKey {
        let length = (end - start).min(INLINE);
        match text.as_bytes()[start..].first_chunk::<INLINE>() {
            Some(bytes) => WordKey::inline(bytes, &FILLED[length]),
            None => WordKey::of_word(&text.as_bytes()[start..start + length]),
        }
    }

    #[inline(always)]
    fn inline(bytes: &[u8], filled: &WordKey) -> WordKey {
        let low = bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        let high = bytes.last_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
        WordKey { low: !low & filled.low, high: !high & filled.high }
    }

    #[inline(never)]
    fn of_word(word: &[u8]) -> WordKey {
        let Some(filled) = FILLED.get(word.len()) else {
            return WordKey { low: hash(word), high: LONG };
        };
        let mut bytes = [0; INLINE];
        bytes[..word.len()].copy_from_slice(word);
        WordKey::inline(&bytes, filled)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct WordSlot {
    low: u64,
    high: u32,
    /// The word's index plus one, or 0 if there is no word, and [`SPILLED`].
    entry: u32,
}

impl WordSlot {
    #[inline(always)]
    fn holds(self, key: WordKey) -> bool {
        (self.low ^ key.low) | u64::from(self.high ^ key.high) == 0
    }

    #[inline(always)]
    fn index(self) -> u32 {
        self.entry.wrapping_sub(1) & !SPILLED
    }
}

/// Distinct words, none of them empty.
pub struct WordTable {
    slots: Vec<WordSlot>,
    /// The words, end to end.
    text: String,
    /// Where each word starts, and the last ends.
    starts: Vec<usize>,
}

impl WordTable {
    pub fn with_capacity(words: usize) -> WordTable {
        let slots = vec![WordSlot::default(); slots_for(words)];
        WordTable { slots, text: String::new(), starts: vec![0] }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn word(&self, index: usize) -> &str {
        &self.text[self.starts[index]..self.starts[index + 1]]
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len()).map(|index| self.word(index))
    }

    /// Starts to fetch the slot of a word that will be asked for soon.
    pub fn prefetch(&self, word: &[u8]) {
        prefetch(&self.slots[self.home(WordKey::of_word(word))]);
    }

    pub fn get(&self, word: &str) -> Option<u32> {
        Some(self.search(WordKey::of_word(word.as_bytes()), word))
            .filter(|&index| index != MOST_WORDS)
    }

    /// The index of `word`, which is added if it is new, or [`MOST_WORDS`] if there is no room.
    pub fn add(&mut self, word: &str) -> u32 {
        let key = WordKey::of_word(word.as_bytes());
        let index = self.search(key, word);
        if index != MOST_WORDS || self.len() == MOST_WORDS as usize {
            return index;
        }
        self.text.push_str(word);
        self.starts.push(self.text.len());
        if slots_for(self.len()) > self.slots.len() {
            self.slots = vec![WordSlot::default(); slots_for(self.len())];
            // The early words are the frequent ones, so they go in first and get their home slots.
            for index in 0..self.len() - 1 {
                let bounds = [self.starts[index], self.starts[index + 1]];
                self.place(WordKey::of(&self.text, bounds), index);
            }
        }
        self.place(key, self.len() - 1);
        self.len() as u32 - 1
    }

    /// Appends the index of each word of `text`, which is [`MOST_WORDS`] for an unknown one.
    pub fn find_all(&self, text: &str, indexes: &mut Vec<u32>) {
        each_run(
            text,
            #[inline(always)]
            |run| {
                let done = indexes.len();
                indexes.resize(done + run.len(), 0);
                self.find_run(text, run, &mut indexes[done..]);
            },
        );
    }

    /// Passes the index of each word of `text` to `visit`, as [`WordTable::add`] gives it.
    pub fn add_all(&mut self, text: &str, mut visit: impl FnMut(u32)) {
        let mut indexes = [0; RUN];
        each_run(
            text,
            #[inline(always)]
            |run| {
                self.find_run(text, run, &mut indexes);
                for (&index, &[start, end]) in indexes.iter().zip(run) {
                    visit(if index == MOST_WORDS { self.add(&text[start..end]) } else { index });
                }
            },
        );
    }

    /// Settles most words at their home slot, in a loop without branches, and then searches the rest.
    #[inline(always)]
    fn find_run(&self, text: &str, run: &[WordBounds], indexes: &mut [u32]) {
        let slots = &self.slots[..];
        if slots.len() > CACHED_SLOTS {
            run.iter()
                .for_each(|&word| prefetch(&self.slots[self.home(WordKey::of_start(text, word))]));
        }
        for (run, indexes) in run.chunks(64).zip(indexes.chunks_mut(64)) {
            // The unsettled words are a bit mask. With a list, the place of each write would depend
            // on a slot, and many processors would wait for that slot before fetching the next.
            let mut unsettled = 0u64;
            for (at, (index, &[start, end])) in indexes.iter_mut().zip(run).enumerate() {
                let key = WordKey::of_start(text, [start, end]);
                let slot = slots[home(key, slots.len())];
                let hit = slot.holds(key);
                *index = select_unpredictable(hit, slot.index(), MOST_WORDS);
                let spilled = select_unpredictable(hit, 0, slot.entry / SPILLED);
                unsettled |= u64::from(spilled | u32::from(end - start > INLINE)) << at;
            }
            while unsettled != 0 {
                let at = unsettled.trailing_zeros() as usize;
                let [start, end] = run[at];
                indexes[at] = self.search(WordKey::of(text, run[at]), &text[start..end]);
                unsettled &= unsettled - 1;
            }
        }
    }

    #[inline(always)]
    fn home(&self, key: WordKey) -> usize {
        home(key, self.slots.len())
    }

    #[inline]
    fn search(&self, key: WordKey, word: &str) -> u32 {
        let mut at = self.home(key);
        loop {
            let slot = self.slots[at];
            if slot.entry == 0
                || slot.holds(key) && (key.high != LONG || self.word(slot.index() as usize) == word)
            {
                return slot.index();
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    fn place(&mut self, key: WordKey, index: usize) {
        let mut at = self.home(key);
        if self.slots[at].entry != 0 {
            self.slots[at].entry |= SPILLED;
        }
        while self.slots[at].entry != 0 {
            at = (at + 1) & (self.slots.len() - 1);
        }
        self.slots[at] = WordSlot { low: key.low, high: key.high, entry: index as u32 + 1 };
    }
}

/// The slot that `key` hashes to. The number of `slots` is a power of two.
#[inline(always)]
fn home(key: WordKey, slots: usize) -> usize {
    let product = u128::from(key.low ^ 0x243F_6A88_85A3_08D3)
        * u128::from(u64::from(key.high) ^ 0x9E37_79B9_7F4A_7C15);
    (product as u64 ^ (product >> 64) as u64) as usize & (slots - 1)
}

fn slots_for(words: usize) -> usize {
    (words * 3).clamp(16, SPARSE_SLOTS).max(words * 3 / 2).next_power_of_two()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn words_are_numbered_as_a_list_would(
            words in prop::collection::vec("(aaaaaaaaaa)?[a\0é]{1,5}", 0..700),
        ) {
            let (text, half) = (words.join(" "), words.len() / 2);
            let mut table = WordTable::with_capacity(0);
            let (mut list, mut added, mut found) = (Vec::new(), Vec::new(), Vec::new());
            table.add_all(&words[..half].join(" "), |index| added.push(index));
            table.find_all(&text, &mut found);
            for word in &words[..half] {
                if !list.contains(&word) {
                    list.push(word);
                }
            }
            let place = |word| list.iter().position(|&other| other == word).map(|at| at as u32);
            let expected: Vec<_> = words.iter().map(|w| place(w).unwrap_or(MOST_WORDS)).collect();
            prop_assert_eq!(&added, &expected[..half]);
            prop_assert_eq!(found, expected);
            prop_assert!(words.iter().all(|word| table.get(word) == place(word)));
            prop_assert_eq!(table.get(""), None);
        }
    }
}
