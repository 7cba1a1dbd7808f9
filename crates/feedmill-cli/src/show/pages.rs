//! Draws a page with its boxes, beside the image that the model gets.

use feedmill::{Pipeline, Preprocessor, Record, Value};
use feedmill_image::{Image, Size};

use super::lineage::{FieldState, Snapshot};
use super::pixels::{Pixels, fit};
use super::view::{Mark, Picture, Word};
use super::{pictures, tokens};

/// The most room that a page takes, and that the model's image of it does.
const PAGE: Size = Size::new(440, 440);
const MODELS: Size = Size::new(300, 300);

/// The far side of the grid that boxes are on.
const GRID: f64 = 1000.0;

/// The fields that a page's pictures stand for.
pub(super) const FIELDS: [&str; 4] = ["bbox", "boxes", "image", "pixel_values"];

/// The pictures of a row that has a box for each token or word.
pub(super) fn draw(row: &Snapshot) -> Option<Vec<Picture>> {
    let words = words(row)?;
    let boxes = feedmill_core::wording::count(words.len() as u64, "word");
    let page = match own_image(row) {
        Some(image) => {
            Picture::new("page", format!("{}, {boxes}", image.size()), image, PAGE, false)
        }
        None => {
            let (note, drawn) = (format!("no image, {boxes}"), fit(Size::new(13, 10), PAGE));
            Picture { name: "page".into(), note, drawn, ..Picture::default() }
        }
    };
    let given = image(row).map(|field| pictures::of_field(field, MODELS, true));
    Some([Picture { words, ..page }].into_iter().chain(given.into_iter().flatten()).collect())
}

/// The image that the model gets.
fn image<'s, 'a>(row: &'s Snapshot<'a>) -> Option<&'s FieldState<'a>> {
    let fields = ["image", "pixel_values"].into_iter().filter_map(|name| row.field(name));
    fields.into_iter().find(|field| Pixels::of(field.value).is_some())
}

/// Whether the model's image is of one colour, as a dropped one is.
pub(super) fn is_blank(row: &Snapshot) -> bool {
    let image =
        image(row).and_then(|field| Some(Pixels::of(field.value)?.rgb(0, &field.look.levels)));
    image.is_some_and(|image| image.pixels().iter().all(|&level| level == image.pixels()[0]))
}

/// The row's own page at its full size, turned as its boxes are.
fn own_image(row: &Snapshot) -> Option<Image> {
    let opened = row.ancestry().find(|snapshot| snapshot.op() == "page_image");
    // A path in the data is followed only if the pipeline follows it too.
    let is_image = |field: &FieldState| !matches!(field.value, Value::Text(_) | Value::Null);
    let holds_image = row.field("image").is_some_and(is_image);
    let read = opened.and_then(|snapshot| snapshot.before.first()).or(holds_image.then_some(row))?;
    let record: Record = read.fields.iter().map(|f| (&*f.name, f.value.clone())).collect();
    let open = Preprocessor::new(&Pipeline::parse("page_image(None)").ok()?, 0).ok()?;
    Image::from_value(open.apply(record).ok()??.remove("image")?).ok()
}

/// The boxes of the row's words. Neighbouring tokens with one box are one word.
fn words(row: &Snapshot) -> Option<Vec<Word>> {
    let (boxes, texts) = match row.integers("bbox") {
        Some(boxes) => (boxes, tokens::for_boxes(row)?),
        None => {
            let Value::List(words) = row.field("words")?.value else { return None };
            let text = |word: &Value| match word {
                Value::Text(text) => Some((text.clone(), Mark::Plain)),
                _ => None,
            };
            (row.integers("boxes")?, words.iter().map(text).collect::<Option<_>>()?)
        }
    };
    let boxes = boxes.as_chunks::<4>().0;
    let mut words: Vec<Word> = Vec::new();
    for (bounds, (text, mark)) in boxes.iter().zip(&texts) {
        let frame = bounds.map(|side| side as f64 / GRID);
        match words.last_mut() {
            _ if matches!(mark, Mark::Special | Mark::Padding) => {}
            Some(word) if word.frame == frame => {
                word.text += text.trim_start();
                word.mark = if word.mark == Mark::Masked { word.mark } else { *mark };
            }
            _ => words.push(Word { frame, text: text.trim_start().into(), mark: *mark }),
        }
    }
    (boxes.len() == texts.len()).then_some(words)
}
