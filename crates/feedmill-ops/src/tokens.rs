//! The fields through which the text ops pass tokens to each other.

pub use feedmill_core::sequences::flat_mut;
use feedmill_core::sequences::{Fill, Sequences, TokenColumn};
use feedmill_core::{Element, Error, Name, Record, Result, Value};
use feedmill_op::{ListKind, Schema, Traits};
use feedmill_text::mask::IGNORE;

pub const INPUT_IDS: Name = Name::new_inline("input_ids");
pub const LABELS: Name = Name::new_inline("labels");
pub const ATTENTION_MASK: Name = Name::new_inline("attention_mask");
pub const TOKEN_TYPE_IDS: Name = Name::new_inline("token_type_ids");
pub const POSITION_IDS: Name = Name::new_inline("position_ids");
/// Flags each word's first token.
pub const WORD_STARTS: Name = Name::new_inline("word_starts");
/// The token count at the end of each sentence.
pub const SENTENCE_ENDS: Name = Name::new_inline("sentence_ends");
/// The tokens of each document in a packed row.
pub const DOCUMENT_LENGTHS: Name = Name::new_inline("document_lengths");

/// The traits of an op that finishes a row.
pub const ROW_OP: Traits = Traits {
    random: false,
    filters: false,
    takes_batches: false,
    deferrable: true,
    takes_sequences: false,
};

/// The traits of an op that finishes rows through their columns alone.
pub const TOKEN_OP: Traits = Traits { takes_sequences: true, ..ROW_OP };

/// How labels are padded and packed.
pub const LABEL_LIST: ListKind =
    ListKind::PerToken { pad: IGNORE as i64, special: Fill::Label(IGNORE as i64) };

/// How a per-token field is padded and packed if nothing more is known of it.
pub const PLAIN_LIST: ListKind = ListKind::PerToken { pad: 0, special: Fill::Nearest };

/// Whether the name is `label` or `labels`, or ends so.
pub fn is_label(name: &str) -> bool {
    matches!(name.rsplit('_').next(), Some("label" | "labels"))
}

/// What an op has stated of the list in the field `name`, or else what that name usually means.
pub fn list_kind(schema: &Schema, name: &str) -> Option<ListKind> {
    schema.field(name).list.or(match name {
        "labels" | "imline_mask_label" => Some(LABEL_LIST),
        "word_starts" => Some(ListKind::PerToken { pad: 0, special: Fill::Number(1) }),
        "special_tokens_mask" => Some(ListKind::per_token(1)),
        "token_lines" => Some(ListKind::per_token(-1)),
        "bbox" => Some(ListKind::per_token(0)),
        "attention_mask" | "token_type_ids" | "position_ids" | "document_ids" | "loss_mask"
        | "completion_mask" | "assistant_masks" => Some(PLAIN_LIST),
        "sentence_ends" | "document_lengths" => Some(ListKind::OwnLength { pad: 0 }),
        _ => None,
    })
}

/// As [`list_kind`], for a field that has been found to hold a value for each token.
pub fn per_token_kind(schema: &Schema, name: &str) -> ListKind {
    let stated = list_kind(schema, name).filter(|kind| matches!(kind, ListKind::PerToken { .. }));
    stated.unwrap_or(if is_label(name) { LABEL_LIST } else { PLAIN_LIST })
}

/// Takes the field `name` out, as a vector of `T`.
pub fn take_flat<T: Element>(record: &mut Record, name: &str) -> Result<Vec<T>> {
    flat_mut::<T>(record, name)?;
    record.remove(name).unwrap_or_default().into_array()?.into_vec()
}

/// The field `name`, if it is an array of `T`.
#[inline]
pub fn flat<'a, T: Element>(record: &'a Record, name: &str) -> Option<&'a [T]> {
    if let Value::Array(array) = record.get(name)? { array.items() } else { None }
}

/// The length of each document in each row, and last that of the padding after them, which may be 0.
///
/// A row that was not packed is one document.
pub fn document_lengths(rows: &mut Sequences) -> Result<TokenColumn> {
    let tokens: Vec<_> = rows.numbers::<i32>(&INPUT_IDS)?.lengths().collect();
    if !rows.has(&DOCUMENT_LENGTHS) {
        let lengths = tokens.iter().flat_map(|&tokens| [tokens as u32, 0]).collect();
        let ends = (1..=tokens.len()).map(|rows| 2 * rows).collect();
        return Ok(TokenColumn::new(DOCUMENT_LENGTHS, lengths, ends));
    }
    let packed = rows.numbers::<u32>(&DOCUMENT_LENGTHS)?;
    let mut lengths = Vec::with_capacity(packed.total() + tokens.len());
    let mut ends = Vec::with_capacity(tokens.len());
    for (documents, mut padding) in packed.lists::<u32>().zip(tokens) {
        for &length in documents {
            let left = padding.checked_sub(length as usize);
            padding = left.ok_or_else(|| Error::data("`document_lengths` exceed `input_ids`"))?;
            lengths.push(length);
        }
        lengths.push(padding as u32);
        ends.push(lengths.len());
    }
    Ok(TokenColumn::new(DOCUMENT_LENGTHS, lengths, ends))
}
