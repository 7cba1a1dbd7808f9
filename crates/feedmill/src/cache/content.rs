//! What a cache stores of its records, in which format, and in how many lanes.

use feedmill_core::{Array, DType, Name, Record, Result, Value};
use feedmill_engine::plan::SMALL_SOURCE_BYTES;
use feedmill_op::source::Layout;
use feedmill_op::{Action, Node, Quoted, Step, join};

use crate::Pipeline;
use crate::write::ShardFormat;

/// The tasks that take a document's ids in place of its text.
const TASKS_ON_IDS: [&str; 5] = ["albert", "bert", "causal_lm", "masked_lm", "span_corruption"];

/// The steps that use no field.
const STREAM_STEPS: [&str; 5] = ["limits", "repeat", "shuffle", "skip", "take"];

/// The fields that those tasks read beside the ids.
const WITH_IDS: [&str; 7] = [
    "labels",
    "loss_mask",
    "label_mask",
    "completion_mask",
    "assistant_masks",
    "sentence_ends",
    "word_starts",
];

const MOST_LANES: u64 = 1024;

/// One way to store the records.
#[derive(Clone)]
pub struct Content {
    /// The steps whose records are written.
    pub steps: Pipeline,
    pub format: ShardFormat,
    /// The hidden folder that it goes to if the cache's folder holds the other content.
    pub aside: &'static str,
}

impl Content {
    /// Every field. The `first` record stands for all.
    pub fn whole(steps: &Pipeline, first: &Record) -> Content {
        let are_arrays = first.iter().all(|(_, value)| matches!(value, Value::Array(_)));
        let are_ids = are_arrays && first.get("input_ids").is_some();
        let format = if are_ids { ShardFormat::Npy } else { ShardFormat::Parquet };
        Content { steps: steps.clone(), format, aside: ".records" }
    }

    /// Only the ids and what goes with them. `size` is that of the vocabulary that encoded them here.
    pub fn ids(steps: &Pipeline, first: &Record, size: Option<usize>) -> Result<Content> {
        let list = |name: &str| first.get(name)?.clone().as_list().map(Array::dtype);
        // Ids from elsewhere may have padding.
        let others = WITH_IDS.into_iter().chain(size.is_none().then_some("attention_mask"));
        let names = ["input_ids"].into_iter().chain(others.filter(|name| list(name).is_some()));
        let is_narrow = match size {
            Some(size) => DType::U16.holds(size as i64 - 1),
            None => list("input_ids") == Some(DType::U16),
        };
        let (names, dtype) = (join(names.map(Quoted)), if is_narrow { "uint16" } else { "int32" });
        let more = Pipeline::parse(&format!("keep({names}) | cast({dtype:?}, key=\"input_ids\")"))?;
        Ok(Content { steps: steps.then(&more), format: ShardFormat::Npy, aside: ".ids" })
    }
}

/// If the `later` steps start with a task that can take ids, the field that has its text.
pub fn text_of_task<'a>(mut later: impl Iterator<Item = &'a Step>) -> Option<Name> {
    let is_among = |step: &Step, names: &[&str]| names.iter().any(|name| step.is_builtin(name));
    let task = later.find(|step| !is_among(step, &STREAM_STEPS))?;
    is_among(task, &TASKS_ON_IDS).then(|| task.arg("key"))?
}

/// Whether the ids that `nodes` make are those of the field `text`, as far as they say.
pub fn encodes(nodes: &[Node], text: &Name) -> bool {
    let encoded = nodes.iter().rev().find_map(|node| node.schema.last_step.encoded.as_ref());
    encoded.is_none_or(|(field, _)| field == text)
}

/// How many lanes a new cache of `nodes` has. That decides the order of its records, so it follows
/// from the files and never from the ranks. Each lane costs a start, so their size grows too.
pub fn lanes(nodes: &[Node]) -> usize {
    let mut sources = Vec::new();
    if !divides(nodes, &mut sources) {
        return 1;
    }
    let total: u64 = sources.iter().map(|(bytes, _)| bytes).sum();
    let most = |(bytes, layout): &(u64, Layout)| match layout {
        Layout::Streams(_) if total <= SMALL_SOURCE_BYTES => 1,
        Layout::Streams(parts) if *bytes > SMALL_SOURCE_BYTES => parts.len() as u64 / 2,
        _ => MOST_LANES,
    };
    sources.iter().map(most).fold((total >> 18).isqrt(), u64::min).clamp(1, MOST_LANES) as usize
}

/// Whether several lanes of `nodes` give the records of one. Lists the size and layout of each source.
fn divides(nodes: &[Node], sources: &mut Vec<(u64, Layout)>) -> bool {
    nodes.iter().all(|node| match &node.action {
        Action::Source(source) => {
            sources.push((source.listing().iter().map(|(_, size)| size).sum(), source.layout()));
            true
        }
        Action::Mix(mix) => {
            !mix.stops_first && mix.weighted().all(|it| divides(&it.nodes, sources))
        }
        Action::Take(_) | Action::Skip(_) => false,
        _ => true,
    })
}
