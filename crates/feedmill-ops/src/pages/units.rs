//! Ops on the unit of a page's boxes: pixels, fractions, or the thousandths that models take.

use feedmill_core::{Error, ErrorKind, Fields, Record, Result, Value};
use feedmill_op::{Action, Context, Map, Schema, Verdict, builds, declare, from_arg};
use feedmill_page::boxes::{EDGE, scale};

use super::fields::{BOXES, IMAGE, WORDS, box_array, box_value};
use super::image::{IMAGE_FIELDS, size_of_page};
use crate::closures::{PLAIN, Usage};

const UNITS: &str = "tell `layoutlm` what they are, with `boxes=\"pixels\"` or \
                     `boxes=\"thousandths\"`; for another unit, put `scale_boxes` before it";

/// OCR engines let a box reach a little past the page: by up to this factor.
const SLACK: f64 = 1.05;

/// A page's width and height, or `None` for those of its image.
pub(super) struct PageSize(Option<[f64; 2]>);

from_arg!(
    PageSize,
    "\"image\", a number above 0, or a width and a height",
    "Literal[\"image\"] | float | Sequence[float]",
    |value| {
        let side = |side| f64::from_arg(side).filter(|side| *side > 0.0 && side.is_finite());
        match value.items() {
            Some([width, height]) => Some(PageSize(Some([side(width)?, side(height)?]))),
            _ if value.as_str() == Some("image") => Some(PageSize(None)),
            _ => side(value).map(|side| PageSize(Some([side; 2]))),
        }
    }
);

declare! {
    /// Brings `boxes` from pixels or fractions to the grid from 0 to 1000 that layout models use.
    ///
    /// The readers of OCR formats give that grid already.
    ///
    /// Example: `read("pages") | scale_boxes((2000, 1000))`
    ScaleBoxes as "scale_boxes" {
        /// The page's size in the boxes' unit: "image" for pixels of the upright `image`, 1 for
        /// fractions, or a width and a height.
        size: PageSize = "\"image\"",
    }
}

/// States that `boxes` are in thousandths of the page from here on.
pub(crate) fn note_scaled_boxes(schema: &mut Schema) {
    let boxes = schema.field_mut(&BOXES);
    (boxes.was_scaled, boxes.is_scaled) = (true, true);
}

builds!(ScaleBoxes, |op, builder| {
    let takes_pixels_or_fractions = op.size.0.is_none_or(|size| size == [1.0; 2]);
    if takes_pixels_or_fractions && builder.schema.field(&BOXES).is_scaled {
        return Err(Error::recipe(
            "this scales boxes that are in thousandths already, as the readers of OCR formats \
                 and `scale_boxes` give them",
        )
        .hint(
            "leave out `boxes=` or `scale_boxes`; in a `mix`, put `scale_boxes` in the \
                 pipelines that need it",
        ));
    }
    Action::map(op)
});

impl Map for ScaleBoxes {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let size = self.size.0.map_or_else(|| size_of_page(record), Ok)?;
        let corners: Vec<f64> = box_array(record, &BOXES)?.clone().into_vec()?;
        if !corners.iter().all(|corner| corner.is_finite()) {
            return Err(Error::data("`boxes` holds a number that is not finite"));
        }
        if self.size.0.is_none() && are_fractions(&corners) {
            return Err(Error::recipe("`boxes` holds fractions of the page, not pixels")
                .hint("pass `boxes=\"fractions\"` to `layoutlm`, or use `scale_boxes(1)`"));
        }
        if self.size.0 == Some([1.0; 2]) && are_often_past(corners.as_chunks().0, [2.0; 2]) {
            let cause = "`boxes` holds numbers far above 1, not fractions";
            return Err(Error::recipe(cause).hint(UNITS));
        }
        let scaled = corners.as_chunks().0.iter().map(|&bounds| scale(bounds, size));
        record.set(BOXES, box_value(scaled.collect()));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        let image = IMAGE_FIELDS.into_iter().filter(|_| self.size.0.is_none());
        image.fold(later.with(&BOXES), Fields::with)
    }

    fn update_schema(&self, schema: &mut Schema) {
        note_scaled_boxes(schema);
    }
}

