//! Makes a dictionary of a pipeline's most frequent words.
//!
//! Words are counted in what the loader hands over, and not by an op: ops also run on trial records
//! and on records that are read ahead and never used. Each thread keeps counts of its own, and their
//! sum does not depend on which thread saw what.

use std::sync::mpsc::{TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::ScopedJoinHandle;

use feedmill_core::wording::count;
use feedmill_core::{Error, Fields, Name, Record, Result, Value};
pub use feedmill_op::assets::{PendingFile, load_dictionary as load, share_dictionary as share};
use feedmill_op::{Arg, Context, Function, Map, Verdict};
use feedmill_ops::texts;
use feedmill_text::dictionary::WordCounts;
pub use feedmill_text::dictionary::{Blocklist, Dictionary, SpecialIds};

use crate::{Loader, Notice, Options, Pipeline};

/// About how many bytes of text a thread takes at a time.
const BUNDLE_BYTES: usize = 256 << 10;

/// Which words make the dictionary.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The field that holds the text, or a list of texts.
    pub key: Name,
    /// The most ids, the special ones included.
    pub size: usize,
    /// The special ids.
    pub special: SpecialIds,
}

/// How much of a corpus a dictionary knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// The records that were counted.
    pub records: u64,
    /// The bad records that were dropped.
    pub skipped: u64,
    /// The words in the corpus.
    pub words: u64,
    /// How many different ones there are.
    pub distinct: u64,
    /// How many of `words` the dictionary has an id for.
    pub known: u64,
}

/// The dictionary of the most frequent words in `pipeline`, by falling count and then by word.
///
/// `notify` hears of warnings and skipped records as they come up.
pub fn from_corpus(
    pipeline: &Pipeline,
    Selection { key, size, special }: Selection,
    options: Options,
    mut notify: impl FnMut(Notice),
) -> Result<(Dictionary, Coverage)> {
    let reserved = special.checked_count()?;
    if size <= reserved {
        let ids = count(reserved as u64, "special id");
        let cause = format!("a size of {size} leaves no room for a word after {ids}");
        return Err(Error::recipe(cause));
    }
    let pipeline = pipeline.then(&Pipeline::from_function(Arc::new(TextOf(key.clone()))));
    let mut loader = Loader::new(&pipeline, options.clone())?;
    if !loader.is_finite() {
        return Err(Error::recipe("the words of an endless pipeline cannot be counted")
            .hint("leave out `repeat`"));
    }
    let counts = count_words(options.thread_count(), || {
        options.poll_interrupt()?;
        let bundle = next_bundle(&mut loader);
        loader.notices().into_iter().for_each(&mut notify);
        bundle
    })?;
    let ranked = counts.most_frequent(size - reserved)?;
    if ranked.is_empty() {
        return Err(Error::data(format!("no record has a word in `{key}`")));
    }
    let tokens: Vec<_> = ranked.iter().map(|(word, _)| word.as_bytes()).collect();
    let tally = loader.stats().tally;
    let coverage = Coverage {
        records: tally.rows,
        skipped: tally.skipped,
        words: counts.total(),
        distinct: counts.distinct() as u64,
        known: ranked.iter().map(|(_, count)| count).sum(),
    };
    Ok((Dictionary::from_tokens(&tokens, special, Blocklist::default())?, coverage))
}

/// The next texts; none at the end.
fn next_bundle(loader: &mut Loader) -> Result<Vec<String>> {
    let (mut bundle, mut bytes) = (Vec::new(), 0);
    while bytes < BUNDLE_BYTES
        && let Some(record) = loader.next_batch()?
    {
        if let Some((_, Value::Text(text))) = record.into_iter().next() {
            bytes += text.len() + size_of::<String>();
            bundle.push(text);
        }
    }
    Ok(bundle)
}

/// Counts the bundles that `next` gives. The caller's thread takes those that no other has room for.
fn count_words(
    threads: usize,
    mut next: impl FnMut() -> Result<Vec<String>>,
) -> Result<WordCounts> {
    let (sender, receiver) = sync_channel::<Vec<String>>(2 * (threads - 1));
    let receiver = Mutex::new(receiver);
    let help = || {
        let mut counts = WordCounts::default();
        let bundles = std::iter::from_fn(|| receiver.lock().ok()?.recv().ok());
        bundles.flatten().for_each(|text| counts.add(&text));
        counts
    };
    std::thread::scope(|scope| {
        // Owned here, so that an early return also ends the other threads.
        let sender = sender;
        let start =
            |_| std::thread::Builder::new().name("feedmill-count".into()).spawn_scoped(scope, help);
        let others = (1..threads).map(start).collect::<Result<Vec<_>, _>>();
        let others =
            others.map_err(|error| Error::recipe(format!("cannot start a thread: {error}")))?;
        let mut counts = WordCounts::default();
        while let Some(bundle) = Some(next()?).filter(|bundle| !bundle.is_empty()) {
            if let Err(TrySendError::Full(bundle) | TrySendError::Disconnected(bundle)) =
                sender.try_send(bundle)
            {
                bundle.iter().for_each(|text| counts.add(text));
            }
        }
        drop(sender);
        let mut parts: Vec<_> = others.into_iter().map(finished).chain([counts]).collect();
        while parts.len() > 1 {
            let pairs = parts.split_off(parts.len() % 2);
            let mut pairs = pairs.into_iter();
            let merges = std::iter::from_fn(|| pairs.next().zip(pairs.next()));
            let merges: Vec<_> = merges.map(|(a, b)| scope.spawn(|| a.merge(b))).collect();
            parts.extend(merges.into_iter().map(finished));
        }
        Ok(parts.pop().unwrap_or_default())
    })
}

fn finished(thread: ScopedJoinHandle<WordCounts>) -> WordCounts {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Leaves of a record only the text to count. As a step, it gets the engine's checks and errors.
#[derive(Clone)]
struct TextOf(Name);

impl Function for TextOf {
    fn name(&self) -> &str {
        "vocab"
    }

    fn bind(&self, _: &[Arg]) -> Result<Arc<dyn Map>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Map for TextOf {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        if !matches!(record.get(&self.0), Some(Value::Text(_))) {
            record.set(self.0.clone(), texts(record, &self.0)?.join(" "));
        }
        record.retain(|name| *name == self.0);
        Ok(Verdict::Keep)
    }

    fn needs(&self, _: Fields) -> Fields {
        Fields::NONE.with(&self.0)
    }
}
