//! Image decoding, cropping and resizing for Feedmill.
