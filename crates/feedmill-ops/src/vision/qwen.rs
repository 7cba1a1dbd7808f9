//! Qwen 2, 2.5 and 3-VL: an image keeps about its size, with a token for each block of patches.

use feedmill_core::{Array, Data, Error, Name, Record, Result, Value};
use feedmill_image::Size;
use feedmill_image::pillow::Filter;
use feedmill_image::planes::{Patches, append_patches};
use serde_json::{Value as Json, json};

use super::pixels::{BatchImages, PIXEL_VALUES, Pixels};
use super::settings::Settings;
use super::{Family, Kind, Layout, TokenTypes};
use crate::image_spans::size_of;
use crate::image_text::CLIP_MOMENTS;
use crate::isolation::remove_bounds;
use crate::tokens::POSITION_IDS;

pub const KIND: Kind = Kind {
    processors: &["Qwen2VLProcessor", "Qwen2_5_VLProcessor", "Qwen3VLProcessor"],
    models: &["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe"],
    isolated: &["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe"],
    placeholder: "<|vision_start|><|image_pad|><|vision_end|>",
    image_token: "<|image_pad|>",
    types: TokenTypes::Images(Name::new_inline("mm_token_type_ids")),
    new: |settings| {
        let qwen = Qwen {
            areas: areas(settings)?,
            patch: settings.number("patch_size", 14)?,
            merge: settings.number("merge_size", 2)?,
            frames: settings.number("temporal_patch_size", 2)?,
        };
        Ok((Box::new(qwen), Pixels::read(settings, Filter::Bicubic, CLIP_MOMENTS)?))
    },
};

/// The processor refuses an image with a side that is over so many times the other.
const THINNEST: usize = 200;

struct Qwen {
    /// The least and the most pixels.
    areas: [f64; 2],
    patch: usize,
    /// The patches along each side of a block.
    merge: usize,
    /// How often an image is repeated, as if it were a video.
    frames: usize,
}

/// `size` calls the two areas edges.
fn areas(settings: &mut Settings) -> Result<[f64; 2]> {
    let usual = json!({"shortest_edge": 56 * 56, "longest_edge": 28 * 28 * 1280});
    let size = settings.get("size", usual, |size| size.is_object().then(|| size.clone()))?;
    let area = |area: &Json| area.as_f64().filter(|area| (1.0..=1e9).contains(area));
    Ok([
        settings.get("min_pixels", size["shortest_edge"].clone(), area)?,
        settings.get("max_pixels", size["longest_edge"].clone(), area)?,
    ])
}

impl Qwen {
    /// The blocks that an image of `size` has once it is resized.
    fn blocks(&self, size: Size) -> Size {
        let ([least, most], block) = (self.areas, (self.patch * self.merge) as f64);
        let (sides, area) = ([size.height as f64, size.width as f64], size.area() as f64);
        let nearest = sides.map(|side| (side / block).round_ties_even());
        let [rows, columns] = match nearest[0] * nearest[1] * block * block {
            large if large > most => {
                sides.map(|side| (side / (area / most).sqrt() / block).floor().max(1.0))
            }
            small if small < least => {
                sides.map(|side| (side * (least / area).sqrt() / block).ceil())
            }
            _ => nearest,
        };
        Size::new(rows as usize, columns as usize)
    }

    fn size(&self, blocks: Size) -> Size {
        Size::new(blocks.height * self.merge * self.patch, blocks.width * self.merge * self.patch)
    }

    /// Makes the `position_ids` of packed rows [4, rows, length]. After the plain ones come those in
    /// time, down and across, in which an image's tokens lie as its blocks do.
    fn add_axes(&self, images: &BatchImages, batch: &mut Record) -> Result<()> {
        let Some(Value::Array(plain)) = batch.get(&POSITION_IDS) else { return Ok(()) };
        let (dtype, length) = (plain.dtype(), plain.data().len() / images.rows.max(1));
        let plain: Vec<i64> = plain.clone().into_vec()?;
        let mut axes = [(); 3].map(|()| Vec::with_capacity(plain.len()));
        let (mut coming, mut next) = (images.all.iter().peekable(), 0);
        while let Some(&own) = plain.get(axes[0].len()) {
            let at = axes[0].len();
            next = if at == 0 || own != plain[at - 1] + 1 { own } else { next };
            axes.iter_mut().for_each(|axis| axis.push(next));
            next += 1;
            // The span starts with the one token before the image's own.
            if let Some(image) = coming.next_if(|it| it.row * length + it.span.tokens().start == at)
            {
                let Size { height, width } = self.blocks(size_of(image.span));
                for block in 0..height * width {
                    let steps = axes.iter_mut().zip([0, block / width, block % width]);
                    steps.for_each(|(axis, step)| axis.push(next + step as i64));
                }
                next += height.max(width) as i64;
            }
        }
        let all = Data::I64([&plain[..], &axes.concat()].concat());
        if all.len() != 4 * plain.len() {
            return Err(Error::data("an image's tokens run past the end of its row"));
        }
        batch.set(POSITION_IDS, Array::new(&[4, images.rows, length], all).cast(dtype)?);
        // Under flash attention the vision tower fails if it is given the text's bounds. The model
        // finds those of a single row by itself.
        if images.rows == 1 {
            remove_bounds(batch);
        }
        Ok(())
    }
}

impl Family for Qwen {
    fn layout(&self, size: Size) -> Result<Layout> {
        if size.height.max(size.width) > THINNEST * size.height.min(size.width) {
            let cause =
                format!("the image is {size}, and Qwen takes none thinner than 1 to {THINNEST}");
            return Err(Error::data(cause));
        }
        let grid = self.blocks(size);
        let text =
            format!("<|vision_start|>{}<|vision_end|>", KIND.image_token.repeat(grid.area()));
        Ok(Layout { text, size: self.size(grid), grid })
    }

    fn finish(&self, images: &BatchImages, batch: &mut Record) -> Result<()> {
        self.add_axes(images, batch)?;
        let Qwen { patch, merge, frames, .. } = *self;
        let grids = Vec::from_iter(images.all.iter().map(|image| self.blocks(size_of(image.span))));
        if grids.is_empty() {
            return Ok(());
        }
        let patches = grids.iter().map(|grid| grid.area() * merge * merge).sum();
        let shape = [patches, 3 * frames * patch * patch];
        let mut values = images.reserve(&shape)?;
        for (&image, &grid) in images.all.iter().zip(&grids) {
            let whole = images.resized(image, &[self.size(grid)])?;
            let patches = Patches { side: patch, merge, times: frames };
            append_patches(whole.view(), &images.pixels.levels, patches, &mut values);
        }
        batch.set(PIXEL_VALUES, Array::new(&shape, Data::F32(values)));
        let sides = |grid: &Size| [1, grid.height * merge, grid.width * merge].map(|it| it as i64);
        let sides = Data::I64(grids.iter().flat_map(sides).collect());
        batch.set("image_grid_thw", Array::new(&[grids.len(), 3], sides));
        Ok(())
    }
}
