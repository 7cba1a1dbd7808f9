//! Reads `tokenizer_config.json` and `special_tokens_map.json`, and names the special tokens.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::tokenizer::text::added::AddedToken;
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::{Configs, Special, Template};

/// Both files' settings in one map.
pub struct Config(Map<String, Value>);

/// What a tokenizer file says by itself about special tokens.
#[derive(Default)]
pub struct Hints {
    pub pad: Option<u32>,
    pub unk: Option<u32>,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    /// The ids that the file marks as special.
    pub marked: Vec<u32>,
}

const PAD_NAMES: &[&str] = &["[PAD]", "<pad>", "<|pad|>", "<|padding|>"];
const UNK_NAMES: &[&str] = &["[UNK]", "<unk>", "<|endoftext|>"];
const MASK_NAMES: &[&str] = &["[MASK]", "<mask>"];
const BOS_NAMES: &[&str] = &["[CLS]", "<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"];
const EOS_NAMES: &[&str] = &["[SEP]", "</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"];

/// A token's text, which the files give as a string or as an object.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or_else(|| token["content"].as_str())
}

impl Config {
    pub fn parse(configs: &Configs) -> Result<Self, String> {
        let object = |text: Option<&str>, name: &str| match text {
            Some(text) => serde_json::from_str(text.trim_start_matches('\u{FEFF}'))
                .map_err(|error| format!("its {name} is not a JSON object: {error}")),
            None => Ok(Map::new()),
        };
        let config: Map<_, _> =
            object(configs.tokenizer_config.as_deref(), "tokenizer_config.json")?;
        let map = object(configs.special_tokens_map.as_deref(), "special_tokens_map.json")?;
        // As in transformers, the map yields only to a config that lists the added tokens.
        let listed = config.contains_key("added_tokens_decoder");
        let (mut under, over) = if listed { (map, config) } else { (config, map) };
        under.extend(over);
        Ok(Config(under))
    }

    pub fn get(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    /// The text of a role such as `"unk_token"`.
    pub fn name(&self, role: &str) -> Option<&str> {
        content(self.get(role))
    }

    /// The ids of `[CLS]` and `[SEP]`, under whatever names the configs give them.
    pub fn cls_and_sep(&self, vocab: &Vocab) -> Option<(u32, u32)> {
        let id = |role, usual| vocab.id(self.name(role).unwrap_or(usual));
        id("cls_token", "[CLS]").zip(id("sep_token", "[SEP]"))
    }

    /// Extends a vocabulary that has no added tokens of its own with those that the config lists,
    /// and with T5's sentinels, whose ids count down.
    pub fn add_tokens(&self, vocab: &mut Vocab) -> Result<Vec<AddedToken>, String> {
        const MOST_SENTINELS: u64 = 1 << 16;
        let mut tokens = Vec::new();
        for (id, token) in self.get("added_tokens_decoder").as_object().into_iter().flatten() {
            let (Ok(id), Ok(token)) = (id.parse(), AddedToken::deserialize(token)) else {
                return Err(format!("added token {id} of its tokenizer_config.json is damaged"));
            };
            tokens.push(AddedToken { id, ..token });
        }
        tokens.sort_by_key(|token| token.id);
        if vocab.id("▁<extra_id_0>").is_none() {
            let count = self.get("extra_ids").as_u64().unwrap_or(0).min(MOST_SENTINELS);
            let names = (0..count).rev().map(|n| format!("<extra_id_{n}>"));
            tokens.extend(names.map(|content| AddedToken {
                content,
                special: true,
                ..Default::default()
            }));
        }
        tokens.retain(|token| !token.content.is_empty());
        for token in &mut tokens {
            if let Some(id) = vocab.id(&token.content) {
                token.id = id;
            } else {
                token.id = token.id.max(vocab.size() as u32);
                vocab.insert(&token.content, token.id)?;
            }
        }
        Ok(tokens)
    }

    /// Finds the special ids. A role that the configs do not mention goes to the file's own hint,
    /// or else to a token of the usual name that `plausible` accepts.
    pub fn special(
        &self,
        vocab: &Vocab,
        hints: Hints,
        plausible: impl Fn(u32) -> bool,
        templates: impl FnOnce(&Special) -> (Template, Template),
    ) -> Special {
        let named = |role: &str| vocab.id(self.name(role)?);
        let find = |roles: &[&str], hint: Option<u32>, usual: &[&str]| {
            let denied = self.0.get(roles[0]).is_some_and(Value::is_null);
            let guess = || usual.iter().filter_map(|name| vocab.id(name)).find(|&id| plausible(id));
            let given = roles.iter().find_map(|role| named(role));
            given.or_else(|| if denied { None } else { hint.or_else(guess) })
        };
        let sentinel = |n: usize| {
            let name = format!("<extra_id_{n}>");
            vocab.id(&name).or_else(|| vocab.id(&format!("▁{name}")))
        };
        let mut special = Special {
            pad: find(&["pad_token"], hints.pad, PAD_NAMES),
            unk: find(&["unk_token"], hints.unk, UNK_NAMES),
            mask: find(&["mask_token"], None, MASK_NAMES),
            bos: find(&["bos_token", "cls_token"], hints.bos, BOS_NAMES),
            eos: find(&["eos_token", "sep_token"], hints.eos, EOS_NAMES),
            sentinels: (0..).map_while(sentinel).collect(),
            ..Special::default()
        };
        (special.single, special.pair) = templates(&special);

        let mut all = hints.marked;
        let roles = [special.pad, special.unk, special.mask, special.bos, special.eos, hints.unk];
        all.extend(roles.into_iter().chain(["cls_token", "sep_token"].map(named)).flatten());
        for key in ["additional_special_tokens", "extra_special_tokens"] {
            let tokens = self.get(key).as_array().into_iter().flatten();
            all.extend(tokens.filter_map(|token| vocab.id(content(token)?)));
        }
        all.extend(&special.sentinels);
        all.sort_unstable();
        all.dedup();
        Special { all, ..special }
    }
}
