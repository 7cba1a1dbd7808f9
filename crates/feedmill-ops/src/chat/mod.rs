//! Conversations: rendered by the model's own template, with a label on what the assistant says.
//!
//! A record is read into a `conversation` (`layouts`, `messages`), with any control token in its
//! texts marked as text (`control`). The `template` renders it once (`jinja`), in the form that its
//! `dialect` wants. `turns` finds the assistant's turns in that text, by the cues and stop tokens
//! that `trials` learnt when the pipeline was loaded. `tokens` turns text and turns into ids and
//! labels. `encoder` joins these steps for the ops.
//!
//! For a vision-language model, `with_images` joins them instead. `images` matches a record's images
//! with their places, and `unscripted` reads what needs no template.

mod control;
mod conversation;
mod dialect;
mod encoder;
mod files;
mod images;
mod jinja;
mod layouts;
mod messages;
mod preference;
mod samples;
mod task;
mod template;
mod tokens;
mod trials;
mod turns;
mod unscripted;
mod with_images;

use feedmill_op::Spec;

pub(crate) const ALL: &[&Spec] = &[
    &task::Chat::SPEC,
    &preference::Preference::SPEC,
    &task::EncodeChat::SPEC,
    &preference::EncodePreference::SPEC,
    &preference::StackPairs::SPEC,
];
