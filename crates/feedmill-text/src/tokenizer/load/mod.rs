//! Reads tokenizer files, and picks the engine that runs them.

mod class;
mod components;
mod config;
pub mod json;
mod patterns;
mod pieces;
mod proto;
mod ranks;
mod recognise;
mod sentencepiece;
mod settings;
mod tekken;
mod template;
mod tiktoken;
mod vocab_merges;
mod vocab_txt;

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::text::added::AddedToken;
use super::vocab::Vocab;
use super::{
    Engine, SentencePieceLibrary, SpecialText, SpecialTokens, Tokenizer, TokenizerConfigs,
};
use config::TokenizerSettings;
use proto::ModelProto;

/// What each format's reader gives.
struct LoadedTokenizer {
    vocab: Vocab,
    special: SpecialTokens,
    engine: Engine,
    /// The special tokens that the digest covers. It leaves out those that only a config adds to a
    /// `tokenizer.json`, since they change the ids of no text.
    digested: SpecialTokens,
    /// What the configs add to the file's meaning, beyond `digested`. The digest covers it.
    settings: Vec<u8>,
}

impl LoadedTokenizer {
    fn finish(self, path: &Path, file: &[u8]) -> Tokenizer {
        let LoadedTokenizer { vocab, special, engine, digested, settings } = self;
        let (digest, digested_eos) = (digest(file, &settings, &digested), digested.eos);
        Tokenizer { path: path.to_owned(), vocab, special, digest, digested_eos, engine }
    }
}

pub fn load(
    path: &Path,
    configs: &TokenizerConfigs,
    special_text: SpecialText,
) -> Result<Tokenizer, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let config = TokenizerSettings::parse(configs)?;
    refuse_pointer(&bytes)?;
    let loaded = match path.extension().and_then(|extension| extension.to_str()) {
        extension if extension == Some("tiktoken") || tiktoken::is_rank_file(&bytes) => {
            tiktoken::load(&utf8(&bytes)?, &config, special_text)
        }
        Some("model") => sentencepiece::load(&ModelProto::parse(&bytes)?, &config, special_text),
        Some("json") => load_json(path, &utf8(&bytes)?, &config, special_text),
        Some("txt") => vocab_txt::load(&utf8(&bytes)?, &config, special_text),
        _ if let Ok(proto) = ModelProto::parse(&bytes) => {
            sentencepiece::load(&proto, &config, special_text)
        }
        _ if let Ok(text) = utf8(&bytes) => match text.trim_start().starts_with('{') {
            true => load_json(path, &text, &config, special_text),
            false => vocab_txt::load(&text, &config, special_text),
        },
        _ => {
            Err("not a tokenizer.json, a vocab.txt, a tiktoken file or a whole SentencePiece model"
                .into())
        }
    }?;
    let LoadedTokenizer { vocab, special, .. } = &loaded;
    config.check_names(vocab)?;
    let placed = [special.single.sections(), special.pair.sections()].concat().concat();
    if let Some(id) = placed.iter().find(|&&id| id as usize >= vocab.size()) {
        return Err(format!("its post_processor adds the id {id}, which is not in the vocabulary"));
    }
    Ok(loaded.finish(path, &bytes))
}

fn load_json(
    path: &Path,
    text: &str,
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    match (json::parse(text), vocab_merges::merges_path(path)) {
        (Ok(file), _) => {
            let own =
                template::read(&file.post_processor).ok_or("its post_processor is damaged")?;
            json::build(file, text, |_| own, config, special_text)
        }
        (Err(_), Some(merges)) => vocab_merges::load(text, &merges, config, special_text),
        (Err(_), None) if tekken::is_tekken(text) => tekken::load(text, config, special_text),
        (Err(cause), None) => Err(cause),
    }
}

pub fn load_sentencepiece(
    path: &Path,
    bytes: &[u8],
    library: SentencePieceLibrary,
    extra: &[String],
) -> Result<Tokenizer, String> {
    refuse_pointer(bytes)?;
    let extra: Vec<_> = extra.iter().map(|piece| piece.replace(' ', "▁")).collect();
    let proto = ModelProto::parse(bytes)?;
    Ok(sentencepiece::load_bare(proto, library, &extra)?.finish(path, bytes))
}

fn refuse_pointer(bytes: &[u8]) -> Result<(), String> {
    feedmill_core::text::refuse_pointer(bytes)
        .map_err(|_| "this is a Git LFS pointer; `git lfs pull` fetches the file itself".into())
}

/// Adds to `added` each special token that it lacks, so that text can match it.
fn add_special(added: &mut Vec<AddedToken>, special: &SpecialTokens, vocab: &Vocab) {
    let mut listed: Vec<_> = added.iter().map(|token| token.id).collect();
    listed.sort_unstable();
    let missing = special.all.iter().filter(|id| listed.binary_search(id).is_err());
    added.extend(missing.filter_map(|&id| {
        // T5's own model spells its sentinels with the space before them.
        let content = vocab.token(id)?.trim_start_matches('▁');
        Some(AddedToken { id, special: true, ..AddedToken::new(content) })
    }));
}

/// The tokens that a config adds, as bytes for the digest.
fn added_settings(tokens: &[AddedToken]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for token in tokens.iter().filter(|token| !token.special) {
        bytes.extend(token.id.to_le_bytes());
        bytes.extend([token.normalized, token.lstrip, token.rstrip].map(u8::from));
        // UTF-8 never holds 0xFF, so it can end the text.
        bytes.extend(token.content.bytes().chain([0xFF]));
    }
    bytes
}

pub fn utf8(bytes: &[u8]) -> Result<String, String> {
    feedmill_core::text::of_file(bytes).map_err(|error| error.cause().into())
}

/// The tokenizer's digest. Saved states hold it, so neither what goes in nor its order may change.
fn digest(file: &[u8], settings: &[u8], special: &SpecialTokens) -> u64 {
    let mut hash = Xxh3::new();
    let mut add = |bytes: &[u8]| {
        hash.update(&(bytes.len() as u64).to_le_bytes());
        hash.update(bytes);
    };
    add(file);
    add(settings);
    let roles = [special.pad, special.unk, special.mask, special.bos, special.eos]
        .map(|id| id.unwrap_or(u32::MAX));
    let lists = [&roles[..], &special.all, &special.sentinels];
    for ids in lists.into_iter().chain(special.single.sections()).chain(special.pair.sections()) {
        add(&ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>());
    }
    hash.digest()
}
