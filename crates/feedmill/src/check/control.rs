//! Counts the control tokens that texts spell out, and that `encode` keeps as text.

use feedmill_core::wording::count;
use feedmill_core::{Name, Place, Record};
use feedmill_op::Node;
use feedmill_op::source::{Origin, Source};
use feedmill_ops::texts;
use feedmill_text::tokenizer::SpecialFinder;

/// The control tokens that a source's texts spell out.
#[derive(Clone, Debug, Default)]
pub struct SpeltOut {
    /// How many there are.
    pub tokens: u64,
    /// The records that have any.
    pub records: u64,
    /// The first of them, and where it is.
    pub example: Option<(String, Place)>,
}

impl SpeltOut {
    /// What to do about them, if there are any.
    pub(super) fn warning(&self) -> Option<String> {
        let (token, _) = self.example.as_ref()?;
        Some(format!(
            "the text spells out {}, such as `{token}`, and they stay text: for conversations use `chat`, \
             or pass `special=True` to `causal_lm` or `encode` if you trust the text",
            count(self.tokens, "control token")
        ))
    }
}

/// Looks at the texts that one `encode` is about to get.
pub struct ControlFinder {
    field: Name,
    finder: SpecialFinder,
}

impl ControlFinder {
    pub fn of(node: &Node) -> Option<ControlFinder> {
        let (field, tokenizer) = node.schema.last_step.encoded.as_ref()?;
        Some(ControlFinder { field: field.clone(), finder: SpecialFinder::new(tokenizer) })
    }
}

/// A [`SpeltOut`] while it is added up.
#[derive(Default)]
pub struct SpeltOutCounter {
    tokens: u64,
    records: u64,
    first: Option<(String, Origin)>,
}

impl SpeltOutCounter {
    /// Adds what `watch` sees in one record.
    pub fn look(&mut self, watch: &ControlFinder, record: &Record, origin: Origin) {
        let texts = texts(record, &watch.field).unwrap_or_default();
        let mut found = texts.iter().flat_map(|text| watch.finder.find(text));
        if let Some(token) = found.next() {
            self.tokens += 1 + found.count() as u64;
            self.records += 1;
            self.first.get_or_insert_with(|| (token.into(), origin));
        }
    }

    pub fn absorb(&mut self, later: SpeltOutCounter) {
        self.tokens += later.tokens;
        self.records += later.records;
        self.first = self.first.take().or(later.first);
    }

    pub fn finish(self, source: &dyn Source) -> SpeltOut {
        let example = self.first.map(|(token, origin)| (token, source.locate(origin)));
        SpeltOut { tokens: self.tokens, records: self.records, example }
    }
}
