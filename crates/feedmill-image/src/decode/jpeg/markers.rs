//! Walks the segments of a JPEG file, up to the start of its first scan.

pub(super) const END: u8 = 0xd9;
pub(super) const SCAN: u8 = 0xda;
pub(super) const APP1: u8 = 0xe1;

/// Whether the marker starts a frame, of any coding.
pub(super) fn is_frame(marker: u8) -> bool {
    matches!(marker, 0xc0..=0xcf) && !matches!(marker, 0xc4 | 0xc8 | 0xcc)
}

pub(super) fn be16(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}

/// Each marker with its segment's body. The last is [`SCAN`], unless the file is cut before it.
pub(super) struct JpegSegments<'a> {
    /// What follows the last segment given.
    pub rest: &'a [u8],
    done: bool,
}

impl<'a> JpegSegments<'a> {
    pub fn new(file: &'a [u8]) -> JpegSegments<'a> {
        JpegSegments::resume(file.get(2..).unwrap_or_default())
    }

    /// The segments of the `rest` of a file, up to its next scan.
    pub fn resume(rest: &'a [u8]) -> JpegSegments<'a> {
        JpegSegments { rest, done: false }
    }
}

impl<'a> Iterator for JpegSegments<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<(u8, &'a [u8])> {
        while !self.done {
            // As libjpeg does, pass over stray bytes, fill bytes and markers that have no body.
            self.rest = &self.rest[memchr::memchr(0xff, self.rest)? + 1..];
            let &[marker, high, low] = self.rest.first_chunk()?;
            if !matches!(marker, 0x00 | 0x01 | 0xd0..=0xd7 | 0xff) {
                let (body, rest) = self.rest[3..].split_at_checked(be16(high, low).max(2) - 2)?;
                (self.rest, self.done) = (rest, matches!(marker, SCAN | END));
                return Some((marker, body));
            }
        }
        None
    }
}
