//! Lets the text ops take the ids of a written data set in place of the text that it lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::Error;
use feedmill_formats::write::{Tokens, Written};
use feedmill_storage::Object;

use crate::assets::Model;

/// Which tokenizers made the `input_ids` that reach a step.
#[derive(Clone, Default)]
pub struct Ids {
    /// For each source, the one that its manifest names, if it has any.
    sources: Vec<Option<Tokens>>,
    /// The pipelines of a `mix` that have no such source.
    unvouched: Vec<Unvouched>,
    /// Whether one `read` has files with such a manifest and files without.
    blended: bool,
    /// The last tokenizer's name, and how many ids it has.
    vocabulary: Option<(String, usize)>,
}

/// Learns whether a step after a `mix` takes stored ids, which this pipeline's must not pass for.
#[derive(Clone, Default)]
pub struct Unvouched(Arc<AtomicBool>);

impl Unvouched {
    /// Whether a later step would take them for stored ids.
    pub fn would_pass(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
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
        self.sources.extend(written.iter().map(|set| set.manifest.tokens.clone()));
        let known: usize = written.iter().flat_map(|set| &set.shards).map(Vec::len).sum();
        self.sources.extend((objects.len() > known).then_some(None));
        self.blended = self.are_stored() && self.sources.iter().any(Option::is_none);
    }

    /// Notes the sources of a pipeline that is mixed in. Returns its mark, if it has no stored ids.
    pub fn join(&mut self, other: Ids) -> Option<Unvouched> {
        let mark = (!other.are_stored()).then(Unvouched::default);
        self.unvouched.extend(other.unvouched.into_iter().chain(mark.clone()));
        self.blended |= other.blended;
        self.vocabulary = self.vocabulary.take().or(other.vocabulary);
        // Records in memory are a source too.
        self.sources.extend(other.sources.is_empty().then_some(None));
        self.sources.extend(other.sources);
        mark
    }

    /// Notes that `model` encodes the text. Returns what it is to do with ids that come instead.
    pub fn encode(&mut self, model: &Model, special: bool) -> Stored {
        let own = tokens_of(model, special);
        let sources = std::mem::replace(&mut self.sources, vec![Some(own.clone())]);
        let (unvouched, blended) =
            (std::mem::take(&mut self.unvouched), std::mem::take(&mut self.blended));
        self.vocabulary = Some((own.model.clone(), model.tokenizer().vocab_size()));
        let mut stored = sources.iter().flatten();
        let is_spelt_out = special && stored.clone().any(|theirs| theirs.digest != own.digest);
        match stored.find(|theirs| tokenizer_digest(theirs) != tokenizer_digest(&own)) {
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
            None if blended => Stored::Foreign(
                Error::recipe("only some of the files say which tokenizer their ids are from")
                    .hint("`read` the written data set on its own, and `mix` it with the others"),
            ),
            None if sources.iter().any(Option::is_some) => {
                unvouched.iter().for_each(|mark| mark.0.store(true, Ordering::Relaxed));
                Stored::Usable
            }
            None => Stored::Unknown,
        }
    }

    /// The name of the tokenizer that last encoded the text, and how many ids it has.
    pub fn vocabulary(&self) -> Option<&(String, usize)> {
        self.vocabulary.as_ref()
    }

    /// Whether any source has ids that stand for its text.
    pub fn are_stored(&self) -> bool {
        self.sources.iter().any(Option::is_some)
    }

    /// The one tokenizer of all sources, if there is one.
    pub fn tokenizer(&self) -> Option<Tokens> {
        let first = self.sources.first()?.clone()?;
        let agrees =
            |other: &Option<Tokens>| other.as_ref().is_some_and(|o| o.digest == first.digest);
        self.sources.iter().all(agrees).then_some(first)
    }
}

/// What `encode` makes of a record that has ids and no text.
#[derive(Clone)]
pub enum Stored {
    /// Nothing says where they are from, so it is an error that the text is missing.
    Unknown,
    /// They are this tokenizer's, and go on as they are.
    Usable,
    /// They may be another tokenizer's, and this is the error.
    Foreign(Error),
}
