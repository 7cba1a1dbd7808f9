//! Image decoding, cropping and resizing for Feedmill.

pub mod pillow;
