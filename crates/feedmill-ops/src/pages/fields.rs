//! The fields through which the page ops pass boxes and pixels to each other.

use feedmill_core::{Array, DType, Data, Error, Name, Record, Result, Value};
use feedmill_image::ImageView;
use feedmill_page::boxes::Bounds;

use crate::tokens::{flat, flat_mut};

pub const WORDS: Name = Name::new_inline("words");
/// Each word's box.
pub const BOXES: Name = Name::new_inline("boxes");
/// Each word's line.
pub const LINE_IDS: Name = Name::new_inline("line_ids");
/// What the page is a page of.
pub const DOCUMENT: Name = Name::new_inline("document");
/// Each token's box.
pub const BBOX: Name = Name::new_inline("bbox");
/// Each token's index in `line_boxes`, or -1 for a special token.
pub const TOKEN_LINES: Name = Name::new_inline("token_lines");
/// The box of each line of the whole page.
pub const LINE_BOXES: Name = Name::new_inline("line_boxes");
/// The tokens of each word.
pub const WORD_LENGTHS: Name = Name::new_inline("word_lengths");
pub const IMAGE: Name = Name::new_inline("image");
/// Whether the image is not the page's own.
pub const IMAGE_MASK_LABEL: Name = Name::new_inline("image_mask_label");
/// Whether each token's line is covered.
pub const IMLINE_MASK_LABEL: Name = Name::new_inline("imline_mask_label");

/// The field `name` as an array of four numbers a row, converted in place if it is a list.
pub fn box_array<'a>(record: &'a mut Record, name: &str) -> Result<&'a mut Array> {
    let value = record.get_mut(name).ok_or_else(|| Error::missing_field(name))?;
    if !matches!(value, Value::Array(array) if matches!(array.shape(), [_, 4])) {
        let found = value.describe();
        *value = match std::mem::take(value).into_array() {
            Ok(array) if array.data().is_empty() => box_value(Vec::new()),
            Ok(array) if matches!(array.shape(), [_, 4]) => array.into(),
            _ => {
                let cause = format!("`{name}` holds {found}, not boxes of four numbers");
                return Err(Error::data(cause).hint("a box is left, top, right and bottom"));
            }
        };
    }
    let Value::Array(array) = value else { unreachable!("the field was just made an array") };
    Ok(array)
}

/// The field `name` as boxes, converted in place if it is not that yet.
pub fn boxes_mut<'a>(record: &'a mut Record, name: &str) -> Result<&'a mut [Bounds]> {
    let array = box_array(record, name)?;
    if array.dtype() != DType::I32 {
        let cast = array.clone().cast(DType::I32);
        *array = cast.map_err(|error| error.within(format_args!("`{name}`")))?;
    }
    Ok(array.items_mut().unwrap_or_default().as_chunks_mut().0)
}

/// The boxes of a field that [`boxes_mut`] has seen.
pub fn boxes<'a>(record: &'a Record, name: &str) -> &'a [Bounds] {
    flat(record, name).unwrap_or_default().as_chunks().0
}

pub fn box_value(boxes: Vec<Bounds>) -> Value {
    Array::new(&[boxes.len(), 4], Data::I32(boxes.into_flattened())).into()
}

/// Checks that the field `name`, which has `found` items, has one for each of `other`'s.
pub fn check_length((name, found): (&str, usize), (other, due): (&str, usize)) -> Result<()> {
    match found == due {
        true => Ok(()),
        false => Err(Error::data(format!("`{name}` has {found} items, but `{other}` has {due}"))),
    }
}

/// Checks `token_lines` and `line_boxes` against each other.
pub fn check_lines(record: &mut Record) -> Result<()> {
    let lines =
        boxes_mut(record, &LINE_BOXES).map_err(|e| e.hint("put `encode_page` first"))?.len();
    let highest = flat_mut::<i32>(record, &TOKEN_LINES)?.iter().copied().max().unwrap_or(-1);
    match highest >= 0 && highest as usize >= lines {
        true => Err(Error::data("`token_lines` names a line that `line_boxes` lacks")),
        false => Ok(()),
    }
}

/// The RGB pixels of `image`, with its width and height.
pub fn pixels_mut(record: &mut Record) -> Result<(&mut [u8], [usize; 2])> {
    let help = "put `page_image` before this step";
    let value = record.get_mut(&IMAGE).ok_or_else(|| Error::missing_field(&IMAGE))?;
    let view = ImageView::<u8>::of(value).map_err(|error| error.hint(help))?;
    match (view.size(), view.channels(), value) {
        (size, 3, Value::Array(array)) => {
            Ok((array.items_mut().unwrap_or_default(), [size.width, size.height]))
        }
        (_, channels, _) => {
            Err(Error::data(format!("the image has {channels} channels, not 3")).hint(help))
        }
    }
}
