//! Fill-in-the-middle: moves a random part of a document to its end, for a model to complete there.

use feedmill_core::random::Rng;
use feedmill_core::{Error, Name, Result, Value, simd};
use feedmill_op::assets::Model;
use feedmill_op::{ListKind, ModelName, Probability, Verdict, builds, declare};
use feedmill_text::tokenizer::SpecialText;

use self::Piece::{Middle, Prefix, Suffix, Token};
use crate::closures::{Usage, random_if};
use crate::continuation::PartEncoder;
use crate::tokens::INPUT_IDS;

/// What a rearranged document is made of.
#[derive(Clone, Copy)]
enum Piece {
    /// One of the family's tokens, by its index.
    Token(usize),
    Prefix,
    Middle,
    Suffix,
}

/// The models that share their tokens, and the orders that they were trained on.
struct Family {
    tokens: &'static [&'static str],
    prefix_first: &'static [Piece],
    suffix_first: &'static [Piece],
    /// The share of documents whose suffix comes first.
    spm: f64,
}

const PSM: &[Piece] = &[Token(0), Prefix, Token(1), Suffix, Token(2), Middle];
const SPM: &[Piece] = &[Token(0), Token(1), Suffix, Token(2), Prefix, Middle];
const MISTRAL: &[Piece] = &[Token(0), Suffix, Token(1), Prefix, Middle];

const fn usual(tokens: &'static [&'static str], spm: f64) -> Family {
    Family { tokens, prefix_first: PSM, suffix_first: SPM, spm }
}

const FAMILIES: &[Family] = &[
    // StarCoder, and SantaCoder before it.
    usual(&["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], 0.5),
    usual(&["<fim-prefix>", "<fim-suffix>", "<fim-middle>"], 0.5),
    // Qwen and Llama 4.
    usual(&["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"], 0.0),
    usual(&["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"], 0.0),
    // Code Llama.
    Family {
        tokens: &["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"],
        prefix_first: &[Token(0), Prefix, Token(1), Suffix, Token(2), Middle, Token(3)],
        suffix_first: &[Token(0), Token(1), Suffix, Token(2), Prefix, Middle, Token(3)],
        spm: 0.5,
    },
    Family {
        tokens: &["[SUFFIX]", "[PREFIX]"],
        prefix_first: &[],
        suffix_first: MISTRAL,
        spm: 1.0,
    },
];

/// The model's family, and the ids of its tokens.
fn family_of(model: &Model) -> Result<(&'static Family, Vec<u32>)> {
    let id = |token: &&str| model.tokenizer().token_to_id(token);
    let with_ids = |family: &'static Family| {
        Some((family, family.tokens.iter().map(id).collect::<Option<_>>()?))
    };
    FAMILIES.iter().find_map(with_ids).ok_or_else(|| {
        let name = model.name();
        Error::recipe(format!("the tokenizer of `{name}` has no tokens to fill in the middle"))
            .hint(
                "add `<|fim_prefix|>`, `<|fim_suffix|>` and `<|fim_middle|>` to it, and name the \
             folder that it is then saved in",
            )
    })
}

/// The prefix, the middle and the suffix of `text`, cut at two of its characters.
fn cut<'a>(text: &'a str, rng: &mut Rng) -> [&'a str; 3] {
    let characters = text.chars().count();
    let offset = |nth: usize| match characters == text.len() {
        true => nth,
        false => text.char_indices().nth(nth).map_or(text.len(), |(at, _)| at),
    };
    let (a, b) = (offset(rng.below(characters + 1)), offset(rng.below(characters + 1)));
    let (start, end) = (a.min(b), a.max(b));
    [&text[..start], &text[start..end], &text[end..]]
}

declare! {
    /// Turns text into `input_ids`, and in a share of the documents moves the middle to the end.
    ///
    /// The text is cut at two random characters, and the three parts are encoded apart. The tokens
    /// between them, and their order, are those of the model's family: StarCoder, Qwen, Llama 4,
    /// DeepSeek, Code Llama or Mistral.
    ///
    /// Example: `fill_in_middle("code/tokenizer.json", rate=0.5)`
    FillInMiddle as "fill_in_middle" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The share of documents to rearrange. Each epoch draws them anew.
        rate: Probability = "0.5",
        /// The share of those whose suffix comes before their prefix. By default it is 0.5 for
        /// StarCoder and Code Llama, 1 for Mistral, and 0 for the others.
        spm: Option<Probability> = "None",
        /// The field that holds the text.
        key: Name = "\"text\"",
        /// Lets the text spell control tokens.
        special: bool = "False",
    }
}

builds!(FillInMiddle, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let (family, tokens) = family_of(&model)?;
    let spm = op.spm.map_or(family.spm, |share| share.0);
    if family.prefix_first.is_empty() && spm < 1.0 {
        return Err(Error::recipe("`spm` must be 1: these tokens always put the suffix first"));
    }
    let encoder = match op.special {
        true => PartEncoder::new(model.tokenizer_for(SpecialText::AsToken)?, &[])?,
        false => PartEncoder::new(model.tokenizer_for(SpecialText::AsText)?, &tokens)?,
    };
    builder.ids.encode(&model, &op.key, op.special)?;
    let special = model.tokenizer().special();
    let (pad, unknown) = (special.pad.or(special.eos).unwrap_or(0), special.unk);
    builder.schema.set_list(&INPUT_IDS, ListKind::per_token(pad.into()));
    (builder.schema.is_packed, builder.schema.is_padded) = (false, false);
    let usage = Usage::new([op.key.clone()], random_if(true)).replacing([INPUT_IDS]);
    usage.on_records(move |record, cx| {
        let help = "the middle is cut from the text, so stored ids cannot take its place";
        let text = match record.need(&op.key).map_err(|error| error.hint(help))? {
            Value::Text(text) => text,
            other => {
                let cause = format!("`{}` holds {}, not text", op.key, other.describe());
                return Err(Error::data(cause));
            }
        };
        let (mut ids, rng) = (Vec::with_capacity(text.len() / 3 + 16), &mut cx.rng());
        if text.is_empty() || !rng.chance(op.rate.0) {
            encoder.encode(text, true, &mut ids)?;
        } else {
            let [prefix, middle, suffix] = cut(text, rng);
            for piece in if rng.chance(spm) { family.suffix_first } else { family.prefix_first } {
                match *piece {
                    Token(at) => ids.push(tokens[at]),
                    Prefix => encoder.encode(prefix, true, &mut ids)?,
                    Middle => encoder.encode(middle, false, &mut ids)?,
                    Suffix => encoder.encode(suffix, false, &mut ids)?,
                }
            }
        }
        cx.tally.text_tokens += ids.len() as u64;
        cx.tally.unknown_tokens += unknown.map_or(0, |unknown| simd::count(&ids, unknown));
        record.set(INPUT_IDS, ids.into_iter().map(u32::cast_signed).collect::<Vec<_>>());
        Ok(Verdict::Keep)
    })
});
