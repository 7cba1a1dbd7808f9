//! Chooses the steps that keep a row's documents apart in a model, or refuses to.
//!
//! Whether they work depends on each family's code in Transformers, so it is measured:
//! `tests/test_isolation.py` runs every family, and holds `isolation.txt` to what it finds.

use feedmill_core::{Error, Result, memory};
use feedmill_op::assets::Model;
use feedmill_op::{Literal, choices};
use serde_json::Value;

use super::ModelFamily;

/// A line for each family: its role, its `model_type`, and the values of `isolate` that work for it.
const MEASURED: &str = include_str!("isolation.txt");

/// The `layer_types` that mix tokens by masked attention alone.
const ATTENTION_LAYERS: &[&str] =
    &["full_attention", "sliding_attention", "chunked_attention", "attention", "mlp", "moe"];

/// Settings that only a model with recurrent or convolution layers has.
const STATE_SETTINGS: &[&str] = &[
    "state_size",
    "ssm_state_size",
    "ssm_cfg",
    "mamba_d_state",
    "conv_L_cache",
    "linear_conv_kernel_dim",
    "linear_attn_config",
    "hybrid_override_pattern",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolate {
    No,
    /// By all that the model needs, under any kernel.
    Yes,
    Positions,
    Flash,
    Mask,
}

choices!(Isolate {
    False => Isolate::No,
    True => Isolate::Yes,
    "positions" => Isolate::Positions,
    "flash" => Isolate::Flash,
    "mask" => Isolate::Mask,
});

impl Isolate {
    /// Its word in [`MEASURED`].
    fn word(self) -> &'static str {
        match self {
            Isolate::No => "False",
            Isolate::Yes => "True",
            Isolate::Positions => "positions",
            Isolate::Flash => "flash",
            Isolate::Mask => "mask",
        }
    }
}

/// What works for one family.
#[derive(Clone, Copy)]
struct Support(&'static str);

impl Support {
    fn of(name: &str, causal: bool) -> Option<Support> {
        let start = format!("{} {name}:", if causal { "decoder" } else { "encoder" });
        MEASURED.lines().find_map(|line| line.strip_prefix(&start)).map(Support)
    }

    fn has(self, word: &str) -> bool {
        self.0.split([' ', '=']).any(|other| other == word)
    }
}

/// One model, as a task uses it.
struct TaskModel<'a> {
    model: &'a Model,
    family: ModelFamily,
    causal: bool,
    length: usize,
}

/// The steps after `pad_row` that `isolate` stands for, in rows of `length`.
pub(crate) fn isolation_steps(
    model: &Model,
    isolate: Isolate,
    causal: bool,
    length: usize,
) -> Result<Vec<String>> {
    let subject = TaskModel { model, family: ModelFamily::of(model)?, causal, length };
    if let Some(objection) = subject.objection(isolate) {
        return Err(Error::recipe(objection).with_help(subject.advice()));
    }
    let mut steps = vec![format!("number_positions(first={})", subject.family.first_position())];
    match isolate {
        Isolate::No | Isolate::Positions => {}
        Isolate::Flash => steps.push("flash_bounds".into()),
        Isolate::Yes if subject.reads_positions() => steps.push("flash_bounds".into()),
        Isolate::Yes | Isolate::Mask => steps.push(subject.mask_step()?),
    }
    if isolate == Isolate::Yes && causal {
        steps.push("disable_cache".into());
    }
    Ok(steps)
}

