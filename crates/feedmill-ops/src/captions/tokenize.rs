//! big_vision's ops from text to rows of token ids.

use std::sync::Arc;

use feedmill_core::{Array, Data, Error, Name, Result, Value};
use feedmill_op::assets::{Ends, SentencePiece, Vocabulary};
use feedmill_op::{Keys, ModelName, Quoted, Tally, builds, choices, declare, from_arg};
use feedmill_text::prefix::fit;
use feedmill_text::tokenizer::SentencePieceLibrary;

use super::texts::{Texts, draw, one_text};
use crate::closures::{PLAIN, map_field, random_if, set_field};
use crate::named_assets;

/// The length of a row.
#[derive(Clone, Copy)]
pub(super) struct Length(pub usize);

from_arg!(Length, "a whole number from 1 to 2^24", "int", |value| {
    u64::from_arg(value).filter(|n| (1..=1 << 24).contains(n)).map(|n| Length(n as usize))
});

#[derive(Clone, Copy, PartialEq)]
enum Eos {
    No,
    Yes,
    Sticky,
}

choices!(Eos { "none" => Eos::No, "yes" => Eos::Yes, "sticky" => Eos::Sticky });

/// The same choice, as `tok` spells it.
struct TokEos(Eos);

choices!(TokEos {
    "no" => TokEos(Eos::No),
    "yes" => TokEos(Eos::Yes),
    "sticky" => TokEos(Eos::Sticky),
});

struct YesOrNo(bool);

choices!(YesOrNo { "no" => YesOrNo(false), "yes" => YesOrNo(true) });

enum Padding {
    Id(i32),
    Piece(String),
}

from_arg!(Padding, "an id or a piece", "int | str", |value| {
    i32::from_arg(value).map(Padding::Id).or_else(|| String::from_arg(value).map(Padding::Piece))
});

fn count(ids: &[i32], unknown: Option<u32>, tally: &mut Tally) {
    let is_unknown = |id: &&i32| Some(id.cast_unsigned()) == unknown;
    tally.text_tokens += ids.len() as u64;
    tally.unknown_tokens += ids.iter().filter(is_unknown).count() as u64;
}

/// Turns one text into one row.
pub(super) struct RowEncoder {
    pub model: Arc<SentencePiece>,
    pub ends: Ends,
    /// What a row is cut or padded to, and the id that pads it.
    pub length: Option<(usize, i32)>,
    /// Whether a cut row keeps its EOS.
    pub sticky: bool,
}

impl RowEncoder {
    pub fn encode(&self, text: &[u8], tally: &mut Tally) -> Result<Vec<i32>> {
        let mut ids = self.model.encode(text, self.ends)?;
        let [before, after] = [self.ends.bos, self.ends.eos].map(|id| usize::from(id.is_some()));
        count(&ids[before..ids.len() - after], self.model.tokenizer().special().unk, tally);
        if let Some((length, pad)) = self.length {
            tally.truncated_tokens += fit(&mut ids, length, self.sticky, pad) as u64;
        }
        Ok(ids)
    }
}

declare! {
    /// Turns text into a row of SentencePiece ids (int32), as big_vision does.
    ///
    /// The ids are TensorFlow Text's. A named model downloads once, unless `FEEDMILL_ASSETS` has it
    /// under a name such as `c4_en.model`.
    ///
    /// Example: `tokenize(16, "sticky", model="google-t5/t5-small", pad_value=1, inkey="text")`
    Tokenize as "tokenize", keyed None => "labels" {
        /// The length that a row is cut or padded to.
        max_len: Length,
        /// "yes" appends EOS, which a cut text loses; "sticky" keeps it there too.
        eos: Eos,
        /// "c4_en", "cc_all", "t5", "mc4", "mt5" or "gemma"; or a file, URL, folder or hub name.
        model: ModelName = "\"c4_en\"",
        /// Lower-cases A to Z first.
        lower: bool = "True",
        /// Draws one text from a list. If False, each text of any nested lists gives a row.
        sample_if_multi: bool = "True",
        /// The id that pads a row, or its piece.
        pad_value: Padding = "\"<pad>\"",
        /// Starts the row with BOS.
        add_bos: bool = "False",
    }
}

builds!(Tokenize, |op, builder| {
    let library = SentencePieceLibrary::TensorFlowText;
    let model = builder.assets.sentencepiece(&op.model.0, library, &[])?;
    let pad = match &op.pad_value {
        Padding::Id(id) => *id,
        Padding::Piece(piece) => model
            .special(model.tokenizer().token_to_id(piece), &Quoted(piece).to_string())
            .map_err(|error| error.hint("give `pad_value` as an id, or as one whole piece"))?,
    };
    let (ends, sticky) = (model.ends(op.add_bos, op.eos != Eos::No)?, op.eos == Eos::Sticky);
    let rows = RowEncoder { model, ends, length: Some((op.max_len.0, pad)), sticky };
    map_field(op.keys, random_if(op.sample_if_multi), move |value, cx| {
        let Texts { mut shape, items } = if op.sample_if_multi {
            Texts { shape: Vec::new(), items: vec![draw(&Texts::flat(value)?, cx)] }
        } else {
            Texts::of(value)?
        };
        let mut ids = Vec::new();
        for text in items {
            let lowered = op.lower.then(|| text.to_ascii_lowercase());
            ids.extend(rows.encode(lowered.as_deref().unwrap_or(text), cx.tally)?);
        }
        shape.push(op.max_len.0);
        Ok(Array::new(&shape, Data::I32(ids)).into())
    })
});

