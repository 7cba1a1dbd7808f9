//! Hands a conversation to a template in the form that it reads.
//!
//! Given another form, a template seldom fails: it prints nothing for a list where it expects a text,
//! or quotes a call's JSON a second time.

use std::sync::Arc;

use feedmill_core::{Error, Result};
use minijinja::Value;
use minijinja::value::Object;

use super::conversation::{Call, Conversation, Entries, Message, Role};
use super::jinja::{Jinja, Size, dict, dumps, named};

/// The form that a template takes something in.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Form {
    /// A content as one text, or a call's arguments as JSON text.
    #[default]
    Text,
    /// A list of typed parts, or a dict.
    Nested,
    /// Whichever the data has.
    Either,
}

/// A template, with its variables and its forms.
pub struct Dialect {
    pub jinja: Jinja,
    pub variables: Arc<Entries>,
    /// The form of each role's content.
    pub content: [Form; Role::ALL.len()],
    /// For each role, whether only the first of its parts would be rendered.
    pub joins_parts: [bool; Role::ALL.len()],
    pub arguments: Form,
    /// The tools of a sample that has none, for a template that is only ever given some.
    pub usual_tools: Option<Value>,
    /// Whether a message without content needs an empty one.
    pub fills_content: bool,
    pub names: Names,
}

/// The texts that every message has. To copy such a value is faster than to make it.
pub struct Names {
    role: Value,
    content: Value,
    roles: [Value; Role::ALL.len()],
}

impl Default for Names {
    fn default() -> Names {
        let roles = Role::ALL.map(|role| role.name().into());
        Names { role: "role".into(), content: "content".into(), roles }
    }
}

/// The variables of one render.
#[derive(Debug)]
struct Scope {
    messages: Value,
    tools: Value,
    prompts: bool,
    own: Entries,
    shared: Arc<Entries>,
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        match name {
            "messages" => Some(self.messages.clone()),
            "tools" => Some(self.tools.clone()),
            "add_generation_prompt" => Some(self.prompts.into()),
            _ => {
                let mut all = self.own.iter().chain(&*self.shared);
                all.find(|(own, _)| own.as_str() == Some(name)).map(|(_, value)| value.clone())
            }
        }
    }
}

impl Dialect {
    /// The text of the whole conversation.
    pub fn render(&self, conversation: &Conversation) -> Result<String> {
        self.run(conversation, &conversation.messages, false)
    }

    /// The text from which the model would generate the message at `index`.
    pub fn prompt(&self, conversation: &Conversation, index: usize) -> Result<String> {
        self.run(conversation, &conversation.messages[..index], true)
    }

    fn run(&self, whole: &Conversation, messages: &[Message], prompts: bool) -> Result<String> {
        let size = Size { messages: messages.len(), bytes: whole.bytes };
        let mut dicts = Vec::with_capacity(messages.len());
        for message in messages {
            dicts.push(self.message(message)?);
        }
        let scope = Scope {
            messages: dicts.into(),
            tools: whole.tools.as_ref().or(self.usual_tools.as_ref()).cloned().into(),
            prompts,
            own: whole.variables.clone(),
            shared: Arc::clone(&self.variables),
        };
        self.jinja.render(Value::from_object(scope), size)
    }

    fn message(&self, message: &Message) -> Result<Value> {
        let form = self.content[message.role as usize];
        let joined = || Value::from(Vec::from_iter(message.texts()).join("\n"));
        let part = |part: &Value| match part.as_str() {
            Some(_) => named([("type", "text".into()), ("text", part.clone())]),
            None => part.clone(),
        };
        let content = match &message.parts[..] {
            parts if message.has_image() => parts.iter().map(part).collect(),
            _ if form == Form::Nested || form == Form::Either && message.is_list => {
                match self.joins_parts[message.role as usize] && message.parts.len() > 1 {
                    true => vec![part(&joined())].into(),
                    false => message.parts.iter().map(part).collect(),
                }
            }
            [only] => only.clone(),
            _ => joined(),
        };
        let mut fields = Vec::with_capacity(2 + message.others.len());
        fields.push((self.names.role.clone(), self.names.roles[message.role as usize].clone()));
        if self.fills_content || !message.parts.is_empty() {
            fields.push((self.names.content.clone(), content));
        }
        fields.extend(message.others.iter().cloned());
        if let Some(reasoning) = &message.reasoning {
            fields.push(("reasoning_content".into(), reasoning.clone()));
            if !message.has_other("thinking") {
                fields.push(("thinking".into(), reasoning.clone()));
            }
        }
        if !message.calls.is_empty() {
            let calls = message.calls.iter().map(|call| self.call(call));
            fields.push(("tool_calls".into(), calls.collect::<Result<_>>()?));
        }
        Ok(dict(fields))
    }

    fn call(&self, call: &Call) -> Result<Value> {
        let arguments = match (self.arguments, &call.written) {
            (Form::Text | Form::Either, Some(written)) => written.clone(),
            (Form::Text, None) => {
                dumps(&call.arguments).map_err(|error| Error::data(error.to_string()))?.into()
            }
            _ => call.arguments.clone(),
        };
        let mut fields = call.others.clone();
        let function = named([("name", call.name.clone()), ("arguments", arguments)]);
        fields.push(("function".into(), function));
        Ok(dict(fields))
    }
}
