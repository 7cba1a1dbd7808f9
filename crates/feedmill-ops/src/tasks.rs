//! The pretraining tasks. Each stands for a few public ops, which `feedmill explain` prints.

mod layouts;

use feedmill_core::{Error, Name, Result};
use feedmill_op::assets::{Model, text_error};
use feedmill_op::{
    Action, Builder, Literal, ModelName, Positive, Probability, Quoted, builds, choices, declare,
    join,
};
use feedmill_text::pack::Packing;
use feedmill_text::pairs::{Objective, Segments};

use self::layouts::{Layout, RowForm};
use super::batch::fill_argument;
use super::family::{
    Isolate, Token, check_default_length, check_length, document_end, isolation_steps,
};
use super::pack::Wrap;
use super::pairs::label_field;
use super::stored_ids::quoted_loss_masks;
use super::targets::{Corruption, MaskShares};

/// The integer type of a task's batch.
#[derive(Clone, Copy)]
pub(super) struct IdType(pub &'static str);

choices!(IdType { "int64" => IdType("int64"), "int32" => IdType("int32") });

/// The steps of a task, as recipe text.
pub(super) struct TaskSteps<'a> {
    pub model: &'a Model,
    /// The tokens in a finished row.
    length: usize,
    pub steps: Vec<String>,
    /// The integer fields of the batch.
    pub fields: Vec<Name>,
    /// The id that rows are padded with, if the model has one.
    pub pad: Option<u32>,
    /// The argument that leaves the padding to `batch`, or nothing.
    pub fill: &'static str,
}

