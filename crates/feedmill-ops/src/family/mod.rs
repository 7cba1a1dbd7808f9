//! What a model's architecture needs in a batch, read from its `config.json`.

mod eos;
mod isolate;

use feedmill_core::{Error, Result};
use feedmill_op::Builder;
use feedmill_op::assets::Model;
use serde_json::Value;

pub(super) use self::eos::{Token, document_end};
pub(super) use self::isolate::{Isolate, isolation_steps, vision_isolation_steps};

/// Models whose positions start after the pad id.
const OFFSET_POSITIONS: &[&str] = &[
    "roberta",
    "xlm-roberta",
    "xlm-roberta-xl",
    "roberta-prelayernorm",
    "camembert",
    "data2vec-text",
    "longformer",
    "mpnet",
    "ibert",
    "luke",
    "xmod",
    "esm",
];

/// A model's configuration, which is null for a bare tokenizer.
struct ModelFamily {
    config: Value,
}

impl ModelFamily {
    fn of(model: &Model) -> Result<ModelFamily> {
        Ok(ModelFamily { config: model.config()? })
    }

    /// The `model_type`, if there is a configuration.
    fn name(&self) -> Option<&str> {
        self.config["model_type"].as_str()
    }

    /// The `model_type` of the language model inside a multimodal one, if it is a family of its own.
    fn text_name(&self) -> Option<&str> {
        let name = self.config["text_config"]["model_type"].as_str()?;
        (name.strip_suffix("_text_model") != self.name()).then_some(name)
    }

    /// A setting of the language model, unless the configuration leaves it out.
    fn given(&self, key: &str) -> Option<&Value> {
        self.config["text_config"].get(key).or(self.config.get(key))
    }

    /// A setting of the language model, or null if the configuration leaves it out.
    fn setting(&self, key: &str) -> &Value {
        self.given(key).unwrap_or(&Value::Null)
    }

    fn first_position(&self) -> u64 {
        match self.name() {
            Some(name) if OFFSET_POSITIONS.contains(&name) => {
                self.setting("pad_token_id").as_u64().unwrap_or(1).saturating_add(1)
            }
            _ => 0,
        }
    }

    /// The most tokens in a row, if the configuration says.
    fn positions(&self) -> Option<u64> {
        let given = |key: &str| self.setting(key).as_u64();
        // T5 names a number too, though its positions are relative.
        let learned = given("n_positions").filter(|_| self.config["is_encoder_decoder"] != true);
        let most = given("max_position_embeddings").or(learned).or(given("max_seq_len"))?;
        most.checked_sub(self.first_position())
    }
}

/// The positions that `model` has, if they are too few for rows of `length`.
fn too_few_positions(model: &Model, length: usize) -> Option<u64> {
    ModelFamily::of(model).ok()?.positions().filter(|&most| most < length as u64)
}

/// Warns if rows of `length` have more tokens than `model` has positions. It is no error, since a
/// run may be there to lengthen the context, or the name may stand for the tokenizer alone.
pub fn check_length(model: &Model, length: usize, builder: &mut Builder) {
    if let Some(most) = too_few_positions(model, length) {
        builder.report.warn(format!(
            "`length` is {length}, but `{}` has only {most} positions: lower it, unless your model \
             has more",
            model.name()
        ));
    }
}

/// Refuses a task's default `length` if `model` has fewer positions. A model with rotary positions
/// would take such rows without complaint, and predict badly at their ends.
pub(super) fn check_default_length(model: &Model, length: usize) -> Result<()> {
    let Some(most) = too_few_positions(model, length) else { return Ok(()) };
    let name = model.name();
    Err(Error::recipe(format!(
        "`length` is {length}, the default, but `{name}` has only {most} positions"
    ))
    .with_help(format!(
        "pass `length={most}`; if your model has more, name a folder that holds its own \
         `config.json` beside the tokenizer"
    )))
}
