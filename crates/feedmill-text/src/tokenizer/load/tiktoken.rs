//! Reads a tiktoken file: a token in base64 and its rank on each line.
//!
//! The split pattern and the special tokens are in its maker's code. A published file is known by
//! its content, never by its name or size, since a wrong pattern gives ids that only look right.

use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use super::config::TokenizerSettings;
use super::ranks::{RankedEncoding, RankedTokens};
use super::{LoadedTokenizer, patterns};
use crate::tokenizer::SpecialText;

/// Whether a file starts as one of these does.
pub fn is_rank_file(bytes: &[u8]) -> bool {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(16)]);
    let line = head.trim_start_matches('\u{FEFF}').lines().next().unwrap_or_default();
    matches!(line.as_bytes(), [_, _, b'=', b'=', b' ', b'0'])
}

pub(super) fn load(
    text: &str,
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    let (mut tokens, mut hash) = (RankedTokens::with_capacity(text.len() / 16), Xxh3::new());
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let fault = |cause: String| format!("line {number} of this tiktoken file: {cause}");
        let fields = line.trim().split_once([' ', '\t']);
        let (token, rank) = fields
            .and_then(|(token, rank)| Some((token, rank.trim().parse::<u32>().ok()?)))
            .ok_or_else(|| fault("it is not a token and its rank".into()))?;
        hash.update(tokens.push(token, rank).map_err(fault)?);
        hash.update(&rank.to_le_bytes());
    }
    let encoding = match (published(hash.digest()), config.get("pat_str").as_str()) {
        (known, Some(pattern)) => {
            RankedEncoding { pattern: pattern.into(), ..known.unwrap_or_default() }
        }
        (Some(known), None) => known,
        (None, None) => {
            return Err(format!(
                "a tiktoken file does not say how to split text, and these {} tokens are not the \
                 whole of a published one that Feedmill knows; put a tokenizer_config.json beside \
                 it, with the pattern as `pat_str` and the special tokens in `added_tokens_decoder`",
                tokens.vocab.distinct()
            ));
        }
    };
    tokens.load(encoding, config, special_text)
}

/// The encoding of the published file whose tokens and ranks have this hash.
fn published(hash: u64) -> Option<RankedEncoding> {
    let with = |pattern: &str, special| RankedEncoding {
        pattern: pattern.into(),
        special,
        ..RankedEncoding::default()
    };
    let from =
        |first: u32, names: &[Vec<String>]| names.concat().into_iter().zip(first..).collect();
    let at = |tokens: &[(&str, u32)]| tokens.iter().map(|&(name, id)| (name.into(), id)).collect();
    Some(match hash {
        // r50k_base and p50k_base
        0x269F_4F22_58EA_1E97 | 0x2CB9_4B2E_A0F7_6996 => {
            with(patterns::GPT2, at(&[("<|endoftext|>", 50256)]))
        }
        // cl100k_base
        0xD6F6_9EAF_A8A3_62E4 => {
            let mut special: Vec<_> =
                from(100_257, &[named("endoftext fim_prefix fim_middle fim_suffix")]);
            special.push(("<|endofprompt|>".into(), 100_276));
            with(patterns::CL100K, special)
        }
        // o200k_base
        0xB18B_0E8C_41C0_BBDF => {
            with(patterns::O200K, at(&[("<|endoftext|>", 199_999), ("<|endofprompt|>", 200_018)]))
        }
        0xB1BC_A587_8E8A_EE11 => RankedEncoding {
            roles: &[("pad_token", "<|finetune_right_pad_id|>")],
            starts_with_bos: true,
            ..with(patterns::LLAMA3, from(128_000, &llama3()))
        },
        0x6B18_1130_15BF_59EF => RankedEncoding {
            roles: &[("pad_token", "<|finetune_right_pad|>")],
            starts_with_bos: true,
            ..with(patterns::O200K, from(200_000, &llama4()))
        },
        // qwen.tiktoken
        0x821E_676E_BCCF_2F06 => {
            let names = [named("endoftext im_start im_end"), numbered("extra", 0..205)];
            RankedEncoding { composes: true, ..with(patterns::QWEN, from(151_643, &names)) }
        }
        // Kimi's. Each model's config names the rest.
        0xF2EB_F015_FE95_378D => {
            let plain = |names: [&str; 2]| names.map(String::from).to_vec();
            let reserved = numbered("reserved_token", 163_586..163_838);
            let names = [plain(["[BOS]", "[EOS]"]), reserved, plain(["[UNK]", "[PAD]"])];
            let roles = &[("bos_token", "[BOS]"), ("eos_token", "[EOS]")];
            RankedEncoding { roles, ..with(patterns::KIMI, from(163_584, &names)) }
        }
        _ => return None,
    })
}

fn named(names: &str) -> Vec<String> {
    names.split(' ').map(|name| format!("<|{name}|>")).collect()
}

fn numbered(name: &str, numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("<|{name}_{number}|>")).collect()
}

fn llama3() -> [Vec<String>; 4] {
    [
        named("begin_of_text end_of_text"),
        numbered("reserved_special_token", 0..2),
        named(
            "finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id python_tag image",
        ),
        numbered("reserved_special_token", 2..246),
    ]
}

fn llama4() -> [Vec<String>; 13] {
    let reserved = |kind, numbers| numbered(&format!("{kind}_reserved_special_token"), numbers);
    [
        named(
            "begin_of_text end_of_text fim_prefix fim_middle fim_suffix header_start header_end eom eot step",
        ),
        reserved("text_post_train", 0..6),
        named("python_start python_end finetune_right_pad"),
        reserved("text_post_train", 8..69),
        named("image_start image_end"),
        reserved("vision", 0..2),
        named("tile_x_separator tile_y_separator"),
        reserved("vision", 2..6),
        named("image vision_reserved_special_token_6 patch"),
        reserved("vision", 7..1048),
        reserved("reasoning", 0..8),
        named("reasoning_thinking_start reasoning_thinking_end"),
        numbered("reserved_special_token", 0..904),
    ]
}
