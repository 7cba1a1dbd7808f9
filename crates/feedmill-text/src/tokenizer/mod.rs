//! Tokenizers that give the ids of Hugging Face `tokenizers` and of `sentencepiece`, faster.
//!
//! `load` reads a file and builds an `encoder`, which prepares each text (`text`), cuts it into
//! words and copies their ids from a per-thread cache (`words`), and runs the `model` only on the
//! words that the cache lacks. A `tokenizer.json` with any part that `load` does not recognise
//! goes to the `fallback` instead.

mod decode;
mod encoder;
mod fallback;
mod huge_array;
mod load;
mod model;
mod special;
mod split;
mod tensorflow_bert;
mod text;
mod trie;
mod unicode;
mod vocab;
mod words;

use std::fmt;
use std::path::{Path, PathBuf};

use decode::TokenDecoder;
use encoder::FastEncoder;
use fallback::Fallback;
pub use special::{SpecialFinder, SpecialTokens, Template};
pub use tensorflow_bert::TensorFlowBert;
use vocab::Vocab;

/// The bit that [`Tokenizer::encode_words`] sets on the first id of each word.
pub const WORD_START: u32 = 1 << 31;

/// Whose ids a SentencePiece model gives. The two break ties between splits differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SentencePieceLibrary {
    /// `sentencepiece` from 0.2.2 on.
    SentencePiece = 0,
    /// TensorFlow Text's `SentencepieceTokenizer`, and `sentencepiece` up to 0.2.1.
    TensorFlowText = 1,
}

/// The files beside a tokenizer's own, as far as the model has them.
#[derive(Clone, Debug, Default)]
pub struct TokenizerConfigs {
    /// `tokenizer_config.json`.
    pub tokenizer_config: Option<String>,
    /// `special_tokens_map.json`.
    pub special_tokens_map: Option<String>,
    /// `added_tokens.json`.
    pub added_tokens: Option<String>,
    /// The content of `config.json`, whose model type may decide the tokenizer's class.
    pub model: serde_json::Value,
    /// Whether to pass over the tokenizer's class, and so over the settings that only it reads.
    pub ignore_class: bool,
}

/// What becomes of text that spells a special token, such as `<|endoftext|>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpecialText {
    /// It is encoded as the characters that it is made of.
    AsText,
    /// It becomes that token, as it does in Hugging Face.
    AsToken,
}

/// Why a tokenizer could not be loaded or used.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct TokenizerError {
    path: PathBuf,
    cause: String,
}

/// Turns text into ids and back.
///
/// Threads can share a tokenizer. Each gets a word cache of bounded size, freed with the tokenizer.
pub struct Tokenizer {
    path: PathBuf,
    vocab: Vocab,
    special: SpecialTokens,
    digest: u64,
    digested_eos: Option<u32>,
    engine: Engine,
}

enum Engine {
    Fast { encoder: Box<FastEncoder>, decoder: TokenDecoder },
    Slow { tokenizer: Fallback, reason: String },
}

impl Tokenizer {
    /// Loads a `tokenizer.json`, a `vocab.txt`, a SentencePiece model, a tiktoken file, a
    /// `tekken.json`, or a `vocab.json` with the `merges.txt` beside it.
    ///
    /// # Errors
    ///
    /// If a file is unreadable or damaged, or needs the `fallback` feature and it is off.
    pub fn from_file(
        path: &Path,
        configs: &TokenizerConfigs,
        special_text: SpecialText,
    ) -> Result<Tokenizer, TokenizerError> {
        load::load(path, configs, special_text)
            .map_err(|cause| TokenizerError { path: path.to_owned(), cause })
    }

    /// Loads the `bytes` of a SentencePiece model as `library` does; `path` names it in errors.
    ///
    /// Each of `extra` becomes a user-defined piece, under its old id or the next free one. Text
    /// matches all user-defined pieces, whatever they look like.
    ///
    /// # Errors
    ///
    /// If the model is damaged, or an extra piece is empty or special.
    pub fn from_sentencepiece(
        path: &Path,
        bytes: &[u8],
        library: SentencePieceLibrary,
        extra: &[String],
    ) -> Result<Tokenizer, TokenizerError> {
        load::load_sentencepiece(path, bytes, library, extra)
            .map_err(|cause| TokenizerError { path: path.to_owned(), cause })
    }

    /// Like [`encode`](Self::encode), for bytes. SentencePiece takes any.
    ///
    /// # Errors
    ///
    /// If they are no UTF-8, and this is no SentencePiece model.
    pub fn encode_bytes(&self, text: &[u8], ids: &mut Vec<u32>) -> Result<(), TokenizerError> {
        let done = match (str::from_utf8(text), &self.engine) {
            (Ok(text), _) => return self.encode(text, ids),
            (Err(_), Engine::Fast { encoder, .. }) => encoder.encode_invalid(text, ids),
            (Err(_), Engine::Slow { .. }) => None,
        };
        done.ok_or_else(|| self.error("the text is not valid UTF-8"))
    }

