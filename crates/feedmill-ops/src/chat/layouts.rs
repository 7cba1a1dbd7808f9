//! The layouts of fields in which data sets keep their conversations.

use feedmill_core::{Error, Name, Record, Result, Value};

use super::conversation::{Conversation, Message, Role};
use super::files::RESERVED;
use super::messages::{Reader, given, parse_json, unexpected};
use super::unscripted::TEXTS;
use crate::vision::sources;

/// The fields that hold a whole list of messages.
const LISTS: [&str; 3] = ["messages", "conversations", "conversation"];

/// The fields that go with any layout.
const SHARED: [&str; 3] = ["system", "tools", "chat_template_kwargs"];

/// The fields that hold what comes before an answer.
const PROMPTS: [&str; 4] = ["prompt", "instruction", "input", "history"];

/// The fields that [`conversation`] reads.
pub fn fields(key: Option<&Name>) -> Vec<Name> {
    let own = match key {
        Some(key) => vec![key.as_str()],
        None => [&LISTS[..], &PROMPTS, &["completion", "output", TEXTS]].concat(),
    };
    let images = sources::LISTS.into_iter().chain(sources::EXTENSIONS);
    own.into_iter().chain(SHARED).chain(images).map(Name::from).collect()
}

/// The fields that [`pair`] reads.
pub fn pair_fields(key: Option<&Name>) -> Vec<Name> {
    let mut fields = fields(key);
    fields.extend(["chosen", "rejected"].map(Name::from));
    fields
}

/// The conversation in the field `key`, or else in the first layout that the record has.
pub fn conversation(
    record: &Record,
    key: Option<&Name>,
    reader: &mut Reader,
) -> Result<Conversation> {
    let (mut messages, mut is_plain) = (Vec::new(), false);
    if let Some(key) = key {
        reader.messages(key, record.need(key)?, &mut messages)?;
    } else if let Some((name, list)) = first_of(record, &LISTS) {
        reader.messages(name, list, &mut messages)?;
        if let Some((answer, _)) = first_of(record, &["completion", "output"])
            && messages.last().is_some_and(|last| last.role != Role::Assistant)
        {
            return Err(Error::data(format!(
                "`{name}` ends without an answer, and `{answer}` would be left out"
            ))
            .with_help(format!("`rename(prompt=\"{name}\")` makes the two one conversation")));
        }
    } else if let Some((name, answer)) = first_of(record, &["completion", "output"])
        && prompt(record, reader, &mut messages)?
    {
        if name == "completion" {
            messages.iter_mut().for_each(|message| message.is_trained = false);
        }
        add(name, answer, Role::Assistant, reader, &mut messages)?;
        is_plain = !matches!(record.get("prompt"), Some(Value::List(_)));
    } else if let Some(Value::List(exchanges)) = given(record, TEXTS) {
        exchanges.iter().try_for_each(|pair| exchange(pair, reader, &mut messages))?;
        is_plain = true;
    } else {
        return Err(Error::missing_field(LISTS[0]).hint(
            "a conversation is `messages` or `conversations`, a `prompt` with its `completion`, or \
             an `instruction` with its `output`; `key=` names another list of messages",
        ));
    }
    Ok(Conversation { is_plain, ..finish(record, messages, reader)? })
}

/// Appends an item of `texts`, as The Cauldron and FineVision have them.
fn exchange(pair: &Value, reader: &mut Reader, messages: &mut Vec<Message>) -> Result<()> {
    for role in [Role::User, Role::Assistant] {
        let said = if let Value::Record(pair) = pair { pair.get(role.name()) } else { None };
        let Some(Value::Text(said)) = said else {
            return Err(unexpected("an item of `texts`", pair, "a `user` and an `assistant`"));
        };
        messages.push(reader.plain(role, said));
    }
    Ok(())
}

/// Whether the record has a list of messages or an answer, which go before any `texts`.
pub fn has_conversation(record: &Record) -> bool {
    first_of(record, &LISTS).or(first_of(record, &["completion", "output"])).is_some()
}

/// The chosen conversation and the rejected one. Only what follows their prompt is trained.
pub fn pair(record: &Record, key: Option<&Name>, reader: &mut Reader) -> Result<[Conversation; 2]> {
    let mut sides = [Vec::new(), Vec::new()];
    for (name, side) in ["chosen", "rejected"].into_iter().zip(&mut sides) {
        add(name, record.need(name)?, Role::Assistant, reader, side)?;
    }
    let is_whole = |side: &Vec<Message>| side.first().is_some_and(|it| it.role != Role::Assistant);
    let mut shared = Vec::new();
    if sides.iter().all(is_whole) {
        let [chosen, rejected] = &mut sides;
        let most = chosen.len().min(rejected.len()) - 1;
        let common = (0..most).take_while(|&at| chosen[at] == rejected[at]).count();
        shared.extend(chosen.drain(..common));
        rejected.drain(..common);
        let name = key.map_or("prompt", Name::as_str);
        if let Some(list @ Value::List(_)) = given(record, name) {
            let mut own = Vec::new();
            reader.messages(name, list, &mut own)?;
            if !shared.starts_with(&own) {
                let cause = format!(
                    "`chosen` and `rejected` do not start with `{name}`, which would be left out"
                );
                return Err(Error::data(cause).hint("move the messages that they share into it"));
            }
        }
    } else if let Some(key) = key {
        add(key, record.need(key)?, Role::User, reader, &mut shared)?;
    } else if !prompt(record, reader, &mut shared)? {
        let (name, list) = first_of(record, &LISTS).ok_or_else(|| {
            Error::missing_field("prompt").hint(
                "`key=` names the prompt's field; without one, `chosen` and `rejected` are each \
                 a whole list of messages",
            )
        })?;
        reader.messages(name, list, &mut shared)?;
    }
    if sides.iter().any(|side| side.first().is_none_or(|first| first.role != Role::Assistant)) {
        return Err(Error::data("`chosen` and `rejected` are not two answers to one prompt"));
    }
    shared.iter_mut().for_each(|message| message.is_trained = false);
    let prompt = finish(record, shared, reader)?;
    Ok(sides.map(|side| {
        let mut whole = prompt.clone();
        whole.messages.extend(side);
        whole
    }))
}

