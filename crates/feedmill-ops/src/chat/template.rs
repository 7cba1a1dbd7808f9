//! A template that has been tried: it renders a conversation, and says where the assistant speaks.

use std::sync::Arc;

use feedmill_core::{Error, Result};

use super::control::{ControlTokens, MARK};
use super::conversation::{Conversation, Entries, Role};
use super::dialect::{Dialect, Form};
use super::jinja::{Date, Jinja};
use super::samples;
use super::trials::{Habits, learn};
use super::turns::{Span, check, supplied};

const OTHER_TEMPLATE: &str = "`template=` names another template";

pub struct Template {
    /// How errors call it.
    name: String,
    dialect: Dialect,
    habits: Habits,
}

pub struct Rendered {
    pub text: String,
    pub spans: Vec<Span>,
    /// The turns whose reasoning is not in the text.
    pub dropped_reasoning: u64,
}

impl Template {
    pub fn new(
        name: &str,
        source: &str,
        is_for_tools: bool,
        (variables, today): &(Entries, Date),
        control: &ControlTokens,
    ) -> Result<Template> {
        let refuse = |error: Error| error.within(format_args!("{name} cannot be used"));
        let mut dialect = Dialect {
            jinja: Jinja::compile(source, *today).map_err(refuse)?,
            variables: Arc::new(variables.clone()),
            content: Default::default(),
            arguments: Form::Nested,
            usual_tools: is_for_tools.then(samples::tools),
            joins_parts: Default::default(),
            fills_content: true,
            names: Default::default(),
        };
        let habits = learn(&mut dialect, control, source).map_err(refuse)?;
        Ok(Template { name: name.into(), dialect, habits })
    }

    /// The texts that a message must not spell.
    pub fn cues(&self) -> impl Iterator<Item = &str> {
        self.habits.bounds.cues.values().map(|cue| &*cue.text)
    }

    pub fn render(&self, conversation: &Conversation) -> Result<Rendered> {
        let (name, messages) = (&self.name, &conversation.messages);
        // The template's own objection says more than ours.
        let mut text = self.dialect.render(conversation).map_err(|error| {
            let objection =
                self.admit(conversation).err().filter(|_| !error.cause().contains("raises"));
            let cause = error.cause().replace(MARK, "");
            objection
                .unwrap_or_else(|| Error::data(format!("{name} refuses the conversation: {cause}")))
        })?;
        self.admit(conversation)?;
        let blame = |error: Error| error.within(format_args!("under {name}"));
        let mut spans = self.habits.bounds.find(messages, &mut text).map_err(blame)?;
        if self.habits.prompt_varies || !conversation.variables.is_empty() {
            self.follow_own_prompt(conversation, &text, &mut spans).map_err(blame)?;
        }
        let dropped_reasoning = check(messages, &text, &spans).map_err(blame)?;
        Ok(Rendered { text, spans, dropped_reasoning })
    }

    /// Refuses a conversation of which the template would leave something out.
    fn admit(&self, Conversation { messages, tools, .. }: &Conversation) -> Result<()> {
        let Template { name, habits, .. } = self;
        let lacks = |what: &str| Error::data(format!("{name} has no place for {what}"));
        if !habits.shows_calls && messages.iter().any(|message| !message.calls.is_empty()) {
            return Err(lacks("tool calls").hint(OTHER_TEMPLATE));
        } else if !habits.shows_parallel_calls && messages.iter().any(|it| it.calls.len() > 1) {
            return Err(lacks("several calls in one turn").hint(OTHER_TEMPLATE));
        } else if !habits.shows_tools && tools.is_some() {
            let help = format!("{OTHER_TEMPLATE}, and `drop(\"tools\")` trains without them");
            return Err(lacks("`tools`").with_help(help));
        }
        for (index, message) in messages.iter().enumerate() {
            let is_later = index > 0 || message.role == Role::Assistant;
            if habits.shows[usize::from(is_later)].get(Some(message.role)).is_none() {
                let (role, number) = (message.role.name(), index + 1);
                return Err(lacks(&format!("`{role}` as message {number}")).hint(OTHER_TEMPLATE));
            }
        }
        Ok(())
    }

    /// Whether it puts the keys of a tool's schema in angle brackets.
    pub fn brackets_keys(&self) -> bool {
        self.habits.brackets_keys
    }

    /// Takes what the generation prompt fills in from this conversation, and not from the trials.
    /// One more render serves all turns after the same role.
    fn follow_own_prompt(
        &self,
        conversation: &Conversation,
        text: &str,
        spans: &mut [Span],
    ) -> Result<()> {
        let before = |span: &Span| Some(conversation.messages[span.message.checked_sub(1)?].role);
        for role in Role::ALL.map(Some) {
            let Some(last) = spans.iter().rfind(|span| before(span) == role) else { continue };
            let prompt = self.dialect.prompt(conversation, last.message)?;
            let (_, prefill) = prompt
                .rsplit_once(&text[last.cue.clone()])
                .ok_or_else(|| Error::data("the generation prompt is not the usual one"))?;
            for span in spans.iter_mut().filter(|span| before(span) == role) {
                span.start =
                    span.cue.end + supplied(prefill, &text[span.cue.end..span.stop.at.start]);
            }
        }
        Ok(())
    }
}
