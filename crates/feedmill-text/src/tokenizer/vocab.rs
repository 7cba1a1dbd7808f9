//! Tokens by id and ids by token, in a few flat buffers so that loading is quick.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

/// Ids stay below this, which leaves their top byte free for flags.
pub const ID_LIMIT: u32 = 1 << 24;

#[derive(Clone, Copy)]
struct TokenEntry {
    /// The token's [`ends`], which spare most look-ups a read of its text.
    ends: [u32; 2],
    start: u32,
    end: u32,
    id: u32,
}

impl TokenEntry {
    fn bytes(self, text: &str) -> &[u8] {
        &text.as_bytes()[self.start as usize..self.end as usize]
    }

    #[inline]
    fn is(self, token: &[u8], text: &str) -> bool {
        (self.ends, (self.end - self.start) as usize) == (ends(token), token.len())
            && (token.len() <= 8 || self.bytes(text) == token)
    }
}

/// The first and last bytes of a token, which are all of one that has up to eight.
#[inline]
fn ends(token: &[u8]) -> [u32; 2] {
    match (token.first_chunk(), token.last_chunk()) {
        (Some(first), Some(last)) => [*first, *last].map(u32::from_le_bytes),
        _ => [token.iter().fold(0, |bytes, &byte| bytes << 8 | u32::from(byte)), 0],
    }
}

/// A vocabulary. Ids may have gaps.
#[derive(Default)]
pub struct Vocab {
    text: String,
    by_id: Vec<Option<(u32, u32)>>,
    by_token: HashTable<TokenEntry>,
    hasher: DefaultHashBuilder,
    inserted: usize,
}

impl Vocab {
    pub fn with_capacity(tokens: usize) -> Self {
        // Room for added tokens spares a rehash.
        Vocab { by_token: HashTable::with_capacity(tokens + 1024), ..Vocab::default() }
    }

    /// A vocabulary of these tokens and ids.
    pub fn of<'a>(tokens: impl ExactSizeIterator<Item = (&'a str, u32)>) -> Result<Self, String> {
        let mut vocab = Vocab::with_capacity(tokens.len());
        for (token, id) in tokens {
            vocab.insert(token, id)?;
        }
        Ok(vocab)
    }

    /// Adds a token. If it or its id is there already, look-ups find the later one.
    pub fn insert(&mut self, token: &str, id: u32) -> Result<(), String> {
        if id >= ID_LIMIT {
            return Err(format!("the id of {token:?} is {id}, and the limit is {ID_LIMIT}"));
        }
        let start = self.text.len() as u32;
        self.text.push_str(token);
        let end = u32::try_from(self.text.len()).map_err(|_| "the vocabulary is over 4 GB")?;
        if self.by_id.len() <= id as usize {
            self.by_id.resize(id as usize + 1, None);
        }
        self.by_id[id as usize] = Some((start, end));
        self.inserted += 1;
        let Vocab { text, by_token, hasher, .. } = self;
        by_token
            .entry(
                hasher.hash_one(token.as_bytes()),
                |entry| entry.is(token.as_bytes(), text),
                |entry| hasher.hash_one(entry.bytes(text)),
            )
            .insert(TokenEntry { ends: ends(token.as_bytes()), start, end, id });
        Ok(())
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        let token = token.as_bytes();
        let found = self.by_token.find(self.hasher.hash_one(token), |e| e.is(token, &self.text));
        found.map(|entry| entry.id)
    }

    pub fn token(&self, id: u32) -> Option<&str> {
        let (start, end) = (*self.by_id.get(id as usize)?)?;
        Some(&self.text[start as usize..end as usize])
    }

    /// One more than the highest id.
    pub fn size(&self) -> usize {
        self.by_id.len()
    }

    /// Whether some token was added twice.
    pub fn has_repeats(&self) -> bool {
        self.inserted > self.distinct()
    }

    /// The number of different tokens.
    pub fn distinct(&self) -> usize {
        self.by_token.len()
    }
}
