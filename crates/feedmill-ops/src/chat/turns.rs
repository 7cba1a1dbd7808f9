//! Finds what the assistant must generate in a rendered conversation.
//!
//! A turn starts after its cue, which is the end of the generation prompt, and ends with its stop
//! token. No message can spell either, so one pass finds them all. Each turn is then checked to
//! hold what its message says, and nothing of the message before.

use std::ops::Range;

use feedmill_core::{Error, Result};
use memchr::memmem::{self, Finder};

use super::control::{Found, THINK_TAGS};
use super::conversation::{Message, Role};
use super::jinja::is_space;

/// What tells the model that it is to speak, after a message of one role.
#[derive(Clone)]
pub struct Cue {
    pub text: String,
    finder: Finder<'static>,
    /// Whether it follows each message of that role, and not only the last before a turn.
    pub repeats: bool,
    /// What the generation prompt goes on with, such as `<think>`. A turn may lack it.
    pub prefill: String,
}

impl Cue {
    pub fn new(text: &str, repeats: bool, prefill: &str) -> Cue {
        let finder = Finder::new(text).into_owned();
        Cue { text: text.into(), finder, repeats, prefill: prefill.into() }
    }
}

/// The token that ends a turn.
#[derive(Clone)]
pub struct Stop {
    pub id: u32,
    pub text: String,
    /// Whether the template leaves it out after the last turn, being the next role's marker.
    pub is_left_out: bool,
}

/// A value for each role, and one for the start or the end of the conversation.
pub struct ByRole<T>([Option<T>; Role::ALL.len() + 1]);

impl<T> ByRole<T> {
    pub fn get(&self, role: Option<Role>) -> Option<&T> {
        self.0[role.map_or(Role::ALL.len(), |role| role as usize)].as_ref()
    }

    pub fn set(&mut self, role: Option<Role>, value: Option<T>) {
        self.0[role.map_or(Role::ALL.len(), |role| role as usize)] = value;
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    pub fn new() -> ByRole<T> {
        ByRole(std::array::from_fn(|_| None))
    }
}

/// What bounds the assistant's turns under one template.
pub struct Bounds {
    /// By the role before the turn.
    pub cues: ByRole<Cue>,
    /// By the role after the turn: for an answer, and for a call.
    pub stops: [ByRole<Stop>; 2],
}

/// One turn of the assistant, by its bytes in the text.
pub struct Span {
    /// Its index among the messages.
    pub message: usize,
    pub cue: Range<usize>,
    /// Where the generation prompt ends.
    pub start: usize,
    pub stop: Found,
}

impl Span {
    pub fn range(&self) -> Range<usize> {
        self.start..self.stop.at.end
    }
}

/// How many bytes of `prompt` the `text` starts with, less any part of a word or a tag.
pub fn agreement(prompt: &str, text: &str) -> usize {
    let common = prompt.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
    if common == prompt.len() {
        return common;
    }
    let ends_part = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'>' | b']');
    prompt.as_bytes()[..common].iter().rposition(ends_part).map_or(0, |last| last + 1)
}

/// How many bytes of a `turn` are the generation prompt's, which goes on with `prefill`.
pub fn supplied(prefill: &str, turn: &str) -> usize {
    let [opener, closer] = THINK_TAGS;
    // DeepSeek and GLM put the one in the other's place once the turn's reasoning is dropped.
    match prefill.starts_with(opener) && turn.starts_with(closer) {
        true => closer.len(),
        false => agreement(prefill, turn),
    }
}

fn lost(index: usize, why: impl std::fmt::Display) -> Error {
    Error::data(format!("what the assistant says in message {} cannot be told: {why}", index + 1))
}

impl Bounds {
    /// The assistant's turns in `text`, which gains the last stop token if it lacks that.
    pub fn find(&self, messages: &[Message], text: &mut String) -> Result<Vec<Span>> {
        let (mut spans, mut at) = (Vec::<Span>::with_capacity(messages.len() / 2), 0);
        let role = |index: Option<usize>| messages.get(index?).map(|message| message.role);
        let name = |role: Option<Role>, or| role.map_or(or, Role::name);
        let turns = messages.iter().enumerate().filter(|(_, it)| it.role == Role::Assistant);
        for (index, message) in turns {
            let (before, after) = (role(index.checked_sub(1)), role(Some(index + 1)));
            let cue = self.cues.get(before).ok_or_else(|| {
                let before = name(before, "the start");
                lost(index, format_args!("no generation prompt is known after `{before}`"))
            })?;
            let stops = &self.stops[usize::from(!message.calls.is_empty())];
            let stop = stops.get(after).ok_or_else(|| {
                let after = name(after, "the end");
                lost(index, format_args!("no stop token is known before `{after}`"))
            })?;
            let gap = &messages[spans.last().map_or(0, |span| span.message + 1)..index];
            let alike = gap.iter().filter(|other| cue.repeats && Some(other.role) == before);
            let found = cue.finder.find_iter(&text.as_bytes()[at..]).nth(alike.count().max(1) - 1);
            let found = found.ok_or_else(|| lost(index, "its generation prompt is not there"))?;
            let cue_at = at + found..at + found + cue.text.len();
            let start = cue_at.end + supplied(&cue.prefill, &text[cue_at.end..]);
            if stop.is_left_out {
                *text += &stop.text;
            }
            let found = find_short(&text[start..], &stop.text);
            // The next cue may start with this stop token.
            at = start + found.ok_or_else(|| lost(index, "its stop token is not there"))?;
            let stop = Found { id: stop.id, at: at..at + stop.text.len() };
            spans.push(Span { message: index, cue: cue_at, start, stop });
        }
        Ok(spans)
    }
}

