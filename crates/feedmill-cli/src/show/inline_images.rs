//! Folds the tokens of each image in a row into one, which has the image and its tiles.

use std::ops::Range;

use feedmill::Value;
use feedmill_core::sequences::{IMAGE_SPANS, MediaSpan};
use feedmill_core::wording::count;
use feedmill_image::Size;
use feedmill_storage::hide_secrets;

use super::lineage::Snapshot;
use super::pictures::IN_ROW;
use super::pixels::{fit, resized};
use super::view::{Mark, Picture, TokenView};

/// The most images that are drawn in one row.
const MOST: usize = 32;

/// The images among a row's ids. A batch's row has them from the step before `batch`.
pub(super) fn of<'a>(row: &Snapshot<'a>) -> Vec<MediaSpan<'a>> {
    let field = row.field(&IMAGE_SPANS).or_else(|| match &row.before[..] {
        [last] if row.op().starts_with("batch") => last.field(&IMAGE_SPANS),
        _ => None,
    });
    field.into_iter().flat_map(|field| MediaSpan::all_in(field.value)).collect()
}

/// The one token for the image at `index`, whose ids are `tokens`.
pub(super) fn fold(span: MediaSpan, index: usize, tokens: Range<usize>, draws: bool) -> TokenView {
    let name = format!("image {}", index + 1);
    let numbers = format!("{}-{}", tokens.start, tokens.end - 1);
    let text = format!(" {name}: {}", count(tokens.len() as u64, "token"));
    let picture = (draws && index < MOST).then(|| picture(span, &name)).flatten().map(Box::new);
    TokenView { text, numbers, picture, mark: Mark::Image, ..TokenView::default() }
}

/// The image in the proportions that the model sees it in.
fn picture(span: MediaSpan, name: &str) -> Option<Picture> {
    let image = feedmill::trace::span_pixels(span).ok()?;
    let grid = Size::new(span.number("rows"), span.number("columns"));
    let mut note = format!("{}, seen as {grid}", image.size());
    if let Some(Value::Text(path)) = span.0.get("image") {
        note += &format!(", {}", hide_secrets(path.rsplit('/').next().unwrap_or(path)));
    }
    let shown = resized(&image, fit(grid, Size::new(2 * IN_ROW.height, 2 * IN_ROW.width)));
    Some(Picture { grid: Some(grid), ..Picture::new(name, note, shown, IN_ROW, false) })
}
