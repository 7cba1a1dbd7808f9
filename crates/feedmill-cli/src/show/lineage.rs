//! Follows each field back through the steps, to learn how to draw it.
//!
//! A batch holds only numbers. The steps tell whose ids they are, where the padding starts, which
//! photo an image was cut from, and how its values were scaled.

use std::collections::HashMap;
use std::sync::Arc;

use feedmill::trace::{Crop, TracedStep, Vocabulary, same};
use feedmill::{Model, Name, Place, Record, Value};
use feedmill_core::{Element, with_items};

use super::pixels::{Levels, Pixels};
use super::view::Region;

/// What ops that name a vocabulary write beside its ids.
const NOT_IDS: [&str; 9] = [
    "token_type_ids",
    "mm_token_type_ids",
    "sentence_ends",
    "document_lengths",
    "bbox",
    "token_lines",
    "line_boxes",
    "word_lengths",
    "attention_mask",
];

/// How many of a record's fields are searched for the one that a new field was made from.
const MOST_SEARCHED: usize = 256;

/// A record as one step left it.
#[derive(Default)]
pub(super) struct Snapshot<'a> {
    pub text: &'a str,
    pub place: Option<&'a Place>,
    pub before: Vec<Snapshot<'a>>,
    pub fields: Vec<FieldState<'a>>,
    /// The place of each field by its name.
    places: HashMap<String, usize>,
}

pub(super) struct FieldState<'a> {
    /// A nested field is named `outer/inner`.
    pub name: String,
    pub value: &'a Value,
    /// Whether the step set it.
    pub changed: bool,
    pub look: Look<'a>,
}

/// How to draw a field.
#[derive(Clone, Default)]
pub(super) struct Look<'a> {
    pub vocabulary: Option<Vocabulary>,
    /// How many of its items are no padding, if a step added some.
    pub unpadded: Option<usize>,
    pub levels: Levels,
    pub source: Option<SourceImage<'a>>,
}

/// The image that another was made from.
#[derive(Clone, Copy)]
pub(super) struct SourceImage<'a> {
    pub image: &'a Value,
    /// The part that is left of it, unless a step did what cannot be followed.
    pub frame: Option<Region>,
    pub mirrored: bool,
}

/// The vocabularies that were only named, once they are loaded.
#[derive(Default)]
pub(super) struct Vocabularies(HashMap<String, Option<Vocabulary>>);

impl Vocabularies {
    fn get(&mut self, vocabulary: &Vocabulary) -> Option<Vocabulary> {
        let Vocabulary::Named(name) = vocabulary else { return Some(vocabulary.clone()) };
        // Without it, the ids are drawn as numbers.
        let load = || Some(Vocabulary::Model(Arc::new(Model::load(name).ok()?)));
        self.0.entry(name.clone()).or_insert_with(load).clone()
    }
}

/// The fields with those of nested records in their place. An encoded image stays whole.
pub(super) fn flatten<'a>(
    fields: impl Iterator<Item = (&'a Name, &'a Value)>,
) -> Vec<(String, &'a Value)> {
    let mut flat = Vec::new();
    for (name, value) in fields {
        match value {
            Value::Record(inner) if inner.iter().len() > 0 && Pixels::file(value).is_none() => {
                let inner = flatten(inner.iter()).into_iter();
                flat.extend(inner.map(|(inner, value)| (format!("{name}/{inner}"), value)));
            }
            _ => flat.push((name.to_string(), value)),
        }
    }
    flat
}

