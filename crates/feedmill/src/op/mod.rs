//! What an op is: its declaration, and the traits through which the engine runs it.

mod args;
mod cut;
mod declare;
mod draft;
mod ids;
mod image;
mod keys;
mod row;
mod scaling;
pub(crate) mod tokens;
mod types;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_core::random::{Key, Rng};
use feedmill_core::{DType, Fields, Limits, Name, Record, Result};
use feedmill_text::tokenizer::SentencePieceLibrary;
use smallvec::SmallVec;

pub(crate) use self::args::Args;
pub(crate) use self::cut::{Cuts, Cutter, Cutting, Document, Tokens};
pub(crate) use self::declare::{Build, builds_itself, declare, keyword};
pub use self::declare::{Param, Role, Spec};
pub(crate) use self::draft::{Column, Draft, TokenRow};
pub(crate) use self::ids::TokenIds;
pub use self::image::ImageOp;
pub(crate) use self::image::Stage;
pub(crate) use self::keys::Keys;
pub(crate) use self::row::{DraftOp, OnRows, RowOp};
pub(crate) use self::scaling::{Arguments, Span};
pub(crate) use self::types::{
    DictionaryName, FolderPath, FromArg, Keywords, ModelName, Names, OneOrMany, Paths, Positive,
    Probability, choices, from_arg,
};
use crate::dictionary::{self, Dictionary};
use crate::model::Model;
use crate::ops::Ids;
use crate::plan::ImageRun;
use crate::published::SentencePiece;
use crate::recipe::Arg;
use crate::report::Report;
use crate::source::Source;
use crate::state::{PathHashes, Upgrade};
use crate::tally::Tally;
use crate::trace::Vocabulary;

/// What the planner may assume of an op.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// It draws random numbers.
    pub random: bool,
    /// It drops records.
    pub filters: bool,
    /// It may follow `batch`.
    pub takes_batches: bool,
    /// It works on any row that a group op makes, so it can wait until the row's batch is written.
    pub deferrable: bool,
}

/// What a running op may use.
pub struct Context<'a> {
    /// Names the draws of this op on this record, in this epoch.
    pub key: Key,
    /// The counts that `stats()` reports.
    pub tally: &'a mut Tally,
    /// For an op whose draws in one epoch depend on those in another.
    pub visit: Visit,
    /// See [`Geometry::mends_rows`](crate::Geometry::mends_rows).
    pub(crate) mends_rows: bool,
}

/// One of the times that an op sees a record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Visit {
    /// The epoch, from 0.
    pub epoch: u64,
    /// The seed, the op's key and the record's id.
    pub(crate) parts: [u64; 3],
}

impl Visit {
    /// Names draws of this op on this record that are the same in every epoch.
    pub fn lasting_key(&self) -> Key {
        self.parts.into_iter().fold(Key(0), Key::with)
    }
}

impl Context<'_> {
    /// This op's draws for this record.
    pub fn rng(&self) -> Rng {
        self.key.rng()
    }
}

/// Whether a record goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It does.
    Keep,
    /// It is filtered out.
    Drop,
}

impl From<bool> for Verdict {
    fn from(keep: bool) -> Verdict {
        if keep { Verdict::Keep } else { Verdict::Drop }
    }
}

/// An op on one record at a time. It must be pure: it may run twice on a record, on any thread.
pub trait RecordOp: Any + Send + Sync {
    /// Changes the record. An error states only the cause; the engine adds the step and the place.
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict>;

    /// The fields that must come in, for `later` to go out.
    fn needs(&self, later: Fields) -> Fields;

    /// What the planner may assume.
    fn traits(&self) -> Traits {
        Traits::default()
    }

    /// Wraps a run of calls to `apply`, for an op that takes a lock once for many records.
    fn around(&self, run: &mut dyn FnMut()) {
        run();
    }

    /// Whether the op hands this field on without a look, so that steps on it may be put off.
    ///
    /// By default that is read from `needs`, for an op that names the fields it reads.
    fn passes(&self, field: &str) -> bool {
        let reads = self.needs(Fields::NONE);
        reads != Fields::NONE
            && !reads.contains(field)
            && self.needs(Fields::NONE.with(field)).contains(field)
    }

    /// The op as a step on an image, which the planner can join with its neighbours.
    fn as_image(&self) -> Option<&ImageOp> {
        None
    }

    /// The type and the fields, if all that the op does is a cast that `batch` can do as it copies.
    fn as_cast(&self) -> Option<(DType, &[Name])> {
        None
    }

    /// The op as one on drafts, if it reads and writes nothing but their columns.
    #[doc(hidden)]
    fn on_drafts(self: Arc<Self>) -> Option<Arc<dyn DraftOp>> {
        None
    }
}

/// A user's function, which a step can call.
pub trait Function: Send + Sync {
    /// The step's name.
    fn name(&self) -> &str;

    /// The op for these arguments.
    fn bind(&self, args: &[Arg]) -> Result<Arc<dyn RecordOp>>;
}

/// A row that a group op made, and the indexes of the records that it came from.
pub(crate) type Made = (Record, SmallVec<[usize; 2]>);

/// An op that makes rows from a run of records.
pub(crate) trait GroupOp: Send + Sync {
    /// Checks one record and puts it in the form that `combine` counts on.
    fn prepare(&self, record: &mut Record) -> Result<()>;

