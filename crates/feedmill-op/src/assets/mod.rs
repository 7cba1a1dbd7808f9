//! The files that steps load beside their data: models, tokenizers and dictionaries.

mod dictionary_file;
mod dictionary_names;
mod model;
mod sentencepiece;
mod stored_ids;

use std::path::Path;
use std::sync::Arc;

use feedmill_core::{Error, Result, text};
use feedmill_text::dictionary::Dictionary;
use feedmill_text::tokenizer::SentencePieceLibrary;

pub use self::dictionary_file::{PendingFile, load_dictionary};
pub use self::dictionary_names::share_dictionary;
pub use self::model::{Home, Model, text_error};
pub use self::sentencepiece::{Ends, SentencePiece, TOKENIZERS, tensorflow_bert};
pub use self::stored_ids::{Ids, Stored, holds_ids};

/// The text of a local file of settings, such as a recipe. Any fault in it is the recipe's.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|e| Error::recipe(format!("cannot be read: {e}")));
    let text = bytes.and_then(|bytes| text::of_file(&bytes));
    text.map_err(|e| Error::recipe(e.cause()).with_help(e.help().map(String::from)).in_file(path))
}

/// What tells the text of an id.
#[derive(Clone)]
pub enum Vocabulary {
    /// A model's tokenizer.
    Model(Arc<Model>),
    /// A tokenizer of big_vision's or Scenic's ops.
    SentencePiece(Arc<SentencePiece>),
    /// A word dictionary.
    Words(Arc<Dictionary>),
    /// What [`Model::load`] finds by this name, for an op that keeps no way back from its ids.
    Named(String),
}

/// A SentencePiece model's name, whose ids it gives, and its extra pieces.
type SentencePieceSettings = (String, SentencePieceLibrary, Vec<String>);

/// What the steps of one pipeline have loaded. Each thing is loaded once.
#[derive(Default)]
pub struct Assets {
    /// The models that this pipeline's own steps use.
    own_models: Vec<Arc<Model>>,
    /// Every model that is loaded, by the other pipelines of a `mix` too.
    pub models: Vec<Arc<Model>>,
    dictionaries: Vec<(String, Arc<Dictionary>)>,
    sentencepieces: Vec<(SentencePieceSettings, Arc<SentencePiece>)>,
    /// The digest of each other file that decides what a step gives.
    pub digests: Vec<u64>,
    /// The vocabulary that the step being built has asked for.
    pub latest: Option<Vocabulary>,
}

impl Assets {
    /// The model of this name or path.
    pub fn model(&mut self, name: &str) -> Result<Arc<Model>> {
        let find = |all: &[Arc<Model>]| all.iter().find(|model| model.name() == name).cloned();
        let model = find(&self.models).map_or_else(|| Model::load(name).map(Arc::new), Ok)?;
        for all in [&mut self.own_models, &mut self.models] {
            if find(all).is_none() {
                all.push(Arc::clone(&model));
            }
        }
        self.latest = Some(Vocabulary::Model(Arc::clone(&model)));
        Ok(model)
    }

    /// The SentencePiece model `name` with `extra` pieces, as `library` reads it.
    pub fn sentencepiece(
        &mut self,
        name: &str,
        library: SentencePieceLibrary,
        extra: &[String],
    ) -> Result<Arc<SentencePiece>> {
        let wanted = (name.to_owned(), library, extra.to_vec());
        let model = match self.sentencepieces.iter().find(|(other, _)| *other == wanted) {
            Some((_, model)) => Arc::clone(model),
            None => Arc::new(SentencePiece::load(name, library, extra)?),
        };
        self.digests.push(model.tokenizer().digest());
        self.latest = Some(Vocabulary::SentencePiece(Arc::clone(&model)));
        self.sentencepieces.push((wanted, Arc::clone(&model)));
        Ok(model)
    }

    /// The dictionary of this path, or of a name that [`share_dictionary`] gave.
    pub fn dictionary(&mut self, name: &str) -> Result<Arc<Dictionary>> {
        let dictionary = match self.dictionaries.iter().find(|(other, _)| other == name) {
            Some((_, known)) => Arc::clone(known),
            None => {
                let found = dictionary_names::find(name)?;
                self.dictionaries.push((name.into(), Arc::clone(&found)));
                found
            }
        };
        self.latest = Some(Vocabulary::Words(Arc::clone(&dictionary)));
        Ok(dictionary)
    }

    pub(crate) fn has_dictionary(&self) -> bool {
        !self.dictionaries.is_empty()
    }

    /// The digest of everything that the pipeline's own steps use, in the order that states rely on.
    pub(crate) fn all_digests(&self) -> Vec<u64> {
        let tokenizers = self.own_models.iter().map(|model| model.tokenizer().digest());
        let dictionaries = self.dictionaries.iter().map(|(_, dictionary)| dictionary.digest());
        tokenizers.chain(dictionaries).chain(self.digests.iter().copied()).collect()
    }
}
