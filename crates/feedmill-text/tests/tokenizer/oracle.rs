//! Each fast path gives the ids, words and decoded text of the `tokenizers` crate.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::fixtures::{self, added, encode, load_json, spell};
use crate::variants::{self, Comparison, before_bytes, split, with};

fn agrees(file: Value, kind: &str) {
    agrees_on(600, file, kind);
}

fn agrees_on(cases: u32, file: Value, kind: &str) {
    let pair = Comparison::new(&file);
    assert_eq!(pair.ours.kind(), kind, "{:?}", pair.ours.slow_reason());

    let fragment = prop::sample::select(fixtures::fragments());
    let texts = prop::collection::vec(fragment, 0..80).prop_map(|parts| parts.concat());
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let result = TestRunner::new_with_rng(config, rng).run(&texts, |text| {
        pair.compare(&text);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn wordpiece_agrees() {
    variants::wordpiece().into_iter().for_each(|file| agrees(file, "WordPiece"));
}

#[test]
fn byte_level_bpe_agrees() {
    variants::byte_level_bpe().into_iter().for_each(|file| agrees(file, "byte-level BPE"));
}

#[test]
fn the_later_patterns_agree() {
    variants::later_patterns().into_iter().for_each(|file| agrees_on(300, file, "byte-level BPE"));
}

#[test]
fn unknown_patterns_agree() {
    variants::unknown_patterns().into_iter().for_each(|file| agrees_on(60, file, "byte-level BPE"));
}

#[test]
fn a_run_that_backtracking_cannot_split_is_an_error_and_never_other_ids() {
    let text = " ".repeat(1_100_000) + "the mill";
    let slow = with(fixtures::byte_level(), "normalizer", json!({"type": "Nmt"}));
    for file in [slow, before_bytes(split(r"\s+(?!\S\S)|\S"), false)] {
        let (tokenizer, mut ids) = (load_json(&file), Vec::new());
        let message = tokenizer.encode(&text, &mut ids).unwrap_err().to_string();
        assert!(message.contains("cannot split") || message.contains("gave up"), "{message}");
        assert!(!encode(&tokenizer, "the mill").is_empty());
    }
}

#[test]
fn byte_level_bpe_agrees_on_long_texts_of_new_words() {
    // Few letters make pieces of every length, ties between ranks, and words that come again.
    let word = "[abя中]{1,3}|[abcя中]{1,12}|[ab]{10,80}";
    let words = |count| prop::collection::vec(word, count);
    let config = Config { cases: 12, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let cases = (words(1..40), words(600..601), any::<bool>());
    let result = TestRunner::new_with_rng(config, rng).run(&cases, |(known, text, whole)| {
        let file = with(fixtures::byte_level_of(known, b""), "model.ignore_merges", whole.into());
        Comparison::new(&file).compare(&text.join(" "));
        Ok(())
    });
    result.unwrap();
}

#[test]
fn characters_are_joined_as_their_bytes_would_be_whatever_merges_cross_them() {
    let words = |count| prop::collection::vec(" ?[aяю中丮文ก😀]{1,4}", count);
    let config = Config { cases: 60, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let cases = (words(10..40), words(60..61), any::<prop::sample::Index>());
    let result = TestRunner::new_with_rng(config, rng).run(&cases, |(mut known, text, turn)| {
        known.splice(3..3, "яю中丮文ก".chars().map(String::from));
        let mut file = fixtures::byte_level_of(known, b"");
        // Some merges then come before those that make their parts.
        let merges = file["model"]["merges"].as_array_mut().unwrap();
        let turn = turn.index(merges.len()) / 4;
        merges.rotate_right(turn);
        Comparison::new(&file).compare(&text.concat());
        Ok(())
    });
    result.unwrap();
}

#[test]
fn unigram_agrees() {
    variants::unigram().into_iter().for_each(|file| agrees(file, "unigram"));
}

#[test]
fn sentencepiece_bpe_agrees() {
    variants::sentencepiece_bpe().into_iter().for_each(|file| agrees(file, "SentencePiece BPE"));
}

#[test]
fn anything_unrecognised_goes_to_the_crate_with_its_reason() {
    let byte_level_with = |key, value| with(fixtures::byte_level(), key, value);
    let single_word = json!([added("mill", &["single_word"])]);
    for (file, reason) in [
        (before_bytes(json!({"type": "Whitespace"}), false), "pre-tokenizer"),
        (byte_level_with("model.end_of_word_suffix", "!".into()), "end_of_word_suffix"),
        (byte_level_with("model.new_option", true.into()), "new_option"),
        (byte_level_with("added_tokens", single_word), "single_word"),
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
    let uncut = spell(&load_json(&fixtures::wordpiece()), "the mill, the");
    for file in [file.clone(), with(file, "normalizer", json!({"type": "Nmt"}))] {
        assert_eq!(spell(&load_json(&file), "the mill, the"), uncut);
    }
}
