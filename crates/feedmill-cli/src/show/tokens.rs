//! Draws rows of ids, with what their labels and masks say of each.
//!
//! What a row is for is read from its own numbers, so that hand-made rows are drawn as a task's are.

use feedmill::Value;
use feedmill_core::sequences::MediaSpan;
use feedmill_core::wording::count;
use feedmill_text::mask::IGNORE;

use super::lineage::{FieldState, Snapshot, integers, may_be_ids};
use super::spelling::{MOST_PIECES, Speller};
use super::view::{Figure, Mark, TokenView};
use super::{inline_images, roles};

const NO_LABEL: i64 = IGNORE as i64;

/// The fields that say whether a row's two segments belong together.
pub(super) const PAIR_LABELS: [&str; 2] = ["next_sentence_label", "sentence_order_label"];

/// The fields that the drawing of `input_ids` stands for, if they have an item for each token.
pub(super) const PER_TOKEN: [&str; 7] = [
    "attention_mask",
    "mask",
    "token_type_ids",
    "mm_token_type_ids",
    "position_ids",
    "document_ids",
    "imline_mask_label",
];

/// The most tokens that are drawn of a line, in a row and in a step. A step's images are only named.
pub(super) const ROW_TOKENS: usize = 32_768;
pub(super) const STEP_TOKENS: usize = 160;

/// The most rows of ids that are drawn of one field.
const MOST_LINES: usize = 10;

/// What `labels` are to `input_ids`.
#[derive(Clone, Copy, PartialEq)]
enum LabelKind {
    Masked,
    /// The same ids, which the model shifts.
    Causal,
    Spans,
    /// They are drawn on their own, or there are none.
    Apart,
}

/// A segment, a document or a turn of a row.
pub(super) struct Part {
    pub start: usize,
    pub name: String,
    pub colour: usize,
}

/// One row of ids.
struct IdRow<'a> {
    speller: Speller<'a>,
    ids: Vec<i64>,
    /// Where the padding starts.
    real: usize,
    objective: LabelKind,
    labels: Vec<i64>,
    covered: Vec<i64>,
    /// Whether the ids are what the model is to predict.
    is_target: bool,
    images: Vec<MediaSpan<'a>>,
}