declare! {
    /// Turns one text into SentencePiece ids (int32), as PaliGemma and SigLIP 2 do.
    ///
    /// The ids are those of the current `sentencepiece`. Nothing is lower-cased. The tokensets `loc`
    /// and `seg` add pieces such as `<loc0012>`, which text then matches.
    ///
    /// Example: `tok('sp("google-t5/t5-small", ["loc"])', 16, eos="sticky", key="text")`
    Tok as "tok" {
        /// `sp(model, tokensets)` or `gemma(tokensets)`, as text; or a model as for `tokenize`.
        model: ModelName,
        /// The length that the row is cut or padded to.
        length: Option<Length> = "None",
        /// Whether the row starts with BOS.
        bos: YesOrNo = "\"no\"",
        /// "yes" appends EOS, which a cut text loses; "sticky" keeps it there too.
        eos: TokEos = "\"no\"",
        /// A constant to encode, in place of a field.
        text: Option<String> = "None",
        /// Stands for whichever of `inkey` and `outkey` is not given.
        key: Option<Name> = "None",
        /// The field to read.
        inkey: Option<Name> = "None",
        /// The field to write.
        outkey: Option<Name> = "None",
    }
}

builds!(Tok, |op, builder| {
    let needs = |names: &str| Error::recipe(format!("`tok` needs {names}"));
    let output = op.outkey.or(op.key.clone()).ok_or_else(|| needs("`key` or `outkey`"))?;
    if op.text.is_some() && op.inkey.is_some() {
        return Err(needs("`text` or `inkey`, but not both"));
    }
    let (name, extra) = named_assets::parse_tokenizer(&op.model.0)?;
    let model = builder.assets.sentencepiece(&name, SentencePieceLibrary::SentencePiece, &extra)?;
    let pad = model.special(model.tokenizer().special().pad, "padding");
    let length = op.length.map(|length| pad.map(|pad| (length.0, pad))).transpose()?;
    let ends = model.ends(op.bos.0, op.eos.0 != Eos::No)?;
    let rows = RowEncoder { model, ends, length, sticky: op.eos.0 == Eos::Sticky };
    if let Some(text) = op.text {
        let ids = rows.encode(text.as_bytes(), &mut Tally::default())?;
        return set_field(Vec::new(), output, PLAIN, move |_, _| Ok(ids.clone().into()));
    }
    let input = op.inkey.or(op.key).ok_or_else(|| needs("`key`, `inkey` or `text`"))?;
    map_field(Keys { input, output }, PLAIN, move |value, cx| {
        rows.encode(one_text(value)?, cx.tally).map(Value::from)
    })
});

declare! {
    /// Turns text into `[CLS]` and uncased WordPiece ids (int32), padded with 0, as LiT does.
    ///
    /// The ids are those of TensorFlow Text's `BertTokenizer`. There is no `[SEP]`.
    ///
    /// Example: `bert_tokenize("google-bert/bert-base-uncased", 16, inkey="text")`
    BertTokenize as "bert_tokenize", keyed None => "labels" {
        /// A `vocab.txt`, as a file or URL; or a folder or hub name that has one.
        vocab_path: ModelName,
        /// The length that the row is cut or padded to.
        max_len: Length,
        /// Draws one text from a list. If False, the first is taken.
        sample_if_multi: bool = "True",
    }
}

builds!(BertTokenize, |op, builder| {
    let tokenizer = feedmill_op::assets::tensorflow_bert(&op.vocab_path.0)?;
    builder.assets.digests.push(tokenizer.digest);
    builder.assets.latest = Some(Vocabulary::Named(op.vocab_path.0.clone()));
    map_field(op.keys, random_if(op.sample_if_multi), move |value, cx| {
        let mut texts = Texts::of(value)?.items;
        if !op.sample_if_multi {
            texts.truncate(1);
        }
        let mut ids = vec![tokenizer.cls];
        tokenizer.encode(draw(&texts, cx), &mut ids);
        let mut ids: Vec<_> = ids.into_iter().map(u32::cast_signed).collect();
        count(&ids[1..], Some(tokenizer.unk), cx.tally);
        cx.tally.truncated_tokens += fit(&mut ids, op.max_len.0, false, 0) as u64;
        Ok(ids.into())
    })
});
