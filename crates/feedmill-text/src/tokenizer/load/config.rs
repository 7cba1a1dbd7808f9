//! Reads the files beside a tokenizer's own: the tokens that they add, and those that they name.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::class::{PairLayout, TokenizerClass};
use crate::tokenizer::text::added::AddedToken;
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::{SpecialTokens, Template, TokenizerConfigs};

#[derive(Clone)]
pub struct TokenizerSettings {
    /// The settings of `tokenizer_config.json` and of `special_tokens_map.json`.
    settings: Map<String, Value>,
    /// The added tokens of `tokenizer_config.json`, or else of `added_tokens.json`, by id.
    added: BTreeMap<u32, AddedToken>,
    pub class: TokenizerClass,
    /// What the class makes of a `vocab.json`, or why that is not known.
    pub pair_layout: Result<Option<PairLayout>, String>,
}

/// What a tokenizer file says by itself about special tokens.
#[derive(Default)]
pub struct SpecialHints {
    pub pad: Option<u32>,
    pub unk: Option<u32>,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    /// The ids that the file marks as special.
    pub marked: Vec<u32>,
}

const ADDED: &str = "added_tokens_decoder";
/// The roles of special tokens, in the order in which Transformers adds them.
const ROLES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

const PAD_NAMES: &[&str] = &["[PAD]", "<pad>", "<|pad|>", "<|padding|>"];
const UNK_NAMES: &[&str] = &["[UNK]", "<unk>", "<|endoftext|>"];
const MASK_NAMES: &[&str] = &["[MASK]", "<mask>"];
const BOS_NAMES: &[&str] = &["[CLS]", "<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"];
const EOS_NAMES: &[&str] = &["[SEP]", "</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"];

/// A token's text, which the files give as a string or as an object.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or_else(|| token["content"].as_str())
}

/// An added token from its text, or from an object with its flags.
fn added_token(token: &Value) -> Option<AddedToken> {
    if let Some(content) = token.as_str() {
        return Some(AddedToken::new(content));
    }
    let read = AddedToken::deserialize(token).ok()?;
    Some(AddedToken { normalized: token["normalized"].as_bool().unwrap_or(!read.special), ..read })
}

fn object(text: Option<&str>, name: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text.unwrap_or("{}").trim_start_matches('\u{FEFF}'))
        .map_err(|error| format!("its {name} is not a JSON object: {error}"))
}

impl TokenizerSettings {
    pub fn parse(configs: &TokenizerConfigs) -> Result<Self, String> {
        let config = object(configs.tokenizer_config.as_deref(), "tokenizer_config.json")?;
        let map = object(configs.special_tokens_map.as_deref(), "special_tokens_map.json")?;
        let named = config.get("tokenizer_class").and_then(Value::as_str);
        let class = match configs.ignore_class {
            true => TokenizerClass::Plain,
            false => TokenizerClass::of(named, &configs.model),
        };
        let pair_layout = PairLayout::of(named, &configs.model);
        // As in transformers, the other files yield only to a config that lists the added tokens.
        let listed = config.contains_key(ADDED);
        let (mut settings, over) = if listed { (map, config) } else { (config, map) };
        settings.extend(over);

        let mut config = TokenizerSettings { settings, added: BTreeMap::new(), class, pair_layout };
        config.added = match listed {
            true => config.listed_tokens()?,
            false => config.tokens_of(configs.added_tokens.as_deref())?,
        };
        Ok(config)
    }

    fn listed_tokens(&self) -> Result<BTreeMap<u32, AddedToken>, String> {
        let read = |(id, token): (&String, &Value)| match (id.parse(), added_token(token)) {
            (Ok(id), Some(token)) => Ok((id, AddedToken { id, ..token })),
            _ => Err(format!("added token {id} of its tokenizer_config.json is damaged")),
        };
        self.get(ADDED).as_object().into_iter().flatten().map(read).collect()
    }

    /// The tokens in the text of an `added_tokens.json`.
    fn tokens_of(&self, text: Option<&str>) -> Result<BTreeMap<u32, AddedToken>, String> {
        let named: Vec<_> = self.named().filter_map(content).collect();
        let read = |(content, id): (String, Value)| {
            let id = u32::deserialize(id)
                .map_err(|_| format!("{content:?} has no id in its added_tokens.json"))?;
            let special = named.contains(&content.as_str());
            Ok((id, AddedToken { id, special, normalized: !special, ..AddedToken::new(content) }))
        };
        object(text, "added_tokens.json")?.into_iter().map(read).collect()
    }

