//! The fields of SentencePiece's `ModelProto` that encoding and decoding need.
//!
//! To `prost`, `required` means that an absent field gets its default, and is not an `Option`.

use prost::Message;

use crate::tokenizer::decode::PieceKind;

#[derive(Message)]
pub struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<PieceProto>,
    #[prost(message, required, tag = "2")]
    pub trainer: TrainerProto,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<NormalizerProto>,
    #[prost(message, required, tag = "5")]
    pub denormalizer: NormalizerProto,
}

#[derive(Message)]
pub struct PieceProto {
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(float, tag = "2")]
    pub score: f32,
    #[prost(enumeration = "PieceKind", tag = "3")]
    pub kind: i32,
}

#[derive(Message)]
pub struct TrainerProto {
    /// 1 is unigram and 2 is BPE.
    #[prost(int32, required, tag = "3", default = "1")]
    pub model_type: i32,
    #[prost(bool, tag = "24")]
    pub treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    pub byte_fallback: bool,
    #[prost(string, required, tag = "44", default = " ⁇ ")]
    pub unk_surface: String,
    #[prost(string, required, tag = "46", default = "<s>")]
    pub bos_piece: String,
    #[prost(string, required, tag = "47", default = "</s>")]
    pub eos_piece: String,
    #[prost(string, required, tag = "48", default = "<pad>")]
    pub pad_piece: String,
}

#[derive(Clone, Message)]
pub struct NormalizerProto {
    #[prost(bytes = "vec", tag = "2")]
    pub charsmap: Vec<u8>,
    #[prost(bool, required, tag = "3", default = "true")]
    pub add_dummy_prefix: bool,
    #[prost(bool, required, tag = "4", default = "true")]
    pub remove_extra_whitespaces: bool,
    #[prost(bool, required, tag = "5", default = "true")]
    pub escape_whitespaces: bool,
}

impl ModelProto {
    /// Decodes a whole model. The normalizer follows the pieces, so a file that was cut between two
    /// pieces lacks it.
    pub fn parse(bytes: &[u8]) -> Result<ModelProto, String> {
        let cause = match ModelProto::decode(bytes) {
            Err(error) => error.to_string(),
            Ok(model) if model.normalizer.is_none() => "it has no `normalizer_spec`".into(),
            Ok(model) if model.pieces.is_empty() => "it has no pieces".into(),
            Ok(model) => match model.pieces.iter().position(|piece| piece.text.is_empty()) {
                Some(id) => format!("piece {id} is empty"),
                None => return Ok(model),
            },
        };
        Err(format!("not a SentencePiece model, or not a whole one: {cause}"))
    }

    pub fn normalizer(&self) -> &NormalizerProto {
        self.normalizer.as_ref().expect("`parse` refuses a model without a normalizer")
    }
}