/// Whether these are fractions of a page, which as any other unit would all lie in its corner.
pub(super) fn are_fractions(corners: &[f64]) -> bool {
    corners.iter().all(|&at| at < 2.0) && corners.iter().any(|at| at.fract() != 0.0)
}

fn is_past(bounds: &[f64; 4], size: [f64; 2]) -> bool {
    (0..4).any(|at| bounds[at] > size[at % 2] * SLACK)
}

/// Whether more than a stray box lies outside a page of `size`.
fn are_often_past(boxes: &[[f64; 4]], size: [f64; 2]) -> bool {
    boxes.iter().filter(|bounds| is_past(bounds, size)).count() * 10 > boxes.len()
}

declare! {
    /// Refuses a page whose `boxes` may be in pixels, and not in thousandths of the page.
    ///
    /// That is so if they fit the page's image, or its `width` and `height`, and would mean other
    /// places there, or if many lie past 1000. After a reader of OCR formats or `scale_boxes` the
    /// unit is known, and this step is left out.
    ///
    /// Example: `read("pages") | check_boxes`
    CheckBoxes as "check_boxes" {}
}

builds!(CheckBoxes, |_, builder| {
    if builder.schema.field(&BOXES).was_scaled {
        return crate::preset(&[]);
    }
    let others = ["boxes", "words", "width", "height", "image_width", "image_height"];
    Usage::new(IMAGE_FIELDS.into_iter().chain(others), PLAIN).on_records(check_boxes)
});

/// The page's size in pixels, if the record tells it.
fn known_size(record: &Record) -> Result<Option<[f64; 2]>> {
    let has = |name: &str| record.get(name).is_some_and(|value| *value != Value::Null);
    if has(&IMAGE) || has("image_path") {
        match size_of_page(record) {
            Ok(size) => return Ok(Some(size)),
            // A bad image is for the step that needs its pixels to report.
            Err(error) if error.kind() == ErrorKind::Data => {}
            Err(error) => return Err(error),
        }
    }
    let side = |name| match record.get(name)? {
        Value::Int(side) => Some(*side as f64),
        Value::Float(side) => Some(*side),
        _ => None,
    };
    let of_image = side("image_width").zip(side("image_height"));
    Ok(side("width").zip(side("height")).or(of_image).map(Into::into))
}

fn check_boxes(record: &mut Record, _: &mut Context) -> Result<Verdict> {
    // Each error is of the recipe, since skipping such pages would only hide the wrong unit.
    let corners: Vec<f64> = box_array(record, &BOXES)?.clone().into_vec()?;
    let (boxes, grid) = (corners.as_chunks().0, [f64::from(EDGE); 2]);
    if are_often_past(boxes, grid) {
        let cause = "many of the `boxes` lie past 1000, so they are no thousandths of the page";
        return Err(Error::recipe(cause).hint(
            "pass `boxes=\"pixels\"` to `layoutlm` if they are pixels of the page's image, or \
                 put `scale_boxes((width, height))` before it",
        ));
    }
    // These faults are for `encode_page` to name.
    let is_uneven =
        matches!(record.get(&WORDS), Some(Value::List(words)) if words.len() != boxes.len());
    if boxes.is_empty() || is_uneven || are_fractions(&corners) {
        return Ok(Verdict::Keep);
    }
    match known_size(record)? {
        Some(size @ [width, height])
            if !boxes.iter().any(|bounds| is_past(bounds, size))
                && boxes.iter().any(|&bounds| scale(bounds, size) != scale(bounds, grid)) =>
        {
            Err(Error::recipe(format!(
                "the `boxes` could be pixels of this page of {width} x {height}, or \
                     thousandths of it"
            ))
            .hint(UNITS))
        }
        _ => Ok(Verdict::Keep),
    }
}
