//! The tokens by their bytes, for a model that looks a whole word up before it merges anything.
//!
//! A look-up reads a slot and then a token, both far away in memory. So it comes in three steps,
//! each of which a caller takes for many words before the next.

use feedmill_core::prefetch::prefetch;
use xxhash_rust::xxh3::xxh3_64;

use super::byte_bpe::char_to_byte;
use crate::tokenizer::huge_array::HugeArray;

/// A token's id and length, which come before its bytes.
const HEAD: usize = 8;

#[derive(Clone, Copy)]
struct WordSlot {
    /// Part of the token's hash, or zero if the slot is empty.
    tag: u32,
    /// Where the token is in [`WholeWords::tokens`].
    at: u32,
}

pub struct WholeWords {
    /// A power of two, of which at most half are full.
    slots: HugeArray<WordSlot>,
    tokens: HugeArray<u8>,
}

#[inline(always)]
fn tag(hash: u64) -> u32 {
    (hash >> 32) as u32 | 1
}

impl WholeWords {
    /// Takes tokens as a vocabulary spells them. Of equal ones, the later counts.
    pub fn new(spelled: &[(&str, u32)]) -> Result<WholeWords, String> {
        let (mut tokens, mut entries) = (Vec::new(), Vec::with_capacity(spelled.len()));
        for &(token, id) in spelled.iter().rev() {
            let at = tokens.len();
            tokens.extend([0; HEAD]);
            if token.chars().all(|c| char_to_byte(c).map(|byte| tokens.push(byte)).is_some()) {
                let (head, bytes) = tokens[at..].split_at_mut(HEAD);
                head.copy_from_slice([id, bytes.len() as u32].map(u32::to_le_bytes).as_flattened());
                let at = u32::try_from(at).map_err(|_| "the vocabulary is over 4 GB")?;
                entries.push((xxh3_64(bytes), at));
            }
        }
        let len = (2 * entries.len() + 1).next_power_of_two();
        let mut slots = HugeArray::filled(WordSlot { tag: 0, at: 0 }, len);
        for (hash, at) in entries {
            let mut place = hash as usize & (len - 1);
            while slots[place].tag != 0 {
                place = (place + 1) & (len - 1);
            }
            slots[place] = WordSlot { tag: tag(hash), at };
        }
        let mut words = WholeWords { slots, tokens: HugeArray::filled(0, tokens.len()) };
        words.tokens.copy_from_slice(&tokens);
        Ok(words)
    }

    /// Starts to fetch a word's slot, and returns its hash for the other steps.
    #[inline(always)]
    pub fn start(&self, word: &[u8]) -> u64 {
        let hash = xxh3_64(word);
        prefetch(&self.slots[hash as usize & (self.slots.len() - 1)]);
        hash
    }

    /// Starts to fetch the token that may be the word, and tells whether there is one.
    #[inline(always)]
    pub fn narrow(&self, hash: u64) -> bool {
        self.candidates(hash).next().map(|at| prefetch(&self.tokens[at])).is_some()
    }

    #[inline(always)]
    pub fn finish(&self, hash: u64, word: &[u8]) -> Option<u32> {
        self.candidates(hash).find_map(|at| {
            let (head, bytes) = self.tokens[at..].split_first_chunk::<HEAD>()?;
            let [id, len] = [0, 1].map(|half| u32::from_le_bytes(head.as_chunks().0[half]));
            (bytes[..len as usize] == *word).then_some(id)
        })
    }

    #[inline(always)]
    fn candidates(&self, hash: u64) -> impl Iterator<Item = usize> {
        let last = self.slots.len() - 1;
        let slots = (hash as usize & last..).map(move |place| self.slots[place & last]);
        let run = slots.take_while(|slot| slot.tag != 0);
        run.filter(move |slot| slot.tag == tag(hash)).map(|slot| slot.at as usize)
    }
}
