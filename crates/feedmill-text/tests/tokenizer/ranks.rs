//! tiktoken's files, `tekken.json`, and `vocab.json` with `merges.txt`. The Python tests compare
//! published ones with their makers' code.

use base64::Engine;
use feedmill_text::tokenizer::{SpecialText, Tokenizer, TokenizerConfigs};
use serde_json::{Value, json};

use crate::fixtures::{self, encode, load, load_json, spell};

const CONFIG: &str = r#"{"pat_str": " ?[a-z]+|\\s", "eos_token": "<e>",
    "added_tokens_decoder": {"300": {"content": "<e>", "special": true}}}"#;

/// The bytes, and a few tokens. No two tokens spell `mill`.
fn tokens() -> Vec<String> {
    let words = ["bc", "ab", "aa", "abc", "mill"].map(|word| word.as_bytes().to_vec());
    let all = (0..=255).map(|byte| vec![byte]).chain(words);
    all.map(|bytes| base64::prelude::BASE64_STANDARD.encode(bytes)).collect()
}

fn rank_file() -> String {
    tokens().iter().zip(0..).map(|(token, rank)| format!("{token} {rank}\n")).collect()
}

fn tekken() -> Value {
    let entry = |(token, rank)| json!({"rank": rank, "token_bytes": token, "token_str": null});
    json!({
        "config": {"pattern": " ?[a-z]+|\\s", "default_vocab_size": 290,
            "default_num_special_tokens": 30, "version": "v3"},
        "vocab": tokens().into_iter().zip(0..).map(entry).collect::<Vec<_>>(),
    })
}

#[test]
fn ranks_join_lowest_first_and_a_whole_word_needs_no_merge() {
    let windows = format!("\u{FEFF}{}\r\n", rank_file().replace('\n', "\r\n"));
    for (name, file) in
        [("tokenizer.model", rank_file()), ("a.tiktoken", windows.clone()), ("4f9c", windows)]
    {
        let tokenizer = load(name, file.as_bytes(), Some(CONFIG)).unwrap();
        assert_eq!(spell(&tokenizer, "mill abcaaab? mills<e>"), "mill|Ġ|abc|aa|ab|Ġ|m|i|l|l|s|e");
        assert_eq!((tokenizer.vocab_size(), tokenizer.special().eos), (301, Some(300)));
        assert_eq!(tokenizer.decode(&[260, 32, 300], false).unwrap(), "mill <e>");
    }
}

#[test]
fn the_digest_of_ranks_is_pinned_and_covers_the_pattern() {
    let digest =
        |config: &str| load("a.tiktoken", rank_file().as_bytes(), Some(config)).unwrap().digest();
    assert_eq!(digest(CONFIG), 2_645_498_959_933_351_010);
    assert_ne!(digest(&CONFIG.replace("a-z", "a-y")), digest(CONFIG));
}

#[test]
fn tekken_s_ids_come_after_its_special_ones_and_stop_at_its_size() {
    let tokenizer = load("tekken.json", tekken().to_string().as_bytes(), None).unwrap();
    assert_eq!(encode(&tokenizer, "abc"), [30 + 259]);
    assert_eq!(spell(&tokenizer, "mill"), "m|i|l|l");
    let special = tokenizer.special();
    assert_eq!(
        (&special.single.prefix[..], special.eos, special.pad),
        (&[1][..], Some(2), Some(11))
    );
    assert_eq!((special.all.len(), tokenizer.id_to_token(29)), (30, Some("<SPECIAL_29>")));

    let mut file = tekken();
    file["special_tokens"] =
        json!([{"rank": 0, "token_str": "</s>"}, {"rank": 1, "token_str": "ab"}]);
    let tokenizer = load("tekken.json", file.to_string().as_bytes(), None).unwrap();
    assert_eq!((tokenizer.special().eos, encode(&tokenizer, "ab")), (Some(0), vec![30 + 257]));
}

