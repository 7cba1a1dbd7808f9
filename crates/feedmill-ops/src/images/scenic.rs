//! Scenic's other spellings of decoding and cropping.

use feedmill_image::{DecodeOptions, Rect, Size};
use feedmill_op::{Action, ImageStage, builds, declare};

use super::inception::decoding;
use super::types::Channels;

declare! {
    /// `decode`, to one channel by default.
    ///
    /// Example: `read("photos") | scenic.decode_grayscale`
    DecodeGrey as "scenic.decode_grayscale", keyed "image" => "image" {
        /// As in `decode`.
        channels: Channels = "1",
    }
}

builds!(DecodeGrey, |op, builder| {
    let (channels, max_pixels) = (op.channels.0, builder.limits.pixels);
    let options = DecodeOptions { channels, max_pixels, ..DecodeOptions::default() };
    Action::image(op.keys, ImageStage::Decode(options), |_| Ok(()))
});

declare! {
    /// `decode` and `central_crop` in one step.
    ///
    /// Example: `read("photos") | scenic.decode_jpeg_and_center_crop(32)`
    DecodeCentre as "scenic.decode_jpeg_and_center_crop", keyed "image" => "image" {
        /// Both sides, or (height, width).
        crop_size: Size,
    }
}

builds!(DecodeCentre, |op, builder| {
    Action::image(op.keys, decoding(builder), move |image| {
        image.crop(image.size().central_box(op.crop_size)?);
        Ok(())
    })
});

declare! {
    /// `decode` and `random_crop` in one step.
    ///
    /// Example: `read("photos") | scenic.decode_jpeg_and_random_crop(32)`
    DecodeRandom as "scenic.decode_jpeg_and_random_crop", keyed "image" => "image" {
        /// Both sides, or (height, width).
        crop_size: Size,
    }
}

builds!(DecodeRandom, |op, builder| {
    Action::random_image(op.keys, decoding(builder), move |image, rng| {
        image.crop(image.size().random_box(op.crop_size, rng)?);
        Ok(())
    })
});

declare! {
    /// Cuts the largest square from the middle of an image.
    ///
    /// It can lie one pixel further down or right than `central_crop`'s.
    ///
    /// Example: `read("photos") | decode | scenic.central_crop_longer`
    CropLonger as "scenic.central_crop_longer", keyed "image" => "image", alike {}
}

builds!(CropLonger, |op, _| {
    Action::image(op.keys, ImageStage::Pixels, |image| {
        let Size { height, width } = image.size();
        let side = height.min(width);
        image.crop(Rect::new(height / 2 - side / 2, width / 2 - side / 2, Size::new(side, side)));
        Ok(())
    })
});
