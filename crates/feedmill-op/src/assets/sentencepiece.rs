//! The tokenizers that big_vision's and Scenic's strings name.

use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result, wording};
use feedmill_storage::hub::assets::Asset;
use feedmill_storage::{self as storage, hide_secrets};
use feedmill_text::tokenizer::{SentencePieceLibrary, TensorFlowBert, Tokenizer, TokenizerError};

use crate::assets::{Home, text_error};

/// Each named SentencePiece model, and its publisher's bucket address.
pub const TOKENIZERS: [(&str, &str); 6] = [
    ("mc4", "gs://t5-data/vocabs/mc4.250000.100extra/sentencepiece.model"),
    ("cc_all", "gs://t5-data/vocabs/cc_all.32000/sentencepiece.model"),
    ("c4_en", "gs://t5-data/vocabs/cc_en.32000/sentencepiece.model"),
    ("t5", "gs://t5-data/vocabs/cc_all.32000.100extra/sentencepiece.model"),
    ("mt5", "gs://t5-data/vocabs/mc4.250000.100extra/sentencepiece.model"),
    ("gemma", "gs://big_vision/gemma_tokenizer.model"),
];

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
            None => read_model(
                model,
                &["spiece.model", "tokenizer.model", "spm.model", "sentencepiece.model"],
            )?,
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

    /// The `id` of the special piece `what`, or the error that the model lacks it.
    pub fn special(&self, id: Option<u32>, what: &str) -> Result<i32> {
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
        if storage::hub::is_offline() {
            let cause = "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download";
            return Err(Error::recipe(format!("cannot get `{}`: {cause}", hide_secrets(name)))
                .hint("save the file on this machine, and give its path"));
        }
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

/// BERT's tokenizer as TensorFlow Text runs it, from a file, a URL, a folder or a hub name.
pub fn tensorflow_bert(vocabulary: &str) -> Result<TensorFlowBert> {
    let (path, bytes) = read_model(vocabulary, &["vocab.txt"])?;
    TensorFlowBert::new(&path, &bytes).map_err(load_error)
}
