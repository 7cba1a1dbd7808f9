//! From a conversation to its ids and labels: what `encode_chat` and `encode_preference` share.

use std::ops::Range;

use feedmill_core::random::hash;
use feedmill_core::wording::thousands;
use feedmill_core::{Error, Result, simd};
use feedmill_op::assets::Model;
use feedmill_op::{Builder, Literal, Quoted, Tally, choices};
use feedmill_text::mask::IGNORE;

use super::control::{ControlTokens, Marker};
use super::conversation::{Conversation, Message};
use super::files::{self, Sources, TemplateName, Variables};
use super::messages::Reader;
use super::template::{Rendered, Template};
use super::tokens::TextEncoder;
use crate::vision::Processor;

/// The tokens that have a label.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Assistant,
    Last,
    All,
}

choices!(Loss { "assistant" => Loss::Assistant, "last" => Loss::Last, "all" => Loss::All });

/// What becomes of a conversation that is longer than a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlong {
    Error,
    Drop,
    Cut,
}

choices!(Overlong { "error" => Overlong::Error, "drop" => Overlong::Drop, "cut" => Overlong::Cut });

/// The arguments that a task hands on to its op, less those that have their default.
pub fn shared_arguments(
    overlong: Overlong,
    template: Option<&TemplateName>,
    variables: Option<&Variables>,
    key: Option<&str>,
) -> impl Iterator<Item = String> {
    let overlong = match overlong {
        Overlong::Error => None,
        Overlong::Drop => Some("overlong=\"drop\"".into()),
        Overlong::Cut => Some("overlong=\"cut\"".into()),
    };
    let template = template.map(|name| format!("template={}", Quoted(&name.0)));
    let variables = variables.map(|all| format!("variables={}", Literal::Dict(all.0.clone())));
    [overlong, template, variables, key.map(|key| format!("key={}", Quoted(key)))]
        .into_iter()
        .flatten()
}

pub struct ChatEncoder {
    /// The usual template, and any for conversations with tools. A model without chat has none.
    templates: Vec<Template>,
    marker: Marker,
    pub text: TextEncoder,
    unknown: Option<u32>,
    drops_nulls: bool,
}

pub struct Encoded {
    pub ids: Vec<i32>,
    pub labels: Vec<i32>,
    /// The assistant's turns: each one's index among the messages, and its tokens.
    pub turns: Vec<(usize, Range<usize>)>,
    /// The tokens of each image.
    pub images: Vec<Range<usize>>,
}

/// Ids that have no labels yet.
pub struct Unlabelled {
    pub ids: Vec<u32>,
    pub turns: Vec<(usize, Range<usize>)>,
    pub images: Vec<Range<usize>>,
}

impl ChatEncoder {
    /// With a `processor`, the tokens that it writes for an image are control tokens too.
    pub fn load(
        model: &Model,
        (template, variables): (Option<&TemplateName>, Option<&Variables>),
        processor: Option<&Processor>,
        builder: &mut Builder,
    ) -> Result<ChatEncoder> {
        let has_chat = processor.is_none_or(|it| it.kind.has_chat());
        if !has_chat && (template.is_some() || variables.is_some()) {
            return Err(Error::recipe(format!("`{}` takes no chat template", model.name())));
        }
        let sources = has_chat.then(|| Sources::find(model, template, processor.is_some()));
        let (sources, tokenizer) = (sources.transpose()?, model.tokenizer());
        let texts = || sources.iter().flat_map(Sources::all);
        builder.assets.digests.extend(texts().map(|source| hash(source.as_bytes())));
        builder.ids.encode(model, "messages", true)?;
        let variables = files::variables(model, variables)?;
        let of_images = processor.map(Processor::sample).transpose()?;
        let control = ControlTokens::new(tokenizer, texts().chain(of_images.as_deref()))?;
        let name = sources.as_ref().map_or("", |sources| &sources.name);
        let tried = |(at, source)| Template::new(name, source, at > 0, &variables, &control);
        let templates: Vec<_> = texts().enumerate().map(tried).collect::<Result<_>>()?;
        let cues = Vec::from_iter(templates.iter().flat_map(Template::cues));
        let marker = Marker::new(&control, tokenizer, &cues)?;
        let special = tokenizer.special();
        Ok(ChatEncoder {
            templates,
            marker,
            text: TextEncoder::new(model, control)?,
            unknown: special.unk.filter(|&id| ![special.eos, special.bos].contains(&Some(id))),
            drops_nulls: builder.schema.has_filled_structs,
        })
    }

