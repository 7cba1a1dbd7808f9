//! Parses the few fields of SentencePiece's `ModelProto` that encoding and decoding need.

use crate::tokenizer::decode::PieceKind;
use crate::varint;

pub struct ModelProto<'a> {
    pub pieces: Vec<Piece<'a>>,
    /// 1 is unigram and 2 is BPE.
    pub model_type: u64,
    pub byte_fallback: bool,
    pub treat_whitespace_as_suffix: bool,
    pub unk_surface: &'a str,
    pub bos_piece: &'a str,
    pub eos_piece: &'a str,
    pub pad_piece: &'a str,
    pub normalizer: NormalizerSpec<'a>,
    pub denormalizer: NormalizerSpec<'a>,
}

pub struct Piece<'a> {
    pub text: &'a str,
    pub score: f32,
    pub kind: PieceKind,
}

#[derive(Clone, Copy)]
pub struct NormalizerSpec<'a> {
    pub charsmap: &'a [u8],
    pub add_dummy_prefix: bool,
    pub remove_extra_whitespaces: bool,
    pub escape_whitespaces: bool,
}

/// A field's value: an integer, or the bytes of anything else.
enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Visits each field of a message with its number. `None` means that the message is damaged.
fn each_field<'a>(
    mut input: &'a [u8],
    mut visit: impl FnMut(u64, Field<'a>) -> Option<()>,
) -> Option<()> {
    while !input.is_empty() {
        let tag = varint::take(&mut input)?;
        let len = match tag & 7 {
            0 => {
                visit(tag >> 3, Field::Number(varint::take(&mut input)?))?;
                continue;
            }
            1 => 8,
            2 => usize::try_from(varint::take(&mut input)?).ok()?,
            5 => 4,
            _ => return None,
        };
        visit(tag >> 3, Field::Bytes(input.split_off(..len)?))?;
    }
    Some(())
}

impl<'a> ModelProto<'a> {
    /// Gives `None` unless the bytes are a whole model. Its specs follow its pieces, so a file that
    /// was cut between two pieces shows by lacking them.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let spec = NormalizerSpec {
            charsmap: &[],
            add_dummy_prefix: true,
            remove_extra_whitespaces: true,
            escape_whitespaces: true,
        };
        let mut model = ModelProto {
            pieces: Vec::new(),
            model_type: 1,
            byte_fallback: false,
            treat_whitespace_as_suffix: false,
            unk_surface: " ⁇ ",
            bos_piece: "<s>",
            eos_piece: "</s>",
            pad_piece: "<pad>",
            normalizer: spec,
            denormalizer: spec,
        };
        let mut has_normalizer = false;
        each_field(bytes, |number, field| {
            has_normalizer |= number == 3;
            match (number, field) {
                (1, Field::Bytes(message)) => model.pieces.push(Piece::parse(message)?),
                (2, Field::Bytes(message)) => model.read_trainer_spec(message)?,
                (3, Field::Bytes(message)) => model.normalizer.read(message)?,
                (5, Field::Bytes(message)) => model.denormalizer.read(message)?,
                _ => {}
            }
            Some(())
        })?;
        (has_normalizer && !model.pieces.is_empty()).then_some(model)
    }

    fn read_trainer_spec(&mut self, message: &'a [u8]) -> Option<()> {
        each_field(message, |number, field| {
            match (number, field) {
                (3, Field::Number(kind)) => self.model_type = kind,
                (24, Field::Number(flag)) => self.treat_whitespace_as_suffix = flag != 0,
                (35, Field::Number(flag)) => self.byte_fallback = flag != 0,
                (44, Field::Bytes(text)) => self.unk_surface = str::from_utf8(text).ok()?,
                (46, Field::Bytes(text)) => self.bos_piece = str::from_utf8(text).ok()?,
                (47, Field::Bytes(text)) => self.eos_piece = str::from_utf8(text).ok()?,
                (48, Field::Bytes(text)) => self.pad_piece = str::from_utf8(text).ok()?,
                _ => {}
            }
            Some(())
        })
    }
}

impl<'a> Piece<'a> {
    fn parse(message: &'a [u8]) -> Option<Self> {
        use PieceKind::{Byte, Control, Normal, Unknown, Unused, UserDefined};
        let mut piece = Piece { text: "", score: 0.0, kind: Normal };
        each_field(message, |number, field| {
            match (number, field) {
                (1, Field::Bytes(text)) => piece.text = str::from_utf8(text).ok()?,
                (2, Field::Bytes(bits)) => piece.score = f32::from_le_bytes(bits.try_into().ok()?),
                (3, Field::Number(kind @ 1..=6)) => {
                    piece.kind =
                        [Normal, Unknown, Control, UserDefined, Unused, Byte][kind as usize - 1];
                }
                _ => {}
            }
            Some(())
        })?;
        (!piece.text.is_empty()).then_some(piece)
    }
}

impl<'a> NormalizerSpec<'a> {
    fn read(&mut self, message: &'a [u8]) -> Option<()> {
        each_field(message, |number, field| {
            match (number, field) {
                (2, Field::Bytes(blob)) => self.charsmap = blob,
                (3, Field::Number(flag)) => self.add_dummy_prefix = flag != 0,
                (4, Field::Number(flag)) => self.remove_extra_whitespaces = flag != 0,
                (5, Field::Number(flag)) => self.escape_whitespaces = flag != 0,
                _ => {}
            }
            Some(())
        })
    }
}
