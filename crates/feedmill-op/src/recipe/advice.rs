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

/// Why ops of big_vision's and Scenic's are missing here, and their names.
const LEFT_OUT: AdviceTable = &[
    (&["render_unifont"], "it serves CLIPPO alone, and needs GNU Unifont"),
    (&["nyu_depth", "nyu_eval_crop", "bin_nyu_depth"], "it serves NYU depth alone"),
    (&["coco_panoptic", "make_canonical"], "it serves COCO panoptic alone"),
    (&["refcoco_mask2str"], "it serves RefCOCO alone, and runs a neural network"),
    (
        &["convert_to_video", "video_choice", "video_decode", "video_replicate_img"],
        "it serves video alone",
    ),
    (&["clevr_pp", "dsprites_pp", "kitti_pp"], "it serves one data set of VTAB alone"),
    (
        &["i21k_label_names", "lookup", "rag_tensor", "random_jpeg", "resize_r"],
        "none of big_vision's configs uses it by default",
    ),
];

/// Why an op of big_vision's or Scenic's is missing here, and what to do. `rest` follows its name.
pub(super) fn left_out(name: &str, rest: &str) -> Option<(String, &'static str)> {
    let quoted = |args: &str| args.trim_start().starts_with(['"', '\'']);
    let name = name.strip_prefix("big_vision.").or(name.strip_prefix("scenic.")).unwrap_or(name);
    let cause = if name == "map" && rest.trim_start().strip_prefix('(').is_some_and(quoted) {
        "`map(\"...\")` is left out of Feedmill: big_vision publishes neither it nor its tables"
            .into()
    } else {
        format!("`{name}` is left out of Feedmill: {}", habit(LEFT_OUT, name)?)
    };
    Some((cause, "write it in Python, as a function that `@fm.op` gives this name"))
}
