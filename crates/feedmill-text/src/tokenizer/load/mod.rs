//! Reads tokenizer files, and picks the engine that runs them.

mod config;
pub mod json;
mod template;

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::vocab::Vocab;
use super::{Engine, Special, Tokenizer};
use config::Config;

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
    let Loaded { vocab, special, engine, settings } = json::load(utf8(&bytes)?, &config)?;
    let digest = digest(&bytes, &settings, &special);
    Ok(Tokenizer { path: path.to_owned(), vocab, special, digest, engine })
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    let text = std::str::from_utf8(bytes)
        .map_err(|error| format!("byte {} is not valid UTF-8", error.valid_up_to()))?;
    Ok(text.strip_prefix('\u{FEFF}').unwrap_or(text))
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
