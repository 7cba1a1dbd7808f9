//! Applies the settings of `tokenizer_config.json` to the stages of a `tokenizer.json`.
//!
//! A stage is changed only where a setting disagrees with it. So a file that agrees with its config
//! keeps its digest, and keeps the stages that its model was trained with but its class lacks, such
//! as SmolLM2's cut between digits.

use serde_json::{Value, json};

use super::class::TokenizerClass::{self, *};
use super::components::flatten;
use super::config::TokenizerSettings;
use super::json::JsonFile;
use super::template;
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::{SpecialText, SpecialTokens, Template};

pub fn apply(config: &TokenizerSettings, special_text: SpecialText, file: &mut JsonFile) {
    let prefix_space = config.get("add_prefix_space").as_bool();
    let scheme_or = |unspaced| if prefix_space == Some(false) { unspaced } else { "always" };
    match config.class {
        Bert | MpNet => set_bert_normalizer(config, &mut file.normalizer),
        Gpt2 | Roberta | Qwen2 => {
            set_byte_prefix(config.class, prefix_space.unwrap_or(false), &mut file.pre_tokenizer);
        }
        Llama => set_llama_prefix(config, special_text, file),
        Albert | DebertaV2 => {
            set_case_and_accents(config, &mut file.normalizer);
            set_scheme(scheme_or(if config.class == Albert { "never" } else { "first" }), file);
        }
        XlmRoberta => set_scheme(scheme_or("never"), file),
        Plain | Gemma | T5 | Renumbering => {}
    }
}

/// The templates of a class that sets its own, whatever the file's `post_processor` is.
pub(super) fn templates(
    config: &TokenizerSettings,
    vocab: &Vocab,
    special: &SpecialTokens,
) -> Option<(Template, Template)> {
    let id = |role, usual| vocab.id(config.name(role).unwrap_or(usual));
    match config.class {
        Bert | DebertaV2 => config.cls_and_sep(vocab).map(template::bert),
        Roberta | MpNet => {
            id("cls_token", "<s>").zip(id("sep_token", "</s>")).map(template::roberta)
        }
        XlmRoberta => special.bos.zip(special.eos).map(template::roberta),
        T5 => {
            let single = Template { suffix: vec![special.eos?], ..Template::default() };
            Some((single.clone(), Template { middle: single.suffix.clone(), ..single }))
        }
        _ => None,
    }
}

fn set_bert_normalizer(config: &TokenizerSettings, normalizer: &mut Value) {
    let (lower, strip, ideographs) = config.bert_settings();
    let agrees = |step: &Value| {
        step["lowercase"] == lower
            && step["strip_accents"].as_bool().unwrap_or(lower) == strip
            && step["handle_chinese_chars"] == ideographs
    };
    if !flatten(normalizer, "normalizers").into_iter().any(agrees) {
        *normalizer = json!({
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": ideographs,
            "strip_accents": strip,
            "lowercase": lower,
        });
    }
}

fn set_byte_prefix(class: TokenizerClass, wanted: bool, pre_tokenizer: &mut Value) {
    let disagrees =
        |step: &&mut Value| step["type"] == "ByteLevel" && step["add_prefix_space"] != wanted;
    let Some(step) = steps_mut(pre_tokenizer, "pretokenizers").iter_mut().find(disagrees) else {
        return;
    };
    step["add_prefix_space"] = wanted.into();
    if class != Qwen2 {
        // After an earlier step the space would go before each of that step's pieces.
        step["use_regex"] = true.into();
        *pre_tokenizer = step.take();
    }
}

/// Older files put Llama's space in with a normalizer, which also puts one after each added token.
/// On text alone that is what SentencePiece does, so it stays unless special tokens are matched.
fn set_llama_prefix(config: &TokenizerSettings, special_text: SpecialText, file: &mut JsonFile) {
    let scheme = config.llama_scheme();
    let prepends = flatten(&file.normalizer, "normalizers").iter().any(|s| s["type"] == "Prepend");
    if prepends && (scheme == "never" || special_text == SpecialText::AsToken) {
        file.normalizer = Value::Null;
        file.pre_tokenizer = json!({"type": "Metaspace", "replacement": "▁", "split": false});
    }
    set_scheme(scheme, file);
    if scheme == "never"
        && let Some(Value::Array(steps)) = file.decoder.get_mut("decoders")
    {
        steps.retain(|step| step["type"] != "Strip");
    }
}

/// Sets when each `Metaspace` puts a space before the text.
fn set_scheme(wanted: &str, file: &mut JsonFile) {
    let steps = steps_mut(&mut file.pre_tokenizer, "pretokenizers").iter_mut();
    let steps = steps.chain(steps_mut(&mut file.decoder, "decoders"));
    for step in steps.filter(|step| step["type"] == "Metaspace") {
        let unnamed = if step["add_prefix_space"] == false { "never" } else { "always" };
        if step["prepend_scheme"].as_str().unwrap_or(unnamed) != wanted {
            let (replacement, split) = (step["replacement"].take(), step["split"] != false);
            *step = json!({
                "type": "Metaspace",
                "replacement": replacement,
                "prepend_scheme": wanted,
                "split": split,
            });
        }
    }
}

/// Adds or removes the steps for case and accents, which go before SentencePiece's own map.
fn set_case_and_accents(config: &TokenizerSettings, normalizer: &mut Value) {
    let (lower, strip) = config.case_and_accents();
    let steps = flatten(normalizer, "normalizers");
    let has = |kind| steps.iter().any(|step| step["type"] == kind);
    if (has("Lowercase"), has("StripAccents")) == (lower, strip) {
        return;
    }
    let kinds = [("NFKD", strip), ("StripAccents", strip), ("Lowercase", lower)];
    let is_other = |step: &&Value| kinds.iter().all(|(kind, _)| step["type"] != *kind);
    let mut steps: Vec<Value> = steps.into_iter().filter(is_other).cloned().collect();
    let at = steps.iter().position(|step| step["type"] == "Precompiled").unwrap_or(steps.len());
    let wanted = kinds.iter().filter(|(_, wanted)| *wanted);
    steps.splice(at..at, wanted.map(|(kind, _)| json!({"type": kind})));
    *normalizer = json!({"type": "Sequence", "normalizers": steps});
}

/// The steps of a `Sequence`, or the component as its own only step.
fn steps_mut<'a>(component: &'a mut Value, list: &str) -> &'a mut [Value] {
    if component[list].is_array() {
        component[list].as_array_mut().map(Vec::as_mut_slice).unwrap_or_default()
    } else {
        std::slice::from_mut(component)
    }
}
