//! Draws images, each beside the photo that it was cut from.

use feedmill::Value;
use feedmill_image::{Image, Size};

use super::lineage::{FieldState, Snapshot, SourceImage};
use super::pixels::{Levels, Pixels, first_image, fit, resized};
use super::values;
use super::view::Picture;

/// The most room that a picture takes in a row, and in a step.
pub(super) const IN_ROW: Size = Size::new(224, 300);
pub(super) const IN_STEP: Size = Size::new(128, 256);

/// The most pixels a side that are kept of an image that the model gets.
const EXACT_SIDE: usize = 1024;

/// The most images that are drawn of one field.
const MOST: usize = 12;

impl Picture {
    /// A picture that fills `room`. Unless it is `exact`, it keeps few more pixels than that shows.
    pub(super) fn new(name: &str, note: String, image: Image, room: Size, exact: bool) -> Picture {
        let most = match exact {
            true => Size::new(EXACT_SIDE, EXACT_SIDE),
            false => Size::new(room.height * 3 / 2, room.width * 3 / 2),
        };
        let (drawn, reduced) = (fit(image.size(), room), fit(image.size(), most));
        let shrinks = reduced.area() < image.size().area();
        let pixels = Some(if shrinks { resized(&image, reduced) } else { image });
        Picture { name: name.into(), note, pixels, drawn, exact, ..Picture::default() }
    }
}

/// The first few images of a field.
pub(super) fn of_field(field: &FieldState, room: Size, exact: bool) -> Vec<Picture> {
    let (value, levels) = (field.value, &field.look.levels);
    let images: Vec<_> = match (value, Pixels::of(value)) {
        (_, Some(all)) => (0..all.count().min(MOST)).map(|at| all.rgb(at, levels)).collect(),
        (Value::List(items), _) => {
            items.iter().take(MOST).filter_map(|item| first_image(item, levels)).collect()
        }
        _ => Vec::from_iter(first_image(value, levels)),
    };
    let note = || values::summary(value);
    let picture = |image| Picture::new(&field.name, note(), image, room, exact);
    images.into_iter().map(picture).collect()
}

/// The pictures of `fields`, each after its photo. Views of one photo follow it together.
pub(super) fn beside_sources(fields: Vec<(&FieldState, Vec<Picture>)>) -> Vec<Picture> {
    let (mut pictures, mut last) = (Vec::new(), None::<SourceImage>);
    for (field, own) in fields {
        let source = field.look.source;
        let is_drawn = last.zip(source).is_some_and(|(last, source)| {
            std::ptr::eq(last.image, source.image) && last.frame.or(source.frame).is_none()
        });
        pictures.extend(if is_drawn { None } else { source_of(field) });
        pictures.extend(own);
        last = source;
    }
    pictures
}

/// The photo that a field was made from, with the part that is left of it.
pub(super) fn source_of(field: &FieldState) -> Option<Picture> {
    let SourceImage { image, frame, mirrored } = field.look.source?;
    if feedmill::trace::same(image, field.value) {
        return None;
    }
    let image = first_image(image, &Levels::default())?;
    let crop = frame.filter(|frame| *frame != [0.0, 0.0, 1.0, 1.0]);
    let mut note = image.size().to_string();
    if let Some([left, top, right, bottom]) = crop {
        note += &format!(", {:.0}% kept", 100.0 * (right - left) * (bottom - top));
    }
    note += if mirrored { ", then mirrored" } else { "" };
    Some(Picture { crop, ..Picture::new("source", note, image, IN_ROW, false) })
}

/// The last images on the way to a row that has none, such as one that was cut into patches.
pub(super) fn last_seen(row: &Snapshot) -> Vec<Picture> {
    let last = row.ancestry().zip(row.ancestry().skip(1)).find_map(|(after, before)| {
        let images = before.fields.iter().filter(|field| Pixels::of(field.value).is_some());
        let images: Vec<_> = images.collect();
        (!images.is_empty()).then(|| (after.op(), images))
    });
    let Some((op, fields)) = last.filter(|(op, _)| !["keep", "drop"].contains(op)) else {
        return Vec::new();
    };
    // A row's last step is `batch` with all that follows it.
    let op = op.split(' ').next().unwrap_or(op);
    let named = |field: &FieldState| {
        let name = format!("{} before {op}", field.name);
        let own = of_field(field, IN_ROW, true).into_iter();
        own.map(|picture| Picture { name: name.clone(), ..picture }).collect::<Vec<_>>()
    };
    beside_sources(fields.into_iter().map(|field| (field, named(field))).collect())
}
