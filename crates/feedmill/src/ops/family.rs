//! What a model's architecture needs in a packed batch, read from its `config.json`.

use feedmill_core::Result;
use serde_json::Value;

use crate::model::Model;
use crate::op::Builder;

/// Encoders that keep documents apart by `position_ids` alone. Most others do not.
const ENCODERS_BY_POSITION: &[&str] = &["bert", "roberta", "xlm-roberta"];

/// Decoders that do not, because they have no positions or carry a state along the row.
const DECODERS_NOT_BY_POSITION: &[&str] = &["bloom", "mpt", "mamba", "mamba2", "rwkv"];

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

pub struct Family {
    /// The `model_type`, if there is a configuration.
    pub name: Option<String>,
    pub first_position: u64,
    config: Value,
}

/// Warns if rows of `length` have more tokens than `model` has positions. It is no error, since
/// the name may stand for the tokenizer alone.
pub fn check_length(model: &Model, length: usize, builder: &mut Builder) {
    if let Some(most) = Family::of(model).ok().and_then(|family| family.positions())
        && length as u64 > most
    {
        builder.report.warn(format!(
            "`length` is {length}, but `{}` has only {most} positions: lower it, unless your model \
             has more",
            model.name()
        ));
    }
}

impl Family {
    pub fn of(model: &Model) -> Result<Family> {
        let config = model.config()?;
        let name = config["model_type"].as_str().map(String::from);
        let special = model.tokenizer().special();
        let offset = match &name {
            Some(name) => OFFSET_POSITIONS.contains(&name.as_str()),
            // A bare tokenizer in RoBERTa's layout.
            None => (special.bos, special.pad) == (Some(0), Some(1)) && special.mask.is_some(),
        };
        let first_position =
            if offset { config["pad_token_id"].as_u64().unwrap_or(1) + 1 } else { 0 };
        Ok(Family { name, first_position, config })
    }

    /// The most tokens in a row, if the configuration says.
    fn positions(&self) -> Option<u64> {
        let given = |key: &str| self.config[key].as_u64();
        // T5 names a number too, though its positions are relative.
        let learned = given("n_positions").filter(|_| self.config["is_encoder_decoder"] != true);
        given("max_position_embeddings").or(learned)?.checked_sub(self.first_position)
    }

    /// Whether restarting `position_ids` is enough to keep documents apart.
    pub fn isolates_by_position(&self, causal: bool) -> bool {
        match self.name.as_deref() {
            None => true,
            Some(name) if causal => !DECODERS_NOT_BY_POSITION.contains(&name),
            Some(name) => ENCODERS_BY_POSITION.contains(&name),
        }
    }

    /// The reach of its sliding-window layers if it has any, and whether it has full ones too.
    pub fn sliding_window(&self) -> Option<(u64, bool)> {
        let config = &self.config;
        if let Some(width) = config["local_attention"].as_u64() {
            return Some((width / 2, true));
        }
        let width =
            config["sliding_window"].as_u64().filter(|_| config["use_sliding_window"] != false)?;
        let alternates = self.name.as_deref().is_some_and(|name| name.starts_with("gemma"));
        Some((width.saturating_sub(1), alternates || config["layer_types"].is_array()))
    }
}
