//! Image decoding, cropping and resizing for Feedmill.

pub mod augment;
mod boxes;
mod chain;
mod decode;
mod geometry;
pub mod levels;
pub mod moves;
pub mod patches;
pub mod pillow;
mod pixels;
pub mod planes;
mod resize;
mod sink;
pub mod tints;
pub mod transforms;
#[cfg(target_arch = "x86_64")]
mod vectors;

pub use self::boxes::{InceptionBox, RandomSource};
pub use self::chain::{Chain, Resampler, Scale};
pub use self::decode::{
    Alpha, DecodeOptions, ImageFormat, MAX_PIXELS, decode, decode_region, page_count, size,
    slow_jpeg_reason,
};
#[doc(hidden)]
pub use self::decode::{library_jpeg, library_png};
pub use self::geometry::{Rect, Size};
pub use self::pixels::{Image, ImageView, encoded};
pub use self::resize::Method;
