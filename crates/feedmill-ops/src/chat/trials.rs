//! Learns a template's habits by rendering samples, when the pipeline is loaded.
//!
//! Whatever a trial cannot establish stays unknown, and a conversation that needs it is an error.

use feedmill_core::{Error, Result};

use super::control::{ControlTokens, Found, THINK_TAGS};
use super::conversation::{Call, Conversation, Role};
use super::dialect::{Dialect, Form};
use super::samples::{
    ANSWER, ARGUMENT, SECOND_WORD, TOOL_DESCRIPTION, TOOL_NAME, Turn, USER, annotated_tools, place,
    sample, tools, word,
};
use super::turns::{Bounds, ByRole, Cue, Stop, agreement, check};

/// The most strings of a template that are tried as switches in a message.
const MOST_SWITCHES: usize = 32;

/// What the trials have found.
pub struct Habits {
    pub bounds: Bounds,
    pub shows_tools: bool,
    pub shows_calls: bool,
    /// Whether it renders more than the first call of a turn.
    pub shows_parallel_calls: bool,
    /// Whether it puts the keys of a tool's schema in angle brackets, where one could spell a token.
    pub brackets_keys: bool,
    /// The roles that are rendered before the assistant's first turn, and those that are after it.
    pub shows: [ByRole<()>; 2],
    /// Whether the generation prompt depends on what the messages say, or on the tools.
    pub prompt_varies: bool,
}

struct Trials<'a> {
    dialect: &'a mut Dialect,
    control: &'a ControlTokens,
    found: Habits,
}

/// Sets the forms of `dialect`, and finds the rest. `source` is the template's.
pub fn learn(dialect: &mut Dialect, control: &ControlTokens, source: &str) -> Result<Habits> {
    let found = Habits {
        bounds: Bounds { cues: ByRole::new(), stops: [ByRole::new(), ByRole::new()] },
        shows_tools: false,
        shows_calls: false,
        shows_parallel_calls: false,
        brackets_keys: false,
        shows: [ByRole::new(), ByRole::new()],
        prompt_varies: false,
    };
    let mut trials = Trials { dialect, control, found };
    let is_usual = |role: &Role| (*role as usize) < Role::Developer as usize;
    let roles = Role::ALL.into_iter().filter(|it| is_usual(it) || source.contains(it.name()));
    let roles = Vec::from_iter(roles);
    trials.learn_content()?;
    trials.learn_calls();
    roles.iter().for_each(|&role| trials.learn_role(role));
    trials.learn_stops(&roles)?;
    roles.iter().for_each(|&role| trials.learn_cue(role));
    if trials.found.bounds.cues.get(Some(Role::User)).is_none() {
        return Err(Error::recipe("no generation prompt shows where the assistant's turns start"));
    }
    trials.learn_first_cue();
    trials.learn_switches();
    Ok(trials.found)
}

