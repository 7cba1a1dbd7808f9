//! JPEG, with exactly the pixels of libjpeg-turbo.

mod library;
mod markers;
#[cfg(target_arch = "x86_64")]
mod own;

use feedmill_core::Result;

pub use self::library::slow_jpeg_reason;
use self::markers::{JpegSegments, be16};
#[cfg(target_arch = "x86_64")]
pub(crate) use self::own::stream;
use crate::{DecodeOptions, Image, ImageFormat, Rect, Size};

const CUT_SHORT: &str = "it is cut short";

/// The bodies of the segments that may hold EXIF or XMP.
pub(crate) fn metadata(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    JpegSegments::new(bytes).filter(|(marker, _)| *marker == markers::APP1).map(|(_, body)| body)
}

/// The size, and whether the image is grey.
pub(crate) fn header(bytes: &[u8]) -> Result<(Size, bool)> {
    let mut frame = None;
    for (marker, body) in JpegSegments::new(bytes) {
        match (marker, body) {
            (_, &[_, h1, h0, w1, w0, ref rest @ ..]) if markers::is_frame(marker) => {
                let is_grey = rest.first() == Some(&1);
                frame = frame.or(Some((Size::new(be16(h1, h0), be16(w1, w0)), is_grey)));
            }
            (markers::SCAN, _) => {
                return frame.ok_or_else(|| ImageFormat::Jpeg.broken("it has no frame header"));
            }
            _ => {}
        }
    }
    Err(ImageFormat::Jpeg.broken(CUT_SHORT))
}

/// The pixels of `region`, which fits the size that [`header`] gave.
pub(crate) fn decode(bytes: &[u8], options: &DecodeOptions, region: Rect) -> Result<Image> {
    #[cfg(target_arch = "x86_64")]
    if let Some(samples) = own::decode(bytes, options, region) {
        return samples.convert(region.size.whole(), options);
    }
    library_jpeg(bytes, options, region)
}

/// What libjpeg-turbo makes of a region of a file, which the fuzzer holds our own decoder to.
pub fn library_jpeg(bytes: &[u8], options: &DecodeOptions, region: Rect) -> Result<Image> {
    // Decoding stops at the region's last row, and would miss a cut below it.
    let mut segments = JpegSegments::new(bytes);
    segments.by_ref().for_each(drop);
    if memchr::memmem::rfind(segments.rest, &[0xff, markers::END]).is_none() {
        return Err(ImageFormat::Jpeg.broken(CUT_SHORT));
    }
    library::decode(bytes, options, region)
}

#[cfg(test)]
pub(crate) mod tests;