    /// Names each role that the configs do not mention, if its token is `known` or added.
    pub fn default_roles(&mut self, roles: &[(&str, &str)], known: impl Fn(&str) -> bool) {
        for &(role, name) in roles {
            if known(name) || self.added.values().any(|token| token.content == name) {
                self.settings.entry(role).or_insert(name.into());
            }
        }
    }

    /// Gives the added tokens the ids that they state, and then the `special` ones whose names and
    /// ids are still free.
    pub fn place_tokens(
        &mut self,
        special: Vec<(String, u32)>,
        vocab: &mut Vocab,
    ) -> Result<(), String> {
        let listed: HashSet<_> = self.added.values().map(|token| token.content.clone()).collect();
        for (name, id) in special.into_iter().filter(|(name, _)| !listed.contains(name)) {
            self.added.entry(id).or_insert(AddedToken {
                id,
                special: true,
                ..AddedToken::new(name)
            });
        }
        self.added.values().try_for_each(|AddedToken { id, content, .. }| match vocab.token(*id) {
            Some(other) if other != content => Err(format!(
                "the added token {content:?} has the id {id}, which is that of {other:?}"
            )),
            _ => vocab.insert(content, *id),
        })
    }

    pub fn get(&self, key: &str) -> &Value {
        self.settings.get(key).unwrap_or(&Value::Null)
    }

    /// The text of a role such as `"unk_token"`.
    pub fn name(&self, role: &str) -> Option<&str> {
        content(self.get(role))
    }

    /// The special tokens that have no role.
    fn extra(&self) -> impl Iterator<Item = &Value> {
        let lists = ["additional_special_tokens", "extra_special_tokens"].map(|key| self.get(key));
        lists.into_iter().filter_map(Value::as_array).flatten()
    }

    /// Every token that the configs call special: the usual roles, a model's own such as
    /// `image_token`, and the extra ones.
    fn named(&self) -> impl Iterator<Item = &Value> {
        let is_own_role = |key: &str| key.ends_with("_token") && !ROLES.contains(&key);
        let own = self.settings.iter().filter(move |(key, _)| is_own_role(key));
        let own = own.chain(self.get("extra_special_tokens").as_object().into_iter().flatten());
        let roles = ROLES.map(|role| self.get(role)).into_iter();
        let all = roles.chain(own.map(|(_, token)| token)).chain(self.extra());
        all.filter(|token| content(token).is_some_and(|text| !text.is_empty()))
    }

    /// Refuses a role whose token no file gives an id. Transformers would make one up, for which
    /// the model has learnt nothing.
    pub fn check_names(&self, vocab: &Vocab) -> Result<(), String> {
        let is_unknown = |name: &&str| !name.is_empty() && vocab.id(name).is_none();
        match ROLES.iter().find_map(|role| Some((role, self.name(role).filter(is_unknown)?))) {
            None => Ok(()),
            Some((role, name)) => Err(format!(
                "the config beside it names {name:?} as `{role}`, and no file gives that token an \
                 id; correct the name in tokenizer_config.json and special_tokens_map.json, or, \
                 if the token is new, load the tokenizer with Transformers and `save_pretrained` it"
            )),
        }
    }

    /// BERT's settings: whether to lower the case, to strip accents and to set ideographs apart.
    pub fn bert_settings(&self) -> (bool, bool, bool) {
        let flag = |key, default| self.get(key).as_bool().unwrap_or(default);
        let lower = flag("do_lower_case", true);
        (lower, flag("strip_accents", lower), flag("tokenize_chinese_chars", true))
    }

    /// Whether the class lowers the case and strips accents before SentencePiece sees the text.
    pub fn case_and_accents(&self) -> (bool, bool) {
        let lower = self.get("do_lower_case").as_bool();
        match self.class {
            TokenizerClass::Albert => (lower.unwrap_or(true), self.get("keep_accents") != true),
            TokenizerClass::DebertaV2 => (lower.unwrap_or(false), false),
            _ => (false, false),
        }
    }

