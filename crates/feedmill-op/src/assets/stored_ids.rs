//! Lets the text ops take stored ids in place of the text that a record lacks.

use std::ops::ControlFlow;
use std::sync::Arc;

use feedmill_core::{Error, Fields, Record, Result, Value};
use feedmill_formats::write::{Tokens, Written};
use feedmill_storage::Object;

use crate::assets::Model;
use crate::kinds::Map;
use crate::source::{Source, scan};
use crate::tally::Tally;

const INPUT_IDS: &str = "input_ids";

/// Which tokenizers made the `input_ids` that reach a step.
#[derive(Clone, Default)]
pub struct Ids {
    /// For each source, the one that its manifest names, if it has any.
    tokenizers: Vec<Option<Tokens>>,
    sources: Vec<Arc<dyn Source>>,
    /// The ops so far that only choose among the fields.
    choices: Vec<Arc<dyn Map>>,
    /// Whether some source has ids and no text, once that has been looked for.
    has_bare_ids: Option<bool>,
    /// The last tokenizer's name, and how many ids it has.
    vocabulary: Option<(String, usize)>,
}

/// Whether the record has ids in the field `text`, or lacks that field and has `input_ids`.
pub fn holds_ids(record: &Record, text: &str) -> bool {
    match record.find(text) {
        Some(Value::List(items)) if items.is_empty() => text == INPUT_IDS,
        Some(value @ (Value::List(_) | Value::Array(_))) => value.is_numeric(),
        Some(_) => false,
        None => record.get(INPUT_IDS).is_some(),
    }
}

/// Whether the first good record of `source` [holds ids](holds_ids).
fn starts_with_ids(source: &dyn Source, text: &str) -> Result<bool> {
    if source.holds_only_ids() {
        return Ok(true);
    }
    let wanted = &Fields::NONE.with(text).with(INPUT_IDS);
    let first = scan(source, &source.layout(), wanted, |piece, _| {
        let decode = |entry| source.decode((piece, entry), wanted, &mut Tally::default()).ok();
        let is_ids = piece.entries.iter().find_map(decode).map(|row| holds_ids(&row.record, text));
        Ok(if piece.entries.is_empty() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(is_ids == Some(true))
        })
    });
    Ok(first.map_err(|error| error.in_step("read"))? == Some(true))
}

/// Ends the digest of ids for which text was allowed to spell control tokens.
const SPECIAL: &str = "+special";

fn tokens_of(model: &Model, special: bool) -> Tokens {
    let digest =
        format!("{:016x}{}", model.tokenizer().digest(), if special { SPECIAL } else { "" });
    Tokens { model: model.name().into(), digest }
}

/// The digest of the tokenizer itself.
fn tokenizer_digest(tokens: &Tokens) -> &str {
    tokens.digest.trim_end_matches(SPECIAL)
}

impl Ids {
    /// Notes a `read` of `objects`, of which some may belong to the `written` data sets.
    pub fn read(&mut self, written: &[Written], objects: &[Object]) {
        self.tokenizers.extend(written.iter().map(|set| set.manifest.tokens.clone()));
        let known: usize = written.iter().flat_map(|set| &set.shards).map(Vec::len).sum();
        self.tokenizers.extend((objects.len() > known).then_some(None));
    }

    pub(crate) fn note_source(&mut self, source: &Arc<dyn Source>) {
        self.sources.push(Arc::clone(source));
    }

    pub(crate) fn note_map(&mut self, op: &Arc<dyn Map>) {
        self.choices.extend(op.passes_ids().then(|| Arc::clone(op)));
    }

    /// Notes the sources of a pipeline that is mixed in.
    pub fn join(&mut self, other: Ids) {
        self.vocabulary = self.vocabulary.take().or(other.vocabulary);
        // Records in memory are a source too.
        self.tokenizers.extend(other.tokenizers.is_empty().then_some(None));
        self.tokenizers.extend(other.tokenizers);
        self.sources.extend(other.sources);
        self.choices.extend(other.choices);
    }

    /// Has `id` end each document, in files of ids that do not say where their documents are.
    pub fn end_documents_with(&self, id: i32) {
        self.sources.iter().for_each(|source| source.end_documents_with(id));
    }

    /// Whether any source has ids that stand for the field `text`. It may read their first records.
    pub fn are_stored(&mut self, text: &str) -> Result<bool> {
        if text == INPUT_IDS || self.tokenizers.iter().any(Option::is_some) {
            return Ok(true);
        }
        if self.has_bare_ids.is_none() {
            let text = if self.choices.iter().all(|op| op.passes(text)) { text } else { INPUT_IDS };
            let mut found = self.sources.iter().map(|source| starts_with_ids(&**source, text));
            self.has_bare_ids =
                Some(found.find(|it| !matches!(it, Ok(false))).transpose()?.is_some());
        }
        Ok(self.has_bare_ids == Some(true))
    }

    /// Notes that `model` encodes the field `text`. Returns what it is to do with ids that come instead.
    pub fn encode(&mut self, model: &Model, text: &str, special: bool) -> Result<Stored> {
        let (own, are_stored) = (tokens_of(model, special), self.are_stored(text)?);
        let sources = std::mem::replace(&mut self.tokenizers, vec![Some(own.clone())]);
        self.vocabulary = Some((own.model.clone(), model.tokenizer().vocab_size()));
        let mut stored = sources.iter().flatten();
        let is_spelt_out = special && stored.clone().any(|theirs| theirs.digest != own.digest);
        Ok(match stored.find(|theirs| tokenizer_digest(theirs) != tokenizer_digest(&own)) {
            Some(Tokens { model: theirs, .. }) => Stored::Foreign(
                Error::recipe(format!(
                    "the stored ids are from the tokenizer of `{theirs}`, and that of `{}` differs",
                    own.model
                ))
                .hint(
                    "use the same model, or write the ids again from the text; to keep a \
                     tokenizer.json's own settings, name that file in place of its model",
                ),
            ),
            None if is_spelt_out => Stored::Foreign(
                Error::recipe("the ids were stored without `special=True`, so any control tokens in them are spelt out")
                    .hint("write them again from the text, with `encode(..., special=True)`"),
            ),
            None if are_stored => Stored::Usable,
            None => Stored::Unknown,
        })
    }

    /// The name of the tokenizer that last encoded the text, and how many ids it has.
    pub fn vocabulary(&self) -> Option<&(String, usize)> {
        self.vocabulary.as_ref()
    }

    /// The one tokenizer of all sources, if there is one.
    pub fn tokenizer(&self) -> Option<Tokens> {
        let first = self.tokenizers.first()?.clone()?;
        let agrees =
            |other: &Option<Tokens>| other.as_ref().is_some_and(|o| o.digest == first.digest);
        self.tokenizers.iter().all(agrees).then_some(first)
    }
}

/// What `encode` makes of a record that has ids and no text.
#[derive(Clone)]
pub enum Stored {
    /// The sources have text, so it is an error that this record's is missing.
    Unknown,
    /// They go on as they are, if they lie within the vocabulary.
    Usable,
    /// They are another tokenizer's, and this is the error.
    Foreign(Error),
}