impl Trials<'_> {
    /// A sample, which has tools if it calls one.
    fn sample(&self, turns: &[Turn]) -> Conversation {
        let has_tools = self.found.shows_tools && turns.contains(&Turn::Calls);
        Conversation { tools: has_tools.then(tools), ..sample(turns) }
    }

    /// The text of a sample, if all its words are there.
    fn text(&self, sample: &Conversation) -> Option<String> {
        let text = self.dialect.render(sample).ok()?;
        (0..sample.messages.len()).all(|index| place(&text, index).is_some()).then_some(text)
    }

    fn render(&self, turns: &[Turn]) -> Option<String> {
        self.text(&self.sample(turns))
    }

    /// The shortest start of a conversation that ends with `role`.
    fn lead(&self, role: Role) -> Vec<Turn> {
        match role {
            Role::User | Role::System | Role::Developer => vec![Turn::Says(role)],
            Role::Assistant => vec![USER, ANSWER],
            _ => vec![
                USER,
                if self.found.shows_calls { Turn::Calls } else { ANSWER },
                Turn::Says(role),
            ],
        }
    }

    /// Whether contents are texts or lists of parts. `learn_role` finds who may have either.
    fn learn_content(&mut self) -> Result<()> {
        let failure = self.dialect.render(&sample(&[USER, ANSWER])).err();
        for form in [Form::Text, Form::Nested] {
            self.dialect.content.fill(form);
            if self.render(&[USER, ANSWER]).is_some() {
                return Ok(());
            }
        }
        Err(Error::recipe(match failure {
            Some(error) => format!("on a question and its answer, {}", error.cause()),
            None => "it leaves out a question or its answer".into(),
        }))
    }

    fn learn_calls(&mut self) {
        let offered = Conversation { tools: Some(tools()), ..sample(&[USER, ANSWER]) };
        self.found.shows_tools =
            self.text(&offered).is_some_and(|it| it.contains(TOOL_DESCRIPTION));
        let [text, nested] = [Form::Text, Form::Nested].map(|form| {
            self.dialect.arguments = form;
            self.render(&[USER, Turn::Calls]).filter(|text| text.contains(TOOL_NAME))
        });
        self.found.shows_calls = text.is_some() || nested.is_some();
        let is_python = |text: &String| text.contains(&format!("{{'{ARGUMENT}'"));
        self.dialect.arguments = match (text, nested) {
            (Some(text), Some(nested)) if text == nested => Form::Either,
            (Some(_), nested) if nested.as_ref().is_none_or(is_python) => Form::Text,
            _ => Form::Nested,
        };
        let turns = [USER, Turn::Calls, Turn::Says(Role::Tool), ANSWER];
        // Without a content, some templates fail, and one leaves out the stop token.
        let [filled, bare] = [true, false].map(|fills| {
            self.dialect.fills_content = fills;
            let end = |text: String| Some(text[place(&text, 1)?.end..].to_owned());
            [&turns[..2], &turns].map(|turns| self.render(turns).and_then(end))
        });
        self.dialect.fills_content = bare != filled || !self.found.shows_calls;

        let mut parallel = self.sample(&[USER, Turn::Calls]);
        let second = Call { name: SECOND_WORD.into(), ..parallel.messages[1].calls[0].clone() };
        parallel.messages[1].calls.push(second);
        // A template that refuses them says so itself.
        self.found.shows_parallel_calls =
            self.text(&parallel).is_none_or(|it| it.contains(SECOND_WORD));
        let annotated = Conversation { tools: Some(annotated_tools()), ..sample(&[USER, ANSWER]) };
        let tag = format!("<{SECOND_WORD}>");
        self.found.brackets_keys = self.text(&annotated).is_some_and(|it| it.contains(&tag));
    }

    fn learn_role(&mut self, role: Role) {
        let rest: &[Turn] = if role.instructs() { &[USER, ANSWER] } else { &[ANSWER] };
        let turns = match role {
            Role::Assistant => vec![USER, ANSWER],
            _ => [&self.lead(role), rest].concat(),
        };
        let Some(text) = self.render(&turns) else { return };
        if self.dialect.content[role as usize] == Form::Text {
            self.dialect.content[role as usize] = Form::Nested;
            let takes_parts = self.render(&turns) == Some(text);
            self.dialect.content[role as usize] =
                if takes_parts { Form::Either } else { Form::Text };
        }
        let mut in_parts = self.sample(&turns);
        for message in
            in_parts.messages.iter_mut().filter(|it| it.role == role && it.calls.is_empty())
        {
            message.parts.push(SECOND_WORD.into());
            message.is_list = true;
        }
        self.dialect.joins_parts[role as usize] =
            self.text(&in_parts).is_some_and(|it| !it.contains(SECOND_WORD));
        self.found.shows[0].set(Some(role), Some(()).filter(|()| !role.answers_calls()));
        let is_later = !role.instructs() || self.render(&turns.repeat(2)).is_some();
        self.found.shows[1].set(Some(role), is_later.then_some(()));
    }

    /// What follows the word of the assistant's `turn`, up to that of a message of the role `next`.
    fn tail(&self, turn: Turn, next: Option<Role>) -> Option<String> {
        let rest = match next {
            None => vec![],
            Some(Role::Assistant) => vec![ANSWER],
            Some(role) if role.instructs() => vec![Turn::Says(role), USER, ANSWER],
            Some(role) => vec![Turn::Says(role), ANSWER],
        };
        let text = self.render(&[&[USER, turn], &rest[..]].concat())?;
        let end = if next.is_some() { place(&text, 2)?.start } else { text.len() };
        text.get(place(&text, 1)?.end..end).map(String::from)
    }

    fn learn_stops(&mut self, roles: &[Role]) -> Result<()> {
        let [last, followed] = [None, Some(Role::User)].map(|next| self.tail(ANSWER, next));
        let (Some(last), Some(followed)) = (last, followed) else {
            return Err(Error::recipe("it does not render two questions and answers in order"));
        };
        let surplus = self.surplus_prompt(&last);
        let bare = |last: &str| last.strip_suffix(&*surplus).unwrap_or(last).to_owned();
        let (shared, own) = self.split(&bare(&last), &followed);
        let closer = shared.or(own).map(|token| token.id);
        for (at, turn) in [ANSWER, Turn::Calls].into_iter().enumerate() {
            let Some(last) = self.tail(turn, None).map(|last| bare(&last)) else { continue };
            for &next in roles {
                let stops =
                    self.tail(turn, Some(next)).and_then(|it| self.stops(closer, &last, &it));
                let Some([at_end, before_next]) = stops else { continue };
                self.found.bounds.stops[at].set(Some(next), Some(before_next));
                // A last turn ends as it would before its usual successor.
                if next == Role::User || next == Role::Tool && turn == Turn::Calls {
                    self.found.bounds.stops[at].set(None, Some(at_end));
                }
            }
        }
        if self.found.bounds.stops[0].get(None).is_some() {
            return Ok(());
        }
        let cause =
            format!("it ends a turn with {followed:?}, in which the tokenizer finds no stop token");
        Err(Error::recipe(cause).hint(
            "add the template's special tokens to the tokenizer, and name the folder that it is \
             then saved in",
        ))
    }

    /// The generation prompt at the end of `last`, for a template that writes one whether or not it
    /// is asked to.
    fn surplus_prompt(&self, last: &str) -> String {
        let question = sample(&[USER]);
        if self.dialect.render(&question).ok() != self.dialect.prompt(&question, 1).ok() {
            return String::new();
        }
        let prompt = self.prompt_tail(&question, 1).unwrap_or_default();
        let mut rests = self.control.find(last).skip(1).map(|token| &last[token.at.start..]);
        rests.find(|rest| prompt.ends_with(rest)).unwrap_or_default().into()
    }

    /// The last control token that `tail` shares with the start of `other`, and its first own.
    fn split(&self, tail: &str, other: &str) -> (Option<Found>, Option<Found>) {
        let common = tail.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
        let (shared, own): (Vec<_>, Vec<_>) =
            self.control.find(tail).partition(|token| token.at.end <= common);
        (shared.last().cloned(), own.first().cloned())
    }

    /// The stop token of a turn that is followed by `last` at the end, and that before `followed`.
    ///
    /// It is the last token that both have, unless they part at the stop token itself: gpt-oss ends
    /// with another token than it goes on with, and GLM ends with none. `closer` is the token that
    /// ends a last answer.
    fn stops(&self, closer: Option<u32>, last: &str, followed: &str) -> Option<[Stop; 2]> {
        let stop = |tail: &str, Found { id, at }: Found, is_left_out| {
            let is_first = tail.find(&tail[at.clone()]) == Some(at.start);
            is_first.then(|| Stop { id, text: tail[at].into(), is_left_out })
        };
        let ((shared, own), (_, next)) = (self.split(last, followed), self.split(followed, last));
        let id = |token: &Option<Found>| token.as_ref().map(|token| token.id);
        Some(if closer.is_none() {
            [stop(followed, next.clone()?, true)?, stop(followed, next?, false)?]
        } else if id(&own) == closer && id(&shared) != closer {
            [stop(last, own?, false)?, stop(followed, next?, false)?]
        } else {
            let both = stop(last, shared?, false)?;
            [both.clone(), both]
        })
    }

    /// Samples in which the assistant speaks after `role`, each with the index of that turn.
    fn turns_after(&self, role: Role) -> Vec<(Conversation, usize)> {
        let lead = self.lead(role);
        let doubled = [&lead[..], &[Turn::Says(role)]].concat();
        let mut later = [&[USER, ANSWER], &lead[..]].concat();
        if role.instructs() {
            later = lead.clone();
        } else if self.found.shows[0].get(Some(Role::System)).is_some() {
            later.insert(0, Turn::Says(Role::System));
        }
        let mut cases = vec![
            (&lead, vec![ANSWER]),
            (&lead, vec![Turn::Reasons]),
            (&later, vec![Turn::Reasons, USER, ANSWER]),
            (&doubled, vec![ANSWER]),
        ];
        cases.extend(self.found.shows_calls.then(|| (&lead, vec![Turn::Calls])));
        let case = |(lead, rest): (&Vec<_>, Vec<_>)| {
            (self.sample(&[&lead[..], &rest].concat()), lead.len())
        };
        cases.into_iter().map(case).collect()
    }

    /// What the generation prompt has after the word of the message before `index`.
    fn prompt_tail(&self, sample: &Conversation, index: usize) -> Option<String> {
        let prompt = self.dialect.prompt(sample, index).ok()?;
        Some(prompt[place(&prompt, index - 1)?.end..].into())
    }

    /// The cue is the shortest end of what the generation prompt and all turns have in common, by
    /// which each sample's turn is found.
    fn learn_cue(&mut self, role: Role) {
        let samples = self.turns_after(role);
        let Some(prompt) = self.prompt_tail(&samples[0].0, samples[0].1) else { return };
        let rendered = |(sample, index): (Conversation, usize)| {
            let text = self.text(&sample)?;
            Some((place(&text, index - 1)?.end, text, sample, index))
        };
        let cases = Vec::from_iter(samples.into_iter().filter_map(rendered));
        let common = cases.iter().map(|(end, text, ..)| agreement(&prompt, &text[*end..])).min();
        let (header, prefill) = prompt.split_at(common.unwrap_or(0));
        let mut starts = Vec::from_iter(self.control.find(header).map(|token| token.at.start));
        starts.insert(0, header.len() - header.trim_start().len());
        let texts = starts.into_iter().rev().map(|start| &header[start..]);
        let is_distinct =
            |text: &&str| !text.is_empty() && !THINK_TAGS.iter().any(|it| text.starts_with(it));
        for (text, repeats) in texts.filter(is_distinct).flat_map(|it| [(it, false), (it, true)]) {
            self.found.bounds.cues.set(Some(role), Some(Cue::new(text, repeats, prefill)));
            let bounds = &self.found.bounds;
            let is_found = |(end, text, sample, index): &(usize, String, Conversation, usize)| {
                let mut text = text.clone();
                let spans = bounds.find(&sample.messages, &mut text).ok()?;
                let span = spans.iter().find(|span| span.message == *index)?;
                Some(
                    span.cue.end == end + header.len()
                        && check(&sample.messages, &text, &spans).is_ok(),
                )
            };
            // A sample may fail for its own reasons, such as a call that has no stop token. Then so
            // will each conversation like it. But none may find a wrong place.
            let results = Vec::from_iter(cases.iter().map(is_found));
            if results.first() == Some(&Some(true)) && !results.contains(&Some(false)) {
                return;
            }
        }
        self.found.bounds.cues.set(Some(role), None);
    }

    /// An assistant that speaks first has the cue that follows a user, if that gives the same turn.
    fn learn_first_cue(&mut self) {
        let cue = self.found.bounds.cues.get(Some(Role::User)).cloned();
        self.found.bounds.cues.set(None, cue);
        let first_turn = |turns: &[Turn], index: usize| {
            let sample = self.sample(turns);
            let mut text = self.text(&sample)?;
            let spans = self.found.bounds.find(&sample.messages, &mut text).ok()?;
            Some(text[spans[0].range()].replace(&word(index), "?"))
        };
        let opening = first_turn(&[ANSWER, USER, ANSWER], 0);
        if opening.is_none() || opening != first_turn(&[USER, ANSWER, USER, ANSWER], 1) {
            self.found.bounds.cues.set(None, None);
        }
    }

    /// Some templates fill in an empty think block if a message says `/no_think`, or the like.
    fn learn_switches(&mut self) {
        let has_system = self.found.shows[0].get(Some(Role::System)).is_some();
        let turns = &[Turn::Says(Role::System), USER][usize::from(!has_system)..];
        let Some(cue) = self.found.bounds.cues.get(Some(Role::User)) else { return };
        let usual = [&*cue.text, &cue.prefill].concat();
        let differs = |sample: &Conversation| {
            self.dialect.prompt(sample, turns.len()).is_ok_and(|prompt| !prompt.ends_with(&usual))
        };
        let with_switch = |switch: &String| {
            let mut sample = sample(turns);
            sample.messages.iter_mut().for_each(|message| message.parts[0] = switch.into());
            sample
        };
        let sought = &self.dialect.jinja.sought;
        self.found.prompt_varies = sought.len() > MOST_SWITCHES
            || sought.iter().map(with_switch).any(|sample| differs(&sample))
            || differs(&Conversation { tools: Some(tools()), ..sample(turns) });
    }
}