    /// Before which runs of text Llama's class puts a space, as a `prepend_scheme`.
    pub fn llama_scheme(&self) -> &'static str {
        match (self.get("add_prefix_space") == false, self.get("legacy") == true) {
            (true, _) => "never",
            (false, true) => "always",
            (false, false) => "first",
        }
    }

    /// The added tokens of a `tokenizer.json` that lists `own`, in the order of their ids. A token
    /// may come twice, and then has its first place and its last flags.
    pub fn merge_added(&self, own: &[AddedToken]) -> Vec<AddedToken> {
        let lists_all = self.settings.contains_key(ADDED);
        let mut tokens = Vec::new();
        // Any other class builds its tokenizer anew, with the config's list alone.
        if self.class == TokenizerClass::Plain || !lists_all {
            tokens.extend_from_slice(own);
        }
        let is_own = |token: &&AddedToken| own.iter().any(|own| own.content == token.content);
        tokens.extend(self.added.values().filter(|token| lists_all || !is_own(token)).cloned());
        tokens
    }

    /// The special tokens that the configs name and `tokens` lacks, as added tokens. The token of
    /// a usual role is left to [`check_names`](Self::check_names), unless it is `known`.
    pub fn unlisted(&self, tokens: &[AddedToken], known: impl Fn(&str) -> bool) -> Vec<AddedToken> {
        let listed: HashSet<_> = tokens.iter().map(|token| token.content.as_str()).collect();
        let has_role = |text: &str| ROLES.iter().any(|role| self.name(role) == Some(text));
        let is_wanted = |text: &str| !listed.contains(text) && (known(text) || !has_role(text));
        let named = self.named().filter(|token| content(token).is_some_and(is_wanted));
        named.filter_map(added_token).map(|token| AddedToken { special: true, ..token }).collect()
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
        let mut tokens: Vec<_> = self.added.values().cloned().collect();
        if vocab.id("▁<extra_id_0>").is_none() {
            let count = self.get("extra_ids").as_u64().unwrap_or(0).min(MOST_SENTINELS);
            let names = (0..count).rev().map(|n| format!("<extra_id_{n}>"));
            tokens.extend(names.map(|name| AddedToken { special: true, ..AddedToken::new(name) }));
        }
        let mut unlisted = self.unlisted(&tokens, |_| false);
        unlisted.retain(|token| {
            let spaced = format!("▁{}", token.content);
            vocab.id(&token.content).or(vocab.id(&spaced)).is_none()
        });
        tokens.extend(unlisted);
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

    /// Finds the special ids among those that `id` knows. A role that the configs do not mention goes
    /// to the file's own hint, or else to a token of the usual name that `plausible` accepts.
    pub fn special(
        &self,
        id: &dyn Fn(&str) -> Option<u32>,
        hints: SpecialHints,
        plausible: impl Fn(u32) -> bool,
        templates: impl FnOnce(&SpecialTokens) -> (Template, Template),
    ) -> SpecialTokens {
        let named = |role: &str| id(self.name(role)?);
        let find = |roles: &[&str], hint: Option<u32>, usual: &[&str]| {
            let denied = self.settings.get(roles[0]).is_some_and(Value::is_null);
            let guess = || usual.iter().filter_map(|name| id(name)).find(|&id| plausible(id));
            let given = roles.iter().find_map(|role| named(role));
            given.or_else(|| if denied { None } else { hint.or_else(guess) })
        };
        let sentinel = |n: usize| {
            let name = format!("<extra_id_{n}>");
            id(&name).or_else(|| id(&format!("▁{name}")))
        };
        let mut special = SpecialTokens {
            pad: find(&["pad_token"], hints.pad, PAD_NAMES),
            unk: find(&["unk_token"], hints.unk, UNK_NAMES),
            mask: find(&["mask_token"], None, MASK_NAMES),
            bos: find(&["bos_token", "cls_token"], hints.bos, BOS_NAMES),
            eos: find(&["eos_token", "sep_token"], hints.eos, EOS_NAMES),
            sentinels: (0..).map_while(sentinel).collect(),
            ..SpecialTokens::default()
        };
        (special.single, special.pair) = templates(&special);

        let mut all = hints.marked;
        let roles = [special.pad, special.unk, special.mask, special.bos, special.eos, hints.unk];
        all.extend(roles.into_iter().flatten());
        let named = ROLES.iter().map(|role| self.get(role)).chain(self.extra());
        all.extend(named.filter_map(|token| id(content(token)?)));
        all.extend(&special.sentinels);
        all.sort_unstable();
        all.dedup();
        SpecialTokens { all, ..special }
    }
}
