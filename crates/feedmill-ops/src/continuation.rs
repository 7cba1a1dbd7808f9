//! Encodes text that goes on from earlier tokens, and text that must not become a certain token.

use std::sync::Arc;

use feedmill_core::{Error, Result};
use feedmill_op::assets::text_error;
use feedmill_text::tokenizer::Tokenizer;

/// The ids of `text`.
pub(crate) fn ids_of(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    tokenizer.encode(text, &mut ids).map_err(text_error)?;
    Ok(ids)
}

/// A tokenizer for the parts of a text that is cut up.
pub(crate) struct PartEncoder {
    tokenizer: Arc<Tokenizer>,
    /// The ids of a newline, if the tokenizer puts a space before each text, as SentencePiece does.
    /// A part is then encoded behind a newline, which takes that space.
    newline: Option<Vec<u32>>,
    /// The tokens that the tokenizer would match in text, but must not: sorted ids, and spellings.
    withheld: Vec<(u32, String)>,
}

impl PartEncoder {
    pub fn new(tokenizer: Arc<Tokenizer>, withheld: &[u32]) -> Result<PartEncoder> {
        let newline = ids_of(&tokenizer, "\n")?;
        let apart = [newline.clone(), ids_of(&tokenizer, "a")?].concat();
        let newline = (ids_of(&tokenizer, "\na")? != apart).then_some(newline);
        let matched = withheld.iter().filter(|&&id| !tokenizer.special().contains(id));
        let spelling = |&id: &u32| Some((id, tokenizer.id_to_token(id)?.replace('▁', " ")));
        let mut withheld: Vec<_> = matched.filter_map(spelling).collect();
        withheld.sort_unstable();
        Ok(PartEncoder { tokenizer, newline, withheld })
    }

    /// Appends the ids of `text`, which gets the tokenizer's leading space only if it `opens` a text.
    pub fn encode(&self, text: &str, opens: bool, ids: &mut Vec<u32>) -> Result<()> {
        let first = ids.len();
        self.encode_whole(text, opens, ids)?;
        if self.first_withheld(&ids[first..]).is_none() {
            return Ok(());
        }
        // A cut before its last character keeps a token from being matched.
        let mut cuts = vec![0, text.len()];
        for (id, spelling) in &self.withheld {
            if ids[first..].contains(id) {
                let written = self.tokenizer.id_to_token(*id).unwrap_or(spelling);
                let found = text.match_indices(spelling).chain(text.match_indices(written));
                cuts.extend(found.map(|(at, it)| text.floor_char_boundary(at + it.len() - 1)));
            }
        }
        cuts.sort_unstable();
        cuts.dedup();
        ids.truncate(first);
        for part in cuts.windows(2) {
            self.encode_whole(&text[part[0]..part[1]], opens && part[0] == 0, ids)?;
        }
        self.first_withheld(&ids[first..]).map_or(Ok(()), |token| {
            Err(Error::data(format!("the tokenizer cannot keep `{token}` as text")))
        })
    }

    fn first_withheld(&self, ids: &[u32]) -> Option<&str> {
        let (least, most) = (self.withheld.first()?.0, self.withheld.last()?.0);
        let find = |id: &u32| self.withheld.binary_search_by_key(id, |token| token.0).ok();
        let at = ids.iter().filter(|id| (least..=most).contains(id)).find_map(find)?;
        Some(&self.withheld[at].1)
    }

    fn encode_whole(&self, text: &str, opens: bool, ids: &mut Vec<u32>) -> Result<()> {
        if let Some(newline) = self.newline.as_ref().filter(|_| !opens)
            && let Some(own) =
                ids_of(&self.tokenizer, &format!("\n{text}"))?.strip_prefix(&**newline)
        {
            ids.extend(own);
            return Ok(());
        }
        self.tokenizer.encode(text, ids).map_err(text_error)
    }
}
