//! The tokenizers, token sets and class names that big_vision's and Scenic's strings call by name.

use std::collections::BTreeSet;

use feedmill_core::{Error, Result, wording};
use feedmill_op::{Literal, Quoted, parse_call, parse_literal};
use feedmill_storage::hub::assets::Asset;

const CLASS_NAMES: &str = "CLIP_IMAGENET_CLASS_NAMES";
const CLASSES: usize = 1000;

/// The arguments of a call to `name`, by parameter.
fn bind<const N: usize>(call: &str, params: [&str; N]) -> Result<[Option<Literal>; N]> {
    let ((name, args), mut values) = (parse_call(call)?, [const { None }; N]);
    for (position, arg) in args.into_iter().enumerate() {
        let at = match &arg.name {
            Some(keyword) => params.iter().position(|param| param == keyword),
            None => Some(position),
        };
        let Some(value @ None) = at.and_then(|at| values.get_mut(at)) else {
            let params = wording::list(params, "and");
            return Err(Error::recipe(format!("`{name}` takes {params}, and no `{arg}`")));
        };
        *value = Some(arg.value);
    }
    Ok(values)
}

fn called(call: &str) -> &str {
    call.split('(').next().unwrap_or(call).trim()
}

/// The pieces of `loc` or `seg`, called as in `loc(n=256)`.
pub fn tokenset(call: &str) -> Result<Vec<String>> {
    let (name, usual, digits) = match called(call) {
        name @ "loc" => (name, 1024, 4),
        name @ "seg" => (name, 128, 3),
        other => {
            let cause = format!("the tokensets are `loc` and `seg`, not {}", Quoted(other));
            return Err(Error::recipe(cause));
        }
    };
    let count = match bind(call, ["n"])? {
        [None] => usual,
        [Some(Literal::Int(count @ 0..=0x10_0000))] => count,
        [Some(other)] => {
            let cause = format!("`n` of `{name}` must be a whole number up to 2^20, not {other}");
            return Err(Error::recipe(cause));
        }
    };
    Ok((0..count).map(|n| format!("<{name}{n:0digits$}>")).collect())
}

/// The model and the extra pieces of `sp(model, tokensets)`, `gemma(tokensets, model)` or a model.
pub(crate) fn parse_tokenizer(call: &str) -> Result<(String, Vec<String>)> {
    let [model, tokensets] = match called(call) {
        "sp" => bind(call, ["model", "tokensets"])?,
        "gemma" => {
            let [tokensets, model] = bind(call, ["tokensets", "model"])?;
            [model.or(Some(Literal::Str("gemma".into()))), tokensets]
        }
        _ => return Ok((call.into(), Vec::new())),
    };
    let Some(Literal::Str(model)) = model else {
        return Err(Error::recipe(format!("`{call}` needs its `model` as text")));
    };
    let wrong = || Error::recipe(format!("the `tokensets` of `{call}` must be a list of texts"));
    // Sorted by code point, whatever the order of the sets: published ids depend on it.
    let mut pieces = BTreeSet::new();
    for set in tokensets.as_ref().map_or(Some(&[][..]), Literal::items).ok_or_else(wrong)? {
        pieces.extend(tokenset(set.as_str().ok_or_else(wrong)?)?);
    }
    Ok((model, pieces.into_iter().collect()))
}

/// CLIP's names for ImageNet's classes, in the order of the labels.
pub(crate) fn class_names() -> Result<Vec<String>> {
    let asset = Asset {
        file: "clip-imagenet-class-names.json",
        site: "https://raw.githubusercontent.com",
        path: "google-research/big_vision/0127fb6b337ee2a27bf4e54dea79cff176527356/\
               big_vision/datasets/imagenet/class_names.py",
        content: &format!("a JSON list of the `{CLASS_NAMES}`"),
        prepare: &|source| names_in(&source).ok_or_else(|| format!("it has no `{CLASS_NAMES}`")),
        sha256: Some("02f159a1661b0cf5e199dfe443f138c8d286bbea24fd9523e607330978561de3"),
    };
    let (path, bytes) = asset.read()?;
    let cause = match serde_json::from_slice::<Vec<String>>(&bytes) {
        Ok(names) if names.len() == CLASSES => return Ok(names),
        Ok(names) => format!("it lists {}, not 1,000", wording::count(names.len() as u64, "name")),
        Err(error) => format!("it is no JSON list of names: {error}"),
    };
    Err(Error::recipe(cause).in_file(path))
}

/// The list in Python `source`, as JSON. The source is parsed, never run.
fn names_in(source: &[u8]) -> Option<Vec<u8>> {
    let (_, rest) = str::from_utf8(source).ok()?.split_once(&format!("{CLASS_NAMES} ="))?;
    let list = parse_literal(rest).ok()?;
    let names: Option<Vec<_>> = list.items()?.iter().map(Literal::as_str).collect();
    serde_json::to_vec(&names?).ok()
}