/// The items of a number, or of an array or list of whole numbers or truth values.
pub(super) fn integers(value: &Value) -> Option<Vec<i64>> {
    match value {
        Value::Int(number) => Some(vec![*number]),
        Value::Bool(truth) => Some(vec![i64::from(*truth)]),
        Value::Array(array) if !array.dtype().is_float() => Some(
            with_items!(array.data(), items => items.iter().map(|item| item.to_i64()).collect()),
        ),
        Value::List(items) => {
            Some(items.iter().map(integers).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

/// Whether the value is one row of whole numbers, or several.
pub(super) fn may_be_ids(value: &Value) -> bool {
    match value {
        Value::Array(array) => {
            !array.dtype().is_float() && array.dtype().size() > 1 && !array.shape().is_empty()
        }
        Value::List(items) => items.iter().all(|v| matches!(v, Value::Int(_)) || may_be_ids(v)),
        _ => false,
    }
}

impl<'a> Snapshot<'a> {
    pub fn of(step: &'a TracedStep, loaded: &mut Vocabularies) -> Snapshot<'a> {
        let before = step.before.iter().map(|step| Snapshot::of(step, loaded)).collect();
        let (text, place) = (&step.text, step.place.as_ref());
        let snapshot = Snapshot { text, place, before, ..Snapshot::default() };
        let fields = flatten(step.fields.iter().map(|(name, value)| (name, &**value)));
        let vocabulary = step.vocabulary.as_ref().and_then(|named| loaded.get(named));
        snapshot.with(fields, vocabulary, step.crop.as_ref())
    }

    /// A row of a batch, which the steps in `text` made of `last`.
    pub fn of_row(text: &'a str, row: &'a Record, last: Option<Snapshot<'a>>) -> Snapshot<'a> {
        let snapshot = Snapshot { text, before: Vec::from_iter(last), ..Snapshot::default() };
        snapshot.with(flatten(row.iter()), None, None)
    }

    fn with(
        mut self,
        fields: Vec<(String, &'a Value)>,
        vocabulary: Option<Vocabulary>,
        cut: Option<&Crop>,
    ) -> Snapshot<'a> {
        let field = |(name, value): (String, &'a Value)| {
            let equal =
                |old: &&FieldState| std::ptr::eq(old.value, value) || same(old.value, value);
            let namesake = self.before.first().and_then(|before| before.field(&name));
            if let Some(old) = namesake.filter(equal) {
                let changed = self.before.len() > 1 && may_be_ids(value);
                let mut look = old.look.clone();
                // A step says what ids are even if it leaves them alone, as it does stored ones.
                if name == "input_ids" {
                    look.vocabulary = look.vocabulary.or(vocabulary.clone());
                    let full = integers(value).filter(|_| self.op() == "pad_row");
                    look.unpadded = look.unpadded.or(full.map(|ids| ids.len()));
                }
                return FieldState { name, value, changed, look };
            }
            let look = match (self.earlier().find(equal), Pixels::of(value)) {
                (Some(old), _) if vocabulary.is_none() => old.look.clone(),
                (_, Some(pixels)) => self.image_look(value, pixels, namesake, cut),
                _ => self.id_look(&name, value, namesake, vocabulary.as_ref()),
            };
            FieldState { name, value, changed: true, look }
        };
        self.fields = fields.into_iter().map(field).collect();
        let places = self.fields.iter().enumerate().rev();
        self.places = places.map(|(at, field)| (field.name.clone(), at)).collect();
        self
    }

    /// The fields that came into the step.
    fn earlier(&self) -> impl Iterator<Item = &FieldState<'a>> {
        self.before.iter().flat_map(|before| before.fields.iter().take(MOST_SEARCHED))
    }

    fn id_look(
        &self,
        name: &str,
        value: &Value,
        old: Option<&FieldState<'a>>,
        named: Option<&Vocabulary>,
    ) -> Look<'a> {
        if !may_be_ids(value) || NOT_IDS.contains(&name) {
            return Look::default();
        }
        let by_name = ["input_ids", "labels", "retr_texts", "tokens", "inputs", "targets"]
            .contains(&name)
            || name.ends_with("_tokens") && old.is_none();
        let nearby = self.earlier().filter(|_| by_name);
        let vocabulary = old.into_iter().chain(nearby).find_map(|old| old.look.vocabulary.as_ref());
        let length = |value| integers(value).map(|items| items.len());
        let unpadded = old.and_then(|old| match (length(old.value)?, length(value)?) {
            (was, is) if was == is => old.look.unpadded,
            (was, is) if was < is && ["pad_row", "pad_to_shape"].contains(&self.op()) => Some(was),
            _ => None,
        });
        Look { vocabulary: named.or(vocabulary).cloned(), unpadded, ..Look::default() }
    }

    fn image_look(
        &self,
        value: &'a Value,
        pixels: Pixels,
        namesake: Option<&FieldState<'a>>,
        cut: Option<&Crop>,
    ) -> Look<'a> {
        let images = self.earlier().filter(|old| Pixels::of(old.value).is_some());
        let read = cut.and_then(|cut| self.earlier().find(|old| old.name == cut.input));
        let moved = || self.earlier().find(|old| old.name == "image" && self.op() == "page_pixels");
        let viewed = || {
            let is_one = |old: &&FieldState| Pixels::of(old.value).is_some_and(|p| p.count() == 1);
            self.earlier().filter(|_| self.op() == "views").find(is_one)
        };
        let parent = read.or(namesake).or_else(moved).or_else(viewed);
        let old = parent.or_else(|| images.last());
        let old_pixels = old.and_then(|old| Some((Pixels::of(old.value)?, &old.look.levels)));
        // These change an image's extremes, and not its scale.
        let paints = self.op() == "random_erasing" || self.text.contains("| mixup");
        let levels =
            pixels.levels(old_pixels, parent.is_some() && !paints, self.text.contains("bgr=True"));

        let whole =
            |image| SourceImage { image, frame: Some([0.0, 0.0, 1.0, 1.0]), mirrored: false };
        let source = parent.and_then(|parent| match cut {
            // The decoded image is the better source, since it is turned as the crops see it.
            Some(cut) if Pixels::file(parent.value).is_some() => {
                let is_whole = cut.kept.size == cut.whole && pixels.size == cut.whole;
                Some(if is_whole { whole(value) } else { whole(parent.value).after(cut) })
            }
            Some(cut) => Some(parent.look.source.unwrap_or(whole(parent.value)).after(cut)),
            None => parent.look.source.map(|old| SourceImage { frame: None, ..old }),
        });
        Look { levels, source, ..Look::default() }
    }

    /// The op's name.
    pub fn op(&self) -> &str {
        self.text.split('(').next().unwrap_or_default()
    }

    pub fn field(&self, name: &str) -> Option<&FieldState<'a>> {
        self.places.get(name).map(|&at| &self.fields[at])
    }

    /// The items of a field of whole numbers.
    pub fn integers(&self, name: &str) -> Option<Vec<i64>> {
        integers(self.field(name)?.value)
    }

    /// This snapshot and those before it. Of records that were joined, it follows the first.
    pub fn ancestry(&self) -> impl Iterator<Item = &Snapshot<'a>> {
        std::iter::successors(Some(self), |snapshot| snapshot.before.first())
    }
}

impl SourceImage<'_> {
    fn after(self, Crop { whole, kept, mirrored, .. }: &Crop) -> Self {
        let kept = if self.mirrored { kept.mirrored(whole.width) } else { *kept };
        let frame = self.frame.map(|[left, top, right, bottom]| {
            let x = |x: usize| left + (right - left) * x as f64 / whole.width as f64;
            let y = |y: usize| top + (bottom - top) * y as f64 / whole.height as f64;
            [x(kept.left), y(kept.top), x(kept.columns().end), y(kept.rows().end)]
        });
        SourceImage { frame, mirrored: self.mirrored ^ mirrored, ..self }
    }
}
