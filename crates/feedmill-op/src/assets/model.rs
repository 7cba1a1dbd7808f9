//! Finds a model's tokenizer and configuration from a hub name, a folder or a file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use feedmill_core::{Error, Result, wording};
use feedmill_storage::hub::Repo;
use feedmill_text::tokenizer::{SpecialText, Tokenizer, TokenizerConfigs, TokenizerError};
use serde_json::Value;

/// The files that hold a tokenizer, in order of preference. Saved states rely on it: add at the end.
const TOKENIZER_FILES: [&str; 13] = [
    "tokenizer.json",
    "spiece.model",
    "tokenizer.model",
    "vocab.txt",
    "tekken.json",
    "tiktoken.model",
    "qwen.tiktoken",
    "spm.model",
    "sentencepiece.model",
    "tokenizer.model.v7",
    "tokenizer.model.v3",
    SHIFTED_MODEL,
    VOCAB_JSON,
];
/// The models that ship this file number its pieces otherwise than it does.
const SHIFTED_MODEL: &str = "sentencepiece.bpe.model";
const VOCAB_JSON: &str = "vocab.json";

const NAMING: &str = "give a hub name such as \"google-bert/bert-base-uncased\", the folder that \
                      `save_pretrained` wrote, or a tokenizer's file";

/// A model's tokenizer, and the way to its other files.
pub struct Model {
    name: String,
    home: Home,
    /// The tokenizer's own file, and those beside it.
    files: (PathBuf, TokenizerConfigs),
    tokenizer: Arc<Tokenizer>,
    /// The same under [`SpecialText::AsToken`], once a step has asked for it.
    matching_special: OnceLock<Result<Arc<Tokenizer>>>,
}

/// Where a model's files are.
pub enum Home {
    /// In a local folder.
    Folder(PathBuf),
    /// On the hub, or in its cache.
    Hub(Box<Repo>),
}

impl Model {
    /// Loads the tokenizer of `name`: a file or folder if there is one, else a model on the hub.
    pub fn load(name: &str) -> Result<Model> {
        let (home, file) = Home::of(name)?;
        // A `tokenizer.json` that is named by itself keeps its own stages.
        let ignore_class = file.is_some() && name.ends_with(".json") && !name.ends_with(VOCAB_JSON);
        let file = file.map_or_else(|| home.tokenizer_file(name), Ok)?;
        let configs = TokenizerConfigs {
            tokenizer_config: home.read("tokenizer_config.json")?,
            special_tokens_map: home.read("special_tokens_map.json")?,
            added_tokens: home.read("added_tokens.json")?,
            model: if ignore_class { Value::Null } else { home.json(name, "config.json")? },
            ignore_class,
        };
        let files = (file, configs);
        let tokenizer = load_tokenizer(&files, SpecialText::AsText)?;
        Ok(Model { name: name.into(), home, files, tokenizer, matching_special: OnceLock::new() })
    }

    /// The name that it was loaded by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its tokenizer, for which text that spells a special token stays text.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Its tokenizer, for which text that spells a special token becomes what `spelled` says.
    pub fn tokenizer_for(&self, spelled: SpecialText) -> Result<Arc<Tokenizer>> {
        match spelled {
            SpecialText::AsText => Ok(Arc::clone(&self.tokenizer)),
            SpecialText::AsToken => {
                self.matching_special.get_or_init(|| load_tokenizer(&self.files, spelled)).clone()
            }
        }
    }

    /// Where its files are.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The content of `config.json`, or null if the model has none.
    pub fn config(&self) -> Result<Value> {
        self.json("config.json")
    }

    /// The content of one of its JSON files, or null if it has none of that name.
    pub fn json(&self, file: &str) -> Result<Value> {
        self.home.json(&self.name, file)
    }

    /// The error for a tokenizer that lacks the special token that a step needs.
    pub fn lacks(&self, what: &str) -> Error {
        Error::recipe(format!("the tokenizer of `{}` has no {what}", self.name)).hint(
            "the task must suit the model: `bert` is for BERT, `masked_lm` for RoBERTa and its like, \
             `causal_lm` for GPT and Llama, and `span_corruption` for T5",
        )
    }
}

impl Home {
    /// The home of `name`, and the file that it names, if it names one.
    pub fn of(name: &str) -> Result<(Home, Option<PathBuf>)> {
        let path = PathBuf::from(feedmill_storage::expand_home(name));
        if name.contains("://") && !path.exists() {
            let shown = feedmill_storage::hide_secrets(name);
            return Err(Error::recipe(format!("`{shown}` is a URL, and no model")).hint(NAMING));
        }
        let is_file_name =
            [".json", ".txt", ".model", ".tiktoken"].iter().any(|end| name.ends_with(end));
        Ok(if path.is_file() {
            (Home::Folder(path.parent().unwrap_or(Path::new("")).into()), Some(path))
        } else if path.is_dir() {
            (Home::Folder(path), None)
        } else if is_file_name || name.starts_with(['/', '.', '~']) {
            return Err(Error::recipe(format!("there is no file or folder `{name}`")).hint(NAMING));
        } else {
            (Home::Hub(Box::new(Repo::open(name)?)), None)
        })
    }

    /// The file of the tokenizer of the model `name`, with any that it needs beside it.
    fn tokenizer_file(&self, name: &str) -> Result<PathBuf> {
        let file = self.first(name, &TOKENIZER_FILES)?;
        if file.ends_with(SHIFTED_MODEL) {
            let cause = format!("`{name}` has only a {SHIFTED_MODEL}, whose ids such models shift");
            return Err(Error::recipe(cause).hint(
                "use the tokenizer.json that `save_pretrained` writes; for the file's own ids, name the file",
            ));
        }
        if file.ends_with(VOCAB_JSON) {
            self.find("merges.txt")?;
        }
        Ok(file)
    }

    /// The first of these tokenizer `files` that the model `name` has.
    pub fn first(&self, name: &str, files: &[&str]) -> Result<PathBuf> {
        files.iter().find_map(|file| self.find(file).transpose()).unwrap_or_else(|| {
            let files = wording::list(files.iter().copied(), "or");
            Err(Error::recipe(format!("`{name}` has no tokenizer: none of {files}")).hint(NAMING))
        })
    }

    fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match self {
            Home::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            Home::Hub(repo) => repo.file(file),
        }
    }

    /// The text of one of the model's files, if it has one of that name.
    pub fn read(&self, file: &str) -> Result<Option<String>> {
        self.find(file)?.map(|path| super::read_text(&path)).transpose()
    }

    /// The content of a JSON file of the model `name`, or null if it has none.
    pub fn json(&self, name: &str, file: &str) -> Result<Value> {
        let Some(text) = self.read(file)? else { return Ok(Value::Null) };
        // Python writes these into the configurations of some state-space models.
        let text = text.replace("-Infinity", "null").replace("Infinity", "null");
        let text = text.replace(": NaN", ": null");
        serde_json::from_str(&text)
            .map_err(|error| Error::recipe(format!("the {file} of `{name}` is damaged: {error}")))
    }
}

fn load_tokenizer(
    (file, configs): &(PathBuf, TokenizerConfigs),
    spelled: SpecialText,
) -> Result<Arc<Tokenizer>> {
    let tokenizer = Tokenizer::from_file(file, configs, spelled);
    tokenizer.map(Arc::new).map_err(|error| Error::recipe(error.to_string()))
}

/// A tokenizer's failure on one text.
pub fn text_error(error: TokenizerError) -> Error {
    Error::data(error.to_string())
}
