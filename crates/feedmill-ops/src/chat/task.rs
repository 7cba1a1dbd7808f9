//! The task `chat`, and its op `encode_chat`.

use feedmill_core::{Name, Record, Value};
use feedmill_op::{ListKind, ModelName, Positive, Traits, Verdict, builds, choices, declare};
use feedmill_text::pack::Packing;

use super::conversation::Message;
use super::encoder::{ChatEncoder, Encoded, Loss, Overlong, fit, shared_arguments};
use super::files::{TemplateName, Variables};
use super::layouts;
use crate::closures::{PLAIN, Usage};
use crate::family::{Isolate, isolation_steps};
use crate::tasks::{IdType, TaskSteps};
use crate::tokens::{INPUT_IDS, LABEL_LIST, LABELS};

const TURNS: Name = Name::new_inline("turns");

/// A way of packing that splits no conversation.
pub(crate) struct WholePacking(Packing);

choices!(WholePacking {
    "best_fit" => WholePacking(Packing::BestFit),
    "none" => WholePacking(Packing::None),
});

declare! {
    /// Fine-tuning on conversations, rendered by the model's own chat template.
    ///
    /// A row holds `input_ids`, `labels`, and the keys that keep its conversations apart, as under
    /// `causal_lm(isolate=True)`. With `packing="none"` it has `attention_mask` instead. A
    /// conversation is never split over rows.
    ///
    /// Example: `read("chats/conversations.jsonl") | chat("HuggingFaceTB/SmolLM2-135M-Instruct", length=2048) | batch(8)`
    Chat as "chat" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The tokens in a row.
        length: Positive = "4096",
        /// The tokens that have a label: all that the "assistant" generates, its "last" turn, or "all".
        loss: Loss = "\"assistant\"",
        /// How conversations share rows. By default it is "best_fit", and "none" for a model that
        /// cannot keep them apart.
        packing: Option<WholePacking> = "None",
        /// A conversation that is longer than a row is an "error", is dropped, or is cut at its end.
        overlong: Overlong = "\"error\"",
        /// Another template: its text, its file, its name among the model's, or a model that has it.
        template: Option<TemplateName> = "None",
        /// Variables for the template, such as `{"enable_thinking": False}`. `"today"` is the date
        /// that it reads, by default "2026-01-01".
        variables: Option<Variables> = "None",
        /// The field that holds the list of messages. By default the record's fields show its layout.
        key: Option<Name> = "None",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
    }
}

builds!(Chat, |op, builder| {
    let (model, Positive(length)) = (builder.assets.model(&op.model.0)?, op.length);
    let mut steps = TaskSteps::new(&model, op.length, builder);
    steps.check_positions(4096, builder)?;
    let packing = match (op.packing, isolation_steps(&model, Isolate::Yes, true, length)) {
        (Some(WholePacking(Packing::None)), _) | (None, Err(_)) => Packing::None,
        (Some(_), Err(error)) => return Err(error.hint("pass `packing=\"none\"`")),
        (_, Ok(_)) => Packing::BestFit,
    };
    let mut args = vec![format!("length={length}")];
    args.extend(match op.loss {
        Loss::Assistant => None,
        Loss::Last => Some("loss=\"last\"".into()),
        Loss::All => Some("loss=\"all\"".into()),
    });
    let (template, variables) = (op.template.as_ref(), op.variables.as_ref());
    args.extend(shared_arguments(op.overlong, template, variables, op.key.as_deref()));
    steps.with_model("encode_chat", &args);
    steps.pack(length, [&[], &[]], packing, "carry=[\"labels\"]");
    steps.bound(if packing == Packing::None { Isolate::No } else { Isolate::Yes }, true, false)?;
    steps.finish(op.dtype)
});

declare! {
    /// Renders a conversation by the model's chat template, and adds its `input_ids` and `labels`.
    ///
    /// A label is its token's id, which the model shifts, or -100. `turns` lists the `role` and the
    /// `start` of each of the assistant's turns, and of the messages between them.
    ///
    /// Example: `read("chats/conversations.jsonl") | encode_chat("HuggingFaceTB/SmolLM2-135M-Instruct")`
    EncodeChat as "encode_chat" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The most tokens in a conversation. By default there is no limit.
        length: Option<Positive> = "None",
        /// The tokens that have a label; see `chat`.
        loss: Loss = "\"assistant\"",
        /// What becomes of a longer conversation; see `chat`.
        overlong: Overlong = "\"error\"",
        /// Another template; see `chat`.
        template: Option<TemplateName> = "None",
        /// Variables for the template; see `chat`.
        variables: Option<Variables> = "None",
        /// The field that holds the list of messages. By default the record's fields show its layout.
        key: Option<Name> = "None",
    }
}

builds!(EncodeChat, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let encoder = ChatEncoder::load(&model, op.template.as_ref(), op.variables.as_ref(), builder)?;
    let (special, schema) = (model.tokenizer().special(), &mut builder.schema);
    schema
        .set_list(&INPUT_IDS, ListKind::per_token(special.pad.or(special.eos).unwrap_or(0).into()));
    schema.set_list(&LABELS, LABEL_LIST);
    (schema.is_packed, schema.is_padded) = (false, false);
    let traits = Traits { filters: op.overlong != Overlong::Error, ..PLAIN };
    let usage = Usage::new(layouts::fields(op.key.as_ref()), traits);
    usage.replacing([INPUT_IDS, LABELS, TURNS]).on_records(move |record, cx| {
        let mut reader = encoder.reader();
        let conversation = layouts::conversation(record, op.key.as_ref(), &mut reader)?;
        let mut encoded = [encoder.encode(&conversation, op.loss, cx.tally)?];
        cx.tally.spelt_tokens += reader.spelt;
        if !fit(&mut encoded, op.length.map_or(usize::MAX, |it| it.0), op.overlong, cx.tally)? {
            return Ok(Verdict::Drop);
        }
        let [encoded] = encoded;
        let turns = turns(&conversation.messages, &encoded);
        record.set(INPUT_IDS, encoded.ids);
        record.set(LABELS, encoded.labels);
        record.set(TURNS, turns);
        Ok(Verdict::Keep)
    })
});

/// Where each of the assistant's turns starts, and each run of other messages, with their roles.
fn turns(messages: &[Message], encoded: &Encoded) -> Value {
    let mut turns = Vec::with_capacity(2 * encoded.turns.len() + 1);
    let mut add = |messages: &[Message], start: usize| {
        let Some((first, others)) = messages.split_first() else { return };
        let mut role = first.role.name().to_owned();
        others.iter().for_each(|other| role.extend([", ", other.role.name()]));
        let fields = [("role", role.into()), ("start", Value::Int(start as i64))];
        turns.extend((start < encoded.ids.len()).then(|| Record::from_iter(fields).into()));
    };
    let (mut next, mut done) = (0, 0);
    for (index, tokens) in &encoded.turns {
        add(&messages[next..*index], done);
        add(&messages[*index..=*index], tokens.start);
        (next, done) = (index + 1, tokens.end);
    }
    add(&messages[next..], done);
    Value::List(turns)
}