impl<'a> IdRow<'a> {
    fn new(field: &'a FieldState, ids: Vec<i64>) -> IdRow<'a> {
        let speller = Speller(field.look.vocabulary.as_ref());
        let last = ids.last().copied().unwrap_or(NO_LABEL);
        let run = ids.iter().rev().take_while(|&&id| id == last).count();
        let padding = match speller.token(last).1 {
            _ if last == NO_LABEL || speller.is_pad(last) => run,
            // Where EOS pads a row, the first one still ends the text.
            Mark::Special => run - 1,
            _ => 0,
        };
        let real = field.look.unpadded.unwrap_or(ids.len() - padding).min(ids.len());
        let (objective, labels, covered) = (LabelKind::Apart, Vec::new(), Vec::new());
        IdRow { speller, ids, real, objective, labels, covered, is_target: false, images: vec![] }
    }

    /// The line of `input_ids`, if that is one row.
    fn of_inputs(snapshot: &'a Snapshot) -> Option<IdRow<'a>> {
        let field = snapshot.field("input_ids")?;
        let [ids] = <[_; 1]>::try_from(lines(field.value)).ok()?;
        let mut line = IdRow::new(field, ids);
        line.images = inline_images::of(snapshot);
        let length = line.ids.len();
        let mask =
            per_token(snapshot, "attention_mask", length).or(per_token(snapshot, "mask", length));
        if let Some(mask) = mask {
            line.real = mask.iter().rposition(|&on| on != 0).map_or(0, |last| last + 1);
        }
        line.covered = per_token(snapshot, "imline_mask_label", length).unwrap_or_default();
        let labels = snapshot.field("labels").filter(|labels| may_be_ids(labels.value));
        line.labels = labels.and_then(|labels| integers(labels.value)).unwrap_or_default();
        line.objective = line.find_objective(snapshot.ancestry().any(|s| s.op() == "mask_tokens"));
        Some(line)
    }

    /// The line of a pair's `side`, "chosen" or "rejected", as `encode_preference` leaves it.
    fn of_side(snapshot: &'a Snapshot, side: &str) -> Option<IdRow<'a>> {
        let field = snapshot.field(&format!("{side}_ids"))?;
        let [length] = snapshot.integers(&format!("{side}_length"))?[..] else { return None };
        let real = |mut items: Vec<i64>| {
            items.truncate(length as usize);
            Some(items).filter(|items| items.len() as i64 == length)
        };
        let line = IdRow::new(field, real(integers(field.value)?)?);
        let labels = real(snapshot.integers(&format!("{side}_labels"))?)?;
        Some(IdRow { real: labels.len(), objective: LabelKind::Causal, labels, ..line })
    }

    fn find_objective(&self, was_masked: bool) -> LabelKind {
        let IdRow { ids, labels, .. } = self;
        let sentinel = |id: &i64| self.speller.token(*id).1 == Mark::Sentinel;
        let labelled = || labels.iter().enumerate().filter(|(_, label)| **label != NO_LABEL);
        let is_dense = labelled().count() * 2 >= self.real;
        let is_next = |(at, label)| at + 1 >= self.real || ids.get(at + 1) == Some(label);
        if labels.first().is_some_and(|first| sentinel(first) && ids.contains(first)) {
            LabelKind::Spans
        } else if labels.len() != ids.len() {
            LabelKind::Apart
        } else if was_masked || labelled().next().is_none() {
            LabelKind::Masked
        } else if labelled().all(|(at, label)| ids[at] == *label) {
            LabelKind::Causal
        } else if !is_dense {
            LabelKind::Masked
        } else if labelled().all(is_next) || labelled().count() >= self.real {
            LabelKind::Apart
        } else {
            LabelKind::Masked
        }
    }

    /// The label of a position, if labels go with positions.
    fn label(&self, at: usize) -> Option<i64> {
        let aligned = matches!(self.objective, LabelKind::Masked | LabelKind::Causal);
        self.labels.get(at).copied().filter(|_| aligned)
    }

    /// The ids that follow a sentinel in the labels.
    fn span(&self, sentinel: i64) -> &[i64] {
        let start = self.labels.iter().position(|&label| label == sentinel).map(|at| at + 1);
        let rest = start.map_or(&[][..], |start| &self.labels[start..]);
        let ends = |&id: &i64| {
            id == NO_LABEL || matches!(self.speller.token(id).1, Mark::Sentinel | Mark::Special)
        };
        &rest[..rest.iter().position(ends).unwrap_or(rest.len())]
    }

    fn numbers(&self, start: usize, end: usize) -> String {
        let place =
            if end - start > 1 { format!("{start}-{}", end - 1) } else { start.to_string() };
        let end = if start >= self.real { start + 1 } else { end };
        let list = |items: &[i64]| items.iter().map(|item| format!(" {item}")).collect::<String>();
        let labels =
            self.label(start).map(|_| format!(", label{}", list(&self.labels[start..end])));
        format!("{place}: id{}{}", list(&self.ids[start..end]), labels.unwrap_or_default())
    }

    fn token(&self, at: usize) -> TokenView {
        let (id, label) = (self.ids[at], self.label(at));
        let (text, kind) =
            if id == NO_LABEL { (format!(" {id}"), Mark::NoLoss) } else { self.speller.token(id) };
        let spell = |id| self.speller.token(id).0;
        let (mark, hidden) = match (self.objective, label) {
            (LabelKind::Spans, _) if kind == Mark::Sentinel => {
                let span = self.span(id);
                let each = || span.iter().map(|&id| spell(id)).collect();
                (kind, Some(self.speller.whole(span).unwrap_or_else(each)))
            }
            (LabelKind::Causal, Some(NO_LABEL)) => (Mark::NoLoss, None),
            (LabelKind::Masked, Some(label)) if label != NO_LABEL => match id {
                _ if label == id => (Mark::Kept, None),
                _ if self.speller.is_mask(id) => (Mark::Masked, Some(spell(label))),
                _ => (Mark::Replaced, Some(spell(label))),
            },
            _ => (kind, None),
        };
        let (covered, numbers) = (self.covered.get(at) == Some(&1), self.numbers(at, at + 1));
        TokenView { text, hidden, mark, covered, numbers, ..TokenView::default() }
    }

    /// The token at `at`, and where the next starts. It stands for a run of equal padding, or for
    /// all the pieces of a character.
    fn run(&self, at: usize) -> (TokenView, usize) {
        let token = self.token(at);
        if at >= self.real {
            let same = |&other: &usize| {
                (self.ids[other], self.label(other)) == (self.ids[at], self.label(at))
            };
            let end = at + (at..self.ids.len()).take_while(same).count();
            let label = self.label(at).filter(|&label| label != NO_LABEL);
            let text = format!(" {} × {}", token.text.trim_start(), end - at);
            let (hidden, numbers) =
                (label.map(|id| self.speller.token(id).0), self.numbers(at, end));
            return (TokenView { text, hidden, mark: Mark::Padding, numbers, ..token }, end);
        }
        let mut plain =
            (at..self.real).take(3 * MOST_PIECES).take_while(|&next| match next == at {
                true => token.mark == Mark::Plain,
                false => self.token(next).mark == Mark::Plain,
            });
        let whole = |last: usize| Some((self.speller.whole(&self.ids[at..=last])?, last + 1));
        match plain.find_map(whole) {
            Some((text, end)) if end > at + 1 => {
                (TokenView { text, numbers: self.numbers(at, end), ..token }, end)
            }
            _ => (token, at + 1),
        }
    }

    /// Draws at most `most` tokens.
    fn draw(&self, name: String, parts: &[Part], most: usize) -> Figure {
        let (mut tokens, mut at, mut part) = (Vec::new(), 0, None);
        while at < self.ids.len() && tokens.len() < most {
            let starts_here = |(_, it): &(usize, &MediaSpan)| it.tokens().start == at;
            let (mut token, end) = match self.images.iter().enumerate().find(starts_here) {
                Some((index, &image)) if image.tokens().end > at => {
                    let (end, draws) = (image.tokens().end, most > STEP_TOKENS);
                    (inline_images::fold(image, index, at..end, draws), end)
                }
                _ => self.run(at),
            };
            let now = parts.partition_point(|part| part.start <= at).checked_sub(1);
            if now != std::mem::replace(&mut part, now) {
                token.heading = now.map(|now| parts[now].name.clone());
            }
            token.part = now.map_or(0, |now| parts[now].colour);
            if self.is_target && token.mark == Mark::Plain {
                token.mark = Mark::Target;
            }
            tokens.push(token);
            at = end;
        }
        let predicted = (0..self.ids.len()).filter_map(|at| self.label(at));
        let predicted = predicted.filter(|&label| label != NO_LABEL).count();
        let notes = [
            (name == "encoder_input_tokens").then(|| "the prefix".into()),
            (name == "decoder_target_tokens").then(|| "the target".into()),
            Some(count(self.real as u64, "token")),
            self.label(0).map(|_| format!("{predicted} with a label")),
            (self.real < self.ids.len())
                .then(|| format!("{} of padding", self.ids.len() - self.real)),
            (at < self.ids.len()).then(|| format!("the first {at} shown")),
        ];
        let note = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        Figure::Tokens { name, note, tokens }
    }

    fn parts(&self, snapshot: &Snapshot) -> Vec<Part> {
        let part = |(colour, (start, name))| Part { start, name, colour };
        let documents = || self.starts(snapshot).into_iter().enumerate().map(part).collect();
        roles::parts(snapshot, &self.ids).unwrap_or_else(documents)
    }

    /// Where each segment or document starts, and its name, if the row has several.
    fn starts(&self, snapshot: &Snapshot) -> Vec<(usize, String)> {
        let field = |name| per_token(snapshot, name, self.ids.len());
        let changes = |items: Vec<i64>, step: i64| -> Vec<usize> {
            (1..self.real).filter(|&at| items[at] != items[at - 1].wrapping_add(step)).collect()
        };
        let types = field("token_type_ids").map(|types| changes(types, 0));
        if types.as_ref().is_some_and(|starts| starts.len() == 1)
            || PAIR_LABELS.iter().any(|label| snapshot.field(label).is_some())
        {
            // RoBERTa gives both segments one type.
            let special = |at: usize| self.token(at).mark == Mark::Special;
            let after_separator = || (2..self.real).find(|&at| special(at - 1) && !special(at));
            let second = types.and_then(|types| types.first().copied()).or_else(after_separator);
            return second.map_or(Vec::new(), |second| vec![(0, "A".into()), (second, "B".into())]);
        }
        let starts = field("document_ids")
            .map(|ids| changes(ids, 0))
            .or_else(|| field("position_ids").map(|positions| changes(positions, 1)))
            .or_else(|| self.packed_starts(snapshot));
        let Some(starts) = starts.filter(|starts| !starts.is_empty()) else { return Vec::new() };
        [0].into_iter().chain(starts).zip(1..).map(|(at, n)| (at, format!("{n}"))).collect()
    }

    /// Where the documents after the first start, by what `pack` said.
    fn packed_starts(&self, snapshot: &Snapshot) -> Option<Vec<usize>> {
        let lengths =
            snapshot.ancestry().find_map(|snapshot| snapshot.integers("document_lengths"))?;
        // A sentinel stands for all of its span.
        let width = |at: usize| match (self.objective, self.speller.token(self.ids[at]).1) {
            (LabelKind::Spans, Mark::Sentinel) => self.span(self.ids[at]).len() as i64,
            _ => 1,
        };
        let (mut at, mut owed, mut starts) = (0, 0i64, Vec::new());
        for &length in lengths.split_last()?.1 {
            owed = owed.saturating_add(length);
            while owed > 0 && at < self.real {
                (owed, at) = (owed - width(at), at + 1);
            }
            starts.push(at);
        }
        Some(starts)
    }
}

fn per_token(snapshot: &Snapshot, name: &str, length: usize) -> Option<Vec<i64>> {
    snapshot.integers(name).filter(|items| items.len() == length)
}

/// The rows of ids in a value.
fn lines(value: &Value) -> Vec<Vec<i64>> {
    match value {
        _ if !may_be_ids(value) => Vec::new(),
        Value::List(items) if items.iter().any(may_be_ids) => {
            items.iter().flat_map(lines).collect()
        }
        Value::Array(array) if array.shape().len() > 1 => {
            let width = array.shape().last().map_or(1, |&width| width.max(1));
            integers(value).unwrap_or_default().chunks(width).map(Vec::from).collect()
        }
        _ => Vec::from_iter(integers(value)),
    }
}

/// The drawing of a field of ids, of at most `most` tokens a line. `None` for any other field, and
/// nothing for labels that are drawn with `input_ids`.
pub(super) fn draw(snapshot: &Snapshot, field: &FieldState, most: usize) -> Option<Vec<Figure>> {
    if let Some((side @ ("chosen" | "rejected"), kind)) = field.name.split_once('_')
        && let Some(line) = IdRow::of_side(snapshot, side)
    {
        return Some(Vec::from_iter((kind == "ids").then(|| line.draw(side.into(), &[], most))));
    }
    let inputs = matches!(&*field.name, "input_ids" | "labels").then(|| IdRow::of_inputs(snapshot));
    let inputs = inputs.flatten();
    let is_target = field.name == "decoder_target_tokens" || inputs.is_some();
    match inputs {
        Some(line) if field.name == "input_ids" => {
            return Some(vec![line.draw(field.name.clone(), &line.parts(snapshot), most)]);
        }
        Some(line) if matches!(line.objective, LabelKind::Masked | LabelKind::Causal) => {
            return Some(Vec::new());
        }
        _ => {}
    }
    let lines = field.look.vocabulary.as_ref().map(|_| lines(field.value))?;
    let several = lines.len() > 1;
    let figure = |(at, ids): (usize, Vec<i64>)| {
        let name = if several { format!("{}[{at}]", field.name) } else { field.name.clone() };
        IdRow { is_target, ..IdRow::new(field, ids) }.draw(name, &[], most)
    };
    let more = (lines.len() > MOST_LINES).then(|| {
        let text = format!("and {} more rows", lines.len() - MOST_LINES);
        Figure::Value { name: field.name.clone(), note: String::new(), text, prose: false }
    });
    let figures: Vec<_> =
        lines.into_iter().enumerate().take(MOST_LINES).map(figure).chain(more).collect();
    (!figures.is_empty()).then_some(figures)
}

/// Each token of `input_ids` as the page has it, with the mark for its box.
pub(super) fn for_boxes(snapshot: &Snapshot) -> Option<Vec<(String, Mark)>> {
    let line = IdRow::of_inputs(snapshot)?;
    let token = |at: usize| {
        let TokenView { text, hidden, mark, covered, .. } = line.token(at);
        let mark = match mark {
            _ if at >= line.real => Mark::Padding,
            Mark::Masked | Mark::Replaced | Mark::Kept => Mark::Masked,
            Mark::Special => mark,
            _ if covered => Mark::Covered,
            _ => Mark::Plain,
        };
        (hidden.unwrap_or(text), mark)
    };
    Some((0..line.ids.len()).map(token).collect())
}
