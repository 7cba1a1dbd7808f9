//! Builds the tokenizer of a SentencePiece `.model`.

use super::class::TokenizerClass;
use super::config::{SpecialHints, TokenizerSettings};
use super::pieces::{self, Pieces};
use super::proto::{ModelProto, NormalizerProto, PieceProto};
use super::{LoadedTokenizer, add_special, added_settings, template};
use crate::tokenizer::decode::PieceKind::{self, Control, Normal, Unused, UserDefined};
use crate::tokenizer::decode::{SentencePieceDecoder, TokenDecoder};
use crate::tokenizer::encoder::{EncoderStages, FastEncoder, SpacePrefix};
use crate::tokenizer::model::char_bpe::{CharBpe, Unknown, unknown_symbol};
use crate::tokenizer::model::merges::{Merge, Merges};
use crate::tokenizer::model::unigram::{SCORE_LIMIT, UNKNOWN_PENALTY, Unigram};
use crate::tokenizer::model::{ByteIds, TokenModel, WordSplit, plain_space};
use crate::tokenizer::text::added::AddedToken;
use crate::tokenizer::text::charsmap::Charsmap;
use crate::tokenizer::text::matcher::Matcher;
use crate::tokenizer::text::normalizer::{Form, Normalizer, NormalizerStep};
use crate::tokenizer::text::sentencepiece::SentencePieceRules;
use crate::tokenizer::trie::Trie;
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::words::{CutRule, FineCuts, LONGEST_INDENT};
use crate::tokenizer::{Engine, SentencePieceLibrary, SpecialText, SpecialTokens, unicode};

/// A model with its vocabulary and its special tokens.
struct EngineBuilder<'a> {
    proto: &'a ModelProto,
    vocab: &'a Vocab,
    special: &'a SpecialTokens,
    library: SentencePieceLibrary,
    changes: ClassChanges,
}

/// What the tokenizer's class in Transformers does otherwise than the model alone.
#[derive(Clone, Copy, Default, PartialEq)]
struct ClassChanges {
    /// Whether doubled quotes become one, as for ALBERT.
    join_quotes: bool,
    strip_accents: bool,
    lower: bool,
    /// Stands in for the model's own space before each run of text.
    prefix: Option<SpacePrefix>,
}

impl ClassChanges {
    fn of(config: &TokenizerSettings, proto: &ModelProto, special_text: SpecialText) -> Self {
        let (lower, strip_accents) = config.case_and_accents();
        let is_llama = config.class == TokenizerClass::Llama && proto.normalizer().add_dummy_prefix;
        let prefix = match (config.llama_scheme(), special_text) {
            _ if !is_llama => None,
            ("never", _) => Some(SpacePrefix::Never),
            (_, SpecialText::AsText) => None,
            ("first", SpecialText::AsToken) => Some(SpacePrefix::MissingAtStart),
            (_, SpecialText::AsToken) => Some(SpacePrefix::Missing),
        };
        let join_quotes = config.class == TokenizerClass::Albert;
        ClassChanges { join_quotes, strip_accents, lower, prefix }
    }

    /// The steps that come before the model's own normalization.
    fn steps(self) -> impl Iterator<Item = NormalizerStep> {
        let steps = [
            self.join_quotes.then(|| NormalizerStep::replace("``", "\"")),
            self.join_quotes.then(|| NormalizerStep::replace("''", "\"")),
            self.strip_accents.then_some(NormalizerStep::Form(Form::Nfkd)),
            self.strip_accents.then_some(NormalizerStep::Remove(unicode::MARK)),
            self.lower.then_some(NormalizerStep::Lowercase),
        ];
        steps.into_iter().flatten()
    }
}

fn vocabulary(proto: &ModelProto) -> Result<Vocab, String> {
    if proto.trainer.treat_whitespace_as_suffix || !proto.normalizer().escape_whitespaces {
        return Err("only models that write a space as a `▁` before the word are supported".into());
    }
    let mut vocab = Vocab::with_capacity(proto.pieces.len());
    for (piece, id) in proto.pieces.iter().zip(0..) {
        if piece.score.is_nan() || f64::from(piece.score.abs()) > SCORE_LIMIT {
            return Err(format!("the piece {:?} has the score {}", piece.text, piece.score));
        }
        vocab.insert(&piece.text, id)?;
    }
    if vocab.distinct() < proto.pieces.len() {
        return Err("a piece is defined twice".into());
    }
    Ok(vocab)
}

