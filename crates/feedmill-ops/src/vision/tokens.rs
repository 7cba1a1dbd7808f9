//! Puts each image's tokens in its placeholder's place, and finds them again among the ids.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::assets::Model;
use feedmill_text::tokenizer::{SpecialText, Tokenizer};

use super::{Kind, Layout};
use crate::continuation::ids_of;

pub struct ImageTokens {
    placeholder: &'static str,
    /// The id that the model replaces by a part of an image.
    pub id: u32,
    tokenizer: Arc<Tokenizer>,
}

impl ImageTokens {
    pub fn new(kind: &Kind, model: &Model) -> Result<ImageTokens> {
        let (tokenizer, token) = (model.tokenizer_for(SpecialText::AsToken)?, kind.image_token);
        let id = tokenizer.token_to_id(token);
        let twice = ids_of(&tokenizer, &token.repeat(2))?;
        let id = id.filter(|&id| twice == [id; 2]).ok_or_else(|| {
            Error::recipe(format!("the tokenizer of `{}` has no token `{token}`", model.name()))
                .hint("save the tokenizer with the processor's `save_pretrained`, which adds it")
        })?;
        Ok(ImageTokens { placeholder: kind.placeholder, id, tokenizer })
    }

    /// Replaces the placeholders in `text`, and moves these `offsets` into it along.
    pub fn expand<'a>(
        &self,
        text: &mut String,
        layouts: &[Layout],
        offsets: impl Iterator<Item = &'a mut usize>,
    ) -> Result<()> {
        let starts = Vec::from_iter(text.match_indices(self.placeholder).map(|(at, _)| at));
        if starts.len() != layouts.len() {
            let (shown, images) = (starts.len(), count(layouts.len() as u64, "image"));
            return Err(Error::data(format!("the template shows {shown} of the {images}"))
                .hint("some templates have a place for images only in the user's turns"));
        }
        // Each stretch between two placeholders, by its start in the old text and in the new.
        let (mut expanded, mut stretches, mut done) = (String::new(), vec![(0, 0)], 0);
        for (start, layout) in starts.into_iter().zip(layouts) {
            expanded.extend([&text[done..start], &layout.text]);
            done = start + self.placeholder.len();
            stretches.push((done, expanded.len()));
        }
        *text = expanded + &text[done..];
        for offset in offsets {
            let (old, new) = stretches[stretches.partition_point(|it| it.0 <= *offset) - 1];
            *offset = *offset - old + new;
        }
        Ok(())
    }

    /// The ids of each image, with the tokens that frame it.
    pub fn find(&self, ids: &[u32], layouts: &[Layout]) -> Result<Vec<Range<usize>>> {
        let first_in = |ids: &[u32]| ids.iter().position(|&id| id == self.id);
        let lost = || Error::data("the images' tokens are not where the template has put them");
        let (mut spans, mut done) = (Vec::with_capacity(layouts.len()), 0);
        for layout in layouts {
            // White space around an image may merge with the text's.
            let own = ids_of(&self.tokenizer, layout.text.trim())?;
            let start = first_in(&ids[done..]).zip(first_in(&own));
            let start = start.and_then(|(at, lead)| at.checked_sub(lead)).ok_or_else(lost)? + done;
            if !ids[start..].starts_with(&own) {
                return Err(lost());
            }
            done = start + own.len();
            spans.push(start..done);
        }
        first_in(&ids[done..]).map_or(Ok(spans), |_| Err(lost()))
    }
}
