//! What decides a data set's bytes, and whether a folder was begun with the same.

use std::path::absolute;

use feedmill_core::random::{Key, hash};
use feedmill_core::{Element, Error, Record, Result, Value, with_items};
use feedmill_engine::cursor::{Hex, MOST};
use feedmill_engine::fingerprint::Fingerprint;
use feedmill_engine::{Loader, Options};
use feedmill_formats::write::{Manifest, ShardFormat, Tokens};
use feedmill_op::assets::Model;
use feedmill_op::source::FileStamps;
use feedmill_op::{Action, Builder, Callee, Literal, Step};
use feedmill_storage::expand_home;
use serde::{Deserialize, Serialize};

use super::Target;
use super::stamp::{Stamp, out_of_date};
use crate::Pipeline;

/// The records, or else the bytes, from which the columns are settled.
const SAMPLE: (usize, usize) = (4096, 8 << 20);

/// A shard is put together in memory, and is uploaded in one request.
const MOST_SHARD_BYTES: u64 = 1 << 30;

/// Steps after which `input_ids` still holds whole documents.
const KEEP_DOCUMENTS: [&str; 12] = [
    "cache",
    "cast",
    "drop",
    "holdout",
    "keep",
    "rename",
    "repeat",
    "shuffle",
    "skip",
    "take",
    "where",
    "wrap_document",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteSettings {
    seed: Hex,
    pub lanes: usize,
    pub shard_bytes: u64,
    /// The fingerprint that a loader's state holds.
    pipeline: Fingerprint,
    /// A hash of the first records. It shows what a fingerprint cannot: another function under the
    /// same name, or other content in files of the same sizes.
    sample: Hex,
    /// Whether the lanes are dealt as they are today. A write that an earlier release began is not.
    #[serde(default)]
    stratified: bool,
    /// Set for a cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamp: Option<Stamp>,
}

/// The pipeline without a last `batch`, and ending after `take` records.
pub fn of_records(pipeline: &Pipeline, take: Option<u64>) -> Result<Pipeline> {
    let mut pipeline = pipeline.clone();
    pipeline.0.steps.pop_if(|step| step.name() == "batch");
    if let Some(batch) = pipeline.steps.iter().find(|step| step.name() == "batch") {
        return Err(batch.mark(batched()));
    }
    let take = take.map_or(String::new(), |n| format!("take({n})"));
    Ok(pipeline.then(&Pipeline::parse(&take)?))
}

/// Adds the steps that `format` needs, and gives the size of the ids' vocabulary if it needs that.
///
/// Megatron adds no token to a document, so it is stored with its start and end. Sentences are for
/// BERT and T5, whose data sets do add theirs.
pub fn suit_format(pipeline: &mut Pipeline, format: ShardFormat) -> Result<Option<usize>> {
    let tokens = if format == ShardFormat::Megatron { tokens(&pipeline.steps)? } else { None };
    let Some(model) = tokens.map(|tokens| Model::load(&tokens.model)).transpose()? else {
        return Ok(None);
    };
    let names = pipeline.step_names();
    if !names.iter().any(|name| ["wrap_document", "split_sentences"].contains(name)) {
        *pipeline = pipeline.then(&Pipeline::parse(&feedmill_ops::wrapping_step(&model)?)?);
    }
    Ok(Some(model.tokenizer().vocab_size()))
}

fn batched() -> Error {
    Error::recipe("a data set holds records, and here come batches")
        .hint("leave `batch` out, and put it after the `read` of the data set")
}

/// Refuses a `folder` below one that `steps` read, where the shards would be taken for input.
pub fn check_apart(steps: &[Step], folder: &str) -> Result<()> {
    let holds = |path: &str| -> Option<bool> {
        let (path, folder) =
            (absolute(expand_home(path)).ok()?, absolute(expand_home(folder)).ok()?);
        let below = folder.strip_prefix(path).ok()?;
        // Neither a hidden folder nor `..` is read.
        Some(below.iter().all(|name| !name.as_encoded_bytes().starts_with(b".")))
    };
    for step in steps {
        for (at, arg) in step.args.iter().enumerate() {
            if let Literal::Pipeline(part) = &arg.value {
                check_apart(&part.steps, folder)?;
            }
            let is_paths = arg.name.as_deref().map_or(at == 0, |name| name == "paths");
            let paths = arg.value.items().unwrap_or(std::slice::from_ref(&arg.value));
            if step.name() == "read"
                && is_paths
                && paths.iter().filter_map(Literal::as_str).any(|path| holds(path) == Some(true))
            {
                let error = Error::recipe("the folder to write to lies inside one that is read");
                return Err(step.mark(error.hint("write elsewhere, or name the files by a glob")));
            }
        }
    }
    Ok(())
}

/// Names the source of the loader's last record.
pub fn locate(error: Error, loader: &Loader) -> Error {
    loader.origins().into_iter().flatten().take(1).fold(error.in_step("write"), Error::at)
}

/// A pipeline that has been run on its first records.
pub struct FirstRecords<'a> {
    pipeline: &'a Pipeline,
    target: &'a Target,
    loader: Loader,
    sample: Vec<Record>,
    recipe: WriteSettings,
    /// Whether the number of lanes was asked for.
    lanes_given: bool,
}