/// Where `needle` first is in `text`. It starts with a rare byte, such as `<`.
fn find_short(text: &str, needle: &str) -> Option<usize> {
    let (text, needle) = (text.as_bytes(), needle.as_bytes());
    memchr::memchr_iter(*needle.first()?, text).find(|&at| text[at..].starts_with(needle))
}

/// Whether `text` has all that is `said`, if perhaps with quotes and escapes put into it.
fn holds(text: &str, said: &str) -> bool {
    let said = said.trim_matches(is_space);
    if text.trim_start().starts_with(said) {
        return true;
    }
    let (bytes, said) = (text.as_bytes(), said.as_bytes());
    // What was asked mostly ends just before the next cue, and a short look finds it there.
    let mut ends =
        said.last().into_iter().flat_map(|&last| memchr::memrchr_iter(last, bytes).take(8));
    if ends.any(|at| bytes[..=at].ends_with(said)) {
        return true;
    }
    let tail = &said[said.len().saturating_sub(12)..];
    if memmem::rfind(bytes, tail).is_some_and(|at| bytes[..at + tail.len()].ends_with(said)) {
        return true;
    }
    let mut rest = bytes.iter();
    let mut letters = said.iter().filter(|byte| byte.is_ascii_alphanumeric()).peekable();
    match letters.peek() {
        Some(_) => letters.all(|letter| rest.any(|byte| byte == letter)),
        None => memmem::find(bytes, said).is_some(),
    }
}

/// Whether `text` has what is `said`, letter for letter.
fn quotes(text: &str, said: &str) -> bool {
    memmem::find(text.as_bytes(), said.trim_matches(is_space).as_bytes()).is_some()
}

/// Checks the `spans` against their messages. Returns in how many the template left reasoning out.
pub fn check(messages: &[Message], text: &str, spans: &[Span]) -> Result<u64> {
    let (mut dropped, mut gap_start) = (0, 0);
    for (at, span) in spans.iter().enumerate() {
        let (index, message) = (span.message, &messages[span.message]);
        // What the prompt fills in may be the start of the message too.
        let turn = &text[span.cue.end..span.stop.at.end];
        let gap = &text[gap_start.min(span.cue.end)..span.cue.end];
        gap_start = span.stop.at.end;
        let before = index.checked_sub(1).map(|index| &messages[index]);
        let mut asked =
            before.filter(|it| it.role != Role::Assistant).into_iter().flat_map(Message::texts);
        if asked.any(|asked| !holds(gap, asked) && quotes(turn, asked)) {
            return Err(lost(index, "the message before it is rendered within its turn"));
        }
        let reasoning = message.reasoning.as_ref().and_then(|it| it.as_str());
        let mut drops = reasoning.is_some_and(|reasoning| !quotes(turn, reasoning));
        for said in message.texts().filter(|said| !turn.trim_start().starts_with(said.trim())) {
            let (thought, answer) = said.rsplit_once(THINK_TAGS[1]).unwrap_or(("", said));
            let thought = thought.split(THINK_TAGS[1]).next().unwrap_or_default();
            drops |= !quotes(turn, thought.rsplit(THINK_TAGS[0]).next().unwrap_or_default());
            if message.calls.is_empty() {
                if !holds(turn, answer) {
                    return Err(lost(
                        index,
                        "its text is not rendered between its prompt and its stop",
                    ));
                }
            } else if !quotes(turn, answer) {
                // Beside a call, text is reasoning to some templates, and others put it after the result.
                let next = spans.get(at + 1).map_or(text.len()..text.len(), Span::range);
                let between = &text[gap_start..next.start.max(gap_start)];
                if !quotes(&text[next], answer) {
                    if quotes(between, answer) {
                        return Err(lost(
                            index,
                            "its text is rendered outside the assistant's turns",
                        ));
                    }
                    drops = true;
                }
            }
        }
        let written =
            message.others.iter().find(|(name, _)| name.as_str() == Some("function_calls"));
        if written.and_then(|(_, calls)| calls.as_str()).is_some_and(|calls| !quotes(turn, calls)) {
            return Err(lost(index, "its `function_calls` are not rendered"));
        }
        let mut rest = turn;
        for name in message.calls.iter().filter_map(|call| call.name.as_str()) {
            let found =
                rest.find(name).ok_or_else(|| lost(index, "a call of it is not rendered"))?;
            rest = &rest[found + name.len()..];
        }
        dropped += u64::from(drops);
    }
    Ok(dropped)
}
