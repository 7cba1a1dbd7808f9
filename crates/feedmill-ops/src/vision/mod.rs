//! What the processors of vision-language models do: the tokens for an image, and its pixels.
//!
//! Each family is one file with a [`Kind`] and a [`Family`]. They share the reading of `settings`,
//! the placing of an image's `tokens`, and the decoding, resizing and scaling of `pixels`. `sources`
//! finds a record's images, and `batch_op` is the op that decodes them into their batch.

mod batch_op;
mod gemma;
mod idefics;
mod paligemma;
mod pixels;
mod qwen;
mod settings;
pub mod sources;
pub mod tokens;

use feedmill_core::wording::list;
use feedmill_core::{Error, Name, Record, Result};
use feedmill_image::{MAX_PIXELS, Size};
use feedmill_op::assets::Model;
use feedmill_op::{Builder, Spec};

use self::pixels::{BatchImages, Pixels};
pub use self::settings::Overrides;
use self::settings::Settings;

pub(crate) const ALL: &[&Spec] = &[&batch_op::ProcessImages::SPEC];

const KINDS: [&Kind; 4] = [&idefics::KIND, &qwen::KIND, &gemma::KIND, &paligemma::KIND];

/// What holds for all models of a family.
pub struct Kind {
    /// Its processors' classes in Transformers.
    processors: &'static [&'static str],
    /// The `model_type`s that have such a processor.
    models: &'static [&'static str],
    /// Those whose batches keep a row's conversations apart. `tests/test_vision_losses.py`
    /// runs each.
    pub isolated: &'static [&'static str],
    /// What a chat template writes for an image.
    pub placeholder: &'static str,
    /// The token that the model replaces by a part of an image.
    image_token: &'static str,
    pub types: TokenTypes,
    new: fn(&mut Settings) -> Result<Parts>,
}

/// What a family makes of one model's settings.
type Parts = (Box<dyn Family>, Pixels);

/// The per-token field that a processor adds.
pub enum TokenTypes {
    None,
    /// It is 1 on image tokens.
    Images(Name),
    /// `token_type_ids`, which is 1 on the answer. Such a model has a prefix and a suffix, and no chat.
    Suffix,
}

/// What one model makes of images.
trait Family: Send + Sync {
    /// What an image of this size becomes.
    fn layout(&self, size: Size) -> Result<Layout>;

    /// Adds the processor's keys to a `batch`, which may have no image.
    fn finish(&self, images: &BatchImages, batch: &mut Record) -> Result<()>;
}

/// An image as a model takes it.
pub struct Layout {
    /// What takes the placeholder's place.
    pub text: String,
    /// Its size once it is resized.
    size: Size,
    /// The tiles or patches that it is cut into.
    pub grid: Size,
}

/// One model's processor.
pub struct Processor {
    pub kind: &'static Kind,
    family: Box<dyn Family>,
    pixels: Pixels,
}

/// Whether a model takes images.
pub enum Vision {
    Known(Box<Processor>),
    /// It takes none, or not as a known family does. This is the error for a record that has one.
    Refused(Error),
}

impl Vision {
    pub fn of(model: &Model, changes: Option<&Overrides>, builder: &mut Builder) -> Result<Vision> {
        let without = "`drop` the field that holds them to train on the text alone";
        let refused = |cause: String, help: String| {
            let error = Error::recipe(cause).with_help(help);
            if changes.is_some() { Err(error) } else { Ok(Vision::Refused(error)) }
        };
        let name = model.name();
        let Some(mut settings) = Settings::read(model, changes)? else {
            return refused(
                format!("`{name}` has no image processor, and would not see the images"),
                format!("name a vision-language model, or {without}"),
            );
        };
        let is_it = |kind: &&Kind| match &settings.class {
            Some(class) => kind.processors.contains(&&**class),
            None => kind.models.contains(&&*settings.model_type),
        };
        let Some(kind) = KINDS.into_iter().find(is_it) else {
            let class = settings.class.as_ref().unwrap_or(&settings.model_type).escape_debug();
            let known = list(KINDS.iter().flat_map(|kind| kind.processors).copied(), "and");
            return refused(
                format!("the processor of `{name}`, `{class}`, treats images in a way of its own"),
                format!("{known} are known; or {without}"),
            );
        };
        // A language model may be saved beside the processor of the model that it was taken from.
        if settings.lacks_tower && !kind.models.contains(&&*settings.model_type) {
            return refused(
                format!("`{name}` has no vision tower, and would not see the images"),
                format!("name a vision-language model, or {without}"),
            );
        }
        let within = |error: Error| error.within(format_args!("the processor of `{name}`"));
        let (family, mut pixels) = (kind.new)(&mut settings).map_err(within)?;
        pixels.options.max_pixels = builder.limits.pixels;
        builder.assets.digests.push(settings.finish().map_err(within)?);
        Ok(Vision::Known(Box::new(Processor { kind, family, pixels })))
    }

    pub fn known(&self) -> Option<&Processor> {
        self.need().ok()
    }

    pub fn need(&self) -> Result<&Processor> {
        match self {
            Vision::Known(processor) => Ok(processor),
            Vision::Refused(error) => Err(error.clone()),
        }
    }
}

impl Processor {
    /// What an image of this size becomes.
    pub fn layout(&self, size: Size) -> Result<Layout> {
        let layout = self.family.layout(size)?;
        if layout.size.area() > MAX_PIXELS {
            return Err(Error::data(format!("the image would be enlarged to {}", layout.size)));
        }
        Ok(layout)
    }

    /// A text with each of the tokens that it writes for an image.
    pub fn sample(&self) -> Result<String> {
        Ok(self.layout(Size::new(4096, 4096))?.text + self.kind.placeholder)
    }
}

impl Kind {
    /// Whether it takes conversations, and not only a prefix with its suffix.
    pub fn has_chat(&self) -> bool {
        !matches!(self.types, TokenTypes::Suffix)
    }

    /// The name of its per-token field, if it has one.
    pub fn types_field(&self) -> Option<Name> {
        match &self.types {
            TokenTypes::None => None,
            TokenTypes::Images(name) => Some(name.clone()),
            TokenTypes::Suffix => Some(crate::tokens::TOKEN_TYPE_IDS),
        }
    }
}
