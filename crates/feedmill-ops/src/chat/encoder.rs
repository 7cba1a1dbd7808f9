//! From a conversation to its ids and labels: what `encode_chat` and `encode_preference` share.

use std::ops::Range;

use feedmill_core::random::hash;
use feedmill_core::wording::thousands;
use feedmill_core::{Error, Result, simd};
use feedmill_op::assets::Model;
use feedmill_op::{Builder, Literal, Quoted, Tally, choices};
use feedmill_text::mask::IGNORE;

use super::control::{ControlTokens, Marker};
use super::conversation::Conversation;
use super::files::{self, Sources, TemplateName, Variables};
use super::messages::Reader;
use super::template::Template;
use super::tokens::TextEncoder;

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
    template: Template,
    for_tools: Option<Template>,
    marker: Marker,
    text: TextEncoder,
    unknown: Option<u32>,
    drops_nulls: bool,
}

pub struct Encoded {
    pub ids: Vec<i32>,
    pub labels: Vec<i32>,
    /// The assistant's turns: each one's index among the messages, and its tokens.
    pub turns: Vec<(usize, Range<usize>)>,
}

impl ChatEncoder {
    pub fn load(
        model: &Model,
        template: Option<&TemplateName>,
        variables: Option<&Variables>,
        builder: &mut Builder,
    ) -> Result<ChatEncoder> {
        let (sources, tokenizer) = (Sources::find(model, template)?, model.tokenizer());
        builder.assets.digests.extend(sources.all().map(|source| hash(source.as_bytes())));
        builder.ids.encode(model, "messages", true)?;
        let variables = files::variables(model, variables)?;
        let control = ControlTokens::new(tokenizer, sources.all())?;
        let tried = |source, is_for_tools| {
            Template::new(&sources.name, source, is_for_tools, &variables, &control)
        };
        let template = tried(&sources.default, false)?;
        let for_tools =
            sources.for_tools.as_deref().map(|source| tried(source, true)).transpose()?;
        let cues =
            Vec::from_iter([&template].into_iter().chain(&for_tools).flat_map(Template::cues));
        let marker = Marker::new(&control, tokenizer, &cues)?;
        let special = tokenizer.special();
        Ok(ChatEncoder {
            template,
            for_tools,
            marker,
            text: TextEncoder::new(model, control)?,
            unknown: special.unk.filter(|&id| ![special.eos, special.bos].contains(&Some(id))),
            drops_nulls: builder.schema.has_filled_structs,
        })
    }

    pub fn reader(&self) -> Reader<'_> {
        let mut reader = Reader::new(&self.marker, self.drops_nulls);
        reader.brackets_keys = self.for_tools.as_ref().unwrap_or(&self.template).brackets_keys();
        reader
    }

    pub fn encode(
        &self,
        conversation: &Conversation,
        loss: Loss,
        tally: &mut Tally,
    ) -> Result<Encoded> {
        let messages = &conversation.messages;
        if messages.is_empty() {
            return Err(Error::data("the conversation has no message"));
        }
        let template = self.for_tools.as_ref().filter(|_| conversation.tools.is_some());
        let rendered = template.unwrap_or(&self.template).render(conversation)?;
        let (ids, ranges) = self.text.encode(&rendered.text, &rendered.spans)?;
        let turns = Vec::from_iter(rendered.spans.iter().map(|span| span.message).zip(ranges));
        let unknown = self.unknown.map_or(0, |unknown| simd::count(&ids, unknown));
        let ids = Vec::from_iter(ids.into_iter().map(u32::cast_signed));
        let mut labels = if loss == Loss::All { ids.clone() } else { vec![IGNORE; ids.len()] };
        let chosen = &turns[if loss == Loss::Last { turns.len().saturating_sub(1) } else { 0 }..];
        for (_, tokens) in chosen.iter().filter(|(index, _)| messages[*index].is_trained) {
            labels[tokens.clone()].copy_from_slice(&ids[tokens.clone()]);
        }
        // Nothing predicts the first token, least of all the conversation before it in a row.
        labels.iter_mut().take(1).for_each(|first| *first = IGNORE);
        let encoded = Encoded { ids, labels, turns };
        if !encoded.has_label() {
            return Err(Error::data("the conversation has no turn of the assistant to train on"));
        }
        tally.text_tokens += encoded.ids.len() as u64;
        tally.unknown_tokens += unknown;
        tally.dropped_reasoning += rendered.dropped_reasoning;
        Ok(encoded)
    }
}

impl Encoded {
    fn has_label(&self) -> bool {
        self.labels.iter().rev().any(|&label| label != IGNORE)
    }
}

/// Counts a conversation, or a pair, and brings it to `length` or less. False if it is to be dropped.
pub fn fit(
    sides: &mut [Encoded],
    length: usize,
    overlong: Overlong,
    tally: &mut Tally,
) -> Result<bool> {
    tally.conversations += 1;
    let longest = sides.iter().map(|side| side.ids.len()).max().unwrap_or(0);
    if longest > length {
        tally.overlong += 1;
        if overlong == Overlong::Error {
            let [longest, length] = [longest, length].map(|tokens| thousands(tokens as u64));
            let cause = format!("the conversation has {longest} tokens, and a row only {length}");
            return Err(
                Error::data(cause).hint("raise `length`, or pass `overlong=\"drop\"` or `\"cut\"`")
            );
        }
        let mut cut = 0;
        for side in &mut *sides {
            cut += side.ids.len().saturating_sub(length) as u64;
            side.ids.truncate(length);
            side.labels.truncate(length);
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
