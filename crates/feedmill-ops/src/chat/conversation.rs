//! A conversation, whichever layout it came in. Its texts carry the marks of `control`.

use minijinja::Value;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    User,
    Tool,
    System,
    Assistant,
    Developer,
    /// OLMo's name for a tool.
    Environment,
    /// Llama's name for a tool.
    Ipython,
}

impl Role {
    /// Each at the index `role as usize`.
    pub const ALL: [Role; 7] = [
        Role::User,
        Role::Tool,
        Role::System,
        Role::Assistant,
        Role::Developer,
        Role::Environment,
        Role::Ipython,
    ];

    /// What a template calls it.
    pub fn name(self) -> &'static str {
        match self {
            Role::User => "user",
            Role::Tool => "tool",
            Role::System => "system",
            Role::Assistant => "assistant",
            Role::Developer => "developer",
            Role::Environment => "environment",
            Role::Ipython => "ipython",
        }
    }

    /// The role that data sets mean by `name`.
    pub fn named(name: &str) -> Option<Role> {
        match name {
            "human" => Some(Role::User),
            "gpt" | "chatgpt" | "bot" | "model" => Some(Role::Assistant),
            "observation" | "function" | "function_response" => Some(Role::Tool),
            _ => Role::ALL.into_iter().find(|role| role.name() == name),
        }
    }

    pub fn instructs(self) -> bool {
        matches!(self, Role::System | Role::Developer)
    }

    pub fn answers_calls(self) -> bool {
        matches!(self, Role::Tool | Role::Environment | Role::Ipython)
    }
}

/// Names and values, in their order.
pub type Entries = Vec<(Value, Value)>;

#[derive(Clone, PartialEq)]
pub struct Message {
    pub role: Role,
    /// Its content: one text, unless it came as typed parts, has an [`image_part`], or is missing.
    pub parts: SmallVec<[Value; 1]>,
    pub is_list: bool,
    pub reasoning: Option<Value>,
    pub calls: Vec<Call>,
    /// Its other fields, such as `name`, which go to the template as they are.
    pub others: Entries,
    /// False for a turn of the assistant that is only context.
    pub is_trained: bool,
}

/// What stands for an image among a message's parts.
pub fn image_part() -> Value {
    super::jinja::named([("type", "image".into())])
}

impl Message {
    pub fn has_image(&self) -> bool {
        self.parts.iter().any(|part| part.as_str().is_none())
    }

    pub fn new(role: Role, text: Value) -> Message {
        let (parts, calls, others) = ([text].into(), Vec::new(), Vec::new());
        Message { role, parts, is_list: false, reasoning: None, calls, others, is_trained: true }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(Value::as_str)
    }

    pub fn has_other(&self, name: &str) -> bool {
        self.others.iter().any(|(own, _)| own.as_str() == Some(name))
    }
}

/// A call of a tool.
#[derive(Clone, PartialEq)]
pub struct Call {
    pub name: Value,
    pub arguments: Value,
    /// The arguments' JSON, if they came as text.
    pub written: Option<Value>,
    /// Its `type`, and its `id` if it has one.
    pub others: Entries,
}

#[derive(Clone, Default)]
pub struct Conversation {
    pub messages: Vec<Message>,
    /// The list of the tools' schemas, unless there are none.
    pub tools: Option<Value>,
    /// The record's own variables for the template.
    pub variables: Entries,
    /// About how much text it holds.
    pub bytes: usize,
    /// Whether it came as bare texts, which have no need to say that any images come first.
    pub is_plain: bool,
}
