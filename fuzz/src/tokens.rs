//! Vocabulary files, and the tokenizers' fast paths.

use std::path::Path;
use std::sync::LazyLock;

use feedmill_text::dictionary::{Dictionary, words};
use feedmill_text::tokenizer::{SentencePieceLibrary, Tokenizer};

use crate::fixtures;
use crate::variants::{self, Comparison};

const TEXT: &str = " The mill's  Téxt 12 aab<b> ﬁ 中文\n\0▁ </s> xxx";

/// Each token has its id, and the fast lookup of a text's words is the plain one.
pub fn dictionary(input: &[u8]) {
    let Ok(dictionary) = Dictionary::from_bytes(input) else { return };
    for token in dictionary.tokens() {
        assert_eq!(dictionary.reverse_lookup(dictionary.lookup(token.as_bytes()).into()), token);
    }
    let text = dictionary.tokens().collect::<Vec<_>>().join(" ") + TEXT;
    let plain: Vec<_> =
        words(&text).iter().map(|word| dictionary.lookup(word.as_bytes())).collect();
    assert_eq!(dictionary.encode(&[&text]), plain);
}

/// A model that loads gives ids of its own for any bytes.
pub fn sentencepiece(input: &[u8]) {
    let library = [SentencePieceLibrary::SentencePiece, SentencePieceLibrary::TensorFlowText]
        [input.len() % 2];
    let Ok(model) = Tokenizer::from_sentencepiece(Path::new("a.model"), input, library, &[]) else {
        return;
    };
    let pieces = (0..model.vocab_size() as u32).filter_map(|id| model.id_to_token(id));
    let pieces = pieces.collect::<String>().replace('▁', " ");
    for text in [TEXT.as_bytes(), pieces.as_bytes(), &input[..input.len().min(256)]] {
        let mut ids = Vec::new();
        model.encode_bytes(text, &mut ids).unwrap();
        model.decode(&ids, false).unwrap();
    }
}

/// The first byte picks a tokenizer. Of the rest, a byte that is no UTF-8 stands for a fragment
/// that its vocabulary knows.
pub fn fast_paths(input: &[u8]) {
    static PAIRS: LazyLock<Vec<Comparison>> = LazyLock::new(|| {
        use variants::*;
        let files = [
            wordpiece(),
            byte_level_bpe(),
            unigram(),
            sentencepiece_bpe(),
            later_patterns(),
            unknown_patterns(),
        ];
        files.iter().flatten().map(Comparison::new).collect()
    });
    static FRAGMENTS: LazyLock<Vec<&str>> = LazyLock::new(fixtures::fragments);
    let [which, bytes @ ..] = input else { return };
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|&n| FRAGMENTS[usize::from(n) % FRAGMENTS.len()]));
    }
    // Without spare room, a read past the end is caught.
    PAIRS[usize::from(*which) % PAIRS.len()].compare(&text.into_boxed_str());
}
