//! Gemma 3: each image is squashed to one size, and has the same number of tokens.

use feedmill_core::{Record, Result, Value};
use feedmill_image::Size;
use feedmill_image::pillow::Filter;

use super::pixels::{BatchImages, Pixels, fixed_size};
use super::{Family, Kind, Layout, TokenTypes};
use crate::image_text::HALVES;
use crate::isolation::{layer_masks, remove_bounds};
use crate::tokens::{ATTENTION_MASK, POSITION_IDS, TOKEN_TYPE_IDS};

pub const KIND: Kind = Kind {
    processors: &["Gemma3Processor"],
    models: &["gemma3"],
    isolated: &["gemma3"],
    placeholder: "<start_of_image>",
    image_token: "<image_soft_token>",
    types: TokenTypes::Images(TOKEN_TYPE_IDS),
    new: |settings| {
        settings.require("do_pan_and_scan", false)?;
        let tokens = settings.number("image_seq_length", 256)?;
        let window = settings.text_config["sliding_window"].as_u64().unwrap_or(4096).max(1);
        let gemma = Gemma { size: fixed_size(settings)?, tokens, window };
        Ok((Box::new(gemma), Pixels::read(settings, Filter::Bilinear, HALVES)?))
    },
};

struct Gemma {
    size: Size,
    tokens: usize,
    /// The tokens that a sliding-window layer sees.
    window: u64,
}

impl Gemma {
    /// Adds the masks of packed rows, in which each image's tokens see each other both ways.
    ///
    /// Given positions alone, Transformers' sliding layers look for every conversation's images where
    /// the first one has its own, and so let some of the text see ahead.
    fn add_masks(&self, images: &BatchImages, batch: &mut Record) -> Result<()> {
        let mut masks = layer_masks(batch, self.window - 1)?;
        let Value::Record(layers) = &mut masks else {
            unreachable!("there is a mask for each kind")
        };
        for (_, mask) in layers.iter_mut() {
            let Value::Array(mask) = mask else { unreachable!("a mask is an array") };
            let length = mask.shape()[mask.shape().len() - 1];
            let biases = mask.items_mut::<f32>().unwrap_or_default();
            for image in &images.all {
                // The first and the last token of the span frame the image.
                let (first, end) = (image.span.tokens().start + 1, image.span.tokens().end);
                let end = end.saturating_sub(1).min(length);
                for query in first..end {
                    biases[(image.row * length + query) * length..][query..end].fill(0.0);
                }
            }
        }
        remove_bounds(batch);
        batch.set(ATTENTION_MASK, masks);
        Ok(())
    }
}

impl Family for Gemma {
    fn layout(&self, _: Size) -> Result<Layout> {
        let tokens = KIND.image_token.repeat(self.tokens);
        let text = format!("\n\n<start_of_image>{tokens}<end_of_image>\n\n");
        Ok(Layout { text, size: self.size, grid: Size::new(1, 1) })
    }

    fn finish(&self, images: &BatchImages, batch: &mut Record) -> Result<()> {
        match (batch.get(&POSITION_IDS), images.all.is_empty()) {
            (None, _) => {}
            (Some(_), false) => self.add_masks(images, batch)?,
            // They are all 0, and would only rule out flash attention.
            (Some(_), true) => drop(batch.remove(&TOKEN_TYPE_IDS)),
        }
        images.stack(self.size, batch)
    }
}