impl<'a> FirstRecords<'a> {
    pub fn run(
        pipeline: &'a Pipeline,
        options: &Options,
        target: &'a Target,
    ) -> Result<FirstRecords<'a>> {
        if !(1..=MOST_SHARD_BYTES).contains(&target.shard_bytes) {
            return Err(Error::recipe("`shard_bytes` must be from 1 to 2^30"));
        }
        let alone = Options { rank: 0, world_size: 1, lanes: None, ..options.clone() };
        let mut loader = Loader::new(pipeline, alone)?;
        if !loader.is_finite() {
            let error = Error::recipe("an endless pipeline cannot be written");
            return Err(error.hint("leave `repeat` out, or end the pipeline with `take`"));
        } else if loader.is_batched() {
            return Err(batched());
        }
        let (mut sample, mut bytes) = (Vec::new(), 0);
        while sample.len() < SAMPLE.0 && bytes < SAMPLE.1 {
            let Some(record) = loader.next_batch()? else { break };
            bytes += record.weight();
            sample.push(record);
        }
        if sample.is_empty() {
            return Err(Error::recipe("the pipeline gives no record to write"));
        }
        let recipe = WriteSettings {
            seed: Hex(options.seed),
            lanes: options.lanes.unwrap_or(options.world_size),
            shard_bytes: target.shard_bytes,
            pipeline: loader.fingerprint().clone(),
            sample: Hex(sample.iter().fold(Key(0), digest_record).0),
            stratified: !options.first_order,
            stamp: None,
        };
        let lanes_given = options.lanes.is_some();
        Ok(FirstRecords { pipeline, target, loader, sample, recipe, lanes_given })
    }

    /// The manifest with which a data set of this recipe begins.
    pub fn manifest(
        &self,
        vocabulary: Option<usize>,
        stamps: Option<&FileStamps>,
    ) -> Result<Manifest> {
        let format = self.target.format;
        let fields =
            format.fields(&self.sample, vocabulary).map_err(|error| error.in_step("write"))?;
        let recipe = WriteSettings { stamp: stamps.map(Stamp::new), ..self.recipe.clone() };
        let recipe = serde_json::to_value(recipe).expect("it holds only numbers and text");
        let mut manifest = Manifest::new(format, fields, recipe);
        if self.sample[0].get("input_ids").is_some() {
            manifest.tokens = tokens(&self.pipeline.steps)?;
        }
        Ok(manifest)
    }

    /// The recipe of `manifest`, if it is this one.
    pub fn agree(&self, manifest: &Manifest, stamps: Option<&FileStamps>) -> Result<WriteSettings> {
        let saved = WriteSettings::deserialize(&manifest.recipe).ok();
        let saved = saved.filter(|saved| (1..=MOST).contains(&saved.lanes));
        let saved = saved.ok_or_else(|| Error::data("the manifest's recipe is damaged"))?;
        saved.check_steps(&self.loader)?;
        let own = &self.recipe;
        Err(another(if manifest.format != self.target.format {
            format!("its format is `{}`", manifest.format.name())
        } else if saved.seed != own.seed {
            format!("its seed is {}", saved.seed.0)
        } else if saved.lanes != own.lanes && self.lanes_given {
            format!("its `lanes` is {}", saved.lanes)
        } else if saved.shard_bytes != own.shard_bytes {
            format!("its `shard_bytes` is {}", saved.shard_bytes)
        } else if saved.sample != own.sample {
            "its first records are others".into()
        } else if let Some(change) = saved.stamp.zip(stamps).and_then(|(was, is)| was.change(is)) {
            return Err(out_of_date(&change));
        } else {
            return Ok(saved);
        }))
    }
}

