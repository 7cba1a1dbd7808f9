//! Files that take each branch of the fast paths, and their comparison with the `tokenizers` crate.
//! The fuzzer uses them too.

use feedmill_text::tokenizer::{Tokenizer, WORD_START};
use serde_json::{Value, json};

use crate::fixtures::{self, added, byte_level_step, encode, load_json, metaspace};

/// One file, as we load it and as the crate does.
pub struct Comparison {
    pub ours: Tokenizer,
    oracle: tokenizers::Tokenizer,
    splits_words: bool,
}

impl Comparison {
    pub fn new(file: &Value) -> Comparison {
        let ours = load_json(file);
        let mut oracle: tokenizers::Tokenizer = file.to_string().parse().unwrap();
        oracle.set_encode_special_tokens(true);
        assert_eq!(ours.vocab_size(), oracle.get_vocab_size(true));
        let splits_words =
            ours.kind() != "SentencePiece BPE" || file["pre_tokenizer"]["split"] == true;
        Comparison { ours, oracle, splits_words }
    }

    /// Panics unless the ids, the words and the decoded text are the same.
    pub fn compare(&self, text: &str) {
        let Comparison { ours, oracle, splits_words } = self;
        let expected = oracle.encode(text, false).unwrap();
        let ids = encode(ours, text);
        assert_eq!(ids, expected.get_ids(), "{text:?}");
        assert_eq!(ours.decode(&ids, false).unwrap(), oracle.decode(&ids, false).unwrap());

        let mut marked = Vec::new();
        ours.encode_words(text, &mut marked).unwrap();
        let words = expected.get_word_ids();
        assert_eq!(marked.len(), ids.len());
        for (at, id) in marked.into_iter().enumerate() {
            assert_eq!(id & !WORD_START, ids[at]);
            let starts = at == 0 || words[at] != words[at - 1];
            assert!(!splits_words || starts == (id & WORD_START != 0), "token {at} of {text:?}");
        }
    }
}

const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";

/// o200k's pattern, with what it may have after a word, in its sets of letters, and after punctuation.
fn cased(ending: &str, letters: &str, slash: &str) -> String {
    let lead = r"[^\r\n\p{L}\p{N}]?";
    let [upper, lower] =
        [r"Lu}\p{Lt", "Ll"].map(|case| format!(r"[\p{{{case}}}\p{{Lm}}\p{{Lo}}\p{{M}}{letters}]"));
    let words = format!("{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}");
    format!(r"{words}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{slash}]*|{SPACES}")
}

pub fn with(mut file: Value, key: &str, value: Value) -> Value {
    let slot = key.split('.').fold(&mut file, |parent, key| &mut parent[key]);
    *slot = value;
    file
}

pub fn before_bytes(step: Value, use_regex: bool) -> Value {
    with(fixtures::byte_level(), "pre_tokenizer", then_bytes(vec![step], use_regex))
}

fn then_bytes(mut steps: Vec<Value>, use_regex: bool) -> Value {
    steps.push(byte_level_step(false, use_regex));
    json!({"type": "Sequence", "pretokenizers": steps})
}

