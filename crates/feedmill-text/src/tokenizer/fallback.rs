//! Runs a `tokenizer.json` that no fast path recognises through the `tokenizers` crate.

#[cfg(not(feature = "fallback"))]
pub use absent::Fallback;
#[cfg(feature = "fallback")]
pub use present::Fallback;

#[cfg(feature = "fallback")]
mod present {
    use feedmill_core::panics::catch_quietly;
    use tokenizers::models::unigram::Unigram;
    use tokenizers::{AddedToken, ModelWrapper};

    use crate::tokenizer::load::json::JsonFile;
    use crate::tokenizer::{SpecialTokens, WORD_START};

    /// The crate's regular expressions keep a place for each character of a run of whitespace. At a
    /// million they stop without a word, and leave the rest of the text unsplit.
    const LONGEST_WHITESPACE: usize = 990_000;

    pub struct Fallback {
        inner: Box<tokenizers::Tokenizer>,
        looks_ahead: bool,
    }

    /// The crate panics on some damaged files, and callers are promised errors.
    fn guarded<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, String> {
        match catch_quietly(call) {
            Some(result) => result.map_err(|error| error.to_string()),
            None => Err("the tokenizer file is inconsistent".into()),
        }
    }

    impl Fallback {
        /// No text becomes one of the `special` tokens. With none, it matches every added token.
        pub fn new(
            text: &str,
            file: &JsonFile,
            special: &SpecialTokens,
            reason: &str,
        ) -> Result<Self, String> {
            guarded(|| {
                let mut inner = tokenizers::Tokenizer::from_bytes(text)?;
                inner.with_truncation(None)?.with_padding(None);
                let named = special.all.iter().filter_map(|&id| file.vocab.token(id));
                let known = inner.get_added_vocabulary();
                let missing: Vec<_> = named
                    .filter(|token| !known.is_special_token(token))
                    .map(|token| AddedToken::from(token, true))
                    .collect();
                inner.add_special_tokens(missing)?;
                inner.set_encode_special_tokens(!special.all.is_empty());
                if let ModelWrapper::Unigram(model) = inner.get_model() {
                    // A unigram model would still match a special token as an ordinary piece, so
                    // each gets a spelling that holds noncharacters.
                    let pieces = (0..).zip(model.iter()).zip(&file.model.scores);
                    let pieces = pieces.map(|((id, (piece, _)), &score)| {
                        let guard = if special.contains(id) { "\u{FDD0}\u{10FFFF}" } else { "" };
                        (format!("{piece}{guard}"), score)
                    });
                    let unk = file.unk().map(|id| id as usize);
                    let model = Unigram::from(pieces.collect(), unk, model.byte_fallback())?;
                    inner.with_model(model);
                }
                let steps = file.pre_tokenizer.to_string();
                let looks_ahead = steps.contains("ByteLevel") || steps.contains("(?");
                Ok(Fallback { inner: Box::new(inner), looks_ahead })
            })
            .map_err(|error| format!("{reason}, and the `tokenizers` crate says: {error}"))
        }

        pub fn encode(&self, text: &str, words: bool, ids: &mut Vec<u32>) -> Result<(), String> {
            let is_too_long = |run: &str| run.chars().count() > LONGEST_WHITESPACE;
            if self.looks_ahead
                && text.len() > LONGEST_WHITESPACE
                && text.split(|c: char| !c.is_whitespace()).any(is_too_long)
            {
                return Err(format!(
                    "the text has a run of over {LONGEST_WHITESPACE} whitespace characters, which the `tokenizers` crate cannot split"
                ));
            }
            if !words {
                ids.extend(guarded(|| self.inner.encode_fast(text, false))?.get_ids());
                return Ok(());
            }
            let encoding = guarded(|| self.inner.encode(text, false))?;
            let mut last = None;
            for (&id, &word) in encoding.get_ids().iter().zip(encoding.get_word_ids()) {
                ids.push(if last == Some(word) { id } else { id | WORD_START });
                last = Some(word);
            }
            Ok(())
        }

        pub fn decode(&self, ids: &[u32]) -> Result<String, String> {
            guarded(|| self.inner.decode(ids, false))
        }
    }
}

#[cfg(not(feature = "fallback"))]
mod absent {
    use crate::tokenizer::SpecialTokens;
    use crate::tokenizer::load::json::JsonFile;

    pub enum Fallback {}

    impl Fallback {
        pub fn new(_: &str, _: &JsonFile, _: &SpecialTokens, reason: &str) -> Result<Self, String> {
            Err(format!(
                "{reason}, so it needs the `tokenizers` crate: build with the `fallback` feature"
            ))
        }

        pub fn encode(&self, _: &str, _: bool, _: &mut Vec<u32>) -> Result<(), String> {
            match *self {}
        }

        pub fn decode(&self, _: &[u32]) -> Result<String, String> {
            match *self {}
        }
    }
}
