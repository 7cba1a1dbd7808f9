//! The special ids around one text and around two, from a `post_processor` or a config.

use serde_json::Value;

use super::config::TokenizerSettings;
use crate::tokenizer::{SpecialTokens, Template};

/// BERT's layout: `[CLS] A [SEP]` and `[CLS] A [SEP] B [SEP]`.
pub fn bert((cls, sep): (u32, u32)) -> (Template, Template) {
    let single = Template { prefix: vec![cls], suffix: vec![sep], ..Template::default() };
    (single.clone(), Template { middle: vec![sep], second_type: 1, ..single })
}

/// RoBERTa's layout: `<s> A </s>` and `<s> A </s> </s> B </s>`.
pub fn roberta((cls, sep): (u32, u32)) -> (Template, Template) {
    let (single, pair) = bert((cls, sep));
    (single, Template { middle: vec![sep, sep], second_type: 0, ..pair })
}

/// The templates of a model that adds nothing.
pub fn bare() -> (Template, Template) {
    (Template::default(), Template { second_type: 1, ..Template::default() })
}

/// BOS before each text and EOS after it, where the config asks for them or else `defaults` do.
pub fn with_ends(
    config: &TokenizerSettings,
    special: &SpecialTokens,
    defaults: [bool; 2],
) -> (Template, Template) {
    let wanted = |key, default| config.get(key).as_bool().unwrap_or(default);
    let prefix = Vec::from_iter(special.bos.filter(|_| wanted("add_bos_token", defaults[0])));
    let suffix = Vec::from_iter(special.eos.filter(|_| wanted("add_eos_token", defaults[1])));
    let middle = [&suffix[..], &prefix].concat();
    let single = Template { prefix, suffix, ..Template::default() };
    (single.clone(), Template { middle, second_type: special.bos.is_some().into(), ..single })
}

fn id(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// The templates for one text and for two, or `None` if the processor is malformed.
pub fn read(processor: &Value) -> Option<(Template, Template)> {
    if let Some(steps) = processor["processors"].as_array() {
        let (mut single, mut pair) = bare();
        for step in steps.iter().filter(|step| step["type"] != "ByteLevel") {
            let outer = read(step)?;
            single = wrap(single, outer.0);
            pair = wrap(pair, outer.1);
        }
        Some((single, pair))
    } else if processor["single"].is_array() {
        Some((pattern(processor, "single")?, pattern(processor, "pair")?))
    } else if processor["cls"].is_array() {
        let ids = (id(&processor["cls"][1])?, id(&processor["sep"][1])?);
        Some(if processor["type"] == "RobertaProcessing" { roberta(ids) } else { bert(ids) })
    } else {
        (processor.is_null() || processor["type"] == "ByteLevel").then(bare)
    }
}

fn wrap(inner: Template, outer: Template) -> Template {
    Template {
        prefix: [outer.prefix, inner.prefix].concat(),
        middle: [inner.middle, outer.middle].concat(),
        suffix: [inner.suffix, outer.suffix].concat(),
        second_type: outer.second_type,
    }
}

fn pattern(processor: &Value, which: &str) -> Option<Template> {
    let mut sections = vec![Vec::new()];
    let mut second_type = 0;
    for item in processor[which].as_array()? {
        if let Some(name) = item["SpecialToken"]["id"].as_str() {
            for value in processor["special_tokens"][name]["ids"].as_array()? {
                sections.last_mut()?.push(id(value)?);
            }
        } else {
            let type_id = id(&item["Sequence"]["type_id"])?;
            second_type = if sections.len() == 2 { type_id } else { 0 };
            sections.push(Vec::new());
        }
    }
    let prefix = sections.remove(0);
    let suffix = sections.pop().unwrap_or_default();
    Some(Template { prefix, middle: sections.concat(), suffix, second_type })
}
