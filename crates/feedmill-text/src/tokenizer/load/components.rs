//! Recognises the normalizer, pre-tokenizer and decoder of a `tokenizer.json`.
//!
//! Every field must be known. Each error here is a reason to use the `tokenizers` crate instead.

use base64::Engine;
use serde::Deserialize;
use serde_json::Value;

use super::patterns::{self, RegexSplit, WordRules};
use crate::tokenizer::decode::DecoderStep;
use crate::tokenizer::encoder::SpacePrefix;
use crate::tokenizer::model::WordSplit;
use crate::tokenizer::model::pattern::Pattern;
use crate::tokenizer::split::{Behavior, MatchFinder, SplitStep};
use crate::tokenizer::text::charsmap::Charsmap;
use crate::tokenizer::text::normalizer::{Form, Normalizer, NormalizerStep};
use crate::tokenizer::unicode;

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum NormalizerSpec {
    BertNormalizer {
        clean_text: bool,
        handle_chinese_chars: bool,
        strip_accents: Option<bool>,
        lowercase: bool,
    },
    #[serde(rename = "NFC")]
    Nfc {},
    #[serde(rename = "NFD")]
    Nfd {},
    #[serde(rename = "NFKC")]
    Nfkc {},
    #[serde(rename = "NFKD")]
    Nfkd {},
    Lowercase {},
    StripAccents {},
    Strip {
        strip_left: bool,
        strip_right: bool,
    },
    Prepend {
        prepend: String,
    },
    Replace {
        pattern: Needle,
        content: String,
    },
    Precompiled {
        precompiled_charsmap: String,
    },
}

#[derive(Deserialize)]
pub enum Needle {
    String(String),
    Regex(String),
}

/// The settings of a `ByteLevel` step. Its `trim_offsets` changes no id.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ByteLevel {
    add_prefix_space: bool,
    #[serde(rename = "trim_offsets")]
    _trim_offsets: bool,
    use_regex: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Metaspace {
    replacement: char,
    #[serde(rename = "str_rep")]
    _str_rep: Option<String>,
    add_prefix_space: Option<bool>,
    prepend_scheme: Option<String>,
    split: Option<bool>,
}