/// As [`isolation_steps`] for `isolate=True`, in a vision-language model. Those of the `known` types
/// hand their positions on to their language model.
pub(crate) fn vision_isolation_steps(
    model: &Model,
    known: &[&str],
    length: usize,
) -> Result<Vec<String>> {
    let subject = TaskModel { model, family: ModelFamily::of(model)?, causal: true, length };
    let (name, inner) = (subject.family.name().unwrap_or_default(), subject.family.text_name());
    let is_own = |inner: &&str| known.iter().any(|it| inner.trim_end_matches("_text") == *it);
    let reads_positions = |inner| Support::of(inner, true).is_some_and(|it| it.has("positions"));
    if !known.contains(&name)
        || !inner.filter(|inner| !is_own(inner)).is_none_or(reads_positions)
        || subject.mixing_feature(Isolate::Yes).is_some()
    {
        let name = model.name();
        return Err(Error::recipe(format!(
            "`{name}` is not known to keep a row's conversations apart"
        )));
    }
    Ok(["number_positions(first=0)", "flash_bounds", "disable_cache"].map(String::from).into())
}

impl TaskModel<'_> {
    /// The model's type, and that of the language model inside it.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.family.name().into_iter().chain(self.family.text_name())
    }

    fn measured(&self) -> impl DoubleEndedIterator<Item = Support> {
        let names = [self.family.name(), self.family.text_name()];
        names.map(|name| Support::of(name?, self.causal)).into_iter().flatten()
    }

    /// Whether the model finds the documents in `position_ids`, and so needs no mask.
    fn reads_positions(&self) -> bool {
        self.measured().all(|family| family.has("positions"))
    }

    /// Whether the table lists the model's type, and that of any language model inside it.
    fn is_measured(&self) -> bool {
        self.measured().count() == self.names().count()
    }

    /// Why `isolate` may not keep this model's documents apart, if it may not.
    ///
    /// Of a family that was not measured, a caller who names the keys is trusted to know better.
    fn objection(&self, isolate: Isolate) -> Option<String> {
        let Some(name) = self.family.name() else { return self.objection_without_config(isolate) };
        let model = format!("a model of type `{}`", name.escape_debug());
        if let Some(feature) = self.mixing_feature(isolate) {
            return Some(format!("documents cannot be kept apart in {model} that has {feature}"));
        }
        // Hardly any encoder reads the documents' bounds from its positions.
        let is_trusted = isolate != Isolate::Yes && (self.causal || isolate != Isolate::Positions);
        let works = self.measured().all(|family| family.has(isolate.word()));
        let argument = match isolate {
            Isolate::Yes => "`isolate=True`".into(),
            _ => format!("`isolate={:?}`", isolate.word()),
        };
        (!works || !self.is_measured() && !is_trusted)
            .then(|| format!("{argument} is not known to keep documents apart in {model}"))
    }

    fn objection_without_config(&self, isolate: Isolate) -> Option<String> {
        let special = self.model.tokenizer().special();
        let is_like_roberta =
            (special.bos, special.pad) == (Some(0), Some(1)) && special.mask.is_some();
        let unknown = match isolate {
            Isolate::Yes => "what keeps the model's documents apart",
            _ if is_like_roberta => {
                "whether the model's positions start at 0, or at 2 as RoBERTa's"
            }
            _ => return None,
        };
        Some(format!("`{}` has no `config.json` to say {unknown}", self.model.name()))
    }

    /// What the configuration turns on that defeats `isolate`, whatever the family.
    fn mixing_feature(&self, isolate: Isolate) -> Option<String> {
        let family = &self.family;
        let layers = ["layer_types", "layers_block_type"].map(|key| family.setting(key).as_array());
        let mut kinds = layers.into_iter().flatten().flatten().filter_map(Value::as_str);
        if let Some(kind) = kinds.find(|kind| !ATTENTION_LAYERS.contains(kind)) {
            return Some(format!("`{}` layers", kind.escape_debug()));
        }
        let is_set = |key: &&&str| !family.setting(key).is_null();
        if let Some(key) = STATE_SETTINGS.iter().find(is_set) {
            return Some(format!("layers that carry a state (`{key}`)"));
        }
        // Transformers makes ALiBi's biases from a 2-D mask, and flash attention is not given them.
        if *family.setting("alibi") == true && isolate != Isolate::Positions {
            return Some("ALiBi".into());
        }
        if family.name() == Some("doge") && *family.setting("is_moe") == true {
            return Some("experts (`is_moe`)".into());
        }
        if family.name() == Some("big_bird") && *family.setting("attention_type") != "original_full"
        {
            return Some("block-sparse attention".into());
        }
        // Llama 4 scales its queries by their place in the row, from `floor_scale` on.
        let floor = family.setting("floor_scale").as_u64().unwrap_or(8192);
        if self.names().any(|name| name.starts_with("llama4"))
            && *family.setting("attn_temperature_tuning") != false
            && self.length as u64 > floor
        {
            return Some(format!("`attn_temperature_tuning`, in rows of over {floor} tokens"));
        }
        self.other_direction().map(String::from)
    }

    /// The kind of attention that the model has, if it is not the task's.
    fn other_direction(&self) -> Option<&'static str> {
        let setting = |key| self.family.setting(key);
        if !self.causal {
            let is_causal = *setting("is_decoder") == true || *setting("is_causal") == true;
            return is_causal.then_some("causal attention");
        }
        let is_encoder = self.names().any(|name| Support::of(name, false).is_some());
        let both_ways = setting("use_bidirectional_attention");
        let is_bidirectional = is_encoder && *setting("is_decoder") != true
            || *setting("is_causal") == false
            || *both_ways == true
            || *both_ways == "all";
        is_bidirectional.then_some("bidirectional attention")
    }

    /// The choices that are right for the model with nothing added to `model(**batch)`.
    fn advice(&self) -> String {
        let alone =
            "leave `isolate` out: with `packing=\"none\"` each document has rows of its own";
        if self.family.name().is_none() {
            format!("name the model, or save its `config.json` beside the tokenizer; or {alone}")
        } else if self.objection(Isolate::Yes).is_none() {
            let more =
                if self.reads_positions() { "" } else { ", which is `isolate=\"mask\"` here" };
            format!("use `isolate=True`{more}")
        } else if self.is_measured() && self.objection(Isolate::Mask).is_none() {
            format!("use `isolate=\"mask\"`, with eager or SDPA attention; or {alone}")
        } else {
            alone.into()
        }
    }

    fn mask_step(&self) -> Result<String> {
        let window = self.sliding_window()?;
        let masks = if matches!(window, Some((_, true))) { 2 } else { 1 };
        let bytes = (self.length as u64).pow(2).saturating_mul(4 * masks);
        memory::check(bytes, format_args!("the 4-D mask of a row of {} tokens", self.length))
            .map_err(|error| error.hint("lower `length`"))?;
        let window = window.map_or(String::new(), |(reach, per_layer)| {
            format!(", reach={reach}, per_layer={}", Literal::Bool(per_layer))
        });
        Ok(format!("document_mask(causal={}{window}, on_batches=True)", Literal::Bool(self.causal)))
    }

    /// The reach of the sliding-window layers if there are any, and whether they take a mask of
    /// their own, beside that of the full layers.
    fn sliding_window(&self) -> Result<Option<(u64, bool)>> {
        let (family, measured) = (&self.family, self.measured().next_back());
        let per_layer = match measured {
            Some(measured) if measured.has("layers") => true,
            Some(measured) if measured.has("window") => false,
            Some(_) => return Ok(None),
            None => family.setting("layer_types").is_array(),
        };
        // ModernBERT gives the window's whole width, to both sides.
        let half = family.setting("local_attention").as_u64().map(|width| width / 2);
        let is_off = *family.setting("use_sliding_window") == false;
        let is_unstated = half.is_none() && family.given("sliding_window").is_none();
        if measured.is_some() && is_unstated && !is_off {
            let name = self.model.name();
            return Err(Error::recipe(format!(
                "the `config.json` of `{name}` leaves out `sliding_window`, which the mask needs"
            ))
            .hint("write the model's `config.sliding_window` into it"));
        }
        let width = half.or(family.setting("sliding_window").as_u64().filter(|_| !is_off));
        let reach = width.map(|width| width.saturating_sub(self.causal.into()));
        Ok(reach.map(|reach| (reach, per_layer)))
    }
}
