//! Ops that cut a box of a fixed size, and that mirror.

use feedmill_image::Size;
use feedmill_op::{Action, ImageStage, builds, declare};

declare! {
    /// Cuts a box from the middle of an image. One that does not fit is an error.
    ///
    /// Example: `read("photos") | decode | resize_small(256) | central_crop(224)`
    CentralCrop as "central_crop", keyed "image" => "image", alike {
        /// Both sides, or (height, width); by default, the largest square.
        crop_size: Option<Size> = "None",
    }
}

builds!(CentralCrop, |op, _| {
    Action::image(op.keys, ImageStage::Pixels, move |image| {
        let size = image.size();
        let side = size.height.min(size.width);
        image.crop(size.central_box(op.crop_size.unwrap_or(Size::new(side, side)))?);
        Ok(())
    })
});

declare! {
    /// Cuts a box at a random place, uniform among all where it fits.
    ///
    /// Example: `read("photos") | decode | resize_small(256) | random_crop(224)`
    RandomCrop as "random_crop", keyed "image" => "image", alike {
        /// Both sides, or (height, width).
        crop_size: Size,
    }
}

builds!(RandomCrop, |op, _| {
    Action::random_image(op.keys, ImageStage::Pixels, move |image, rng| {
        image.crop(image.size().random_box(op.crop_size, rng)?);
        Ok(())
    })
});

declare! {
    /// Mirrors an image left to right, half of the time.
    ///
    /// Example: `read("photos") | decode | flip_lr`
    FlipLr as "flip_lr", keyed "image" => "image", alike {}
}

builds!(FlipLr, |op, _| {
    Action::random_image(op.keys, ImageStage::Pixels, |image, rng| {
        if rng.chance(0.5) {
            image.mirror();
        }
        Ok(())
    })
});