    /// Appends the ids of `text`, without start and end tokens, truncation or padding.
    ///
    /// # Errors
    ///
    /// Only if a split pattern that needs backtracking, or the `tokenizers` crate, gives up on it.
    pub fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), TokenizerError> {
        self.encode_each(&[text], false, ids, |_| ())
    }

    /// Like [`encode`](Self::encode), with [`WORD_START`] set on the first id of each word.
    pub fn encode_words(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), TokenizerError> {
        self.encode_each(&[text], true, ids, |_| ())
    }

    /// Encodes each part on its own, and pushes `ids.len()` to `ends` after each.
    ///
    /// `words` chooses between [`encode_words`](Self::encode_words) and [`encode`](Self::encode).
    pub fn encode_parts(
        &self,
        parts: &[&str],
        words: bool,
        ids: &mut Vec<u32>,
        ends: &mut Vec<u32>,
    ) -> Result<(), TokenizerError> {
        self.encode_each(parts, words, ids, |end| ends.push(end as u32))?;
        match u32::try_from(ids.len()) {
            Ok(_) => Ok(()),
            Err(_) => Err(self.error("the parts hold more than 2^32 tokens")),
        }
    }

    fn encode_each(
        &self,
        parts: &[&str],
        words: bool,
        ids: &mut Vec<u32>,
        mut ended: impl FnMut(usize),
    ) -> Result<(), TokenizerError> {
        match &self.engine {
            Engine::Fast { encoder, .. } => {
                encoder.encode(parts, words, ids, &mut ended).map_err(|cause| self.error(cause))?
            }
            Engine::Slow { tokenizer, .. } => {
                for part in parts {
                    tokenizer.encode(part, words, ids).map_err(|cause| self.error(cause))?;
                    ended(ids.len());
                }
            }
        }
        Ok(())
    }

    /// The text that `ids` stand for, leaving out [`SpecialTokens::all`] if `skip_special` is set.
    ///
    /// # Errors
    ///
    /// If an id is not below [`vocab_size`](Self::vocab_size).
    pub fn decode(&self, ids: &[u32], skip_special: bool) -> Result<String, TokenizerError> {
        let size = self.vocab_size();
        if let Some(id) = ids.iter().find(|&&id| id as usize >= size) {
            return Err(self.error(format!("id {id} is outside the vocabulary of {size} tokens")));
        }
        let mut ids = ids.to_vec();
        ids.retain(|&id| !(skip_special && self.special.contains(id)));
        match &self.engine {
            Engine::Fast { decoder, .. } => Ok(decoder.decode(&self.vocab, &ids)),
            Engine::Slow { tokenizer, .. } => {
                tokenizer.decode(&ids).map_err(|cause| self.error(cause))
            }
        }
    }

    /// One more than the highest id, added tokens included.
    pub fn vocab_size(&self) -> usize {
        self.vocab.size()
    }

    /// The id of a token, spelled as in the vocabulary.
    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        self.vocab.id(token)
    }

    /// A token as the vocabulary spells it.
    pub fn id_to_token(&self, id: u32) -> Option<&str> {
        self.vocab.token(id)
    }

    /// The special tokens, and where the model expects them.
    pub fn special(&self) -> &SpecialTokens {
        &self.special
    }

    /// A hash of the file and of the settings that decide the ids. It is the same in every
    /// version of Feedmill, because saved states hold it.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The EOS that the digest covers. It differs from [`SpecialTokens::eos`] if only a config adds
    /// that token, and a step that places it must then add it to what a state remembers.
    pub fn digested_eos(&self) -> Option<u32> {
        self.digested_eos
    }

    /// `"WordPiece"`, `"byte-level BPE"`, `"unigram"`, `"SentencePiece BPE"` or
    /// `"tokenizers crate"`.
    pub fn kind(&self) -> &'static str {
        match &self.engine {
            Engine::Fast { encoder, .. } => encoder.stages.model.name(),
            Engine::Slow { .. } => "tokenizers crate",
        }
    }

    /// What keeps this tokenizer off the fast paths, if anything does.
    pub fn slow_reason(&self) -> Option<&str> {
        match &self.engine {
            Engine::Fast { .. } => None,
            Engine::Slow { reason, .. } => Some(reason),
        }
    }

    fn error(&self, cause: impl Into<String>) -> TokenizerError {
        TokenizerError { path: self.path.clone(), cause: cause.into() }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("path", &self.path)
            .field("kind", &self.kind())
            .finish_non_exhaustive()
    }
}
