//! The task `preference`: a chosen and a rejected answer to one prompt, as TRL's `DPOTrainer` takes them.

use feedmill_core::{Array, Data, Error, Name, Record, Result};
use feedmill_op::{ListKind, ModelName, Positive, Quoted, Traits, Verdict, builds, declare, join};
use feedmill_text::mask::IGNORE;

use super::encoder::{ChatEncoder, Loss, Overlong, Room, fit, shared_arguments};
use super::files::{TemplateName, Variables};
use super::{images, layouts};
use crate::batch::fill_argument;
use crate::closures::{ALSO_BATCHES, PLAIN, Usage};
use crate::padding::check_padding;
use crate::tasks::{IdType, TaskSteps};
use crate::tokens::{ATTENTION_MASK, INPUT_IDS};

/// The fields of each side: its ids, its labels, and the number of its tokens.
const SIDES: [[&str; 3]; 2] = [
    ["chosen_ids", "chosen_labels", "chosen_length"],
    ["rejected_ids", "rejected_labels", "rejected_length"],
];

const COMPLETION_MASK: Name = Name::new_inline("completion_mask");

declare! {
    /// Preference tuning on a chosen and a rejected answer, rendered by the model's chat template.
    ///
    /// A batch of B pairs holds `input_ids`, `attention_mask` and `completion_mask`, of 2B rows: the
    /// chosen ones, and then the rejected. It is padded to its longest row.
    ///
    /// Example: `read("chats/pairs.jsonl") | preference("HuggingFaceTB/SmolLM2-135M-Instruct", length=2048) | batch(8)`
    Preference as "preference" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The most tokens of a prompt with one answer.
        length: Positive = "4096",
        /// A longer pair is an "error", is dropped, or is cut at its end.
        overlong: Overlong = "\"error\"",
        /// Another template; see `chat`.
        template: Option<TemplateName> = "None",
        /// Variables for the template; see `chat`.
        variables: Option<Variables> = "None",
        /// The field that holds the prompt. By default the record's fields show its layout.
        key: Option<Name> = "None",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
    }
}

builds!(Preference, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let mut steps = TaskSteps::new(&model, op.length, builder);
    steps.check_positions(4096, builder)?;
    if builder.batch.as_ref().is_some_and(|batch| batch.arg::<Positive>("tokens").is_some()) {
        return Err(Error::recipe("`batch(tokens=)` cannot count a pair's two rows")
            .hint("give `batch` a size: it is padded only to its longest row"));
    }
    let fill = fill_argument(builder);
    let mut args = vec![format!("length={}{fill}", op.length.0)];
    let (template, variables) = (op.template.as_ref(), op.variables.as_ref());
    args.extend(shared_arguments(op.overlong, template, variables, op.key.as_deref()));
    steps.with_model("encode_preference", &args);
    steps.steps.push(format!("keep({})", join(SIDES.as_flattened().iter().map(|it| Quoted(it)))));
    let trim = if fill.is_empty() { "" } else { ", trim=False" };
    steps.steps.push(format!("stack_pairs(dtype={:?}{trim})", op.dtype.0));
    crate::preset(&steps.steps)
});

declare! {
    /// Renders a prompt with its chosen answer, and with its rejected one.
    ///
    /// It adds `chosen_ids`, `chosen_labels` and `chosen_length`, and the same for `rejected`. Only
    /// what the assistant generates after the prompt has labels.
    ///
    /// Example: `read("chats/pairs.jsonl") | encode_preference("HuggingFaceTB/SmolLM2-135M-Instruct", length=256)`
    EncodePreference as "encode_preference" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The most tokens of a prompt with one answer.
        length: Positive = "4096",
        /// What becomes of a longer pair; see `preference`.
        overlong: Overlong = "\"error\"",
        /// Another template; see `chat`.
        template: Option<TemplateName> = "None",
        /// Variables for the template; see `chat`.
        variables: Option<Variables> = "None",
        /// The field that holds the prompt. By default the record's fields show its layout.
        key: Option<Name> = "None",
        /// Pads the ids and the labels to `length`. False leaves that to `batch(pad="longest")`.
        fill: bool = "True",
    }
}

