//! The op that turns encoded images into pixels.

use feedmill_image::{Alpha, DecodeOptions};
use feedmill_op::{Action, ImageStage, Positive, builds, declare};

use super::types::Channels;

declare! {
    /// Decodes a JPEG, PNG, WebP, GIF, BMP or TIFF image to uint8, as height x width x channels.
    ///
    /// The format is told by the bytes. The field holds them, or a Hugging Face `{bytes, path}`
    /// record, or a list of either. An animation gives its first frame, and a 16-bit sample its
    /// high byte. A file that is cut short or broken is an error.
    ///
    /// Example: `read("photos") | decode`
    Decode as "decode", keyed "image" => "image" {
        /// 3 for RGB, 1 for grey, 4 for RGB with alpha, or 0 for what the file has.
        channels: Channels = "3",
        /// Gives Pillow's pixels, from JPEG's accurate DCT. Without it they are TensorFlow's.
        precise: bool = "False",
        /// Turns the image upright as its EXIF orientation says, which TensorFlow does not.
        exif: bool = "False",
        /// Where the result has no alpha: "drop" leaves the colours, "white" lays them over white.
        alpha: Alpha = r#""drop""#,
        /// The page of a TIFF file, from 1.
        page: Positive = "1",
        /// Decodes a JPEG at a half, a quarter or an eighth of its size, the smallest at which both
        /// sides have so many pixels, as Pillow's `draft` does. Other formats keep their size.
        min_size: Option<Positive> = "None",
    }
}

builds!(Decode, |op, builder| {
    let Decode { channels, precise, exif, alpha, page, min_size, keys } = op;
    let (channels, page, max_pixels) = (channels.0, page.0 - 1, builder.limits.pixels);
    let min_size = min_size.map(|side| side.0);
    let options = DecodeOptions { channels, precise, exif, alpha, page, max_pixels, min_size };
    Action::image(keys, ImageStage::Decode(options), |_| Ok(()))
});
