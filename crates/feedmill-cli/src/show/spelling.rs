//! Tells the text of ids.

use feedmill::trace::Vocabulary;
use feedmill_text::tokenizer::Tokenizer;

use super::view::Mark;

/// The most tokens that one character is cut into.
pub(super) const MOST_PIECES: usize = 4;

/// Spells ids as they read in a text. Without a vocabulary it gives their numbers.
#[derive(Clone, Copy)]
pub(super) struct Speller<'a>(pub Option<&'a Vocabulary>);

impl Speller<'_> {
    fn tokenizer(&self) -> Option<&Tokenizer> {
        match self.0? {
            Vocabulary::Model(model) => Some(model.tokenizer()),
            Vocabulary::SentencePiece(model) => Some(model.tokenizer()),
            _ => None,
        }
    }

    fn is(&self, id: i64, which: fn(&Tokenizer) -> Option<u32>) -> bool {
        self.tokenizer().and_then(which).is_some_and(|special| i64::from(special) == id)
    }

    pub fn is_mask(&self, id: i64) -> bool {
        self.is(id, |tokenizer| tokenizer.special().mask)
    }

    pub fn is_pad(&self, id: i64) -> bool {
        self.is(id, |tokenizer| tokenizer.special().pad)
    }

    /// One token with the space before it, and what kind it is.
    pub fn token(&self, id: i64) -> (String, Mark) {
        let outside = |mark| (format!(" <{id}>"), mark);
        if let Some(Vocabulary::Words(dictionary)) = self.0 {
            let mut special = dictionary.special().named().into_iter();
            let special = special.find(|(_, special)| special.map(i64::from) == Some(id));
            return match (special, dictionary.reverse_lookup(id)) {
                (Some((name, _)), _) => {
                    let mark = if name == "unk_id" { Mark::Unknown } else { Mark::Special };
                    (format!(" <{}>", name.trim_end_matches("_id")), mark)
                }
                (None, "") => outside(Mark::Unknown),
                (None, word) => (format!(" {word}"), Mark::Plain),
            };
        }
        let Some(tokenizer) = self.tokenizer() else { return (format!(" {id}"), Mark::Plain) };
        let known = u32::try_from(id).ok().and_then(|id| Some((id, tokenizer.id_to_token(id)?)));
        let Some((id, piece)) = known else {
            // REVEAL's 32001 and 32099 lie beyond the pieces of T5's `.model`.
            let is_extra = matches!(self.0, Some(Vocabulary::SentencePiece(_))) && id >= 0;
            return outside(if is_extra { Mark::Special } else { Mark::Unknown });
        };
        match tokenizer.special() {
            special if special.sentinels.contains(&id) => (format!(" {piece}"), Mark::Sentinel),
            special if special.unk == Some(id) && special.eos != Some(id) => {
                (format!(" {piece}"), Mark::Unknown)
            }
            special if special.contains(id) => (format!(" {piece}"), Mark::Special),
            _ => {
                let text = within_text(tokenizer, &[id]).filter(|text| !text.is_empty());
                (text.unwrap_or_else(|| piece.replace('▁', " ")), Mark::Plain)
            }
        }
    }

    /// The text of a run of ids, unless it starts or ends in the middle of a character.
    pub fn whole(&self, ids: &[i64]) -> Option<String> {
        let Some(tokenizer) = self.tokenizer() else {
            return Some(ids.iter().map(|&id| self.token(id).0).collect());
        };
        let ids: Option<Vec<_>> = ids.iter().map(|&id| u32::try_from(id).ok()).collect();
        within_text(tokenizer, &ids?)
    }
}

/// Decoders treat the start of a text apart, so this is how `ids` read the second time round.
fn within_text(tokenizer: &Tokenizer, ids: &[u32]) -> Option<String> {
    let once = tokenizer.decode(ids, false).ok()?;
    let twice = tokenizer.decode(&ids.repeat(2), false).ok()?;
    let text = twice.strip_prefix(&once).unwrap_or(&once);
    // CLIP marks the end of a word.
    (!text.contains(char::REPLACEMENT_CHARACTER)).then(|| text.replace("</w>", " "))
}
