//! Idefics3 and SmolVLM: an image is enlarged, and cut into square tiles. A small copy of it follows them.

use feedmill_core::{Array, ColumnBuilder, DType, Data, Record, Result};
use feedmill_image::pillow::Filter;
use feedmill_image::{Rect, Size};
use serde_json::{Value, json};

use super::pixels::{BatchImage, BatchImages, PIXEL_VALUES, Pixels};
use super::settings::side;
use super::{Family, Kind, Layout, TokenTypes};
use crate::image_spans::size_of;
use crate::image_text::HALVES;

pub const KIND: Kind = Kind {
    processors: &["Idefics3Processor", "SmolVLMProcessor"],
    models: &["idefics3", "smolvlm"],
    isolated: &["idefics3", "smolvlm"],
    placeholder: "<image>",
    image_token: "<image>",
    types: TokenTypes::None,
    new: |settings| {
        settings.require("do_pad", true)?;
        let edge = |size: &Value| side(&size["longest_edge"]);
        let idefics = Idefics {
            longest: settings.get("size", json!({"longest_edge": 4 * 364}), edge)?,
            tile: settings.get("max_image_size", json!({"longest_edge": 364}), edge)?,
            splits: settings.flag("do_image_splitting", true)?,
            tokens: settings.number("image_seq_len", 169)?,
        };
        Ok((Box::new(idefics), Pixels::read(settings, Filter::Lanczos, HALVES)?))
    },
};

const BORDER: &str = "<fake_token_around_image>";

/// The processor's own limit on a side, whatever its settings.
const LONGEST: usize = 4096;

struct Idefics {
    longest: usize,
    tile: usize,
    splits: bool,
    /// The tokens for each tile.
    tokens: usize,
}

/// `size` with this `longer` side. The other keeps the proportion, is cut to a whole number, and
/// then goes through `round`.
fn scaled(size: Size, longer: usize, round: impl Fn(usize) -> usize) -> Size {
    let ratio = size.width as f64 / size.height as f64;
    match size.width >= size.height {
        true => Size::new(round((longer as f64 / ratio) as usize), longer),
        false => Size::new(longer, round((longer as f64 * ratio) as usize)),
    }
}

impl Idefics {
    /// The two sizes that an image goes through. The second is whole tiles.
    fn sizes(&self, size: Size) -> [Size; 2] {
        let mut first = scaled(size, self.longest, |side| side.next_multiple_of(2).max(1));
        if first.height.max(first.width) > LONGEST {
            first = scaled(first, LONGEST, |side| side.max(1));
        }
        let whole = |side: usize| side.max(1).next_multiple_of(self.tile);
        match self.splits {
            true => [first, scaled(first, whole(first.height.max(first.width)), whole)],
            false => [first, Size::new(self.tile, self.tile)],
        }
    }

    /// Each tile's row and column, in an image of whole tiles. One of a single tile is not split.
    fn tiles(&self, size: Size) -> impl Iterator<Item = (usize, usize)> + use<> {
        let [rows, columns] = [size.height, size.width].map(|side| side / self.tile);
        let count = if rows * columns > 1 { rows * columns } else { 0 };
        (0..count).map(move |at| (at / columns, at % columns))
    }
}

impl Family for Idefics {
    fn layout(&self, size: Size) -> Result<Layout> {
        let ([_, size], tokens) = (self.sizes(size), KIND.image_token.repeat(self.tokens));
        let grid = Size::new(size.height / self.tile, size.width / self.tile);
        let mut text = String::new();
        for (row, column) in self.tiles(size) {
            text += &format!("{BORDER}<row_{}_col_{}>{tokens}", row + 1, column + 1);
            text += if column + 1 == grid.width { "\n" } else { "" };
        }
        text += if text.is_empty() { "" } else { "\n" };
        text.extend([BORDER, "<global-img>", &tokens, BORDER]);
        Ok(Layout { text, size, grid })
    }

    fn finish(&self, images: &BatchImages, batch: &mut Record) -> Result<()> {
        let sizes = |image: BatchImage| self.sizes(size_of(image.span));
        let mut counts = vec![0; images.rows];
        for &image in &images.all {
            counts[image.row] += self.tiles(sizes(image)[1]).count() + 1;
        }
        let Some(&most @ 1..) = counts.iter().max() else { return Ok(()) };
        let (side, tile) = (self.tile, Size::new(self.tile, self.tile));
        let shape = [images.rows, most, 3, side, side];
        let mut values = images.reserve(&shape)?;
        for &image in &images.all {
            values.resize(values.len().max(image.row * most * 3 * tile.area()), 0.0);
            let whole = images.resized(image, &sizes(image))?;
            for (row, column) in self.tiles(whole.size()) {
                let place = Rect::new(row * side, column * side, tile);
                images.append(whole.view().crop(place), &mut values);
            }
            images.append(images.resize(whole.into(), &[tile])?.view(), &mut values);
        }
        values.resize(shape.iter().product(), 0.0);
        let mut mask = ColumnBuilder::new(DType::I64, values.len() / 3);
        let [zeros, ones] = [0, 1].map(|value| Data::I32(vec![value; side]));
        for (count, line) in counts.iter().flat_map(|it| (0..most * side).map(move |at| (it, at))) {
            mask.push(if line < count * side { &ones } else { &zeros })?;
        }
        batch.set(PIXEL_VALUES, Array::new(&shape, Data::F32(values)));
        let shape = [images.rows, most, side, side];
        batch.set("pixel_attention_mask", Array::new(&shape, mask.finish()));
        Ok(())
    }
}