impl<'a> TaskSteps<'a> {
    pub fn new(model: &'a Model, Positive(length): Positive, builder: &Builder) -> TaskSteps<'a> {
        let special = model.tokenizer().special();
        let fields = vec!["input_ids".into(), "labels".into()];
        let (pad, fill) = (special.pad.or(special.eos), fill_argument(builder));
        TaskSteps { model, length, steps: Vec::new(), fields, pad, fill }
    }

    /// Checks the task's `length`, whose default is `default`, against the model's positions.
    pub fn check_positions(&self, default: usize, builder: &mut Builder) -> Result<()> {
        if self.length == default {
            return check_default_length(self.model, self.length);
        }
        check_length(self.model, self.length, builder);
        Ok(())
    }

    /// Adds an op whose first argument is the model.
    pub fn with_model(&mut self, op: &str, args: &[String]) {
        let args = args.iter().filter(|arg| !arg.is_empty()).cloned();
        let model = Quoted(self.model.name()).to_string();
        self.steps.push(format!("{op}({})", join([model].into_iter().chain(args))));
    }

    /// The last arguments of `pack`, which is to carry these `fields`. Stored ids may have start and end
    /// tokens, and a loss mask.
    fn carry(fields: &[&str], are_stored: bool) -> String {
        let mut names: Vec<_> = fields.iter().map(|field| Quoted(field).to_string()).collect();
        names.extend(are_stored.then(quoted_loss_masks));
        format!("carry=[{}]{}", join(names), if are_stored { ", if_missing=True" } else { "" })
    }

    /// Adds `encode`, with one more argument unless that is empty.
    fn encode(&mut self, key: &str, more: String) {
        self.with_model("encode", &[format!("inkey={}", Quoted(key)), more]);
    }

    /// Adds `pack`, with these start and end ids and `more` arguments.
    pub fn pack(&mut self, length: usize, [start, end]: [&[u32]; 2], packing: Packing, more: &str) {
        let packing = match packing {
            Packing::Concat => "concat",
            Packing::BestFit => "best_fit",
            Packing::None => "none",
        };
        let args = format!("start={start:?}, end={end:?}, packing={packing:?}, {more}");
        self.steps.push(format!("pack({length}, {args})"));
    }

    pub fn mask(&mut self, share: Probability, whole_word: bool, shares: MaskShares) {
        let mut args = vec![format!("probability={:?}", share.0), flag("whole_word", whole_word)];
        if shares != MaskShares::BERT {
            args.push(format!("shares={:?}", shares.0));
        }
        self.with_model("mask_tokens", &args);
    }

    pub fn pad(&mut self, more: &str) -> Result<()> {
        let pad = self.pad.ok_or_else(|| self.model.lacks("pad or EOS token"))?;
        self.steps.push(format!("pad_row({}, pad_id={pad}{more}{})", self.length, self.fill));
        Ok(())
    }

    /// Pads a packed row and tells the model where its documents are.
    pub fn bound(&mut self, isolate: Isolate, causal: bool, numbered: bool) -> Result<()> {
        let steps = || isolation_steps(self.model, isolate, causal, self.length);
        self.bound_by((isolate != Isolate::No).then(steps).transpose()?, numbered)
    }

    /// The same, with the steps that keep the documents apart, if any are to.
    pub fn bound_by(&mut self, isolation: Option<Vec<String>>, numbered: bool) -> Result<()> {
        if let Some(steps) = isolation {
            self.pad(", mask=False")?;
            self.steps.extend(steps);
            self.fields.push("position_ids".into());
        } else {
            self.pad("")?;
            self.fields.push("attention_mask".into());
        }
        if numbered {
            self.steps.push("number_documents".into());
            self.fields.push("document_ids".into());
        }
        self.steps.push("drop(\"document_lengths\")".into());
        Ok(())
    }

    pub fn finish(mut self, IdType(dtype): IdType) -> Result<Action> {
        let fields = join(self.fields.iter().map(|field| Quoted(field)));
        self.steps.push(format!("cast({dtype:?}, key=[{fields}])"));
        crate::preset(&self.steps)
    }
}

fn flag(name: &str, on: bool) -> String {
    if on { format!("{name}=True") } else { String::new() }
}

declare! {
    /// The arguments of `bert` and `albert`.
    PairTask {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The tokens in a row.
        length: Positive = "128",
        /// The share of tokens to predict.
        probability: Probability = "0.15",
        /// Masks a word's tokens together.
        whole_word: bool = "False",
        /// "segments" fills the row with runs of sentences; "sentences" pairs single ones.
        pairs: Segments = "\"segments\"",
        /// The field that holds the text, or a list of its sentences.
        key: Name = "\"text\"",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
    }
}

declare! {
    /// BERT's pretraining: masked tokens and next-sentence prediction.
    ///
    /// A row holds `input_ids`, `token_type_ids`, `attention_mask`, `labels` and
    /// `next_sentence_label`, which is 0 where B follows A and 1 where it is from another document.
    ///
    /// Example: `bert("google-bert/bert-base-uncased", length=128) | batch(32)`
    PairTask::BERT as "bert", |task| Pairs(task, Objective::NextSentence)
}

declare! {
    /// ALBERT's pretraining: masked tokens and sentence-order prediction.
    ///
    /// A row holds `input_ids`, `token_type_ids`, `attention_mask`, `labels` and
    /// `sentence_order_label`, which is 0 where the segments are in order and 1 where swapped.
    ///
    /// Example: `albert("albert/albert-base-v2", length=128) | batch(32)`
    PairTask::ALBERT as "albert", |task| Pairs(task, Objective::SentenceOrder)
}

struct Pairs(PairTask, Objective);

builds!(Pairs, |Pairs(task, objective), builder| {
    let (model, label) = (builder.assets.model(&task.model.0)?, label_field(objective));
    let mut steps = TaskSteps::new(&model, task.length, builder);
    steps.check_positions(128, builder)?;
    let space = if needs_leading_space(&model)? { ", keep_space=True" } else { "" };
    steps.steps.push(format!("split_sentences(key={}{space})", Quoted(&task.key)));
    steps.encode(&task.key, flag("word_starts", task.whole_word));
    let pairs = if task.pairs == Segments::Runs { "segments" } else { "sentences" };
    let objective = label.trim_end_matches("_label");
    let args = format!("length={}, objective={objective:?}, pairs={pairs:?}", task.length.0);
    steps.with_model("pair_sentences", &[args]);
    steps.mask(task.probability, task.whole_word, MaskShares::BERT);
    steps.pad("")?;
    steps.fields.extend(["token_type_ids".into(), "attention_mask".into(), label.clone()]);
    steps.finish(task.dtype)
});

/// Whether a word's ids depend on the space before it.
fn needs_leading_space(model: &Model) -> Result<bool> {
    let (mut apart, mut together) = (Vec::new(), Vec::new());
    let tokenizer = model.tokenizer();
    let encoded = tokenizer.encode_parts(&["a.", "a."], false, &mut apart, &mut Vec::new());
    encoded.map_err(text_error)?;
    tokenizer.encode("a. a.", &mut together).map_err(text_error)?;
    Ok(apart != together)
}

declare! {
    /// Masked language modelling on packed documents, as for RoBERTa and ModernBERT.
    ///
    /// A row holds `input_ids`, `attention_mask` and `labels`. By default each document is wrapped
    /// in the model's start and end tokens.
    ///
    /// Example: `masked_lm("FacebookAI/roberta-base", length=512) | batch(32)`
    MaskedLm as "masked_lm" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The tokens in a row.
        length: Positive = "512",
        /// The share of tokens to predict.
        probability: Probability = "0.15",
        /// Masks a word's tokens together.
        whole_word: bool = "False",
        /// How documents share rows; see `pack`.
        packing: Packing = "\"concat\"",
        /// Keeps a row's documents from attending to each other, in place of the 2-D mask; see
        /// `causal_lm`.
        isolate: Isolate = "False",
        /// Adds each token's document number; see `number_documents`.
        document_ids: bool = "False",
        /// The field that holds the text.
        key: Name = "\"text\"",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
        /// The shares of the chosen tokens that are masked, replaced and kept.
        shares: MaskShares = "(0.8, 0.1, 0.1)",
        /// "row" puts the start and end tokens around each row, and nothing between its documents.
        wrap: Wrap = "\"document\"",
    }
}

