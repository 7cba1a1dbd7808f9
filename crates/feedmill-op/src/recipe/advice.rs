//! What to type in place of a name that does not exist: a slip of the hand, or another loader's word.

use feedmill_core::wording::did_you_mean;

/// Advice, and the words that get it.
type AdviceTable = &'static [(&'static [&'static str], &'static str)];

const OPS: AdviceTable = &[
    (
        &["map", "filter", "from_records"],
        "it exists in Python alone; `@fm.op` gives a function a name here",
    ),
    (&["flat_map"], "it exists in Python alone, as `pipe.flat_map(fn)`"),
    (&["prefetch"], "leave it out: a loader works ahead by itself"),
    (
        &["shard", "split_by_node"],
        "leave it out: each rank reads its own share, by `rank` and `world_size`",
    ),
    (&["select_columns", "select"], "`keep(\"a\", \"b\")` picks fields, and `take(n)` records"),
    (&["remove_columns"], "write `drop(\"a\", \"b\")`"),
    (&["rename_column", "rename_columns"], "write `rename(new=\"old\")`"),
    (&["interleave", "interleave_datasets"], "write `mix(a, b, weights=[0.8, 0.2])`"),
    (&["train_test_split", "split"], "write `holdout(\"train\")` and `holdout(\"validation\")`"),
    (&["collate", "padded_batch"], "a task pads its rows, and `batch(size)` stacks them"),
    (&["limit", "head"], "write `take(n)`"),
    (&["epochs", "with_epoch"], "write `repeat(times)`"),
    (&["load_dataset", "open"], "write `read(\"data/*.jsonl\")`"),
    (&["mlm", "roberta"], "the task is `masked_lm`"),
    (&["clm", "gpt", "gpt2", "llama"], "the task is `causal_lm`"),
    (&["t5"], "the task is `span_corruption`"),
    (&["clip", "siglip", "vit"], "the task is `image_text`"),
];

const KEYWORDS: AdviceTable = &[
    (&["seed", "generator"], "one seed serves all steps: `load(seed=0)`, or `--seed 0`"),
    (
        &["drop_last", "drop_last_batch", "drop_remainder"],
        "write `batch(size, remainder=\"drop\")`",
    ),
    (
        &["padding", "truncation"],
        "leave it out: a task splits long documents, and pads rows to `length`",
    ),
    (&["return_tensors"], "write `load(framework=\"torch\")`"),
    (&["streaming"], "leave it out: all reading streams"),
];

/// A parameter, and other loaders' words for it that look nothing like it.
const SYNONYMS: [(&str, &[&str]); 6] = [
    ("model", &["tokenizer"]),
    ("length", &["block_size", "max_len", "max_seq_len", "seq_len"]),
    ("weights", &["probabilities"]),
    ("key", &["column", "field", "text_column"]),
    ("paths", &["data_dir", "data_files", "files", "urls"]),
    ("times", &["count", "epochs", "num_epochs"]),
];

fn habit(habits: AdviceTable, name: &str) -> Option<String> {
    habits.iter().find(|(words, _)| words.contains(&name)).map(|(_, advice)| (*advice).into())
}

/// What to write in place of the op `name`, which is none of the `known` ones.
pub fn advice_on_op<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let advice = habit(OPS, name).or_else(|| did_you_mean(name, known));
    advice.unwrap_or("`feedmill ops` lists them".into())
}

/// What to write in place of the keyword `name`, which is none of the `known` ones.
pub fn advice_on_keyword(name: &str, known: &[&str]) -> Option<String> {
    let meant = SYNONYMS.iter().find(|(own, words)| words.contains(&name) && known.contains(own));
    let name = meant.map_or(name, |(own, _)| own);
    habit(KEYWORDS, name).or_else(|| did_you_mean(name, known.iter().copied()))
}

/// What to write in place of `text`, where the words `expected` quote the choices for `param`.
pub fn advice_on_text(param: &str, text: &str, expected: &str) -> Option<String> {
    if param == "format" && text.contains(['/', '*']) {
        return Some("several paths go in a list: `read([\"a.jsonl\", \"b.jsonl\"])`".into());
    }
    did_you_mean(text, expected.split('"').skip(1).step_by(2))
}

/// Why an op of big_vision's configs is missing here, and what to do. `rest` follows its name.
pub(super) fn left_out(name: &str, rest: &str) -> Option<(&'static str, &'static str)> {
    let quoted = |args: &str| args.trim_start().starts_with(['"', '\'']);
    match name.strip_prefix("big_vision.").unwrap_or(name) {
        "render_unifont" => Some((
            "`render_unifont` is left out of Feedmill: it serves CLIPPO alone, and needs GNU Unifont",
            "render the text in Python, in a function that `@fm.op` gives a name",
        )),
        "map" if rest.trim_start().strip_prefix('(').is_some_and(quoted) => Some((
            "`map(\"...\")` is left out of Feedmill: big_vision publishes neither it nor its tables",
            "map the labels in Python, in a function that `@fm.op` gives a name",
        )),
        _ => None,
    }
}
