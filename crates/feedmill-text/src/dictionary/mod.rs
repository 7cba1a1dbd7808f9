//! Word dictionaries, with the ids and the stored form of Federated Compute's.
//!
//! The special ids come first, and the tokens follow in their own order.

mod counts;
mod masks;
mod message;
mod split;
mod table;

use feedmill_core::random::hash;
use feedmill_core::{Error, Result};

pub use self::counts::WordCounts;
pub use self::masks::{ignore_ids_mask, mask_and_replace_padding};
pub use self::split::words;
use self::table::{MOST_WORDS, WordTable};

/// How many tokens ahead the table's slots are prefetched.
const AHEAD: usize = 8;

/// The ids that no token has.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct SpecialIds {
    /// Stands for an unknown word.
    #[prost(int32, optional, tag = "1")]
    pub unk: Option<i32>,
    /// Starts a text.
    #[prost(int32, optional, tag = "2")]
    pub bos: Option<i32>,
    /// Ends a text.
    #[prost(int32, optional, tag = "3")]
    pub eos: Option<i32>,
}

impl SpecialIds {
    /// All three special ids, as a dictionary that is counted from a corpus has them by default.
    pub const USUAL: SpecialIds = SpecialIds { unk: Some(0), bos: Some(1), eos: Some(2) };

    /// Each id with its name, in the order of the message.
    pub fn named(self) -> [(&'static str, Option<i32>); 3] {
        [("unk_id", self.unk), ("bos_id", self.bos), ("eos_id", self.eos)]
    }

    fn present(self) -> impl Iterator<Item = (&'static str, i32)> {
        self.named().into_iter().filter_map(|(name, id)| Some((name, id?)))
    }

    /// How many special ids there are.
    ///
    /// # Errors
    /// They are not the lowest ids, each once.
    pub fn checked_count(self) -> Result<usize> {
        let count = self.present().count();
        for (at, (name, id)) in self.present().enumerate() {
            let cause = match self.present().take(at).find(|other| other.1 == id) {
                Some((other, _)) => format!("`{other}` and `{name}` are both {id}"),
                None if (0..count as i32).contains(&id) => continue,
                None => format!("`{name}` is {id}"),
            };
            let lowest = ["0", "0 and 1", "0, 1 and 2"][count - 1];
            return Err(Error::recipe(format!(
                "{cause}, but the special ids must be the lowest: {lowest}"
            )));
        }
        Ok(count)
    }
}

/// The tokens that a model must not suggest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Blocklist<'a> {
    /// The tokens to block.
    pub tokens: &'a [&'a [u8]],
    /// Unless it is 0, each token with this id or a higher one is blocked too.
    pub output_size: usize,
}

/// A fixed list of words and their ids.
pub struct Dictionary {
    special: SpecialIds,
    /// The first token's id.
    base: i32,
    table: WordTable,
    blocklist: Vec<i32>,
    message: Vec<u8>,
    digest: u64,
}

/// A token for a message: quoted, and cut if it is long.
fn shown(token: &[u8]) -> String {
    const MOST: usize = 80;
    let more = if token.len() > MOST { "…" } else { "" };
    match str::from_utf8(token) {
        Ok(text) => format!("{:?}{more}", &text[..text.floor_char_boundary(MOST)]),
        Err(_) => format!("b\"{}\"{more}", token[..token.len().min(MOST)].escape_ascii()),
    }
}

/// Numbers the tokens from `base`, or says why they make no dictionary.
fn index(tokens: &[&[u8]], base: i64) -> Result<WordTable, String> {
    if base + tokens.len() as i64 > i64::from(i32::MAX) {
        return Err(format!("the tokens' ids, which start at {base}, do not fit in 32 bits"));
    }
    let mut table = WordTable::with_capacity(tokens.len());
    for (at, &token) in tokens.iter().enumerate() {
        if let Some(later) = tokens.get(at + AHEAD) {
            table.prefetch(later);
        }
        let word = match str::from_utf8(token) {
            Ok("") => return Err(format!("the token at index {at} is empty")),
            Ok(word) => word,
            Err(_) => return Err(format!("the token {} at index {at} is not UTF-8", shown(token))),
        };
        let first = table.add(word) as usize;
        if first != at {
            let token = shown(token);
            return Err(format!("the token {token} is at index {first} and again at {at}"));
        }
    }
    Ok(table)
}

impl Blocklist<'_> {
    fn ids(self, table: &WordTable, base: usize) -> Result<Vec<i32>, String> {
        let mut blocked = vec![false; table.len()];
        for (at, &token) in self.tokens.iter().enumerate() {
            if let Some(later) = self.tokens.get(at + AHEAD) {
                table.prefetch(later);
            }
            let fault = match str::from_utf8(token).ok().and_then(|word| table.get(word)) {
                None => "is not among the tokens",
                Some(at) if std::mem::replace(&mut blocked[at as usize], true) => "is given twice",
                Some(_) => continue,
            };
            return Err(format!("the blocklist token {} {fault}", shown(token)));
        }
        if let size @ 1.. = self.output_size {
            let first = size.checked_sub(base).ok_or_else(|| {
                format!("an `output_size` of {size} would block some of the {base} special ids")
            })?;
            blocked[first.min(table.len())..].fill(true);
        }
        Ok((base as i32..).zip(blocked).filter_map(|(id, blocked)| blocked.then_some(id)).collect())
    }
}

