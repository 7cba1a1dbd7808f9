//! The small conversations that a template is tried on. Each text in them is a word of its own,
//! which shows where the template puts it.

use minijinja::Value;

use super::conversation::{Call, Conversation, Message, Role};
use super::jinja::named;

pub const TOOL_NAME: &str = "qzfunction";
pub const TOOL_DESCRIPTION: &str = "Qzdescription";
pub const ARGUMENT: &str = "qzkey";
/// Stands for a second part, a second call, or a key that no schema has.
pub const SECOND_WORD: &str = "qzsecond";

/// Mistral's templates insist on nine characters.
const CALL_ID: &str = "qzcall123";

/// One message of a sample.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Says(Role),
    /// The assistant reasons, and then answers.
    Reasons,
    /// The assistant calls a tool, and its word is the argument.
    Calls,
}

pub const USER: Turn = Turn::Says(Role::User);
pub const ANSWER: Turn = Turn::Says(Role::Assistant);

/// The word of the message at `index`.
pub fn word(index: usize) -> String {
    format!("Qzword{index}x")
}

/// The range of that word in `text`.
pub fn place(text: &str, index: usize) -> Option<std::ops::Range<usize>> {
    let word = word(index);
    text.find(&word).map(|start| start..start + word.len())
}

pub fn sample(turns: &[Turn]) -> Conversation {
    let message = |(index, turn): (usize, &Turn)| match *turn {
        Turn::Says(role) => {
            let mut message = Message::new(role, word(index).into());
            if role.answers_calls() {
                let others = [("name", TOOL_NAME), ("tool_call_id", CALL_ID)];
                message.others = others.map(|(name, text)| (name.into(), text.into())).into();
            }
            message
        }
        Turn::Reasons => {
            let reasoning = Some("Qzreasoning".into());
            Message { reasoning, ..Message::new(Role::Assistant, word(index).into()) }
        }
        Turn::Calls => {
            let call = Call {
                name: TOOL_NAME.into(),
                arguments: named([(ARGUMENT, word(index).into())]),
                written: None,
                others: vec![("id".into(), CALL_ID.into()), ("type".into(), "function".into())],
            };
            Message {
                calls: vec![call],
                parts: Default::default(),
                ..Message::new(Role::Assistant, "".into())
            }
        }
    };
    Conversation { messages: turns.iter().enumerate().map(message).collect(), ..Default::default() }
}

pub fn tools() -> Value {
    tools_with(named([("type", "string".into()), ("description", "Qzabout".into())]))
}

/// Tools whose argument has a key of its own.
pub fn annotated_tools() -> Value {
    tools_with(named([
        ("type", "string".into()),
        ("description", "Qzabout".into()),
        (SECOND_WORD, "Qznote".into()),
    ]))
}

fn tools_with(argument: Value) -> Value {
    let parameters = named([
        ("type", "object".into()),
        ("properties", named([(ARGUMENT, argument)])),
        ("required", vec![Value::from(ARGUMENT)].into()),
    ]);
    let function = named([
        ("name", TOOL_NAME.into()),
        ("description", TOOL_DESCRIPTION.into()),
        ("parameters", parameters),
    ]);
    vec![named([("type", "function".into()), ("function", function)])].into()
}
