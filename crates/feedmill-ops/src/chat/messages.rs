//! Reads messages, calls and tools from the values of a record.

use feedmill_core::wording::{list, printable};
use feedmill_core::{Array, Element, Error, Fields, Record, Result, Value, with_items};
use feedmill_formats::parse_record;
use minijinja::Value as Item;

use super::control::Marker;
use super::conversation::{Call, Entries, Message, Role, image_part};
use super::images::PartImage;
use super::jinja::{MOST_DEPTH, dict, dumps, named};
use crate::vision::sources;

/// The names that a message's reasoning goes by, the usual one first.
const REASONING: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

/// Turns a record's values into a template's, with marks in their texts.
pub struct Reader<'a> {
    marker: &'a Marker,
    /// Whether a null in a nested record stands for a field that is not there.
    drops_nulls: bool,
    /// Whether the template puts keys in angle brackets.
    pub brackets_keys: bool,
    /// The bytes of text so far.
    pub bytes: usize,
    /// The control tokens that they spell.
    pub spelt: u64,
    /// The image of each typed part so far.
    pub images: Vec<PartImage>,
}

/// The field `name`, unless it is missing or null.
pub fn given<'a>(record: &'a Record, name: &str) -> Option<&'a Value> {
    record.get(name).filter(|value| !matches!(value, Value::Null))
}

pub fn unexpected(what: &str, value: &Value, wanted: &str) -> Error {
    Error::data(format!("{what} holds {}, not {wanted}", value.describe()))
}

/// The value that is written in JSON as `text`.
pub fn parse_json(text: &str) -> Option<Value> {
    let (record, _) = parse_record(&format!("{{\"\":{text}}}"), &Fields::ALL, MOST_DEPTH).ok()?;
    let mut fields = record.into_iter();
    fields.next().filter(|_| fields.next().is_none()).map(|(_, value)| value)
}

/// The items of a list, or any other value alone.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::List(items) => items,
        // A table may take an empty list for one of numbers.
        Value::Array(array) if array.data().is_empty() => &[],
        single => std::slice::from_ref(single),
    }
}

