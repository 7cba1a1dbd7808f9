//! Random corpora and random pipelines, small enough to run by the hundred.
//!
//! No word occurs twice in a corpus, so a token's id tells exactly where it came from.

use std::fmt::Write as _;
use std::sync::Arc;

use feedmill::dictionary::{Dictionary, SpecialIds, share};
use feedmill::{Geometry, Loader, OnError, Options, Pipeline, Record, Value};
use feedmill_core::random::Key;
use proptest::prelude::*;
use proptest::sample::select;
use tempfile::TempDir;

use crate::formats::{self, Document, FORMATS};

const SPECIAL: [&str; 6] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "."];

/// Steps that pack two fields of the user's beside the ids.
pub const CARRYING: &str = "encode(MODEL, word_starts=True) | rename(weight='word_starts') \
    | copy('input_ids', 'labels') | keep('input_ids', 'labels', 'weight') | pack(12, end=[3]) \
    | causal_labels | pad_row(12) | drop('document_lengths')";

/// Each text as the answer to a full stop, in packed rows. A language model refuses images.
const CHAT: &str = "drop('image') | setdefault('prompt', '.') | rename(completion='text') \
    | chat(TUNED, length=40)";

const PREFERENCE: &str = "drop('image') | setdefault('prompt', '.') | setdefault('rejected', '.') \
    | rename(chosen='text') | preference(TUNED, length=24, overlong='drop')";

