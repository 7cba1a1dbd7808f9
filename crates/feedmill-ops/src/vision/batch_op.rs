//! The op that decodes a batch's images into the keys of its model's processor.

use feedmill_core::sequences::{IMAGE_SPANS, MediaSpan};
use feedmill_core::{Element, Error, Name, Record, Value, with_items};
use feedmill_op::{ModelName, Verdict, builds, declare};

use super::pixels::{BatchImage, BatchImages};
use super::{Overrides, Vision};
use crate::batch::IS_REAL;
use crate::closures::{ALSO_BATCHES, Usage};
use crate::tokens::{INPUT_IDS, flat};

declare! {
    /// Replaces a batch's `image_spans` by `pixel_values` and the other image keys of its processor.
    ///
    /// A batch without an image gets none of them. For Qwen, the `position_ids` of packed rows become
    /// [4, rows, length], and for Gemma 3 such rows get their masks. Written before `batch`, it runs after it.
    ///
    /// Example: `read("chats/photos.jsonl") | encode_chat("HuggingFaceTB/SmolVLM-256M-Instruct", root="photos") | pack(2560, packing="best_fit") | pad_row(2560) | keep("input_ids", "image_spans") | process_images("HuggingFaceTB/SmolVLM-256M-Instruct") | batch(1)`
    ProcessImages as "process_images" {
        /// The model that `encode_chat` was given.
        model: ModelName,
        /// The settings that `encode_chat` was given; see `chat`.
        processor: Option<Overrides> = "None",
    }
}

builds!(ProcessImages, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let vision = Vision::of(&model, op.processor.as_ref(), builder)?;
    let types = vision.need()?.kind.types_field();
    let keys = ["pixel_values", "pixel_attention_mask", "image_grid_thw", "position_ids"];
    keys.into_iter().for_each(|name| builder.schema.field_mut(&name.into()).is_of_batch = true);
    Usage::new([IMAGE_SPANS, INPUT_IDS], ALSO_BATCHES).on_batches(move |batch, _| {
        let Some(Value::List(rows)) = batch.remove(&IMAGE_SPANS) else {
            return Err(Error::missing_field(&IMAGE_SPANS));
        };
        let processor = vision.need()?;
        let mut images =
            BatchImages { pixels: &processor.pixels, all: Vec::new(), rows: rows.len() };
        // A batch of nothing but filler keeps its images, since each rank must run the whole model.
        let real = flat::<bool>(batch, &IS_REAL).filter(|real| real.contains(&true)).map(Vec::from);
        for (row, spans) in rows.iter().enumerate() {
            let own = MediaSpan::all_in(spans).map(|span| BatchImage { row, span });
            match real.as_ref().and_then(|real| real.get(row)) {
                Some(false) => own.for_each(|image| erase(batch, image, types.as_ref())),
                _ => images.all.extend(own),
            }
        }
        let is_counted_alike = |image: &BatchImage| {
            let grid = processor.layout(crate::image_spans::size_of(image.span)).map(|it| it.grid);
            let stated = [image.span.number("rows"), image.span.number("columns")];
            grid.is_ok_and(|grid| [grid.height, grid.width] == stated)
        };
        if !images.all.iter().all(is_counted_alike) {
            return Err(Error::recipe("the images' tokens were counted under other settings")
                .hint("give `encode_chat` and `process_images` the same model and `processor`"));
        }
        processor.family.finish(&images, batch).map(|()| Verdict::Keep)
    })
});

/// Turns an image's tokens in a filler row into text, so that the row needs no pixels.
fn erase(batch: &mut Record, image: BatchImage, types: Option<&Name>) {
    for name in [&INPUT_IDS].into_iter().chain(types) {
        let Some(Value::Array(array)) = batch.get_mut(name) else { continue };
        let (length, tokens) = (array.shape().last().copied().unwrap_or(0), image.span.tokens());
        with_items!(array.data_mut(), items => {
            let own = items.iter_mut().skip(image.row * length + tokens.start).take(tokens.len());
            own.for_each(|item| *item = Element::from_i64(0));
        });
    }
}
