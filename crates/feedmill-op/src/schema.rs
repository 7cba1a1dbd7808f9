//! What the planner knows of a record's fields at one step, from what each op before it has stated.
//!
//! Records are untyped, so a field that no op has described is simply unknown.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_core::Name;
use feedmill_core::sequences::Fill;
use feedmill_text::tokenizer::Tokenizer;

/// The fields that ops have described.
#[derive(Clone, Default)]
pub struct Schema {
    fields: BTreeMap<Name, Field>,
    /// Whether the rows come from `pack`, which lets through no array but the per-token ones.
    pub is_packed: bool,
    /// Whether an op has chosen the rows' masks and counted their tokens, as `pad_row` does.
    pub is_padded: bool,
    /// Whether nested records come from a table, which fills the fields that they lack with nulls.
    pub has_filled_structs: bool,
    /// Whether sequences list images among their tokens, which are decoded as their batch is written.
    pub has_image_spans: bool,
    /// What the latest op did. It is reset before each op states its effect.
    pub last_step: LastStep,
}

/// What is known of one field.
#[derive(Clone, Copy, Default)]
pub struct Field {
    /// How it is padded and packed, if it holds a list whose length varies.
    pub list: Option<ListKind>,
    /// Whether an image op has written it.
    pub is_image: bool,
    /// Whether random draws had a part in that.
    pub is_augmented: bool,
    /// Whether all boxes in it were brought to thousandths of the page at some point.
    pub was_scaled: bool,
    /// Whether some still are in thousandths. An op that may change the field resets this.
    pub is_scaled: bool,
    /// The range of an image's values. An op that may change the field resets this.
    pub range: Option<Interval>,
    /// Whether an image's channels are its first axis. An op that may change the field resets this.
    pub has_channels_first: bool,
    /// Whether it belongs to a whole batch, whatever the length of its first axis.
    pub is_of_batch: bool,
}

/// What the entries of a list stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum ListKind {
    /// There is one for each token.
    PerToken {
        /// The value on padding.
        pad: i64,
        /// The value at a special token that a packer adds.
        special: Fill,
    },
    /// The list has a length of its own, as a target sequence does.
    OwnLength {
        /// The value on padding.
        pad: i64,
    },
}

impl ListKind {
    /// A value for each token, which is `pad` on padding and at the special tokens that a packer adds.
    pub const fn per_token(pad: i64) -> ListKind {
        ListKind::PerToken { pad, special: Fill::Number(pad) }
    }

    /// The value on padding.
    pub fn pad(self) -> i64 {
        let (ListKind::PerToken { pad, .. } | ListKind::OwnLength { pad }) = self;
        pad
    }
}

/// What one op did to a text.
#[derive(Clone, Default)]
pub struct LastStep {
    /// It split a text into sentences, in place.
    pub split: Option<SentenceSplit>,
    /// It encoded this field with this tokenizer, and kept any control tokens in it as text.
    pub encoded: Option<(Name, Arc<Tokenizer>)>,
}

/// The settings of a split into sentences.
#[derive(Clone)]
pub struct SentenceSplit {
    /// The field that is read.
    pub input: Name,
    /// The field that is written.
    pub output: Name,
    /// Whether each sentence starts with the white space before it.
    pub keep_space: bool,
    /// Whether stored ids may come in place of the text.
    pub passes_ids: bool,
}

impl Schema {
    /// What is known of the field `name`, which may be nothing.
    pub fn field(&self, name: &str) -> Field {
        self.fields.get(name).copied().unwrap_or_default()
    }

    /// The description of the field `name`, to change it.
    pub fn field_mut(&mut self, name: &Name) -> &mut Field {
        self.fields.entry(name.clone()).or_default()
    }

    /// States that the field `name` holds a list of this kind.
    pub fn set_list(&mut self, name: &Name, kind: ListKind) {
        self.field_mut(name).list = Some(kind);
    }

    /// Every field that has been described.
    pub fn fields(&self) -> impl Iterator<Item = (&Name, &Field)> {
        self.fields.iter()
    }

    /// Forgets what is known of the values of each field that an op may have `changed`.
    pub(crate) fn forget_values(&mut self, changed: impl Fn(&str) -> bool) {
        for (_, field) in self.fields.iter_mut().filter(|(name, _)| changed(name)) {
            (field.range, field.has_channels_first, field.is_scaled) = (None, false, false);
        }
    }

    /// Forgets what is known of all values, except which images have their channels first.
    pub(crate) fn forget_values_but_layouts(&mut self) {
        self.fields.values_mut().for_each(|field| (field.range, field.is_scaled) = (None, false));
    }

    /// What holds for the records of both schemas, as they come out of a `mix`.
    #[must_use]
    pub fn merged(&self, other: &Schema) -> Schema {
        let merge = |name: &Name| {
            let (a, b) = (self.field(name), other.field(name));
            let field = Field {
                list: a.list.or(b.list),
                was_scaled: a.was_scaled && b.was_scaled,
                is_scaled: a.is_scaled || b.is_scaled,
                ..Field::default()
            };
            (name.clone(), field)
        };
        Schema {
            fields: self.fields.keys().chain(other.fields.keys()).map(merge).collect(),
            is_packed: self.is_packed && other.is_packed,
            is_padded: self.is_padded && other.is_padded,
            has_filled_structs: self.has_filled_structs || other.has_filled_structs,
            has_image_spans: self.has_image_spans || other.has_image_spans,
            last_step: LastStep::default(),
        }
    }
}

/// The least and the greatest value that an image can have.
#[derive(Clone, Copy, PartialEq)]
pub struct Interval(pub f64, pub f64);

impl Interval {
    /// The values of a decoded image.
    pub const LEVELS: Interval = Interval(0.0, 255.0);

    pub(crate) fn width(self) -> f64 {
        self.1 - self.0
    }

    /// The smallest interval that holds all `values`.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Interval {
        let widen = |Interval(low, high), value: f64| Interval(low.min(value), high.max(value));
        values.into_iter().fold(Interval(f64::INFINITY, f64::NEG_INFINITY), widen)
    }
}

impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rounded = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
        write!(f, "{} to {}", rounded(self.0), rounded(self.1))
    }
}