pub fn split(pattern: &str) -> Value {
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

pub fn wordpiece() -> Vec<Value> {
    let file = fixtures::wordpiece;
    vec![
        file(),
        with(file(), "normalizer.lowercase", false.into()),
        with(file(), "normalizer.strip_accents", false.into()),
        with(file(), "normalizer.clean_text", false.into()),
        with(file(), "normalizer", json!({"type": "NFKC"})),
        with(file(), "model.continuing_subword_prefix", "".into()),
        with_added_tokens(file()),
    ]
}

pub fn byte_level_bpe() -> Vec<Value> {
    let file = fixtures::byte_level;
    let digits = |individual| json!({"type": "Digits", "individual_digits": individual});
    vec![
        file(),
        with_added_tokens(with(file(), "pre_tokenizer.add_prefix_space", true.into())),
        with_added_tokens(with(file(), "normalizer", json!({"type": "NFC"}))),
        before_bytes(digits(true), true),
        before_bytes(digits(false), true),
        with(before_bytes(split(LLAMA3), false), "model.ignore_merges", true.into()),
        before_bytes(split(&LLAMA3.replace("{1,3}", "")), false),
        fixtures::byte_level_with_gaps(),
        with(fixtures::byte_level_with_gaps(), "model.ignore_merges", true.into()),
    ]
}

/// o200k, Tekken, Kimi, Qwen 3.5, DeepSeek and CLIP.
pub fn later_patterns() -> Vec<Value> {
    let ending = format!("{CONTRACTION}?");
    let qwen = LLAMA3.replace("{1,3}", "").replace(r"?\p{L}+", r"?[\p{L}\p{M}]+");
    let patterns = [
        cased(&ending, "", "/"),
        cased("", "", "/").replace("{1,3}", ""),
        format!(r"[\p{{Han}}]+|{}", cased(&ending, r"&&[^\p{Han}]", "")),
        qwen.replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}"),
    ];
    let mut files = Vec::from(patterns.map(|pattern| before_bytes(split(&pattern), false)));

    let marks = r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"##;
    let words = r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*";
    let last = [marks, words, SPACES].join("|").replace(r"\r\n", "\r\n");
    let steps = [r"\p{N}{1,3}", "[一-龥\u{3040}-ゟ゠-ヿ]+", &last].map(split);
    files.push(with(fixtures::byte_level(), "pre_tokenizer", then_bytes(steps.into(), false)));

    let words = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+";
    let step = with(with(split(words), "behavior", "Removed".into()), "invert", true.into());
    let clip =
        with(fixtures::byte_level_with_word_ends(), "pre_tokenizer", then_bytes(vec![step], true));
    files.extend([clip.clone(), with(clip, "normalizer", squeezing())]);
    files
}

fn squeezing() -> Value {
    let squeeze = json!({"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "});
    json!({"type": "Sequence", "normalizers": [{"type": "NFC"}, squeeze, {"type": "Lowercase"}]})
}

/// Steps that have no rule of their own.
pub fn unknown_patterns() -> Vec<Value> {
    let nanochat = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+";
    let mut lists = vec![
        vec![split(nanochat)],
        vec![split(r"(?=(\d{3})+(?!\d))"), split(LLAMA3)],
        vec![split(r"(?<=e)\s|x*")],
        vec![
            json!({"type": "Punctuation", "behavior": "Contiguous"}),
            json!({"type": "Digits", "individual_digits": false}),
        ],
        vec![
            with(split(""), "pattern", json!({"String": ". "})),
            json!({"type": "Digits", "individual_digits": true}),
        ],
        vec![],
    ];
    for behavior in ["Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"] {
        let step = with(split(r"\s|[aex]+"), "behavior", behavior.into());
        lists.extend([vec![step.clone()], vec![with(step, "invert", true.into())]]);
    }
    let file = fixtures::byte_level();
    let file = |steps| with(file.clone(), "pre_tokenizer", then_bytes(steps, false));
    let mut files: Vec<_> = lists.into_iter().map(file).collect();
    files.push(with_added_tokens(with(before_bytes(split("x+"), true), "normalizer", squeezing())));
    files
}

pub fn unigram() -> Vec<Value> {
    let file = fixtures::unigram;
    let steps = json!({"type": "Sequence", "normalizers": [
        {"type": "Replace", "pattern": {"String": "``"}, "content": "'"},
        {"type": "NFKD"}, {"type": "StripAccents"}, {"type": "Lowercase"},
        {"type": "Strip", "strip_left": false, "strip_right": true},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"},
    ]});
    vec![
        file(),
        with(file(), "model.byte_fallback", true.into()),
        with_added_tokens(with(file(), "pre_tokenizer", metaspace("first", true))),
        with(with(file(), "pre_tokenizer", metaspace("always", true)), "normalizer", steps),
        with(file(), "pre_tokenizer", metaspace("never", true)),
    ]
}

pub fn sentencepiece_bpe() -> Vec<Value> {
    let file = fixtures::char_bpe;
    let plain = || with(file(), "normalizer", Value::Null);
    let no_bytes = || with(file(), "model.byte_fallback", false.into());
    vec![
        file(),
        with_added_tokens(file()),
        fixtures::char_bpe_of(|phrase| phrase == "\n\n" || !phrase.contains(['\n', ',', '.'])),
        fixtures::char_bpe_of(|phrase| !phrase.trim_start_matches(' ').contains(' ')),
        fixtures::char_bpe_of(|phrase| !phrase.contains(|c: char| c.is_ascii_digit() || c == '.')),
        no_bytes(),
        with(no_bytes(), "model.fuse_unk", false.into()),
        with_added_tokens(with(plain(), "pre_tokenizer", metaspace("first", false))),
        with(plain(), "pre_tokenizer", metaspace("always", true)),
    ]
}
