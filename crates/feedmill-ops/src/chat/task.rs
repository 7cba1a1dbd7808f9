//! The task `chat`, and its op `encode_chat`.

use std::sync::Arc;

use feedmill_core::{Fields, Name, Record, Result, Value};
use feedmill_op::{
    Action, Context, FolderPath, ListKind, Map, ModelName, Positive, Quoted, Traits, Verdict,
    builds, choices, declare, join,
};
use feedmill_text::pack::Packing;

use super::conversation::Message;
use super::encoder::{ChatEncoder, Encoded, Loss, Overlong, Room, fit, shared_arguments};
use super::files::{TemplateName, Variables};
use super::with_images::ImageEncoder;
use super::{images, layouts};
use crate::closures::PLAIN;
use crate::family::{Isolate, isolation_steps, vision_isolation_steps};
use crate::tasks::{IdType, TaskSteps};
use crate::tokens::{INPUT_IDS, LABEL_LIST, LABELS};
use crate::vision::{Kind, Overrides, Vision};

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
    /// conversation is never split over rows. For a vision-language model, a batch also has its
    /// processor's image keys.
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
        /// The most images in a row. A conversation with more is overlong.
        max_images: Option<Positive> = "None",
        /// The folder or bucket that images' paths count from; by default, that of the record's file.
        root: Option<FolderPath> = "None",
        /// Settings of the model's image processor to change, such as `{"max_pixels": 200_704}` or
        /// `{"do_image_splitting": False}`.
        processor: Option<Overrides> = "None",
    }
}

builds!(Chat, |op, builder| {
    let (model, Positive(length)) = (builder.assets.model(&op.model.0)?, op.length);
    let mut steps = TaskSteps::new(&model, op.length, builder);
    steps.check_positions(4096, builder)?;
    let vision = Vision::of(&model, op.processor.as_ref(), builder)?;
    let kind = vision.known().map(|processor| processor.kind);
    let isolation = match kind {
        Some(kind) => vision_isolation_steps(&model, kind.isolated, length),
        None => isolation_steps(&model, Isolate::Yes, true, length),
    };
    let (packing, isolation) = match (op.packing, isolation) {
        (Some(WholePacking(Packing::None)), _) | (None, Err(_)) => (Packing::None, None),
        (Some(_), Err(error)) => return Err(error.hint("pass `packing=\"none\"`")),
        (_, Ok(steps)) => (Packing::BestFit, Some(steps)),
    };
    let mut args = vec![format!("length={length}")];
    args.extend(match op.loss {
        Loss::Assistant => None,
        Loss::Last => Some("loss=\"last\"".into()),
        Loss::All => Some("loss=\"all\"".into()),
    });
    let (template, variables) = (op.template.as_ref(), op.variables.as_ref());
    args.extend(shared_arguments(op.overlong, template, variables, op.key.as_deref()));
    let max_images = op.max_images.map(|Positive(most)| format!("max_images={most}"));
    let processor = Vec::from_iter(op.processor.iter().map(|it| format!("processor={}", it.0)));
    args.extend(op.root.iter().map(|FolderPath(root)| format!("root={}", Quoted(root))));
    steps.with_model(
        "encode_chat",
        &[args, max_images.iter().cloned().collect(), processor.clone()].concat(),
    );
    let types = kind.and_then(Kind::types_field);
    let carried = join([LABELS].iter().chain(&types).map(|name| Quoted(name)));
    let more = join([format!("carry=[{carried}]")].into_iter().chain(max_images));
    steps.pack(length, [&[], &[]], packing, &more);
    steps.fields.extend(types);
    steps.bound_by(isolation, false)?;
    if kind.is_some() {
        steps.with_model("process_images", &processor);
    }
    steps.finish(op.dtype)
});

