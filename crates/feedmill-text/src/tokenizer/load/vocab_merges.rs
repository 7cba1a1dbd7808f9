//! Reads a `vocab.json` with its `merges.txt`, as the `tokenizer.json` that the model's class makes of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::class::PairLayout;
use super::config::TokenizerSettings;
use super::{LoadedTokenizer, json, patterns, refuse_pointer, template, utf8};
use crate::tokenizer::SpecialText;

const END_OF_TEXT: &str = "<|endoftext|>";
const WORD_END: &str = "</w>";

/// Where the merges of a vocabulary would be, going by its name.
pub fn merges_path(vocab: &Path) -> Option<PathBuf> {
    let name = match vocab.file_name()?.to_str()? {
        "encoder.json" => "vocab.bpe".into(),
        name => format!("{}merges.txt", name.strip_suffix("vocab.json")?),
    };
    Some(vocab.with_file_name(name))
}

pub(super) fn load(
    vocab: &str,
    merges_path: &Path,
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    let shown = merges_path.file_name().unwrap_or_default().display();
    let bytes = std::fs::read(merges_path).map_err(|error| error.to_string());
    let merges = bytes.and_then(|bytes| refuse_pointer(&bytes).and_then(|()| utf8(&bytes)));
    let merges = merges.map_err(|cause| format!("it needs the {shown} beside it: {cause}"))?;
    let merges = read_merges(&merges).map_err(|cause| format!("its {shown} {cause}"))?;
    let tokens: HashMap<String, u32> = serde_json::from_str(vocab)
        .map_err(|error| format!("not a map from tokens to ids: {error}"))?;
    check_merges(&tokens, &merges).map_err(|cause| format!("its {shown} {cause}"))?;

    let layout = config.pair_layout.clone()?.unwrap_or_else(|| guess_layout(&tokens));
    check_layout(layout, &tokens, &merges)?;
    let mut config = config.clone();
    config.default_roles(roles(layout), |token| tokens.contains_key(token));
    let spaced =
        config.get("add_prefix_space").as_bool().unwrap_or(layout == PairLayout::LayoutLmV3);
    let (normalizer, pre_tokenizer) = stages(layout, spaced);
    let suffix = if layout == PairLayout::Clip { WORD_END } else { "" };
    let decoder = byte_level(true, true);
    let text = format!(
        r#"{{"normalizer": {normalizer}, "pre_tokenizer": {pre_tokenizer}, "decoder": {decoder},
        "model": {{"type": "BPE", "end_of_word_suffix": "{suffix}", "vocab": {vocab}, "merges": {}}}}}"#,
        json!(merges)
    );
    let id = |role| tokens.get(config.name(role)?).copied();
    let own = |special: &_| {
        let ends = id("cls_token").or(id("bos_token")).zip(id("sep_token").or(id("eos_token")));
        match (layout, ends) {
            (PairLayout::Roberta | PairLayout::LayoutLmV3 | PairLayout::Clip, Some(ends)) => {
                template::roberta(ends)
            }
            (PairLayout::Deberta, Some(ends)) => template::bert(ends),
            _ => template::with_ends(&config, special, [false; 2]),
        }
    };
    let mut loaded = json::build(json::parse(&text)?, &text, own, &config, special_text)?;
    loaded.settings.extend([0xFF, layout as u8, spaced.into()]);
    loaded.settings.extend(merges.join("\n").bytes());
    Ok(loaded)
}

fn read_merges(text: &str) -> Result<Vec<&str>, String> {
    let lines = text.lines().map(|line| line.trim_matches([' ', '\t'])).zip(1..);
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with("#version"));
    lines
        .map(|(line, number)| match line.split(' ').count() {
            2 => Ok(line),
            _ => Err(format!("does not have two tokens on line {number}")),
        })
        .collect()
}

/// A list of merges that was cut short would load, and give other ids.
fn check_merges(tokens: &HashMap<String, u32>, merges: &[&str]) -> Result<(), String> {
    /// More than a model has bytes, bytes that end a word, and special tokens.
    const MOST_UNMERGED: usize = 2048;
    let is_known = |merge: &str| {
        merge.split(' ').chain([&*merge.replace(' ', "")]).all(|token| tokens.contains_key(token))
    };
    if let Some(merge) = merges.iter().find(|merge| !is_known(merge)) {
        return Err(format!("merges {merge:?}, for which the vocabulary lacks a token"));
    }
    let (merges, tokens) = (merges.len(), tokens.len());
    if tokens > merges + MOST_UNMERGED {
        return Err(format!("has only {merges} merges for {tokens} tokens, so it is not whole"));
    }
    Ok(())
}

