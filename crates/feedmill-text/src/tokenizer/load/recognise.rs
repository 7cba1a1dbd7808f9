//! Builds the fast path for a `tokenizer.json`, or says why there is none.

use std::collections::BTreeMap;

use serde_json::Value;

use super::components::{self, PreTokenizer};
use super::json::JsonFile;
use super::patterns::WordRules;
use super::pieces::{self, Pieces};
use crate::tokenizer::decode::{TokenDecoder, byte_of};
use crate::tokenizer::encoder::{EncoderStages, FastEncoder, SpacePrefix};
use crate::tokenizer::model::byte_bpe::{BYTE_CHARS, ByteBpe, WORD_END_SYMBOL};
use crate::tokenizer::model::char_bpe::{CharBpe, Unknown};
use crate::tokenizer::model::merges::{Merge, Merges};
use crate::tokenizer::model::pattern::Pattern;
use crate::tokenizer::model::unigram::{SCORE_LIMIT, UNKNOWN_PENALTY, Unigram};
use crate::tokenizer::model::whole_words::WholeWords;
use crate::tokenizer::model::wordpiece::WordPiece;
use crate::tokenizer::model::{TokenModel, WordSplit};
use crate::tokenizer::text::added::AddedToken;
use crate::tokenizer::text::normalizer::{Normalizer, NormalizerStep};
use crate::tokenizer::trie::Trie;
use crate::tokenizer::words::{CutRule, FineCuts, LONGEST_INDENT};
use crate::tokenizer::{Engine, SentencePieceLibrary, SpecialTokens};

const WORDPIECE_FIELDS: &[&str] =
    &["unk_token", "continuing_subword_prefix", "max_input_chars_per_word"];
const UNIGRAM_FIELDS: &[&str] = &["unk_id", "byte_fallback"];
const BPE_FIELDS: &[&str] = &["unk_token", "fuse_unk", "byte_fallback", "ignore_merges"];
/// BPE fields that are understood only when they are null, zero or empty.
const IDLE_BPE_FIELDS: &[&str] = &["dropout", "continuing_subword_prefix", "end_of_word_suffix"];

pub fn fast_engine(file: &JsonFile, special: &SpecialTokens) -> Result<Engine, String> {
    let mut normalizer = components::normalizer(&file.normalizer)?;
    let pre_tokenizer = components::pre_tokenizer(&file.pre_tokenizer)?;
    let steps = components::decoder(&file.decoder)?;
    let (mut added, respelled) = normalize_tokens(file.added.clone(), &normalizer, special);
    let needs_normalized_text = added.iter().any(|token| token.normalized && !token.special);

    // Older files name no type, and Hugging Face then goes by the fields.
    let kind = match (&file.model.merges, file.model.scores.is_empty()) {
        (Some(_), _) => "BPE",
        (None, false) => "Unigram",
        (None, true) => "WordPiece",
    };
    check_fields(&file.model.fields, kind, matches!(pre_tokenizer, PreTokenizer::ByteLevel(..)))?;
    let stages = match (kind, pre_tokenizer) {
        ("WordPiece", PreTokenizer::Bert) => {
            let prefix = file.model.fields["continuing_subword_prefix"].as_str();
            let longest = file.model.fields["max_input_chars_per_word"].as_u64();
            let (Some(prefix), Some(longest), Some(unk)) = (prefix, longest, file.unk()) else {
                return Err("the WordPiece model lacks a field or its unknown token".into());
            };
            let trie = Trie::new(file.tokens())?;
            wordpiece(normalizer, needs_normalized_text, |normalizer| {
                WordPiece::new(normalizer, trie, prefix, unk, longest as usize)
            })
        }
        ("BPE", PreTokenizer::ByteLevel(WordRules { cut_rule, pattern }, prefix)) => {
            let model = byte_bpe(file, pattern)?;
            EncoderStages { normalizer, prefix, plain_spaces: false, cut_rule, model }
        }
        ("BPE" | "Unigram", PreTokenizer::Metaspace(split, prefix)) => {
            if prefix == SpacePrefix::MissingAtStart && !normalizer.0.is_empty() {
                let reason = "the prepend scheme \"first\" has no fast path after a normalizer";
                return Err(reason.into());
            }
            sentencepiece(file, special, normalizer, split, prefix)?
        }
        ("BPE", PreTokenizer::Idle) if marks_spaces(&normalizer) => {
            if !needs_normalized_text {
                // The models read a space as `▁` anyway.
                normalizer.0.pop();
            }
            let mut stages =
                sentencepiece(file, special, normalizer, WordSplit::Never, SpacePrefix::Never)?;
            hand_over_runs(&mut added, &mut stages)?;
            stages
        }
        _ => return Err(format!("the {kind} model has no fast path with this pre-tokenizer")),
    };
    let encoder = Box::new(FastEncoder::new(stages, added)?);
    Ok(Engine::Fast { encoder, decoder: TokenDecoder::HuggingFace { steps, respelled } })
}

