//! Each fast path gives the ids, words and decoded text of the `tokenizers` crate.

use feedmill_text::tokenizer::WORD_START;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::fixtures::{self, added, byte_level_step, encode, load_json, metaspace, spell};

const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

fn with(mut file: Value, key: &str, value: Value) -> Value {
    let slot = key.split('.').fold(&mut file, |parent, key| &mut parent[key]);
    *slot = value;
    file
}

fn before_bytes(step: Value, use_regex: bool) -> Value {
    let steps =
        json!({"type": "Sequence", "pretokenizers": [step, byte_level_step(false, use_regex)]});
    with(fixtures::byte_level(), "pre_tokenizer", steps)
}

fn split(pattern: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
}

fn with_added_tokens(mut file: Value) -> Value {
    file["added_tokens"].as_array_mut().unwrap().extend([
        added("<x>", &["lstrip"]),
        added("<y>", &["rstrip"]),
        added("The mill", &["normalized"]),
        added("12!", &[]),
    ]);
    file
}

fn agrees(file: Value, kind: &str) {
    let ours = load_json(&file);
    assert_eq!(ours.kind(), kind, "{:?}", ours.slow_reason());
    let mut oracle: tokenizers::Tokenizer = file.to_string().parse().unwrap();
    oracle.set_encode_special_tokens(true);
    assert_eq!(ours.vocab_size(), oracle.get_vocab_size(true));
    let splits_words = kind != "SentencePiece BPE" || file["pre_tokenizer"]["split"] == true;

    let fragment = prop::sample::select(fixtures::fragments());
    let texts = prop::collection::vec(fragment, 0..80).prop_map(|parts| parts.concat());
    let config = Config { cases: 600, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let result = TestRunner::new_with_rng(config, rng).run(&texts, |text| {
        let expected = oracle.encode(&*text, false).unwrap();
        let ids = encode(&ours, &text);
        prop_assert_eq!(&ids, expected.get_ids());
        prop_assert_eq!(ours.decode(&ids, false).unwrap(), oracle.decode(&ids, false).unwrap());

        let mut marked = Vec::new();
        ours.encode_words(&text, &mut marked).unwrap();
        let words = expected.get_word_ids();
        for (at, id) in marked.into_iter().enumerate() {
            prop_assert_eq!(id & !WORD_START, ids[at]);
            let starts = at == 0 || words[at] != words[at - 1];
            prop_assert!(!splits_words || starts == (id & WORD_START != 0), "at token {}", at);
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn wordpiece_agrees() {
    let file = fixtures::wordpiece;
    for file in [
        file(),
        with(file(), "normalizer.lowercase", false.into()),
        with(file(), "normalizer.strip_accents", false.into()),
        with(file(), "normalizer.clean_text", false.into()),
        with(file(), "normalizer", json!({"type": "NFKC"})),
        with(file(), "model.continuing_subword_prefix", "".into()),
        with_added_tokens(file()),
    ] {
        agrees(file, "WordPiece");
    }
}

#[test]
fn byte_level_bpe_agrees() {
    let file = fixtures::byte_level;
    let digits = |individual| json!({"type": "Digits", "individual_digits": individual});
    for file in [
        file(),
        with_added_tokens(with(file(), "pre_tokenizer.add_prefix_space", true.into())),
        with_added_tokens(with(file(), "normalizer", json!({"type": "NFC"}))),
        before_bytes(digits(true), true),
        before_bytes(digits(false), true),
        with(before_bytes(split(LLAMA3), false), "model.ignore_merges", true.into()),
        before_bytes(split(&LLAMA3.replace("{1,3}", "")), false),
    ] {
        agrees(file, "byte-level BPE");
    }
}

#[test]
fn unigram_agrees() {
    let file = fixtures::unigram;
    let steps = json!({"type": "Sequence", "normalizers": [
        {"type": "Replace", "pattern": {"String": "``"}, "content": "'"},
        {"type": "NFKD"}, {"type": "StripAccents"}, {"type": "Lowercase"},
        {"type": "Strip", "strip_left": false, "strip_right": true},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"},
    ]});
    for file in [
        file(),
        with(file(), "model.byte_fallback", true.into()),
        with_added_tokens(with(file(), "pre_tokenizer", metaspace("first", true))),
        with(with(file(), "pre_tokenizer", metaspace("always", true)), "normalizer", steps),
        with(file(), "pre_tokenizer", metaspace("never", true)),
    ] {
        agrees(file, "unigram");
    }
}

#[test]
fn sentencepiece_bpe_agrees() {
    let file = fixtures::char_bpe;
    let plain = || with(file(), "normalizer", Value::Null);
    let no_bytes = || with(file(), "model.byte_fallback", false.into());
    for file in [
        file(),
        with_added_tokens(file()),
        fixtures::char_bpe_of(|phrase| phrase == "\n\n" || !phrase.contains(['\n', ',', '.'])),
        fixtures::char_bpe_of(|phrase| !phrase.trim_start_matches(' ').contains(' ')),
        no_bytes(),
        with(no_bytes(), "model.fuse_unk", false.into()),
        with_added_tokens(with(plain(), "pre_tokenizer", metaspace("first", false))),
        with(plain(), "pre_tokenizer", metaspace("always", true)),
    ] {
        agrees(file, "SentencePiece BPE");
    }
}

#[test]
fn anything_unrecognised_goes_to_the_crate_with_its_reason() {
    let single_word = json!([added("mill", &["single_word"])]);
    for (file, reason) in [
        (before_bytes(split(r"\w+|\W"), false), "pre-tokenizer"),
        (
            with(fixtures::byte_level(), "model.end_of_word_suffix", "!".into()),
            "end_of_word_suffix",
        ),
        (with(fixtures::byte_level(), "model.new_option", true.into()), "new_option"),
        (with(fixtures::byte_level(), "added_tokens", single_word), "single_word"),
        (with(fixtures::wordpiece(), "normalizer.new_option", true.into()), "new_option"),
    ] {
        let ours = load_json(&file);
        assert!(ours.slow_reason().is_some_and(|found| found.contains(reason)), "{reason}");
        agrees(file, "tokenizers crate");
    }
}

#[test]
fn a_special_unigram_piece_stays_text_on_either_path() {
    let file = with(fixtures::unigram(), "added_tokens", json!([added("<s>", &["special"])]));
    for file in [file.clone(), with(file, "normalizer", json!({"type": "Nmt"}))] {
        let tokenizer = load_json(&file);
        let special = tokenizer.token_to_id("<s>").unwrap();
        assert!(!encode(&tokenizer, "<s> x<s>, <s><s>").contains(&special));
        assert_eq!(tokenizer.decode(&[special], false).unwrap(), "<s>");
        assert_eq!(tokenizer.decode(&[special], true).unwrap(), "");
    }
}

#[test]
fn truncation_in_the_file_is_ignored_on_either_path() {
    let cut = json!({"max_length": 2, "stride": 0, "strategy": "LongestFirst"});
    let file = with(fixtures::wordpiece(), "truncation", cut);
    for file in [file.clone(), with(file, "normalizer", json!({"type": "Nmt"}))] {
        assert_eq!(
            spell(&load_json(&file), "the mill, the"),
            spell(&load_json(&fixtures::wordpiece()), "the mill, the")
        );
    }
}
