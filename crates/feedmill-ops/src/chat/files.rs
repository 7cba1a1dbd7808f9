//! Finds a chat template, and the variables that it is given.

use feedmill_core::{Error, Result, text};
use feedmill_op::assets::{Home, Model, read_text};
use feedmill_op::{Literal, from_arg};
use minijinja::Value as Item;
use serde_json::Value;

use super::conversation::Entries;
use super::jinja::{Date, dict};

/// A template's source, its file, or a model that has it.
pub struct TemplateName(pub String);

from_arg!(TemplateName as Model, "a template, its file or its model", "StrPath", |value| {
    String::from_arg(value).map(TemplateName)
});

/// The user's variables for a template.
pub struct Variables(pub Vec<(Literal, Literal)>);

from_arg!(Variables, "a dict of names and values", "Mapping[str, object]", |value| {
    let Literal::Dict(entries) = value else { return None };
    entries.iter().all(|(name, _)| name.as_str().is_some()).then(|| Variables(entries.clone()))
});

/// The variables that each conversation sets.
pub const RESERVED: [&str; 3] = ["messages", "tools", "add_generation_prompt"];

/// A template's source, and the one that takes its place when there are tools.
pub struct Sources {
    /// How errors call it.
    pub name: String,
    pub default: String,
    pub for_tools: Option<String>,
}

impl Sources {
    /// The template that is `asked` for, or else the model's: its processor's, if it `sees` images.
    pub fn find(model: &Model, asked: Option<&TemplateName>, sees: bool) -> Result<Sources> {
        let Some(TemplateName(asked)) = asked else {
            // The tokenizer's own template may be one for text alone.
            if sees
                && model.home().read("chat_template.jinja")?.is_none()
                && let Some(own) = model.json("chat_template.json")?["chat_template"].as_str()
            {
                let name = format!("the chat template of `{}`", model.name());
                return Ok(Sources { name, default: text::with_lf(own), for_tools: None });
            }
            return Sources::of_model(model.name(), model.home());
        };
        let alone = |name: String, default| Ok(Sources { name, default, for_tools: None });
        if asked.contains("{{") || asked.contains("{%") {
            return alone("the template".into(), text::with_lf(asked));
        }
        let is_word = asked.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if is_word && let Some(source) = named(model.name(), model.home(), asked)? {
            return alone(format!("the template `{asked}` of `{}`", model.name()), source);
        }
        let is_file_name = [".jinja", ".j2", ".jinja2"].iter().any(|end| asked.ends_with(end));
        let path = feedmill_storage::expand_home(asked);
        let path = std::path::Path::new(&path);
        if is_file_name || path.is_file() && !asked.ends_with(".json") {
            return alone(format!("the template `{asked}`"), read_text(path)?);
        }
        Sources::of_model(asked, &Home::of(asked)?.0)
    }

    fn of_model(name: &str, home: &Home) -> Result<Sources> {
        let default = named(name, home, "default")?.ok_or_else(|| {
            Error::recipe(format!("`{name}` has no chat template")).hint(
                "pass `template=`: a `.jinja` file, or a model that has one, such as this one's \
                 instruction-tuned version",
            )
        })?;
        let for_tools = named(name, home, "tool_use")?;
        Ok(Sources { name: format!("the chat template of `{name}`"), default, for_tools })
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        [&self.default].into_iter().chain(&self.for_tools).map(String::as_str)
    }
}

/// The template that the model `model` calls `name`. Files of their own come first.
fn named(model: &str, home: &Home, name: &str) -> Result<Option<String>> {
    let default = home.read("chat_template.jinja")?;
    if default.is_some() && name == "default" {
        return Ok(default);
    } else if default.is_some() {
        return home.read(&format!("additional_chat_templates/{name}.jinja"));
    }
    for file in ["tokenizer_config.json", "chat_template.json"] {
        let config = home.json(model, file)?;
        let source = match &config["chat_template"] {
            Value::Null => continue,
            Value::Array(all) => all.iter().find(|it| it["name"] == name).map(|it| &it["template"]),
            Value::Object(all) => all.get(name),
            only => Some(only).filter(|_| name == "default"),
        };
        return Ok(source.and_then(Value::as_str).map(text::with_lf));
    }
    Ok(None)
}

/// The special tokens by name, with the user's `variables` over them, and the date.
pub fn variables(model: &Model, given: Option<&Variables>) -> Result<(Entries, Date)> {
    let (tokenizer, mut all) = (model.tokenizer(), Entries::new());
    let mut set = |name: &str, value: Item| {
        all.retain(|(own, _)| own.as_str() != Some(name));
        all.push((name.into(), value));
    };
    set("documents", ().into());
    let special = tokenizer.special();
    let roles =
        [("bos_token", special.bos), ("eos_token", special.eos), ("pad_token", special.pad)];
    for (name, id) in roles.into_iter().chain([("unk_token", special.unk)]) {
        id.and_then(|id| tokenizer.id_to_token(id)).into_iter().for_each(|it| set(name, it.into()));
    }
    let config = model.json("tokenizer_config.json")?;
    let groups =
        [&config["extra_special_tokens"], &config["model_specific_special_tokens"], &config];
    for (name, value) in groups.into_iter().filter_map(Value::as_object).flatten() {
        match value.as_str().or(value["content"].as_str()) {
            Some(token) if name.ends_with("_token") => set(name, token.into()),
            None if name.ends_with("_token") && value.is_null() => set(name, Item::UNDEFINED),
            _ => {}
        }
    }
    let mut today = Date::PINNED;
    for (name, value) in given.iter().flat_map(|given| &given.0) {
        let name = name.as_str().unwrap_or_default();
        if RESERVED.contains(&name) {
            return Err(Error::recipe(format!("`variables` cannot set `{name}`"))
                .hint("the messages and the tools are fields of each record"));
        } else if name == "today" {
            let wrong = || Error::recipe("`today` must be a date, written as \"2026-01-31\"");
            today = value.as_str().and_then(Date::parse).ok_or_else(wrong)?;
        }
        set(name, item(value));
    }
    Ok((all, today))
}

fn item(literal: &Literal) -> Item {
    match literal {
        Literal::None => ().into(),
        Literal::Bool(value) => (*value).into(),
        Literal::Int(value) => (*value).into(),
        Literal::Float(value) => (*value).into(),
        Literal::Str(text) => text.into(),
        Literal::List(items) | Literal::Tuple(items) => items.iter().map(item).collect(),
        Literal::Dict(all) => dict(all.iter().map(|(key, it)| (item(key), item(it))).collect()),
        Literal::Pipeline(pipeline) => pipeline.to_string().into(),
    }
}