#[test]
fn a_damaged_list_of_ranks_is_refused_with_its_place() {
    let (ranks, json) = (rank_file(), tekken().to_string());
    let clash = CONFIG.replace("300", "7");
    for (name, file, config, cause) in [
        ("a.model", ranks.clone(), None, "`pat_str`"),
        ("a.model", ranks.clone() + "YQ==", Some(CONFIG), "line 262 of this tiktoken file"),
        ("a.model", ranks.clone() + "!! 261", Some(CONFIG), "not in base64"),
        ("a.model", ranks.clone() + "YQ== 261", Some(CONFIG), "has come before"),
        ("a.model", ranks.replace("YQ== 97\n", ""), Some(CONFIG), "some byte has no token"),
        ("a.model", ranks.clone(), Some(r#"{"pat_str": "(a"}"#), "cannot be read"),
        ("a.model", ranks.clone(), Some(&clash), "has the id 7"),
        ("tekken.json", json[..json.len() / 2].into(), None, "not a whole tekken.json"),
        ("tekken.json", json.replace(":290", ":292"), None, "`default_vocab_size`"),
        ("tekken.json", json.replace("\"rank\":9,", "\"rank\":8,"), None, "entry 9"),
        ("tekken.json", json.replace("v3", "v13"), None, "`special_tokens`"),
    ] {
        let message = load(name, file.as_bytes(), config).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn no_damage_to_ranks_or_to_a_pattern_causes_a_panic() {
    let pattern = r"(?i:'s)|[^\w\x41]?+\p{L}{1,3}+|\u00e9\b|^\s+(?!\S)$";
    let mut json = fixtures::byte_level_of(Vec::new(), b"");
    let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    json["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": [split, fixtures::byte_level_step(false, false)]});
    let json = json.to_string();
    let at = json.find("(?i:").unwrap();
    let ranks = rank_file();
    for (name, file, places) in [("a.json", &json, at..at + 60), ("a.model", &ranks, 0..16)] {
        for at in places {
            let mut damaged = file.clone().into_bytes();
            damaged[at] = b"(){}[]+"[at % 7];
            if let Ok(tokenizer) = load(name, &damaged, Some(CONFIG).filter(|_| name == "a.model"))
            {
                let _ = tokenizer.encode("It's  A mill é\n", &mut Vec::new());
            }
        }
    }
}

fn load_pair(
    model: &Value,
    merges: Option<&str>,
    class: Option<&str>,
) -> Result<Tokenizer, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("vocab.json");
    std::fs::write(&path, model["vocab"].to_string()).unwrap();
    if let Some(merges) = merges {
        std::fs::write(folder.path().join("merges.txt"), merges).unwrap();
    }
    let tokenizer_config = class.map(|class| json!({"tokenizer_class": class}).to_string());
    let configs = TokenizerConfigs { tokenizer_config, ..TokenizerConfigs::default() };
    Tokenizer::from_file(&path, &configs, SpecialText::AsText).map_err(|error| error.to_string())
}

fn merges_txt(model: &Value) -> String {
    let pairs: Vec<[String; 2]> = serde_json::from_value(model["merges"].clone()).unwrap();
    pairs.iter().fold("#version: 0.2\n".into(), |text, pair| text + &pair.join(" ") + "\n")
}

#[test]
fn a_vocab_json_gives_the_ids_of_its_tokenizer_json_and_a_pinned_digest() {
    let file = fixtures::byte_level_of([" the", " mill", "ing"].map(String::from).to_vec(), b"");
    let (model, text) = (&file["model"], fixtures::fragments().concat());
    let merges = merges_txt(model);
    for merges in [merges.clone(), format!("\u{FEFF}{}\r\n", merges.replace('\n', " \r\n"))] {
        let tokenizer = load_pair(model, Some(&merges), None).unwrap();
        assert_eq!(encode(&tokenizer, &text), encode(&load_json(&file), &text));
        assert_eq!(tokenizer.digest(), 9_307_202_117_175_970_034);
    }
    let digest = |merges, class| load_pair(model, Some(merges), class).unwrap().digest();
    assert_ne!(digest(&merges, Some("Qwen2Tokenizer")), digest(&merges, None));
    assert_ne!(digest(merges.trim_end().rsplit_once('\n').unwrap().0, None), digest(&merges, None));
}

#[test]
fn a_vocab_json_is_refused_where_its_ids_could_be_wrong() {
    let file = fixtures::byte_level_of(vec![".\n".into()], b"");
    let (model, merges) = (&file["model"], merges_txt(&file["model"]));
    for (merges, class, cause) in [
        (None, None, "needs the merges.txt beside it"),
        (Some("a b c"), None, "two tokens on line 1"),
        (Some("a b"), None, "the vocabulary lacks a token"),
        (Some(&*merges), None, "not split as GPT-2's"),
        (Some(&merges), Some("GPT2Tokenizer"), "not split as GPT-2's"),
        (Some(&merges), Some("XLMTokenizer"), "how `XLMTokenizer` splits text"),
    ] {
        let message = load_pair(model, merges, class).unwrap_err();
        assert!(message.contains("vocab.json") && message.contains(cause), "{message}");
    }
    assert_eq!(
        spell(&load_pair(model, Some(&merges), Some("Qwen2Tokenizer")).unwrap(), ".\n"),
        ".Ċ"
    );
}