pub(super) fn load(
    proto: &ModelProto,
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    if matches!(config.class, TokenizerClass::XlmRoberta | TokenizerClass::Renumbering) {
        return Err("the model beside it gives its pieces other ids than this file does; use the \
                    model's tokenizer.json, which `save_pretrained` writes"
            .into());
    }
    let mut vocab = vocabulary(proto)?;
    let mut added = config.add_tokens(&mut vocab)?;
    let special = special(proto, config, &vocab, &added);
    // The model itself deals with its own pieces, and sees the text before Hugging Face would.
    added.retain(|token| token.id as usize >= proto.pieces.len());
    for token in &mut added {
        (token.normalized, token.special) = (false, special.contains(token.id));
    }
    let changes = ClassChanges::of(config, proto, special_text);
    let mut settings = added_settings(&added);
    if changes != ClassChanges::default() {
        let ClassChanges { join_quotes, strip_accents, lower, prefix } = changes;
        settings.extend([join_quotes, strip_accents, lower, prefix.is_some()].map(u8::from));
    }
    if special_text == SpecialText::AsToken {
        add_special(&mut added, &special, &vocab);
        added.iter_mut().for_each(|token| token.special = false);
    }

    let library = SentencePieceLibrary::SentencePiece;
    let builder = EngineBuilder { proto, vocab: &vocab, special: &special, library, changes };
    let engine = builder.engine(added)?;
    Ok(LoadedTokenizer { vocab, digested: special.clone(), special, engine, settings })
}

/// The model as `library` alone reads it, with `extra` as user-defined pieces. No name makes a
/// piece special here, so text matches a user-defined `<extra_id_0>`.
pub(super) fn load_bare(
    mut proto: ModelProto,
    library: SentencePieceLibrary,
    extra: &[String],
) -> Result<LoadedTokenizer, String> {
    let mut vocab = vocabulary(&proto)?;
    let mut settings = vec![library as u8];
    for text in extra {
        let piece = PieceProto { text: text.clone(), score: 0.0, kind: UserDefined.into() };
        match vocab.id(text).map(|id| &mut proto.pieces[id as usize]) {
            None if text.is_empty() => return Err("an extra piece is empty".into()),
            None => {
                vocab.insert(text, proto.pieces.len() as u32)?;
                proto.pieces.push(piece);
            }
            Some(old) if matches!(old.kind(), Normal | Unused | UserDefined) => *old = piece,
            Some(_) => return Err(format!("{text:?} is special, and cannot be an extra piece")),
        }
        settings.extend(text.bytes().chain([0xFF]));
    }
    let SpecialHints { pad, unk, bos, eos, marked: mut all } = hints(&proto, &vocab);
    all.extend(unk);
    all.sort_unstable();
    let special = SpecialTokens { pad, unk, bos, eos, all, ..SpecialTokens::default() };
    let changes = ClassChanges::default();
    let builder =
        EngineBuilder { proto: &proto, vocab: &vocab, special: &special, library, changes };
    let engine = builder.engine(Vec::new())?;
    Ok(LoadedTokenizer { vocab, digested: special.clone(), special, engine, settings })
}

fn ids_of(proto: &ModelProto, kind: PieceKind) -> impl Iterator<Item = u32> {
    proto.pieces.iter().zip(0..).filter(move |(piece, _)| piece.kind() == kind).map(|(_, id)| id)
}

/// What the model itself says of its special pieces.
fn hints(proto: &ModelProto, vocab: &Vocab) -> SpecialHints {
    let is_control = |&id: &u32| proto.pieces.get(id as usize).is_some_and(|p| p.kind() == Control);
    let control = |name: &str| vocab.id(name).filter(is_control);
    SpecialHints {
        pad: control(&proto.trainer.pad_piece),
        unk: ids_of(proto, PieceKind::Unknown).next(),
        bos: control(&proto.trainer.bos_piece),
        eos: control(&proto.trainer.eos_piece),
        marked: ids_of(proto, Control).collect(),
    }
}

