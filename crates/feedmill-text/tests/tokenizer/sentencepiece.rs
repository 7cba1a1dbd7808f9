//! `.model` files. The Python tests compare them with the `sentencepiece` library itself.

use feedmill_text::tokenizer::WORD_START;

use crate::fixtures::{NORMAL, encode, load, model_file, small_model_file, spell};

#[test]
fn spaces_collapse_unknowns_fuse_and_user_pieces_stay_whole() {
    for (is_bpe, kind) in [(false, "unigram"), (true, "SentencePiece BPE")] {
        let tokenizer = load("x.model", &small_model_file(is_bpe), None).unwrap();
        assert_eq!(tokenizer.kind(), kind);
        let text = "  ab   a<b>中文b </s> ";
        assert_eq!(spell(&tokenizer, text), "▁ab|▁a|<b>|<unk>|b|▁|<unk>");
        assert_eq!(tokenizer.decode(&encode(&tokenizer, text), false).unwrap(), "ab a<b> ⁇ b  ⁇ ");
        let mut ids = Vec::new();
        tokenizer.encode_words(text, &mut ids).unwrap();
        let starts: Vec<_> = (0..ids.len()).filter(|&at| ids[at] & WORD_START != 0).collect();
        assert_eq!(starts, [0, 1, 5]);
    }
}

#[test]
fn a_tie_is_broken_by_the_rounding_of_the_running_score() {
    let (space, one, two) = (-2.345_f32, -7.123_f32, -9.877_f32);
    let file = model_file(false, &[("▁", space, NORMAL), ("x", one, NORMAL), ("xx", two, NORMAL)]);
    let tokenizer = load("x.model", &file, None).unwrap();
    let words = 3000;
    let (mut score, mut expected) = (0.0, Vec::new());
    for _ in 0..words {
        let (short_first, long_first) = (score + space + one + two, score + space + two + one);
        expected.push(if long_first > short_first { "▁|xx|x" } else { "▁|x|xx" });
        score = short_first.max(long_first);
    }
    assert!(expected.contains(&"▁|xx|x") && expected.contains(&"▁|x|xx"));
    assert_eq!(spell(&tokenizer, &" xxx".repeat(words)), expected.join("|"));
}

#[test]
fn a_t5_config_adds_sentinels_that_count_down_and_stay_text() {
    let tokenizer = load("x.model", &small_model_file(false), Some(r#"{"extra_ids": 3}"#)).unwrap();
    let special = tokenizer.special();
    assert_eq!((tokenizer.vocab_size(), &special.sentinels[..]), (13, &[12, 11, 10][..]));
    assert_eq!((special.bos, special.eos, &special.single.suffix[..]), (None, Some(1), &[1][..]));
    assert_eq!(special.all, [0, 1, 10, 11, 12]);
    assert!(!encode(&tokenizer, "<extra_id_0>").contains(&12));
}