    /// The rows for a group of prepared records. It may take their fields, to spare a copy.
    fn combine(&self, records: &mut [&mut Record], cx: &mut Context) -> Vec<Made>;

    /// The op as one whose rows can be written straight into a batch.
    fn as_cutter(&self) -> Option<&Arc<dyn Cutter>> {
        None
    }

    /// Offers rows from the whole source, to an op that may need one which its group lacks.
    fn offer(&self, _spares: &dyn Fn() -> crate::plan::Spares) {}

    /// Why those rows could not be read, if `combine` has tried. Its own rows are then void.
    fn failure(&self) -> Option<feedmill_core::Error> {
        None
    }

    /// The fields that must come in.
    fn needs(&self) -> Fields;

    /// The tokens in a full row, from which the size of a group follows.
    fn row_length(&self) -> usize;

    /// Whether `combine` draws random numbers.
    fn is_random(&self) -> bool;
}

/// What happens to a finite stream's last, short batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remainder {
    Keep,
    Drop,
    Pad,
}

/// What a step does, once its files and models are found.
#[derive(Clone)]
pub(crate) enum Action {
    Source(Arc<dyn Source>),
    Mix(Arc<[crate::plan::Branch]>),
    Record(Arc<dyn RecordOp>),
    Group(Arc<dyn GroupOp>),
    /// An op on whole batches, which waits for `batch` if it is written before it.
    OnBatches(Arc<dyn RecordOp>),
    /// Image ops that the planner joined.
    Images(Arc<ImageRun>),
    /// Stands for these steps.
    Preset(Vec<String>),
    Shuffle {
        buffer: Option<u64>,
        files: Option<usize>,
        /// Whether a later `take` or `skip` may pick other records each epoch.
        resample: bool,
    },
    Repeat(Option<u64>),
    Take(u64),
    Skip(u64),
    Cache {
        freeze: bool,
    },
    Batch {
        size: usize,
        remainder: Option<Remainder>,
    },
}

impl Action {
    pub fn record(op: impl RecordOp + 'static) -> Result<Action> {
        Ok(Action::Record(Arc::new(op)))
    }

    pub fn on_rows(op: impl RowOp) -> Result<Action> {
        Action::record(OnRows(op))
    }

    pub fn cutter(op: impl Cutter + 'static) -> Result<Action> {
        Ok(Action::Group(Arc::new(Cutting(Arc::new(op)))))
    }
}

/// A SentencePiece model's name, whose ids it gives, and its extra pieces.
type ModelSettings = (String, SentencePieceLibrary, Vec<String>);

/// What the steps of one pipeline share while they are built.
#[derive(Default)]
pub(crate) struct Builder {
    /// Each model loaded so far, so that its steps use one tokenizer.
    pub models: Vec<Arc<Model>>,
    /// Those, and the models of the other pipelines in a `mix`.
    pub loaded: Vec<Arc<Model>>,
    /// Each dictionary found so far, with its name.
    pub dictionaries: Vec<(String, Arc<Dictionary>)>,
    /// The digest of each other file that decides what a step gives.
    pub digests: Vec<u64>,
    /// Each of big_vision's SentencePiece models so far, with what it was loaded from.
    pub sentencepieces: Vec<(ModelSettings, Arc<SentencePiece>)>,
    /// Which tokenizers made the ids that reach the next step.
    pub ids: Ids,
    /// The commit of each data set that is read from the hub.
    pub commits: BTreeMap<String, String>,
    /// The one that the step being built has asked for.
    pub vocabulary: Option<Vocabulary>,
    /// What the `limits` steps say, which are built before all others.
    pub limits: Limits,
    /// The paths of the files that are read.
    pub paths: PathHashes,
    /// How the steps differ from what a state of version 1 means by them.
    pub upgrade: Upgrade,
    /// What the user should hear of.
    pub report: Report,
}

impl Builder {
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
        self.vocabulary = Some(Vocabulary::SentencePiece(Arc::clone(&model)));
        self.sentencepieces.push((wanted, Arc::clone(&model)));
        Ok(model)
    }

    pub fn dictionary(&mut self, DictionaryName(name): &DictionaryName) -> Result<Arc<Dictionary>> {
        let known = self.dictionaries.iter().find(|(other, _)| other == name).cloned();
        let found = known.as_ref().map_or_else(|| dictionary::find(name), |k| Ok(k.1.clone()))?;
        self.dictionaries.extend(known.is_none().then(|| (name.clone(), Arc::clone(&found))));
        self.vocabulary = Some(Vocabulary::Words(Arc::clone(&found)));
        Ok(found)
    }

    pub fn model(&mut self, name: &ModelName) -> Result<Arc<Model>> {
        let find = |all: &[Arc<Model>]| all.iter().find(|model| model.name() == name.0).cloned();
        let model = find(&self.loaded).map_or_else(|| Model::load(&name.0).map(Arc::new), Ok)?;
        for all in [&mut self.models, &mut self.loaded] {
            all.extend(find(all).is_none().then(|| Arc::clone(&model)));
        }
        self.vocabulary = Some(Vocabulary::Model(Arc::clone(&model)));
        Ok(model)
    }
}