/// Gives added tokens the text that they match. Also returns the texts that changed, by id.
pub fn normalize_tokens(
    mut tokens: Vec<AddedToken>,
    normalizer: &Normalizer,
    special: &SpecialTokens,
) -> (Vec<AddedToken>, BTreeMap<u32, String>) {
    let (mut respelled, mut buffers) = (BTreeMap::new(), Default::default());
    for token in &mut tokens {
        token.special = special.contains(token.id);
        if token.normalized {
            let text = normalizer.apply(&token.content, &mut buffers).to_owned();
            if text != token.content {
                respelled.insert(token.id, text.clone());
                token.content = text;
            }
        }
    }
    (tokens, respelled)
}

fn check_fields(model: &Value, kind: &str, is_byte_level: bool) -> Result<(), String> {
    let known = match kind {
        "BPE" => BPE_FIELDS,
        "Unigram" => UNIGRAM_FIELDS,
        _ => WORDPIECE_FIELDS,
    };
    for (key, value) in model.as_object().into_iter().flatten() {
        let is_idle = value.is_null() || value == "" || value == 0.0;
        let is_known = known.contains(&key.as_str())
            || key == "end_of_word_suffix" && is_byte_level && value.is_string()
            || key == "type" && value == kind
            || kind == "BPE" && IDLE_BPE_FIELDS.contains(&key.as_str()) && is_idle;
        if !is_known {
            return Err(format!("a model whose `{key}` is {value} has no fast path"));
        }
    }
    Ok(())
}

/// Whether the last step turns every space into `▁`.
fn marks_spaces(normalizer: &Normalizer) -> bool {
    let Some(NormalizerStep::Replace(from, to)) = normalizer.0.last() else { return false };
    from.needle() == b" " && to == "▁"
}

/// Leaves the added tokens that are runs of line feeds or of tabs to the model, where that gives the
/// same ids. Gemma's would split a text into lines, each too short for the word cache to work well.
fn hand_over_runs(added: &mut Vec<AddedToken>, stages: &mut EncoderStages) -> Result<(), String> {
    let is_run = |token: &AddedToken| {
        b"\n\t".iter().any(|&byte| pieces::is_run_of(byte, &token.content))
            && !(token.special || token.normalized || token.single_word)
    };
    let is_apart = |token: &AddedToken| {
        !(token.lstrip || token.rstrip) && (is_run(token) || !token.content.contains(['\n', '\t']))
    };
    if let TokenModel::CharBpe(_, model) = &mut stages.model
        && stages.normalizer.0.is_empty()
        && added.iter().all(is_apart)
    {
        let runs: Vec<_> = added.extract_if(.., |token| is_run(token)).collect();
        model.take_added(runs.iter().map(|token| (&*token.content, token.id)).collect())?;
    }
    Ok(())
}

/// Whether all merges of spaces alone come before any of a space with something else.
fn merges_spaces_first(file: &JsonFile) -> bool {
    let is_spaces = |part: &str| part.chars().all(|c| c == '▁');
    let spaced =
        file.merge_pairs().filter(|(left, right)| left.ends_with('▁') || right.starts_with('▁'));
    spaced.map(|(left, right)| !(is_spaces(left) && is_spaces(right))).is_sorted()
}

/// Hands the normalizer to the model where it can, since words from the cache then skip it.
pub fn wordpiece(
    normalizer: Normalizer,
    needs_normalized_text: bool,
    model: impl FnOnce(Normalizer) -> WordPiece,
) -> EncoderStages {
    let (normalizer, in_model) = if normalizer.is_local() && !needs_normalized_text {
        (Normalizer::default(), normalizer)
    } else {
        (normalizer, Normalizer::default())
    };
    let (model, prefix) = (TokenModel::WordPiece(model(in_model)), SpacePrefix::Never);
    EncoderStages { normalizer, prefix, plain_spaces: false, cut_rule: CutRule::Bert, model }
}

/// The file's merges, after any that come `first`.
fn merges(file: &JsonFile, first: Vec<(u32, u32, Merge)>) -> Result<Merges, String> {
    let id = |token: &str| {
        file.model_id(token).ok_or_else(|| format!("a merge needs {token:?}, which is no token"))
    };
    let (mut list, mut joined, mut last) = (first, String::new(), 0);
    // Merges mostly come in the order of the ids that they make, which spares a look-up.
    let may_guess = !file.vocab.has_repeats();
    for (rank, (left, right)) in (1..).zip(file.merge_pairs()) {
        joined.clear();
        joined.extend([left, right]);
        let is_it = |&id: &u32| may_guess && file.model_token(id) == Some(&joined);
        let (left, right) = (id(left)?, id(right)?);
        last = [last, last + 1].into_iter().find(is_it).map_or_else(|| id(&joined), Ok)?;
        list.push((left, right, Merge { rank, id: last }));
    }
    Merges::new(&list)
}