impl Dictionary {
    /// A dictionary of `tokens`, whose order sets their ids.
    ///
    /// # Errors
    /// There is no token; one is empty, repeated or not UTF-8; the special ids are not the lowest;
    /// or the blocklist names what is no token.
    pub fn from_tokens(
        tokens: &[&[u8]],
        special: SpecialIds,
        blocklist: Blocklist,
    ) -> Result<Dictionary> {
        let base = special.checked_count()?;
        if tokens.is_empty() {
            return Err(Error::recipe("a dictionary needs at least one token"));
        }
        let table = index(tokens, base as i64).map_err(Error::recipe)?;
        let blocklist = blocklist.ids(&table, base).map_err(Error::recipe)?;
        let message = message::write(special, tokens, &blocklist);
        let digest = hash(&message);
        Ok(Dictionary { special, base: base as i32, table, blocklist, message, digest })
    }

    /// The dictionary that a serialized `DictionaryDescription` describes.
    ///
    /// # Errors
    /// The message is damaged, or breaks a rule of dictionaries.
    pub fn from_bytes(bytes: &[u8]) -> Result<Dictionary> {
        let description = message::parse(bytes)?;
        let special = description.special_ids.unwrap_or_default();
        let blocklist = description.output_blocklist_ids.ids;
        let listed = description.vocabulary.index.ok_or_else(|| {
            Error::data("this is no dictionary, or a damaged one: it has no `vocabulary.index`")
        })?;
        let tokens: Vec<&[u8]> = listed.tokens.iter().map(AsRef::as_ref).collect();
        if let Some((name, id)) = special.present().find(|(_, id)| *id < 0) {
            return Err(Error::data(format!("`{name}` is {id}, but an id cannot be negative")));
        }
        let base = special.present().map(|(_, id)| i64::from(id) + 1).max().unwrap_or(0);
        let table = index(&tokens, base).map_err(Error::data)?;
        if let Some([before, id]) = blocklist.array_windows().find(|[before, id]| before >= id) {
            let cause = format!("the blocklist must ascend, but {id} follows {before}");
            return Err(Error::data(cause));
        } else if let Some(id) = blocklist.first().filter(|&&id| i64::from(id) < base) {
            let cause = format!("the blocklist holds {id}, but the tokens start at {base}");
            return Err(Error::data(cause));
        }
        let (message, digest) = (bytes.into(), hash(bytes));
        Ok(Dictionary { special, base: base as i32, table, blocklist, message, digest })
    }

    /// The serialized `DictionaryDescription`; for a loaded dictionary, the very bytes that were
    /// loaded.
    pub fn as_bytes(&self) -> &[u8] {
        &self.message
    }

    /// A hash of [`Dictionary::as_bytes`].
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The special ids.
    pub fn special(&self) -> SpecialIds {
        self.special
    }

    /// One more than the highest id.
    pub fn size(&self) -> usize {
        self.base as usize + self.table.len()
    }

    /// The tokens, in the order of their ids.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = &str> {
        self.table.words()
    }

    /// The ids that a model must not suggest, ascending.
    pub fn blocklist(&self) -> &[i32] {
        &self.blocklist
    }

    /// What an unknown word becomes: the unknown id, or -1 if there is none.
    pub fn unknown(&self) -> i32 {
        self.special.unk.unwrap_or(-1)
    }

    /// The id of the token that has exactly these bytes, else [`Dictionary::unknown`].
    pub fn lookup(&self, token: &[u8]) -> i32 {
        let index = str::from_utf8(token).ok().and_then(|word| self.table.get(word));
        index.map_or(self.unknown(), |index| self.base + index as i32)
    }

    /// The token that has this id, or `""` if none has.
    pub fn reverse_lookup(&self, id: i64) -> &str {
        let index = usize::try_from(id.saturating_sub(self.base.into())).ok();
        index.filter(|&index| index < self.table.len()).map_or("", |index| self.table.word(index))
    }

    /// The ids of the [`words`] of `texts`, end to end.
    pub fn encode(&self, texts: &[&str]) -> Vec<i32> {
        let mut indexes = Vec::with_capacity(texts.iter().map(|text| text.len() / 5 + 4).sum());
        texts.iter().for_each(|text| self.table.find_all(text, &mut indexes));
        let (base, unknown) = (self.base, self.unknown());
        let id = |index: u32| if index == MOST_WORDS { unknown } else { base + index as i32 };
        indexes.into_iter().map(id).collect()
    }
}