impl Metaspace {
    fn prefix(&self) -> Option<SpacePrefix> {
        match (self.replacement, self.prepend_scheme.as_deref(), self.add_prefix_space) {
            ('▁', Some("never"), _) => Some(SpacePrefix::Never),
            ('▁', None | Some("always"), None | Some(true)) => Some(SpacePrefix::Missing),
            ('▁', Some("first"), None | Some(true)) => Some(SpacePrefix::MissingAtStart),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum PreTokenizerSpec {
    BertPreTokenizer {},
    WhitespaceSplit {},
    Digits { individual_digits: bool },
    Split { pattern: Needle, behavior: Behavior, invert: bool },
    Punctuation { behavior: Behavior },
    ByteLevel(ByteLevel),
    Metaspace(Metaspace),
}

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum DecoderSpec {
    WordPiece { prefix: String, cleanup: bool },
    ByteLevel(#[expect(dead_code, reason = "no field changes the text")] ByteLevel),
    Metaspace(Metaspace),
    Replace { pattern: Needle, content: String },
    ByteFallback {},
    Fuse {},
    Strip { content: char, start: usize, stop: usize },
}

/// The reason why a component has no fast path.
fn unsupported(role: &str, component: &Value) -> String {
    const SHOWN: usize = 200;
    let json = component.to_string();
    let more = if json.len() > SHOWN { "..." } else { "" };
    format!("the {role} {}{more} has no fast path", &json[..json.floor_char_boundary(SHOWN)])
}

/// A component's steps, with each `Sequence` opened.
pub fn flatten<'a>(component: &'a Value, list: &str) -> Vec<&'a Value> {
    match component[list].as_array() {
        Some(steps) if component["type"] == "Sequence" => {
            steps.iter().flat_map(|step| flatten(step, list)).collect()
        }
        _ if component.is_null() => Vec::new(),
        _ => vec![component],
    }
}

pub fn normalizer(component: &Value) -> Result<Normalizer, String> {
    let mut steps = Vec::new();
    for value in flatten(component, "normalizers") {
        use NormalizerSpec as Spec;
        let reason = || unsupported("normalizer", value);
        let step = match Spec::deserialize(value).map_err(|_| reason())? {
            Spec::BertNormalizer { clean_text, handle_chinese_chars, strip_accents, lowercase } => {
                let bert =
                    Normalizer::bert(clean_text, handle_chinese_chars, strip_accents, lowercase);
                steps.extend(bert.0);
                continue;
            }
            Spec::Nfc {} => NormalizerStep::Form(Form::Nfc),
            Spec::Nfd {} => NormalizerStep::Form(Form::Nfd),
            Spec::Nfkc {} => NormalizerStep::Form(Form::Nfkc),
            Spec::Nfkd {} => NormalizerStep::Form(Form::Nfkd),
            Spec::Lowercase {} => NormalizerStep::Lowercase,
            Spec::StripAccents {} => NormalizerStep::Remove(unicode::MARK),
            Spec::Strip { strip_left: left, strip_right: right } => {
                NormalizerStep::Strip { left, right }
            }
            Spec::Prepend { prepend } => NormalizerStep::Prepend(prepend),
            Spec::Replace { pattern, content } => match pattern {
                Needle::String(from) if !from.is_empty() => {
                    NormalizerStep::replace(&from, &content)
                }
                Needle::Regex(regex) if regex == " {2,}" => NormalizerStep::ReplaceSpaces(content),
                Needle::Regex(regex) if regex == r"\s+" && content == " " => {
                    NormalizerStep::SqueezeWhitespace
                }
                _ => return Err(reason()),
            },
            Spec::Precompiled { precompiled_charsmap: text } => {
                let blob = base64::prelude::BASE64_STANDARD.decode(text).map_err(|_| reason())?;
                NormalizerStep::Precompiled(Charsmap::new(&blob)?)
            }
        };
        steps.push(step);
    }
    Ok(Normalizer(steps))
}

/// The pre-tokenizers that have a fast path.
pub enum PreTokenizer {
    Bert,
    ByteLevel(WordRules, SpacePrefix),
    Metaspace(WordSplit, SpacePrefix),
    /// Does nothing to a text without spaces.
    Idle,
}

pub fn pre_tokenizer(component: &Value) -> Result<PreTokenizer, String> {
    let steps = flatten(component, "pretokenizers").into_iter().map(PreTokenizerSpec::deserialize);
    let steps = steps.collect::<Result<Vec<_>, _>>().ok();
    steps.and_then(|steps| recognise(&steps)).ok_or_else(|| unsupported("pre-tokenizer", component))
}

fn recognise(steps: &[PreTokenizerSpec]) -> Option<PreTokenizer> {
    use PreTokenizerSpec as Spec;
    Some(match steps {
        [] => PreTokenizer::Idle,
        [Spec::Split { pattern: Needle::String(space), invert: false, .. }] if space == " " => {
            PreTokenizer::Idle
        }
        [Spec::BertPreTokenizer {}] => PreTokenizer::Bert,
        [Spec::ByteLevel(ByteLevel { add_prefix_space, use_regex: None | Some(true), .. })] => {
            let prefix = if *add_prefix_space { SpacePrefix::Missing } else { SpacePrefix::Never };
            PreTokenizer::ByteLevel(WordRules::written(Pattern::Gpt2), prefix)
        }
        [before @ .., Spec::ByteLevel(ByteLevel { add_prefix_space: false, use_regex, .. })] => {
            PreTokenizer::ByteLevel(
                word_rules(before, use_regex.unwrap_or(true))?,
                SpacePrefix::Never,
            )
        }
        [Spec::Metaspace(spec)] => {
            let split =
                if spec.split.unwrap_or(true) { WordSplit::AtSpaces } else { WordSplit::Never };
            PreTokenizer::Metaspace(split, spec.prefix()?)
        }
        [
            Spec::WhitespaceSplit {},
            Spec::Metaspace(spec @ Metaspace { split: None | Some(true), .. }),
        ] if spec.prefix()? == SpacePrefix::Missing => {
            PreTokenizer::Metaspace(WordSplit::AtWhitespace, SpacePrefix::Always)
        }
        _ => return None,
    })
}

/// The rules for the steps before `ByteLevel`, which splits their words again if it `uses_regex`.
fn word_rules(steps: &[PreTokenizerSpec], uses_regex: bool) -> Option<WordRules> {
    use PreTokenizerSpec as Spec;
    if let ([Spec::Digits { individual_digits: individual }], true) = (steps, uses_regex) {
        return Some(WordRules::written(Pattern::Gpt2Digits { individual: *individual }));
    }
    let last = || uses_regex.then(|| RegexSplit::isolating(patterns::GPT2));
    let split = |step: &Spec| match step {
        Spec::Split { pattern, behavior, invert } => {
            Some(RegexSplit::new(pattern, *behavior, *invert))
        }
        _ => None,
    };
    let splits: Option<Vec<_>> = steps.iter().map(split).chain(last().map(Some)).collect();
    if let Some(rules) = splits.and_then(|splits| WordRules::published(&splits)) {
        return Some(rules);
    }
    let flagged =
        |flag, behavior| SplitStep { finder: MatchFinder::Flag(flag), behavior, invert: false };
    let compile = |step: &Spec| match *step {
        Spec::Digits { individual_digits: true } => {
            Some(flagged(unicode::DIGIT, Behavior::Isolated))
        }
        Spec::Digits { .. } => Some(flagged(unicode::DIGIT, Behavior::Contiguous)),
        Spec::Punctuation { behavior } => Some(flagged(unicode::PUNCTUATION, behavior)),
        _ => split(step)?.compile(),
    };
    let steps = steps.iter().map(compile).chain(last().map(|split| split.compile()));
    steps.collect::<Option<_>>().map(WordRules::general)
}

pub fn decoder(component: &Value) -> Result<Option<Vec<DecoderStep>>, String> {
    use DecoderSpec as Spec;
    let step = |value| {
        Some(match Spec::deserialize(value).ok()? {
            Spec::WordPiece { prefix, cleanup } => DecoderStep::WordPiece { prefix, cleanup },
            Spec::ByteLevel(_) => DecoderStep::ByteLevel,
            Spec::Metaspace(spec) => {
                DecoderStep::Metaspace { strip_first: spec.prefix()? != SpacePrefix::Never }
            }
            Spec::Replace { pattern: Needle::String(from), content } if !from.is_empty() => {
                DecoderStep::Replace(from, content)
            }
            Spec::Replace { .. } => return None,
            Spec::ByteFallback {} => DecoderStep::ByteFallback,
            Spec::Fuse {} => DecoderStep::Fuse,
            Spec::Strip { content, start, stop } => DecoderStep::Strip { content, start, stop },
        })
    };
    let steps = flatten(component, "decoders").into_iter();
    let steps = steps.map(|value| step(value).ok_or_else(|| unsupported("decoder", value)));
    (!component.is_null()).then(|| steps.collect()).transpose()
}
