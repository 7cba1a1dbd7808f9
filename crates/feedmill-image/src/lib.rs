//! Image decoding, cropping and resizing for Feedmill.

mod decode;
mod geometry;
mod jpeg;
pub mod pillow;
mod pixels;

pub use self::decode::{
    Alpha, DecodeOptions, Format, MAX_PIXELS, decode, decode_region, encoded, page_count, size,
};
pub use self::geometry::{Rect, Size};
pub use self::pixels::{Image, View};
