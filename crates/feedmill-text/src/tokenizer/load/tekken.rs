//! Reads Mistral's `tekken.json`: a pattern, special tokens, and ranks whose ids come after those.

use std::borrow::Cow;

use serde::Deserialize;

use super::LoadedTokenizer;
use super::config::TokenizerSettings;
use super::ranks::{RankedEncoding, RankedTokens};
use crate::tokenizer::SpecialText;

/// The special tokens of the files up to version 7, which list none.
const UNLISTED: &str = "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] \
    [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] \
    [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]";

#[derive(Deserialize)]
struct TekkenFile<'a> {
    config: TekkenConfig,
    #[serde(borrow)]
    vocab: Vec<TekkenToken<'a>>,
    special_tokens: Option<Vec<TekkenSpecial>>,
}

#[derive(Deserialize)]
struct TekkenConfig {
    pattern: String,
    /// The ids in use, special ones included. The file may have more ranks.
    default_vocab_size: u32,
    default_num_special_tokens: u16,
    version: String,
}

#[derive(Deserialize)]
struct TekkenToken<'a> {
    rank: u32,
    #[serde(borrow)]
    token_bytes: Cow<'a, str>,
}

#[derive(Deserialize)]
struct TekkenSpecial {
    rank: u32,
    token_str: String,
}

/// Whether a JSON file that is no `tokenizer.json` is meant as one of these.
pub fn is_tekken(text: &str) -> bool {
    text.contains("\"default_num_special_tokens\"")
}

pub(super) fn load(
    text: &str,
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    let file: TekkenFile =
        serde_json::from_str(text).map_err(|error| format!("not a whole tekken.json: {error}"))?;
    let TekkenConfig { pattern, default_vocab_size: size, version, .. } = file.config;
    let first = u32::from(file.config.default_num_special_tokens);
    let used = size.checked_sub(first).and_then(|count| file.vocab.get(..count as usize));
    let used = used.ok_or("its `default_vocab_size` does not fit its `vocab`")?;
    let mut tokens = RankedTokens::with_capacity(used.len());
    for (token, rank) in used.iter().zip(0..) {
        let fault = |cause| format!("entry {rank} of its `vocab`: {cause}");
        if token.rank != rank {
            return Err(fault(format!("it has the rank {}", token.rank)));
        }
        tokens.push(&token.token_bytes, first + rank).map_err(fault)?;
    }

    let mut special: Vec<_> = match file.special_tokens {
        Some(listed) => listed.into_iter().map(|token| (token.token_str, token.rank)).collect(),
        None if matches!(&*version, "v1" | "v2" | "v3" | "v7") => {
            UNLISTED.split(' ').map(String::from).zip(0..).collect()
        }
        None => return Err(format!("a tekken.json of version {version} needs `special_tokens`")),
    };
    special.extend((special.len() as u32..first).map(|id| (format!("<SPECIAL_{id}>"), id)));
    let encoding =
        RankedEncoding { pattern, special, starts_with_bos: true, ..RankedEncoding::default() };
    tokens.load(encoding, config, special_text)
}