declare! {
    /// Renders a conversation by the model's chat template, and adds its `input_ids` and `labels`.
    ///
    /// A label is its token's id, which the model shifts, or -100. `turns` lists the `role` and the
    /// `start` of each of the assistant's turns, and of the messages between them. For a
    /// vision-language model, `image_spans` lists each image with the `start` and `end` of its tokens.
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
        /// The most images in a conversation.
        max_images: Option<Positive> = "None",
        /// The folder or bucket that images' paths count from; by default, that of the record's file.
        root: Option<FolderPath> = "None",
        /// Settings of the model's image processor to change; see `chat`.
        processor: Option<Overrides> = "None",
    }
}

builds!(EncodeChat, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let vision = Vision::of(&model, op.processor.as_ref(), builder)?;
    let template = (op.template.as_ref(), op.variables.as_ref());
    let chat = ChatEncoder::load(&model, template, vision.known(), builder)?;
    let (special, schema) = (model.tokenizer().special(), &mut builder.schema);
    schema
        .set_list(&INPUT_IDS, ListKind::per_token(special.pad.or(special.eos).unwrap_or(0).into()));
    schema.set_list(&LABELS, LABEL_LIST);
    (schema.is_packed, schema.is_padded) = (false, false);
    let images = match vision {
        Vision::Known(processor) => Ok(ImageEncoder::new(
            &model,
            *processor,
            (op.key.clone(), op.loss, op.root.as_ref()),
            builder,
        )?),
        Vision::Refused(error) => Err(error),
    };
    let most = |most: Option<Positive>| most.map_or(usize::MAX, |most| most.0);
    let room = Room { tokens: most(op.length), images: most(op.max_images) };
    let encoders = Arc::new(Encoders { op, room, chat, images });
    Action::map(EncodeConversations { encoders, lists_turns: true })
});

struct EncodeConversations {
    encoders: Arc<Encoders>,
    lists_turns: bool,
}

struct Encoders {
    op: EncodeChat,
    room: Room,
    chat: ChatEncoder,
    /// What places images, or the error for a record that has one.
    images: Result<ImageEncoder>,
}

impl Map for EncodeConversations {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let Encoders { op, room, chat, images: of_images } = &*self.encoders;
        let EncodeChat { key, loss, overlong, .. } = op;
        let mut reader = chat.reader();
        let (encoded, messages, images) = match of_images {
            Ok(images) => images.encode(chat, record, &mut reader, cx)?,
            Err(refusal) => {
                let fields = images::fields_of(record);
                let conversation = layouts::conversation(fields, key.as_ref(), &mut reader);
                if images::are_in(record, &reader) {
                    return Err(refusal.clone());
                }
                let conversation = conversation?;
                (chat.encode(&conversation, *loss, cx.tally)?, conversation.messages, Vec::new())
            }
        };
        cx.tally.spelt_tokens += reader.spelt;
        let mut encoded = [encoded];
        if !fit(&mut encoded, *room, *overlong, cx.tally)? {
            return Ok(Verdict::Drop);
        }
        let [encoded] = encoded;
        let turns = self.lists_turns.then(|| turns(&messages, &encoded));
        let of_images = of_images.as_ref().ok().map(|it| it.fields(&encoded, images));
        record.set(INPUT_IDS, encoded.ids);
        record.set(LABELS, encoded.labels);
        turns.into_iter().for_each(|turns| record.set(TURNS, turns));
        of_images.into_iter().flatten().for_each(|(name, value)| record.set(name, value));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        // A tar's members may have any names.
        let all = if self.encoders.images.is_ok() { Fields::ALL } else { later };
        let others = [INPUT_IDS, LABELS, TURNS].iter().fold(all, |all, name| all.without(name));
        let own = layouts::fields(self.encoders.op.key.as_ref());
        own.iter().fold(others.with("json").with("__key__"), |all, name| all.with(name))
    }

    fn traits(&self) -> Traits {
        Traits { filters: self.encoders.op.overlong != Overlong::Error, ..PLAIN }
    }

    fn without_extra(&self) -> Option<(Arc<dyn Map>, Name)> {
        let encoders = Arc::clone(&self.encoders);
        Some((Arc::new(EncodeConversations { encoders, lists_turns: false }), TURNS))
    }
}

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
