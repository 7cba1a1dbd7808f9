//! Which of Transformers' tokenizer classes `AutoTokenizer` picks for a model.
//!
//! The class decides which settings of `tokenizer_config.json` count, and their defaults.

use serde_json::Value;

/// Classes that take the same settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenizerClass {
    /// Takes a `tokenizer.json` as it is. Also stands for the classes that are not listed.
    Plain,
    Bert,
    MpNet,
    Gpt2,
    Roberta,
    Qwen2,
    Llama,
    Gemma,
    T5,
    Albert,
    DebertaV2,
    XlmRoberta,
    /// Like XLM-RoBERTa's, it gives a SentencePiece model's pieces other ids than the model does.
    Renumbering,
}

/// Each class, its names without the suffix `Tokenizer`, and the model types that default to it.
const CLASSES: [(TokenizerClass, &str, &str); 12] = [
    (
        TokenizerClass::Bert,
        "Bert ConvBert DistilBert Electra LayoutLM LayoutLMv2 Lxmert MobileBert SqueezeBert \
         DPRContextEncoder DPRQuestionEncoder",
        "align bert blip bros chinese_clip convbert distilbert dpr electra ernie flava git \
         layoutlm layoutlmv2 lxmert megatron-bert mobilebert nomic_bert squeezebert vilt visual_bert",
    ),
    (TokenizerClass::MpNet, "MPNet", "mpnet"),
    (
        TokenizerClass::Gpt2,
        "GPT2 GPTNeoX CodeGen Deberta Whisper",
        "blip-2 codegen dbrx deberta falcon_mamba gpt2 gpt_neo gpt_neox gptj mamba mamba2 mpt olmo \
         olmoe opt phi rwkv starcoder2 whisper xlstm",
    ),
    (
        TokenizerClass::Roberta,
        "Roberta Bart LED Longformer Mvp",
        "bart clap data2vec-text ibert led lilt longformer mvp roberta roberta-prelayernorm",
    ),
    (TokenizerClass::Qwen2, "Qwen2 Qwen3_5", "qwen2 qwen2_moe qwen3 qwen3_5 qwen3_moe qwen3_next"),
    (TokenizerClass::Llama, "Llama", "idefics idefics2"),
    (TokenizerClass::Gemma, "Gemma", "gemma gemma2 gemma3 gemma3_text recurrent_gemma t5gemma"),
    (TokenizerClass::T5, "T5 MT5", "mt5 switch_transformers t5"),
    (TokenizerClass::Albert, "Albert", "albert yoso"),
    (TokenizerClass::DebertaV2, "DebertaV2", "deberta-v2"),
    (TokenizerClass::XlmRoberta, "XLMRoberta", "xlm-roberta xmod"),
    (
        TokenizerClass::Renumbering,
        "Barthez Bartpho Camembert LayoutXLM M2M100 MBart MBart50 MLuke Marian Nllb PLBart Pegasus \
         SeamlessM4T XGLM",
        "barthez camembert layoutxlm m2m_100 marian mbart nllb-moe pegasus plbart xglm",
    ),
];

/// The model types for which Transformers passes over the class that the config names.
const PLAIN_TYPES: &str = "arctic aria bigbird_pegasus ernie4_5 ernie4_5_moe flex_olmo fuyu glm \
    glm4 glm4_moe gpt_bigcode granite granitemoe granitemoehybrid granitemoeshared hyperclovax \
    internlm2 internlm3 jamba kimi_linear llava llava_next minicpm3 minimax_m2 ministral \
    ministral3 mistral mistral3 mixtral modernbert modernbert-decoder molmo molmo2 nemotron \
    nystromformer olmo2 olmo3 olmo_hybrid pegasus_x persimmon phi3 phi3_v phimoe pixtral smolvlm \
    stablelm umt5 vipllava xlm-roberta-xl";

/// How a class makes a tokenizer of a `vocab.json` and a `merges.txt`. A digest holds the number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PairLayout {
    Gpt2 = 0,
    NeoX = 1,
    Roberta = 2,
    LayoutLmV3 = 3,
    Deberta = 4,
    Qwen2 = 5,
    Qwen3_5 = 6,
    Clip = 7,
}

/// As [`CLASSES`], for the layouts that a class there does not tell.
const PAIR_LAYOUTS: [(PairLayout, &str, &str); 5] = [
    (PairLayout::NeoX, "GPTNeoX", "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm"),
    (PairLayout::LayoutLmV3, "LayoutLMv3", "layoutlmv3"),
    (PairLayout::Deberta, "Deberta", "deberta"),
    (PairLayout::Qwen3_5, "Qwen3_5", "qwen3_5"),
    (PairLayout::Clip, "CLIP", "aimv2 clip clipseg groupvit oneformer owlv2 owlvit xclip"),
];

/// The row for the class that a config names, or else for the model's type.
fn find<T: Copy>(rows: &[(T, &str, &str)], named: Option<&str>, model: &Value) -> Option<T> {
    let found = match named.or(model["tokenizer_class"].as_str()) {
        Some(name) => {
            let name = name.trim_end_matches("Fast").trim_end_matches("Tokenizer");
            rows.iter().find(|(_, names, _)| lists(names, name))
        }
        None => rows
            .iter()
            .find(|(_, _, types)| lists(types, model["model_type"].as_str().unwrap_or_default())),
    };
    found.map(|&(row, ..)| row)
}

impl PairLayout {
    /// Gives `None` if the configs name neither a class nor a model type.
    pub fn of(named: Option<&str>, model: &Value) -> Result<Option<PairLayout>, String> {
        let by_class = match find(&CLASSES, named, model) {
            Some(TokenizerClass::Gpt2) => Some(PairLayout::Gpt2),
            Some(TokenizerClass::Roberta) => Some(PairLayout::Roberta),
            Some(TokenizerClass::Qwen2) => Some(PairLayout::Qwen2),
            _ => None,
        };
        let name = named.or(model["tokenizer_class"].as_str()).or(model["model_type"].as_str());
        match (find(&PAIR_LAYOUTS, named, model).or(by_class), name) {
            (None, Some(name)) => Err(format!(
                "how `{name}` splits text for a vocab.json is not known; use the model's tokenizer.json"
            )),
            (layout, _) => Ok(layout),
        }
    }
}

fn lists(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

impl TokenizerClass {
    /// The class for the `tokenizer_class` of a tokenizer's config, and the model's own config.
    pub fn of(named: Option<&str>, model: &Value) -> TokenizerClass {
        let model_type = model["model_type"].as_str().unwrap_or_default();
        if lists(PLAIN_TYPES, model_type) {
            return TokenizerClass::Plain;
        }
        find(&CLASSES, named, model).unwrap_or(TokenizerClass::Plain)
    }
}