fn first_of<'a>(record: &'a Record, names: &[&'a str]) -> Option<(&'a str, &'a Value)> {
    names.iter().find_map(|&name| Some((name, given(record, name)?)))
}

fn has_content(value: &Value) -> bool {
    match value {
        Value::Text(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        _ => false,
    }
}

/// The text of the field `name`, which is empty if there is none.
fn text<'a>(record: &'a Record, name: &str) -> Result<&'a str> {
    match given(record, name) {
        None => Ok(""),
        Some(Value::Text(text)) => Ok(text),
        Some(other) => Err(unexpected(&format!("`{name}`"), other, "text")),
    }
}

/// Appends the field `name`: messages, or else a text that `role` says.
fn add(
    name: &str,
    value: &Value,
    role: Role,
    reader: &mut Reader,
    messages: &mut Vec<Message>,
) -> Result<()> {
    let Value::Text(text) = value else { return reader.messages(name, value, messages) };
    messages.push(reader.plain(role, text));
    Ok(())
}

/// Appends a `prompt`, or Alpaca's `instruction` with its `history`. False if there is neither.
fn prompt(record: &Record, reader: &mut Reader, messages: &mut Vec<Message>) -> Result<bool> {
    if given(record, "instruction").is_none() {
        let Some((name, prompt)) = first_of(record, &["prompt", "input"]) else { return Ok(false) };
        let is_lost =
            |other: &&str| *other != name && given(record, other).is_some_and(has_content);
        if let Some(lost) = ["input", "history"].into_iter().find(is_lost) {
            return Err(Error::data(format!(
                "`{lost}` goes with `instruction`, and not with `{name}`"
            ))
            .with_help(format!("write `rename(instruction=\"{name}\")`, or `drop(\"{lost}\")`")));
        }
        return add(name, prompt, Role::User, reader, messages).map(|()| true);
    }
    let exchanges = match given(record, "history") {
        Some(Value::List(exchanges)) => &exchanges[..],
        Some(other) if other.weight() > 0 => return Err(unexpected("`history`", other, "a list")),
        _ => &[],
    };
    for exchange in exchanges {
        match exchange {
            Value::List(pair) if let [Value::Text(question), Value::Text(answer)] = &pair[..] => {
                messages.push(reader.plain(Role::User, question));
                messages.push(reader.plain(Role::Assistant, answer));
            }
            other => return Err(unexpected("an item of `history`", other, "two texts")),
        }
    }
    messages.push(match [text(record, "instruction")?, text(record, "input")?] {
        [only, ""] | ["", only] => reader.plain(Role::User, only),
        both => reader.plain(Role::User, &both.join("\n")),
    });
    Ok(true)
}

/// Adds the fields that go with any layout.
fn finish(
    record: &Record,
    mut messages: Vec<Message>,
    reader: &mut Reader,
) -> Result<Conversation> {
    let system = text(record, "system")?;
    if !system.is_empty() {
        let own = reader.plain(Role::System, system);
        match messages.first().filter(|first| first.role.instructs()) {
            None => messages.insert(0, own),
            Some(first) if first.texts().map(str::trim).eq(own.texts().map(str::trim)) => {}
            Some(_) => {
                return Err(Error::data("`system` and the first message give two system prompts")
                    .hint("`drop(\"system\")` keeps the message"));
            }
        }
    }
    let tools = given(record, "tools").map_or(Ok(None), |tools| reader.tools(tools))?;
    let variables = match given(record, "chat_template_kwargs") {
        None => Vec::new(),
        Some(Value::Record(variables)) => reader.entries(variables)?,
        Some(Value::Text(json)) if let Some(Value::Record(variables)) = parse_json(json) => {
            reader.entries(&variables)?
        }
        Some(other) => return Err(unexpected("`chat_template_kwargs`", other, "a record")),
    };
    let mut names = variables.iter().filter_map(|(name, _)| name.as_str());
    if let Some(name) = names.find(|name| *name == "today" || RESERVED.contains(name)) {
        return Err(Error::data(format!("`chat_template_kwargs` cannot set `{name}`")));
    }
    Ok(Conversation { messages, tools, variables, bytes: reader.bytes, is_plain: false })
}
