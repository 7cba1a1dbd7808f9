//! Chooses the token that ends a document.
//!
//! It is the tokenizer's EOS, unless that ends a chat's turn, as in many instruction-tuned models and
//! in base models that share their tokenizer. The model's configuration then names the other token.

use feedmill_core::{Error, Result};
use feedmill_op::assets::Model;
use feedmill_op::{Builder, Literal, Quoted, from_arg};
use serde_json::Value;

use super::ModelFamily;

/// The tokens that models end a document with, by their letters alone.
const DOCUMENT_ENDS: &[&str] =
    &["s", "eos", "eod", "eostoken", "endoftext", "endofsentence", "endofsequence"];

/// Those that end a turn, or a message within one, besides any with "turn" in it.
const TURN_ENDS: &[&str] = &[
    "imend",
    "eot",
    "eotid",
    "eom",
    "eomid",
    "end",
    "roleend",
    "assistantend",
    "call",
    "user",
    "observation",
];

/// A token, by its text or its id.
pub(crate) enum Token {
    Text(String),
    Id(u32),
}

from_arg!(Token, "a token's text or its id", "str | int", |value| match value {
    Literal::Str(text) => Some(Token::Text(text.clone())),
    Literal::Int(id) => u32::try_from(*id).ok().map(Token::Id),
    _ => None,
});

#[derive(Clone, Copy, PartialEq)]
enum Boundary {
    Document,
    Turn,
    Unknown,
}

/// What a token ends, going by its spelling.
fn ends(model: &Model, id: u32) -> Boundary {
    let text = spelling(model, id);
    let letters: String = text.to_lowercase().chars().filter(char::is_ascii_alphabetic).collect();
    if DOCUMENT_ENDS.contains(&letters.as_str()) && text != "<s>" {
        Boundary::Document
    } else if TURN_ENDS.contains(&letters.as_str()) || letters.contains("turn") {
        Boundary::Turn
    } else {
        Boundary::Unknown
    }
}

fn spelling(model: &Model, id: u32) -> String {
    model.tokenizer().id_to_token(id).map(String::from).unwrap_or_default()
}

/// The id that ends each document: that of `asked`, or else the model's own.
pub(crate) fn document_end(
    model: &Model,
    asked: Option<&Token>,
    builder: &mut Builder,
) -> Result<u32> {
    if let Some(token) = asked {
        return find(model, token);
    }
    let (chosen, digested) = (choose(model)?, model.tokenizer().digested_eos());
    if digested != Some(chosen) {
        // The tokenizer's digest does not cover the choice, and a state must notice if it changes.
        builder.assets.digests.push(chosen.into());
    }
    if let Some(former) = digested.filter(|&former| former != chosen) {
        let call = format!("causal_lm(eos={})", Quoted(&spelling(model, former)));
        builder.recorded.upgrade.require(call);
    }
    Ok(chosen)
}

fn find(model: &Model, token: &Token) -> Result<u32> {
    let tokenizer = model.tokenizer();
    let (found, named) = match token {
        Token::Text(text) => (tokenizer.token_to_id(text), Quoted(text).to_string()),
        &Token::Id(id) => (tokenizer.id_to_token(id).map(|_| id), format!("of id {id}")),
    };
    found.ok_or_else(|| {
        Error::recipe(format!("the tokenizer of `{}` has no token {named}", model.name()))
            .hint("`eos` is one token, spelt as in the vocabulary, or its id")
    })
}

fn choose(model: &Model) -> Result<u32> {
    let special = model.tokenizer().special();
    if let Some(own) = special.eos.filter(|&own| ends(model, own) == Boundary::Document) {
        return Ok(own);
    }
    let family = ModelFamily::of(model)?;
    let configured =
        [&family.config["text_config"], &family.config].map(|it| ids(&it["eos_token_id"])).concat();
    let mut candidates = document_ends_among(model, &configured);
    if candidates.is_empty() {
        let generation = model.json("generation_config.json")?;
        candidates = document_ends_among(model, &ids(&generation["eos_token_id"]));
    }
    let Some(own) = special.eos else {
        return match candidates[..] {
            [] => Err(model.lacks("EOS token")),
            [only] => Ok(only),
            _ => Err(ambiguous(model, candidates)),
        };
    };
    let is_turn_end = ends(model, own) == Boundary::Turn;
    // A model may have one token for both ends. A stale configuration is no evidence of that.
    let is_the_only_end = !is_turn_end || configured.is_empty() || configured.contains(&own);
    match candidates[..] {
        [only] if is_turn_end || ends(model, only) == Boundary::Document => Ok(only),
        [] if is_the_only_end => Ok(own),
        _ if !is_turn_end && candidates.contains(&own) => Ok(own),
        _ => {
            let known =
                special.all.iter().copied().filter(|&id| ends(model, id) == Boundary::Document);
            Err(ambiguous(model, candidates.into_iter().chain(known).chain([own]).collect()))
        }
    }
}

/// The ids of an `eos_token_id`, which is one or a list.
fn ids(value: &Value) -> Vec<u32> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}

/// Those of a configuration's `ids` that may end a document. A configuration that was made for
/// another vocabulary names ordinary tokens, or those with other jobs, or none at all.
fn document_ends_among(model: &Model, ids: &[u32]) -> Vec<u32> {
    let special = model.tokenizer().special();
    let has_other_job =
        |id| [special.pad, special.unk, special.bos, special.mask].contains(&Some(id));
    let of_kind = |kind| {
        let fits = |id: &u32| ids.contains(id) && ends(model, *id) == kind;
        special.all.iter().copied().filter(fits).collect::<Vec<_>>()
    };
    let known = of_kind(Boundary::Document);
    if !known.is_empty() {
        return known;
    }
    of_kind(Boundary::Unknown).into_iter().filter(|&id| !has_other_job(id)).collect()
}

fn ambiguous(model: &Model, ids: Vec<u32>) -> Error {
    let mut choices = Vec::new();
    for choice in ids.into_iter().map(|id| format!("`eos={}`", Quoted(&spelling(model, id)))) {
        if !choices.contains(&choice) {
            choices.push(choice);
        }
    }
    Error::recipe(format!(
        "the tokenizer and the configuration of `{}` do not agree on one token that ends a document",
        model.name()
    ))
    .with_help(format!("pass the one that the model was pretrained with: {}", choices.join(" or ")))
}