builds!(MaskedLm, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let mut steps = TaskSteps::new(&model, op.length, builder);
    steps.check_positions(512, builder)?;
    let wrap = &model.tokenizer().special().single;
    steps.encode(&op.key, flag("word_starts", op.whole_word));
    let more = match op.wrap {
        Wrap::Row => "wrap=\"row\", ",
        Wrap::Document if wrap.suffix.is_empty() => "",
        Wrap::Document => "end_alone=False, ",
    };
    let are_stored = builder.ids.are_stored(&op.key)?;
    let carry = TaskSteps::carry(if op.whole_word { &["word_starts"] } else { &[] }, are_stored);
    let more = format!("{more}{carry}");
    steps.pack(op.length.0, [&wrap.prefix, &wrap.suffix], op.packing, &more);
    steps.mask(op.probability, op.whole_word, op.shares);
    steps.steps.extend(are_stored.then(|| "apply_loss_mask".into()));
    steps.bound(op.isolate, false, op.document_ids)?;
    steps.finish(op.dtype)
});

declare! {
    /// Next-token prediction on packed documents, as for GPT and Llama.
    ///
    /// A row holds `input_ids`, `attention_mask` and `labels`. Each document ends with EOS, and the
    /// next follows it, as in GPT-2's training. Stored ids may come in place of the text. Their
    /// loss mask, or each -100 in their `labels`, is kept.
    ///
    /// Example: `causal_lm("openai-community/gpt2", length=1024) | batch(8)`
    CausalLm as "causal_lm" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The tokens in a row.
        length: Positive = "1024",
        /// How documents share rows; see `pack`.
        packing: Packing = "\"concat\"",
        /// Whether each document starts with BOS; by default, if the tokenizer adds one.
        bos: Option<bool> = "None",
        /// Keeps a row's documents from attending to each other. True adds all that the model
        /// needs for that, and is refused for a model where it is not known to work. "positions",
        /// "mask" and "flash" add only `position_ids`, and with them the 4-D mask or flash
        /// attention's bounds, for code that reads those keys itself.
        isolate: Isolate = "False",
        /// Adds each token's document number; see `number_documents`.
        document_ids: bool = "False",
        /// The field that holds the text.
        key: Name = "\"text\"",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
        /// The token that ends a document, or its id. By default it is the tokenizer's EOS, or the
        /// one in the model's configuration if the tokenizer's ends a chat's turn.
        eos: Option<Token> = "None",
        /// Lets the text spell control tokens, as a rendered chat template does.
        special: bool = "False",
        /// The trainer that the rows are for. "hf" leaves the shift to the model. "shifted" gives
        /// `input_ids` and next-token `labels`. For the others see `megatron_row` and `maxtext_row`.
        layout: Layout = "\"hf\"",
        /// The share of documents whose middle is moved to their end; see `fill_in_middle`.
        fim: Probability = "0.0",
    }
}