/// The files of a model beside its vocabulary: a Llama that is tuned on conversations.
const TUNED: [(&str, &str); 3] = [
    ("config.json", r#"{"model_type": "llama"}"#),
    ("tokenizer_config.json", r#"{"tokenizer_class": "BertTokenizer"}"#),
    (
        "chat_template.jinja",
        "{% for m in messages %}{{ m.content }}{{ '[CLS]' if m.role == 'user' else '[SEP]' }}{% endfor %}",
    ),
];

/// A geometry's `strata` and `least_share`: the order of version 1, today's, and that of a small source.
const ORDERS: [(usize, [u64; 2]); 5] =
    [(0, [0, 0]), (1, [0, 0]), (3, [0, 0]), (16, [0, 0]), (16, [8, 200])];

#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    /// The documents in each file.
    pub files: Vec<usize>,
    /// One of [`FORMATS`].
    pub format: &'static str,
    /// Whether some records are bad.
    pub dirty: bool,
    /// The steps after `read`, with MODEL or TUNED for the tokenizer and WORDS for the dictionary.
    pub steps: Vec<&'static str>,
    /// Whether the steps up to the task run in each of two pipelines of a `mix`.
    pub mixed: bool,
    pub geometry: Geometry,
}

/// Any pipeline that is finite. With `counted`, it may hold `take` and `skip` anywhere, be a mix,
/// or have rows that [`contents`] cannot read.
pub fn cases(counted: bool) -> impl Strategy<Value = Case> {
    let counter =
        move |choices: &'static [&'static str]| select(if counted { choices } else { &[""] });
    let steps = (
        counter(&["", "", "skip(3)", "take(40)", "skip(2) | take(30)"]),
        select(&["", "", "where('id', '>', 4)", "holdout('train', 0.6, 'text')", "cache"][..]),
        select(&["", "shuffle(resample=True)", "shuffle(resample=True)"][..]),
        counter(&["", "", "", "skip(5)", "take(25)"]),
        select(
            [
                "keep('id')",
                "masked_lm(MODEL, length=16, whole_word=True)",
                "causal_lm(MODEL, length=12, packing='best_fit')",
                "causal_lm(MODEL, length=24, dtype='int32')",
                CHAT,
                CARRYING,
                PREFERENCE,
                "causal_lm(MODEL, length=24, fim=0.5)",
                "span_corruption(MODEL, length=16)",
                "word_lm(WORDS, length=6)",
                "masked_lm(MODEL, length=12, wrap='row', packing='none')",
                "bert(MODEL, length=20)",
                "albert(MODEL, length=20)",
            ][if counted { 0..13 } else { 0..5 }]
            .to_vec(),
        ),
        counter(&["", "", "", "skip(4)", "take(33)"]),
        select(
            [
                "batch(3, 'keep')",
                "repeat(2) | batch(4, 'keep')",
                "batch(5, 'keep') | repeat(2)",
                "repeat(3) | batch(2, 'pad')",
                "batch(3, 'drop') | repeat(2)",
                "batch(4, 'pad', pad='longest', multiple=4)",
                "repeat(2) | batch(tokens=60, remainder='keep')",
                "repeat(2) | skip(7) | take(50) | batch(3, 'keep')",
                "batch(2, 'keep') | skip(1) | take(9) | repeat(2)",
                "repeat(3) | batch(2, 'keep') | take(20)",
            ][if counted { 0..10 } else { 0..4 }]
            .to_vec(),
        ),
    );
    let geometry = (20..400u64, 300..4000u64, 100..1500u64, 1..4usize, select(&ORDERS[..]))
        .prop_map(|(block, window, group, streams, (strata, least_share))| Geometry {
            block,
            window,
            group,
            streams: [streams; 2],
            mends_rows: true,
            strata,
            least_share,
        });
    let files = (prop::collection::vec(prop_oneof![0..3usize, 0..40usize], 0..6), 40..80usize);
    (0..1000u64, files, select(FORMATS), any::<(bool, bool)>(), steps, geometry).prop_map(
        move |(
            seed,
            (mut files, last),
            format,
            (dirty, mixed),
            (a, b, c, d, mut e, f, g),
            mut geometry,
        )| {
            files.push(last);
            if b == "cache" || matches!(format, "images" | "coco") {
                (geometry.block, geometry.window) = (1, geometry.window / 60);
            } else if format.starts_with("tar") {
                // Its headers and padding make a record some forty times as large.
                (geometry.block, geometry.window) = (geometry.block * 40, geometry.window * 40);
                geometry.group *= 40;
            }
            // COCO has a list of texts, and these tasks take one.
            if format == "coco" && (e.contains("TUNED") || e.contains("fim=")) {
                e = "causal_lm(MODEL, length=24, dtype='int32')";
            }
            if g.contains("longest") || g.contains("tokens") {
                e = if e == "keep('id')" || e == PREFERENCE { CARRYING } else { e };
            }
            // After a mix, `repeat` cannot follow a step that counts.
            let mixed = mixed && counted && !g.ends_with("repeat(2)") && f.is_empty();
            Case { seed, files, format, dirty, mixed, steps: vec![a, b, c, d, e, f, g], geometry }
        },
    )
}

/// A case's files on disk, and its pipeline.
pub struct World {
    pub case: Case,
    pub pipeline: Pipeline,
    pub folder: TempDir,
    /// The tokenizer, as a recipe names it.
    pub model: String,
    _dictionary: Arc<Dictionary>,
}

