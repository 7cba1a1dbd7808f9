//! PaliGemma: images of one size come first, and the model reads them and its prompt both ways.
//!
//! Transformers lets all the prompts of a row see each other, so its rows cannot be packed.

use feedmill_core::{Record, Result};
use feedmill_image::Size;
use feedmill_image::pillow::Filter;
use serde_json::Value;

use super::pixels::{BatchImages, Pixels, fixed_size};
use super::settings::side;
use super::{Family, Kind, Layout, TokenTypes};
use crate::image_text::HALVES;

pub const KIND: Kind = Kind {
    processors: &["PaliGemmaProcessor"],
    models: &["paligemma"],
    isolated: &[],
    placeholder: "<image>",
    image_token: "<image>",
    types: TokenTypes::Suffix,
    new: |settings| {
        let tokens = settings.get("image_seq_length", Value::Null, side)?;
        let paligemma = PaliGemma { size: fixed_size(settings)?, tokens };
        Ok((Box::new(paligemma), Pixels::read(settings, Filter::Bicubic, HALVES)?))
    },
};

struct PaliGemma {
    size: Size,
    tokens: usize,
}

impl Family for PaliGemma {
    fn layout(&self, _: Size) -> Result<Layout> {
        let text = KIND.image_token.repeat(self.tokens);
        Ok(Layout { text, size: self.size, grid: Size::new(1, 1) })
    }

    fn finish(&self, images: &BatchImages, batch: &mut Record) -> Result<()> {
        images.stack(self.size, batch)
    }
}