/// The layout of files that come without a config.
fn guess_layout(tokens: &HashMap<String, u32>) -> PairLayout {
    let has = |names: [&str; 2]| names.iter().all(|name| tokens.contains_key(*name));
    if has(["<|startoftext|>", "Ġ</w>"]) {
        PairLayout::Clip
    } else if has(["<s>", "<mask>"]) {
        PairLayout::Roberta
    } else {
        PairLayout::Gpt2
    }
}

/// Refuses GPT-2's pattern for tokens that were learnt under another, whatever class is named.
fn check_layout(
    layout: PairLayout,
    tokens: &HashMap<String, u32>,
    merges: &[&str],
) -> Result<(), String> {
    // It keeps no full stop or bracket with a letter or a line end after it.
    let is_later = |merge: &&str| {
        let after = merge.strip_prefix(['.', '(']).and_then(|rest| rest.strip_prefix(' '));
        after.is_some_and(|after| after.starts_with(|c: char| c == 'Ċ' || c.is_ascii_alphabetic()))
    };
    let is_gpt2 =
        tokens.contains_key("Ġ") && !tokens.contains_key("a</w>") && !merges.iter().any(is_later);
    if is_gpt2 || matches!(layout, PairLayout::Qwen2 | PairLayout::Qwen3_5 | PairLayout::Clip) {
        return Ok(());
    }
    Err("its tokens were not split as GPT-2's are, and no config beside it names a class that \
         splits otherwise; use the model's tokenizer.json"
        .into())
}

/// The special tokens that a class has unless its config says otherwise.
fn roles(layout: PairLayout) -> &'static [(&'static str, &'static str)] {
    match layout {
        PairLayout::Gpt2 | PairLayout::NeoX => {
            &[("bos_token", END_OF_TEXT), ("eos_token", END_OF_TEXT), ("unk_token", END_OF_TEXT)]
        }
        PairLayout::Qwen2 | PairLayout::Qwen3_5 => {
            &[("eos_token", END_OF_TEXT), ("unk_token", END_OF_TEXT), ("pad_token", END_OF_TEXT)]
        }
        PairLayout::Roberta | PairLayout::LayoutLmV3 => &[
            ("bos_token", "<s>"),
            ("cls_token", "<s>"),
            ("eos_token", "</s>"),
            ("sep_token", "</s>"),
            ("unk_token", "<unk>"),
            ("pad_token", "<pad>"),
            ("mask_token", "<mask>"),
        ],
        PairLayout::Deberta => &[
            ("cls_token", "[CLS]"),
            ("sep_token", "[SEP]"),
            ("unk_token", "[UNK]"),
            ("pad_token", "[PAD]"),
            ("mask_token", "[MASK]"),
        ],
        PairLayout::Clip => &[
            ("bos_token", "<|startoftext|>"),
            ("eos_token", END_OF_TEXT),
            ("unk_token", END_OF_TEXT),
            ("pad_token", END_OF_TEXT),
        ],
    }
}

fn byte_level(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": true, "use_regex": use_regex})
}

/// The normalizer and the pre-tokenizer.
fn stages(layout: PairLayout, spaced: bool) -> (Value, Value) {
    let nfc = json!({"type": "NFC"});
    let after_split = |regex: &str, behavior: &str, last: Value| {
        let split = json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior,
            "invert": behavior == "Removed"});
        json!({"type": "Sequence", "pretokenizers": [split, last]})
    };
    match layout {
        PairLayout::Qwen2 => {
            (nfc, after_split(patterns::QWEN, "Isolated", byte_level(spaced, false)))
        }
        PairLayout::Qwen3_5 => {
            (nfc, after_split(patterns::QWEN3_5, "Isolated", byte_level(spaced, false)))
        }
        PairLayout::Clip => {
            let squeeze = json!({"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "});
            let steps =
                json!({"type": "Sequence", "normalizers": [nfc, squeeze, {"type": "Lowercase"}]});
            (steps, after_split(patterns::CLIP, "Removed", byte_level(false, true)))
        }
        PairLayout::NeoX => (nfc, byte_level(spaced, true)),
        _ => (Value::Null, byte_level(spaced, true)),
    }
}
