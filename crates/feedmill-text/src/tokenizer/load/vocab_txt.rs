//! Reads BERT's `vocab.txt`: a token on each line.

use super::config::{SpecialHints, TokenizerSettings};
use super::recognise::{normalize_tokens, wordpiece};
use super::{LoadedTokenizer, add_special, added_settings, template};
use crate::tokenizer::decode::{DecoderStep, TokenDecoder};
use crate::tokenizer::encoder::FastEncoder;
use crate::tokenizer::model::wordpiece::WordPiece;
use crate::tokenizer::text::normalizer::Normalizer;
use crate::tokenizer::trie::Trie;
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::{Engine, SpecialText, SpecialTokens};

const PREFIX: &str = "##";
const LONGEST_WORD: usize = 100;

pub(super) fn load(
    text: &str,
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    let tokens: Vec<_> = text.lines().map(str::trim_end).zip(0..).collect();
    let mut vocab = Vocab::of(tokens.iter().copied())?;
    let unk = config.name("unk_token").unwrap_or("[UNK]");
    let unk =
        vocab.id(unk).ok_or_else(|| format!("not a WordPiece vocabulary: no line is {unk}"))?;

    let mut added = config.add_tokens(&mut vocab)?;
    let marked = added.iter().filter(|token| token.special).map(|token| token.id).collect();
    let hints = SpecialHints { unk: Some(unk), marked, ..SpecialHints::default() };
    let templates = |special: &SpecialTokens| {
        let ends = config.cls_and_sep(&vocab).or(special.bos.zip(special.eos));
        ends.map_or_else(template::bare, template::bert)
    };
    let special = config.special(&|token| vocab.id(token), hints, |_| true, templates);

    let (lower, strip, ideographs) = config.bert_settings();
    let mut settings = [lower, strip, ideographs].map(u8::from).to_vec();
    settings.extend(added_settings(&added));

    let normalizer = Normalizer::bert(true, ideographs, Some(strip), lower);
    if special_text == SpecialText::AsToken {
        add_special(&mut added, &special, &vocab);
    }
    let (added, respelled) = normalize_tokens(added, &normalizer, &special.withheld(special_text));
    let needs_normalized_text = added.iter().any(|token| token.normalized && !token.special);
    let trie = Trie::new(tokens)?;
    let stages = wordpiece(normalizer, needs_normalized_text, |normalizer| {
        WordPiece::new(normalizer, trie, PREFIX, unk, LONGEST_WORD)
    });
    let steps = Some(vec![DecoderStep::WordPiece { prefix: PREFIX.into(), cleanup: true }]);
    let decoder = TokenDecoder::HuggingFace { steps, respelled };
    let engine = Engine::Fast { encoder: Box::new(FastEncoder::new(stages, added)?), decoder };
    Ok(LoadedTokenizer { vocab, digested: special.clone(), special, engine, settings })
}