impl<'a> Reader<'a> {
    pub fn new(marker: &'a Marker, drops_nulls: bool) -> Reader<'a> {
        Reader { marker, drops_nulls, brackets_keys: false, bytes: 0, spelt: 0, images: Vec::new() }
    }

    fn text(&mut self, text: &str, is_answer: bool) -> Item {
        self.bytes += text.len() + 8;
        Item::from(&*self.marker.mark(text, is_answer, &mut self.spelt))
    }

    /// A text with its marks.
    pub fn marked(&mut self, text: &str) -> String {
        self.marker.mark(text, false, &mut self.spelt).into_owned()
    }

    /// How a `tag` reads in a message once that has its marks, and whether it is a control token.
    pub fn spelling(&self, tag: &str) -> (String, bool) {
        let mut spelt = 0;
        (self.marker.mark(tag, false, &mut spelt).into_owned(), spelt > 0)
    }

    /// A message that is nothing but this text.
    pub fn plain(&mut self, role: Role, text: &str) -> Message {
        Message::new(role, self.text(text, role == Role::Assistant))
    }

    pub fn value(&mut self, value: &Value) -> Result<Item> {
        Ok(match value {
            Value::Null => ().into(),
            Value::Bool(value) => (*value).into(),
            Value::Int(value) => (*value).into(),
            Value::Float(value) => (*value).into(),
            Value::Text(text) => self.text(text, false),
            Value::List(items) => items.iter().map(|it| self.value(it)).collect::<Result<_>>()?,
            Value::Record(record) => dict(self.entries(record)?),
            Value::Array(array) if array.shape().len() == 1 => numbers(array),
            other => return Err(unexpected("a field", other, "what JSON can hold")),
        })
    }

    pub fn entries(&mut self, record: &Record) -> Result<Entries> {
        let mut entries = Vec::with_capacity(record.iter().len());
        for (name, value) in record.iter() {
            if !(self.drops_nulls && matches!(value, Value::Null)) {
                entries.push((self.text(name, false), self.value(value)?));
            }
        }
        Ok(entries)
    }

    /// Refuses a key within a tool's `schema` that would spell a control token as a tag.
    fn check_keys(&self, schema: &Value) -> Result<()> {
        let Value::Record(schema) = schema else { return Ok(()) };
        for (key, value) in schema.iter() {
            let [mut alone, mut in_tags] = [0, 0];
            self.marker.mark(key, false, &mut alone);
            self.marker.mark(&format!("<{key}> </{key}>"), false, &mut in_tags);
            if in_tags > 2 * alone {
                let key = printable(key);
                return Err(Error::data(format!(
                    "as a tag, the key `{key}` would be a control token"
                )));
            }
            self.check_keys(value)?;
        }
        Ok(())
    }

    /// Calls `each` on the records in `value`. They, or their list, may be written as JSON text.
    fn records(
        &mut self,
        what: &str,
        value: &Value,
        each: &mut dyn FnMut(&mut Self, &Record) -> Result<()>,
    ) -> Result<()> {
        for item in items(value) {
            match item {
                Value::Record(record) => each(self, record)?,
                Value::Text(text) if text.trim().is_empty() => {}
                Value::Text(text) => match parse_json(text) {
                    Some(Value::Null) => {}
                    Some(parsed @ (Value::List(_) | Value::Record(_))) => {
                        // JSON's nulls are meant, also within a table.
                        let before = std::mem::take(&mut self.drops_nulls);
                        self.records(what, &parsed, each)?;
                        self.drops_nulls = before;
                    }
                    _ => return Err(Error::data(format!("{what} holds text that is no JSON"))),
                },
                other => return Err(unexpected(what, other, "a record or a list of them")),
            }
        }
        Ok(())
    }

    /// Appends the messages of the field `name`.
    pub fn messages(&mut self, name: &str, value: &Value, all: &mut Vec<Message>) -> Result<()> {
        let first = all.len();
        all.reserve(items(value).len() + 1);
        let read = self.records("it", value, &mut |reader, record| {
            let message = reader.message(record);
            let number = all.len() - first + 1;
            all.push(message.map_err(|error| error.within(format_args!("message {number}")))?);
            Ok(())
        });
        read.map_err(|error| error.within(format_args!("`{name}`")))?;
        name_results(all);
        Ok(())
    }

    fn message(&mut self, record: &Record) -> Result<Message> {
        let is_sharegpt = given(record, "role").is_none();
        let [role_key, content_key] =
            if is_sharegpt { ["from", "value"] } else { ["role", "content"] };
        let Some(Value::Text(name)) = given(record, role_key) else {
            return Err(Error::data("it has neither a `role` nor a `from` that is text"));
        };
        let is_call = matches!(&**name, "function_call" | "tool_call");
        let role = if is_call { Some(Role::Assistant) } else { Role::named(name) };
        let role = role.ok_or_else(|| {
            Error::data(format!("`{}` is no role", printable(name)))
                .with_help(format!("the roles are {}", list(Role::ALL.map(Role::name), "and")))
        })?;
        let mut message = Message::new(role, Item::UNDEFINED);
        message.parts.clear();
        let first_image = self.images.len();
        for (name, value) in record.iter().filter(|(_, value)| !matches!(value, Value::Null)) {
            match (name.as_str(), value) {
                (name, _) if name == role_key => {}
                (name, _) if name == content_key && !is_call => {
                    self.content(value, &mut message)?
                }
                (name, _)
                    if name == content_key || matches!(name, "tool_calls" | "function_call") =>
                {
                    self.records(&format!("`{name}`"), value, &mut |reader, call| {
                        reader.call(call).map(|call| message.calls.push(call))
                    })?;
                }
                (name, _) if sources::LISTS.contains(&name) => {}
                ("weight" | "train", Value::Bool(false) | Value::Int(0) | Value::Float(0.0)) => {
                    message.is_trained = false;
                }
                ("weight" | "train", Value::Bool(true) | Value::Int(1) | Value::Float(1.0)) => {}
                ("weight" | "train", _) => {
                    return Err(unexpected(&format!("`{name}`"), value, "0 or 1"));
                }
                _ => message.others.push((name.as_str().into(), self.value(value)?)),
            }
        }
        // As in Ollama, a message may list images of its own, which come before its text.
        for (at, image) in sources::listed(record)?.iter().enumerate() {
            self.images.insert(first_image + at, PartImage::Own(image.clone()));
            message.parts.insert(at, image_part());
        }
        if !message.others.is_empty() {
            let other = |name| message.others.iter().find(|it| it.0.as_str() == Some(name));
            message.reasoning = REASONING.into_iter().find_map(other).map(|it| it.1.clone());
            message.others.retain(|(name, _)| name.as_str() != Some(REASONING[0]));
        }
        if !message.calls.is_empty() && role != Role::Assistant {
            return Err(Error::data("only the assistant can call a tool"));
        }
        // OLMo's data has its calls in `function_calls`, as text.
        let others_say = message.reasoning.is_some() || message.has_other("function_calls");
        if message.parts.is_empty() && message.calls.is_empty() && !others_say {
            return Err(Error::data(format!("it has no `{content_key}`")));
        }
        Ok(message)
    }

    fn content(&mut self, value: &Value, message: &mut Message) -> Result<()> {
        let is_answer = message.role == Role::Assistant;
        let is_part =
            |item: &Value| matches!(item, Value::Record(part) if part.get("type").is_some());
        match value {
            Value::Text(text) => message.parts.push(self.text(text, is_answer)),
            Value::List(parts) if !parts.is_empty() && parts.iter().all(is_part) => {
                let part = |part: &Value| match part {
                    Value::Record(fields) if is_image(fields) => {
                        self.images.push(PartImage::of(fields)?);
                        Ok(image_part())
                    }
                    _ => Ok(self.text(text_of_part(part)?, is_answer)),
                };
                message.parts = parts.iter().map(part).collect::<Result<_>>()?;
                message.is_list = true;
                self.check_seams(message)?;
            }
            result if message.role.answers_calls() => {
                let json = dumps(&self.value(result)?).map_err(|it| Error::data(it.to_string()));
                message.parts.push(json?.into());
            }
            _ if items(value).is_empty() => message.parts.push("".into()),
            other => return Err(unexpected("its content", other, "text or typed parts")),
        }
        Ok(())
    }

    /// A template may join the parts with nothing between them.
    fn check_seams(&self, message: &Message) -> Result<()> {
        if message.parts.len() > 1 {
            let (joined, mut spelt) = (String::from_iter(message.texts().map(str::trim)), 0);
            self.marker.mark(&joined, message.role == Role::Assistant, &mut spelt);
            if spelt > 0 {
                return Err(Error::data("two of its parts spell a control token between them"));
            }
        }
        Ok(())
    }

    fn call(&mut self, call: &Record) -> Result<Call> {
        let function = if let Some(Value::Record(it)) = call.get("function") { it } else { call };
        let Some(Value::Text(name)) = function.get("name") else {
            return Err(Error::data("a call has no `name`"));
        };
        let (arguments, written) = match given(function, "arguments").or(function.get("parameters"))
        {
            None | Some(Value::Null) => (dict(Vec::new()), None),
            Some(Value::Text(text)) if text.trim().is_empty() => (dict(Vec::new()), None),
            Some(Value::Text(text)) => {
                let Some(Value::Record(parsed)) = parse_json(text) else {
                    let name = printable(name);
                    return Err(Error::data(format!(
                        "the arguments of `{name}` are no JSON object"
                    )));
                };
                let entries = Reader::new(self.marker, false).entries(&parsed)?;
                (dict(entries), Some(self.text(text, false)))
            }
            Some(Value::Record(arguments)) => (dict(self.entries(arguments)?), None),
            Some(other) => return Err(unexpected("`arguments`", other, "a record")),
        };
        let mut others = Entries::new();
        for (name, value) in call.iter().filter(|(_, value)| !matches!(value, Value::Null)) {
            if !matches!(name.as_str(), "function" | "name" | "arguments" | "parameters") {
                others.push((self.text(name, false), self.value(value)?));
            }
        }
        if given(call, "type").is_none() {
            others.push(("type".into(), "function".into()));
        }
        Ok(Call { name: self.text(name, false), arguments, written, others })
    }

    /// The tools' schemas, each in the wrapper that templates expect. `None` if there are none.
    pub fn tools(&mut self, value: &Value) -> Result<Option<Item>> {
        let mut tools = Vec::new();
        self.records("`tools`", value, &mut |reader, tool| {
            if reader.brackets_keys {
                reader.check_keys(&Value::Record(tool.clone()))?;
            }
            let schema = dict(reader.entries(tool)?);
            tools.push(match given(tool, "function").or(given(tool, "type")) {
                Some(_) => schema,
                None => named([("type", "function".into()), ("function", schema)]),
            });
            Ok(())
        })?;
        Ok((!tools.is_empty()).then(|| tools.into()))
    }
}

fn is_image(part: &Record) -> bool {
    let kinds = ["image", "image_url", "input_image"];
    matches!(part.get("type"), Some(Value::Text(kind)) if kinds.contains(&&**kind))
}

fn text_of_part(part: &Value) -> Result<&str> {
    let field = |name| match part {
        Value::Record(part) if let Some(Value::Text(text)) = part.get(name) => Some(&**text),
        _ => None,
    };
    match (field("type").unwrap_or_default(), field("text")) {
        ("text" | "input_text" | "output_text", Some(text)) => Ok(text),
        ("text", None) => Err(Error::data("a part has no `text`")),
        (kind, _) => Err(Error::data(format!("a part is of type `{}`, not text", printable(kind)))),
    }
}

fn numbers(array: &Array) -> Item {
    let number = |float: f64, int: i64| match array.dtype() {
        feedmill_core::DType::Bool => Item::from(int != 0),
        dtype if dtype.is_float() => float.into(),
        _ => int.into(),
    };
    with_items!(array.data(), items => items.iter().map(|it| number(it.to_f64(), it.to_i64())).collect())
}

/// Gives a result that says nothing of its call the name of the call in its place.
fn name_results(messages: &mut [Message]) {
    let mut names = Vec::new().into_iter();
    for message in messages {
        if message.role != Role::Tool {
            names = Vec::from_iter(message.calls.iter().map(|call| call.name.clone())).into_iter();
        } else if let Some(name) = names.next()
            && !message.has_other("name")
            && !message.has_other("tool_call_id")
        {
            message.others.push(("name".into(), name));
        }
    }
}
