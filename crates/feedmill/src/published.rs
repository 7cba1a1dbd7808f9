//! The tokenizers and class names that big_vision's and Scenic's strings name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result, wording};
use feedmill_storage::hub::assets::Asset;
use feedmill_storage::{self as storage, hide_secrets};
use feedmill_text::tokenizer::{SentencePieceLibrary, TensorFlowBert, Tokenizer, TokenizerError};

use crate::model::{Home, text_error};
use crate::recipe::{Literal, Quoted, parse_call, parse_literal};

/// Each named SentencePiece model, and its publisher's bucket address.
pub const TOKENIZERS: [(&str, &str); 6] = [
    ("mc4", "gs://t5-data/vocabs/mc4.250000.100extra/sentencepiece.model"),
    ("cc_all", "gs://t5-data/vocabs/cc_all.32000/sentencepiece.model"),
    ("c4_en", "gs://t5-data/vocabs/cc_en.32000/sentencepiece.model"),
    ("t5", "gs://t5-data/vocabs/cc_all.32000.100extra/sentencepiece.model"),
    ("mt5", "gs://t5-data/vocabs/mc4.250000.100extra/sentencepiece.model"),
    ("gemma", "gs://big_vision/gemma_tokenizer.model"),
];

const CLASS_NAMES: &str = "CLIP_IMAGENET_CLASS_NAMES";
const CLASSES: usize = 1000;

/// A SentencePiece model, as one library reads it.
pub struct SentencePiece {
    name: String,
    tokenizer: Tokenizer,
}

impl SentencePiece {
    /// Loads `model`, with `extra` as user-defined pieces. It is one of [`TOKENIZERS`], a file, a
    /// URL, a folder or a hub name.
    pub fn load(
        model: &str,
        library: SentencePieceLibrary,
        extra: &[String],
    ) -> Result<SentencePiece> {
        let (path, bytes) = match TOKENIZERS.iter().find(|&&(name, at)| [name, at].contains(&model))
        {
            Some(&(name, address)) => named_tokenizer(name, address)?,
            // A lone word is far likelier a slip than a hub name.
            None if !model.contains(['/', '.']) && !Path::new(model).exists() => {
                let names = wording::list(TOKENIZERS.map(|(name, _)| name), "and");
                return Err(Error::recipe(format!("there is no model `{model}`"))
                    .with_help(format!("the named ones are {names}; a hub name is `owner/name`")));
            }
            None => read_model(model, &["spiece.model", "tokenizer.model"])?,
        };
        let tokenizer =
            Tokenizer::from_sentencepiece(&path, &bytes, library, extra).map_err(load_error)?;
        Ok(SentencePiece { name: hide_secrets(model), tokenizer })
    }

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The ids to put before and after a text: BOS and EOS, where they are wanted.
    ///
    /// # Errors
    /// The model lacks one that is wanted.
    pub fn ends(&self, bos: bool, eos: bool) -> Result<Ends> {
        let special = self.tokenizer.special();
        let bos = bos.then(|| self.special(special.bos, "BOS")).transpose()?;
        Ok(Ends { bos, eos: eos.then(|| self.special(special.eos, "EOS")).transpose()? })
    }

    pub(crate) fn special(&self, id: Option<u32>, what: &str) -> Result<i32> {
        let lacks = || Error::recipe(format!("the model `{}` has no {what} piece", self.name));
        id.map(u32::cast_signed).ok_or_else(lacks)
    }

    /// The ids of `text`, between `ends`.
    pub fn encode(&self, text: &[u8], ends: Ends) -> Result<Vec<i32>> {
        let mut ids = Vec::with_capacity(text.len() / 3 + 16);
        ids.extend(ends.bos.map(i32::cast_unsigned));
        self.tokenizer.encode_bytes(text, &mut ids).map_err(text_error)?;
        ids.extend(ends.eos.map(i32::cast_unsigned));
        Ok(ids.into_iter().map(u32::cast_signed).collect())
    }
}

/// The special ids around a text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ends {
    /// The one before it.
    pub bos: Option<i32>,
    /// The one after it.
    pub eos: Option<i32>,
}

fn load_error(error: TokenizerError) -> Error {
    Error::recipe(error.to_string())
}

fn named_tokenizer(name: &str, address: &str) -> Result<(PathBuf, Vec<u8>)> {
    // No digests are published, so a download need only be a whole model.
    let prepare = |bytes: Vec<u8>| {
        let library = SentencePieceLibrary::SentencePiece;
        let loaded = Tokenizer::from_sentencepiece(Path::new(name), &bytes, library, &[]);
        loaded.map(|_| bytes).map_err(|error| error.to_string())
    };
    let asset = Asset {
        file: &format!("{name}.model"),
        site: "https://storage.googleapis.com",
        path: address.trim_start_matches("gs://"),
        content: "the model",
        prepare: &prepare,
        sha256: None,
    };
    asset.read()
}

/// The file or URL `name`, or else the first of the `usual` files of that folder or hub model.
fn read_model(name: &str, usual: &[&str]) -> Result<(PathBuf, Vec<u8>)> {
    let path = if name.contains("://") {
        PathBuf::from(name)
    } else {
        let (home, file) = Home::of(name)?;
        file.map_or_else(|| home.first(name, usual), Ok)?
    };
    let read = || match storage::find(&path)? {
        Some(object) => object.read_all(),
        None => Err(Error::recipe(format!("there is no file `{}`", hide_secrets(name)))),
    };
    let bytes = read().map_err(|error| {
        Error::recipe(error.headline()).with_help(error.help().map(String::from))
    })?;
    Ok((hide_secrets(&path.to_string_lossy()).into(), bytes))
}

pub(crate) fn bert(vocabulary: &str) -> Result<TensorFlowBert> {
    let (path, bytes) = read_model(vocabulary, &["vocab.txt"])?;
    TensorFlowBert::new(&path, &bytes).map_err(load_error)
}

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