/// The merges that give a word's last byte its `suffix`, if no byte lacks either of its tokens.
fn word_ends(file: &JsonFile, suffix: &str) -> Option<Vec<(u32, u32, Merge)>> {
    let merge = |c: &char| {
        let id = file.model_id(&format!("{c}{suffix}"))?;
        Some((file.model_id(&c.to_string())?, WORD_END_SYMBOL, Merge { rank: 0, id }))
    };
    BYTE_CHARS.iter().map(merge).collect()
}

fn byte_bpe(file: &JsonFile, pattern: Pattern) -> Result<TokenModel, String> {
    let fields = &file.model.fields;
    let whole_words =
        (fields["ignore_merges"] == true).then(|| WholeWords::new(&Vec::from_iter(file.tokens())));
    let whole_words = whole_words.transpose()?;
    let suffix = fields["end_of_word_suffix"].as_str().filter(|suffix| !suffix.is_empty());
    let ends = suffix.map_or(Some(Vec::new()), |suffix| word_ends(file, suffix));
    let ends = ends.ok_or("an `end_of_word_suffix` that some byte lacks has no fast path")?;
    let id = |token: &str| file.model_id(token);
    let mut model =
        ByteBpe::new(pattern, id, merges(file, ends)?, file.merge_pairs().zip(1..), whole_words);
    if suffix.is_some() {
        model.mark_ends();
    }
    let drops_unknown = fields["unk_token"].is_null() && fields["byte_fallback"] != true;
    if !drops_unknown && model.drops_bytes {
        return Err("a byte-level model with unknown bytes has no fast path".into());
    }
    Ok(TokenModel::ByteBpe(Box::new(model)))
}

fn sentencepiece(
    file: &JsonFile,
    special: &SpecialTokens,
    normalizer: Normalizer,
    split: WordSplit,
    prefix: SpacePrefix,
) -> Result<EncoderStages, String> {
    let (fields, is_bpe) = (&file.model.fields, file.model.merges.is_some());
    let pieces = Pieces::new(file.tokens().filter(|&(_, id)| is_bpe || !special.contains(id)));
    // Gemma has no `<0x09>`, and never needs one, because a tab is a piece.
    let byte = |name: &str, byte: u8| {
        let itself = byte.is_ascii_control().then(|| char::from(byte).to_string());
        file.model_id(name).or_else(|| file.model_id(&itself.filter(|_| is_bpe)?))
    };
    let bytes = (fields["byte_fallback"] == true)
        .then(|| pieces::byte_ids(byte).ok_or("byte fallback without every byte has no fast path"))
        .transpose()?;
    let meeting = |(left, right): (&str, &str)| Some([left.bytes().last()?, right.bytes().next()?]);
    let fine = FineCuts::new(file.merge_pairs().filter_map(meeting)).filter(|_| is_bpe);
    let (has_bytes, mut indents) = (bytes.is_some(), false);
    let unk = file.unk().ok_or("a model without an unknown token has no fast path");
    let model = if is_bpe {
        let unk_token = fields["unk_token"].as_str();
        let is_made_up = |part: &str| byte_of(part).is_some() || unk_token == Some(part);
        if fields["ignore_merges"] == true
            || file.merge_pairs().any(|(left, right)| is_made_up(left) || is_made_up(right))
        {
            return Err("`ignore_merges`, or merges of bytes, have no fast path here".into());
        }
        let unknown = match bytes {
            Some(bytes) => Unknown::Bytes(bytes),
            None => Unknown::Id { id: unk?, fuse: fields["fuse_unk"] == true },
        };
        let (merges, starts_word) = (merges(file, Vec::new())?, pieces::word_starts(&file.vocab));
        let model = CharBpe::new(pieces.chars(), merges, unknown, starts_word, None);
        indents = model.joins_spaces(LONGEST_INDENT) && merges_spaces_first(file);
        TokenModel::CharBpe(split, model)
    } else {
        let worst = file.model.scores.iter().copied().fold(f64::INFINITY, f64::min);
        if split == WordSplit::Never {
            return Err("a unigram model that is not split into words has no fast path".into());
        }
        if worst > 0.0 || file.model.scores.iter().any(|score| score.abs() > SCORE_LIMIT) {
            return Err("the unigram scores are not log-probabilities".into());
        }
        let (trie, scores) = (Trie::new(pieces.iter())?, file.model.scores.clone());
        let (unk_score, library) = (worst - UNKNOWN_PENALTY, SentencePieceLibrary::SentencePiece);
        TokenModel::Unigram(split, Unigram { trie, scores, unk: unk?, unk_score, bytes, library })
    };
    let cut_rule = pieces.cut_rule(split, has_bytes, indents, fine);
    let plain_spaces = split != WordSplit::AtWhitespace;
    Ok(EncoderStages { normalizer, prefix, plain_spaces, cut_rule, model })
}