    pub fn reader(&self) -> Reader<'_> {
        let mut reader = Reader::new(&self.marker, self.drops_nulls);
        reader.brackets_keys = self.templates.last().is_some_and(Template::brackets_keys);
        reader
    }

    /// The ids and labels of a conversation without images.
    pub fn encode(
        &self,
        conversation: &Conversation,
        loss: Loss,
        tally: &mut Tally,
    ) -> Result<Encoded> {
        let unlabelled = self.tokenize(&self.render(conversation)?, tally)?;
        self.label(unlabelled, &conversation.messages, loss, tally)
    }

    pub fn render(&self, conversation: &Conversation) -> Result<Rendered> {
        if conversation.messages.is_empty() {
            return Err(Error::data("the conversation has no message"));
        }
        let templates = &self.templates;
        let template =
            if conversation.tools.is_some() { templates.last() } else { templates.first() };
        template
            .ok_or_else(|| Error::recipe("the model has no chat template"))?
            .render(conversation)
    }

    pub fn tokenize(&self, rendered: &Rendered, tally: &mut Tally) -> Result<Unlabelled> {
        let (ids, ranges) = self.text.encode(&rendered.text, &rendered.spans)?;
        let turns = Vec::from_iter(rendered.spans.iter().map(|span| span.message).zip(ranges));
        tally.dropped_reasoning += rendered.dropped_reasoning;
        Ok(Unlabelled { ids, turns, images: Vec::new() })
    }

    pub fn label(
        &self,
        Unlabelled { ids, turns, images }: Unlabelled,
        messages: &[Message],
        loss: Loss,
        tally: &mut Tally,
    ) -> Result<Encoded> {
        let unknown = self.unknown.map_or(0, |unknown| simd::count(&ids, unknown));
        let ids = Vec::from_iter(ids.into_iter().map(u32::cast_signed));
        let mut labels = if loss == Loss::All { ids.clone() } else { vec![IGNORE; ids.len()] };
        let chosen = &turns[if loss == Loss::Last { turns.len().saturating_sub(1) } else { 0 }..];
        for (_, tokens) in chosen.iter().filter(|(index, _)| messages[*index].is_trained) {
            labels[tokens.clone()].copy_from_slice(&ids[tokens.clone()]);
        }
        images.iter().for_each(|image| labels[image.clone()].fill(IGNORE));
        // Nothing predicts the first token, least of all the conversation before it in a row.
        labels.iter_mut().take(1).for_each(|first| *first = IGNORE);
        let encoded = Encoded { ids, labels, turns, images };
        if !encoded.has_label() {
            return Err(Error::data("the conversation has no turn of the assistant to train on"));
        }
        tally.text_tokens += encoded.ids.len() as u64;
        tally.unknown_tokens += unknown;
        Ok(encoded)
    }
}

/// What a row has room for.
#[derive(Clone, Copy)]
pub struct Room {
    pub tokens: usize,
    pub images: usize,
}

impl Encoded {
    /// How many of its first tokens fit in a row. No image is cut.
    fn fitting(&self, room: Room) -> usize {
        let is_out =
            |&(at, image): &(usize, &Range<usize>)| at >= room.images || image.end > room.tokens;
        let first_out = self.images.iter().enumerate().find(is_out);
        first_out.map_or(self.ids.len(), |(_, image)| image.start).min(room.tokens)
    }

    fn has_label(&self) -> bool {
        self.labels.iter().rev().any(|&label| label != IGNORE)
    }
}

/// Counts a conversation, or a pair, and makes it fit a row. False if it is to be dropped.
pub fn fit(
    sides: &mut [Encoded],
    room: Room,
    overlong: Overlong,
    tally: &mut Tally,
) -> Result<bool> {
    tally.conversations += 1;
    if sides.iter().any(|side| side.fitting(room) < side.ids.len()) {
        tally.overlong += 1;
        if overlong == Overlong::Error {
            let longest = sides.iter().map(|side| side.ids.len()).max().unwrap_or(0);
            let (found, most, unit, argument) = match longest > room.tokens {
                true => (longest, room.tokens, "tokens", "length"),
                false => (sides[0].images.len(), room.images, "images", "max_images"),
            };
            let [found, most] = [found, most].map(|number| thousands(number as u64));
            let cause = format!("the conversation has {found} {unit}, and a row only {most}");
            let help = format!("raise `{argument}`, or pass `overlong=\"drop\"` or `\"cut\"`");
            return Err(Error::data(cause).with_help(help));
        }
        let mut cut = 0;
        for side in &mut *sides {
            let length = side.fitting(room);
            cut += (side.ids.len() - length) as u64;
            side.ids.truncate(length);
            side.labels.truncate(length);
            side.images.retain(|image| image.end <= length);
        }
        if overlong == Overlong::Drop || !sides.iter().all(Encoded::has_label) {
            return Ok(false);
        }
        tally.truncated_tokens += cut;
    }
    let labels = sides.iter().map(|side| side.labels.iter().filter(|&&it| it != IGNORE).count());
    tally.trained_tokens += labels.sum::<usize>() as u64;
    Ok(true)
}