fn special(
    proto: &ModelProto,
    config: &TokenizerSettings,
    vocab: &Vocab,
    added: &[AddedToken],
) -> SpecialTokens {
    let kind = |id: u32| proto.pieces.get(id as usize).map(|piece| piece.kind());
    let mut hints = hints(proto, vocab);
    hints.marked.extend(added.iter().filter(|token| token.special).map(|token| token.id));
    let templates = |special: &SpecialTokens| {
        if let Some(ids) = config.cls_and_sep(vocab) {
            return template::bert(ids);
        }
        // Llama starts a text with BOS. T5 has none, and ends one with EOS.
        template::with_ends(config, special, [true, special.bos.is_none()])
    };
    config.special(&|token| vocab.id(token), hints, |id| kind(id) != Some(Normal), templates)
}

fn normalizer(spec: &NormalizerProto, protected: Option<Matcher>) -> Result<Normalizer, String> {
    Ok(Normalizer(vec![NormalizerStep::SentencePiece(Box::new(SentencePieceRules {
        map: Charsmap::new(&spec.charsmap)?,
        protected,
        add_dummy_prefix: spec.add_dummy_prefix,
        remove_extra_whitespaces: spec.remove_extra_whitespaces,
    }))]))
}

impl EngineBuilder<'_> {
    fn engine(&self, added: Vec<AddedToken>) -> Result<Engine, String> {
        let proto = self.proto;
        let stages = self.stages()?;
        let denormalizer = match proto.denormalizer.charsmap.is_empty() {
            true => Normalizer::default(),
            false => normalizer(&proto.denormalizer, None)?,
        };
        let decoder = TokenDecoder::SentencePiece(SentencePieceDecoder {
            kinds: proto.pieces.iter().map(|piece| piece.kind()).collect(),
            unk_surface: proto.trainer.unk_surface.clone(),
            add_dummy_prefix: proto.normalizer().add_dummy_prefix
                && self.changes.prefix != Some(SpacePrefix::Never),
            remove_extra_whitespaces: proto.normalizer().remove_extra_whitespaces,
            denormalizer,
        });
        Ok(Engine::Fast { encoder: Box::new(FastEncoder::new(stages, added)?), decoder })
    }

    /// The pieces of some kinds, less the special ones, which text never matches.
    fn matchable(&self, kinds: &[PieceKind]) -> impl Iterator<Item = (&str, u32)> {
        let pieces = self.proto.pieces.iter().zip(0..);
        let pieces = pieces
            .filter(|(piece, id)| kinds.contains(&piece.kind()) && !self.special.contains(*id));
        pieces.map(|(piece, id)| (piece.text.as_str(), id))
    }

    fn stages(&self) -> Result<EncoderStages, String> {
        let proto = self.proto;
        let bytes = proto.trainer.byte_fallback.then(|| {
            pieces::byte_ids(|name, _| self.vocab.id(name)).ok_or("some byte pieces are missing")
        });
        let bytes = bytes.transpose()?;
        let unk = match (ids_of(proto, PieceKind::Unknown).next(), &bytes) {
            (Some(unk), _) => unk,
            // No piece has this id, and bytes replace it before it is seen.
            (None, Some(_)) => u32::MAX,
            (None, None) => return Err("it has no unknown piece".into()),
        };
        let pieces = Pieces::new(self.matchable(&[Normal, UserDefined]));
        let model = match proto.trainer.model_type {
            1 => TokenModel::RunningUnigram(self.unigram(&pieces, unk, bytes)?),
            2 => TokenModel::CharBpe(WordSplit::Never, self.bpe(unk, bytes)?),
            _ => return Err("only unigram and BPE models are supported".into()),
        };
        let protected = Matcher::new(self.matchable(&[UserDefined]).collect())?;
        let mut spec = proto.normalizer().clone();
        spec.add_dummy_prefix &= self.changes.prefix.is_none();
        let steps = self.changes.steps().chain(normalizer(&spec, protected)?.0);
        Ok(EncoderStages {
            normalizer: Normalizer(steps.collect()),
            prefix: self.changes.prefix.unwrap_or(SpacePrefix::Never),
            plain_spaces: true,
            cut_rule: self.cut_rule(&pieces, &model)?,
            model,
        })
    }

    fn cut_rule(&self, pieces: &Pieces, model: &TokenModel) -> Result<CutRule, String> {
        let bytes = self.proto.trainer.byte_fallback;
        if !model.takes_batches() {
            return Ok(pieces.cut_rule(WordSplit::Never, bytes, false, None));
        }
        let frozen = Pieces::new(self.matchable(&[UserDefined]));
        let spaced: Vec<_> = frozen.iter().filter(|(piece, _)| piece.contains(' ')).collect();
        let indents = spaced.iter().all(|(piece, _)| pieces::is_run_of(b' ', piece))
            && (2..=LONGEST_INDENT).all(|len| spaced.iter().any(|(piece, _)| piece.len() == len));
        let rule = |fine| pieces.cut_rule(WordSplit::Never, bytes, indents, fine);
        let coarse = rule(FineCuts::new(pieces.byte_pairs()));
        // Gemma's `<table>` and `<unused0>` would forbid most cuts in code, and few texts have them.
        let is_tag = |(piece, _): &(&str, u32)| piece.contains(|c: char| c.is_ascii_alphanumeric());
        let Some(tags) = Matcher::new(frozen.iter().filter(is_tag).collect())? else {
            return Ok(coarse);
        };
        let normal = self.matchable(&[Normal]).map(|(piece, _)| piece.as_bytes());
        let fine = FineCuts::new(normal.flat_map(|piece| piece.array_windows().copied()));
        Ok(CutRule::Unless(tags, Box::new([rule(fine), coarse])))
    }

    fn unigram(
        &self,
        pieces: &Pieces,
        unk: u32,
        bytes: Option<ByteIds>,
    ) -> Result<Unigram, String> {
        let all = &self.proto.pieces;
        let normal = all.iter().filter(|piece| piece.kind() == Normal).map(|piece| piece.score);
        let worst = normal.clone().reduce(f32::min).ok_or("it has no ordinary pieces")?;
        let best = normal.fold(f32::MIN_POSITIVE, f32::max);
        let scores = all.iter().map(|piece| match (piece.kind(), self.library) {
            (UserDefined, SentencePieceLibrary::SentencePiece) => {
                f64::from((0.1 * (piece.text.len() - 1) as f64) as f32)
            }
            (UserDefined, SentencePieceLibrary::TensorFlowText) => {
                f64::from(piece.text.len() as f32 * best) - 0.1
            }
            _ => f64::from(piece.score),
        });
        let unk_score = f64::from(worst - UNKNOWN_PENALTY as f32);
        let trie = Trie::new(pieces.iter())?;
        Ok(Unigram { trie, scores: scores.collect(), unk, unk_score, bytes, library: self.library })
    }

    /// SentencePiece joins any two symbols that spell a piece, the best score first. That is a list
    /// of merges with an entry for each way to cut each piece in two.
    fn bpe(&self, unk: u32, bytes: Option<ByteIds>) -> Result<CharBpe, String> {
        let all = &self.proto.pieces;
        let is_normal = |id: &u32| {
            all.get(*id as usize).is_some_and(|piece| piece.kind() == Normal)
                && !self.special.contains(*id)
        };
        let symbol = |text: &str| {
            let lone_char = || text.parse().ok().map(|c| unknown_symbol(plain_space(c)));
            self.vocab.id(text).filter(is_normal).or_else(lone_char)
        };
        let piece = |id: u32| &all[id as usize];
        let mut ranked: Vec<_> = self.matchable(&[Normal, Unused]).map(|(_, id)| id).collect();
        ranked.retain(|&id| !piece(id).text.contains(' '));
        ranked.sort_by(|&a, &b| piece(b).score.total_cmp(&piece(a).score));
        let ties = ranked.chunk_by(|&a, &b| piece(a).score.total_cmp(&piece(b).score).is_eq());
        let mut list = Vec::new();
        let ranks = (0..).zip(ties).flat_map(|(rank, ids)| ids.iter().map(move |&id| (rank, id)));
        for (rank, id) in ranks {
            let text = &piece(id).text;
            for (left, right) in text.char_indices().skip(1).map(|(at, _)| text.split_at(at)) {
                let Some(left) = symbol(left) else { continue };
                let Some(right) = symbol(right) else { continue };
                if piece(id).kind() == Unused {
                    return Err(format!("merging into the unused piece {text:?} is not supported"));
                }
                list.push((left, right, Merge { rank, id }));
            }
        }
        Ok(CharBpe::new(
            Pieces::new(self.matchable(&[Normal])).chars(),
            Merges::new(&list)?,
            bytes.map_or(Unknown::Id { id: unk, fuse: true }, Unknown::Bytes),
            pieces::word_starts(self.vocab),
            Matcher::new(Pieces::new(self.matchable(&[UserDefined])).iter().collect())?,
        ))
    }
}