impl World {
    pub fn new(case: Case) -> World {
        let folder = TempDir::new().unwrap();
        let (mut rng, mut words, mut id) = (Key(case.seed).rng(), 0, 0);
        let mut files = Vec::new();
        for &documents in &case.files {
            let mut file = Vec::new();
            for _ in 0..documents {
                let mut text = String::new();
                for _ in 0..1 + rng.below(4) {
                    for _ in 0..1 + rng.below(6) {
                        write!(text, " W{words}").unwrap();
                        words += 1;
                    }
                    text.push('.');
                }
                file.push(Document { id, text, bad: case.dirty && rng.chance(0.05) });
                id += 1;
            }
            files.push(file);
        }
        let data = folder.path().join("data");
        let read = formats::write(&data, case.format, &files);
        let words: Vec<_> = (0..words).map(|n| format!("w{n}")).collect();
        let sentinels = (0..4).map(|n| format!("<extra_id_{n}>"));
        let fim = ["prefix", "suffix", "middle"].map(|part| format!("<fim_{part}>"));
        let vocabulary =
            SPECIAL.map(String::from).into_iter().chain(words.clone()).chain(sentinels).chain(fim);
        let model = folder.path().join("vocab.txt");
        std::fs::write(&model, vocabulary.collect::<Vec<_>>().join("\n")).unwrap();
        let tuned = folder.path().join("tuned");
        std::fs::create_dir(&tuned).unwrap();
        std::fs::copy(&model, tuned.join("vocab.txt")).unwrap();
        TUNED.iter().for_each(|(name, text)| std::fs::write(tuned.join(name), text).unwrap());
        let special = SpecialIds { unk: Some(0), bos: Some(1), eos: Some(2) };
        let words: Vec<_> = words.iter().map(String::as_bytes).collect();
        let dictionary =
            Arc::new(Dictionary::from_tokens(&words, special, Default::default()).unwrap());
        let (own, later) = (case.steps[..5].join(" | "), case.steps[5..].join(" | "));
        let recipe = match case.mixed {
            true => format!("mix({read} | {own}, {read} | {own}, weights=[2, 1]) | {later}"),
            false => format!("{read} | {own} | {later}"),
        };
        let (model, name) = (format!("{model:?}"), format!("{:?}", share(&dictionary)));
        let recipe = recipe.replace("TUNED", &format!("{tuned:?}"));
        let pipeline =
            Pipeline::parse(&recipe.replace("MODEL", &model).replace("WORDS", &name)).unwrap();
        World { case, pipeline, folder, model, _dictionary: dictionary }
    }

    pub fn options(&self) -> Options {
        let (seed, geometry) = (self.case.seed, Some(self.case.geometry));
        Options { seed, geometry, threads: Some(2), errors: OnError::Skip, ..Options::default() }
    }

    pub fn load(&self, options: Options) -> Loader {
        Loader::new(&self.pipeline, options).unwrap()
    }

    /// A loader for each rank, resumed from `states` if there are any.
    pub fn ranks(&self, world_size: usize, states: &[serde_json::Value]) -> Vec<Loader> {
        let load = |rank| {
            let mut loader =
                self.load(Options { rank, world_size, threads: Some(1), ..self.options() });
            if !states.is_empty() {
                loader.load_state(&states.into(), true).unwrap();
            }
            loader
        };
        (0..world_size).map(load).collect()
    }
}

/// Up to `steps` rounds of one batch from each rank.
pub fn rounds(ranks: &mut [Loader], steps: usize) -> Vec<Record> {
    let mut batches = Vec::new();
    for _ in 0..steps {
        let before = batches.len();
        batches.extend(ranks.iter_mut().filter_map(|rank| rank.next_batch().unwrap()));
        if batches.len() == before {
            break;
        }
    }
    batches
}

pub fn ints(batch: &Record, name: &str) -> Option<Vec<i64>> {
    batch.get(name).cloned().map(|value: Value| value.into_array().unwrap().into_vec().unwrap())
}

/// The documents' ids or the words in `batches`, with masks undone and filler left out, sorted.
pub fn contents(batches: &[Record]) -> Vec<i64> {
    let mut all = Vec::new();
    for batch in batches {
        let items = ints(batch, "id").unwrap_or_else(|| {
            let pairs =
                ints(batch, "input_ids").unwrap().into_iter().zip(ints(batch, "labels").unwrap());
            let original = pairs.map(|(id, label)| if label == -100 { id } else { label });
            original.map(|id| id - SPECIAL.len() as i64).collect()
        });
        let real = ints(batch, "_mask").unwrap_or(vec![1]);
        let rows = items.chunks(items.len() / real.len()).zip(real).filter(|(_, real)| *real == 1);
        all.extend(rows.flat_map(|(row, _)| row).filter(|&&item| item >= 0));
    }
    all.sort_unstable();
    all
}
