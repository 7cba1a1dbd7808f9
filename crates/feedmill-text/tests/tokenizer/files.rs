//! Formats, configs and damaged files.

use feedmill_text::tokenizer::Template;

use crate::fixtures::{self, encode, load, load_json, small_model_file, spell};

const VOCAB_TXT: &[u8] = b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nmill\nMill\n##s\n[\n]\nmask\r\n";

#[test]
fn a_vocab_txt_follows_its_config() {
    let uncased = load("vocab.txt", VOCAB_TXT, None).unwrap();
    assert_eq!(spell(&uncased, "Mílls [MASK] wheel"), "mill|##s|[|mask|]|[UNK]");
    assert_eq!(uncased.decode(&[2, 5, 7, 3], true).unwrap(), "mills");
    let special = uncased.special();
    let roles = [special.pad, special.unk, special.bos, special.eos, special.mask];
    assert_eq!((roles, &special.all[..]), ([0, 1, 2, 3, 4].map(Some), &[0, 1, 2, 3, 4][..]));
    let pair = Template { prefix: vec![2], middle: vec![3], suffix: vec![3], second_type: 1 };
    assert_eq!(special.pair, pair);

    let config = r#"{"do_lower_case": false, "pad_token": {"content": "]"}, "mask_token": null,
        "added_tokens_decoder": {"11": {"content": "wheel", "normalized": true}}}"#;
    let cased = load("vocab.txt", VOCAB_TXT, Some(config)).unwrap();
    assert_eq!(spell(&cased, "Millswheel"), "Mill|##s|wheel");
    assert_eq!((cased.special().pad, cased.special().mask), (Some(9), None));
}

#[test]
fn the_content_tells_the_format_when_the_name_does_not() {
    let json = fixtures::byte_level().to_string();
    for (bytes, kind) in [
        (VOCAB_TXT, "WordPiece"),
        (json.as_bytes(), "byte-level BPE"),
        (&small_model_file(false), "unigram"),
    ] {
        assert_eq!(load("4f9c", bytes, None).unwrap().kind(), kind);
    }
}

#[test]
fn the_digest_is_pinned_and_follows_only_what_decides_the_ids() {
    let digest = |config| load("vocab.txt", VOCAB_TXT, config).unwrap().digest();
    assert_eq!(digest(None), 10_620_672_157_577_745_819);
    assert_eq!(digest(Some(r#"{"model_max_length": 9, "do_lower_case": true}"#)), digest(None));
    assert_ne!(digest(Some(r#"{"do_lower_case": false}"#)), digest(None));
    assert_ne!(digest(Some(r#"{"sep_token": "]"}"#)), digest(None));
}

#[test]
fn an_error_names_the_file_and_the_cause() {
    let model = small_model_file(false);
    for (name, bytes, config, cause) in [
        ("tokenizer.json", &b"{\"model\": "[..], None, "line 1 column 10"),
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1", None, "Git LFS"),
        ("vocab.txt", b"[UNK]\n\xFF\n", None, "invalid UTF-8: the byte 0xFF"),
        ("vocab.txt", b"", None, "no line is [UNK]"),
        ("vocab.txt", VOCAB_TXT, Some("[1]"), "tokenizer_config.json"),
        ("spiece.model", &model[..model.len() - 3], None, "not a whole one"),
    ] {
        let message = load(name, bytes, config).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    let error = load("vocab.txt", VOCAB_TXT, None).unwrap().decode(&[11], false).unwrap_err();
    assert!(error.to_string().contains("id 11 is outside"), "{error}");
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let text = fixtures::fragments().concat() + " ab aab<b>";
    let files =
        [fixtures::wordpiece(), fixtures::byte_level(), fixtures::unigram(), fixtures::char_bpe()];
    let files = files.map(|file| ("tokenizer.json", file.to_string().into_bytes()));
    let models = [false, true].map(|is_bpe| ("x.model", small_model_file(is_bpe)));
    for (name, bytes) in files.into_iter().chain(models) {
        // The settings are at the two ends of a JSON file.
        let places = (0..bytes.len()).filter(|&at| at < 200 || at + 400 > bytes.len());
        for at in places.step_by(bytes.len().min(3000).div_ceil(300)) {
            assert!(load(name, &bytes[..at], None).is_err(), "{name} cut at {at}");
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            if let Ok(tokenizer) = load(name, &damaged, None) {
                let mut ids = Vec::new();
                let _ =
                    tokenizer.encode(&text, &mut ids).and_then(|()| tokenizer.decode(&ids, true));
            }
        }
    }
}

#[test]
fn a_damaged_character_map_cannot_cause_a_panic() {
    use base64::Engine;
    let mut file = fixtures::unigram();
    let mut state = 1_u32;
    for _ in 0..20 {
        // Each unit has its own index for a label, so that most look-ups go on into noise.
        let units = (0..256).flat_map(|label| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (if label == 0 { 0 } else { state >> 14 & !0xFF | label }).to_le_bytes()
        });
        let mut blob = 1024_u32.to_le_bytes().to_vec();
        blob.extend(units.chain("é\0".repeat(1 << 16).into_bytes()));
        let map = base64::prelude::BASE64_STANDARD.encode(blob);
        file["normalizer"] =
            serde_json::json!({"type": "Precompiled", "precompiled_charsmap": map});
        encode(&load_json(&file), &fixtures::fragments().concat());
    }
}

#[cfg(not(feature = "fallback"))]
#[test]
fn without_the_fallback_an_unusual_file_asks_for_it() {
    let mut file = fixtures::wordpiece();
    file["normalizer"] = serde_json::json!({"type": "Nmt"});
    let message =
        load("tokenizer.json", file.to_string().as_bytes(), None).unwrap_err().to_string();
    assert!(message.contains("Nmt") && message.contains("`fallback` feature"), "{message}");
}