builds!(EncodePreference, |op, builder| {
    let (model, Positive(length)) = (builder.assets.model(&op.model.0)?, op.length);
    check_padding(length)?;
    let template = (op.template.as_ref(), op.variables.as_ref());
    let encoder = ChatEncoder::load(&model, template, None, builder)?;
    let special = model.tokenizer().special();
    let pad = special.pad.or(special.eos).ok_or_else(|| model.lacks("pad or EOS token"))?;
    for [ids, labels, _] in SIDES {
        builder.schema.set_list(&ids.into(), ListKind::OwnLength { pad: pad.into() });
        builder.schema.set_list(&labels.into(), ListKind::OwnLength { pad: IGNORE.into() });
    }
    builder.schema.is_padded = true;
    let traits = Traits { filters: op.overlong != Overlong::Error, ..PLAIN };
    let usage = Usage::new(layouts::pair_fields(op.key.as_ref()), traits);
    let written = SIDES.as_flattened().iter().map(|&name| name.into());
    usage.replacing(written).on_records(move |record, cx| {
        let mut reader = encoder.reader();
        let [chosen, rejected] = layouts::pair(record, op.key.as_ref(), &mut reader)?;
        if images::are_in(record, &reader) {
            return Err(Error::recipe("the pairs have images, which `preference` does not take")
                .hint("`drop` the field that holds them to train on the text alone"));
        }
        let mut encode = |side| encoder.encode(side, Loss::Assistant, cx.tally);
        let mut sides = [encode(&chosen)?, encode(&rejected)?];
        cx.tally.spelt_tokens += reader.spelt;
        if !fit(&mut sides, Room { tokens: length, images: 0 }, op.overlong, cx.tally)? {
            return Ok(Verdict::Drop);
        }
        for (mut side, [ids, labels, tokens]) in sides.into_iter().zip(SIDES) {
            let real = side.ids.len();
            if op.fill {
                side.ids.resize(length, pad.cast_signed());
                side.labels.resize(length, IGNORE);
            }
            record.set(ids, side.ids);
            record.set(labels, side.labels);
            record.set(tokens, real as i64);
        }
        Ok(Verdict::Keep)
    })
});

declare! {
    /// Turns a batch of `encode_preference`'s fields into `input_ids`, `attention_mask` and
    /// `completion_mask`, with the chosen rows before the rejected ones.
    ///
    /// Written before `batch`, it runs after it.
    ///
    /// Example: `read("chats/pairs.jsonl") | encode_preference("HuggingFaceTB/SmolLM2-135M-Instruct", length=256) | stack_pairs | batch(2)`
    StackPairs as "stack_pairs" {
        /// The type of all three.
        dtype: IdType = "\"int64\"",
        /// Cuts off the padding that all rows have.
        trim: bool = "True",
    }
}

builds!(StackPairs, |op, builder| {
    let pad = builder.schema.field(SIDES[0][0]).list.map_or(0, ListKind::pad) as i32;
    let dtype = feedmill_core::DType::from_name(op.dtype.0).expect("it is one of two");
    Usage::new(SIDES.concat(), ALSO_BATCHES).on_batches(move |batch, cx| {
        let [chosen, rejected] = SIDES.map(|fields| Side::take(batch, fields));
        let sides = [chosen?, rejected?];
        let width = |side: &Side| if op.trim { side.longest() } else { side.width };
        let width = width(&sides[0]).max(width(&sides[1]));
        let (rows, mut real) = (sides[0].lengths.len() + sides[1].lengths.len(), 0);
        let [mut ids, mut attended, mut trained] =
            [(); 3].map(|()| Vec::with_capacity(rows * width));
        for (own_ids, labels) in sides.iter().flat_map(Side::rows) {
            real += own_ids.len();
            ids.extend(own_ids);
            attended.resize(ids.len(), 1);
            trained.extend(labels.iter().map(|&label| i32::from(label != IGNORE)));
            let end = ids.len() + width - own_ids.len();
            ids.resize(end, pad);
            attended.resize(end, 0);
            trained.resize(end, 0);
        }
        // A `batch` that pads has counted the padding of its first field.
        let own = sides[0].lengths.iter().sum::<usize>();
        let counted = if op.trim { 0 } else { sides[0].ids.len() - own };
        cx.tally.tokens += real as u64;
        cx.tally.padding += (ids.len() - real - counted) as u64;
        for (name, items) in
            [(INPUT_IDS, ids), (ATTENTION_MASK, attended), (COMPLETION_MASK, trained)]
        {
            batch.set(name, Array::new(&[rows, width], Data::I32(items)).cast(dtype)?);
        }
        Ok(Verdict::Keep)
    })
});

/// The chosen or the rejected rows of a batch.
struct Side {
    ids: Vec<i32>,
    labels: Vec<i32>,
    width: usize,
    lengths: Vec<usize>,
}

impl Side {
    fn take(batch: &mut Record, fields: [&str; 3]) -> Result<Side> {
        let [ids, labels, lengths] = fields.map(|name| {
            batch.remove(name).ok_or_else(|| Error::missing_field(name))?.into_array()?.into_vec()
        });
        let (ids, labels): (Vec<i32>, _) = (ids?, labels?);
        let lengths = Vec::from_iter(lengths?.into_iter().map(|length| length as usize));
        let width = ids.len() / lengths.len().max(1);
        let side = Side { ids, labels, width, lengths };
        if width == 0 || side.labels.len() != side.ids.len() || side.longest() > width {
            return Err(Error::data(format!(
                "`{}` does not fit its labels and its length",
                fields[0]
            )));
        }
        Ok(side)
    }

    fn longest(&self) -> usize {
        self.lengths.iter().copied().max().unwrap_or(0)
    }

    /// The ids and the labels of each row, without its padding.
    fn rows(&self) -> impl Iterator<Item = (&[i32], &[i32])> {
        let rows = self.ids.chunks(self.width).zip(self.labels.chunks(self.width));
        rows.zip(&self.lengths).map(|((ids, labels), &length)| (&ids[..length], &labels[..length]))
    }
}
