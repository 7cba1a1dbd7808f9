//! Small tokenizers of each family, and texts that exercise them.

use std::collections::BTreeSet;

use feedmill_text::tokenizer::{SpecialText, Tokenizer, TokenizerConfigs, TokenizerError};
use serde_json::{Value, json};

/// Fragments at which one stage or another takes a different branch, between bars.
const FRAGMENTS: &str = " | |  |\t|\n|\r\n|\n\n| \n|\u{b}|\0|\u{85}|\u{a0}|\u{3000}|\
    \u{200d}|\u{fffd}|\u{301}|\u{323}|\u{338}|\u{1100}|\u{1161}|ſ|İ|Σ|é|É|ﬁ|²|٣|中|文|한|\
    привет|’|😀|▁|a|e|x|xx|S|the|The| the| mill|ing|0|12|3456|'|'s|'LL|'re|``|\
    .|,|. |, |!|=|(|##|<s>|[MASK]|<x>|<y>|/|\
    ǅ|ʰ|ि|〇|⺀|ア|・|\u{3099}|𐐀|𠀀|'lL|$";

pub fn fragments() -> Vec<&'static str> {
    FRAGMENTS.split('|').chain(["<|startoftext|>"]).collect()
}

pub fn load(name: &str, bytes: &[u8], config: Option<&str>) -> Result<Tokenizer, TokenizerError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let tokenizer_config = config.map(String::from);
    let configs = TokenizerConfigs { tokenizer_config, ..TokenizerConfigs::default() };
    Tokenizer::from_file(&folder.path().join(name), &configs, SpecialText::AsText)
}

pub fn load_json(file: &Value) -> Tokenizer {
    load("tokenizer.json", file.to_string().as_bytes(), None).unwrap()
}

pub fn encode(tokenizer: &Tokenizer, text: &str) -> Vec<u32> {
    let mut ids = Vec::new();
    tokenizer.encode(text, &mut ids).unwrap();
    ids
}

/// The tokens of a text, between bars.
pub fn spell(tokenizer: &Tokenizer, text: &str) -> String {
    let ids = encode(tokenizer, text);
    ids.iter().map(|&id| tokenizer.id_to_token(id).unwrap()).collect::<Vec<_>>().join("|")
}

/// The first fifth, in a scrambled order, of the texts of two fragments; then the fragments.
fn phrases() -> Vec<String> {
    let parts = fragments();
    let count = parts.len() * parts.len();
    let pairs = (0..count / 5).map(|n| n * 1009 % count);
    let pairs = pairs.map(|n| format!("{}{}", parts[n / parts.len()], parts[n % parts.len()]));
    pairs.chain(parts.iter().map(|&part| part.to_owned())).collect()
}

fn numbered(tokens: &[String]) -> Value {
    tokens.iter().cloned().zip(0..).collect()
}

/// A BPE model that can spell each of `words` whose characters are in `tokens`.
fn bpe(mut tokens: Vec<String>, words: impl Iterator<Item = String>) -> Value {
    let mut known: BTreeSet<_> = tokens.iter().cloned().collect();
    let mut merges = Vec::new();
    for (n, word) in words.enumerate() {
        let mut parts: Vec<_> = word.chars().map(String::from).collect();
        while parts.len() > 1 && parts.iter().all(|part| known.contains(part)) {
            let at = n % (parts.len() - 1);
            merges.push([parts[at].clone(), parts[at + 1].clone()]);
            parts[at] = parts[at].clone() + &parts.remove(at + 1);
            if known.insert(parts[at].clone()) {
                tokens.push(parts[at].clone());
            }
        }
    }
    json!({"type": "BPE", "vocab": numbered(&tokens), "merges": merges})
}

fn byte_char(byte: u8) -> char {
    let is_printable = |byte: &u8| matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF);
    let spare = 256 + (0..byte).filter(|byte| !is_printable(byte)).count() as u32;
    if is_printable(&byte) { char::from(byte) } else { char::from_u32(spare).unwrap() }
}

pub fn added(content: &str, flags: &[&str]) -> Value {
    let mut token = json!({"id": 0, "content": content});
    for flag in ["special", "normalized", "single_word", "lstrip", "rstrip"] {
        token[flag] = flags.contains(&flag).into();
    }
    token
}

pub fn wordpiece() -> Value {
    let pieces = phrases().into_iter().flat_map(|piece| [format!("##{piece}"), piece]);
    let mut tokens = Vec::from(["[UNK]", "[CLS]", "[SEP]", "[MASK]"].map(String::from));
    tokens.extend(pieces.filter(|piece| !piece.contains('[')).collect::<BTreeSet<_>>());
    json!({
        "added_tokens": [added("[UNK]", &["special"]), added("[MASK]", &["special"])],
        "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
            "strip_accents": null, "lowercase": true},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 12, "vocab": numbered(&tokens)},
    })
}

pub fn byte_level_step(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": true,
        "use_regex": use_regex})
}

pub fn byte_level() -> Value {
    byte_level_of(phrases(), b"")
}

/// One that lacks the tokens of a few bytes, and so drops them.
pub fn byte_level_with_gaps() -> Value {
    byte_level_of(phrases(), b"\0x\xA9\xE4")
}

