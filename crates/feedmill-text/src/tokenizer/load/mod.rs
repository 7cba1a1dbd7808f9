//! Reads tokenizer files, and picks the engine that runs them.

mod components;
mod config;
pub mod json;
mod pieces;
mod proto;
mod recognise;
mod sentencepiece;
mod template;
mod vocab_txt;

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::text::added::AddedToken;
use super::vocab::Vocab;
use super::{Engine, Library, Special, Tokenizer};
use config::Config;
use proto::ModelProto;

const NO_MODEL: &str = "not a SentencePiece model, or not a whole one";

/// What each format's reader gives.
struct Loaded {
    vocab: Vocab,
    special: Special,
    engine: Engine,
    /// What the configs add to the file's meaning, beyond `special`. The digest covers it.
    settings: Vec<u8>,
}

pub fn load(
    path: &Path,
    config: Option<&str>,
    special_map: Option<&str>,
) -> Result<Tokenizer, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let config = Config::parse(config, special_map)?;
    let Loaded { vocab, special, engine, settings } = read(path, &bytes, &config)?;
    let placed = [special.single.sections(), special.pair.sections()].concat().concat();
    if let Some(id) = placed.iter().find(|&&id| id as usize >= vocab.size()) {
        return Err(format!("its post_processor adds the id {id}, which is not in the vocabulary"));
    }
    let digest = digest(&bytes, &settings, &special);
    Ok(Tokenizer { path: path.to_owned(), vocab, special, digest, engine })
}

pub fn load_sentencepiece(
    path: &Path,
    bytes: &[u8],
    library: Library,
    extra: &[String],
) -> Result<Tokenizer, String> {
    refuse_pointer(bytes)?;
    let extra: Vec<_> = extra.iter().map(|piece| piece.replace(' ', "▁")).collect();
    let proto = ModelProto::parse(bytes).ok_or(NO_MODEL)?;
    let Loaded { vocab, special, engine, settings } =
        sentencepiece::load_bare(proto, library, &extra)?;
    let digest = digest(bytes, &settings, &special);
    Ok(Tokenizer { path: path.to_owned(), vocab, special, digest, engine })
}

fn refuse_pointer(bytes: &[u8]) -> Result<(), String> {
    if feedmill_core::text::refuse_pointer(bytes).is_err() {
        return Err("this is a Git LFS pointer; `git lfs pull` fetches the file itself".into());
    }
    Ok(())
}

fn read(path: &Path, bytes: &[u8], config: &Config) -> Result<Loaded, String> {
    refuse_pointer(bytes)?;
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or("");
    if !matches!(extension, "json" | "txt")
        && let Some(proto) = ModelProto::parse(bytes)
    {
        return sentencepiece::load(&proto, config);
    }
    match extension {
        "model" => Err(NO_MODEL.into()),
        "json" => json::load(&utf8(bytes)?, config),
        "txt" => vocab_txt::load(&utf8(bytes)?, config),
        _ => match utf8(bytes) {
            Ok(text) if text.trim_start().starts_with('{') => json::load(&text, config),
            Ok(text) => vocab_txt::load(&text, config),
            Err(_) => {
                Err("not a tokenizer.json, a vocab.txt or a whole SentencePiece model".into())
            }
        },
    }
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

/// Saved states hold this, so neither what goes in nor its order may change.
fn digest(file: &[u8], settings: &[u8], special: &Special) -> u64 {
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
