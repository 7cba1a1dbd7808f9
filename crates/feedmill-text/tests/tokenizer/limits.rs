//! Results do not depend on size, on the cache's state or on threads.

use crate::fixtures::{byte_level, encode, every_kind, fragments, load_json};

#[test]
fn parts_are_encoded_as_each_would_be_alone() {
    let joined = fragments().concat();
    let parts: Vec<_> = fragments().into_iter().chain(["", &joined]).collect();
    for tokenizer in every_kind() {
        let (mut ids, mut ends) = (vec![7], vec![1]);
        tokenizer.encode_parts(&parts, true, &mut ids, &mut ends).unwrap();
        assert_eq!((ids[0], ends.len()), (7, parts.len() + 1));
        for (part, bounds) in parts.iter().zip(ends.windows(2)) {
            let mut alone = Vec::new();
            tokenizer.encode_words(part, &mut alone).unwrap();
            assert_eq!(ids[bounds[0] as usize..bounds[1] as usize], alone, "{part:?}");
        }
    }
}

#[test]
fn threads_that_share_a_tokenizer_get_the_same_ids() {
    let text = fragments().join(" ").repeat(50);
    for tokenizer in every_kind() {
        let expected = encode(&tokenizer, &text);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(encode(&tokenizer, &text), expected));
            }
        });
    }
}

#[test]
fn an_overflowing_cache_loses_and_invents_nothing() {
    // More different words than the cache has slots, half of them too long for one.
    let word = |n: u64| format!(" {0:0>1$}", n * 7919, if n.is_multiple_of(2) { 1 } else { 24 });
    let text: String = (0..700_000).map(word).collect();
    let tokenizer = load_json(&byte_level());
    let first = encode(&tokenizer, &text);
    assert!(first == encode(&tokenizer, &text));
    let sample = &text[..text[..1 << 20].rfind(' ').unwrap()];
    assert!(tokenizer.decode(&first[..encode(&tokenizer, sample).len()], false).unwrap() == sample);
}

#[test]
fn a_huge_word_takes_time_in_proportion() {
    // At this size, a pass that was quadratic would not end for hours.
    for tokenizer in every_kind() {
        for unit in ["a", "xx ", "\u{301}", "\n", "1", "中"] {
            let ids = encode(&tokenizer, &unit.repeat(1_000_000 / unit.len()));
            assert!(ids.iter().all(|&id| (id as usize) < tokenizer.vocab_size()));
        }
    }
}
