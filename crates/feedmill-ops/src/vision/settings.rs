//! Reads a processor's settings from a model's files, with the user's over them.

use feedmill_core::random::hash;
use feedmill_core::wording::list;
use feedmill_core::{Error, Result};
use feedmill_op::assets::{Home, Model};
use feedmill_op::{Literal, from_arg};
use serde_json::{Map, Value, json};

/// The settings that a user changes.
pub struct Overrides(pub Literal);

from_arg!(Overrides, "a dict of a processor's settings", "Mapping[str, object]", |value| {
    to_json(value)?.is_object().then(|| Overrides(value.clone()))
});

fn to_json(literal: &Literal) -> Option<Value> {
    let entry = |(name, value): &(Literal, Literal)| Some((name.as_str()?.into(), to_json(value)?));
    Some(match literal {
        Literal::None => Value::Null,
        Literal::Bool(value) => json!(value),
        Literal::Int(value) => json!(value),
        Literal::Float(value) => json!(value),
        Literal::Str(text) => json!(text),
        Literal::List(all) | Literal::Tuple(all) => {
            all.iter().map(to_json).collect::<Option<_>>()?
        }
        Literal::Dict(all) => Value::Object(all.iter().map(entry).collect::<Option<_>>()?),
        Literal::Pipeline(_) => return None,
    })
}

pub struct Settings {
    /// The processor's class, if a file names it.
    pub class: Option<String>,
    pub model_type: String,
    /// Whether `config.json` describes a model, and no vision tower in it.
    pub lacks_tower: bool,
    /// The language model's part of `config.json`.
    pub text_config: Value,
    given: Map<String, Value>,
    changed: Vec<String>,
    /// Each setting that was asked for, with its value.
    used: Vec<(&'static str, Value)>,
}

impl Settings {
    /// The settings of a model, unless it has no image processor.
    pub fn read(model: &Model, changes: Option<&Overrides>) -> Result<Option<Settings>> {
        let (config, tokenizer) = (model.config()?, model.json("tokenizer_config.json")?);
        // Asking the hub for the other files would cost each language model two requests.
        let may_see =
            config["vision_config"].is_object() || tokenizer["processor_class"].is_string();
        if !may_see && matches!(model.home(), Home::Hub(_)) {
            return Ok(None);
        }
        let own = model.json("processor_config.json")?;
        let images = match &own["image_processor"] {
            nested @ Value::Object(_) => nested.clone(),
            _ => model.json("preprocessor_config.json")?,
        };
        let class = [&own, &images, &tokenizer].map(|file| file["processor_class"].as_str());
        let class = class.into_iter().flatten().next().map(String::from);
        let Value::Object(mut given) = images else { return Ok(None) };
        given.extend(own.as_object().cloned().unwrap_or_default());
        let changes = changes.and_then(|changes| to_json(&changes.0)?.as_object().cloned());
        let changes = changes.unwrap_or_default();
        if changes.contains_key("size") {
            // Qwen's files repeat the size under these names, which would win.
            given.retain(|name, _| !name.ends_with("_pixels"));
        }
        let changed = changes.keys().cloned().collect();
        given.extend(changes);
        let model_type = config["model_type"].as_str().unwrap_or("unnamed").into();
        let text_config = config["text_config"].clone();
        let lacks_tower = config["model_type"].is_string() && config["vision_config"].is_null();
        Ok(Some(Settings {
            class,
            model_type,
            lacks_tower,
            text_config,
            given,
            changed,
            used: Vec::new(),
        }))
    }

    /// The setting `name`, which is `usual` if it is missing or null, as `read` takes it.
    pub fn get<T>(
        &mut self,
        name: &'static str,
        usual: Value,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T> {
        let value = self.given.get(name).filter(|value| !value.is_null()).cloned().unwrap_or(usual);
        let unsupported = || Error::recipe(format!("a `{name}` of {value} is not supported"));
        let found = read(&value).ok_or_else(unsupported)?;
        self.used.push((name, value));
        Ok(found)
    }

    pub fn flag(&mut self, name: &'static str, usual: bool) -> Result<bool> {
        self.get(name, usual.into(), Value::as_bool)
    }

    /// Refuses any other value of a flag than the `only` one.
    pub fn require(&mut self, name: &'static str, only: bool) -> Result<()> {
        self.get(name, only.into(), |flag| (*flag == only).then_some(()))
    }

    /// A side in pixels, or a number of tokens.
    pub fn number(&mut self, name: &'static str, usual: usize) -> Result<usize> {
        self.get(name, usual.into(), side)
    }

    /// Stands for the settings in a state. Refuses a change that had no effect.
    pub fn finish(self) -> Result<u64> {
        let names = || self.used.iter().map(|(name, _)| *name);
        if let Some(idle) = self.changed.iter().find(|name| !names().any(|used| used == *name)) {
            return Err(Error::recipe(format!("`{}` is no setting of it", idle.escape_debug()))
                .with_help(format!("its settings are {}", list(names(), "and"))));
        }
        Ok(hash(json!(self.used).to_string().as_bytes()))
    }
}

/// A whole number from 1 to 16,384.
pub fn side(value: &Value) -> Option<usize> {
    value.as_u64().filter(|side| (1..=1 << 14).contains(side)).map(|side| side as usize)
}
