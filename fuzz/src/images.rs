//! The image decoders. An input is the file, and then five bytes that choose options and a region.

use feedmill_image::pillow::Filter;
use feedmill_image::{
    Alpha, Chain, DecodeOptions, Image, ImageFormat, Method, Rect, Resampler, Size, decode,
    decode_region, library_jpeg, library_png,
};

use crate::checksums;

/// The file, if it is of `format` and states a small size, with the options and the region.
fn choose(input: &[u8], format: ImageFormat) -> Option<(&[u8], DecodeOptions, Size, Rect)> {
    let (file, &[flags, top, left, height, width]) = input.split_last_chunk()?;
    let options = DecodeOptions {
        channels: [3, 0, 1, 4][usize::from(flags % 4)],
        precise: flags & 4 != 0,
        exif: flags & 8 != 0 && format == ImageFormat::Tiff,
        alpha: if flags & 32 != 0 { Alpha::OverWhite } else { Alpha::Drop },
        page: usize::from(flags & 16 != 0 && format == ImageFormat::Tiff),
        max_pixels: 1 << 15,
        min_size: None,
    };
    ImageFormat::of(file).filter(|found| *found == format)?;
    let size = feedmill_image::size(file, &options).ok()?;
    let (top, left) = (usize::from(top) % size.height, usize::from(left) % size.width);
    let height = 1 + usize::from(height) % (size.height - top);
    let width = 1 + usize::from(width) % (size.width - left);
    Some((file, options, size, Rect::new(top, left, Size::new(height, width))))
}

/// A region has the pixels of `whole`, also when its rows are resized as they are decoded.
fn check_region(file: &[u8], options: &DecodeOptions, region: Rect, whole: Image) {
    let part = decode_region(file, options, region).unwrap();
    assert!(part == whole.view().crop(region).to_image(), "{region:?}");
    let linear = Resampler::TensorFlow { method: Method::Bilinear, antialias: false };
    for resampler in [linear, Resampler::Pillow(Filter::Bilinear)] {
        let resized = |mut image: Chain| {
            image.crop(region);
            image.resize(Size::new(24, 40), resampler).unwrap();
            image.finish().unwrap()
        };
        let joined = resized(Chain::decode(file, options).unwrap());
        assert!(joined == resized(whole.clone().into()), "{region:?} by {resampler:?}");
    }
}

/// The whole image and a region of it have libjpeg-turbo's pixels, bit for bit.
pub fn jpeg(input: &[u8]) {
    assert_eq!(feedmill_image::slow_jpeg_reason(), None);
    let Some((file, options, size, region)) = choose(input, ImageFormat::Jpeg) else { return };
    let ours = decode(file, &options);
    _ = decode_region(file, &options, region);
    let theirs = library_jpeg(file, &options, size.whole());
    assert!(ours.as_ref().ok() == theirs.as_ref().ok(), "{:?} {:?}", ours.err(), theirs.err());
    if let Ok(whole) = theirs {
        check_region(file, &options, region, whole);
    }
}

/// The whole image and a region of it have the `png` crate's pixels, unless that refuses the file.
pub fn png(input: &[u8]) {
    let mut input = input.to_vec();
    checksums::png(&mut input);
    let Some((file, options, _, region)) = choose(&input, ImageFormat::Png) else { return };
    let ours = decode(file, &options);
    _ = decode_region(file, &options, region);
    if let Ok(whole) = library_png(file, &options) {
        assert!(ours.unwrap() == whole);
        check_region(file, &options, region, whole);
    }
}

pub fn tiff(input: &[u8]) {
    let Some((file, options, size, region)) = choose(input, ImageFormat::Tiff) else { return };
    _ = feedmill_image::page_count(file);
    if let Ok(whole) = decode(file, &options) {
        assert_eq!(whole.size(), size);
        check_region(file, &options, region, whole);
    }
}