impl WriteSettings {
    /// Whether the data set of `manifest` was begun in the order of version 1.
    pub fn has_first_order(manifest: &Manifest) -> bool {
        WriteSettings::deserialize(&manifest.recipe).is_ok_and(|saved| !saved.stratified)
    }

    /// Checks that `loader` has these steps, files and tokenizers.
    pub fn check_steps(&self, loader: &Loader) -> Result<()> {
        loader.check_fingerprint(&self.pipeline).map_err(|error| another(error.cause().into()))
    }
}

fn another(difference: String) -> Error {
    Error::recipe(format!("the folder holds a data set of another recipe: {difference}"))
        .hint("write to a new folder, or delete this one")
}

/// The tokenizer whose documents `steps` leave in `input_ids`, if they do.
pub fn tokens(steps: &[Step]) -> Result<Option<Tokens>> {
    let keeps = |step: &&Step| {
        KEEP_DOCUMENTS.contains(&step.name()) || matches!(step.callee, Callee::Function(_))
    };
    let last = steps.iter().rfind(|step| !keeps(step));
    let Some(step) = last.filter(|step| matches!(step.name(), "encode" | "read" | "mix")) else {
        return Ok(None);
    };
    let mut builder = Builder::default();
    let Action::Mix(mix) = step.build(&mut builder)? else {
        return Ok(builder.ids.tokenizer());
    };
    let mut all = Vec::new();
    for (arg, branch) in step.args.iter().zip(&mix.branches) {
        if let Literal::Pipeline(part) = &arg.value
            && branch.weight > 0.0
        {
            let Some(own) = tokens(&part.steps)? else { return Ok(None) };
            all.push(own);
        }
    }
    all.dedup_by(|next, last| next.digest == last.digest);
    Ok(all.pop().filter(|_| all.is_empty()))
}

pub(crate) fn digest_record(key: Key, record: &Record) -> Key {
    record.iter().fold(key.with(0), |key, (name, value)| digest(key.named(name), value))
}

pub(crate) fn digest(key: Key, value: &Value) -> Key {
    match value {
        Value::Null => key.with(0),
        Value::Bool(value) => key.with(u64::from(*value)),
        Value::Int(value) => key.with(*value as u64),
        Value::Float(value) => key.with(value.to_bits()),
        Value::Text(text) => key.named(text),
        Value::Bytes(bytes) => key.with(hash(bytes)),
        Value::Array(array) => with_items!(array.data(), items => {
            items.iter().fold(key, |key, item| key.with(item.to_f64().to_bits()))
        }),
        Value::List(items) => items.iter().fold(key.with(items.len() as u64), digest),
        Value::Record(record) => digest_record(key, record),
    }
}