/// One that can spell `words`, and knows all bytes but the `missing`.
pub fn byte_level_of(words: Vec<String>, missing: &[u8]) -> Value {
    let bytes = (0..=255).filter(|byte| !missing.contains(byte));
    let alphabet = bytes.map(|byte| byte_char(byte).to_string()).collect();
    let words = words.into_iter().map(|phrase| phrase.bytes().map(byte_char).collect());
    json!({
        "added_tokens": [added("<|endoftext|>", &["special"])],
        "pre_tokenizer": byte_level_step(false, true),
        "decoder": byte_level_step(true, true),
        "model": bpe(alphabet, words),
    })
}

/// The same with a token for each byte that ends a word, as in CLIP's.
pub fn byte_level_with_word_ends() -> Value {
    let mut file = byte_level();
    let ended = |token: &str| format!("{token}</w>");
    let mut merges: Vec<[String; 2]> =
        serde_json::from_value(file["model"]["merges"].take()).unwrap();
    let ending = merges.iter().step_by(2).map(|[left, right]| [left.clone(), ended(right)]);
    merges.extend(ending.collect::<Vec<_>>());
    let plain = file["model"]["vocab"].as_object().unwrap().keys();
    let tokens: Vec<_> = plain.flat_map(|token| [token.clone(), ended(token)]).collect();
    file["model"] = json!({"type": "BPE", "vocab": numbered(&tokens), "merges": merges, "end_of_word_suffix": "</w>"});
    file
}

pub fn metaspace(scheme: &str, split: bool) -> Value {
    json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split})
}

fn byte_pieces() -> impl Iterator<Item = String> {
    (0..=255).map(|byte| format!("<0x{byte:02X}>"))
}

/// Its scores take few values, so that many splits tie.
pub fn unigram() -> Value {
    let pieces = phrases().into_iter().map(|phrase| phrase.replace(' ', "▁"));
    let pieces: BTreeSet<_> = pieces.filter(|piece| !piece.contains([',', '.', '中'])).collect();
    let pieces =
        ["<unk>", ",", "."].map(String::from).into_iter().chain(pieces).chain(byte_pieces());
    let vocab: Vec<_> =
        pieces.zip(0..).map(|(piece, n)| (piece, -f64::from(n % 3 + 1) * 1.1)).collect();
    json!({
        "added_tokens": [added("<unk>", &["special"])],
        "pre_tokenizer": {"type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace("always", true)]},
        "decoder": metaspace("always", true),
        "model": {"type": "Unigram", "unk_id": 0, "vocab": vocab},
    })
}

/// In the form of Llama 2's file.
pub fn char_bpe() -> Value {
    char_bpe_of(|_| true)
}

/// The same, knowing only the phrases that pass a test.
pub fn char_bpe_of(keep: fn(&String) -> bool) -> Value {
    let mut tokens: Vec<_> = std::iter::once("<unk>".to_owned()).chain(byte_pieces()).collect();
    tokens.extend("▁\n.,'0123aeghilmnstxTé中".chars().map(String::from));
    let mut model =
        bpe(tokens, phrases().into_iter().filter(keep).map(|phrase| phrase.replace(' ', "▁")));
    (model["unk_token"], model["fuse_unk"]) = ("<unk>".into(), true.into());
    model["byte_fallback"] = true.into();
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    json!({
        "added_tokens": [added("<unk>", &["special"])],
        "normalizer": {"type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]},
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"},
            {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
        "model": model,
    })
}

pub const NORMAL: u8 = 1;
pub const UNKNOWN: u8 = 2;
pub const CONTROL: u8 = 3;
pub const USER_DEFINED: u8 = 4;

/// A SentencePiece `.model` that normalizes only spaces. Its pieces start with `<unk>` and `</s>`.
pub fn model_file(is_bpe: bool, pieces: &[(&str, f32, u8)]) -> Vec<u8> {
    let field = |number: u8, body: &[u8]| [&[number << 3 | 2, body.len() as u8], body].concat();
    let mut file = Vec::new();
    for (text, score, kind) in
        [("<unk>", 0.0, UNKNOWN), ("</s>", 0.0, CONTROL)].iter().chain(pieces)
    {
        let piece =
            [&field(1, text.as_bytes()), &[2 << 3 | 5][..], &score.to_le_bytes(), &[3 << 3, *kind]];
        file.extend(field(1, &piece.concat()));
    }
    file.extend(field(2, &[3 << 3, if is_bpe { 2 } else { 1 }]));
    file.extend(field(3, &field(1, b"identity")));
    file
}

/// A unigram or BPE `.model` with a few pieces.
pub fn small_model_file(is_bpe: bool) -> Vec<u8> {
    let pieces = ["▁", "a", "b", "aa", "ab", "▁a", "▁ab"].into_iter().zip(1..);
    let pieces = pieces.map(|(text, n)| (text, -1.0 - 0.1 * n as f32, NORMAL));
    model_file(is_bpe, &pieces.chain([("<b>", 0.0, USER_DEFINED)]).collect::<Vec<_>>())
}

/// One tokenizer of each kind that has a fast path.
pub fn every_kind() -> Vec<Tokenizer> {
    let files = [wordpiece(), byte_level(), unigram(), char_bpe()];
    let models =
        [false, true].map(|is_bpe| load("x.model", &small_model_file(is_bpe), None).unwrap());
    files.iter().map(load_json).chain(models).collect()
}
