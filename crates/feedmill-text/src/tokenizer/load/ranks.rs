//! Builds a byte-level BPE from tokens in order of rank, as tiktoken runs it.
//!
//! There is no list of merges. Two neighbours join if they spell a token, the lowest rank first.

use base64::Engine as _;

use super::config::{SpecialHints, TokenizerSettings};
use super::patterns::WordRules;
use super::recognise::normalize_tokens;
use super::{LoadedTokenizer, added_settings, template};
use crate::tokenizer::decode::{DecoderStep, TokenDecoder};
use crate::tokenizer::encoder::{EncoderStages, FastEncoder, SpacePrefix};
use crate::tokenizer::model::TokenModel;
use crate::tokenizer::model::byte_bpe::{BYTE_CHARS, ByteBpe};
use crate::tokenizer::model::merges::{Merge, Merges};
use crate::tokenizer::model::whole_words::WholeWords;
use crate::tokenizer::text::normalizer::{Form, Normalizer, NormalizerStep};
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::{Engine, SpecialText};

/// Each way to cut a token in two is looked up, which is quadratic in its length.
const LONGEST_TOKEN: usize = 1024;

/// Tokens whose ids rise with their ranks, spelled as a `tokenizer.json` would spell them.
#[derive(Default)]
pub struct RankedTokens {
    pub vocab: Vocab,
    bytes: Vec<u8>,
    spelled: String,
}

/// What a list of ranks does not say.
#[derive(Default)]
pub struct RankedEncoding {
    pub pattern: String,
    /// Whether text is put into NFC.
    pub composes: bool,
    pub special: Vec<(String, u32)>,
    /// The tokens of the roles that do not go by a usual name.
    pub roles: &'static [(&'static str, &'static str)],
    pub starts_with_bos: bool,
}

impl RankedTokens {
    pub fn with_capacity(tokens: usize) -> RankedTokens {
        RankedTokens { vocab: Vocab::with_capacity(tokens), ..RankedTokens::default() }
    }

    /// Adds a token, and returns its bytes.
    pub fn push(&mut self, base64: &str, id: u32) -> Result<&[u8], String> {
        let RankedTokens { vocab, bytes, spelled } = self;
        bytes.clear();
        let decoded = base64::prelude::BASE64_STANDARD.decode_vec(base64, bytes);
        decoded.map_err(|_| "the token is not in base64")?;
        if !(1..=LONGEST_TOKEN).contains(&bytes.len()) {
            return Err(format!("the token has {} bytes, not 1 to {LONGEST_TOKEN}", bytes.len()));
        }
        spelled.clear();
        spelled.extend(bytes.iter().map(|&byte| BYTE_CHARS[usize::from(byte)]));
        let (count, is_taken) = (vocab.distinct(), vocab.token(id).is_some());
        vocab.insert(spelled, id)?;
        if is_taken || vocab.distinct() == count {
            return Err("the token or its rank has come before".into());
        }
        Ok(bytes)
    }

    fn model(&self, rules: WordRules, normalizer: Normalizer) -> Result<EncoderStages, String> {
        let vocab = &self.vocab;
        let (mut list, mut pairs) = (Vec::new(), Vec::new());
        let tokens: Vec<_> =
            (0..vocab.size() as u32).filter_map(|id| Some((vocab.token(id)?, id))).collect();
        for &(token, id) in &tokens {
            for pair in token.char_indices().skip(1).map(|(at, _)| token.split_at(at)) {
                let Some(right) = vocab.id(pair.1) else { continue };
                let Some(left) = vocab.id(pair.0) else { continue };
                list.push((left, right, Merge { rank: id, id }));
                pairs.push((pair, id));
            }
        }
        let (WordRules { cut_rule, pattern }, merges) = (rules, Merges::new(&list)?);
        let id = |token: &str| vocab.id(token);
        let model =
            ByteBpe::new(pattern, id, merges, pairs.into_iter(), Some(WholeWords::new(&tokens)?));
        if model.drops_bytes {
            return Err("some byte has no token, so the file is not whole".into());
        }
        let (model, prefix) = (TokenModel::ByteBpe(Box::new(model)), SpacePrefix::Never);
        Ok(EncoderStages { normalizer, prefix, plain_spaces: false, cut_rule, model })
    }

    pub(super) fn load(
        self,
        encoding: RankedEncoding,
        config: &TokenizerSettings,
        special_text: SpecialText,
    ) -> Result<LoadedTokenizer, String> {
        let RankedEncoding { pattern, composes, special, roles, starts_with_bos } = encoding;
        let steps = composes.then_some(NormalizerStep::Form(Form::Nfc));
        let stages =
            self.model(WordRules::of_tiktoken(&pattern)?, Normalizer(Vec::from_iter(steps)))?;

        let (mut vocab, mut config) = (self.vocab, config.clone());
        config.place_tokens(special, &mut vocab)?;
        config.default_roles(roles, |token| vocab.id(token).is_some());
        let added = config.add_tokens(&mut vocab)?;
        let marked: Vec<_> = added.iter().filter(|t| t.special).map(|token| token.id).collect();
        let hints = SpecialHints { marked: marked.clone(), ..SpecialHints::default() };
        let special = config.special(
            &|token| vocab.id(token),
            hints,
            |id| marked.contains(&id),
            |special| template::with_ends(&config, special, [starts_with_bos, false]),
        );

        let settings = [pattern.into_bytes(), vec![0xFF, composes.into()], added_settings(&added)];
        let withheld = special.withheld(special_text);
        let (added, respelled) = normalize_tokens(added, &stages.normalizer, &withheld);
        let decoder =
            TokenDecoder::HuggingFace { steps: Some(vec![DecoderStep::ByteLevel]), respelled };
        let engine = Engine::Fast { encoder: Box::new(FastEncoder::new(stages, added)?), decoder };
        let (digested, settings) = (special.clone(), settings.concat());
        Ok(LoadedTokenizer { vocab, special, engine, digested, settings })
    }
}
