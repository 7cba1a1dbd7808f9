//! Image decoding, cropping and resizing for Feedmill.

pub mod augment;
mod boxes;
mod chain;
mod decode;
mod geometry;
mod jpeg;
pub mod patches;
pub mod pillow;
mod pixels;
mod resize;
mod sink;

pub use self::boxes::{InceptionBox, RandomSource};
pub use self::chain::{Chain, Resampler, Scale};
#[doc(hidden)]
pub use self::decode::library_png;
pub use self::decode::{
    Alpha, DecodeOptions, ImageFormat, MAX_PIXELS, decode, decode_region, encoded, page_count, size,
};
pub use self::geometry::{Rect, Size};
#[doc(hidden)]
pub use self::jpeg::library_jpeg;
pub use self::jpeg::slow_jpeg_reason;
pub use self::pixels::{Image, ImageView};
pub use self::resize::Method;