builds!(CausalLm, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let mut steps = TaskSteps::new(&model, op.length, builder);
    let special = model.tokenizer().special();
    let start = match op.bos {
        None => special.single.prefix.clone(),
        Some(true) => vec![special.bos.ok_or_else(|| model.lacks("BOS token"))?],
        Some(false) => Vec::new(),
    };
    let eos = document_end(&model, op.eos.as_ref(), builder)?;
    steps.check_positions(1024, builder)?;
    // A shorter row may hold the last token of one document and the first of the next alone.
    if op.isolate != Isolate::No && op.length.0 < 4 {
        return Err(Error::recipe("for each row to have a label, `length` must be 4 or more"));
    }
    steps.pad = steps.pad.or(Some(eos));
    if op.fim.0 > 0.0 {
        let args = format!("rate={:?}, key={}", op.fim.0, Quoted(&op.key));
        steps.with_model("fill_in_middle", &[args, flag("special", op.special)]);
    } else {
        steps.encode(&op.key, flag("special", op.special));
    }
    // `isolate="positions"` with "concat" was once the default, and gives its batches to the last row.
    let end_alone = op.isolate == Isolate::Positions && op.packing == Packing::Concat;
    let more = if end_alone { "" } else { "end_alone=False, " };
    // Labels that were stored with the ids say which tokens have no loss.
    let are_stored = builder.ids.are_stored(&op.key)?;
    let carry = TaskSteps::carry(if are_stored { &["labels"] } else { &[] }, are_stored);
    let CausalLm { layout, length: Positive(length), packing, isolate, document_ids, .. } = op;
    let form = RowForm { layout, length, packing, isolate, document_ids, eos };
    let (length, end, overlap) = form.pack_arguments();
    steps.pack(length, [&start, &end], packing, &format!("{more}{overlap}{carry}"));
    steps.steps.extend(are_stored.then(|| "apply_loss_mask".into()));
    let isolates = Literal::Bool(form.hides_first_labels());
    steps.steps.push(format!("causal_labels(isolate={isolates})"));
    form.finish(steps, op.dtype)
});

declare! {
    /// T5's pretraining: spans of the input are replaced by sentinels, and predicted.
    ///
    /// A row holds `input_ids`, `attention_mask` and `labels` (114 long at the defaults). Documents
    /// run on with no token between them, as in T5, and the input and the labels end with EOS.
    ///
    /// Example: `span_corruption("google-t5/t5-small", length=512) | batch(32)`
    SpanCorruption as "span_corruption" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The tokens in an input row, after the spans are taken out.
        length: Positive = "512",
        /// The share of tokens in spans.
        density: Probability = "0.15",
        /// The mean tokens in a span.
        mean_span: f64 = "3",
        /// How documents share rows; see `pack`.
        packing: Packing = "\"concat\"",
        /// The field that holds the text.
        key: Name = "\"text\"",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
    }
}

builds!(SpanCorruption, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let (density, mean_span) = (op.density.0, op.mean_span);
    let corruption = Corruption::new(&model, op.density, mean_span)?;
    if !(3..=1 << 20).contains(&op.length.0) {
        return Err(Error::recipe("`length` must be from 3 to 2^20"));
    }
    let tokens = corruption.noise.tokens_for(op.length.0);
    if let Some(objection) = corruption.objection(tokens) {
        let help = "lower `length` or `density`, or raise `mean_span`";
        return Err(Error::recipe(objection).hint(help));
    }
    let mut steps = TaskSteps::new(&model, op.length, builder);
    steps.encode(&op.key, String::new());
    // A loss mask cannot be honoured here, so it is carried to where it is refused.
    let carry = TaskSteps::carry(&[], builder.ids.are_stored(&op.key)?);
    steps.pack(tokens, [&[], &[]], op.packing, &carry);
    steps.with_model("corrupt_spans", &[format!("density={density:?}, mean_span={mean_span:?}")]);
    steps.pad(&format!(", label_length={}", corruption.noise.lengths(tokens).1))?;
    steps.fields.push("attention_mask".into());
    steps.finish(op.dtype)
});
