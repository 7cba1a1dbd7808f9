//! Turns ids back into text, as the library that each format comes from does.

use std::collections::BTreeMap;

use super::model::byte_bpe::char_to_byte;
use super::text::normalizer::Normalizer;
use super::vocab::Vocab;

pub enum TokenDecoder {
    HuggingFace {
        /// Without steps, the tokens are joined by spaces.
        steps: Option<Vec<DecoderStep>>,
        /// The added tokens that decode to their normalized text.
        respelled: BTreeMap<u32, String>,
    },
    SentencePiece(SentencePieceDecoder),
}

/// A decoder of a `tokenizer.json`. Each maps a list of strings to another.
pub enum DecoderStep {
    WordPiece { prefix: String, cleanup: bool },
    ByteLevel,
    Metaspace { strip_first: bool },
    Replace(String, String),
    ByteFallback,
    Fuse,
    Strip { content: char, start: usize, stop: usize },
}

/// What WordPiece's `cleanup` replaces within each token, in order.
const CLEANUP: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

/// The byte that a piece such as `<0x0A>` stands for.
pub fn byte_of(piece: &str) -> Option<u8> {
    let digits = piece.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}

impl TokenDecoder {
    pub fn decode(&self, vocab: &Vocab, ids: &[u32]) -> String {
        match self {
            TokenDecoder::SentencePiece(decoder) => decoder.decode(vocab, ids),
            TokenDecoder::HuggingFace { steps, respelled } => {
                let spell =
                    |id| respelled.get(id).cloned().or_else(|| Some(vocab.token(*id)?.into()));
                let tokens: Vec<String> = ids.iter().filter_map(spell).collect();
                let Some(steps) = steps else { return tokens.join(" ") };
                steps.iter().fold(tokens, |tokens, step| step.apply(tokens)).concat()
            }
        }
    }
}

impl DecoderStep {
    fn apply(&self, tokens: Vec<String>) -> Vec<String> {
        let each = |change: &dyn Fn(bool, &str) -> String| {
            tokens.iter().enumerate().map(|(at, token)| change(at == 0, token)).collect()
        };
        match self {
            DecoderStep::WordPiece { prefix, cleanup } => each(&|is_first, token| {
                let mut token = match token.strip_prefix(prefix) {
                    _ if is_first => token.to_owned(),
                    Some(rest) => rest.to_owned(),
                    None => format!(" {token}"),
                };
                for (from, to) in CLEANUP {
                    if *cleanup && token.contains(from) {
                        token = token.replace(from, to);
                    }
                }
                token
            }),
            DecoderStep::ByteLevel => {
                let bytes = tokens.into_iter().flat_map(|token| {
                    let bytes: Option<Vec<u8>> = token.chars().map(char_to_byte).collect();
                    bytes.unwrap_or_else(|| token.into_bytes())
                });
                vec![String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()]
            }
            DecoderStep::Metaspace { strip_first } => each(&|is_first, token| {
                token.replace('▁', if is_first && *strip_first { "" } else { " " })
            }),
            DecoderStep::Replace(from, to) => each(&|_, token| token.replace(from, to)),
            DecoderStep::ByteFallback => {
                let mut out = Vec::new();
                for run in tokens.chunk_by(|a, b| byte_of(a).is_some() && byte_of(b).is_some()) {
                    let bytes: Option<Vec<u8>> = run.iter().map(|token| byte_of(token)).collect();
                    match bytes.map(String::from_utf8) {
                        None => out.extend_from_slice(run),
                        Some(Ok(text)) => out.push(text),
                        Some(Err(_)) => out.extend(run.iter().map(|_| "\u{FFFD}".to_owned())),
                    }
                }
                out
            }
            DecoderStep::Fuse => vec![tokens.concat()],
            DecoderStep::Strip { content, start, stop } => each(&|_, mut token| {
                let leading = token.chars().take(*start).take_while(|c| c == content).count();
                token = &token[leading * content.len_utf8()..];
                let trailing = token.chars().rev().take(*stop).take_while(|c| c == content).count();
                token[..token.len() - trailing * content.len_utf8()].to_owned()
            }),
        }
    }
}

/// The type of a piece in a `.model` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum PieceKind {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

pub struct SentencePieceDecoder {
    /// Each piece's kind, by id. Added tokens have higher ids.
    pub kinds: Vec<PieceKind>,
    pub unk_surface: String,
    pub add_dummy_prefix: bool,
    pub remove_extra_whitespaces: bool,
    pub denormalizer: Normalizer,
}

impl SentencePieceDecoder {
    fn decode(&self, vocab: &Vocab, ids: &[u32]) -> String {
        let kind = |id: &u32| self.kinds.get(*id as usize).copied().unwrap_or(PieceKind::Normal);
        let mut text = String::new();
        let mut strips_space = self.add_dummy_prefix || self.remove_extra_whitespaces;
        for run in ids.chunk_by(|a, b| kind(a) == PieceKind::Byte && kind(b) == PieceKind::Byte) {
            let mut piece = vocab.token(run[0]).unwrap_or("");
            match kind(&run[0]) {
                PieceKind::Control => {}
                PieceKind::Unknown => text.push_str(&self.unk_surface),
                PieceKind::Byte => {
                    let bytes: Vec<_> =
                        run.iter().filter_map(|&id| byte_of(vocab.token(id)?)).collect();
                    for chunk in bytes.utf8_chunks() {
                        text.push_str(chunk.valid());
                        text.extend(chunk.invalid().iter().map(|_| '\u{FFFD}'));
                    }
                }
                _ => {
                    if let Some(rest) =
                        piece.strip_prefix('▁').filter(|_| strips_space && text.is_empty())
                    {
                        piece = rest;
                        strips_space = self.remove_extra_whitespaces;
                    }
                    text.push_str(&piece.replace('▁', " "));
                }
            }
        }
        self.denormalizer.apply(&text, &mut Default::default()).to_owned()
    }
}
